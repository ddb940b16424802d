//! Round trips from the kernel's timestamps, which follow the wall clock and so may be stepped.

use std::time::{Duration, Instant, SystemTime};

use crate::units::Nanos;

/// The two clocks are slewed alike, so they part only by the time that it takes to read them.
const TOLERANCE: Duration = Duration::from_micros(20);

/// Both clocks at one time.
#[derive(Clone, Copy, Debug)]
pub struct Clocks {
    pub monotonic: Instant,
    pub wall: SystemTime,
}

impl Clocks {
    pub fn now() -> Self {
        Self {
            monotonic: Instant::now(),
            wall: SystemTime::now(),
        }
    }

    fn stepped_since(self, earlier: Self) -> bool {
        let monotonic = self.monotonic - earlier.monotonic;
        let wall = self.wall.duration_since(earlier.wall);
        wall.map_or(true, |wall| wall.abs_diff(monotonic) > TOLERANCE)
    }
}

/// The time that a ping and its reply spent outside the two agents; `None` if a clock was stepped.
///
/// The reply reached this host's kernel at `arrived`, and was read at `now`.
pub fn round_trip(
    sent: Clocks,
    turnaround: Duration,
    arrived: SystemTime,
    now: Clocks,
) -> Option<Nanos> {
    if now.stepped_since(sent) {
        return None;
    }
    let away = arrived.duration_since(sent.wall).ok()?;
    away.checked_sub(turnaround).map(Nanos::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICRO: Duration = Duration::from_micros(1);

    /// A reply that arrives after 520 µs, and is read 3 ms later.
    fn timed(turnaround: u32, step: impl Fn(SystemTime) -> SystemTime) -> Option<Nanos> {
        let sent = Clocks::now();
        let arrived = step(sent.wall + 520 * MICRO);
        let now = Clocks {
            monotonic: sent.monotonic + 3520 * MICRO,
            wall: arrived + 3000 * MICRO,
        };
        round_trip(sent, turnaround * MICRO, arrived, now)
    }

    #[test]
    fn neither_agents_scheduling_counts() {
        assert_eq!(timed(500, |wall| wall), Some(Nanos::from_micros(20)));
    }

    #[test]
    fn a_step_of_either_clock_drops_the_sample() {
        assert_eq!(timed(500, |wall| wall + 1000 * MICRO), None);
        assert_eq!(timed(100, |wall| wall - 200 * MICRO), None);
        assert_eq!(timed(100, |wall| wall - Duration::from_secs(3600)), None);
        assert_eq!(timed(1_000_500, |wall| wall), None);
    }
}
