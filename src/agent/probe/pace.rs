//! Spaces packets out to a given rate.

use std::time::{Duration, Instant};

use crate::units::{BitsPerSec, Bytes};

/// Timers fire late, so this much delay is made up for. More would make a burst of its own.
const CATCH_UP: Duration = Duration::from_micros(200);

pub struct Pacer {
    pub gap: Duration,
    /// When the next packet may go.
    pub due: Instant,
}

impl Pacer {
    pub fn new(rate: BitsPerSec, packet: Bytes, now: Instant) -> Self {
        Self {
            gap: rate.time_for(packet),
            due: now,
        }
    }

    pub fn sent(&mut self, now: Instant) {
        self.due = self.due.max(now - CATCH_UP) + self.gap;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_timer_is_made_up_for_and_a_stall_is_not() {
        let (start, micros) = (Instant::now(), Duration::from_micros);
        let mut pace = Pacer::new(BitsPerSec::from_mbps(12), Bytes(1500), start);
        pace.sent(start + micros(60));
        assert_eq!(pace.due, start + micros(1000));
        pace.sent(start + micros(50_000));
        assert_eq!(pace.due, start + micros(50_800));
    }
}
