//! When a train's next packet is due: a window of unanswered pings, and pacing to a rate.

use std::time::{Duration, Instant};

use crate::units::{BitsPerSec, Bytes};

/// Pings that may be unanswered. A responder that gets no CPU can hold those of several trains.
const SIZE: u16 = 32;
/// Wide enough that the pings queue nowhere, even on a link of 10 Mb/s.
const GAP: Duration = Duration::from_micros(120);

/// Long pings that may wait in the path's queues.
const LONG_QUEUE: u16 = 2;

/// The first pings go one at a time, however long the path.
pub const SERIAL_PINGS: u16 = 16;

/// Timers fire late, so this much delay is made up for. More would make a burst of its own.
const CATCH_UP: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug)]
pub struct PingWindow {
    sent: u16,
    /// One past the latest ping that was answered. Earlier ones are answered or lost.
    settled: u16,
    last_sent: Instant,
    last_reply: Instant,
    /// How long an answer may take before it is overdue.
    timeout: Duration,
}

impl PingWindow {
    pub fn new(timeout: Duration, now: Instant) -> Self {
        Self {
            sent: 0,
            settled: 0,
            last_sent: now,
            last_reply: now,
            timeout,
        }
    }

    pub fn sent(&mut self, now: Instant) {
        self.sent += 1;
        self.last_sent = now;
    }

    pub fn answered(&mut self, sequence: u16, now: Instant) {
        self.settled = self.settled.max(sequence + 1);
        self.last_reply = now;
    }

    /// `fastest` is the shortest round trip so far.
    pub fn due(&self, fastest: Option<Duration>) -> Instant {
        match self.sent - self.settled {
            0 => self.last_sent,
            _ if self.sent <= SERIAL_PINGS => {
                self.last_sent + fastest.map_or(self.timeout, |fastest| GAP.max(2 * fastest))
            }
            1..SIZE => self.last_sent + GAP,
            SIZE.. => self.overdue(),
        }
    }

    /// When a long ping is due. Few are unanswered at once, so a path that is slower than the pace
    /// slows them down, and even a shallow buffer holds them all.
    pub fn due_at_pace(&self, pace: &Pacer, fastest: Option<Duration>) -> Instant {
        let in_flight = fastest.unwrap_or_default().div_duration_f64(pace.gap) as u16;
        if self.sent - self.settled < LONG_QUEUE + in_flight.min(SIZE / 2) {
            pace.due
        } else {
            pace.due.max(self.overdue())
        }
    }

    /// The whole window may be lost, so go on, but ever more slowly.
    fn overdue(&self) -> Instant {
        self.last_sent + self.timeout.max(self.last_sent - self.last_reply)
    }
}

/// Spaces packets out to a given rate.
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

    const LAN: Option<Duration> = Some(Duration::from_micros(20));
    const TIMEOUT: Duration = Duration::from_millis(10);

    #[test]
    fn an_answer_releases_the_next_ping_and_a_lost_one_holds_nothing_up() {
        let start = Instant::now();
        let mut window = PingWindow::new(TIMEOUT, start);
        window.sent(start);
        assert_eq!(window.due(LAN), start + GAP);
        window.sent(start + GAP);
        window.answered(1, start + GAP);
        assert_eq!(window.due(LAN), start + GAP);
    }

    #[test]
    fn on_a_long_path_only_the_first_pings_wait_for_their_answers() {
        let (start, far) = (Instant::now(), Duration::from_millis(6));
        let mut window = PingWindow::new(TIMEOUT, start);
        window.sent(start);
        assert!(window.due(Some(far)) > start + far);
        (0..SERIAL_PINGS).for_each(|_| window.sent(start));
        assert_eq!(window.due(Some(far)), start + GAP);
    }

    #[test]
    fn only_two_long_pings_queue_on_a_path_that_is_slower_than_their_pace() {
        let start = Instant::now();
        let pace = Pacer {
            gap: GAP,
            due: start,
        };
        let mut window = PingWindow::new(TIMEOUT, start);
        window.sent(start);
        assert_eq!(window.due_at_pace(&pace, LAN), start);
        window.sent(start);
        assert_eq!(window.due_at_pace(&pace, LAN), start + TIMEOUT);
        assert_eq!(window.due_at_pace(&pace, Some(4 * GAP)), start);
    }

    #[test]
    fn a_responder_that_sleeps_for_seconds_gets_little_more_than_a_window() {
        let start = Instant::now();
        let mut window = PingWindow::new(TIMEOUT, start);
        while window.due(LAN) < start + Duration::from_secs(5) {
            window.sent(window.due(LAN));
        }
        assert!((SIZE + 1..SIZE + 12).contains(&window.sent));
    }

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
