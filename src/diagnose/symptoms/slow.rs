//! Bursts fall short of their peers, of the configured rate, or of what the NICs can carry.

use crate::diagnose::draft::DraftFinding;
use crate::diagnose::locate::{
    Conclusion, FlowSymptom, LocatedFault, Norms, RailView, Scope, Symptom, SymptomReading, Weight,
};
use crate::model::{Cell, Kind, Metric, Note, Pair, Topic, Transport, expect};
use crate::units::{BitsPerSec, Share};
use crate::wire::probe::{Burst, FlowRate, Measurement, Outcome};

/// The cost is the time that a bit takes.
pub struct Slow;

pub fn is_slower(rail: &RailView<'_>, cost: f64, than: f64) -> bool {
    cost.recip() < expect::lowest_rate(than.recip(), rail.cluster.settings().pair_tolerance())
}

pub fn read(cell: &Cell) -> Option<SymptomReading> {
    let bandwidth = cell.bandwidth.measured()?;
    Some(SymptomReading {
        cost: cost_of(bandwidth.rate()),
        at: bandwidth.at(),
        concurrent_bursts: bandwidth.concurrent_bursts,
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

fn is_rdma(rail: &RailView<'_>) -> bool {
    rail.cluster[rail.id].layout.transport == Transport::Rdma
}

/// What to check on a slow host, after its cable.
pub fn host_advice(rail: &RailView<'_>) -> &'static str {
    match is_rdma(rail) {
        true => ", then the NIC's firmware and PCIe link",
        false => ", then the NIC's firmware and any rate limit (`tc qdisc`)",
    }
}

/// What the culprit falls short of, other than the rest of its rail.
fn missed_target(fault: &LocatedFault<'_>) -> Option<String> {
    let (rail, cause) = (&fault.rail, fault.cause);
    let suspect_pair = cause.suspect_pairs[0];
    let is_under = |cost, rate| is_slower(rail, cost, cost_of(rate));
    let configured = rail.norms.configured(suspect_pair);
    if let Some(line_rate) = configured.filter(|&rate| is_under(cause.level, expect::goodput(rate)))
    {
        return Some(format!("the configured rate is {line_rate}"));
    }
    let norm = rail.norms.rate(rail.norms.class(suspect_pair))?;
    if let Some(rate) = norm
        .elsewhere
        .filter(|&rate| is_under(cost_of(norm.rate), rate))
    {
        return Some(format!("other rails reach {rate}"));
    }
    let capacity = norm.capacity_far_above(norm.rate.min(rate_of(cause.level)));
    if let Some(capacity) = capacity.filter(|_| is_rdma(rail)) {
        return Some(format!("the ports can carry {capacity}"));
    }
    // Between VMs, shapers and slower paths are part of the design.
    norm.nic_capacity?;
    match cause.scope {
        Scope::Between(_) => Some(format!("pairs inside a rack reach {}", norm.rate)),
        // The full-speed sweep of a single check may empty a TCP shaper's bucket.
        Scope::Everywhere(_) if rail.is_monitoring || is_rdma(rail) => {
            let earlier = cause.earlier.map_or(norm.rate, rate_of);
            Some(format!("earlier in this run the rail reached {earlier}"))
        }
        _ => None,
    }
}

/// ` sends at 48 Mb/s, 75% below the expected 191 Mb/s`
fn shortfall(fault: &LocatedFault<'_>, expected: BitsPerSec) -> String {
    let rate = rate_of(fault.cause.level);
    let back = fault.reverse.map(|reverse| rate_of(reverse.level));
    let rates = match (fault.scope(), back) {
        (Scope::Host(..) | Scope::Group(..), Some(back)) => {
            format!("sends at {rate} and receives at {back}")
        }
        (Scope::Host(..) | Scope::Group(..), None) => {
            format!("{} at {rate}", fault.by_direction("sends", "receives", ""))
        }
        _ => format!("runs at {rate}"),
    };
    let via = match fault.scope() {
        Scope::Group(..) => " over its uplink",
        _ => "",
    };
    let lowest = back.map_or(rate, |back| back.min(rate));
    let share = Share(1.0 - lowest.0 as f64 / expected.0 as f64);
    let up_to = back.map_or("", |_| "up to ");
    format!(" {rates}{via}, {up_to}{share} below the expected {expected}")
}

impl Symptom for Slow {
    fn kind(&self) -> Kind {
        Kind::SlowHost
    }

    fn metric(&self) -> Metric {
        Metric::Bandwidth
    }

    fn read(&self, _: &RailView<'_>, _: Pair, cell: &Cell) -> Option<SymptomReading> {
        read(cell)
    }

    fn normal(&self, rail: &RailView<'_>, pair: Pair) -> Option<f64> {
        let norm = rail.norms.rate(rail.norms.class(pair))?;
        let transport = rail.cluster[rail.id].layout.transport;
        let speed = rail.norms.speed(pair);
        Some(cost_of(speed.expected_rate(&norm.typical(), transport)))
    }

    fn has_new_limit(&self, earlier: &Norms, now: &Norms) -> bool {
        earlier.rates != now.rates
    }

    fn is_worse(&self, rail: &RailView<'_>, cost: f64, than: f64) -> bool {
        is_slower(rail, cost, than)
    }

    fn class(&self, rail: &RailView<'_>, pair: Pair) -> Option<BitsPerSec> {
        rail.norms.class(pair)
    }

    fn explained_by(&self) -> &'static [Kind] {
        use Kind::{Flap, Latency, LinkDegraded, LinkDown, LinkErrors, Loss, Mtu};
        &[LinkDown, Flap, LinkErrors, LinkDegraded, Mtu, Loss, Latency]
    }

    fn conclude(&self, fault: &LocatedFault<'_>) -> Conclusion {
        let rail = &fault.rail;
        let suspect_pair = fault.cause.suspect_pairs[0];
        let rate = rate_of(fault.cause.level);
        let norm = rail.norms.rate(rail.norms.class(suspect_pair));
        let typical = norm.map_or(rate, |norm| norm.rate);
        let is_under = |other: BitsPerSec| is_slower(rail, fault.cause.level, cost_of(other));
        let missed = missed_target(fault);
        let name = fault.name();
        let (kind, peers) = match (fault.scope(), &missed) {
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
        let earlier = (fault.cause.earlier).filter(|_| fault.cause.lowers_the_norm());
        let normal = earlier.or_else(|| self.normal(rail, suspect_pair));
        let expected = match normal.map(rate_of) {
            Some(normal) if norm.is_none_or(|norm| !norm.cpu_bound) => normal,
            _ => typical,
        };
        let shortfall = shortfall(fault, expected);
        let summary = name + shortfall.as_str();
        let basis = missed.filter(|_| kind == Kind::SlowFabric || !is_under(typical));
        let basis = basis.unwrap_or_else(|| format!("{peers} reach {typical}"));
        let by_design = match fault.scope() {
            Scope::Host(..) if norm.is_some_and(|norm| norm.is_set_by_few()) => {
                "; most hosts are slower than the fastest, so if there are two speeds by design, give each host its expect_bandwidth in hosts.yaml"
            }
            Scope::Between(_) if rail.norms.configured(suspect_pair).is_none() => {
                "; if the uplinks are slower by design, give their rate with --expect-bandwidth"
            }
            _ => "",
        };
        let on_host = match fault.scope() {
            Scope::Host(..) => host_advice(rail),
            _ => "",
        };
        let advice = format!("check {}{on_host}{by_design}", fault.suspect_parts());
        let mut finding = fault.finding(kind, summary, advice);
        let tolerance = match kind {
            Kind::SlowHost => rail.cluster.tolerance(rail.id),
            _ => rail.cluster.settings().pair_tolerance(),
        };
        finding
            .evidence
            .insert(0, format!("{basis}; the tolerance is {tolerance}"));
        Conclusion::Fault(Box::new(DraftFinding {
            shortfall: (kind == Kind::SlowHost).then_some(shortfall),
            ..DraftFinding::own(finding)
        }))
    }

    fn of_flows(&'static self) -> Option<&'static dyn FlowSymptom> {
        Some(self)
    }
}

impl FlowSymptom for Slow {
    fn read_flow(
        &self,
        rail: &RailView<'_>,
        _: Pair,
        outcome: &Outcome,
        concurrent_bursts: u16,
    ) -> Option<SymptomReading> {
        let Ok(Measurement::Burst(Burst {
            flow: Some(flow), ..
        })) = outcome.result
        else {
            return None;
        };
        Some(SymptomReading {
            cost: cost_of(flow.rate().max(BitsPerSec(1))),
            at: rail.now,
            concurrent_bursts,
            weight: match flow {
                FlowRate::Alone(_) => Weight::Full,
                FlowRate::AtLeast(_) => Weight::Bound,
                FlowRate::Lagging(_) => Weight::Hint,
            },
        })
    }

    fn describe(&self, cost: f64, expected: Option<f64>) -> String {
        let shortfall = expected.map(|usual| {
            format!(
                ", {} below the expected {}",
                Share(1.0 - usual / cost),
                rate_of(usual)
            )
        });
        format!("runs at {}{}", rate_of(cost), shortfall.unwrap_or_default())
    }
}
