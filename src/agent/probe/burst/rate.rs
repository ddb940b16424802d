//! Estimates a transfer's steady rate from samples, and decides when there are enough of them.

use std::time::Duration;

use crate::units::{BitsPerSec, Bytes};

/// The share of a transfer that is left out: slow start, and a shaper's initial burst.
const RAMP_UP: f64 = 0.25;
/// A transfer lasts at least this long, and `MIN_ROUND_TRIPS` more.
const MIN_DURATION: Duration = Duration::from_millis(30);
const MIN_ROUND_TRIPS: u32 = 12;
/// A transfer ends after this long, and `MAX_ROUND_TRIPS` more, whether steady or not.
const MAX_DURATION: Duration = Duration::from_millis(250);
const MAX_ROUND_TRIPS: u32 = 30;
/// A host that is short of CPU may need longer to take enough samples.
const DEADLINE: Duration = Duration::from_millis(1200);
/// A rate is steady once each half agrees this well with the whole, over this many samples.
const STEADY_TOLERANCE: f64 = 0.025;
const MIN_SAMPLES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct DeliverySample {
    pub at: Duration,
    pub delivered: u64,
    /// No data was in flight, so the network was waiting for one of the hosts.
    pub idle: bool,
}

#[derive(Debug, Default)]
pub struct RateEstimator {
    samples: Vec<DeliverySample>,
    /// The latest rate that was steady. A stall at the very end doesn't undo it.
    steady: Option<BitsPerSec>,
    /// The path's round trip at the latest sample.
    round_trip: Duration,
}

impl RateEstimator {
    pub fn push(&mut self, sample: DeliverySample, round_trip: Duration) {
        self.samples.push(sample);
        self.round_trip = round_trip;
        if sample.at >= self.shortest() {
            self.steady = self.steady_rate().or(self.steady);
        }
    }

    pub fn is_enough(&self, now: Duration) -> bool {
        let longest = MAX_DURATION + MAX_ROUND_TRIPS * self.round_trip;
        now >= DEADLINE
            || (now >= longest && self.busy_samples() >= MIN_SAMPLES)
            || (now >= self.shortest() && self.is_conclusive())
    }

    /// The rate is steady, or else the hosts limit it.
    pub fn is_conclusive(&self) -> bool {
        self.is_steady() || self.waited_for_hosts()
    }

    pub fn is_steady(&self) -> bool {
        self.steady.is_some()
    }

    /// Most of the time, the network had nothing to carry.
    pub fn waited_for_hosts(&self) -> bool {
        let count = self.settled().len();
        count >= MIN_SAMPLES && 2 * self.busy_samples() < count
    }

    /// `None` if nothing was delivered.
    pub fn rate(&self) -> Option<BitsPerSec> {
        let settled = self.settled();
        let fitted = self.steady.or_else(|| slope(settled));
        let fitted = fitted.filter(|_| !self.waited_for_hosts());
        // A flow that stops and goes has no slope to speak of, and may have stopped early.
        let candidates = [fitted, mean(settled), mean(&self.samples)];
        candidates.into_iter().flatten().find(|rate| rate.0 > 0)
    }

    /// How far the transfer ended ahead of one that never exceeded `rate`. That lead came out of a
    /// shaper's token bucket, which takes as long to refill.
    pub fn lead_over(&self, rate: BitsPerSec) -> Duration {
        let (mut lead, mut before) = (Duration::ZERO, (Duration::ZERO, 0));
        for sample in &self.samples {
            let arrived = Bytes(sample.delivered.saturating_sub(before.1));
            // Time lost while the bucket is full is not made up for.
            lead = (lead + rate.time_for(arrived)).saturating_sub(sample.at - before.0);
            before = (sample.at, sample.delivered);
        }
        lead
    }

    fn shortest(&self) -> Duration {
        MIN_DURATION + MIN_ROUND_TRIPS * self.round_trip
    }

    fn steady_rate(&self) -> Option<BitsPerSec> {
        let settled = self.settled();
        let (early, late) = settled.split_at(settled.len() / 2);
        let whole = slope(settled).filter(|_| self.busy_samples() >= MIN_SAMPLES)?;
        let agrees = |half| {
            slope(half).is_some_and(|half| {
                (half.0.abs_diff(whole.0) as f64) < STEADY_TOLERANCE * whole.0 as f64
            })
        };
        (agrees(early) && agrees(late)).then_some(whole)
    }

    fn busy_samples(&self) -> usize {
        self.settled().iter().filter(|sample| !sample.idle).count()
    }

    fn settled(&self) -> &[DeliverySample] {
        without_ramp_up(&self.samples)
    }
}

/// The mean rate after the ramp-up.
pub fn settled_mean(samples: &[DeliverySample]) -> Option<BitsPerSec> {
    mean(without_ramp_up(samples))
}

fn without_ramp_up(samples: &[DeliverySample]) -> &[DeliverySample] {
    let ramp = samples.last().map(|last| last.at.mul_f64(RAMP_UP));
    &samples[samples.partition_point(|sample| Some(sample.at) < ramp)..]
}

fn between(from: &DeliverySample, to: &DeliverySample) -> BitsPerSec {
    Bytes(to.delivered.saturating_sub(from.delivered)).per(to.at - from.at)
}

fn mean(samples: &[DeliverySample]) -> Option<BitsPerSec> {
    match samples {
        [first, .., last] => Some(between(first, last)),
        _ => None,
    }
}

/// The median of the rates between all pairs of samples, weighted by the time between them (after
/// Theil and Sen). No pair spans an idle moment, which would blame the network for a host's delay.
fn slope(samples: &[DeliverySample]) -> Option<BitsPerSec> {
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

#[cfg(test)]
mod tests {
    use super::*;

    const LAN: Duration = Duration::from_micros(20);
    /// 200 Mb/s.
    const BYTES_PER_MS: f64 = 25_000.0;

    /// Samples `path`, which maps milliseconds to bytes and idleness, until there are enough
    /// samples. Returns the rate in Mb/s, and the milliseconds taken.
    fn sampler(
        round_trip: Duration,
        path: impl Fn(f64) -> (f64, bool),
    ) -> (Option<u64>, f64, RateEstimator) {
        let mut estimator = RateEstimator::default();
        let mut ms = 0.0;
        loop {
            let at = Duration::from_secs_f64(ms / 1e3);
            let (delivered, idle) = path(ms);
            estimator.push(
                DeliverySample {
                    at,
                    delivered: delivered as u64,
                    idle,
                },
                round_trip,
            );
            if estimator.is_enough(at) {
                let mbps = estimator.rate().map(|rate| (rate.0 + 500_000) / 1_000_000);
                return (mbps, ms, estimator);
            }
            ms += 1.5;
        }
    }

    #[test]
    fn a_shapers_bucket_is_left_out_and_a_steady_rate_ends_the_transfer() {
        let (rate, took, estimator) =
            sampler(LAN, |ms| (ms.min(1.0) * 1e5 + ms * BYTES_PER_MS, false));
        assert_eq!(rate, Some(200));
        assert!(took < 35.0 && !estimator.waited_for_hosts());
    }

    #[test]
    fn the_lead_is_the_time_that_a_shapers_bucket_takes_to_fill_again() {
        let lead_ms = |path: fn(f64) -> f64| {
            let (.., estimator) = sampler(LAN, |ms| (path(ms), false));
            let lead = estimator.lead_over(BitsPerSec::from_mbps(200));
            (lead.as_secs_f64() * 1e3).round()
        };
        fn shaped(ms: f64) -> f64 {
            ms.clamp(0.0, 1.0) * 1e5 + ms.max(0.0) * BYTES_PER_MS
        }
        assert_eq!(lead_ms(shaped), 4.0);
        assert_eq!(lead_ms(|ms| shaped(ms - 6.0)), 4.0, "after a late start");
        assert_eq!(
            lead_ms(|ms| shaped(ms.min(27.0))),
            0.0,
            "after a long stall"
        );
        assert_eq!(lead_ms(|ms| ms * BYTES_PER_MS), 0.0, "with no bucket");
    }

    #[test]
    fn a_long_path_is_sampled_until_slow_start_is_over() {
        let round_trip = Duration::from_millis(20);
        let ramp_then_rate = |ms: f64| {
            let ramp = 14_000.0 * (ms.min(120.0) / 20.0).exp2();
            (ramp + (ms - 120.0).max(0.0) * BYTES_PER_MS, false)
        };
        assert_eq!(sampler(round_trip, ramp_then_rate).0, Some(200));
    }

    #[test]
    fn a_sender_stall_does_not_lower_the_rate() {
        let stalled = |ms: f64| {
            let lost = (ms - 15.0).clamp(0.0, 8.0);
            ((ms - lost) * BYTES_PER_MS, (15.0..=23.0).contains(&ms))
        };
        assert_eq!(sampler(LAN, stalled).0, Some(200));
    }

    #[test]
    fn a_short_pause_of_the_path_does_not_lower_the_rate() {
        let paused = |ms: f64| ((ms - (ms - 17.0).clamp(0.0, 6.0)) * BYTES_PER_MS, false);
        assert_eq!(sampler(LAN, paused).0, Some(200));
    }

    #[test]
    fn a_path_that_always_waits_for_the_hosts_gives_its_mean_at_once() {
        let (rate, took, estimator) = sampler(LAN, |ms| (ms * 100.0 * BYTES_PER_MS, true));
        assert_eq!(rate, Some(20_000));
        assert!(took < 35.0 && estimator.waited_for_hosts());
    }

    #[test]
    fn a_flow_that_stalls_has_a_low_rate_and_one_that_delivers_nothing_has_none() {
        let (rate, took, _) = sampler(LAN, |ms| (ms.min(5.0) * BYTES_PER_MS, false));
        assert_eq!(rate, Some(4));
        assert!(took < 260.0);
        assert_eq!(sampler(LAN, |_| (0.0, false)).0, None);
    }
}
