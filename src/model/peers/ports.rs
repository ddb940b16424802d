//! Which ports of different hosts should read alike.

use std::collections::BTreeMap;

use super::is_many;
use crate::model::port::Port;
use crate::model::{Cluster, HostId, RailId};
use crate::units::BitsPerSec;
use crate::wire::facts::PortKind;

/// A port, with its host and its peers.
pub struct HostPort<'a> {
    pub cluster: &'a Cluster,
    pub host: HostId,
    pub port: &'a Port,
    /// The rail that it is a host's port on.
    pub rail: Option<RailId>,
    /// Indices into [`PeerGroups`].
    pub role: usize,
    class: usize,
}

/// What a port is for, whatever its hardware.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role<'a> {
    Rail(RailId),
    Named(&'a str),
}

/// The ports of one role that have the same NIC.
#[derive(Default)]
pub struct Class {
    pub up: usize,
    pub down: usize,
    pub speeds: Counts<BitsPerSec>,
    pub widths: Counts<u8>,
    pub pcie_capacities: Counts<BitsPerSec>,
}

pub struct PeerGroups<'a> {
    /// In the order of their hosts.
    members: Vec<HostPort<'a>>,
    mtus_by_role: Vec<Counts<u32>>,
    classes: Vec<Class>,
    pub membership: RailMembership,
}

impl<'a> PeerGroups<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let mut peers = Self {
            members: Vec::new(),
            mtus_by_role: Vec::new(),
            classes: Vec::new(),
            membership: RailMembership::of(cluster),
        };
        let (mut roles, mut classes) = (BTreeMap::new(), BTreeMap::new());
        for host in cluster.host_ids().filter(|&host| cluster[host].is_up()) {
            // A bridge is down whenever it has no guest.
            let is_cabled =
                |port: &&Port| !matches!(port.facts.kind, PortKind::Loopback | PortKind::Bridge);
            for port in cluster[host].ports.iter().filter(is_cabled) {
                let rail = cluster.rail_of(host, &port.facts.name);
                let role = rail.map_or(Role::Named(&port.facts.name), Role::Rail);
                let role = *roles
                    .entry(role)
                    .or_insert_with(|| grow(&mut peers.mtus_by_role));
                let class = classes.entry((role, port.facts.nic_model.as_deref()));
                let class = *class.or_insert_with(|| grow(&mut peers.classes));
                peers.add(HostPort {
                    cluster,
                    host,
                    port,
                    rail,
                    role,
                    class,
                });
            }
        }
        peers
    }

    fn add(&mut self, member: HostPort<'a>) {
        let (facts, class) = (&member.port.facts, &mut self.classes[member.class]);
        if facts.link.up {
            class.up += 1;
            class.speeds.add(facts.link.speed);
            class.widths.add(facts.link.width);
            class
                .pcie_capacities
                .add(facts.pcie.map(|pcie| pcie.current.capacity()));
        } else {
            class.down += 1;
        }
        self.mtus_by_role[member.role].add(member.comparable_mtu());
        self.members.push(member);
    }

    pub fn members(&self) -> &[HostPort<'a>] {
        &self.members
    }

    pub fn of_role(&self, role: usize) -> impl Iterator<Item = &HostPort<'a>> {
        (self.members.iter()).filter(move |member| member.role == role)
    }

    /// The subject itself is counted in it.
    pub fn class(&self, member: &HostPort) -> &Class {
        &self.classes[member.class]
    }

    pub fn mtus(&self, member: &HostPort) -> &Counts<u32> {
        &self.mtus_by_role[member.role]
    }
}

fn grow<T: Default>(list: &mut Vec<T>) -> usize {
    list.push(T::default());
    list.len() - 1
}

impl HostPort<'_> {
    /// Whether this is a bond of which `lower` is a member, or a VLAN on it.
    pub fn is_stacked_on(&self, lower: &Self) -> bool {
        self.port.facts.is_stacked_on(&lower.port.facts)
    }

    pub fn carried_rail(&self) -> Option<RailId> {
        (self.rail).or_else(|| {
            self.cluster
                .rail_carried_by(self.host, &self.port.facts.name)
        })
    }

    /// Where ports surely talk to each other: on a rail or, with none chosen, wherever they could.
    pub fn comparable_mtu(&self) -> Option<u32> {
        let facts = &self.port.facts;
        let in_use = self.rail.is_some() || (self.cluster.rails.is_empty() && self.has_address());
        facts.mtu.filter(|_| facts.link.up && in_use)
    }

    /// Whether the port is a NIC's own, and no bond or VLAN above other ports.
    pub fn has_cable(&self) -> bool {
        self.cluster[self.host].layers(&self.port.facts).len() == 1
    }

    pub fn has_address(&self) -> bool {
        self.port.facts.assigned_addresses().next().is_some()
    }
}

/// How many of each host's peers, the hosts with its hardware, are on each rail.
pub struct RailMembership {
    /// By host.
    groups: Vec<Option<usize>>,
    /// By group.
    sizes: Vec<usize>,
    /// By group, and then by rail.
    members: Vec<Vec<usize>>,
}

impl RailMembership {
    pub fn of(cluster: &Cluster) -> Self {
        let alike = cluster.hosts_by_hardware();
        let mut groups = vec![None; cluster.hosts.len()];
        for (group, hosts) in alike.iter().enumerate() {
            for host in hosts {
                groups[host.index()] = Some(group);
            }
        }
        let members = |hosts: &Vec<HostId>| {
            let counts = cluster.rails.iter().map(|rail| {
                let has_port = |&&host: &&HostId| rail.layout.ports(host).next().is_some();
                hosts.iter().filter(has_port).count()
            });
            counts.collect()
        };
        Self {
            groups,
            sizes: alike.iter().map(Vec::len).collect(),
            members: alike.iter().map(members).collect(),
        }
    }

    /// Whether hosts like this one belong on the rail.
    pub fn are_on(&self, rail: RailId, host: HostId) -> bool {
        self.groups[host.index()].is_some_and(|group| {
            let size = self.sizes[group];
            size > 1 && is_many(self.members[group][rail.index()], size)
        })
    }
}

/// How often each of a few values occurs.
pub struct Counts<T>(Vec<(T, usize)>);

impl<T> Default for Counts<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + Ord> FromIterator<T> for Counts<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut counts = Self::default();
        values.into_iter().for_each(|value| counts.add(Some(value)));
        counts
    }
}

impl<T: Copy + Ord> Counts<T> {
    pub fn add(&mut self, value: Option<T>) {
        let Some(value) = value else { return };
        match self.0.iter_mut().find(|(known, _)| *known == value) {
            Some((_, count)) => *count += 1,
            None => self.0.push((value, 1)),
        }
    }

    /// With its count. Of two that are as common, the higher: links train down, never up.
    pub fn commonest(&self) -> Option<(T, usize)> {
        self.0
            .iter()
            .copied()
            .max_by_key(|&(value, count)| (count, value))
    }

    /// The highest that many have.
    pub fn best_of_many(&self) -> Option<T> {
        let all = self.0.iter().map(|(_, count)| count).sum();
        let common = self.0.iter().filter(|&&(_, count)| is_many(count, all));
        common.map(|&(value, _)| value).max()
    }

    pub fn count_of(&self, value: T) -> usize {
        let found = self.0.iter().find(|(known, _)| *known == value);
        found.map_or(0, |(_, count)| *count)
    }
}
