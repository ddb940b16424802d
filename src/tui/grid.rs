//! The sparse matrix, folded into the blocks of a heatmap.
//!
//! A million cells take longer to read than a frame may, so each frame folds a few rows of blocks
//! and draws the rest from the frames before.

use super::axis::Window;
use super::state::{Panel, State, View};
use crate::model::grade::{Columns, Grader, Measure, WorstCell};
use crate::model::{Cluster, HostId, Metric, Pair, RailId};
use crate::units::Moment;

/// The cells that one frame reads for one heatmap, give or take a row of blocks.
const CELLS_PER_FRAME: usize = 48_000;
/// How many plain cells take as long as one that needs a look-up.
const LOOK_UP_COST: usize = 12;

/// Everything that decides which cells go into which block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct GridKey {
    measure: Measure,
    rail: Option<RailId>,
    arrangement: u64,
    rows: Window,
    columns: Window,
}

/// A grid for each of the two heatmaps.
#[derive(Clone, Debug, Default)]
pub struct Grids {
    latency: Grid,
    bandwidth: Grid,
}

impl Grids {
    pub fn advance(&mut self, cluster: &Cluster, now: Moment, state: &State) {
        self.latency
            .advance(cluster, now, state, state.measure_of(Metric::Latency));
        self.bandwidth
            .advance(cluster, now, state, state.measure_of(Metric::Bandwidth));
    }

    /// Whether every block has been folded at least once.
    pub fn are_complete(&self) -> bool {
        self.latency.is_complete() && self.bandwidth.is_complete()
    }

    pub fn of(&self, metric: Metric) -> &Grid {
        match metric {
            Metric::Latency => &self.latency,
            Metric::Bandwidth => &self.bandwidth,
        }
    }

    /// The worst cell of the block at the cursor, while a heatmap is in focus.
    pub fn at_cursor(&self, state: &State) -> Option<WorstCell> {
        let (Panel::Map(metric), View::Map) = (state.focus, state.home) else {
            return None;
        };
        (self.of(metric)).get(state.rows.cursor_block()?, state.columns.cursor_block()?)
    }

    /// What the cursor points at: in a block of pairs, the worst.
    pub fn target(&self, state: &State) -> Option<Target> {
        if state.home == View::Hosts {
            return state.table.rows.cursor().map(Target::Host);
        }
        let cursor = state.cursor()?;
        if (state.focus, state.home) == (Panel::Power, View::Map) {
            return Some(Target::Host(cursor.from));
        }
        let tried = (self.at_cursor(state)).and_then(|cell| Some((cell.rail?, cell.pair)));
        Some(match tried {
            Some((rail, pair)) => Target::Pair(rail, pair),
            None if cursor.from == cursor.to => Target::Host(cursor.from),
            None => Target::Pair(state.one_rail(), cursor),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The rail may not be laid yet.
    Pair(RailId, Pair),
    Host(HostId),
}

impl Target {
    pub fn sender(self) -> HostId {
        match self {
            Self::Pair(_, pair) => pair.from,
            Self::Host(host) => host,
        }
    }
}

/// The worst pair of each block.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    key: Option<GridKey>,
    /// Short of the window's rows until the first pass is through.
    rows: Vec<Vec<WorstCell>>,
    pass: Option<Pass>,
}

#[derive(Clone, Debug)]
struct Pass {
    grader: Grader,
    columns: Columns,
    next_row: usize,
}

impl Grid {
    /// Folds the next slice, or the first if the user has turned to something else.
    fn advance(&mut self, cluster: &Cluster, now: Moment, state: &State, measure: Measure) {
        let key = GridKey {
            measure,
            rail: state.rail,
            arrangement: state.arrangement,
            rows: state.rows.window(),
            columns: state.columns.window(),
        };
        if self.key != Some(key) {
            *self = Self::default();
            self.key = Some(key);
        }
        let mut pass = self.pass.take().unwrap_or_else(|| {
            let grader = Grader::new(cluster, now, measure, state.rail);
            let blocks = (0..key.columns.fit.blocks).map(|block| state.columns.blocks(block, 1));
            Pass {
                columns: grader.columns(blocks),
                grader,
                next_row: 0,
            }
        });
        let needs_look_up = measure == Measure::Asymmetry || measure.needs_baseline();
        let cost = if needs_look_up { LOOK_UP_COST } else { 1 };
        let mut spent = 0;
        while pass.next_row < key.rows.fit.blocks {
            if spent >= CELLS_PER_FRAME {
                self.pass = Some(pass);
                return;
            }
            let senders = state.rows.blocks(pass.next_row, 1);
            let (row, cells) = pass.grader.row_of_blocks(cluster, senders, &pass.columns);
            match self.rows.get_mut(pass.next_row) {
                Some(old) => *old = row,
                None => self.rows.push(row),
            }
            pass.next_row += 1;
            spent += cells * cost;
        }
    }

    fn is_complete(&self) -> bool {
        self.key
            .is_none_or(|key| self.rows.len() == key.rows.fit.blocks)
    }

    pub fn get(&self, row: usize, column: usize) -> Option<WorstCell> {
        self.rows.get(row)?.get(column).copied()
    }

    pub fn rows(&self) -> &[Vec<WorstCell>] {
        &self.rows
    }
}
