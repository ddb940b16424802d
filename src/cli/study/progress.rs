//! How far a study has come, on stderr: a bar on a terminal, and otherwise a line for each stage.

use std::time::Duration;

use indicatif::ProgressBar;

use crate::cli::check::bar;
use crate::report::journal::say;

pub struct Progress {
    bar: ProgressBar,
    max_time: Duration,
    elapsed: Duration,
    stage: String,
}

impl Progress {
    pub fn new(max_time: Duration) -> Self {
        let bar = bar(false);
        bar.set_length(max_time.as_secs());
        Self {
            bar,
            max_time,
            elapsed: Duration::ZERO,
            stage: String::new(),
        }
    }

    pub fn announce(&mut self, stage: &str) {
        stage.clone_into(&mut self.stage);
        if self.bar.is_hidden() {
            say(&self.message());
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
        match self.max_time.saturating_sub(self.elapsed).as_secs() {
            0 => format!("{}; time is up, so this is the last pass", self.stage),
            left => format!("{}; up to {left} s left", self.stage),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
