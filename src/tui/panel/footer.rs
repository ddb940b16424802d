//! The last line: the keys of the view, the filter as it is typed, or a message.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{events, legend};
use crate::text::{counted, printable};
use crate::tui::DisplayMode;
use crate::tui::context::ViewContext;
use crate::tui::host_order::Sort;
use crate::tui::keys::{BINDINGS, KeyContext};
use crate::tui::state::{Footer, View};
use crate::tui::text_fit::{cut_end, cut_start, join_fitting};

/// How long a wall screen shows an event here, where it is seen in every view.
const EVENT_TIME: Duration = Duration::from_secs(20);

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let area = area.inner(Margin::new(1, 0));
    let theme = context.theme;
    let mut parts = Vec::new();
    if context.paused {
        parts.push((
            0,
            Span::styled(" paused: p resumes ", theme.badge(theme.warning)).into(),
        ));
    }
    match &context.state.footer {
        _ if context.display_mode == DisplayMode::Kiosk => {
            parts.extend(latest_event(context, area.width).map(|event| (0, event)));
            let is_map = context.state.view == View::Map;
            parts.extend(is_map.then(|| (1, legend::states(context, area.width))));
        }
        Footer::Keys | Footer::MetricMenu => {
            parts.extend(view_badges(context).chain(hints(context)))
        }
        Footer::Message(message) => {
            let message = cut_end(&printable(message), area.width.into());
            parts.push((0, message.fg(theme.accent).into()));
        }
        Footer::Prompt => {
            let typed = cut_start(
                &printable(&context.state.filter),
                usize::from(area.width) / 2,
            );
            let prompt = vec!["/".bold().fg(theme.accent), typed.into(), " ".reversed()];
            let count = counted(context.state.rows.hosts().len(), "host");
            parts.extend([
                (0, prompt.into()),
                (1, context.faint(count).into()),
                (2, hint(context, "enter", "keep")),
                (2, hint(context, "esc", "clear")),
            ]);
        }
    }
    join_fitting(parts, &"  ".into(), area.width).render(area, buffer);
}

fn latest_event(context: &ViewContext, width: u16) -> Option<Line<'static>> {
    let latest = context.cluster.log().back();
    let entry = latest.filter(|entry| context.now.since(entry.at) < EVENT_TIME)?;
    events::notice(context, entry)?.lines(width, 1).pop()
}

/// Each way in which the map is not all hosts in their own order.
fn view_badges<'a>(context: &'a ViewContext) -> impl Iterator<Item = (u8, Line<'static>)> + 'a {
    let state = context.state;
    let is_map = state.view == View::Map;
    let filter = format!("/{}", cut_end(&printable(&state.filter), 16));
    let ways = [
        (!state.filter.is_empty()).then_some(filter),
        (is_map && state.sort != Sort::Group).then(|| state.sort.to_string()),
        (is_map && state.is_by_group).then(|| Sort::Group.to_string()),
        (is_map && state.zoom > 0).then(|| format!("zoom ×{}", 1 << state.zoom)),
    ];
    let badge = |way| {
        Span::styled(
            format!(" {way} "),
            context.theme.badge(context.theme.accent),
        )
    };
    let shown = ways
        .into_iter()
        .flatten()
        .filter(|_| state.view == state.home);
    shown.map(move |way| (0, badge(way).into()))
}

fn hints<'a>(context: &'a ViewContext) -> impl Iterator<Item = (u8, Line<'static>)> + 'a {
    let keys = KeyContext::new(context.state, context.cluster, context.playback);
    BINDINGS.iter().filter_map(move |binding| {
        Some((
            (binding.rank)(keys)?,
            hint(context, binding.label, binding.hint),
        ))
    })
}

fn hint(context: &ViewContext, key: &'static str, effect: &str) -> Line<'static> {
    vec![
        key.bold().fg(context.theme.accent),
        context.faint(format!(" {effect}")),
    ]
    .into()
}
