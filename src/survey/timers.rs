//! The timers of a survey's periodic work.

use std::time::Duration;

use crate::model::HostId;
use crate::units::Moment;

/// Work that scans every host runs less often in a large cluster, so its cost stays bounded.
#[derive(Debug)]
pub struct Timers {
    full_scan_interval: Duration,
    full_scan_at: Moment,
    verdict_at: Moment,
    hosts: usize,
    next_host: usize,
}

const VERDICT_INTERVAL: Duration = Duration::from_millis(250);
const HOSTS_PER_TICK: usize = 2048;

impl Timers {
    pub fn new(hosts: usize) -> Self {
        Self {
            full_scan_interval: Duration::from_micros(500 * hosts as u64)
                .max(Duration::from_secs(1)),
            full_scan_at: Moment::START,
            verdict_at: Moment::START,
            hosts,
            next_host: 0,
        }
    }

    pub fn schedule_full_scan_soon(&mut self, now: Moment) {
        self.full_scan_at = self.full_scan_at.min(now + self.full_scan_interval / 4);
    }

    pub fn full_scan_is_due(&mut self, now: Moment) -> bool {
        fire(&mut self.full_scan_at, self.full_scan_interval, now)
    }

    /// The next batch of hosts to check for a probe to start.
    pub fn next_hosts_to_poll(&mut self) -> impl Iterator<Item = HostId> + use<> {
        let first = self.next_host;
        let end = self.hosts.min(first + HOSTS_PER_TICK);
        self.next_host = if end == self.hosts { 0 } else { end };
        HostId::all(end).skip(first)
    }

    pub fn verdict_is_due(&mut self, now: Moment) -> bool {
        fire(&mut self.verdict_at, VERDICT_INTERVAL, now)
    }
}

fn fire(due: &mut Moment, interval: Duration, now: Moment) -> bool {
    let is_due = now >= *due;
    if is_due {
        *due = now + interval;
    }
    is_due
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_poll_every_host_in_turn() {
        for (hosts, ticks) in [(1, 1), (2048, 1), (2049, 2), (10_240, 5)] {
            let mut timers = Timers::new(hosts);
            for _ in 0..2 {
                let polled = (0..ticks).flat_map(|_| timers.next_hosts_to_poll());
                assert!(polled.eq(HostId::all(hosts)), "{hosts} hosts");
            }
        }
    }
}
