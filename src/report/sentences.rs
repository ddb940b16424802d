//! The sentences that the text and HTML reports share.

use std::time::Duration;

use itertools::Itertools;

use super::topology::summary::totals;
use super::{Report, host_errors};
use crate::model::differences::Difference;
use crate::model::settings::{Origin, Probes};
use crate::model::summary::{PowerTotal, RailSummary, wasted_power, yearly_waste};
use crate::model::{Cluster, Culprit, Finding, HostId, RunOutcome, Topic, TrackedFinding};
use crate::text::{counted, listed};

pub const WHAT_A_RAIL_IS: &str = "A rail is one network, with one port of each host on it.";

/// A run this long is taken for a burn-in, in which the time of a finding matters.
pub const LONG_RUN: Duration = Duration::from_secs(15);

impl Report<'_> {
    /// A headline, and the line under it.
    pub(super) fn verdict(self, rails: &[RailSummary]) -> (RunOutcome, String, String) {
        let outcome = self.cluster.outcome();
        let (headline, detail) = match outcome {
            RunOutcome::Clean if self.is_of_wiring() => {
                ("No findings".into(), Some(totals(self.cluster.cabling())))
            }
            RunOutcome::Clean => ("No findings".into(), Some(self.probed(rails))),
            RunOutcome::Findings => (
                counted(self.findings().len(), "finding"),
                Some(self.culprits()),
            ),
            RunOutcome::NoVerdict => ("No verdict".into(), None),
        };
        let simulated = self
            .is_simulated()
            .then(|| "all figures are simulated".into());
        let parts = [detail, self.waste(), self.why_incomplete(), simulated];
        (outcome, headline, parts.into_iter().flatten().join("; "))
    }

    /// `None` for a complete run.
    pub fn why_incomplete(self) -> Option<String> {
        let reasons = self.cluster.why_incomplete();
        let mut sentences = reasons.iter().map(|reason| reason.describe(self.cluster));
        (!reasons.is_empty()).then(|| sentences.join("; "))
    }

    fn probed(self, rails: &[RailSummary]) -> String {
        let hosts = counted(self.cluster.hosts_up(), "host");
        match rails.iter().map(|rail| rail.probed).sum() {
            0 if self.cluster.settings().probes == Probes::Passive => {
                format!("the ports of {hosts} were read, and no pair was probed")
            }
            0 => "no pair was probed".into(),
            pairs => format!("{} of {hosts} probed", counted(pairs, "pair")),
        }
    }

    /// `slow_uplink leaf2 ↔ spine3, slow_host n3, loss n[7-8] (cleared)`
    fn culprits(self) -> String {
        let alike = |a: &TrackedFinding, b: &TrackedFinding| a.finding.kind == b.finding.kind;
        let mut kinds = self.findings().chunk_by(alike).map(|group| {
            let kind = group[0].finding.kind;
            let rail_of = |seen: &TrackedFinding| {
                let rail = seen
                    .finding
                    .rail
                    .filter(|_| seen.finding.culprit == Culprit::Rail)?;
                Some(&self.cluster.rails().get(rail.index())?.layout.port_name)
            };
            let names = match group.iter().map(rail_of).collect::<Option<Vec<_>>>() {
                Some(rails) => format!("on {}", listed(rails.into_iter().unique())),
                None => self.blamed(group),
            };
            let is_over = !group.iter().any(TrackedFinding::is_active);
            format!("{kind} {names}{}", if is_over { " (cleared)" } else { "" })
        });
        kinds.join(", ")
    }

    /// `n[7-8] and leaf2 ↔ spine3`
    fn blamed(self, findings: &[TrackedFinding]) -> String {
        let findings = findings.iter().map(|seen| &seen.finding);
        let hosts = findings.clone().flat_map(Finding::blamed_hosts);
        let hosts = hosts.copied().sorted().dedup().collect_vec();
        let hosts = (!hosts.is_empty()).then(|| self.cluster.names(&hosts));
        let others = findings.flat_map(Finding::blamed_cables_or_switches);
        listed(
            hosts
                .into_iter()
                .chain(others.map(|name| name.to_string()).unique()),
        )
    }

    /// `n3: eth1 tso: off, where 7 peers have on`
    pub(super) fn differences(self) -> Vec<String> {
        let line =
            |it: &Difference| format!("{}: {}", self.cluster.names(&it.hosts), it.describe());
        self.cluster.differences().iter().map(line).collect()
    }

    /// With a baseline, never empty.
    pub(super) fn change_lines(self) -> Vec<String> {
        match self.changes().as_deref() {
            None => Vec::new(),
            Some([]) => vec!["nothing".to_owned()],
            Some(changes) => changes.iter().map(ToString::to_string).collect(),
        }
    }

    /// `n3: drained (bad NIC)`, for the wanted hosts that are drained or down in Slurm.
    pub(super) fn slurm_states(self, is_wanted: impl Fn(HostId) -> bool) -> Vec<String> {
        let states = (self.cluster).hosts_by(|host| {
            self.cluster[host]
                .slurm
                .as_ref()
                .filter(|_| is_wanted(host))
        });
        states
            .map(|(state, hosts)| format!("{}: {state}", self.cluster.names(&hosts)))
            .collect()
    }

    /// When a finding stood and how often it came, unless the run was too short for that to matter.
    pub(super) fn history(self, seen: &TrackedFinding) -> Option<String> {
        if seen.is_active() && seen.count == 1 && self.now.since_start() < LONG_RUN {
            return None;
        }
        let times = match seen.count {
            1 => "once, from".into(),
            count => format!("{count} times, between"),
        };
        let joint = if seen.count == 1 { "to" } else { "and" };
        let end = match seen.cleared {
            Some(cleared) => format!("{}; now cleared", self.time(cleared)),
            None => "the end".into(),
        };
        Some(format!(
            "{times} {} {joint} {end}",
            self.time(seen.first_seen)
        ))
    }

    /// `3.6 s`, `12h 3s`
    pub(super) fn length(self) -> String {
        let span = self.now.since_start();
        match span.as_secs() {
            ..100 => format!("{:.1} s", span.as_secs_f64()),
            seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
        }
    }

    /// The hosts' names, with a warning where they are not real ones.
    pub(super) fn subject(self) -> String {
        let names = self.cluster.names(&self.cluster.host_ids().collect_vec());
        match self.cluster.settings().origin {
            Origin::Remote => names,
            Origin::Local => format!("{names} (all on this machine)"),
            Origin::Simulated => format!("{names} (simulated)"),
        }
    }

    /// What all hosts draw, what the idle ones draw, and what they waste.
    pub(super) fn power_totals(self) -> Vec<String> {
        let described = |totals: Vec<PowerTotal>| {
            let mut totals = totals.into_iter().map(|total| self.power_total(total));
            Some(totals.join(", ")).filter(|text| !text.is_empty())
        };
        let all = described(PowerTotal::of_all(self.cluster));
        let idle = described(PowerTotal::of_idle(self.cluster)).map(|it| format!("at idle: {it}"));
        itertools::chain!(all, idle, self.waste()).collect()
    }

    /// `2.1 kW on 15 hosts (cpu+dram)`
    pub(super) fn power_total(
        self,
        PowerTotal {
            scope,
            hosts,
            watts,
        }: PowerTotal,
    ) -> String {
        let place = match self.cluster.settings().origin {
            Origin::Local => "this machine".into(),
            Origin::Remote | Origin::Simulated => counted(hosts, "host"),
        };
        format!("{watts} on {place} ({scope})")
    }

    /// `700 W wasted: 6,140 kWh a year if always idle`
    fn waste(self) -> Option<String> {
        let watts = wasted_power(self.cluster)?;
        Some(format!(
            "{watts} wasted: {}",
            yearly_waste(self.cluster, watts)
        ))
    }

    /// Why hosts that are up have no watts or only a part, unless what was not tested says so.
    pub(super) fn power_gaps(self) -> Vec<String> {
        let gaps = self.cluster.hosts_by(|host| {
            let host = &self.cluster[host];
            let note = host_errors::power_note(host).filter(|_| host.is_up())?;
            Some((host.power.watts().map_or("unknown", |_| "partial"), note))
        });
        let untested = &self.cluster.verdict().not_tested;
        let is_listed = untested
            .iter()
            .any(|note| note.topic == Topic::MissingWatts);
        let gaps = gaps.filter(|_| !is_listed);
        gaps.map(|((state, note), hosts)| {
            format!("{state} on {}: {note}", self.cluster.names(&hosts))
        })
        .collect()
    }
}

/// `238 pairs measured, 2 blocked`
pub fn coverage(summary: &RailSummary) -> String {
    if summary.measured == 0 && summary.unmeasured.is_empty() {
        return "no pair was probed".into();
    }
    let measured = format!("{} measured", counted(summary.measured, "pair"));
    let rest = (summary.unmeasured.iter()).map(|(state, count)| format!("{count} {state}"));
    std::iter::once(measured).chain(rest).join(", ")
}

/// `191 Mb/s`, or one for each speed of host.
pub fn rates(summary: &RailSummary) -> Option<String> {
    let mut rates = summary.rates.iter().map(ToString::to_string).unique();
    let rates = rates.join(" or ");
    match summary.cpu_bound {
        _ if rates.is_empty() => None,
        true => Some(format!("at least {rates} (CPU-bound)")),
        false => Some(rates),
    }
}

/// The rails, grouped by their transport and the reason why they were chosen.
pub fn by_reason<'a>(cluster: &Cluster, rails: &'a [RailSummary]) -> Vec<Vec<&'a RailSummary>> {
    let groups = rails.iter().into_group_map_by(|summary| {
        let layout = &cluster[summary.rail].layout;
        (layout.transport, &layout.reason)
    });
    let groups = groups.into_values();
    groups.sorted_by_key(|group| group[0].rail).collect()
}
