//! The screen as a user meets it: keys in, cells out.

mod behaviour;
mod demo;
mod fabric;
mod fixture;
mod host_table;
mod incident;
mod load;
mod snapshots;
mod switches;

use std::time::Duration;

use crossterm::event::{Event, KeyCode};
use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::theme::{Charset, Depth, Palette, Theme};
use super::{DisplayMode, Playback, Screen, Snapshot, UserRequest};
use crate::model::Cluster;
use crate::units::Moment;

const ENTER: char = '\n';
const ESC: char = '\x1b';

/// A screen with a cluster behind it and a terminal in front.
struct TestScreen {
    cluster: Cluster,
    now: Moment,
    uptime: Duration,
    playback: Playback,
    screen: Screen,
    area: Rect,
    requests: Vec<UserRequest>,
}

impl TestScreen {
    fn new(cluster: Cluster) -> Self {
        Self::with(
            cluster,
            Depth::Full,
            Charset::Unicode,
            DisplayMode::Interactive,
        )
    }

    fn with(cluster: Cluster, depth: Depth, charset: Charset, display_mode: DisplayMode) -> Self {
        let theme = Theme::new(&Palette::default(), depth, charset);
        Self {
            screen: Screen::new(&cluster, theme, display_mode, Vec::new()),
            cluster,
            now: fixture::at(14),
            uptime: Duration::ZERO,
            playback: Playback::Live { recording: false },
            area: Rect::new(0, 0, 80, 24),
            requests: Vec::new(),
        }
    }

    fn sized(mut self, width: u16, height: u16) -> Self {
        self.area = Rect::new(0, 0, width, height);
        self
    }

    fn parts(&mut self) -> (&mut Screen, Snapshot<'_>) {
        let snapshot = Snapshot {
            cluster: &self.cluster,
            now: self.now,
            playback: self.playback,
            paused: false,
        };
        (&mut self.screen, snapshot)
    }

    /// Draws until the map is whole.
    fn frame(&mut self) -> Buffer {
        let (area, uptime) = (self.area, self.uptime);
        let (screen, snapshot) = self.parts();
        loop {
            let mut buffer = Buffer::empty(area);
            screen.draw(snapshot, uptime, &mut buffer);
            if !screen.is_unfinished() {
                return buffer;
            }
        }
    }

    fn text(&mut self) -> String {
        text_of(&self.frame())
    }

    fn send(&mut self, event: &Event) {
        let (screen, snapshot) = self.parts();
        let order = screen.handle(event, snapshot);
        self.requests.extend(order);
    }

    /// Types each key at a screen that is up to date.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.frame();
            let code = match key {
                ENTER => KeyCode::Enter,
                ESC => KeyCode::Esc,
                '\t' => KeyCode::Tab,
                key => KeyCode::Char(key),
            };
            self.send(&Event::Key(code.into()));
        }
        self
    }

    #[track_caller]
    fn shows(&mut self, phrases: &[&str]) -> &mut Self {
        let text = self.text();
        for phrase in phrases {
            assert!(text.contains(phrase), "no `{phrase}` in\n{text}");
        }
        self
    }

    #[track_caller]
    fn hides(&mut self, phrases: &[&str]) -> &mut Self {
        let text = self.text();
        for phrase in phrases {
            assert!(!text.contains(phrase), "`{phrase}` in\n{text}");
        }
        self
    }
}

fn text_of(buffer: &Buffer) -> String {
    let line = |row: Rect| row.positions().map(|at| buffer[at].symbol()).join("");
    buffer
        .area
        .rows()
        .map(|row| line(row).trim_end().to_owned())
        .join("\n")
}
