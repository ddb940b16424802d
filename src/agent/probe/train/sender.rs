//! The sending end of a train.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::MAX_PHASE;
use super::pacing::{Pacer, PingWindow, SERIAL_PINGS};
use super::packet::{ArrivalCounts, ReplyKind, RequestKind};
use super::path_mtu::MtuSearch;
use super::timestamps::{self, Clocks};
use super::udp_flow::{Received, UdpFlow, is_transient};
use crate::agent::probe::LIVE_PEER_TIMEOUT;
use crate::units::{BitsPerSec, Bytes, Nanos};
use crate::wire::probe::{Delivery, MAX_PING_SIZE, Outage, Train, TrainParams};

/// The least time after which an answer is overdue.
const MIN_TIMEOUT: Duration = Duration::from_millis(5);
/// How long a missing ping may trail a later packet, before it counts as lost.
const GRACE: Duration = Duration::from_millis(20);
/// Requests that must be lost in a row to make an outage.
const MIN_OUTAGE_LOSSES: usize = 8;

/// On a longer path the pings after the first few overlap, and whatever delays them may pass them
/// on in batches. All count for loss, but only the first few are timed.
const SHORT_PATH: Duration = Duration::from_millis(1);

/// One train to another agent's responder.
pub struct TrainSender<'a> {
    flow: UdpFlow<'a>,
    give_up_after: Duration,
    /// How long an answer may take before it is overdue.
    timeout: Duration,
    /// The sequence number of the next request for counts.
    round: u16,
    /// The largest packet that has arrived.
    largest: u16,
    pings: Pings,
    /// The pings that had reached the responder when they were last counted.
    arrived: u16,
    /// The longest run of lost requests: from when the first was sent to when the last was.
    outage: Option<Range<Instant>>,
}

#[derive(Default)]
struct Pings {
    /// When each ping was sent, until it is answered.
    unanswered: Vec<Option<Clocks>>,
    round_trips: Vec<Nanos>,
    fastest: Option<Duration>,
}

impl<'a> TrainSender<'a> {
    /// Opens the train with an untimed request, since the first packet also waits for ARP.
    pub fn open(flow: UdpFlow<'a>, give_up_after: Duration) -> io::Result<Self> {
        let mut sender = Self {
            flow,
            give_up_after,
            timeout: MIN_TIMEOUT,
            round: 0,
            largest: 0,
            pings: Pings::default(),
            arrived: 0,
            outage: None,
        };
        let start = Instant::now();
        sender.request_with_retries(|round| RequestKind::Open { round })?;
        let answered_since = sender.outage.as_ref().map_or(start, |outage| outage.end);
        sender.timeout = MIN_TIMEOUT.max(2 * answered_since.elapsed());
        sender.give_up_after = give_up_after.max(LIVE_PEER_TIMEOUT);
        Ok(sender)
    }

    /// The UDP part of a train.
    pub fn train(mut self, params: TrainParams) -> io::Result<Train> {
        let sent = self.send_pings(params.pings)?;
        let mut train = Train {
            delivery: self.delivery(sent)?,
            ..Train::default()
        };
        if let Some(mtu) = params.mtu {
            // Loopback's MTU is one more than the largest IP packet.
            let full = u16::try_from(mtu).unwrap_or(u16::MAX);
            train.largest_packet = self.find_path_mtu(full)?;
            if self.largest >= full && train.delivery.is_some_and(|small| !small.is_conclusive()) {
                let size = full.min(MAX_PING_SIZE);
                let sent = self.send_long_pings(params.long_pings, size, params.pace)?;
                train.long_delivery = self.delivery(sent)?;
            }
        }
        train.outage = self.outage.map(|outage| Outage {
            length: (outage.end - outage.start).into(),
            age: outage.end.elapsed().into(),
        });
        train.round_trips = self.pings.round_trips;
        Ok(train)
    }

    /// The largest IP packet that reaches the peer, unless one of `full` bytes does.
    fn find_path_mtu(&mut self, full: u16) -> io::Result<Option<u16>> {
        let deadline = Instant::now() + MAX_PHASE;
        let mut search = MtuSearch::new(self.largest, full);
        while let Some(size) = search.next()
            && Instant::now() < deadline
        {
            // The request for counts follows on the same path, so no timeout is needed.
            self.flow.send_mtu_probe(size)?;
            let Some(counts) = self.counts()? else {
                break;
            };
            search.record(size, counts.largest);
        }
        Ok(search.reduced_mtu())
    }

    /// Returns how many were sent.
    fn send_pings(&mut self, count: u16) -> io::Result<u16> {
        let deadline = Instant::now() + MAX_PHASE;
        let mut window = PingWindow::new(self.timeout, Instant::now());
        let mut sequence = 0;
        while sequence < count && self.wait_until_due(&mut window, 0, deadline, PingWindow::due)? {
            let sent = self.send(|flow| flow.send(RequestKind::Ping { sequence }))?;
            self.pings.unanswered.push(Some(sent));
            window.sent(sent.monotonic);
            sequence += 1;
        }
        if let Some(fastest) = self.pings.fastest {
            self.timeout = MIN_TIMEOUT.max(2 * fastest);
        }
        Ok(sequence)
    }

    /// Returns how many were sent. Their sequence numbers follow those of the small pings.
    fn send_long_pings(&mut self, count: u16, size: u16, rate: BitsPerSec) -> io::Result<u16> {
        let start = Instant::now();
        let mut pace = Pacer::new(rate, Bytes(size.into()), start);
        // On a slow link a long frame takes longer than the small pings' timeout allows for.
        let mut window = PingWindow::new(self.timeout + GRACE, start);
        let first = self.pings.unanswered.len() as u16;
        for sequence in first..first.saturating_add(count) {
            let due = |window: &PingWindow, fastest| window.due_at_pace(&pace, fastest);
            if !self.wait_until_due(&mut window, first, start + MAX_PHASE, due)? {
                break;
            }
            let kind = RequestKind::LongPing { sequence };
            let sent = self.send(|flow| flow.send_padded(kind, size))?;
            self.pings.unanswered.push(Some(sent));
            window.sent(sent.monotonic);
            pace.sent(sent.monotonic);
        }
        Ok(self.pings.unanswered.len() as u16 - first)
    }

    /// Receives replies until the next ping is `due`; `false` if the deadline comes first. The
    /// window counts from the sequence number `first`.
    fn wait_until_due(
        &mut self,
        window: &mut PingWindow,
        first: u16,
        deadline: Instant,
        due: impl Fn(&PingWindow, Option<Duration>) -> Instant,
    ) -> io::Result<bool> {
        loop {
            for received in self
                .flow
                .receive(due(window, self.pings.fastest).min(deadline))?
            {
                if let Some(sequence) = self.pings.record_reply(received) {
                    window.answered(sequence - first, Instant::now());
                }
            }
            let now = Instant::now();
            if now >= deadline || now >= due(window, self.pings.fastest) {
                return Ok(now < deadline);
            }
        }
    }

    /// What became of the latest `sent` pings. Late answers to them are ignored from then on.
    fn delivery(&mut self, sent: u16) -> io::Result<Option<Delivery>> {
        let expected = self.arrived.saturating_add(sent);
        let Some(arrived) = self.arrived(expected)?.filter(|_| sent > 0) else {
            return Ok(None);
        };
        self.arrived = arrived;
        self.pings.unanswered.fill(None);
        let lost = expected.saturating_sub(arrived);
        Ok(Some(Delivery { sent, lost }))
    }

    /// How many of the `expected` pings reached the responder, whether or not their replies returned.
    fn arrived(&mut self, expected: u16) -> io::Result<Option<u16>> {
        let mut arrived = None;
        for wait in [self.timeout, GRACE] {
            let deadline = Instant::now() + wait;
            while !self.pings.all_answered() && Instant::now() < deadline {
                for received in self.flow.receive(deadline)? {
                    self.pings.record_reply(received);
                }
            }
            if self.pings.all_answered() {
                return Ok(Some(expected));
            }
            arrived = self.counts()?.map(|counts| counts.pings);
            if arrived.is_none_or(|arrived| arrived >= expected) {
                break;
            }
        }
        Ok(arrived)
    }

    fn counts(&mut self) -> io::Result<Option<ArrivalCounts>> {
        self.request_with_retries(|round| RequestKind::Counts { round })
    }

    /// Repeats a request until it is answered.
    fn request_with_retries(
        &mut self,
        kind: impl Fn(u16) -> RequestKind,
    ) -> io::Result<Option<ArrivalCounts>> {
        let start = Instant::now();
        let deadline = start + self.give_up_after;
        let first_round = self.round;
        let mut sent_at = Vec::new();
        loop {
            let request = kind(self.round);
            let sent = self.send(|flow| flow.send(request))?.monotonic;
            self.round = self.round.wrapping_add(1);
            sent_at.push(sent);
            let repeat = sent + self.timeout.max((sent - start) / 4);
            if let Some((lost, counts)) = self.wait_for_counts(first_round, repeat.min(deadline))? {
                self.record_outage(&sent_at[..lost]);
                self.largest = counts.map_or(self.largest, |counts| counts.largest);
                return Ok(counts);
            }
            if Instant::now() >= deadline {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }

    /// How many requests since `first_round` were lost, and the counts in the earliest reply. A
    /// responder that is only short of CPU answers every request, though late.
    fn wait_for_counts(
        &mut self,
        first_round: u16,
        deadline: Instant,
    ) -> io::Result<Option<(usize, Option<ArrivalCounts>)>> {
        let asked = self.round.wrapping_sub(first_round);
        loop {
            let mut replies = Vec::new();
            for received in self.flow.receive(deadline)? {
                match received.0 {
                    ReplyKind::Counts { round, counts }
                        if round.wrapping_sub(first_round) < asked =>
                    {
                        replies.push((round.wrapping_sub(first_round).into(), counts));
                    }
                    _ => drop(self.pings.record_reply(received)),
                }
            }
            if !replies.is_empty() || Instant::now() >= deadline {
                return Ok(replies.into_iter().min_by_key(|&(lost, _)| lost));
            }
        }
    }

    fn record_outage(&mut self, sent_at: &[Instant]) {
        // A few in a row are chance, however slowly this thread sent them.
        if sent_at.len() >= MIN_OUTAGE_LOSSES
            && let [first, .., last] = *sent_at
            && (self.outage.as_ref()).is_none_or(|known| last - first > known.end - known.start)
        {
            self.outage = Some(first..last);
        }
    }

    /// A packet that this host's own kernel drops is sent again, and never counts as lost.
    fn send(&self, attempt: impl Fn(&UdpFlow<'_>) -> io::Result<Clocks>) -> io::Result<Clocks> {
        let deadline = Instant::now() + self.give_up_after / 4;
        loop {
            match attempt(&self.flow) {
                Err(error) if is_transient(&error) && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(1));
                }
                sent => return sent,
            }
        }
    }
}

impl Pings {
    /// Returns the ping's sequence number, if this is the first reply to it.
    fn record_reply(&mut self, (kind, arrived): Received) -> Option<u16> {
        let ReplyKind::Pong {
            sequence,
            turnaround,
        } = kind
        else {
            return None;
        };
        let sent = self.unanswered.get_mut(usize::from(sequence))?.take()?;
        let overlapped = sequence >= SERIAL_PINGS && self.fastest > Some(SHORT_PATH);
        if let Some((turnaround, arrived)) = turnaround.zip(arrived).filter(|_| !overlapped)
            && let turnaround = Duration::from_nanos(turnaround.into())
            && let Some(round_trip) =
                timestamps::round_trip(sent, turnaround, arrived, Clocks::now())
        {
            self.round_trips.push(round_trip);
            let round_trip = Duration::from(round_trip);
            self.fastest = Some(self.fastest.unwrap_or(round_trip).min(round_trip));
        }
        Some(sequence)
    }

    fn all_answered(&self) -> bool {
        self.unanswered.iter().all(Option::is_none)
    }
}
