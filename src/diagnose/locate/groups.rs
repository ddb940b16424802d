//! Groups of hosts that may share an uplink: the configured racks, the leaves, and those inferred from the readings.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::hypothesis::BadPair;
use super::readings::{RailView, SymptomView};
use super::scope::{Group, GroupOrigin, Scope};
use crate::model::{HostId, Pair, Side};
use crate::units::Moment;

/// The scopes of the groups that are known to share their uplinks.
pub fn known(rail: &RailView<'_>) -> Vec<Scope> {
    let mut groups = sharing_uplinks(rail);
    let between =
        (groups.len() >= 3).then(|| between(rail, groups.iter().map(|group| &group.members)));
    if let [first, second] = &groups[..]
        && first.is_one_of_two
    {
        groups.remove(usize::from(first.members.len() < second.members.len()));
    }
    uplinks(groups.into_iter(), rail.members().count())
        .chain(between)
        .collect()
}

/// The leaves or, where those are not known, the configured racks. A leaf that is a rack has its name.
pub fn sharing_uplinks(rail: &RailView<'_>) -> Vec<Group> {
    let (mut leaves, mut racks) = (leaves(rail), racks(rail));
    if leaves.is_empty() {
        return racks;
    }
    for leaf in &mut leaves {
        if let Some(place) = racks.iter().position(|rack| rack.members == leaf.members) {
            *leaf = racks.swap_remove(place);
        }
    }
    leaves
}

fn racks(rail: &RailView<'_>) -> Vec<Group> {
    let mut racks = BTreeMap::<&str, Vec<HostId>>::new();
    for host in rail.members() {
        if let Some(rack) = &rail.cluster[host].spec.rack {
            racks.entry(rack).or_default().push(host);
        }
    }
    let racks = racks
        .into_iter()
        .map(|(rack, members)| (GroupOrigin::Rack(rack.to_owned()), members));
    groups_of(rail, racks.collect())
}

/// As subnets and traces show them, or else as the cabling does.
fn leaves(rail: &RailView<'_>) -> Vec<Group> {
    let traced = rail.paths.graph.leaves().iter();
    let mut leaves = Vec::from_iter(traced.map(|leaf| leaf.hosts.clone()));
    if leaves.is_empty() {
        let placed = rail
            .members()
            .filter_map(|host| Some((rail.cluster[rail.id].leaf(host)?.switch, host)));
        leaves.extend(placed.into_group_map().into_values().sorted());
    }
    // One leaf tells no host from another.
    if leaves.len() == 1 {
        return Vec::new();
    }
    groups_of(
        rail,
        leaves
            .into_iter()
            .map(|hosts| (GroupOrigin::Leaf, hosts))
            .collect(),
    )
}

fn groups_of(rail: &RailView<'_>, sets: Vec<(GroupOrigin, Vec<HostId>)>) -> Vec<Group> {
    let grouped: usize = sets.iter().map(|(_, members)| members.len()).sum();
    let is_one_of_two = sets.len() == 2 && grouped == rail.members().count();
    let group = |(origin, members)| Group {
        members,
        origin,
        is_one_of_two,
    };
    sets.into_iter().map(group).collect()
}

/// The sets of hosts around the `bad_pairs` that have read well among themselves `since` the trouble
/// began. More than half of all hosts are no group, but the rest.
pub fn inferred(
    view: &SymptomView<'_>,
    bad_pairs: &[Pair],
    level: f64,
    since: Moment,
) -> Vec<Scope> {
    let hosts = view.rail.members().count();
    let links = GoodLinks { view, level, since };
    let mut placed = HashSet::new();
    let mut rest = HashSet::new();
    let mut sets = Vec::new();
    for seed in bad_pairs.iter().flat_map(|bad| bad.hosts()) {
        if placed.contains(&seed) || rest.contains(&seed) {
            continue;
        }
        match links.spread(seed, hosts / 2, &rest) {
            Ok(set) => {
                placed.extend(set.iter().copied());
                sets.push(links.with_dependants(&set));
            }
            Err(set) => rest.extend(set),
        }
    }
    sets.retain(|set| set.len() > 1);
    sets.sort_by_key(|set| (std::cmp::Reverse(set.len()), set[0]));

    // With no set large enough to be the rest, either all are alike or the largest stands for it.
    let fill_the_rail =
        rest.is_empty() && sets.iter().map(Vec::len).sum::<usize>() * 4 >= hosts * 3;
    let mut between_all = None;
    let mut is_one_of_two = false;
    if fill_the_rail && sets.len() > 1 {
        let are_alike = sets[0].len() * 2 < sets[1].len() * 3;
        between_all = (are_alike && sets.len() > 2).then(|| between(&view.rail, &sets));
        is_one_of_two = sets.len() == 2;
        sets.remove(0);
    }
    let groups = sets.into_iter().map(|members| Group {
        members,
        origin: GroupOrigin::Readings,
        is_one_of_two,
    });
    uplinks(groups, hosts).chain(between_all).collect()
}

/// Which hosts have shown that no fault of this level lies between them.
struct GoodLinks<'a> {
    view: &'a SymptomView<'a>,
    level: f64,
    since: Moment,
}

impl GoodLinks<'_> {
    /// All hosts that links lead to from `seed`; or some of them, once it is clear that they are the rest.
    fn spread(
        &self,
        seed: HostId,
        most: usize,
        rest: &HashSet<HostId>,
    ) -> Result<HashSet<HostId>, HashSet<HostId>> {
        let mut set = HashSet::from([seed]);
        let mut frontier = vec![seed];
        while let Some(host) = frontier.pop() {
            for peer in self.good_peers(host) {
                let both = [Pair::new(host, peer), Pair::new(peer, host)];
                // An uplink may be bad one way only, so the other way must be able to show that.
                let is_clear = |&pair: &Pair| {
                    self.view.would_show(pair, self.level) && self.view.bad_reading(pair).is_none()
                };
                if !set.contains(&peer) && both.iter().all(is_clear) {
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

    /// Adds the hosts that a fault of their own keeps from linking, but that read well only with the set.
    fn with_dependants(&self, set: &HashSet<HostId>) -> Vec<HostId> {
        let beside = set
            .iter()
            .flat_map(|&member| self.good_peers(member))
            .unique();
        let dependants = beside.filter(|&host| {
            !set.contains(&host) && self.good_peers(host).all(|peer| set.contains(&peer))
        });
        set.iter().copied().chain(dependants).sorted().collect()
    }

    /// The peers with which the host has read well, in either direction.
    fn good_peers(&self, host: HostId) -> impl Iterator<Item = HostId> {
        let is_good = |pair| {
            self.view
                .good_reading(pair, self.level)
                .is_some_and(|reading| reading.at >= self.since)
        };
        let peers = self
            .view
            .rail
            .matrix()
            .row(host)
            .receivers()
            .iter()
            .copied();
        peers.filter(move |&peer| is_good(Pair::new(host, peer)) || is_good(Pair::new(peer, host)))
    }
}

/// A lone host, or all but one, is a matter for that host's own scope.
fn uplinks(groups: impl Iterator<Item = Group>, hosts: usize) -> impl Iterator<Item = Scope> {
    let proper =
        groups.filter(move |group| group.members.len() > 1 && group.members.len() + 1 < hosts);
    proper
        .map(Arc::new)
        .flat_map(|group| Side::BOTH.map(|side| Scope::Group(group.clone(), side)))
}

pub fn between<'a>(rail: &RailView<'_>, sets: impl IntoIterator<Item = &'a Vec<HostId>>) -> Scope {
    let mut groups = vec![None; rail.cluster.hosts().len()];
    for (number, set) in (0..).zip(sets) {
        for host in set {
            groups[host.index()] = Some(number);
        }
    }
    Scope::Between(groups.into())
}

/// Who each host is bad with. Where both hosts of a bad pair are bad with others too, a group is likely.
pub struct BadPeers([HashMap<HostId, Vec<HostId>>; 2]);

impl BadPeers {
    pub fn of(bad_pairs: &[BadPair]) -> Self {
        Self(Side::BOTH.map(|side| {
            bad_pairs
                .iter()
                .map(|bad| side.split(bad.pair))
                .into_group_map()
        }))
    }

    /// If both hosts of `bad` are bad with others too: a pair on each side of the uplink that it would
    /// cross.
    pub fn links(&self, bad: Pair) -> Option<[Pair; 2]> {
        let [far, near] = Side::BOTH.map(|side| {
            let (own, peer) = side.split(bad);
            let other = self.0[side as usize]
                .get(&own)?
                .iter()
                .find(|&&other| other != peer)?;
            Some(Pair::new(peer, *other))
        });
        Some([near?, far?])
    }
}
