//! Which hosts and groups of a rail take part in a load.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::diagnose::locate::{RailView, sharing_uplinks};
use crate::model::expect::LinkSpeed;
use crate::model::load::{LoadGroup, LoadedRail};
use crate::model::{Finding, HostId, Pair, Wiring};
use crate::plan::Planner;
use crate::units::BitsPerSec;

/// A retest loads at most so many suspects, and so many of their peers.
const SUSPECTS: usize = 4;
const PEERS: usize = 3;
/// A suspect has at least this many pairs that were slow under load, and they lost this many times
/// the others' time.
const LEAST_PAIRS: usize = 2;
const LEAST_RATIO: f64 = 1.2;

/// All hosts that can. `None` for direct cables, which no pattern fits, and with no quiet rate to go by.
pub fn all_hosts(rail: &RailView<'_>) -> Option<LoadedRail> {
    let groups = groups(rail, &HashSet::new());
    let grouped: HashSet<_> = groups.iter().flat_map(|group| &group.hosts).collect();
    let rest = able(rail, rail.members().filter(|host| !grouped.contains(host)));
    loaded(rail, groups, rest)
}

/// The groups that stand out among the pairs that were `slow` only under concurrent bursts, and some peers.
/// The hosts of `findings` would slow their groups, and take no part.
pub fn suspects(
    rail: &RailView<'_>,
    slow: impl Iterator<Item = (Pair, BitsPerSec)>,
    findings: impl Iterator<Item = Finding>,
) -> Option<LoadedRail> {
    let mut slow = slow.peekable();
    slow.peek()?;
    let named = findings.flat_map(|finding| finding.hosts);
    let named = named.chain(rail.port_faults.keys().copied()).collect();
    let groups = Some(groups(rail, &named)).filter(|groups| groups.len() > 2)?;
    let places = groups.iter().enumerate();
    let group_of: HashMap<_, _> = places
        .flat_map(|(place, group)| group.hosts.iter().map(move |&host| (host, place)))
        .collect();
    let (mut counts, mut delays) = (vec![0; groups.len()], vec![0.0; groups.len()]);
    for (pair, rate) in slow {
        let typical = rail.cluster.typical_rate(rail.id, pair).unwrap_or(rate);
        let [from, to] = pair.hosts().map(|host| group_of.get(&host));
        for &place in [from, to].into_iter().flatten().filter(|_| from != to) {
            counts[place] += 1;
            delays[place] += typical.0 as f64 / rate.0.max(1) as f64 - 1.0;
        }
    }
    let total: f64 = delays.iter().sum();
    let stands_out = |&place: &usize| {
        let mean = (total - delays[place]) / (groups.len() - 1) as f64;
        counts[place] >= LEAST_PAIRS && delays[place] >= LEAST_RATIO * mean
    };
    let (suspects, peers): (Vec<_>, Vec<_>) = (0..groups.len()).partition(stands_out);
    suspects.first()?;
    let suspects =
        (suspects.into_iter()).k_largest_by(SUSPECTS, |&a, &b| delays[a].total_cmp(&delays[b]));
    let peers = (peers.into_iter())
        .k_smallest_by_key(PEERS, |&it| (Reverse(groups[it].hosts.len()), counts[it]));
    let chosen = suspects.interleave(peers).map(|it| groups[it].clone());
    loaded(rail, chosen.collect(), Vec::new())
}

/// Pod by pod, so that near groups cross as few tiers as possible.
fn groups(rail: &RailView<'_>, left_out: &HashSet<HostId>) -> Vec<LoadGroup> {
    // A job's traffic would pass for lost capacity.
    let is_idle = |hosts: &[HostId]| hosts.iter().all(|&host| rail.cluster[host].busy.is_none());
    let groups = sharing_uplinks(rail).into_iter();
    let groups = groups
        .filter(|group| is_idle(&group.members))
        .map(|group| LoadGroup {
            rack: group.rack().map(str::to_owned),
            hosts: able(
                rail,
                group
                    .members
                    .iter()
                    .copied()
                    .filter(|it| !left_out.contains(it)),
            ),
        });
    let pod = |host| rail.cluster[rail.id].leaf(host).map(|leaf| leaf.pod);
    let groups = groups.filter(|group| !group.hosts.is_empty());
    let groups = groups.sorted_by_key(|group| (pod(group.hosts[0]), group.hosts[0]));
    Some(groups.collect_vec())
        .filter(|groups| groups.len() > 1)
        .unwrap_or_default()
}

/// Neighbours in this order have the same line rate, so that they can fill each other's links.
fn able(rail: &RailView<'_>, hosts: impl Iterator<Item = HostId>) -> Vec<HostId> {
    let hosts = hosts.filter(|&host| Planner::can_load(rail.cluster, rail.id, host));
    let line_rate = |&host: &HostId| LinkSpeed::of_host(rail.cluster, rail.id, host).line_rate;
    hosts.sorted_by_cached_key(line_rate).collect()
}

fn loaded(rail: &RailView<'_>, groups: Vec<LoadGroup>, rest: Vec<HostId>) -> Option<LoadedRail> {
    let grouped = groups.iter().flat_map(|group| &group.hosts).copied();
    let hosts = grouped.chain(rest).collect_vec();
    let known = &rail.cluster[rail.id];
    let is_possible = known.layout.wiring == Wiring::Switched && !known.typical.rates.is_empty();
    (is_possible && hosts.len() > 1).then_some(LoadedRail {
        rail: rail.id,
        hosts,
        groups,
    })
}
