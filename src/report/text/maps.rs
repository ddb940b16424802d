//! Latency, bandwidth and power side by side, with a host or a block of hosts to a line.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::writer::{Emphasis, TextOptions, Writer};
use crate::model::grade::{Grade, Level, State};
use crate::model::{Cluster, Host, Metric};
use crate::report::Report;
use crate::report::map::{self, Blocks, Map};
use crate::units::Watts;

const MAX_ROWS: usize = 24;
const GUTTER: &str = "  ";
/// `Latency p50`
const TITLE_WIDTH: usize = 11;
/// `9.9 kW`
const POWER_WIDTH: usize = 6;

struct TextMapLayout {
    blocks: Blocks,
    labels: Vec<String>,
    label_width: usize,
    /// Two columns make a tile about square.
    tile_width: usize,
}

impl TextMapLayout {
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

pub fn draw(writer: &mut Writer, report: Report<'_>) {
    let (cluster, options) = (report.cluster, writer.options);
    let layout = TextMapLayout::choose(cluster, options.columns.unwrap_or(80));
    let maps = Map::all(report, None, layout.blocks);
    if maps.is_empty() {
        return;
    }
    let has_power = cluster
        .hosts()
        .iter()
        .any(|host| host.power.watts().is_some());

    let mut titles = vec![" ".repeat(layout.label_width)];
    titles.extend(
        maps.iter()
            .map(|map| format!("{:1$}", map.measure, layout.map_width())),
    );
    titles.extend(has_power.then(|| format!("{:>POWER_WIDTH$}", "Power")));
    writer.line(&options.paint(Emphasis::Strong, titles.join(GUTTER).trim_end()));

    for (block, label) in layout.labels.iter().enumerate() {
        let mut parts = vec![format!(
            "{label}{}",
            " ".repeat(layout.label_width - label.width())
        )];
        parts.extend(maps.iter().map(|map| row(options, &layout, map, block)));
        parts.extend(has_power.then(|| power(&cluster.hosts()[layout.blocks.hosts(block)])));
        writer.line(&parts.join(GUTTER));
    }
    writer.gap();
    legend(writer, &maps, cluster.rails().len());
    writer.gap();
}

fn row(options: TextOptions, layout: &TextMapLayout, map: &Map, block: usize) -> String {
    let runs = map.rows[block].chunk_by(|a, b| a.grade.symbol() == b.grade.symbol());
    let runs = runs.map(|run| {
        let grade = run[0].grade;
        let filler = match grade {
            Grade::Figure(_) => grade.symbol(),
            Grade::State(_) => ' ',
        };
        let tile = String::from_iter(&[grade.symbol(), filler][..layout.tile_width]);
        let emphasis = match grade {
            Grade::Figure(severity) => emphasis_of_level(severity.level()),
            Grade::State(state) => emphasis_of_state(state),
        };
        options.paint(emphasis, &tile.repeat(run.len()))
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

fn legend(writer: &mut Writer, maps: &[Map], rails: usize) {
    let options = writer.options;
    let key = |emphasis, symbol: char, meaning: &str| {
        let symbol = options.paint(emphasis, &symbol.to_string());
        format!("{symbol} {}", options.paint(Emphasis::Faint, meaning))
    };
    for map in maps {
        let subject = match map.measure.metric() {
            Metric::Latency if rails > 1 => "p50 (first rail's scale)",
            Metric::Latency => "p50                     ",
            Metric::Bandwidth => "share of expected rate  ",
        };
        let entry = |&(level, ref range): &(Level, String)| {
            let width = if level == Level::Normal { 0 } else { 11 };
            key(
                emphasis_of_level(level),
                level.symbol(),
                &format!("{range:width$}"),
            )
        };
        let scale = map.legend.iter().map(entry).join(GUTTER);
        writer.line(&format!(
            "{}{scale}",
            options.paint(Emphasis::Faint, subject)
        ));
    }
    let entry = |state: State| key(emphasis_of_state(state), state.symbol(), &state.to_string());
    for line in map::states(maps).map(entry).collect_vec().chunks(4) {
        writer.line(&line.join(GUTTER));
    }

    let mut reading = "Rows send; columns receive, in the same order.".to_owned();
    let blocks = maps[0].blocks;
    if blocks.are_folded() {
        reading += &format!(" A row shows the worst of {} hosts.", blocks.hosts_each);
    }
    if rails > 1 {
        reading += &format!(" A pair shows the worst of {rails} rails.");
    }
    writer.item((Emphasis::Plain, ""), (Emphasis::Faint, &reading));
}

fn emphasis_of_level(level: Level) -> Emphasis {
    match level {
        Level::Normal => Emphasis::Calm,
        Level::Poor | Level::Bad => Emphasis::Warning,
        Level::Worst => Emphasis::Alarm,
    }
}

fn emphasis_of_state(state: State) -> Emphasis {
    if state.is_fault() {
        Emphasis::Alarm
    } else {
        Emphasis::Faint
    }
}
