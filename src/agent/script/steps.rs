//! Performs a program's steps on open links, and times them.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::time::ClockId;

use super::connection::Connection;
use super::watch::{GLANCE, Interruption, Watch};
use crate::agent::own_load::OwnLoad;
use crate::units::Bytes;
use crate::wire::script::{Fault, Link, Program, Report, Series, Step, Transfer, Waiting};

/// Later marks are dropped, so that a report always fits in a frame.
const MAX_MARKS: usize = 100_000;
/// A longer message passes through the buffer in parts.
const MAX_BUFFER: u64 = 4 << 20;
/// What a barrier's root sends down its tree.
const GO_ON: u8 = 1;
const LAST_ROUND: u8 = 2;

type Outcome<T = ()> = Result<T, Interruption>;

pub fn perform(
    program: &Program,
    links: &mut BTreeMap<Link, Connection>,
    watch: &Watch,
    own_load: &OwnLoad,
) -> Result<Report, Fault> {
    // By default a sleep may last 50 µs too long, which is a whole round trip.
    let _ = prctl::set_timerslack(1);
    let largest = program.transfers().into_iter().map(Transfer::size).max();
    let now = Instant::now();
    let mut performer = Performer {
        program,
        links,
        watch,
        own_load,
        // Not zeros, whose pages would all be one page, and always in the cache.
        buffer: vec![GO_ON; largest.unwrap_or_default().0.clamp(1, MAX_BUFFER) as usize],
        began: now,
        cpu_at_start: thread_cpu(),
        stopwatch: now,
        tick: now,
        accounted: now,
        last_round: false,
        marks_left: MAX_MARKS,
        report: Report::default(),
    };
    let outcome = performer.rounds();
    performer.account();
    match outcome {
        Ok(()) | Err(Interruption::Stopped) => Ok(Report {
            elapsed: performer.began.elapsed(),
            cpu: thread_cpu().saturating_sub(performer.cpu_at_start),
            ..performer.report
        }),
        Err(Interruption::Failed(fault)) => Err(fault),
    }
}

struct Performer<'a> {
    program: &'a Program,
    links: &'a mut BTreeMap<Link, Connection>,
    watch: &'a Watch,
    own_load: &'a OwnLoad,
    /// Every message is sent from here and received into here: only a barrier's byte has a meaning.
    buffer: Vec<u8>,
    began: Instant,
    cpu_at_start: Duration,
    stopwatch: Instant,
    tick: Instant,
    accounted: Instant,
    last_round: bool,
    marks_left: usize,
    report: Report,
}

/// A message under way.
struct Flight {
    transfer: Transfer,
    left: u64,
}

impl Flight {
    fn new(transfer: Transfer) -> Self {
        let left = transfer.size().0.max(1);
        Self { transfer, left }
    }
}

impl Performer<'_> {
    fn rounds(&mut self) -> Outcome {
        self.barrier()?;
        let now = Instant::now();
        (self.began, self.stopwatch, self.tick) = (now, now, now);
        self.cpu_at_start = thread_cpu();
        self.last_round = false;
        while !self.last_round {
            self.watch.check()?;
            self.steps(&self.program.round)?;
        }
        Ok(())
    }

    fn steps(&mut self, steps: &[Step]) -> Outcome {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> Outcome {
        match step {
            Step::Send(link, size) => self.one(Transfer::Out(*link, *size))?,
            Step::Receive(link, size) => self.one(Transfer::In(*link, *size, None))?,
            Step::Exchange(transfers) => {
                let mut flights: Vec<_> = transfers.iter().copied().map(Flight::new).collect();
                self.fly(&mut flights)?;
            }
            Step::Flush(link) => self.flush(*link)?,
            Step::Compute(span) => self.watch.spin_until(Instant::now() + *span)?,
            Step::Sleep(span) => self.watch.sleep_until(Instant::now() + *span)?,
            Step::Tick(span) => {
                self.tick += *span;
                self.watch.sleep_until(self.tick)?;
            }
            Step::Barrier => self.barrier()?,
            Step::Start => self.stopwatch = Instant::now(),
            Step::Mark(series) => self.mark(*series),
            Step::Repeat(times, steps) => (0..*times).try_for_each(|_| self.steps(steps))?,
        }
        Ok(())
    }

    /// A byte travels up the tree, and the root's word on whether to go on travels down.
    fn barrier(&mut self) -> Outcome {
        let (tree, empty) = (&self.program.tree, Bytes(0));
        for child in &tree.children {
            self.one(Transfer::In(*child, empty, None))?;
        }
        match tree.parent {
            Some(parent) => {
                self.one(Transfer::Out(parent, empty))?;
                self.one(Transfer::In(parent, empty, None))?;
            }
            None if self.began.elapsed() < self.program.span => self.buffer[0] = GO_ON,
            None => self.buffer[0] = LAST_ROUND,
        }
        self.last_round |= self.buffer[0] == LAST_ROUND;
        let mut children = tree.children.iter();
        children.try_for_each(|child| self.one(Transfer::Out(*child, empty)))
    }

    fn one(&mut self, transfer: Transfer) -> Outcome {
        self.fly(&mut [Flight::new(transfer)])
    }

    /// Moves messages until all are whole.
    fn fly(&mut self, flights: &mut [Flight]) -> Outcome {
        while flights.iter().any(|flight| flight.left > 0) {
            if self.watch.check()? > self.accounted + GLANCE {
                self.account();
            }
            let mut moved = false;
            for flight in flights.iter_mut().filter(|flight| flight.left > 0) {
                moved |= self.advance(flight)?;
            }
            if !moved && self.program.waiting == Waiting::Block {
                let pending = flights.iter().filter(|flight| flight.left > 0);
                self.wait(pending.map(|flight| flight.transfer))?;
            }
        }
        Ok(())
    }

    /// Whether any byte moved.
    fn advance(&mut self, flight: &mut Flight) -> Outcome<bool> {
        let link = flight.transfer.link();
        let length = flight.left.min(self.buffer.len() as u64) as usize;
        let (connection, bytes) = (connection(self.links, link)?, &mut self.buffer[..length]);
        let count = match flight.transfer {
            Transfer::Out(..) => connection.write(bytes),
            Transfer::In(..) => connection.read(bytes),
        };
        let count = count.map_err(|error| failed(Some(link), &error))?;
        flight.left -= count as u64;
        match flight.transfer {
            _ if flight.left > 0 => {}
            Transfer::Out(_, size) => self.report.sent += size,
            Transfer::In(_, size, series) => {
                self.report.received += size;
                series.into_iter().for_each(|series| self.mark(series));
            }
        }
        Ok(count > 0)
    }

    /// Sleeps for a glance at most, and says whether one of the transfers can go on.
    fn wait(&self, transfers: impl Iterator<Item = Transfer>) -> Outcome<bool> {
        let interest = |transfer: Transfer| {
            let flags = match transfer {
                Transfer::Out(..) => PollFlags::POLLOUT,
                Transfer::In(..) => PollFlags::POLLIN,
            };
            Some(self.links.get(&transfer.link())?.interest(flags))
        };
        let mut interests: Vec<_> = transfers.filter_map(interest).collect();
        match poll(&mut interests, PollTimeout::from(GLANCE.as_millis() as u16)) {
            Ok(ready) => Ok(ready > 0),
            Err(Errno::EINTR) => Ok(false),
            Err(errno) => Err(failed(None, &errno.into())),
        }
    }

    fn flush(&mut self, link: Link) -> Outcome {
        let blame = |error| failed(Some(link), &error);
        let set = connection(self.links, link)?.set_flushing(true);
        set.map_err(blame)?;
        while !self.wait([Transfer::Out(link, Bytes(0))].into_iter())? {
            self.watch.check()?;
        }
        let set = connection(self.links, link)?.set_flushing(false);
        set.map_err(blame)
    }

    fn mark(&mut self, series: Series) {
        let (time, series) = (self.stopwatch.elapsed(), usize::from(series));
        let marks = &mut self.report.marks;
        if marks.len() <= series {
            marks.resize_with(series + 1, Vec::new);
        }
        if self.marks_left > 0 {
            self.marks_left -= 1;
            marks[series].push(time.into());
        }
    }

    fn account(&mut self) {
        self.accounted = Instant::now();
        for connection in self.links.values_mut() {
            connection.account(self.own_load);
        }
    }
}

fn connection(links: &mut BTreeMap<Link, Connection>, link: Link) -> Outcome<&mut Connection> {
    let connection = links.get_mut(&link);
    connection.ok_or_else(|| failed(Some(link), &io::ErrorKind::NotConnected.into()))
}

fn failed(link: Option<Link>, error: &io::Error) -> Interruption {
    Interruption::Failed(Fault {
        peer: link.map(|link| link.peer),
        reason: error.to_string(),
    })
}

fn thread_cpu() -> Duration {
    let used = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    used.map_or(Duration::ZERO, Duration::from)
}

#[cfg(test)]
mod tests;
