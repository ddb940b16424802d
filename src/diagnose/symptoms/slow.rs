//! Bursts fall short of their peers, of the stated rate, or of what the NICs can carry.

use crate::diagnose::locate::{Conclusion, LocatedFault, Reading, Scene, Scope, Symptom, Weight};
use crate::model::{Cell, Kind, Metric, Note, Pair, Topic, Transport, expect};
use crate::units::{BitsPerSec, Share};

/// Its cost is the time that a bit takes.
pub struct Slow;

pub fn is_slower(scene: &Scene<'_>, cost: f64, than: f64) -> bool {
    cost.recip() < expect::lowest_rate(than.recip(), scene.cluster.settings.tolerance)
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

fn is_rdma(scene: &Scene<'_>) -> bool {
    scene.cluster[scene.rail].layout.transport == Transport::Rdma
}

/// What the culprit falls short of, other than the rest of its rail.
fn missed_target(culprit: &LocatedFault<'_>) -> Option<String> {
    let (scene, cause) = (&culprit.scene, culprit.cause);
    let witness = cause.witnesses[0];
    let is_under = |cost, rate| is_slower(scene, cost, cost_of(rate));
    let stated = scene.norms.stated(witness);
    if let Some(line_rate) = stated.filter(|&rate| is_under(cause.level, expect::goodput(rate))) {
        return Some(format!("the configured rate is {line_rate}"));
    }
    let norm = scene.norms.rate(scene.norms.class(witness))?;
    if let Some(rate) = norm
        .elsewhere
        .filter(|&rate| is_under(cost_of(norm.rate), rate))
    {
        return Some(format!("other rails reach {rate}"));
    }
    let capacity = norm.capacity_far_above(norm.rate.min(rate_of(cause.level)));
    if let Some(capacity) = capacity.filter(|_| is_rdma(scene)) {
        return Some(format!("the ports can carry {capacity}"));
    }
    // Between VMs, shapers and slower paths are part of the design.
    norm.nic_capacity?;
    match cause.scope {
        Scope::Between(_) => Some(format!("pairs inside a rack reach {}", norm.rate)),
        // The full-speed sweep of a single check may empty a TCP shaper's bucket.
        Scope::Everywhere(_) if scene.lasting || is_rdma(scene) => {
            let earlier = cause.earlier.map_or(norm.rate, rate_of);
            Some(format!("earlier in this run the rail reached {earlier}"))
        }
        _ => None,
    }
}

/// ` sends at 48 Mb/s, 75% below the expected 191 Mb/s`
fn shortfall(culprit: &LocatedFault<'_>, expected: BitsPerSec) -> String {
    let rate = rate_of(culprit.cause.level);
    let back = culprit.mirror.map(|mirror| rate_of(mirror.level));
    let rates = match (culprit.scope(), back) {
        (Scope::Host(..) | Scope::Group(..), Some(back)) => {
            format!("sends at {rate} and receives at {back}")
        }
        (Scope::Host(..) | Scope::Group(..), None) => {
            format!(
                "{} at {rate}",
                culprit.by_direction("sends", "receives", "")
            )
        }
        _ => format!("runs at {rate}"),
    };
    let place = match culprit.scope() {
        Scope::Group(..) => " over its uplink",
        _ => "",
    };
    let lowest = back.map_or(rate, |back| back.min(rate));
    let share = Share(1.0 - lowest.0 as f64 / expected.0 as f64);
    let up_to = back.map_or("", |_| "up to ");
    format!(" {rates}{place}, {up_to}{share} below the expected {expected}")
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
        let transport = scene.cluster[scene.rail].layout.transport;
        let speed = scene.norms.speed(pair);
        Some(cost_of(speed.expected_rate(&norm.typical(), transport)))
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

    fn conclude(&self, culprit: &LocatedFault<'_>) -> Conclusion {
        let scene = &culprit.scene;
        let witness = culprit.cause.witnesses[0];
        let rate = rate_of(culprit.cause.level);
        let norm = scene.norms.rate(scene.norms.class(witness));
        let typical = norm.map_or(rate, |norm| norm.rate);
        let is_under = |other: BitsPerSec| is_slower(scene, culprit.cause.level, cost_of(other));
        let missed = missed_target(culprit);
        let name = culprit.name();
        let (kind, peers) = match (culprit.scope(), &missed) {
            (Scope::Pair(_), _) => (Kind::SlowLink, "other pairs"),
            (Scope::Host(..), _) => (Kind::SlowHost, "its peers"),
            (Scope::Group(..), _) => (Kind::SlowUplink, "other pairs"),
            (_, Some(_)) => (Kind::SlowFabric, "other pairs"),
            (Scope::Between(_), None) => {
                let text = name
                    + format!(
                        " runs at {rate}, against {typical} inside a rack; if that is not by design, check the uplinks, and give the rate with --expect-bandwidth"
                    );
                return Conclusion::Note(Note::new(Topic::Bandwidth, text));
            }
            (Scope::Everywhere(_), None) => {
                let text = name
                    + format!(
                        " has dropped from {typical} to {rate}, as under a token-bucket shaper; the higher figures are burst rates"
                    );
                return Conclusion::Note(Note::new(Topic::Bandwidth, text));
            }
        };
        let earlier = (culprit.cause.earlier).filter(|_| culprit.cause.lowers_the_norm());
        let normal = earlier.or_else(|| self.normal(scene, witness));
        let expected = match normal.map(rate_of) {
            Some(normal) if norm.is_none_or(|norm| !norm.cpu_bound) => normal,
            _ => typical,
        };
        let summary = name + shortfall(culprit, expected);
        let basis = missed.filter(|_| kind == Kind::SlowFabric || !is_under(typical));
        let basis = basis.unwrap_or_else(|| format!("{peers} reach {typical}"));
        let by_design = match culprit.scope() {
            Scope::Host(..) if norm.is_some_and(|norm| norm.is_set_by_few()) => {
                "; most hosts are slower than the fastest, so if there are two speeds by design, give each host its expect_bandwidth in hosts.yaml"
            }
            Scope::Between(_) if scene.norms.stated(witness).is_none() => {
                "; if the uplinks are slower by design, give their rate with --expect-bandwidth"
            }
            _ => "",
        };
        let advice = format!("check {}{by_design}", culprit.suspect_parts());
        let mut finding = culprit.finding(kind, summary, advice);
        let tolerance = scene.cluster.settings.tolerance;
        finding
            .evidence
            .insert(0, format!("{basis}; the tolerance is {tolerance}"));
        finding.into()
    }
}
