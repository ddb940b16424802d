//! A report's heatmap before it is drawn: a square of blocks of hosts, each with its worst pair.

use std::ops::Range;

use itertools::Itertools;
use strum::VariantArray;

use super::Report;
use crate::hostlist;
use crate::model::expect::LinkSpeed;
use crate::model::grade::{Grade, Grader, Level, Measure, Scale, State, WorstCell};
use crate::model::{Cell, Cluster, Kind, Metric, RailId, Slot};
use crate::text::printable;
use crate::units::Share;

/// Consecutive hosts that share a row and a column.
#[derive(Clone, Copy)]
pub struct Blocks {
    hosts: usize,
    pub hosts_each: usize,
}

impl Blocks {
    /// Sizes are powers of two, as those of racks and switches tend to be.
    pub fn at_most(count: usize, cluster: &Cluster) -> Self {
        let hosts = cluster.hosts().len();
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
        let hosts = &cluster.hosts()[self.hosts(block)];
        let mut label = hostlist::fold(hosts.iter().map(|host| &*host.spec.name));
        if let [first, .., last] = hosts {
            let ends = format!("{}..{}", first.spec.name, last.spec.name);
            label = std::cmp::min_by_key(label, ends, String::len);
        }
        printable(&label).into_owned()
    }
}

pub struct Map {
    pub measure: Measure,
    pub blocks: Blocks,
    /// Rows send.
    pub rows: Vec<Vec<WorstCell>>,
    /// What each level stands for.
    pub legend: Vec<(Level, String)>,
}

impl Map {
    /// A map for each metric that was tried: on one rail or, with none, on the worst of all.
    pub fn all(report: Report<'_>, only: Option<RailId>, blocks: Blocks) -> Vec<Self> {
        let cluster = report.cluster;
        let rails = (cluster.rail_ids()).filter(|&rail| only.is_none_or(|only| only == rail));
        let hosts = cluster.host_ids().collect_vec();
        let map = |metric| {
            let is_tried = |cell: &Cell| match metric {
                Metric::Latency => cell.latency != Slot::Waiting,
                Metric::Bandwidth => cell.bandwidth != Slot::Waiting,
            };
            let has_cells =
                |&rail: &RailId| cluster[rail].matrix.iter().any(|(_, it)| is_tried(it));
            let first_rail = rails.clone().find(has_cells)?;
            let measure = Measure::default_for(metric);
            let grader = Grader::new(cluster, report.now, measure, only);
            let columns = grader.columns(hosts.chunks(blocks.hosts_each));
            let row = |senders| grader.row_of_blocks(cluster, senders, &columns).0;
            Some(Self {
                measure,
                blocks,
                rows: hosts.chunks(blocks.hosts_each).map(row).collect(),
                legend: legend(cluster, first_rail, metric),
            })
        };
        let metrics = [Metric::Latency, Metric::Bandwidth];
        metrics.into_iter().filter_map(map).collect()
    }
}

/// The states on the maps that need a legend, the most severe first.
pub fn states(maps: &[Map]) -> impl Iterator<Item = State> {
    let cells = maps.iter().flat_map(|map| map.rows.iter().flatten());
    let states = cells.filter_map(|cell| match cell.grade {
        Grade::State(State::SameHost) | Grade::Figure(_) => None,
        Grade::State(state) => Some(state),
    });
    states.sorted().rev().dedup()
}

/// Round trips are given in time, for `rail`, and rates as a share of the expected one.
fn legend(cluster: &Cluster, rail: RailId, metric: Metric) -> Vec<(Level, String)> {
    let measure = match metric {
        Metric::Latency => Measure::P50,
        Metric::Bandwidth => Measure::RateChange,
    };
    let scale = Scale::of(cluster, rail, measure, LinkSpeed::default());
    let mut kinds = cluster.verdict().active().map(|seen| seen.finding.kind);
    let has_slightly_slow_host = kinds.contains(&Kind::SlowHost)
        && cluster.tolerance(rail) < cluster.settings().pair_tolerance();
    let entry = |&level: &Level| {
        let bound = || Some(scale?.figure_at(level.lower_bound()));
        let range = match (level, metric) {
            (Level::Normal, _) => level.to_string(),
            (_, Metric::Latency) => format!("over {}", measure.format(bound()?)),
            (Level::Poor, Metric::Bandwidth) if has_slightly_slow_host => {
                format!("under {}, or a slow host", Share(bound()?))
            }
            (_, Metric::Bandwidth) => format!("under {}", Share(bound()?)),
        };
        Some((level, range))
    };
    Level::VARIANTS.iter().filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{self, seconds};
    use crate::model::{Change, HostId, Pair};
    use crate::units::BitsPerSec;

    fn bandwidth_rows(cluster: &Cluster, side: usize) -> Vec<String> {
        let blocks = Blocks::at_most(side, cluster);
        let maps = Map::all(Report::new(cluster, seconds(4)), None, blocks);
        let symbols = |row: &Vec<WorstCell>| row.iter().map(|cell| cell.grade.symbol()).collect();
        maps[1].rows.iter().map(symbols).collect()
    }

    #[test]
    fn a_block_shows_its_worst_pair() {
        let mut cluster = fixture::cluster(10);
        let pair = Pair::new(HostId(9), HostId(5));
        cluster.apply(
            &fixture::burst(pair, BitsPerSec::from_mbps(140)),
            seconds(2),
        );
        assert_eq!(bandwidth_rows(&cluster, 4), ["███", "░░░", "░▒░"]);
    }

    #[test]
    fn a_down_hosts_old_figures_do_not_look_normal() {
        let mut cluster = fixture::cluster(4);
        let (host, reason) = (HostId(1), "timeout".into());
        cluster.apply(&Change::Down { host, reason }, seconds(2));
        assert_eq!(
            bandwidth_rows(&cluster, 4),
            ["╲H░░", "H╲HH", "█H╲█", "░H░╲"]
        );
        assert_eq!(bandwidth_rows(&cluster, 2), ["HH", "██"]);
    }

    #[test]
    fn a_fabric_that_is_evenly_under_its_configured_rate_does_not_look_normal() {
        let mut cluster = fixture::cluster(3);
        cluster.settings_mut().expect_bandwidth = Some(BitsPerSec::from_mbps(400));
        cluster.rails_mut()[0].typical.rates[0].line_rate = cluster.settings().expect_bandwidth;
        assert_eq!(bandwidth_rows(&cluster, 4), ["╲▓▓", "▓╲▓", "██╲"]);
    }
}
