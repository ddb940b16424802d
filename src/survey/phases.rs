//! The phases of a run, and the transitions between them.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;

use super::{Lookup, Mode, Survey, SurveyError, rails};
use crate::diagnose;
use crate::model::HostId;
use crate::model::power::MAX_NODE_LAG;
use crate::model::settings::Probes;
use crate::plan::Planner;
use crate::units::Moment;
use crate::wire::Command;

/// A continuous run starts its retests once the first sweep is over, or after this long.
const MAX_RETEST_DELAY: Duration = Duration::from_secs(6);
/// A check stops retesting after this long, or after as long as its sweep took, if that is longer.
const RETEST_TIMEOUT: Duration = Duration::from_secs(120);
/// A passive check lasts this long, so that rising counters show.
const MIN_PASSIVE_TIME: Duration = Duration::from_secs(2);
/// How long a closing run waits for the final counters, and for undecided power and port suspects.
const FINAL_COUNTERS_TIMEOUT: Duration = Duration::from_secs(1);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(6);
/// Enough for the BMC readings that confirm a suspect.
const NODE_CONFIRMING_TIME: Duration = Duration::from_secs(30);
/// How long it waits for reverse DNS and for Slurm.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum Phase {
    /// Hosts are logging in.
    Connecting,
    Probing {
        since: Moment,
    },
    /// The first sweep is over, and its suspects are being retested.
    Retesting {
        since: Moment,
    },
    /// Many hosts send at once, and no other probe runs.
    Loading,
    /// Probing is over, and these hosts have yet to report their final counters.
    Closing {
        since: Moment,
        waiting_for: BTreeSet<HostId>,
    },
    Finished,
    /// Stopped from outside, before its end.
    CutShort,
}

impl Phase {
    pub fn record_final_counters(&mut self, host: HostId) {
        if let Self::Closing { waiting_for, .. } = self {
            waiting_for.remove(&host);
        }
    }
}

impl Survey {
    /// Ends a run that has not finished by itself, and brings its verdict up to date.
    pub fn stop(&mut self, now: Moment) {
        if self.is_finished() {
            return;
        }
        if matches!(self.phase, Phase::Loading) {
            self.end_load(now);
        }
        // A run with no set duration always ends here. It is complete unless retests are open.
        let is_done =
            self.mode == Mode::Watch(None) && self.has_first_sweep() && self.diagnosis.is_settled();
        self.phase = match is_done {
            true => Phase::Finished,
            false => Phase::CutShort,
        };
        self.publish_final_verdict(now);
    }

    pub(super) fn tick(&mut self, now: Moment) {
        if let Some(planner) = &mut self.planner {
            planner.abandon_stalled(&self.cluster, &self.liveness, now);
        }
        self.run_tools(now);
        if self.timers.full_scan_is_due(now) {
            self.full_scan(now);
        }
        if self.timers.verdict_is_due(now) {
            if self.retests_continuously(now) {
                self.start_retests(now);
            }
            self.publish(now);
        }
        self.advance_on_tick(now);
        let hosts = self.timers.next_hosts_to_poll();
        self.dispatch(hosts, now);
    }

    /// The transitions that must not wait for a tick, since a check makes many in a row.
    pub(super) fn advance(&mut self, now: Moment) -> Result<(), SurveyError> {
        if !matches!(self.phase, Phase::Closing { .. })
            && self.rail_debounce.fire_if_due(&self.cluster, now)
        {
            self.check_hosts_and_networks()?;
            self.update_rails(now);
        }
        if self.mode == Mode::Once
            && self.rail_debounce.is_current()
            && self.planner.as_ref().is_some_and(Planner::is_idle)
        {
            match self.phase {
                Phase::Probing { since } if self.may_end_first_sweep(now.since(since)) => {
                    self.phase = Phase::Retesting { since: now };
                    self.full_scan(now);
                    self.retest_or_close(now);
                }
                Phase::Retesting { .. } => self.retest_or_close(now),
                _ => {}
            }
        }
        self.advance_load(now);
        self.apply_decisions(now);
        Ok(())
    }

    /// The transitions that depend on the time.
    fn advance_on_tick(&mut self, now: Moment) {
        match (&self.phase, self.mode) {
            (Phase::Probing { .. }, Mode::SetupOnly) if self.is_ready_for_study(now) => {
                self.finish(now)
            }
            (Phase::Probing { since }, Mode::Watch(Some(duration)))
                if now.since(*since) >= duration =>
            {
                self.close(now)
            }
            (Phase::Probing { since }, Mode::Watch(None))
                if self.is_load_to_come() && self.is_ready_for_load(now.since(*since)) =>
            {
                self.start_load(now);
            }
            (Phase::Retesting { since }, _)
                if now.since(*since) > RETEST_TIMEOUT.max(since.since_start()) =>
            {
                self.load_or_close(now)
            }
            (Phase::Closing { since, waiting_for }, _) => {
                let waited = now.since(*since);
                let has_counters = waiting_for.is_empty() || waited > FINAL_COUNTERS_TIMEOUT;
                let is_asking =
                    self.awaits_slurm || self.lookups.values().contains(&Lookup::Pending);
                let has_names = waited > LOOKUP_TIMEOUT || !is_asking;
                if has_counters
                    && has_names
                    && self.wiring.is_idle(&self.cluster, now)
                    && (waited > self.closing_timeout() || !self.is_undecided(now))
                {
                    self.finish(now);
                }
            }
            _ => {}
        }
    }

    /// BMCs hold up no probe, so their idle readings come last.
    fn closing_timeout(&self) -> Duration {
        let mut hosts = self.cluster.hosts().iter();
        match hosts.any(|host| host.power.node_readings().next().is_some()) {
            true => MAX_NODE_LAG + NODE_CONFIRMING_TIME,
            false => CLOSING_TIMEOUT,
        }
    }

    fn may_end_first_sweep(&self, probing_for: Duration) -> bool {
        let cluster = &self.cluster;
        (cluster.settings().probes != Probes::Passive || probing_for >= MIN_PASSIVE_TIME)
            && cluster.all_have_answered()
    }

    /// A continuous run may never be without retests, so it waits for them only so long.
    fn is_ready_for_load(&self, probing_for: Duration) -> bool {
        self.has_first_sweep()
            && probing_for > MAX_RETEST_DELAY
            && (self.diagnosis.is_settled() || probing_for > RETEST_TIMEOUT)
    }

    pub(super) fn has_first_sweep(&self) -> bool {
        self.planner
            .as_ref()
            .is_some_and(Planner::has_finished_first_sweep)
            && self.cluster.all_have_answered()
    }

    fn retests_continuously(&self, now: Moment) -> bool {
        let (Mode::Watch(_), Phase::Probing { since }) = (self.mode, &self.phase) else {
            return false;
        };
        now.since(*since) >= MAX_RETEST_DELAY
            || self
                .planner
                .as_ref()
                .is_some_and(Planner::has_finished_first_sweep)
    }

    fn is_ready_for_study(&self, now: Moment) -> bool {
        let cluster = &self.cluster;
        let is_ready = |host| {
            // A listener that failed counts too, so that the study doesn't wait for it.
            let listens = rails::endpoints(cluster, host).all(|endpoint| {
                let mut listeners = cluster[host].listeners.iter();
                listeners.any(|(address, _)| *address == endpoint.address)
            });
            !cluster[host].is_up()
                || (listens && self.liveness.has_first_readings(cluster, host, now))
        };
        self.rail_debounce.is_current()
            && cluster.all_have_answered()
            && cluster.host_ids().all(is_ready)
    }

    fn is_undecided(&self, now: Moment) -> bool {
        let cluster = &self.cluster;
        let has_no_reading = |host: HostId| {
            cluster[host].is_up() && !self.liveness.has_first_readings(cluster, host, now)
        };
        cluster.host_ids().any(has_no_reading)
            || diagnose::power::is_undecided(cluster)
            || diagnose::ports::is_undecided(cluster, now)
    }

    fn start_retests(&mut self, now: Moment) {
        self.diagnosis.plan_retests(&self.cluster, now);
        self.enqueue_wanted_jobs();
    }

    fn retest_or_close(&mut self, now: Moment) {
        self.start_retests(now);
        if self.diagnosis.is_settled() {
            // The last retests may have changed the typical figures, and so exposed new suspects.
            self.full_scan(now);
            self.start_retests(now);
        }
        if self.diagnosis.is_settled() {
            self.load_or_close(now);
        } else {
            self.dispatch([], now);
        }
    }

    fn load_or_close(&mut self, now: Moment) {
        if !self.start_load(now) {
            self.close(now);
        }
    }

    pub(super) fn close(&mut self, now: Moment) {
        let cluster = &self.cluster;
        let waiting_for = cluster
            .host_ids()
            .filter(|&host| cluster[host].is_up())
            .collect_vec();
        for &host in &waiting_for {
            self.send(host, Command::SamplePorts);
        }
        self.wiring.scan_once_more();
        self.phase = Phase::Closing {
            since: now,
            waiting_for: waiting_for.into_iter().collect(),
        };
    }

    fn finish(&mut self, now: Moment) {
        self.phase = Phase::Finished;
        self.publish_final_verdict(now);
    }
}
