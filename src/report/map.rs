//! A heatmap before it is drawn: a square of marks, each the worst pair of its block of hosts.

use std::ops::Range;

use super::figures::Figures;
use crate::hostlist;
use crate::model::{Cell, Cluster, Gap, HostId, HostState, Metric, Pair, RailId, Slot};
use crate::text::printable;
use crate::units::{BitsPerSec, Share};
use crate::wire::probe::Failure;

/// How many times the typical round trip each grade reaches up to.
const LATENCY_STEPS: [f64; 3] = [3.0, 10.0, 30.0];
/// The share of the least good rate that each grade reaches down to.
const RATE_STEPS: [f64; 3] = [1.0, 0.75, 0.5];
/// The share of a line rate that headers leave for data.
const GOODPUT: f64 = 0.94;
const LOSSY: Share = Share(0.005);

/// In rising order of their claim to stand for a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    #[default]
    Untried,
    Itself,
    NotConnected,
    Down,
    Busy,
    CpuBound,
    Graded(Grade),
    Lossy,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Good,
    Poor,
    Bad,
    Worst,
}

const GRADES: [Grade; 4] = [Grade::Good, Grade::Poor, Grade::Bad, Grade::Worst];

impl Mark {
    pub fn symbol(self) -> char {
        match self {
            Self::Untried => ' ',
            Self::Itself => '·',
            Self::NotConnected => '-',
            Self::Down => '?',
            Self::Busy => 'b',
            Self::CpuBound => 'c',
            Self::Graded(Grade::Good) => '░',
            Self::Graded(Grade::Poor) => '▒',
            Self::Graded(Grade::Bad) => '▓',
            Self::Graded(Grade::Worst) => '█',
            Self::Lossy => '%',
            Self::Failed => 'X',
        }
    }

    /// For the marks that are off the scale and don't explain themselves.
    pub fn meaning(self) -> Option<&'static str> {
        Some(match self {
            Self::Itself | Self::Graded(_) => return None,
            Self::Untried => "not tried",
            Self::NotConnected => "not connected",
            Self::Down => "host unreachable",
            Self::Busy => "busy with a job",
            Self::CpuBound => "limited by a CPU",
            Self::Lossy => "packets lost",
            Self::Failed => "blocked or failed",
        })
    }
}

/// Consecutive hosts that share a row and a column.
#[derive(Clone, Copy)]
pub struct Blocks {
    hosts: usize,
    pub hosts_each: usize,
}

impl Blocks {
    /// Sizes are powers of two, as those of racks and switches tend to be.
    pub fn at_most(count: usize, cluster: &Cluster) -> Self {
        let hosts = cluster.hosts.len();
        Self {
            hosts,
            hosts_each: hosts.div_ceil(count).next_power_of_two(),
        }
    }

    pub fn count(self) -> usize {
        self.hosts.div_ceil(self.hosts_each)
    }

    pub fn are_folded(self) -> bool {
        self.hosts_each > 1
    }

    /// Places in the cluster's list of hosts.
    pub fn hosts(self, block: usize) -> Range<usize> {
        block * self.hosts_each..self.hosts.min((block + 1) * self.hosts_each)
    }

    /// The block's names folded or, where that is longer, its first and last.
    pub fn label(self, block: usize, cluster: &Cluster) -> String {
        let hosts = &cluster.hosts[self.hosts(block)];
        let mut label = hostlist::fold(hosts.iter().map(|host| &*host.spec.name));
        if let [first, .., last] = hosts {
            let ends = format!("{}..{}", first.spec.name, last.spec.name);
            label = std::cmp::min_by_key(label, ends, String::len);
        }
        printable(&label).into_owned()
    }

    fn of(self, host: HostId) -> usize {
        host.index() / self.hosts_each
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tile {
    pub mark: Mark,
    /// How many times worse than typical, to choose among pairs of one mark.
    badness: f64,
    /// The pair that it shows.
    pub pair: Option<Pair>,
}

pub struct Map {
    pub metric: Metric,
    pub blocks: Blocks,
    /// Row by row. Rows send.
    tiles: Vec<Tile>,
    /// The least share of the typical or stated rate that is good.
    least_good: f64,
}

impl Map {
    /// `None` if no pair of these rails was tried for `metric`.
    pub fn new(
        cluster: &Cluster,
        rails: &[Figures],
        metric: Metric,
        blocks: Blocks,
    ) -> Option<Self> {
        let mut map = Self {
            metric,
            blocks,
            tiles: vec![Tile::default(); blocks.count().pow(2)],
            least_good: 1.0 - cluster.settings.tolerance.0,
        };
        for figures in rails {
            for (pair, cell) in cluster[figures.rail].matrix.iter() {
                if let Some((mark, badness)) = map.judge(cluster, figures, pair, cell) {
                    let [row, column] = pair.hosts().map(|host| blocks.of(host));
                    map.offer(
                        row,
                        column,
                        Tile {
                            mark,
                            badness,
                            pair: Some(pair),
                        },
                    );
                }
            }
        }
        let was_tried = map.tiles.iter().any(|tile| tile.pair.is_some());
        map.mark_absences(cluster);
        was_tried.then_some(map)
    }

    pub fn row(&self, block: usize) -> &[Tile] {
        let side = self.blocks.count();
        &self.tiles[block * side..][..side]
    }

    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.tiles.iter().map(|tile| tile.mark)
    }

    /// What each grade stands for.
    pub fn scale(&self) -> impl Iterator<Item = (Grade, String)> {
        let ([good, poor, bad], rest) = match self.metric {
            Metric::Latency => (LATENCY_STEPS.map(|times| format!("to {times}×")), "more"),
            Metric::Bandwidth => {
                let floor = |step| format!("from {}", Share(step * self.least_good));
                (RATE_STEPS.map(floor), "less")
            }
        };
        GRADES.into_iter().zip([good, poor, bad, rest.into()])
    }

    fn offer(&mut self, row: usize, column: usize, tile: Tile) {
        let held = &mut self.tiles[row * self.blocks.count() + column];
        if (tile.mark, tile.badness) > (held.mark, held.badness) {
            *held = tile;
        }
    }

    fn mark_absences(&mut self, cluster: &Cluster) {
        let plain = |mark| Tile {
            mark,
            ..Tile::default()
        };
        let side = self.blocks.count();
        for block in 0..side {
            let hosts = &cluster.hosts[self.blocks.hosts(block)];
            if hosts.len() == 1 {
                self.offer(block, block, plain(Mark::Itself));
            }
            if hosts.iter().all(|host| !host.is_up() && !host.is_alias()) {
                for other in (0..side).filter(|&other| other != block) {
                    self.offer(block, other, plain(Mark::Down));
                    self.offer(other, block, plain(Mark::Down));
                }
            }
        }
    }

    fn judge(
        &self,
        cluster: &Cluster,
        figures: &Figures,
        pair: Pair,
        cell: &Cell,
    ) -> Option<(Mark, f64)> {
        let is_gone = |host: HostId| cluster[host].state != HostState::Up;
        if pair.hosts().into_iter().any(is_gone) {
            return None;
        }
        let missing = |gap| Some((gap_mark(cluster[figures.rail].matrix.gap(gap)), 0.0));
        match (self.metric, cell.latency, cell.bandwidth) {
            (Metric::Latency, Slot::Measured(latency), _) => {
                let times = latency.p50().as_secs() / figures.round_trip?.as_secs();
                let is_lossy = latency.loss().is_some_and(|loss| loss >= LOSSY);
                let grade = grade(LATENCY_STEPS.map(|step| times > step));
                Some((if is_lossy { Mark::Lossy } else { grade }, times))
            }
            (Metric::Bandwidth, _, Slot::Measured(bandwidth)) => {
                let due = due_rate(cluster, figures.rail, pair).or(figures.rate)?;
                let share = bandwidth.rate().0 as f64 / due.0 as f64;
                let grade = grade(RATE_STEPS.map(|step| share < step * self.least_good));
                Some((
                    if bandwidth.cpu_bound {
                        Mark::CpuBound
                    } else {
                        grade
                    },
                    1.0 / share,
                ))
            }
            (Metric::Latency, Slot::Missing(gap), _)
            | (Metric::Bandwidth, _, Slot::Missing(gap)) => missing(gap),
            // A pair that no small packet crosses is given no burst.
            (Metric::Bandwidth, Slot::Missing(gap), _) if figures.rate.is_some() => missing(gap),
            _ => None,
        }
    }
}

fn grade(steps_passed: [bool; 3]) -> Mark {
    Mark::Graded(GRADES[steps_passed.into_iter().filter(|&passed| passed).count()])
}

fn gap_mark(gap: &Gap) -> Mark {
    match gap {
        Gap::Busy => Mark::Busy,
        Gap::NoCable | Gap::Probe(Failure::NoRoute) => Mark::NotConnected,
        Gap::Probe(Failure::Blocked(_) | Failure::Error(_) | Failure::OverLimit) => Mark::Failed,
    }
}

/// What the pair's like reach, or what the user stated if that is more.
fn due_rate(cluster: &Cluster, rail: RailId, pair: Pair) -> Option<BitsPerSec> {
    let [near, far] = pair.hosts().map(|host| cluster.stated_rate(host));
    let stated = near.min(far).map(|line_rate| line_rate * GOODPUT);
    cluster.typical_rate(rail, pair).max(stated)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Change;
    use crate::report::sample::{self, seconds};

    fn bandwidth_rows(cluster: &Cluster, side: usize) -> Vec<String> {
        let blocks = Blocks::at_most(side, cluster);
        let map = Map::new(cluster, &Figures::of(cluster), Metric::Bandwidth, blocks).unwrap();
        let row = |block| {
            map.row(block)
                .iter()
                .map(|tile| tile.mark.symbol())
                .collect()
        };
        (0..blocks.count()).map(row).collect()
    }

    #[test]
    fn a_block_shows_its_worst_pair() {
        let mut cluster = sample::cluster(10);
        let pair = Pair::new(HostId(9), HostId(5));
        cluster.apply(&sample::burst(pair, BitsPerSec::from_mbps(140)), seconds(2));
        assert_eq!(bandwidth_rows(&cluster, 4), ["███", "░░░", "░▒░"]);
    }

    #[test]
    fn a_lost_hosts_old_figures_do_not_pass_for_health() {
        let mut cluster = sample::cluster(4);
        let (host, reason) = (HostId(1), "it fell silent".into());
        cluster.apply(&Change::Down { host, reason }, seconds(2));
        assert_eq!(
            bandwidth_rows(&cluster, 4),
            ["·?░░", "?·??", "█?·█", "░?░·"]
        );
    }

    #[test]
    fn a_fabric_that_is_evenly_under_its_stated_rate_does_not_look_calm() {
        let mut cluster = sample::cluster(3);
        cluster.settings.expect_bandwidth = Some(BitsPerSec::from_mbps(400));
        assert_eq!(bandwidth_rows(&cluster, 4), ["·▓▓", "▓·▓", "██·"]);
    }
}
