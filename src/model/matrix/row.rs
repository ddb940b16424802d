//! What one host has sent to others.

use smallvec::SmallVec;

use crate::model::{Cell, HostId};

/// The receivers of a check's first sweep fill one line of the processor's cache.
const FEW: usize = 16;

/// The receivers stand apart from their cells, so that finding a cell reads no other.
#[derive(Clone, Debug)]
pub struct Row {
    /// Sorted.
    receivers: SmallVec<[HostId; FEW]>,
    cells: Vec<Cell>,
}

impl Row {
    pub(super) const fn new() -> Self {
        Self {
            receivers: SmallVec::new_const(),
            cells: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    pub fn receivers(&self) -> &[HostId] {
        &self.receivers
    }

    /// Every `stride`th cell, from the place `first` on.
    pub fn sample(&self, first: usize, stride: usize) -> impl Iterator<Item = (HostId, &Cell)> {
        let receivers = self.receivers();
        let places = (first..self.len()).step_by(stride);
        places.map(|place| (receivers[place], &self.cells[place]))
    }

    /// By receiver.
    pub fn iter(&self) -> impl Iterator<Item = (HostId, &Cell)> + Clone {
        self.receivers.iter().copied().zip(&self.cells)
    }

    pub(super) fn get(&self, receiver: HostId) -> Option<&Cell> {
        Some(&self.cells[self.find(receiver).ok()?])
    }

    pub(super) fn entry(&mut self, receiver: HostId) -> &mut Cell {
        let place = self.find(receiver).unwrap_or_else(|place| {
            // Doubling would leave up to half of the head's memory unused.
            if self.cells.len() == self.cells.capacity() {
                self.receivers.reserve_exact(FEW);
                self.cells.reserve_exact(FEW);
            }
            self.receivers.insert(place, receiver);
            self.cells.insert(place, Cell::default());
            place
        });
        &mut self.cells[place]
    }

    /// Gives what a binary search would, in fewer steps if the row is nearly full.
    fn find(&self, receiver: HostId) -> Result<usize, usize> {
        let all = self.receivers();
        // A receiver stands at its own number, less those that are missing before it.
        let missing = all.last().map_or(0, |last| last.index() + 1 - all.len());
        let end = all.len().min(receiver.index());
        let start = end.min(receiver.index().saturating_sub(missing));
        let place = start + all[start..end].partition_point(|&to| to < receiver);
        match all.get(place) {
            Some(&to) if to == receiver => Ok(place),
            _ => Err(place),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_agrees_with_a_binary_search_on_rows_from_empty_to_full() {
        let mut rng = fastrand::Rng::with_seed(1);
        for percent in 0..=100 {
            let receivers = Vec::from_iter(HostId::all(100).filter(|_| rng.u8(..100) < percent));
            let mut arrivals = receivers.clone();
            rng.shuffle(&mut arrivals);
            let mut row = Row::new();
            for receiver in arrivals {
                row.entry(receiver);
            }
            for receiver in HostId::all(110) {
                assert_eq!(row.find(receiver), receivers.binary_search(&receiver));
            }
        }
    }
}
