//! The command line: a file for each command, which wires up the rest.

mod check;
mod clean;
mod config;
mod demo;
mod driver;
mod failure;
mod flags;
mod hosts;
mod live;
mod manual;
mod replay;
mod serve;
mod study;

use std::num::NonZero;
use std::process::ExitCode;
use std::thread::available_parallelism;

use color_eyre::Result;
use color_eyre::eyre::WrapErr;

use self::config::Job;
use crate::model::RunOutcome;
use crate::report::journal::say;
use crate::text::printable;

/// A head node is shared, and may have hundreds of cores.
const MAX_WORKERS: usize = 8;

/// How a command ended, if not with an error. An error is exit code 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clean,
    Findings,
    NoVerdict,
}

impl From<RunOutcome> for Exit {
    fn from(outcome: RunOutcome) -> Self {
        match outcome {
            RunOutcome::Clean => Self::Clean,
            RunOutcome::Findings => Self::Findings,
            RunOutcome::NoVerdict => Self::NoVerdict,
        }
    }
}

pub fn main() -> ExitCode {
    match run() {
        Ok(Exit::Clean) => ExitCode::SUCCESS,
        Ok(Exit::Findings) => ExitCode::from(1),
        Ok(Exit::NoVerdict) => ExitCode::from(3),
        Err(error) => failure::report(error),
    }
}

fn run() -> Result<Exit> {
    failure::install_hooks()?;
    let (job, config) = config::resolve(std::env::args_os().collect())?;
    // The live screen shows the notes itself.
    if !matches!(job, Job::Live) {
        for note in config.notes.iter().chain(&config.baseline_note) {
            say(&format!("note: {}", printable(note)));
        }
    }
    match job {
        Job::Live => block_on(live::run(config)),
        Job::Check => block_on(check::run(config)),
        Job::Demo(args) => block_on(demo::run(config, args)),
        Job::Replay(args) => block_on(replay::run(config, args)),
        Job::Serve => block_on(serve::run(config)),
        Job::Study(args) => block_on(study::run(config, args)),
        Job::Clean => block_on(clean::run(config)),
        Job::Hosts { names, fold } => hosts::run(&names, fold),
        Job::Completions(shell) => manual::completions(shell),
        Job::Man => manual::man(),
    }
}

/// Gives the reason on stderr, since stdout may be a file, and a CSV has no place for it.
fn warn_incomplete(outcome: RunOutcome, reason: &str) {
    let lead = match outcome {
        RunOutcome::NoVerdict => "no verdict",
        RunOutcome::Clean | RunOutcome::Findings => "incomplete",
    };
    say(&format!("{lead}: {}", printable(reason)));
}

fn block_on(command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let cores = available_parallelism().map_or(1, NonZero::get);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_WORKERS))
        .enable_all()
        .build()
        .wrap_err("cannot start fabtop's threads")?;
    let exit = runtime.block_on(command);
    // A thread that still waits for a dead host must not hold up the exit.
    runtime.shutdown_background();
    exit
}
