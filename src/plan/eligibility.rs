//! Whether the state of a job's two hosts and their ports lets the job run.

use std::net::SocketAddr;

use super::job::{Job, Purpose, Subject};
use super::liveness::Liveness;
use crate::model::{Attachment, Cluster, Gap, Host, HostId, HostState, Metric};
use crate::units::Moment;
use crate::wire::probe::{Endpoint, Failure};

#[derive(Clone, Copy)]
pub struct Eligibility<'a> {
    pub cluster: &'a Cluster,
    pub liveness: &'a Liveness,
    pub now: Moment,
}

/// The two ends of a job that may run.
pub struct Endpoints<'a> {
    pub source: &'a Endpoint,
    pub target: SocketAddr,
    /// The smaller of the two ports' MTUs, if both are known.
    pub mtu: Option<u32>,
}

/// What to do with a job that can't start now.
pub enum Ineligible {
    Wait,
    /// Drop the job, and show the gap, if any, in its cell.
    Skip(Option<Gap>),
}

impl<'a> Eligibility<'a> {
    /// Saves checking each of a host's queued bursts, which all wait for its first readings.
    pub fn may_take_part(self, host: HostId, metric: Metric) -> bool {
        metric == Metric::Latency || !self.cluster[host].is_up() || self.has_first_readings(host)
    }

    pub fn check(self, job: Job) -> Result<Endpoints<'a>, Ineligible> {
        self.check_hosts(job)?;
        let endpoints = self.check_path(job)?;
        if job.metric == Metric::Bandwidth {
            self.check_burst(job)?;
        }
        Ok(endpoints)
    }

    fn check_hosts(self, job: Job) -> Result<(), Ineligible> {
        let hosts = job.pair.hosts();
        let is_gone = |&host: &HostId| match self.cluster[host].state {
            HostState::Down { .. } | HostState::Alias { .. } => true,
            HostState::Connecting | HostState::Up => false,
        };
        if hosts.iter().any(is_gone) {
            return Err(Ineligible::Skip(None));
        }
        let is_ready = |&host: &HostId| {
            !self.liveness.awaits_rail_update(host) && !self.liveness.is_silent(host, self.now)
        };
        if hosts.iter().all(is_ready) {
            Ok(())
        } else if job.purpose == Purpose::FirstSweep {
            // Only the first sweep must be complete.
            Err(Ineligible::Wait)
        } else {
            Err(Ineligible::Skip(None))
        }
    }

    fn check_path(self, job: Job) -> Result<Endpoints<'a>, Ineligible> {
        let layout = &self.cluster[job.rail].layout;
        let members = job.pair.hosts().map(|host| &layout.members[host.index()]);
        if members.iter().any(|member| member.attachments.is_empty()) {
            return Err(Ineligible::Skip(None));
        }
        if let Some(reason) = members.iter().find_map(|member| member.unfit.clone()) {
            return Err(Ineligible::Skip(Some(Gap::Probe(Failure::Error(reason)))));
        }
        let ends = layout.ends(job.pair);
        let (near, far) = ends.ok_or(Ineligible::Skip(Some(Gap::NoCable)))?;
        let (_, near_mtu) = check_port(&self.cluster[job.pair.from], near)?;
        let (target, far_mtu) = check_port(&self.cluster[job.pair.to], far)?;
        Ok(Endpoints {
            source: &near.endpoint,
            target,
            mtu: near_mtu.min(far_mtu),
        })
    }

    fn check_burst(self, job: Job) -> Result<(), Ineligible> {
        let (cluster, hosts) = (self.cluster, job.pair.hosts());
        if !hosts.iter().all(|&host| self.has_first_readings(host)) {
            return Err(Ineligible::Wait);
        }
        if hosts
            .iter()
            .any(|&host| cluster.is_too_busy_for_bursts(host))
        {
            return Err(Ineligible::Skip(Some(Gap::Busy)));
        }
        // TCP would only hang on a path that drops full-size packets.
        if job.subject == Subject::Pair && cluster[job.rail].has_mtu_black_hole(job.pair) {
            return Err(Ineligible::Skip(None));
        }
        Ok(())
    }

    fn has_first_readings(self, host: HostId) -> bool {
        self.liveness
            .has_first_readings(self.cluster, host, self.now)
    }
}

/// Returns the address on which the agent listens, and the port's MTU.
fn check_port(
    host: &Host,
    attachment: &Attachment,
) -> Result<(SocketAddr, Option<u32>), Ineligible> {
    let port = host
        .port(&attachment.port)
        .filter(|port| port.facts.link.up);
    let port = port.ok_or(Ineligible::Skip(Some(Gap::NoCable)))?;
    let address = attachment.endpoint.address;
    match host.listeners.iter().find(|(own, _)| *own == address) {
        None => Err(Ineligible::Wait),
        Some((_, Err(_))) => Err(Ineligible::Skip(None)),
        Some(&(_, Ok(number))) => Ok((SocketAddr::new(address, number), port.facts.mtu)),
    }
}
