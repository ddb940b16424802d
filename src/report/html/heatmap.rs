//! A rail's two maps, as SVG: it stays sharp on paper, and prints even with backgrounds off.

use std::ops::Range;

use itertools::Itertools;
use maud::{Markup, html};

use crate::model::grade::{Grade, State, WorstCell};
use crate::model::summary::RailSummary;
use crate::model::{Cluster, Metric, RailId};
use crate::report::map::{self, Blocks, Map};
use crate::report::{Report, sentences};
use crate::text::printable;

/// The side of a map, in the picture's own units.
const SIDE: f64 = 384.0;
const GAP: f64 = 1.0;
const MAX_BLOCKS: usize = 32;
/// Up to this many hosts, a tile has room for its figure. Above ten, the figure shrinks.
const MAX_FIGURED: usize = 16;
const FULL_SIZE_TILE: f64 = SIDE / 10.0;
const LABEL_SIZE: f64 = 11.0;
const MAX_LABEL_CHARS: usize = 20;

pub fn rail(report: Report<'_>, summary: &RailSummary) -> Markup {
    let cluster = report.cluster;
    let layout = &cluster[summary.rail].layout;
    let blocks = Blocks::at_most(MAX_BLOCKS, cluster);
    let maps = Map::all(report, Some(summary.rail), blocks);
    html! {
        section.rail {
            h2 { "Rail " (printable(&layout.to_string())) ", over " (layout.transport) }
            p {
                (sentences::coverage(summary)) "."
                @if let Some(count) = cluster[summary.rail].cables { " The probes " (count) "." }
            }
            @if !maps.is_empty() {
                div.maps { @for map in &maps { (figure(cluster, summary, map)) } }
                p.faint {
                    "Rows send and columns receive."
                    @if blocks.are_folded() {
                        " A row stands for " (blocks.hosts_each) " hosts, "
                        "and a tile shows its worst pair."
                    }
                }
            }
        }
    }
}

fn figure(cluster: &Cluster, summary: &RailSummary, map: &Map) -> Markup {
    let title = map.measure.to_string();
    let (typical, subject) = match map.measure.metric() {
        Metric::Latency => (summary.round_trip.map(|time| time.to_string()), "p50:"),
        Metric::Bandwidth => (sentences::rates(summary), "Share of expected rate:"),
    };
    html! {
        figure {
            figcaption {
                strong { (title) }
                @if let Some(typical) = typical { span.faint { " typically " (typical) } }
            }
            (picture(cluster, summary.rail, map, &title))
            p.legend {
                span { (subject) }
                @for (level, range) in &map.legend { (key(level.into(), None, range)) }
            }
            p.legend {
                @for state in map::states(std::slice::from_ref(map)) {
                    (key(class_of_state(state), Some(state), &state.to_string()))
                }
            }
        }
    }
}

fn picture(cluster: &Cluster, rail: RailId, map: &Map, title: &str) -> Markup {
    let count = map.blocks.count();
    let pitch = SIDE / count as f64;
    let size = (pitch - GAP).floor();
    let has_room = count <= MAX_FIGURED;
    let labels = (0..count)
        .map(|block| shorten(&map.blocks.label(block, cluster)))
        .collect_vec();
    let longest = labels.iter().map(|label| label.chars().count()).max();
    let margin = (longest.unwrap_or_default() as f64 * LABEL_SIZE * 0.62).ceil() + 8.0;
    let groups = groups(cluster, rail, map.blocks);
    let right = if groups.is_empty() {
        0.0
    } else {
        2.0 * LABEL_SIZE
    };
    let view = format!(
        "-{margin} -{margin} {} {}",
        SIDE + margin + right,
        SIDE + margin
    );
    let font_size = LABEL_SIZE
        * if has_room {
            (1.15 * pitch / FULL_SIZE_TILE).min(1.0)
        } else {
            1.0
        };
    let at = |place: f64| format!("{:.1}", place * pitch);
    html! {
        svg.map viewBox=(view) role="img" aria-label=(title) font-size=(LABEL_SIZE) {
            @for (row, label) in labels.iter().enumerate() {
                @let middle = at(row as f64 + 0.5);
                text.sender x="-5" y=(middle) { (label) }
                @if margin < pitch {
                    text.receiver x=(middle) y="-10" { (label) }
                } @else {
                    text x="5" y=(middle) transform="rotate(-90)" { (label) }
                }
                @for (column, cell) in map.rows[row].iter().enumerate() {
                    @let shown = reading(cluster, rail, cell, map);
                    @let corner = format!("translate({} {})", at(column as f64), at(row as f64));
                    @let (class, state) = match cell.grade {
                        Grade::Figure(severity) => (severity.level().into(), None),
                        Grade::State(state) => (class_of_state(state), Some(state)),
                    };
                    g.(class) transform=(corner) font-size=(format!("{font_size:.1}")) {
                        (tooltip(cluster, rail, cell, shown.as_deref()))
                        rect width=(size) height=(size) {}
                        (tile_text(state, shown.as_deref().filter(|_| has_room), size / 2.0))
                    }
                }
            }
            @for (name, Range { start, end }) in groups {
                @if start > 0.0 {
                    @let border = format!("{:.1}", start * pitch - GAP);
                    path.border d=(format!("M0 {border}H{SIDE}M{border} 0V{SIDE}")) {}
                }
                @if (end - start) * pitch > name.chars().count() as f64 * LABEL_SIZE * 0.62 {
                    @let turn = format!("translate({} {}) rotate(90)", SIDE + LABEL_SIZE, at(start.midpoint(end)));
                    text.receiver transform=(turn) { (printable(name)) }
                }
            }
        }
    }
}

/// The rows of each leaf or else rack, if its hosts stand together and fill at least two rows.
fn groups(cluster: &Cluster, rail: RailId, blocks: Blocks) -> Vec<(&str, Range<f64>)> {
    let name = |host| (cluster.leaf_name(rail, host)).or(cluster[host].spec.rack.as_deref());
    let mut end = 0.0;
    let runs = cluster.host_ids().map(name).dedup_with_count();
    let groups = Vec::from_iter(runs.filter_map(|(hosts, name)| {
        let start = end;
        end += hosts as f64 / blocks.hosts_each as f64;
        Some((name?, start..end))
    }));
    let is_legible = (2..=blocks.count() / 2).contains(&groups.len())
        && groups.iter().map(|(name, _)| name).all_unique();
    if is_legible { groups } else { Vec::new() }
}

/// A figure over its unit where there is room for one, else the state's symbol.
fn tile_text(state: Option<State>, figure: Option<&str>, middle: f64) -> Markup {
    let is_lower_bound = state == Some(State::CpuBound);
    let figure = figure.filter(|_| state.is_none() || is_lower_bound);
    let at = format!("{middle:.1}");
    html! {
        @if let Some((number, unit)) = figure.and_then(|figure| figure.split_once(' ')) {
            text x=(at) y=(at) dy="-0.4em" { @if is_lower_bound { "≥" } (number) }
            text.unit x=(at) y=(at) dy="0.9em" { (unit) }
        } @else if let Some(state) = state {
            text x=(at) y=(at) { (state.symbol()) }
        }
    }
}

fn tooltip(cluster: &Cluster, rail: RailId, cell: &WorstCell, figure: Option<&str>) -> Markup {
    if cell.rail.is_none() {
        return Markup::default();
    }
    let state = match cell.grade {
        Grade::Figure(_) => None,
        Grade::State(state) => Some(state.to_string()),
    };
    let error = cluster.pair_error(rail, cell.pair);
    let [from, to] = cell.pair.hosts().map(|host| cluster.name(host));
    let facts = [figure, state.as_deref(), error.as_deref()];
    let text = format!("{from} → {to}: {}", facts.into_iter().flatten().join(", "));
    html! { title { (printable(&text)) } }
}

fn reading(cluster: &Cluster, rail: RailId, worst: &WorstCell, map: &Map) -> Option<String> {
    let (rail, pair) = (&cluster[rail], worst.pair);
    let figure = (map.measure).figure(cluster, rail, pair, rail.matrix.get(pair)?)?;
    Some(map.measure.format(figure))
}

fn key(class: &str, state: Option<State>, meaning: &str) -> Markup {
    html! {
        span {
            svg viewBox="0 0 14 14" font-size=(LABEL_SIZE) {
                g.(class) { rect width="14" height="14" {} (tile_text(state, None, 7.0)) }
            }
            (meaning)
        }
    }
}

/// Names tend to differ at their start or end, so the middle goes.
fn shorten(label: &str) -> String {
    let letters = label.chars().collect_vec();
    if letters.len() <= MAX_LABEL_CHARS {
        return label.into();
    }
    let kept = MAX_LABEL_CHARS / 2;
    let (start, end) = (&letters[..kept], &letters[letters.len() + 1 - kept..]);
    start.iter().chain(&['…']).chain(end).collect()
}

fn class_of_state(state: State) -> &'static str {
    match state {
        State::SameHost | State::NotMeasured => "blank",
        _ if state.is_fault() => "fault",
        _ => "ungraded",
    }
}
