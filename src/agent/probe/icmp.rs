//! Reads the ICMP errors that a socket's packets have caused. This takes no privilege.

use std::io::{self, IoSliceMut};
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};

use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};

use super::socket::unless_blocked;

/// As much of the quoted payload as tells one packet from another.
const MAX_QUOTE: usize = 64;

// The types of ICMP (RFC 792) and of ICMPv6 (RFC 4443).
const UNREACHABLE_V4: u8 = 3;
const TIME_EXCEEDED_V4: u8 = 11;
const UNREACHABLE_V6: u8 = 1;
const TIME_EXCEEDED_V6: u8 = 3;

pub struct IcmpError {
    pub kind: IcmpKind,
    /// The start of the packet's payload. A router need not quote any.
    pub quote: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IcmpKind {
    /// The packet's TTL ran out at the router with this address.
    TimeExceeded(IpAddr),
    Unreachable,
}

/// Has the kernel queue the errors of a socket at `address`. They wake `poll` until they are read.
pub fn queue_errors(socket: &impl AsFd, address: IpAddr) -> io::Result<()> {
    match address {
        IpAddr::V4(_) => setsockopt(socket, sockopt::Ipv4RecvErr, &true)?,
        IpAddr::V6(_) => setsockopt(socket, sockopt::Ipv6RecvErr, &true)?,
    }
    Ok(())
}

/// Empties the queue, and leaves out errors of other kinds.
pub fn take_errors(socket: &impl AsFd) -> io::Result<Vec<IcmpError>> {
    let mut errors = Vec::new();
    while let Some(error) = unless_blocked(take_error(socket))? {
        errors.extend(error);
    }
    Ok(errors)
}

fn take_error(socket: &impl AsFd) -> io::Result<Option<IcmpError>> {
    let mut quote = [0; MAX_QUOTE];
    let mut buffers = [IoSliceMut::new(&mut quote)];
    // A socket that has receive timestamps gets them here too.
    let mut controls =
        nix::cmsg_space!(libc::timespec, libc::sock_extended_err, libc::sockaddr_in6);
    let message = recvmsg::<()>(
        socket.as_fd().as_raw_fd(),
        &mut buffers,
        Some(&mut controls),
        MsgFlags::MSG_ERRQUEUE | MsgFlags::MSG_DONTWAIT,
    )?;
    let kind = message.cmsgs().into_iter().flatten().find_map(kind);
    let length = message.bytes.min(MAX_QUOTE);
    Ok(kind.map(|kind| IcmpError {
        kind,
        quote: quote[..length].to_vec(),
    }))
}

fn kind(control: ControlMessageOwned) -> Option<IcmpKind> {
    let (error, router) = match control {
        ControlMessageOwned::Ipv4RecvErr(error, from) => {
            (error, IpAddr::from(from?.sin_addr.s_addr.to_ne_bytes()))
        }
        ControlMessageOwned::Ipv6RecvErr(error, from) => {
            (error, IpAddr::from(from?.sin6_addr.s6_addr))
        }
        _ => return None,
    };
    match (error.ee_origin, error.ee_type) {
        (libc::SO_EE_ORIGIN_ICMP, TIME_EXCEEDED_V4)
        | (libc::SO_EE_ORIGIN_ICMP6, TIME_EXCEEDED_V6) => Some(IcmpKind::TimeExceeded(router)),
        (libc::SO_EE_ORIGIN_ICMP, UNREACHABLE_V4) | (libc::SO_EE_ORIGIN_ICMP6, UNREACHABLE_V6) => {
            Some(IcmpKind::Unreachable)
        }
        _ => None,
    }
}
