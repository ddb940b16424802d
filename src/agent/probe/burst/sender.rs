//! The sending end of one transfer: a thread for each stream. The first also takes the samples.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use super::rate::{DeliverySample, RateEstimator, settled_mean};
use super::send_window::SendWindow;
use super::stream::{BurstStream, TcpStatus, ZeroFile};
use super::stream_search::{TransferResult, lagging_stream};
use crate::agent::probe::failure;
use crate::agent::probe::traffic_meter::TrafficMeter;
use crate::agent::thread_cpu::{CpuTimer, CpuUsage};
use crate::units::{BitsPerSec, Bytes};
use crate::wire::probe::Failure;

/// A thread with this CPU usage is the limit.
const SATURATED: CpuUsage = CpuUsage(90);
/// Threads with less CPU usage than this are not why a path stands idle.
const MIN_ACTIVE: CpuUsage = CpuUsage(10);
/// What is left of a limit on traffic after headers and ACKs, with 1,500-byte packets.
const PAYLOAD_SHARE: f64 = 0.92;

/// The most that is written before `TCP_INFO` is read again.
const MAX_WRITE_BATCH: u64 = 2 << 20;
/// Draining ends after this long without progress, plus a few round trips.
const STALL_TIMEOUT: Duration = Duration::from_millis(20);
/// Draining never takes longer than this.
const MAX_DRAIN: Duration = Duration::from_millis(300);

/// A read of `TCP_INFO` that takes longer was preempted, so its timestamp is unreliable.
const MAX_SAMPLE_TIME: Duration = Duration::from_micros(200);

/// `None` if the traffic limit ended the transfer before its rate was known.
pub fn run(
    streams: &[BurstStream],
    meter: &TrafficMeter,
    limit: Option<Bytes>,
) -> Result<Option<TransferResult>, Failure> {
    let shared = TransferState {
        zeros: ZeroFile::new().map_err(failure::tcp)?,
        meter,
        stop: AtomicBool::new(false),
        payload_left: AtomicU64::new(limit.map_or(u64::MAX, |limit| (limit * PAYLOAD_SHARE).0)),
    };
    let mut sampler = RateSampler::new(streams).map_err(failure::tcp)?;
    let busiest = send_on_all(streams, &shared, &mut sampler).map_err(failure::tcp)?;
    let estimator = sampler.estimator();
    if shared.payload_left.into_inner() == 0 && !estimator.is_conclusive() {
        return Ok(None);
    }
    let rate = estimator.rate().ok_or_else(|| {
        let reason =
            "TCP connects, but no data gets through: look for a port that drops full-size frames";
        Failure::Error(reason.to_owned())
    })?;
    Ok(Some(TransferResult {
        streams: streams.len() as u8,
        rate,
        steady: estimator.is_steady(),
        lead: estimator.lead_over(rate),
        lagging: (sampler.stream_rates().as_deref()).and_then(lagging_stream),
        cpu_bound: busiest >= SATURATED || (busiest >= MIN_ACTIVE && estimator.waited_for_hosts()),
    }))
}

/// The highest CPU usage of any thread, at either end.
fn send_on_all(
    streams: &[BurstStream],
    shared: &TransferState<'_>,
    sampler: &mut RateSampler<'_>,
) -> io::Result<CpuUsage> {
    let send = |stream, sampler: Option<&mut RateSampler<'_>>| {
        let cpu_usage = StreamSender::new(stream, shared).and_then(|sender| sender.run(sampler));
        shared.stop.store(true, Relaxed);
        cpu_usage
    };
    thread::scope(|scope| {
        let others: Vec<_> = (streams[1..].iter())
            .map(|stream| thread::Builder::new().spawn_scoped(scope, move || send(stream, None)))
            .collect();
        let first = send(&streams[0], Some(sampler))?;
        others.into_iter().try_fold(first, |busiest, other| {
            let cpu_usage = other?
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            Ok(busiest.max(cpu_usage))
        })
    })
}

/// What the senders of one transfer share.
struct TransferState<'a> {
    zeros: ZeroFile,
    meter: &'a TrafficMeter,
    stop: AtomicBool,
    payload_left: AtomicU64,
}

/// Keeps one stream supplied with data for the length of a transfer.
struct StreamSender<'a> {
    stream: &'a BurstStream,
    shared: &'a TransferState<'a>,
    cpu_timer: CpuTimer,
    window: SendWindow,
    /// Bytes delivered by earlier transfers on this stream. The other counts are of this transfer.
    delivered_before: u64,
    written: u64,
}

impl<'a> StreamSender<'a> {
    fn new(stream: &'a BurstStream, shared: &'a TransferState<'a>) -> io::Result<Self> {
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

    /// Sends until the transfer's sampler, which only one sender holds, has enough samples. Returns
    /// the higher CPU usage of the two ends.
    fn run(mut self, mut sampler: Option<&mut RateSampler<'_>>) -> io::Result<CpuUsage> {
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

    /// Fills the send window, and sleeps unless there is more to write.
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
        let subtract = |left: u64| Some(left.saturating_sub(count));
        // Never fails, since `subtract` always returns a value.
        let _ = (self.shared.payload_left).fetch_update(Relaxed, Relaxed, subtract);
    }

    /// Waits while written data keeps arriving. On a slow link, many of the samples come from here.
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

/// The time between samples: short while the transfer ramps up, and longer later.
fn sample_interval(elapsed: Duration) -> Duration {
    let usual = (elapsed / 4).clamp(Duration::from_micros(50), Duration::from_micros(1500));
    (elapsed / 40).clamp(usual, Duration::from_millis(4))
}

/// Samples what all the streams of a transfer have delivered.
struct RateSampler<'a> {
    streams: &'a [BurstStream],
    start: Instant,
    delivered_before: u64,
    due: Duration,
    estimator: RateEstimator,
    /// The same samples, for each stream on its own.
    by_stream: Vec<Vec<DeliverySample>>,
}

impl<'a> RateSampler<'a> {
    fn new(streams: &'a [BurstStream]) -> io::Result<Self> {
        Ok(Self {
            streams,
            start: Instant::now(),
            delivered_before: statuses(streams)?.iter().map(TcpStatus::delivered).sum(),
            due: Duration::ZERO,
            estimator: RateEstimator::default(),
            by_stream: vec![Vec::new(); streams.len()],
        })
    }

    /// Takes a sample if one is due, and returns whether the transfer has run for long enough.
    fn is_done(&mut self) -> io::Result<bool> {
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
            for (samples, status) in self.by_stream.iter_mut().zip(&statuses) {
                samples.push(DeliverySample {
                    at,
                    delivered: status.delivered(),
                    idle: status.path_is_idle(),
                });
            }
            self.due = at + sample_interval(at) * 3 / 4;
        }
        Ok(self.estimator.is_enough(at))
    }

    fn stream_rates(&self) -> Option<Vec<BitsPerSec>> {
        let rates = self.by_stream.iter().map(|samples| settled_mean(samples));
        rates.collect()
    }

    fn estimator(&self) -> &RateEstimator {
        &self.estimator
    }
}

fn statuses(streams: &[BurstStream]) -> io::Result<Vec<TcpStatus>> {
    streams.iter().map(BurstStream::status).collect()
}
