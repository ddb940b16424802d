//! Which single place would explain the most bad pairs.

use std::cmp::Reverse;

use itertools::Itertools;

use super::groups;
use super::scene::Lens;
use super::scope::{Group, Scope, Side};
use super::symptom::Reading;
use crate::model::{HostId, Pair};
use crate::units::Moment;

/// Only the places with the most leads are weighed.
const CANDIDATES: usize = 48;

/// A bad pair that nothing explains yet.
#[derive(Clone, Copy, Debug)]
pub struct Lead {
    pub pair: Pair,
    pub reading: Reading,
    /// When it first read badly.
    pub since: Moment,
    /// How often it has read badly with no other burst under way.
    pub times_alone: u8,
}

#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub scope: Scope,
    /// The cost that it would account for.
    pub level: f64,
    /// The latest lead in its favour.
    pub lead: Pair,
    /// The latest pair on its way that read well. If the hypothesis is right, the fault came later.
    pub objection: Option<Pair>,
    /// When the first lead in its favour came.
    pub onset: Moment,
    support: usize,
}

impl Hypothesis {
    pub fn of_pair(lead: &Lead) -> Self {
        Self {
            scope: Scope::Pair(lead.pair),
            level: lead.reading.cost,
            lead: lead.pair,
            objection: None,
            onset: lead.since,
            support: 1,
        }
    }
}

/// When the trouble began, if it may be a group's: then hosts are bad with several others.
pub fn onset(leads: &[Lead]) -> Option<Moment> {
    let knots = host_candidates(leads).into_iter().flat_map(|(_, own)| own);
    knots.map(|lead| lead.since).min()
}

/// The best explanation that is wider than one pair. `counts_from` tells from when leads count for a
/// scope that was tried before, or that it is not to be tried again.
pub fn best(
    lens: &Lens<'_>,
    leads: &[Lead],
    counts_from: impl Fn(&Scope) -> Option<Moment>,
) -> Option<Hypothesis> {
    let mut candidates = host_candidates(leads);
    let pairs = leads.iter().map(|lead| lead.pair).collect_vec();
    let mut wide = Vec::new();
    if is_spread(leads) {
        let classes = pairs
            .iter()
            .map(|&pair| lens.symptom().class(&lens.scene, pair));
        wide.extend(groups::stated(&lens.scene));
        wide.extend(classes.unique().map(Scope::Everywhere));
    }
    if let Some(onset) =
        onset(leads).filter(|_| is_spread(leads) || lens.known_groups().next().is_some())
    {
        // Causes that are known explain their leads, but tell how old the trouble is.
        let onset = lens
            .known_groups()
            .map(|(cause, _)| cause.onset)
            .fold(onset, Moment::min);
        wide.extend(groups::inferred(lens, &pairs, median_cost(leads), onset));
    }
    candidates.extend(wide.into_iter().map(|scope| {
        let own = leads.iter().filter(|lead| lens.covers(&scope, lead.pair));
        let own = own.copied().collect();
        (scope, own)
    }));
    // The sort is stable, so with equal support the narrower and the stated come first.
    candidates.sort_by_key(|(_, own)| Reverse(own.len()));
    let untried = candidates
        .into_iter()
        .filter_map(|(scope, own)| Some((counts_from(&scope)?, scope, own)));
    let weighed = untried
        .take(CANDIDATES)
        .filter_map(|(from, scope, own)| weigh(lens, scope, own, from));
    let mut ranked = weighed
        .sorted_by_key(|hypothesis| (hypothesis.objection.is_some(), Reverse(hypothesis.support)));
    let best = ranked.next()?;
    // Bad hosts go before groups. Until they are accounted for they don't seem to belong to their
    // group, and a group of good hosts among many bad ones seems to have a bad uplink.
    let is_about_groups = matches!(best.scope, Scope::Group(..) | Scope::Between(_));
    let is_bad_host =
        |other: &Hypothesis| matches!(other.scope, Scope::Host(..)) && other.objection.is_none();
    Some(
        ranked
            .find(|other| is_about_groups && is_bad_host(other))
            .unwrap_or(best),
    )
}

fn host_candidates(leads: &[Lead]) -> Vec<(Scope, Vec<Lead>)> {
    let of_side = |side: Side| {
        let by_host = leads
            .iter()
            .copied()
            .into_group_map_by(|lead| side.split(lead.pair).0);
        let several = by_host.into_iter().filter(|(_, own)| own.len() > 1);
        several
            .sorted_by_key(|(host, _)| *host)
            .map(move |(host, own)| (Scope::Host(host, side), own))
    };
    Side::BOTH.into_iter().flat_map(of_side).collect()
}

/// A fault is on the way of every pair in its scope, so only leads since the last good one count.
fn weigh(
    lens: &Lens<'_>,
    scope: Scope,
    mut leads: Vec<Lead>,
    counts_from: Moment,
) -> Option<Hypothesis> {
    if leads.len() < 2 {
        return None;
    }
    let level = median_cost(&leads);
    let scene = &lens.scene;
    // The sample of a wide scope may miss the few hosts that are fast.
    let tried = scope.tried_pairs(scene.matrix(), scene.cluster.hosts.len());
    let objection = (tried.into_iter())
        .chain(scene.norms.fast_pairs().map(|fast| fast.pair))
        .filter(|&pair| lens.covers(&scope, pair) && lens.accusation(pair).is_none())
        .filter_map(|pair| Some((lens.alibi(pair, level)?.at, pair)))
        .max();
    let counts_from = objection.map_or(counts_from, |(at, _)| at.max(counts_from));
    leads.retain(|lead| lead.reading.at >= counts_from);
    let grows = |group: &Group| {
        let mut known = lens.known_groups();
        known.any(|(_, known)| known.members.iter().all(|&member| group.contains(member)))
    };
    let is_enough = match &scope {
        Scope::Host(..) => leads.len() > 1,
        Scope::Group(group, _) if grows(group) => leads.len() > 1,
        _ => is_spread(&leads),
    };
    is_enough.then_some(())?;
    Some(Hypothesis {
        scope,
        level,
        lead: leads.iter().max_by_key(|lead| lead.reading.at)?.pair,
        objection: objection.map(|(_, pair)| pair),
        onset: leads.iter().map(|lead| lead.since).min()?,
        support: leads.len(),
    })
}

/// No one host is in all of them.
fn is_spread(leads: &[Lead]) -> bool {
    let is_in_all = |host: &HostId| leads.iter().all(|lead| lead.pair.hosts().contains(host));
    leads
        .first()
        .is_some_and(|first| !first.pair.hosts().iter().any(is_in_all))
}

fn median_cost(leads: &[Lead]) -> f64 {
    let costs = leads
        .iter()
        .map(|lead| lead.reading.cost)
        .sorted_by(f64::total_cmp);
    costs.into_iter().nth(leads.len() / 2).unwrap_or_default()
}
