//! The list of metrics, which opens while the user steps through them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Text};
use ratatui::widgets::{Clear, Widget};

use crate::tui::context::ViewContext;
use crate::tui::state::measures;

const WIDTH: u16 = 26;

/// In the top right corner of `area`, where it hides neither heatmap.
pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let (theme, measures) = (context.theme, measures(context.cluster));
    let menu = Rect {
        x: area.right().saturating_sub(WIDTH),
        width: WIDTH,
        height: measures.len() as u16 + 2,
        ..area
    };
    let menu = menu.intersection(area);
    Clear.render(menu, buffer);
    buffer.set_style(menu, Style::new().fg(theme.text).bg(theme.background));
    let inner = context.panel("Metric", "m, M", menu, buffer);
    let has_baseline = context.cluster.settings().baseline.is_some();
    let lines = measures.into_iter().map(|measure| {
        let style = match measure {
            _ if measure == context.state.measure => theme.badge(theme.accent),
            _ if measure.needs_baseline() && !has_baseline => Style::new().fg(theme.faint),
            _ => Style::new(),
        };
        Line::styled(format!(" {measure}"), style)
    });
    Text::from_iter(lines).render(inner, buffer);
}
