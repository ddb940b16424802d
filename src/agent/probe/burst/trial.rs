//! One transfer. Each stream has a thread that keeps it fed, and the first also watches the total.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::allowance::Allowance;
use super::effort::{Effort, Stopwatch};
use super::rate::{Progress, Sample};
use super::search::Trial;
use super::stream::{Status, Stream};
use super::zeros::Zeros;
use crate::agent::probe::meter::Meter;

/// A thread that works this hard is the limit.
const SATURATED: Effort = Effort(90);
/// Threads that work less than this are not why a path stands idle.
const WORKING: Effort = Effort(10);
/// A look at the streams that takes longer was interrupted, and belongs to no one time.
const GLANCE: Duration = Duration::from_micros(200);
/// What is still under way gets this long to arrive, and a few round trips.
const DRAIN: Duration = Duration::from_millis(20);

/// `None` if nothing got through.
pub fn run(streams: &mut [Stream], zeros: &Zeros, meter: &Meter) -> io::Result<Option<Trial>> {
    let streams = &*streams;
    let stop = AtomicBool::new(false);
    let start = Instant::now();
    let mut watch = Watch::new(streams, start)?;
    let feed = |stream| Feeder {
        stream,
        zeros: *zeros,
        meter,
        start,
        stop: &stop,
    };
    let efforts = thread::scope(|scope| {
        let others: Vec<_> = (streams[1..].iter())
            .map(|stream| {
                thread::Builder::new().spawn_scoped(scope, move || feed(stream).run(None))
            })
            .collect();
        let mut efforts = vec![feed(&streams[0]).run(Some(&mut watch))];
        stop.store(true, Relaxed);
        for other in others {
            let joined = other?.join();
            efforts.push(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        efforts.into_iter().collect::<io::Result<Vec<_>>>()
    })?;
    let hardest = efforts.iter().copied().max().unwrap_or_default();
    let cpu_bound =
        hardest >= SATURATED || (hardest >= WORKING && watch.progress.waited_for_hosts());
    Ok(watch.progress.rate().map(|rate| Trial {
        streams: streams.len() as u8,
        rate,
        cpu_bound,
    }))
}

/// How long to sleep between looks: briefly while the transfer ramps up.
fn tick(elapsed: Duration) -> Duration {
    let early = (elapsed / 4).clamp(Duration::from_micros(50), Duration::from_micros(1500));
    early.max(elapsed / 40).min(Duration::from_millis(4))
}

struct Watch<'a> {
    streams: &'a [Stream],
    start: Instant,
    delivered_before: u64,
    due: Duration,
    progress: Progress,
}

impl<'a> Watch<'a> {
    fn new(streams: &'a [Stream], start: Instant) -> io::Result<Self> {
        Ok(Self {
            streams,
            start,
            delivered_before: total(streams)?.0,
            due: Duration::ZERO,
            progress: Progress::default(),
        })
    }

    /// Takes a sample if one is due, and tells whether it did.
    fn look(&mut self) -> io::Result<bool> {
        let at = self.start.elapsed();
        if at < self.due {
            return Ok(false);
        }
        let (delivered, idle) = total(self.streams)?;
        if self.start.elapsed() - at < GLANCE * self.streams.len() as u32 {
            let delivered = delivered.saturating_sub(self.delivered_before);
            self.progress.push(Sample {
                at,
                delivered,
                idle,
            });
            self.due = at + tick(at) * 3 / 4;
        }
        Ok(true)
    }
}

/// What all streams have delivered, and whether the path is idle.
fn total(streams: &[Stream]) -> io::Result<(u64, bool)> {
    let statuses: Vec<_> = streams
        .iter()
        .map(Stream::status)
        .collect::<Result<_, _>>()?;
    let idle = statuses
        .iter()
        .filter(|status| status.path_is_idle())
        .count();
    Ok((
        statuses.iter().map(Status::delivered).sum(),
        2 * idle >= streams.len(),
    ))
}

struct Feeder<'a> {
    stream: &'a Stream,
    zeros: Zeros,
    meter: &'a Meter,
    start: Instant,
    stop: &'a AtomicBool,
}

impl Feeder<'_> {
    /// The greater of the two ends' efforts.
    fn run(&self, mut watch: Option<&mut Watch<'_>>) -> io::Result<Effort> {
        let stopwatch = Stopwatch::start();
        let first = self.stream.status()?;
        let mut allowance = Allowance::new(first.segment());
        let mut written = 0;
        let mut status = first;
        while !self.stop.load(Relaxed) {
            if let Some(watch) = &mut watch
                && watch.look()?
                && watch
                    .progress
                    .is_enough(self.start.elapsed(), status.round_trip())
            {
                self.stop.store(true, Relaxed);
                break;
            }
            status = self.stream.book(self.meter)?;
            let now = self.start.elapsed();
            let delivered = status.delivered().saturating_sub(first.delivered());
            let ran_dry = written <= delivered + status.segment();
            let limit = delivered + allowance.update(now, delivered, status.round_trip(), ran_dry);
            let mut full = false;
            let until = now + tick(now);
            while written < limit && !full && self.start.elapsed() < until {
                match self
                    .stream
                    .write(self.zeros, written, limit - written, status.segment())?
                {
                    Some(count) => written += count,
                    None => full = true,
                }
            }
            self.stream
                .wait(full, until.saturating_sub(self.start.elapsed()))?;
        }
        let effort = stopwatch.effort().max(self.stream.receivers_effort()?);
        self.drain(first.delivered() + written, watch)?;
        Ok(effort)
    }

    /// Waits while what was written keeps arriving. On a slow link that is a good part of the samples.
    fn drain(&self, end: u64, mut watch: Option<&mut Watch<'_>>) -> io::Result<()> {
        let mut moved = (Instant::now(), 0);
        loop {
            let status = self.stream.book(self.meter)?;
            if status.delivered() > moved.1 {
                moved = (Instant::now(), status.delivered());
            }
            let stuck = moved.0.elapsed() > DRAIN + 3 * status.round_trip();
            if stuck || status.delivered() + status.segment() >= end {
                return Ok(());
            }
            if let Some(watch) = watch.as_mut().filter(|watch| watch.streams.len() == 1) {
                watch.look()?;
            }
            self.stream.wait(false, Duration::from_millis(1))?;
        }
    }
}
