//! When a sensor is asked, and what stands in for an answer that doesn't come.

use std::io;
use std::time::{Duration, Instant};

use super::reading::{RawReading, Sensor, SensorInfo, SensorValue};
use super::worker::BackgroundJob;
use crate::wire::power::GpuState;

/// After this many failures in a row a sensor rests: each may write to a system log.
const MAX_FAILURES: u32 = 3;
/// A job can start unseen within this time of a GPU reading, but can't make the idle figure its own.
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

    /// Waits for the answer, if the question was put at `now`. An older one has had its time.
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
                ..SensorValue::Unknown(format!("{} does not answer", self.info.name)).into()
            };
        }
        (&self.info, reading)
    }
}
