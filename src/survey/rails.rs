//! Updates the rails as hosts come and go, and starts listeners and probes on them.

use std::time::Duration;

use itertools::Itertools;

use super::phases::Phase;
use super::{Mode, Survey, SurveyError, aliases};
use crate::model::settings::Probes;
use crate::model::{Change, Cluster, Host, HostId, HostState, LogTopic, RailId};
use crate::plan::Planner;
use crate::topology::rails;
use crate::units::Moment;
use crate::wire::Command;
use crate::wire::probe::Endpoint;

/// After this long with no change, the rails are chosen without the missing hosts.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
/// While a large cluster logs in, the rails are first chosen after this long, and then this often.
const MAX_FIRST_DELAY: Duration = Duration::from_secs(20);
const MAX_LATER_DELAY: Duration = Duration::from_secs(3);

/// Delays the choice of rails while hosts come and go, without waiting for one that hangs.
#[derive(Debug, Default)]
pub struct RailDebounce {
    /// The times of the first and the latest change that the rails don't reflect yet.
    pending: Option<(Moment, Moment)>,
    has_fired: bool,
}

impl RailDebounce {
    /// A host has come, gone, or changed its ports.
    pub fn record_change(&mut self, now: Moment) {
        self.pending = Some((self.pending.map_or(now, |(first, _)| first), now));
    }

    pub fn is_current(&self) -> bool {
        self.has_fired && self.pending.is_none()
    }

    /// Returns whether to choose the rails now.
    pub fn fire_if_due(&mut self, cluster: &Cluster, now: Moment) -> bool {
        let Some((first, latest)) = self.pending else {
            return false;
        };
        let (quiet_period, max_delay) = if self.has_fired {
            (QUIET_PERIOD / 4, MAX_LATER_DELAY)
        } else {
            (QUIET_PERIOD, MAX_FIRST_DELAY)
        };
        let has_waited = now.since(latest) >= quiet_period || now.since(first) >= max_delay;
        let is_due = if self.has_fired {
            has_waited
        } else {
            // A rail is never dropped, so the first few hosts, perhaps a login node and one more,
            // must not decide the choice.
            let has_enough = || {
                let has_answered = |host: &&Host| host.state != HostState::Connecting;
                let answered = cluster.hosts().iter().filter(has_answered).count();
                let has_half = 2 * answered >= cluster.hosts().len() && !cluster.is_one_machine();
                cluster.hosts_up() > 1 && (has_half || now.since(first) >= max_delay)
            };
            cluster.all_have_answered() || (has_waited && has_enough())
        };
        if is_due {
            self.pending = None;
            self.has_fired = true;
        }
        is_due
    }
}

impl Survey {
    pub(super) fn check_hosts_and_networks(&mut self) -> Result<(), SurveyError> {
        let cluster = &self.cluster;
        // A network that disappears in mid-run is a finding, not a mistake in `--network`.
        let unmatched = rails::unmatched(cluster).filter(|_| !self.has_found_networks);
        self.has_found_networks = unmatched.is_none();
        if !cluster.all_have_answered() {
            return Ok(());
        }
        if cluster.hosts().iter().all(|host| host.facts.is_none()) {
            return Err(SurveyError::no_host(cluster));
        }
        unmatched.map_or(Ok(()), |network| {
            Err(SurveyError::no_such_network(cluster, network))
        })
    }

    pub(super) fn update_rails(&mut self, now: Moment) {
        for change in aliases::merge(&self.cluster) {
            self.apply(change, now);
        }
        let known = self.cluster.rails().len();
        for (rail, layout) in (0..).map(RailId).zip(rails::choose(&self.cluster)) {
            let before = self.cluster.rails().get(rail.index());
            if before.is_none_or(|before| before.layout != layout) {
                self.apply(Change::Rail { rail, layout }, now);
            }
        }
        self.liveness.record_rail_update(&self.cluster);
        if matches!(self.phase, Phase::Connecting) || self.cluster.rails().len() > known {
            self.start_probing(known, now);
        }
        if let Some(planner) = &mut self.planner {
            planner.update_members(&self.cluster);
        }
        for host in self.cluster.host_ids() {
            self.update_busy(host, now);
        }
        self.start_listeners();
        self.timers.schedule_full_scan_soon(now);
    }

    /// Starts on the rails after the first `known`, whose probes and diagnosis continue unchanged.
    fn start_probing(&mut self, known: usize, now: Moment) {
        if !matches!(self.phase, Phase::Probing { .. } | Phase::Finished) {
            self.phase = Phase::Probing { since: now };
        }
        self.update_cabling(now);
        let cluster = &self.cluster;
        let added = cluster.rail_ids().skip(known);
        self.diagnosis.add_rails(cluster);
        if self.mode != Mode::SetupOnly {
            let is_continuous = matches!(self.mode, Mode::Watch(_));
            match &mut self.planner {
                Some(planner) if known > 0 => planner.add_rails(cluster, added.clone()),
                _ => self.planner = Some(Planner::new(cluster, is_continuous, now)),
            }
        }
        let layouts = added.map(|rail| &cluster[rail].layout);
        let choices =
            layouts.map(|layout| format!("chose {}: {}", layout.port_name, layout.reason));
        for choice in choices.collect_vec() {
            self.log(LogTopic::Info, choice.into(), now);
        }
    }

    fn start_listeners(&mut self) {
        let cluster = &self.cluster;
        if cluster.settings().probes == Probes::Passive {
            return;
        }
        let hosts = cluster.host_ids().filter(|&host| cluster[host].is_up());
        let missing = hosts.flat_map(|host| {
            endpoints(cluster, host)
                .filter(move |endpoint| cluster[host].listener(endpoint.address).is_none())
                .map(move |endpoint| (host, endpoint.clone()))
        });
        for (host, endpoint) in missing.collect_vec() {
            self.send(host, Command::Listen(endpoint));
        }
    }
}

/// Where the host's agent must listen, on all rails.
pub(super) fn endpoints(cluster: &Cluster, host: HostId) -> impl Iterator<Item = &Endpoint> {
    (cluster.rails().iter())
        .flat_map(move |rail| rail.layout.attachments(host))
        .map(|attachment| &attachment.endpoint)
        .unique_by(|endpoint| endpoint.address)
}
