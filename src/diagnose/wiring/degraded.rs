//! InfiniBand links that have trained narrower or slower than their ends can go.

use itertools::Itertools;

use super::fault::{WiringFault, cable_named, finding};
use super::{Fabric, Review, series};
use crate::model::cabling::{HostCable, LinkRate, SwitchCable, SwitchIndex};
use crate::model::peers::Counts;
use crate::model::{Kind, Sentence, sentence};
use crate::text::counted;

const ADVICE: &str = "clean, reseat or replace the cable, and reset its port with ibportstate";

pub fn review(fabric: &Fabric<'_>, review: &mut Review) {
    let (graph, cabling) = (&fabric.graph, fabric.graph.cabling);
    let best = |switch| {
        let of_hosts = graph
            .host_cables(switch)
            .iter()
            .filter_map(|cable| cable.rate);
        let rates = graph.cables(switch).filter_map(|cable| cable.rate);
        rates.chain(of_hosts).max_by_key(|rate| rate.line_rate())
    };
    // By switch. One of an older generation is slower on all its ports, and that is no fault.
    let best = Vec::from_iter(cabling.switch_indices().map(best));
    let in_use = cabling.cables.iter().filter(|it| it.lower() != it.upper());
    let slow = in_use.filter_map(|cable| {
        let ends = [best[cable.lower().index()]?, best[cable.upper().index()]?];
        let possible = ends.into_iter().min_by_key(|rate| rate.line_rate())?;
        let rate = cable.rate.filter(|&rate| is_degraded(rate, possible))?;
        Some(((cable.lower(), rate, possible), cable))
    });
    for ((_, rate, possible), cables) in slow
        .into_group_map()
        .into_iter()
        .sorted_by_key(|(key, _)| *key)
    {
        review
            .faults
            .push(between_switches(fabric, &cables, rate, possible));
    }
    for leaf in cabling.switch_indices() {
        review.faults.extend(to_hosts(fabric, leaf));
    }
}

/// No link is meant to have a single lane.
fn is_degraded(rate: LinkRate, possible: LinkRate) -> bool {
    rate.lanes == 1 || rate.line_rate() < possible.line_rate()
}

fn at_rate(rate: LinkRate, others: &str, possible: LinkRate) -> String {
    match rate == possible {
        true => format!(" at {rate}, on a single lane"),
        false => format!(" at {rate}; {others} run at {possible}"),
    }
}

fn between_switches(
    fabric: &Fabric<'_>,
    cables: &[&SwitchCable],
    rate: LinkRate,
    possible: LinkRate,
) -> WiringFault {
    let subject = match cables {
        [only] => cable_named(&fabric.graph.cabling.describe(only)) + " runs",
        _ => {
            let switch = Sentence::switch(fabric.name(cables[0].lower()));
            sentence![counted(cables.len(), "cable"), " of ", switch, " run"]
        }
    };
    let summary = subject + at_rate(rate, "other cables at both ends", possible);
    fabric.switch_cable_fault(cables, finding(Kind::LinkDegraded, summary, ADVICE))
}

/// Storage and management ports are slower by design, so only the same port of one series of hosts is
/// compared. A port that an agent reads is judged with the other ports.
fn to_hosts(fabric: &Fabric<'_>, leaf: SwitchIndex) -> Vec<WiringFault> {
    let cables = fabric.graph.host_cables(leaf).iter().copied();
    let kind = |cable: &HostCable| Some((series(cable.host.as_ref()?), cable.port.clone()));
    let rated = cables.filter_map(|cable| Some((kind(cable), (cable, cable.rate?))));
    let mut faults = Vec::new();
    for (kind, cables) in rated
        .into_group_map()
        .into_iter()
        .sorted_by(|a, b| a.0.cmp(&b.0))
    {
        let rates = Counts::from_iter(cables.iter().map(|&(_, rate)| (rate.line_rate(), rate)));
        let usual = rates.best_of_many().filter(|_| kind.is_some());
        for (cable, rate) in cables {
            let possible = usual.map_or(rate, |(_, usual)| usual);
            if cable.interface.is_none() && is_degraded(rate, possible) {
                let summary =
                    fabric.host_cable_named(cable) + " runs" + at_rate(rate, "its peers", possible);
                faults.push(
                    fabric.host_cable_fault(&[cable], finding(Kind::LinkDegraded, summary, ADVICE)),
                );
            }
        }
    }
    faults
}
