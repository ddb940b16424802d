//! The pairs of a rail that the active findings cover.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::model::{Cluster, Culprit, Direction, Finding, HostId, Kind, Pair, RailId, Wiring};

#[derive(Clone, Debug, Default)]
pub(super) struct Faults {
    /// Findings that name every host. Only the readings say which pairs these affect.
    pub rail_wide: Vec<Kind>,
    pub by_host: HashMap<HostId, Vec<HostFault>>,
}

/// A finding, as it affects the pairs of one host.
#[derive(Clone, Debug)]
pub(super) struct HostFault {
    pub kind: Kind,
    direction: Direction,
    peers: Peers,
}

/// The lists are sorted.
#[derive(Clone, Debug)]
enum Peers {
    All,
    Only(Vec<HostId>),
    /// The hosts beyond a group's uplink.
    Outside(Arc<[HostId]>),
}

impl HostFault {
    /// Whether it affects the host's traffic to or from `peer`.
    pub fn covers(&self, direction: Direction, peer: HostId) -> bool {
        [direction, Direction::Both].contains(&self.direction)
            && match &self.peers {
                Peers::All => true,
                Peers::Only(peers) => peers.binary_search(&peer).is_ok(),
                Peers::Outside(group) => group.binary_search(&peer).is_err(),
            }
    }
}

impl Faults {
    pub fn new(cluster: &Cluster, rail: RailId) -> Self {
        let mut faults = Self::default();
        for finding in cluster.verdict.active().map(|seen| &seen.finding) {
            if finding.rail.is_some_and(|own| own != rail) {
                continue;
            }
            match finding.kind {
                // These leave no reading that could pass for normal.
                Kind::Unreachable | Kind::Blocked => {}
                Kind::GpuLost | Kind::IdlePower | Kind::Untested => {}
                Kind::LinkMissing => {
                    let lacks_port = |&&host: &&HostId| cluster[rail].layout.lack(host).is_some();
                    for &host in finding.hosts.iter().filter(lacks_port) {
                        faults.add(host, finding.kind, Direction::Both, Peers::All);
                    }
                }
                Kind::LinkDown | Kind::Flap | Kind::LinkErrors | Kind::LinkDegraded => {
                    faults.add_ports(cluster, rail, finding);
                }
                _ if finding.rail.is_some() => faults.add_paths(finding),
                _ => {}
            }
        }
        faults
    }

    fn add(&mut self, host: HostId, kind: Kind, direction: Direction, peers: Peers) {
        self.by_host.entry(host).or_default().push(HostFault {
            kind,
            direction,
            peers,
        });
    }

    /// A fault that ports report themselves.
    fn add_ports(&mut self, cluster: &Cluster, rail: RailId, finding: &Finding) {
        let layout = &cluster[rail].layout;
        for port in &finding.ports {
            if cluster.rail_carried_by(port.host, &port.name) != Some(rail) {
                continue;
            }
            let is_cabled_to = |&peer: &HostId| {
                let ends = layout.ends(Pair::new(port.host, peer));
                ends.is_some_and(|(near, _)| near.port == port.name)
            };
            let peers = match layout.wiring {
                Wiring::Switched => Peers::All,
                Wiring::Direct => Peers::Only(layout.hosts().filter(is_cabled_to).collect()),
            };
            self.add(port.host, finding.kind, Direction::Both, peers);
        }
    }

    /// A fault of a host, a pair, a group's uplink or the whole rail.
    fn add_paths(&mut self, finding: &Finding) {
        let (kind, direction) = (finding.kind, finding.direction);
        let either = direction.unwrap_or(Direction::Both);
        match finding.culprit {
            _ if finding.flow.is_some() => self.rail_wide.push(kind),
            Culprit::Rail | Culprit::Cable | Culprit::Switch => self.rail_wide.push(kind),
            Culprit::Host => {
                for &host in &finding.hosts {
                    self.add(host, kind, either, Peers::All);
                }
            }
            Culprit::Pair(Pair { from, to }) => {
                let direction = match kind {
                    Kind::Latency => Direction::Both,
                    _ => direction.unwrap_or(Direction::Out),
                };
                self.add(from, kind, direction, Peers::Only(vec![to]));
            }
            Culprit::Group { .. } => {
                let hosts = &finding.hosts;
                let group: Arc<[_]> = hosts.iter().copied().sorted().collect();
                for &host in hosts {
                    self.add(host, kind, either, Peers::Outside(group.clone()));
                }
            }
        }
    }
}
