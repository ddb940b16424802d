//! The last line: the keys of the view, the filter as it is typed, or a message.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::legend;
use crate::text::{counted, printable};
use crate::tui::DisplayMode;
use crate::tui::context::ViewContext;
use crate::tui::host_order::Sort;
use crate::tui::keys::{BINDINGS, KeyContext};
use crate::tui::state::{Footer, View};
use crate::tui::text_fit::{cut_end, cut_start, join_fitting};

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
            parts.push((0, legend::states(context, area.width)))
        }
        Footer::Keys => parts.extend(view_badges(context).chain(hints(context))),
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

/// Each way in which the map is not all hosts in their own order.
fn view_badges<'a>(context: &'a ViewContext) -> impl Iterator<Item = (u8, Line<'static>)> + 'a {
    let state = context.state;
    let filter = format!("/{}", cut_end(&printable(&state.filter), 16));
    let ways = [
        (!state.filter.is_empty()).then_some(filter),
        (state.sort != Sort::Listed).then(|| state.sort.to_string()),
        (state.zoom > 0).then(|| format!("zoom ×{}", 1 << state.zoom)),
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
        .filter(|_| state.view == View::Map);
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
