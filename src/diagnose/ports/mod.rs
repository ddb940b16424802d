//! Faults that ports report themselves.

mod degraded;
mod like;
mod link;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::like::{Likes, Subject};
use crate::cluster::port::{Port, Tally};
use crate::cluster::{Cluster, Finding, Kind};
use crate::units::Moment;
use crate::wire::ports::Symptom;

/// The findings that stand now. Each names its ports, and its rail if one of them carries a rail.
pub fn findings(cluster: &Cluster, now: Moment) -> Vec<Finding> {
    let likes = Likes::of(cluster);
    let mut findings = Vec::new();
    for host in likes.subjects().chunk_by(|a, b| a.host == b.host) {
        let mut faults: Vec<_> = host
            .iter()
            .filter_map(|subject| Some((subject, link_fault(subject, &likes, now)?)))
            .collect();
        // A bond or a VLAN suffers from the faults of the ports beneath it.
        let is_victim = |upper: &Subject| {
            let mut beneath = host.iter().filter(|lower| upper.rests_on(lower));
            beneath.any(|lower| link_fault(lower, &likes, now).is_some())
        };
        faults.retain(|(subject, _)| !is_victim(subject));
        findings.extend(faults.into_iter().map(|(_, finding)| finding));
        findings.extend(host.iter().filter_map(|subject| odd_mtu(subject, &likes)));
    }
    findings.extend(degraded::narrow_slots(&likes));
    findings
}

/// A link was lost a moment ago, and a few seconds will tell whether it comes back.
pub fn is_undecided(cluster: &Cluster, now: Moment) -> bool {
    let mut ports = cluster.hosts.iter().flat_map(|host| &host.ports);
    ports.any(|port| link::may_come_back(port, now))
}

/// The ports on which new errors would not show.
pub fn not_tested(cluster: &Cluster) -> Vec<String> {
    let mut blind = BTreeMap::<_, Vec<_>>::new();
    for host in cluster.host_ids() {
        for Port { facts, tallies, .. } in &cluster[host].ports {
            let is_blind =
                |tally: &&Tally| tally.counter.symptom() == Symptom::Damage && tally.is_saturated();
            if let Some(tally) = tallies.iter().find(is_blind).filter(|_| facts.link.up) {
                blind
                    .entry((&facts.name, tally.counter.to_string()))
                    .or_default()
                    .push(host);
            }
        }
    }
    let line = |((port, counter), hosts): (_, Vec<_>)| {
        let hosts = cluster.names(&hosts);
        format!(
            "new errors on {port} of {hosts}: {counter} is saturated; clear it with perfquery -R"
        )
    };
    blind.into_iter().map(line).collect()
}

/// The gravest of a port's faults, with the others as evidence: one bad cable causes them all.
fn link_fault(subject: &Subject, likes: &Likes, now: Moment) -> Option<Finding> {
    let faults = [
        link::down(subject, likes, now),
        link::flap(subject, now),
        link::errors(subject, now),
        degraded::link(subject, likes),
        degraded::pcie(subject, likes),
    ];
    faults.into_iter().flatten().reduce(|mut gravest, lesser| {
        gravest.evidence.push(lesser.summary);
        gravest
    })
}

fn odd_mtu(subject: &Subject, likes: &Likes) -> Option<Finding> {
    let (own, (usual, count)) = (subject.comparable_mtu()?, likes.mtus(subject).commonest()?);
    let Subject { name, port, .. } = subject;
    let port = &port.facts.name;
    (own != usual).then(|| {
        let mut finding = subject.finding(
            Kind::Mtu,
            format!("{name}'s {port} has an MTU of {own}; its like have {usual}"),
            format!("give them one MTU, as with `ip link set {port} mtu {usual}` on {name}, and make that lasting"),
        );
        if likes.mtus(subject).count_of(own) == count {
            finding.evidence.push(format!("as many ports have {own} as have {usual}, so either may be the wrong one"));
        }
        finding
    })
}
