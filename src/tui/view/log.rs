//! The log of events, the latest first.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::text_panel::TextPanel;
use crate::model::{LogEntry, LogTopic};
use crate::tui::context::ViewContext;
use crate::tui::panel::notices::Notice;

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) -> usize {
    let mut page = TextPanel::new(context, area);
    if context.cluster.log().is_empty() {
        page.line(context.faint("Nothing has happened yet."));
    }
    for entry in context.cluster.log().iter().rev() {
        page.notice(&notice(context, entry));
    }
    page.draw("Events, latest first, in UTC", buffer)
}

fn notice(context: &ViewContext, entry: &LogEntry) -> Notice {
    let theme = context.theme;
    let (topic, color) = match entry.topic {
        LogTopic::Found => ("found    ", theme.bad),
        LogTopic::Cleared => ("cleared  ", theme.good),
        LogTopic::Info => ("", theme.faint),
    };
    let lead = context.faint(format!("{}  {topic}", context.clock(entry.at)));
    Notice::new(
        lead.style(Style::new().fg(color)),
        context.names.sentence(&entry.text),
        Style::new(),
    )
}
