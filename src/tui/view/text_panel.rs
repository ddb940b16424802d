//! A panel of text that scrolls.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::Widget;

use crate::text::printable;
use crate::tui::context::ViewContext;
use crate::tui::panel::notices::Notice;

pub struct TextPanel<'a> {
    context: &'a ViewContext<'a>,
    area: Rect,
    lines: Vec<Line<'static>>,
}

impl<'a> TextPanel<'a> {
    pub fn new(context: &'a ViewContext<'a>, area: Rect) -> Self {
        Self {
            context,
            area,
            lines: Vec::new(),
        }
    }

    /// The room for text, inside the border and the margins.
    pub fn width(&self) -> u16 {
        self.area.width.saturating_sub(4)
    }

    pub fn line(&mut self, line: impl Into<Line<'static>>) {
        self.lines.push(line.into());
    }

    pub fn gap(&mut self) {
        if !self.lines.is_empty() {
            self.line("");
        }
    }

    pub fn heading(&mut self, text: &'static str) {
        self.gap();
        self.line(text.bold().fg(self.context.theme.accent));
    }

    pub fn notice(&mut self, notice: &Notice) {
        self.lines.extend(notice.lines(self.width(), usize::MAX));
    }

    /// `text` beside a faint label.
    pub fn field(&mut self, label: &str, text: &str, style: Style) {
        let label = self
            .context
            .faint(format!("{:<10} ", printable(label).into_owned()));
        self.notice(&Notice::new(label, printable(text).into_owned(), style));
    }

    /// A heading and its items, or nothing if there are none.
    pub fn list(&mut self, heading: &'static str, items: Vec<String>) {
        if !items.is_empty() {
            self.heading(heading);
        }
        for item in items {
            self.notice(&Notice::new(self.context.faint("· "), item, Style::new()));
        }
    }

    /// Gives the lines that it has scrolled by.
    pub fn draw(self, title: &str, buffer: &mut Buffer) -> usize {
        let (room, all) = (
            usize::from(self.area.height.saturating_sub(2)),
            self.lines.len(),
        );
        let scroll = self.context.state.scroll.min(all.saturating_sub(room));
        let place = (all > room).then(|| format!("↑↓ {}-{} of {all}", scroll + 1, scroll + room));
        let inner = self
            .context
            .panel(title, &place.unwrap_or_default(), self.area, buffer);
        Text::from_iter(self.lines.into_iter().skip(scroll).take(room)).render(inner, buffer);
        scroll
    }
}
