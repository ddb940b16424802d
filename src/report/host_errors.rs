//! Why a host has no figures, or fewer than it should.

use crate::model::{Cluster, Gap, Host, HostState, Rail};
use crate::wire::probe::Failure;

/// By host: why it is down, can't listen, or fails in its own probes.
pub fn host_errors(cluster: &Cluster) -> Vec<Option<&str>> {
    let mut errors: Vec<_> = cluster.hosts().iter().map(agent_error).collect();
    for rail in cluster.rails() {
        add_probe_errors(rail, &mut errors);
    }
    errors
}

fn agent_error(host: &Host) -> Option<&str> {
    match &host.state {
        HostState::Connecting => Some("its agent had not started yet"),
        HostState::Down { reason, .. } => Some(reason),
        HostState::Alias { .. } => None,
        HostState::Up => {
            let mut ports = host.listeners.iter().map(|(_, port)| port);
            ports.find_map(|port| Some(port.as_ref().err()?.as_str()))
        }
    }
}

/// An error is the sender's, unless the receiver fails for most of its senders and the sender is
/// fine with most of its receivers.
fn add_probe_errors<'a>(rail: &'a Rail, errors: &mut [Option<&'a str>]) {
    let outcomes = || {
        rail.matrix
            .iter()
            .map(|(pair, cell)| match rail.matrix.gap_of(cell) {
                Some(Gap::Probe(Failure::Error(error))) => (pair, Some(error.as_str())),
                _ => (pair, None),
            })
    };
    // Failures less successes: positive where most fail.
    let mut sending = vec![0_i64; errors.len()];
    let mut receiving = sending.clone();
    for (pair, error) in outcomes() {
        let vote = if error.is_some() { 1 } else { -1 };
        sending[pair.from.index()] += vote;
        receiving[pair.to.index()] += vote;
    }
    for (pair, error) in outcomes() {
        let sender = pair.from.index();
        if sending[sender] > 0 || receiving[pair.to.index()] <= 0 {
            errors[sender] = errors[sender].or(error);
        }
    }
}

/// Why a host has no watts.
pub fn power_note(host: &Host) -> Option<&str> {
    let missing = host.power.watts().is_none().then_some(match host.state {
        HostState::Alias { .. } => "it is another name of a host",
        HostState::Up => "the run ended before the first reading",
        HostState::Connecting | HostState::Down { .. } => "the host is unreachable",
    });
    host.power.note().or(missing)
}
