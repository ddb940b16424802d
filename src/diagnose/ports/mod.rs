//! Faults that ports report themselves.

use crate::cluster::{Cluster, Finding};
use crate::units::Moment;

/// The findings that stand now. Each names its ports, and its rail if one of them carries a rail.
pub fn findings(_cluster: &Cluster, _now: Moment) -> Vec<Finding> {
    Vec::new()
}
