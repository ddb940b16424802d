//! Whether the state of its two hosts lets a job run.

use std::net::SocketAddr;

use super::berth::{Berth, Readiness};
use super::job::{Job, Purpose};
use super::presence::Presence;
use crate::model::{Cluster, Gap, HostId, Metric};
use crate::units::Moment;
use crate::wire::probe::{Endpoint, Failure};

/// The facts that a decision rests on.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub cluster: &'a Cluster,
    pub presence: &'a Presence,
    pub now: Moment,
}

/// The way that is open to a job.
pub struct Passage<'a> {
    pub source: &'a Endpoint,
    pub target: SocketAddr,
    /// The smaller of the two ports', if both are known.
    pub mtu: Option<u32>,
}

/// Why a job doesn't start now.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Wait,
    /// Give it up and, if there is a gap, show that in its cell.
    Skip(Option<Gap>),
}

impl<'a> Situation<'a> {
    /// Spares asking for each of the host's bursts, while all of them wait for its first readings.
    pub fn may_take_part(self, host: HostId, metric: Metric) -> bool {
        metric == Metric::Latency
            || !self.presence.condition(host).is_up
            || self.presence.has_looked(host, self.now)
    }

    pub fn clear(self, job: Job) -> Result<Passage<'a>, Hold> {
        let Self { presence, now, .. } = self;
        let hosts = job.pair.hosts();
        if hosts.iter().any(|&host| presence.condition(host).is_down) {
            return Err(Hold::Skip(None));
        }
        let is_absent = |&host: &HostId| !presence.is_seated(host) || presence.is_silent(host, now);
        if hosts.iter().any(is_absent) {
            // Only the opening must be complete.
            let waits = job.purpose == Purpose::Opening;
            return Err(if waits { Hold::Wait } else { Hold::Skip(None) });
        }
        let passage = self.clear_path(job)?;
        if job.metric == Metric::Bandwidth {
            if !hosts.iter().all(|&host| presence.has_looked(host, now)) {
                return Err(Hold::Wait);
            }
            self.clear_load(job)?;
        }
        Ok(passage)
    }

    fn clear_path(self, job: Job) -> Result<Passage<'a>, Hold> {
        let layout = &self.cluster[job.rail].layout;
        let hosts = job.pair.hosts();
        let seats = hosts.map(|host| self.presence.seat(job.rail, host));
        if seats.iter().any(|seat| seat.berths.is_empty()) {
            return Err(Hold::Skip(None));
        }
        if seats.iter().any(|seat| seat.is_unfit) {
            let unfit = |host: &HostId| layout.members[host.index()].unfit.clone();
            let failure = hosts.iter().find_map(unfit).map(Failure::Error);
            return Err(Hold::Skip(failure.map(Gap::Probe)));
        }
        let berths = seats.map(|seat| &seat.berths[..]);
        let (near, far) = (layout.wiring.join(berths, |berth| berth.subnet))
            .ok_or(Hold::Skip(Some(Gap::NoCable)))?;
        clear_berth(near)?;
        Ok(Passage {
            source: &near.endpoint,
            target: clear_berth(far)?,
            mtu: near.mtu.min(far.mtu),
        })
    }

    fn clear_load(self, job: Job) -> Result<(), Hold> {
        let is_busy = |&host: &HostId| self.presence.condition(host).is_busy;
        if job.pair.hosts().iter().any(is_busy) && !self.cluster.settings.force_load {
            return Err(Hold::Skip(Some(Gap::Busy)));
        }
        // TCP would only hang on a path that drops full-size packets.
        if self.cluster[job.rail].is_narrow(job.pair) {
            return Err(Hold::Skip(None));
        }
        Ok(())
    }
}

/// Tells where its agent listens.
fn clear_berth(berth: &Berth) -> Result<SocketAddr, Hold> {
    match berth.readiness {
        Readiness::NoLink => Err(Hold::Skip(Some(Gap::NoCable))),
        Readiness::Pending => Err(Hold::Wait),
        Readiness::CannotListen => Err(Hold::Skip(None)),
        Readiness::Listening { port } => Ok(SocketAddr::new(berth.endpoint.address, port)),
    }
}
