//! The hosts that share a leaf or, where no leaf is known, a rack.

use itertools::Itertools;

use super::cabling::SwitchIndex;
use super::{Cluster, HostId, RailId, Sentence};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostGroup {
    /// `None` for the hosts of which neither is known.
    pub name: Option<Sentence>,
    pub hosts: Vec<HostId>,
}

#[derive(PartialEq, Eq, Hash)]
enum Location<'a> {
    Leaf(SwitchIndex),
    Rack(&'a str),
    Unknown,
}

impl Cluster {
    /// Every host once: pod by pod, and otherwise as listed.
    pub fn host_groups(&self, rail: RailId) -> Vec<HostGroup> {
        let leaf = |host| self.leaf(rail, host);
        let location = |host| match (leaf(host), &self[host].spec.rack) {
            (Some(leaf), _) => Location::Leaf(leaf.switch),
            (None, Some(rack)) => Location::Rack(rack),
            (None, None) => Location::Unknown,
        };
        let group = |(location, hosts)| {
            let name = match location {
                Location::Leaf(switch) => Some(Sentence::switch(&self.cabling[switch].name)),
                Location::Rack(rack) => Some(Sentence::racks([rack])),
                Location::Unknown => None,
            };
            HostGroup { name, hosts }
        };
        let groups = self.hosts_by(|host| Some(location(host))).map(group);
        let pods = groups.into_group_map_by(|group| leaf(group.hosts[0]).map(|leaf| leaf.pod));
        let pods = pods.into_values().sorted_by_key(|pod| pod[0].hosts[0]);
        pods.flatten().collect()
    }
}
