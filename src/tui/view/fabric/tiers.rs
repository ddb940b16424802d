//! The switches in rows of boxes. Where a row is too long, a box stands for several.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use crate::model::cabling::SwitchIndex;
use crate::model::grade::{GradedFabric, Health};
use crate::model::{Cluster, HostId};

/// From the top down, each with its number. Leaves follow their hosts, and the others their names.
pub fn tiers(
    cluster: &Cluster,
    fabric: &GradedFabric,
    hosts: &HashMap<SwitchIndex, Vec<HostId>>,
) -> Vec<(u8, Vec<SwitchIndex>)> {
    let cabling = cluster.cabling();
    let order = |switch: &SwitchIndex| {
        let first_host = hosts.get(switch).map_or(u32::MAX, |hosts| hosts[0].0);
        let name = &cabling[*switch].name;
        (first_host, name.len(), name)
    };
    // A switch that no cable joins to a host has no tier, and stands among the leaves.
    let switches = fabric.switches.keys().copied().sorted_by_cached_key(order);
    let tiers = switches.into_group_map_by(|&switch| cabling[switch].tier.unwrap_or(1));
    tiers
        .into_iter()
        .sorted_by_key(|&(tier, _)| Reverse(tier))
        .collect()
}

/// By switch: the worst of its own health and that of its cables, if that is bad.
pub fn troubled(fabric: &GradedFabric) -> HashMap<SwitchIndex, Health> {
    let ends = (fabric.links.iter()).flat_map(|(link, &health)| link.map(|end| (end, health)));
    let own = fabric
        .switches
        .iter()
        .map(|(&switch, &health)| (switch, health));
    let bad = own
        .chain(ends)
        .filter(|&(_, health)| health >= Health::Suspect);
    bad.into_grouping_map().max()
}

/// At most `room` runs of neighbours. Those of the highest `priority` stay by themselves.
pub fn fold<P: Ord>(
    tier: &[SwitchIndex],
    room: usize,
    priority: impl Fn(SwitchIndex) -> Option<P>,
) -> Vec<&[SwitchIndex]> {
    let wanted = tier
        .iter()
        .filter_map(|&switch| Some((Reverse(priority(switch)?), switch)));
    // Each of them may split a run in two.
    let alone = wanted.k_smallest(room.saturating_sub(1) / 2);
    let alone = alone.map(|(_, switch)| switch).collect_vec();
    let runs = tier.chunk_by(|a, b| !alone.contains(a) && !alone.contains(b));
    let runs = runs.collect_vec();
    let boxes = |size: usize| {
        runs.iter()
            .map(|run| run.len().div_ceil(size))
            .sum::<usize>()
    };
    let size = (1..tier.len()).find(|&size| boxes(size) <= room);
    let size = size.unwrap_or(tier.len().max(1));
    let parts = runs
        .iter()
        .flat_map(|run| run.chunks(run.len().div_ceil(run.len().div_ceil(size))));
    parts.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(count: u32, room: usize, faulty: &[u32]) -> Vec<usize> {
        let tier = (0..count).map(SwitchIndex).collect_vec();
        let priority = |switch: SwitchIndex| faulty.contains(&switch.0).then_some(());
        let boxes = fold(&tier, room, priority);
        assert_eq!(boxes.concat(), tier);
        boxes.iter().map(|switches| switches.len()).collect()
    }

    #[test]
    fn a_culprit_keeps_a_box_of_its_own() {
        assert_eq!(folded(4, 4, &[1]), [1; 4]);
        assert_eq!(folded(32, 4, &[]), [8; 4]);
        assert_eq!(folded(32, 5, &[10]), [10, 1, 7, 7, 7]);
    }

    #[test]
    fn the_boxes_fit_however_many_are_at_fault() {
        for (room, step) in itertools::iproduct!(1..12, 1..5) {
            let faulty = (0..100).step_by(step).collect_vec();
            assert!(folded(100, room, &faulty).len() <= room);
        }
    }
}
