//! The cluster's power, traffic and worst round trip over the last minutes.

use std::iter::repeat_n;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use crate::model::expect::LinkSpeed;
use crate::model::grade::{Measure, Scale};
use crate::model::summary::{power_scopes, total_power};
use crate::model::{Cluster, TrendPoint};
use crate::text::counted;
use crate::tui::chart;
use crate::tui::context::ViewContext;
use crate::tui::text_fit::span;
use crate::tui::theme::Heat;
use crate::units::{Nanos, Watts};

/// Idle hosts draw most of the power, so a graph from zero would hardly move.
const POWER_FLOOR: f64 = 0.9;
/// A figure counts as the present one for this long.
const RECENT_SECONDS: usize = 5;
const WIDEST_SECOND: usize = 4;

struct Graph<'a> {
    title: &'a str,
    point: &'a dyn Fn(&TrendPoint) -> Option<(f64, Heat)>,
    format: &'a dyn Fn(f64) -> String,
    /// From the lowest and the highest figure to the ends of the scale.
    range: fn(f64, f64) -> [f64; 2],
}

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    if area.is_empty() {
        return;
    }
    let round_trip = |point: &TrendPoint| {
        let (Nanos(time), rail) = point.worst_round_trip?;
        let is_known = rail.index() < context.cluster.rails().len();
        let scale = || Scale::of(context.cluster, rail, Measure::P50, LinkSpeed::default());
        let severity = (is_known && context.cluster.verdict().has_long_round_trips(rail))
            .then(scale)
            .flatten()
            .map(|it| it.severity(time as f64));
        let bad = severity.filter(|severity| !severity.is_normal());
        Some((time as f64, bad.map_or(Heat::LIMIT, Heat::of)))
    };
    let from_zero = |_, highest| [0.0, chart::ceiling(highest)];
    let graphs = [
        Graph {
            title: &power_title(context.cluster),
            point: &|point| Some((point.power?.0, Heat::LIMIT)),
            format: &|watts| Watts(watts).to_string(),
            range: |lowest, highest| [lowest * POWER_FLOOR, highest / POWER_FLOOR.sqrt()],
        },
        Graph {
            title: "Traffic",
            point: &|point| Some((point.traffic?.0 as f64, Heat::LIMIT)),
            format: &|rate| Measure::Rate.format(rate),
            range: from_zero,
        },
        Graph {
            title: "Worst round trip",
            point: &round_trip,
            format: &|time| Measure::P50.format(time),
            range: from_zero,
        },
    ];
    let thirds: [Rect; 3] = Layout::horizontal([Constraint::Fill(1); 3]).areas(area);
    for (graph, third) in graphs.iter().zip(thirds) {
        graph.draw(context, third, buffer);
    }
}

/// A source that fails makes the sum fall, so the title says when it is not of all hosts alike.
fn power_title(cluster: &Cluster) -> String {
    match total_power(cluster) {
        _ if power_scopes(cluster.hosts()).count() > 1 => "Power of mixed scopes".to_owned(),
        Some((_, hosts)) if hosts < cluster.hosts().len() => {
            format!("Power of {}", counted(hosts, "host"))
        }
        _ => "Total power".to_owned(),
    }
}

impl Graph<'_> {
    /// A second is one column or, until the history fills the panel, a few.
    fn draw(&self, context: &ViewContext, area: Rect, buffer: &mut Buffer) {
        let (trend, room) = (context.cluster.trend(), area.width.saturating_sub(4));
        let stretch = usize::from(room)
            .div_ceil(trend.len().max(1))
            .clamp(1, WIDEST_SECOND);
        let seconds = usize::from(room).div_ceil(stretch);
        let shown = trend.range(trend.len().saturating_sub(seconds)..);
        let points = Vec::from_iter(shown.map(self.point));
        let figures = || points.iter().flatten().map(|&(figure, _)| figure);
        let Some(latest) = figures().next_back() else {
            context.panel(self.title, "not measured", area, buffer);
            return;
        };
        let [low, high] = (self.range)(
            figures().fold(latest, f64::min),
            figures().fold(latest, f64::max),
        );
        let is_current = points
            .iter()
            .rev()
            .take(RECENT_SECONDS)
            .any(Option::is_some);
        let title = match is_current {
            true => format!("{} {}", self.title, (self.format)(latest)),
            false => self.title.to_owned(),
        };
        let inner = context.panel(&title, "", area, buffer);
        let share =
            |point: &Option<(f64, Heat)>| point.map(|(it, heat)| ((it - low) / (high - low), heat));
        let columns = points
            .iter()
            .flat_map(|point| repeat_n(share(point), stretch));
        chart::area(context.theme, columns, inner, buffer);

        let border = Rect {
            y: area.bottom() - 1,
            height: 1,
            ..inner
        };
        let [low, high] = [low, high].map(self.format);
        let time = span(Duration::from_secs(seconds as u64));
        let scale = context.faint(format!(" {low} to {high}, over {time} "));
        Line::from(scale).centered().render(border, buffer);
    }
}
