//! What the model's figures mean, in sentences.

use itertools::Itertools;

use super::collective::Operation;
use crate::study::stats::median;
use crate::units::{BitsPerSec, Bytes, Share};

pub fn change_over_note(operation: Operation, size: Option<Bytes>) -> String {
    let name = operation.name();
    match size {
        None => format!("A {name}'s transfers overlap at every size tried."),
        Some(Bytes(0)) => format!("A {name}'s transfers take turns at every size tried."),
        Some(size) => {
            format!("A {name}'s transfers overlap below about {size}, and then take turns.")
        }
    }
}

/// From the hosts' costs per byte, the highest first.
pub fn host_advice(costliest: &[(&String, f64)]) -> Option<String> {
    let typical = median(&costliest.iter().map(|(_, cost)| *cost).collect_vec())?;
    let (name, cost) = costliest.first().filter(|_| typical > 0.0)?;
    let rate = |ns_per_byte: f64| BitsPerSec((8e9 / ns_per_byte) as u64);
    Some(if *cost > 1.5 * typical {
        format!(
            "Never root a collective at {name}, and serve it last: it moves {} where the median host moves {}.",
            rate(*cost),
            rate(typical)
        )
    } else {
        format!(
            "No host stands out: the median one moves {}.",
            rate(typical)
        )
    })
}

pub fn model_advice((own, uniform): (f64, f64)) -> String {
    let errors = format!(
        "the median error is {}, against {}",
        Share(own),
        Share(uniform)
    );
    if own > 0.25 && uniform > 0.25 {
        format!("Trust neither model here: {errors} for one latency and one rate.")
    } else if own < uniform - 0.05 {
        format!("Plan with a cost for each host: {errors} for one latency and one rate.")
    } else {
        format!("One latency and one rate for all will do: with a cost for each host {errors}.")
    }
}
