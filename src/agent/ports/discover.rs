//! Finds the host's ports among its interfaces and RDMA devices, and how they are stacked.

use std::collections::BTreeSet;
use std::iter;
use std::path::Path;

use ipnet::IpNet;

use super::addresses::Addresses;
use super::interface::Interface;
use super::port::SampledPort;
use super::rdma::SysfsRdmaPort;
use crate::agent::{routes, sysfs};
use crate::wire::facts::{PortFacts, is_link_local};

/// Far more than any host has cables, and few enough to report each second.
const MAX_INTERFACES: usize = 96;
/// As in a VLAN on a bridge on a bond.
const MAX_STACK: usize = 4;
const LOOPBACK: &str = "lo";

/// A `known` port stays listed when it loses its addresses, as it may by going down.
pub fn ports(root: &Path, mut addresses: Addresses, known: &[SampledPort]) -> Vec<SampledPort> {
    let uplinks = uplinks(&addresses, known);
    let mut chosen = Vec::new();
    for (name, dir) in sysfs::entries(root.join("sys/class/net")) {
        let interface = Interface(dir);
        let addresses = addresses.remove(&name).unwrap_or_default();
        let is_hardware = interface.is_hardware();
        let is_known = || known.iter().any(|port| port.facts.name == name);
        let is_in_use = !addresses.iter().all(is_link_local) || uplinks.contains(&name);
        if is_hardware || is_in_use || is_known() {
            chosen.push((is_hardware, name, interface, addresses));
        }
    }
    chosen.sort_by_key(|(is_hardware, .., addresses)| (addresses.is_empty(), !is_hardware));
    chosen.truncate(MAX_INTERFACES);
    chosen.sort_by(|(_, a, ..), (_, b, ..)| a.cmp(b));

    let rdma_ports = Vec::from_iter(
        SysfsRdmaPort::all(root)
            .into_iter()
            .map(|rdma| (rdma.interface(), rdma)),
    );
    let mut ports = Vec::new();
    for (_, name, interface, addresses) in chosen {
        let facts = PortFacts {
            addresses,
            routed_via: Vec::from_iter(uplinks.iter().filter(|_| name == LOOPBACK).cloned()),
            ..interface.facts(root, &name)
        };
        let carrier = facts.parent.as_ref().unwrap_or(&name);
        let on = |name| {
            rdma_ports
                .iter()
                .find(|(own, _)| own.as_ref() == Some(name))
        };
        let rdma = on(&name)
            .or_else(|| on(carrier))
            .map(|(_, rdma)| rdma.clone());
        ports.push(SampledPort::new(facts, Some(interface), rdma));
    }
    for (_, rdma) in rdma_ports {
        let is_taken = ports
            .iter()
            .any(|port| port.facts.rdma.as_ref() == Some(&rdma.id));
        if !is_taken && !rdma.is_virtual_function() {
            ports.push(SampledPort::new(rdma.facts(), None, Some(rdma)));
        }
    }
    share_own_traffic(&mut ports);
    ports
}

/// The uplinks of an address on `lo`. An uplink that goes down loses its routes, but stays listed.
fn uplinks(addresses: &Addresses, known: &[SampledPort]) -> BTreeSet<String> {
    let own = addresses.get(LOOPBACK).into_iter().flatten();
    let routed = own.map(IpNet::addr).find(|own| !own.is_loopback());
    let earlier = known.iter().flat_map(|port| port.facts.routed_via.clone());
    let current = routed.into_iter().flat_map(routes::uplinks);
    earlier.chain(current).collect()
}

/// A probe on a bond, a bridge or a VLAN also moves the counters of the ports beneath it.
fn share_own_traffic(ports: &mut [SampledPort]) {
    for index in 0..ports.len() {
        let all = || ports.iter().map(|port| &port.facts);
        let above = |lower: &Vec<&PortFacts>| {
            let layer = all().filter(|upper| lower.iter().any(|lower| upper.is_stacked_on(lower)));
            Some(layer.collect())
        };
        let stack = iter::successors(Some(vec![&ports[index].facts]), above).take(MAX_STACK);
        ports[index].carries = stack.flatten().map(|port| port.name.clone()).collect();
    }
}
