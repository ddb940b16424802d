//! A rail's two maps, as SVG: it stays sharp on paper, and prints even with backgrounds off.

use itertools::Itertools;
use maud::{Markup, html};

use crate::model::{Cluster, Metric, RailId};
use crate::report::figures::Figures;
use crate::report::map::{Blocks, Grade, Map, Mark, Tile};
use crate::text::printable;

/// The side of a map, in the picture's own units.
const SIDE: f64 = 384.0;
const GAP: f64 = 1.0;
const MAX_BLOCKS: usize = 32;
/// Up to this many hosts, a tile has room for its figure.
const MAX_FIGURED: usize = 10;
const LABEL_SIZE: f64 = 11.0;
const MAX_LABEL_CHARS: usize = 20;

pub fn rail(cluster: &Cluster, figures: &Figures) -> Markup {
    let layout = &cluster[figures.rail].layout;
    let blocks = Blocks::at_most(MAX_BLOCKS, cluster);
    let metrics = [Metric::Latency, Metric::Bandwidth].into_iter();
    let rails = std::slice::from_ref(figures);
    let maps = metrics
        .filter_map(|metric| Map::new(cluster, rails, metric, blocks))
        .collect_vec();
    html! {
        section.rail {
            h2 { "Rail " (printable(&layout.to_string())) ", over " (layout.transport) }
            p { (figures.coverage()) ". Why this rail: " (printable(&layout.reason)) "." }
            @if !maps.is_empty() {
                div.maps { @for map in &maps { (figure(cluster, figures, map)) } }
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

fn figure(cluster: &Cluster, figures: &Figures, map: &Map) -> Markup {
    let (title, typical, against) = match map.metric {
        Metric::Latency => (
            "Round trip, p50",
            figures.round_trip.map(|time| time.to_string()),
            "Against typical:",
        ),
        Metric::Bandwidth => ("Burst rate", figures.rates(cluster), "Against expected:"),
    };
    let others = map.marks().sorted().rev().dedup();
    html! {
        figure {
            figcaption {
                strong { (title) }
                @if let Some(typical) = typical { span.faint { " typically " (typical) } }
            }
            (picture(cluster, figures.rail, map, title))
            p.legend {
                span { (against) }
                @for (grade, range) in map.scale() { (key(Mark::Graded(grade), &range)) }
            }
            p.legend {
                @for mark in others {
                    @if let Some(meaning) = mark.meaning() { (key(mark, meaning)) }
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
    let view = format!("-{margin} -{margin} {0} {0}", SIDE + margin);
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
                @for (column, tile) in map.row(row).iter().enumerate() {
                    @let shown = reading(cluster, rail, tile, map.metric);
                    @let corner = format!("translate({} {})", at(column as f64), at(row as f64));
                    g.(class(tile.mark)) transform=(corner) {
                        (tooltip(cluster, rail, tile, shown.as_deref()))
                        rect width=(size) height=(size) {}
                        (inscription(tile.mark, shown.as_deref().filter(|_| has_room), size / 2.0))
                    }
                }
            }
        }
    }
}

/// A figure over its unit where there is room for one, else the mark's symbol.
fn inscription(mark: Mark, figure: Option<&str>, middle: f64) -> Markup {
    let figure = figure.filter(|_| mark != Mark::Lossy);
    let at = |offset: f64| format!("{:.1}", middle + offset);
    html! {
        @if let Some((number, unit)) = figure.and_then(|figure| figure.split_once(' ')) {
            text x=(at(0.0)) y=(at(-4.0)) { @if mark == Mark::CpuBound { "≥" } (number) }
            text.unit x=(at(0.0)) y=(at(7.0)) { (unit) }
        } @else if mark > Mark::Itself && mark.meaning().is_some() {
            text x=(at(0.0)) y=(at(0.0)) { (mark.symbol()) }
        }
    }
}

fn tooltip(cluster: &Cluster, rail: RailId, tile: &Tile, figure: Option<&str>) -> Markup {
    let Some(pair) = tile.pair else {
        return Markup::default();
    };
    let error = cluster.pair_error(rail, pair);
    let [from, to] = pair.hosts().map(|host| cluster.name(host));
    let facts = [figure, tile.mark.meaning(), error.as_deref()];
    let text = format!("{from} → {to}: {}", facts.into_iter().flatten().join(", "));
    html! { title { (printable(&text)) } }
}

fn reading(cluster: &Cluster, rail: RailId, tile: &Tile, metric: Metric) -> Option<String> {
    let cell = cluster[rail].matrix.get(tile.pair?)?;
    Some(match metric {
        Metric::Latency => cell.latency.measured()?.p50().to_string(),
        Metric::Bandwidth => cell.bandwidth.measured()?.rate().to_string(),
    })
}

fn key(mark: Mark, meaning: &str) -> Markup {
    html! {
        span {
            svg viewBox="0 0 14 14" font-size=(LABEL_SIZE) {
                g.(class(mark)) { rect width="14" height="14" {} (inscription(mark, None, 7.0)) }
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

fn class(mark: Mark) -> &'static str {
    match mark {
        Mark::Untried => "untried",
        Mark::Itself => "itself",
        Mark::NotConnected | Mark::Down | Mark::Busy | Mark::CpuBound => "unjudged",
        Mark::Graded(Grade::Good) => "good",
        Mark::Graded(Grade::Poor) => "poor",
        Mark::Graded(Grade::Bad) => "bad",
        Mark::Graded(Grade::Worst) => "worst",
        Mark::Lossy => "lossy",
        Mark::Failed => "failed",
    }
}
