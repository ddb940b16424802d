//! Turns socket errors into probe failures, with a cause and a remedy.

use std::io::{self, ErrorKind};

use nix::errno::Errno;

use crate::wire::probe::{Failure, Protocol};

/// An error in reaching a peer, which may be the network's doing.
fn on_path(error: &io::Error, protocol: Protocol) -> Failure {
    match error.kind() {
        ErrorKind::NetworkUnreachable => Failure::NoRoute,
        // Firewalls that reject, and do not drop, answer "refused" or "host unreachable".
        ErrorKind::ConnectionRefused | ErrorKind::HostUnreachable | ErrorKind::TimedOut => {
            Failure::Blocked(protocol)
        }
        _ => local(error),
    }
}

pub fn tcp(error: io::Error) -> Failure {
    on_path(&error, Protocol::Tcp)
}

pub fn udp(error: io::Error) -> Failure {
    on_path(&error, Protocol::Udp)
}

/// An error that says nothing about the network.
pub fn local(error: &io::Error) -> Failure {
    let Some(errno) = error.raw_os_error().map(Errno::from_raw) else {
        return Failure::Error(error.to_string());
    };
    let reason = match errno {
        Errno::EPERM => {
            "the kernel refuses to send (EPERM): raise net.netfilter.nf_conntrack_max if the \
             conntrack table is full, or allow the probes in the host's outgoing firewall rules"
        }
        Errno::ENOBUFS | Errno::EINVAL => {
            return Failure::Error(format!(
                "the kernel cannot send ({errno:?}): the neighbour table may be full; raise \
                 net.ipv4.neigh.default.gc_thresh3, or net.ipv6.neigh.default.gc_thresh3"
            ));
        }
        Errno::EMFILE | Errno::ENFILE => "the agent is out of file descriptors: raise `ulimit -n`",
        Errno::EAGAIN => "the agent cannot start a thread: raise `ulimit -u`",
        Errno::EADDRINUSE => {
            "the flow's source port is in use by another socket: with --ports, give a wider range"
        }
        Errno::EADDRNOTAVAIL => "the probed address is no longer on its interface",
        Errno::ECONNRESET | Errno::EPIPE => "the peer closed the connection during the probe",
        _ => return Failure::Error(format!("the probe failed: {}", errno.desc())),
    };
    Failure::Error(reason.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(errno: Errno) -> Failure {
        on_path(&errno.into(), Protocol::Udp)
    }

    #[test]
    fn a_full_kernel_table_names_its_sysctl_and_is_not_blamed_on_the_network() {
        for (errno, sysctl) in [
            (Errno::EPERM, "nf_conntrack_max"),
            (Errno::ENOBUFS, "gc_thresh3"),
            (Errno::EINVAL, "gc_thresh3"),
        ] {
            assert!(matches!(classify(errno), Failure::Error(why) if why.contains(sysctl)));
        }
    }

    #[test]
    fn a_source_port_in_use_is_not_blamed_on_the_network() {
        let failure = classify(Errno::EADDRINUSE);
        assert!(matches!(failure, Failure::Error(why) if why.contains("source port")));
    }

    #[test]
    fn a_refusal_is_a_block_and_a_missing_route_is_not() {
        assert_eq!(
            classify(Errno::ECONNREFUSED),
            Failure::Blocked(Protocol::Udp)
        );
        assert_eq!(classify(Errno::ENETUNREACH), Failure::NoRoute);
    }
}
