//! Small packets pass, and full-size ones don't.

use crate::diagnose::locate::{
    Conclusion, FlowSymptom, LocatedFault, RailView, Scope, Symptom, SymptomReading, Weight,
};
use crate::model::{Cell, Kind, Metric, Pair, expect};

pub struct Mtu;

impl Symptom for Mtu {
    fn kind(&self) -> Kind {
        Kind::Mtu
    }

    fn metric(&self) -> Metric {
        Metric::Latency
    }

    /// The smaller the largest packet that passes, the higher the cost.
    fn read(&self, _: &RailView<'_>, _: Pair, cell: &Cell) -> Option<SymptomReading> {
        let latency = cell.latency.measured()?;
        Some(SymptomReading {
            cost: latency
                .largest_packet()
                .map_or(0.0, |size| f64::from(size).recip()),
            at: latency.at(),
            concurrent_bursts: 0,
            weight: Weight::Full,
        })
    }

    fn is_worse(&self, _: &RailView<'_>, cost: f64, than: f64) -> bool {
        expect::is_smaller_mtu(cost.recip(), than.recip())
    }

    fn explained_by(&self) -> &'static [Kind] {
        &[Kind::LinkDown, Kind::Flap, Kind::Mtu]
    }

    fn comes_with_load(&self) -> bool {
        false
    }

    fn conclude(&self, fault: &LocatedFault<'_>) -> Conclusion {
        let size = fault.cause.level.recip().round();
        let way = match fault.scope() {
            Scope::Host(..) | Scope::Group(..) => {
                fault.by_direction(" for outgoing packets", " for incoming packets", "")
            }
            _ => "",
        };
        let expected = configured_mtu(fault).map(|mtu| format!(", below the interface's {mtu}"));
        let summary = fault.name()
            + format!(
                " has a path MTU of {size}{way}{}",
                expected.unwrap_or_default()
            );
        let advice = format!(
            "raise the MTU of every switch port on the path to that of the hosts; check {}",
            fault.suspect_parts()
        );
        let mut finding = fault.finding(Kind::Mtu, summary, advice);
        finding.evidence.insert(
            0,
            "small packets pass and full-size ones don't, so ping works and TCP hangs".to_owned(),
        );
        finding.into()
    }

    fn of_flows(&'static self) -> Option<&'static dyn FlowSymptom> {
        Some(self)
    }
}

impl FlowSymptom for Mtu {
    fn describe(&self, cost: f64, _: Option<f64>) -> String {
        format!(
            "drops full-size frames; its path MTU is {}",
            cost.recip().round()
        )
    }
}

/// The lower MTU of the two ends of a pair that has the fault.
fn configured_mtu(fault: &LocatedFault<'_>) -> Option<u32> {
    let RailView { cluster, id, .. } = fault.rail;
    let pair = *fault.cause.suspect_pairs.first()?;
    let (near, far) = cluster[id].layout.ends(pair)?;
    let ends = [(pair.from, near), (pair.to, far)].into_iter();
    let ports = ends.flat_map(|(host, end)| cluster[host].egress_ports(&end.port));
    ports.filter_map(|port| port.mtu).min()
}
