//! A request for one probe, and its purpose.

use crate::model::{Metric, Pair, RailId};
use crate::wire::probe::TraceParams;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub rail: RailId,
    pub pair: Pair,
    pub metric: Metric,
    pub purpose: Purpose,
    pub subject: Subject,
    /// Repeats the flow from this port. With none, the probe opens a new flow.
    pub source_port: Option<u16>,
}

impl Job {
    /// Measures a pair, on a new flow.
    pub fn new(rail: RailId, pair: Pair, metric: Metric, purpose: Purpose) -> Self {
        Self {
            rail,
            pair,
            metric,
            purpose,
            subject: Subject::Pair,
            source_port: None,
        }
    }
}

/// What a probe's result speaks of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// It goes into the pair's cell. A burst has as many streams as fill the path.
    Pair,
    /// One of the pair's paths. A burst has one stream, and the cell is left alone.
    Flow,
    /// What the two hosts carry on all their rails together. The cell is left alone.
    Hosts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Part of the first sweep.
    FirstSweep,
    /// Keeps the heatmap current.
    Routine,
    /// Starts together with the same pair's jobs on other rails, when the hosts have no other probe.
    SideBySide,
    /// Crosses cables that the first sweep may have missed.
    CableSweep,
    /// Learns a flow's path. Scheduled like a train, whatever the protocol.
    Trace(TraceParams),
    /// Checks whether a known fault is still there.
    Recheck,
    /// Measures again, with at most this many concurrent bursts.
    LimitedLoad { concurrent_bursts: u16 },
    /// Measures thoroughly, with no concurrent burst on its rail.
    Retest,
    /// An RDMA burst that ends a retest, with no concurrent burst on any rail.
    LastRetest,
}

impl Purpose {
    /// The most bursts that may run at the same time as the job.
    pub fn concurrent_bursts(self) -> u16 {
        match self {
            Self::FirstSweep
            | Self::Routine
            | Self::SideBySide
            | Self::CableSweep
            | Self::Trace(_)
            | Self::Recheck => u16::MAX,
            Self::LimitedLoad { concurrent_bursts } => concurrent_bursts,
            Self::Retest | Self::LastRetest => 0,
        }
    }

    /// The job tests a suspect that is not yet a finding.
    pub fn is_retest(self) -> bool {
        matches!(
            self,
            Self::LimitedLoad { .. } | Self::Retest | Self::LastRetest
        )
    }

    /// The diagnosis waits for the job, which runs before the sweeps.
    pub fn is_urgent(self) -> bool {
        !matches!(self, Self::FirstSweep | Self::Routine)
    }
}
