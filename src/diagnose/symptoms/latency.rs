//! Round trips take long.

use crate::diagnose::locate::{Conclusion, Culprit, Reading, Scene, Scope, Symptom, Weight};
use crate::model::expect;
use crate::model::{Cell, Kind, Metric, Pair};
use crate::plan::Purpose;
use crate::units::Nanos;

pub struct Latency;

pub fn is_longer(scene: &Scene<'_>, nanos: f64, than: f64) -> bool {
    nanos > expect::longest_round_trip(than, scene.cluster[scene.rail].layout.transport)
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
        Purpose::Thinned { company: 0 }
    }

    fn read(&self, _: &Scene<'_>, _: Pair, cell: &Cell) -> Option<Reading> {
        let latency = cell.latency.measured()?;
        Some(Reading {
            cost: latency.p50().0 as f64,
            at: latency.at(),
            company: latency.in_company.into(),
            weight: Weight::Full,
        })
    }

    fn normal(&self, scene: &Scene<'_>, _: Pair) -> Option<f64> {
        Some(scene.norms.round_trip?.0 as f64)
    }

    fn has_moving_norm(&self) -> bool {
        true
    }

    fn is_worse(&self, scene: &Scene<'_>, cost: f64, than: f64) -> bool {
        is_longer(scene, cost, than)
    }

    fn combine(&self, one: f64, other: f64) -> f64 {
        one + other
    }

    fn explained_by(&self) -> &'static [Kind] {
        &[Kind::LinkDown, Kind::Flap]
    }

    fn conclude(&self, culprit: &Culprit<'_>) -> Conclusion {
        let typical = culprit.scene.norms.round_trip.unwrap_or_default();
        let round_trip = Nanos(culprit.cause.level as u64);
        let added = Nanos(round_trip.0.saturating_sub(typical.0));
        let name = culprit.name();
        let (summary, advice) = match culprit.scope() {
            Scope::Between(_) => {
                return Conclusion::Note(format!(
                    "{name} has a round trip of {round_trip}, against {typical} inside a rack"
                ));
            }
            Scope::Everywhere(_) => {
                return Conclusion::Note(format!(
                    "{name} has gone from a round trip of {typical} to {round_trip}"
                ));
            }
            Scope::Host(..) => (
                format!("{name} adds {added} to every round trip"),
                format!(
                    "trace the route to it for a detour; check the queueing rules and interrupt coalescing of {}",
                    culprit.port_name()
                ),
            ),
            Scope::Group(..) | Scope::Pair(_) => (
                format!("{name} adds {added} to a round trip"),
                format!(
                    "trace the route for a detour or a full queue; check {}",
                    culprit.suspect_parts()
                ),
            ),
        };
        let mut finding = culprit.finding(Kind::Latency, summary, advice);
        // A round trip goes both ways.
        finding.direction = None;
        finding.evidence.insert(
            0,
            format!("{round_trip} at the median, where {typical} is typical"),
        );
        finding.into()
    }
}
