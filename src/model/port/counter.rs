//! One error or congestion counter over a run.

use std::time::Duration;

use crate::units::Moment;
use crate::wire::ports::Counter;

/// A healthy link may have an error this often: 120 an hour, the usual limit for InfiniBand.
const ALLOWED_EVERY: Duration = Duration::from_secs(30);
/// How many errors may come ahead of that rate and still be strays.
const MOST_STRAYS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterHistory {
    pub counter: Counter,
    /// As the port has it, old counts included.
    pub total: u64,
    /// How much it rose during the run.
    pub risen: u64,
    pub last_rise: Option<Moment>,
    /// When it last rose faster than a healthy link's may.
    pub last_excess: Option<Moment>,
    /// When the allowed rate will have covered the recent rises.
    even_at: Moment,
    /// `total` came from the agent that will report next.
    continuous: bool,
}

impl CounterHistory {
    pub fn new(counter: Counter, total: u64) -> Self {
        Self {
            counter,
            total,
            risen: 0,
            last_rise: None,
            last_excess: None,
            even_at: Moment::START,
            continuous: true,
        }
    }

    /// A fall is a reset, after which counting goes on from the new total.
    pub fn record(&mut self, total: u64, now: Moment) {
        if self.continuous && total > self.total {
            self.note_rise(total - self.total, now);
        }
        self.total = total;
        self.continuous = true;
    }

    fn note_rise(&mut self, rise: u64, now: Moment) {
        self.risen = self.risen.saturating_add(rise);
        self.last_rise = Some(now);
        let rise = u32::try_from(rise).unwrap_or(u32::MAX);
        let ahead = self.even_at.since(now) + ALLOWED_EVERY * rise;
        let allowed = ALLOWED_EVERY * MOST_STRAYS;
        if ahead > allowed {
            self.last_excess = Some(now);
        }
        self.even_at = now + ahead.min(allowed);
    }

    pub(super) fn interrupt(&mut self) {
        self.continuous = false;
    }

    /// A large rise is given to one digit, so that the words don't change each second.
    pub fn describe_rise(&self) -> String {
        let step = 10_u64.pow(self.risen.max(1).ilog10());
        let (counter, rounded) = (self.counter, self.risen / step * step);
        let about = if step > 1 { "at least " } else { "" };
        let end = if self.is_saturated() {
            ", and is now saturated"
        } else {
            ""
        };
        format!("{counter} rose by {about}{rounded} during the run{end}")
    }

    /// Whether the counter has stopped at its maximum, so that new errors don't show.
    pub fn is_saturated(&self) -> bool {
        self.counter.ceiling() == Some(self.total)
    }
}

/// What a rising counter points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterCause {
    /// Bits are corrupted on the cable.
    Corruption,
    /// A queue is full somewhere.
    Congestion,
    /// Either, or something harmless.
    Ambiguous,
}

impl Counter {
    pub fn cause(self) -> CounterCause {
        match self {
            Self::RxCrcErrors
            | Self::SymbolError
            | Self::PortRcvErrors
            | Self::LinkErrorRecovery
            | Self::LocalLinkIntegrityErrors => CounterCause::Corruption,
            Self::RxMissedErrors
            | Self::PortXmitDiscards
            | Self::PortXmitWait
            | Self::OutOfBuffer
            | Self::NpCnpSent
            | Self::RpCnpHandled => CounterCause::Congestion,
            Self::RxErrors
            | Self::TxErrors
            | Self::RxDropped
            | Self::ExcessiveBufferOverrunErrors
            | Self::OutOfSequence
            | Self::PacketSeqErr
            | Self::LocalAckTimeoutErr
            | Self::LinkDowned
            | Self::RpFilterDrops => CounterCause::Ambiguous,
        }
    }

    /// The value at which one of InfiniBand's narrow counters stops.
    fn ceiling(self) -> Option<u64> {
        match self {
            Self::LocalLinkIntegrityErrors | Self::ExcessiveBufferOverrunErrors => Some(0xf),
            Self::LinkErrorRecovery | Self::LinkDowned => Some(0xff),
            Self::SymbolError | Self::PortRcvErrors | Self::PortXmitDiscards => Some(0xffff),
            Self::PortXmitWait => Some(0xffff_ffff),
            _ => None,
        }
    }
}
