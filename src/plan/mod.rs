//! Decides which host probes which, and when, within the budget.

mod budget;
mod dispatch;
mod eligibility;
mod in_flight;
mod job;
mod liveness;
mod load;
mod pairing;
mod params;
mod queue;
mod remeasure;
mod routine;
mod streams;
mod sweep;
mod uplinks;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use itertools::Itertools;
use smallvec::SmallVec;

use self::budget::{FOREVER, TraceRate, TrafficCap};
pub use self::budget::{ICMP_BURST, LEAST_SPINES, budget_period};
use self::in_flight::{InFlight, RunningProbe};
pub use self::job::{Job, Purpose, Subject};
pub use self::liveness::Liveness;
use self::load::LoadRun;
use self::pairing::Pairing;
pub use self::pairing::measured_share;
use self::params::ProbeParams;
pub use self::params::RETEST_PACKETS;
use self::queue::JobQueue;
use self::routine::Routine;
use self::sweep::SweepProgress;
pub use self::sweep::metrics;
use crate::model::load::LoadStep;
use crate::model::{Cluster, Gap, HostId, Metric, Pair, Progress, RailId};
use crate::units::{Bytes, Moment};
use crate::wire::Command;
use crate::wire::probe::{Failure, Outcome, ProbeId};

/// Agents time out their own probes, so this only catches a broken agent.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub enum Decision {
    Send(HostId, Command),
    /// A probe has ended, successfully or not.
    Done {
        job: Job,
        outcome: Outcome,
        concurrent_bursts: u16,
    },
    /// The job will not run. The gap, if any, is the reason to show in its cell.
    Skipped(Job, Option<Gap>),
    LoadStep(LoadStep),
    LoadEnded,
}

#[derive(Debug)]
pub struct Planner {
    pairing: Pairing,
    queue: JobQueue,
    /// Retests first.
    urgent: VecDeque<Job>,
    /// The last decision returned was a retest's outcome.
    has_just_retested: bool,
    /// Hosts whose probes on a rail were skipped, since they were busy or their link was down.
    postponed: BTreeSet<(HostId, RailId)>,
    /// Only a continuous run has routine probes and a time budget.
    routine: Option<Routine>,
    cap: Option<TrafficCap>,
    trace_rate: TraceRate,
    in_flight: InFlight,
    params: ProbeParams,
    sweep_progress: SweepProgress,
    last_first_sweep_train: Moment,
    /// `--max-traffic` has caused a job to be skipped or cut short.
    has_hit_cap: bool,
    /// The same for a load.
    has_capped_load: bool,
    /// The sweeps' bursts wait until it is known which hosts may send several at once.
    holds_bursts: bool,
    load: Option<LoadRun>,
    decisions: VecDeque<Decision>,
}

impl Planner {
    /// Plans the first sweep of the cluster's rails and, in a continuous run, the routine after it.
    pub fn new(cluster: &Cluster, is_continuous: bool, now: Moment) -> Self {
        let (hosts, settings) = (cluster.hosts().len(), cluster.settings());
        let pairing = Pairing::new(cluster.hosts_in_rack_order());
        let rounds = sweep::rounds(cluster, &pairing);
        let jobs = sweep::jobs(cluster, &pairing, cluster.rail_ids());
        let queue = JobQueue::new(hosts, jobs);
        let metric = metrics(settings.probes)
            .last()
            .copied()
            .unwrap_or(Metric::Latency);
        let has_routine = is_continuous && !cluster.rails().is_empty();
        let routine = has_routine.then(|| Routine::new(cluster, &pairing, now));
        Self {
            sweep_progress: SweepProgress::new(metric, queue.count(metric)),
            last_first_sweep_train: now,
            has_hit_cap: false,
            has_capped_load: false,
            holds_bursts: false,
            load: None,
            pairing,
            queue,
            urgent: VecDeque::new(),
            has_just_retested: false,
            postponed: BTreeSet::new(),
            routine,
            cap: settings.max_traffic.map(TrafficCap::new),
            trace_rate: TraceRate::default(),
            in_flight: InFlight::new(hosts),
            params: ProbeParams::new(hosts, rounds),
            decisions: VecDeque::new(),
        }
    }

    /// Queues the first sweep of rails that appeared in mid-run, and adds them to the routine.
    pub fn add_rails(&mut self, cluster: &Cluster, rails: impl Iterator<Item = RailId> + Clone) {
        for job in sweep::jobs(cluster, &self.pairing, rails) {
            self.sweep_progress.expect(job);
            self.queue.push(job);
        }
        if let Some(routine) = &mut self.routine {
            routine.round_robin.rails = cluster.rails().len();
        }
    }

    /// Hosts have joined the rails, or left them.
    pub fn update_members(&mut self, cluster: &Cluster) {
        self.in_flight.update_rails(cluster);
    }

    pub fn hold_bursts(&mut self, is_held: bool) {
        self.holds_bursts = is_held;
    }

    /// Whether the host may take part in bursts on several rails at once.
    pub fn allow_bursts_side_by_side(&mut self, host: HostId, is_allowed: bool) {
        self.in_flight.allow_bursts_side_by_side(host, is_allowed);
    }

    /// The hosts whose next probe may start now that this one has ended.
    pub fn freed_by(&self, job: Job) -> SmallVec<[HostId; 2]> {
        let waiting = self.in_flight.uplinks.waiting_for(job);
        waiting.chain(job.pair.hosts()).collect()
    }

    pub fn next_decision(&mut self) -> Option<Decision> {
        let decision = self.decisions.pop_front();
        self.has_just_retested =
            matches!(&decision, Some(Decision::Done { job, .. }) if job.purpose.is_retest());
        decision
    }

    /// Every queued job comes back as `Done` or `Skipped`.
    ///
    /// A retest that follows from another's outcome goes first. One suspect is then finished before
    /// the next, and a run that is short of time still names some culprits.
    pub fn enqueue(&mut self, job: Job) {
        match job.purpose {
            Purpose::FirstSweep | Purpose::Routine => self.queue.push(job),
            _ if !job.purpose.is_retest() => self.urgent.push_back(job),
            _ if self.has_just_retested => self.urgent.push_front(job),
            _ => {
                let retests = self.urgent.partition_point(|job| job.purpose.is_retest());
                self.urgent.insert(retests, job);
            }
        }
    }

    /// Like `enqueue`, unless the job is already queued: the user may be holding a key down.
    pub fn enqueue_once(&mut self, job: Job) {
        if !self.urgent.contains(&job) {
            self.enqueue(job);
        }
    }

    /// No probe has had this id or a later one.
    pub fn next_probe_id(&self) -> ProbeId {
        self.in_flight.next_id
    }

    pub fn set_inspected(&mut self, pair: Option<(RailId, Pair)>) {
        if let Some(routine) = &mut self.routine {
            routine.round_robin.inspected = pair;
        }
    }

    /// Records the outcome that a probe's sender has reported.
    pub fn record_outcome(
        &mut self,
        cluster: &Cluster,
        sender: HostId,
        id: ProbeId,
        outcome: Outcome,
        now: Moment,
    ) {
        let Some(outcome) = self.record_load_outcome(sender, id, outcome) else {
            return;
        };
        let Some(probe) = self.in_flight.get(sender, id) else {
            return;
        };
        // A frozen receiver doesn't answer either, and its cells should go stale, not read as
        // blocked. So ping its agent first.
        if matches!(outcome.result, Err(Failure::Blocked(_))) {
            probe.unconfirmed = Some(Box::new(outcome));
            self.decisions
                .push_back(Decision::Send(probe.job.pair.to, Command::Ping));
        } else if let Some(probe) = self.in_flight.remove(sender, id) {
            self.finish(cluster, probe, outcome, now);
        }
    }

    /// The host's agent is alive, so the probes that got no answer were indeed blocked.
    pub fn record_pong(&mut self, cluster: &Cluster, host: HostId, now: Moment) {
        let probes = self.in_flight.of_host(host);
        let blocked =
            probes.filter(|probe| probe.job.pair.to == host && probe.unconfirmed.is_some());
        for (sender, id) in blocked
            .map(|probe| (probe.job.pair.from, probe.id))
            .collect_vec()
        {
            if let Some(mut probe) = self.in_flight.remove(sender, id)
                && let Some(outcome) = probe.unconfirmed.take()
            {
                self.finish(cluster, probe, *outcome, now);
            }
        }
    }

    /// Abandons the probes of hosts that are down or silent, to free their partners.
    pub fn abandon_stalled(&mut self, cluster: &Cluster, liveness: &Liveness, now: Moment) {
        self.trace_rate.forget_recovered(now);
        let is_unreachable = |job: Job| {
            let mut hosts = job.pair.hosts().into_iter();
            hosts.any(|host| !cluster[host].is_up() || liveness.is_silent(host, now))
        };
        let stalled = self
            .in_flight
            .iter()
            .filter(|probe| is_unreachable(probe.job) || now.since(probe.started) > PROBE_TIMEOUT);
        for (job, id) in stalled.map(|probe| (probe.job, probe.id)).collect_vec() {
            if let Some(probe) = self.in_flight.remove(job.pair.from, id) {
                self.refund_abandoned(&probe);
            }
            if !is_unreachable(job) {
                let failure =
                    Failure::Error("the probe timed out: its agent sent no result".to_owned());
                self.skip(job, Some(Gap::Probe(failure)));
            } else if job.purpose == Purpose::FirstSweep {
                self.queue.push(job);
            } else {
                self.skip(job, None);
            }
        }
    }

    /// No probe is running or queued.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.queue.is_empty() && self.urgent.is_empty()
    }

    pub fn has_finished_first_sweep(&self) -> bool {
        self.sweep_progress.has_finished_first_sweep()
    }

    pub fn has_hit_traffic_cap(&self) -> bool {
        self.has_hit_cap
    }

    pub fn has_capped_load(&self) -> bool {
        self.has_capped_load
    }

    pub fn progress(&self, cluster: &Cluster) -> Progress {
        let running = self.in_flight.iter().map(|probe| &probe.job);
        let retesting = self
            .urgent
            .iter()
            .chain(running)
            .any(|job| job.purpose.is_retest());
        let turns = self
            .routine
            .as_ref()
            .map(|routine| routine.round_robin.cycle(&self.pairing));
        self.sweep_progress.progress(
            turns.map(|turns| (turns * cluster.hosts().len()) as u64),
            retesting,
        )
    }

    /// How often the routine probes each pair. With no routine, for ever.
    pub fn period(&self, cluster: &Cluster, metric: Metric) -> Duration {
        match &self.routine {
            Some(routine) => routine.period(cluster, &self.pairing, metric),
            None => FOREVER,
        }
    }

    fn finish(
        &mut self,
        cluster: &Cluster,
        probe: RunningProbe,
        mut outcome: Outcome,
        now: Moment,
    ) {
        let job = probe.job;
        // One bogus figure must not use up two hosts' budget for the rest of the run.
        outcome.load = outcome.load.min(PROBE_TIMEOUT);
        self.params
            .learn(cluster, job, &outcome, now.since(probe.started));
        self.settle_traffic(&probe, &outcome);
        if let Some(routine) = &mut self.routine {
            routine.charge(cluster, &probe, outcome.load, now);
        }
        if (job.purpose, job.metric) == (Purpose::FirstSweep, Metric::Latency)
            && outcome.result.is_ok()
        {
            self.last_first_sweep_train = now;
        }
        self.sweep_progress.count(job);
        self.decisions.push_back(Decision::Done {
            job,
            outcome,
            concurrent_bursts: probe.concurrent_bursts,
        });
    }

    fn settle_traffic(&mut self, probe: &RunningProbe, outcome: &Outcome) {
        let Some(cap) = &mut self.cap else {
            return;
        };
        let byte_limit = probe.byte_limit.unwrap_or(Bytes(0));
        cap.settle(byte_limit, outcome.traffic);
        match (&outcome.result, probe.job.metric) {
            (Ok(_), Metric::Bandwidth) => cap.record_burst(outcome.traffic),
            (Err(Failure::OverLimit), _) => {
                cap.record_shortfall(byte_limit);
                self.has_hit_cap = true;
            }
            _ => {}
        }
    }

    /// Refunds the traffic that was reserved for a burst and not used.
    fn refund_abandoned(&mut self, probe: &RunningProbe) {
        if let Some(outcome) = &probe.unconfirmed {
            self.settle_traffic(probe, outcome);
        } else if let Some((cap, byte_limit)) = self.cap.as_mut().zip(probe.byte_limit)
            && probe.job.metric == Metric::Bandwidth
        {
            cap.abandon_burst(byte_limit);
        }
    }

    fn skip(&mut self, job: Job, gap: Option<Gap>) {
        self.sweep_progress.count(job);
        self.decisions.push_back(Decision::Skipped(job, gap));
    }
}
