//! The probes in flight. A host takes part in one at a time.

use std::collections::BTreeMap;

use super::job::Job;
use super::uplinks::Uplinks;
use crate::model::{Cluster, HostId, Metric};
use crate::units::{Bytes, Moment};
use crate::wire::probe::{Outcome, ProbeId};

#[derive(Debug)]
pub struct RunningProbe {
    pub id: ProbeId,
    pub job: Job,
    pub started: Moment,
    pub byte_limit: Option<Bytes>,
    /// A "blocked" outcome, kept until the receiver's agent answers a ping.
    pub unconfirmed: Option<Box<Outcome>>,
    /// How many other bursts were running at the probe's start or end, whichever is more.
    pub concurrent_bursts: u16,
}

#[derive(Debug)]
pub struct InFlight {
    probes: Vec<RunningProbe>,
    /// The index in `probes` of each host's probe.
    index_by_host: Vec<Option<u32>>,
    pub next_id: ProbeId,
    bursts: usize,
    pub uplinks: Uplinks,
    /// For each probe that limits concurrent load, the most bursts that may run, itself included.
    burst_limits: BTreeMap<ProbeId, usize>,
}

impl InFlight {
    pub fn new(hosts: usize) -> Self {
        Self {
            probes: Vec::new(),
            index_by_host: vec![None; hosts],
            next_id: ProbeId(0),
            bursts: 0,
            uplinks: Uplinks::default(),
            burst_limits: BTreeMap::new(),
        }
    }

    /// Hosts have joined the rails, or left them.
    pub fn update_leaves(&mut self, cluster: &Cluster) {
        self.uplinks = Uplinks::new(cluster, self.probes.iter().map(|probe| probe.job));
    }

    pub fn is_empty(&self) -> bool {
        self.probes.is_empty()
    }

    pub fn is_free(&self, host: HostId) -> bool {
        self.index_by_host[host.index()].is_none()
    }

    pub fn hosts_are_free(&self, job: Job) -> bool {
        job.pair.hosts().iter().all(|&host| self.is_free(host))
    }

    /// Whether starting the job keeps it, and every running probe, within its limit of concurrent
    /// bursts.
    pub fn has_room_for(&self, job: Job) -> bool {
        let is_ok_for_job = self.bursts <= usize::from(job.purpose.concurrent_bursts());
        let is_ok_for_others = || {
            self.burst_limits
                .values()
                .all(|&bursts| self.bursts < bursts)
        };
        is_ok_for_job && (job.metric == Metric::Latency || is_ok_for_others())
    }

    pub fn start(&mut self, job: Job, byte_limit: Option<Bytes>, now: Moment) -> ProbeId {
        let id = self.next_id;
        self.next_id.0 += 1;
        let probe = RunningProbe {
            id,
            job,
            started: now,
            byte_limit,
            unconfirmed: None,
            concurrent_bursts: self.burst_count(),
        };
        self.set_index(job, Some(self.probes.len() as u32));
        self.probes.push(probe);
        self.uplinks.start(job);
        let own = usize::from(job.metric == Metric::Bandwidth);
        self.bursts += own;
        if job.purpose.concurrent_bursts() < u16::MAX {
            self.burst_limits
                .insert(id, usize::from(job.purpose.concurrent_bursts()) + own);
        }
        id
    }

    /// The probe that the host sends or receives.
    pub fn of_host(&mut self, host: HostId) -> Option<&mut RunningProbe> {
        Some(&mut self.probes[self.index_by_host[host.index()]? as usize])
    }

    /// Removes the probe that the host sends or receives.
    pub fn remove(&mut self, host: HostId) -> Option<RunningProbe> {
        let index = self.index_by_host[host.index()]?;
        let mut probe = self.probes.swap_remove(index as usize);
        self.set_index(probe.job, None);
        if let Some(moved) = self.probes.get(index as usize) {
            self.set_index(moved.job, Some(index));
        }
        self.bursts -= usize::from(probe.job.metric == Metric::Bandwidth);
        self.burst_limits.remove(&probe.id);
        self.uplinks.end(probe.job);
        probe.concurrent_bursts = probe.concurrent_bursts.max(self.burst_count());
        Some(probe)
    }

    pub fn iter(&self) -> impl Iterator<Item = &RunningProbe> {
        self.probes.iter()
    }

    fn set_index(&mut self, job: Job, index: Option<u32>) {
        for host in job.pair.hosts() {
            self.index_by_host[host.index()] = index;
        }
    }

    fn burst_count(&self) -> u16 {
        u16::try_from(self.bursts).unwrap_or(u16::MAX)
    }
}
