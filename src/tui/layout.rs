//! Where everything goes. It depends on sizes alone, so nothing jumps when a finding comes.

use ratatui::layout::{Constraint, Layout, Margin, Position, Rect, Size};

use super::axis::Fit;
use super::state::{Panel, State};

pub const SMALLEST: Size = Size::new(32, 9);
/// From this width on, all three panels show.
const ALL_PANELS: u16 = 80;
const LEAST_POWER_WIDTH: u16 = 24;
const LEGEND_WIDTH: u16 = 20;
const TALLEST_TILE: u16 = 7;

/// The header, the view and the help line.
pub fn frame(area: Rect) -> [Rect; 3] {
    let line = Constraint::Length(1);
    Layout::vertical([line, Constraint::Fill(1), line]).areas(area)
}

/// The room of one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub width: u16,
    pub height: TileHeight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TileHeight {
    Half,
    Lines(u16),
}

/// The main view. Its panels share their *bands*: the lines that go with one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapLayout {
    pub rows: Fit,
    pub columns: Fit,
    pub tile: Tile,
    pub panels: Vec<PanelArea>,
    /// The hosts' names, inside the first panel.
    pub names: Rect,
    /// Whether a line of receivers' numbers stands above the bands.
    pub ruler: bool,
    pub cursor_line: Rect,
    pub notices: Rect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PanelArea {
    pub panel: Panel,
    pub frame: Rect,
    /// The bands, without the names.
    pub body: Rect,
}

impl MapLayout {
    pub fn new(area: Rect, state: &State, longest_name: u16, half_blocks: bool) -> Self {
        let shown: &[Panel] = if state.full_screen || area.width < ALL_PANELS {
            std::slice::from_ref(&state.focus)
        } else {
            &Panel::ALL
        };
        // A name has a mark before it and a space after it.
        let gutter = (longest_name + 2).min(area.width / 4);
        let map_room = match shown {
            [_] => area.width.saturating_sub(gutter + 2),
            _ => (area.width - gutter - 4 - LEAST_POWER_WIDTH.max(area.width / 5)) / 2,
        };
        let [senders, receivers] =
            [&state.rows, &state.columns].map(|axis| state.visible_hosts(axis));
        let (lines, ruler) = lines_for(senders, area.height);

        let rows = Fit::new(senders, usize::from(lines) << u8::from(half_blocks));
        let columns = Fit::new(receivers, map_room.into());
        let tile = Tile::new(
            map_room / columns.blocks.max(1) as u16,
            lines / rows.blocks.max(1) as u16,
        );
        let used = match tile.height {
            TileHeight::Half => rows.blocks.div_ceil(2) as u16,
            TileHeight::Lines(height) => rows.blocks as u16 * height,
        };
        let [strip, cursor_line, notices] = Layout::vertical([
            Constraint::Length(used.max(lines.min(4)) + u16::from(ruler) + 2),
            Constraint::Length(1),
            Constraint::Fill(1),
        ])
        .areas(area);

        let tiles_width = columns.blocks as u16 * tile.width;
        let map_width = (tiles_width + 2).max(LEGEND_WIDTH).min(map_room) + 2;
        let widths = [gutter + map_width, map_width]
            .into_iter()
            .map(Constraint::Length);
        let widths = widths.take(shown.len() - 1).chain([Constraint::Fill(1)]);
        let frames = Layout::horizontal(widths).split(strip);
        let bands = |frame: Rect| {
            let inner = frame.inner(Margin::new(1, 1));
            let above = Constraint::Length(ruler.into());
            Layout::vertical([above, Constraint::Fill(1)]).areas::<2>(inner)[1]
        };
        let [names, first_body] =
            Layout::horizontal([Constraint::Length(gutter), Constraint::Fill(1)])
                .areas(bands(frames[0]));
        let place = |(&panel, &frame): (&Panel, &Rect)| {
            let room = if frame == frames[0] {
                first_body
            } else {
                bands(frame)
            };
            let body = match panel {
                Panel::Power => room,
                Panel::Map(_) if shown.len() == 1 => Rect {
                    width: tiles_width,
                    ..room
                },
                Panel::Map(_) => room.centered_horizontally(Constraint::Length(tiles_width)),
            };
            PanelArea { panel, frame, body }
        };
        Self {
            rows,
            columns,
            tile,
            panels: shown.iter().zip(frames.iter()).map(place).collect(),
            names,
            ruler,
            cursor_line,
            notices,
        }
    }

    /// Each band's first row of blocks and its lines within `body`.
    pub fn bands(&self, body: Rect) -> impl Iterator<Item = (usize, Rect)> + use<> {
        let height = self.tile.lines();
        let rows = (0..self.rows.blocks).step_by(self.tile.per_band());
        let tops = (body.top()..body.bottom()).step_by(height.into());
        rows.zip(tops.map(move |y| Rect { y, height, ..body }.intersection(body)))
    }

    /// The panel, the row of blocks and, on a heatmap, the column under the mouse.
    pub fn hit(&self, point: Position) -> Option<(Panel, usize, Option<usize>)> {
        let placed = self
            .panels
            .iter()
            .find(|placed| placed.frame.contains(point))?;
        let mut bands = self.bands(placed.body);
        let (row, band) = bands.find(|(_, band)| (band.top()..band.bottom()).contains(&point.y))?;
        let on_tile = placed.panel != Panel::Power && band.contains(point);
        let column = on_tile.then(|| usize::from((point.x - band.x) / self.tile.width));
        Some((placed.panel, row, column))
    }
}

/// The lines for the bands, and whether there is one more for the ruler.
fn lines_for(senders: usize, height: u16) -> (u16, bool) {
    // Two borders and the cursor line take a line each.
    let beside = |notices: u16| height.saturating_sub(3 + notices).max(1);
    let notices = (height / 7).max(1);
    let (usual, most) = (beside(notices), beside(notices.min(3)));
    match u16::try_from(senders) {
        Ok(senders) if senders < usual => (usual - 1, true),
        // The notices give way if that gets each host a line of its own.
        Ok(senders) if senders <= most => (senders, senders < most),
        _ if usual > 24 => (usual - 1, true),
        _ => (usual, false),
    }
}

impl Tile {
    /// The largest within the room that is about square, or just wide enough for a figure.
    fn new(width: u16, lines: u16) -> Self {
        let width = width.max(1);
        match lines.min(width.div_ceil(2)).min(TALLEST_TILE) {
            0 => Self {
                width: width.min(2),
                height: TileHeight::Half,
            },
            lines => Self {
                width: width.min((2 * lines + 2).max(6)),
                height: TileHeight::Lines(lines),
            },
        }
    }

    /// The rows of blocks in a band.
    pub fn per_band(self) -> usize {
        if self.height == TileHeight::Half {
            2
        } else {
            1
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
        self.width - u16::from(self.width >= 3)
    }
}
