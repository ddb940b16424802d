//! Whether the state of its two hosts lets a job run.

use std::time::Duration;

use super::job::{Job, Purpose};
use crate::cluster::{Attachment, Cluster, Gap, HostState, Metric};
use crate::inventory::HostId;
use crate::units::Moment;
use crate::wire::probe::Failure;

/// Agents speak every second. One that is silent for this long may be frozen, and is left alone.
const SILENCE: Duration = Duration::from_secs(3);
/// How long a slow sensor may hold back a host's first bandwidth probe.
const LONGEST_LOOK: Duration = Duration::from_secs(12);

/// Why a job doesn't start now.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Wait,
    /// Give it up and, if there is a gap, show that in its cell.
    Skip(Option<Gap>),
}

/// When each host was heard from.
#[derive(Debug)]
pub struct Presence {
    hosts: Vec<Attendance>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Attendance {
    arrived: Moment,
    heard: Moment,
    /// The rails have been chosen with its ports in view.
    seated: bool,
}

impl Presence {
    pub fn new(hosts: usize) -> Self {
        Self {
            hosts: vec![Attendance::default(); hosts],
        }
    }

    pub fn arrive(&mut self, host: HostId, now: Moment) {
        self.hosts[host.index()].arrived = now;
    }

    pub fn hear(&mut self, host: HostId, now: Moment) {
        self.hosts[host.index()].heard = now;
    }

    pub fn seat(&mut self, cluster: &Cluster) {
        for (attendance, host) in self.hosts.iter_mut().zip(&cluster.hosts) {
            attendance.seated = host.facts.is_some();
        }
    }

    pub fn is_silent(&self, host: HostId, now: Moment) -> bool {
        now.since(self.hosts[host.index()].heard) > SILENCE
    }

    /// Look before loading: the host's counters and sensors have told whether it runs a job, and
    /// what it draws at rest.
    pub fn has_looked(&self, cluster: &Cluster, host: HostId, now: Moment) -> bool {
        let known = &cluster[host];
        let counted = || known.ports.iter().any(|port| port.load.is_some());
        let overdue = now.since(self.hosts[host.index()].arrived) > LONGEST_LOOK;
        overdue || (!known.power.wants_quiet() && counted())
    }

    pub fn clear(&self, cluster: &Cluster, job: Job, now: Moment) -> Result<(), Hold> {
        let hosts = job.pair.hosts();
        let is_down = |host: &HostId| matches!(cluster[*host].state, HostState::Down { .. });
        if hosts.iter().any(is_down) {
            return Err(Hold::Skip(None));
        }
        let is_absent =
            |&host: &HostId| !self.hosts[host.index()].seated || self.is_silent(host, now);
        if hosts.iter().any(is_absent) {
            // Only the opening must be complete.
            let waits = job.purpose == Purpose::Opening;
            return Err(if waits { Hold::Wait } else { Hold::Skip(None) });
        }
        clear_path(cluster, job)?;
        if job.metric == Metric::Bandwidth {
            if !hosts
                .iter()
                .all(|&host| self.has_looked(cluster, host, now))
            {
                return Err(Hold::Wait);
            }
            clear_load(cluster, job)?;
        }
        Ok(())
    }
}

fn clear_path(cluster: &Cluster, job: Job) -> Result<(), Hold> {
    let layout = &cluster[job.rail].layout;
    let members = job.pair.hosts().map(|host| &layout.members[host.index()]);
    if members.iter().any(|member| member.attachments.is_empty()) {
        return Err(Hold::Skip(None));
    }
    if let Some(reason) = members.iter().find_map(|member| member.unfit.clone()) {
        return Err(Hold::Skip(Some(Gap::Probe(Failure::Error(reason)))));
    }
    let (near, far) = layout
        .ends(job.pair)
        .ok_or(Hold::Skip(Some(Gap::NoCable)))?;
    clear_port(cluster, job.pair.from, near)?;
    clear_port(cluster, job.pair.to, far)
}

fn clear_port(cluster: &Cluster, host: HostId, attachment: &Attachment) -> Result<(), Hold> {
    let host = &cluster[host];
    if !host
        .port(&attachment.port)
        .is_some_and(|port| port.facts.link.up)
    {
        return Err(Hold::Skip(Some(Gap::NoCable)));
    }
    let mut listeners = host.listeners.iter();
    match listeners.find(|(address, _)| *address == attachment.endpoint.address) {
        None => Err(Hold::Wait),
        Some((_, Err(_))) => Err(Hold::Skip(None)),
        Some((_, Ok(_))) => Ok(()),
    }
}

fn clear_load(cluster: &Cluster, job: Job) -> Result<(), Hold> {
    let is_busy = job
        .pair
        .hosts()
        .iter()
        .any(|&host| cluster[host].busy.is_some());
    if is_busy && !cluster.settings.force_load {
        return Err(Hold::Skip(Some(Gap::Busy)));
    }
    // TCP would only hang on a path that drops full-size packets.
    let cell = cluster[job.rail].matrix.get(job.pair);
    let latency = cell.and_then(|cell| cell.latency.measured());
    if latency.is_some_and(|latency| latency.largest_packet().is_some()) {
        return Err(Hold::Skip(None));
    }
    Ok(())
}
