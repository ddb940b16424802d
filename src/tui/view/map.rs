//! The main view: latency, bandwidth and power side by side, and what they add up to.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::widgets::Widget;

use crate::tui::DisplayMode;
use crate::tui::context::ViewContext;
use crate::tui::layout::MapLayout;
use crate::tui::panel::{
    cursor_line, events, graphs, heatmap, labels, legend, metric_menu, notices, power,
};
use crate::tui::state::{Footer, Panel};

/// From this height on, the notices can spare two lines for a border.
const FRAMED_HEIGHT: u16 = 6;
/// From this width on, the latest events stand beside them.
const TWO_PANELS_WIDTH: u16 = 130;

pub fn draw(context: &ViewContext, layout: &MapLayout, buffer: &mut Buffer) {
    for &placed in &layout.panels {
        match placed.panel {
            Panel::Map(metric) => heatmap::draw(context, layout, placed, metric, buffer),
            Panel::Power => power::draw(context, layout, placed, buffer),
        }
    }
    labels::draw_senders(context, layout, buffer);
    cursor_line::draw(context, layout.cursor_line, buffer);
    graphs::draw(context, layout.graphs, buffer);

    let mut room = layout.notices.inner(Margin::new(1, 0));
    if layout.notices.height >= FRAMED_HEIGHT {
        room = draw_frames(context, layout.notices, buffer);
    }
    let used = notices::draw(
        context,
        power::explanation(context, layout).is_none(),
        room,
        buffer,
    );
    // On the frame's last line, or else on one that the notices have left free.
    if context.display_mode == DisplayMode::Interactive && used < layout.notices.height.into() {
        let y = layout.notices.bottom() - 1;
        legend::states(context, room.width).right_aligned().render(
            Rect {
                y,
                height: 1,
                ..room
            },
            buffer,
        );
    }
    if context.state.footer == Footer::MetricMenu {
        metric_menu::draw(
            context,
            layout.panels[0].frame.union(layout.notices),
            buffer,
        );
    }
}

/// Gives the room for the notices.
fn draw_frames(context: &ViewContext, mut area: Rect, buffer: &mut Buffer) -> Rect {
    if area.width >= TWO_PANELS_WIDTH {
        let [left, right] =
            Layout::horizontal([Constraint::Fill(2), Constraint::Fill(1)]).areas(area);
        events::draw(context, right, buffer);
        area = left;
    }
    context.panel("Findings", "", area, buffer)
}
