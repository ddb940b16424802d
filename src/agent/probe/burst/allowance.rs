//! How much of a stream's data may be under way.
//!
//! Left alone, TCP fills the path's deepest queue until it overflows. That wastes traffic, and what
//! is still queued at the end spills into the next probe. A few milliseconds' worth keeps the
//! slowest link just as busy.

use std::collections::VecDeque;
use std::time::Duration;

/// The allowance is this share of what was delivered over the last `MEMORY` and three round trips.
/// So it holds about 10 ms of data, and doubles in each round trip until the path is full.
const SHARE: f64 = 0.75;
const MEMORY: Duration = Duration::from_millis(12);
/// Enough that a lost segment is noticed by those behind it, and not by a time-out.
const LEAST_SEGMENTS: u64 = 12;

pub struct Allowance {
    bytes: u64,
    least: u64,
    /// The bytes delivered by each recent time, the oldest first.
    recent: VecDeque<(Duration, u64)>,
}

impl Allowance {
    pub fn new(segment: u64) -> Self {
        Self {
            bytes: 0,
            least: LEAST_SEGMENTS * segment,
            recent: VecDeque::new(),
        }
    }

    /// `ran_dry` tells that everything written was delivered, so that the path stood idle.
    pub fn update(
        &mut self,
        at: Duration,
        delivered: u64,
        round_trip: Duration,
        ran_dry: bool,
    ) -> u64 {
        self.recent.push_back((at, delivered));
        let horizon = at.saturating_sub(MEMORY + 3 * round_trip);
        while self.recent.get(1).is_some_and(|&(next, _)| next <= horizon) {
            self.recent.pop_front();
        }
        let lately = delivered.saturating_sub(self.recent[0].1);
        let grown = if ran_dry { self.bytes * 3 / 2 } else { 0 };
        self.bytes = ((lately as f64 * SHARE) as u64).max(grown).max(self.least);
        self.bytes
    }
}
