//! Keeps one stream supplied with data for the length of a transfer.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::allowance::Allowance;
use super::effort::{Effort, Stopwatch};
use super::stream::{Status, Stream};
use super::watch::{Watch, tick};
use super::zeros::Zeros;
use crate::agent::probe::meter::Meter;

/// The most that is written before the stream's status is read again.
const BETWEEN_LOOKS: u64 = 2 << 20;
/// At the end, what is under way is given up after this long without progress, and a few round trips.
const STUCK: Duration = Duration::from_millis(20);
/// Or after this long in all.
const LONGEST_DRAIN: Duration = Duration::from_millis(300);

/// What the feeders of one transfer have in common.
pub struct Shared<'a> {
    pub zeros: Zeros,
    pub meter: &'a Meter,
    pub stop: AtomicBool,
    pub payload_left: AtomicU64,
}

pub struct Feeder<'a> {
    stream: &'a Stream,
    shared: &'a Shared<'a>,
    stopwatch: Stopwatch,
    allowance: Allowance,
    /// By earlier transfers on this stream. The other counts are of this transfer alone.
    delivered_before: u64,
    written: u64,
}

impl<'a> Feeder<'a> {
    pub fn new(stream: &'a Stream, shared: &'a Shared<'a>) -> io::Result<Self> {
        let status = stream.status()?;
        Ok(Self {
            stream,
            shared,
            stopwatch: Stopwatch::start(),
            allowance: Allowance::new(status.segment()),
            delivered_before: status.delivered(),
            written: 0,
        })
    }

    /// Feeds until the watch, this feeder's or another's, has seen enough.
    /// Gives the greater of the two ends' efforts.
    pub fn run(mut self, mut watch: Option<&mut Watch<'_>>) -> io::Result<Effort> {
        let mut has_seen_enough = || {
            watch
                .as_mut()
                .map_or(Ok(false), |watch| watch.has_seen_enough())
        };
        while !self.shared.stop.load(Relaxed) {
            if has_seen_enough()? || self.shared.payload_left.load(Relaxed) == 0 {
                self.shared.stop.store(true, Relaxed);
            } else {
                self.feed()?;
            }
        }
        let effort = self.stopwatch.effort().max(self.stream.receivers_effort()?);
        self.drain(has_seen_enough)?;
        Ok(effort)
    }

    /// Tops the stream up, and sleeps unless there is more to write.
    fn feed(&mut self) -> io::Result<()> {
        let status = self.stream.book(self.shared.meter)?;
        let now = self.stopwatch.elapsed();
        let delivered = self.delivered(&status);
        let ran_dry = self.is_dry(&status);
        let goal = delivered
            + self
                .allowance
                .update(now, delivered, status.round_trip(), ran_dry);
        let next_look = self.written + BETWEEN_LOOKS;
        while self.written < next_look {
            let wanted = goal.saturating_sub(self.written);
            let most = wanted.min(self.shared.payload_left.load(Relaxed));
            if most == 0 {
                return self.stream.pause(tick(now));
            }
            match self
                .stream
                .write(self.shared.zeros, self.written, most, status.segment())?
            {
                Some(count) => self.spend(count),
                None => return self.stream.wait_for_room(tick(now)),
            }
        }
        Ok(())
    }

    fn spend(&mut self, count: u64) {
        self.written += count;
        let spend = |left: u64| Some(left.saturating_sub(count));
        // Never fails, since `spend` always gives a value.
        let _ = (self.shared.payload_left).fetch_update(Relaxed, Relaxed, spend);
    }

    /// Waits while what was written keeps arriving. On a slow link that gives a good part of the samples.
    fn drain(&self, mut look: impl FnMut() -> io::Result<bool>) -> io::Result<()> {
        let start = Instant::now();
        let (mut delivered, mut moved) = (0, start);
        loop {
            let status = self.stream.book(self.shared.meter)?;
            if status.delivered() > delivered {
                (delivered, moved) = (status.delivered(), Instant::now());
            }
            let stuck = moved.elapsed() > STUCK + 3 * status.round_trip();
            if self.is_dry(&status) || stuck || start.elapsed() > LONGEST_DRAIN {
                return Ok(());
            }
            look()?;
            self.stream.pause(Duration::from_millis(1))?;
        }
    }

    fn delivered(&self, status: &Status) -> u64 {
        status.delivered().saturating_sub(self.delivered_before)
    }

    /// All that was written has arrived, but for a segment whose ACK may be delayed.
    fn is_dry(&self, status: &Status) -> bool {
        self.written <= self.delivered(status) + status.segment()
    }
}
