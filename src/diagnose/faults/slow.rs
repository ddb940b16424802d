//! Bursts fall short of their like, or of the stated rate.

use crate::cluster::{Cell, Kind, Metric, Pair};
use crate::diagnose::paths::{Conclusion, Culprit, Reading, Scene, Scope, Symptom, Weight};
use crate::settings::Settings;
use crate::units::{BitsPerSec, Share};

/// What headers and framing leave of a line rate, at an MTU of 1500.
const GOODPUT: f64 = 0.94;
/// Where cores are the limit rates scatter widely, and only one far under the rest says anything.
const CPU_BOUND_MARGIN: f64 = 0.5;

/// Its cost is the time that a bit takes.
pub struct Slow;

/// The lowest burst rate that bears out a stated line rate.
pub fn least_goodput(line_rate: BitsPerSec, settings: &Settings) -> BitsPerSec {
    line_rate * (GOODPUT * (1.0 - settings.tolerance.0))
}

pub fn is_slower(scene: &Scene<'_>, cost: f64, than: f64) -> bool {
    cost * (1.0 - scene.cluster.settings.tolerance.0) > than
}

pub fn read(cell: &Cell) -> Option<Reading> {
    let bandwidth = cell.bandwidth.measured()?;
    Some(Reading {
        cost: cost_of(bandwidth.rate()),
        at: bandwidth.at(),
        company: bandwidth.company,
        weight: if bandwidth.cpu_bound {
            Weight::Bound
        } else {
            Weight::Full
        },
    })
}

fn cost_of(rate: BitsPerSec) -> f64 {
    (rate.0 as f64).recip()
}

fn rate_of(cost: f64) -> BitsPerSec {
    BitsPerSec(cost.recip() as u64)
}

impl Symptom for Slow {
    fn kind(&self) -> Kind {
        Kind::SlowHost
    }

    fn metric(&self) -> Metric {
        Metric::Bandwidth
    }

    fn read(&self, _: &Scene<'_>, _: Pair, cell: &Cell) -> Option<Reading> {
        read(cell)
    }

    fn normal(&self, scene: &Scene<'_>, pair: Pair) -> Option<f64> {
        let norm = scene.norms.rate(scene.norms.class(pair))?;
        let stated = scene
            .norms
            .stated(pair)
            .map(|line_rate| line_rate * GOODPUT);
        Some(cost_of(match stated {
            Some(stated) if norm.cpu_bound && stated <= norm.rate => stated,
            _ if norm.cpu_bound => norm.rate * CPU_BOUND_MARGIN,
            _ => norm
                .rate
                .max(stated.max(norm.elsewhere).unwrap_or_default()),
        }))
    }

    fn has_moving_norm(&self) -> bool {
        true
    }

    fn is_worse(&self, scene: &Scene<'_>, cost: f64, than: f64) -> bool {
        is_slower(scene, cost, than)
    }

    fn class(&self, scene: &Scene<'_>, pair: Pair) -> Option<BitsPerSec> {
        scene.norms.class(pair)
    }

    fn explained_by(&self) -> &'static [Kind] {
        use Kind::{Flap, Latency, LinkDegraded, LinkDown, LinkErrors, Loss, Mtu};
        &[LinkDown, Flap, LinkErrors, LinkDegraded, Mtu, Loss, Latency]
    }

    fn conclude(&self, culprit: &Culprit<'_>) -> Conclusion {
        let scene = &culprit.scene;
        let witness = culprit.cause.witnesses[0];
        let rate = rate_of(culprit.cause.level);
        let norm = scene.norms.rate(scene.norms.class(witness));
        let typical = norm.map_or(rate, |norm| norm.rate);
        let is_under = |other: BitsPerSec| is_slower(scene, culprit.cause.level, cost_of(other));
        // What it falls short of, other than the rest of its rail.
        let missed = match (
            scene.norms.stated(witness),
            norm.and_then(|norm| norm.elsewhere),
        ) {
            (Some(line_rate), _) if is_under(line_rate * GOODPUT) => {
                Some(format!("the stated rate is {line_rate}"))
            }
            (_, Some(elsewhere)) if is_slower(scene, cost_of(typical), cost_of(elsewhere)) => {
                Some(format!("other rails reach {elsewhere}"))
            }
            _ => None,
        };
        let yardstick = |others: &str| match &missed {
            Some(missed) if !is_under(typical) => missed.clone(),
            _ => format!("{others} reach {typical}"),
        };
        let flow = match culprit.mirror {
            Some(mirror) => format!("sends at {rate} and receives at {}", rate_of(mirror.level)),
            None => format!(
                "{} at {rate}",
                culprit.by_direction("sends", "receives", "")
            ),
        };
        let name = culprit.name();
        let (kind, summary) = match (culprit.scope(), &missed) {
            (Scope::Pair(_), _) => (
                Kind::SlowLink,
                format!("{name} runs at {rate}; {}", yardstick("other pairs")),
            ),
            (Scope::Host(..), _) => (
                Kind::SlowHost,
                format!("{name} {flow}; {}", yardstick("its peers")),
            ),
            (Scope::Group(..), _) => (
                Kind::SlowUplink,
                format!(
                    "{name} {flow} over its uplink; {}",
                    yardstick("other pairs")
                ),
            ),
            (_, Some(missed)) => (Kind::SlowFabric, format!("{name} runs at {rate}; {missed}")),
            (Scope::Between(_), None) => {
                return Conclusion::Note(format!(
                    "{name} runs at {rate}, against {typical} inside a rack; if that is not by design, check the uplinks, and state the rate with --expect-bandwidth"
                ));
            }
            (Scope::Everywhere(_), None) => {
                return Conclusion::Note(format!(
                    "{name} has stepped down from {typical} to {rate}, as under a shaper that lets only the first bytes through at full speed; the higher figures are burst rates"
                ));
            }
        };
        let mut finding =
            culprit.finding(kind, summary, format!("check {}", culprit.suspect_parts()));
        if let Some(normal) = self.normal(scene, witness) {
            let shortfall = Share(1.0 - normal / culprit.cause.level);
            let tolerance = scene.cluster.settings.tolerance;
            finding.evidence.insert(0, format!("at best {shortfall} short of what it should reach; the tolerance is {tolerance}"));
        }
        finding.into()
    }
}
