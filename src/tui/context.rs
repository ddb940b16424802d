//! All that a view may look at.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Widget};

use super::DisplayMode;
use super::grid::Grids;
use super::names::Names;
use super::state::State;
use super::text_fit::first_fitting;
use super::theme::Theme;
use crate::model::{Cluster, Kind};
use crate::units::Moment;

/// What there is to show at one moment.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub cluster: &'a Cluster,
    pub now: Moment,
    pub playback: Playback,
    pub paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Playback {
    Live { recording: bool },
    Replay { length: Moment, speed: f64 },
}

pub struct ViewContext<'a> {
    pub cluster: &'a Cluster,
    pub now: Moment,
    pub playback: Playback,
    pub paused: bool,
    pub state: &'a State,
    pub grids: &'a Grids,
    pub theme: &'a Theme,
    pub names: &'a Names,
    pub display_mode: DisplayMode,
    /// On how the user's input was read.
    pub notes: &'a [String],
}

/// By host, the most severe active finding that blames it.
pub fn culprits(cluster: &Cluster) -> Vec<Option<Kind>> {
    let mut kinds = vec![None; cluster.hosts().len()];
    for seen in cluster.verdict().active() {
        for host in seen.finding.blamed_hosts() {
            kinds[host.index()].get_or_insert(seen.finding.kind);
        }
    }
    kinds
}

impl ViewContext<'_> {
    /// The time of day, in UTC.
    pub fn clock(&self, moment: Moment) -> String {
        let stamp = humantime::format_rfc3339_seconds(self.cluster.wall_time(moment)).to_string();
        stamp[11..19].to_owned()
    }

    pub fn faint(&self, text: impl Into<String>) -> Span<'static> {
        text.into().fg(self.theme.faint)
    }

    /// A panel's border.
    pub fn frame(&self, title: &str, in_focus: bool) -> Block<'static> {
        let title = format!(" {title} ").bold();
        let (border, title) = if in_focus {
            (self.theme.faint, title.fg(self.theme.accent).underlined())
        } else {
            (self.theme.border, title.fg(self.theme.text))
        };
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(Style::new().fg(border))
            .title(title)
    }

    /// Draws a plain panel, and gives the room inside it, less a margin at each side.
    pub fn panel(&self, title: &str, aside: &str, area: Rect, buffer: &mut Buffer) -> Rect {
        let frame = self.frame(title, false).padding(Padding::horizontal(1));
        let frame = frame.title(self.aside(&[aside], title, area));
        let inner = frame.inner(area);
        frame.render(area, buffer);
        inner
    }

    /// The first of `choices` that has room on a panel's border, to the right of its title.
    pub fn aside(&self, choices: &[&str], title: &str, area: Rect) -> Line<'static> {
        let room = usize::from(area.width).saturating_sub(title.chars().count() + 6);
        let fitting = first_fitting(choices, room).filter(|text| !text.is_empty());
        let spans = fitting.map(|text| self.faint(format!(" {text} ")));
        Line::from_iter(spans).right_aligned()
    }
}
