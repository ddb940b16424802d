//! The faults that probes can show: how each reads in a cell, and what is said of it.

mod blocked;
mod latency;
mod loss;
mod mtu;
mod regression;
pub mod slow;

use super::locate::Symptom;
use crate::model::Metric;

/// A symptom can be explained only by those before it.
pub const SYMPTOMS: [&dyn Symptom; 8] = [
    &blocked::Blocked(Metric::Latency),
    &mtu::Mtu,
    &loss::Loss,
    &latency::Latency,
    &blocked::Blocked(Metric::Bandwidth),
    &slow::Slow,
    &regression::Regression(Metric::Latency),
    &regression::Regression(Metric::Bandwidth),
];
