//! A confirmed fault, in one direction or both, and the wording that all its findings share.

use itertools::Itertools;

use super::cause::Cause;
use super::readings::RailView;
use super::scope::Scope;
use super::symptom::Conclusion;
use crate::diagnose::draft::DraftFinding;
use crate::model::{
    Attachment, Cell, Culprit, CulpritPort, Direction, Finding, HostId, Kind, Pair, Sentence, Side,
};
use crate::text::counted;

pub struct LocatedFault<'a> {
    pub rail: RailView<'a>,
    /// If both directions are at fault, the sending one.
    pub cause: &'a Cause,
    /// The same place in the other direction.
    pub reverse: Option<&'a Cause>,
}

impl<'a> LocatedFault<'a> {
    pub fn scope(&self) -> &'a Scope {
        &self.cause.scope
    }

    pub fn direction(&self) -> Option<Direction> {
        match (self.scope(), self.reverse) {
            (Scope::Between(_) | Scope::Everywhere(_), _) | (Scope::Pair(_), None) => None,
            (_, Some(_)) => Some(Direction::Both),
            (Scope::Host(_, side) | Scope::Group(_, side), None) => Some(match side {
                Side::Sending => Direction::Out,
                Side::Receiving => Direction::In,
            }),
        }
    }

    /// Whichever of three phrases fits the direction.
    pub fn by_direction<T>(&self, sending: T, receiving: T, both: T) -> T {
        match self.direction() {
            Some(Direction::Out) | None => sending,
            Some(Direction::In) => receiving,
            Some(Direction::Both) => both,
        }
    }

    pub fn hosts(&self) -> Vec<HostId> {
        match self.scope() {
            Scope::Pair(pair) => pair.hosts().to_vec(),
            Scope::Host(host, _) => vec![*host],
            Scope::Group(group, _) => group.members.clone(),
            Scope::Between(_) | Scope::Everywhere(_) => self.rail.members().collect(),
        }
    }

    /// `n3`, `n3 → n7`, `rack r2`: the subject of a sentence in the singular.
    pub fn name(&self) -> Sentence {
        let cluster = self.rail.cluster;
        let name = match self.scope() {
            Scope::Pair(pair) if self.reverse.is_some() => {
                cluster.host_named(pair.from) + " ↔ " + cluster.host_named(pair.to)
            }
            Scope::Pair(pair) => cluster.pair_named(*pair),
            Scope::Host(host, _) => cluster.host_named(*host),
            Scope::Group(group, _) => cluster.group_named(group.rack(), &group.members),
            Scope::Between(_) => "every path between racks".into(),
            Scope::Everywhere(_) => "every path".into(),
        };
        name + self.on_rail()
    }

    /// ` on ib1`, where there are several rails.
    pub fn on_rail(&self) -> String {
        if self.rail.cluster.rails().len() > 1 {
            format!(" on {}", self.port_name())
        } else {
            String::new()
        }
    }

    pub fn port_name(&self) -> String {
        let ports = self.ports();
        match ports.as_slice() {
            [] => self.rail.cluster[self.rail.id].layout.port_name.clone(),
            ports => ports.iter().map(|port| &port.name).unique().join(" and "),
        }
    }

    /// The cells that were bad alone.
    pub fn suspect_pairs(&self) -> impl Iterator<Item = (Pair, &'a Cell)> + Clone {
        let matrix = self.rail.matrix();
        let pairs = [self.cause]
            .into_iter()
            .chain(self.reverse)
            .flat_map(|cause| &cause.suspect_pairs);
        pairs.filter_map(move |&pair| Some((pair, matrix.get(pair)?)))
    }

    /// Where to look for a fault of this scope.
    pub fn suspect_parts(&self) -> String {
        match self.scope() {
            Scope::Pair(_) => {
                "the path between the two hosts: a link between switches, or an ACL or QoS rule that matches them"
                    .to_owned()
            }
            Scope::Host(..) => format!("the cable and the switch port of {}", self.port_name()),
            Scope::Group(..) => "the uplinks of these hosts' switch".to_owned(),
            Scope::Between(_) => "the spine switches and their links".to_owned(),
            Scope::Everywhere(_) => {
                "the switches, and the settings that all hosts share".to_owned()
            }
        }
    }

    pub fn finding(&self, kind: Kind, summary: Sentence, advice: impl Into<String>) -> Finding {
        Finding {
            culprit: match self.scope() {
                Scope::Pair(pair) => Culprit::Pair(*pair),
                Scope::Host(..) => Culprit::Host,
                Scope::Group(group, _) => Culprit::Group {
                    rack: group.rack().map(str::to_owned),
                },
                Scope::Between(_) | Scope::Everywhere(_) => Culprit::Rail,
            },
            direction: self.direction(),
            rail: Some(self.rail.id),
            ports: self.ports(),
            evidence: self.evidence(),
            ..Finding::new(kind, self.hosts(), summary, advice)
        }
    }

    pub fn ports(&self) -> Vec<CulpritPort> {
        let cluster = self.rail.cluster;
        let layout = &cluster[self.rail.id].layout;
        let ends = match self.scope() {
            Scope::Pair(pair) => {
                let ends = layout.ends(*pair).into_iter();
                ends.flat_map(|(near, far)| [(pair.from, near), (pair.to, far)])
                    .collect()
            }
            Scope::Host(host, _) => layout
                .attachments(*host)
                .iter()
                .map(|own| (*host, own))
                .collect(),
            _ => Vec::new(),
        };
        let named = |(host, end): (HostId, &Attachment)| {
            let ports = cluster[host].egress_ports(&end.port).into_iter();
            ports.map(move |port| CulpritPort::new(host, port))
        };
        ends.into_iter().flat_map(named).collect()
    }

    fn evidence(&self) -> Vec<String> {
        let retested = counted(self.suspect_pairs().count(), "pair");
        let mut evidence = vec![format!(
            "confirmed by retesting {retested} with no other probe running"
        )];
        let controls = match self.scope() {
            Scope::Pair(_) if self.cause.controlled => "both hosts are fine with other peers",
            Scope::Pair(_) => {
                "with no third host to compare with, either end or the path between them may be at fault"
            }
            Scope::Host(..) if self.cause.controlled => "its peers are fine with each other",
            Scope::Host(..) => "no healthy pair was left to compare with",
            Scope::Group(..) | Scope::Between(_) => {
                "hosts that share a switch are fine with each other"
            }
            Scope::Everywhere(_) => "all probed pairs are affected",
        };
        evidence.push(controls.to_owned());
        if let Scope::Group(group, _) = self.scope() {
            if group.rack().is_some() {
                evidence.push(format!(
                    "its hosts are {}",
                    self.rail.cluster.names(&group.members)
                ));
            }
            if group.is_one_of_two {
                evidence
                    .push("with only two groups, the uplink of either may be at fault".to_owned());
            } else if self.scope().is_inferred() {
                evidence.push("this group was inferred from the measurements, and the other hosts' uplink may be at fault instead; list the racks in hosts.yaml to be sure".to_owned());
            }
        }
        evidence
    }
}

impl From<Finding> for Conclusion {
    fn from(finding: Finding) -> Self {
        Self::Fault(Box::new(DraftFinding::own(finding)))
    }
}
