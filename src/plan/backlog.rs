//! Jobs that wait for both their hosts to be free. They have an order, but no barrier.

use std::collections::VecDeque;

use super::job::Job;
use crate::cluster::Metric;
use crate::inventory::HostId;

/// How far a free host looks ahead for a free partner.
const LOOKAHEAD: usize = 64;

#[derive(Debug)]
pub struct Backlog {
    /// Each job is listed under both its hosts.
    by_host: Vec<VecDeque<Job>>,
    trains: usize,
    bursts: usize,
}

impl Backlog {
    pub fn new(hosts: usize) -> Self {
        Self {
            by_host: vec![VecDeque::new(); hosts],
            trains: 0,
            bursts: 0,
        }
    }

    pub fn push(&mut self, job: Job) {
        for host in job.pair.hosts() {
            self.by_host[host.index()].push_back(job);
        }
        *self.count_mut(job.metric) += 1;
    }

    /// The jobs of a host that are next in line.
    pub fn upcoming(&self, host: HostId) -> impl Iterator<Item = Job> {
        self.by_host[host.index()].iter().take(LOOKAHEAD).copied()
    }

    pub fn remove(&mut self, job: Job) {
        for host in job.pair.hosts() {
            let jobs = &mut self.by_host[host.index()];
            if let Some(place) = jobs.iter().position(|listed| *listed == job) {
                jobs.remove(place);
            }
            if jobs.is_empty() {
                jobs.shrink_to_fit();
            }
        }
        *self.count_mut(job.metric) -= 1;
    }

    pub fn count(&self, metric: Metric) -> usize {
        match metric {
            Metric::Latency => self.trains,
            Metric::Bandwidth => self.bursts,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.trains + self.bursts == 0
    }

    fn count_mut(&mut self, metric: Metric) -> &mut usize {
        match metric {
            Metric::Latency => &mut self.trains,
            Metric::Bandwidth => &mut self.bursts,
        }
    }
}
