//! Waiting for a condition, instead of for a time.

use std::thread;
use std::time::{Duration, Instant};

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Whether `condition` becomes true within `seconds`.
pub fn holds_within(seconds: u64, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let mut pause = Duration::from_millis(2);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    true
}

/// Panics unless `condition` becomes true within `seconds`.
#[track_caller]
pub fn wait_until(what: &str, seconds: u64, condition: impl FnMut() -> bool) {
    assert!(
        holds_within(seconds, condition),
        "waited {seconds} s in vain until {what}"
    );
}
