//! Small packets pass, and full-size ones don't.

use crate::diagnose::locate::{Conclusion, Culprit, Reading, Scene, Scope, Symptom, Weight};
use crate::model::expect;
use crate::model::{Cell, Kind, Metric, Pair};

pub struct Mtu;

impl Symptom for Mtu {
    fn kind(&self) -> Kind {
        Kind::Mtu
    }

    fn metric(&self) -> Metric {
        Metric::Latency
    }

    /// The smaller the largest packet that passes, the higher the cost.
    fn read(&self, _: &Scene<'_>, _: Pair, cell: &Cell) -> Option<Reading> {
        let latency = cell.latency.measured()?;
        Some(Reading {
            cost: latency
                .largest_packet()
                .map_or(0.0, |size| f64::from(size).recip()),
            at: latency.at(),
            company: 0,
            weight: Weight::Full,
        })
    }

    fn is_worse(&self, _: &Scene<'_>, cost: f64, than: f64) -> bool {
        expect::is_smaller_mtu(cost.recip(), than.recip())
    }

    fn explained_by(&self) -> &'static [Kind] {
        &[Kind::LinkDown, Kind::Flap, Kind::Mtu]
    }

    fn comes_with_load(&self) -> bool {
        false
    }

    fn conclude(&self, culprit: &Culprit<'_>) -> Conclusion {
        let size = culprit.cause.level.recip().round();
        let name = culprit.name();
        let summary = match culprit.scope() {
            Scope::Host(..) | Scope::Group(..) => {
                let verb = culprit.by_direction("send", "receive", "send or receive");
                format!("{name} can't {verb} packets over {size} bytes")
            }
            _ => format!("{name} drops packets over {size} bytes"),
        };
        let advice = format!(
            "set the hosts' MTU along the whole way; check {}",
            culprit.suspect_parts()
        );
        let mut finding = culprit.finding(Kind::Mtu, summary, advice);
        finding.evidence.insert(
            0,
            "small packets pass and full-size ones don't, so ping works and TCP hangs".to_owned(),
        );
        finding.into()
    }
}
