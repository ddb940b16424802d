//! The cells of one rail. Only pairs that were tried take room.

mod row;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use self::row::Row;
use super::HostId;
use super::cell::{Cell, Gap, GapId, Metric};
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

/// One end of a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Sending,
    Receiving,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Sending, Self::Receiving];

    pub fn opposite(self) -> Self {
        match self {
            Self::Sending => Self::Receiving,
            Self::Receiving => Self::Sending,
        }
    }

    pub fn pair(self, own: HostId, peer: HostId) -> Pair {
        match self {
            Self::Sending => Pair::new(own, peer),
            Self::Receiving => Pair::new(peer, own),
        }
    }

    /// The pair's sender and its receiver.
    pub fn ends(pair: Pair) -> [(HostId, Self); 2] {
        Self::BOTH.map(|side| (side.split(pair).0, side))
    }

    /// The host on this side, and its peer.
    pub fn split(self, pair: Pair) -> (HostId, HostId) {
        match self {
            Self::Sending => (pair.from, pair.to),
            Self::Receiving => (pair.to, pair.from),
        }
    }
}

/// Hosts word their own errors, so the table of them needs a bound.
const MAX_GAPS: usize = 1024;
/// Enough that two bad peers don't move a host's median.
const LATEST_PEERS: usize = 5;

/// By metric and side, oldest first.
type LatestPeers = [[SmallVec<[HostId; LATEST_PEERS]>; 2]; 2];

#[derive(Clone, Debug, Default)]
pub struct Matrix {
    /// By sender.
    rows: Vec<Row>,
    gaps: Vec<Gap>,
    /// By host.
    latest_peers: Vec<LatestPeers>,
}

impl Matrix {
    pub fn get(&self, pair: Pair) -> Option<&Cell> {
        self.row(pair.from).get(pair.to)
    }

    pub fn row(&self, from: HostId) -> &Row {
        static EMPTY: Row = Row::new();
        self.rows.get(from.index()).unwrap_or(&EMPTY)
    }

    /// By sender, then by receiver.
    pub fn iter(&self) -> impl Iterator<Item = (Pair, &Cell)> {
        let rows = HostId::all(self.rows.len()).zip(&self.rows);
        rows.flat_map(|(from, row)| {
            row.iter()
                .map(move |(to, cell)| (Pair::new(from, to), cell))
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
            self.rows.resize_with(pair.from.index() + 1, Row::new);
        }
        self.rows[pair.from.index()].entry(pair.to)
    }

    /// The host's pairs that were measured last.
    pub fn latest(&self, host: HostId, metric: Metric, side: Side) -> impl Iterator<Item = Pair> {
        let own = self.latest_peers.get(host.index()).into_iter();
        let peers = own.flat_map(move |peers| &peers[metric as usize][side as usize]);
        peers.map(move |&peer| side.pair(host, peer))
    }

    /// The cell for a new reading, which counts among both hosts' latest.
    pub(super) fn entry_to_measure(&mut self, pair: Pair, metric: Metric) -> &mut Cell {
        for side in Side::BOTH {
            let (host, peer) = side.split(pair);
            if self.latest_peers.len() <= host.index() {
                (self.latest_peers).resize_with(host.index() + 1, Default::default);
            }
            let peers = &mut self.latest_peers[host.index()][metric as usize][side as usize];
            peers.retain(|known| *known != peer);
            if peers.len() == LATEST_PEERS {
                peers.remove(0);
            }
            peers.push(peer);
        }
        self.entry(pair)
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
