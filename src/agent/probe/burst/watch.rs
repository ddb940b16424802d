//! Samples what all the streams of a transfer have delivered.

use std::io;
use std::time::{Duration, Instant};

use super::rate::{Progress, Sample};
use super::stream::{Status, Stream};

/// A look at a stream that takes longer was interrupted, and belongs to no one time.
const GLANCE: Duration = Duration::from_micros(200);

/// How long to sleep between looks: briefly while the transfer ramps up, longer when it drags on.
pub fn tick(elapsed: Duration) -> Duration {
    let usual = (elapsed / 4).clamp(Duration::from_micros(50), Duration::from_micros(1500));
    (elapsed / 40).clamp(usual, Duration::from_millis(4))
}

pub struct Watch<'a> {
    streams: &'a [Stream],
    start: Instant,
    delivered_before: u64,
    due: Duration,
    progress: Progress,
}

impl<'a> Watch<'a> {
    pub fn new(streams: &'a [Stream]) -> io::Result<Self> {
        Ok(Self {
            streams,
            start: Instant::now(),
            delivered_before: statuses(streams)?.iter().map(Status::delivered).sum(),
            due: Duration::ZERO,
            progress: Progress::default(),
        })
    }

    /// Takes a sample if one is due, and tells whether the transfer has now run for long enough.
    pub fn has_seen_enough(&mut self) -> io::Result<bool> {
        let at = self.start.elapsed();
        if at < self.due {
            return Ok(false);
        }
        let statuses = statuses(self.streams)?;
        if self.start.elapsed() - at < GLANCE * statuses.len() as u32 {
            let delivered: u64 = statuses.iter().map(Status::delivered).sum();
            let idle = statuses.iter().filter(|status| status.path_is_idle());
            let sample = Sample {
                at,
                delivered: delivered.saturating_sub(self.delivered_before),
                idle: 2 * idle.count() >= statuses.len(),
            };
            let round_trip = statuses.iter().map(Status::round_trip).min();
            self.progress.push(sample, round_trip.unwrap_or_default());
            self.due = at + tick(at) * 3 / 4;
        }
        Ok(self.progress.is_enough(at))
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }
}

fn statuses(streams: &[Stream]) -> io::Result<Vec<Status>> {
    streams.iter().map(Stream::status).collect()
}
