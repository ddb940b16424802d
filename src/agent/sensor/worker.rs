//! A job on a thread of its own, so that one stuck in the firmware holds up nothing else.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

pub struct Worker<T> {
    requests: Sender<()>,
    answers: Receiver<T>,
    /// When the job was started, while it runs.
    pub running_since: Option<Instant>,
    /// The last result, and when it was asked for.
    pub latest: Option<(T, Instant)>,
}

impl<T: Clone + Send + 'static> Worker<T> {
    pub fn start(name: &str, mut job: impl FnMut() -> T + Send + 'static) -> io::Result<Self> {
        let (requests, requested) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let serve = move || requested.iter().try_for_each(|()| answer.send(job()));
        thread::Builder::new().name(name.to_owned()).spawn(serve)?;
        Ok(Self {
            requests,
            answers,
            running_since: None,
            latest: None,
        })
    }

    /// Starts the job, unless it still runs or its last result is younger than `period`.
    pub fn ask(&mut self, period: Duration, now: Instant) {
        let due = self
            .latest
            .as_ref()
            .is_none_or(|(_, asked)| now - *asked >= period);
        if due && self.running_since.is_none() && self.requests.send(()).is_ok() {
            self.running_since = Some(now);
        }
    }

    /// The job's result, if it runs and ends by `deadline`.
    pub fn listen(&mut self, deadline: Instant) -> Option<&T> {
        let asked = self.running_since?;
        let patience = deadline.saturating_duration_since(Instant::now());
        let answer = self.answers.recv_timeout(patience).ok()?;
        self.running_since = None;
        Some(&self.latest.insert((answer, asked)).0)
    }

    /// The last result, without waiting. Calling this keeps it about `period` old at most.
    pub fn every(&mut self, period: Duration, now: Instant) -> Option<T> {
        self.listen(now);
        self.ask(period, now);
        self.latest.as_ref().map(|(answer, _)| answer.clone())
    }
}
