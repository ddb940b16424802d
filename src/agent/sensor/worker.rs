//! A job on a thread of its own, so that one stuck in the firmware holds up nothing else.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

pub struct BackgroundJob<T> {
    requests: Sender<()>,
    results: Receiver<T>,
    /// When the job was started, while it runs.
    pub running_since: Option<Instant>,
    /// The last result, and when it was asked for.
    pub latest: Option<(T, Instant)>,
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

    /// The last result, without waiting. Calling this keeps it about `period` old at most.
    pub fn every(&mut self, period: Duration, now: Instant) -> Option<T> {
        self.wait(now);
        self.request(period, now);
        self.latest.as_ref().map(|(result, _)| result.clone())
    }
}
