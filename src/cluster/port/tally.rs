//! One error or congestion counter over a run.

use crate::units::Moment;
use crate::wire::ports::Counter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub counter: Counter,
    /// As the port has it, old counts included.
    pub total: u64,
    /// How much it rose during the run.
    pub risen: u64,
    pub last_rise: Option<Moment>,
    /// `total` came from the agent that will report next.
    continuous: bool,
}

impl Tally {
    pub(super) fn new(counter: Counter, total: u64) -> Self {
        Self {
            counter,
            total,
            risen: 0,
            last_rise: None,
            continuous: true,
        }
    }

    /// A fall is a reset, after which counting goes on from the new total.
    pub(super) fn record(&mut self, total: u64, now: Moment) {
        if self.continuous && total > self.total {
            self.risen = self.risen.saturating_add(total - self.total);
            self.last_rise = Some(now);
        }
        self.total = total;
        self.continuous = true;
    }

    pub(super) fn interrupt(&mut self) {
        self.continuous = false;
    }

    /// It has stopped at its highest value, so new errors don't show.
    pub fn is_saturated(&self) -> bool {
        self.counter.ceiling() == Some(self.total)
    }
}
