//! Worse than the baseline, with no other fault to explain it.

use super::{latency, slow};
use crate::diagnose::locate::{Conclusion, LocatedFault, Reading, Scene, Symptom, Weight};
use crate::model::{BaselinePair, Cell, Kind, Metric, Pair};
use crate::units::{Nanos, Share};

/// For bandwidth the cost is the old rate over the new; for latency, the time that was added.
pub struct Regression(pub Metric);

fn baseline<'a>(scene: &Scene<'a>, pair: Pair) -> Option<&'a BaselinePair> {
    let cluster = scene.cluster;
    cluster
        .settings
        .baseline
        .as_ref()?
        .get(&cluster[scene.rail].layout, pair)
}

impl Symptom for Regression {
    fn kind(&self) -> Kind {
        Kind::Regression
    }

    fn metric(&self) -> Metric {
        self.0
    }

    fn read(&self, scene: &Scene<'_>, pair: Pair, cell: &Cell) -> Option<Reading> {
        let old = baseline(scene, pair)?;
        Some(match self.0 {
            Metric::Bandwidth => {
                let reading = slow::read(cell)?;
                Reading {
                    cost: reading.cost * old.rate?.0 as f64,
                    ..reading
                }
            }
            Metric::Latency => {
                let now = cell.latency.measured()?;
                let (new, old) = (now.p50().0 as f64, old.p50?.0 as f64);
                Reading {
                    cost: if latency::is_longer(scene, new, old) {
                        new - old
                    } else {
                        0.0
                    },
                    at: now.at(),
                    company: now.in_company.into(),
                    weight: Weight::Full,
                }
            }
        })
    }

    fn normal(&self, scene: &Scene<'_>, pair: Pair) -> Option<f64> {
        let old = baseline(scene, pair)?;
        match self.0 {
            Metric::Bandwidth => old.rate.map(|_| 1.0),
            Metric::Latency => old.p50.map(|_| 0.0),
        }
    }

    fn is_worse(&self, scene: &Scene<'_>, cost: f64, than: f64) -> bool {
        match self.0 {
            Metric::Bandwidth => slow::is_slower(scene, cost, than),
            Metric::Latency => latency::is_longer(scene, cost, than),
        }
    }

    fn explained_by(&self) -> &'static [Kind] {
        use Kind::*;
        match self.0 {
            Metric::Latency => &[LinkDown, Flap, Latency],
            Metric::Bandwidth => &[
                LinkDown,
                Flap,
                LinkErrors,
                LinkDegraded,
                Mtu,
                Loss,
                Latency,
                SlowHost,
                SlowLink,
                SlowUplink,
                SlowFabric,
                Regression,
            ],
        }
    }

    fn conclude(&self, culprit: &LocatedFault<'_>) -> Conclusion {
        let level = culprit.cause.usual;
        let change = match self.0 {
            Metric::Bandwidth => format!("is {} slower than", Share(1.0 - level.recip())),
            Metric::Latency => {
                format!("has a round trip {} longer than", Nanos(level as u64))
            }
        };
        let summary = culprit.name() + format!(" {change} in the baseline");
        let advice = format!(
            "look for what has changed since, such as firmware, drivers or routes; check {}",
            culprit.suspect_parts()
        );
        culprit.finding(Kind::Regression, summary, advice).into()
    }
}
