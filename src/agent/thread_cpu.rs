//! A thread's CPU usage, which shows whether a core or the network limited a rate.

use std::fs;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// Measures the thread that started it.
pub struct CpuTimer {
    start: Instant,
    ran: Duration,
    queued: Duration,
}

impl CpuTimer {
    pub fn start() -> Self {
        Self {
            start: Instant::now(),
            ran: cpu_time(),
            queued: time_in_run_queue().unwrap_or_default(),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn cpu_usage(&self) -> CpuUsage {
        let now = Self::start();
        let ran = now.ran.saturating_sub(self.ran);
        let queued = now.queued.saturating_sub(self.queued);
        CpuUsage::new(ran, (now.start - self.start).saturating_sub(ran + queued))
    }
}

/// The calling thread's CPU time so far, user and system.
pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

fn time_in_run_queue() -> Option<Duration> {
    let accounts = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    Some(Duration::from_nanos(
        accounts.split(' ').nth(1)?.parse().ok()?,
    ))
}

/// The percentage of its time that a thread ran rather than slept. Waiting for a core is neither:
/// a thread with little to do waits as long on a crowded host as one that could use a whole core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CpuUsage(pub u8);

impl CpuUsage {
    fn new(ran: Duration, slept: Duration) -> Self {
        Self((100.0 * ran.div_duration_f64(ran + slept)) as u8)
    }
}
