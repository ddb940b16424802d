//! The screen as a whole: its state between frames, and one frame.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::axis::Fit;
use super::context::{Snapshot, ViewContext};
use super::flag_hints::FlagHints;
use super::grid::Grids;
use super::layout::{self, MapLayout};
use super::names::Names;
use super::state::{Footer, State, View};
use super::theme::{Charset, Theme};
use super::tour::Stop;
use super::{host_order, host_table, panel, view};
use crate::model::grade::Measure;
use crate::model::settings::Origin;
use crate::model::{Cluster, Pair, RailId};
use crate::plan::measured_share;
use crate::text::ascii;

const MESSAGE_TIME: Duration = Duration::from_secs(8);
/// How long a kiosk stays on a finding or a view.
const KIOSK_STEP: Duration = Duration::from_secs(6);
/// How often the table is sorted while it follows the figures.
const SORT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DisplayMode {
    Interactive,
    /// It tours the findings and views, names are masked, and all keys but Ctrl-C are ignored.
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
    pub(super) tour: Stop,
    /// As of the last frame.
    pub(super) is_loading: bool,
    notes: Vec<String>,
    /// How long the screen has been up, which a pause or a seek doesn't touch.
    uptime: Duration,
    message_ends: Duration,
    next_kiosk_step: Duration,
    next_sort: Duration,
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
            tour: Stop::Hosts,
            is_loading: false,
            notes,
            uptime: Duration::ZERO,
            message_ends: Duration::ZERO,
            next_kiosk_step: Duration::ZERO,
            next_sort: Duration::ZERO,
        }
    }

    /// Leaves out the hints at these flags, such as `--all-pairs`, which the command refuses.
    pub fn without_hints_at(mut self, flags: Vec<String>) -> Self {
        if let FlagHints::AllBut(refused) = &mut self.names.flag_hints {
            *refused = flags;
        }
        self
    }

    /// Shows `message` on the last line for a while.
    pub fn show_message(&mut self, message: impl Into<String>) {
        self.show_for(Footer::Message(message.into()), MESSAGE_TIME);
    }

    pub(super) fn show_for(&mut self, footer: Footer, time: Duration) {
        self.state.footer = footer;
        self.message_ends = self.uptime + time;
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
        self.follow_cluster(snapshot);
        self.run_timers(snapshot, uptime);
        self.names.mask_new_switches(snapshot.cluster);
        let area = buffer.area;
        let headline = match self.display_mode {
            DisplayMode::Interactive => 0,
            DisplayMode::Kiosk => panel::headline::height(area.as_size(), &self.themes[0]),
        };
        let [header, headline, body, footer] = layout::frame(area, headline);
        self.lay_out(snapshot, area, body);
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
            panel::header::draw(&context, header, buffer);
            panel::headline::draw(&context, headline, buffer);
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

    /// Brings the state up to date with the rails, the leaves and the load.
    pub(super) fn follow_cluster(&mut self, Snapshot { cluster, now, .. }: Snapshot) {
        let state = &mut self.state;
        state.drop_missing_rails(cluster);
        state.measured = measured_share(cluster);
        host_order::follow_groups(state, cluster, now);
        let is_loading = cluster.full_load().is_some_and(|load| load.is_running);
        let has_lost_load = state.measure.is_under_load() && cluster.full_load().is_none();
        if is_loading != self.is_loading || has_lost_load {
            self.is_loading = is_loading;
            state.measure = match is_loading {
                true => Measure::under_load(state.measure.metric()),
                false => Measure::default_for(state.measure.metric()),
            };
        }
    }

    fn run_timers(&mut self, snapshot: Snapshot, uptime: Duration) {
        self.uptime = uptime;
        let is_timed = matches!(self.state.footer, Footer::Message(_) | Footer::MetricMenu);
        if is_timed && uptime >= self.message_ends {
            self.state.footer = Footer::Keys;
        }
        if self.display_mode == DisplayMode::Kiosk && uptime >= self.next_kiosk_step {
            self.next_kiosk_step = uptime + KIOSK_STEP;
            self.advance_tour(snapshot);
        }
        let is_following = self.state.view == View::Hosts && self.state.table.is_following();
        if is_following && uptime >= self.next_sort {
            self.next_sort = uptime + SORT_INTERVAL;
            host_table::sort(&mut self.state, snapshot);
        }
    }

    fn lay_out(&mut self, snapshot: Snapshot, area: Rect, body: Rect) {
        let state = &mut self.state;
        let fits = area.width >= layout::SMALLEST.width && area.height >= layout::SMALLEST.height;
        let half_blocks = self.themes[0].is_solid();
        self.layout = fits.then(|| MapLayout::new(body, state, &self.names, half_blocks));
        match state.view {
            View::Map if fits => self.grids.advance(snapshot.cluster, snapshot.now, state),
            View::Hosts if fits => {
                let room = usize::from(body.height - view::hosts::LINES_WITHOUT_HOSTS);
                let rows = &mut state.table.rows;
                rows.refit(Fit::unfolded(room.min(rows.hosts().len())));
            }
            _ => {}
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
