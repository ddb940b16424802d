//! Starts the probes that can start: urgent jobs first, then the queue, then the routine.

use std::time::Duration;

use ipnet::IpNet;
use itertools::Itertools;

use super::eligibility::{Eligibility, Endpoints, Ineligible};
use super::job::{Job, Purpose};
use super::liveness::Liveness;
use super::{Decision, Planner, sweep};
use crate::model::{Cluster, Gap, HostId, Metric, Pair, RailId};
use crate::units::{Bytes, Moment};
use crate::wire::Command;

/// Bursts wait while the first sweep's trains finish at least this often, so that latency is
/// measured on a quiet network. A few distant or blocked pairs don't delay the bursts.
const TRAIN_IDLE_TIMEOUT: Duration = Duration::from_millis(50);
/// How many urgent jobs, and how many routine turns, one dispatch tries.
const URGENT_LOOKAHEAD: usize = 256;
const ROUTINE_LOOKAHEAD: usize = 8;

enum Attempt {
    Started,
    Skipped,
    /// The job waits only for other probes to end.
    Contended,
    Waiting,
}

impl Planner {
    /// Starts the urgent jobs that can start, and the next job of each of `hosts`.
    pub fn dispatch(
        &mut self,
        cluster: &Cluster,
        liveness: &Liveness,
        hosts: impl IntoIterator<Item = HostId>,
        now: Moment,
    ) {
        let eligibility = Eligibility {
            cluster,
            liveness,
            now,
        };
        let urgent_is_waiting = self.dispatch_urgent(eligibility);
        let trains_are_running = self.queue.count(Metric::Latency) > 0
            && now.since(self.last_first_sweep_train) < TRAIN_IDLE_TIMEOUT;
        let may_burst = !urgent_is_waiting && !trains_are_running && !self.holds_bursts;
        for host in hosts {
            self.requeue_postponed(cluster, host);
            self.dispatch_queued(eligibility, host, Metric::Latency);
            if may_burst {
                self.dispatch_queued(eligibility, host, Metric::Bandwidth);
            }
            for &metric in sweep::metrics(cluster.settings().probes).iter().rev() {
                if may_burst || metric == Metric::Latency {
                    self.dispatch_routine(eligibility, host, metric);
                }
            }
        }
    }

    /// Once a host is idle and its link is up, queues the probes that its cells still lack.
    fn requeue_postponed(&mut self, cluster: &Cluster, host: HostId) {
        if self.postponed.is_empty() {
            return;
        }
        let own = (host, RailId(0))..=(host, RailId(u16::MAX));
        let is_ready = |&(_, rail): &(HostId, RailId)| is_available(cluster, rail, host);
        for (_, rail) in self.postponed.extract_if(own, is_ready).collect_vec() {
            let matrix = &cluster[rail].matrix;
            // A peer that is still postponed queues the pair in its own turn.
            let peers =
                (cluster.host_ids()).filter(|&peer| !self.postponed.contains(&(peer, rail)));
            let pairs = peers.flat_map(|peer| [Pair::new(host, peer), Pair::new(peer, host)]);
            for (pair, metric) in pairs.cartesian_product([Metric::Latency, Metric::Bandwidth]) {
                let gap = matrix.get(pair).and_then(|cell| cell.missing(metric));
                if gap.is_some_and(|gap| matches!(matrix.gap(gap), Gap::Busy | Gap::NoCable)) {
                    self.queue
                        .push(Job::new(rail, pair, metric, Purpose::Routine));
                }
            }
        }
    }

    /// Returns whether an urgent job is waiting for other probes to end.
    fn dispatch_urgent(&mut self, eligibility: Eligibility<'_>) -> bool {
        let mut urgent_is_waiting = false;
        let (mut index, mut full_lanes) = (0, 0);
        while let Some(&job) = self.urgent.get(index).filter(|_| index < URGENT_LOOKAHEAD) {
            // These come by the thousand, so the cheapest check goes first.
            let is_common = matches!(job.purpose, Purpose::Trace(_) | Purpose::SideBySide);
            if self.in_flight.is_in(job, full_lanes)
                || (is_common && !self.in_flight.hosts_are_free(job))
            {
                urgent_is_waiting = true;
                index += 1;
                continue;
            }
            match self.attempt(eligibility, job) {
                Attempt::Started | Attempt::Skipped => {
                    self.urgent.remove(index);
                    continue;
                }
                // Starting later jobs first would starve this one.
                Attempt::Contended if !self.in_flight.has_room_for(job) => {
                    full_lanes |= self.in_flight.lanes_limiting(job);
                    if self.in_flight.is_all(full_lanes) {
                        return true;
                    }
                    urgent_is_waiting = true;
                }
                Attempt::Contended => urgent_is_waiting = true,
                Attempt::Waiting => {}
            }
            index += 1;
        }
        urgent_is_waiting
    }

    fn dispatch_queued(&mut self, eligibility: Eligibility<'_>, host: HostId, metric: Metric) {
        let mut start = 0;
        while self.queue.count(metric) > 0 && self.in_flight.has_free_rail(host) {
            let next = (self.queue).next_with_free_hosts(host, metric, start, &self.in_flight);
            let Some((index, job)) = next.filter(|_| eligibility.may_take_part(host, metric))
            else {
                return;
            };
            start = index;
            match self.attempt(eligibility, job) {
                Attempt::Started | Attempt::Skipped => self.queue.remove(job),
                Attempt::Contended | Attempt::Waiting => start += 1,
            }
        }
    }

    fn dispatch_routine(&mut self, eligibility: Eligibility<'_>, host: HostId, metric: Metric) {
        let now = eligibility.now;
        for _ in 0..ROUTINE_LOOKAHEAD {
            let Some(routine) = &self.routine else {
                return;
            };
            if !self.in_flight.is_free(host) || !routine.round_robin.is_due(host, metric, now) {
                return;
            }
            let job = routine.round_robin.job(&self.pairing, host, metric);
            if let Some(Attempt::Contended) = job.map(|job| self.attempt(eligibility, job)) {
                return;
            }
            if let Some(routine) = &mut self.routine {
                routine.round_robin.advance(host, metric);
            }
        }
        if let Some(routine) = &mut self.routine {
            routine
                .round_robin
                .pause(host, metric, routine.train_pause, now);
        }
    }

    fn attempt(&mut self, eligibility: Eligibility<'_>, job: Job) -> Attempt {
        let Eligibility { cluster, now, .. } = eligibility;
        if !self.in_flight.uplinks.has_room_for(job) {
            return Attempt::Contended;
        }
        let eligible = eligibility.check(job);
        let permitted = eligible.and_then(|endpoints| {
            let byte_limit = self.check_budgets(eligibility, job, &endpoints)?;
            Ok((endpoints, byte_limit))
        });
        let (endpoints, byte_limit) = match permitted {
            Ok(permitted) => permitted,
            Err(Ineligible::Wait) => return Attempt::Waiting,
            Err(Ineligible::Skip(gap)) => {
                if matches!(gap, Some(Gap::Busy | Gap::NoCable)) {
                    let ends = job.pair.hosts().into_iter();
                    let unavailable = ends.filter(|&host| !is_available(cluster, job.rail, host));
                    self.postponed
                        .extend(unavailable.map(|host| (host, job.rail)));
                }
                self.skip(job, gap);
                return Attempt::Skipped;
            }
        };
        if !self.in_flight.hosts_are_free(job) || !self.in_flight.has_room_for(job) {
            return Attempt::Contended;
        }
        let Some(probe) = self.params.probe(cluster, job, &endpoints, byte_limit) else {
            self.skip(job, None);
            return Attempt::Skipped;
        };
        if let Some((cap, byte_limit)) = self.cap.as_mut().zip(byte_limit) {
            cap.reserve(byte_limit);
        }
        if let Some(subnet) = traced_subnet(cluster, job) {
            self.trace_rate.charge(job.pair.from, subnet, now);
        }
        let id = self.in_flight.start(job, byte_limit, now);
        self.decisions.push_back(Decision::Send(
            job.pair.from,
            Command::Probe(id, Box::new(probe)),
        ));
        Attempt::Started
    }

    /// Checks the budget, the ICMP limit and the traffic cap. Returns the job's byte limit, if there is a cap.
    fn check_budgets(
        &mut self,
        eligibility: Eligibility<'_>,
        job: Job,
        endpoints: &Endpoints<'_>,
    ) -> Result<Option<Bytes>, Ineligible> {
        let Eligibility { cluster, now, .. } = eligibility;
        // All bursts wait for a test of rails side by side, so that must not wait itself.
        if job.metric == Metric::Bandwidth
            && job.purpose != Purpose::SideBySide
            && let Some(routine) = &self.routine
            && !routine.budget.allows(job, now)
        {
            return Err(Ineligible::Wait);
        }
        let is_too_soon = |subnet| !self.trace_rate.allows(job.pair.from, subnet, now);
        if traced_subnet(cluster, job).is_some_and(is_too_soon) {
            return Err(Ineligible::Wait);
        }
        let Some(cap) = &self.cap else {
            return Ok(None);
        };
        match cap.byte_limit(
            job.metric,
            self.params.train_traffic(cluster, job, endpoints),
        ) {
            Some(byte_limit) => Ok(Some(byte_limit)),
            // Running probes may use less than they reserved.
            None if !self.in_flight.is_empty() && job.purpose != Purpose::Routine => {
                Err(Ineligible::Wait)
            }
            None => {
                self.has_hit_cap = true;
                Err(Ineligible::Skip(None))
            }
        }
    }
}

/// The receiver's subnet, if the job is a trace.
fn traced_subnet(cluster: &Cluster, job: Job) -> Option<IpNet> {
    match job.purpose {
        Purpose::Trace(_) => cluster[job.rail].layout.ends(job.pair)?.1.subnet,
        _ => None,
    }
}

/// The host is up and idle, and its ports on the rail have a link.
pub(super) fn is_available(cluster: &Cluster, rail: RailId, host: HostId) -> bool {
    let known = &cluster[host];
    let has_link = |port: &str| known.port(port).is_some_and(|port| port.facts.link.up);
    let is_idle = !cluster.is_too_busy_for_bursts(host);
    known.is_up() && is_idle && cluster[rail].layout.ports(host).all(has_link)
}
