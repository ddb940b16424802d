//! The real survey and diagnosis against simulated agents.
#![allow(clippy::unwrap_used)]

mod cables;
mod coverage;
mod culprits;
mod exit_codes;
mod grades;
mod incidents;
mod invalid_messages;
mod load;
mod loss;
mod planted;
mod ports;
mod rdma;
mod retests;
mod scheduling;

use std::time::{Duration, SystemTime};

use fabtop::model::{Cluster, Culprit, Finding};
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

/// One [`line`] for each finding, sorted.
fn lines<'a>(
    cluster: &Cluster,
    seen: impl Iterator<Item = &'a fabtop::model::TrackedFinding>,
) -> Vec<String> {
    let mut lines: Vec<_> = seen.map(|seen| line(cluster, &seen.finding)).collect();
    lines.sort();
    lines
}

/// `slow_host n03 out`, `slow_uplink n[05-08] leaf2-spine3` or `loss spine2`.
fn line(cluster: &Cluster, finding: &Finding) -> String {
    let rest = match finding.culprit {
        Culprit::Cable => {
            let cables = finding.cables.iter();
            Vec::from_iter(cables.map(|cable| format!("{}-{}", cable.a.node, cable.b.node)))
        }
        Culprit::Switch => finding.switches.clone(),
        _ => Vec::from_iter(finding.direction.map(|direction| direction.to_string())),
    };
    let hosts = (!finding.hosts.is_empty()).then(|| cluster.names(&finding.hosts).to_string());
    let words = itertools::chain!([finding.kind.to_string()], hosts, rest);
    Vec::from_iter(words).join(" ")
}
