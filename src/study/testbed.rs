//! What a study needs from the hosts: trials, power samples, CPU frequency and the time.

use std::time::Duration;

use super::trial::{Reports, Trial};
use crate::units::Bytes;
use crate::wire::power::PowerSample;
use crate::wire::script::{CpuFrequency, Rank};

/// Why a study ends early.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Abort {
    #[error("interrupted")]
    Interrupted,
    #[error("--max-time ran out")]
    OutOfTime,
    /// A host was lost, or a link failed.
    #[error("{0}")]
    Failed(String),
}

/// What a transfer carried, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Transferred {
    pub bytes: Bytes,
    pub elapsed: Duration,
}

/// Every method that waits gives [`Abort::OutOfTime`] once no time is left.
pub(crate) trait Testbed {
    /// The hosts' names, by rank.
    fn hosts(&self) -> &[String];

    fn elapsed(&self) -> Duration;

    /// Until `--max-time` is reached.
    fn time_left(&self) -> Duration;

    /// Shows the user what is being measured now.
    fn announce(&mut self, stage: &str);

    async fn run(&mut self, trial: &Trial) -> Result<Reports, Abort>;

    /// Every sample that the host has sent, the oldest first.
    fn power(&self, host: Rank) -> &[PowerSample];

    /// Waits briefly for more samples.
    async fn idle(&mut self) -> Result<(), Abort>;

    /// Sets the CPU frequency of every host, or says why that failed.
    async fn set_clock(&mut self, clock: CpuFrequency) -> Result<Result<(), String>, Abort>;

    fn has_rdma(&self, from: Rank, to: Rank) -> bool;

    /// One RDMA bandwidth probe, or why it failed.
    async fn rdma_burst(
        &mut self,
        from: Rank,
        to: Rank,
    ) -> Result<Result<Transferred, String>, Abort>;
}
