//! The command line: a file for each command, which wires up the rest.

mod check;
mod clean;
mod config;
mod demo;
mod diff;
mod driver;
mod errors;
mod flags;
mod hosts;
mod live;
mod manual;
mod replay;
mod reverse_dns;
mod serve;
mod slurm_states;
mod study;
mod topology;

use std::num::NonZero;
use std::process::ExitCode;
use std::thread::available_parallelism;

use color_eyre::Result;
use color_eyre::eyre::WrapErr;

use self::config::Invocation;
use crate::model::RunOutcome;
use crate::report::event_log::print_stderr;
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
        Err(error) => errors::report(error),
    }
}

fn run() -> Result<Exit> {
    errors::install_hooks()?;
    let (invocation, config) = config::resolve(std::env::args_os().collect())?;
    // The live screen shows the notes itself.
    if !matches!(invocation, Invocation::Live) {
        for note in config.notes.iter().chain(&config.baseline_note) {
            print_stderr(&format!("note: {}", printable(note)));
        }
    }
    match invocation {
        Invocation::Live => block_on(live::run(config)),
        Invocation::Check => block_on(check::run(config)),
        Invocation::Topology => block_on(topology::run(config)),
        Invocation::Diff(args) => diff::run(&config.output, &args),
        Invocation::Demo(args) => block_on(demo::run(config, args)),
        Invocation::Replay(args) => block_on(replay::run(config, args)),
        Invocation::Serve => block_on(serve::run(config)),
        Invocation::Study(args) => block_on(study::run(config, args)),
        Invocation::Clean => block_on(clean::run(config)),
        Invocation::Hosts { names, fold } => hosts::run(&names, fold),
        Invocation::Completions(shell) => manual::completions(shell),
        Invocation::Man => manual::man(),
    }
}

/// Gives the reason on stderr, since stdout may be a file, and a CSV has no place for it.
fn warn_incomplete(outcome: RunOutcome, reason: &str) {
    let prefix = match outcome {
        RunOutcome::NoVerdict => "no verdict",
        RunOutcome::Clean | RunOutcome::Findings => "incomplete",
    };
    print_stderr(&format!("{prefix}: {}", printable(reason)));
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
