//! The five experiments, and the scheduler that runs them on agents. A study reaches hosts only
//! through a [`Testbed`], and the scheduler only through [`Agents`], so nothing here does I/O.

mod conclusion;
mod cost;
mod energy;
mod jitter;
mod job;
mod meter;
mod model;
mod priority;
mod scheduler;
#[cfg(test)]
mod simulated;
mod stats;
mod testbed;
#[cfg(test)]
mod tests;
mod time_budget;
mod trial;
mod wait;

use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) use self::conclusion::{Conclusion, TextStyle};
pub(crate) use self::job::Pattern;
pub(crate) use self::scheduler::{Agents, Participants, Scheduler, unreachable_hosts};
pub(crate) use self::testbed::Abort;
use self::testbed::{Testbed, Transferred};
use self::trial::{Reports, Trial};
use crate::model::Price;
use crate::units::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum StudyKind {
    /// Energy or CPU time per byte, by message size
    Energy,
    /// Busy polling against blocking: latency and power
    Wait,
    /// Step times and stragglers of a parallel job, with and without competing traffic
    Jitter,
    /// The cost of a transfer, split between hosts and links
    Model,
    /// Whether the network honours a TOS (DSCP) mark, and what a job gains from it
    Priority,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StudyOptions {
    /// Repeat at the lowest frequency.
    pub dvfs: bool,
    /// The mark to test.
    pub tos: u8,
    /// Of the emulated job.
    pub pattern: Pattern,
    pub message_size: Bytes,
    pub price_per_kwh: Option<Price>,
}

impl Default for StudyOptions {
    fn default() -> Self {
        Self {
            dvfs: false,
            tos: 0x10,
            pattern: Pattern::Halo,
            message_size: Bytes(256 << 10),
            price_per_kwh: None,
        }
    }
}

/// An experiment, which holds what it has measured so far.
trait Study {
    async fn measure(&mut self, testbed: &mut impl Testbed) -> Result<(), Abort>;

    /// Works from whatever was measured, however little.
    fn conclude(&self, hosts: &[String]) -> Conclusion;
}

impl StudyKind {
    /// How many hosts the study needs, and how many it can use.
    pub fn hosts(self) -> RangeInclusive<usize> {
        match self {
            Self::Energy => 2..=16,
            Self::Wait => 2..=2,
            Self::Jitter | Self::Priority => 2..=128,
            Self::Model => 3..=128,
        }
    }

    /// Why the study can't run on fewer hosts.
    pub fn why_that_many_hosts(self) -> &'static str {
        match self {
            Self::Model => "it takes a third host to separate a host's cost from a link's",
            _ => "one to send and one to receive",
        }
    }

    pub fn default_max_time(self, options: &StudyOptions) -> Duration {
        Duration::from_secs(match self {
            Self::Jitter => 30,
            Self::Priority => 45,
            Self::Wait if options.dvfs => 160,
            Self::Energy | Self::Wait | Self::Model => 90,
        })
    }

    /// What the study found, and why it ended early if it did.
    async fn run(
        self,
        options: StudyOptions,
        testbed: &mut impl Testbed,
    ) -> (Conclusion, Option<Abort>) {
        let job = job::EmulatedJob::new(testbed.hosts().len(), &options);
        match self {
            Self::Energy => {
                run_study(
                    energy::EnergyStudy::new(options.price_per_kwh.clone()),
                    testbed,
                )
                .await
            }
            Self::Wait => run_study(wait::WaitStudy::new(options.dvfs), testbed).await,
            Self::Jitter => run_study(jitter::JitterStudy::new(job), testbed).await,
            Self::Model => run_study(model::ModelStudy::new(), testbed).await,
            Self::Priority => {
                run_study(priority::PriorityStudy::new(job, options.tos), testbed).await
            }
        }
    }
}

async fn run_study(
    mut study: impl Study,
    testbed: &mut impl Testbed,
) -> (Conclusion, Option<Abort>) {
    let abort = study.measure(testbed).await.err();
    let mut conclusion = study.conclude(testbed.hosts());
    conclusion.finish();
    // Once every figure is measured, running out of time only ends the repeats.
    let is_complete = abort == Some(Abort::OutOfTime) && conclusion.missing.is_empty();
    (conclusion, abort.filter(|_| !is_complete))
}
