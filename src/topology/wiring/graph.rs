//! A cabling, indexed by switch.

use std::collections::HashSet;

use itertools::Itertools;

use crate::model::HostId;
use crate::model::cabling::{AnyCable, Cabling, HostCable, SwitchCable, SwitchIndex, SwitchPort};

pub struct Graph<'a> {
    pub cabling: &'a Cabling,
    /// By switch. A cable from a switch to itself is in neither.
    cables: Vec<Vec<&'a SwitchCable>>,
    host_cables: Vec<Vec<&'a HostCable>>,
}

impl<'a> Graph<'a> {
    pub fn new(cabling: &'a Cabling) -> Self {
        let size = cabling.switches.len();
        let (mut cables, mut host_cables) = (vec![Vec::new(); size], vec![Vec::new(); size]);
        for cable in cabling.cables.iter().filter(|it| it.lower() != it.upper()) {
            cables[cable.lower().index()].push(cable);
            cables[cable.upper().index()].push(cable);
        }
        for cable in &cabling.host_cables {
            host_cables[cable.to.switch.index()].push(cable);
        }
        Self {
            cabling,
            cables,
            host_cables,
        }
    }

    pub fn cables(&self, switch: SwitchIndex) -> impl Iterator<Item = &'a SwitchCable> + Clone {
        self.cables[switch.index()].iter().copied()
    }

    pub fn host_cables(&self, switch: SwitchIndex) -> &[&'a HostCable] {
        &self.host_cables[switch.index()]
    }

    /// Once for each cable.
    pub fn neighbours(&self, switch: SwitchIndex) -> impl Iterator<Item = SwitchIndex> + Clone {
        let ends = self
            .cables(switch)
            .flat_map(|cable| [cable.lower(), cable.upper()]);
        ends.filter(move |&end| end != switch)
    }

    pub fn uplinks(&self, switch: SwitchIndex) -> impl Iterator<Item = &'a SwitchCable> + Clone {
        self.cables(switch)
            .filter(move |cable| cable.lower() == switch && self.climbs(cable))
    }

    pub fn downlinks(&self, switch: SwitchIndex) -> impl Iterator<Item = &'a SwitchCable> + Clone {
        self.cables(switch)
            .filter(move |cable| cable.upper() == switch && self.climbs(cable))
    }

    fn climbs(&self, cable: &SwitchCable) -> bool {
        self.cabling[cable.lower()].tier < self.cabling[cable.upper()].tier
    }

    /// The run's hosts that are cabled to the switch, sorted.
    pub fn hosts_on(&self, switch: SwitchIndex) -> Vec<HostId> {
        let hosts = self
            .host_cables(switch)
            .iter()
            .filter_map(|cable| cable.host_id);
        hosts.dedup().collect()
    }

    /// The cables of the hosts that the switch reaches without going up.
    pub fn host_cables_below(&self, switch: SwitchIndex) -> impl Iterator<Item = &'a HostCable> {
        let (mut below, mut frontier) = (HashSet::from([switch]), vec![switch]);
        while let Some(switch) = frontier.pop() {
            let lower = self.downlinks(switch).map(SwitchCable::lower);
            frontier.extend(lower.filter(|&lower| below.insert(lower)));
        }
        below
            .into_iter()
            .flat_map(|switch| self.host_cables(switch))
            .copied()
    }

    pub fn cable_at(&self, switch: SwitchIndex, port: &str) -> Option<AnyCable<'a>> {
        let is_there = |end: &SwitchPort| end.switch == switch && end.port.as_deref() == Some(port);
        let to_switch = self
            .cables(switch)
            .find(|cable| cable.ends.iter().any(is_there));
        let to_host = || {
            self.host_cables(switch)
                .iter()
                .copied()
                .find(|cable| is_there(&cable.to))
        };
        (to_switch.map(AnyCable::Switch)).or_else(|| to_host().map(AnyCable::Host))
    }

    /// By switch: the first switch that it reaches through switches of these tiers alone.
    pub fn groups(&self, tiers: impl std::ops::RangeBounds<u8>) -> Vec<SwitchIndex> {
        let is_inside = |switch: SwitchIndex| {
            self.cabling[switch]
                .tier
                .is_some_and(|it| tiers.contains(&it))
        };
        let mut groups = Vec::from_iter(self.cabling.switch_indices());
        let mut is_placed = vec![false; groups.len()];
        for first in self.cabling.switch_indices() {
            let mut frontier = vec![first];
            while let Some(switch) = frontier.pop() {
                if is_inside(switch) && !std::mem::replace(&mut is_placed[switch.index()], true) {
                    groups[switch.index()] = first;
                    frontier.extend(self.neighbours(switch));
                }
            }
        }
        groups
    }
}
