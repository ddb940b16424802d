//! What ends a script early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::wire::script::Fault;

/// No wait is longer than this without a look at the watch.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub enum Interruption {
    Stopped,
    Failed(Fault),
}

pub struct StopCondition {
    stop: Arc<AtomicBool>,
    deadline: Instant,
}

impl StopCondition {
    pub fn new(stop: Arc<AtomicBool>, timeout: Duration) -> Self {
        Self {
            stop,
            deadline: Instant::now() + timeout,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// The time, if the script may go on.
    pub fn check(&self) -> Result<Instant, Interruption> {
        let now = Instant::now();
        if self.is_stopped() {
            Err(Interruption::Stopped)
        } else if now > self.deadline {
            Err(Interruption::Failed(Fault {
                peer: None,
                reason: "its steps took far longer than planned".to_owned(),
            }))
        } else {
            Ok(now)
        }
    }

    pub fn sleep_until(&self, end: Instant) -> Result<(), Interruption> {
        while let Some(left) = end.checked_duration_since(self.check()?) {
            thread::sleep(left.min(CHECK_INTERVAL));
        }
        Ok(())
    }

    pub fn spin_until(&self, end: Instant) -> Result<(), Interruption> {
        while self.check()? < end {}
        Ok(())
    }
}
