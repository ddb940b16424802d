//! A UDP socket whose arrivals the kernel timestamps, and whose packets leave by the right port.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, SystemTime};

use nix::net::if_::if_nametoindex;
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};

use super::packet::MAX_HEADER;
use crate::agent::ports;
use crate::wire::probe::Endpoint;

pub struct TimestampedSocket {
    socket: UdpSocket,
    /// Set for each packet: binding to the port would shut out what arrives on the host's others.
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
