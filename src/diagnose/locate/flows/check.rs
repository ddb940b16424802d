//! Checks whether a flow is bad because of its path: it must be bad alone, another flow of the same
//! two hosts must be good, and then it must be bad again.

use super::paths::Flow;
use super::per_flow_limits::PerFlowLimit;
use super::readings::{Context, FlowReadings, FlowView, Probed};
use crate::diagnose::locate::symptom::Weight;
use crate::model::{Kind, Pair};
use crate::plan::Job;

/// With two spines, half of a pair's flows meet a bad cable, and three in four of its round trips.
const NEW_FLOWS_PER_CHECK: [u8; 2] = [5, 10];
/// More repeats mean that the probes are skipped, or tell nothing.
const MOST_REPEATS: u8 = 8;

#[derive(Debug)]
pub struct Check {
    pub flow: Flow,
    repeats: u8,
    new_flows: u8,
    /// None of the new flows reached what the pair should.
    has_limit: bool,
}

pub enum Checked {
    Probe(Job),
    DependsOnPath,
    /// The flow is good, or no worse than the pair's others.
    Closed,
    Inconclusive,
}

impl Check {
    pub fn new(flow: Flow) -> Self {
        Self {
            flow,
            repeats: 0,
            new_flows: 0,
            has_limit: false,
        }
    }

    pub fn next(&mut self, context: Context<'_>, readings: &mut FlowReadings) -> Checked {
        let (view, flow) = (context.with(readings), self.flow);
        let Some(&bad) = view
            .get(flow)
            .filter(|&reading| view.is_bad((flow, reading)))
        else {
            return Checked::Closed;
        };
        if view.may_meet_known_fault(flow) && self.repeats < MOST_REPEATS {
            self.repeats += 1;
            return Checked::Probe(flow.trace(&view.pairs.rail));
        }
        let since = view
            .of_pair(flow.pair)
            .filter(|(_, other)| other.latest.at >= bad.first_at);
        let controls = since
            .clone()
            .filter(|&other| view.is_good(other, bad.latest.cost));
        match controls.map(|(_, control)| control.latest.at).min() {
            Some(at) if at < bad.latest.at && bad.times_alone > 1 => return Checked::DependsOnPath,
            None if bad.times_alone > 0 => {}
            _ if self.repeats == MOST_REPEATS => return Checked::Inconclusive,
            _ => {
                self.repeats += 1;
                return Checked::Probe(view.repeat(flow));
            }
        }
        if self.new_flows < NEW_FLOWS_PER_CHECK[usize::from(view.symptom.is_round_trip())] {
            self.new_flows += 1;
            return Checked::Probe(view.probe(flow.pair));
        }
        if has_better_peer(view, (flow, &bad)) {
            return Checked::DependsOnPath;
        }
        let others = since
            .filter(|&(other, reading)| other != flow && reading.latest.weight != Weight::Hint);
        let Some(best) = others.map(|(_, other)| other.latest.cost).reduce(f64::min) else {
            return Checked::Inconclusive;
        };
        if !std::mem::replace(&mut self.has_limit, true) {
            readings.limits.add(PerFlowLimit {
                pair: flow.pair,
                host: None,
                cost: best.min(bad.latest.cost),
                at: context.pairs.rail.now,
            });
            // The flow may still be far worse than that limit.
            if let checked @ (Checked::Probe(_) | Checked::DependsOnPath) =
                self.next(context, readings)
            {
                return checked;
            }
        }
        readings.forget(|other| other.pair == flow.pair);
        Checked::Closed
    }
}

/// Many flows together fill the pair's path, and a single one elsewhere does so over as many hops. So
/// all of the pair's paths are slow, and not by design.
fn has_better_peer(view: FlowView<'_>, (flow, bad): Probed<'_>) -> bool {
    let paths = view.pairs.rail.paths;
    let leaves = |pair: Pair| pair.hosts().map(|host| paths.graph.leaf_index(host));
    let mut traced = paths.complete(flow.metric);
    let own = traced
        .clone()
        .find(|(other, _)| leaves(other.pair) == leaves(flow.pair));
    let Some((_, own)) = own.filter(|_| view.symptom.kind() == Kind::SlowHost) else {
        return false;
    };
    traced.any(|(other, path)| {
        let is_good = |reading| view.is_good((other, reading), bad.latest.cost);
        path.hops.len() == own.hops.len() && view.get(other).is_some_and(is_good)
    })
}
