//! Cables on which the counters of InfiniBand's switches rise.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::fault::{cable_named, finding};
use super::{Fabric, Review};
use crate::model::cabling::AnyCable;
use crate::model::port::{CounterCause, CounterHistory, HOLD_TIME};
use crate::model::{Kind, Sentence, sentence};
use crate::text::listed;
use crate::topology::wiring::SwitchErrors;
use crate::units::Moment;
use crate::wire::ports::Counter;

pub fn review(fabric: &Fabric<'_>, errors: &SwitchErrors, review: &mut Review) {
    let cabling = fabric.graph.cabling;
    let guids = cabling
        .switch_indices()
        .filter_map(|it| Some((cabling[it].guid?, it)));
    let by_guid: HashMap<_, _> = guids.collect();
    let (mut rising, mut saturated) = (BTreeMap::new(), Vec::new());
    for (id, history) in errors.counters() {
        let Some(&switch) = by_guid.get(&id.switch) else {
            continue;
        };
        let Some(cable) = fabric.graph.cable_at(switch, &id.port.to_string()) else {
            continue;
        };
        let place = format!("{} port {}", fabric.name(switch), id.port);
        if let Some(kind) = symptom(history, errors.last_read) {
            let entry = rising.entry(cable.describe(cabling));
            let (worst, _, evidence) = entry.or_insert((kind, cable, Vec::new()));
            *worst = kind.min(*worst);
            evidence.push(format!("on {place}, {}", history.describe_rise()));
        } else if history.is_saturated() {
            saturated.push(place);
        }
    }

    for (described, (kind, cable, evidence)) in rising {
        let what = match kind {
            Kind::Flap => " is flapping: it lost its link and came back",
            _ => " corrupts packets",
        };
        let advice = "clean, reseat or replace the cable or its optics";
        let fault = match cable {
            AnyCable::Host(cable) => {
                let summary = fabric.host_cable_named(cable) + what;
                fabric.host_cable_fault(&[cable], finding(kind, summary, advice))
            }
            AnyCable::Switch(cable) => {
                let summary = cable_named(&described) + what;
                fabric.switch_cable_fault(&[cable], finding(kind, summary, advice))
            }
        };
        review.faults.push(fault.with_evidence(evidence));
    }
    if !saturated.is_empty() {
        review.not_tested.push(sentence![
            "new errors on ",
            Sentence::private(listed(saturated.iter().dedup())),
            ": a counter is saturated; clear it with ibqueryerrors --clear-errors"
        ]);
    }
}

fn symptom(history: &CounterHistory, now: Moment) -> Option<Kind> {
    let (kind, at) = match history.counter {
        Counter::LinkDowned => (Kind::Flap, history.last_rise?),
        counter if counter.cause() == CounterCause::Corruption => {
            (Kind::LinkErrors, history.last_excess?)
        }
        _ => return None,
    };
    (now.since(at) < HOLD_TIME).then_some(kind)
}
