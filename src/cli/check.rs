//! `fabtop check`: measure, and print a verdict.

use color_eyre::Result;
use color_eyre::eyre::bail;
use tokio::signal::unix::{SignalKind, signal};

use super::Exit;
use super::config::Config;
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
    let outcome = measure(&mut driver).await;
    let (now, cut_short) = (driver.now(), !driver.is_finished());
    let cluster = driver.stop().await;
    outcome?;

    let report = Report {
        cluster: &cluster,
        now,
        cut_short,
    };
    report.emit(&config.output)?;
    if cluster.hosts.iter().all(|host| host.facts.is_none()) {
        bail!("the run was stopped before any host was reached");
    }
    Ok(match cluster.verdict.findings.len() {
        0 => Exit::Clean,
        _ => Exit::Findings,
    })
}

/// Goes on until the survey is finished, or a signal asks for the report now.
async fn measure(driver: &mut Driver) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    while !driver.is_finished() {
        tokio::select! {
            stepped = driver.step() => stepped?,
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        }
    }
    Ok(())
}
