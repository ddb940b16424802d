//! Whether the state of its two hosts lets a job run.

use std::net::SocketAddr;

use super::berth::{Berth, Readiness};
use super::job::{Job, Purpose};
use super::liveness::Liveness;
use crate::model::{Cluster, Gap, HostId, Metric};
use crate::units::Moment;
use crate::wire::probe::{Endpoint, Failure};

/// The facts that a decision rests on.
#[derive(Clone, Copy)]
pub struct Eligibility<'a> {
    pub cluster: &'a Cluster,
    pub liveness: &'a Liveness,
    pub now: Moment,
}

/// The way that is open to a job.
pub struct Endpoints<'a> {
    pub source: &'a Endpoint,
    pub target: SocketAddr,
    /// The smaller of the two ports', if both are known.
    pub mtu: Option<u32>,
}

/// Why a job doesn't start now.
#[derive(Clone, Debug, PartialEq)]
pub enum Ineligible {
    Wait,
    /// Give it up and, if there is a gap, show that in its cell.
    Skip(Option<Gap>),
}

impl<'a> Eligibility<'a> {
    /// Spares asking for each of the host's bursts, while all of them wait for its first readings.
    pub fn may_take_part(self, host: HostId, metric: Metric) -> bool {
        metric == Metric::Latency
            || !self.liveness.condition(host).is_up
            || self.liveness.has_first_readings(host, self.now)
    }

    pub fn check(self, job: Job) -> Result<Endpoints<'a>, Ineligible> {
        let Self { liveness, now, .. } = self;
        let hosts = job.pair.hosts();
        if hosts.iter().any(|&host| liveness.condition(host).is_down) {
            return Err(Ineligible::Skip(None));
        }
        let is_absent = |&host: &HostId| !liveness.is_seated(host) || liveness.is_silent(host, now);
        if hosts.iter().any(is_absent) {
            // Only the opening must be complete.
            let waits = job.purpose == Purpose::Opening;
            return Err(if waits {
                Ineligible::Wait
            } else {
                Ineligible::Skip(None)
            });
        }
        let endpoints = self.check_path(job)?;
        if job.metric == Metric::Bandwidth {
            if !hosts
                .iter()
                .all(|&host| liveness.has_first_readings(host, now))
            {
                return Err(Ineligible::Wait);
            }
            self.check_load(job)?;
        }
        Ok(endpoints)
    }

    fn check_path(self, job: Job) -> Result<Endpoints<'a>, Ineligible> {
        let layout = &self.cluster[job.rail].layout;
        let hosts = job.pair.hosts();
        let seats = hosts.map(|host| self.liveness.seat(job.rail, host));
        if seats.iter().any(|seat| seat.berths.is_empty()) {
            return Err(Ineligible::Skip(None));
        }
        if seats.iter().any(|seat| seat.is_unfit) {
            let unfit = |host: &HostId| layout.members[host.index()].unfit.clone();
            let failure = hosts.iter().find_map(unfit).map(Failure::Error);
            return Err(Ineligible::Skip(failure.map(Gap::Probe)));
        }
        let berths = seats.map(|seat| &seat.berths[..]);
        let (near, far) = (layout.wiring.join(berths, |berth| berth.subnet))
            .ok_or(Ineligible::Skip(Some(Gap::NoCable)))?;
        clear_berth(near)?;
        Ok(Endpoints {
            source: &near.endpoint,
            target: clear_berth(far)?,
            mtu: near.mtu.min(far.mtu),
        })
    }

    fn check_load(self, job: Job) -> Result<(), Ineligible> {
        let is_busy = |&host: &HostId| self.liveness.condition(host).is_busy;
        if job.pair.hosts().iter().any(is_busy) && !self.cluster.settings.force_load {
            return Err(Ineligible::Skip(Some(Gap::Busy)));
        }
        // TCP would only hang on a path that drops full-size packets.
        if self.cluster[job.rail].is_narrow(job.pair) {
            return Err(Ineligible::Skip(None));
        }
        Ok(())
    }
}

/// Tells where its agent listens.
fn clear_berth(berth: &Berth) -> Result<SocketAddr, Ineligible> {
    match berth.readiness {
        Readiness::NoLink => Err(Ineligible::Skip(Some(Gap::NoCable))),
        Readiness::Pending => Err(Ineligible::Wait),
        Readiness::CannotListen => Err(Ineligible::Skip(None)),
        Readiness::Listening { port } => Ok(SocketAddr::new(berth.endpoint.address, port)),
    }
}
