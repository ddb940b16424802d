//! The keys, and how to read the map.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use strum::VariantArray;

use super::text_panel::TextPanel;
use crate::model::grade::State;
use crate::tui::context::ViewContext;
use crate::tui::keys::BINDINGS;
use crate::tui::panel::legend;
use crate::tui::panel::notices::Notice;

const TWO_PAGES_WIDTH: u16 = 130;

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) -> usize {
    if area.width < TWO_PAGES_WIDTH {
        let mut page = TextPanel::new(context, area);
        list_keys(context, &mut page);
        page.heading("Reading the map");
        explain_map(context, &mut page);
        return page.draw("Help", buffer);
    }
    let halves = Layout::horizontal([Constraint::Fill(1); 2]).areas(area);
    let [mut keys, mut map] = halves.map(|half| TextPanel::new(context, half));
    list_keys(context, &mut keys);
    explain_map(context, &mut map);
    keys.draw("Help", buffer)
        .max(map.draw("Reading the map", buffer))
}

fn list_keys(context: &ViewContext, page: &mut TextPanel) {
    let keys = BINDINGS
        .iter()
        .map(|binding| (binding.label, binding.about));
    for (label, about) in keys.chain([("click", "move the cursor; click again to inspect")]) {
        let label = format!("{label:>5}  ").bold().fg(context.theme.accent);
        page.notice(&Notice::new(label, about.to_owned(), Style::new()));
    }
}

fn explain_map(context: &ViewContext, page: &mut TextPanel) {
    let theme = context.theme;
    let guide = "Rows send and columns receive. A bright row is a slow sender, a bright column a \
         slow receiver, and a cross a host that is bad both ways. A rail is one network, with one \
         port of each host on it. A cell that stands for several pairs or rails shows the worst. \
         In the fabric view, ↑↓ change the sender's leaf and ←→ the receiver's.";
    page.notice(&Notice::new("".into(), guide.to_owned(), Style::new()));
    page.gap();
    let [near, far] = ["normal ", " worst, on a log scale"].map(|end| context.faint(end));
    page.line(Line::from_iter(itertools::chain!(
        [near],
        legend::ramp(theme, 16),
        [far]
    )));
    page.heading("In a cell");
    let entry =
        |glyph: char, color, text| Notice::new(format!(" {glyph}  ").fg(color), text, Style::new());
    for &state in State::VARIANTS {
        let text = format!("{state}: {}", state.meaning());
        page.notice(&entry(state.symbol(), theme.state_color(state), text));
    }
    page.heading("Before a name");
    for (glyph, color, text) in [
        ('▲', theme.bad, "a finding names this host"),
        ('×', theme.bad, "the host is down"),
        ('•', theme.state_color(State::Busy), "the host runs a job"),
        (
            State::NotMeasured.symbol(),
            theme.faint,
            "fabtop is logging in",
        ),
    ] {
        page.notice(&entry(glyph, color, text.to_owned()));
    }
}
