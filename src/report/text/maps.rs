//! Latency, bandwidth and power side by side, with a host or a block of hosts to a line.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::page::{Ink, Look, Page};
use crate::model::{Cluster, Host, Metric};
use crate::report::figures::Figures;
use crate::report::map::{Blocks, Grade, Map, Mark};
use crate::units::Watts;

const MAX_ROWS: usize = 24;
const GUTTER: &str = "  ";
/// `Burst rate`
const TITLE_WIDTH: usize = 10;
/// `9.9 kW`
const POWER_WIDTH: usize = 6;

struct Layout {
    blocks: Blocks,
    labels: Vec<String>,
    label_width: usize,
    /// Two columns make a tile about square.
    tile_width: usize,
}

impl Layout {
    /// The finest one that fits.
    fn choose(cluster: &Cluster, columns: usize) -> Self {
        let choices = [(MAX_ROWS, 2), (MAX_ROWS, 1), (MAX_ROWS / 2, 1)];
        let mut layouts = choices
            .into_iter()
            .map(|(rows, width)| Self::new(cluster, rows, width));
        let fitting = layouts.find(|layout| layout.width() <= columns);
        fitting.unwrap_or_else(|| Self::new(cluster, MAX_ROWS, 1))
    }

    fn new(cluster: &Cluster, rows: usize, tile_width: usize) -> Self {
        let blocks = Blocks::at_most(rows, cluster);
        let labels = (0..blocks.count())
            .map(|block| blocks.label(block, cluster))
            .collect_vec();
        Self {
            blocks,
            label_width: labels
                .iter()
                .map(|label| label.width())
                .max()
                .unwrap_or_default(),
            labels,
            tile_width,
        }
    }

    fn tiles_width(&self) -> usize {
        self.blocks.count() * self.tile_width
    }

    fn map_width(&self) -> usize {
        self.tiles_width().max(TITLE_WIDTH)
    }

    fn width(&self) -> usize {
        self.label_width + 2 * self.map_width() + POWER_WIDTH + 3 * GUTTER.len()
    }
}

pub fn draw(page: &mut Page, cluster: &Cluster, rails: &[Figures]) {
    let look = page.look;
    let layout = Layout::choose(cluster, look.columns.unwrap_or(80));
    let metrics = [Metric::Latency, Metric::Bandwidth].into_iter();
    let maps = metrics.filter_map(|metric| Map::new(cluster, rails, metric, layout.blocks));
    let maps = maps.collect_vec();
    if maps.is_empty() {
        return;
    }
    let has_power = cluster
        .hosts
        .iter()
        .any(|host| host.power.watts().is_some());

    let mut titles = vec![" ".repeat(layout.label_width)];
    titles.extend(
        maps.iter()
            .map(|map| format!("{:1$}", title(map), layout.map_width())),
    );
    titles.extend(has_power.then(|| format!("{:>POWER_WIDTH$}", "Power")));
    page.line(&look.paint(Ink::Strong, titles.join(GUTTER).trim_end()));

    for (block, label) in layout.labels.iter().enumerate() {
        let mut parts = vec![format!(
            "{label}{}",
            " ".repeat(layout.label_width - label.width())
        )];
        parts.extend(maps.iter().map(|map| row(look, &layout, map, block)));
        parts.extend(has_power.then(|| power(&cluster.hosts[layout.blocks.hosts(block)])));
        page.line(&parts.join(GUTTER));
    }
    page.gap();
    legend(page, &maps, rails.len());
    page.gap();
}

fn title(map: &Map) -> &'static str {
    match map.metric {
        Metric::Latency => "Latency",
        Metric::Bandwidth => "Burst rate",
    }
}

fn row(look: Look, layout: &Layout, map: &Map, block: usize) -> String {
    let runs = map.row(block).chunk_by(|a, b| a.mark == b.mark).map(|run| {
        let mark = run[0].mark;
        let filler = if matches!(mark, Mark::Graded(_)) {
            mark.symbol()
        } else {
            ' '
        };
        let tile = String::from_iter(&[mark.symbol(), filler][..layout.tile_width]);
        look.paint(ink(mark), &tile.repeat(run.len()))
    });
    runs.collect::<String>() + &" ".repeat(layout.map_width() - layout.tiles_width())
}

/// The most that any of the hosts draws.
fn power(hosts: &[Host]) -> String {
    let readings = hosts.iter().filter_map(|host| host.power.watts());
    match readings.map(|watts| watts.0).reduce(f64::max) {
        Some(most) => format!("{:>POWER_WIDTH$}", Watts(most)),
        None => format!("{:>POWER_WIDTH$}", "?"),
    }
}

fn legend(page: &mut Page, maps: &[Map], rails: usize) {
    let look = page.look;
    let key = |mark: Mark, meaning: &str| {
        let symbol = match mark {
            Mark::Untried => "blank:".into(),
            _ => look.paint(ink(mark), &mark.symbol().to_string()),
        };
        format!("{symbol} {}", look.paint(Ink::Faint, meaning))
    };
    for map in maps {
        let against = match map.metric {
            Metric::Latency => "p50, against typical    ",
            Metric::Bandwidth => "rate, against expected  ",
        };
        let mut scale = map
            .scale()
            .map(|(grade, range)| key(Mark::Graded(grade), &format!("{range:8}")));
        page.line(&format!(
            "{}{}",
            look.paint(Ink::Faint, against),
            scale.join(GUTTER)
        ));
    }
    let marks = maps.iter().flat_map(Map::marks).sorted().rev().dedup();
    let others = marks
        .filter_map(|mark| Some(key(mark, mark.meaning()?)))
        .collect_vec();
    for line in others.chunks(3) {
        page.line(&line.join(GUTTER));
    }

    let mut reading = "Rows send; columns receive, in the same order.".to_owned();
    let blocks = maps[0].blocks;
    if blocks.are_folded() {
        reading += &format!(" A row shows the worst of {} hosts.", blocks.hosts_each);
    }
    if rails > 1 {
        reading += &format!(" A pair shows the worst of {rails} rails.");
    }
    page.item((Ink::Plain, ""), (Ink::Faint, &reading));
}

fn ink(mark: Mark) -> Ink {
    match mark {
        Mark::Untried => Ink::Plain,
        Mark::Itself | Mark::NotConnected | Mark::Busy | Mark::CpuBound => Ink::Faint,
        Mark::Graded(Grade::Good) => Ink::Calm,
        Mark::Graded(Grade::Poor | Grade::Bad) | Mark::Down => Ink::Warning,
        Mark::Graded(Grade::Worst) | Mark::Lossy | Mark::Failed => Ink::Alarm,
    }
}
