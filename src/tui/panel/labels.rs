//! The map's host labels: senders down the side, and receivers along the top.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::model::grade::State;
use crate::model::{HostId, HostState};
use crate::tui::context::{ViewContext, culprits};
use crate::tui::grid::Target;
use crate::tui::layout::MapLayout;
use crate::tui::text_fit::cut_start;

/// A band of several hosts goes by the one at the cursor, else by a culprit, else by its first.
pub fn draw_senders(context: &ViewContext, layout: &MapLayout, buffer: &mut Buffer) {
    let theme = context.theme;
    let culprits = culprits(context.cluster);
    let target = context.grids.target(context.state);
    for (row, band) in layout.bands(layout.names) {
        let hosts = context.state.rows.blocks(row, layout.tile.per_band());
        let pointed_at = target
            .map(Target::sender)
            .filter(|host| hosts.contains(host));
        let blamed = hosts
            .iter()
            .filter_map(|&host| Some((culprits[host.index()]?, host)));
        let host = pointed_at
            .or(blamed.min().map(|(_, host)| host))
            .unwrap_or(hosts[0]);

        let (mark, color) = match (&context.cluster[host].state, culprits[host.index()]) {
            (HostState::Down { .. }, _) => ('×'.fg(theme.bad), theme.bad),
            (_, Some(_)) => ('▲'.fg(theme.bad), theme.bad),
            (HostState::Connecting, _) => {
                (State::NotMeasured.symbol().fg(theme.faint), theme.faint)
            }
            _ if context.cluster[host].busy.is_some() => {
                ('•'.fg(theme.state_color(State::Busy)), theme.text)
            }
            _ if hosts.len() > 1 => (Span::raw(" "), theme.faint),
            _ => (Span::raw(" "), theme.text),
        };
        let style = match target {
            _ if pointed_at.is_some() => theme.badge(theme.accent),
            Some(Target::Pair(_, pair)) if pair.to == host => Style::new().fg(color).underlined(),
            _ => Style::new().fg(color),
        };
        let name = cut_start(
            context.names.of(host),
            usize::from(band.width).saturating_sub(2),
        );
        let line = Rect {
            y: band.y + band.height / 2,
            height: 1,
            ..band
        };
        Line::from(vec![mark, Span::styled(name, style)]).render(line, buffer);
    }
}

/// As many numbers as stand clear of each other, and always the cursor's.
pub fn draw_receivers(context: &ViewContext, layout: &MapLayout, body: Rect, buffer: &mut Buffer) {
    let columns = &context.state.columns;
    let (true, Some(cursor)) = (layout.ruler, columns.cursor_block()) else {
        return;
    };
    let tile = usize::from(layout.tile.width);
    let room = usize::from(layout.tile.face());
    let first_of = |column| columns.blocks(column, 1)[0];
    let labels: Vec<_> = (0..layout.columns.blocks)
        .map(|column| label(context, first_of(column), room))
        .collect();
    let widest = labels
        .iter()
        .map(|label| label.chars().count())
        .max()
        .unwrap_or(0);
    let stride = (widest + 1).div_ceil(tile).next_power_of_two();
    let span_of = |column: usize, label: &str| {
        let width = label.chars().count();
        let x = column * tile + room.saturating_sub(width) / 2;
        x..x + width
    };
    let receiver = match context.grids.target(context.state) {
        Some(Target::Pair(_, pair)) => pair.to,
        _ => first_of(cursor),
    };
    let own = label(context, receiver, room);
    let taken = span_of(cursor, &own);
    let last = usize::from(body.width);
    let shift = taken.end.saturating_sub(last).min(taken.start);
    let taken = taken.start - shift..taken.end - shift;
    let mut put = |x: usize, label: &str, style| {
        buffer.set_stringn(body.x + x as u16, body.y - 1, label, last - x, style);
    };
    for (column, label) in labels.iter().enumerate().step_by(stride) {
        let span = span_of(column, label);
        if span.end <= last && (span.end < taken.start || span.start > taken.end) {
            put(span.start, label, Style::new().fg(context.theme.faint));
        }
    }
    put(
        taken.start,
        &own,
        Style::new().fg(context.theme.accent).bold(),
    );
}

/// The whole name if all names fit, else the number or the letters at its end.
fn label(context: &ViewContext, host: HostId, room: usize) -> String {
    let name = context.names.of(host);
    if usize::from(context.names.longest()) <= room {
        return name.to_owned();
    }
    let digits = name.chars().rev().take_while(char::is_ascii_digit).count();
    let kept = if digits == 0 {
        room.max(2)
    } else {
        digits.min(5)
    };
    name.chars()
        .skip(name.chars().count().saturating_sub(kept))
        .collect()
}
