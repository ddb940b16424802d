//! The sending end of a train.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::{Duration, Instant};

use super::clock::{self, Clocks};
use super::line::{Heard, Line, is_passing};
use super::mtu::Search;
use super::packet::{Answer, Ask, Tally};
use super::window::Window;
use crate::agent::Context;
use crate::agent::probe::meter::Meter;
use crate::agent::probe::{PATIENCE_ONCE_ANSWERED, failure};
use crate::units::Nanos;
use crate::wire::probe::{Delivery, Failure, Protocol, Route, Train};

/// The least time after which an answer is overdue.
const LEAST_TIMEOUT: Duration = Duration::from_millis(5);
/// How long a missing ping may straggle behind a later packet, before it counts as lost.
const GRACE: Duration = Duration::from_millis(20);
/// The pings, and then the search for the MTU, each end early when they have taken this long.
const LONGEST: Duration = Duration::from_millis(1500);

/// A conversation with another agent's responder.
pub struct Echo {
    line: Line,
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

/// The current train.
#[derive(Default)]
struct Pings {
    /// Earlier trains of this conversation used the sequence numbers below this.
    first: u16,
    /// How many of those arrived, if that is known.
    arrived_before: Option<u16>,
    /// When each was sent, until it is answered.
    unanswered: Vec<Option<Clocks>>,
    round_trips: Vec<Nanos>,
}

impl Echo {
    /// Shakes hands, untimed, since the first packet also pays for ARP. Requests and replies both
    /// carry the type of service `tos`.
    pub(in crate::agent) fn open(
        context: &Context,
        route: &Route,
        tos: u8,
        patience: Duration,
    ) -> Result<Self, Failure> {
        Self::metered(
            context,
            Meter::new(context, &route.source),
            route,
            tos,
            patience,
        )
    }

    pub(super) fn metered(
        context: &Context,
        meter: Meter,
        route: &Route,
        tos: u8,
        patience: Duration,
    ) -> Result<Self, Failure> {
        let mut echo = Self {
            line: Line::open(context, meter, route, tos).map_err(explain)?,
            patience,
            timeout: LEAST_TIMEOUT,
            lane: 0,
            round: 0,
            largest: 0,
            pings: Pings::default(),
        };
        let start = Instant::now();
        let tally = echo.insist(Ask::Open).map_err(explain)?;
        echo.timeout = LEAST_TIMEOUT.max(2 * start.elapsed());
        echo.patience = patience.max(PATIENCE_ONCE_ANSWERED);
        echo.pings.arrived_before = tally.map(|tally| tally.pings);
        Ok(echo)
    }

    /// Times `packets` pings. There are fewer round trips where some were lost, perhaps none.
    pub fn train(&mut self, packets: u16) -> Result<Train, Failure> {
        self.send_pings(packets).map_err(explain)?;
        let sent = self.pings.unanswered.len() as u16;
        let arrived = self.arrived(sent).map_err(explain)?;
        let next = Pings {
            first: self.pings.first.wrapping_add(sent),
            arrived_before: (self.pings.arrived_before.zip(arrived))
                .map(|(before, now)| before.wrapping_add(now)),
            ..Pings::default()
        };
        Ok(Train {
            round_trips: std::mem::replace(&mut self.pings, next).round_trips,
            delivery: arrived.map(|arrived| Delivery {
                sent,
                lost: sent.saturating_sub(arrived),
            }),
            largest_packet: None,
        })
    }

    /// The largest IP packet that reaches the peer, unless one of `full` bytes does.
    pub fn largest_short_of(&mut self, full: u16) -> Result<Option<u16>, Failure> {
        let deadline = Instant::now() + LONGEST;
        let mut search = Search::new(self.largest, full);
        while let Some(size) = search.next()
            && Instant::now() < deadline
        {
            // The tally follows on the same path, so its answer settles the matter with no time-out.
            self.line.send_sized(self.lane, size).map_err(explain)?;
            let Some(tally) = self.tally().map_err(explain)? else {
                break;
            };
            search.record(size, tally.largest);
        }
        Ok(search.shortfall())
    }

    fn send_pings(&mut self, packets: u16) -> io::Result<()> {
        let start = Instant::now();
        let mut window = Window::new(self.timeout, start);
        while self.pings.unanswered.len() < packets.into() {
            let give_up = (start + LONGEST).min(window.last_heard() + self.patience);
            for heard in self.line.listen(window.due().min(give_up))? {
                if let Some(index) = self.pings.note(heard) {
                    window.answered(index, Instant::now());
                }
            }
            let now = Instant::now();
            if now >= (start + LONGEST).min(window.last_heard() + self.patience) {
                break;
            }
            if now >= window.due() {
                let index = self.pings.unanswered.len();
                let sequence = self.pings.first.wrapping_add(index as u16);
                let sent = self.send(sequence.into(), Ask::Ping { sequence })?;
                self.pings.unanswered.push(Some(sent));
                window.sent(sent.steady);
            }
        }
        if let Some(fastest) = self.pings.round_trips.iter().min() {
            self.timeout = LEAST_TIMEOUT.max(2 * Duration::from(*fastest));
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
            let counts = self.tally()?.zip(self.pings.arrived_before);
            arrived = counts.map(|(tally, before)| tally.pings.wrapping_sub(before));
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
    /// The place in the train of the ping that this answers for the first time.
    fn note(&mut self, (answer, arrived): Heard) -> Option<u16> {
        let Answer::Pong {
            sequence,
            turnaround,
        } = answer
        else {
            return None;
        };
        let index = sequence.wrapping_sub(self.first);
        let sent = self.unanswered.get_mut(usize::from(index))?.take()?;
        if let Some((turnaround, arrived)) = turnaround.zip(arrived) {
            let turnaround = Duration::from_nanos(turnaround.into());
            let round_trip = clock::round_trip(sent, turnaround, arrived, Clocks::now());
            self.round_trips.extend(round_trip);
        }
        Some(index)
    }

    fn all_answered(&self) -> bool {
        self.unanswered.iter().all(Option::is_none)
    }
}

fn explain(error: io::Error) -> Failure {
    failure::on_path(&error, Protocol::Udp)
}
