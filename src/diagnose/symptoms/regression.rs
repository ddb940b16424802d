//! Worse than the baseline, with no other fault to explain it.

use super::{latency, slow};
use crate::diagnose::locate::{
    Conclusion, LocatedFault, RailView, Symptom, SymptomReading, Weight,
};
use crate::model::{BaselinePair, Cell, Kind, Metric, Pair};
use crate::units::{Nanos, Share, median};

/// For bandwidth the cost is the old rate over the new; for latency, the time that was added.
pub struct Regression(pub Metric);

fn baseline<'a>(rail: &RailView<'a>, pair: Pair) -> Option<&'a BaselinePair> {
    let cluster = rail.cluster;
    cluster
        .settings()
        .baseline
        .as_ref()?
        .get(&cluster[rail.id].layout, pair)
}

impl Symptom for Regression {
    fn kind(&self) -> Kind {
        Kind::Regression
    }

    fn metric(&self) -> Metric {
        self.0
    }

    fn read(&self, rail: &RailView<'_>, pair: Pair, cell: &Cell) -> Option<SymptomReading> {
        let old = baseline(rail, pair)?;
        Some(match self.0 {
            Metric::Bandwidth => {
                let reading = slow::read(cell)?;
                SymptomReading {
                    cost: reading.cost * old.rate?.0 as f64,
                    ..reading
                }
            }
            Metric::Latency => {
                let now = cell.latency.measured()?;
                let (new, old) = (now.p50().0 as f64, old.p50?.0 as f64);
                SymptomReading {
                    cost: if latency::is_longer(rail, new, old) {
                        new - old
                    } else {
                        0.0
                    },
                    at: now.at(),
                    concurrent_bursts: now.under_load.into(),
                    weight: Weight::Full,
                }
            }
        })
    }

    fn normal(&self, rail: &RailView<'_>, pair: Pair) -> Option<f64> {
        let old = baseline(rail, pair)?;
        match self.0 {
            Metric::Bandwidth => old.rate.map(|_| 1.0),
            Metric::Latency => old.p50.map(|_| 0.0),
        }
    }

    fn is_worse(&self, rail: &RailView<'_>, cost: f64, than: f64) -> bool {
        match self.0 {
            Metric::Bandwidth => slow::is_slower(rail, cost, than),
            Metric::Latency => latency::is_longer(rail, cost, than),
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

    fn conclude(&self, fault: &LocatedFault<'_>) -> Conclusion {
        let level = fault.cause.usual;
        let old =
            (fault.cause.suspect_pairs.iter()).filter_map(|&pair| baseline(&fault.rail, pair));
        let change = match self.0 {
            Metric::Bandwidth => {
                let old = median(old.filter_map(|old| old.rate)).unwrap_or_default();
                let (rate, share) = (old * level.recip(), Share(1.0 - level.recip()));
                format!(" runs at {rate}, {share} below the baseline's {old}")
            }
            Metric::Latency => {
                let old = median(old.filter_map(|old| old.p50)).unwrap_or_default();
                let added = Nanos(level as u64);
                format!(
                    " has a round trip of {}, {added} above the baseline's {old}",
                    old + added
                )
            }
        };
        let summary = fault.name() + change;
        let advice = format!(
            "look for what has changed since, such as firmware, drivers or routes; check {}",
            fault.suspect_parts()
        );
        fault.finding(Kind::Regression, summary, advice).into()
    }
}
