//! The queue of sweep jobs. A job starts when both its hosts are free, even if earlier jobs still
//! wait.

use std::collections::VecDeque;

use super::in_flight::InFlight;
use super::job::{Job, Purpose};
use crate::model::{HostId, Metric, Pair, RailId};

/// How far a free host looks ahead for a free partner, for each probe that it may run at once.
const LOOKAHEAD: usize = 64;

/// One queue for each metric, so that a search for a train need not skip waiting bursts.
#[derive(Debug)]
pub struct JobQueue([MetricQueue; 2]);

#[derive(Debug)]
struct MetricQueue {
    /// Each job is listed under both its hosts.
    by_host: Vec<VecDeque<QueuedJob>>,
    count: usize,
}

/// A job without its metric and one host, which its queue implies. Small, since it is scanned
/// often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct QueuedJob {
    partner: HostId,
    rail: RailId,
    sends: bool,
    /// Otherwise the job is routine.
    is_first_sweep: bool,
}

impl QueuedJob {
    fn for_both_hosts(job: Job) -> [(HostId, Self); 2] {
        let Pair { from, to } = job.pair;
        let entry = |partner, sends| Self {
            partner,
            rail: job.rail,
            sends,
            is_first_sweep: job.purpose == Purpose::FirstSweep,
        };
        [(from, entry(to, true)), (to, entry(from, false))]
    }

    fn job(self, host: HostId, metric: Metric) -> Job {
        let outward = Pair::new(host, self.partner);
        Job::new(
            self.rail,
            if self.sends {
                outward
            } else {
                outward.reversed()
            },
            metric,
            if self.is_first_sweep {
                Purpose::FirstSweep
            } else {
                Purpose::Routine
            },
        )
    }
}

impl JobQueue {
    pub fn new(hosts: usize, jobs: Vec<Job>) -> Self {
        // Queues that are allocated at full size, and in order, lie close together in memory.
        let queue = |metric| {
            let mut lengths = vec![0; hosts];
            let own = jobs.iter().filter(|job| job.metric == metric);
            for host in own.flat_map(|job| job.pair.hosts()) {
                lengths[host.index()] += 1;
            }
            MetricQueue {
                by_host: lengths.into_iter().map(VecDeque::with_capacity).collect(),
                count: 0,
            }
        };
        let mut all = Self([Metric::Latency, Metric::Bandwidth].map(queue));
        jobs.into_iter().for_each(|job| all.push(job));
        all
    }

    pub fn push(&mut self, job: Job) {
        debug_assert!(
            !job.purpose.is_urgent(),
            "urgent jobs have a queue of their own"
        );
        let queue = &mut self.0[job.metric as usize];
        for (host, entry) in QueuedJob::for_both_hosts(job) {
            queue.by_host[host.index()].push_back(entry);
        }
        queue.count += 1;
    }

    /// Like `push`, unless the job is queued already.
    pub fn push_once(&mut self, job: Job) {
        let [(host, entry), _] = QueuedJob::for_both_hosts(job);
        if !self.0[job.metric as usize].by_host[host.index()].contains(&entry) {
            self.push(job);
        }
    }

    /// Searches the host's queue from the index `from`. Returns the job with its index.
    pub fn next_with_free_hosts(
        &self,
        host: HostId,
        metric: Metric,
        from: usize,
        in_flight: &InFlight,
    ) -> Option<(usize, Job)> {
        let entries = self.0[metric as usize].by_host[host.index()].iter();
        let ahead = entries
            .enumerate()
            .take(LOOKAHEAD * in_flight.width())
            .skip(from);
        let likely = ahead.filter(|(_, entry)| in_flight.has_free_rail(entry.partner));
        let mut jobs = likely.map(|(index, entry)| (index, entry.job(host, metric)));
        jobs.find(|&(_, job)| in_flight.hosts_are_free(job))
    }

    pub fn remove(&mut self, job: Job) {
        let queue = &mut self.0[job.metric as usize];
        for (host, entry) in QueuedJob::for_both_hosts(job) {
            let jobs = &mut queue.by_host[host.index()];
            if let Some(index) = jobs.iter().position(|listed| *listed == entry) {
                jobs.remove(index);
            }
            if jobs.is_empty() {
                jobs.shrink_to_fit();
            }
        }
        queue.count -= 1;
    }

    pub fn count(&self, metric: Metric) -> usize {
        self.0[metric as usize].count
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|queue| queue.count == 0)
    }
}
