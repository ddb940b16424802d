//! The latest events, in short. A finding's sentence must leave the main view when it clears.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Text;
use ratatui::widgets::Widget;

use super::notices::Notice;
use crate::model::{LogEntry, LogTopic};
use crate::tui::context::ViewContext;

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let inner = context.panel("Events", "UTC", area, buffer);
    let latest = context.cluster.log().iter().rev();
    let notices = latest.filter_map(|entry| notice(context, entry));
    let lines = notices.flat_map(|notice| notice.lines(inner.width, 2));
    Text::from_iter(lines.take(inner.height.into())).render(inner, buffer);
}

/// `None` if a mask leaves nothing of the entry.
pub fn notice(context: &ViewContext, entry: &LogEntry) -> Option<Notice> {
    let (theme, names) = (context.theme, context.names);
    let about = |word: &str| match entry.text.subject() {
        Some(subject) => format!("{word}: {}", names.sentence(&subject)),
        None => word.to_owned(),
    };
    let (text, color) = match entry.topic {
        LogTopic::Found => (about("fault"), theme.bad),
        LogTopic::Cleared => (about("cleared"), theme.good),
        LogTopic::Info if names.hides(&entry.text) => return None,
        LogTopic::Info => (names.sentence(&entry.text), theme.text),
    };
    let time = format!("{}  ", context.clock(entry.at)).fg(theme.faint);
    Some(Notice::new(time, text, Style::new().fg(color)))
}
