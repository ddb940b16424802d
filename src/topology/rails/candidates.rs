//! The ports that could carry a rail, whether they work or not.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;
use wildmatch::WildMatch;

use crate::model::settings::Network;
use crate::model::{Cluster, Host, HostId, is_many};
use crate::wire::facts::{PortFacts, PortKind, RdmaPort, Verbs};

#[derive(Clone, Debug)]
pub struct Candidate<'a> {
    pub host: HostId,
    pub facts: &'a PortFacts,
    /// The port itself or, for a bond or a VLAN, the fastest physical port beneath it.
    pub nic: &'a PortFacts,
    /// The name of the port in this PCI slot on hosts that have all their NICs.
    pub usual_name: &'a str,
    /// The addresses that peers can reach, the preferred one first.
    pub addresses: Vec<IpNet>,
    /// `--network` matches the port, or is not given.
    pub is_wanted: bool,
}

impl<'a> Candidate<'a> {
    pub fn new(cluster: &'a Cluster, host: HostId, facts: &'a PortFacts) -> Self {
        Self {
            host,
            facts,
            nic: cluster[host].nic(facts),
            usual_name: &facts.name,
            addresses: Vec::new(),
            is_wanted: true,
        }
    }

    /// The subnet of each address.
    pub fn subnets(&self) -> impl Iterator<Item = IpNet> {
        self.addresses.iter().map(IpNet::trunc)
    }

    /// InfiniBand is the one link layer that can be probed with no IP address.
    pub fn is_infiniband(&self) -> bool {
        (self.facts.rdma.as_ref()).is_some_and(RdmaPort::is_infiniband)
    }

    pub fn has_rdma(&self) -> bool {
        (self.facts.rdma.as_ref()).is_some_and(|rdma| rdma.verbs == Verbs::Rc)
    }

    /// Whether this is a NIC's port, or an interface on top of one.
    pub fn is_hardware(&self) -> bool {
        let is_never_virtual = matches!(self.facts.kind, PortKind::Bond | PortKind::Infiniband);
        is_never_virtual || self.nic.pci.is_some()
    }
}

/// All candidates, by host and then in PCI order.
pub fn of(cluster: &Cluster) -> Vec<Candidate<'_>> {
    let networks = &cluster.settings().networks;
    let hosts_per_address = hosts_per_address(cluster);
    let is_local = cluster.is_one_machine();
    let is_unique =
        |address: IpAddr| is_local || (hosts_per_address[&address] == 1 && !address.is_loopback());
    let usual_slots = usual_slots(cluster);
    let mut candidates = Vec::new();
    for host in cluster.host_ids() {
        let usual_names = usual_names(&cluster[host], &usual_slots);
        let ports = cluster[host].port_facts();
        for facts in ports.sorted_by_key(|facts| (&facts.pci, &facts.name)) {
            let is_named = |address| networks.iter().any(|named| selects(named, facts, address));
            let is_wanted = |address| networks.is_empty() || is_named(address);
            let addresses = (facts.assigned_addresses())
                .filter(|net| is_unique(net.addr()) && is_wanted(Some(net.addr())))
                .sorted_by_key(|&net| family(net))
                .collect_vec();
            let port = Candidate {
                usual_name: usual_names.get(&*facts.name).unwrap_or(&&*facts.name),
                is_wanted: !addresses.is_empty() || is_wanted(None),
                addresses,
                ..Candidate::new(cluster, host, facts)
            };
            let is_named = !networks.is_empty() && port.is_wanted;
            if could_be_probed(&cluster[host], &port)
                && (is_named || leaves_the_host(&cluster[host], &port))
            {
                candidates.push(port);
            }
        }
    }
    candidates
}

/// A port with no address qualifies only if it could be given one, or needs none.
fn could_be_probed(host: &Host, port: &Candidate<'_>) -> bool {
    let facts = port.facts;
    if !port.addresses.is_empty() {
        return true;
    }
    let mut above = host.port_facts().filter(|upper| upper.is_stacked_on(facts));
    if port.is_infiniband() {
        // A partition's interface replaces the port as a candidate; a bond does not.
        return above.all(|upper| upper.rdma != facts.rdma);
    }
    let is_bare_device = facts.rdma.is_some() && facts.mac.is_none() && facts.mtu.is_none();
    facts.master.is_none() && above.next().is_none() && !is_bare_device
}

/// Tunnels and container bridges are not a fabric. A loopback address is, if the host routes it
/// over unnumbered ports.
fn leaves_the_host(host: &Host, port: &Candidate<'_>) -> bool {
    match port.facts.kind {
        _ if port.facts.is_tunnel => false,
        PortKind::Bridge => port.is_hardware(),
        PortKind::Loopback => {
            let layers = host.layers(port.facts);
            let is_unnumbered = |lower: &&PortFacts| lower.assigned_addresses().next().is_none();
            !port.addresses.is_empty() && layers.len() > 1 && layers[1..].iter().all(is_unnumbered)
        }
        PortKind::Ethernet | PortKind::Infiniband | PortKind::Bond => true,
    }
}

/// The address family, with IPv4 link-local apart: only addresses of one family reach each other.
/// The preferred family sorts first.
pub fn family(net: IpNet) -> (bool, bool) {
    let is_link_local = matches!(net, IpNet::V4(net) if net.addr().is_link_local());
    (is_link_local, net.addr().is_ipv6())
}

pub fn selects(network: &Network, port: &PortFacts, address: Option<IpAddr>) -> bool {
    match network {
        Network::Prefix(prefix) => address.is_some_and(|address| prefix.contains(&address)),
        Network::Port(pattern) => {
            let pattern = WildMatch::new(pattern);
            let device = port.rdma.iter().flat_map(|rdma| {
                [
                    rdma.device.clone(),
                    format!("{}:{}", rdma.device, rdma.port),
                ]
            });
            pattern.matches(&port.name) || device.into_iter().any(|name| pattern.matches(&name))
        }
    }
}

/// How many hosts hold each address. `docker0` has the same address on all, so no peer reaches it.
fn hosts_per_address(cluster: &Cluster) -> HashMap<IpAddr, usize> {
    let held = cluster.hosts().iter().flat_map(|host| {
        let addresses = host.port_facts().flat_map(|port| &port.addresses);
        addresses.map(IpNet::addr).sorted().dedup()
    });
    held.counts()
}

/// A PCI address, the NIC model there, and the number of one of its RDMA ports.
type PciSlot<'a> = (&'a str, Option<&'a str>, Option<u8>);

/// Each of the host's NIC ports, with its name.
fn slots(host: &Host) -> Vec<(PciSlot<'_>, &str)> {
    let own = host.port_facts().filter(|port| port.parent.is_none());
    let slots = own.filter_map(|port| {
        let number = port.rdma.as_ref().map(|rdma| rdma.port);
        Some((
            (port.pci.as_deref()?, port.nic_model.as_deref(), number),
            &*port.name,
        ))
    });
    slots.sorted().collect()
}

/// The largest set of NICs that many hosts have.
fn usual_slots(cluster: &Cluster) -> Vec<(PciSlot<'_>, &str)> {
    let known = cluster.hosts().iter().filter(|host| !host.ports.is_empty());
    let hosts = known.clone().count();
    let sets = known.map(slots).sorted().dedup_with_count();
    let common = sets.filter(|&(count, _)| is_many(count, hosts));
    let largest = common
        .map(|(count, slots)| (slots.len(), count, slots))
        .max();
    largest.map(|(.., slots)| slots).unwrap_or_default()
}

/// Maps the host's port names to the usual ones, where they differ. Names such as `ib3` and
/// `mlx5_3` count the NICs, so a missing NIC shifts all later names.
fn usual_names<'a>(host: &'a Host, usual: &[(PciSlot<'_>, &'a str)]) -> HashMap<&'a str, &'a str> {
    let moved = slots(host).into_iter().filter(|own| !usual.contains(own));
    let names = moved.map(|(slot, name)| {
        let in_slot = usual.iter().filter(|(usual, _)| *usual == slot);
        Some((name, in_slot.exactly_one().ok()?.1))
    });
    // A host with a NIC in any other slot is of another kind, and its slots can't be compared.
    names.collect::<Option<_>>().unwrap_or_default()
}
