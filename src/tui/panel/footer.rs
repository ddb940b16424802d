//! The last line: the keys of the view, the filter as it is typed, or a message.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::legend;
use crate::text::{counted, printable};
use crate::tui::Audience;
use crate::tui::host_order::Sort;
use crate::tui::keys::{BINDINGS, Context};
use crate::tui::scene::Scene;
use crate::tui::state::{Footer, View};
use crate::tui::words::{cut_end, cut_start, join_fitting};

pub fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let area = area.inner(Margin::new(1, 0));
    let theme = scene.theme;
    let mut parts = Vec::new();
    if scene.paused {
        parts.push((
            0,
            Span::styled(" paused: p resumes ", theme.badge(theme.warning)).into(),
        ));
    }
    match &scene.state.footer {
        _ if scene.audience == Audience::Public => {
            parts.push((0, legend::states(scene, area.width)))
        }
        Footer::Keys => parts.extend(view_badges(scene).chain(hints(scene))),
        Footer::Message(message) => {
            let message = cut_end(&printable(message), area.width.into());
            parts.push((0, message.fg(theme.accent).into()));
        }
        Footer::Prompt => {
            let typed = cut_start(&printable(&scene.state.filter), usize::from(area.width) / 2);
            let prompt = vec!["/".bold().fg(theme.accent), typed.into(), " ".reversed()];
            let count = counted(scene.state.rows.hosts().len(), "host");
            parts.extend([
                (0, prompt.into()),
                (1, scene.faint(count).into()),
                (2, hint(scene, "enter", "keep")),
                (2, hint(scene, "esc", "clear")),
            ]);
        }
    }
    join_fitting(parts, &"  ".into(), area.width).render(area, buffer);
}

/// Each way in which the map is not all hosts in their own order.
fn view_badges<'a>(scene: &'a Scene) -> impl Iterator<Item = (u8, Line<'static>)> + 'a {
    let state = scene.state;
    let filter = format!("/{}", cut_end(&printable(&state.filter), 16));
    let ways = [
        (!state.filter.is_empty()).then_some(filter),
        (state.sort != Sort::Listed).then(|| state.sort.to_string()),
        (state.zoom > 0).then(|| format!("zoom ×{}", 1 << state.zoom)),
    ];
    let badge = |way| Span::styled(format!(" {way} "), scene.theme.badge(scene.theme.accent));
    let shown = ways
        .into_iter()
        .flatten()
        .filter(|_| state.view == View::Map);
    shown.map(move |way| (0, badge(way).into()))
}

fn hints<'a>(scene: &'a Scene) -> impl Iterator<Item = (u8, Line<'static>)> + 'a {
    let context = Context::new(scene.state, scene.cluster, scene.playback);
    BINDINGS.iter().filter_map(move |binding| {
        Some((
            (binding.rank)(context)?,
            hint(scene, binding.label, binding.hint),
        ))
    })
}

fn hint(scene: &Scene, key: &'static str, effect: &str) -> Line<'static> {
    vec![
        key.bold().fg(scene.theme.accent),
        scene.faint(format!(" {effect}")),
    ]
    .into()
}
