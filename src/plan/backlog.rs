//! Jobs that wait for both their hosts to be free. They have an order, but no barrier.

use std::collections::VecDeque;

use super::job::Job;
use crate::cluster::Metric;
use crate::inventory::HostId;

/// How far a free host looks ahead for a free partner.
const LOOKAHEAD: usize = 64;

/// The jobs of each metric stand apart, so that bursts that must wait are not even looked at.
#[derive(Debug)]
pub struct Backlog([Shelf; 2]);

#[derive(Clone, Debug)]
struct Shelf {
    /// Each job is listed under both its hosts.
    by_host: Vec<VecDeque<Job>>,
    count: usize,
}

impl Backlog {
    pub fn new(hosts: usize) -> Self {
        let empty = Shelf {
            by_host: vec![VecDeque::new(); hosts],
            count: 0,
        };
        Self([empty.clone(), empty])
    }

    pub fn push(&mut self, job: Job) {
        let shelf = &mut self.0[job.metric as usize];
        for host in job.pair.hosts() {
            shelf.by_host[host.index()].push_back(job);
        }
        shelf.count += 1;
    }

    /// The jobs of a host that are next in line.
    pub fn upcoming(&self, host: HostId, metric: Metric) -> impl Iterator<Item = Job> {
        let jobs = &self.0[metric as usize].by_host[host.index()];
        jobs.iter().take(LOOKAHEAD).copied()
    }

    pub fn remove(&mut self, job: Job) {
        let shelf = &mut self.0[job.metric as usize];
        for host in job.pair.hosts() {
            let jobs = &mut shelf.by_host[host.index()];
            if let Some(place) = jobs.iter().position(|listed| *listed == job) {
                jobs.remove(place);
            }
            if jobs.is_empty() {
                jobs.shrink_to_fit();
            }
        }
        shelf.count -= 1;
    }

    pub fn count(&self, metric: Metric) -> usize {
        self.0[metric as usize].count
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|shelf| shelf.count == 0)
    }
}
