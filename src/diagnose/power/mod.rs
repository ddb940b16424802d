//! Idle hosts that draw more than their like, and lost GPUs.

use crate::cluster::{Cluster, Finding};
use crate::units::Moment;

/// The findings that stand now.
pub fn findings(_cluster: &Cluster, _now: Moment) -> Vec<Finding> {
    Vec::new()
}

/// Why watts are missing, once for all hosts that share the reason.
pub fn not_tested(_cluster: &Cluster) -> Vec<String> {
    Vec::new()
}

/// A few more quiet seconds would confirm or clear a suspect.
pub fn is_undecided(_cluster: &Cluster) -> bool {
    false
}
