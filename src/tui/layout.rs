//! Where everything goes. It depends on sizes alone, so nothing jumps when a finding comes.

use ratatui::layout::{Constraint, Layout, Margin, Position, Rect, Size};

use super::axis::Axis;
use super::names::Names;
use super::state::{Panel, State};
use crate::model::HostId;

pub const SMALLEST: Size = Size::new(32, 9);
/// From this width on, all three panels show.
const ALL_PANELS: u16 = 80;
/// From this width on, the names of leaves or racks stand before those of the hosts.
const GROUP_NAMES: u16 = 120;
const LONGEST_GROUP_NAME: u16 = 12;
const LEAST_POWER_WIDTH: u16 = 24;
const LEGEND_WIDTH: u16 = 20;
const TALLEST_TILE: u16 = 7;
/// From this height on, the maps leave room for the graphs.
const GRAPHS_HEIGHT: u16 = 36;
/// The least that the graphs and the notices take together, and the most that the notices take.
const GRAPHS_AND_NOTICES: u16 = 13;
const TALLEST_NOTICES: u16 = 12;

/// The header, the headline of a wall screen, the view and the help line.
pub fn frame(area: Rect, headline: u16) -> [Rect; 4] {
    let [line, headline] = [1, headline].map(Constraint::Length);
    Layout::vertical([line, headline, Constraint::Fill(1), line]).areas(area)
}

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
    top: u16,
}

/// The main view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapLayout {
    pub tile: Tile,
    bands: Vec<Band>,
    /// By column of blocks, from the left of a heatmap's body.
    pub lefts: Vec<u16>,
    /// A free line parts the groups.
    pub has_row_gaps: bool,
    pub panels: Vec<PanelArea>,
    /// The groups' and the hosts' names, inside the first panel.
    pub group_names: Rect,
    pub names: Rect,
    /// The lines of labels above the bands: the receivers', and above those their groups'.
    pub rulers: u16,
    pub cursor_line: Rect,
    pub notices: Rect,
    pub graphs: Rect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PanelArea {
    pub panel: Panel,
    pub frame: Rect,
    /// The bands, without the names.
    pub body: Rect,
}

impl MapLayout {
    /// Also cuts the axes of `state` to fit.
    pub fn new(area: Rect, state: &mut State, names: &Names, half_blocks: bool) -> Self {
        let (mut lines, mut rulers) = lines_for(state.most_rows(), area.height);
        state.fit_rows(usize::from(lines) << u8::from(half_blocks));
        let gutters = gutters(state, names, area.width);
        let gutter = gutters[0] + gutters[1];
        let is_alone = state.full_screen || area.width < ALL_PANELS;
        let map_room = match is_alone {
            true => area.width.saturating_sub(gutter + 2),
            false => (area.width - gutter - 4 - LEAST_POWER_WIDTH.max(area.width / 6)) / 2,
        };
        state.fit_columns(map_room.into());

        let (rows, columns) = (&state.rows, &state.columns);
        let [row_count, column_count] = [rows, columns].map(|it| it.window().fit.blocks as u16);
        // Scrolling would change the number of borders, and with it the size of the tiles.
        let borders = |axis| if state.zoom > 0 { 0 } else { borders(axis) };
        let column_gaps = Some(borders(columns)).filter(|gaps| column_count + gaps <= map_room);
        let row_gaps = Some(borders(rows)).filter(|gaps| match row_count <= lines {
            true => row_count + gaps <= lines,
            false => row_count.div_ceil(2) + 2 * gaps <= lines,
        });
        let [column_gaps, row_gaps] = [column_gaps, row_gaps].map(|gaps| gaps.unwrap_or(0));
        if rulers > 0
            && columns.has_borders()
            && !columns.is_folded()
            && row_count + row_gaps < lines
        {
            (lines, rulers) = (lines - 1, 2);
        }
        let tile = Tile::new(
            (map_room - column_gaps) / column_count.max(1),
            (lines - row_gaps) / row_count.max(1),
            columns.is_folded(),
        );
        let bands = bands(rows, tile, row_gaps > 0);
        let lefts = lefts(columns, tile, column_gaps > 0);

        let used = bands.last().map_or(0, |band| band.top + tile.lines());
        let [strip, cursor_line, below] = Layout::vertical([
            Constraint::Length(used.max(lines.min(4)) + rulers + 2),
            Constraint::Length(1),
            Constraint::Fill(1),
        ])
        .areas(area);
        let [notices, graphs] = notices_and_graphs(below);

        let shown = match is_alone {
            true => std::slice::from_ref(&state.focus),
            false => &Panel::ALL,
        };
        let tiles_width = lefts.last().map_or(0, |left| left + tile.width);
        let map_width = (tiles_width + 2).max(LEGEND_WIDTH).min(map_room) + 2;
        let widths = [gutter + map_width, map_width].map(Constraint::Length);
        let widths = widths.into_iter().take(shown.len() - 1);
        let frames = Layout::horizontal(widths.chain([Constraint::Fill(1)])).split(strip);
        let under_rulers = |frame: Rect| {
            let parts = [Constraint::Length(rulers), Constraint::Fill(1)];
            Layout::vertical(parts).areas::<2>(frame.inner(Margin::new(1, 1)))[1]
        };
        let [left, right] = gutters.map(Constraint::Length);
        let [group_names, names, first_body] =
            Layout::horizontal([left, right, Constraint::Fill(1)]).areas(under_rulers(frames[0]));
        let place = |(&panel, &frame): (&Panel, &Rect)| {
            let room = match frame == frames[0] {
                true => first_body,
                false => under_rulers(frame),
            };
            let body = match panel {
                Panel::Power => room,
                Panel::Map(_) if is_alone => Rect {
                    width: tiles_width,
                    ..room
                },
                Panel::Map(_) => room.centered_horizontally(Constraint::Length(tiles_width)),
            };
            PanelArea { panel, frame, body }
        };
        Self {
            tile,
            bands,
            lefts,
            has_row_gaps: row_gaps > 0,
            panels: shown.iter().zip(frames.iter()).map(place).collect(),
            group_names,
            names,
            rulers,
            cursor_line,
            notices,
            graphs,
        }
    }

    /// Each band, and its lines within `body`.
    pub fn bands(&self, body: Rect) -> impl Iterator<Item = (Band, Rect)> {
        let place = move |&band: &Band| {
            let (y, height) = (body.y + band.top, self.tile.lines());
            (band, Rect { y, height, ..body }.intersection(body))
        };
        let in_sight = (self.bands.iter()).take_while(move |band| band.top < body.height);
        in_sight.map(place)
    }

    /// The hosts and the lines of each group or, where no borders are drawn, of each band.
    pub fn groups<'a>(&self, rows: &'a Axis, body: Rect) -> Vec<(&'a [HostId], Rect)> {
        let bands = Vec::from_iter(self.bands(body));
        let is_one_group = |(above, _): &(Band, Rect), (below, _): &(Band, Rect)| {
            let mut borders = above.row + 1..=below.row;
            rows.has_borders() && !borders.any(|row| rows.has_border_before(row))
        };
        let group = |bands: &[(Band, Rect)]| {
            let [(first, top), (last, bottom)] = [bands[0], bands[bands.len() - 1]];
            let hosts = rows.blocks(first.row, last.row + last.rows - first.row);
            (hosts, top.union(bottom))
        };
        bands.chunk_by(is_one_group).map(group).collect()
    }

    /// The panel, the band and, on a heatmap, the column under the mouse.
    pub fn hit(&self, point: Position) -> Option<(Panel, Band, Option<usize>)> {
        let placed = self.panels.iter().find(|it| it.frame.contains(point))?;
        let mut bands = self.bands(placed.body);
        let (band, lines) = bands.find(|(_, it)| (it.top()..it.bottom()).contains(&point.y))?;
        let on_tile = placed.panel != Panel::Power && lines.contains(point);
        let column = on_tile.then(|| self.lefts.iter().rposition(|&it| lines.x + it <= point.x));
        Some((placed.panel, band, column.flatten()))
    }
}

/// The widths for the names of the rows' groups, and for those of the rows.
fn gutters(state: &State, names: &Names, width: u16) -> [u16; 2] {
    let groups = state
        .rows
        .group_names()
        .map(|name| names.sentence(name).len());
    let longest_group = || groups.max().unwrap_or(0).min(LONGEST_GROUP_NAME.into()) as u16;
    let (of_groups, of_rows) = match (state.rows.has_borders(), state.rows.is_by_group()) {
        (true, _) if width >= GROUP_NAMES => (longest_group() + 3, names.longest()),
        (true, _) => (1, names.longest()),
        (false, true) => (0, longest_group().max(names.longest())),
        (false, false) => (0, names.longest()),
    };
    // A row's name has a mark before it and a space after it.
    [of_groups, (of_rows + 2).min(width / 4)]
}

/// How many borders lie between the blocks on the screen.
fn borders(axis: &Axis) -> u16 {
    let blocks = 1..axis.window().fit.blocks;
    blocks.filter(|&it| axis.has_border_before(it)).count() as u16
}

fn bands(rows: &Axis, tile: Tile, has_gaps: bool) -> Vec<Band> {
    let count = rows.window().fit.blocks;
    let has_gap_before = |row| has_gaps && rows.has_border_before(row);
    let (mut bands, mut row, mut top) = (Vec::new(), 0, 0);
    while row < count {
        let is_pair =
            tile.height == TileHeight::Half && row + 1 < count && !has_gap_before(row + 1);
        let rows = 1 + usize::from(is_pair);
        bands.push(Band { row, rows, top });
        row += rows;
        top += tile.lines() + u16::from(has_gap_before(row));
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

/// The lines for the bands, and the one for a ruler if there is room.
fn lines_for(rows: usize, height: u16) -> (u16, u16) {
    // Two borders and the cursor line take a line each.
    let beside = |below: u16| height.saturating_sub(3 + below).max(1);
    let below = match height {
        GRAPHS_HEIGHT.. => (height / 4).max(GRAPHS_AND_NOTICES),
        _ => (height / 7).max(1),
    };
    let (usual, most) = (beside(below), beside(below.min(3)));
    match u16::try_from(rows) {
        Ok(rows) if rows < usual => (usual - 1, 1),
        // The graphs and notices give way if that gets each row a line of its own.
        Ok(rows) if rows <= most => (rows, (rows < most).into()),
        _ if usual > 20 => (usual - 1, 1),
        _ => (usual, 0),
    }
}

fn notices_and_graphs(area: Rect) -> [Rect; 2] {
    let notices = match area.height {
        ..GRAPHS_AND_NOTICES => area.height,
        height => height.div_ceil(2).min(TALLEST_NOTICES),
    };
    Layout::vertical([Constraint::Length(notices), Constraint::Fill(1)]).areas(area)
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
