//! Findings that name ports.

use itertools::Itertools;

use crate::model::peers::HostPort;
use crate::model::{CulpritPort, Finding, HostId, Kind, Sentence};

/// The summary is `n2's eth1`, and then `fault`.
pub fn port_finding(member: &HostPort<'_>, kind: Kind, fault: &str, advice: &str) -> Finding {
    let port = format!("'s {} {fault}", member.port.facts.name);
    let summary = member.cluster.host_named(member.host) + port;
    finding_on(&[member], kind, summary, advice)
}

/// Names these ports, which are in the order of their hosts, and their rail if they share one.
pub fn finding_on(
    members: &[&HostPort<'_>],
    kind: Kind,
    summary: Sentence,
    advice: &str,
) -> Finding {
    let port = |member: &&HostPort<'_>| CulpritPort::new(member.host, &member.port.facts);
    let mut rails = members.iter().map(|member| member.carried_rail());
    Finding {
        rail: rails.all_equal_value().ok().flatten(),
        ports: members.iter().map(port).collect(),
        ..Finding::new(kind, hosts(members), summary, advice)
    }
}

fn hosts(members: &[&HostPort<'_>]) -> Vec<HostId> {
    members.iter().map(|member| member.host).dedup().collect()
}

pub fn host_names(members: &[&HostPort<'_>]) -> Sentence {
    let cluster = members.first().map(|member| member.cluster);
    cluster.map_or_else(Sentence::default, |cluster| {
        cluster.hosts_named(&hosts(members))
    })
}
