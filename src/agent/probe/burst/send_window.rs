//! How much of a stream's data may be in flight.
//!
//! Left alone, TCP fills the path's deepest queue until it overflows. That wastes traffic, and what
//! is still queued at the end spills into the next probe. A few milliseconds of data keep the
//! slowest link just as busy.

use std::collections::VecDeque;
use std::time::Duration;

/// The window is this share of what was delivered over the last `HISTORY` and three round trips. So
/// the window holds about 10 ms of data, and doubles in each round trip until the path is full.
const SHARE: f64 = 0.75;
const HISTORY: Duration = Duration::from_millis(12);
/// Enough that later segments reveal a lost one, with no retransmission timeout.
const MIN_SEGMENTS: u64 = 12;

/// More than any send buffer holds.
const MAX_WINDOW: u64 = 1 << 32;

pub struct SendWindow {
    bytes: u64,
    min: u64,
    /// The bytes delivered by each recent time, the oldest first.
    recent: VecDeque<(Duration, u64)>,
}

impl SendWindow {
    pub fn new(segment: u64) -> Self {
        Self {
            bytes: 0,
            min: MIN_SEGMENTS * segment,
            recent: VecDeque::new(),
        }
    }

    /// `drained` means that everything written was delivered, so that the path stood idle.
    pub fn update(
        &mut self,
        at: Duration,
        delivered: u64,
        round_trip: Duration,
        drained: bool,
    ) -> u64 {
        let late = (self.recent.back()).is_some_and(|&(last, _)| at - last > HISTORY / 2);
        self.recent.push_back((at, delivered));
        let horizon = at.saturating_sub(HISTORY + 3 * round_trip);
        while self.recent.get(1).is_some_and(|&(next, _)| next <= horizon) {
            self.recent.pop_front();
        }
        let recently_delivered = delivered.saturating_sub(self.recent[0].1);
        let grown = match (drained, late) {
            (false, false) => 0,
            (true, false) => self.bytes * 3 / 2,
            // The data has to last until this thread next gets a core.
            (false, true) => recently_delivered * 3,
            (true, true) => self.bytes * 4,
        };
        self.bytes = ((recently_delivered as f64 * SHARE) as u64)
            .max(grown)
            .clamp(self.min, MAX_WINDOW);
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEGMENT: u64 = 1448;
    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_steady_stream_holds_about_ten_milliseconds_of_data() {
        let mut window = SendWindow::new(SEGMENT);
        let bytes =
            (0..50).map(|ms| window.update(ms * MS, u64::from(ms) * 25_000, Duration::ZERO, false));
        assert_eq!(bytes.last(), Some(9 * 25_000));
    }

    #[test]
    fn the_window_grows_for_a_sender_that_is_seldom_scheduled() {
        let mut window = SendWindow::new(SEGMENT);
        let (mut delivered, mut last) = (0, 0);
        for turn in 0..5 {
            let bytes = window.update(turn * 50 * MS, delivered, Duration::ZERO, true);
            assert!(bytes >= last * 4);
            (delivered, last) = (delivered + bytes, bytes);
        }
        assert!(last > 500_000);
    }
}
