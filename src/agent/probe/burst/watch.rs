//! Samples what all the streams of a transfer have delivered.

use std::io;
use std::time::{Duration, Instant};

use super::rate::{DeliverySample, RateEstimator};
use super::stream::{BurstStream, TcpStatus};

/// A look at a stream that takes longer was interrupted, and belongs to no one time.
const MAX_SAMPLE_TIME: Duration = Duration::from_micros(200);

/// How long to sleep between looks: briefly while the transfer ramps up, longer when it drags on.
pub fn sample_interval(elapsed: Duration) -> Duration {
    let usual = (elapsed / 4).clamp(Duration::from_micros(50), Duration::from_micros(1500));
    (elapsed / 40).clamp(usual, Duration::from_millis(4))
}

pub struct RateSampler<'a> {
    streams: &'a [BurstStream],
    start: Instant,
    delivered_before: u64,
    due: Duration,
    estimator: RateEstimator,
}

impl<'a> RateSampler<'a> {
    pub fn new(streams: &'a [BurstStream]) -> io::Result<Self> {
        Ok(Self {
            streams,
            start: Instant::now(),
            delivered_before: statuses(streams)?.iter().map(TcpStatus::delivered).sum(),
            due: Duration::ZERO,
            estimator: RateEstimator::default(),
        })
    }

    /// Takes a sample if one is due, and tells whether the transfer has now run for long enough.
    pub fn is_done(&mut self) -> io::Result<bool> {
        let at = self.start.elapsed();
        if at < self.due {
            return Ok(false);
        }
        let statuses = statuses(self.streams)?;
        if self.start.elapsed() - at < MAX_SAMPLE_TIME * statuses.len() as u32 {
            let delivered: u64 = statuses.iter().map(TcpStatus::delivered).sum();
            let idle = statuses.iter().filter(|status| status.path_is_idle());
            let sample = DeliverySample {
                at,
                delivered: delivered.saturating_sub(self.delivered_before),
                idle: 2 * idle.count() >= statuses.len(),
            };
            let round_trip = statuses.iter().map(TcpStatus::round_trip).min();
            self.estimator.push(sample, round_trip.unwrap_or_default());
            self.due = at + sample_interval(at) * 3 / 4;
        }
        Ok(self.estimator.is_enough(at))
    }

    pub fn estimator(&self) -> &RateEstimator {
        &self.estimator
    }
}

fn statuses(streams: &[BurstStream]) -> io::Result<Vec<TcpStatus>> {
    streams.iter().map(BurstStream::status).collect()
}
