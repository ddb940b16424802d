//! One step of a full load: many TCP streams for a fixed time, while all other hosts do the same.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::stream::{BurstStream, ZeroFile};
use crate::agent::AgentContext;
use crate::agent::probe::failure;
use crate::agent::probe::traffic_meter::TrafficMeter;
use crate::agent::sensor::CpuTimes;
use crate::agent::thread_cpu::{CpuTimer, CpuUsage};
use crate::units::{BitsPerSec, Bytes, Share};
use crate::wire::probe::{Burst, Failure, MAX_STREAMS, Probe, TransferTimes};

/// From here on, a stream's thread or the host's CPUs together may be the limit.
const BUSY_THREAD: CpuUsage = CpuUsage(90);
const BUSY_HOST: Share = Share(0.9);
/// The traffic is counted at least this often.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// What all streams go by.
struct Transfer<'a> {
    context: &'a AgentContext,
    meter: &'a TrafficMeter,
    probe: &'a Probe,
    measured_from: Instant,
    measured_until: Instant,
    end: Instant,
}

/// So many streams spread over all of a leaf's uplinks, and each has a thread.
pub fn run(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    times: TransferTimes,
) -> Result<Burst, Failure> {
    let start = Instant::now();
    let transfer = Transfer {
        context,
        meter,
        probe,
        measured_from: start + times.warm_up,
        measured_until: start + times.warm_up + times.measured,
        end: start + times.total(),
    };
    let (results, host_is_busy) = meter.under_load(|| transfer.run_streams());
    if transfer.is_over_limit() {
        return Err(Failure::OverLimit);
    }
    let (mut streams, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(stream) => streams.push(stream),
            Err(error) => errors.push(error),
        }
    }
    let rate: BitsPerSec = streams.iter().map(|(rate, _)| *rate).sum();
    if rate.0 == 0 {
        let error = errors.pop().unwrap_or(ErrorKind::TimedOut.into());
        return Err(failure::tcp(error));
    }
    Ok(Burst {
        rate,
        streams: streams.len() as u8,
        cpu_bound: host_is_busy || streams.iter().any(|(_, usage)| *usage >= BUSY_THREAD),
        ..Burst::default()
    })
}

impl Transfer<'_> {
    /// Also returns whether the host's CPUs were all busy.
    fn run_streams(&self) -> (Vec<io::Result<(BitsPerSec, CpuUsage)>>, bool) {
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, || self.run_stream());
            let threads = Vec::from_iter((0..MAX_STREAMS).map(spawn));
            let [before, after] = [self.measured_from, self.measured_until].map(|moment| {
                thread::sleep(moment.saturating_duration_since(Instant::now()));
                CpuTimes::read(Path::new("/"))
            });
            let busy = (before.zip(after)).and_then(|(before, after)| after.busy_since(before));
            let results = threads.into_iter().map(|thread| {
                (thread?.join()).unwrap_or_else(|_| Err(io::Error::other("a thread panicked")))
            });
            (results.collect(), busy >= Some(BUSY_HOST))
        })
    }

    /// Returns the stream's rate, and the CPU usage of its busier end.
    fn run_stream(&self) -> io::Result<(BitsPerSec, CpuUsage)> {
        let stream = BurstStream::open_for_load(self.context, self.probe)?;
        let is_late = Instant::now() > self.measured_from;
        let before = self.send_until(&stream, self.measured_from)?;
        let (since, timer) = (Instant::now(), CpuTimer::start());
        let after = self.send_until(&stream, self.measured_until)?;
        // A stream that joins late has left its share to the others.
        let took = if is_late { self.measured_from } else { since }.elapsed();
        let usage = timer.cpu_usage().max(stream.receiver_cpu_usage()?);
        self.send_until(&stream, self.end)?;
        Ok((after.saturating_sub(before).per(took), usage))
    }

    /// Returns what has been delivered by then.
    fn send_until(&self, stream: &BurstStream, deadline: Instant) -> io::Result<Bytes> {
        let zeros = ZeroFile::new()?;
        loop {
            let delivered = stream.count_traffic(self.meter)?.delivered();
            let left = deadline.saturating_duration_since(Instant::now());
            if self.is_over_limit() {
                return Err(ErrorKind::QuotaExceeded.into());
            } else if left.is_zero() {
                return Ok(Bytes(delivered));
            } else if stream.write_zeros(zeros, u64::MAX)?.is_none() {
                stream.wait_writable(left.min(LONGEST_WAIT))?;
            }
        }
    }

    fn is_over_limit(&self) -> bool {
        (self.probe.limit).is_some_and(|limit| self.meter.traffic() > limit)
    }
}
