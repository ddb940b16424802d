//! What the cabling adds to the findings of ports and probes.

use itertools::Itertools;

use super::WiringDiagnosis;
use crate::diagnose::draft::DraftFinding;
use crate::model::{Cluster, Culprit, CulpritPort, Finding, HostId, Kind};
use crate::text::listed;

impl WiringDiagnosis {
    /// Adds the wiring's findings to the others. Where two have one cause, one is evidence for the other.
    pub fn add_findings(&self, drafts: &mut Vec<DraftFinding>) {
        let mut added = Vec::new();
        for mut own in self.findings.iter().cloned() {
            let mut others = drafts.iter_mut().map(|draft| &mut draft.finding);
            if let Some(other) = others.find(|other| is_told_by_port(&own, other)) {
                other.evidence.push(own.summary.to_string());
                continue;
            }
            let effects = drafts.extract_if(.., |other| explains(&own, &other.finding));
            let effects = Vec::from_iter(effects.map(|effect| effect.finding.summary.to_string()));
            own.evidence.extend(effects);
            added.push(DraftFinding {
                // Until all hosts have told their leaves, the usual cabling may be mistaken.
                is_provisional: own.kind == Kind::Miscabled,
                ..DraftFinding::own(own)
            });
        }
        drafts.extend(added);
    }
}

fn is_told_by_port(wiring: &Finding, other: &Finding) -> bool {
    let is_named = |own: &CulpritPort| {
        other
            .ports
            .iter()
            .any(|it| (it.host, &it.name) == (own.host, &own.name))
    };
    wiring.kind != Kind::Miscabled
        && other.kind.concerns_wiring()
        && !wiring.ports.is_empty()
        && wiring.ports.iter().all(is_named)
}

/// Probes can name only the leaf's hosts, where the switch names its bad uplink.
fn explains(wiring: &Finding, other: &Finding) -> bool {
    matches!(
        wiring.kind,
        Kind::Flap | Kind::LinkErrors | Kind::LinkDegraded
    ) && matches!(other.kind, Kind::SlowUplink | Kind::Loss | Kind::Latency)
        && matches!(other.culprit, Culprit::Group { .. })
        && (&wiring.hosts, wiring.rail) == (&other.hosts, other.rail)
}

/// Says where the finding's ports are plugged in, and where its group lies.
pub fn add_locations(cluster: &Cluster, finding: &mut Finding) {
    add_switch_ports(cluster, finding);
    let is_measured_group = match finding.culprit {
        Culprit::Group { rack: None } => true,
        Culprit::Cable | Culprit::Switch => !finding.kind.concerns_wiring(),
        _ => false,
    };
    if matches!(finding.culprit, Culprit::Group { .. }) {
        finding.evidence.extend(shared_leaf(cluster, finding));
    }
    if is_measured_group {
        finding
            .evidence
            .extend(contradiction_of_racks(cluster, finding));
    }
}

fn add_switch_ports(cluster: &Cluster, finding: &mut Finding) {
    let cabling = cluster.cabling();
    for port in finding
        .ports
        .iter_mut()
        .filter(|port| port.plugged_into.is_none())
    {
        let cables = cluster.port_cables(port.host, &port.name);
        let only = cables.exactly_one().ok();
        port.plugged_into = only.map(|cable| cabling.describe_end(&cable.to));
    }
    let places = finding.ports.iter().filter_map(|port| {
        let end = port
            .plugged_into
            .as_ref()
            .filter(|end| end.port.is_some())?;
        Some(format!(
            "{}'s {} is on {end}",
            cluster.name(port.host),
            port.name
        ))
    });
    if finding.cables.is_empty() && (1..=2).contains(&places.clone().count()) {
        finding.advice += &format!(" ({})", places.format(", "));
    }
}

fn shared_leaf(cluster: &Cluster, finding: &Finding) -> Option<String> {
    let rail = &cluster[finding.rail?];
    let mut leaves = finding.hosts.iter().map(|&host| rail.leaf(host));
    let leaf = &cluster.cabling()[leaves.all_equal_value().ok()??.switch];
    Some(format!("these hosts share the leaf {}", leaf.name))
}

fn contradiction_of_racks(cluster: &Cluster, finding: &Finding) -> Option<String> {
    let rack = |host: HostId| cluster[host].spec.rack.as_deref();
    let inside = finding
        .hosts
        .iter()
        .filter_map(|&host| Some((rack(host)?, host)));
    let inside = inside.into_group_map();
    let members = cluster[finding.rail?].layout.hosts();
    let outside = members.filter(|host| finding.hosts.binary_search(host).is_err());
    let split = outside
        .filter_map(rack)
        .filter(|rack| inside.contains_key(rack))
        .unique();
    let parts =
        listed(split.map(|rack| format!("only {} of rack {rack}", cluster.names(&inside[rack]))));
    (!parts.is_empty())
        .then(|| format!("this contradicts the configured racks: the hosts include {parts}"))
}
