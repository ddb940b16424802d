//! What the diagnosis has concluded.

use std::net::SocketAddr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Cable, CableEnd, Cluster, HostId, Note, Pair, RailId, RunStatus, Sentence, sentence};
use crate::units::{Moment, Watts};
use crate::wire::probe::Protocol;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    /// Every confirmed finding of the run, also those that have cleared; the most severe kind first.
    pub findings: Vec<TrackedFinding>,
    /// Notes don't change the exit code.
    pub notes: Vec<Note>,
    /// What a clean verdict does not cover.
    pub not_tested: Vec<Note>,
    pub status: RunStatus,
}

impl Verdict {
    /// The hosts that are themselves at fault now, in a way that would harm a job. Sorted.
    pub fn hosts_to_drain(&self) -> Vec<HostId> {
        let findings = self.active().map(|seen| &seen.finding).filter(|finding| {
            finding.culprit == Culprit::Host
                && !matches!(finding.kind, Kind::Unreachable | Kind::Untested)
                && !finding.is_idle_waste()
        });
        findings
            .flat_map(|it| it.hosts.iter().copied())
            .sorted()
            .dedup()
            .collect()
    }

    /// Whether a long round trip on the rail is a confirmed fault, and not a stray reading or a load's queues.
    pub fn has_long_round_trips(&self, rail: RailId) -> bool {
        let mut findings = self.active().map(|seen| &seen.finding);
        findings
            .any(|it| matches!(it.kind, Kind::Latency | Kind::Regression) && it.rail == Some(rail))
    }

    pub fn active(&self) -> impl Iterator<Item = &TrackedFinding> {
        self.findings.iter().filter(|seen| seen.is_active())
    }
}

/// A finding and its history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackedFinding {
    pub finding: Finding,
    pub first_seen: Moment,
    /// When it last came back, if it has come more than once.
    pub returned: Option<Moment>,
    /// When it cleared; `None` while it is active, so that it need not be stamped again and again.
    pub cleared: Option<Moment>,
    /// How many times it came.
    pub count: u32,
}

impl TrackedFinding {
    pub fn is_active(&self) -> bool {
        self.cleared.is_none()
    }

    /// When it last came or cleared.
    pub fn changed(&self) -> Moment {
        self.cleared.or(self.returned).unwrap_or(self.first_seen)
    }

    pub fn last_seen(&self, now: Moment) -> Moment {
        self.cleared.unwrap_or(now)
    }
}

/// One cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    #[serde(default)]
    pub culprit: Culprit,
    /// The culprit's hosts, and not the peers that it affects.
    pub hosts: Vec<HostId>,
    pub direction: Option<Direction>,
    pub rail: Option<RailId>,
    /// With no `rail`: the fault shows on each of the host's rails by itself.
    #[serde(default)]
    pub is_on_each_rail: bool,
    pub ports: Vec<CulpritPort>,
    /// The names of the switches at fault.
    #[serde(default)]
    pub switches: Vec<String>,
    /// The cables at fault, or several that no probe tells apart.
    #[serde(default)]
    pub cables: Vec<Cable>,
    /// Only for a fault that some of a pair's flows meet, and others avoid.
    pub flow: Option<BadFlow>,
    pub summary: Sentence,
    pub evidence: Vec<String>,
    pub advice: String,
    /// Of all its hosts together.
    pub excess_watts: Option<Watts>,
    /// With several hosts: that of each, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excess_by_host: Vec<Option<Watts>>,
    /// How often the fault has occurred, where the hardware counts that itself.
    pub occurrences: Option<u32>,
}

impl Finding {
    pub fn new(
        kind: Kind,
        hosts: Vec<HostId>,
        summary: impl Into<Sentence>,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            culprit: Culprit::Host,
            hosts,
            direction: None,
            rail: None,
            is_on_each_rail: false,
            ports: Vec::new(),
            switches: Vec::new(),
            cables: Vec::new(),
            flow: None,
            summary: summary.into(),
            evidence: Vec::new(),
            advice: advice.into(),
            excess_watts: None,
            excess_by_host: Vec::new(),
            occurrences: None,
        }
    }

    /// The hosts' sensors show it, and no probe.
    pub fn concerns_power(&self) -> bool {
        self.kind.concerns_power() || self.is_idle_waste()
    }

    /// An `idle_power`, or a `regression` of the idle draw.
    pub fn is_idle_waste(&self) -> bool {
        self.kind == Kind::IdlePower || self.excess_watts.is_some()
    }

    /// What each of its hosts wastes, where that is known.
    pub fn excesses(&self) -> impl Iterator<Item = (HostId, Watts)> {
        let each = match self.hosts.len() {
            1 => std::slice::from_ref(&self.excess_watts),
            _ => &self.excess_by_host,
        };
        let hosts = self.hosts.iter().zip(each);
        hosts.filter_map(|(&host, &watts)| Some((host, watts?)))
    }

    /// The hosts behind a faulty cable or switch are not at fault themselves.
    pub fn blamed_hosts(&self) -> &[HostId] {
        match self.culprit {
            Culprit::Cable | Culprit::Switch => &[],
            _ => &self.hosts,
        }
    }

    /// Each cable or switch at fault, as `leaf2 ↔ spine3` or `spine3`.
    pub fn blamed_cables_or_switches(&self) -> Vec<Sentence> {
        let ends = |Cable { a, b }: &Cable| {
            sentence![Sentence::switch(&a.node), " ↔ ", Sentence::switch(&b.node)]
        };
        match self.culprit {
            Culprit::Cable => self.cables.iter().map(ends).collect(),
            Culprit::Switch => Vec::from_iter(self.switches.iter().map(|it| Sentence::switch(it))),
            _ => Vec::new(),
        }
    }
}

/// What someone must touch to repair a fault.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Culprit {
    /// Each of the finding's hosts, or its own port or cable.
    #[default]
    Host,
    /// The path from one host to another.
    Pair(Pair),
    /// The switch or uplinks that the finding's hosts share.
    Group {
        rack: Option<String>,
    },
    /// A cable between two switches. For a leaf's uplink, the finding's hosts are the leaf's.
    Cable,
    Switch,
    /// A whole rail, or all of its spine.
    Rail,
}

impl Kind {
    /// Whether the hosts' sensors show it, and no probe.
    pub fn concerns_power(self) -> bool {
        matches!(self, Self::IdlePower | Self::GpuLost)
    }

    /// Whether `fabtop topology` reports it.
    pub fn concerns_wiring(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Unreachable | LinkDown | LinkMissing | Miscabled | Flap | LinkErrors | LinkDegraded
        )
    }
}

/// A flow that meets the fault, with which the user can reproduce it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadFlow {
    pub pair: Pair,
    pub protocol: Protocol,
    pub source: SocketAddr,
    pub target: SocketAddr,
}

impl BadFlow {
    /// `TCP from n1 (10.2.0.1:40312) to n5 (10.2.1.1:4000)`
    pub fn describe(&self, cluster: &Cluster) -> String {
        let [from, to] = self.pair.hosts().map(|host| cluster.name(host));
        let (protocol, source, target) = (self.protocol, self.source, self.target);
        format!("{protocol} from {from} ({source}) to {to} ({target})")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CulpritPort {
    pub host: HostId,
    pub name: String,
    pub mac: Option<String>,
    pub pci: Option<String>,
    pub rdma_device: Option<String>,
    /// The switch port that it is plugged into.
    pub plugged_into: Option<CableEnd>,
}

impl CulpritPort {
    /// A port that no agent has told of.
    pub fn named(host: HostId, name: &str) -> Self {
        Self {
            host,
            name: name.to_owned(),
            mac: None,
            pci: None,
            rdma_device: None,
            plugged_into: None,
        }
    }

    /// The ports by which the host's traffic on the rail leaves it.
    pub fn on_rail(cluster: &Cluster, rail: RailId, host: HostId) -> Vec<Self> {
        let names = cluster[rail].layout.ports(host);
        let ports = names.flat_map(|name| cluster[host].egress_ports(name));
        ports.map(|port| Self::new(host, port)).collect()
    }

    pub fn new(host: HostId, port: &crate::wire::facts::PortFacts) -> Self {
        Self {
            host,
            name: port.name.clone(),
            mac: port.mac.clone(),
            pci: port.pci.clone(),
            rdma_device: port.rdma.as_ref().map(|rdma| rdma.device.clone()),
            plugged_into: None,
        }
    }
}

/// The most severe first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Unreachable,
    LinkDown,
    LinkMissing,
    Miscabled,
    GpuLost,
    Blocked,
    Flap,
    Mtu,
    LinkErrors,
    LinkDegraded,
    SlowFabric,
    SlowUplink,
    SlowHost,
    SlowLink,
    LowCapacity,
    Loss,
    Latency,
    Regression,
    IdlePower,
    Untested,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    Out,
    In,
    Both,
}

impl Direction {
    /// From whether the sending side and the receiving side are at fault.
    pub fn of_sides(sides: [bool; 2]) -> Option<Self> {
        match sides {
            [true, true] => Some(Self::Both),
            [true, false] => Some(Self::Out),
            [false, true] => Some(Self::In),
            [false, false] => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub at: Moment,
    pub topic: LogTopic,
    pub text: Sentence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogTopic {
    Found,
    Cleared,
    Info,
}
