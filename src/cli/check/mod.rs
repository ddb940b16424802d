//! `fabtop check`: measure, and print a verdict.

mod progress;
pub(super) mod stop;

use color_eyre::Result;
use color_eyre::eyre::bail;

use self::progress::Progress;
pub(super) use self::progress::bar;
use self::stop::StopSignals;
use super::Exit;
use super::config::{Config, Output};
use super::driver::Driver;
use crate::launch::Stay;

use crate::report::{self, Report};
use crate::survey::Mode;

pub async fn run(config: Config) -> Result<Exit> {
    report::prepare(&config.output)?;

    let (mode, stay) = match config.duration {
        None => (Mode::Once, Stay::Brief),
        Some(duration) => (Mode::Watch(Some(duration)), Stay::Session),
    };
    let mut driver = Driver::start(&config, mode, stay)?;
    let outcome = measure(&mut driver, Progress::new(bar(), config.duration)).await;
    let (now, cut_short) = (driver.now(), !driver.is_finished());
    let cluster = driver.stop().await;
    outcome?;

    let report = Report {
        cluster: &cluster,
        now,
        cut_short,
    };
    conclude(report, &config.output)
}

/// Gives the report, and the exit code that goes with it.
pub(super) fn conclude(report: Report<'_>, output: &Output) -> Result<Exit> {
    report.emit(output)?;
    if report.cluster.hosts.iter().all(|host| host.facts.is_none()) {
        bail!("the run ended before any host was reached");
    }
    Ok(match report.cluster.verdict.findings.len() {
        0 => Exit::Clean,
        _ => Exit::Findings,
    })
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
