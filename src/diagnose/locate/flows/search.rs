//! The search for one symptom's faults among the flows of one rail.
//!
//! It goes in rounds of probes. First a bad flow is checked: it must be bad alone, another flow of
//! the same two hosts must be good, and then it must be bad again. Only then is the place sought.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;

use super::fault::FlowFault;
use super::paths::Flow;
use super::readings::{BadFlows, FlowReadings, FlowView, Origin, Probed};
use super::{black_hole, traced, untraced};
use crate::diagnose::locate::hypothesis::BadPair;
use crate::diagnose::locate::readings::SymptomView;
use crate::diagnose::locate::scope::{Scope, Side};
use crate::diagnose::locate::symptom::{FlowSymptom, SymptomReading, Weight};
use crate::model::{HostId, Kind, Pair};
use crate::plan::{Job, Purpose};
use crate::units::Moment;

const CHECKS_AT_ONCE: usize = 3;
/// With two spines, half of a pair's flows meet a bad cable, and three in four of its round trips.
const NEW_FLOWS_PER_CHECK: [u8; 2] = [5, 10];
/// Of the bad pairs between leaves, this many are checked before a pair or a group may be blamed.
const MOST_SCREENED: usize = 12;
/// So many of the sweep's bad flows are enough to find a fault, and a second beside it.
const MOST_ADOPTED: usize = 96;
/// Bad flows are retested until this many were bad alone.
const ENOUGH_BAD_FLOWS: usize = 8;
const TRACED_GOOD_FLOWS: usize = 4;
/// The search gives up after this many rounds with no result; in a monitoring run, until `RETRY_AFTER`.
const MOST_ROUNDS: usize = 120;
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// What a round of the search for the place has come to.
pub enum Step {
    Probe(Vec<Job>),
    Found(Box<FlowFault>),
    /// All of a host's flows are as bad as this, so no one path is at fault.
    Limit(HostId, Pair, f64),
    GiveUp,
}

#[derive(Debug, Default)]
pub struct FlowSearch {
    pub readings: FlowReadings,
    stage: Stage,
    screened: BTreeSet<Pair>,
}

#[derive(Debug)]
enum Stage {
    Checking(Vec<Check>),
    Locating(Locating),
    GivenUp { at: Moment },
}

impl Default for Stage {
    fn default() -> Self {
        Self::Checking(Vec::new())
    }
}

#[derive(Debug)]
struct Check {
    flow: Flow,
    new_flows: u8,
    /// None of those reached what the pair should.
    has_limit: bool,
}

#[derive(Debug, Default)]
struct Locating {
    rounds: usize,
    adopted: usize,
    attempts: traced::Attempts,
}

/// What a search needs besides its own readings.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub pairs: SymptomView<'a>,
    pub symptom: &'static dyn FlowSymptom,
    pub faults: &'a [FlowFault],
}

impl<'a> Context<'a> {
    pub fn with(self, readings: &'a FlowReadings) -> FlowView<'a> {
        FlowView {
            pairs: self.pairs,
            symptom: self.symptom,
            faults: self.faults,
            readings,
        }
    }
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
        let is_sought = match self.stage {
            Stage::Checking(_) => self.is_busy() && !context.pairs.rail.is_monitoring,
            Stage::Locating(_) | Stage::GivenUp { .. } => true,
        };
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
        if matches!(self.stage, Stage::GivenUp { at } if rail.is_monitoring && rail.now.since(at) > RETRY_AFTER)
        {
            self.stage = Stage::default();
        }
        if matches!(&self.stage, Stage::Checking(checks) if checks.is_empty()) {
            self.screen(context, bad_pairs);
        }
        let Stage::Checking(checks) = &mut self.stage else {
            return;
        };
        let view = context.with(&self.readings);
        let suspects = suspects(view, &self.screened).collect_vec();
        checks.retain(|check| suspects.iter().any(|(flow, _)| *flow == check.flow));
        let likeliest = suspects.into_iter().sorted_by(|(_, a), (_, b)| {
            let by_load = a.latest.concurrent_bursts.cmp(&b.latest.concurrent_bursts);
            by_load.then(b.latest.cost.total_cmp(&a.latest.cost))
        });
        for (flow, _) in likeliest {
            let is_new_pair = checks.iter().all(|check| check.flow.pair != flow.pair);
            if checks.len() < CHECKS_AT_ONCE && is_new_pair {
                checks.push(Check {
                    flow,
                    new_flows: 0,
                    has_limit: false,
                });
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
            let mut open = std::mem::take(checks);
            let mut round = Vec::new();
            let mut depends_on_path = false;
            open.retain_mut(|check| match check.next(context, &mut self.readings) {
                Checked::Probe(job) => {
                    round.push(job);
                    true
                }
                Checked::DependsOnPath => {
                    depends_on_path = true;
                    false
                }
                Checked::Closed => false,
            });
            if !depends_on_path {
                let view = context.with(&self.readings);
                jobs.extend(round);
                jobs.extend(retests_with_less_load(view, &self.screened, &open));
                self.stage = Stage::Checking(open);
                return None;
            }
            self.stage = Stage::Locating(Locating::default());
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
            if locating.adopted < MOST_ADOPTED && adopt(context, &mut self.readings, bad) {
                locating.adopted += 1;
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
            Some(Step::Limit(host, pair, cost)) => {
                for side in Side::BOTH {
                    self.readings
                        .add_limit(Scope::Host(host, side), pair, cost, now);
                }
                self.readings
                    .forget(|flow| flow.pair.hosts().contains(&host));
            }
            Some(Step::GiveUp) => self.stage = Stage::GivenUp { at: now },
            None => {
                let left: BTreeSet<_> = view.unexplained().map(|(flow, _)| flow).collect();
                self.readings.forget(|flow| left.contains(&flow));
                self.stage = Stage::default();
            }
        }
        None
    }

    /// Where a bad cable spoils most flows, a retest of a group might not meet a good one.
    fn screen<'a>(
        &mut self,
        context: Context<'_>,
        bad_pairs: impl Iterator<Item = &'a BadPair> + Clone,
    ) {
        let graph = &context.pairs.rail.paths.graph;
        if graph.leaves().is_empty() || bad_pairs.clone().next().is_none() {
            return self.screened.clear();
        }
        let alone = bad_pairs.filter(|bad| bad.times_alone > 0);
        let (mut crossing, local): (Vec<&BadPair>, Vec<&BadPair>) =
            alone.partition(|bad| graph.crosses_leaves(bad.pair));
        let bad_hosts: BTreeSet<_> = local
            .iter()
            .flat_map(|bad| bad.pair.hosts())
            .duplicates()
            .collect();
        crossing.retain(|bad| {
            !self.screened.contains(&bad.pair)
                && !bad.pair.hosts().iter().any(|host| bad_hosts.contains(host))
        });
        let room = MOST_SCREENED
            .saturating_sub(self.screened.len())
            .min(CHECKS_AT_ONCE);
        for bad in fastrand::Rng::with_seed(0).choose_multiple(crossing, room) {
            self.screened.insert(bad.pair);
            adopt(context, &mut self.readings, bad);
        }
    }
}

enum Checked {
    Probe(Job),
    DependsOnPath,
    Closed,
}

impl Check {
    fn next(&mut self, context: Context<'_>, readings: &mut FlowReadings) -> Checked {
        let (view, flow) = (context.with(readings), self.flow);
        let Some(&bad) = view
            .get(flow)
            .filter(|&reading| view.is_bad((flow, reading)))
        else {
            return Checked::Closed;
        };
        let others = view
            .of_pair(flow.pair)
            .filter(|(_, other)| other.latest.at >= bad.first_at);
        let controls = others
            .clone()
            .filter(|&other| view.is_good(other, bad.latest.cost));
        match controls.map(|(_, control)| control.latest.at).min() {
            _ if bad.times_alone == 0 => return Checked::Probe(view.repeat(flow)),
            Some(at) if at < bad.latest.at && bad.times_alone > 1 => return Checked::DependsOnPath,
            Some(_) => return Checked::Probe(view.repeat(flow)),
            None => {}
        }
        if self.new_flows < NEW_FLOWS_PER_CHECK[usize::from(view.symptom.is_round_trip())] {
            self.new_flows += 1;
            return Checked::Probe(view.probe(flow.pair));
        }
        if has_better_peer(view, (flow, &bad)) {
            return Checked::DependsOnPath;
        }
        let thorough = others.filter(|(_, other)| other.latest.weight == Weight::Full);
        let best = thorough
            .map(|(_, other)| other.latest.cost)
            .fold(bad.latest.cost, f64::min);
        if !std::mem::replace(&mut self.has_limit, true) {
            readings.add_limit(
                Scope::Pair(flow.pair),
                flow.pair,
                best,
                context.pairs.rail.now,
            );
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

/// The bad flows whose pair is not bad as a whole, or was picked to be checked.
fn suspects<'a>(view: FlowView<'a>, screened: &BTreeSet<Pair>) -> impl Iterator<Item = Probed<'a>> {
    view.unexplained().filter(move |(flow, _)| {
        screened.contains(&flow.pair) || view.pairs.bad_reading(flow.pair).is_none()
    })
}

/// While no check has met a flow that is bad alone, the other suspects have likely just collided.
fn retests_with_less_load(
    view: FlowView<'_>,
    screened: &BTreeSet<Pair>,
    checks: &[Check],
) -> Vec<Job> {
    let mut checked = checks.iter().filter_map(|check| view.get(check.flow));
    if checked.any(|reading| reading.times_alone > 0) {
        return Vec::new();
    }
    let others = suspects(view, screened).filter(|(flow, reading)| {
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
fn adopt(context: Context<'_>, readings: &mut FlowReadings, bad: &BadPair) -> bool {
    let (metric, pair) = (context.symptom.metric(), bad.pair);
    let cell = context.pairs.rail.matrix().get(pair);
    let source_port = cell.and_then(|cell| cell.source_port(metric));
    let flow = source_port.map(|source_port| Flow {
        metric,
        pair,
        source_port,
    });
    let Some(flow) = flow.filter(|&flow| !readings.contains(flow)) else {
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
        Origin::Noticed,
    );
    true
}

/// `None` if no bad flow is left to explain.
fn next_step(
    view: FlowView<'_>,
    attempts: &mut traced::Attempts,
    rng: &mut fastrand::Rng,
) -> Option<Step> {
    let open = view.unexplained().collect_vec();
    let traces = missing_traces(view, &open);
    // A trace may show that a known fault explains the flow, which then needs no retest.
    let is_in_doubt = |flow: Flow| {
        let awaits_trace = traces.iter().any(|&job| Flow::of(job, None) == Some(flow));
        !(awaits_trace && view.faults.iter().any(|fault| fault.covers(flow.pair)))
    };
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
    let bad = BadFlows::among(retested)?;
    let by_path = match view.symptom.kind() {
        _ if view.graph().links().is_empty() => None,
        Kind::Blocked => black_hole::next_step(view, &bad, attempts, rng),
        _ => traced::next_step(view, &bad, attempts, rng),
    };
    by_path.or_else(|| {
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

/// Traces of the bad flows, and of a few good ones beside them, which rule out their leaves.
fn missing_traces(view: FlowView<'_>, open: &[Probed<'_>]) -> Vec<Job> {
    let graph = view.graph();
    let controls = open.iter().filter_map(|(flow, bad)| {
        let mut others = view.of_pair(flow.pair);
        others.find(|&other| view.is_good(other, bad.latest.cost))
    });
    let flows = controls.take(TRACED_GOOD_FLOWS).chain(open.iter().copied());
    let untraced = flows.map(|(flow, _)| flow).filter(|&flow| {
        !graph.links().is_empty()
            && graph.crosses_leaves(flow.pair)
            && view
                .trace(flow)
                .is_none_or(|trace| trace.is_worth_repeating())
    });
    let untraced = untraced.unique().take(MOST_ADOPTED);
    untraced.map(|flow| flow.trace(&view.pairs.rail)).collect()
}
