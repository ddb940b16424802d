//! Which ports of different hosts should read alike.

use std::collections::HashMap;

use crate::cluster::port::Port;
use crate::cluster::{Cluster, CulpritPort, Finding, Kind, RailId};
use crate::inventory::HostId;
use crate::units::BitsPerSec;
use crate::wire::facts::{PortFacts, PortKind};

/// One port under judgement.
pub struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub host: HostId,
    /// The host's.
    pub name: &'a str,
    pub port: &'a Port,
    /// The rail that it is a host's port on.
    rail: Option<RailId>,
    /// Indices into [`Likes`].
    role: usize,
    class: usize,
}

/// What a port is for, whatever its hardware.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role<'a> {
    Rail(RailId),
    Named(&'a str),
}

/// The ports of one role that have the same card.
#[derive(Default)]
pub struct Class {
    pub up: usize,
    pub down: usize,
    pub speeds: Census<BitsPerSec>,
    pub widths: Census<u8>,
    pub pcie_capacities: Census<BitsPerSec>,
}

pub struct Likes<'a> {
    /// In the order of their hosts.
    subjects: Vec<Subject<'a>>,
    mtus_by_role: Vec<Census<u32>>,
    classes: Vec<Class>,
}

impl<'a> Likes<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let mut likes = Self {
            subjects: Vec::new(),
            mtus_by_role: Vec::new(),
            classes: Vec::new(),
        };
        let (mut roles, mut classes) = (HashMap::new(), HashMap::new());
        for host in cluster.host_ids().filter(|&host| cluster[host].is_up()) {
            // A bridge is down whenever it has no guest.
            let is_cabled =
                |port: &&Port| !matches!(port.facts.kind, PortKind::Loopback | PortKind::Bridge);
            for port in cluster[host].ports.iter().filter(is_cabled) {
                let rail = rail_of(cluster, host, &port.facts);
                let role = rail.map_or(Role::Named(&port.facts.name), Role::Rail);
                let role = *roles
                    .entry(role)
                    .or_insert_with(|| grow(&mut likes.mtus_by_role));
                let class = classes.entry((role, port.facts.card.as_deref()));
                let class = *class.or_insert_with(|| grow(&mut likes.classes));
                likes.add(Subject {
                    cluster,
                    host,
                    name: cluster.name(host),
                    port,
                    rail,
                    role,
                    class,
                });
            }
        }
        likes
    }

    fn add(&mut self, subject: Subject<'a>) {
        let (facts, class) = (&subject.port.facts, &mut self.classes[subject.class]);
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
        self.mtus_by_role[subject.role].add(subject.comparable_mtu());
        self.subjects.push(subject);
    }

    pub fn subjects(&self) -> &[Subject<'a>] {
        &self.subjects
    }

    /// The subject itself is counted in it.
    pub fn class(&self, subject: &Subject) -> &Class {
        &self.classes[subject.class]
    }

    pub fn mtus(&self, subject: &Subject) -> &Census<u32> {
        &self.mtus_by_role[subject.role]
    }
}

fn grow<T: Default>(list: &mut Vec<T>) -> usize {
    list.push(T::default());
    list.len() - 1
}

fn rail_of(cluster: &Cluster, host: HostId, port: &PortFacts) -> Option<RailId> {
    cluster.rail_ids().find(|&rail| {
        let layout = &cluster[rail].layout;
        match layout.attachments(host) {
            // A port that is down may be the reason why its host is not on the rail.
            [] => layout.port_name == port.name,
            attachments => attachments
                .iter()
                .any(|attachment| attachment.port == port.name),
        }
    })
}

impl Subject<'_> {
    pub fn finding(&self, kind: Kind, summary: String, advice: String) -> Finding {
        Finding {
            rail: self.carried_rail(),
            ports: vec![CulpritPort::new(self.host, &self.port.facts)],
            ..Finding::new(kind, vec![self.host], summary, advice)
        }
    }

    /// Whether this is a bond of which `lower` is a member, or a VLAN on it.
    pub fn rests_on(&self, lower: &Self) -> bool {
        rests_on(&self.port.facts, &lower.port.facts)
    }

    /// Its own rail, or that of a bond, bridge or VLAN above it.
    fn carried_rail(&self) -> Option<RailId> {
        let all = || self.cluster[self.host].ports.iter().map(|port| &port.facts);
        let above = |lower: &&PortFacts| all().find(|upper| rests_on(upper, lower));
        let mut stack = std::iter::successors(Some(&self.port.facts), above).take(all().count());
        stack.find_map(|port| rail_of(self.cluster, self.host, port))
    }

    /// Where ports surely talk to each other: on a rail or, with none chosen, wherever they could.
    pub fn comparable_mtu(&self) -> Option<u32> {
        let facts = &self.port.facts;
        let in_use = self.rail.is_some() || (self.cluster.rails.is_empty() && self.has_address());
        facts.mtu.filter(|_| facts.link.up && in_use)
    }

    pub fn has_address(&self) -> bool {
        !self.port.facts.addresses.is_empty()
    }
}

fn rests_on(upper: &PortFacts, lower: &PortFacts) -> bool {
    lower.master.as_ref() == Some(&upper.name) || upper.parent.as_ref() == Some(&lower.name)
}

/// How often each of a few values occurs.
#[derive(Default)]
pub struct Census<T>(Vec<(T, usize)>);

impl<T: Copy + Ord> Census<T> {
    fn add(&mut self, value: Option<T>) {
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

    pub fn count_of(&self, value: T) -> usize {
        let found = self.0.iter().find(|(known, _)| *known == value);
        found.map_or(0, |(_, count)| *count)
    }
}
