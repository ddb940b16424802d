//! Which ports of different hosts belong together: by subnet, else by name, else by PCI order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::Hash;

use ipnet::IpNet;
use itertools::Itertools;

use super::candidates::Candidate;
use crate::cluster::Wiring;
use crate::inventory::HostId;
use crate::units::BitsPerSec;
use crate::wire::facts::PortKind;

/// A rail that could be probed.
#[derive(Clone, Debug)]
pub struct Draft<'a> {
    /// The subnet that most of its ports are in.
    pub subnet: Option<IpNet>,
    pub wiring: Wiring,
    pub ports: Vec<Candidate<'a>>,
}

impl Draft<'_> {
    pub fn port_name(&self) -> &str {
        commonest(self.ports.iter().map(|port| port.facts.name.as_str())).unwrap_or_default()
    }

    /// As most hosts report it.
    pub fn speed(&self) -> Option<BitsPerSec> {
        commonest(self.ports.iter().filter_map(|port| port.facts.link.speed))
    }

    pub fn most(&self, test: impl Fn(&Candidate<'_>) -> bool) -> bool {
        2 * self.ports.iter().filter(|port| test(port)).count() > self.ports.len()
    }

    /// The subnet, if every port with an address is in it.
    pub fn shared_subnet(&self) -> Option<IpNet> {
        let is_inside = |port: &Candidate<'_>| {
            port.addresses.is_empty() || port.subnets().any(|subnet| Some(subnet) == self.subnet)
        };
        self.subnet.filter(|_| self.ports.iter().all(is_inside))
    }
}

/// With a tie, the greatest.
pub fn commonest<T: Hash + Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let counts = values
        .counts()
        .into_iter()
        .map(|(value, count)| (count, value));
    counts.max().map(|(_, value)| value)
}

/// The rails that most hosts are on. Ports that the user `named` also form rails of fewer hosts.
pub fn drafts(candidates: Vec<Candidate<'_>>, named: bool) -> Vec<Draft<'_>> {
    let hosts = candidates.iter().map(|port| port.host).dedup().count();
    let mut pool = Pool {
        free: candidates,
        drafts: Vec::new(),
    };
    pool.take_cables(hosts);
    let quorums = [Some((hosts / 2 + 1).max(2)), named.then_some(2)];
    for quorum in quorums.into_iter().flatten() {
        pool.take_subnets(quorum);
        if !named {
            pool.drop_virtual_ports();
        }
        pool.join_drafts(
            |draft| draft.port_name().to_owned(),
            |port| port.facts.name.clone(),
        );
        pool.take_alike(quorum, |port| port.facts.name.clone());
        let hardware = |port: &Candidate<'_>| (port.facts.kind, port.facts.link.speed);
        pool.join_drafts(|draft| (draft.ports[0].facts.kind, draft.speed()), hardware);
        pool.take_alike(quorum, |port| {
            (port.facts.link.speed, port.facts.kind as u8)
        });
    }
    pool.drafts
}

struct Pool<'a> {
    /// The ports that are on no rail yet.
    free: Vec<Candidate<'a>>,
    drafts: Vec<Draft<'a>>,
}

impl<'a> Pool<'a> {
    /// With no switch each subnet is a cable between two hosts, and hosts have several neighbours.
    fn take_cables(&mut self, hosts: usize) {
        let ends = self.hosts_by_subnet();
        let cables: BTreeMap<_, _> = ends
            .into_iter()
            .filter(|(_, ends)| ends.len() == 2)
            .collect();
        let neighbours: BTreeSet<_> = cables.values().collect();
        if hosts < 3 || neighbours.len() < hosts - 1 {
            return;
        }
        for port in &mut self.free {
            port.addresses
                .sort_by_key(|address| !cables.contains_key(&address.trunc()));
        }
        let is_cabled =
            |port: &mut Candidate<'_>| port.subnets().any(|net| cables.contains_key(&net));
        self.drafts.push(Draft {
            subnet: None,
            wiring: Wiring::Direct,
            ports: self.free.extract_if(.., is_cabled).collect(),
        });
    }

    fn take_subnets(&mut self, quorum: usize) {
        loop {
            let sizes = self
                .hosts_by_subnet()
                .into_iter()
                .map(|(subnet, hosts)| (hosts.len(), Reverse(subnet)));
            let Some((_, Reverse(subnet))) = sizes.max().filter(|(size, _)| *size >= quorum) else {
                return;
            };
            let ports = self.take_one_each(|port| port.subnets().contains(&subnet));
            self.drafts.push(Draft {
                subnet: Some(subnet),
                wiring: Wiring::Switched,
                ports,
            });
        }
    }

    /// Container bridges and tunnels have the same name on every host too, and are no fabric.
    fn drop_virtual_ports(&mut self) {
        let taken = self.drafts.iter().flat_map(|draft| &draft.ports);
        let on_pci = taken
            .chain(&self.free)
            .filter(|port| port.facts.pci.is_some());
        let with_cards: HashSet<_> = on_pci.map(|port| port.host).collect();
        self.free.retain(|port| match port.facts.kind {
            PortKind::Bridge | PortKind::Loopback => false,
            PortKind::Bond | PortKind::Infiniband => true,
            PortKind::Ethernet => port.facts.pci.is_some() || !with_cards.contains(&port.host),
        });
    }

    /// Lets hosts that are missing from a rail join it with a port that looks the same.
    fn join_drafts<K: PartialEq>(
        &mut self,
        of_draft: impl Fn(&Draft<'a>) -> K,
        of_port: impl Fn(&Candidate<'a>) -> K,
    ) {
        for place in 0..self.drafts.len() {
            let draft = &self.drafts[place];
            if draft.wiring == Wiring::Switched {
                let key = of_draft(draft);
                let members: HashSet<_> = draft.ports.iter().map(|port| port.host).collect();
                let joining = self
                    .take_one_each(|port| !members.contains(&port.host) && of_port(port) == key);
                self.drafts[place].ports.extend(joining);
            }
        }
    }

    fn take_alike<K: Hash + Ord>(&mut self, quorum: usize, key: impl Fn(&Candidate<'a>) -> K) {
        loop {
            let held = self.free.iter().map(|port| (port.host, key(port)));
            let counts = held.sorted().dedup().map(|(_, key)| key).counts();
            let sizes = counts.into_iter().map(|(key, size)| (size, Reverse(key)));
            let Some((_, Reverse(best))) = sizes.max().filter(|(size, _)| *size >= quorum) else {
                return;
            };
            let ports = self.take_one_each(|port| key(port) == best);
            self.drafts.push(Draft {
                subnet: None,
                wiring: Wiring::Switched,
                ports,
            });
        }
    }

    /// Takes each host's first port that fits.
    fn take_one_each(&mut self, fits: impl Fn(&Candidate<'a>) -> bool) -> Vec<Candidate<'a>> {
        let mut served = HashSet::new();
        self.free
            .extract_if(.., |port| fits(port) && served.insert(port.host))
            .collect()
    }

    fn hosts_by_subnet(&self) -> BTreeMap<IpNet, BTreeSet<HostId>> {
        let mut hosts = BTreeMap::<_, BTreeSet<_>>::new();
        for port in &self.free {
            for subnet in port.subnets() {
                hosts.entry(subnet).or_default().insert(port.host);
            }
        }
        hosts
    }
}
