//! `fabtop`: the live screen.

use color_eyre::Result;

use super::Exit;
use super::config::{self, Config};
use super::driver::Driver;
use crate::launch::RunKind;
use crate::model::{Cluster, Pair, RailId};
use crate::survey::{Mode, Request};
use crate::tui::session::{self, Source};
use crate::tui::theme::{Charset, Depth, Palette, Theme};
use crate::tui::{DisplayMode, Playback, Screen, Snapshot, UserRequest, terminal};
use crate::units::Moment;

pub async fn run(config: Config) -> Result<Exit> {
    let appearance = Appearance::resolve(
        &config.screen,
        "use `fabtop check` for a verdict as text or JSON",
    )?;
    let driver = Driver::start(&config, Mode::Watch(None), RunKind::Watch)?;
    watch(driver, appearance, config.notes).await
}

/// Shows a survey until the user quits, and then stops it.
pub(super) async fn watch(
    driver: Driver,
    appearance: Appearance,
    notes: Vec<String>,
) -> Result<Exit> {
    let screen = appearance.screen(driver.cluster(), notes);
    let mut live = Live {
        driver,
        frozen: None,
    };
    let outcome = session::run(&mut live, screen).await;
    live.driver.stop().await;
    outcome.map(|()| Exit::Clean)
}

/// The screen's theme and mode. Resolved before any login, so that a bad theme fails early.
pub(super) struct Appearance {
    theme: Theme,
    display_mode: DisplayMode,
    refused_flags: Vec<String>,
}

impl Appearance {
    /// `no_terminal_hint` is the suggestion to show if there is no terminal.
    pub fn resolve(
        options: &config::ScreenOptions,
        no_terminal_hint: &'static str,
    ) -> Result<Self> {
        let palette = options.theme.as_deref().map(Palette::load).transpose()?;
        terminal::require(no_terminal_hint)?;
        let depth = Depth::detect(|name| std::env::var(name).ok());
        let charset = if options.ascii {
            Charset::Ascii
        } else {
            Charset::Unicode
        };
        Ok(Self {
            refused_flags: options.refused_flags.clone(),
            theme: Theme::new(&palette.unwrap_or_default(), depth, charset),
            display_mode: if options.kiosk {
                DisplayMode::Kiosk
            } else {
                DisplayMode::Interactive
            },
        })
    }

    pub fn screen(self, cluster: &Cluster, notes: Vec<String>) -> Screen {
        Screen::new(cluster, self.theme, self.display_mode, notes)
            .without_hints_at(self.refused_flags)
    }
}

struct Live {
    driver: Driver,
    /// What is shown during a pause, while the survey goes on.
    frozen: Option<(Cluster, Moment)>,
}

impl Source for Live {
    fn snapshot(&self) -> Snapshot<'_> {
        let (cluster, now) = match &self.frozen {
            Some((cluster, then)) => (cluster, *then),
            None => (self.driver.cluster(), self.driver.now()),
        };
        let recording = self.driver.is_recording();
        Snapshot {
            cluster,
            now,
            playback: Playback::Live { recording },
            paused: self.frozen.is_some(),
        }
    }

    async fn advance(&mut self) -> Result<()> {
        let had_load = self.driver.cluster().full_load().is_some();
        self.driver.step().await?;
        // A load must not start unseen, with no key to stop it.
        if !had_load && self.driver.cluster().full_load().is_some() {
            self.frozen = None;
        }
        Ok(())
    }

    fn inspect(&mut self, target: Option<(RailId, Pair)>) {
        self.driver.request(Request::Inspect(target));
    }

    fn execute(&mut self, order: UserRequest) -> Result<()> {
        match order {
            UserRequest::Pause if self.frozen.is_some() => self.frozen = None,
            UserRequest::Pause => {
                self.frozen = Some((self.driver.cluster().clone(), self.driver.now()))
            }
            UserRequest::Retest(rail, pair) => self.driver.request(Request::Retest(rail, pair)),
            UserRequest::StopLoad => self.driver.request(Request::StopLoad),
            _ => {}
        }
        Ok(())
    }
}
