//! The one pair whose whole history is kept, from when the user first looked at it.

use super::{Pair, RailId};
use crate::model::{Ring, RoundTrips};
use crate::units::{BitsPerSec, Moment, Nanos};

#[derive(Clone, Debug)]
pub struct Inspection {
    pub rail: RailId,
    pub pair: Pair,
    pub forward: Trace,
    pub backward: Trace,
}

/// One direction of the pair.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub round_trips: RoundTrips,
    pub p50s: Ring<(Moment, Nanos), 256>,
    pub rates: Ring<(Moment, BitsPerSec), 256>,
}

impl Inspection {
    pub(super) fn new(rail: RailId, pair: Pair) -> Self {
        Self {
            rail,
            pair,
            forward: Trace::default(),
            backward: Trace::default(),
        }
    }

    pub(super) fn trace(&mut self, rail: RailId, pair: Pair) -> Option<&mut Trace> {
        if rail != self.rail {
            None
        } else if pair == self.pair {
            Some(&mut self.forward)
        } else {
            (pair == self.pair.reversed()).then_some(&mut self.backward)
        }
    }
}
