//! The jobs of the first sweep, latency and then bandwidth, and the progress of all sweeps.

use std::collections::{BTreeMap, BTreeSet};

use itertools::iproduct;

use super::job::{Job, Purpose};
use super::pairing::Pairing;
use crate::model::settings::Probes;
use crate::model::{Cluster, Layout, Metric, Pair, Progress, RailId, Wiring};

/// The metrics that the settings allow probing.
pub fn metrics(probes: Probes) -> &'static [Metric] {
    match probes {
        Probes::All => &[Metric::Latency, Metric::Bandwidth],
        Probes::LatencyOnly => &[Metric::Latency],
        Probes::Passive => &[],
    }
}

pub fn rounds(cluster: &Cluster, pairing: &Pairing) -> usize {
    if cluster.settings().all_pairs {
        pairing.all_rounds()
    } else {
        pairing.first_sweep_rounds()
    }
}

pub fn jobs(cluster: &Cluster, pairing: &Pairing, rails: impl Iterator<Item = RailId>) -> Vec<Job> {
    let rails = Vec::from_iter(rails.map(|rail| (rail, cabled_pairs(&cluster[rail].layout))));
    let metrics = metrics(cluster.settings().probes);
    let mut jobs = Vec::new();
    // Each round goes over all rails, so that a run which is short of time still reaches them all.
    for (&metric, round, (rail, cabled)) in iproduct!(metrics, 0..rounds(cluster, pairing), &rails)
    {
        let job = |pair| Job::new(*rail, pair, metric, Purpose::FirstSweep);
        // A sample of the pairs would miss most cables.
        if round == 0 {
            jobs.extend(cabled.iter().copied().map(job));
        }
        let partner = |host| Some(Pair::new(host, pairing.partner(host, round)?));
        let paired = cluster.host_ids().filter_map(partner);
        jobs.extend(paired.filter(|pair| !cabled.contains(pair)).map(job));
    }
    jobs
}

/// The pairs that a cable joins with no switch between them.
fn cabled_pairs(layout: &Layout) -> BTreeSet<Pair> {
    if layout.wiring == Wiring::Switched {
        return BTreeSet::new();
    }
    let mut first_ends = BTreeMap::new();
    let mut pairs = BTreeSet::new();
    for host in layout.hosts() {
        for attachment in layout.attachments(host) {
            if let Some(other) = first_ends.insert(attachment.subnet, host) {
                pairs.extend([Pair::new(other, host), Pair::new(host, other)]);
            }
        }
    }
    pairs
}

#[derive(Debug)]
pub struct SweepProgress {
    /// The metric by which progress is counted.
    metric: Metric,
    first_total: u64,
    first_done: u64,
    routine_done: u64,
}

impl SweepProgress {
    pub fn new(metric: Metric, first_sweep_jobs: usize) -> Self {
        Self {
            metric,
            first_total: first_sweep_jobs as u64,
            first_done: 0,
            routine_done: 0,
        }
    }

    /// Adds a job to the first sweep's total.
    pub fn expect(&mut self, job: Job) {
        self.first_total += u64::from(job.metric == self.metric);
    }

    pub fn count(&mut self, job: Job) {
        match job.purpose {
            _ if job.metric != self.metric => {}
            Purpose::FirstSweep => self.first_done += 1,
            Purpose::Routine => self.routine_done += 1,
            _ => {}
        }
    }

    pub fn has_finished_first_sweep(&self) -> bool {
        self.first_done >= self.first_total
    }

    /// `sweep_jobs` is the length of each later sweep, in a continuous run.
    pub fn progress(&self, sweep_jobs: Option<u64>, retesting: bool) -> Progress {
        let (sweep, done, total) = match sweep_jobs {
            Some(total) if self.has_finished_first_sweep() && self.routine_done > 0 => (
                2 + (self.routine_done / total) as u32,
                self.routine_done % total,
                total,
            ),
            _ => (
                u32::from(self.first_total > 0),
                self.first_done,
                self.first_total,
            ),
        };
        Progress {
            sweep,
            done,
            total,
            retesting,
        }
    }
}
