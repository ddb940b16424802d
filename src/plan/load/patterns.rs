//! Who sends to whom in each step of a load.

use std::collections::HashSet;

use itertools::Itertools;

use crate::model::load::{LoadPlan, LoadPurpose, LoadedRail, Pattern};
use crate::model::{HostId, Pair};

/// Near partners share as few other links as possible. Any three shifts in a row include a neighbour.
const SHIFTS: [isize; 4] = [1, -1, 2, -2];

pub fn of_step(plan: &LoadPlan, step: u32) -> Pattern {
    let has_groups = plan.rails.iter().any(|rail| !rail.groups.is_empty());
    match (plan.purpose, step % 5) {
        (LoadPurpose::Retest, _) => Pattern::Between,
        // A link that fades is worst at the end.
        _ if step + 1 == plan.steps => Pattern::Inside,
        (_, 0 | 3) if has_groups => Pattern::Between,
        (_, 2) if has_groups => Pattern::Halves,
        (_, 1 | 3) if !has_groups => Pattern::Halves,
        _ => Pattern::Inside,
    }
}

/// `turn` counts the earlier steps of this pattern.
pub fn pairs(
    rail: &LoadedRail,
    pattern: Pattern,
    turn: usize,
    takes_part: impl Fn(HostId) -> bool,
) -> Vec<Pair> {
    let present =
        |hosts: &[HostId]| Vec::from_iter(hosts.iter().copied().filter(|&it| takes_part(it)));
    let groups = rail.groups.iter().map(|group| present(&group.hosts));
    let groups = groups.filter(|hosts| !hosts.is_empty()).collect_vec();
    match pattern {
        Pattern::Inside => inside(groups, present(&rail.hosts), turn),
        Pattern::Between if groups.len() > 1 => between(&groups, turn),
        Pattern::Between | Pattern::Halves => halves(&present(&rail.hosts)),
    }
}

/// Each group is a ring, and so are all hosts that have no other in their group.
fn inside(mut rings: Vec<Vec<HostId>>, mut rest: Vec<HostId>, turn: usize) -> Vec<Pair> {
    rings.retain(|ring| ring.len() > 1);
    let placed: HashSet<_> = rings.iter().flatten().copied().collect();
    rest.retain(|host| !placed.contains(host));
    match (rest.len(), rings.last_mut()) {
        (1, Some(last)) => last.append(&mut rest),
        _ => rings.push(rest),
    }
    let pairs = rings.iter().flat_map(|ring| shifted(ring, turn));
    pairs.map(|(&from, &to)| Pair::new(from, to)).collect()
}

/// The hosts of the larger group take turns.
fn between(groups: &[Vec<HostId>], turn: usize) -> Vec<Pair> {
    let pairs = shifted(groups, turn).flat_map(|(senders, receivers)| {
        let count = senders.len().min(receivers.len());
        let senders = senders.iter().cycle().skip(turn % senders.len());
        let receivers = receivers.iter().cycle().skip(turn / 2 % receivers.len());
        senders.zip(receivers).take(count)
    });
    pairs.map(|(&from, &to)| Pair::new(from, to)).collect()
}

fn halves(hosts: &[HostId]) -> Vec<Pair> {
    let (first, second) = hosts.split_at(hosts.len().div_ceil(2));
    let pairs = first.iter().zip(second).map(|(&a, &b)| Pair::new(a, b));
    pairs.flat_map(|pair| [pair, pair.reversed()]).collect()
}

/// Each item with the one that is this turn's shift further round the ring.
fn shifted<T>(ring: &[T], turn: usize) -> impl Iterator<Item = (&T, &T)> {
    let shifts = SHIFTS.map(|shift| shift.rem_euclid(ring.len().max(1).cast_signed()));
    let distinct = shifts
        .into_iter()
        .filter(|&shift| shift > 0)
        .unique()
        .collect_vec();
    let shift = turn
        .checked_rem(distinct.len())
        .map_or(0, |place| distinct[place]);
    let partners = ring.iter().cycle().skip(shift.unsigned_abs());
    ring.iter().zip(partners).filter(|_| ring.len() > 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RailId;
    use crate::model::load::LoadGroup;

    fn rail(sizes: &[usize], ungrouped: usize) -> LoadedRail {
        let mut hosts = HostId::all(sizes.iter().sum::<usize>() + ungrouped);
        LoadedRail {
            rail: RailId(0),
            hosts: hosts.clone().collect(),
            groups: Vec::from_iter(sizes.iter().map(|&size| LoadGroup {
                rack: None,
                hosts: hosts.by_ref().take(size).collect(),
            })),
        }
    }

    #[test]
    fn no_host_has_two_receivers_or_senders_and_inside_each_has_one() {
        let shapes: [(&[usize], usize); 6] = [
            (&[], 2),
            (&[], 7),
            (&[4, 4, 2], 0),
            (&[3, 1], 0),
            (&[1, 1, 1], 0),
            (&[5, 2], 3),
        ];
        let patterns = [Pattern::Inside, Pattern::Between, Pattern::Halves];
        for ((sizes, ungrouped), pattern, turn) in itertools::iproduct!(shapes, patterns, 0..8) {
            let rail = rail(sizes, ungrouped);
            let pairs = pairs(&rail, pattern, turn, |_| true);
            assert!(!pairs.is_empty() && pairs.iter().all(|pair| pair.from != pair.to));
            assert!(pairs.iter().map(|pair| pair.from).all_unique());
            assert!(pairs.iter().map(|pair| pair.to).all_unique());
            assert!(pattern != Pattern::Inside || pairs.len() == rail.hosts.len());
        }
    }

    #[test]
    fn only_the_pattern_between_groups_crosses_their_borders() {
        let rail = rail(&[4, 4, 4], 0);
        let crosses = |pair: &Pair| pair.from.0 / 4 != pair.to.0 / 4;
        for turn in 0..4 {
            let of = |pattern| pairs(&rail, pattern, turn, |host| host != HostId(5));
            assert!(!of(Pattern::Inside).iter().any(crosses));
            assert!(of(Pattern::Between).iter().all(crosses));
            assert!(!(of(Pattern::Between).iter()).any(|pair| pair.hosts().contains(&HostId(5))));
        }
    }
}
