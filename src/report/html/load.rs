//! What the full load gave: its totals, each group's uplinks, and rates and power over its time.

use std::time::Duration;

use itertools::Itertools;
use maud::{Markup, html};

use super::figures;
use crate::model::load::{FullLoad, Line};
use crate::model::{Cluster, Side};
use crate::report::load::{figure, totals};
use crate::text::printable;
use crate::units::{BitsPerSec, Watts};

/// The plot of a chart, in the picture's own units.
const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 150.0;
const GRID_LINES: u32 = 4;

struct Series {
    class: &'static str,
    name: &'static str,
    points: Vec<(Duration, f64)>,
}

pub fn section(cluster: &Cluster, load: &FullLoad) -> Markup {
    let lines = [
        (Line::MeanInside, "inside", "mean, to a neighbour"),
        (Line::SlowestInside, "slowest", "slowest, to a neighbour"),
        (Line::MeanBetween, "between", "mean, between racks"),
        (Line::MeanHalves, "halves", "mean, between halves"),
    ];
    let rates = lines.map(|(line, class, name)| Series {
        class,
        name,
        points: Vec::from_iter((load.history.rates(line)).map(|(at, rate)| (at, rate.0 as f64))),
    });
    let power = Series {
        class: "inside",
        name: "all metered hosts",
        points: Vec::from_iter(load.history.power().map(|(at, watts)| (at, watts.0))),
    };
    let rate = |value| BitsPerSec(value as u64).to_string();
    html! {
        section.load {
            h2 { "Full load" }
            (figures(totals(cluster, load)))
            div.maps {
                (chart("Rate of a port", &rates, load.elapsed(), rate))
                (chart("Power", &[power], load.elapsed(), |watts| Watts(watts).to_string()))
            }
            (groups(cluster, load))
        }
    }
}

fn groups(cluster: &Cluster, load: &FullLoad) -> Markup {
    let has_rails = cluster.rails().len() > 1;
    html! {
        @if load.plan.rails.iter().any(|rail| !rail.groups.is_empty()) {
            table {
                thead { tr {
                    th { "Rack or leaf" } @if has_rails { th { "Rail" } } th { "Hosts" }
                    th.number { "Sends out" } th.number { "Receives" } th.number { "Oversubscription" }
                } }
                @for (plan, rail) in load.each_rail() {
                    @for (place, group) in plan.groups.iter().enumerate() {
                        @let ratio = rail.oversubscription(plan, place);
                        tr {
                            td { (printable(&group.name(cluster, plan.rail))) }
                            @if has_rails { td { (printable(&cluster[plan.rail].layout.port_name)) } }
                            td { (printable(&cluster.names(&group.hosts))) }
                            @for side in Side::BOTH {
                                td.number { (figure(rail.groups[place][side as usize].sustained())) }
                            }
                            td.number { (ratio.map_or("unknown".into(), |it| it.to_string())) }
                        }
                    }
                }
            }
        }
    }
}

/// From zero, so that a drop looks as large as it is.
fn chart(title: &str, all: &[Series], length: Duration, label: impl Fn(f64) -> String) -> Markup {
    let all = all.iter().filter(|it| !it.points.is_empty()).collect_vec();
    let values = all
        .iter()
        .flat_map(|it| &it.points)
        .map(|(_, value)| *value);
    let Some(highest) = values.reduce(f64::max) else {
        return Markup::default();
    };
    let top = round_up(highest / f64::from(GRID_LINES)) * f64::from(GRID_LINES);
    let length = length.max(Duration::from_secs(1));
    let place = |&(at, value): &(Duration, f64)| {
        let [x, y] = [
            at.div_duration_f64(length) * WIDTH,
            (1.0 - value / top) * HEIGHT,
        ];
        [x, y].map(|it| format!("{it:.1}"))
    };
    let view = format!("-62 -10 {} {}", WIDTH + 85.0, HEIGHT + 32.0);
    html! {
        figure {
            figcaption { strong { (title) } }
            svg.chart viewBox=(view) role="img" aria-label=(title) font-size="11" {
                @for step in 0..=GRID_LINES {
                    @let share = f64::from(step) / f64::from(GRID_LINES);
                    @let [x, y] = place(&(length.mul_f64(share), top * share));
                    @let time = Duration::from_secs(length.mul_f64(share).as_secs_f64().round() as u64);
                    line x2=(WIDTH) y1=(y) y2=(y) {}
                    text.sender x="-6" y=(y) { (label(top * share)) }
                    @if step % 2 == 0 {
                        text.receiver x=(x) y=(HEIGHT + 14.0) { (humantime::format_duration(time)) }
                    }
                }
                @for series in &all {
                    @let points = series.points.iter().map(place).collect_vec();
                    g.(series.class) {
                        polyline points=(points.iter().map(|it| it.join(",")).join(" ")) {}
                        @for [x, y] in &points { circle cx=(x) cy=(y) r="2" {} }
                    }
                }
            }
            p.legend {
                @for series in &all {
                    span {
                        svg viewBox="0 0 14 14" { g.(series.class) { circle cx="7" cy="7" r="5" {} } }
                        (series.name)
                    }
                }
            }
        }
    }
}

/// To a number that suits an axis.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.max(1e-3).log10().floor());
    let steps = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0].map(|step| step * unit);
    (steps.into_iter().find(|&step| step >= value)).unwrap_or(10.0 * unit)
}
