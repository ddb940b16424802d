//! When a port lost its link during the run, and how often it came back.

use crate::units::Moment;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outages {
    /// How often the link was lost and came back.
    pub flaps: u32,
    pub last_flap: Option<Moment>,
    /// Since when the link is down, if it was lost during the run.
    pub down_since: Option<Moment>,
    /// The port's own count of losses when it was last seen up.
    last_up: Option<Option<u64>>,
}

impl Outages {
    pub(super) fn record(&mut self, up: bool, losses: Option<u64>, now: Moment) {
        if !up {
            if self.last_up.is_some() {
                self.down_since.get_or_insert(now);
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
            self.flaps = self.flaps.saturating_add(flaps);
            self.last_flap = Some(now);
        }
    }

    pub(super) fn interrupt(&mut self) {
        self.last_up = None;
        self.down_since = None;
    }
}
