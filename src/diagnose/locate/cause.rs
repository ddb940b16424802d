//! A confirmed cause. It stands until probes on its path read well again.

use std::time::Duration;

use itertools::Itertools;

use super::readings::RailView;
use super::scope::Scope;
use crate::model::{Kind, Pair};
use crate::units::{Moment, median};

/// One good reading may be a fluke.
const GOOD_READINGS_TO_CLEAR: u8 = 2;
const SOONEST_RECHECK: Duration = Duration::from_secs(3);
const LATEST_RECHECK: Duration = Duration::from_secs(12);

#[derive(Clone, Debug)]
pub struct Cause {
    pub symptom_id: usize,
    pub scope: Scope,
    /// The best cost that a pair on its path reached alone.
    pub level: f64,
    /// The median cost of the pairs that were retested.
    pub usual: f64,
    /// The pairs that were bad alone.
    pub suspect_pairs: Vec<Pair>,
    /// When the first bad pair was seen.
    pub onset: Moment,
    /// What was expected of its pairs, if some of them read well before the fault came.
    pub earlier: Option<f64>,
    /// Control pairs read well in the same retest.
    pub controlled: bool,
    /// `None` if the cause is only worth a note.
    pub kind: Option<Kind>,
    good_readings: u8,
    rechecks: usize,
    recheck_at: Moment,
    /// The recheck that has been asked for, and may wait long for the budget.
    awaited: Option<Pair>,
    /// A pair that read well although a whole rail is blamed. It is rechecked first.
    good_pair: Option<Pair>,
}

impl Cause {
    /// `readings` has at least one pair, with its cost.
    pub fn new(symptom_id: usize, scope: Scope, readings: &[(Pair, f64)], now: Moment) -> Self {
        let costs = readings.iter().map(|(_, cost)| *cost);
        Self {
            symptom_id,
            scope,
            level: costs.clone().fold(f64::INFINITY, f64::min),
            usual: median(costs).unwrap_or_default(),
            suspect_pairs: readings.iter().map(|(pair, _)| *pair).unique().collect(),
            onset: now,
            earlier: None,
            controlled: false,
            kind: None,
            good_readings: 0,
            rechecks: 0,
            recheck_at: now + SOONEST_RECHECK,
            awaited: None,
            good_pair: None,
        }
    }

    /// Whether the cause is a finding on the pair's path, in either direction.
    pub fn blames(&self, rail: RailView<'_>, pair: Pair) -> bool {
        let class = rail.symptoms[self.symptom_id].class(&rail, pair);
        let covers = |way| self.scope.covers(way, class);
        self.kind.is_some() && (covers(pair) || covers(pair.reversed()))
    }

    /// A whole rail has gone bad in mid-run. The norm will follow it down, which is no repair.
    pub fn lowers_the_norm(&self) -> bool {
        self.kind.is_some() && self.earlier.is_some() && matches!(self.scope, Scope::Everywhere(_))
    }

    /// A pair on its path is still bad. `cost` is the time that the budget needs to cover the probe.
    pub fn record_bad(&mut self, pair: Pair, cost: Duration, now: Moment) {
        self.good_pair.take_if(|good_pair| *good_pair == pair);
        self.good_readings = 0;
        self.recheck_at = now + cost.clamp(SOONEST_RECHECK, LATEST_RECHECK);
    }

    /// A pair in the scope read well. Returns whether that clears the cause.
    pub fn record_good(&mut self, pair: Pair, now: Moment) -> bool {
        self.good_readings = self.good_readings.saturating_add(1);
        self.recheck_at = now;
        // The many bad pairs of a rail would otherwise outvote the few that show it to be sound.
        let is_wide = matches!(self.scope, Scope::Between(_) | Scope::Everywhere(_));
        let is_good_again = is_wide && self.good_pair.replace(pair) == Some(pair);
        is_good_again || self.good_readings >= GOOD_READINGS_TO_CLEAR
    }

    /// The pair to probe, if it is time to look again.
    pub fn recheck(&mut self, now: Moment) -> Option<Pair> {
        if now < self.recheck_at || self.awaited.is_some() {
            return None;
        }
        // Only in case the probe is skipped: its reading sets the time anew.
        self.recheck_at = now + LATEST_RECHECK;
        self.rechecks += 1;
        let suspect_pair = self.suspect_pairs[self.rechecks % self.suspect_pairs.len()];
        self.awaited = self.good_pair.or(Some(suspect_pair));
        self.awaited
    }

    /// A recheck of the pair has run, or was skipped.
    pub fn end_recheck(&mut self, pair: Pair) {
        self.awaited.take_if(|awaited| *awaited == pair);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::HostId;

    #[test]
    fn no_recheck_is_asked_for_while_one_waits() {
        let pair = Pair::new(HostId(0), HostId(1));
        let mut cause = Cause::new(0, Scope::Pair(pair), &[(pair, 1.0)], Moment::START);
        let minute = |minutes: u64| Moment::START + Duration::from_secs(60 * minutes);
        assert_eq!(cause.recheck(minute(1)), Some(pair));
        cause.end_recheck(pair.reversed());
        assert_eq!(cause.recheck(minute(2)), None);
        cause.end_recheck(pair);
        assert_eq!(cause.recheck(minute(3)), Some(pair));
    }
}
