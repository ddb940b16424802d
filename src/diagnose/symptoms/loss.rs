//! Packets go missing: small pings, full-size ones, or paced TCP segments.

use crate::diagnose::locate::{
    Conclusion, FlowSymptom, LocatedFault, Norms, RailView, Scope, Symptom, SymptomReading, Weight,
};
use crate::model::{Cell, Kind, LostPackets, Metric, Pair, expect};
use crate::plan::{Purpose, RETEST_PACKETS};
use crate::units::{Share, median};
use crate::wire::probe::Delivery;

pub struct Loss;

impl Symptom for Loss {
    fn kind(&self) -> Kind {
        Kind::Loss
    }

    fn metric(&self) -> Metric {
        Metric::Latency
    }

    fn read(&self, rail: &RailView<'_>, pair: Pair, cell: &Cell) -> Option<SymptomReading> {
        let latency = cell.latency.measured()?;
        let Delivery { sent, lost } = latency.delivery;
        let is_thorough = sent >= RETEST_PACKETS / 2;
        let mut loss = latency.delivery.loss()?;
        let is_busy = || rail.cluster.busy_ends(pair).next().is_some();
        if !is_thorough && lost.max(latency.long_delivery.lost) > 0 && is_busy() {
            // Each suspicion costs the job a thorough train, and full queues drop long frames first.
            let lost = lost.saturating_sub(expect::STRAY_PINGS);
            loss = Delivery { sent, lost }.loss()?;
        } else if let Some(long) = latency.long_delivery.loss() {
            loss = Share(loss.0.max(long.0));
        }
        Some(SymptomReading {
            cost: loss.0,
            at: latency.at(),
            concurrent_bursts: latency.under_load.into(),
            weight: if is_thorough {
                Weight::Full
            } else {
                Weight::Hint
            },
        })
    }

    fn has_new_limit(&self, earlier: &Norms, now: &Norms) -> bool {
        now.busy_loss.allows_less_than(&earlier.busy_loss)
    }

    fn is_worse(&self, _: &RailView<'_>, cost: f64, than: f64) -> bool {
        expect::is_lossier(Share(cost), Share(than))
    }

    fn combine(&self, one: f64, other: f64) -> f64 {
        one + other
    }

    fn explained_by(&self) -> &'static [Kind] {
        &[Kind::LinkDown, Kind::Flap, Kind::LinkErrors]
    }

    fn comes_with_load(&self) -> bool {
        false
    }

    fn cost_of_load(&self, rail: &RailView<'_>, pair: Pair) -> Option<f64> {
        let busy_loss = &rail.norms.busy_loss;
        let allowed = |host| {
            // A job that has just started in mid-run is not yet in the estimate.
            let is_unknown = rail.is_monitoring && !busy_loss.covers(host);
            if is_unknown {
                1.0
            } else {
                busy_loss.allowed(host).0
            }
        };
        rail.cluster.busy_ends(pair).map(allowed).reduce(f64::max)
    }

    fn conclude(&self, fault: &LocatedFault<'_>) -> Conclusion {
        let causes = [fault.cause].into_iter().chain(fault.reverse);
        let share = Share(causes.map(|cause| cause.usual).fold(0.0, f64::max));
        let (what, evidence) = lost_packets(fault);
        let packets = match fault.scope() {
            Scope::Host(..) | Scope::Group(..) => fault.by_direction(
                format!("the {what} that it sends"),
                format!("the {what} sent to it"),
                format!("{what}, both ways"),
            ),
            _ => format!("its {what}"),
        };
        let summary = fault.name()
            + format!(
                " loses {share} of {packets}; the limit is {}",
                expect::LEAST_LOSS
            );
        let advice = format!(
            "check {}, and the error and drop counters there",
            fault.suspect_parts()
        );
        let mut finding = fault.finding(Kind::Loss, summary, advice);
        finding.evidence.splice(..0, evidence.map(str::to_owned));
        if let Scope::Host(host, _) = *fault.scope()
            && fault.rail.cluster[host].busy.is_some()
        {
            let line = "the host runs a job, but loses far more than the job's congestion explains";
            finding.evidence.push(line.to_owned());
        }
        finding.evidence.push(
            "loss slows TCP, so low rates on these paths are not reported separately".to_owned(),
        );
        finding.into()
    }

    fn of_flows(&'static self) -> Option<&'static dyn FlowSymptom> {
        Some(self)
    }
}

impl FlowSymptom for Loss {
    fn flow_retest(&self) -> Purpose {
        Purpose::Retest
    }

    fn describe(&self, cost: f64, _: Option<f64>) -> String {
        format!(
            "loses {} of its packets; the limit is {}",
            Share(cost),
            expect::LEAST_LOSS
        )
    }
}

/// The name of the packets that the culprit loses and, unless it loses all alike, the evidence for that.
fn lost_packets(fault: &LocatedFault<'_>) -> (&'static str, Option<&'static str>) {
    let trains = fault
        .suspect_pairs()
        .filter_map(|(_, cell)| cell.latency.measured());
    match median(trains.map(|latency| latency.lost_packets)) {
        None | Some(LostPackets::All) => ("packets", None),
        Some(LostPackets::Long) => (
            "long frames",
            Some(
                "only long frames suffer, and small pings pass, as with a dirty optic or a damaged cable",
            ),
        ),
        Some(LostPackets::Tcp) => (
            "TCP segments",
            Some("TCP retransmits even when paced far under the path's rate, while UDP pings pass"),
        ),
    }
}
