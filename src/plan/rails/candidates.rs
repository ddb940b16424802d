//! The ports that could carry a rail.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;
use wildmatch::WildMatch;

use crate::cluster::Cluster;
use crate::inventory::HostId;
use crate::settings::Network;
use crate::wire::facts::{PortFacts, PortKind};

#[derive(Clone, Debug)]
pub struct Candidate<'a> {
    pub host: HostId,
    pub facts: &'a PortFacts,
    /// Those that peers can reach, the preferred one first. An InfiniBand port may have none.
    pub addresses: Vec<IpNet>,
}

impl Candidate<'_> {
    pub fn subnets(&self) -> impl Iterator<Item = IpNet> {
        self.addresses.iter().map(IpNet::trunc).unique()
    }

    pub fn address_in(&self, subnet: Option<IpNet>) -> Option<IpNet> {
        let mut addresses = self.addresses.iter().copied();
        let inside = addresses
            .clone()
            .find(|address| Some(address.trunc()) == subnet);
        inside.or_else(|| addresses.next())
    }
}

/// By host, and then in PCI order: those that `--network` names or, without it, all that lead off
/// the host.
pub fn of(cluster: &Cluster) -> Vec<Candidate<'_>> {
    let networks = &cluster.settings.networks;
    let holders = holders(cluster);
    let is_local = super::is_one_machine(cluster);
    let is_own = |address: IpAddr| is_local || (holders[&address] == 1 && !address.is_loopback());
    let mut candidates = Vec::new();
    for host in cluster.host_ids() {
        let ports = cluster[host].ports.iter().map(|port| &port.facts);
        for facts in ports.sorted_by_key(|facts| (&facts.pci, &facts.name)) {
            let is_wanted = |address: Option<IpAddr>| match networks.as_slice() {
                [] => facts.kind != PortKind::Loopback,
                networks => networks
                    .iter()
                    .any(|network| selects(network, facts, address)),
            };
            let addresses = (facts.addresses.iter().copied())
                .filter(|net| !is_link_local(net.addr()) && is_own(net.addr()))
                .filter(|net| is_wanted(Some(net.addr())))
                .sorted_by_key(|net| net.addr().is_ipv6())
                .collect_vec();
            let needs_none = facts.rdma.as_ref().is_some_and(|rdma| !rdma.roce);
            if !addresses.is_empty() || (needs_none && is_wanted(None)) {
                candidates.push(Candidate {
                    host,
                    facts,
                    addresses,
                });
            }
        }
    }
    candidates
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

/// How many hosts hold each address. `docker0` has the same one everywhere, and leads nowhere.
fn holders(cluster: &Cluster) -> HashMap<IpAddr, usize> {
    let held = cluster.hosts.iter().flat_map(|host| {
        let addresses = host.ports.iter().flat_map(|port| &port.facts.addresses);
        addresses.map(IpNet::addr).unique()
    });
    held.counts()
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}
