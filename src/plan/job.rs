//! A probe that someone wants.

use crate::model::{Metric, Pair, RailId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub rail: RailId,
    pub pair: Pair,
    pub metric: Metric,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Part of the first sweep.
    Opening,
    /// Keeps the map fresh.
    Routine,
    /// Looks whether a known fault is still there.
    Recheck,
    /// Measures again, beside at most this many bandwidth probes.
    Thinned { company: u16 },
    /// Measures thoroughly, beside no bandwidth probe.
    Retest,
}

impl Purpose {
    /// The most bandwidth probes that may run beside it.
    pub fn company(self) -> u16 {
        match self {
            Self::Opening | Self::Routine | Self::Recheck => u16::MAX,
            Self::Thinned { company } => company,
            Self::Retest => 0,
        }
    }

    /// It tests a suspect that is not yet a finding.
    pub fn is_retest(self) -> bool {
        matches!(self, Self::Thinned { .. } | Self::Retest)
    }

    /// It concerns a suspect, and goes before the sweeps.
    pub fn is_urgent(self) -> bool {
        !matches!(self, Self::Opening | Self::Routine)
    }
}
