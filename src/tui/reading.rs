//! What one cell of a heatmap says: a strain, or why there is none.

use std::time::Duration;

use ratatui::style::Color;

use super::measure::Measure;
use super::theme::Theme;
use crate::model::{Cell, Cluster, Gap, HostId, HostState, Metric, Pair, Rail, RailId, Slot};
use crate::units::{BitsPerSec, Moment};
use crate::wire::probe::Failure;

/// In the order in which they win a block, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Reading {
    Quiet(Mark),
    Strain(f32),
    Loud(Mark),
}

/// What stands in a cell that is off the scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Diagonal,
    Waiting,
    NotConnected,
    Stale,
    Down,
    Busy,
    CpuBound,
    Failed,
    Blocked,
}

impl Mark {
    pub const ALL: [Self; 9] = [
        Self::Diagonal,
        Self::Waiting,
        Self::NotConnected,
        Self::Stale,
        Self::Down,
        Self::Busy,
        Self::CpuBound,
        Self::Failed,
        Self::Blocked,
    ];

    pub fn glyph(self) -> char {
        match self {
            Self::Diagonal => '╲',
            Self::Waiting => '·',
            Self::NotConnected => '-',
            Self::Stale | Self::Down => '~',
            Self::Busy => 'b',
            Self::CpuBound => 'c',
            Self::Failed => '!',
            Self::Blocked => '×',
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Diagonal => "itself",
            Self::Waiting => "waiting",
            Self::NotConnected => "not connected",
            Self::Stale => "stale",
            Self::Down => "host down",
            Self::Busy => "busy",
            Self::CpuBound => "CPU-bound",
            Self::Failed => "failed",
            Self::Blocked => "blocked",
        }
    }

    pub fn color(self, theme: &Theme) -> Color {
        match self {
            Self::Diagonal => theme.border,
            Self::Waiting | Self::NotConnected | Self::Stale => theme.faint,
            Self::Busy | Self::CpuBound => theme.good,
            Self::Failed => theme.warning,
            Self::Down | Self::Blocked => theme.bad,
        }
    }
}

impl From<Mark> for Reading {
    fn from(mark: Mark) -> Self {
        match mark {
            Mark::Failed | Mark::Blocked => Self::Loud(mark),
            _ => Self::Quiet(mark),
        }
    }
}

impl From<&Gap> for Mark {
    fn from(gap: &Gap) -> Self {
        match gap {
            Gap::Busy => Self::Busy,
            Gap::NoCable | Gap::Probe(Failure::NoRoute) => Self::NotConnected,
            Gap::Probe(Failure::Blocked(_)) => Self::Blocked,
            Gap::Probe(Failure::Error(_) | Failure::OverLimit) => Self::Failed,
        }
    }
}

/// A reading, and where it was taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spot {
    pub reading: Reading,
    pub pair: Pair,
    /// None if the pair has not been tried.
    pub rail: Option<RailId>,
}

impl Spot {
    #[inline]
    pub fn keep_worse(&mut self, other: Self) {
        if other.reading > self.reading {
            *self = other;
        }
    }
}

/// What a pair should reach: the stated rate of its slower end, or else what its like reach.
pub fn expected_rate(cluster: &Cluster, rail: RailId, pair: Pair) -> Option<BitsPerSec> {
    let [from, to] = pair.hosts().map(|host| End::new(cluster, rail, host));
    from.slower(to).expected
}

/// The age at which a figure is stale: the plan should have come back to it twice over.
#[inline]
pub fn shelf_life(rail: &Rail, metric: Metric) -> Option<Duration> {
    let period = match metric {
        Metric::Latency => rail.typical.latency_period,
        Metric::Bandwidth => rail.typical.bandwidth_period,
    };
    (!period.is_zero()).then(|| period.saturating_mul(3).max(Duration::from_secs(15)))
}

/// One host's end of a rail.
#[derive(Clone, Copy, Debug)]
struct End {
    line_rate: BitsPerSec,
    expected: Option<BitsPerSec>,
}

impl End {
    fn new(cluster: &Cluster, rail: RailId, host: HostId) -> Self {
        let line_rate = cluster.line_rate(rail, host);
        let stated = cluster.stated_rate(host);
        Self {
            line_rate: line_rate.unwrap_or(BitsPerSec(u64::MAX)),
            expected: stated.or_else(|| Some(cluster[rail].typical.rate(line_rate)?.rate)),
        }
    }

    #[inline]
    fn slower(self, other: Self) -> Self {
        std::cmp::min_by_key(self, other, |end| end.line_rate)
    }
}

/// Reads cells. It looks up once what a million cells would otherwise each look up.
#[derive(Clone, Debug)]
pub struct Gauge {
    measure: Measure,
    down: Vec<bool>,
    rails: Vec<RailGauge>,
}

#[derive(Clone, Debug)]
struct RailGauge {
    id: RailId,
    fresh_since: Moment,
    /// By host; empty where the measure has no use for them.
    ends: Vec<End>,
}

impl Gauge {
    /// For one rail or, with none, for the worst of all.
    pub fn new(cluster: &Cluster, now: Moment, measure: Measure, only: Option<RailId>) -> Self {
        let gauge_rail = |id: RailId| {
            let life = shelf_life(&cluster[id], measure.metric()).unwrap_or(Duration::MAX);
            let hosts = cluster.host_ids().filter(|_| measure == Measure::Rate);
            RailGauge {
                id,
                fresh_since: Moment::START + now.since_start().saturating_sub(life),
                ends: hosts.map(|host| End::new(cluster, id, host)).collect(),
            }
        };
        let shown = cluster
            .rail_ids()
            .filter(|&id| only.is_none_or(|only| only == id));
        let states = cluster.hosts.iter().map(|host| &host.state);
        Self {
            measure,
            down: states
                .map(|state| matches!(state, HostState::Down { .. }))
                .collect(),
            rails: shown.map(gauge_rail).collect(),
        }
    }

    /// What can be said of a pair with no cell.
    pub fn untried(&self, pair: Pair) -> Spot {
        let mark = if pair.from == pair.to {
            Mark::Diagonal
        } else if self.is_down(pair) {
            Mark::Down
        } else {
            Mark::Waiting
        };
        Spot {
            reading: mark.into(),
            pair,
            rail: None,
        }
    }

    /// One pair, on its worst rail.
    pub fn pair(&self, cluster: &Cluster, pair: Pair) -> Spot {
        let mut worst = self.untried(pair);
        for (gauge, rail) in self.rails(cluster) {
            if let Some(cell) = rail.matrix.get(pair) {
                worst.keep_worse(self.read(cluster, gauge, rail, pair, cell));
            }
        }
        worst
    }

    /// Visits up to `most` of a sender's cells on each rail, evenly spread. Says how many it did.
    #[inline]
    pub fn row(
        &self,
        cluster: &Cluster,
        from: HostId,
        most: usize,
        mut visit: impl FnMut(Spot),
    ) -> usize {
        let mut visited = 0;
        for (gauge, rail) in self.rails(cluster) {
            let row = rail.matrix.row(from);
            let stride = row.len().div_ceil(most).max(1);
            for (to, cell) in row.sample(from.index() % stride, stride) {
                visit(self.read(cluster, gauge, rail, Pair::new(from, to), cell));
            }
            visited += row.len() / stride;
        }
        visited
    }

    /// The rails may have been laid anew since the gauge was made.
    fn rails<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = (&RailGauge, &'a Rail)> {
        let gauges = self.rails.iter();
        gauges.filter_map(|gauge| Some((gauge, cluster.rails.get(gauge.id.index())?)))
    }

    #[inline]
    fn is_down(&self, pair: Pair) -> bool {
        self.down[pair.from.index()] || self.down[pair.to.index()]
    }

    #[inline(always)]
    fn read(
        &self,
        cluster: &Cluster,
        gauge: &RailGauge,
        rail: &Rail,
        pair: Pair,
        cell: &Cell,
    ) -> Spot {
        let reading = match self.mark(gauge, rail, pair, cell) {
            Some(mark) => mark.into(),
            None => match self.measure.figure(cluster, rail, pair, cell) {
                None => Mark::Waiting.into(),
                Some(figure) => {
                    let ends = gauge
                        .ends
                        .get(pair.from.index())
                        .zip(gauge.ends.get(pair.to.index()));
                    let expected = ends.and_then(|(from, to)| from.slower(*to).expected);
                    let anchor = self.measure.anchor(rail, expected);
                    Reading::Strain(
                        anchor.map_or(1.0, |anchor| self.measure.strain(figure, anchor)),
                    )
                }
            },
        };
        Spot {
            reading,
            pair,
            rail: Some(gauge.id),
        }
    }

    /// Why a cell has no place on the scale.
    #[inline(always)]
    fn mark(&self, gauge: &RailGauge, rail: &Rail, pair: Pair, cell: &Cell) -> Option<Mark> {
        if self.is_down(pair) {
            return Some(Mark::Down);
        }
        let stale = |at: Moment| (at < gauge.fresh_since).then_some(Mark::Stale);
        let gap = |id| Some(Mark::from(rail.matrix.gap(id)));
        match (self.measure.metric(), &cell.latency, &cell.bandwidth) {
            (Metric::Latency, Slot::Measured(latency), _) => stale(latency.at()),
            (Metric::Bandwidth, _, Slot::Measured(bandwidth)) => {
                stale(bandwidth.at()).or(bandwidth.cpu_bound.then_some(Mark::CpuBound))
            }
            // Bandwidth isn't tried where small packets fail, so that failure speaks for both.
            (Metric::Bandwidth, _, Slot::Missing(id)) | (_, Slot::Missing(id), _) => gap(*id),
            _ => Some(Mark::Waiting),
        }
    }
}
