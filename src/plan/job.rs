//! A request for one probe, and its purpose.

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
    FirstSweep,
    /// Keeps the heatmap current.
    Routine,
    /// Checks whether a known fault is still there.
    Recheck,
    /// Measures again, with at most this many concurrent bursts.
    LimitedLoad { concurrent_bursts: u16 },
    /// Measures thoroughly, with no concurrent burst.
    Retest,
}

impl Purpose {
    /// The most bursts that may run at the same time as the job.
    pub fn concurrent_bursts(self) -> u16 {
        match self {
            Self::FirstSweep | Self::Routine | Self::Recheck => u16::MAX,
            Self::LimitedLoad { concurrent_bursts } => concurrent_bursts,
            Self::Retest => 0,
        }
    }

    /// The job tests a suspect that is not yet a finding.
    pub fn is_retest(self) -> bool {
        matches!(self, Self::LimitedLoad { .. } | Self::Retest)
    }

    /// The job tests a suspect or a finding, and runs before the sweeps.
    pub fn is_urgent(self) -> bool {
        !matches!(self, Self::FirstSweep | Self::Routine)
    }
}
