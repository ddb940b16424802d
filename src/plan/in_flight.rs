//! The probes in flight.
//!
//! A host takes part in one probe at a time, since TCP needs its cores. RDMA runs in the NICs, so
//! there each rail of a host may have a probe of its own.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::job::{Job, Purpose, Subject};
use super::uplinks::Uplinks;
use crate::model::{Cluster, HostId, Metric, RailId};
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
    /// How many other bursts of its lane were running at the probe's start or end, whichever is more.
    pub concurrent_bursts: u16,
    /// The same for the sender's probes on other rails.
    pub on_other_rails: u16,
    lane: Lane,
    /// What it takes up at the sender and at the receiver.
    held: [Lanes; 2],
}

/// Probes that may slow each other. Each independent rail is a lane, and all other rails are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Lane(u8);

/// A set of lanes, with one bit for each.
type Lanes = u64;

const SHARED_LANE: Lane = Lane(0);
const ALL_LANES: Lanes = Lanes::MAX;

#[derive(Clone, Debug, Default)]
struct HostProbes {
    busy: Lanes,
    /// The host's rails were shown not to slow each other.
    bursts_side_by_side: bool,
    /// Indices in `InFlight::probes`.
    indices: SmallVec<[u32; 2]>,
}

/// A running probe's limit on concurrent load.
#[derive(Clone, Copy, Debug)]
struct BurstLimit {
    /// With none, the bursts of all lanes count.
    lane: Option<Lane>,
    /// The probe itself included.
    bursts: usize,
}

#[derive(Debug)]
pub struct InFlight {
    probes: Vec<RunningProbe>,
    hosts: Vec<HostProbes>,
    /// By rail.
    lanes: Vec<Lane>,
    /// The lanes of the independent rails.
    independent: Lanes,
    pub next_id: ProbeId,
    /// By lane.
    bursts: [usize; Lanes::BITS as usize],
    pub uplinks: Uplinks,
    burst_limits: BTreeMap<ProbeId, BurstLimit>,
}

impl InFlight {
    pub fn new(hosts: usize) -> Self {
        Self {
            probes: Vec::new(),
            hosts: vec![HostProbes::default(); hosts],
            lanes: Vec::new(),
            independent: 0,
            next_id: ProbeId(0),
            bursts: [0; _],
            uplinks: Uplinks::default(),
            burst_limits: BTreeMap::new(),
        }
    }

    /// Rails have come, or hosts have joined or left them.
    pub fn update_rails(&mut self, cluster: &Cluster) {
        self.uplinks = Uplinks::new(cluster, self.probes.iter().map(|probe| probe.job));
        self.lanes = vec![SHARED_LANE; cluster.rails().len()];
        self.independent = 0;
        for (rail, lane) in cluster
            .independent_rails()
            .into_iter()
            .zip(1..Lanes::BITS as u8)
        {
            self.lanes[rail.index()] = Lane(lane);
            self.independent |= 1 << lane;
        }
    }

    pub fn allow_bursts_side_by_side(&mut self, host: HostId, is_allowed: bool) {
        self.hosts[host.index()].bursts_side_by_side = is_allowed;
    }

    /// The most probes that a host may take part in at once.
    pub fn width(&self) -> usize {
        self.independent.count_ones().max(1) as usize
    }

    pub fn is_empty(&self) -> bool {
        self.probes.is_empty()
    }

    pub fn is_free(&self, host: HostId) -> bool {
        self.hosts[host.index()].busy == 0
    }

    pub fn has_free_rail(&self, host: HostId) -> bool {
        self.is_free(host) || self.independent & !self.hosts[host.index()].busy != 0
    }

    pub fn hosts_are_free(&self, job: Job) -> bool {
        job.pair.hosts().into_iter().all(|host| {
            self.hosts[host.index()].busy & self.lanes_needed(job, host) == 0
                || (job.purpose == Purpose::SideBySide
                    && (self.of_host(host)).all(|probe| probe.job.purpose == job.purpose))
        })
    }

    /// Whether starting the job keeps it, and every running probe, within its limit of concurrent
    /// bursts.
    pub fn has_room_for(&self, job: Job) -> bool {
        let lane = self.lane(job.rail);
        let is_ok_for_job =
            self.bursts_in(self.limited_lane(job)) <= job.purpose.concurrent_bursts().into();
        let is_ok_for_others = || {
            let mut limits = self.burst_limits.values();
            limits.all(|limit| {
                limit.lane.is_some_and(|own| own != lane)
                    || self.bursts_in(limit.lane) < limit.bursts
            })
        };
        is_ok_for_job && (job.metric == Metric::Latency || is_ok_for_others())
    }

    /// The lanes in which bursts must end before there is room for the job.
    pub fn lanes_limiting(&self, job: Job) -> Lanes {
        self.limited_lane(job).map_or(ALL_LANES, |lane| 1 << lane.0)
    }

    pub fn is_in(&self, job: Job, lanes: Lanes) -> bool {
        lanes & 1 << self.lane(job.rail).0 != 0
    }

    /// Every rail is in one of these lanes.
    pub fn is_all(&self, lanes: Lanes) -> bool {
        self.lanes.iter().all(|lane| lanes & 1 << lane.0 != 0)
    }

    pub fn take_id(&mut self) -> ProbeId {
        let next = ProbeId(self.next_id.0 + 1);
        std::mem::replace(&mut self.next_id, next)
    }

    pub fn start(&mut self, job: Job, byte_limit: Option<Bytes>, now: Moment) -> ProbeId {
        let (id, lane) = (self.take_id(), self.lane(job.rail));
        let probe = RunningProbe {
            id,
            job,
            started: now,
            byte_limit,
            unconfirmed: None,
            concurrent_bursts: self.burst_count(lane),
            on_other_rails: self.hosts[job.pair.from.index()].indices.len() as u16,
            lane,
            held: job.pair.hosts().map(|host| self.lanes_needed(job, host)),
        };
        for (host, held) in job.pair.hosts().into_iter().zip(probe.held) {
            let host = &mut self.hosts[host.index()];
            host.busy |= held;
            host.indices.push(self.probes.len() as u32);
        }
        self.probes.push(probe);
        self.uplinks.start(job);
        let own = usize::from(job.metric == Metric::Bandwidth);
        self.bursts[usize::from(lane.0)] += own;
        if job.purpose.concurrent_bursts() < u16::MAX {
            let limit = BurstLimit {
                lane: self.limited_lane(job),
                bursts: usize::from(job.purpose.concurrent_bursts()) + own,
            };
            self.burst_limits.insert(id, limit);
        }
        id
    }

    /// The probes that the host sends or receives.
    pub fn of_host(&self, host: HostId) -> impl Iterator<Item = &RunningProbe> {
        let indices = self.hosts[host.index()].indices.iter();
        indices.map(|&index| &self.probes[index as usize])
    }

    pub fn get(&mut self, sender: HostId, id: ProbeId) -> Option<&mut RunningProbe> {
        let index = self.index(sender, id)?;
        Some(&mut self.probes[index as usize])
    }

    pub fn remove(&mut self, sender: HostId, id: ProbeId) -> Option<RunningProbe> {
        let index = self.index(sender, id)?;
        let mut probe = self.probes.swap_remove(index as usize);
        for host in probe.job.pair.hosts() {
            self.hosts[host.index()].indices.retain(|own| *own != index);
        }
        let last = self.probes.len() as u32;
        for host in
            (self.probes.get(index as usize).iter()).flat_map(|moved| moved.job.pair.hosts())
        {
            let indices = self.hosts[host.index()].indices.iter_mut();
            indices
                .filter(|own| **own == last)
                .for_each(|own| *own = index);
        }
        for host in probe.job.pair.hosts() {
            let held = |other: &RunningProbe| other.held[usize::from(other.job.pair.to == host)];
            self.hosts[host.index()].busy =
                self.of_host(host).fold(0, |all, other| all | held(other));
        }
        self.bursts[usize::from(probe.lane.0)] -=
            usize::from(probe.job.metric == Metric::Bandwidth);
        self.burst_limits.remove(&probe.id);
        self.uplinks.end(probe.job);
        probe.concurrent_bursts = probe.concurrent_bursts.max(self.burst_count(probe.lane));
        let still_running = self.hosts[sender.index()].indices.len() as u16;
        probe.on_other_rails = probe.on_other_rails.max(still_running);
        Some(probe)
    }

    pub fn iter(&self) -> impl Iterator<Item = &RunningProbe> {
        self.probes.iter()
    }

    fn index(&self, sender: HostId, id: ProbeId) -> Option<u32> {
        let mut indices = self.hosts[sender.index()].indices.iter().copied();
        indices.find(|&index| {
            let probe = &self.probes[index as usize];
            (probe.id, probe.job.pair.from) == (id, sender)
        })
    }

    fn lane(&self, rail: RailId) -> Lane {
        self.lanes.get(rail.index()).copied().unwrap_or(SHARED_LANE)
    }

    fn lanes_needed(&self, job: Job, host: HostId) -> Lanes {
        let lane = self.lane(job.rail);
        let leaves_other_rails_free = match job.purpose {
            // The routine keeps to its budget, and is in no hurry.
            Purpose::Routine | Purpose::SideBySide => false,
            _ => job.metric == Metric::Latency || self.hosts[host.index()].bursts_side_by_side,
        };
        if lane != SHARED_LANE && leaves_other_rails_free {
            1 << lane.0
        } else {
            ALL_LANES
        }
    }

    /// Rails may share switches. So what convicts a path between switches runs alone on all rails.
    fn limited_lane(&self, job: Job) -> Option<Lane> {
        let is_lone_flow = (job.subject, job.metric) == (Subject::Flow, Metric::Bandwidth)
            && job.purpose.concurrent_bursts() == 0;
        (!is_lone_flow && job.purpose != Purpose::LastRetest).then(|| self.lane(job.rail))
    }

    fn bursts_in(&self, lane: Option<Lane>) -> usize {
        lane.map_or_else(
            || self.bursts.iter().sum(),
            |lane| self.bursts[usize::from(lane.0)],
        )
    }

    fn burst_count(&self, lane: Lane) -> u16 {
        u16::try_from(self.bursts_in(Some(lane))).unwrap_or(u16::MAX)
    }
}
