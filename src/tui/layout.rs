//! Where everything goes. It depends on sizes alone, so nothing jumps when a finding comes.

use ratatui::layout::{Constraint, Layout, Margin, Position, Rect, Size};

use super::axis::Axis;
use super::names::Names;
use super::state::{Panel, State};
use super::tiling::{Band, RowBorders, Tiling};
use crate::model::HostId;

pub const SMALLEST: Size = Size::new(32, 9);
/// From this width on, all three panels show.
const ALL_PANELS: u16 = 80;
/// From this width on, the names of leaves or racks stand before those of the hosts.
const GROUP_NAMES: u16 = 120;
const LONGEST_GROUP_NAME: u16 = 12;
const LEAST_POWER_WIDTH: u16 = 24;
const LEGEND_WIDTH: u16 = 20;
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

/// The main view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapLayout {
    pub tiling: Tiling,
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
        let (lines, mut rulers) = lines_for(state.most_rows(), area.height);
        state.fit_rows(usize::from(lines) << u8::from(half_blocks));
        let gutters @ [of_groups, of_hosts] = gutters(state, names, area.width);
        let gutter = of_groups + of_hosts;
        let is_alone = state.full_screen || area.width < ALL_PANELS;
        let map_room = match is_alone {
            true => area.width.saturating_sub(gutter + 2),
            false => (area.width - gutter - 4 - LEAST_POWER_WIDTH.max(area.width / 6)) / 2,
        };
        state.fit_columns(map_room.into());
        let tiling = Tiling::new(state, Size::new(map_room, lines));
        let tiles = tiling.size();
        let columns = &state.columns;
        if rulers > 0 && columns.has_borders() && !columns.is_folded() && tiles.height < lines {
            rulers += 1;
        }

        let [strip, cursor_line, below] = Layout::vertical([
            Constraint::Length(tiles.height.max(lines.min(4)) + rulers + 2),
            Constraint::Length(1),
            Constraint::Fill(1),
        ])
        .areas(area);
        let [notices, graphs] = notices_and_graphs(below);
        let shown = match is_alone {
            true => std::slice::from_ref(&state.focus),
            false => &Panel::ALL,
        };
        let map_width = (tiles.width + 2).max(LEGEND_WIDTH).min(map_room) + 2;
        let widths = [gutter + map_width, map_width].map(Constraint::Length);
        let widths = widths.into_iter().take(shown.len() - 1);
        let frames = Layout::horizontal(widths.chain([Constraint::Fill(1)])).split(strip);
        let [group_names, names, _] = inside(frames[0], rulers, gutters);
        let place = |(&panel, &frame): (&Panel, &Rect)| {
            let [.., room] = inside(
                frame,
                rulers,
                if frame == frames[0] { gutters } else { [0; 2] },
            );
            let width = tiles.width;
            let body = match panel {
                Panel::Power => room,
                Panel::Map(_) if is_alone => Rect { width, ..room },
                Panel::Map(_) => room.centered_horizontally(Constraint::Length(width)),
            };
            PanelArea { panel, frame, body }
        };
        Self {
            tiling,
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
            let (y, height) = (body.y + band.top, self.tiling.tile.lines());
            (band, Rect { y, height, ..body }.intersection(body))
        };
        let in_sight = (self.tiling.bands.iter()).take_while(move |band| band.top < body.height);
        in_sight.map(place)
    }

    /// The hosts and the lines of each group or, where no borders are drawn, of each band.
    pub fn groups<'a>(&self, rows: &'a Axis, body: Rect) -> Vec<(&'a [HostId], Rect)> {
        let bands = Vec::from_iter(self.bands(body));
        let is_one_group = |_: &_, (below, _): &(Band, Rect)| {
            self.tiling.row_borders != RowBorders::None && !rows.has_border_before(below.row)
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
        let column = on_tile.then(|| {
            self.tiling
                .lefts
                .iter()
                .rposition(|&it| lines.x + it <= point.x)
        });
        Some((placed.panel, band, column.flatten()))
    }
}

/// What a panel has under its rulers: the two gutters, and the rest.
fn inside(frame: Rect, rulers: u16, gutters: [u16; 2]) -> [Rect; 3] {
    let parts = [Constraint::Length(rulers), Constraint::Fill(1)];
    let [_, under] = Layout::vertical(parts).areas(frame.inner(Margin::new(1, 1)));
    let [left, right] = gutters.map(Constraint::Length);
    Layout::horizontal([left, right, Constraint::Fill(1)]).areas(under)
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

pub fn notices_and_graphs(area: Rect) -> [Rect; 2] {
    let notices = match area.height {
        ..GRAPHS_AND_NOTICES => area.height,
        height => height.div_ceil(2).min(TALLEST_NOTICES),
    };
    Layout::vertical([Constraint::Length(notices), Constraint::Fill(1)]).areas(area)
}
