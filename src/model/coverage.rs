//! What a run was asked to test, against what it measured. Exit codes, reports, the screen and
//! the metrics all take their verdict from here.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::load::FullLoad;
use super::settings::Probes;
use super::{
    Cell, Cluster, Gap, HostId, HostState, Metric, Rail, RailId, Sentence, Slot, sentence,
};
use crate::text::{counted, listed};

/// What only the survey knows of its coverage. Recordings store it by field name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunStatus {
    pub stage: RunStage,
    /// Pairs with bad readings that no finding explains.
    pub unexplained_pairs: usize,
    /// `--max-traffic` has left no room for some probe.
    pub hit_traffic_cap: bool,
    /// It has shortened a load, or left no room for it.
    pub has_capped_load: bool,
    /// `--scan-fabric` has not worked, or no longer does.
    pub has_failed_scan: bool,
    /// No source can tell whether any cable of `--plan` is there.
    pub is_plan_unchecked: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStage {
    /// Logins, the first sweep and, in a single check, its retests.
    #[default]
    FirstSweep,
    /// A long run, after its first sweep.
    Monitoring,
    Finished,
    /// Stopped before its end, or its recording is truncated.
    CutShort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunOutcome {
    /// What was asked for was tested, and nothing is wrong.
    Clean,
    Findings,
    /// No finding, and too little was tested to call that healthy.
    NoVerdict,
}

impl RunOutcome {
    pub fn new(has_findings: bool, is_complete: bool) -> Self {
        match (has_findings, is_complete) {
            (true, _) => Self::Findings,
            (false, true) => Self::Clean,
            (false, false) => Self::NoVerdict,
        }
    }
}

/// Why a run is not complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incomplete {
    FirstSweep,
    CutShort,
    /// `--duration` ran out before these hosts had their first probe on each rail.
    HostsNotProbed(Vec<HostId>),
    Unexplained {
        pairs: usize,
    },
    NoRail,
    /// These rails have no bandwidth figure, since jobs kept the bursts away.
    HostsBusy(Vec<RailId>),
    NoFigure(Metric, Vec<RailId>),
    /// A passive run has nothing else to go by.
    NoCounters(Vec<HostId>),
    /// `--load` gave no figure on these rails.
    NoLoad(Vec<RailId>),
    /// It ended early, since no two hosts could go on.
    LoadStopped,
    ScanFailed,
    PlanUnchecked,
    /// Only for `fabtop topology`.
    NoSwitch,
}

impl Incomplete {
    /// For scripts and metric labels, which depend on these names.
    pub fn name(&self) -> &'static str {
        match self {
            Self::FirstSweep => "first_sweep",
            Self::CutShort => "cut_short",
            Self::HostsNotProbed(_) => "hosts_not_probed",
            Self::Unexplained { .. } => "unexplained",
            Self::NoRail => "no_rail",
            Self::HostsBusy(_) => "hosts_busy",
            Self::NoFigure(Metric::Bandwidth, _) => "no_bandwidth",
            Self::NoFigure(Metric::Latency, _) => "no_latency",
            Self::NoCounters(_) => "no_counters",
            Self::NoLoad(_) => "no_load",
            Self::LoadStopped => "load_stopped",
            Self::ScanFailed => "scan_failed",
            Self::PlanUnchecked => "plan_unchecked",
            Self::NoSwitch => "no_switch",
        }
    }

    pub fn describe(&self, cluster: &Cluster) -> Sentence {
        let ports = |rails: &[RailId]| {
            let names = rails.iter().map(|&rail| &cluster[rail].layout.port_name);
            listed(names.unique())
        };
        match self {
            Self::FirstSweep => "the first sweep is not over".into(),
            Self::CutShort => "the run was cut short".into(),
            Self::HostsNotProbed(hosts) => sentence![
                "--duration ran out before ",
                cluster.hosts_named(hosts),
                " could be probed"
            ],
            Self::Unexplained { pairs } => {
                let pairs = counted(*pairs, "pair");
                format!("no finding explains the bad readings of {pairs}").into()
            }
            Self::NoRail if cluster.machines() == 1 => {
                "a lone host has no peer to be probed from; add healthy hosts".into()
            }
            Self::NoRail => "no network joins two of the hosts, so nothing was probed".into(),
            Self::HostsBusy(rails) => sentence![format!(
                "no bandwidth was measured on {}, since the hosts are busy (see --force-load)",
                ports(rails)
            )],
            Self::NoFigure(metric, rails) => {
                let why = rails
                    .iter()
                    .find_map(|&rail| cluster[rail].layout.unprobed.as_ref());
                let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
                format!("no {metric} was measured on {}{why}", ports(rails)).into()
            }
            Self::NoCounters(hosts) => {
                sentence!["no port counters were read on ", cluster.hosts_named(hosts)]
            }
            Self::NoLoad(rails) => {
                let why = cluster.full_load().and_then(|load| load.error.as_ref());
                let why = why.map_or("it takes two idle hosts on a switch", String::as_str);
                let what = format!("--load measured nothing on {}: ", ports(rails));
                sentence![what, Sentence::private(why)]
            }
            Self::LoadStopped => {
                "--load ended early: it was stopped, or its hosts became busy or were lost".into()
            }
            Self::ScanFailed => "--scan-fabric could not read InfiniBand's switches".into(),
            Self::PlanUnchecked => "no source shows any cable of the plan".into(),
            Self::NoSwitch => {
                "no source shows a switch (see --topology, --scan-fabric and lldpd)".into()
            }
        }
    }
}

impl Cluster {
    /// A finding counts also after it has cleared.
    pub fn outcome(&self) -> RunOutcome {
        RunOutcome::new(!self.verdict.findings.is_empty(), self.is_complete())
    }

    pub fn is_complete(&self) -> bool {
        self.why_incomplete().is_empty()
    }

    pub fn why_incomplete(&self) -> Vec<Incomplete> {
        let status = self.verdict.status;
        let mut reasons = Vec::from_iter(match status.stage {
            RunStage::FirstSweep => Some(Incomplete::FirstSweep),
            RunStage::Monitoring => None,
            RunStage::Finished if self.settings.only_wiring => None,
            RunStage::Finished => unless_empty(self.hosts_not_probed(), Incomplete::HostsNotProbed),
            RunStage::CutShort => Some(Incomplete::CutShort),
        });
        let is_only_wiring = self.settings.only_wiring;
        if let (pairs @ 1.., false) = (status.unexplained_pairs, is_only_wiring) {
            reasons.push(Incomplete::Unexplained { pairs });
        }
        // Before the end of a sweep, missing figures are no news.
        if matches!(status.stage, RunStage::Monitoring | RunStage::Finished) {
            reasons.extend(status.has_failed_scan.then_some(Incomplete::ScanFailed));
            reasons.extend(
                status
                    .is_plan_unchecked
                    .then_some(Incomplete::PlanUnchecked),
            );
            if is_only_wiring {
                reasons.extend(
                    self.cabling
                        .switches
                        .is_empty()
                        .then_some(Incomplete::NoSwitch),
                );
            } else {
                reasons.extend(self.missing_figures());
                reasons.extend(unless_empty(self.rails_not_loaded(), Incomplete::NoLoad));
                let is_short = (self.full_load()).is_some_and(|it| it.steps_done < it.plan.steps);
                reasons.extend(
                    (is_short && !status.has_capped_load).then_some(Incomplete::LoadStopped),
                );
            }
        }
        reasons
    }

    /// What every rail must have a figure for: the most that the user's flags allow.
    fn required_metric(&self) -> Option<Metric> {
        match self.settings.probes {
            Probes::All if !self.verdict.status.hit_traffic_cap => Some(Metric::Bandwidth),
            Probes::All | Probes::LatencyOnly => Some(Metric::Latency),
            Probes::Passive => None,
        }
    }

    fn missing_figures(&self) -> Vec<Incomplete> {
        let Some(metric) = self.required_metric() else {
            let is_unread = |&host: &HostId| {
                self[host].is_up() && self[host].ports.iter().all(|port| port.load.is_none())
            };
            let unread = self.host_ids().filter(is_unread).collect();
            return Vec::from_iter(unless_empty(unread, Incomplete::NoCounters));
        };
        if self.rails.is_empty() {
            return vec![Incomplete::NoRail];
        }
        let (busy, others) = self
            .rail_ids()
            .filter(|&rail| !has_figure(&self[rail], metric))
            .partition(|&rail| {
                let has_met_jobs = self[rail].matrix.has_seen(&Gap::Busy);
                metric == Metric::Bandwidth && has_met_jobs && self.progress.has_swept()
            });
        let busy = unless_empty(busy, Incomplete::HostsBusy);
        let others = unless_empty(others, |rails| Incomplete::NoFigure(metric, rails));
        busy.into_iter().chain(others).collect()
    }

    fn rails_not_loaded(&self) -> Vec<RailId> {
        let status = self.verdict.status;
        let has_begun = self.full_load().is_some_and(|load| load.steps_done > 0);
        let is_forbidden = !has_begun && (status.has_capped_load || status.hit_traffic_cap);
        let is_asked = self.settings.load.is_some() && !is_forbidden;
        let loaded = self.full_load().into_iter().flat_map(FullLoad::each_rail);
        let measured = loaded.filter(|(_, load)| {
            let mut capacities = load.hosts.iter().flatten();
            capacities.any(|capacity| capacity.sustained().is_some())
        });
        let measured = measured.map(|(plan, _)| plan.rail).collect_vec();
        (self
            .rail_ids()
            .filter(|rail| is_asked && !measured.contains(rail)))
        .collect()
    }

    /// Hosts that were still logging in at the end, or that an unfinished sweep never came to.
    fn hosts_not_probed(&self) -> Vec<HostId> {
        let pending = self.required_metric();
        let pending = pending.filter(|_| !self.progress.has_swept());
        let is_waiting = |host: HostId| {
            let mut rails = self.rails.iter();
            let is_spared = self.is_too_busy_for_bursts(host);
            let pending = pending.map(|metric| if is_spared { Metric::Latency } else { metric });
            pending.is_some_and(|metric| rails.any(|rail| is_untried(rail, host, metric)))
        };
        let is_left_out = |&host: &HostId| match self[host].state {
            HostState::Connecting => true,
            HostState::Up => is_waiting(host),
            HostState::Down { .. } | HostState::Alias { .. } => false,
        };
        self.host_ids().filter(is_left_out).collect()
    }
}

impl super::Progress {
    /// The first sweep is over, or has no probe to wait for.
    pub fn has_swept(self) -> bool {
        self.sweep > 1 || self.done >= self.total
    }
}

fn slot(cell: &Cell, metric: Metric) -> Slot<()> {
    match metric {
        Metric::Latency => cell.latency.map(drop),
        Metric::Bandwidth => cell.bandwidth.map(drop),
    }
}

fn has_figure(rail: &Rail, metric: Metric) -> bool {
    let mut cells = rail.matrix.iter();
    cells.any(|(_, cell)| cell.has(metric))
}

fn is_untried(rail: &Rail, host: HostId, metric: Metric) -> bool {
    let was_probed = |cell: &Cell| match slot(cell, metric) {
        Slot::Waiting => false,
        Slot::Measured(()) => true,
        // A pair that was skipped, as for a busy peer, says nothing of this host.
        Slot::Missing(gap) => matches!(rail.matrix.gap(gap), Gap::Probe(_)),
    };
    let mut cells = rail.matrix.row(host).iter();
    !rail.layout.attachments(host).is_empty() && !cells.any(|(_, cell)| was_probed(cell))
}

fn unless_empty<T>(items: Vec<T>, reason: impl Fn(Vec<T>) -> Incomplete) -> Option<Incomplete> {
    (!items.is_empty()).then(|| reason(items))
}
