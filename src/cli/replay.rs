//! `fabtop replay`: play a recording, or report on it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use color_eyre::Result;

use super::config::Config;
use super::live::Appearance;
use super::{Exit, check};
use crate::model::{Pair, RailId};
use crate::recording::Player;
use crate::report::{self, Format, Output, Report};
use crate::tui::session::{self, Source};
use crate::tui::{Playback, Snapshot, UserRequest};
use crate::units::Moment;

const STEP: Duration = Duration::from_millis(20);
/// The most time that one step makes up for, so that a fast replay slows down and keys stay quick.
const MAX_STEP: Duration = Duration::from_millis(50);
/// How long a loop shows its end, which often holds the finding that the recording was made for.
const PAUSE_AT_END: Duration = Duration::from_secs(2);
const SLOWEST: f64 = 0.25;
const FASTEST: f64 = 64.0;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording made with --record
    file: PathBuf,
    /// Restart playback at the end
    #[arg(long = "loop")]
    looping: bool,
}

pub async fn run(config: Config, args: Args) -> Result<Exit> {
    if config.output.format != Format::Text || config.output.html.is_some() {
        report::prepare(&config.output)?;
        return report_on(Player::open(&args.file)?, &config.output);
    }
    let player = Player::open(&args.file)?;
    let no_terminal_hint =
        "add --json, --csv or --html for the report that `fabtop check` would give";
    let appearance = Appearance::resolve(&config.screen, no_terminal_hint)?;
    let truncated = "the recording is truncated in mid-line, and plays up to that point";
    let notes = Vec::from_iter(player.is_truncated().then(|| truncated.to_owned()));
    let screen = appearance.screen(player.cluster(), notes);
    session::run(&mut Replay::new(player, args.looping), screen).await?;
    Ok(Exit::Clean)
}

fn report_on(mut player: Player, output: &Output) -> Result<Exit> {
    player.seek(player.length())?;
    check::conclude(Report::new(player.cluster(), player.now()), output)
}

struct Replay {
    player: Player,
    looping: bool,
    paused: bool,
    speed: f64,
    stepped: Instant,
    /// How long playback has been at the end.
    time_at_end: Duration,
}

impl Replay {
    fn new(player: Player, looping: bool) -> Self {
        Self {
            player,
            looping,
            paused: false,
            speed: 1.0,
            stepped: Instant::now(),
            time_at_end: Duration::ZERO,
        }
    }

    fn play_for(&mut self, passed: Duration) -> Result<()> {
        let now = self.player.now();
        if self.paused {
            return Ok(());
        }
        if now < self.player.length() {
            self.time_at_end = Duration::ZERO;
            return self.player.seek(now + passed.mul_f64(self.speed));
        }
        self.time_at_end += passed;
        if self.looping && self.time_at_end >= PAUSE_AT_END {
            self.player.seek(Moment::START)?;
        }
        Ok(())
    }
}

impl Source for Replay {
    fn snapshot(&self) -> Snapshot<'_> {
        let (length, speed) = (self.player.length(), self.speed);
        Snapshot {
            cluster: self.player.cluster(),
            now: self.player.now(),
            playback: Playback::Replay { length, speed },
            paused: self.paused,
        }
    }

    async fn advance(&mut self) -> Result<()> {
        tokio::time::sleep_until((self.stepped + STEP).into()).await;
        let passed = self.stepped.elapsed().min(MAX_STEP);
        self.stepped = Instant::now();
        self.play_for(passed)
    }

    fn inspect(&mut self, target: Option<(RailId, Pair)>) {
        self.player.inspect(target);
    }

    fn execute(&mut self, order: UserRequest) -> Result<()> {
        match order {
            UserRequest::Pause => self.paused ^= true,
            UserRequest::ChangeSpeed(factor) => {
                self.speed = (self.speed * factor).clamp(SLOWEST, FASTEST)
            }
            UserRequest::Seek(seconds) => {
                let seconds = (self.player.now().since_start().as_secs_f64() + seconds).max(0.0);
                self.player
                    .seek(Moment::START + Duration::from_secs_f64(seconds))?;
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_pauses_at_its_end_each_time_and_at_any_speed() {
        let file = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/formats/recording-1.jsonl"
        );
        let mut replay = Replay::new(Player::open(file.as_ref()).unwrap(), true);
        let length = replay.player.length();
        for speed in [1.0, FASTEST] {
            replay.speed = speed;
            replay.play_for(length.since_start()).unwrap();
            replay.play_for(PAUSE_AT_END - STEP).unwrap();
            assert_eq!(replay.player.now(), length);
            replay.play_for(STEP).unwrap();
            assert_eq!(replay.player.now(), Moment::START);
        }
    }
}
