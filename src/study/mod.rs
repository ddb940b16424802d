//! The five experiments: their steps and their arithmetic. They reach hosts only through a
//! [`Bench`], and so do no I/O.

mod bench;
mod conclusion;
mod cost;
mod energy;
#[cfg(test)]
mod fake;
mod jitter;
mod job;
mod meter;
mod model;
mod passes;
mod priority;
mod stats;
mod trial;
mod wait;

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) use self::bench::{Bench, Halt, Moved};
pub(crate) use self::conclusion::Conclusion;
pub(crate) use self::job::Pattern;
pub(crate) use self::trial::{Reports, Trial};
use crate::model::Price;
use crate::units::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Name {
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
pub(crate) struct Options {
    /// Repeat at the lowest frequency.
    pub dvfs: bool,
    /// The mark to test.
    pub tos: u8,
    /// Of the emulated job.
    pub pattern: Pattern,
    pub message_size: Bytes,
    pub price_per_kwh: Option<Price>,
}

impl Default for Options {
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
    async fn measure(&mut self, bench: &mut impl Bench) -> Result<(), Halt>;

    /// Works from whatever was measured, however little.
    fn conclude(&self, hosts: &[String]) -> Conclusion;
}

impl Name {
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

    pub fn default_cap(self, options: &Options) -> Duration {
        Duration::from_secs(match self {
            Self::Jitter => 30,
            Self::Priority => 45,
            Self::Wait if options.dvfs => 160,
            Self::Energy | Self::Wait | Self::Model => 90,
        })
    }

    /// What it found, and why it ended early if it did.
    pub async fn run(self, options: Options, bench: &mut impl Bench) -> (Conclusion, Option<Halt>) {
        let job = job::Job::new(bench.hosts().len(), &options);
        match self {
            Self::Energy => {
                carry_out(energy::Energy::new(options.price_per_kwh.clone()), bench).await
            }
            Self::Wait => carry_out(wait::Wait::new(options.dvfs), bench).await,
            Self::Jitter => carry_out(jitter::Jitter::new(job), bench).await,
            Self::Model => carry_out(model::ModelStudy::new(), bench).await,
            Self::Priority => carry_out(priority::Priority::new(job, options.tos), bench).await,
        }
    }
}

async fn carry_out(mut study: impl Study, bench: &mut impl Bench) -> (Conclusion, Option<Halt>) {
    let halt = study.measure(bench).await.err();
    (study.conclude(bench.hosts()), halt)
}

impl fmt::Display for Name {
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
