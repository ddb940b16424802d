//! Executes a program's steps on open connections, and times them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::errno::Errno;
use nix::poll::{PollFlags, PollTimeout, poll};
use nix::sys::prctl;

use super::connection::ScriptConnection;
use crate::agent::own_load::OwnLoad;
use crate::agent::thread_cpu::cpu_time;
use crate::units::Bytes;
use crate::wire::script::{
    PeerLink, Program, ScriptError, ScriptReport, Series, Step, Transfer, Waiting,
};

/// Later marks are dropped, so that a report always fits in a frame.
const MAX_MARKS: usize = 100_000;
/// A longer message passes through the buffer in parts.
const MAX_BUFFER: u64 = 4 << 20;
/// What a barrier's root sends down its tree.
const CONTINUE: u8 = 1;
const LAST_ROUND: u8 = 2;

/// The longest wait between checks of the stop condition.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

type StepResult<T = ()> = Result<T, Interruption>;

pub fn execute(
    program: &Program,
    links: &mut BTreeMap<PeerLink, ScriptConnection>,
    stop_condition: &StopCondition,
    own_load: &OwnLoad,
) -> Result<ScriptReport, ScriptError> {
    // By default a sleep may last 50 µs too long, which is a whole round trip.
    let _ = prctl::set_timerslack(1);
    let largest = program.transfers().into_iter().map(Transfer::size).max();
    let now = Instant::now();
    let mut executor = Executor {
        program,
        links,
        stop_condition,
        own_load,
        // Not zeros, whose pages would all be one page, and always in the cache.
        buffer: vec![CONTINUE; largest.unwrap_or_default().0.clamp(1, MAX_BUFFER) as usize],
        began: now,
        cpu_at_start: cpu_time(),
        stopwatch: now,
        tick: now,
        accounted: now,
        last_round: false,
        marks_left: MAX_MARKS,
        report: ScriptReport::default(),
    };
    let outcome = executor.rounds();
    executor.account();
    match outcome {
        Ok(()) | Err(Interruption::Stopped) => Ok(ScriptReport {
            elapsed: executor.began.elapsed(),
            cpu: cpu_time().saturating_sub(executor.cpu_at_start),
            ..executor.report
        }),
        Err(Interruption::Failed(fault)) => Err(fault),
    }
}

struct Executor<'a> {
    program: &'a Program,
    links: &'a mut BTreeMap<PeerLink, ScriptConnection>,
    stop_condition: &'a StopCondition,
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
    report: ScriptReport,
}

/// A message that is partly sent or received.
struct PendingTransfer {
    transfer: Transfer,
    left: u64,
}

impl PendingTransfer {
    fn new(transfer: Transfer) -> Self {
        let left = transfer.size().0.max(1);
        Self { transfer, left }
    }
}

impl Executor<'_> {
    fn rounds(&mut self) -> StepResult {
        self.barrier()?;
        let now = Instant::now();
        (self.began, self.stopwatch, self.tick) = (now, now, now);
        self.cpu_at_start = cpu_time();
        self.last_round = false;
        while !self.last_round {
            self.stop_condition.check()?;
            self.steps(&self.program.round)?;
        }
        Ok(())
    }

    fn steps(&mut self, steps: &[Step]) -> StepResult {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> StepResult {
        match step {
            Step::Send(link, size) => self.transfer(Transfer::Out(*link, *size))?,
            Step::Receive(link, size) => self.transfer(Transfer::In(*link, *size, None))?,
            Step::Exchange(transfers) => {
                let mut transfers: Vec<_> = transfers
                    .iter()
                    .copied()
                    .map(PendingTransfer::new)
                    .collect();
                self.complete(&mut transfers)?;
            }
            Step::Flush(link) => self.flush(*link)?,
            Step::Compute(span) => self.stop_condition.spin_until(Instant::now() + *span)?,
            Step::Sleep(span) => self.stop_condition.sleep_until(Instant::now() + *span)?,
            Step::Tick(span) => {
                self.tick += *span;
                self.stop_condition.sleep_until(self.tick)?;
            }
            Step::Barrier => self.barrier()?,
            Step::Start => self.stopwatch = Instant::now(),
            Step::Mark(series) => self.mark(*series),
            Step::Repeat(times, steps) => (0..*times).try_for_each(|_| self.steps(steps))?,
        }
        Ok(())
    }

    /// A byte travels up the tree, and the root's decision on whether to continue travels down.
    fn barrier(&mut self) -> StepResult {
        let (tree, empty) = (&self.program.tree, Bytes(0));
        for child in &tree.children {
            self.transfer(Transfer::In(*child, empty, None))?;
        }
        match tree.parent {
            Some(parent) => {
                self.transfer(Transfer::Out(parent, empty))?;
                self.transfer(Transfer::In(parent, empty, None))?;
            }
            None if self.began.elapsed() < self.program.span => self.buffer[0] = CONTINUE,
            None => self.buffer[0] = LAST_ROUND,
        }
        self.last_round |= self.buffer[0] == LAST_ROUND;
        let mut children = tree.children.iter();
        children.try_for_each(|child| self.transfer(Transfer::Out(*child, empty)))
    }

    fn transfer(&mut self, transfer: Transfer) -> StepResult {
        self.complete(&mut [PendingTransfer::new(transfer)])
    }

    /// Sends and receives until every transfer is complete.
    fn complete(&mut self, transfers: &mut [PendingTransfer]) -> StepResult {
        while transfers.iter().any(|pending| pending.left > 0) {
            if self.stop_condition.check()? > self.accounted + CHECK_INTERVAL {
                self.account();
            }
            let mut progress = false;
            for pending in transfers.iter_mut().filter(|pending| pending.left > 0) {
                progress |= self.advance(pending)?;
            }
            if !progress && self.program.waiting == Waiting::Block {
                let incomplete = transfers.iter().filter(|pending| pending.left > 0);
                self.wait(incomplete.map(|pending| pending.transfer))?;
            }
        }
        Ok(())
    }

    /// Whether any byte moved.
    fn advance(&mut self, pending: &mut PendingTransfer) -> StepResult<bool> {
        let link = pending.transfer.link();
        let length = pending.left.min(self.buffer.len() as u64) as usize;
        let (connection, bytes) = (connection(self.links, link)?, &mut self.buffer[..length]);
        let count = match pending.transfer {
            Transfer::Out(..) => connection.write(bytes),
            Transfer::In(..) => connection.read(bytes),
        };
        let count = count.map_err(|error| failed(Some(link), &error))?;
        pending.left -= count as u64;
        match pending.transfer {
            _ if pending.left > 0 => {}
            Transfer::Out(_, size) => self.report.sent += size,
            Transfer::In(_, size, series) => {
                self.report.received += size;
                series.into_iter().for_each(|series| self.mark(series));
            }
        }
        Ok(count > 0)
    }

    /// Waits for at most `CHECK_INTERVAL`, and returns whether one of the transfers can continue.
    fn wait(&self, transfers: impl Iterator<Item = Transfer>) -> StepResult<bool> {
        let poll_fd = |transfer: Transfer| {
            let flags = match transfer {
                Transfer::Out(..) => PollFlags::POLLOUT,
                Transfer::In(..) => PollFlags::POLLIN,
            };
            Some(self.links.get(&transfer.link())?.poll_fd(flags))
        };
        let mut poll_fds: Vec<_> = transfers.filter_map(poll_fd).collect();
        match poll(
            &mut poll_fds,
            PollTimeout::from(CHECK_INTERVAL.as_millis() as u16),
        ) {
            Ok(ready) => Ok(ready > 0),
            Err(Errno::EINTR) => Ok(false),
            Err(errno) => Err(failed(None, &errno.into())),
        }
    }

    fn flush(&mut self, link: PeerLink) -> StepResult {
        let link_failed = |error| failed(Some(link), &error);
        let set = connection(self.links, link)?.set_flushing(true);
        set.map_err(link_failed)?;
        while !self.wait([Transfer::Out(link, Bytes(0))].into_iter())? {
            self.stop_condition.check()?;
        }
        let set = connection(self.links, link)?.set_flushing(false);
        set.map_err(link_failed)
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

fn connection(
    links: &mut BTreeMap<PeerLink, ScriptConnection>,
    link: PeerLink,
) -> StepResult<&mut ScriptConnection> {
    let connection = links.get_mut(&link);
    connection.ok_or_else(|| failed(Some(link), &io::ErrorKind::NotConnected.into()))
}

fn failed(link: Option<PeerLink>, error: &io::Error) -> Interruption {
    Interruption::Failed(ScriptError {
        peer: link.map(|link| link.peer),
        reason: error.to_string(),
    })
}

enum Interruption {
    Stopped,
    Failed(ScriptError),
}

/// What ends a script early: the head's stop command, or the script's deadline.
pub struct StopCondition {
    stop: Arc<AtomicBool>,
    deadline: Instant,
}

impl StopCondition {
    pub fn new(stop: Arc<AtomicBool>, timeout: Duration) -> Self {
        Self {
            stop,
            deadline: Instant::now() + timeout,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// The current time, if the script may continue.
    fn check(&self) -> Result<Instant, Interruption> {
        let now = Instant::now();
        if self.is_stopped() {
            Err(Interruption::Stopped)
        } else if now > self.deadline {
            Err(Interruption::Failed(ScriptError {
                peer: None,
                reason: "timed out: the test took far longer than planned".to_owned(),
            }))
        } else {
            Ok(now)
        }
    }

    fn sleep_until(&self, end: Instant) -> Result<(), Interruption> {
        while let Some(left) = end.checked_duration_since(self.check()?) {
            thread::sleep(left.min(CHECK_INTERVAL));
        }
        Ok(())
    }

    fn spin_until(&self, end: Instant) -> Result<(), Interruption> {
        while self.check()? < end {}
        Ok(())
    }
}

#[cfg(test)]
mod tests;
