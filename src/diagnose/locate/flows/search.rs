//! The search for one symptom's faults among the flows of one rail.
//!
//! It goes in rounds of probes. Bad flows are checked, and once one is bad because of its path, the
//! place is sought.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;

use super::check::{Check, Checked};
use super::fault::FlowFault;
use super::paths::{Flow, is_traceable};
use super::per_flow_limits::PerFlowLimit;
use super::readings::{BadFlows, Context, FlowReadings, FlowView, Origin, Probed};
use super::{black_hole, traced, untraced};
use crate::diagnose::locate::hypothesis::BadPair;
use crate::diagnose::locate::symptom::{SymptomReading, Weight};
use crate::model::{Kind, Pair, Side};
use crate::plan::{Job, Purpose};
use crate::units::Moment;

const CHECKS_AT_ONCE: usize = 3;
/// Of the bad pairs between leaves, this many are checked before a pair or a group may be blamed.
const MOST_SAMPLED_PAIRS: usize = 12;
/// So many of the sweep's bad flows are enough to find a fault, and a second beside it.
const MOST_FROM_SWEEP: usize = 96;
/// Bad flows are retested until this many were bad alone, and there are this many such readings.
const ENOUGH_BAD_FLOWS: usize = 8;
const ENOUGH_BAD_READINGS: usize = 7;
/// The traces of this many bad flows nearly always show what they share.
const ENOUGH_TRACES: usize = 16;
const TRACED_GOOD_FLOWS: usize = 4;
/// The search gives up after this many rounds with no result; in a monitoring run, until `RETRY_AFTER`.
const MOST_ROUNDS: usize = 120;
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// What a round of the search for the place has come to.
pub enum Step {
    Probe(Vec<Job>),
    Found(Box<FlowFault>),
    /// All of a host's flows are equally bad, so no one path is at fault.
    PerFlowLimit(PerFlowLimit),
    GiveUp,
}

#[derive(Debug, Default)]
pub struct FlowSearch {
    pub readings: FlowReadings,
    stage: Stage,
    sampled_pairs: BTreeSet<Pair>,
}

#[derive(Debug)]
enum Stage {
    Checking(Vec<Check>),
    Locating(Locating),
    /// With this many causes known to the search among pairs. One more may clear the picture.
    GivenUp {
        at: Moment,
        causes: usize,
    },
}

impl Default for Stage {
    fn default() -> Self {
        Self::Checking(Vec::new())
    }
}

#[derive(Debug, Default)]
struct Locating {
    rounds: usize,
    from_sweep: usize,
    attempts: traced::Attempts,
}

impl FlowSearch {
    pub fn is_busy(&self) -> bool {
        match &self.stage {
            Stage::Checking(checks) => !checks.is_empty(),
            Stage::Locating(_) => true,
            Stage::GivenUp { .. } => false,
        }
    }

    /// The pairs with a bad flow whose cause was sought and not found.
    pub fn unexplained(&self, context: Context<'_>) -> Vec<Pair> {
        // A monitoring run may end at any step, so there a search counts only once it has failed.
        let is_sought = matches!(self.stage, Stage::GivenUp { .. })
            || (self.is_busy() && !context.pairs.rail.is_monitoring);
        let flows = is_sought.then(|| context.with(&self.readings).unexplained());
        let bad = BadFlows::among(flows.into_iter().flatten());
        bad.iter().flat_map(BadFlows::pairs).collect()
    }

    /// Opens checks of the flows that are bad although their pair is not, and of a few bad pairs
    /// between leaves.
    pub fn open_checks<'a>(
        &mut self,
        context: Context<'_>,
        bad_pairs: impl Iterator<Item = &'a BadPair> + Clone,
    ) {
        let rail = context.pairs.rail;
        self.readings.prune(&context.pairs);
        let graph = &rail.paths.graph;
        let local = bad_pairs.clone().filter(|bad| {
            bad.times_alone > 0
                && graph.leaf(bad.pair.from).is_some()
                && !graph.crosses_leaves(bad.pair)
        });
        self.readings.bad_hosts = local
            .flat_map(|bad| Side::ends(bad.pair))
            .duplicates()
            .map(|(host, _)| host)
            .collect();
        if let Stage::GivenUp { at, causes } = self.stage
            && (causes < context.pairs.causes.len()
                || (rail.is_monitoring && rail.now.since(at) > RETRY_AFTER))
        {
            self.stage = Stage::default();
        }
        if matches!(&self.stage, Stage::Checking(checks) if checks.is_empty()) {
            self.sample_bad_pairs(context, bad_pairs);
        }
        let Stage::Checking(checks) = &mut self.stage else {
            return;
        };
        let view = context.with(&self.readings);
        let suspects = suspects(view, &self.sampled_pairs).collect_vec();
        checks.retain(|check| suspects.iter().any(|(flow, _)| *flow == check.flow));
        let likeliest = suspects.into_iter().sorted_by(|(_, a), (_, b)| {
            let by_load = a.latest.concurrent_bursts.cmp(&b.latest.concurrent_bursts);
            by_load.then(b.latest.cost.total_cmp(&a.latest.cost))
        });
        for (flow, _) in likeliest {
            let is_new_pair = checks.iter().all(|check| check.flow.pair != flow.pair);
            if checks.len() < CHECKS_AT_ONCE && is_new_pair {
                checks.push(Check::new(flow));
            }
        }
    }

    /// Adds the jobs of the next round, and returns the fault that the last one confirmed.
    pub fn next_round<'a>(
        &mut self,
        context: Context<'_>,
        bad_pairs: impl Iterator<Item = &'a BadPair>,
        jobs: &mut Vec<Job>,
    ) -> Option<FlowFault> {
        if let Stage::Checking(checks) = &mut self.stage {
            let (mut open, mut round) = (Vec::new(), Vec::new());
            for mut check in std::mem::take(checks) {
                match check.next(context, &mut self.readings) {
                    Checked::Probe(job) => {
                        round.push(job);
                        open.push(check);
                    }
                    Checked::Closed => {}
                    Checked::DependsOnPath => {
                        let graph = &context.pairs.rail.paths.graph;
                        self.readings.limits.assumed =
                            self.readings.limits.of(graph, check.flow.pair);
                        self.stage = Stage::Locating(Locating::default());
                        return self.locate(context, bad_pairs, jobs);
                    }
                    Checked::Inconclusive => {
                        self.give_up(context);
                        return None;
                    }
                }
            }
            let view = context.with(&self.readings);
            jobs.extend(round);
            jobs.extend(retests_with_less_load(view, &self.sampled_pairs, &open));
            self.stage = Stage::Checking(open);
        }
        self.locate(context, bad_pairs, jobs)
    }

    fn locate<'a>(
        &mut self,
        context: Context<'_>,
        bad_pairs: impl Iterator<Item = &'a BadPair>,
        jobs: &mut Vec<Job>,
    ) -> Option<FlowFault> {
        let Stage::Locating(locating) = &mut self.stage else {
            return None;
        };
        let now = context.pairs.rail.now;
        let mut rng = fastrand::Rng::with_seed(now.since_start().as_micros() as u64);
        let mut alone = bad_pairs.filter(|bad| bad.times_alone > 0).collect_vec();
        rng.shuffle(&mut alone);
        for bad in alone {
            if locating.from_sweep < MOST_FROM_SWEEP
                && add_flow_of_pair(context, &mut self.readings, bad)
            {
                locating.from_sweep += 1;
            }
        }
        locating.rounds += 1;
        let view = context.with(&self.readings);
        let step = match locating.rounds {
            ..=MOST_ROUNDS => next_step(view, &mut locating.attempts, &mut rng),
            _ => Some(Step::GiveUp),
        };
        match step {
            Some(Step::Probe(round)) => jobs.extend(round),
            Some(Step::Found(fault)) => {
                locating.rounds = 0;
                return Some(*fault);
            }
            Some(Step::PerFlowLimit(limit)) => {
                self.readings.limits.add(limit);
                self.readings.forget(|flow| {
                    limit
                        .host
                        .is_some_and(|host| flow.pair.hosts().contains(&host))
                });
            }
            Some(Step::GiveUp) => self.give_up(context),
            None => {
                let left: BTreeSet<_> = view
                    .unexplained()
                    .filter(is_free_of_load)
                    .map(|(flow, _)| flow)
                    .collect();
                self.readings.forget(|flow| left.contains(&flow));
                self.readings.limits.assumed = None;
                self.stage = Stage::default();
            }
        }
        None
    }

    fn give_up(&mut self, context: Context<'_>) {
        let (at, causes) = (context.pairs.rail.now, context.pairs.causes.len());
        self.stage = Stage::GivenUp { at, causes };
    }

    /// Where a bad cable spoils most flows, a retest of a group might not meet a good one.
    fn sample_bad_pairs<'a>(
        &mut self,
        context: Context<'_>,
        bad_pairs: impl Iterator<Item = &'a BadPair> + Clone,
    ) {
        let graph = &context.pairs.rail.paths.graph;
        if graph.leaves().is_empty() || bad_pairs.clone().next().is_none() {
            return self.sampled_pairs.clear();
        }
        let crossing = bad_pairs.filter(|bad| {
            bad.times_alone > 0
                && graph.crosses_leaves(bad.pair)
                && !self.sampled_pairs.contains(&bad.pair)
                && !self.readings.has_bad_host(bad.pair)
        });
        let room = MOST_SAMPLED_PAIRS
            .saturating_sub(self.sampled_pairs.len())
            .min(CHECKS_AT_ONCE);
        for bad in fastrand::Rng::with_seed(0).choose_multiple(crossing, room) {
            self.sampled_pairs.insert(bad.pair);
            add_flow_of_pair(context, &mut self.readings, bad);
        }
    }
}

/// The bad flows that the search among pairs does not follow, and those picked to be checked.
fn suspects<'a>(
    view: FlowView<'a>,
    sampled_pairs: &BTreeSet<Pair>,
) -> impl Iterator<Item = Probed<'a>> {
    view.unexplained().filter(move |(flow, _)| {
        sampled_pairs.contains(&flow.pair)
            || view.faults.iter().any(|fault| fault.covers(flow.pair))
            || view.pairs.bad_reading(flow.pair).is_none()
    })
}

/// While no check has met a flow that is bad alone, the other suspects have likely just collided.
fn retests_with_less_load(
    view: FlowView<'_>,
    sampled_pairs: &BTreeSet<Pair>,
    checks: &[Check],
) -> Vec<Job> {
    let mut checked = checks.iter().filter_map(|check| view.get(check.flow));
    if checked.any(|reading| reading.times_alone > 0) {
        return Vec::new();
    }
    let others = suspects(view, sampled_pairs).filter(|(flow, reading)| {
        reading.latest.concurrent_bursts > 0 && checks.iter().all(|check| check.flow != *flow)
    });
    let mut jobs = Vec::from_iter(others.map(|(flow, reading)| {
        let concurrent_bursts = reading.latest.concurrent_bursts / 4;
        flow.repeat(
            view.pairs.rail.id,
            Purpose::LimitedLoad { concurrent_bursts },
        )
    }));
    // In their own order neighbours would run together, and share their uplinks again.
    fastrand::Rng::with_seed(jobs.len() as u64).shuffle(&mut jobs);
    jobs
}

/// Takes over the flow of a bad pair's latest probe. Returns whether it is new.
fn add_flow_of_pair(context: Context<'_>, readings: &mut FlowReadings, bad: &BadPair) -> bool {
    let (metric, pair) = (context.symptom.metric(), bad.pair);
    let cell = context.pairs.rail.matrix().get(pair);
    let source_port = cell.and_then(|cell| cell.source_port(metric));
    let flow = source_port.map(|source_port| Flow {
        metric,
        pair,
        source_port,
    });
    let Some(flow) = flow.filter(|&flow| !readings.contains(flow) && !readings.has_bad_host(pair))
    else {
        return false;
    };
    // The pair's probe may have had other flows too.
    let weight = Weight::Hint;
    readings.record(
        &context.pairs,
        flow,
        SymptomReading {
            weight,
            ..bad.reading
        },
        Origin::ReadBadly,
    );
    true
}

/// Flows that were slow under load are left to later checks, since most have just collided.
fn is_free_of_load((_, reading): &Probed<'_>) -> bool {
    reading.times_alone > 0 || reading.latest.concurrent_bursts == 0
}

/// `None` if no bad flow is left to explain.
fn next_step(
    view: FlowView<'_>,
    attempts: &mut traced::Attempts,
    rng: &mut fastrand::Rng,
) -> Option<Step> {
    let open = view.unexplained().filter(is_free_of_load).collect_vec();
    let (untraced, traced): (Vec<Probed<'_>>, Vec<_>) =
        open.iter().partition(|(flow, _)| view.needs_trace(*flow));
    let untraced = untraced.into_iter().sorted_by_key(|(flow, reading)| {
        (view.trace(*flow).is_none(), Reverse(reading.times_alone))
    });
    let untraced = Vec::from_iter(untraced.map(|(flow, _)| flow));
    let trace = |flow: &Flow| flow.trace(&view.pairs.rail);
    let wanted = untraced
        .iter()
        .take(ENOUGH_TRACES.saturating_sub(traced.len()));
    let traces = wanted
        .chain(&untraced_controls(view, &open))
        .map(trace)
        .collect_vec();
    let is_in_doubt = |flow: Flow| !view.may_meet_known_fault(flow);
    let (retested, others): (Vec<Probed<'_>>, Vec<_>) = open
        .iter()
        .partition(|(_, reading)| reading.times_alone > 0);
    let others = others
        .into_iter()
        .map(|(flow, _)| flow)
        .filter(|&flow| is_in_doubt(flow));
    let retests = rng.choose_multiple(others, ENOUGH_BAD_FLOWS.saturating_sub(retested.len()));
    let retests = retests
        .into_iter()
        .map(|flow| view.repeat(flow))
        .collect_vec();
    if !(traces.is_empty() && retests.is_empty()) {
        return Some(Step::Probe([traces, retests].concat()));
    }
    // Among thousands of flows, one is bound to be disturbed several times in a row.
    let confirmations: usize = retested
        .iter()
        .map(|(_, reading)| usize::from(reading.times_alone))
        .sum();
    if (1..ENOUGH_BAD_READINGS).contains(&confirmations) {
        return Some(Step::Probe(
            retested
                .iter()
                .map(|(flow, _)| view.repeat(*flow))
                .collect(),
        ));
    }
    let bad = BadFlows::among(retested);
    let by_path = bad.and_then(|bad| match view.symptom.kind() {
        // Inside a leaf, no cable between switches is crossed.
        _ if view.graph().links().is_empty()
            || !bad.pairs().all(|pair| view.graph().crosses_leaves(pair)) =>
        {
            None
        }
        _ if !is_traceable(&view.pairs.rail, view.symptom.metric()) => None,
        Kind::Blocked => black_hole::next_step(view, &bad, attempts, rng),
        _ => traced::next_step(view, &bad, attempts, rng),
    });
    by_path.or_else(|| {
        if !untraced.is_empty() {
            return Some(Step::Probe(
                untraced.iter().take(MOST_FROM_SWEEP).map(trace).collect(),
            ));
        }
        // A switch may answer from the wrong address, and so seem to be off a fault's path.
        let is_covered = |flow: Flow| {
            view.faults
                .iter()
                .any(|fault| fault.is_traced() && fault.covers(flow.pair))
        };
        let left = open
            .into_iter()
            .filter(|(flow, _)| !is_covered(*flow))
            .collect_vec();
        match BadFlows::among(left.iter().copied()) {
            Some(bad) => Some(untraced::next_step(view, &bad, rng)),
            None if left.is_empty() => None,
            None => {
                let flows = left.iter().take(ENOUGH_BAD_FLOWS);
                Some(Step::Probe(
                    flows.map(|(flow, _)| view.repeat(*flow)).collect(),
                ))
            }
        }
    })
}

/// A few good flows beside the bad ones. Their traces rule out the leaves.
fn untraced_controls(view: FlowView<'_>, open: &[Probed<'_>]) -> Vec<Flow> {
    let controls = open.iter().filter_map(|(flow, bad)| {
        let mut others = view.of_pair(flow.pair);
        Some(
            others
                .find(|&other| view.is_good(other, bad.latest.cost))?
                .0,
        )
    });
    let controls = controls.unique().take(TRACED_GOOD_FLOWS);
    controls.filter(|&flow| view.needs_trace(flow)).collect()
}
