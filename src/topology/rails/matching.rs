//! Groups the ports of different hosts into networks: by subnet, else by name, else by PCI order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::Hash;

use ipnet::IpNet;
use itertools::Itertools;

use super::candidates::Candidate;
use crate::model::{HostId, Wiring, is_many};
use crate::units::BitsPerSec;

/// Ports that could be a rail.
#[derive(Clone, Debug, Default)]
pub struct PortGroup<'a> {
    /// The subnet that most of its ports are in.
    pub subnet: Option<IpNet>,
    pub wiring: Wiring,
    /// Traffic between the group's addresses may take any route, not only one through its ports.
    pub allows_any_route: bool,
    pub ports: Vec<Candidate<'a>>,
}

impl<'a> PortGroup<'a> {
    pub fn port_name(&self) -> &'a str {
        most_common(self.ports.iter().map(|port| port.usual_name)).unwrap_or_default()
    }

    /// The speed that most hosts report. A bond counts as one member, since one flow gets no more.
    pub fn speed(&self) -> Option<BitsPerSec> {
        most_common(self.ports.iter().filter_map(|port| port.nic.link.speed))
    }

    pub fn most(&self, test: impl Fn(&Candidate<'a>) -> bool) -> bool {
        2 * self.count(test) > self.ports.len()
    }

    pub fn many(&self, test: impl Fn(&Candidate<'a>) -> bool) -> bool {
        is_many(self.count(test), self.ports.len())
    }

    fn count(&self, test: impl Fn(&Candidate<'a>) -> bool) -> usize {
        self.ports.iter().filter(|port| test(port)).count()
    }

    pub fn is_down(&self) -> bool {
        self.most(|port| !port.facts.link.up)
    }

    pub fn has_addresses(&self) -> bool {
        self.many(|port| !port.addresses.is_empty())
    }
}

/// In a tie, the greatest value wins.
pub fn most_common<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let counts = values.sorted().dedup_with_count();
    counts.max().map(|(_, value)| value)
}

/// First the groups that most hosts are in, and then those of two hosts or more. Virtual ports are
/// matched only by subnet, unless they are `named` by `--network`.
pub fn groups(candidates: Vec<Candidate<'_>>, named: bool) -> Vec<PortGroup<'_>> {
    let (free, unwanted): (Vec<_>, _) = candidates.into_iter().partition(|port| port.is_wanted);
    let hosts = free.iter().map(|port| port.host).dedup().count();
    let mut matcher = Matcher {
        free,
        groups: Vec::new(),
    };
    matcher.take_cables(hosts);
    for min_hosts in [(hosts / 2 + 1).max(2), 2] {
        matcher.take_subnets(min_hosts);
        if !named {
            matcher.drop_virtual_ports();
        }
        matcher.join_by_name();
        matcher.take_by_key(min_hosts, |port| Some(port.usual_name));
        // A port that is down or has no address may be any spare one.
        let hardware = |port: &Candidate<'_>| {
            let is_in_use =
                !port.addresses.is_empty() || (port.is_infiniband() && port.facts.link.up);
            is_in_use.then_some((port.nic.link.speed, port.facts.kind as u8))
        };
        matcher.join_groups(
            |group| most_common(group.ports.iter().filter_map(hardware)),
            hardware,
        );
        matcher.take_by_key(min_hosts, hardware);
    }
    // A `--network` prefix doesn't match a port that has lost its address.
    matcher.free = unwanted;
    matcher.join_by_name();
    matcher.groups
}

struct Matcher<'a> {
    /// The ports that are in no group yet.
    free: Vec<Candidate<'a>>,
    groups: Vec<PortGroup<'a>>,
}

impl<'a> Matcher<'a> {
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
        self.groups.push(PortGroup {
            wiring: Wiring::Direct,
            ports: self.free.extract_if(.., is_cabled).collect(),
            ..PortGroup::default()
        });
    }

    fn take_subnets(&mut self, min_hosts: usize) {
        loop {
            let sizes = self
                .hosts_by_subnet()
                .into_iter()
                .map(|(subnet, hosts)| (hosts.len(), Reverse(subnet)));
            let Some((hosts, Reverse(subnet))) = sizes.max().filter(|(size, _)| *size >= min_hosts)
            else {
                return;
            };
            let is_inside = |port: &Candidate<'_>| port.subnets().contains(&subnet);
            // Where hosts have several ports in the subnet, each name is a rail of its own.
            let names = self.free.iter().filter(|port| is_inside(port));
            let names = names.map(|port| port.usual_name).collect_vec();
            let counts = names.iter().counts();
            let common = names
                .iter()
                .unique()
                .filter(|name| 2 * counts[name] > hosts);
            let of_other_rails = common.skip(1).copied().collect_vec();
            let ports = self.take_one_each(|port| {
                is_inside(port) && !of_other_rails.contains(&port.usual_name)
            });
            self.groups.push(PortGroup {
                subnet: Some(subnet),
                ports,
                ..PortGroup::default()
            });
        }
    }

    /// Container interfaces also have the same name on every host, but are not a fabric.
    fn drop_virtual_ports(&mut self) {
        let taken = self.groups.iter().flat_map(|group| &group.ports);
        let on_pci = taken
            .chain(&self.free)
            .filter(|port| port.nic.pci.is_some());
        let with_nics: HashSet<_> = on_pci.map(|port| port.host).collect();
        self.free
            .retain(|port| port.is_hardware() || !with_nics.contains(&port.host));
    }

    fn join_by_name(&mut self) {
        self.join_groups(
            |group| Some(group.port_name()),
            |port| Some(port.usual_name),
        );
    }

    /// Adds to each group a port with the same key from each host that the group lacks.
    fn join_groups<K: PartialEq>(
        &mut self,
        of_group: impl Fn(&PortGroup<'a>) -> Option<K>,
        of_port: impl Fn(&Candidate<'a>) -> Option<K>,
    ) {
        if self.free.is_empty() {
            return;
        }
        for place in 0..self.groups.len() {
            let group = &self.groups[place];
            let key = of_group(group);
            if group.wiring == Wiring::Switched && key.is_some() {
                let members: HashSet<_> = group.ports.iter().map(|port| port.host).collect();
                let joining = self
                    .take_one_each(|port| !members.contains(&port.host) && of_port(port) == key);
                self.groups[place].ports.extend(joining);
            }
        }
    }

    fn take_by_key<K: Hash + Ord>(
        &mut self,
        min_hosts: usize,
        key: impl Fn(&Candidate<'a>) -> Option<K>,
    ) {
        loop {
            let held = (self.free.iter()).filter_map(|port| Some((port.host, key(port)?)));
            let counts = held.sorted().dedup().map(|(_, key)| key).counts();
            let sizes = counts.into_iter().map(|(key, size)| (size, Reverse(key)));
            let Some((_, Reverse(best))) = sizes.max().filter(|(size, _)| *size >= min_hosts)
            else {
                return;
            };
            let ports = self.take_one_each(|port| key(port).as_ref() == Some(&best));
            self.groups.push(PortGroup {
                ports,
                ..PortGroup::default()
            });
        }
    }

    /// Takes each host's first port that fits.
    fn take_one_each(&mut self, fits: impl Fn(&Candidate<'a>) -> bool) -> Vec<Candidate<'a>> {
        let mut taken = HashSet::new();
        self.free
            .extract_if(.., |port| fits(port) && taken.insert(port.host))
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
