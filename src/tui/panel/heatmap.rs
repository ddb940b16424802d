//! A heatmap: senders down, receivers across, and a tile for each block of pairs.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::{Color, Style};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::{labels, legend};
use crate::model::Metric;
use crate::model::grade::{Grade, Measure, State, WorstCell};
use crate::model::settings::Probes;
use crate::tui::context::ViewContext;
use crate::tui::layout::{MapLayout, PanelArea, Tile, TileHeight};
use crate::tui::theme::{Heat, Theme};

const CURSOR: char = '◆';
/// The narrowest face that has room for a figure.
const FIGURE_WIDTH: u16 = 4;

pub fn draw(
    context: &ViewContext,
    layout: &MapLayout,
    placed: PanelArea,
    metric: Metric,
    buffer: &mut Buffer,
) {
    let measure = context.state.measure_of(metric);
    draw_frame(context, layout, placed, measure, buffer);
    if let Some(reason) = why_empty(context, measure) {
        let width = placed.frame.right() - 1 - placed.body.x;
        let room = Rect {
            width,
            ..placed.body
        }
        .inner(Margin::new(1, 0));
        return Paragraph::new(context.faint(reason))
            .wrap(Wrap { trim: true })
            .render(room, buffer);
    }
    labels::draw_receivers(context, layout, placed.body, buffer);

    let painter = Painter {
        context,
        measure,
        tile: layout.tile,
    };
    let grid = context.grids.of(metric);
    let cursor = context
        .state
        .rows
        .cursor_block()
        .zip(context.state.columns.cursor_block());
    for (row, band) in layout.bands(placed.body) {
        let lefts = (band.left()..band.right()).step_by(layout.tile.width.into());
        for (column, x) in lefts.enumerate() {
            let face = Rect {
                x,
                width: layout.tile.face(),
                ..band
            }
            .intersection(band);
            let Some(worst) = grid.get(row, column) else {
                continue;
            };
            let pointed_at = |row| cursor == Some((row, column));
            if layout.tile.height == TileHeight::Half {
                let lower = grid.get(row + 1, column).map(|lower| lower.grade);
                let halves = [
                    (Some(worst.grade), pointed_at(row)),
                    (lower, pointed_at(row + 1)),
                ];
                for position in face.positions() {
                    painter.halves(halves, &mut buffer[position]);
                }
            } else {
                painter.tile(worst, pointed_at(row), face, buffer);
            }
        }
    }
}

fn draw_frame(
    context: &ViewContext,
    layout: &MapLayout,
    placed: PanelArea,
    measure: Measure,
    buffer: &mut Buffer,
) {
    let (rows, columns) = (layout.rows.hosts_per_block, layout.columns.hosts_per_block);
    let (worst, block) = (
        format!("worst of {rows}×{columns}"),
        format!("{rows}×{columns}"),
    );
    let both = format!("rows send to columns, {worst}");
    let is_first = layout.panels[0] == placed;
    let asides = match (is_first, context.state.is_folded()) {
        (true, true) => vec![both.as_str(), "rows send"],
        (true, false) => vec!["rows send to columns", "rows send"],
        (false, true) => vec![worst.as_str(), &block],
        (false, false) => vec![],
    };
    let title = measure.to_string();
    let frame = context.frame(&title, context.state.focus == placed.panel);
    frame
        .title(context.aside(&asides, &title, placed.frame))
        .title_bottom(legend::scale(context, measure, placed.frame.width - 2).centered())
        .render(placed.frame, buffer);
}

fn why_empty(context: &ViewContext, measure: Measure) -> Option<&'static str> {
    let settings = context.cluster.settings();
    Some(match (settings.probes, measure.metric()) {
        _ if context.state.rows.hosts().is_empty() => "No host matches the filter.",
        (Probes::Passive, _) => "Not probed, because of --passive.",
        (Probes::LatencyOnly, Metric::Bandwidth) => "Not probed: this run measures latency only.",
        _ if measure.needs_baseline() && settings.baseline.is_none() => {
            "Start with --baseline REPORT.json to compare with an earlier run."
        }
        _ => return None,
    })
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
            _ = cell
                .set_char(state.symbol())
                .set_style(style_of(theme, state))
        }
    }
}

/// Whether a grade colours its whole tile. A host that is down would fill a row and a column.
pub fn fills_tile(grade: Grade) -> bool {
    match grade {
        Grade::Figure(_) => true,
        Grade::State(state) => state.is_fault() && state != State::HostDown,
    }
}

fn style_of(theme: &Theme, state: State) -> Style {
    let color = theme.state_color(state);
    if fills_tile(Grade::State(state)) {
        theme.badge(color)
    } else {
        Style::new().fg(color)
    }
}

/// For the inside of a tile: `191M`, `22µs`.
fn abbreviate(measure: Measure, figure: f64, width: usize) -> Option<String> {
    let short = measure.format(figure).replace(' ', "").replace("b/s", "");
    let shorter = short
        .replace("µs", "µ")
        .replace("ms", "m")
        .replace("0.", ".");
    let mut forms = [short, shorter].into_iter();
    forms.find(|form| form.chars().count() <= width)
}

struct Painter<'a> {
    context: &'a ViewContext<'a>,
    measure: Measure,
    tile: Tile,
}

impl Painter<'_> {
    /// A block with one line or more to itself.
    fn tile(&self, worst: WorstCell, pointed_at: bool, face: Rect, buffer: &mut Buffer) {
        let theme = self.context.theme;
        let middle = Position::new(face.x + (face.width - 1) / 2, face.y + face.height / 2);
        let colors = match worst.grade {
            Grade::Figure(severity) => {
                let heat = Heat::of(severity);
                Some((theme.ink(heat), theme.color(heat)))
            }
            // Such a tile has a figure, though one with no place on the scale.
            Grade::State(state @ State::CpuBound) => Some((theme.state_color(state), theme.border)),
            Grade::State(_) => None,
        };
        let solid = colors.filter(|_| theme.is_solid());
        for position in face.positions() {
            let cell = &mut buffer[position];
            match (solid, worst.grade) {
                (Some((_, color)), _) if position.y > face.y => {
                    _ = cell.set_char('█').set_fg(color).set_bg(color)
                }
                (Some((_, color)), _) => {
                    _ = cell
                        .set_char(if face.height > 1 { '▄' } else { '▇' })
                        .set_fg(color)
                }
                (None, Grade::Figure(_)) => paint(theme, worst.grade, cell),
                (None, Grade::State(state)) if fills_tile(worst.grade) => {
                    _ = cell.set_style(style_of(theme, state))
                }
                (None, Grade::State(_)) => {}
            }
        }
        if let Grade::State(_) = worst.grade {
            paint(theme, worst.grade, &mut buffer[middle]);
        }

        let on_tile = match solid {
            Some((ink, color)) => Style::new().fg(ink).bg(color),
            None => Style::new().fg(theme.text),
        };
        match colors.and_then(|_| self.figure(worst, face.width)) {
            Some(figure) => {
                let style = if pointed_at {
                    theme.badge(theme.text)
                } else {
                    on_tile
                };
                let width = if solid.is_some() {
                    face.width.into()
                } else {
                    figure.chars().count()
                };
                let x = face.x + (face.width - width as u16) / 2;
                buffer.set_string(x, middle.y, format!("{figure:^width$}"), style);
            }
            None if pointed_at => _ = buffer[middle].set_char(CURSOR).set_style(on_tile.bold()),
            None => {}
        }
    }

    fn figure(&self, worst: WorstCell, width: u16) -> Option<String> {
        if self.tile.face() < FIGURE_WIDTH {
            return None;
        }
        let (cluster, width) = (self.context.cluster, usize::from(width));
        let rail = cluster.rails().get(worst.rail?.index())?;
        let cell = rail.matrix.get(worst.pair)?;
        let figure = self.measure.figure(cluster, rail, worst.pair, cell)?;
        match (worst.grade, self.measure) {
            (Grade::Figure(_), measure) => abbreviate(measure, figure, width),
            (_, Measure::Rate) => Some(format!(
                "≥{}",
                abbreviate(Measure::Rate, figure, width - 1)?
            )),
            _ => None,
        }
    }

    /// Two blocks in one character, each with whether the cursor is on it.
    fn halves(&self, halves: [(Option<Grade>, bool); 2], cell: &mut Cell) {
        let theme = self.context.theme;
        let [upper, lower] = halves.map(|(grade, pointed_at)| match grade {
            _ if pointed_at => Some(theme.text),
            Some(Grade::Figure(severity)) => Some(theme.color(Heat::of(severity))),
            _ => None,
        });
        let [(top, _), (bottom, _)] = halves;
        let worse = match (top, bottom) {
            (Some(top), Some(bottom)) if bottom.is_worse_than(top) => Some(bottom),
            _ => top,
        };
        let is_fault = matches!(worse, Some(Grade::State(state)) if state.is_fault())
            && halves.iter().all(|(_, pointed_at)| !pointed_at);
        // A state takes the whole character where it can. Beside a figure it shrinks to a tint.
        match (worse, upper, lower) {
            (Some(state), ..) if is_fault || upper.or(lower).is_none() => paint(theme, state, cell),
            (_, Some(upper), _) => {
                _ = cell
                    .set_char('▀')
                    .set_fg(upper)
                    .set_bg(lower.unwrap_or(tint(theme, bottom)))
            }
            (_, None, Some(lower)) => _ = cell.set_char('▄').set_fg(lower).set_bg(tint(theme, top)),
            _ => {}
        }
    }
}

fn tint(theme: &Theme, grade: Option<Grade>) -> Color {
    match grade {
        Some(Grade::State(state)) if state.is_fault() => theme.state_color(state),
        Some(Grade::State(state)) if state >= State::Stale => theme.border,
        _ => theme.background,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_shorten_to_fit_a_cell() {
        let within = |measure, figure| abbreviate(measure, figure, 4).unwrap();
        assert_eq!(within(Measure::Rate, 191e6), "191M");
        assert_eq!(within(Measure::P50, 22e3), "22µs");
        assert_eq!(within(Measure::P50, 4.3e6), "4.3m");
        assert_eq!(within(Measure::Loss, 0.0025), ".25%");
        assert_eq!(within(Measure::Asymmetry, 0.25), "-75%");
    }
}
