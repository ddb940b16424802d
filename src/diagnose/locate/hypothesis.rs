//! Which single place would explain the most bad pairs.

use std::cmp::Reverse;

use itertools::Itertools;

use super::groups;
use super::readings::SymptomView;
use super::scope::{Group, Scope};
use super::symptom::SymptomReading;
use crate::model::{HostId, Pair, Side};
use crate::units::{Moment, median};

/// Only this many scopes, those with the most bad pairs, are scored.
const CANDIDATES: usize = 48;

/// A bad pair that nothing explains yet.
#[derive(Clone, Copy, Debug)]
pub struct BadPair {
    pub pair: Pair,
    pub reading: SymptomReading,
    /// When the pair first read badly.
    pub since: Moment,
    /// How often the pair has read badly with no other burst under way.
    pub times_alone: u8,
}

#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub scope: Scope,
    /// The cost that the fault would account for.
    pub level: f64,
    /// The latest bad pair in the scope.
    pub bad: Pair,
    /// The latest pair on its path that read well. If the hypothesis is right, the fault came later.
    pub last_good: Option<Pair>,
    /// When the first bad pair in the scope was seen.
    pub onset: Moment,
    support: usize,
}

impl Hypothesis {
    pub fn of_pair(bad: &BadPair) -> Self {
        Self {
            scope: Scope::Pair(bad.pair),
            level: bad.reading.cost,
            bad: bad.pair,
            last_good: None,
            onset: bad.since,
            support: 1,
        }
    }
}

/// When the first of the hosts that are bad with several peers read badly. The fault may be a group's.
pub fn onset(bad_pairs: &[BadPair]) -> Option<Moment> {
    let of_hosts = host_candidates(bad_pairs)
        .into_iter()
        .flat_map(|(_, own)| own);
    of_hosts.map(|bad| bad.since).min()
}

/// The best explanation that is wider than one pair. `counts_from` tells from when bad pairs count for a
/// scope that was tried before, or that it is not to be tried again.
pub fn best(
    view: &SymptomView<'_>,
    bad_pairs: &[BadPair],
    counts_from: impl Fn(&Scope) -> Option<Moment>,
) -> Option<Hypothesis> {
    let mut candidates = host_candidates(bad_pairs);
    let pairs = bad_pairs.iter().map(|bad| bad.pair).collect_vec();
    let mut wide = Vec::new();
    if is_spread(bad_pairs) {
        let classes = pairs
            .iter()
            .map(|&pair| view.symptom().class(&view.rail, pair));
        wide.extend(groups::known(&view.rail));
        wide.extend(classes.unique().map(Scope::Everywhere));
    }
    if let Some(onset) =
        onset(bad_pairs).filter(|_| is_spread(bad_pairs) || view.known_groups().next().is_some())
    {
        // Causes that are known explain their bad pairs, but tell how old the trouble is.
        let onset = view
            .known_groups()
            .map(|(cause, _)| cause.onset)
            .fold(onset, Moment::min);
        wide.extend(groups::inferred(
            view,
            &pairs,
            median_cost(bad_pairs),
            onset,
        ));
    }
    candidates.extend(wide.into_iter().map(|scope| {
        let own = bad_pairs.iter().filter(|bad| view.covers(&scope, bad.pair));
        let own = own.copied().collect();
        (scope, own)
    }));
    // The sort is stable, so with equal support the narrower and the known groups come first.
    candidates.sort_by_key(|(_, own)| Reverse(own.len()));
    let untried = candidates
        .into_iter()
        .filter_map(|(scope, own)| Some((counts_from(&scope)?, scope, own)));
    let scored = untried
        .take(CANDIDATES)
        .filter_map(|(from, scope, own)| score(view, scope, own, from));
    let mut ranked = scored
        .sorted_by_key(|hypothesis| (hypothesis.last_good.is_some(), Reverse(hypothesis.support)));
    let best = ranked.next()?;
    // Bad hosts go before groups. Until they are accounted for they don't seem to belong to their
    // group, and a group of good hosts among many bad ones seems to have a bad uplink.
    let is_about_groups = matches!(best.scope, Scope::Group(..) | Scope::Between(_));
    let is_bad_host =
        |other: &Hypothesis| matches!(other.scope, Scope::Host(..)) && other.last_good.is_none();
    Some(
        ranked
            .find(|other| is_about_groups && is_bad_host(other))
            .unwrap_or(best),
    )
}

fn host_candidates(bad_pairs: &[BadPair]) -> Vec<(Scope, Vec<BadPair>)> {
    let of_side = |side: Side| {
        let by_host = bad_pairs
            .iter()
            .copied()
            .into_group_map_by(|bad| side.split(bad.pair).0);
        let several = by_host.into_iter().filter(|(_, own)| own.len() > 1);
        several
            .sorted_by_key(|(host, _)| *host)
            .map(move |(host, own)| (Scope::Host(host, side), own))
    };
    Side::BOTH.into_iter().flat_map(of_side).collect()
}

/// A fault is on the path of every pair in its scope, so only bad pairs since the last good one count.
fn score(
    view: &SymptomView<'_>,
    scope: Scope,
    mut bad_pairs: Vec<BadPair>,
    counts_from: Moment,
) -> Option<Hypothesis> {
    if bad_pairs.len() < 2 {
        return None;
    }
    let level = median_cost(&bad_pairs);
    let rail = &view.rail;
    // The sample of a wide scope may miss the few hosts that are fast.
    let tried = scope.tried_pairs(rail.matrix(), rail.cluster.hosts().len());
    let last_good = (tried.into_iter())
        .chain(rail.norms.fast_pairs().map(|fast| fast.pair))
        .filter(|&pair| view.covers(&scope, pair) && view.bad_reading(pair).is_none())
        .filter_map(|pair| Some((view.good_reading(pair, level)?.at, pair)))
        .max();
    let counts_from = last_good.map_or(counts_from, |(at, _)| at.max(counts_from));
    bad_pairs.retain(|bad| bad.reading.at >= counts_from);
    let grows = |group: &Group| {
        let mut known = view.known_groups();
        known.any(|(_, known)| known.members.iter().all(|&member| group.contains(member)))
    };
    let is_enough = match &scope {
        Scope::Host(..) => bad_pairs.len() > 1,
        Scope::Group(group, _) if grows(group) => bad_pairs.len() > 1,
        _ => is_spread(&bad_pairs),
    };
    is_enough.then_some(())?;
    Some(Hypothesis {
        scope,
        level,
        bad: bad_pairs.iter().max_by_key(|bad| bad.reading.at)?.pair,
        last_good: last_good.map(|(_, pair)| pair),
        onset: bad_pairs.iter().map(|bad| bad.since).min()?,
        support: bad_pairs.len(),
    })
}

/// No one host is in all of them.
fn is_spread(bad_pairs: &[BadPair]) -> bool {
    let is_in_all = |host: &HostId| bad_pairs.iter().all(|bad| bad.pair.hosts().contains(host));
    bad_pairs
        .first()
        .is_some_and(|first| !first.pair.hosts().iter().any(is_in_all))
}

fn median_cost(bad_pairs: &[BadPair]) -> f64 {
    median(bad_pairs.iter().map(|bad| bad.reading.cost)).unwrap_or_default()
}
