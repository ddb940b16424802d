//! What the planner must know of each host, packed close.
//!
//! Most of it is copied from the cluster as that changes. A probe joins two hosts from anywhere, and
//! the records of thousands don't fit in the processor's cache, so looking there is mostly waiting.

use std::time::Duration;

use smallvec::SmallVec;

use super::berth::Berth;
use crate::model::{Change, Cluster, Host, HostId, HostState, Layout, RailId};
use crate::units::Moment;

/// Agents speak every second. One that is silent for this long may be frozen, and is left alone.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a slow sensor may hold back a host's first bandwidth probe.
const FIRST_READINGS_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Debug)]
pub struct Liveness {
    hosts: Vec<Attendance>,
    /// By rail, and then by host.
    seats: Vec<Vec<Seat>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Attendance {
    arrived: Moment,
    heard: Moment,
    /// The rails have been chosen with its ports in view.
    seated: bool,
    condition: Condition,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Condition {
    /// Neither this nor `is_down` holds while it logs in.
    pub is_up: bool,
    pub is_down: bool,
    pub is_busy: bool,
    has_readings: bool,
}

/// A host's part in a rail.
#[derive(Debug, PartialEq)]
pub(super) struct Seat {
    pub berths: SmallVec<[Berth; 1]>,
    pub is_unfit: bool,
}

impl Liveness {
    pub fn new(cluster: &Cluster) -> Self {
        let attendance = |host| Attendance {
            condition: Condition::of(host),
            ..Attendance::default()
        };
        Self {
            hosts: cluster.hosts.iter().map(attendance).collect(),
            seats: seats(cluster),
        }
    }

    /// Must be told of every change, once the cluster has taken it.
    pub fn follow(&mut self, cluster: &Cluster, change: &Change) {
        match change {
            Change::Facts { host, .. }
            | Change::Down { host, .. }
            | Change::Alias { host, .. }
            | Change::Listening { host, .. }
            | Change::Ports { host, .. } => {
                self.review_condition(cluster, *host);
                self.review_berths(cluster, *host);
            }
            Change::Power { host, .. } | Change::Busy { host, .. } => {
                self.review_condition(cluster, *host)
            }
            Change::Rail { .. } | Change::Rails(_) => self.seats = seats(cluster),
            Change::Typical { .. }
            | Change::Train { .. }
            | Change::Burst { .. }
            | Change::Missed { .. }
            | Change::Traffic(_)
            | Change::Progress(_)
            | Change::Verdict(_)
            | Change::Log { .. } => {}
        }
    }

    pub fn record_login(&mut self, host: HostId, now: Moment) {
        self.hosts[host.index()].arrived = now;
    }

    pub fn record_message(&mut self, host: HostId, now: Moment) {
        self.hosts[host.index()].heard = now;
    }

    /// The rails have just been chosen.
    pub fn record_rail_update(&mut self, cluster: &Cluster) {
        for (attendance, host) in self.hosts.iter_mut().zip(&cluster.hosts) {
            attendance.seated = host.facts.is_some();
        }
    }

    /// Look before loading: the host's counters and sensors have told whether it runs a job, and
    /// what it draws at rest.
    pub fn has_first_readings(&self, host: HostId, now: Moment) -> bool {
        let attendance = &self.hosts[host.index()];
        attendance.condition.has_readings || now.since(attendance.arrived) > FIRST_READINGS_TIMEOUT
    }

    pub(super) fn is_silent(&self, host: HostId, now: Moment) -> bool {
        now.since(self.hosts[host.index()].heard) > SILENCE_TIMEOUT
    }

    pub(super) fn is_seated(&self, host: HostId) -> bool {
        self.hosts[host.index()].seated
    }

    pub(super) fn condition(&self, host: HostId) -> Condition {
        self.hosts[host.index()].condition
    }

    pub(super) fn seat(&self, rail: RailId, host: HostId) -> &Seat {
        &self.seats[rail.index()][host.index()]
    }

    fn review_condition(&mut self, cluster: &Cluster, host: HostId) {
        self.hosts[host.index()].condition = Condition::of(&cluster[host]);
    }

    fn review_berths(&mut self, cluster: &Cluster, host: HostId) {
        for (seats, rail) in self.seats.iter_mut().zip(&cluster.rails) {
            let berths = seats[host.index()].berths.iter_mut();
            for (berth, attachment) in berths.zip(rail.layout.attachments(host)) {
                berth.review(&cluster[host], attachment);
            }
        }
    }
}

impl Condition {
    fn of(host: &Host) -> Self {
        let is_counted = host.ports.iter().any(|port| port.load.is_some());
        Self {
            is_up: host.is_up(),
            is_down: matches!(host.state, HostState::Down { .. } | HostState::Alias { .. }),
            is_busy: host.busy.is_some(),
            has_readings: is_counted && !host.power.wants_quiet(),
        }
    }
}

fn seats(cluster: &Cluster) -> Vec<Vec<Seat>> {
    let along = |layout: &Layout| {
        let members = layout.members.iter().zip(&cluster.hosts);
        let seats = members.map(|(member, host)| Seat {
            berths: (member.attachments.iter())
                .map(|attachment| Berth::new(host, attachment))
                .collect(),
            is_unfit: member.unfit.is_some(),
        });
        seats.collect()
    };
    let layouts = cluster.rails.iter().map(|rail| &rail.layout);
    layouts.map(along).collect()
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use itertools::Itertools;

    use super::*;
    use crate::model::Direction;
    use crate::sim::{Effect, Fault, Place, Setup, Simulation, Site};
    use crate::survey::Mode;

    #[test]
    fn following_each_change_gives_what_a_fresh_look_would() {
        let site = Site {
            hosts: 6,
            rails: 2,
            ..Site::default()
        };
        let effects = [Effect::Dies, Effect::CableOut, Effect::RunsJob];
        let faults = (1..).zip(effects).map(|(host, effect)| Fault {
            from_second: 4.0,
            until_second: Some(15.0),
            ..Fault::new(Place::Host(host), effect, Direction::Both)
        });
        let setup = Setup::new(site, faults.collect(), 1);
        let mut run = Simulation::new(setup, Mode::Watch(None), SystemTime::UNIX_EPOCH);
        let mut cluster = run.survey().cluster().clone();
        let mut followed = Liveness::new(&cluster);
        let conditions = |liveness: &Liveness| {
            let hosts = liveness.hosts.iter();
            hosts.map(|host| host.condition).collect_vec()
        };
        let mut seen = Vec::new();
        while run.now() < Moment::START + Duration::from_secs(30) {
            let compare = |change, now| {
                cluster.apply(&change, now);
                followed.follow(&cluster, &change);
                let fresh = Liveness::new(&cluster);
                assert_eq!(conditions(&followed), conditions(&fresh), "{change:?}");
                assert_eq!(followed.seats, fresh.seats, "{change:?}");
                seen.extend(conditions(&fresh));
            };
            run.step(compare).unwrap();
        }
        assert!(seen.iter().any(|host| host.is_down) && seen.iter().any(|host| host.is_busy));
    }
}
