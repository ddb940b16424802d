//! The findings on a cable, by what is at its ends.

use itertools::Itertools;

use super::Fabric;
use crate::model::cabling::{HostCable, SwitchCable, SwitchIndex};
use crate::model::{Cable, CableEnd, Culprit, CulpritPort, Finding, Kind, Sentence, sentence};

pub struct WiringFault {
    pub finding: Finding,
    /// The switches whose uplinks are at fault.
    pub uplinks_of: Vec<SwitchIndex>,
}

impl WiringFault {
    pub fn with_evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.finding.evidence.extend(evidence);
        self
    }
}

/// `leaf2 port 7`
pub fn end_named(end: &CableEnd) -> Sentence {
    let port = end.port.iter().map(|port| format!(" port {port}"));
    Sentence::switch(&end.node) + port.collect::<String>()
}

/// `the cable from leaf2 port 7 to spine1 port 2`
pub fn cable_named(cable: &Cable) -> Sentence {
    sentence![
        "the cable from ",
        end_named(&cable.a),
        " to ",
        end_named(&cable.b)
    ]
}

impl Fabric<'_> {
    /// A fault of the uplinks of these switches. If they are one leaf, the finding has its hosts.
    pub(super) fn uplink_fault(
        &self,
        switches: Vec<SwitchIndex>,
        cables: Vec<Cable>,
        finding: Finding,
    ) -> WiringFault {
        let only = switches.iter().all_equal_value().ok();
        let leaf = only.filter(|&&switch| self.graph.cabling[switch].tier == Some(1));
        let host_cables = leaf.map_or(&[][..], |&leaf| self.graph.host_cables(leaf));
        let rails = host_cables
            .iter()
            .filter_map(|cable| self.cluster.rail_of_cable(cable));
        let finding = Finding {
            culprit: Culprit::Cable,
            hosts: leaf
                .map(|&leaf| self.graph.hosts_on(leaf))
                .unwrap_or_default(),
            rail: { rails }.all_equal_value().ok(),
            cables,
            ..finding
        };
        WiringFault {
            finding,
            uplinks_of: switches,
        }
    }

    pub(super) fn switch_cable_fault(
        &self,
        cables: &[&SwitchCable],
        finding: Finding,
    ) -> WiringFault {
        let described = cables
            .iter()
            .map(|cable| self.graph.cabling.describe(cable));
        let switches = cables.iter().map(|cable| cable.lower()).collect();
        self.uplink_fault(switches, described.collect(), finding)
    }

    /// A fault of one host's cables. If it is none of the run's hosts, the cables are the culprit.
    pub(super) fn host_cable_fault(&self, cables: &[&HostCable], finding: Finding) -> WiringFault {
        let (cluster, cabling) = (self.cluster, self.graph.cabling);
        let host = cables.first().and_then(|cable| cable.host_id);
        let port = |cable: &&HostCable| {
            let (host, name) = cable
                .host_id
                .zip(cable.interface.as_deref().or(cable.port_name()))?;
            let known = cluster[host].port(name);
            let port = known.map_or_else(
                || CulpritPort::named(host, name),
                |it| CulpritPort::new(host, &it.facts),
            );
            Some(CulpritPort {
                plugged_into: Some(cabling.describe_end(&cable.to)),
                ..port
            })
        };
        let mut rails = cables.iter().map(|cable| cluster.rail_of_cable(cable));
        let finding = Finding {
            culprit: host.map_or(Culprit::Cable, |_| Culprit::Host),
            hosts: Vec::from_iter(host),
            rail: rails.all_equal_value().ok().flatten(),
            ports: cables.iter().filter_map(port).collect(),
            cables: cables
                .iter()
                .map(|it| cabling.describe_host_cable(it))
                .collect(),
            ..finding
        };
        WiringFault {
            finding,
            uplinks_of: Vec::new(),
        }
    }

    pub(super) fn host_named(&self, cable: &HostCable) -> Sentence {
        match cable.host_id {
            Some(host) => self.cluster.host_named(host),
            None => Sentence::private(self.graph.cabling.describe_host_cable(cable).a.node),
        }
    }

    /// `the cable from n3's ib0 to leaf2 port 7`
    pub(super) fn host_cable_named(&self, cable: &HostCable) -> Sentence {
        let port = cable.port_name().map(|port| format!("'s {port}"));
        let to = end_named(&self.graph.cabling.describe_end(&cable.to));
        sentence![
            "the cable from ",
            self.host_named(cable),
            port.unwrap_or_default(),
            " to ",
            to
        ]
    }
}

/// A finding that has yet to get its culprit.
pub fn finding(kind: Kind, summary: Sentence, advice: &str) -> Finding {
    Finding::new(kind, Vec::new(), summary, advice)
}
