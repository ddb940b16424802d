//! Small charts, shared by the views.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::context::ViewContext;
use super::theme::{Heat, Theme};
use crate::model::RoundTrips;
use crate::text::grouped;
use crate::units::Nanos;

const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A column for each value, from 0 to 1, with the last at the right edge. Unknown leaves a gap.
pub fn columns(
    values: impl DoubleEndedIterator<Item = Option<(f64, Color)>>,
    area: Rect,
    buffer: &mut Buffer,
) {
    // The top eighth stays free, to part a chart from the one above it.
    let most = (area.height * 8).max(2) - 1;
    for (x, value) in (area.left()..area.right()).rev().zip(values.rev()) {
        let Some((share, color)) = value else {
            continue;
        };
        let mut left = ((share * f64::from(most)).round() as u16).clamp(1, most);
        for y in (area.top()..area.bottom()).rev() {
            let part = left.min(8);
            buffer[(x, y)]
                .set_char(EIGHTHS[usize::from(part)])
                .set_fg(color);
            left -= part;
        }
    }
}

/// Like [`columns`], but dim beneath each column's top, so that the outline stands out.
pub fn area(
    theme: &Theme,
    values: impl DoubleEndedIterator<Item = Option<(f64, Heat)>>,
    area: Rect,
    buffer: &mut Buffer,
) {
    let colored = values.map(|value| value.map(|(share, heat)| (share, theme.color(heat))));
    columns(colored, area, buffer);
    for column in area.columns() {
        let filled = Vec::from_iter(column.positions().filter(|&at| buffer[at].symbol() != " "));
        for (depth, &position) in filled.iter().enumerate().skip(1) {
            let fading = 1.0 - 2.0 * (depth as f32 / filled.len() as f32).sqrt();
            let color = theme.color(Heat::calm(fading));
            buffer[position].set_fg(color);
        }
    }
}

/// A thin bar, filled to `share`.
pub fn bar(share: f64, width: u16, color: Color, track: Color) -> Line<'static> {
    let filled = ((share * f64::from(width)).round() as u16).min(width);
    let rest = "─".repeat((width - filled).into());
    Line::from(vec!["━".repeat(filled.into()).fg(color), rest.fg(track)])
}

/// A round number at or above `value`, so that a scale seldom moves.
pub fn ceiling(value: f64) -> f64 {
    let decade = 10_f64.powf(value.max(1.0).log10().floor());
    let mut steps = [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.5]
        .into_iter()
        .map(|step| step * decade);
    steps.find(|&step| step >= value).unwrap_or(10.0 * decade)
}

/// Figures over time in a panel of their own, from zero up, with the latest at the right.
pub fn history(
    context: &ViewContext,
    title: &str,
    values: &[Option<(f64, Heat)>],
    show: impl Fn(f64) -> String,
    area: Rect,
    buffer: &mut Buffer,
) {
    let room = usize::from(area.width.saturating_sub(4));
    let values = &values[values.len().saturating_sub(room)..];
    let top = values
        .iter()
        .flatten()
        .map(|(value, _)| *value)
        .reduce(f64::max)
        .map(ceiling);
    let aside = top.map_or("nothing yet".to_owned(), |top| {
        format!("0 to {}", show(top))
    });
    let inner = context.panel(title, &aside, area, buffer);
    let column = |value: &Option<(f64, Heat)>| {
        let (value, heat) = (*value)?;
        Some((value / top?, context.theme.color(heat)))
    };
    columns(values.iter().map(column), inner, buffer);
}

/// How often each round trip occurred, in a panel of its own. Both axes are logarithmic, so that
/// the tail shows. It spans `range`, which lets two histograms be compared.
pub fn histogram(
    context: &ViewContext,
    round_trips: &RoundTrips,
    range: Option<[Nanos; 2]>,
    heat: impl Fn(Nanos) -> Heat,
    area: Rect,
    buffer: &mut Buffer,
) {
    let count = grouped(round_trips.count());
    let inner = context.panel(
        "Round trips",
        &format!("{count} timed, log-log"),
        area,
        buffer,
    );
    let Some([low, high]) = range.filter(|_| !inner.is_empty()) else {
        return;
    };
    let (low, high) = (low.0.max(1) as f64 / 1.2, high.0.max(1) as f64 * 1.2);
    let time = |position: f64| Nanos((low * (high / low).powf(position)) as u64);
    let mut counts = vec![0; inner.width.into()];
    for (round_trip, count) in round_trips.buckets() {
        let position = (round_trip.0 as f64 / low).log(high / low);
        let column = (position * f64::from(inner.width)) as usize;
        counts[column.min(usize::from(inner.width) - 1)] += count;
    }
    let height = |count: u64| (count as f64).ln_1p();
    let tallest = height(counts.iter().copied().max().unwrap_or(0));
    let column = |(place, &count): (usize, &u64)| {
        let heat = heat(time(place as f64 / f64::from(inner.width)));
        (count > 0).then(|| (height(count) / tallest, context.theme.color(heat)))
    };
    columns(counts.iter().enumerate().map(column), inner, buffer);

    let axis = Rect {
        y: area.bottom() - 1,
        height: 1,
        ..inner
    };
    let tick = |position| -> Span { context.faint(format!(" {} ", time(position))) };
    tick(0.0).into_left_aligned_line().render(axis, buffer);
    tick(0.5).into_centered_line().render(axis, buffer);
    tick(1.0).into_right_aligned_line().render(axis, buffer);
}

/// From the shortest to the longest of all.
pub fn range<'a>(all: impl Iterator<Item = &'a RoundTrips> + Clone) -> Option<[Nanos; 2]> {
    let low = all.clone().filter_map(|times| times.quantile(0.0)).min()?;
    Some([low, all.filter_map(|times| times.quantile(1.0)).max()?])
}
