//! Which switches are leaves, spines and cores.
//!
//! Counting hops from the hosts would be wrong twice over: a management host on a spine doesn't
//! make it a leaf, and a leaf with no hosts is no core.

use std::cmp::Reverse;

use itertools::Itertools;

use super::graph::Graph;
use crate::model::cabling::{CablingSource, SwitchIndex};

struct Numbering<'a> {
    graph: &'a Graph<'a>,
    /// By switch.
    tiers: Vec<Option<u8>>,
}

/// By switch. Leaves are 1.
pub fn number(graph: &Graph<'_>) -> Vec<Option<u8>> {
    let mut numbering = Numbering {
        graph,
        tiers: vec![None; graph.cabling.switches.len()],
    };
    let mut current = numbering.find_leaves();
    for tier in 1..u8::MAX {
        let next = current.iter().flat_map(|&switch| graph.neighbours(switch));
        let next = next
            .filter(|&switch| numbering.tier(switch).is_none())
            .unique();
        let (below, above): (Vec<_>, _) =
            next.partition(|&switch| numbering.is_below(switch, tier));
        numbering.set(&above, tier + 1);
        numbering.number_downwards(below, tier - 1);
        current = above;
    }
    numbering.tiers
}

impl Numbering<'_> {
    fn tier(&self, switch: SwitchIndex) -> Option<u8> {
        self.tiers[switch.index()]
    }

    fn set(&mut self, switches: &[SwitchIndex], tier: u8) {
        for switch in switches {
            self.tiers[switch.index()] = Some(tier);
        }
    }

    fn neighbours_in(&self, switch: SwitchIndex, tier: u8) -> impl Iterator<Item = SwitchIndex> {
        let neighbours = self.graph.neighbours(switch);
        neighbours
            .filter(move |&other| self.tier(other) == Some(tier))
            .unique()
    }

    /// A switch with hosts is a leaf, unless it has more leaves than hosts.
    fn find_leaves(&mut self) -> Vec<SwitchIndex> {
        let graph = self.graph;
        let hosts = |switch| graph.host_cables(switch).len();
        let with_hosts = graph
            .cabling
            .switch_indices()
            .filter(|&switch| hosts(switch) > 0);
        let mut leaves = Vec::new();
        for switch in with_hosts.sorted_by_key(|&it| (Reverse(hosts(it)), graph.cables(it).count()))
        {
            if self.neighbours_in(switch, 1).count() <= hosts(switch) {
                self.set(&[switch], 1);
                leaves.push(switch);
            }
        }
        leaves
    }

    /// Whether a neighbour of `tier` joins much the same switches as one of the tier below does. A
    /// switch above would join switches that none below it does.
    fn is_below(&self, switch: SwitchIndex, tier: u8) -> bool {
        // Slurm says which is the parent, and a trace runs through no switch that is below.
        let is_parent = (self.graph.cables(switch))
            .any(|cable| cable.source != CablingSource::Ibnetdiscover && cable.upper() == switch);
        if tier == 1 || is_parent {
            return false;
        }
        let joined = Vec::from_iter(self.neighbours_in(switch, tier));
        let lower = joined
            .iter()
            .flat_map(|&other| self.neighbours_in(other, tier - 1));
        let most_shared = lower.counts().into_values().max().unwrap_or(0);
        4 * most_shared >= 3 * joined.len()
    }

    fn number_downwards(&mut self, mut switches: Vec<SwitchIndex>, top: u8) {
        for tier in (1..=top).rev() {
            self.set(&switches, tier);
            let next = switches
                .iter()
                .flat_map(|&switch| self.graph.neighbours(switch));
            switches = next
                .filter(|&switch| self.tier(switch).is_none())
                .unique()
                .collect();
        }
    }
}
