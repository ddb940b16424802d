//! Grades a whole map: its cells, and blocks of cells by their worst.

use itertools::iproduct;

use super::faults::{HostFault, covering};
use super::rules::{End, Rules, is_down, lost_more_than_stray};
use super::{Grade, Measure, Scale, Severity, State};
use crate::model::{Cell, Cluster, HostId, Matrix, Metric, Pair, Rail, RailId, RunStage, Side};
use crate::units::{Moment, median, median_by};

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
    blocks: Vec<Block>,
}

/// The senders or the receivers of a block.
#[derive(Clone, Debug)]
struct Block {
    size: usize,
    /// The hosts that may stand for its untried pairs, the best first.
    candidates: [HostId; 3],
    /// A few of its hosts whose findings mark this map.
    marked: Vec<HostId>,
}

/// So many of a block's findings are enough to tell whether one covers it.
const MARKED_HOSTS: usize = 3;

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
        for (grader, rail, matrix) in self.rails(cluster) {
            match matrix.get(pair) {
                Some(cell) => worst.keep_worse(grader.grade(cluster, rail, pair, cell)),
                None => grader
                    .mark(pair, false)
                    .into_iter()
                    .for_each(|it| worst.keep_worse(it)),
            }
        }
        worst
    }

    /// The median of the host's latest figures with several peers, on its worst rail.
    pub fn host(&self, cluster: &Cluster, host: HostId, side: Side) -> Option<(f64, Grade)> {
        let on_rail = |(grader, rail, matrix): (&RailGrader, &Rail, &Matrix)| {
            let measure = grader.rules.measure;
            let figures = matrix
                .latest(host, measure.metric(), side)
                .filter_map(|pair| {
                    let cell = matrix.get(pair)?;
                    let grade = grader.grade(cluster, rail, pair, cell).grade;
                    let is_outdated = matches!(grade, Grade::State(state) if state.is_outdated());
                    let figure = measure.figure(cluster, rail, pair, cell);
                    Some((figure.filter(|_| !is_outdated)?, grade))
                });
            median_by(figures, |a, b| a.0.total_cmp(&b.0))
        };
        let medians = self.rails(cluster).filter_map(on_rail);
        medians.reduce(|worst, next| {
            if next.1.is_worse_than(worst.1) {
                next
            } else {
                worst
            }
        })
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
        for (grader, rail, matrix) in self.rails(cluster) {
            let row = matrix.row(from);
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
            blocks: Vec::new(),
        };
        for (column, hosts) in (0..).zip(blocks) {
            for host in hosts {
                columns.by_host[host.index()] = Some(column);
            }
            columns.blocks.push(self.block(hosts));
        }
        columns
    }

    /// The worst cell from `senders` to each column, and how many cells that took.
    ///
    /// A block of several pairs shows a finding that covers it, whether or not those pairs have been
    /// measured. While retests may still come, one bad reading among good ones doesn't show.
    pub fn row_of_blocks(
        &self,
        cluster: &Cluster,
        senders: &[HostId],
        columns: &Columns,
    ) -> (Vec<WorstCell>, usize) {
        let block = self.block(senders);
        let unmeasured = |receivers| self.unmeasured(&block, receivers);
        let mut row = Vec::from_iter(columns.blocks.iter().map(unmeasured));
        let may_retest = cluster.verdict.status.stage != RunStage::Finished;
        let mut strays = vec![None; row.len()];
        let mut cells = 0;
        for &from in senders {
            cells += self.visit_row(cluster, from, usize::MAX, |cell| {
                let Some(column) = columns.by_host[cell.pair.to.index()].map(usize::from) else {
                    return;
                };
                if cell.grade.is_fault()
                    && may_retest
                    && block.size * columns.blocks[column].size > 1
                    && self.is_unconfirmed(cell)
                {
                    match strays[column] {
                        None => return strays[column] = Some(cell),
                        Some(first) => row[column].keep_worse(first),
                    }
                }
                row[column].keep_worse(cell);
            });
        }
        for (worst, stray) in row.iter_mut().zip(strays) {
            if let (Grade::State(_), Some(stray)) = (worst.grade, stray) {
                worst.keep_worse(stray);
            }
        }
        (row, cells)
    }

    fn block(&self, hosts: &[HostId]) -> Block {
        let is_marked = |&host: &HostId| self.rails.iter().any(|rail| rail.is_marked(host));
        let marked = hosts.iter().copied().filter(is_marked);
        Block {
            size: hosts.len(),
            candidates: [self.worst_host(hosts), hosts[0], hosts[hosts.len() - 1]],
            marked: marked.take(MARKED_HOSTS).collect(),
        }
    }

    /// What a block shows before its readings are counted.
    fn unmeasured(&self, senders: &Block, receivers: &Block) -> WorstCell {
        let from = senders.candidates[0];
        let to = receivers.candidates.iter().find(|&&to| to != from);
        let mut worst = self.untried(Pair::new(from, *to.unwrap_or(&from)));
        if senders.size * receivers.size > 1 {
            let outward = iproduct!(&senders.marked, &receivers.candidates);
            let inward = iproduct!(&senders.candidates, &receivers.marked);
            for (&from, &to) in outward.chain(inward) {
                let pair = Pair::new(from, to);
                let marks = self.rails.iter().filter_map(|rail| rail.mark(pair, true));
                marks.for_each(|mark| worst.keep_worse(mark));
            }
        }
        worst
    }

    /// A bad figure, or lost pings, that no finding covers.
    fn is_unconfirmed(&self, cell: WorstCell) -> bool {
        let is_covered = |rail: &RailGrader| {
            let faults = cell
                .pair
                .hosts()
                .map(|host| &*rail.ends[host.index()].faults);
            !rail.rules.faults.rail_wide.is_empty() || covering(faults, cell.pair).next().is_some()
        };
        let mut own = (self.rails.iter()).filter(|rail| Some(rail.rules.rail) == cell.rail);
        matches!(cell.grade, Grade::Figure(_) | Grade::State(State::Loss)) && !own.any(is_covered)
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
    fn rails<'a>(
        &self,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = (&RailGrader, &'a Rail, &'a Matrix)> {
        self.rails.iter().filter_map(|grader| {
            let Rules { rail, measure, .. } = grader.rules;
            let matrix = measure.matrix(cluster, rail)?;
            Some((grader, &cluster[rail], matrix))
        })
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

    fn is_marked(&self, host: HostId) -> bool {
        let mut faults = self.ends[host.index()].faults.iter();
        faults.any(|fault| self.rules.mark(fault).is_some())
    }

    /// How the findings mark a pair that has no reading. Of a block's many flows, some meet even a
    /// fault that most avoid.
    fn mark(&self, pair: Pair, is_block: bool) -> Option<WorstCell> {
        let faults = pair.hosts().map(|host| &*self.ends[host.index()].faults);
        let met = covering(faults, pair).filter(|fault| is_block || !fault.spares_some_flows);
        let mark = |fault: &HostFault| match self.rules.mark(fault)? {
            _ if fault.spares_some_flows => Some(State::Affected),
            state => Some(state),
        };
        (pair.from != pair.to).then_some(WorstCell {
            grade: Grade::State(met.filter_map(mark).max()?),
            pair,
            rail: Some(self.rules.rail),
        })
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
