//! Groups of hosts that may share an uplink: the stated racks, and those read from the matrix.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::scene::{Lens, Scene};
use super::scope::{Group, Scope, Side};
use crate::cluster::Pair;
use crate::inventory::HostId;
use crate::units::Moment;

pub fn stated(scene: &Scene<'_>) -> Vec<Scope> {
    let mut racks = BTreeMap::<&str, Vec<HostId>>::new();
    for host in scene.members() {
        if let Some(rack) = &scene.cluster[host].spec.rack {
            racks.entry(rack).or_default().push(host);
        }
    }
    let hosts = scene.members().count();
    let between = (racks.len() >= 3).then(|| between(scene, racks.values()));
    let has_twin = racks.len() == 2 && racks.values().map(Vec::len).sum::<usize>() == hosts;
    let mut racks = racks.into_iter().collect_vec();
    if has_twin {
        racks.remove(usize::from(racks[0].1.len() < racks[1].1.len()));
    }
    let groups = racks.into_iter().map(|(rack, members)| Group {
        members,
        rack: Some(rack.to_owned()),
        has_twin,
    });
    uplinks(groups, hosts).chain(between).collect()
}

/// The sets of hosts around the `leads` that have read well among themselves `since` the trouble
/// began. More than half of all hosts are no group, but the rest.
pub fn inferred(lens: &Lens<'_>, leads: &[Pair], level: f64, since: Moment) -> Vec<Scope> {
    let hosts = lens.scene.members().count();
    let are_linked = |pair: Pair| {
        let both = [pair, pair.reversed()];
        both.iter().any(|&pair| {
            lens.alibi(pair, level)
                .is_some_and(|reading| reading.at >= since)
        }) && both.iter().all(|&pair| lens.accusation(pair).is_none())
    };
    let mut placed = HashSet::new();
    let mut rest = HashSet::new();
    let mut sets = Vec::new();
    for seed in leads.iter().flat_map(|lead| lead.hosts()) {
        if placed.insert(seed) {
            match spread(lens, seed, hosts / 2, &rest, are_linked) {
                Ok(set) => sets.push(
                    set.into_iter()
                        .inspect(|&host| _ = placed.insert(host))
                        .sorted()
                        .collect_vec(),
                ),
                Err(set) => rest.extend(set.into_iter().inspect(|&host| _ = placed.insert(host))),
            }
        }
    }
    sets.retain(|set| set.len() > 1);
    sets.sort_by_key(|set| (std::cmp::Reverse(set.len()), set[0]));

    // With no set large enough to be the rest, either all are alike or the largest stands for it.
    let fill_the_rail =
        rest.is_empty() && sets.iter().map(Vec::len).sum::<usize>() * 4 >= hosts * 3;
    let mut between_all = None;
    let mut has_twin = false;
    if fill_the_rail && sets.len() > 1 {
        let are_alike = sets[0].len() * 2 < sets[1].len() * 3;
        between_all = (are_alike && sets.len() > 2).then(|| between(&lens.scene, &sets));
        has_twin = sets.len() == 2;
        sets.remove(0);
    }
    let groups = sets.into_iter().map(|members| Group {
        members,
        rack: None,
        has_twin,
    });
    uplinks(groups, hosts).chain(between_all).collect()
}

/// All hosts that links lead to from `seed`; or some of them, once it is clear that they are the rest.
fn spread(
    lens: &Lens<'_>,
    seed: HostId,
    most: usize,
    rest: &HashSet<HostId>,
    are_linked: impl Fn(Pair) -> bool,
) -> Result<HashSet<HostId>, HashSet<HostId>> {
    let mut set = HashSet::from([seed]);
    let mut frontier = vec![seed];
    while let Some(host) = frontier.pop() {
        for &(peer, _) in lens.scene.matrix().row(host) {
            if !set.contains(&peer) && are_linked(Pair::new(host, peer)) {
                set.insert(peer);
                frontier.push(peer);
                if set.len() > most || rest.contains(&peer) {
                    return Err(set);
                }
            }
        }
    }
    Ok(set)
}

/// A lone host, or all but one, is a matter for that host's own scope.
fn uplinks(groups: impl Iterator<Item = Group>, hosts: usize) -> impl Iterator<Item = Scope> {
    let proper =
        groups.filter(move |group| group.members.len() > 1 && group.members.len() + 1 < hosts);
    proper
        .map(Arc::new)
        .flat_map(|group| Side::BOTH.map(|side| Scope::Group(group.clone(), side)))
}

fn between<'a>(scene: &Scene<'_>, sets: impl IntoIterator<Item = &'a Vec<HostId>>) -> Scope {
    let mut groups = vec![None; scene.cluster.hosts.len()];
    for (number, set) in (0..).zip(sets) {
        for host in set {
            groups[host.index()] = Some(number);
        }
    }
    Scope::Between(groups.into())
}
