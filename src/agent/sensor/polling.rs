//! Polls each sensor on a thread of its own, so that a read stuck in firmware blocks nothing else.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::reading::{RawReading, Sensor, SensorInfo, SensorValue};
use crate::wire::power::GpuState;

/// After this many failures in a row, polling backs off: each failure may write to a system log.
const MAX_FAILURES: u32 = 3;
/// A job can start unseen within this time of a GPU reading, but too late to affect the idle
/// figure.
const GPU_MAX_AGE: Duration = Duration::from_secs(3);

pub struct PolledSensor {
    info: SensorInfo,
    worker: BackgroundJob<RawReading>,
    failures: u32,
    completed_at: Option<Instant>,
}

impl PolledSensor {
    pub fn start(mut sensor: Box<dyn Sensor>) -> io::Result<Self> {
        Ok(Self {
            info: sensor.info(),
            worker: BackgroundJob::start("sensor", move || sensor.read())?,
            failures: 0,
            completed_at: None,
        })
    }

    pub fn request(&mut self, now: Instant) {
        self.collect(now);
        let valid_for = self
            .worker
            .latest
            .as_ref()
            .map(|(reading, _)| reading.valid_for);
        let backoff = (self.failures >= MAX_FAILURES).then_some(self.info.backoff);
        self.worker
            .request(valid_for.max(backoff).unwrap_or_default(), now);
    }

    /// Waits for the reading, if it was requested at `now`. An older request was waited for
    /// already.
    pub fn wait(&mut self, now: Instant, deadline: Instant) {
        if self.worker.running_since == Some(now) {
            self.collect(deadline);
        }
    }

    fn collect(&mut self, deadline: Instant) {
        if let Some(reading) = self.worker.wait(deadline) {
            self.completed_at = Some(deadline);
            let has_gpu_state = reading
                .gpus
                .iter()
                .any(|gpu| gpu.state != GpuState::Unknown);
            let failed = matches!(reading.value, SensorValue::Unknown(_)) && !has_gpu_state;
            self.failures = if failed {
                self.failures.saturating_add(1)
            } else {
                0
            };
        }
    }

    pub fn has_stale_gpus(&self, now: Instant) -> bool {
        let latest = self.worker.latest.as_ref();
        latest.is_some_and(|(reading, _)| !reading.gpus.is_empty())
            && self
                .completed_at
                .is_some_and(|then| now - then > GPU_MAX_AGE)
    }

    pub fn current(&self, now: Instant) -> (&SensorInfo, RawReading) {
        let (mut reading, requested_at) = self
            .worker
            .latest
            .clone()
            .unwrap_or((RawReading::default(), now));
        reading.lag += now - requested_at;
        let waited = self
            .worker
            .running_since
            .map_or(Duration::ZERO, |since| now - since);
        if waited > self.info.timeout {
            let mut gpus = reading.gpus;
            for gpu in gpus.iter_mut().filter(|gpu| gpu.state != GpuState::Lost) {
                (gpu.watts, gpu.state) = (None, GpuState::Unknown);
            }
            reading = RawReading {
                gpus,
                ..SensorValue::Unknown(format!("{} timed out", self.info.name)).into()
            };
        }
        (&self.info, reading)
    }
}

/// A job that runs on its own thread, once for each request.
pub struct BackgroundJob<T> {
    requests: Sender<()>,
    results: Receiver<T>,
    /// When the job was started, while it runs.
    running_since: Option<Instant>,
    /// The last result, and when it was requested.
    latest: Option<(T, Instant)>,
}

impl<T: Clone + Send + 'static> BackgroundJob<T> {
    pub fn start(name: &str, mut job: impl FnMut() -> T + Send + 'static) -> io::Result<Self> {
        let (requests, requested) = mpsc::channel();
        let (result, results) = mpsc::channel();
        let serve = move || requested.iter().try_for_each(|()| result.send(job()));
        thread::Builder::new().name(name.to_owned()).spawn(serve)?;
        Ok(Self {
            requests,
            results,
            running_since: None,
            latest: None,
        })
    }

    /// Starts the job, unless it still runs or its last result is younger than `period`.
    pub fn request(&mut self, period: Duration, now: Instant) {
        let due = self
            .latest
            .as_ref()
            .is_none_or(|(_, requested_at)| now - *requested_at >= period);
        if due && self.running_since.is_none() && self.requests.send(()).is_ok() {
            self.running_since = Some(now);
        }
    }

    /// The job's result, if it runs and ends by `deadline`.
    pub fn wait(&mut self, deadline: Instant) -> Option<&T> {
        let requested_at = self.running_since?;
        let timeout = deadline.saturating_duration_since(Instant::now());
        let result = self.results.recv_timeout(timeout).ok()?;
        self.running_since = None;
        Some(&self.latest.insert((result, requested_at)).0)
    }

    /// The last result, without waiting. Regular calls keep the result about `period` old at most.
    pub fn every(&mut self, period: Duration, now: Instant) -> Option<T> {
        self.wait(now);
        self.request(period, now);
        self.latest.as_ref().map(|(result, _)| result.clone())
    }
}
