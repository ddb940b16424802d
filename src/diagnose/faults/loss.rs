//! Packets go missing.

use crate::cluster::{Cell, Kind, Metric, Pair};
use crate::diagnose::paths::{Conclusion, Culprit, Reading, Scene, Scope, Symptom, Weight};
use crate::plan::THOROUGH_PACKETS;
use crate::units::Share;

/// Less than this is not worth reporting: three packets of a thorough train.
const LEAST_LOSS: f64 = 0.0015;
/// Counts this small scatter widely, so one loss must be a multiple of another to be worse.
const SCATTER: f64 = 2.5;

pub struct Loss;

impl Symptom for Loss {
    fn kind(&self) -> Kind {
        Kind::Loss
    }

    fn metric(&self) -> Metric {
        Metric::Latency
    }

    fn read(&self, _: &Scene<'_>, _: Pair, cell: &Cell) -> Option<Reading> {
        let latency = cell
            .latency
            .measured()
            .filter(|latency| latency.delivery.sent > 0)?;
        let is_thorough = latency.delivery.sent >= THOROUGH_PACKETS / 2;
        Some(Reading {
            cost: f64::from(latency.delivery.lost) / f64::from(latency.delivery.sent),
            at: latency.at(),
            company: latency.in_company.into(),
            weight: if is_thorough {
                Weight::Full
            } else {
                Weight::Hint
            },
        })
    }

    fn is_worse(&self, _: &Scene<'_>, cost: f64, than: f64) -> bool {
        cost > than * SCATTER + LEAST_LOSS
    }

    fn combine(&self, one: f64, other: f64) -> f64 {
        one + other
    }

    fn explained_by(&self) -> &'static [Kind] {
        &[Kind::LinkDown, Kind::Flap, Kind::LinkErrors]
    }

    fn conclude(&self, culprit: &Culprit<'_>) -> Conclusion {
        let causes = [culprit.cause].into_iter().chain(culprit.mirror);
        let share = Share(causes.map(|cause| cause.usual).fold(0.0, f64::max));
        let packets = match culprit.scope() {
            Scope::Host(..) | Scope::Group(..) => culprit.by_direction(
                "the packets that it sends",
                "the packets sent to it",
                "packets, both ways",
            ),
            _ => "its packets",
        };
        let summary = format!("{} loses {share} of {packets}", culprit.name());
        let advice = format!(
            "check {}, and the error and drop counters there",
            culprit.suspect_parts()
        );
        let mut finding = culprit.finding(Kind::Loss, summary, advice);
        finding.evidence.push(
            "loss slows TCP, so poor rates on these paths are no finding of their own".to_owned(),
        );
        finding.into()
    }
}
