//! Grades cells, and blocks of cells by their worst.
//!
//! A pair that a finding covers is held to the finding's own threshold. Any other pair is allowed
//! what the diagnosis would dismiss after a retest: scatter, stray loss and concurrent load.

use std::time::Duration;

use super::faults::{Faults, HostFault};
use super::measure::Expected;
use super::{Grade, Measure, Scale, Severity, State};
use crate::model::expect::{self, LinkSpeed};
use crate::model::{
    Cell, Cluster, Direction, HostId, HostState, Kind, Latency, Metric, Pair, Rail, RailId, Slot,
    TypicalRate, Wiring,
};
use crate::units::{Moment, Share, median};

/// The age at which a figure is stale: the plan should have probed the pair twice more since.
pub fn stale_after(rail: &Rail, metric: Metric) -> Option<Duration> {
    let period = match metric {
        Metric::Latency => rail.typical.latency_period,
        Metric::Bandwidth => rail.typical.bandwidth_period,
    };
    (!period.is_zero()).then(|| period.saturating_mul(3).max(Duration::from_secs(15)))
}

/// One pair on one rail, without the cost of a [`Grader`].
pub fn of_pair(
    cluster: &Cluster,
    now: Moment,
    measure: Measure,
    rail: RailId,
    pair: Pair,
) -> Grade {
    let rules = Rules::new(cluster, now, measure, rail);
    let [from, to] = pair.hosts().map(|host| rules.end(cluster, host));
    let cell = cluster[rail].matrix.get(pair).copied().unwrap_or_default();
    rules.grade(cluster, [&from, &to], pair, &cell)
}

/// The pair that stands for a block of pairs, or for one pair on several rails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorstCell {
    pub grade: Grade,
    pub pair: Pair,
    /// `None` if there is nothing to say of the pair on any rail.
    pub rail: Option<RailId>,
}

impl WorstCell {
    #[inline]
    pub fn keep_worse(&mut self, other: Self) {
        if other.grade.is_worse_than(self.grade) {
            *self = other;
        }
    }
}

/// The receivers of a map, in blocks.
#[derive(Clone, Debug)]
pub struct Columns {
    by_host: Vec<Option<u16>>,
    /// For each block, the receivers that may stand for its untried pairs, the best first.
    candidates: Vec<[HostId; 3]>,
}

/// Grades one measure. It looks up once what a million cells would otherwise each look up.
#[derive(Clone, Debug)]
pub struct Grader {
    rails: Vec<RailGrader>,
    /// By host: why it can't be probed on one of the rails.
    offline: Vec<Option<(State, Option<RailId>)>>,
}

impl Grader {
    /// For one rail or, with none, for the worst of all.
    pub fn new(cluster: &Cluster, now: Moment, measure: Measure, only: Option<RailId>) -> Self {
        let shown = (cluster.rail_ids()).filter(|&rail| only.is_none_or(|only| only == rail));
        let rules = shown.map(|rail| Rules::new(cluster, now, measure, rail));
        let rails = Vec::from_iter(rules.map(|rules| RailGrader::new(cluster, rules)));
        let offline = |host: HostId| {
            let on_rail =
                |rail: &RailGrader| Some((rail.ends[host.index()].offline?, Some(rail.rules.rail)));
            let worst = rails.iter().filter_map(on_rail).max();
            worst.or(is_down(cluster, host).then_some((State::HostDown, None)))
        };
        Self {
            offline: cluster.host_ids().map(offline).collect(),
            rails,
        }
    }

    /// One pair, on its worst rail.
    pub fn pair(&self, cluster: &Cluster, pair: Pair) -> WorstCell {
        let mut worst = self.untried(pair);
        for (grader, rail) in self.rails(cluster) {
            if let Some(cell) = rail.matrix.get(pair) {
                worst.keep_worse(grader.grade(cluster, rail, pair, cell));
            }
        }
        worst
    }

    /// Visits up to `most` of a sender's cells on each rail, evenly spread, and counts them.
    #[inline]
    pub fn visit_row(
        &self,
        cluster: &Cluster,
        from: HostId,
        most: usize,
        mut visit: impl FnMut(WorstCell),
    ) -> usize {
        let mut visited = 0;
        for (grader, rail) in self.rails(cluster) {
            let row = rail.matrix.row(from);
            let stride = row.len().div_ceil(most).max(1);
            for (to, cell) in row.sample(from.index() % stride, stride) {
                visit(grader.grade(cluster, rail, Pair::new(from, to), cell));
            }
            visited += row.len() / stride;
        }
        visited
    }

    /// No block may be empty.
    pub fn columns<'a>(&self, blocks: impl Iterator<Item = &'a [HostId]>) -> Columns {
        let mut columns = Columns {
            by_host: vec![None; self.offline.len()],
            candidates: Vec::new(),
        };
        for (column, hosts) in (0..).zip(blocks) {
            for host in hosts {
                columns.by_host[host.index()] = Some(column);
            }
            let candidates = [self.worst_host(hosts), hosts[0], hosts[hosts.len() - 1]];
            columns.candidates.push(candidates);
        }
        columns
    }

    /// The worst cell from `senders` to each column, and how many cells that took.
    pub fn row_of_blocks(
        &self,
        cluster: &Cluster,
        senders: &[HostId],
        columns: &Columns,
    ) -> (Vec<WorstCell>, usize) {
        let from = self.worst_host(senders);
        let untried = |candidates: &[HostId; 3]| {
            let to = candidates.iter().find(|&&to| to != from);
            self.untried(Pair::new(from, *to.unwrap_or(&from)))
        };
        let mut row = Vec::from_iter(columns.candidates.iter().map(untried));
        let mut cells = 0;
        for &from in senders {
            cells += self.visit_row(cluster, from, usize::MAX, |cell| {
                if let Some(column) = columns.by_host[cell.pair.to.index()] {
                    row[usize::from(column)].keep_worse(cell);
                }
            });
        }
        (row, cells)
    }

    /// A host that is offline, or else the first.
    fn worst_host(&self, hosts: &[HostId]) -> HostId {
        let worst = (hosts.iter().rev()).max_by_key(|host| self.offline[host.index()]);
        *worst.expect("a block has hosts")
    }

    fn untried(&self, pair: Pair) -> WorstCell {
        let [from, to] = pair.hosts().map(|host| self.offline[host.index()]);
        let (state, rail) = match from.max(to) {
            _ if pair.from == pair.to => (State::SameHost, None),
            offline => offline.unwrap_or((State::NotMeasured, None)),
        };
        WorstCell {
            grade: Grade::State(state),
            pair,
            rail,
        }
    }

    /// A seek in a replay may have removed rails since the grader was made.
    fn rails<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = (&RailGrader, &'a Rail)> {
        let graders = self.rails.iter();
        graders.filter_map(|grader| Some((grader, cluster.rails.get(grader.rules.rail.index())?)))
    }
}

#[derive(Clone, Debug)]
struct RailGrader {
    rules: Rules,
    /// By host.
    ends: Vec<End>,
    /// By host: it has no fault, and the speed of most hosts.
    is_ordinary: Vec<bool>,
    /// For a pair of two such hosts.
    ordinary_scale: Option<Scale>,
}

impl RailGrader {
    fn new(cluster: &Cluster, rules: Rules) -> Self {
        let ends = Vec::from_iter(cluster.host_ids().map(|host| rules.end(cluster, host)));
        let speed = median(ends.iter().map(|end| &end.speed))
            .copied()
            .unwrap_or_default();
        let is_ordinary =
            |end: &End| end.speed == speed && end.offline.is_none() && end.faults.is_empty();
        // A baseline, or a finding on the whole rail, gives each pair a scale of its own.
        let has_one_scale =
            rules.measure != Measure::LatencyChange && rules.faults.rail_wide.is_empty();
        Self {
            ordinary_scale: Scale::of(cluster, rules.rail, rules.measure, speed)
                .filter(|_| has_one_scale),
            is_ordinary: ends.iter().map(is_ordinary).collect(),
            ends,
            rules,
        }
    }

    #[inline(always)]
    fn grade(&self, cluster: &Cluster, rail: &Rail, pair: Pair, cell: &Cell) -> WorstCell {
        let grade = match self.if_normal(cluster, rail, pair, cell) {
            Some(severity) => Grade::Figure(severity),
            None => {
                let ends = pair.hosts().map(|host| &self.ends[host.index()]);
                self.rules.grade(cluster, ends, pair, cell)
            }
        };
        WorstCell {
            grade,
            pair,
            rail: Some(self.rules.rail),
        }
    }

    /// A shortcut for nearly all cells: a fresh and normal figure between two ordinary hosts.
    #[inline(always)]
    fn if_normal(
        &self,
        cluster: &Cluster,
        rail: &Rail,
        pair: Pair,
        cell: &Cell,
    ) -> Option<Severity> {
        let Rules {
            measure,
            fresh_since,
            ..
        } = self.rules;
        let is_plain = match measure.metric() {
            Metric::Latency => {
                let latency = cell.latency.measured()?;
                latency.at() >= fresh_since
                    && latency.largest_packet().is_none()
                    && !lost_more_than_stray(latency)
            }
            Metric::Bandwidth => {
                let bandwidth = cell.bandwidth.measured()?;
                bandwidth.at() >= fresh_since && !bandwidth.cpu_bound
            }
        };
        if !(is_plain && self.is_ordinary[pair.from.index()] && self.is_ordinary[pair.to.index()]) {
            return None;
        }
        let figure = measure.figure(cluster, rail, pair, cell)?;
        Some(self.ordinary_scale?.severity(figure)).filter(|severity| severity.is_normal())
    }
}

/// One host's end of a rail.
#[derive(Clone, Debug)]
struct End {
    speed: LinkSpeed,
    offline: Option<State>,
    faults: Vec<HostFault>,
}

/// What grading takes for one measure on one rail.
#[derive(Clone, Debug)]
struct Rules {
    rail: RailId,
    measure: Measure,
    fresh_since: Moment,
    faults: Faults,
}

impl Rules {
    fn new(cluster: &Cluster, now: Moment, measure: Measure, rail: RailId) -> Self {
        let oldest = stale_after(&cluster[rail], measure.metric()).unwrap_or(Duration::MAX);
        Self {
            rail,
            measure,
            fresh_since: Moment::START + now.since_start().saturating_sub(oldest),
            faults: Faults::new(cluster, rail),
        }
    }

    fn end(&self, cluster: &Cluster, host: HostId) -> End {
        let faults = self.faults.by_host.get(&host).cloned().unwrap_or_default();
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
            speed: match self.measure {
                Measure::Rate => LinkSpeed::of_host(cluster, self.rail, host),
                _ => LinkSpeed::default(),
            },
            offline,
            faults,
        }
    }

    fn grade(&self, cluster: &Cluster, [from, to]: [&End; 2], pair: Pair, cell: &Cell) -> Grade {
        if let Some(state) = from.offline.max(to.offline) {
            return Grade::State(state);
        }
        let metric = self.measure.metric();
        let sending = (from.faults.iter()).filter(|fault| fault.covers(Direction::Out, pair.to));
        let receiving = (to.faults.iter()).filter(|fault| fault.covers(Direction::In, pair.from));
        let located = sending.chain(receiving).map(|fault| fault.kind);
        let reading = Reading {
            cluster,
            rules: self,
            pair,
            cell,
            speed: from.speed.slower(to.speed),
            findings: located.clone().chain(self.faults.rail_wide.iter().copied()),
        };
        match reading.grade() {
            grade @ Grade::State(State::NotMeasured | State::NotConnected) => grade,
            grade if grade.is_fault() => grade,
            // One reading need not show a fault that comes and goes, or that only a port reports.
            grade => (located.filter_map(|kind| state_of(kind, metric)).max())
                .map_or(grade, Grade::State),
        }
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
    fn grade(&self) -> Grade {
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
                let gap = self.cluster[rail].matrix.gap(*gap);
                return Grade::State(State::of_gap(self.cluster, rail, self.pair, gap));
            }
            _ => return Grade::State(State::NotMeasured),
        };
        if at < self.rules.fresh_since && !(grade.is_fault() && self.is_confirmed()) {
            return Grade::State(State::Stale);
        }
        grade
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
        let (transport, tolerance) = (rail.layout.transport, cluster.settings.tolerance);
        let Some(scale) = Scale::new(measure, self.expected(), transport, tolerance) else {
            return Grade::Figure(Severity::EXPECTED);
        };
        if self.is_confirmed() {
            return Grade::Figure(scale.severity(figure));
        }
        let severity = scale.unconfirmed_severity(figure);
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
        if self.has(Kind::LinkDegraded) {
            expected.rate = expected.rate.max(rail.typical.commonest_rate());
        }
        // The typical rate follows a whole rail that slows down, which is no repair.
        if self.has(Kind::SlowFabric)
            && let Some(&typical @ TypicalRate { rate, peak, .. }) =
                rail.typical.rate(self.speed.line_rate)
            && (rate.0 as f64) < expect::lowest_rate(peak.0 as f64, settings.tolerance)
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

/// How a finding marks its pairs on the map of `metric`, where their figures look normal.
fn state_of(kind: Kind, metric: Metric) -> Option<State> {
    match (kind, metric) {
        (Kind::Loss, Metric::Latency) => Some(State::Loss),
        (Kind::Mtu, Metric::Latency) => Some(State::Mtu),
        (Kind::Flap | Kind::LinkErrors, Metric::Latency)
        | (Kind::LinkDegraded | Kind::LinkDown, Metric::Bandwidth) => Some(State::PortFault),
        _ => None,
    }
}

#[inline]
fn lost_more_than_stray(train: &Latency) -> bool {
    train.delivery.lost.max(train.long_delivery.lost) > expect::STRAY_PINGS
}

fn is_down(cluster: &Cluster, host: HostId) -> bool {
    matches!(cluster[host].state, HostState::Down { .. })
}
