//! The five experiments: their steps and their arithmetic. They reach hosts only through a
//! [`Testbed`], and so do no I/O.

mod conclusion;
mod cost;
mod energy;
mod jitter;
mod job;
mod meter;
mod model;
mod passes;
mod priority;
pub(crate) mod scheduler;
#[cfg(test)]
mod simulated;
mod stats;
mod testbed;
mod trial;
mod wait;

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) use self::conclusion::Conclusion;
pub(crate) use self::job::Pattern;
pub(crate) use self::testbed::{Abort, Testbed, Transferred};
pub(crate) use self::trial::{Reports, Trial};
use crate::model::Price;
use crate::units::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum StudyKind {
    /// What does a byte cost, and does splitting messages save any?
    Energy,
    /// Poll or sleep, and at which clock?
    Wait,
    /// What does network variability cost a parallel job?
    Jitter,
    /// How much of a transfer is the host, and how much the link?
    Model,
    /// Would a job gain if its key messages went first?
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
    /// How many hosts it needs, and how many it can use.
    pub fn hosts(self) -> RangeInclusive<usize> {
        match self {
            Self::Energy => 2..=16,
            Self::Wait => 2..=2,
            Self::Jitter | Self::Priority => 2..=128,
            Self::Model => 3..=128,
        }
    }

    /// Why it can't do with fewer hosts.
    pub fn need(self) -> &'static str {
        match self {
            Self::Model => "only a third host tells a host's cost from its link's",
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

    /// What it found, and why it finished early if it did.
    pub async fn run(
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
    (study.conclude(testbed.hosts()), abort)
}

impl fmt::Display for StudyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Energy => "energy",
            Self::Wait => "wait",
            Self::Jitter => "jitter",
            Self::Model => "model",
            Self::Priority => "priority",
        })
    }
}
