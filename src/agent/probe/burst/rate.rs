//! The rate that a transfer has settled at, and whether it has run for long enough to tell.

use std::time::Duration;

use crate::units::{BitsPerSec, Bytes};

/// The share of a transfer that is left out: slow start, and whatever a shaper's bucket let through.
const RAMP: f64 = 0.25;
/// A transfer lasts at least this long, and `LEAST_ROUND_TRIPS` more.
const SHORTEST: Duration = Duration::from_millis(30);
const LEAST_ROUND_TRIPS: u32 = 12;
/// It ends after this long, and `MOST_ROUND_TRIPS` more, whether steady or not.
const LONGEST: Duration = Duration::from_millis(250);
const MOST_ROUND_TRIPS: u32 = 30;
const DEADLINE: Duration = Duration::from_millis(1500);
/// A rate is steady once its two halves agree this well, over this many samples.
const AGREEMENT: f64 = 0.04;
const LEAST_SAMPLES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at: Duration,
    pub delivered: u64,
    /// The network held no data, so it was waiting for one of the hosts.
    pub idle: bool,
}

#[derive(Debug, Default)]
pub struct Progress {
    samples: Vec<Sample>,
}

impl Progress {
    pub fn push(&mut self, sample: Sample) {
        self.samples.push(sample);
    }

    pub fn is_enough(&self, now: Duration, round_trip: Duration) -> bool {
        let longest = (LONGEST + MOST_ROUND_TRIPS * round_trip).min(DEADLINE);
        now >= longest || (now >= SHORTEST + LEAST_ROUND_TRIPS * round_trip && self.is_telling())
    }

    /// The rate is steady, or else it is not the network's to set.
    pub fn is_telling(&self) -> bool {
        self.waited_for_hosts() || self.is_steady()
    }

    /// Most of the time, the network had nothing to carry.
    pub fn waited_for_hosts(&self) -> bool {
        let settled = self.settled();
        let idle = settled.iter().filter(|sample| sample.idle).count();
        settled.len() >= LEAST_SAMPLES && 2 * idle > settled.len()
    }

    /// `None` if nothing was delivered.
    pub fn rate(&self) -> Option<BitsPerSec> {
        let settled = self.settled();
        let fitted = slope(settled).filter(|_| !self.waited_for_hosts());
        // A flow that stops and goes has no slope to speak of, and may have stopped early.
        [fitted, mean(settled), mean(&self.samples)]
            .into_iter()
            .flatten()
            .find(|rate| rate.0 > 0)
    }

    fn is_steady(&self) -> bool {
        let settled = self.settled();
        let (early, late) = settled.split_at(settled.len() / 2);
        settled.iter().filter(|sample| !sample.idle).count() >= LEAST_SAMPLES
            && slope(early).zip(slope(late)).is_some_and(|(early, late)| {
                (early.0.abs_diff(late.0) as f64) < AGREEMENT * late.0 as f64
            })
    }

    fn settled(&self) -> &[Sample] {
        let ramp = self.samples.last().map(|last| last.at.mul_f64(RAMP));
        &self.samples[self
            .samples
            .partition_point(|sample| Some(sample.at) < ramp)..]
    }
}

fn between(from: &Sample, to: &Sample) -> BitsPerSec {
    Bytes(to.delivered.saturating_sub(from.delivered)).per(to.at - from.at)
}

fn mean(samples: &[Sample]) -> Option<BitsPerSec> {
    match samples {
        [first, .., last] => Some(between(first, last)),
        _ => None,
    }
}

/// The median of the rates between all pairs of samples, weighted by the time between them (after
/// Theil and Sen). No pair spans an idle moment, which would blame the network for a host's delay.
fn slope(samples: &[Sample]) -> Option<BitsPerSec> {
    let mut rates = Vec::new();
    for run in samples.split(|sample| sample.idle) {
        for (index, from) in run.iter().enumerate() {
            let later = run[index + 1..].iter();
            rates.extend(later.map(|to| (between(from, to), to.at - from.at)));
        }
    }
    rates.sort_unstable();
    let mut rest = rates.iter().map(|&(_, span)| span).sum::<Duration>() / 2;
    let (median, _) = rates.into_iter().find(|&(_, span)| {
        rest = rest.saturating_sub(span);
        rest.is_zero()
    })?;
    Some(median)
}
