//! One block of a heatmap, in whatever room it has.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Style};

use crate::model::grade::{Grade, State};
use crate::tui::theme::{Heat, Theme};
use crate::tui::tiling::Tile;

const CURSOR: char = '◆';

/// How a block looks.
#[derive(Clone, Copy)]
pub struct Look {
    pub grade: Grade,
    /// Of a figure, or of the finding that affects the block.
    pub heat: Option<Heat>,
    pub is_pointed_at: bool,
}

impl Look {
    /// The colours of its text and of its face, if it is filled.
    fn colors(self, theme: &Theme) -> Option<(Color, Color)> {
        match (self.heat, self.grade) {
            (Some(heat), _) => Some((theme.ink(heat), theme.color(heat))),
            // Such a tile has a figure, though one with no place on the scale.
            (None, Grade::State(state @ (State::CpuBound | State::Stale))) => {
                Some((theme.state_color(state), theme.border))
            }
            (None, Grade::State(state)) if is_filled(self.grade) => {
                Some((theme.ink(Heat::FINDING), theme.state_color(state)))
            }
            (None, _) => None,
        }
    }
}

/// Paints a grade into one character.
pub fn paint(theme: &Theme, grade: Grade, cell: &mut Cell) {
    match grade {
        Grade::Figure(severity) => {
            // A gap at the top parts the rows, so that the eye can follow one across the panels.
            let glyph = if theme.is_solid() {
                '▇'
            } else {
                grade.symbol()
            };
            cell.set_char(glyph).set_fg(theme.color(Heat::of(severity)));
        }
        Grade::State(state) => {
            cell.set_char(state.symbol())
                .set_style(style_of(theme, state));
        }
    }
}

/// Whether a grade colours its whole tile. A host that is down would fill a row and a column.
pub fn is_filled(grade: Grade) -> bool {
    match grade {
        Grade::Figure(_) => true,
        Grade::State(state) => state.is_fault() && state != State::HostDown,
    }
}

fn style_of(theme: &Theme, state: State) -> Style {
    let color = theme.state_color(state);
    if is_filled(Grade::State(state)) {
        theme.badge(color)
    } else {
        Style::new().fg(color)
    }
}

/// A block with one line or more to itself.
pub struct WholeTile {
    pub look: Look,
    pub tile: Tile,
    /// A thin gap at the top parts it from the tile above.
    pub has_top_gap: bool,
    /// At most two columns narrower than the tile.
    pub figure: Option<String>,
}

impl WholeTile {
    pub fn draw(self, theme: &Theme, area: Rect, buffer: &mut Buffer) {
        let Look { grade, .. } = self.look;
        let solid = self.look.colors(theme).filter(|_| theme.is_solid());
        let has_margins = solid.is_some() && self.tile.width >= Tile::FIGURE_WIDTH;
        let width = if has_margins {
            self.tile.width
        } else {
            self.tile.face()
        };
        let face = Rect { width, ..area }.intersection(area);
        if face.is_empty() {
            return;
        }
        for position in face.positions() {
            let cell = &mut buffer[position];
            match (solid, grade) {
                (Some((_, color)), _) => {
                    let glyph = self.glyph_at(position, face, has_margins);
                    cell.set_char(glyph).set_fg(color);
                    if glyph == '█' {
                        cell.set_bg(color);
                    }
                }
                (None, Grade::Figure(_)) => paint(theme, grade, cell),
                (None, Grade::State(state)) if is_filled(grade) => {
                    cell.set_style(style_of(theme, state));
                }
                (None, Grade::State(_)) => {}
            }
        }

        let middle = Position::new(face.x + (face.width - 1) / 2, face.y + face.height / 2);
        let on_tile = match solid {
            Some((ink, color)) => Style::new().fg(ink).bg(color),
            None => Style::new().fg(theme.text),
        };
        let mut write = |text: &str, style| {
            let width = match has_margins {
                true => face.width.saturating_sub(2).into(),
                false => text.chars().count(),
            };
            let x = face.x + face.width.saturating_sub(width as u16) / 2;
            buffer.set_stringn(x, middle.y, format!("{text:^width$}"), width, style);
        };
        match (self.figure, self.look.is_pointed_at, grade) {
            (Some(figure), true, _) => write(&figure, theme.badge(theme.text)),
            (Some(figure), false, _) => write(&figure, on_tile),
            (None, true, _) => write(&CURSOR.to_string(), on_tile.bold()),
            // A symbol would fill the thin gap that is a group's border.
            (None, false, Grade::State(State::Affected))
                if solid.is_some()
                    && self.tile.is_seamless
                    && self.has_top_gap
                    && face.height == 1 => {}
            (None, false, Grade::State(state)) if solid.is_some() => {
                write(&state.symbol().to_string(), on_tile)
            }
            (None, false, Grade::State(_)) => paint(theme, grade, &mut buffer[middle]),
            (None, false, Grade::Figure(_)) => {}
        }
    }

    /// Half a column at each side keeps a figure off the edge, and parts the tile from the next.
    fn glyph_at(&self, position: Position, face: Rect, has_margins: bool) -> char {
        let [left, inner, right] = match face.height {
            _ if position.y > face.y || !self.has_top_gap => ['▐', '█', '▌'],
            1 if has_margins => ['▐', '█', '▌'],
            1 if self.tile.is_seamless => ['▆'; 3],
            1 => ['▇'; 3],
            _ => ['▗', '▄', '▖'],
        };
        match position.x {
            x if has_margins && x == face.x => left,
            x if has_margins && x + 1 == face.right() => right,
            _ => inner,
        }
    }
}

/// Two blocks in one character.
pub fn paint_halves(theme: &Theme, upper: Look, lower: Option<Look>, cell: &mut Cell) {
    let color = |look: Look| match look.is_pointed_at {
        true => Some(theme.text),
        false => look.heat.map(|heat| theme.color(heat)),
    };
    let worse = lower.filter(|it| it.grade.is_worse_than(upper.grade));
    let worse = worse.unwrap_or(upper);
    let is_pointed_at = upper.is_pointed_at || lower.is_some_and(|it| it.is_pointed_at);
    let is_fault = worse.grade.is_fault() && worse.heat.is_none() && !is_pointed_at;
    // A state takes the whole character where it can. Beside a figure it shrinks to a tint.
    let (glyph, filled, other) = match (color(upper), lower.and_then(color)) {
        (Some(top), bottom) if !is_fault => ('▀', top, bottom.unwrap_or(tint(theme, lower))),
        (None, Some(bottom)) if !is_fault => ('▄', bottom, tint(theme, Some(upper))),
        _ => return paint(theme, worse.grade, cell),
    };
    cell.set_char(glyph).set_fg(filled).set_bg(other);
}

fn tint(theme: &Theme, look: Option<Look>) -> Color {
    match look.map(|look| look.grade) {
        Some(Grade::State(state)) if state.is_fault() => theme.state_color(state),
        Some(Grade::State(state)) if state >= State::Stale => theme.border,
        _ => theme.background,
    }
}
