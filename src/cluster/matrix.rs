//! The cells of one rail. Only pairs that were tried take room.

use serde::{Deserialize, Serialize};

use super::cell::{Cell, Gap, GapId};
use crate::inventory::HostId;
use crate::units::Moment;
use crate::wire::probe::Failure;

/// An ordered pair of hosts: `from` sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pair {
    pub from: HostId,
    pub to: HostId,
}

impl Pair {
    pub fn new(from: HostId, to: HostId) -> Self {
        Self { from, to }
    }

    pub fn reversed(self) -> Self {
        Self::new(self.to, self.from)
    }

    pub fn hosts(self) -> [HostId; 2] {
        [self.from, self.to]
    }
}

/// Hosts word their own errors, so the table of them needs a bound.
const MAX_GAPS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Matrix {
    /// By sender, each sorted by receiver.
    rows: Vec<Vec<(HostId, Cell)>>,
    gaps: Vec<Gap>,
}

impl Matrix {
    pub fn get(&self, pair: Pair) -> Option<&Cell> {
        let row = self.row(pair.from);
        Some(&row[find(row, pair.to).ok()?].1)
    }

    /// What a host has sent to others, by receiver.
    pub fn row(&self, from: HostId) -> &[(HostId, Cell)] {
        self.rows.get(from.index()).map_or(&[], Vec::as_slice)
    }

    /// By sender, then by receiver.
    pub fn iter(&self) -> impl Iterator<Item = (Pair, &Cell)> {
        let rows = HostId::all(self.rows.len()).zip(&self.rows);
        rows.flat_map(|(from, row)| {
            row.iter()
                .map(move |(to, cell)| (Pair::new(from, *to), cell))
        })
    }

    pub fn gap(&self, id: GapId) -> &Gap {
        &self.gaps[usize::from(id.index)]
    }

    /// Some cell has, or once had, this gap.
    pub fn has_seen(&self, gap: &Gap) -> bool {
        self.gaps.contains(gap)
    }

    /// Why a cell lacks one of its figures.
    pub fn gap_of(&self, cell: &Cell) -> Option<&Gap> {
        let id = cell.latency.missing().or(cell.bandwidth.missing())?;
        Some(self.gap(id))
    }

    pub(super) fn entry(&mut self, pair: Pair) -> &mut Cell {
        if self.rows.len() <= pair.from.index() {
            self.rows.resize_with(pair.from.index() + 1, Vec::new);
        }
        let row = &mut self.rows[pair.from.index()];
        let place = find(row, pair.to).unwrap_or_else(|place| {
            // Doubling would leave up to half of the head's memory unused.
            if row.len() == row.capacity() {
                row.reserve_exact(8);
            }
            row.insert(place, (pair.to, Cell::default()));
            place
        });
        &mut row[place].1
    }

    pub(super) fn note_gap(&mut self, gap: &Gap, at: Moment) -> GapId {
        let overflow;
        let mut gap = gap;
        if self.gaps.len() >= MAX_GAPS && !self.gaps.contains(gap) {
            overflow = Gap::Probe(Failure::Error("the probe failed".into()));
            gap = &overflow;
        }
        let index = self.gaps.iter().position(|known| known == gap);
        let index = index.unwrap_or_else(|| {
            self.gaps.push(gap.clone());
            self.gaps.len() - 1
        });
        GapId {
            index: index as u16,
            at: at.into(),
        }
    }
}

/// Gives what a binary search would, but waits less for memory, which is what a large cluster costs.
fn find(row: &[(HostId, Cell)], receiver: HostId) -> Result<usize, usize> {
    /// Reading this many cells in one pass is quicker than jumping among them.
    const FEW: usize = 32;
    let is_before = |(to, _): &(HostId, Cell)| *to < receiver;
    let place = if row.len() <= FEW {
        row.iter().filter(|entry| is_before(entry)).count()
    } else {
        // A receiver stands at its own number, less those that are missing before it.
        let missing = row[row.len() - 1].0.index() + 1 - row.len();
        let end = row.len().min(receiver.index());
        let start = end.min(receiver.index().saturating_sub(missing));
        start + row[start..end].partition_point(is_before)
    };
    match row.get(place) {
        Some((to, _)) if *to == receiver => Ok(place),
        _ => Err(place),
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
            let row = Vec::from_iter(receivers.iter().map(|&to| (to, Cell::default())));
            for receiver in HostId::all(110) {
                assert_eq!(find(&row, receiver), receivers.binary_search(&receiver));
            }
        }
    }
}
