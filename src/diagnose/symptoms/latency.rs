//! Round trips take long.

use crate::diagnose::locate::{
    Conclusion, FlowSymptom, LocatedFault, Norms, RailView, Scope, Symptom, SymptomReading, Weight,
};
use crate::model::{Cell, Kind, Metric, Note, Pair, Topic, Transport, expect};
use crate::plan::Purpose;
use crate::units::Nanos;
use crate::wire::probe::{Measurement, Outcome};

pub struct Latency;

pub fn is_longer(rail: &RailView<'_>, nanos: f64, than: f64) -> bool {
    nanos > expect::longest_round_trip(than, rail.cluster[rail.id].layout.transport)
}

impl Symptom for Latency {
    fn kind(&self) -> Kind {
        Kind::Latency
    }

    fn metric(&self) -> Metric {
        Metric::Latency
    }

    /// A short train has a sound median, and over a long path a thorough one takes half a second.
    fn retest(&self) -> Purpose {
        Purpose::LimitedLoad {
            concurrent_bursts: 0,
        }
    }

    fn read(&self, _: &RailView<'_>, _: Pair, cell: &Cell) -> Option<SymptomReading> {
        let latency = cell.latency.measured()?;
        Some(SymptomReading {
            cost: latency.p50().0 as f64,
            at: latency.at(),
            concurrent_bursts: latency.under_load.into(),
            weight: Weight::Full,
        })
    }

    fn normal(&self, rail: &RailView<'_>, pair: Pair) -> Option<f64> {
        let of_same_hops = rail
            .norms
            .round_trip_by_reach
            .of(&rail.cluster[rail.id], pair);
        Some(of_same_hops.or(rail.norms.round_trip)?.0 as f64)
    }

    fn has_new_limit(&self, earlier: &Norms, now: &Norms) -> bool {
        (earlier.round_trip, earlier.round_trip_by_reach)
            != (now.round_trip, now.round_trip_by_reach)
    }

    fn is_worse(&self, rail: &RailView<'_>, cost: f64, than: f64) -> bool {
        is_longer(rail, cost, than)
    }

    fn combine(&self, one: f64, other: f64) -> f64 {
        one + other
    }

    fn explained_by(&self) -> &'static [Kind] {
        &[Kind::LinkDown, Kind::Flap]
    }

    fn conclude(&self, fault: &LocatedFault<'_>) -> Conclusion {
        let typical = fault.rail.norms.round_trip.unwrap_or_default();
        let round_trip = Nanos(fault.cause.level as u64);
        let name = fault.name();
        let figures = format!(" has a median round trip of {round_trip}; {typical} is expected");
        let (summary, advice) = match fault.scope() {
            Scope::Between(_) => {
                return Conclusion::Note(Note::new(
                    Topic::Latency,
                    name + format!(
                        " has a round trip of {round_trip}, against {typical} inside a rack; if distance does not explain that, check the uplinks"
                    ),
                ));
            }
            Scope::Everywhere(_) => {
                return Conclusion::Note(Note::new(
                    Topic::Latency,
                    name + format!(
                        " has gone from a round trip of {typical} to {round_trip}; look for congestion or a changed route"
                    ),
                ));
            }
            Scope::Host(..) => (
                name + figures,
                format!(
                    "look for a detour with traceroute (InfiniBand: ibtracert); check the qdisc and interrupt coalescing of {}",
                    fault.port_name()
                ),
            ),
            Scope::Group(..) | Scope::Pair(_) => (
                name + figures,
                format!(
                    "look for a detour or a full queue with traceroute (InfiniBand: ibtracert); check {}",
                    fault.suspect_parts()
                ),
            ),
        };
        let mut finding = fault.finding(Kind::Latency, summary, advice);
        // A round trip goes both ways.
        finding.direction = None;
        finding.into()
    }

    fn of_flows(&'static self) -> Option<&'static dyn FlowSymptom> {
        Some(self)
    }
}

impl FlowSymptom for Latency {
    fn read_flow(
        &self,
        rail: &RailView<'_>,
        pair: Pair,
        outcome: &Outcome,
        concurrent_bursts: u16,
    ) -> Option<SymptomReading> {
        // On an RDMA rail the norm is RDMA's, which no UDP flow reaches.
        match (&outcome.result, rail.cluster[rail.id].layout.transport) {
            (Ok(Measurement::Train(train)), Transport::Tcp) => self.read(
                rail,
                pair,
                &Cell::of_train(train, concurrent_bursts, rail.now)?,
            ),
            _ => None,
        }
    }

    fn is_round_trip(&self) -> bool {
        true
    }

    fn describe(&self, cost: f64, expected: Option<f64>) -> String {
        let expected = expected.map(|usual| format!("; {} is expected", Nanos(usual as u64)));
        format!(
            "has a median round trip of {}{}",
            Nanos(cost as u64),
            expected.unwrap_or_default()
        )
    }
}
