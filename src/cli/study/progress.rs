//! A study's progress on stderr: a bar on a terminal, and otherwise a line for each stage.

use std::time::Duration;

use indicatif::ProgressBar;

use crate::cli::check::bar;
use crate::report::event_log::print_stderr;

pub struct Progress {
    bar: ProgressBar,
    /// None until the agents are ready.
    deadline: Option<Duration>,
    elapsed: Duration,
    stage: String,
}

impl Progress {
    pub fn new(ascii: bool) -> Self {
        Self {
            bar: bar(ascii),
            deadline: None,
            elapsed: Duration::ZERO,
            stage: String::new(),
        }
    }

    pub fn set_deadline(&mut self, deadline: Duration) {
        self.deadline = Some(deadline);
        self.bar.set_length(deadline.as_secs());
    }

    pub fn announce(&mut self, stage: &str) {
        stage.clone_into(&mut self.stage);
        if self.bar.is_hidden() {
            print_stderr(&self.message());
        }
        self.bar.set_message(self.message());
    }

    pub fn advance(&mut self, elapsed: Duration) {
        if elapsed.as_secs() > self.elapsed.as_secs() {
            self.elapsed = Duration::from_secs(elapsed.as_secs());
            self.bar.set_position(elapsed.as_secs());
            self.bar.set_message(self.message());
        }
    }

    fn message(&self) -> String {
        match self.deadline.map(|end| end.saturating_sub(self.elapsed)) {
            Some(left) => format!("{}; up to {} s left", self.stage, left.as_secs()),
            None => self.stage.clone(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
