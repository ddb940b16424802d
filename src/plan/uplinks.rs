//! Keeps concurrent bursts from colliding on a leaf's uplinks.
//!
//! ECMP hashes two flows onto one cable even while others are idle. Each such pair would read as
//! slow, and cost a retest. On a routed rail each subnet is taken to be a leaf.

use super::job::{Job, Purpose};
use crate::model::{Cluster, HostId, Layout, Metric, RailId};

/// A leaf sends one burst at a time for so many of its hosts, and receives as many.
const HOSTS_PER_BURST: usize = 4;

#[derive(Debug, Default)]
pub struct Uplinks {
    /// By rail. Empty for a rail with one subnet.
    rails: Vec<Leaves>,
}

#[derive(Debug, Default)]
struct Leaves {
    /// By host: its place in `leaves`.
    by_host: Vec<Option<usize>>,
    leaves: Vec<Leaf>,
}

#[derive(Debug)]
struct Leaf {
    hosts: Vec<HostId>,
    /// The running bursts that it sends, and those that it receives.
    bursts: [usize; 2],
}

impl Leaf {
    fn most_bursts(&self) -> usize {
        (self.hosts.len() / HOSTS_PER_BURST).max(1)
    }
}

impl Leaves {
    fn new(layout: &Layout) -> Self {
        if !layout.is_routed() {
            return Self::default();
        }
        let mut all = Self {
            by_host: vec![None; layout.members.len()],
            leaves: Vec::new(),
        };
        for hosts in layout.hosts_by_subnet() {
            for host in &hosts {
                all.by_host[host.index()] = Some(all.leaves.len());
            }
            all.leaves.push(Leaf {
                hosts,
                bursts: [0; 2],
            });
        }
        all
    }
}

impl Uplinks {
    pub fn new(cluster: &Cluster, running: impl Iterator<Item = Job>) -> Self {
        let layouts = cluster.rails().iter().map(|rail| &rail.layout);
        let mut uplinks = Self {
            rails: layouts.map(Leaves::new).collect(),
        };
        running.for_each(|job| uplinks.start(job));
        uplinks
    }

    pub fn has_room_for(&self, job: Job) -> bool {
        // The paths of these are known, and were chosen not to meet.
        let is_traced = job.purpose == Purpose::CableSweep && job.source_port.is_some();
        is_traced
            || job.purpose == Purpose::SideBySide
            || self.ends(job).all(|(rail, leaf, side)| {
                let leaf = &self.rails[rail.index()].leaves[leaf];
                leaf.bursts[side] < leaf.most_bursts()
            })
    }

    pub fn start(&mut self, job: Job) {
        for (rail, leaf, side) in self.ends(job) {
            self.rails[rail.index()].leaves[leaf].bursts[side] += 1;
        }
    }

    pub fn end(&mut self, job: Job) {
        for (rail, leaf, side) in self.ends(job) {
            self.rails[rail.index()].leaves[leaf].bursts[side] -= 1;
        }
    }

    /// The hosts that may have waited for this burst to end. A larger leaf has others that end soon.
    pub fn waiting_for(&self, job: Job) -> impl Iterator<Item = HostId> {
        let leaves = self
            .ends(job)
            .map(|(rail, leaf, _)| &self.rails[rail.index()].leaves[leaf]);
        let small = leaves.filter(|leaf| leaf.most_bursts() == 1);
        small.flat_map(|leaf| &leaf.hosts).copied()
    }

    /// For a burst between two leaves: each with its side.
    fn ends(&self, job: Job) -> impl Iterator<Item = (RailId, usize, usize)> + use<> {
        let leaves = self
            .rails
            .get(job.rail.index())
            .filter(|_| job.metric == Metric::Bandwidth);
        let [from, to] = (job.pair.hosts()).map(|host| *leaves?.by_host.get(host.index())?);
        let crossing = from.zip(to).filter(|(from, to)| from != to);
        (crossing.into_iter()).flat_map(move |(from, to)| [(job.rail, from, 0), (job.rail, to, 1)])
    }
}
