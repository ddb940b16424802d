//! The loop that owns the screen: events in, frames out.

use std::path::{Path, PathBuf};
use std::time::Duration;

use color_eyre::Result;
use color_eyre::eyre::bail;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::terminal::Terminal;
use super::{Screen, Snapshot, UserRequest};
use crate::model::{Pair, RailId};
use crate::report;

/// The time between frames while nothing is asked of the screen.
const IDLE_INTERVAL: Duration = Duration::from_millis(200);
/// The same while hosts are logging in.
const LOGIN_INTERVAL: Duration = Duration::from_millis(50);
/// The same while keys come in, or the map is being filled.
const ACTIVE_INTERVAL: Duration = Duration::from_millis(10);

/// Where the picture comes from: a survey or a recording.
pub trait Source {
    fn snapshot(&self) -> Snapshot<'_>;

    /// Waits a little, and moves on. It must be safe to cancel.
    fn advance(&mut self) -> impl Future<Output = Result<()>>;

    fn inspect(&mut self, target: Option<(RailId, Pair)>);

    /// Does what it can of the order.
    fn execute(&mut self, order: UserRequest) -> Result<()>;
}

enum Event {
    Input(crossterm::event::Event),
    Saved(Result<[PathBuf; 2]>),
    FrameDue,
    Advanced,
    Stop,
}

/// Shows `source` until the user quits, a signal comes or the terminal is gone.
pub async fn run(source: &mut impl Source, mut screen: Screen) -> Result<()> {
    let mut stops = JoinSet::new();
    for kind in [
        SignalKind::terminate,
        SignalKind::hangup,
        SignalKind::interrupt,
        SignalKind::quit,
    ] {
        let mut signal = signal(kind())?;
        stops.spawn(async move { signal.recv().await });
    }
    let mut terminal = Terminal::take()?;
    let mut saves = JoinSet::new();
    let mut inspected = None;
    let started = Instant::now();
    let (mut last_frame, mut interval) = (started, Duration::ZERO);
    loop {
        let event = tokio::select! {
            biased;
            _ = stops.join_next() => Event::Stop,
            () = sleep_until(last_frame + interval) => Event::FrameDue,
            input = terminal.events.recv() => input.map_or(Event::Stop, Event::Input),
            Some(saved) = saves.join_next() => Event::Saved(saved?),
            advanced = source.advance() => advanced.map(|()| Event::Advanced)?,
        };
        match event {
            Event::Stop => return Ok(()),
            Event::Advanced => {}
            Event::FrameDue if terminal.is_restored() => bail!("a part of fabtop has crashed"),
            Event::FrameDue => {
                let drawn = terminal
                    .draw(|buffer| screen.draw(source.snapshot(), started.elapsed(), buffer));
                if terminal.is_gone() {
                    return Ok(());
                }
                drawn?;
                last_frame = Instant::now();
                interval = if screen.is_unfinished() {
                    ACTIVE_INTERVAL
                } else if !source.snapshot().cluster.all_have_answered() {
                    LOGIN_INTERVAL
                } else {
                    IDLE_INTERVAL
                };
            }
            Event::Saved(Ok([json, html])) => {
                screen.show_message(format!("saved {} and {}", json.display(), html.display()));
            }
            Event::Saved(Err(error)) => screen.show_message(format!("{error:#}")),
            Event::Input(input) => {
                interval = ACTIVE_INTERVAL;
                match screen.handle(&input, source.snapshot()) {
                    None => {}
                    Some(UserRequest::Quit) => break,
                    Some(UserRequest::Save) => {
                        screen.show_message("saving a report…");
                        if saves.is_empty() {
                            let Snapshot { cluster, now, .. } = source.snapshot();
                            let copy = cluster.clone();
                            saves.spawn_blocking(move || report::save(&copy, now, Path::new("")));
                        }
                    }
                    Some(order) => source.execute(order)?,
                }
                if screen.inspected() != inspected {
                    inspected = screen.inspected();
                    source.inspect(inspected);
                }
            }
        }
    }
    drop(terminal);
    // A report that was asked for is finished first.
    saves
        .join_all()
        .await
        .into_iter()
        .try_for_each(|saved| saved.map(drop))
}
