//! The model study's advice and notes.

use super::collective::Operation;
use crate::study::conclusion::Advice;
use crate::study::stats::{Difference, Estimate};
use crate::units::{BitsPerSec, Bytes, Share, median_by};

/// A host is an outlier if a byte costs it this much more than the median host.
const OUTLIER: Share = Share(0.5);
/// A model with a greater median error is of no use.
pub const MAX_ERROR: f64 = 0.25;
/// Median errors that are closer than this don't favour either model.
const MIN_ERROR_GAP: f64 = 0.05;

pub fn change_over_note(operation: Operation, size: Option<Bytes>) -> String {
    let pattern = match size {
        None => "overlap at every size tried".to_owned(),
        Some(Bytes(0)) => "run one after another at every size tried".to_owned(),
        Some(size) => format!("overlap below about {size}, and run one after another above"),
    };
    format!("A {operation}'s transfers {pattern}.")
}

/// From the hosts' costs in nanoseconds a byte, the highest first.
pub fn host_advice(costliest: &[(&String, Estimate)]) -> Option<Advice> {
    let costs = costliest.iter().map(|(_, cost)| *cost);
    // The lower median, so that slow hosts stand out even where they are half of all.
    let typical = median_by(costs, |a, b| b.value.total_cmp(&a.value))?;
    let (name, cost) = costliest.first()?;
    let rate = |cost: Estimate| BitsPerSec((8e9 / cost.value) as u64);
    Some(match cost.against(typical) {
        // Only noise makes a cost negative.
        _ if typical.value <= 0.0 => no_host_differs(Difference::Undecided),
        Difference::Higher(by) if by > OUTLIER => Advice::action(format!(
            "Don't make {name} the root of a collective, and send to it last: it handles {}, and the median host {}.",
            rate(*cost),
            rate(typical)
        )),
        Difference::Higher(by) => Advice::no_action(format!(
            "No host is an outlier: a byte costs {name}, the slowest, {by} more than the median host."
        )),
        noise => no_host_differs(noise),
    })
}

fn no_host_differs(noise: Difference) -> Advice {
    Advice::no_difference(noise, "cost per byte", "the slowest and the median host")
}

/// From the median errors of the per-host and the uniform model.
pub fn model_advice(per_host: Estimate, uniform: Estimate) -> Advice {
    let is_useless = |error: Estimate| error.interval().is_some_and(|[low, _]| low > MAX_ERROR);
    let (own, other) = (Share(per_host.value), Share(uniform.value));
    if is_useless(per_host) && is_useless(uniform) {
        return Advice::no_action(format!(
            "Neither model predicts these hosts: the median error is {own} with per-host costs, and {other} with one latency and rate for all."
        ));
    }
    let margin = per_host.margin.zip(uniform.margin).map(|(a, b)| a.hypot(b));
    let noise = match margin {
        Some(margin) if (own.0 - other.0).abs() > margin.max(MIN_ERROR_GAP) => {
            return Advice::action(if own < other {
                format!(
                    "Predict collectives with per-host costs: the median error is {own}, against {other} with one latency and rate for all."
                )
            } else {
                format!(
                    "Predict collectives with one latency and rate for all hosts: the median error is {other}, against {own} with per-host costs."
                )
            });
        }
        Some(..=MIN_ERROR_GAP) => Difference::Negligible,
        _ => Difference::Undecided,
    };
    Advice::no_difference(
        noise,
        "prediction error",
        "the per-host and the uniform model",
    )
}
