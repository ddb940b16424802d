//! The interfaces' IP addresses, and netlink notifications of changes.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use ipnet::IpNet;
use nix::errno::Errno;
use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{
    self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, SockaddrStorage,
};

use crate::agent::sysfs;

/// A load balancer's interface can hold thousands.
const MAX_PER_INTERFACE: usize = 16;

pub type Addresses = HashMap<String, Vec<IpNet>>;

/// The addresses that can be bound to now.
pub fn by_interface(root: &Path) -> Addresses {
    let tentative = tentative(&sysfs::text(root.join("proc/net/if_inet6")).unwrap_or_default());
    let mut found = Addresses::new();
    for entry in getifaddrs().into_iter().flatten() {
        let (address, netmask) = (entry.address.and_then(ip), entry.netmask.and_then(ip));
        let Some(Ok(network)) = address
            .zip(netmask)
            .map(|(ip, mask)| IpNet::with_netmask(ip, mask))
        else {
            continue;
        };
        // An alias such as `eth0:1` is a label on an address, and no interface.
        let name = entry.interface_name.split(':').next().unwrap_or_default();
        let known = found.entry(name.to_owned()).or_default();
        if known.len() < MAX_PER_INTERFACE && !tentative.contains(&network.addr()) {
            known.push(network);
        }
    }
    found
}

pub fn ip(address: SockaddrStorage) -> Option<IpAddr> {
    let v4 = address.as_sockaddr_in().map(|v4| v4.ip().into());
    v4.or_else(|| address.as_sockaddr_in6().map(|v6| v6.ip().into()))
}

/// The addresses in `/proc/net/if_inet6` that have not passed duplicate address detection.
fn tentative(table: &str) -> Vec<IpAddr> {
    let if_tentative = |line: &str| {
        let mut columns = line.split_whitespace();
        let address = u128::from_str_radix(columns.next()?, 16).ok()?;
        let flags = u32::from_str_radix(columns.nth(3)?, 16).ok()?;
        (flags & libc::IFA_F_TENTATIVE != 0).then(|| Ipv6Addr::from(address).into())
    };
    table.lines().filter_map(if_tentative).collect()
}

/// Netlink notifications of changed interfaces and addresses.
pub struct NetlinkEvents(OwnedFd);

impl NetlinkEvents {
    pub fn subscribe() -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket::socket(
            AddressFamily::Netlink,
            SockType::Raw,
            flags,
            SockProtocol::NetlinkRoute,
        )?;
        let groups = libc::RTMGRP_LINK | libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR;
        socket::bind(
            socket.as_raw_fd(),
            &NetlinkAddr::new(0, groups.cast_unsigned()),
        )?;
        Ok(Self(socket))
    }

    /// Whether there were any since the last call.
    pub fn take(&self) -> bool {
        let mut any = false;
        // ENOBUFS means that notifications were dropped.
        while let Ok(_) | Err(Errno::ENOBUFS) =
            socket::recv(self.0.as_raw_fd(), &mut [0], MsgFlags::empty())
        {
            any = true;
        }
        any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_in_duplicate_detection_are_tentative() {
        let table = "fd000000000000000000000000000001 02 40 00 80     eth0\n\
                     fd000000000000000000000000000002 02 40 00 c0     eth0\n";
        assert_eq!(tentative(table), ["fd00::2".parse::<IpAddr>().unwrap()]);
    }
}
