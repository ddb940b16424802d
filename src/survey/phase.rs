//! The stages of a run, and the timers of its recurring work.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::HostId;
use crate::units::Moment;

#[derive(Debug)]
pub enum Phase {
    /// Hosts are logging in.
    Gathering,
    Probing {
        since: Moment,
    },
    /// The first sweep is over, and its suspects are being retested.
    Retesting {
        since: Moment,
    },
    /// The probes are over, and these hosts have yet to report their counters a last time.
    Closing {
        since: Moment,
        awaited: BTreeSet<HostId>,
    },
    Finished,
    /// Stopped from outside, before its end.
    CutShort,
}

impl Phase {
    pub fn note_counters(&mut self, host: HostId) {
        if let Self::Closing { awaited, .. } = self {
            awaited.remove(&host);
        }
    }
}

/// Work that looks at every host comes less often in a large cluster, so its cost stays bounded.
#[derive(Debug)]
pub struct Clock {
    stocktaking_every: Duration,
    stocktaking_at: Moment,
    review_at: Moment,
    hosts: usize,
    next_visit: usize,
}

const REVIEW_EVERY: Duration = Duration::from_millis(250);
const VISITS_PER_TICK: usize = 2048;

impl Clock {
    pub fn new(hosts: usize) -> Self {
        Self {
            stocktaking_every: Duration::from_micros(500 * hosts as u64)
                .max(Duration::from_secs(1)),
            stocktaking_at: Moment::START,
            review_at: Moment::START,
            hosts,
            next_visit: 0,
        }
    }

    pub fn hasten_stocktaking(&mut self, now: Moment) {
        self.stocktaking_at = self.stocktaking_at.min(now + self.stocktaking_every / 4);
    }

    pub fn strikes_stocktaking(&mut self, now: Moment) -> bool {
        strike(&mut self.stocktaking_at, self.stocktaking_every, now)
    }

    /// The hosts whose turn it is to be asked whether they have a probe to start.
    pub fn next_visits(&mut self) -> impl Iterator<Item = HostId> + use<> {
        let first = self.next_visit;
        let end = self.hosts.min(first + VISITS_PER_TICK);
        self.next_visit = if end == self.hosts { 0 } else { end };
        HostId::all(end).skip(first)
    }

    pub fn strikes_review(&mut self, now: Moment) -> bool {
        strike(&mut self.review_at, REVIEW_EVERY, now)
    }
}

fn strike(due: &mut Moment, every: Duration, now: Moment) -> bool {
    let is_due = now >= *due;
    if is_due {
        *due = now + every;
    }
    is_due
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_visit_every_host_in_turn() {
        for (hosts, ticks) in [(1, 1), (2048, 1), (2049, 2), (10_240, 5)] {
            let mut clock = Clock::new(hosts);
            for _ in 0..2 {
                let visited = (0..ticks).flat_map(|_| clock.next_visits());
                assert!(visited.eq(HostId::all(hosts)), "{hosts} hosts");
            }
        }
    }
}
