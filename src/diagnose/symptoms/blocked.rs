//! The agents run, but their probes don't get through.

use itertools::Itertools;

use crate::diagnose::draft::DraftFinding;
use crate::diagnose::locate::{
    Conclusion, FlowSymptom, LocatedFault, RailView, Scope, Symptom, SymptomReading, Weight,
};
use crate::model::{Cell, Gap, HostId, Kind, Metric, Pair, Sentence, Slot, sentence};
use crate::wire::ports::Counter;
use crate::wire::probe::{Failure, Outcome};

/// Trains and bursts use different protocols, so a firewall may stop either.
pub struct Blocked(pub Metric);

impl Symptom for Blocked {
    fn kind(&self) -> Kind {
        Kind::Blocked
    }

    fn metric(&self) -> Metric {
        self.0
    }

    fn read(&self, rail: &RailView<'_>, _: Pair, cell: &Cell) -> Option<SymptomReading> {
        let slot = match self.0 {
            Metric::Latency => cell.latency.map(|latency| latency.at()),
            Metric::Bandwidth => cell.bandwidth.map(|bandwidth| bandwidth.at()),
        };
        let (cost, at) = match slot {
            Slot::Waiting => return None,
            Slot::Measured(at) => (0.0, at),
            Slot::Missing(gap) => match rail.matrix().gap(gap) {
                Gap::Probe(Failure::OverLimit) | Gap::Busy | Gap::NoCable => return None,
                Gap::Probe(_) => (1.0, gap.at()),
            },
        };
        Some(SymptomReading {
            cost,
            at,
            concurrent_bursts: 0,
            weight: Weight::Full,
        })
    }

    fn is_worse(&self, _: &RailView<'_>, cost: f64, than: f64) -> bool {
        cost > than
    }

    fn explained_by(&self) -> &'static [Kind] {
        match self.0 {
            Metric::Latency => &[Kind::LinkDown, Kind::Flap],
            Metric::Bandwidth => &[
                Kind::LinkDown,
                Kind::Flap,
                Kind::LinkErrors,
                Kind::Blocked,
                Kind::Mtu,
                Kind::Loss,
            ],
        }
    }

    fn comes_with_load(&self) -> bool {
        false
    }

    fn conclude(&self, fault: &LocatedFault<'_>) -> Conclusion {
        let RailView { cluster, id, .. } = fault.rail;
        let matrix = fault.rail.matrix();
        let gaps = fault
            .suspect_pairs()
            .flat_map(|(_, cell)| [cell.latency.missing(), cell.bandwidth.missing()]);
        let gaps = gaps.flatten().map(|gap| matrix.gap(gap));
        let protocols = gaps.clone().filter_map(|gap| match gap {
            Gap::Probe(Failure::Blocked(protocol)) => Some(protocol),
            _ => None,
        });
        let protocols = protocols.sorted().dedup().join(" and ");
        let lacks_route = gaps.clone().contains(&Gap::Probe(Failure::NoRoute));
        let error = { gaps }.find_map(|gap| match gap {
            Gap::Probe(Failure::Error(reason)) => Some(reason),
            _ => None,
        });

        let way = match fault.scope() {
            Scope::Host(..) | Scope::Group(..) => fault.by_direction("outgoing ", "incoming ", ""),
            _ => "",
        };
        let filtering = hosts_with_rp_filter_drops(fault);
        let (trouble, advice) = match error.filter(|_| protocols.is_empty()) {
            Some(reason) => (
                sentence![way, "probes fail: ", Sentence::private(reason)],
                "fix the cause that the error names".to_owned(),
            ),
            None if lacks_route && protocols.is_empty() => (
                sentence![way, "probes fail: the sender has no route to the receiver"],
                format!(
                    "check the routes and the prefix length of {}; test separate networks in separate runs",
                    fault.port_name()
                ),
            ),
            None if !filtering.is_empty() => (
                sentence![
                    way,
                    protocols,
                    " probes get no answer, and strict rp_filter is dropping packets"
                ],
                format!(
                    "set net.ipv4.conf.all.rp_filter=2 on {}, or route replies out of the port that the requests arrive on",
                    cluster.names(&filtering)
                ),
            ),
            None => (
                sentence![way, protocols, " probes get no answer"],
                format!(
                    "open a range of UDP and TCP ports in the firewall, and pass it to --ports; with no firewall, check the addresses, routes and VLAN of {}",
                    fault.port_name()
                ),
            ),
        };
        let is_host = matches!(fault.scope(), Scope::Host(..));
        let summary = if is_host {
            trouble + fault.on_rail()
        } else {
            fault.name() + ": " + trouble
        };
        let mut finding = fault.finding(Kind::Blocked, summary, advice);
        let example = fault.suspect_pairs().find_map(|(pair, _)| {
            Some(format!(
                "{} → {}: {}",
                cluster.name(pair.from),
                cluster.name(pair.to),
                cluster.pair_error(id, pair)?
            ))
        });
        finding.evidence.splice(..0, example);
        // Hosts from one image have one firewall, and share a line.
        Conclusion::Fault(Box::new(if is_host {
            DraftFinding::shared(finding)
        } else {
            DraftFinding::own(finding)
        }))
    }

    fn of_flows(&'static self) -> Option<&'static dyn FlowSymptom> {
        // A burst that gets no answer tries again on another flow.
        (self.0 == Metric::Latency).then_some(self)
    }
}

impl FlowSymptom for Blocked {
    fn read_flow(
        &self,
        rail: &RailView<'_>,
        _: Pair,
        outcome: &Outcome,
        _: u16,
    ) -> Option<SymptomReading> {
        let cost = match outcome.result {
            Ok(_) => 0.0,
            Err(Failure::Blocked(_)) => 1.0,
            Err(_) => return None,
        };
        Some(SymptomReading {
            cost,
            at: rail.now,
            concurrent_bursts: 0,
            weight: Weight::Full,
        })
    }

    fn is_round_trip(&self) -> bool {
        true
    }

    fn describe(&self, _: f64, _: Option<f64>) -> String {
        "loses all packets (a black hole)".to_owned()
    }
}

/// The hosts on the blocked paths whose `rp_filter` has dropped packets since the trouble began.
/// The setting alone tells nothing, since strict is the default of many distributions.
fn hosts_with_rp_filter_drops(fault: &LocatedFault<'_>) -> Vec<HostId> {
    let cluster = fault.rail.cluster;
    let is_dropping = |&host: &HostId| {
        let mut counters = cluster[host].ports.iter().flat_map(|port| &port.counters);
        counters.any(|history| {
            history.counter == Counter::RpFilterDrops
                && history.last_rise >= Some(fault.cause.onset)
        })
    };
    let (dropping, others): (Vec<_>, Vec<_>) = fault.hosts().into_iter().partition(is_dropping);
    if !dropping.is_empty() {
        return dropping;
    }
    // A host that sends out of the wrong port is filtered by all its peers.
    let ends = fault.suspect_pairs().flat_map(|(pair, _)| pair.hosts());
    let peers = ends
        .filter(|end| !others.contains(end))
        .sorted()
        .dedup()
        .collect_vec();
    if peers.iter().all(is_dropping) {
        peers
    } else {
        Vec::new()
    }
}
