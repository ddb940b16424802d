//! Who probes whom and when, within the budget.

mod backlog;
mod berth;
mod budget;
mod clearance;
mod dispatch;
mod flights;
mod job;
mod opening;
mod presence;
mod recipe;
mod rota;
mod routine;
mod tally;
mod tournament;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use itertools::Itertools;

use self::backlog::Backlog;
pub use self::budget::time_to_earn;
use self::budget::{FOREVER, TrafficCap};
use self::flights::{Flight, Flights};
pub use self::job::{Job, Purpose};
pub use self::opening::metrics;
pub use self::presence::Presence;
use self::recipe::Recipes;
pub use self::recipe::THOROUGH_PACKETS;
use self::routine::Routine;
use self::tally::Tally;
use self::tournament::Tournament;
use crate::model::{Cluster, Gap, HostId, Metric, Pair, Progress, RailId};
use crate::units::{Bytes, Moment};
use crate::wire::Command;
use crate::wire::probe::{Failure, Outcome, ProbeId};

/// Agents bound their own probes, so this only ends the wait for one that is broken.
const LONGEST_FLIGHT: Duration = Duration::from_secs(30);

/// What the planner has decided.
#[derive(Debug)]
pub enum Order {
    Send(HostId, Command),
    /// `company` counts the bandwidth probes that ran beside it.
    Done {
        job: Job,
        outcome: Outcome,
        company: u16,
    },
    /// The job will not run; the gap says why, where its cell should show that.
    Skipped(Job, Option<Gap>),
}

#[derive(Debug)]
pub struct Planner {
    tournament: Tournament,
    backlog: Backlog,
    /// Retests, and behind them rechecks.
    urgent: VecDeque<Job>,
    /// The order last handed out was the outcome of a retest.
    has_just_retested: bool,
    /// Busy hosts whose bursts were skipped, to be made up for when they are idle.
    skipped_as_busy: BTreeSet<HostId>,
    /// Only a long run has a routine, and a budget to keep.
    routine: Option<Routine>,
    cap: Option<TrafficCap>,
    flights: Flights,
    recipes: Recipes,
    tally: Tally,
    last_opening_train: Moment,
    /// `--max-traffic` has left no room for some job.
    has_hit_cap: bool,
    orders: VecDeque<Order>,
}

impl Planner {
    /// Plans the opening on the cluster's rails and, if the run is `lasting`, the routine after it.
    pub fn new(cluster: &Cluster, lasting: bool, now: Moment) -> Self {
        let (hosts, settings) = (cluster.hosts.len(), &cluster.settings);
        let by_rack = cluster
            .host_ids()
            .sorted_by_key(|&host| &cluster[host].spec.rack);
        let tournament = Tournament::new(by_rack.collect());
        let rounds = opening::rounds(cluster, &tournament);
        let jobs = opening::jobs(cluster, &tournament, cluster.rail_ids());
        let backlog = Backlog::new(hosts, jobs);
        let metric = metrics(settings.probes)
            .last()
            .copied()
            .unwrap_or(Metric::Latency);
        let has_routine = lasting && !cluster.rails.is_empty();
        let routine = has_routine.then(|| Routine::new(cluster, &tournament, now));
        Self {
            tally: Tally::new(metric, backlog.count(metric)),
            last_opening_train: now,
            has_hit_cap: false,
            tournament,
            backlog,
            urgent: VecDeque::new(),
            has_just_retested: false,
            skipped_as_busy: BTreeSet::new(),
            routine,
            cap: settings.max_traffic.map(TrafficCap::new),
            flights: Flights::new(hosts),
            recipes: Recipes::new(hosts, rounds),
            orders: VecDeque::new(),
        }
    }

    /// Gives rails that have turned up in mid-run their opening, and their turns in the routine.
    pub fn add_rails(&mut self, cluster: &Cluster, rails: impl Iterator<Item = RailId> + Clone) {
        for job in opening::jobs(cluster, &self.tournament, rails) {
            self.tally.expect(job);
            self.backlog.push(job);
        }
        if let Some(routine) = &mut self.routine {
            routine.rota.rails = cluster.rails.len();
        }
    }

    pub fn next_order(&mut self) -> Option<Order> {
        let order = self.orders.pop_front();
        self.has_just_retested =
            matches!(&order, Some(Order::Done { job, .. }) if job.purpose.is_retest());
        order
    }

    /// Every job that is asked for comes back as `Done` or `Skipped`.
    ///
    /// A retest that is asked for in answer to another's outcome goes first. So one suspect is
    /// finished before the next, and a run that is short of time still names some.
    pub fn ask(&mut self, job: Job) {
        match job.purpose {
            Purpose::Opening | Purpose::Routine => self.backlog.push(job),
            Purpose::Recheck => self.urgent.push_back(job),
            _ if self.has_just_retested => self.urgent.push_front(job),
            _ => {
                let retests = self.urgent.partition_point(|job| job.purpose.is_retest());
                self.urgent.insert(retests, job);
            }
        }
    }

    /// Like `ask`, unless the job is waiting already: a key may be held down.
    pub fn ask_once(&mut self, job: Job) {
        if !self.urgent.contains(&job) {
            self.ask(job);
        }
    }

    /// No probe has had this id or a later one.
    pub fn next_probe_id(&self) -> ProbeId {
        self.flights.next_id
    }

    pub fn favour(&mut self, pair: Option<(RailId, Pair)>) {
        if let Some(routine) = &mut self.routine {
            routine.rota.favourite = pair;
        }
    }

    /// Takes a probe's outcome from its sender.
    pub fn land(
        &mut self,
        cluster: &Cluster,
        sender: HostId,
        id: ProbeId,
        outcome: Outcome,
        now: Moment,
    ) {
        let flight = self.flights.of(sender);
        let Some(flight) =
            flight.filter(|flight| (flight.id, flight.job.pair.from) == (id, sender))
        else {
            return;
        };
        // A frozen host answers nothing either, and its cells should go stale, not read as blocked.
        if matches!(outcome.result, Err(Failure::Blocked(_))) {
            flight.held = Some(Box::new(outcome));
            self.orders
                .push_back(Order::Send(flight.job.pair.to, Command::Ping));
        } else if let Some(flight) = self.flights.land(sender) {
            self.finish(cluster, flight, outcome, now);
        }
    }

    /// The host has answered a ping, so a probe that it ignored was indeed blocked.
    pub fn vouch_for(&mut self, cluster: &Cluster, host: HostId, now: Moment) {
        if let Some(outcome) = self.flights.of(host).and_then(|flight| flight.held.take())
            && let Some(flight) = self.flights.land(host)
        {
            self.finish(cluster, flight, *outcome, now);
        }
    }

    /// Gives up the probes of hosts that have gone or fallen silent, to free their partners.
    pub fn abandon_stalled(&mut self, presence: &Presence, now: Moment) {
        let is_away = |job: Job| {
            let mut hosts = job.pair.hosts().into_iter();
            hosts.any(|host| !presence.condition(host).is_up || presence.is_silent(host, now))
        };
        let stalled = self
            .flights
            .iter()
            .filter(|flight| is_away(flight.job) || now.since(flight.started) > LONGEST_FLIGHT);
        for job in stalled.map(|flight| flight.job).collect_vec() {
            if let Some(flight) = self.flights.land(job.pair.from) {
                self.settle_abandoned(&flight);
            }
            if !is_away(job) {
                let failure = Failure::Error("the probe never ended".to_owned());
                self.skip(job, Some(Gap::Probe(failure)));
            } else if job.purpose == Purpose::Opening {
                self.backlog.push(job);
            } else {
                self.skip(job, None);
            }
        }
    }

    /// Nothing runs, and nothing waits to.
    pub fn is_idle(&self) -> bool {
        self.flights.is_empty() && self.backlog.is_empty() && self.urgent.is_empty()
    }

    pub fn has_opened(&self) -> bool {
        self.tally.has_opened()
    }

    pub fn has_hit_traffic_cap(&self) -> bool {
        self.has_hit_cap
    }

    pub fn progress(&self, cluster: &Cluster) -> Progress {
        let flying = self.flights.iter().map(|flight| &flight.job);
        let retesting = self
            .urgent
            .iter()
            .chain(flying)
            .any(|job| job.purpose.is_retest());
        let turns = self
            .routine
            .as_ref()
            .map(|routine| routine.rota.cycle(&self.tournament));
        self.tally.progress(
            turns.map(|turns| (turns * cluster.hosts.len()) as u64),
            retesting,
        )
    }

    /// How long the routine takes to come back to a pair; for ever, if there is none.
    pub fn period(&self, cluster: &Cluster, metric: Metric) -> Duration {
        match &self.routine {
            Some(routine) => routine.period(cluster, &self.tournament, metric),
            None => FOREVER,
        }
    }

    fn finish(&mut self, cluster: &Cluster, flight: Flight, mut outcome: Outcome, now: Moment) {
        let job = flight.job;
        // One wrong figure must not use up two hosts' budget for the rest of the run.
        outcome.load = outcome.load.min(LONGEST_FLIGHT);
        self.recipes.learn(job, &outcome);
        self.settle_traffic(&flight, &outcome);
        if let Some(routine) = &mut self.routine {
            routine.charge(cluster, &flight, outcome.load, now);
        }
        if (job.purpose, job.metric) == (Purpose::Opening, Metric::Latency)
            && outcome.result.is_ok()
        {
            self.last_opening_train = now;
        }
        self.tally.count(job);
        self.orders.push_back(Order::Done {
            job,
            outcome,
            company: flight.company,
        });
    }

    fn settle_traffic(&mut self, flight: &Flight, outcome: &Outcome) {
        let Some(cap) = &mut self.cap else {
            return;
        };
        let allowance = flight.allowance.unwrap_or(Bytes(0));
        cap.settle(allowance, outcome.traffic);
        match (&outcome.result, flight.job.metric) {
            (Ok(_), Metric::Bandwidth) => cap.note_burst(outcome.traffic),
            (Err(Failure::OverLimit), _) => {
                cap.note_shortfall(allowance);
                self.has_hit_cap = true;
            }
            _ => {}
        }
    }

    /// Gives back the traffic that was set aside for a burst and not used.
    fn settle_abandoned(&mut self, flight: &Flight) {
        if let Some(outcome) = &flight.held {
            self.settle_traffic(flight, outcome);
        } else if let Some((cap, allowance)) = self.cap.as_mut().zip(flight.allowance)
            && flight.job.metric == Metric::Bandwidth
        {
            cap.abandon_burst(allowance);
        }
    }

    fn skip(&mut self, job: Job, gap: Option<Gap>) {
        self.tally.count(job);
        self.orders.push_back(Order::Skipped(job, gap));
    }
}
