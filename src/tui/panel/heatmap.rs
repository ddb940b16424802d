//! A heatmap: senders down, receivers across, and a tile for each block of pairs.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::{Color, Style};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::{legend, rulers};
use crate::model::Metric;
use crate::model::settings::Probes;
use crate::tui::layout::{MapLayout, Placed, Tile, TileHeight};
use crate::tui::measure::{Measure, Scale};
use crate::tui::reading::{Mark, Reading, Spot};
use crate::tui::scene::Scene;
use crate::tui::theme::Theme;

const CURSOR: char = '◆';
/// The narrowest face that has room for a figure.
const FIGURE_WIDTH: u16 = 4;

pub fn draw(
    scene: &Scene,
    layout: &MapLayout,
    placed: Placed,
    metric: Metric,
    buffer: &mut Buffer,
) {
    let measure = scene.state.measure_of(metric);
    draw_frame(scene, layout, placed, measure, buffer);
    if let Some(reason) = why_empty(scene, measure) {
        let width = placed.frame.right() - 1 - placed.body.x;
        let room = Rect {
            width,
            ..placed.body
        }
        .inner(Margin::new(1, 0));
        return Paragraph::new(scene.faint(reason))
            .wrap(Wrap { trim: true })
            .render(room, buffer);
    }
    rulers::draw_receivers(scene, layout, placed.body, buffer);

    let painter = Painter {
        scene,
        measure,
        scale: measure.scale(scene.cluster.settings.tolerance),
        tile: layout.tile,
    };
    let grid = scene.grids.of(metric);
    let cursor = scene
        .state
        .rows
        .cursor_block()
        .zip(scene.state.columns.cursor_block());
    for (row, band) in layout.bands(placed.body) {
        let lefts = (band.left()..band.right()).step_by(layout.tile.width.into());
        for (column, x) in lefts.enumerate() {
            let face = Rect {
                x,
                width: layout.tile.face(),
                ..band
            }
            .intersection(band);
            let Some(spot) = grid.get(row, column) else {
                continue;
            };
            let pointed_at = |row| cursor == Some((row, column));
            if layout.tile.height == TileHeight::Half {
                let lower = grid.get(row + 1, column).map(|spot| spot.reading);
                let halves = [
                    (Some(spot.reading), pointed_at(row)),
                    (lower, pointed_at(row + 1)),
                ];
                for position in face.positions() {
                    painter.halves(halves, &mut buffer[position]);
                }
            } else {
                painter.tile(spot, pointed_at(row), face, buffer);
            }
        }
    }
}

fn draw_frame(
    scene: &Scene,
    layout: &MapLayout,
    placed: Placed,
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
    let asides = match (is_first, scene.state.is_folded()) {
        (true, true) => vec![both.as_str(), "rows send"],
        (true, false) => vec!["rows send to columns", "rows send"],
        (false, true) => vec![worst.as_str(), &block],
        (false, false) => vec![],
    };
    let frame = scene.frame(measure.title(), scene.state.focus == placed.panel);
    frame
        .title(scene.aside(&asides, measure.title(), placed.frame))
        .title_bottom(legend::scale(scene, measure, placed.frame.width - 2).centered())
        .render(placed.frame, buffer);
}

fn why_empty(scene: &Scene, measure: Measure) -> Option<&'static str> {
    let settings = &scene.cluster.settings;
    Some(match (settings.probes, measure.metric()) {
        _ if scene.state.rows.hosts().is_empty() => "No host matches the filter.",
        (Probes::Passive, _) => "Not probed, because of --passive.",
        (Probes::LatencyOnly, Metric::Bandwidth) => "Not probed: this run times latency only.",
        _ if measure.needs_baseline() && settings.baseline.is_none() => {
            "Start with --baseline REPORT.json to compare with an earlier run."
        }
        _ => return None,
    })
}

/// Paints a reading into one character.
pub fn paint(theme: &Theme, scale: Scale, reading: Reading, cell: &mut Cell) {
    match reading {
        Reading::Strain(strain) => {
            let heat = scale.heat(strain);
            // A gap at the top parts the rows, so that the eye can follow one across the panels.
            let glyph = if theme.is_solid() {
                '▇'
            } else {
                heat.shade()
            };
            cell.set_char(glyph).set_fg(theme.color(heat));
        }
        Reading::Quiet(mark) => _ = cell.set_char(mark.glyph()).set_fg(mark.color(theme)),
        Reading::Loud(mark) => {
            _ = cell
                .set_char(mark.glyph())
                .set_style(theme.badge(mark.color(theme)))
        }
    }
}

struct Painter<'a> {
    scene: &'a Scene<'a>,
    measure: Measure,
    scale: Scale,
    tile: Tile,
}

impl Painter<'_> {
    /// A block with one line or more to itself.
    fn tile(&self, spot: Spot, pointed_at: bool, face: Rect, buffer: &mut Buffer) {
        let theme = self.scene.theme;
        let middle = Position::new(face.x + (face.width - 1) / 2, face.y + face.height / 2);
        let colors = match spot.reading {
            Reading::Strain(strain) => {
                let heat = self.scale.heat(strain);
                Some((theme.ink(heat), theme.color(heat)))
            }
            // It has a figure, though one with no place on the scale.
            Reading::Quiet(mark @ Mark::CpuBound) => Some((mark.color(theme), theme.border)),
            Reading::Quiet(_) | Reading::Loud(_) => None,
        };
        let solid = colors.filter(|_| theme.is_solid());
        let is_quiet = matches!(spot.reading, Reading::Quiet(_));
        for position in face.positions() {
            let cell = &mut buffer[position];
            match solid {
                Some((_, color)) if position.y > face.y => {
                    _ = cell.set_char('█').set_fg(color).set_bg(color)
                }
                Some((_, color)) => {
                    _ = cell
                        .set_char(if face.height > 1 { '▄' } else { '▇' })
                        .set_fg(color)
                }
                None if is_quiet => {}
                None => paint(theme, self.scale, spot.reading, cell),
            }
        }
        if is_quiet {
            paint(theme, self.scale, spot.reading, &mut buffer[middle]);
        }

        let on_tile = match solid {
            Some((ink, color)) => Style::new().fg(ink).bg(color),
            None => Style::new().fg(theme.text),
        };
        match colors.and_then(|_| self.figure(spot, face.width)) {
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

    fn figure(&self, spot: Spot, width: u16) -> Option<String> {
        if self.tile.face() < FIGURE_WIDTH {
            return None;
        }
        let cluster = self.scene.cluster;
        let rail = cluster.rails.get(spot.rail?.index())?;
        let cell = rail.matrix.get(spot.pair)?;
        let figure = self.measure.figure(cluster, rail, spot.pair, cell)?;
        match (spot.reading, self.measure) {
            (Reading::Strain(_), _) => self.measure.show_within(figure, width.into()),
            (_, Measure::Rate) => Some(format!(
                "≥{}",
                self.measure.show_within(figure, usize::from(width) - 1)?
            )),
            _ => None,
        }
    }

    /// Two blocks in one character, each with whether the cursor is on it.
    fn halves(&self, halves: [(Option<Reading>, bool); 2], cell: &mut Cell) {
        let theme = self.scene.theme;
        let [upper, lower] = halves.map(|(reading, pointed_at)| match reading {
            _ if pointed_at => Some(theme.text),
            Some(Reading::Strain(strain)) => Some(theme.color(self.scale.heat(strain))),
            _ => None,
        });
        let [(top, _), (bottom, _)] = halves;
        let worse = if bottom > top { bottom } else { top };
        let loud = matches!(worse, Some(Reading::Loud(_))) && halves.iter().all(|(_, at)| !at);
        // A mark takes the whole character where it can. Beside a figure it shrinks to a tint.
        match (worse, upper, lower) {
            (Some(mark), ..) if loud || upper.or(lower).is_none() => {
                paint(theme, self.scale, mark, cell)
            }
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

fn tint(theme: &Theme, reading: Option<Reading>) -> Color {
    match reading {
        Some(Reading::Quiet(Mark::Stale | Mark::Down | Mark::Busy | Mark::CpuBound)) => {
            theme.border
        }
        Some(Reading::Loud(mark)) => mark.color(theme),
        _ => theme.background,
    }
}
