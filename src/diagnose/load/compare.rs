//! Which of a rail's hosts, or of its groups, carry too little under load, and whose fault that is.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::load::{Capacity, Reading, WINDOW};
use crate::model::{Side, expect};
use crate::units::{BitsPerSec, Moment, Share};

/// A host or a group, by its place in the plan, and one of its two directions.
pub type Link = (usize, Side);

/// What a reading is held against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expected {
    pub rate: BitsPerSec,
    pub basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Baseline,
    /// `--expect-bandwidth` or `--expect-oversubscription`.
    Design,
    Peers,
}

/// Several low readings in a row.
#[derive(Clone, Copy, Debug)]
pub struct Shortfall {
    /// The best of them.
    pub rate: BitsPerSec,
    pub expected: Expected,
    pub tolerance: Share,
    /// When it dropped, if it was fine before.
    pub onset: Option<Moment>,
    /// A partner has meanwhile done well with another.
    pub is_own: bool,
}

/// A shortfall stands for the rest of the run, at its worst.
#[derive(Debug, Default)]
pub struct Shortfalls {
    pub found: BTreeMap<Link, Shortfall>,
    /// With whom each of those was slow.
    partners: BTreeMap<Link, BTreeSet<Link>>,
    /// When each link last read well.
    last_good: BTreeMap<Link, Moment>,
}

pub struct Comparison<'a, F> {
    pub capacities: &'a [[Capacity; 2]],
    pub expected: F,
    pub tolerance: Share,
    /// Takes the place of `tolerance` against the peers.
    pub peer_tolerance: Share,
    /// No more readings will come, so the last two must do.
    pub is_final: bool,
}

impl<F: Fn(Link, &Reading) -> Expected> Comparison<'_, F> {
    fn recent(&self, (place, side): Link) -> impl DoubleEndedIterator<Item = &Reading> + Clone {
        self.capacities[place][side as usize].recent.iter()
    }

    fn is_short(&self, link: Link, reading: &Reading) -> bool {
        let expected = (self.expected)(link, reading);
        let least = expect::lowest_rate(expected.rate.0 as f64, self.tolerance_for(expected));
        reading.rate.0 == 0 || (reading.rate.0 as f64) < least
    }

    fn tolerance_for(&self, expected: Expected) -> Share {
        match expected.basis {
            Basis::Peers => self.peer_tolerance,
            Basis::Design | Basis::Baseline => self.tolerance,
        }
    }

    /// The latest readings, as long as they are low. A lower bound blames nothing.
    fn low_readings(&self, link: Link) -> Vec<&Reading> {
        let latest = self.recent(link).rev();
        let low = latest.take_while(|reading| !reading.cpu_bound && self.is_short(link, reading));
        low.collect()
    }

    fn has_done_well(&self, link: Link, since: Moment) -> bool {
        (self.recent(link)).any(|reading| reading.from >= since && !self.is_short(link, reading))
    }

    fn shortfall(&self, link: Link, last_good: Option<Moment>) -> Option<Shortfall> {
        let low = self.low_readings(link);
        let since = low.last()?.from;
        let mut partners = low.iter().map(|it| (it.partner, link.1.opposite()));
        let is_enough = low.len() == WINDOW || (low.len() == 2 && self.is_final);
        let best = low.iter().max_by_key(|reading| reading.rate)?;
        is_enough.then(|| Shortfall {
            rate: best.rate,
            expected: (self.expected)(link, best),
            tolerance: self.tolerance_for((self.expected)(link, best)),
            onset: last_good.map(|good| good + since.since(good) / 2),
            is_own: partners.any(|partner| self.has_done_well(partner, since)),
        })
    }
}

impl Shortfalls {
    pub fn update(&mut self, comparison: &Comparison<'_, impl Fn(Link, &Reading) -> Expected>) {
        for link in (0..comparison.capacities.len()).cartesian_product(Side::BOTH) {
            let mut latest = comparison.recent(link).rev();
            if let Some(good) = latest.find(|reading| !comparison.is_short(link, reading)) {
                self.last_good.insert(link, good.until);
            }
            let Some(shortfall) = comparison.shortfall(link, self.last_good.get(&link).copied())
            else {
                continue;
            };
            let known = self.found.entry(link).or_insert(shortfall);
            *known = Shortfall {
                is_own: known.is_own || shortfall.is_own,
                onset: known.onset,
                ..std::cmp::min_by_key(*known, shortfall, |it| it.rate)
            };
            let partners = comparison.low_readings(link).into_iter();
            let partners = partners.map(|reading| (reading.partner, link.1.opposite()));
            self.partners.entry(link).or_default().extend(partners);
        }
        // A link that was slow only with links at fault is fine itself.
        let is_at_fault = |link: &Link| self.found.get(link).is_some_and(|known| known.is_own);
        let explained = (self.partners.extract_if(.., |link, partners| {
            !is_at_fault(link) && partners.iter().all(is_at_fault)
        }))
        .collect_vec();
        for (link, _) in explained {
            self.found.remove(&link);
        }
    }

    pub fn of(&self, place: usize) -> [Option<&Shortfall>; 2] {
        Side::BOTH.map(|side| self.found.get(&(place, side)))
    }

    /// The places of the hosts or groups that have any.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.found.keys().map(|&(place, _)| place).dedup()
    }
}
