//! Grades a whole map: its cells, and blocks of cells by their worst.

use super::rules::{End, Rules, is_down, lost_more_than_stray};
use super::{Grade, Measure, Scale, Severity, State};
use crate::model::{Cell, Cluster, HostId, Metric, Pair, Rail, RailId};
use crate::units::{Moment, median};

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
