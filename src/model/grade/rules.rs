//! The rules by which one cell is graded.
//!
//! A pair that a finding covers is held to the finding's own threshold. Any other pair is allowed
//! what the diagnosis would dismiss after a retest: scatter, stray loss and concurrent load.
//! A reading from before a finding came or cleared gives way to the finding, if the two disagree.

use std::time::Duration;

use super::faults::{Faults, HostFault, covering};
use super::measure::Expected;
use super::{Grade, Measure, Scale, Severity, State};
use crate::model::expect::{self, LinkSpeed};
use crate::model::{
    Cell, Cluster, HostId, HostState, Kind, Latency, Matrix, Metric, Pair, Rail, RailId, Slot,
    TypicalRate, Wiring,
};
use crate::units::{Moment, Share};

/// The age at which a figure is stale: the plan should have probed the pair twice more since.
pub fn stale_after(rail: &Rail, metric: Metric) -> Option<Duration> {
    let period = match metric {
        Metric::Latency => rail.typical.latency_period,
        Metric::Bandwidth => rail.typical.bandwidth_period,
    };
    (!period.is_zero()).then(|| period.saturating_mul(3).max(Duration::from_secs(15)))
}

/// One pair on one rail, without the cost of a `Grader`.
pub fn of_pair(
    cluster: &Cluster,
    now: Moment,
    measure: Measure,
    rail: RailId,
    pair: Pair,
) -> Grade {
    let rules = Rules::new(cluster, now, measure, rail);
    let [from, to] = pair.hosts().map(|host| rules.end(cluster, host));
    let cell = measure.matrix(cluster, rail).and_then(|it| it.get(pair));
    rules.grade(
        cluster,
        [&from, &to],
        pair,
        &cell.copied().unwrap_or_default(),
    )
}

/// One host's end of a rail.
#[derive(Clone, Debug)]
pub(super) struct End {
    pub speed: LinkSpeed,
    pub offline: Option<State>,
    pub faults: Vec<HostFault>,
}

/// What grading takes for one measure on one rail.
#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub rail: RailId,
    pub measure: Measure,
    pub fresh_since: Moment,
    pub faults: Faults,
    cleared: Faults,
}

impl Rules {
    pub fn new(cluster: &Cluster, now: Moment, measure: Measure, rail: RailId) -> Self {
        // A load's figures are its result, and no later probe is due to replace them.
        let oldest =
            stale_after(&cluster[rail], measure.metric()).filter(|_| !measure.is_under_load());
        let fresh_since =
            Moment::START + (now.since_start()).saturating_sub(oldest.unwrap_or(Duration::MAX));
        Self {
            rail,
            measure,
            fresh_since,
            faults: Faults::active(cluster, rail, measure),
            cleared: Faults::cleared(cluster, rail, fresh_since),
        }
    }

    pub fn end(&self, cluster: &Cluster, host: HostId) -> End {
        let faults = self.faults.of(host).to_vec();
        let has = |kind| faults.iter().any(|fault| fault.kind == kind);
        let layout = &cluster[self.rail].layout;
        // With direct wiring, a port that is down cuts off one peer and not the host.
        let has_no_link = || {
            let is_down = |name| cluster[host].port(name).is_some_and(|it| !it.facts.link.up);
            layout.wiring == Wiring::Switched && layout.ports(host).all(is_down)
        };
        let offline = if is_down(cluster, host) {
            Some(State::HostDown)
        } else if has(Kind::LinkDown) && has_no_link() {
            Some(State::LinkDown)
        } else {
            has(Kind::LinkMissing).then_some(State::LinkMissing)
        };
        End {
            // The look-up is slow on thousands of hosts, and only rates depend on the speed.
            speed: match self.measure.is_rate() {
                true => LinkSpeed::of_host(cluster, self.rail, host),
                false => LinkSpeed::default(),
            },
            offline,
            faults,
        }
    }

    pub fn grade(
        &self,
        cluster: &Cluster,
        [from, to]: [&End; 2],
        pair: Pair,
        cell: &Cell,
    ) -> Grade {
        if let Some(state) = from.offline.max(to.offline) {
            return Grade::State(state);
        }
        let located = covering([&from.faults, &to.faults], pair);
        let rail_wide = self.faults.rail_wide.iter().map(|&(kind, _)| kind);
        let reading = Reading {
            cluster,
            rules: self,
            pair,
            cell,
            speed: from.speed.slower(to.speed),
            findings: located.clone().map(|fault| fault.kind).chain(rail_wide),
        };
        let (at, grade) = reading.grade();
        let is_bad = grade.is_fault() || grade == Grade::State(State::SlowUnderLoad);
        let grade = match grade {
            Grade::State(State::NotConnected) => return grade,
            _ if is_bad && !reading.is_confirmed() && self.has_cleared(pair, at) => {
                Grade::State(State::Stale)
            }
            _ if grade.is_fault() => return grade,
            _ => grade,
        };
        let mark = |fault: &HostFault| match self.mark(fault)? {
            State::Affected if at.is_some_and(|at| at >= fault.changed) => None,
            State::Affected => (grade != Grade::State(State::Busy)).then_some(State::Affected),
            // One reading need not show a fault that comes and goes, or that only a port reports.
            state => (grade != Grade::State(State::NotMeasured)).then_some(state),
        };
        let met_by_all_flows = located.filter(|fault| !fault.spares_some_flows);
        met_by_all_flows
            .filter_map(mark)
            .max()
            .map_or(grade, Grade::State)
    }

    /// How a finding marks its pairs on this map, where their figures don't show it.
    pub fn mark(&self, fault: &HostFault) -> Option<State> {
        use Kind::*;
        let state = match (fault.kind, self.measure, self.measure.metric()) {
            _ if self.measure.is_under_load() => return None,
            (Loss, _, Metric::Latency) => State::Loss,
            (Mtu, _, Metric::Latency) => State::Mtu,
            (Flap | LinkErrors, _, Metric::Latency)
            | (LinkDegraded | LinkDown, _, Metric::Bandwidth) => State::PortFault,
            (Latency, Measure::P50, _)
            | (SlowHost | SlowLink | SlowUplink | Blocked, Measure::Rate, _) => State::Affected,
            _ => return None,
        };
        Some(state)
    }

    /// A finding that covered the pair has cleared since this reading.
    fn has_cleared(&self, pair: Pair, reading: Option<Moment>) -> bool {
        let located = covering(pair.hosts().map(|host| self.cleared.of(host)), pair);
        let rail_wide = self.cleared.rail_wide.iter().map(|&(_, cleared)| cleared);
        let latest = located.map(|fault| fault.changed).chain(rail_wide).max();
        reading.is_some() && reading < latest
    }
}

/// One cell, with the kinds of the findings that cover its pair.
struct Reading<'a, Kinds> {
    cluster: &'a Cluster,
    rules: &'a Rules,
    pair: Pair,
    cell: &'a Cell,
    speed: LinkSpeed,
    findings: Kinds,
}

impl<Kinds: Iterator<Item = Kind> + Clone> Reading<'_, Kinds> {
    /// With the time of the probe, if there was one.
    fn grade(&self) -> (Option<Moment>, Grade) {
        let Rules { rail, measure, .. } = *self.rules;
        let latency = self.cell.latency.measured();
        let has_small_mtu = latency.is_some_and(|latency| latency.largest_packet().is_some());
        let (at, grade) = match (measure.metric(), &self.cell.latency, &self.cell.bandwidth) {
            (Metric::Bandwidth, _, Slot::Measured(burst)) if burst.cpu_bound => {
                (burst.at(), Grade::State(State::CpuBound))
            }
            (Metric::Bandwidth, _, Slot::Measured(burst)) => {
                (burst.at(), self.grade_figure(burst.concurrent_bursts > 0))
            }
            (_, Slot::Measured(train), _) if has_small_mtu => {
                (train.at(), Grade::State(State::Mtu))
            }
            (Metric::Latency, Slot::Measured(train), _) => (train.at(), self.grade_train(train)),
            // No burst is sent where small packets fail, so their failure stands for both.
            (Metric::Bandwidth, _, Slot::Missing(gap)) | (_, Slot::Missing(gap), _) => {
                let matrix = measure.matrix(self.cluster, rail);
                let state =
                    |it: &Matrix| State::of_gap(self.cluster, rail, self.pair, it.gap(*gap));
                let state = match matrix.map_or(State::NotMeasured, state) {
                    // A probe that fails with an error goes by the name that its finding has.
                    State::Failed if self.has(Kind::Blocked) => State::Blocked,
                    State::Failed if self.has(Kind::Mtu) => State::Mtu,
                    state => state,
                };
                return (Some(gap.at()), Grade::State(state));
            }
            _ => return (None, Grade::State(State::NotMeasured)),
        };
        if at < self.rules.fresh_since && !(grade.is_fault() && self.is_confirmed()) {
            return (Some(at), Grade::State(State::Stale));
        }
        (Some(at), grade)
    }

    fn grade_train(&self, train: &Latency) -> Grade {
        let is_lossy = (train.loss()).is_some_and(|loss| expect::is_lossier(loss, Share(0.0)))
            && (self.has(Kind::Loss) || (lost_more_than_stray(train) && !self.has_busy_end()));
        match (self.rules.measure, is_lossy) {
            (Measure::Loss, false) => match self.grade_figure(false) {
                Grade::Figure(severity) if severity.is_normal() => Grade::Figure(severity),
                Grade::State(State::NotMeasured) => Grade::State(State::NotMeasured),
                _ => Grade::Figure(Severity::LIMIT),
            },
            (Measure::Loss, true) => self.grade_figure(false),
            (_, true) => Grade::State(State::Loss),
            (_, false) => self.grade_figure(train.under_load),
        }
    }

    fn grade_figure(&self, ran_beside_bursts: bool) -> Grade {
        let (cluster, measure) = (self.cluster, self.rules.measure);
        let rail = &cluster[self.rules.rail];
        let Some(figure) = measure.figure(cluster, rail, self.pair, self.cell) else {
            return Grade::State(State::NotMeasured);
        };
        let tolerance = match self.has(Kind::SlowHost) {
            true => cluster.tolerance(self.rules.rail),
            false => cluster.settings.pair_tolerance(),
        };
        let transport = rail.layout.transport;
        let Some(scale) = Scale::new(measure, self.expected(), transport, tolerance) else {
            return Grade::Figure(Severity::EXPECTED);
        };
        if self.is_confirmed() {
            return Grade::Figure(scale.severity(figure));
        }
        let severity = scale.unconfirmed_severity(figure);
        // Full queues and shared uplinks are what a load is expected to show.
        if !severity.is_normal() && measure.is_under_load() {
            return Grade::Figure(Severity::LIMIT);
        }
        if !severity.is_normal() && (ran_beside_bursts || self.has_busy_end()) {
            return Grade::State(State::SlowUnderLoad);
        }
        Grade::Figure(severity)
    }

    /// What the pair's peers read, unless a finding holds it to more.
    fn expected(&self) -> Expected {
        let settings = &self.cluster.settings;
        let rail = &self.cluster[self.rules.rail];
        let mut expected = Expected::new(rail, self.speed);
        let of_same_hops = rail.typical.round_trip_by_reach.of(rail, self.pair);
        expected.round_trip = of_same_hops.or(expected.round_trip);
        if self.has(Kind::LinkDegraded) {
            expected.rate = expected.rate.max(rail.typical.commonest_rate());
        }
        // The typical rate follows a whole rail that slows down, which is no repair.
        if self.has(Kind::SlowFabric)
            && let Some(&typical @ TypicalRate { rate, peak, .. }) =
                rail.typical.rate(self.speed.line_rate)
            && (rate.0 as f64) < expect::lowest_rate(peak.0 as f64, settings.pair_tolerance())
        {
            let earlier = TypicalRate {
                rate: peak,
                ..typical
            };
            expected.rate = Some(self.speed.expected_rate(&earlier, rail.layout.transport));
        }
        let baseline = || settings.baseline.as_ref()?.get(&rail.layout, self.pair);
        if self.rules.measure == Measure::LatencyChange {
            expected.round_trip = baseline().and_then(|before| before.p50);
        } else if let Some(before) = self.has(Kind::Regression).then(baseline).flatten() {
            expected.rate = expected.rate.max(before.rate);
            expected.round_trip = expected.round_trip.into_iter().chain(before.p50).min();
        }
        expected
    }

    /// A finding accounts for a bad figure here. Every kind of fault can slow a burst.
    fn is_confirmed(&self) -> bool {
        let is_of_rates = |kind| {
            use Kind::{LinkDegraded, SlowFabric, SlowHost, SlowLink, SlowUplink};
            [LinkDegraded, SlowFabric, SlowUplink, SlowHost, SlowLink].contains(&kind)
        };
        let of_rate = self.rules.measure.metric() == Metric::Bandwidth;
        (self.findings.clone()).any(|kind| of_rate || !is_of_rates(kind))
    }

    fn has(&self, kind: Kind) -> bool {
        self.findings.clone().any(|own| own == kind)
    }

    fn has_busy_end(&self) -> bool {
        self.cluster.busy_ends(self.pair).next().is_some()
    }
}

#[inline]
pub(super) fn lost_more_than_stray(train: &Latency) -> bool {
    train.delivery.lost.max(train.long_delivery.lost) > expect::STRAY_PINGS
}

pub(super) fn is_down(cluster: &Cluster, host: HostId) -> bool {
    matches!(cluster[host].state, HostState::Down { .. })
}
