//! The kernel's routing table, read over netlink.

use std::iter;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use ipnet::IpNet;
use nix::net::if_::if_indextoname;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

/// From `linux/rtnetlink.h`, where `libc` lacks them. The flag asks for the route as it was
/// configured: with all its next hops, and without a path MTU that the kernel has learned.
const RTM_F_FIB_MATCH: u32 = 0x2000;
const RTAX_MTU: u16 = 2;
const RTA_VIA: u16 = 18;
/// The sizes of `nlmsghdr` and `rtmsg` together, and of `rtattr`.
const HEADERS: usize = 28;
const ATTRIBUTE_HEADER: usize = 4;
/// The kernel puts at most this much of a dump into one datagram.
const MAX_DATAGRAM: usize = 32 * 1024;

#[derive(Debug, Default, PartialEq)]
pub struct KernelRoute {
    /// `None` for the default route.
    destination: Option<IpNet>,
    is_in_main_table: bool,
    has_gateway: bool,
    /// The indices of the next hops' interfaces, each once.
    interfaces: Vec<u32>,
    /// As set with `ip route … mtu`.
    pub mtu: Option<u32>,
}

impl KernelRoute {
    /// As `ip route get fibmatch PEER from SOURCE`.
    pub fn between(source: IpAddr, peer: IpAddr) -> Option<Self> {
        let addresses = [
            attribute(libc::RTA_DST, &octets(peer)),
            attribute(libc::RTA_SRC, &octets(source)),
        ];
        let prefix = IpNet::from(peer).prefix_len();
        let request = request(peer, 0, prefix, RTM_F_FIB_MATCH, &addresses.concat());
        Self::parse(&receive(&send(&request).ok()?)?)
    }

    pub fn interface_names(&self) -> impl Iterator<Item = String> {
        let name = |&index: &u32| if_indextoname(index).ok()?.into_string().ok();
        self.interfaces.iter().filter_map(name)
    }

    /// `None` for an error, or a route with no interface.
    fn parse(message: &[u8]) -> Option<Self> {
        let (headers, body) = message.split_first_chunk::<HEADERS>()?;
        if headers[4..6] != libc::RTM_NEWROUTE.to_ne_bytes() {
            return None;
        }
        let (prefix, table) = (headers[17], headers[20]);
        let number = |bytes: &[u8]| Some(u32::from_ne_bytes(*bytes.first_chunk()?));
        let mut route = Self {
            is_in_main_table: table == libc::RT_TABLE_MAIN,
            ..Self::default()
        };
        for (kind, value) in attributes(body) {
            match kind {
                libc::RTA_DST => route.destination = IpNet::new(address(value)?, prefix).ok(),
                libc::RTA_GATEWAY | RTA_VIA => route.has_gateway = true,
                libc::RTA_OIF => route.interfaces.extend(number(value)),
                libc::RTA_MULTIPATH => {
                    route.has_gateway = true;
                    let hops = attributes(value).filter_map(|(_, hop)| number(hop));
                    route.interfaces.extend(hops);
                }
                libc::RTA_METRICS => {
                    let mtu = attributes(value).find(|&(metric, _)| metric == RTAX_MTU);
                    route.mtu = mtu.and_then(|(_, mtu)| number(mtu));
                }
                _ => {}
            }
        }
        route.interfaces.sort_unstable();
        route.interfaces.dedup();
        (!route.interfaces.is_empty()).then_some(route)
    }

    /// How many leading bits the destination has in common with `address`.
    fn shared_bits(&self, address: IpAddr) -> u8 {
        let mut wider = iter::successors(self.destination, IpNet::supernet);
        let common = wider.find(|network| network.contains(&address));
        common.map_or(0, |network| network.prefix_len())
    }
}

/// The interfaces by which a host with `own` on `lo` reaches its peers, whose addresses are near.
pub fn uplinks(own: IpAddr) -> Vec<String> {
    let nearest = nearest_routes(dump(own), own);
    nearest
        .iter()
        .flat_map(KernelRoute::interface_names)
        .collect()
}

fn nearest_routes(routes: impl Iterator<Item = KernelRoute>, own: IpAddr) -> Vec<KernelRoute> {
    // A route to another network, such as management, may share a few bits by chance.
    let same_site = if own.is_ipv4() { 16 } else { 48 };
    let may_lead_to_peers = |route: &KernelRoute| {
        let holds_own = route
            .destination
            .is_none_or(|network| network.contains(&own));
        route.is_in_main_table
            && route.has_gateway
            && (holds_own || route.shared_bits(own) >= same_site)
    };
    let mut routes = Vec::from_iter(routes.filter(may_lead_to_peers));
    let most = routes.iter().map(|route| route.shared_bits(own)).max();
    routes.retain(|route| Some(route.shared_bits(own)) == most);
    routes
}

/// All routes of the address's family.
fn dump(family_of: IpAddr) -> impl Iterator<Item = KernelRoute> {
    let netlink = send(&request(family_of, libc::NLM_F_DUMP, 0, 0, &[])).ok();
    let datagrams = iter::from_fn(move || receive(netlink.as_ref()?));
    datagrams
        .flat_map(|datagram| Vec::from_iter(messages(&datagram).filter_map(KernelRoute::parse)))
}

fn send(request: &[u8]) -> nix::Result<OwnedFd> {
    let netlink = socket::socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkRoute,
    )?;
    socket::send(netlink.as_raw_fd(), request, MsgFlags::empty())?;
    Ok(netlink)
}

/// Never waits: the kernel queues each reply before the `send` or `recv` that asks for it returns.
fn receive(netlink: &OwnedFd) -> Option<Vec<u8>> {
    let mut reply = vec![0; MAX_DATAGRAM];
    let length = socket::recv(netlink.as_raw_fd(), &mut reply, MsgFlags::MSG_DONTWAIT).ok()?;
    reply.truncate(length);
    Some(reply)
}

fn request(family_of: IpAddr, flags: i32, prefix: u8, route_flags: u32, body: &[u8]) -> Vec<u8> {
    let family = match family_of {
        IpAddr::V4(_) => libc::AF_INET,
        IpAddr::V6(_) => libc::AF_INET6,
    };
    [
        // `nlmsghdr`: length, type, flags, and no sequence number or port.
        &((HEADERS + body.len()) as u32).to_ne_bytes()[..],
        &libc::RTM_GETROUTE.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes(),
        &[0; 8],
        // `rtmsg`: family, both prefix lengths, five fields that only replies use, and flags.
        &[family as u8, prefix, prefix, 0, 0, 0, 0, 0],
        &route_flags.to_ne_bytes(),
        body,
    ]
    .concat()
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

fn address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// The messages of one datagram, each with its headers.
fn messages(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let length = u32::from_ne_bytes(*bytes.first_chunk()?) as usize;
        let (message, rest) = bytes.split_at_checked(length.max(HEADERS))?;
        bytes = rest;
        Some(message)
    })
}

/// An `rtattr`, whose value needs no padding.
fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = (ATTRIBUTE_HEADER + value.len()) as u16;
    [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat()
}

/// The types and values in a run of `rtattr`. An `rtnexthop` is laid out alike, with its
/// interface's index where the value starts.
fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    iter::from_fn(move || {
        let &[a, b, c, d] = bytes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = bytes.get(ATTRIBUTE_HEADER..length)?;
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((u16::from_ne_bytes([c, d]), value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ecmp_route_has_all_its_interfaces_and_its_own_mtu() {
        let hop = |index: u32| {
            let gateway = attribute(libc::RTA_GATEWAY, &[10, 0, 0, 1]);
            attribute(0, &[&index.to_ne_bytes(), &gateway[..]].concat())
        };
        let mtu = attribute(RTAX_MTU, &1400_u32.to_ne_bytes());
        let mut reply = [
            vec![0; HEADERS],
            attribute(libc::RTA_METRICS, &mtu),
            attribute(libc::RTA_MULTIPATH, &[hop(7), hop(3), hop(7)].concat()),
        ]
        .concat();
        assert_eq!(KernelRoute::parse(&reply), None, "not an RTM_NEWROUTE");
        reply[4..6].copy_from_slice(&libc::RTM_NEWROUTE.to_ne_bytes());
        let route = KernelRoute {
            has_gateway: true,
            interfaces: vec![3, 7],
            mtu: Some(1400),
            ..KernelRoute::default()
        };
        assert_eq!(KernelRoute::parse(&reply), Some(route));
        assert_eq!(KernelRoute::parse(&reply[..reply.len() - 1]), None);
    }

    #[test]
    fn uplinks_are_those_of_the_gateway_routes_nearest_to_the_own_address() {
        let nearest = |routes: &[(&str, bool, u32)]| {
            let routes = routes
                .iter()
                .map(|&(to, has_gateway, interface)| KernelRoute {
                    destination: to.parse().ok(),
                    is_in_main_table: true,
                    has_gateway,
                    interfaces: vec![interface],
                    mtu: None,
                });
            let nearest = nearest_routes(routes, "10.99.0.1".parse().unwrap());
            Vec::from_iter(nearest.into_iter().flat_map(|route| route.interfaces))
        };
        let (default, connected) = (("default", true, 1), ("10.99.1.0/24", false, 2));
        assert_eq!(nearest(&[default, connected]), [1]);
        let peers = [("10.99.0.2/32", true, 3), ("10.99.0.3/32", true, 4)];
        let storage = ("10.50.0.0/16", true, 5);
        assert_eq!(nearest(&[default, storage]), [1]);
        assert_eq!(nearest(&[default, ("10.99.7.0/24", true, 6)]), [6]);
        assert_eq!(nearest(&[default, storage, peers[0], peers[1]]), [3, 4]);
    }
}
