//! Connects two given ports over IPv6 link-local addresses, where a host has several in one subnet.
//!
//! By default Linux answers ARP for an IPv4 address on all such ports, so a peer may send to any of
//! them. A TCP socket that is bound to one port then never receives its replies. IPv6 neighbour
//! discovery has no such ARP flux, and every port has a link-local address.

use std::net::{IpAddr, SocketAddrV6};

use ipnet::Ipv4Net;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};

use crate::agent::sysfs;
use crate::wire::probe::Endpoint;

/// The port's link-local address, if ARP may confuse it with another of the host's ports.
pub fn of(at: &Endpoint) -> Option<SocketAddrV6> {
    let answers_for_all = |name: &str| {
        sysfs::number(format!("/proc/sys/net/ipv4/conf/{name}/arp_ignore")) == Some(0_u8)
    };
    if !(at.pinned && at.address.is_ipv4() && answers_for_all("all") && answers_for_all(&at.port)) {
        return None;
    }
    addresses(&at.port)
        .filter_map(|entry| Some(SocketAddrV6::from(*entry.address?.as_sockaddr_in6()?)))
        .find(|address| address.ip().is_unicast_link_local())
}

/// Whether `peer` is reached without a router, as a link-local address must be.
pub fn reaches(at: &Endpoint, peer: IpAddr) -> bool {
    let subnet = |entry: InterfaceAddress| {
        let [address, mask] = [entry.address?, entry.netmask?];
        Ipv4Net::with_netmask(address.as_sockaddr_in()?.ip(), mask.as_sockaddr_in()?.ip()).ok()
    };
    let mut subnets = addresses(&at.port).filter_map(subnet);
    matches!(peer, IpAddr::V4(peer) if subnets.any(|subnet| subnet.contains(&peer)))
}

fn addresses(port: &str) -> impl Iterator<Item = InterfaceAddress> {
    let all = getifaddrs().into_iter().flatten();
    all.filter(move |entry| entry.interface_name == port)
}
