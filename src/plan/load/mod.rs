//! Runs a load in steps. All transfers of a step start together, and the next step follows the last result.

mod patterns;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;

use super::dispatch::is_available;
use super::eligibility::Eligibility;
use super::{Decision, Job, Liveness, Planner, Purpose};
use crate::model::load::{LoadPlan, LoadPurpose, LoadStep, LoadedRail, TimedPair, Transfer};
use crate::model::{Cluster, HostId, Metric, Pair, RailId};
use crate::units::{BitsPerSec, Bytes, Moment, median};
use crate::wire::Command;
use crate::wire::probe::{
    Failure, Measurement, Method, Outcome, Probe, ProbeId, RdmaTool, Route, TrainParams,
    TransferTimes,
};

/// Enough to give each host and group several partners.
const LEAST_STEPS: u32 = 10;
const RETEST_STEPS: u32 = 4;
/// A long load takes longer steps, so that less of it goes on setting them up.
const USUAL_STEP: Duration = Duration::from_secs(1);
const LONGEST_STEP: Duration = Duration::from_secs(5);
const SHORTEST_STEP: Duration = Duration::from_millis(400);
/// The head's commands reach the hosts one after another, which a step must outlast.
const STEP_PER_HOST: Duration = Duration::from_millis(1);
/// perftest measures the middle half of four seconds, after its start-up.
const PERFTEST_STEP: Duration = Duration::from_millis(5500);
/// A result that is this much later than its step is not waited for.
const GRACE: Duration = Duration::from_millis(1500);
/// A load ends if no two hosts can take part for this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The user reads how much will be sent before it is.
const ANNOUNCEMENT: Duration = Duration::from_secs(1);
/// What headers and acknowledgements add to a rate.
const OVERHEAD: f64 = 1.1;
/// An agent notices its traffic limit a little late.
const LIMIT_MARGIN: f64 = 0.9;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// So many pairs of a step also time their round trips.
const TIMED_PAIRS: usize = 32;
const PINGS: TrainParams = TrainParams {
    pings: 10,
    mtu: None,
    long_pings: 0,
    segments: 0,
    pace: BitsPerSec(0),
};

const HUNG: &str =
    "the transfer hung: check the switches for a PFC storm or a credit loop, and `dmesg`";

#[derive(Debug)]
pub struct LoadRun {
    plan: LoadPlan,
    /// When the next step could first have begun.
    ready_at: Moment,
    steps_begun: u32,
    /// By pattern: how many steps have had it.
    turns: [usize; 3],
    step: Option<RunningStep>,
    /// This step's latency probes, and the last one's.
    pings: [HashMap<ProbeId, (RailId, Pair)>; 2],
}

#[derive(Debug)]
struct RunningStep {
    so_far: LoadStep,
    awaited: HashMap<ProbeId, (RailId, Pair)>,
    /// The pairs whose round trips are timed once the queues have filled.
    to_time: Vec<(RailId, Pair)>,
}

impl Planner {
    /// Whether the host can take part in a load on the rail.
    pub fn can_load(cluster: &Cluster, rail: RailId, host: HostId) -> bool {
        let layout = &cluster[rail].layout;
        !layout.attachments(host).is_empty()
            && layout.members[host.index()].unfit.is_none()
            && is_available(cluster, rail, host)
    }

    /// Plans a load of about `duration`, or as much of it as `--max-traffic` allows, and starts it.
    pub fn start_load(
        &mut self,
        cluster: &Cluster,
        purpose: LoadPurpose,
        rails: Vec<LoadedRail>,
        duration: Duration,
        now: Moment,
    ) -> Option<LoadPlan> {
        let hosts = rails.iter().map(|rail| rail.hosts.len()).max()?;
        let shortest = match rails.iter().any(|rail| uses_perftest(cluster, rail)) {
            true => PERFTEST_STEP,
            false => SHORTEST_STEP + STEP_PER_HOST * hosts as u32,
        };
        let ports =
            (rails.iter()).flat_map(|rail| rail.hosts.iter().map(|&host| (rail.rail, host)));
        let rate: BitsPerSec = ports
            .map(|(rail, host)| wire_rate(cluster, rail, Pair::new(host, host)))
            .sum();
        let least_steps = match purpose {
            LoadPurpose::Acceptance => LEAST_STEPS,
            LoadPurpose::Retest => RETEST_STEPS,
        };
        let mut duration = duration.max(shortest * least_steps);
        if let Some(allowed) = (self.cap.as_ref())
            .map(|cap| rate.time_for(cap.left() * LIMIT_MARGIN.powi(2)))
            .filter(|&allowed| allowed < duration)
        {
            self.has_capped_load = true;
            duration = Some(allowed).filter(|&allowed| allowed >= shortest * least_steps)?;
        }
        let step = (duration / 100)
            .clamp(USUAL_STEP, LONGEST_STEP)
            .max(shortest);
        let steps = (duration.div_duration_f64(step) as u32).max(least_steps);
        let plan = LoadPlan {
            purpose,
            rails,
            steps,
            step_time: duration / steps,
            traffic: rate.over(duration),
        };
        self.load = Some(LoadRun {
            plan: plan.clone(),
            ready_at: match purpose {
                LoadPurpose::Acceptance => now + ANNOUNCEMENT,
                LoadPurpose::Retest => now,
            },
            steps_begun: 0,
            turns: [0; _],
            step: None,
            pings: Default::default(),
        });
        Some(plan)
    }

    /// The step that is under way becomes the last.
    pub fn stop_load(&mut self) {
        if let Some(run) = &mut self.load {
            run.plan.steps = run.steps_begun;
        }
    }

    /// Ends the step if it is over, and begins the next.
    pub fn advance_load(&mut self, cluster: &Cluster, liveness: &Liveness, now: Moment) {
        let Some(mut run) = self.load.take_if(|run| now >= run.ready_at) else {
            return;
        };
        let eligibility = Eligibility {
            cluster,
            liveness,
            now,
        };
        let step_time = run.plan.step_time;
        let is_over = |step: &mut RunningStep| {
            step.awaited.is_empty() || now.since(step.so_far.started) > step_time + GRACE
        };
        if let Some(step) = run.step.take_if(is_over) {
            self.end_step(eligibility, step, step_time);
            run.ready_at = now;
        }
        if run.step.is_none() && !self.begin_step(&mut run, eligibility) {
            return self.decisions.push_back(Decision::LoadEnded);
        }
        self.time_round_trips(&mut run, eligibility);
        self.load = Some(run);
    }

    /// Gives the outcome back unless it is of the load.
    pub(super) fn record_load_outcome(
        &mut self,
        sender: HostId,
        id: ProbeId,
        outcome: Outcome,
    ) -> Option<Outcome> {
        let Some(LoadRun {
            step: Some(step),
            pings,
            ..
        }) = &mut self.load
        else {
            return Some(outcome);
        };
        let is_own = |(_, pair): &(RailId, Pair)| pair.from == sender;
        let ping = (pings.iter_mut().find_map(|ids| ids.remove(&id))).filter(is_own);
        let transfer = step.awaited.get(&id).copied().filter(is_own);
        if ping.is_none() && transfer.is_none() {
            return Some(outcome);
        }
        let so_far = &mut step.so_far;
        so_far.traffic += outcome.traffic;
        let Some((rail, pair)) = transfer else {
            if let (Some((rail, pair)), Ok(Measurement::Train(train))) = (ping, outcome.result) {
                let p50 = median(train.round_trips.iter().copied());
                (so_far.timed).extend(p50.map(|p50| TimedPair { rail, pair, p50 }));
                so_far.round_trips.extend(train.round_trips);
            }
            return None;
        };
        step.awaited.remove(&id);
        let burst = match outcome.result {
            Ok(Measurement::Burst(burst)) => Some(burst),
            Err(Failure::OverLimit) => return None,
            Err(Failure::Error(reason)) => {
                so_far.error = Some(reason);
                None
            }
            _ => None,
        };
        so_far.transfers.push(Transfer {
            rail,
            pair,
            rate: burst.map(|burst| burst.rate),
            cpu_bound: burst.is_some_and(|burst| burst.cpu_bound),
        });
        None
    }

    /// Returns whether the load goes on.
    fn begin_step(&mut self, run: &mut LoadRun, eligibility: Eligibility<'_>) -> bool {
        let Eligibility {
            cluster,
            liveness,
            now,
        } = eligibility;
        let (plan, step_time) = (&run.plan, run.plan.step_time);
        if run.steps_begun == plan.steps {
            return false;
        }
        let pattern = patterns::of_step(plan, run.steps_begun);
        let turn = run.turns[pattern as usize];
        let pairs = plan.rails.iter().flat_map(|rail| {
            let takes_part =
                |host| !liveness.is_silent(host, now) && Self::can_load(cluster, rail.rail, host);
            let pairs = patterns::pairs(rail, pattern, turn, takes_part);
            pairs.into_iter().map(|pair| (rail.rail, pair))
        });
        let pairs = pairs.collect_vec();
        let traffic =
            |&(rail, pair): &(RailId, Pair)| wire_rate(cluster, rail, pair).over(step_time);
        let total: Bytes = pairs.iter().map(traffic).sum();
        // How many times its expected traffic each transfer may send.
        let headroom = (self.cap.as_ref())
            .map(|cap| cap.left().0 as f64 * LIMIT_MARGIN / total.0.max(1) as f64);
        if headroom.is_some_and(|headroom| headroom < 1.0) {
            self.has_capped_load = true;
            return false;
        }
        let times = TransferTimes {
            warm_up: step_time / 4,
            measured: step_time * 2 / 3,
            tail: step_time / 12,
        };
        let mut awaited = HashMap::new();
        for transfer @ &(rail, pair) in &pairs {
            let method = Method::Load(times, cluster.rdma(rail, pair));
            let limit = headroom.map(|headroom| traffic(transfer) * headroom);
            if let Some(id) = self.send_for_load(eligibility, rail, pair, method, limit) {
                awaited.insert(id, (rail, pair));
            }
        }
        if awaited.is_empty() {
            return now.since(run.ready_at) < LONGEST_PAUSE;
        }
        let stride = pairs.len().div_ceil(TIMED_PAIRS).max(1);
        let timed = pairs.iter().skip(run.steps_begun as usize % stride);
        run.step = Some(RunningStep {
            so_far: LoadStep {
                pattern,
                started: now,
                transfers: Vec::new(),
                round_trips: Vec::new(),
                timed: Vec::new(),
                traffic: Bytes(0),
                error: None,
            },
            awaited,
            to_time: timed.step_by(stride).copied().collect(),
        });
        run.pings = [HashMap::new(), std::mem::take(&mut run.pings[0])];
        run.turns[pattern as usize] += 1;
        run.steps_begun += 1;
        true
    }

    fn time_round_trips(&mut self, run: &mut LoadRun, eligibility: Eligibility<'_>) {
        let has_filled = |step: &&mut RunningStep| {
            eligibility.now.since(step.so_far.started) > run.plan.step_time / 3
        };
        let step = run.step.as_mut().filter(has_filled);
        for (rail, pair) in step.into_iter().flat_map(|step| step.to_time.drain(..)) {
            let method = match eligibility.cluster.rdma(rail, pair) {
                None => Method::Train(PINGS),
                Some(ends) if ends.tool == RdmaTool::Verbs => Method::RdmaLatency(ends, None),
                // perftest takes too long to start.
                Some(_) => continue,
            };
            if let Some(id) = self.send_for_load(eligibility, rail, pair, method, None) {
                run.pings[0].insert(id, (rail, pair));
            }
        }
    }

    fn end_step(&mut self, eligibility: Eligibility<'_>, step: RunningStep, step_time: Duration) {
        let Eligibility {
            cluster, liveness, ..
        } = eligibility;
        let RunningStep {
            mut so_far,
            awaited,
            ..
        } = step;
        if let Some(cap) = &mut self.cap {
            let unreported = awaited.values();
            let unreported = unreported.map(|&(rail, pair)| wire_rate(cluster, rail, pair));
            cap.reserve(so_far.traffic + unreported.sum::<BitsPerSec>().over(step_time));
        }
        // A host that has died says nothing of its partners. With one that lives, the transfer hangs.
        let due = so_far.started + step_time;
        let (hung, dead): (Vec<_>, Vec<_>) = (awaited.into_values().sorted())
            .partition(|(_, pair)| liveness.has_sent_since(pair.from, due));
        let dead: HashSet<_> = dead.iter().map(|(_, pair)| pair.from).collect();
        for (rail, pair) in hung {
            so_far.error.get_or_insert_with(|| HUNG.to_owned());
            so_far.transfers.push(Transfer {
                rail,
                pair,
                rate: None,
                cpu_bound: false,
            });
        }
        so_far.transfers.retain(|transfer| {
            let mut hosts = transfer.pair.hosts().into_iter();
            hosts.all(|host| cluster[host].is_up() && !dead.contains(&host))
        });
        self.decisions.push_back(Decision::LoadStep(so_far));
    }

    fn send_for_load(
        &mut self,
        eligibility: Eligibility<'_>,
        rail: RailId,
        pair: Pair,
        method: Method,
        limit: Option<Bytes>,
    ) -> Option<ProbeId> {
        let job = Job::new(rail, pair, Metric::Bandwidth, Purpose::Retest);
        let endpoints = eligibility.check(job).ok()?;
        let probe = Probe {
            route: Route {
                source: endpoints.source.clone(),
                target: endpoints.target,
            },
            source_port: None,
            timeout: CONNECT_TIMEOUT,
            limit,
            method,
        };
        let id = self.in_flight.take_id();
        let command = Command::Probe(id, Box::new(probe));
        self.decisions.push_back(Decision::Send(pair.from, command));
        Some(id)
    }
}

/// What the pair puts on the network, if it reaches its quiet rate.
fn wire_rate(cluster: &Cluster, rail: RailId, pair: Pair) -> BitsPerSec {
    cluster.typical_rate(rail, pair).unwrap_or_default() * OVERHEAD
}

fn uses_perftest(cluster: &Cluster, rail: &LoadedRail) -> bool {
    let mut ends =
        (rail.hosts.iter()).filter_map(|&host| cluster.rdma(rail.rail, Pair::new(host, host)));
    ends.any(|ends| ends.tool == RdmaTool::Perftest)
}
