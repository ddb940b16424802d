//! How keys and the mouse change what is shown.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;
use strum::VariantArray;

use super::grid::Target;
use super::host_order::{Sort, arrange};
use super::keys::{self, Action, Context};
use super::scene::Feed;
use super::screen::{Audience, Screen};
use super::state::{Footer, Panel, View, cycle};
use crate::model::grade::Measure;
use crate::model::settings::Probes;
use crate::model::{Pair, RailId};

const LONGEST_FILTER: usize = 200;

/// What the user wants that the screen can't do by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Quit,
    Save,
    /// Or go on, if paused.
    Pause,
    Retest(RailId, Pair),
    /// By so many seconds.
    Seek(f64),
    /// By this factor.
    Hasten(f64),
}

impl Screen {
    pub fn handle(&mut self, event: &Event, feed: Feed) -> Option<Order> {
        self.state.drop_missing_rails(feed.cluster);
        let action = match event {
            Event::Key(key) if is_interrupt(key) => Action::Quit,
            _ if self.audience == Audience::Public => return None,
            Event::Key(key) if key.modifiers.contains(KeyModifiers::CONTROL) => return None,
            Event::Key(key) if self.state.footer == Footer::Prompt => {
                self.edit_filter(key.code, feed);
                return None;
            }
            Event::Key(key) => keys::action(
                key.code,
                Context::new(&self.state, feed.cluster, feed.playback),
            )?,
            Event::Mouse(mouse) => self.point(*mouse)?,
            _ => return None,
        };
        self.state.footer = Footer::Keys;
        self.act(action, feed)
    }

    fn act(&mut self, action: Action, feed: Feed) -> Option<Order> {
        let state = &mut self.state;
        match action {
            Action::Quit => return Some(Order::Quit),
            Action::Save => return Some(Order::Save),
            Action::Pause => return Some(Order::Pause),
            Action::Seek(seconds) => return Some(Order::Seek(seconds)),
            Action::Hasten(factor) => return Some(Order::Hasten(factor)),
            Action::Retest => return self.retest(feed),
            Action::Down(steps) if state.view == View::Map => state.rows.step_blocks(steps),
            Action::Down(steps) => state.scroll = state.scroll.saturating_add_signed(steps),
            Action::Right(steps) => self.step_right(steps),
            Action::Inspect => match self.target(feed)? {
                Target::Pair(rail, pair) => self.state.open(View::Pair(rail, pair)),
                Target::Host(host) => self.state.open(View::Host(host)),
            },
            Action::InspectHost => {
                let host = self.target(feed)?.sender();
                self.state.open(View::Host(host));
            }
            Action::Back => self.back(feed),
            Action::NextFinding(steps) => self.visit_finding(steps, feed),
            Action::NextMeasure(steps) => {
                state.choose(cycle(Measure::VARIANTS, state.measure, steps))
            }
            Action::NextPanel(steps) => state.focus = cycle(&Panel::ALL, state.focus, steps),
            Action::NextRail(steps) => self.step_rail(steps, feed),
            Action::NextSort => {
                state.sort = cycle(Sort::VARIANTS, state.sort, 1);
                arrange(state, feed.cluster, feed.now);
            }
            Action::NextTheme => {
                self.themes.rotate_left(1);
                self.say(format!("theme: {}", self.themes[0].name));
            }
            Action::Filter => state.footer = Footer::Prompt,
            Action::ZoomIn if state.can_zoom_in() => {
                // A block opens at its worst pair.
                if let Target::Pair(_, pair) = self.target(feed)? {
                    self.state.go_to(pair);
                }
                self.state.zoom += 1;
            }
            Action::ZoomIn => {}
            Action::ZoomOut => state.zoom = state.zoom.saturating_sub(1),
            Action::FullScreen => state.full_screen ^= true,
            Action::Toggle(view) => state.open(if state.view == view { View::Map } else { view }),
        }
        None
    }

    fn target(&self, feed: Feed) -> Option<Target> {
        Some(match self.state.view {
            View::Pair(rail, pair) => Target::Pair(rail, pair),
            _ => match self.grids.target(&self.state)? {
                Target::Pair(rail, pair) if rail.index() >= feed.cluster.rails.len() => {
                    Target::Host(pair.from)
                }
                target => target,
            },
        })
    }

    fn step_right(&mut self, steps: isize) {
        let state = &mut self.state;
        match (state.view, state.focus) {
            (View::Map, Panel::Map(_)) => state.columns.step_blocks(steps),
            (View::Map, Panel::Power) => state.rows.step_hosts(steps),
            (View::Host(host), _) => {
                state.rows.go_to(host);
                state.rows.step_hosts(steps);
                state.open(View::Host(state.rows.cursor().unwrap_or(host)));
            }
            _ => {}
        }
    }

    fn step_rail(&mut self, steps: isize, feed: Feed) {
        let rails: Vec<_> = feed.cluster.rail_ids().collect();
        if let View::Pair(rail, _) = &mut self.state.view {
            *rail = cycle(&rails, *rail, steps);
        } else {
            let choices: Vec<_> = rails.into_iter().map(Some).chain([None]).collect();
            self.state.rail = cycle(&choices, self.state.rail, steps);
        }
    }

    fn retest(&mut self, feed: Feed) -> Option<Order> {
        let Target::Pair(rail, pair) = self.target(feed)? else {
            self.say("move to a pair to retest it");
            return None;
        };
        if feed.cluster.settings.probes == Probes::Passive {
            self.say("nothing is probed under --passive");
            return None;
        }
        let [from, to] = pair.hosts().map(|host| self.names.of(host));
        self.say(format!("retesting {from} and {to}, both ways"));
        Some(Order::Retest(rail, pair))
    }

    /// Undoes one thing at a time.
    fn back(&mut self, feed: Feed) {
        let state = &mut self.state;
        if state.view != View::Map {
            state.open(View::Map);
        } else if state.full_screen {
            state.full_screen = false;
        } else if state.zoom > 0 {
            state.zoom = 0;
        } else {
            state.filter.clear();
            arrange(state, feed.cluster, feed.now);
        }
    }

    fn edit_filter(&mut self, key: KeyCode, feed: Feed) {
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
        arrange(state, feed.cluster, feed.now);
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
        let (panel, row, column) = layout.hit(Position::new(mouse.column, mouse.row))?;
        let state = &mut self.state;
        let before = (state.focus, state.cursor());
        state.focus = panel;
        let band = state.rows.blocks(row, layout.tile.per_band());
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
