//! `fabtop check`: measure, and print a verdict.

mod progress;
pub(super) mod stop;

use std::io::{self, IsTerminal};

use color_eyre::Result;
use color_eyre::eyre::bail;

use self::progress::Progress;
pub(super) use self::progress::bar;
use self::stop::StopSignals;
use super::config::Config;
use super::driver::Driver;
use super::{Exit, warn_incomplete};
use crate::launch::RunKind;
use crate::report::event_log::print_stderr;
use crate::report::{self, Format, Output, Report};
use crate::survey::Mode;
use crate::text::printable;

pub async fn run(config: Config) -> Result<Exit> {
    report::prepare(&config.output)?;

    let (mode, run_kind) = match config.duration {
        None => (Mode::Once, RunKind::OneShot),
        Some(duration) => (Mode::Watch(Some(duration)), RunKind::Watch),
    };
    let mut driver = Driver::start(&config, mode, run_kind)?;
    let progress = Progress::new(config.duration, config.output.ascii);
    let outcome = measure(&mut driver, progress).await;
    let now = driver.now();
    let cluster = driver.stop().await;
    outcome?;
    conclude(Report::new(&cluster, now), &config.output)
}

/// Like [`print`], but a run that reached no host is an error.
pub(super) fn conclude(report: Report<'_>, output: &Output) -> Result<Exit> {
    let exit = print(report, output)?;
    if report
        .cluster
        .hosts()
        .iter()
        .all(|host| host.facts.is_none())
    {
        bail!("the run ended before any host was reached");
    }
    Ok(exit)
}

/// Gives the report, and the exit code that goes with it.
pub(super) fn print(report: Report<'_>, output: &Output) -> Result<Exit> {
    let outcome = report.cluster.outcome();
    let shows_verdict = output.format == Format::Text && io::stdout().is_terminal();
    if let Some(reason) = report.why_incomplete().filter(|_| !shows_verdict) {
        warn_incomplete(outcome, &reason);
    }
    // These formats have no place for words.
    if matches!(
        output.format,
        Format::Culprits | Format::Dot | Format::Slurm
    ) {
        report
            .remarks()
            .for_each(|line| print_stderr(&printable(&line)));
    }
    report.emit(output)?;
    Ok(outcome.into())
}

/// Goes on until the survey is finished, or a signal asks for the report now.
async fn measure(driver: &mut Driver, mut progress: Progress) -> Result<()> {
    let mut stop = StopSignals::catch()?;
    while !driver.is_finished() {
        progress.show(driver.cluster(), driver.now());
        tokio::select! {
            biased;
            () = stop.received() => break,
            stepped = driver.step() => stepped?,
        }
    }
    Ok(())
}
