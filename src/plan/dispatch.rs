//! Starts whatever may start: suspects first, then the backlog, then the routine.

use std::time::Duration;

use itertools::Itertools;

use super::clearance::{Hold, Passage, Situation};
use super::job::{Job, Purpose};
use super::presence::Presence;
use super::{Order, Planner, opening};
use crate::model::{Cluster, Gap, HostId, Metric, Pair};
use crate::units::{Bytes, Moment};
use crate::wire::Command;

/// Bursts wait while the opening's trains come in at least this often, so that latency is read on a
/// quiet network. Stragglers, distant or blocked, hold nothing up.
const TRAIN_LULL: Duration = Duration::from_millis(50);
/// How many urgent jobs, or turns of the rota, are tried in one go.
const URGENT_LOOKAHEAD: usize = 256;
const ROTA_LOOKAHEAD: usize = 8;

enum Attempt {
    Started,
    Skipped,
    /// Only other probes are in its way.
    Crowded,
    Waiting,
}

impl Planner {
    /// Starts the urgent jobs that can start, and the next job of each of `hosts`.
    pub fn dispatch(
        &mut self,
        cluster: &Cluster,
        presence: &Presence,
        hosts: impl IntoIterator<Item = HostId>,
        now: Moment,
    ) {
        let situation = Situation {
            cluster,
            presence,
            now,
        };
        let clearing_the_way = self.dispatch_urgent(situation);
        let trains_are_flowing = self.backlog.count(Metric::Latency) > 0
            && now.since(self.last_opening_train) < TRAIN_LULL;
        let may_burst = !clearing_the_way && !trains_are_flowing;
        for host in hosts {
            self.requeue_after_job(situation, host);
            self.dispatch_backlog(situation, host, Metric::Latency);
            if may_burst {
                self.dispatch_backlog(situation, host, Metric::Bandwidth);
            }
            for &metric in opening::metrics(cluster.settings.probes).iter().rev() {
                if may_burst || metric == Metric::Latency {
                    self.dispatch_routine(situation, host, metric);
                }
            }
        }
    }

    /// Once a busy host is idle, queues the bursts whose cells still show it as busy.
    fn requeue_after_job(&mut self, situation: Situation<'_>, host: HostId) {
        let condition = situation.presence.condition(host);
        if condition.is_busy || !condition.is_up || !self.skipped_as_busy.remove(&host) {
            return;
        }
        let cluster = situation.cluster;
        // A peer that is still listed queues the pair in its own turn.
        let peers = cluster
            .host_ids()
            .filter(|peer| !self.skipped_as_busy.contains(peer));
        let pairs = peers.flat_map(|peer| [Pair::new(host, peer), Pair::new(peer, host)]);
        for (pair, rail) in pairs.cartesian_product(cluster.rail_ids()) {
            let matrix = &cluster[rail].matrix;
            let gap = matrix.get(pair).and_then(|cell| cell.bandwidth.missing());
            if gap.is_some_and(|gap| *matrix.gap(gap) == Gap::Busy) {
                self.backlog.push(Job {
                    rail,
                    pair,
                    metric: Metric::Bandwidth,
                    purpose: Purpose::Routine,
                });
            }
        }
    }

    /// Tells whether one of them waits for other probes to end.
    fn dispatch_urgent(&mut self, situation: Situation<'_>) -> bool {
        let mut clearing_the_way = false;
        let mut place = 0;
        while let Some(&job) = self.urgent.get(place).filter(|_| place < URGENT_LOOKAHEAD) {
            match self.attempt(situation, job) {
                Attempt::Started | Attempt::Skipped => {
                    self.urgent.remove(place);
                    continue;
                }
                // Letting later jobs pass would keep it waiting for ever.
                Attempt::Crowded if !self.flights.has_room_for(job) => return true,
                Attempt::Crowded => clearing_the_way = true,
                Attempt::Waiting => {}
            }
            place += 1;
        }
        clearing_the_way
    }

    fn dispatch_backlog(&mut self, situation: Situation<'_>, host: HostId, metric: Metric) {
        let mut passed = 0;
        while self.backlog.count(metric) > 0
            && self.flights.is_free(host)
            && situation.may_take_part(host, metric)
        {
            let is_free = |partner| self.flights.is_free(partner);
            let Some((place, job)) = self
                .backlog
                .next_with_free_partner(host, metric, passed, is_free)
            else {
                return;
            };
            passed = place;
            match self.attempt(situation, job) {
                Attempt::Started | Attempt::Skipped => self.backlog.remove(job),
                Attempt::Crowded | Attempt::Waiting => passed += 1,
            }
        }
    }

    fn dispatch_routine(&mut self, situation: Situation<'_>, host: HostId, metric: Metric) {
        let now = situation.now;
        for _ in 0..ROTA_LOOKAHEAD {
            let Some(routine) = &self.routine else {
                return;
            };
            if !self.flights.is_free(host) || !routine.rota.is_due(host, metric, now) {
                return;
            }
            let job = routine.rota.job(&self.tournament, host, metric);
            if let Some(Attempt::Crowded) = job.map(|job| self.attempt(situation, job)) {
                return;
            }
            if let Some(routine) = &mut self.routine {
                routine.rota.advance(host, metric);
            }
        }
        if let Some(routine) = &mut self.routine {
            routine.rota.rest(host, metric, routine.train_rest, now);
        }
    }

    fn attempt(&mut self, situation: Situation<'_>, job: Job) -> Attempt {
        let Situation { cluster, now, .. } = situation;
        let cleared = situation.clear(job);
        let permitted = cleared.and_then(|passage| {
            let allowance = self.permit(situation, job, &passage)?;
            Ok((passage, allowance))
        });
        let (passage, allowance) = match permitted {
            Ok(terms) => terms,
            Err(Hold::Wait) => return Attempt::Waiting,
            Err(Hold::Skip(gap)) => {
                if gap == Some(Gap::Busy) {
                    let is_busy = |&host: &HostId| situation.presence.condition(host).is_busy;
                    let hosts = job.pair.hosts().into_iter();
                    self.skipped_as_busy.extend(hosts.filter(is_busy));
                }
                self.skip(job, gap);
                return Attempt::Skipped;
            }
        };
        if !self.flights.hosts_are_free(job) || !self.flights.has_room_for(job) {
            return Attempt::Crowded;
        }
        let Some(probe) = self.recipes.probe(cluster, job, &passage, allowance) else {
            self.skip(job, None);
            return Attempt::Skipped;
        };
        if let Some((cap, allowance)) = self.cap.as_mut().zip(allowance) {
            cap.reserve(allowance);
        }
        let id = self.flights.start(job, allowance, now);
        self.orders.push_back(Order::Send(
            job.pair.from,
            Command::Probe(id, Box::new(probe)),
        ));
        Attempt::Started
    }

    /// Whether the budgets let a job run, and within how many bytes.
    fn permit(
        &mut self,
        situation: Situation<'_>,
        job: Job,
        passage: &Passage<'_>,
    ) -> Result<Option<Bytes>, Hold> {
        let Situation { cluster, now, .. } = situation;
        if job.metric == Metric::Bandwidth
            && let Some(routine) = &self.routine
            && !routine.budget.allows(job, now)
        {
            return Err(Hold::Wait);
        }
        let Some(cap) = &self.cap else {
            return Ok(None);
        };
        match cap.allowance(
            job.metric,
            self.recipes.train_traffic(cluster, job, passage),
        ) {
            Some(allowance) => Ok(Some(allowance)),
            // Probes that are under way may give some back.
            None if !self.flights.is_empty() && job.purpose != Purpose::Routine => Err(Hold::Wait),
            None => {
                self.has_hit_cap = true;
                Err(Hold::Skip(None))
            }
        }
    }
}
