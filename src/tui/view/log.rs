//! The log of events, the latest first.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::page::Page;
use crate::model::{LogEntry, LogTopic};
use crate::tui::panel::notices::Notice;
use crate::tui::scene::Scene;

pub fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) -> usize {
    let mut page = Page::new(scene, area);
    if scene.cluster.log.is_empty() {
        page.line(scene.faint("Nothing has happened yet."));
    }
    for entry in scene.cluster.log.iter().rev() {
        page.notice(&notice(scene, entry));
    }
    page.draw("Log, latest first, in UTC", buffer)
}

pub fn notice(scene: &Scene, entry: &LogEntry) -> Notice {
    let theme = scene.theme;
    let (topic, color) = match entry.topic {
        LogTopic::Found => ("found    ", theme.bad),
        LogTopic::Cleared => ("cleared  ", theme.good),
        LogTopic::Info => ("", theme.faint),
    };
    let lead = scene.faint(format!("{}  {topic}", scene.clock(entry.at)));
    Notice::new(
        lead.style(Style::new().fg(color)),
        scene.names.sentence(&entry.text),
        Style::new(),
    )
}
