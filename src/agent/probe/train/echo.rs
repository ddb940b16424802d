//! The sending end of a train.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::{Duration, Instant};

use super::clock::{self, Clocks};
use super::line::{Heard, Line, is_passing};
use super::mtu::Search;
use super::packet::{Answer, Ask, Tally};
use super::window::{LONE, Window};
use crate::agent::Context;
use crate::agent::probe::PATIENCE_ONCE_ANSWERED;
use crate::agent::probe::meter::Meter;
use crate::units::Nanos;
use crate::wire::probe::{Delivery, Route, Train};

/// The least time after which an answer is overdue.
const LEAST_TIMEOUT: Duration = Duration::from_millis(5);
/// How long a missing ping may straggle behind a later packet, before it counts as lost.
const GRACE: Duration = Duration::from_millis(20);
/// The pings, and then the search for the MTU, each end early when they have taken this long.
const LONGEST: Duration = Duration::from_millis(1500);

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
    round: u16,
    /// The largest packet that has arrived.
    largest: u16,
    pings: Pings,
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
        };
        let start = Instant::now();
        echo.insist(Ask::Open)?;
        echo.timeout = LEAST_TIMEOUT.max(2 * start.elapsed());
        echo.patience = patience.max(PATIENCE_ONCE_ANSWERED);
        Ok(echo)
    }

    /// With an `mtu`, also looks whether packets of that size get through.
    pub fn train(mut self, packets: u16, mtu: Option<u16>) -> io::Result<Train> {
        self.send_pings(packets)?;
        let sent = self.pings.unanswered.len() as u16;
        let lost = self
            .arrived(sent)?
            .map(|arrived| sent.saturating_sub(arrived));
        Ok(Train {
            delivery: lost.map(|lost| Delivery { sent, lost }),
            largest_packet: mtu.map_or(Ok(None), |full| self.largest_short_of(full))?,
            round_trips: self.pings.round_trips,
        })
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

    fn send_pings(&mut self, packets: u16) -> io::Result<()> {
        let deadline = Instant::now() + LONGEST;
        let mut window = Window::new(self.timeout, Instant::now());
        while self.pings.unanswered.len() < packets.into() {
            for heard in self
                .line
                .listen(window.due(self.pings.fastest).min(deadline))?
            {
                if let Some(sequence) = self.pings.note(heard) {
                    window.answered(sequence, Instant::now());
                }
            }
            let now = Instant::now();
            if now >= deadline {
                break;
            }
            if now >= window.due(self.pings.fastest) {
                let sequence = self.pings.unanswered.len() as u16;
                let sent = self.send(sequence.into(), Ask::Ping { sequence })?;
                self.pings.unanswered.push(Some(sent));
                window.sent(sent.steady);
            }
        }
        if let Some(fastest) = self.pings.fastest {
            self.timeout = LEAST_TIMEOUT.max(2 * fastest);
        }
        Ok(())
    }

    /// How many of the `sent` pings reached the responder. A missing reply may be lost on its way back.
    fn arrived(&mut self, sent: u16) -> io::Result<Option<u16>> {
        let mut arrived = None;
        for wait in [self.timeout, GRACE] {
            let deadline = Instant::now() + wait;
            while !self.pings.all_answered() && Instant::now() < deadline {
                for heard in self.line.listen(deadline)? {
                    self.pings.note(heard);
                }
            }
            if self.pings.all_answered() {
                return Ok(Some(sent));
            }
            arrived = self.tally()?.map(|tally| tally.pings);
            if arrived.is_none_or(|arrived| arrived >= sent) {
                break;
            }
        }
        Ok(arrived)
    }

    fn tally(&mut self) -> io::Result<Option<Tally>> {
        self.round = self.round.wrapping_add(1);
        self.insist(Ask::Tally { round: self.round })
    }

    /// Repeats `ask`, from one source port after another, until this round's tally comes.
    fn insist(&mut self, ask: Ask) -> io::Result<Option<Tally>> {
        let start = Instant::now();
        let deadline = start + self.patience;
        self.send(self.lane, ask)?;
        let mut repeat = start + self.timeout;
        loop {
            let mut answer = None;
            for heard in self.line.listen(repeat.min(deadline))? {
                match heard.0 {
                    Answer::Tally { round, tally } if round == self.round => answer = Some(tally),
                    _ => drop(self.pings.note(heard)),
                }
            }
            if let Some(tally) = answer {
                self.largest = tally.map_or(self.largest, |tally| tally.largest);
                return Ok(tally);
            }
            let now = Instant::now();
            if now >= deadline {
                return Err(ErrorKind::TimedOut.into());
            }
            if now >= repeat {
                self.lane += 1;
                self.send(self.lane, ask)?;
                repeat = now + self.timeout.max((now - start) / 4);
            }
        }
    }

    /// A packet that this host's own kernel drops is sent again, and never counts as lost.
    fn send(&self, lane: usize, ask: Ask) -> io::Result<Clocks> {
        let deadline = Instant::now() + self.patience / 4;
        loop {
            match self.line.send(lane, ask) {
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
