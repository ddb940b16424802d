//! When each host logged in and last sent a message, which the model does not record.

use std::time::Duration;

use crate::model::{Cluster, HostId};
use crate::units::Moment;

/// Agents report every second. A host that is silent for this long may be frozen, and is not probed.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a slow sensor may delay a host's first burst.
const FIRST_READINGS_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Debug)]
pub struct Liveness {
    hosts: Vec<HostLiveness>,
}

#[derive(Clone, Copy, Debug, Default)]
struct HostLiveness {
    logged_in_at: Moment,
    last_message_at: Moment,
    /// The last update of the rails took this host's ports into account.
    ports_are_matched: bool,
}

impl Liveness {
    pub fn new(hosts: usize) -> Self {
        Self {
            hosts: vec![HostLiveness::default(); hosts],
        }
    }

    pub fn record_login(&mut self, host: HostId, now: Moment) {
        self.hosts[host.index()].logged_in_at = now;
    }

    pub fn record_message(&mut self, host: HostId, now: Moment) {
        self.hosts[host.index()].last_message_at = now;
    }

    pub fn record_rail_update(&mut self, cluster: &Cluster) {
        for (liveness, host) in self.hosts.iter_mut().zip(cluster.hosts()) {
            liveness.ports_are_matched = host.facts.is_some();
        }
    }

    /// Whether the host's counters and sensors have shown if it runs a job, and its idle power, or
    /// have timed out. Bursts wait for this.
    pub fn has_first_readings(&self, cluster: &Cluster, host: HostId, now: Moment) -> bool {
        let has_counters = || cluster[host].ports.iter().any(|port| port.load.is_some());
        now.since(self.hosts[host.index()].logged_in_at) > FIRST_READINGS_TIMEOUT
            || (has_counters() && !cluster[host].power.wants_quiet())
    }

    pub fn is_ready_for_bursts(&self, cluster: &Cluster, host: HostId, now: Moment) -> bool {
        cluster[host].is_up()
            && !self.is_silent(host, now)
            && !self.awaits_rail_update(host)
            && self.has_first_readings(cluster, host, now)
            && !cluster.is_too_busy_for_bursts(host)
    }

    pub(super) fn is_silent(&self, host: HostId, now: Moment) -> bool {
        now.since(self.hosts[host.index()].last_message_at) > SILENCE_TIMEOUT
    }

    pub(super) fn has_sent_since(&self, host: HostId, moment: Moment) -> bool {
        self.hosts[host.index()].last_message_at > moment
    }

    pub(super) fn awaits_rail_update(&self, host: HostId) -> bool {
        !self.hosts[host.index()].ports_are_matched
    }
}
