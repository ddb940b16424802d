//! The addresses, cables and ECMP routes of a routed fabric of leaves and spines.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use itertools::{Itertools, iproduct};

use super::Builder;

/// The bridge of a leaf's hosts.
pub const BRIDGE: &str = "hosts";
const GATEWAY: u16 = 254;

// The second part of each kind of address, as in 10.91.0.0 and fd00:91::.
const HOSTS: u8 = 2;
const LOOPBACKS: u8 = 90;
const CABLES: u8 = 91;

/// One cable from a leaf to a spine. Its arrays hold the leaf's end, and then the spine's.
#[derive(Clone, Debug)]
pub struct Uplink {
    pub switches: [String; 2],
    pub devices: [String; 2],
    pub addresses: [IpNet; 2],
}

/// `10.KIND.SUBNET.SUFFIX`, or `fd00:KIND:0:SUBNET::SUFFIX`, with its prefix length in each family.
fn address(plan: &Builder, kind: u8, subnet: usize, suffix: u16, lengths: [u8; 2]) -> IpNet {
    let subnet = u8::try_from(subnet).unwrap();
    if plan.ipv6_only {
        let kind = u16::from_str_radix(&kind.to_string(), 16).unwrap();
        let address = Ipv6Addr::new(0xfd00, kind, 0, subnet.into(), 0, 0, 0, suffix);
        IpNet::new_assert(address.into(), lengths[1])
    } else {
        let address = Ipv4Addr::new(10, kind, subnet, suffix.try_into().unwrap());
        IpNet::new_assert(address.into(), lengths[0])
    }
}

pub fn host_address(plan: &Builder, host: &str) -> IpNet {
    let (leaf, number) = (plan.rack_of(host), plan.number_of(host));
    address(plan, HOSTS, leaf, number, [24, 64])
}

/// A leaf's address in the subnet of its hosts.
pub fn gateway(plan: &Builder, leaf: usize) -> IpNet {
    address(plan, HOSTS, leaf, GATEWAY, [24, 64])
}

/// Switches are numbered in the order of [`Builder::switches`].
pub fn loopback(plan: &Builder, switch: &str) -> IpNet {
    let index = plan.switches().position(|name| name == switch).unwrap();
    address(plan, LOOPBACKS, 0, index as u16 + 1, [32, 128])
}

pub fn uplinks(plan: &Builder) -> Vec<Uplink> {
    let (leaves, spines) = (plan.leaves.iter().zip(1..), plan.spines.iter());
    let uplink =
        |((leaf, number), (index, (spine, cable))): ((&String, _), (u16, (&String, _)))| Uplink {
            switches: [leaf.clone(), spine.clone()],
            devices: [spine, leaf].map(|far| format!("{far}c{cable}")),
            addresses: [0, 1].map(|end| address(plan, CABLES, number, 2 * index + end, [31, 127])),
        };
    let of_one_leaf = (1..).zip(iproduct!(spines, 1..=plan.parallel_cables));
    iproduct!(leaves, of_one_leaf).map(uplink).collect()
}

/// What a host reaches through its leaf, as arguments of `ip route add`.
pub fn host_routes(plan: &Builder, host: &str) -> [String; 3] {
    let gateway = gateway(plan, plan.rack_of(host)).addr();
    [HOSTS, LOOPBACKS, CABLES]
        .map(|kind| format!("{} via {gateway}", address(plan, kind, 0, 0, [16, 48])))
}

/// The same for a switch: each other leaf's subnet, with a next hop for each cable that leads there.
/// No route leads over a `lost` cable.
pub fn switch_routes(plan: &Builder, switch: &str, lost: Option<&Uplink>) -> Vec<String> {
    let uplinks = uplinks(plan);
    let route = |(leaf, number): (&String, usize)| {
        let next_hop = |uplink: &Uplink| {
            if let Some([lower, spine]) = lost.map(|lost| &lost.switches)
                && *spine == uplink.switches[1]
                && (lower == switch || lower == leaf)
            {
                return None;
            }
            let far = match &uplink.switches {
                [from, _] if from == switch => 1,
                [to, from] if from == switch && to == leaf => 0,
                _ => return None,
            };
            Some(format!("nexthop via {}", uplink.addresses[far].addr()))
        };
        let next_hops = uplinks.iter().filter_map(next_hop).join(" ");
        format!("{} {next_hops}", gateway(plan, number).trunc())
    };
    let leaves = plan.leaves.iter().zip(1..);
    let others = leaves.filter(|(leaf, _)| *leaf != switch);
    others.map(route).collect()
}

/// Makes a switch hash and answer as a hardware switch does. Each needs its own `seed`.
pub fn sysctls(seed: usize) -> Vec<String> {
    let settings = [
        // Policy 1 would reuse the sender's random socket hash, which a veth carries along.
        "ipv4.fib_multipath_hash_policy=3",
        "ipv6.fib_multipath_hash_policy=3",
        // Addresses, protocol and ports; with IPv6, the flow label too.
        "ipv4.fib_multipath_hash_fields=0x37",
        "ipv6.fib_multipath_hash_fields=0x3f",
        &format!("ipv4.fib_multipath_hash_seed={seed}"),
        "ipv4.icmp_errors_use_inbound_ifaddr=1",
        "ipv4.conf.all.rp_filter=0",
        "ipv4.conf.default.rp_filter=0",
        // A router can't look for neighbours while its link-local address is tentative.
        "ipv6.conf.all.accept_dad=0",
        "ipv6.conf.default.accept_dad=0",
    ];
    settings.map(|setting| format!("net.{setting}")).into()
}
