//! The interfaces by which traffic to a peer leaves, from the kernel's routing table.
//!
//! With routing on the host, the probed address is on `lo`, whose MTU and counters say nothing of the way out.

use std::iter;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

use nix::net::if_::if_indextoname;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

use crate::agent::kernel;
use crate::wire::probe::{Endpoint, TrainParams};

/// From `linux/rtnetlink.h`, where `libc` lacks them. The flag asks for the route as it was
/// configured: with all its next hops, and without a path MTU that the kernel has learned.
const RTM_F_FIB_MATCH: u32 = 0x2000;
const RTAX_MTU: u16 = 2;
/// The sizes of `nlmsghdr` and `rtmsg` together, and of `rtattr`.
const HEADERS: usize = 28;
const ATTRIBUTE_HEADER: usize = 4;

pub struct Egress {
    /// Several with ECMP. Replies may arrive on any of them, as on the members of a bond.
    pub interfaces: Vec<String>,
    /// As set with `ip route … mtu`.
    route_mtu: Option<u32>,
}

impl Egress {
    /// The endpoint's own port if traffic is pinned to it, or if the kernel tells no route.
    pub fn towards(source: &Endpoint, peer: IpAddr) -> Self {
        let routed = || {
            let route = parse_route(&query_route(source.address, peer).ok()?)?;
            let name = |&index: &u32| if_indextoname(index).ok()?.into_string().ok();
            Some(Self {
                interfaces: route.interfaces.iter().map(name).collect::<Option<_>>()?,
                route_mtu: route.mtu,
            })
        };
        let routed = if source.pinned { None } else { routed() };
        routed.unwrap_or_else(|| Self {
            interfaces: vec![source.port.clone()],
            route_mtu: None,
        })
    }

    /// Lowers a train's MTU to what this host can send by every next hop.
    pub fn fit(&self, params: TrainParams) -> TrainParams {
        let of_interfaces = (self.interfaces.iter()).filter_map(|name| kernel::mtu(name).ok());
        TrainParams {
            mtu: of_interfaces.chain(self.route_mtu).chain(params.mtu).min(),
            ..params
        }
    }
}

#[derive(Debug, Default, PartialEq)]
struct KernelRoute {
    /// The indices of the next hops' interfaces, each once.
    interfaces: Vec<u32>,
    mtu: Option<u32>,
}

/// The kernel's reply to `ip route get fibmatch PEER from SOURCE`.
fn query_route(source: IpAddr, peer: IpAddr) -> nix::Result<Vec<u8>> {
    let netlink = socket::socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkRoute,
    )?;
    socket::send(
        netlink.as_raw_fd(),
        &request(source, peer),
        MsgFlags::empty(),
    )?;
    // The kernel has replied by the time that `send` returns.
    let mut reply = vec![0; 8192];
    let length = socket::recv(netlink.as_raw_fd(), &mut reply, MsgFlags::MSG_DONTWAIT)?;
    reply.truncate(length);
    Ok(reply)
}

fn request(source: IpAddr, peer: IpAddr) -> Vec<u8> {
    let octets = |address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let (family, prefix) = match peer {
        IpAddr::V4(_) => (libc::AF_INET, 32),
        IpAddr::V6(_) => (libc::AF_INET6, 128),
    };
    let addresses = [
        record(libc::RTA_DST, &octets(peer)),
        record(libc::RTA_SRC, &octets(source)),
    ]
    .concat();
    [
        // `nlmsghdr`: length, type, flags, and no sequence number or port.
        &((HEADERS + addresses.len()) as u32).to_ne_bytes()[..],
        &libc::RTM_GETROUTE.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // `rtmsg`: family, both prefix lengths, five fields that only replies use, and flags.
        &[family as u8, prefix, prefix, 0, 0, 0, 0, 0],
        &RTM_F_FIB_MATCH.to_ne_bytes(),
        &addresses,
    ]
    .concat()
}

/// `None` for an error, or a route with no interface.
fn parse_route(reply: &[u8]) -> Option<KernelRoute> {
    if reply.get(4..6)? != libc::RTM_NEWROUTE.to_ne_bytes() {
        return None;
    }
    let number = |bytes: &[u8]| Some(u32::from_ne_bytes(*bytes.first_chunk()?));
    let mut route = KernelRoute::default();
    for (kind, value) in records(reply.get(HEADERS..)?) {
        match kind {
            libc::RTA_OIF => route.interfaces.extend(number(value)),
            libc::RTA_MULTIPATH => {
                let hops = records(value).filter_map(|(_, hop)| number(hop));
                route.interfaces.extend(hops);
            }
            libc::RTA_METRICS => {
                let mtu = records(value).find(|&(metric, _)| metric == RTAX_MTU);
                route.mtu = mtu.and_then(|(_, mtu)| number(mtu));
            }
            _ => {}
        }
    }
    route.interfaces.sort_unstable();
    route.interfaces.dedup();
    (!route.interfaces.is_empty()).then_some(route)
}

/// An `rtattr`, whose value needs no padding.
fn record(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = (ATTRIBUTE_HEADER + value.len()) as u16;
    [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat()
}

/// The types and values in a run of `rtattr`. An `rtnexthop` is laid out alike, with its
/// interface's index where the value starts.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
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
    use std::net::Ipv4Addr;

    use super::*;
    use crate::units::BitsPerSec;

    #[test]
    fn the_route_names_the_interface_unless_traffic_is_pinned_to_a_port() {
        let address = Ipv4Addr::LOCALHOST.into();
        let egress = |pinned| {
            let port = "absent0".to_owned();
            let source = Endpoint {
                port,
                address,
                pinned,
            };
            Egress::towards(&source, address)
        };
        assert_eq!(egress(true).interfaces, ["absent0"]);
        assert_eq!(egress(false).interfaces, ["lo"]);

        let mtu = |mtu| {
            let params = TrainParams {
                pings: 1,
                mtu: Some(mtu),
                long_pings: 0,
                segments: 0,
                pace: BitsPerSec(1),
            };
            egress(false).fit(params).mtu
        };
        assert_eq!([mtu(1200), mtu(u32::MAX)], [Some(1200), Some(65_536)]);
    }

    #[test]
    fn an_ecmp_route_has_all_its_interfaces_and_its_own_mtu() {
        let hop = |index: u32| {
            let gateway = record(libc::RTA_GATEWAY, &[10, 0, 0, 1]);
            record(0, &[&index.to_ne_bytes(), &gateway[..]].concat())
        };
        let mut reply = [
            vec![0; HEADERS],
            record(
                libc::RTA_METRICS,
                &record(RTAX_MTU, &1400_u32.to_ne_bytes()),
            ),
            record(libc::RTA_MULTIPATH, &[hop(7), hop(3), hop(7)].concat()),
        ]
        .concat();
        assert_eq!(parse_route(&reply), None, "it is no RTM_NEWROUTE");
        reply[4..6].copy_from_slice(&libc::RTM_NEWROUTE.to_ne_bytes());
        let route = KernelRoute {
            interfaces: vec![3, 7],
            mtu: Some(1400),
        };
        assert_eq!(parse_route(&reply), Some(route));
        assert_eq!(parse_route(&reply[..reply.len() - 1]), None);
    }
}
