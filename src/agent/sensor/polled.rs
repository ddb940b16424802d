//! When a sensor is asked, and what stands in for an answer that doesn't come.

use std::io;
use std::time::{Duration, Instant};

use super::reading::{Profile, Reading, Sensor, Value};
use super::worker::Worker;
use crate::wire::power::GpuState;

/// After this many failures in a row a sensor rests: each may write to a system log.
const STRIKES: u32 = 3;
/// A job can start unseen within this time of a GPU reading, but can't make the idle figure its own.
const GPUS_FRESH: Duration = Duration::from_secs(3);

pub struct Polled {
    profile: Profile,
    worker: Worker<Reading>,
    failures: u32,
    answered: Option<Instant>,
}

impl Polled {
    pub fn start(mut sensor: Box<dyn Sensor>) -> io::Result<Self> {
        Ok(Self {
            profile: sensor.profile(),
            worker: Worker::start("sensor", move || sensor.read())?,
            failures: 0,
            answered: None,
        })
    }

    pub fn ask(&mut self, now: Instant) {
        self.collect(now);
        let lasts = self
            .worker
            .latest
            .as_ref()
            .map(|(reading, _)| reading.lasts);
        let rest = (self.failures >= STRIKES).then_some(self.profile.rest);
        self.worker.ask(lasts.max(rest).unwrap_or_default(), now);
    }

    /// Waits for the answer, if the question was put at `now`. An older one has had its time.
    pub fn listen(&mut self, now: Instant, deadline: Instant) {
        if self.worker.running_since == Some(now) {
            self.collect(deadline);
        }
    }

    fn collect(&mut self, deadline: Instant) {
        if let Some(reading) = self.worker.listen(deadline) {
            self.answered = Some(deadline);
            let tells_of_gpus = reading
                .gpus
                .iter()
                .any(|gpu| gpu.state != GpuState::Unknown);
            let failed = matches!(reading.value, Value::Unknown(_)) && !tells_of_gpus;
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
            && self.answered.is_some_and(|then| now - then > GPUS_FRESH)
    }

    pub fn current(&self, now: Instant) -> (&Profile, Reading) {
        let (mut reading, asked) = self
            .worker
            .latest
            .clone()
            .unwrap_or((Reading::default(), now));
        reading.lag += now - asked;
        let waited = self
            .worker
            .running_since
            .map_or(Duration::ZERO, |since| now - since);
        if waited > self.profile.patience {
            let mut gpus = reading.gpus;
            for gpu in gpus.iter_mut().filter(|gpu| gpu.state != GpuState::Lost) {
                (gpu.watts, gpu.state) = (None, GpuState::Unknown);
            }
            reading = Reading {
                gpus,
                ..Value::Unknown(format!("{} does not answer", self.profile.name)).into()
            };
        }
        (&self.profile, reading)
    }
}
