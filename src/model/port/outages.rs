//! When a port lost its link during the run, and how often it came back.

use std::time::Duration;

use crate::units::Moment;

/// Errors and flaps come in series, and a pause shorter than this is not their end.
pub const HOLD_TIME: Duration = Duration::from_secs(60);
/// The value at which InfiniBand's `link_downed` stops.
const MOST_COUNTED_LOSSES: u64 = 0xff;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outages {
    /// How often the link was lost and came back.
    pub flaps: u32,
    pub last_flap: Option<Moment>,
    /// Since when the link is down, if it was lost during the run.
    pub down_since: Option<Moment>,
    /// When its latest series of outages began. Ports that share a cause share this moment.
    pub first_loss: Option<Moment>,
    /// The link was down when the port was first seen.
    pub was_down_at_first: bool,
    /// The port's own count of losses when it was last seen up.
    last_up: Option<Option<u64>>,
}

impl Outages {
    pub(super) fn record(&mut self, up: bool, losses: Option<u64>, now: Moment) {
        if !up {
            if self.last_up.is_none() {
                self.was_down_at_first |= self.first_loss.is_none();
            } else if self.down_since.is_none() {
                self.note_loss(now);
                self.down_since = Some(now);
            }
            return;
        }
        // The port's count catches outages that fall between two samples; not every port has one.
        let counted = match (self.last_up.replace(losses).flatten(), losses) {
            (Some(before), Some(after)) => after.saturating_sub(before),
            _ => 0,
        };
        let seen = u64::from(self.down_since.take().is_some());
        let flaps = u32::try_from(counted.max(seen)).unwrap_or(u32::MAX);
        if flaps > 0 {
            if seen == 0 {
                self.note_loss(now);
            }
            self.flaps = self.flaps.saturating_add(flaps);
            self.last_flap = Some(now);
        }
    }

    fn note_loss(&mut self, now: Moment) {
        if !self.has_flapped_lately(now) {
            self.first_loss = Some(now);
        }
    }

    pub fn has_flapped_lately(&self, now: Moment) -> bool {
        (self.last_flap).is_some_and(|last| now.since(last) < HOLD_TIME)
    }

    /// On InfiniBand, whose count of losses has stopped, so that short outages don't show.
    pub(super) fn is_saturated(&self) -> bool {
        self.last_up == Some(Some(MOST_COUNTED_LOSSES))
    }

    pub(super) fn interrupt(&mut self) {
        self.last_up = None;
        self.down_since = None;
    }
}
