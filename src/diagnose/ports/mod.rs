//! Faults that ports report themselves.

mod degraded;
mod finding;
mod link;
mod missing;
mod shared_cause;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::finding::port_finding;
use super::draft::DraftFinding;
use crate::model::peers::{HostPort, PeerGroups};
use crate::model::port::Port;
use crate::model::{Cluster, Finding, Kind, Note, Sentence, Topic, sentence};
use crate::units::Moment;

/// What the ports tell now.
#[derive(Default)]
pub struct PortDiagnosis {
    /// Each names its ports, and its rail if they carry one.
    pub findings: Vec<Finding>,
    /// Of ports and addresses that are not there.
    pub(super) missing: Vec<DraftFinding>,
    pub notes: Vec<Note>,
    pub not_tested: Vec<Note>,
}

pub fn review(cluster: &Cluster, now: Moment) -> PortDiagnosis {
    let peers = PeerGroups::of(cluster);
    let mut faults = Vec::new();
    for host in peers.members().chunk_by(|a, b| a.host == b.host) {
        // A bond or a VLAN suffers from the faults of the ports beneath it.
        let is_victim = |upper: &HostPort| {
            let mut beneath = host.iter().filter(|lower| upper.is_stacked_on(lower));
            beneath.any(|lower| link_fault(lower, &peers, now).is_some())
        };
        let own =
            (host.iter()).filter_map(|member| Some((member, link_fault(member, &peers, now)?)));
        faults.extend(own.filter(|(member, _)| !is_victim(member)));
    }
    let (slow_rails, mut notes) = degraded::slow_rails(cluster, &peers);
    let mut findings = shared_cause::combine(faults, &peers, now);
    findings.extend(
        peers
            .members()
            .iter()
            .filter_map(|member| odd_mtu(member, &peers)),
    );
    findings.extend(slow_rails);
    findings.extend(degraded::narrow_slots(&peers));
    notes.extend(stray_errors(cluster));

    let (missing, mut not_tested) = missing::review(cluster, &peers.membership, now);
    not_tested.extend(saturated_counters(cluster));
    PortDiagnosis {
        findings,
        missing,
        notes,
        not_tested,
    }
}

/// A link was lost or had an error a moment ago, and a few seconds will tell what to make of that.
pub fn is_undecided(cluster: &Cluster, now: Moment) -> bool {
    let mut ports = cluster.hosts().iter().flat_map(|host| &host.ports);
    ports.any(|port| link::may_come_back(port, now) || link::may_have_more_errors(port, now))
}

fn stray_errors(cluster: &Cluster) -> impl Iterator<Item = Note> {
    let stray = |port: &Port| Some(link::stray_errors(port).next()?.counter.to_string());
    by_counter(cluster, stray).map(|(port, counter, hosts)| {
        let text = sentence![
            format!("{counter} rose on {port} of "),
            hosts,
            " during the run, but within the 120 errors an hour that a healthy link may have"
        ];
        Note::new(Topic::Ports, text)
    })
}

/// The ports on which new errors would not show.
fn saturated_counters(cluster: &Cluster) -> impl Iterator<Item = Note> {
    let saturated = |port: &Port| port.saturated_counter().filter(|_| port.facts.link.up);
    by_counter(cluster, saturated).map(|(port, counter, hosts)| {
        let text = sentence![
            format!("new errors on {port} of "),
            hosts,
            format!(": {counter} is saturated; clear it there with perfquery -R -C DEVICE")
        ];
        Note::new(Topic::Ports, text)
    })
}

/// Each port name and counter that `pick` gives, with the names of the hosts.
fn by_counter(
    cluster: &Cluster,
    pick: impl Fn(&Port) -> Option<String>,
) -> impl Iterator<Item = (&str, String, Sentence)> {
    let mut picked = BTreeMap::<_, Vec<_>>::new();
    for host in cluster.host_ids() {
        for port in &cluster[host].ports {
            if let Some(counter) = pick(port) {
                picked
                    .entry((&*port.facts.name, counter))
                    .or_default()
                    .push(host);
            }
        }
    }
    (picked.into_iter())
        .map(|((port, counter), hosts)| (port, counter, cluster.hosts_named(&hosts)))
}

/// The most severe of a port's faults, with the others as evidence: one bad cable causes them all.
fn link_fault(member: &HostPort, peers: &PeerGroups, now: Moment) -> Option<Finding> {
    let checks: [&dyn Fn() -> Option<Finding>; _] = [
        &|| link::down(member, peers, now),
        &|| link::flap(member, now),
        &|| link::errors(member, now),
        &|| degraded::link(member, peers),
        &|| degraded::pcie(member, peers),
    ];
    let faults = checks.iter().filter_map(|check| check());
    faults.reduce(|mut worst, lesser| {
        worst.evidence.push(lesser.summary.to_string());
        worst
    })
}

fn odd_mtu(member: &HostPort, peers: &PeerGroups) -> Option<Finding> {
    let (own, (usual, count)) = (member.comparable_mtu()?, peers.mtus(member).commonest()?);
    let (name, port) = (member.cluster.name(member.host), &member.port.facts.name);
    (own != usual).then(|| {
        let mut finding = port_finding(
            member,
            Kind::Mtu,
            &format!("has an MTU of {own}; its peers have {usual}"),
            &format!("run `ip link set {port} mtu {usual}` on {name}, and make it persistent"),
        );
        if peers.mtus(member).count_of(own) == count {
            finding.evidence.push(format!(
                "as many ports have {own} as have {usual}, so either may be the wrong one"
            ));
        }
        finding
    })
}
