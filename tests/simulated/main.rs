//! The real survey and diagnosis against simulated agents.
#![allow(clippy::unwrap_used)]

mod coverage;
mod culprits;
mod exit_codes;
mod grades;
mod incidents;
mod invalid_messages;
mod loss;
mod planted;
mod ports;
mod retests;
mod scheduling;

use std::time::{Duration, SystemTime};

use fabtop::model::Cluster;
use fabtop::sim::{Setup, Simulation};
use fabtop::survey::Mode;
use fabtop::units::Moment;

fn second(second: f64) -> Moment {
    Moment::START + Duration::from_secs_f64(second)
}

fn start(setup: Setup, mode: Mode) -> Simulation {
    Simulation::new(setup, mode, SystemTime::UNIX_EPOCH)
}

/// What `fabtop check` would learn, and when.
fn check(setup: Setup) -> (Cluster, Moment) {
    let mut simulation = start(setup, Mode::Once);
    simulation.run_until(second(3600.0)).unwrap();
    assert!(simulation.survey().is_finished(), "the check never ended");
    let ended = simulation.now();
    (end(simulation), ended)
}

fn end(simulation: Simulation) -> Cluster {
    let cluster = simulation.into_survey().into_cluster();
    culprits::assert_names_are_marked(&cluster);
    cluster
}

/// `slow_host n03 out`, sorted.
fn lines<'a>(
    cluster: &Cluster,
    seen: impl Iterator<Item = &'a fabtop::model::TrackedFinding>,
) -> Vec<String> {
    let mut lines: Vec<_> = seen
        .map(|seen| {
            let finding = &seen.finding;
            let direction = finding.direction.map(|direction| format!(" {direction}"));
            format!(
                "{} {}{}",
                finding.kind,
                cluster.names(&finding.hosts),
                direction.unwrap_or_default()
            )
        })
        .collect();
    lines.sort();
    lines
}
