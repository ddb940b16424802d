//! Switches with fewer uplinks than their peers. Only a source that has every cable shows that.

use std::collections::HashMap;

use itertools::Itertools;

use super::fault::{WiringFault, finding};
use super::plan::Plan;
use super::{Fabric, Review};
use crate::model::cabling::{CablingSource, SwitchCable, SwitchIndex};
use crate::model::peers::Counts;
use crate::model::{Culprit, Kind, Sentence, sentence};
use crate::text::{counted, listed};
use crate::units::median;

/// Among fewer peers than this, a single one shows how many uplinks they should have.
const FEW_PEERS: usize = 6;

/// The switches of one tier that share the switches above them.
struct Peers<'a> {
    fabric: &'a Fabric<'a>,
    /// Those that have the usual number of uplinks.
    whole: Vec<SwitchIndex>,
    uplinks: usize,
    /// Cables to hosts and to lower switches.
    downlinks: usize,
}

pub fn review(fabric: &Fabric<'_>, plan: &Plan<'_>, review: &mut Review) {
    let (graph, cabling) = (&fabric.graph, fabric.graph.cabling);
    let is_scanned = |&switch: &SwitchIndex| {
        (graph.uplinks(switch)).any(|cable| cable.source == CablingSource::Ibnetdiscover)
    };
    let is_planned = |switch: SwitchIndex| {
        let mut uppers = graph.uplinks(switch).map(SwitchCable::upper);
        plan.has(fabric.name(switch)) && uppers.any(|upper| plan.has(fabric.name(upper)))
    };
    let scanned = cabling.switch_indices().filter(is_scanned);
    let by_tier = scanned
        .filter_map(|it| Some((cabling[it].tier?, it)))
        .into_group_map();
    for (tier, switches) in by_tier.into_iter().sorted() {
        let groups = graph.groups(tier..=tier + 1);
        let by_group = switches
            .into_iter()
            .into_group_map_by(|it| groups[it.index()]);
        for switches in by_group.into_values().sorted() {
            let Some(peers) = Peers::of(fabric, &switches) else {
                continue;
            };
            let is_short =
                |&it: &SwitchIndex| graph.uplinks(it).count() < peers.uplinks && !is_planned(it);
            for switch in switches.into_iter().filter(is_short) {
                match peers.is_smaller_by_design(switch) {
                    true => review
                        .notes
                        .push(peers.summary(switch) + ", and as few downlinks"),
                    false => review.faults.push(peers.fault(switch)),
                }
            }
        }
    }
}

fn downlinks(fabric: &Fabric<'_>, switch: SwitchIndex) -> usize {
    fabric.graph.host_cables(switch).len() + fabric.graph.downlinks(switch).count()
}

/// A number that at least one of the peers has.
fn usual_uplinks(fabric: &Fabric<'_>, peers: &[SwitchIndex]) -> Option<usize> {
    let uplinks = |&switch: &SwitchIndex| fabric.graph.uplinks(switch);
    let totals = Vec::from_iter(peers.iter().map(|peer| uplinks(peer).count()));
    let common = Counts::from_iter(totals.iter().copied()).best_of_many();
    let common = common.or(median(totals.iter().copied()))?;
    // Most peers may lack a cable, as long as they lack different ones.
    let by_upper = peers
        .iter()
        .flat_map(|peer| uplinks(peer).counts_by(SwitchCable::upper));
    let by_upper = by_upper.into_group_map().into_values();
    let of_most = by_upper.filter(|counts| 2 * counts.len() > peers.len());
    let complete: usize = of_most.filter_map(median).sum();
    // Twice as many is another design.
    let is_model =
        |&total: &usize| total == complete || (peers.len() < FEW_PEERS && total < 2 * common);
    totals.into_iter().filter(is_model).chain([common]).max()
}

impl<'a> Peers<'a> {
    fn of(fabric: &'a Fabric<'a>, switches: &[SwitchIndex]) -> Option<Self> {
        let count = |switch| fabric.graph.uplinks(switch).count();
        let in_use = switches
            .iter()
            .copied()
            .filter(|&it| downlinks(fabric, it) > 0);
        let uplinks = usual_uplinks(fabric, &Vec::from_iter(in_use.clone()))?;
        let whole = Vec::from_iter(in_use.filter(|&it| count(it) == uplinks));
        Some(Self {
            fabric,
            downlinks: median(whole.iter().map(|&it| downlinks(fabric, it)))?,
            whole,
            uplinks,
        })
    }

    /// Far fewer uplinks, and no more oversubscribed: a switch for storage or management.
    fn is_smaller_by_design(&self, switch: SwitchIndex) -> bool {
        let (up, down) = (
            self.fabric.graph.uplinks(switch).count(),
            downlinks(self.fabric, switch),
        );
        2 * up <= self.uplinks && down > 0 && down * self.uplinks <= self.downlinks * up
    }

    fn summary(&self, switch: SwitchIndex) -> Sentence {
        let own = counted(self.fabric.graph.uplinks(switch).count(), "uplink");
        let name = Sentence::switch(self.fabric.name(switch));
        sentence![name, format!(" has {own}; its peers have {}", self.uplinks)]
    }

    fn fault(&self, switch: SwitchIndex) -> WiringFault {
        let advice = "find the uplinks that have no link, and reseat or replace their cables";
        let finding = finding(Kind::LinkMissing, self.summary(switch), advice);
        let mut fault = self.fabric.uplink_fault(vec![switch], Vec::new(), finding);
        fault.finding.culprit = Culprit::Switch;
        fault.finding.switches = vec![self.fabric.name(switch).to_owned()];
        fault.with_evidence(
            self.short_of(switch)
                .into_iter()
                .chain(self.unused_ports(switch)),
        )
    }

    /// What most of the whole peers have, such as two cables to some spine.
    fn usual<T: Eq + std::hash::Hash + Ord, I: Iterator<Item = T>>(
        &self,
        of: impl Fn(SwitchIndex) -> I,
    ) -> Vec<T> {
        let counts = self.whole.iter().flat_map(|&peer| of(peer)).counts();
        let usual = counts
            .into_iter()
            .filter(|&(_, count)| 2 * count > self.whole.len());
        usual.map(|(thing, _)| thing).sorted().collect()
    }

    fn short_of(&self, switch: SwitchIndex) -> Option<String> {
        let cables =
            |it| -> HashMap<_, _> { self.fabric.graph.uplinks(it).counts_by(SwitchCable::upper) };
        let own = cables(switch);
        let short = self
            .usual(|peer| cables(peer).into_iter())
            .into_iter()
            .filter_map(|(upper, usual)| {
                let lacking = usual.checked_sub(own.get(&upper).copied().unwrap_or(0))?;
                (lacking > 0).then(|| (self.fabric.name(upper), counted(lacking, "cable")))
            });
        let short = listed(
            short
                .sorted_by_key(|(name, _)| *name)
                .map(|(name, cables)| format!("{cables} to {name}")),
        );
        (!short.is_empty()).then(|| format!("it lacks {short}"))
    }

    fn unused_ports(&self, switch: SwitchIndex) -> Option<String> {
        let graph = &self.fabric.graph;
        let usual = self.usual(|peer| {
            graph
                .uplinks(peer)
                .filter_map(|it| it.ends[0].port.as_ref())
        });
        let unused = usual
            .into_iter()
            .filter(|port| graph.cable_at(switch, port).is_none());
        let ports = unused.sorted_by_key(|port| port.len()).join(", ");
        (!ports.is_empty())
            .then(|| format!("its peers have uplinks on ports where it has no link: {ports}"))
    }
}
