//! The map's labels: senders down the side, receivers along the top, and their leaves or racks.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::model::grade::State;
use crate::model::{HostId, HostState, Kind};
use crate::tui::axis::Axis;
use crate::tui::context::{ViewContext, culprits};
use crate::tui::grid::Target;
use crate::tui::layout::MapLayout;
use crate::tui::text_fit::cut_start;
use crate::tui::tiling::RowBorders;

/// What stands before the name of a host that is not simply up.
pub fn host_mark(
    context: &ViewContext,
    host: HostId,
    blamed: Option<Kind>,
) -> Option<Span<'static>> {
    let (theme, known) = (context.theme, &context.cluster[host]);
    Some(match (&known.state, blamed) {
        (HostState::Down { .. }, _) => '×'.fg(theme.bad),
        (_, Some(_)) => '▲'.fg(theme.bad),
        (HostState::Connecting, _) => State::NotMeasured.symbol().fg(theme.faint),
        _ if known.busy.is_some() => '•'.fg(theme.state_color(State::Busy)),
        _ => return None,
    })
}

/// The host with the most severe finding, if any has one.
pub fn most_blamed(hosts: &[HostId], culprits: &[Option<Kind>]) -> Option<HostId> {
    let blamed = hosts
        .iter()
        .filter_map(|&it| Some((culprits[it.index()]?, it)));
    blamed.min().map(|(_, host)| host)
}

/// A band of several hosts goes by the one at the cursor, else by a culprit, else by its first.
pub fn draw_senders(context: &ViewContext, layout: &MapLayout, buffer: &mut Buffer) {
    let (theme, rows) = (context.theme, &context.state.rows);
    let culprits = culprits(context.cluster);
    let target = context.grids.target(context.state);
    for (band, lines) in layout.bands(layout.names) {
        let hosts = rows.blocks(band.row, band.rows);
        let pointed_at = target.map(Target::sender).filter(|it| hosts.contains(it));
        let blamed = most_blamed(hosts, &culprits);
        let host = pointed_at.or(blamed).unwrap_or(hosts[0]);
        let kind = culprits[host.index()];
        let color = match &context.cluster[host].state {
            state if kind.is_some() || matches!(state, HostState::Down { .. }) => theme.bad,
            state if hosts.len() > 1 || *state == HostState::Connecting => theme.faint,
            _ => theme.text,
        };
        let style = match target {
            _ if pointed_at.is_some() => theme.badge(theme.accent),
            Some(Target::Pair(_, pair)) if pair.to == host => Style::new().fg(color).underlined(),
            _ => Style::new().fg(color),
        };
        let name = block_name(context, rows, host);
        let name = cut_start(&name, usize::from(lines.width).saturating_sub(2));
        let line = Rect {
            y: lines.y + lines.height / 2,
            height: 1,
            ..lines
        };
        let mark = match rows.is_by_group() {
            // That one of a leaf's hosts is down or busy says nothing of the leaf.
            true => blamed.map(|_| '▲'.fg(theme.bad)),
            false => host_mark(context, host, kind),
        };
        let mark = mark.unwrap_or(" ".into());
        Line::from(vec![mark, Span::styled(name, style)]).render(line, buffer);
    }
    draw_row_groups(context, layout, buffer);
}

/// The host's name or, where blocks are whole groups, its group's.
fn block_name(context: &ViewContext, axis: &Axis, host: HostId) -> String {
    match axis.group_of(host).filter(|_| axis.is_by_group()) {
        Some(group) => context.names.sentence(group),
        None => context.names.of(host).to_owned(),
    }
}

/// Each group's name, and a bracket along its rows.
fn draw_row_groups(context: &ViewContext, layout: &MapLayout, buffer: &mut Buffer) {
    let (rows, area) = (&context.state.rows, layout.group_names);
    if area.is_empty() || layout.tiling.row_borders == RowBorders::None {
        return;
    }
    for (hosts, lines) in layout.groups(rows, area) {
        for y in lines.top()..lines.bottom() {
            let glyph = match (y == lines.top(), y + 1 == lines.bottom()) {
                (true, true) => '─',
                (true, false) => '╭',
                (false, true) => '╰',
                (false, false) => '│',
            };
            let cell = &mut buffer[(area.right() - 1, y)];
            cell.set_char(glyph).set_fg(context.theme.faint);
        }
        if let Some((name, room @ 1..)) = rows.group_of(hosts[0]).zip(area.width.checked_sub(3)) {
            let name = cut_start(&context.names.sentence(name), room.into());
            let y = lines.y + (lines.height - 1) / 2;
            buffer.set_string(area.x + 1, y, name, Style::new().bold());
        }
    }
}

pub fn draw_receivers(context: &ViewContext, layout: &MapLayout, body: Rect, buffer: &mut Buffer) {
    let columns = &context.state.columns;
    let ruler = |above: u16| Rect {
        y: body.y - above,
        height: 1,
        ..body
    };
    match (layout.rulers, columns.has_borders() && columns.is_folded()) {
        (0, _) => {}
        (1, true) => draw_column_groups(context, layout, ruler(1), buffer),
        (1, false) => draw_columns(context, layout, ruler(1), buffer),
        _ => {
            draw_column_groups(context, layout, ruler(2), buffer);
            draw_columns(context, layout, ruler(1), buffer);
        }
    }
}

fn draw_column_groups(context: &ViewContext, layout: &MapLayout, ruler: Rect, buffer: &mut Buffer) {
    let columns = &context.state.columns;
    let starts =
        (0..layout.tiling.lefts.len()).filter(|&it| it == 0 || columns.has_border_before(it));
    let starts = Vec::from_iter(starts);
    let cursor_group = columns.cursor().and_then(|host| columns.group_of(host));
    for (place, &column) in starts.iter().enumerate() {
        let left = layout.tiling.lefts[column];
        let right =
            (starts.get(place + 1)).map_or(ruler.width, |&next| layout.tiling.lefts[next] - 1);
        let Some(group) = columns.group_of(columns.blocks(column, 1)[0]) else {
            continue;
        };
        let room = right.saturating_sub(left).into();
        let label = shortened(&context.names.sentence(group), room);
        let color = match Some(group) == cursor_group {
            true => context.theme.accent,
            false => context.theme.text,
        };
        if label.chars().count() <= room {
            let label = format!("{label:^room$}");
            buffer.set_string(
                ruler.x + left,
                ruler.y,
                label,
                Style::new().fg(color).bold(),
            );
        }
    }
}

/// As many labels as stand clear of each other, and always the cursor's.
fn draw_columns(context: &ViewContext, layout: &MapLayout, ruler: Rect, buffer: &mut Buffer) {
    let columns = &context.state.columns;
    let Some(cursor) = columns.cursor_block() else {
        return;
    };
    let first_of = |column| columns.blocks(column, 1)[0];
    let names = (0..layout.tiling.lefts.len()).map(|it| block_name(context, columns, first_of(it)));
    let names = Vec::from_iter(names);
    let face = usize::from(layout.tiling.tile.face());
    // Whole names only if all fit.
    let all_fit = names.iter().all(|name| name.chars().count() <= face);
    let label = |name: &str| {
        if all_fit {
            name.to_owned()
        } else {
            tail(name, face)
        }
    };
    let labels = Vec::from_iter(names.iter().map(|name| label(name)));
    let widest = labels.iter().map(|label| label.chars().count()).max();
    let stride = (widest.unwrap_or(0) + 1).div_ceil(layout.tiling.tile.width.into());
    let span_of = |column: usize, label: &str| {
        let width = label.chars().count();
        let x = usize::from(layout.tiling.lefts[column]) + face.saturating_sub(width).div_ceil(2);
        x..x + width
    };
    let receiver = match context.grids.target(context.state) {
        Some(Target::Pair(_, pair)) => pair.to,
        _ => first_of(cursor),
    };
    let own = label(&block_name(context, columns, receiver));
    let taken = span_of(cursor, &own);
    let last = usize::from(ruler.width);
    let shift = taken.end.saturating_sub(last).min(taken.start);
    let taken = taken.start - shift..taken.end - shift;
    let mut put = |x: usize, label: &str, style| {
        buffer.set_stringn(
            ruler.x + x as u16,
            ruler.y,
            label,
            last.saturating_sub(x),
            style,
        );
    };
    for (column, label) in labels
        .iter()
        .enumerate()
        .step_by(stride.next_power_of_two())
    {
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

fn shortened(name: &str, room: usize) -> String {
    match name.chars().count() <= room {
        true => name.to_owned(),
        false => tail(name, room),
    }
}

/// The number at the end of a name, or else its last letters.
fn tail(name: &str, room: usize) -> String {
    let kept = match name.chars().rev().take_while(char::is_ascii_digit).count() {
        0 => room.max(2),
        digits => digits.min(5),
    };
    let skipped = name.chars().count().saturating_sub(kept);
    name.chars().skip(skipped).collect()
}
