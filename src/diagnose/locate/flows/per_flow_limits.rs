//! What all flows of a pair, a host or a rail read alike, as in a cloud or over thin uplinks. No one
//! path is to blame for that, so only a flow that is far worse counts as bad there.

use std::collections::HashSet;

use super::MEMORY;
use crate::diagnose::locate::readings::SymptomView;
use crate::model::{HostId, Pair};
use crate::topology::switches::SwitchGraph;
use crate::units::Moment;

/// A limit on this many pairs of one host is the host's.
const PAIRS_OF_HOST: usize = 2;
/// A limit on this many pairs that share no host is the rail's.
const PAIRS_OF_RAIL: usize = 3;

#[derive(Debug, Default)]
pub struct PerFlowLimits {
    limits: Vec<PerFlowLimit>,
    /// While a fault is sought whose good flows were under a limit, that is taken to hold everywhere.
    pub assumed: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct PerFlowLimit {
    pub pair: Pair,
    /// One of the pair's hosts, if it has the limit with all its peers.
    pub host: Option<HostId>,
    pub cost: f64,
    pub at: Moment,
}

impl PerFlowLimits {
    pub fn add(&mut self, limit: PerFlowLimit) {
        self.limits.push(limit);
    }

    /// Forgets the limits that are old, or that a confirmed cause now accounts for.
    pub fn prune(&mut self, view: &SymptomView<'_>) {
        self.limits.retain(|limit| {
            view.rail.now.since(limit.at) < MEMORY && view.would_show(limit.pair, limit.cost)
        });
    }

    /// The cost that all of the pair's flows may have.
    pub fn of(&self, graph: &SwitchGraph, pair: Pair) -> Option<f64> {
        let has = |pair: Pair, host| pair.hosts().contains(&host);
        let own = (self.limits.iter())
            .filter(|limit| limit.pair == pair || limit.host.is_some_and(|host| has(pair, host)));
        // A limit inside a leaf says nothing of the uplinks, nor theirs of the leaf.
        let alike = (self.limits.iter()).filter(|limit| {
            limit.host.is_none() && graph.crosses_leaves(limit.pair) == graph.crosses_leaves(pair)
        });
        let of_host = |host| {
            least_of(
                alike.clone().filter(|limit| has(limit.pair, host)),
                PAIRS_OF_HOST,
            )
        };
        let of_rail = || {
            let mut seen = HashSet::new();
            let apart = alike.clone().filter(|limit| {
                let is_apart = !limit.pair.hosts().iter().any(|host| seen.contains(host));
                seen.extend(limit.pair.hosts().into_iter().filter(|_| is_apart));
                is_apart
            });
            least_of(apart, PAIRS_OF_RAIL)
        };
        (own.map(|limit| limit.cost).reduce(f64::max))
            .or_else(|| pair.hosts().into_iter().find_map(of_host))
            .or_else(of_rail)
            .or(self.assumed)
    }
}

/// The mildest of the limits, if there are `enough`.
fn least_of<'a>(limits: impl Iterator<Item = &'a PerFlowLimit>, enough: usize) -> Option<f64> {
    let (count, least) = limits.fold((0, f64::INFINITY), |(count, least), limit| {
        (count + 1, limit.cost.min(least))
    });
    (count >= enough).then_some(least)
}
