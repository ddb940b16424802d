//! What a host or a group carries in one direction, under load.
//!
//! A slow partner spoils a reading, so the best of a few readings in a row counts. The lowest that this
//! has been is what was sustained.

use crate::model::Ring;
use crate::model::expect::RATE_SCATTER;
use crate::units::{BitsPerSec, Moment, median};

/// So many readings in a row have at least two partners, where there are two.
pub const WINDOW: usize = 3;

/// The transfers of one step, to or from one host or group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// A failed transfer adds nothing.
    pub rate: BitsPerSec,
    /// For a host, the pair's typical quiet rate. For a group, what its pairs' hosts could carry.
    pub offered: BitsPerSec,
    pub cpu_bound: bool,
    /// The place of the host or group at the other end.
    pub partner: usize,
    pub from: Moment,
    /// The last time at which about this rate was seen, before the next reading.
    pub until: Moment,
}

#[derive(Clone, Debug, Default)]
pub struct Capacity {
    pub recent: Ring<Reading, WINDOW>,
    lowest: Option<Reading>,
}

impl Reading {
    /// Adds up the readings of single transfers.
    pub(super) fn sum(parts: &[Self]) -> Option<Self> {
        Some(Self {
            rate: parts.iter().map(|part| part.rate).sum(),
            offered: parts.iter().map(|part| part.offered).sum(),
            cpu_bound: median(parts.iter().map(|part| part.cpu_bound))?,
            ..*parts.first()?
        })
    }

    /// The share of the offered rate that was reached.
    pub fn level(&self) -> f64 {
        self.rate.0 as f64 / self.offered.0.max(1) as f64
    }
}

impl Capacity {
    /// A reading of the pattern that tests this link.
    pub(super) fn push(&mut self, reading: Reading) {
        self.lowest = self.lowest_so_far().filter(|_| self.recent.len() == WINDOW);
        self.recent.push(reading);
    }

    /// A reading that other links may have limited. It shows only that this one can do no less.
    pub(super) fn raise(&mut self, reading: Reading) {
        let Some(latest) = self.recent.back_mut() else {
            return;
        };
        if reading.rate > latest.rate * (1.0 + RATE_SCATTER.0) {
            *latest = Reading {
                from: latest.from,
                ..reading
            };
        } else if reading.rate > latest.rate * (1.0 - RATE_SCATTER.0) {
            latest.until = reading.until;
        }
    }

    /// The best of the recent readings.
    pub fn best(&self) -> Option<Reading> {
        let readings = self.recent.iter().copied();
        readings.max_by_key(|reading| reading.rate)
    }

    /// What it carries now: the better of the last two readings.
    pub(super) fn current(&self) -> Option<BitsPerSec> {
        self.recent.iter().rev().take(2).map(|it| it.rate).max()
    }

    /// `None` if nothing was measured, or if transfers failed for a whole window.
    pub fn sustained(&self) -> Option<Reading> {
        self.lowest_so_far().filter(|figure| figure.rate.0 > 0)
    }

    fn lowest_so_far(&self) -> Option<Reading> {
        let figures = self.best().into_iter().chain(self.lowest);
        figures.min_by_key(|figure| figure.rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(mbps: u64) -> Reading {
        let rate = BitsPerSec::from_mbps(mbps);
        Reading {
            rate,
            offered: BitsPerSec::from_mbps(100),
            cpu_bound: false,
            partner: 0,
            from: Moment::START,
            until: Moment::START,
        }
    }

    fn sustained(series: &[u64]) -> Option<u64> {
        let mut capacity = Capacity::default();
        series.iter().for_each(|&mbps| capacity.push(reading(mbps)));
        Some(capacity.sustained()?.rate.0 / 1_000_000)
    }

    #[test]
    fn a_slow_partner_leaves_the_figure_alone_and_a_slow_spell_lowers_it_for_good() {
        assert_eq!(sustained(&[50, 50, 100, 50, 100, 50, 50]), Some(100));
        assert_eq!(sustained(&[100, 100, 50, 60, 50, 100, 100]), Some(60));
        assert_eq!(sustained(&[100, 0, 0, 0, 100]), None);
        assert_eq!(sustained(&[]), None);
    }
}
