//! UDP sockets with kernel receive timestamps, and the round trips computed from them.
//!
//! The timestamps follow the wall clock, which may be stepped.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant, SystemTime};

use nix::net::if_::if_nametoindex;
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};

use super::packet::MAX_HEADER;
use crate::agent::ports;
use crate::units::Nanos;
use crate::wire::probe::Endpoint;

pub struct TimestampedSocket {
    socket: UdpSocket,
    /// Picks the egress port of each packet. Binding to the port would drop what arrives on others.
    packet_info: Option<PacketInfo>,
}

enum PacketInfo {
    V4(libc::in_pktinfo),
    V6(libc::in6_pktinfo),
}

pub struct Datagram {
    /// The datagram's start; the rest is padding.
    head: [u8; MAX_HEADER],
    pub length: usize,
    pub from: Option<SockaddrStorage>,
    pub at: Option<SystemTime>,
}

impl Datagram {
    pub fn bytes(&self) -> &[u8] {
        &self.head[..self.length.min(MAX_HEADER)]
    }

    pub fn sender(&self) -> Option<IpAddr> {
        self.from.and_then(ports::ip)
    }
}

impl TimestampedSocket {
    pub fn new(socket: UdpSocket, at: &Endpoint) -> io::Result<Self> {
        setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
        Ok(Self {
            socket,
            packet_info: at
                .pinned
                .then(|| PacketInfo::for_endpoint(at))
                .transpose()?,
        })
    }

    pub fn send(&self, bytes: &[u8], to: Option<&SockaddrStorage>) -> io::Result<()> {
        let packet_info = self
            .packet_info
            .as_ref()
            .map(|packet_info| match packet_info {
                PacketInfo::V4(info) => ControlMessage::Ipv4PacketInfo(info),
                PacketInfo::V6(info) => ControlMessage::Ipv6PacketInfo(info),
            });
        let socket = self.socket.as_raw_fd();
        sendmsg(
            socket,
            &[IoSlice::new(bytes)],
            packet_info.as_slice(),
            MsgFlags::MSG_DONTWAIT,
            to,
        )?;
        Ok(())
    }

    pub fn receive(&self, flags: MsgFlags) -> io::Result<Datagram> {
        let mut head = [0; MAX_HEADER];
        let mut buffers = [IoSliceMut::new(&mut head)];
        let mut controls = nix::cmsg_space!(libc::timespec);
        let message = recvmsg(
            self.socket.as_raw_fd(),
            &mut buffers,
            Some(&mut controls),
            flags | MsgFlags::MSG_TRUNC,
        )?;
        let at = message
            .cmsgs()
            .into_iter()
            .flatten()
            .find_map(|control| match control {
                ControlMessageOwned::ScmTimestampns(at) => {
                    Some(SystemTime::UNIX_EPOCH + Duration::from(at))
                }
                _ => None,
            });
        let (length, from) = (message.bytes, message.address);
        Ok(Datagram {
            head,
            length,
            from,
            at,
        })
    }
}

impl AsFd for TimestampedSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl PacketInfo {
    fn for_endpoint(endpoint: &Endpoint) -> io::Result<Self> {
        let index = if_nametoindex(endpoint.port.as_str())?;
        Ok(match endpoint.address {
            IpAddr::V4(address) => Self::V4(libc::in_pktinfo {
                ipi_ifindex: index.cast_signed(),
                ipi_spec_dst: libc::in_addr {
                    s_addr: address.to_bits().to_be(),
                },
                ipi_addr: libc::in_addr { s_addr: 0 },
            }),
            IpAddr::V6(address) => Self::V6(libc::in6_pktinfo {
                ipi6_ifindex: index,
                ipi6_addr: libc::in6_addr {
                    s6_addr: address.octets(),
                },
            }),
        })
    }
}

/// The two clocks are slewed alike, so they differ only by the time that reading them takes.
const TOLERANCE: Duration = Duration::from_micros(20);

/// Both clocks at one time.
#[derive(Clone, Copy, Debug)]
pub struct Clocks {
    pub monotonic: Instant,
    pub wall: SystemTime,
}

impl Clocks {
    pub fn now() -> Self {
        Self {
            monotonic: Instant::now(),
            wall: SystemTime::now(),
        }
    }

    fn stepped_since(self, earlier: Self) -> bool {
        let monotonic = self.monotonic - earlier.monotonic;
        let wall = self.wall.duration_since(earlier.wall);
        wall.map_or(true, |wall| wall.abs_diff(monotonic) > TOLERANCE)
    }
}

/// The time that a ping and its reply spent outside the two agents; `None` if a clock was stepped.
///
/// The reply reached this host's kernel at `arrived`, and was read at `now`.
pub fn round_trip(
    sent: Clocks,
    turnaround: Duration,
    arrived: SystemTime,
    now: Clocks,
) -> Option<Nanos> {
    if now.stepped_since(sent) {
        return None;
    }
    let away = arrived.duration_since(sent.wall).ok()?;
    away.checked_sub(turnaround).map(Nanos::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICRO: Duration = Duration::from_micros(1);

    /// A reply that arrives after 520 µs, and is read 3 ms later.
    fn timed(turnaround: u32, step: impl Fn(SystemTime) -> SystemTime) -> Option<Nanos> {
        let sent = Clocks::now();
        let arrived = step(sent.wall + 520 * MICRO);
        let now = Clocks {
            monotonic: sent.monotonic + 3520 * MICRO,
            wall: arrived + 3000 * MICRO,
        };
        round_trip(sent, turnaround * MICRO, arrived, now)
    }

    #[test]
    fn neither_agents_scheduling_counts() {
        assert_eq!(timed(500, |wall| wall), Some(Nanos::from_micros(20)));
    }

    #[test]
    fn a_step_of_either_clock_drops_the_sample() {
        assert_eq!(timed(500, |wall| wall + 1000 * MICRO), None);
        assert_eq!(timed(100, |wall| wall - 200 * MICRO), None);
        assert_eq!(timed(100, |wall| wall - Duration::from_secs(3600)), None);
        assert_eq!(timed(1_000_500, |wall| wall), None);
    }
}
