//! The size of a heatmap's tiles, and their places, with gaps between leaves or racks.

use ratatui::layout::Size;

use super::axis::Axis;
use super::state::State;

const TALLEST_TILE: u16 = 7;

/// The room of one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub width: u16,
    pub height: TileHeight,
    /// The tiles of a group touch, so that the group reads as one area.
    pub is_seamless: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TileHeight {
    Half,
    Lines(u16),
}

/// The lines that go with one name, in all panels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    /// The first row of blocks, and how many there are: two if each is half a line.
    pub row: usize,
    pub rows: usize,
    /// From the top of a panel's body.
    pub top: u16,
}

/// How the rows' groups are kept apart. The roomiest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowBorders {
    FreeLine,
    /// Each group starts a band.
    NewBand,
    /// A band may hold rows of two groups.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tiling {
    pub tile: Tile,
    pub bands: Vec<Band>,
    pub row_borders: RowBorders,
    /// By column of blocks, from the left of a heatmap's body.
    pub lefts: Vec<u16>,
}

impl Tiling {
    /// The axes of `state` must have been cut to fit the `room`.
    pub fn new(state: &State, room: Size) -> Self {
        let (rows, columns) = (&state.rows, &state.columns);
        // Scrolling would change the number of borders, and with it the size of the tiles.
        let gaps = |axis: &Axis, room: u16| {
            let blocks = axis.window().fit.blocks;
            let borders = (1..blocks).filter(|&it| axis.has_border_before(it)).count();
            let fit = state.zoom == 0 && blocks + borders <= room.into();
            let gaps = if fit { borders as u16 } else { 0 };
            (gaps > 0, (room - gaps) / blocks.max(1) as u16)
        };
        let (has_column_gaps, width) = gaps(columns, room.width);
        let (_, lines) = gaps(rows, room.height);
        let tile = Tile::new(width, lines, columns.is_folded());

        let choices = match (rows.has_borders(), state.zoom) {
            (false, _) => &[][..],
            (true, 0) => &[RowBorders::FreeLine, RowBorders::NewBand],
            (true, _) => &[RowBorders::NewBand],
        };
        let fits = |&choice: &RowBorders| height(&bands(rows, tile, choice), tile) <= room.height;
        let row_borders = choices
            .iter()
            .copied()
            .find(fits)
            .unwrap_or(RowBorders::None);
        Self {
            tile,
            bands: bands(rows, tile, row_borders),
            row_borders,
            lefts: lefts(columns, tile, has_column_gaps),
        }
    }

    pub fn size(&self) -> Size {
        let width = self.lefts.last().map_or(0, |left| left + self.tile.width);
        Size::new(width, height(&self.bands, self.tile))
    }
}

fn height(bands: &[Band], tile: Tile) -> u16 {
    bands.last().map_or(0, |band| band.top + tile.lines())
}

fn bands(rows: &Axis, tile: Tile, borders: RowBorders) -> Vec<Band> {
    let count = rows.window().fit.blocks;
    let starts_group = |row| borders != RowBorders::None && rows.has_border_before(row);
    let (mut bands, mut row, mut top) = (Vec::new(), 0, 0);
    while row < count {
        let is_pair = tile.height == TileHeight::Half && row + 1 < count && !starts_group(row + 1);
        let rows = 1 + usize::from(is_pair);
        bands.push(Band { row, rows, top });
        row += rows;
        top += tile.lines() + u16::from(borders == RowBorders::FreeLine && starts_group(row));
    }
    bands
}

fn lefts(columns: &Axis, tile: Tile, has_gaps: bool) -> Vec<u16> {
    let step = |next: &mut u16, column| {
        let left = *next + u16::from(has_gaps && column > 0 && columns.has_border_before(column));
        *next = left + tile.width;
        Some(left)
    };
    (0..columns.window().fit.blocks).scan(0, step).collect()
}

impl Tile {
    /// The narrowest that has room for a figure between its margins.
    pub const FIGURE_WIDTH: u16 = 5;

    /// The largest within the room that is about square, or just wide enough for a figure.
    fn new(width: u16, lines: u16, is_folded: bool) -> Self {
        let width = width.max(1);
        let (width, height) = match lines.min(width.div_ceil(2)).min(TALLEST_TILE) {
            0 => (width.min(2), TileHeight::Half),
            lines => (width.min((2 * lines + 2).max(7)), TileHeight::Lines(lines)),
        };
        Self {
            width,
            height,
            is_seamless: is_folded && width < Self::FIGURE_WIDTH,
        }
    }

    pub fn lines(self) -> u16 {
        match self.height {
            TileHeight::Half => 1,
            TileHeight::Lines(lines) => lines,
        }
    }

    /// The width without the gap to the next tile, which small ones can't spare.
    pub fn face(self) -> u16 {
        self.width - u16::from(self.width >= 3 && !self.is_seamless)
    }
}
