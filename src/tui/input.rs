//! How keys and the mouse change what is shown.

use std::time::Duration;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;
use strum::VariantArray;

use super::context::Snapshot;
use super::grid::Target;
use super::host_order::{Sort, arrange};
use super::host_table::{self, Column};
use super::keys::{self, Action, KeyContext};
use super::screen::{DisplayMode, Screen};
use super::state::{Footer, Panel, View, cycle, measures};
use crate::model::settings::Probes;
use crate::model::{Pair, RailId};

const LONGEST_FILTER: usize = 200;
const MENU_TIME: Duration = Duration::from_secs(3);

/// What the user wants that the screen can't do by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UserRequest {
    Quit,
    Save,
    /// Or go on, if paused.
    Pause,
    Retest(RailId, Pair),
    StopLoad,
    /// By so many seconds.
    Seek(f64),
    /// By this factor.
    ChangeSpeed(f64),
}

impl Screen {
    pub fn handle(&mut self, event: &Event, snapshot: Snapshot) -> Option<UserRequest> {
        self.follow_cluster(snapshot);
        let action = match event {
            Event::Key(key) if is_interrupt(key) => Action::Quit,
            _ if self.display_mode == DisplayMode::Kiosk => return None,
            Event::Key(key) if key.modifiers.contains(KeyModifiers::CONTROL) => return None,
            Event::Key(key) if self.state.footer == Footer::Prompt => {
                self.edit_filter(key.code, snapshot);
                return None;
            }
            Event::Key(key) => keys::action(
                key.code,
                KeyContext::new(&self.state, snapshot.cluster, snapshot.playback),
            )?,
            Event::Mouse(mouse) => self.point(*mouse)?,
            _ => return None,
        };
        self.state.footer = Footer::Keys;
        self.act(action, snapshot)
    }

    fn act(&mut self, action: Action, snapshot: Snapshot) -> Option<UserRequest> {
        let state = &mut self.state;
        match action {
            Action::Quit => return Some(UserRequest::Quit),
            Action::Save => return Some(UserRequest::Save),
            Action::Pause => return Some(UserRequest::Pause),
            Action::Seek(seconds) => return Some(UserRequest::Seek(seconds)),
            Action::ChangeSpeed(factor) => return Some(UserRequest::ChangeSpeed(factor)),
            Action::Retest => return self.retest(snapshot),
            Action::StopLoad => {
                self.show_message("the load stops at the end of this step");
                return Some(UserRequest::StopLoad);
            }
            Action::Down(steps) => match state.view {
                View::Map => state.rows.step_blocks(steps),
                View::Fabric => state.rows.step_groups(steps),
                View::Hosts => state.table.rows.step_hosts(steps),
                _ => state.scroll = state.scroll.saturating_add_signed(steps),
            },
            Action::Right(steps) => self.step_right(steps, snapshot),
            Action::Show(view) => self.switch_to(view, snapshot),
            Action::Inspect => match self.target(snapshot)? {
                Target::Pair(rail, pair) => self.state.open(View::Pair(rail, pair)),
                Target::Host(host) => self.state.open(View::Host(host)),
            },
            Action::InspectHost => {
                let host = self.target(snapshot)?.sender();
                self.state.open(View::Host(host));
            }
            Action::Back => self.back(snapshot),
            Action::NextFinding(steps) => self.visit_finding(steps, snapshot),
            Action::NextMeasure(steps) => {
                state.choose(cycle(&measures(snapshot.cluster), state.measure, steps));
                self.show_for(Footer::MetricMenu, MENU_TIME);
            }
            Action::NextPanel(steps) => state.focus = cycle(&Panel::ALL, state.focus, steps),
            Action::NextRail(steps) => self.step_rail(steps, snapshot),
            Action::NextSort if state.view == View::Hosts => self.step_right(1, snapshot),
            Action::ReverseSort => {
                state.table.is_reversed ^= true;
                host_table::sort(state, snapshot);
            }
            Action::FoldByGroup => {
                state.is_by_group ^= true;
                state.sort = Sort::Group;
                arrange(state, snapshot.cluster, snapshot.now);
            }
            Action::NextSort => {
                state.is_by_group = false;
                state.sort = cycle(Sort::VARIANTS, state.sort, 1);
                arrange(state, snapshot.cluster, snapshot.now);
            }
            Action::NextTheme => {
                self.themes.rotate_left(1);
                self.show_message(format!("theme: {}", self.themes[0].name));
            }
            Action::Filter => state.footer = Footer::Prompt,
            Action::ZoomIn if state.can_zoom_in() => {
                // A block opens at its worst pair.
                if let Target::Pair(_, pair) = self.target(snapshot)? {
                    self.state.go_to(pair);
                }
                self.state.zoom += 1;
                self.state.is_by_group = false;
            }
            Action::ZoomIn => {}
            Action::ZoomOut => state.zoom = state.zoom.saturating_sub(1),
            Action::FullScreen => state.full_screen ^= true,
            Action::Toggle(view) => state.open(if state.view == view { state.home } else { view }),
        }
        None
    }

    /// Opens the maps, the fabric or the table.
    pub(super) fn switch_to(&mut self, view: View, snapshot: Snapshot) {
        let target = self.target(snapshot);
        let state = &mut self.state;
        state.open(view);
        match view {
            View::Hosts => host_table::sort(state, snapshot),
            View::Fabric => {
                match target {
                    Some(Target::Pair(_, pair)) => state.go_to(pair),
                    Some(Target::Host(host)) => state.rows.go_to(host),
                    None => {}
                }
                // Two hosts of one leaf have no path between switches to show.
                for steps in [1, -1] {
                    let groups = state
                        .cursor()
                        .map(|it| it.hosts().map(|host| state.columns.group_of(host)));
                    if matches!(groups, Some([Some(from), Some(to)]) if from == to) {
                        state.columns.step_groups(steps);
                    }
                }
            }
            _ => {}
        }
    }

    fn target(&self, snapshot: Snapshot) -> Option<Target> {
        Some(match self.state.view {
            View::Pair(rail, pair) => Target::Pair(rail, pair),
            _ => match self.grids.target(&self.state)? {
                Target::Pair(rail, pair) if rail.index() >= snapshot.cluster.rails().len() => {
                    Target::Host(pair.from)
                }
                target => target,
            },
        })
    }

    fn step_right(&mut self, steps: isize, snapshot: Snapshot) {
        let state = &mut self.state;
        match (state.view, state.focus) {
            (View::Map, Panel::Map(_)) => state.columns.step_blocks(steps),
            (View::Map, Panel::Power) => state.rows.step_hosts(steps),
            (View::Fabric, _) => state.columns.step_groups(steps),
            (View::Hosts, _) => {
                state.table.sorted_by = cycle(Column::VARIANTS, state.table.sorted_by, steps);
                state.table.is_reversed = false;
                host_table::sort(state, snapshot);
            }
            (View::Host(host), _) => {
                let hosts = match state.home {
                    View::Hosts => &mut state.table.rows,
                    _ => &mut state.rows,
                };
                hosts.go_to(host);
                hosts.step_hosts(steps);
                let next = hosts.cursor().unwrap_or(host);
                state.open(View::Host(next));
            }
            _ => {}
        }
    }

    fn step_rail(&mut self, steps: isize, snapshot: Snapshot) {
        let rails: Vec<_> = snapshot.cluster.rail_ids().collect();
        if let View::Pair(rail, _) = &mut self.state.view {
            *rail = cycle(&rails, *rail, steps);
        } else if self.state.view == View::Fabric {
            self.state.rail = Some(cycle(&rails, self.state.one_rail(), steps));
        } else {
            let choices: Vec<_> = rails.into_iter().map(Some).chain([None]).collect();
            self.state.rail = cycle(&choices, self.state.rail, steps);
        }
    }

    fn retest(&mut self, snapshot: Snapshot) -> Option<UserRequest> {
        let Target::Pair(rail, pair) = self.target(snapshot)? else {
            self.show_message("move to a pair to retest it");
            return None;
        };
        if snapshot.cluster.settings().probes == Probes::Passive {
            self.show_message("nothing is probed under --passive");
            return None;
        }
        let [from, to] = pair.hosts().map(|host| self.names.of(host));
        self.show_message(format!("retesting {from} and {to}, both ways"));
        Some(UserRequest::Retest(rail, pair))
    }

    /// Undoes one thing at a time.
    fn back(&mut self, snapshot: Snapshot) {
        let state = &mut self.state;
        if state.view != state.home {
            state.open(state.home);
        } else if state.view == View::Hosts && !state.filter.is_empty() {
            self.edit_filter(KeyCode::Esc, snapshot);
        } else if state.view != View::Map {
            state.open(View::Map);
        } else if state.is_by_group {
            state.is_by_group = false;
        } else if state.full_screen {
            state.full_screen = false;
        } else if state.zoom > 0 {
            state.zoom = 0;
        } else {
            state.filter.clear();
            arrange(state, snapshot.cluster, snapshot.now);
        }
    }

    fn edit_filter(&mut self, key: KeyCode, snapshot: Snapshot) {
        let state = &mut self.state;
        match key {
            KeyCode::Char(c) if state.filter.len() < LONGEST_FILTER => state.filter.push(c),
            KeyCode::Backspace => _ = state.filter.pop(),
            KeyCode::Enter => state.footer = Footer::Keys,
            KeyCode::Esc => {
                state.filter.clear();
                state.footer = Footer::Keys;
            }
            _ => return,
        }
        arrange(state, snapshot.cluster, snapshot.now);
        if state.view == View::Hosts {
            host_table::sort(state, snapshot);
        }
    }

    /// A click moves the cursor, and one where the cursor already is inspects.
    fn point(&mut self, mouse: MouseEvent) -> Option<Action> {
        let on_map = self.state.view == View::Map;
        match mouse.kind {
            MouseEventKind::ScrollUp => return Some(Action::Down(if on_map { -1 } else { -3 })),
            MouseEventKind::ScrollDown => return Some(Action::Down(if on_map { 1 } else { 3 })),
            MouseEventKind::Down(MouseButton::Left) | MouseEventKind::Drag(_) if on_map => {}
            _ => return None,
        }
        let layout = self.layout.as_ref()?;
        let (panel, band, column) = layout.hit(Position::new(mouse.column, mouse.row))?;
        let state = &mut self.state;
        let before = (state.focus, state.cursor());
        state.focus = panel;
        let band = state.rows.blocks(band.row, band.rows);
        if !band.contains(&state.rows.cursor()?) {
            state.rows.go_to(*band.first()?);
        }
        if let Some(column) = column.filter(|_| column != state.columns.cursor_block()) {
            state
                .columns
                .go_to(*state.columns.blocks(column, 1).first()?);
        }
        let inspect = if column.is_some() {
            Action::Inspect
        } else {
            Action::InspectHost
        };
        let is_click = matches!(mouse.kind, MouseEventKind::Down(_));
        (is_click && before == (state.focus, state.cursor())).then_some(inspect)
    }
}

fn is_interrupt(key: &KeyEvent) -> bool {
    key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL)
}
