//! The course of a run: from choosing the rails to the last verdict.

use std::time::Duration;

use itertools::Itertools;

use super::phase::Phase;
use super::{Mode, Survey, SurveyError, aliases};
use crate::diagnose::{self, Coverage};
use crate::model::settings::Probes;
use crate::model::{Change, HostId, LogTopic, Metric, RailId, Typical, sentence};
use crate::plan::Planner;
use crate::topology::rails;
use crate::units::Moment;
use crate::wire::Command;

/// A long run names suspects once its first sweep is over, or after this long.
const EARLY_VERDICT: Duration = Duration::from_secs(6);
/// A single check stops retesting after this long or, if that is longer, as long as its sweep took.
const LONGEST_RETESTS: Duration = Duration::from_secs(120);
/// Counters need a little time to show that they rise.
const SHORTEST_WATCH: Duration = Duration::from_secs(2);
/// How long the end waits for the last counters, and for sensors and ports to decide a suspect.
const LAST_CALL: Duration = Duration::from_secs(1);
const LONGEST_CLOSING: Duration = Duration::from_secs(6);

impl Survey {
    pub(super) fn tick(&mut self, now: Moment) {
        if let Some(planner) = &mut self.planner {
            planner.abandon_stalled(&self.books.presence, now);
        }
        if self.clock.strikes_stocktaking(now) {
            self.take_stock(now);
        }
        if self.clock.strikes_review(now) {
            if self.is_watching_for_faults(now) {
                self.pursue(now);
            }
            self.publish(now);
        }
        self.keep_time(now);
        let hosts = self.clock.next_visits();
        self.dispatch(hosts, now);
    }

    /// The moves that must not wait for a tick, since a check makes many of them in a row.
    pub(super) fn advance(&mut self, now: Moment) -> Result<(), SurveyError> {
        if !matches!(self.phase, Phase::Closing { .. })
            && self.muster.call(&self.books.cluster, now)
        {
            self.check_prospects()?;
            self.lay_rails(now);
        }
        if self.mode == Mode::Once
            && self.muster.is_current()
            && self.planner.as_ref().is_some_and(Planner::is_idle)
        {
            match self.phase {
                Phase::Probing { since } if self.has_swept(now.since(since)) => {
                    self.phase = Phase::Retesting { since: now };
                    self.take_stock(now);
                    self.retest_or_close(now);
                }
                Phase::Retesting { .. } => self.retest_or_close(now),
                _ => {}
            }
        }
        self.carry_out_orders(now);
        Ok(())
    }

    /// The moves that time brings.
    fn keep_time(&mut self, now: Moment) {
        match (&self.phase, self.mode) {
            (Phase::Probing { .. }, Mode::Attend) if self.is_ready_for_study(now) => {
                self.finish(now)
            }
            (Phase::Probing { since }, Mode::Watch(Some(duration)))
                if now.since(*since) >= duration =>
            {
                self.close(now)
            }
            (Phase::Retesting { since }, _)
                if now.since(*since) > LONGEST_RETESTS.max(since.since_start()) =>
            {
                self.close(now)
            }
            (Phase::Closing { since, awaited }, _) => {
                let waited = now.since(*since);
                let has_counters = awaited.is_empty() || waited > LAST_CALL;
                if has_counters && (waited > LONGEST_CLOSING || !self.is_undecided(now)) {
                    self.finish(now);
                }
            }
            _ => {}
        }
    }

    fn has_swept(&self, probing_for: Duration) -> bool {
        let cluster = &self.books.cluster;
        (cluster.settings.probes != Probes::Passive || probing_for >= SHORTEST_WATCH)
            && cluster.all_are_in()
    }

    pub(super) fn take_stock(&mut self, now: Moment) {
        let coverage = match (&self.phase, &self.planner) {
            (Phase::Gathering, _) => Coverage::None,
            (_, Some(planner)) if planner.has_hit_traffic_cap() => Coverage::Capped,
            _ => Coverage::Growing,
        };
        self.diagnosis
            .take_stock(&self.books.cluster, coverage, now);
        let Some(planner) = &self.planner else {
            return;
        };
        for rail in self.books.cluster.rail_ids() {
            let typical = Typical {
                latency_period: planner.period(&self.books.cluster, Metric::Latency),
                bandwidth_period: planner.period(&self.books.cluster, Metric::Bandwidth),
                ..self.diagnosis.typical(rail)
            };
            if typical != self.books.cluster[rail].typical {
                self.books.change(Change::Typical { rail, typical }, now);
            }
        }
    }

    pub(super) fn publish(&mut self, now: Moment) {
        let (mut verdict, log) = self.diagnosis.conclude(&self.books.cluster, now);
        self.fill_in(&mut verdict.status);
        verdict
            .notes
            .extend(self.remarks.notes(&self.books.cluster));
        verdict.notes.extend(aliases::notes(&self.books.cluster));
        for (topic, text) in log {
            self.books.log(topic, text, now);
        }
        if verdict != self.books.cluster.verdict {
            self.books.change(Change::Verdict(verdict), now);
        }
        let progress = self
            .planner
            .as_ref()
            .map(|planner| planner.progress(&self.books.cluster));
        if let Some(progress) = progress.filter(|progress| *progress != self.books.cluster.progress)
        {
            self.books.change(Change::Progress(progress), now);
        }
    }

    fn check_prospects(&mut self) -> Result<(), SurveyError> {
        let cluster = &self.books.cluster;
        // Once a network was there, its going away is a finding and no mistake in the flags.
        let unmatched = rails::unmatched(cluster).filter(|_| !self.has_found_networks);
        self.has_found_networks = unmatched.is_none();
        if !cluster.all_are_in() {
            return Ok(());
        }
        if cluster.hosts.iter().all(|host| host.facts.is_none()) {
            return Err(SurveyError::no_host(cluster));
        }
        unmatched.map_or(Ok(()), |network| {
            Err(SurveyError::no_such_network(cluster, network))
        })
    }

    fn lay_rails(&mut self, now: Moment) {
        for change in aliases::merge(&self.books.cluster) {
            self.books.change(change, now);
        }
        let known = self.books.cluster.rails.len();
        for (rail, layout) in (0..).map(RailId).zip(rails::choose(&self.books.cluster)) {
            let before = self.books.cluster.rails.get(rail.index());
            if before.is_none_or(|before| before.layout != layout) {
                self.books.change(Change::Rail { rail, layout }, now);
            }
        }
        self.books.presence.seat_arrivals(&self.books.cluster);
        if matches!(self.phase, Phase::Gathering) || self.books.cluster.rails.len() > known {
            self.start_probing(known, now);
        }
        for host in self.books.cluster.host_ids() {
            self.update_busy(host, now);
        }
        self.have_agents_listen();
        self.clock.hasten_stocktaking(now);
    }

    /// Takes up the rails after the first `known`, whose probes and diagnosis go on as they were.
    fn start_probing(&mut self, known: usize, now: Moment) {
        let cluster = &self.books.cluster;
        if !matches!(self.phase, Phase::Probing { .. } | Phase::Finished) {
            self.phase = Phase::Probing { since: now };
        }
        let added = cluster.rail_ids().skip(known);
        self.diagnosis.add_rails(cluster);
        if self.mode != Mode::Attend {
            let lasting = matches!(self.mode, Mode::Watch(_));
            match &mut self.planner {
                Some(planner) if known > 0 => planner.add_rails(cluster, added.clone()),
                _ => self.planner = Some(Planner::new(cluster, lasting, now)),
            }
        }
        let layouts = added.map(|rail| &cluster[rail].layout);
        let choices = layouts
            .map(|layout| sentence![format!("chose {}: {}", layout.port_name, layout.reason)]);
        for choice in choices.collect_vec() {
            self.books.log(LogTopic::Info, choice, now);
        }
    }

    fn have_agents_listen(&mut self) {
        let cluster = &self.books.cluster;
        if cluster.settings.probes == Probes::Passive {
            return;
        }
        let deaf = cluster
            .host_ids()
            .filter(|&host| cluster[host].is_up())
            .flat_map(|host| {
                let attachments = cluster
                    .rails
                    .iter()
                    .flat_map(move |rail| rail.layout.attachments(host));
                let endpoints = attachments
                    .map(|attachment| &attachment.endpoint)
                    .unique_by(|endpoint| endpoint.address);
                let unheard = endpoints
                    .filter(move |endpoint| cluster[host].listener(endpoint.address).is_none());
                unheard.map(move |endpoint| (host, endpoint.clone()))
            });
        for (host, endpoint) in deaf.collect_vec() {
            self.books.send(host, Command::Listen(endpoint));
        }
    }

    fn is_watching_for_faults(&self, now: Moment) -> bool {
        let (Mode::Watch(_), Phase::Probing { since }) = (self.mode, &self.phase) else {
            return false;
        };
        now.since(*since) >= EARLY_VERDICT || self.planner.as_ref().is_some_and(Planner::has_opened)
    }

    fn is_ready_for_study(&self, now: Moment) -> bool {
        let cluster = &self.books.cluster;
        let is_ready = |host| {
            let mut attachments = cluster
                .rails
                .iter()
                .flat_map(|rail| rail.layout.attachments(host));
            let listens = attachments.all(|attachment| {
                cluster[host]
                    .listeners
                    .iter()
                    .any(|(address, _)| *address == attachment.endpoint.address)
            });
            !cluster[host].is_up() || (listens && self.books.presence.has_looked(host, now))
        };
        self.muster.is_current() && cluster.all_are_in() && cluster.host_ids().all(is_ready)
    }

    fn is_undecided(&self, now: Moment) -> bool {
        let cluster = &self.books.cluster;
        let has_no_reading =
            |host: HostId| cluster[host].is_up() && !self.books.presence.has_looked(host, now);
        cluster.host_ids().any(has_no_reading)
            || diagnose::power::is_undecided(cluster)
            || diagnose::ports::is_undecided(cluster, now)
    }

    fn pursue(&mut self, now: Moment) {
        self.diagnosis.pursue(&self.books.cluster, now);
        self.pass_on_wanted_jobs();
    }

    fn retest_or_close(&mut self, now: Moment) {
        self.pursue(now);
        if self.diagnosis.is_settled() {
            // The last retests may have moved the norms, and so raise new suspects.
            self.take_stock(now);
            self.pursue(now);
        }
        if self.diagnosis.is_settled() {
            self.close(now);
        } else {
            self.dispatch([], now);
        }
    }

    fn close(&mut self, now: Moment) {
        let cluster = &self.books.cluster;
        let awaited = cluster
            .host_ids()
            .filter(|&host| cluster[host].is_up())
            .collect_vec();
        for &host in &awaited {
            self.books.send(host, Command::SamplePorts);
        }
        self.phase = Phase::Closing {
            since: now,
            awaited: awaited.into_iter().collect(),
        };
    }

    fn finish(&mut self, now: Moment) {
        self.phase = Phase::Finished;
        self.wind_up(now);
    }
}
