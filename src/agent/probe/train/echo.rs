//! The sending end of a train.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::LONGEST;
use super::clock::{self, Clocks};
use super::line::{Heard, Line, is_passing};
use super::mtu::Search;
use super::packet::{Answer, Ask, Tally};
use super::window::{LONE, Window};
use crate::agent::Context;
use crate::agent::probe::PATIENCE_ONCE_ANSWERED;
use crate::agent::probe::meter::Meter;
use crate::agent::probe::pace::Pace;
use crate::units::{BitsPerSec, Bytes, Nanos};
use crate::wire::probe::{Delivery, LONGEST_PING, Outage, Route, Train, TrainParams};

/// The least time after which an answer is overdue.
const LEAST_TIMEOUT: Duration = Duration::from_millis(5);
/// How long a missing ping may straggle behind a later packet, before it counts as lost.
const GRACE: Duration = Duration::from_millis(20);
/// Requests that must be lost in a row to make an outage: two from each source port.
const LEAST_OUTAGE_LOSSES: usize = 8;

/// On a longer path the pings after the first few overlap, and whatever delays them may pass them
/// on in batches. They count for loss, but only the lone ones are timed.
const SHORT_PATH: Duration = Duration::from_millis(1);

/// A conversation with another agent's responder.
pub struct Echo<'a> {
    line: Line<'a>,
    patience: Duration,
    /// How long an answer may take before it is overdue.
    timeout: Duration,
    /// The source port that was last answered.
    lane: usize,
    /// That of the next request for a tally.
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
    /// When each was sent, until it is answered.
    unanswered: Vec<Option<Clocks>>,
    round_trips: Vec<Nanos>,
    fastest: Option<Duration>,
}

impl<'a> Echo<'a> {
    /// Shakes hands, untimed, since the first packet also pays for ARP.
    pub fn open(
        context: &Context,
        meter: &'a Meter,
        route: &Route,
        patience: Duration,
    ) -> io::Result<Self> {
        let mut echo = Self {
            line: Line::open(context, meter, route)?,
            patience,
            timeout: LEAST_TIMEOUT,
            lane: 0,
            round: 0,
            largest: 0,
            pings: Pings::default(),
            arrived: 0,
            outage: None,
        };
        let start = Instant::now();
        echo.insist(|round| Ask::Open { round })?;
        let answered_since = echo.outage.as_ref().map_or(start, |outage| outage.end);
        echo.timeout = LEAST_TIMEOUT.max(2 * answered_since.elapsed());
        echo.patience = patience.max(PATIENCE_ONCE_ANSWERED);
        Ok(echo)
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
            train.largest_packet = self.largest_short_of(full)?;
            if self.largest >= full && train.delivery.is_some_and(|small| !small.is_conclusive()) {
                let size = full.min(LONGEST_PING);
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
    fn largest_short_of(&mut self, full: u16) -> io::Result<Option<u16>> {
        let deadline = Instant::now() + LONGEST;
        let mut search = Search::new(self.largest, full);
        while let Some(size) = search.next()
            && Instant::now() < deadline
        {
            // The tally follows on the same path, so its answer settles the matter with no time-out.
            self.line.send_sized(self.lane, size)?;
            let Some(tally) = self.tally()? else {
                break;
            };
            search.record(size, tally.largest);
        }
        Ok(search.shortfall())
    }

    /// Tells how many went out.
    fn send_pings(&mut self, count: u16) -> io::Result<u16> {
        let deadline = Instant::now() + LONGEST;
        let mut window = Window::new(self.timeout, Instant::now());
        let mut sequence = 0;
        while sequence < count && self.await_turn(&mut window, 0, deadline, Window::due)? {
            let sent = self.send(|line| line.send(sequence.into(), Ask::Ping { sequence }))?;
            self.pings.unanswered.push(Some(sent));
            window.sent(sent.steady);
            sequence += 1;
        }
        if let Some(fastest) = self.pings.fastest {
            self.timeout = LEAST_TIMEOUT.max(2 * fastest);
        }
        Ok(sequence)
    }

    /// Tells how many went out. Their sequence numbers follow those of the small pings.
    fn send_long_pings(&mut self, count: u16, size: u16, rate: BitsPerSec) -> io::Result<u16> {
        let start = Instant::now();
        let mut pace = Pace::new(rate, Bytes(size.into()), start);
        // On a slow link a long frame takes longer than the small pings' time-out allows for.
        let mut window = Window::new(self.timeout + GRACE, start);
        let first = self.pings.unanswered.len() as u16;
        for sequence in first..first.saturating_add(count) {
            let due = |window: &Window, fastest| window.due_at_pace(&pace, fastest);
            if !self.await_turn(&mut window, first, start + LONGEST, due)? {
                break;
            }
            let ask = Ask::LongPing { sequence };
            let sent = self.send(|line| line.send_padded(sequence.into(), ask, size))?;
            self.pings.unanswered.push(Some(sent));
            window.sent(sent.steady);
            pace.sent(sent.steady);
        }
        Ok(self.pings.unanswered.len() as u16 - first)
    }

    /// Takes in answers until the next ping is `due`; `false` if the deadline comes first.
    /// The window counts from the sequence number `first`.
    fn await_turn(
        &mut self,
        window: &mut Window,
        first: u16,
        deadline: Instant,
        due: impl Fn(&Window, Option<Duration>) -> Instant,
    ) -> io::Result<bool> {
        loop {
            for heard in (self.line).listen(due(window, self.pings.fastest).min(deadline))? {
                if let Some(sequence) = self.pings.note(heard) {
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

    /// How many of the `expected` pings reached the responder. A missing reply may be lost on its way back.
    fn arrived(&mut self, expected: u16) -> io::Result<Option<u16>> {
        let mut arrived = None;
        for wait in [self.timeout, GRACE] {
            let deadline = Instant::now() + wait;
            while !self.pings.all_answered() && Instant::now() < deadline {
                for heard in self.line.listen(deadline)? {
                    self.pings.note(heard);
                }
            }
            if self.pings.all_answered() {
                return Ok(Some(expected));
            }
            arrived = self.tally()?.map(|tally| tally.pings);
            if arrived.is_none_or(|arrived| arrived >= expected) {
                break;
            }
        }
        Ok(arrived)
    }

    fn tally(&mut self) -> io::Result<Option<Tally>> {
        self.insist(|round| Ask::Tally { round })
    }

    /// Repeats a request, from one source port after another, until a tally answers one of them.
    fn insist(&mut self, ask: impl Fn(u16) -> Ask) -> io::Result<Option<Tally>> {
        let start = Instant::now();
        let deadline = start + self.patience;
        let first_round = self.round;
        let mut sent_at = Vec::new();
        loop {
            let request = ask(self.round);
            let sent = self.send(|line| line.send(self.lane, request))?.steady;
            self.round = self.round.wrapping_add(1);
            sent_at.push(sent);
            let repeat = sent + self.timeout.max((sent - start) / 4);
            if let Some((lost, tally)) = self.await_tally(first_round, repeat.min(deadline))? {
                self.note_lost_requests(&sent_at[..lost]);
                self.largest = tally.map_or(self.largest, |tally| tally.largest);
                return Ok(tally);
            }
            if Instant::now() >= deadline {
                return Err(ErrorKind::TimedOut.into());
            }
            self.lane += 1;
        }
    }

    /// The tally that answers the earliest request since `first_round`, and how many went before
    /// that one. Those were lost: a responder that is only short of CPU answers them all, late.
    fn await_tally(
        &mut self,
        first_round: u16,
        deadline: Instant,
    ) -> io::Result<Option<(usize, Option<Tally>)>> {
        let asked = self.round.wrapping_sub(first_round);
        loop {
            let mut answers = Vec::new();
            for heard in self.line.listen(deadline)? {
                match heard.0 {
                    Answer::Tally { round, tally } if round.wrapping_sub(first_round) < asked => {
                        answers.push((round.wrapping_sub(first_round).into(), tally));
                    }
                    _ => drop(self.pings.note(heard)),
                }
            }
            if !answers.is_empty() || Instant::now() >= deadline {
                return Ok(answers.into_iter().min_by_key(|&(lost, _)| lost));
            }
        }
    }

    fn note_lost_requests(&mut self, sent_at: &[Instant]) {
        // A few in a row are chance, or one bad ECMP path, however slowly this thread sent them.
        if sent_at.len() >= LEAST_OUTAGE_LOSSES
            && let [first, .., last] = *sent_at
            && (self.outage.as_ref()).is_none_or(|known| last - first > known.end - known.start)
        {
            self.outage = Some(first..last);
        }
    }

    /// A packet that this host's own kernel drops is sent again, and never counts as lost.
    fn send(&self, attempt: impl Fn(&Line<'_>) -> io::Result<Clocks>) -> io::Result<Clocks> {
        let deadline = Instant::now() + self.patience / 4;
        loop {
            match attempt(&self.line) {
                Err(error) if is_passing(&error) && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(1));
                }
                sent => return sent,
            }
        }
    }
}

impl Pings {
    /// The ping that this answers for the first time.
    fn note(&mut self, (answer, arrived): Heard) -> Option<u16> {
        let Answer::Pong {
            sequence,
            turnaround,
        } = answer
        else {
            return None;
        };
        let sent = self.unanswered.get_mut(usize::from(sequence))?.take()?;
        let overlapped = sequence >= LONE && self.fastest > Some(SHORT_PATH);
        if let Some((turnaround, arrived)) = turnaround.zip(arrived).filter(|_| !overlapped)
            && let turnaround = Duration::from_nanos(turnaround.into())
            && let Some(round_trip) = clock::round_trip(sent, turnaround, arrived, Clocks::now())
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
