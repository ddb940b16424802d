//! A confirmed cause. It stands until probes on its way read well again.

use std::time::Duration;

use itertools::Itertools;

use super::scope::Scope;
use crate::cluster::{Kind, Pair};
use crate::units::Moment;

/// One good reading may be a fluke.
const GOOD_READINGS_TO_CLEAR: u8 = 2;
const SOONEST_RECHECK: Duration = Duration::from_secs(3);
const LATEST_RECHECK: Duration = Duration::from_secs(12);

#[derive(Clone, Debug)]
pub struct Cause {
    /// Its symptom's place in the list of symptoms.
    pub place: usize,
    pub scope: Scope,
    /// The best cost that a pair on its way reached alone.
    pub level: f64,
    /// Their median cost.
    pub usual: f64,
    /// The pairs that were bad alone.
    pub witnesses: Vec<Pair>,
    /// When its first lead came.
    pub onset: Moment,
    /// Pairs beside it read well in the same trial.
    pub controlled: bool,
    /// `None` where it is only worth a note.
    pub kind: Option<Kind>,
    good_readings: u8,
    rechecks: usize,
    recheck_at: Moment,
}

impl Cause {
    /// `heard` has at least one pair, with its cost.
    pub fn new(place: usize, scope: Scope, heard: &[(Pair, f64)], now: Moment) -> Self {
        let costs = heard
            .iter()
            .map(|(_, cost)| *cost)
            .sorted_by(f64::total_cmp)
            .collect_vec();
        Self {
            place,
            scope,
            level: costs[0],
            usual: costs[costs.len() / 2],
            witnesses: heard.iter().map(|(pair, _)| *pair).unique().collect(),
            onset: now,
            controlled: false,
            kind: None,
            good_readings: 0,
            rechecks: 0,
            recheck_at: now + SOONEST_RECHECK,
        }
    }

    /// A pair on its way is still bad. `cost` is the time that the budget needs to cover the probe.
    pub fn uphold(&mut self, cost: Duration, now: Moment) {
        self.good_readings = 0;
        self.recheck_at = now + cost.clamp(SOONEST_RECHECK, LATEST_RECHECK);
    }

    /// A pair on its way read well. Tells whether that settles it.
    pub fn doubt(&mut self, now: Moment) -> bool {
        self.good_readings += 1;
        self.recheck_at = now;
        self.good_readings >= GOOD_READINGS_TO_CLEAR
    }

    /// The pair to probe, if it is time to look again.
    pub fn recheck(&mut self, now: Moment) -> Option<Pair> {
        if now < self.recheck_at {
            return None;
        }
        // Only in case the probe is skipped: its reading sets the time anew.
        self.recheck_at = now + LATEST_RECHECK;
        self.rechecks += 1;
        Some(self.witnesses[self.rechecks % self.witnesses.len()])
    }
}
