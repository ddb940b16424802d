//! The screen as a whole: its state between frames, and one frame.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::context::{Snapshot, ViewContext};
use super::grid::Grids;
use super::layout::{self, MapLayout};
use super::names::Names;
use super::state::{Footer, State, View};
use super::theme::{Charset, Theme};
use super::{panel, view};
use crate::model::settings::Origin;
use crate::model::{Cluster, Pair, RailId};
use crate::text::ascii;

const MESSAGE_TIME: Duration = Duration::from_secs(8);
/// How long a kiosk stays on a finding.
const KIOSK_STEP: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DisplayMode {
    Interactive,
    /// Findings cycle, names are masked, and all keys but Ctrl-C are ignored.
    Kiosk,
}

pub struct Screen {
    pub(super) state: State,
    pub(super) grids: Grids,
    /// The one in use comes first.
    pub(super) themes: Vec<Theme>,
    pub(super) names: Names,
    pub(super) display_mode: DisplayMode,
    /// Of the map as it was last drawn.
    pub(super) layout: Option<MapLayout>,
    notes: Vec<String>,
    /// How long the screen has been up, which a pause or a seek doesn't touch.
    uptime: Duration,
    message_ends: Duration,
    next_kiosk_step: Duration,
}

impl Screen {
    pub fn new(
        cluster: &Cluster,
        theme: Theme,
        display_mode: DisplayMode,
        notes: Vec<String>,
    ) -> Self {
        Self {
            state: State::new(cluster),
            grids: Grids::default(),
            themes: theme.with_other_built_ins(),
            names: match display_mode {
                DisplayMode::Interactive => Names::real(cluster),
                DisplayMode::Kiosk => Names::masked(cluster),
            },
            display_mode,
            layout: None,
            notes,
            uptime: Duration::ZERO,
            message_ends: Duration::ZERO,
            next_kiosk_step: Duration::ZERO,
        }
    }

    /// Shows `message` on the last line for a while.
    pub fn show_message(&mut self, message: impl Into<String>) {
        self.state.footer = Footer::Message(message.into());
        self.message_ends = self.uptime + MESSAGE_TIME;
    }

    /// The pair whose history is wanted.
    pub fn inspected(&self) -> Option<(RailId, Pair)> {
        match self.state.view {
            View::Pair(rail, pair) => Some((rail, pair)),
            _ => None,
        }
    }

    /// Whether the last frame left blocks blank, so that the next should follow at once.
    pub fn is_unfinished(&self) -> bool {
        self.state.view == View::Map && self.layout.is_some() && !self.grids.are_complete()
    }

    /// Draws one frame over all of `buffer`.
    pub fn draw(&mut self, snapshot: Snapshot, uptime: Duration, buffer: &mut Buffer) {
        self.run_timers(snapshot, uptime);
        self.names.mask_new_switches(snapshot.cluster);
        let area = buffer.area;
        self.lay_out(snapshot, area);
        let theme = &self.themes[0];
        let context = ViewContext {
            cluster: snapshot.cluster,
            now: snapshot.now,
            playback: snapshot.playback,
            paused: snapshot.paused,
            state: &self.state,
            grids: &self.grids,
            theme,
            names: &self.names,
            display_mode: self.display_mode,
            notes: &self.notes,
        };
        buffer.set_style(area, Style::new().fg(theme.text).bg(theme.background));
        if let Some(map) = &self.layout {
            let [header, body, footer] = layout::frame(area);
            panel::header::draw(&context, header, buffer);
            let scrolled = view::draw(&context, map, body, buffer);
            panel::footer::draw(&context, footer, buffer);
            self.state.scroll = scrolled;
        } else {
            draw_too_small(&context, area, buffer);
        }
        if theme.charset == Charset::Ascii {
            convert_to_ascii(buffer);
        }
    }

    fn run_timers(&mut self, snapshot: Snapshot, uptime: Duration) {
        self.uptime = uptime;
        if matches!(self.state.footer, Footer::Message(_)) && uptime >= self.message_ends {
            self.state.footer = Footer::Keys;
        }
        if self.display_mode == DisplayMode::Kiosk && uptime >= self.next_kiosk_step {
            self.next_kiosk_step = uptime + KIOSK_STEP;
            self.visit_finding(1, snapshot);
        }
    }

    fn lay_out(&mut self, snapshot: Snapshot, area: Rect) {
        let state = &mut self.state;
        state.drop_missing_rails(snapshot.cluster);
        let fits = area.width >= layout::SMALLEST.width && area.height >= layout::SMALLEST.height;
        self.layout = fits.then(|| {
            let [_, body, _] = layout::frame(area);
            MapLayout::new(body, state, self.names.longest(), self.themes[0].is_solid())
        });
        if let Some(layout) = &self.layout {
            state.rows.refit(layout.rows);
            state.columns.refit(layout.columns);
            if state.view == View::Map {
                self.grids.advance(snapshot.cluster, snapshot.now, state);
            }
        }
    }
}

fn draw_too_small(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let simulated = context.cluster.settings().origin == Origin::Simulated;
    let label = if simulated { "simulated; " } else { "" };
    let (size, needed) = (area.as_size(), layout::SMALLEST);
    Paragraph::new(format!(
        "{label}the terminal is {size}, and fabtop needs {needed}"
    ))
    .wrap(Wrap { trim: true })
    .render(area, buffer);
}

/// Rewrites a finished frame for `--ascii`, so that no panel has to know about it.
fn convert_to_ascii(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if !cell.symbol().is_ascii() {
            cell.set_char(cell.symbol().chars().next().map_or('?', ascii));
        }
    }
}
