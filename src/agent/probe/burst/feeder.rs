//! Keeps one stream supplied with data for the length of a transfer.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::allowance::SendWindow;
use super::effort::{CpuTimer, CpuUsage};
use super::stream::{BurstStream, TcpStatus};
use super::watch::{RateSampler, sample_interval};
use super::zeros::ZeroFile;
use crate::agent::probe::meter::TrafficMeter;

/// The most that is written before the stream's status is read again.
const MAX_WRITE_BATCH: u64 = 2 << 20;
/// At the end, what is under way is given up after this long without progress, and a few round trips.
const STALL_TIMEOUT: Duration = Duration::from_millis(20);
/// Or after this long in all.
const MAX_DRAIN: Duration = Duration::from_millis(300);

/// What the feeders of one transfer have in common.
pub struct TransferState<'a> {
    pub zeros: ZeroFile,
    pub meter: &'a TrafficMeter,
    pub stop: AtomicBool,
    pub payload_left: AtomicU64,
}

pub struct StreamSender<'a> {
    stream: &'a BurstStream,
    shared: &'a TransferState<'a>,
    cpu_timer: CpuTimer,
    window: SendWindow,
    /// By earlier transfers on this stream. The other counts are of this transfer alone.
    delivered_before: u64,
    written: u64,
}

impl<'a> StreamSender<'a> {
    pub fn new(stream: &'a BurstStream, shared: &'a TransferState<'a>) -> io::Result<Self> {
        let status = stream.status()?;
        Ok(Self {
            stream,
            shared,
            cpu_timer: CpuTimer::start(),
            window: SendWindow::new(status.segment()),
            delivered_before: status.delivered(),
            written: 0,
        })
    }

    /// Feeds until the watch, this feeder's or another's, has seen enough.
    /// Gives the greater of the two ends' efforts.
    pub fn run(mut self, mut sampler: Option<&mut RateSampler<'_>>) -> io::Result<CpuUsage> {
        let mut is_done = || {
            sampler
                .as_mut()
                .map_or(Ok(false), |sampler| sampler.is_done())
        };
        while !self.shared.stop.load(Relaxed) {
            if is_done()? || self.shared.payload_left.load(Relaxed) == 0 {
                self.shared.stop.store(true, Relaxed);
            } else {
                self.send()?;
            }
        }
        let cpu_usage = self
            .cpu_timer
            .cpu_usage()
            .max(self.stream.receiver_cpu_usage()?);
        self.drain(is_done)?;
        Ok(cpu_usage)
    }

    /// Tops the stream up, and sleeps unless there is more to write.
    fn send(&mut self) -> io::Result<()> {
        let status = self.stream.count_traffic(self.shared.meter)?;
        let now = self.cpu_timer.elapsed();
        let delivered = self.delivered(&status);
        let drained = self.is_drained(&status);
        let goal = delivered
            + self
                .window
                .update(now, delivered, status.round_trip(), drained);
        let batch_end = self.written + MAX_WRITE_BATCH;
        while self.written < batch_end {
            let wanted = goal.saturating_sub(self.written);
            let most = wanted.min(self.shared.payload_left.load(Relaxed));
            if most == 0 {
                return self.stream.pause(sample_interval(now));
            }
            match self
                .stream
                .write(self.shared.zeros, self.written, most, status.segment())?
            {
                Some(count) => self.record_written(count),
                None => return self.stream.wait_writable(sample_interval(now)),
            }
        }
        Ok(())
    }

    fn record_written(&mut self, count: u64) {
        self.written += count;
        let record_written = |left: u64| Some(left.saturating_sub(count));
        // Never fails, since `record_written` always gives a value.
        let _ = (self.shared.payload_left).fetch_update(Relaxed, Relaxed, record_written);
    }

    /// Waits while what was written keeps arriving. On a slow link that gives a good part of the samples.
    fn drain(&self, mut sample: impl FnMut() -> io::Result<bool>) -> io::Result<()> {
        let start = Instant::now();
        let (mut delivered, mut moved) = (0, start);
        loop {
            let status = self.stream.count_traffic(self.shared.meter)?;
            if status.delivered() > delivered {
                (delivered, moved) = (status.delivered(), Instant::now());
            }
            let stalled = moved.elapsed() > STALL_TIMEOUT + 3 * status.round_trip();
            if self.is_drained(&status) || stalled || start.elapsed() > MAX_DRAIN {
                return Ok(());
            }
            sample()?;
            self.stream.pause(Duration::from_millis(1))?;
        }
    }

    fn delivered(&self, status: &TcpStatus) -> u64 {
        status.delivered().saturating_sub(self.delivered_before)
    }

    /// All that was written has arrived, but for a segment whose ACK may be delayed.
    fn is_drained(&self, status: &TcpStatus) -> bool {
        self.written <= self.delivered(status) + status.segment()
    }
}
