//! The pairs of a rail that findings cover, or covered until they cleared.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::Measure;
use crate::model::{
    Cluster, Culprit, Direction, HostId, Kind, Pair, RailId, TrackedFinding, Wiring,
};
use crate::units::Moment;

#[derive(Clone, Debug, Default)]
pub(super) struct Faults {
    /// Findings that name every host, or none. Only the readings say which pairs these affect.
    pub rail_wide: Vec<(Kind, Moment)>,
    by_host: HashMap<HostId, Vec<HostFault>>,
}

/// A finding, as it affects the pairs of one host.
#[derive(Clone, Debug)]
pub(super) struct HostFault {
    pub kind: Kind,
    /// When the finding came or cleared.
    pub changed: Moment,
    /// Only some of a pair's flows meet it, so a good reading is no surprise.
    pub spares_some_flows: bool,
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
    fn covers(&self, direction: Direction, peer: HostId) -> bool {
        [direction, Direction::Both].contains(&self.direction)
            && match &self.peers {
                Peers::All => true,
                Peers::Only(peers) => peers.binary_search(&peer).is_ok(),
                Peers::Outside(group) => group.binary_search(&peer).is_err(),
            }
    }
}

/// Those of the sender's and the receiver's faults that cover the pair.
pub(super) fn covering(
    [from, to]: [&[HostFault]; 2],
    pair: Pair,
) -> impl Iterator<Item = &HostFault> + Clone {
    let sending = from
        .iter()
        .filter(move |it| it.covers(Direction::Out, pair.to));
    sending.chain(
        to.iter()
            .filter(move |it| it.covers(Direction::In, pair.from)),
    )
}

impl Faults {
    pub fn active(cluster: &Cluster, rail: RailId, measure: Measure) -> Self {
        let is_shown = |seen: &&TrackedFinding| {
            seen.finding.kind != Kind::LowCapacity || measure == Measure::LoadedRate
        };
        Self::new(cluster, rail, cluster.verdict.active().filter(is_shown))
    }

    /// Those that cleared at `since` or later.
    pub fn cleared(cluster: &Cluster, rail: RailId, since: Moment) -> Self {
        let all = cluster.verdict.findings.iter();
        Self::new(
            cluster,
            rail,
            all.filter(|seen| seen.cleared >= Some(since)),
        )
    }

    fn new<'a>(
        cluster: &Cluster,
        rail: RailId,
        findings: impl Iterator<Item = &'a TrackedFinding>,
    ) -> Self {
        let mut faults = Self::default();
        for seen @ TrackedFinding { finding, .. } in findings {
            if finding.rail.is_some_and(|own| own != rail) {
                continue;
            }
            match finding.kind {
                Kind::Unreachable | Kind::GpuLost | Kind::IdlePower | Kind::Untested => {}
                Kind::LinkMissing => {
                    let lacks_port = |&&host: &&HostId| cluster[rail].layout.lack(host).is_some();
                    for &host in finding.hosts.iter().filter(lacks_port) {
                        faults.add(host, seen, Direction::Both, Peers::All);
                    }
                }
                Kind::LinkDown | Kind::Flap | Kind::LinkErrors | Kind::LinkDegraded => {
                    faults.add_ports(cluster, rail, seen);
                }
                _ if finding.rail.is_some() => faults.add_paths(seen),
                Kind::SlowHost if finding.is_on_each_rail => faults.add_paths(seen),
                _ => {}
            }
        }
        faults
    }

    pub fn of(&self, host: HostId) -> &[HostFault] {
        self.by_host.get(&host).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, host: HostId, seen: &TrackedFinding, direction: Direction, peers: Peers) {
        self.by_host.entry(host).or_default().push(HostFault {
            kind: seen.finding.kind,
            changed: seen.changed(),
            spares_some_flows: seen.finding.flow.is_some(),
            direction,
            peers,
        });
    }

    /// A fault that ports report themselves.
    fn add_ports(&mut self, cluster: &Cluster, rail: RailId, seen: &TrackedFinding) {
        let layout = &cluster[rail].layout;
        for port in &seen.finding.ports {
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
            self.add(port.host, seen, Direction::Both, peers);
        }
    }

    /// A fault that probes found.
    fn add_paths(&mut self, seen: &TrackedFinding) {
        let finding = &seen.finding;
        let (kind, hosts) = (finding.kind, &finding.hosts);
        // A flow's replies and acknowledgements may cross the culprit too.
        let direction = finding.direction.filter(|_| finding.flow.is_none());
        let either = direction.unwrap_or(Direction::Both);
        match finding.culprit {
            Culprit::Pair(Pair { from, to }) => {
                let direction = match kind {
                    Kind::Latency => Direction::Both,
                    _ => finding.direction.unwrap_or(Direction::Out),
                };
                self.add(from, seen, direction, Peers::Only(vec![to]));
            }
            Culprit::Rail => self.rail_wide.push((kind, seen.changed())),
            _ if hosts.is_empty() => self.rail_wide.push((kind, seen.changed())),
            Culprit::Host | Culprit::Switch => {
                for &host in hosts {
                    self.add(host, seen, either, Peers::All);
                }
            }
            Culprit::Group { .. } | Culprit::Cable => {
                let group: Arc<[_]> = hosts.iter().copied().sorted().collect();
                for &host in hosts {
                    self.add(host, seen, either, Peers::Outside(group.clone()));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{self, RAIL, seconds};
    use crate::model::grade::{Grade, Grader, Measure, State, of_pair};
    use crate::model::{Change, TrackedFinding};
    use crate::units::{BitsPerSec, Nanos};
    use crate::wire::probe::Delivery;

    /// Within the leaf, out of it, into it, and beyond it.
    const PAIRS: [[u32; 2]; 4] = [[0, 1], [0, 3], [4, 1], [3, 4]];

    /// The grades of [`PAIRS`], once each has had a probe.
    fn grades(seen: TrackedFinding, measure: Measure, probe: fn(Pair) -> Change) -> [Grade; 4] {
        let mut cluster = fixture::cluster(5);
        cluster.verdict_mut().findings = vec![seen];
        PAIRS.map(|[from, to]| {
            let pair = Pair::new(HostId(from), HostId(to));
            cluster.apply(&probe(pair), seconds(2));
            let grade = of_pair(&cluster, seconds(2), measure, RAIL, pair);
            let grader = Grader::new(&cluster, seconds(2), measure, None);
            assert_eq!(grader.pair(&cluster, pair).grade, grade);
            grade
        })
    }

    fn with_kind(kind: Kind, mut seen: TrackedFinding) -> TrackedFinding {
        seen.finding.kind = kind;
        seen
    }

    #[test]
    fn a_slow_reading_is_a_fault_where_the_pair_may_cross_the_culprit() {
        let slow_under_load = |pair| {
            let mut change = fixture::burst(pair, BitsPerSec::from_mbps(40));
            if let Change::Burst {
                concurrent_bursts, ..
            } = &mut change
            {
                *concurrent_bursts = 3;
            }
            change
        };
        let faults = |seen| grades(seen, Measure::Rate, slow_under_load).map(Grade::is_fault);
        assert_eq!(faults(fixture::slow_cable()), [false, true, true, false]);
        assert_eq!(
            faults(with_kind(Kind::SlowUplink, fixture::lossy_spine())),
            [true; 4]
        );
    }

    #[test]
    fn one_lost_packet_shows_where_the_pair_may_cross_a_lossy_cable() {
        let one_lost = |pair| {
            let mut change = fixture::train(pair, Nanos::from_micros(21));
            if let Change::Train { train, .. } = &mut change {
                train.delivery = Some(Delivery { sent: 50, lost: 1 });
            }
            change
        };
        let grades = grades(
            with_kind(Kind::Loss, fixture::slow_cable()),
            Measure::P50,
            one_lost,
        );
        let marks = grades.map(|grade| grade == Grade::State(State::Loss));
        assert_eq!(marks, [false, true, true, false]);
    }

    #[test]
    fn a_good_reading_is_marked_only_if_every_flow_meets_the_fault() {
        let good = |pair| fixture::train(pair, Nanos::from_micros(21));
        let faults = |seen| grades(seen, Measure::P50, good).map(Grade::is_fault);
        for kind in [Kind::Loss, Kind::Mtu] {
            assert_eq!(faults(with_kind(kind, fixture::lossy_spine())), [false; 4]);
            for culprit in [Culprit::Cable, Culprit::Group { rack: None }, Culprit::Host] {
                let mut seen = with_kind(kind, fixture::slow_cable());
                seen.finding.culprit = culprit;
                assert_eq!(faults(seen.clone()), [false; 4]);
                seen.finding.flow = None;
                assert!(faults(seen)[1]);
            }
        }
    }
}
