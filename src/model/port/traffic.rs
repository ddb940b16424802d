//! A port's traffic, and how much of it is not fabtop's.

use std::time::Duration;

use itertools::Itertools;

use crate::model::Ring;
use crate::units::{BitsPerSec, Bytes};
use crate::wire::ports::{PortSample, Traffic};

/// Counters move in steps, so a rate over less than this says little.
const SHORTEST_SPAN: Duration = Duration::from_millis(150);
const MARK_SPACING: Duration = Duration::from_millis(900);
/// A probe also causes traffic that its agent can't count: acknowledgements, retransmissions, and
/// what is still queued when it ends. This much more is put down to it, in either direction.
const UNCOUNTED_SHARE: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub sending: BitsPerSec,
    pub receiving: BitsPerSec,
    /// What fabtop's probes don't account for, in the fuller direction.
    pub foreign: BitsPerSec,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Meter {
    latest: Option<Mark>,
    /// About a second apart.
    earlier: Ring<Mark, 4>,
}

#[derive(Clone, Copy, Debug)]
struct Mark {
    uptime: Duration,
    all: Option<Traffic>,
    own: Traffic,
    foreign: BitsPerSec,
}

impl Meter {
    /// The load since the last sample, unless this is the first or comes too soon after it.
    pub fn record(&mut self, sample: &PortSample, uptime: Duration) -> Option<Load> {
        let mut mark = Mark {
            uptime,
            all: sample.traffic,
            own: sample.own,
            foreign: BitsPerSec(0),
        };
        let Some(previous) = self.latest else {
            self.latest = Some(mark);
            return None;
        };
        let span = uptime.saturating_sub(previous.uptime);
        if span < SHORTEST_SPAN {
            return None;
        }
        let spaced = |last: &Mark| previous.uptime.saturating_sub(last.uptime) >= MARK_SPACING;
        if self.earlier.back().is_none_or(spaced) {
            self.earlier.push(previous);
        }

        mark.foreign = self.least_foreign(&previous, &mark).unwrap_or_default();
        if sample.probing {
            mark.foreign = mark.foreign.min(previous.foreign);
        }
        self.latest = Some(mark);

        let carried = mark.carried_since(&previous).unwrap_or_default();
        Some(Load {
            sending: carried.sent.per(span),
            receiving: carried.received.per(span),
            foreign: mark.foreign,
        })
    }

    /// Some NICs update their counters only every second or two, so a burst can show after the
    /// agent counted it. It then vanishes over a longer look back, or against the agent's earlier
    /// counts, while a job stays in all of them.
    fn least_foreign(&self, previous: &Mark, now: &Mark) -> Option<BitsPerSec> {
        let starts = [previous].into_iter().chain(self.earlier.iter());
        let in_step = starts.map(|start| now.foreign_since(start, growth(start.own, now.own)?));

        let spans = self.earlier.iter().zip(self.earlier.iter().skip(2));
        let two_back = self.earlier.iter().nth_back(1);
        let late = spans.map(|(from, to)| now.foreign_since(two_back?, growth(from.own, to.own)?));
        let rates = in_step.chain(late).flatten();
        rates.take_while_inclusive(|rate| rate.0 > 0).min()
    }

    /// The most in the last few seconds, so that a job's short pauses don't count.
    pub fn recent_foreign(&self) -> BitsPerSec {
        let marks = self.earlier.iter().chain(&self.latest);
        marks.map(|mark| mark.foreign).max().unwrap_or_default()
    }
}

impl Mark {
    fn carried_since(&self, start: &Self) -> Option<Traffic> {
        growth(start.all?, self.all?)
    }

    fn foreign_since(&self, start: &Self, own: Traffic) -> Option<BitsPerSec> {
        let all = self.carried_since(start)?;
        let margin = own.sent.max(own.received) * UNCOUNTED_SHARE;
        let sent = all.sent.saturating_sub(own.sent);
        let received = all.received.saturating_sub(own.received);
        let foreign = sent.max(received).saturating_sub(margin);
        Some(foreign.per(self.uptime.saturating_sub(start.uptime)))
    }
}

/// `None` if the counters were reset in between.
fn growth(before: Traffic, after: Traffic) -> Option<Traffic> {
    Some(Traffic {
        sent: Bytes(after.sent.0.checked_sub(before.sent.0)?),
        received: Bytes(after.received.0.checked_sub(before.received.0)?),
    })
}
