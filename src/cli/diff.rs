//! `fabtop diff`: what has changed between two stored runs. It connects to nothing.

use std::io;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use color_eyre::eyre::WrapErr;
use color_eyre::{Result, Section};

use super::Exit;
use crate::input::file::read_text;
use crate::input::old_report::{self, OldReport};
use crate::recording::{self, Player};
use crate::report::changes::Diff;
use crate::report::{Output, Report};

const REMEDY: &str = "give two runs on the same hosts, each from `fabtop check --json` or --record";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The earlier run: a JSON report or a recording
    #[arg(value_hint = ValueHint::FilePath)]
    old: PathBuf,
    /// The later run
    #[arg(value_hint = ValueHint::FilePath)]
    new: PathBuf,
}

pub fn run(output: &Output, Args { old, new }: &Args) -> Result<Exit> {
    let (old_json, new_json) = (json_of(old)?, json_of(new)?);
    let diff = Diff::new(&decode(old, &old_json)?, &decode(new, &new_json)?)
        .wrap_err_with(|| format!("can't compare {} with {}", old.display(), new.display()))
        .suggestion(REMEDY)?;
    match diff.write(output, &mut io::stdout().lock()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(diff.outcome().into()),
    }
}

fn json_of(path: &Path) -> Result<String> {
    if !recording::is_recording(path) {
        return Ok(read_text(path, old_report::MAX_SIZE)?);
    }
    let mut player = Player::open(path)?;
    player.seek(player.length())?;
    Ok(Report::new(player.cluster(), player.now()).plain_json()?)
}

fn decode<'a>(path: &Path, json: &'a str) -> Result<OldReport<'a>> {
    old_report::decode(json)
        .wrap_err_with(|| format!("can't compare {}", path.display()))
        .suggestion(REMEDY)
}
