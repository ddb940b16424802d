//! A heatmap: senders down, receivers across, and a tile for each block of pairs.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::tile::{self, Look, WholeTile};
use super::tile_figure::FigureFormat;
use super::{labels, legend};
use crate::model::Metric;
use crate::model::grade::{Grade, Measure, State, WorstCell};
use crate::model::settings::Probes;
use crate::tui::context::ViewContext;
use crate::tui::grid::Grid;
use crate::tui::layout::{MapLayout, PanelArea};
use crate::tui::theme::Heat;
use crate::tui::tiling::{RowBorders, Tile, TileHeight};
use crate::units::median;

/// A row or a column with fewer bad figures may have them from faults that only cross it.
const LEAST_BAD_FIGURES: usize = 3;

pub fn draw(
    context: &ViewContext,
    layout: &MapLayout,
    placed: PanelArea,
    metric: Metric,
    buffer: &mut Buffer,
) {
    let measure = context.state.measure_of(metric);
    let has_figures = layout.tiling.tile.width >= Tile::FIGURE_WIDTH;
    let format = has_figures.then(|| {
        let usual = legend::shared_scale(context, measure).map(|scale| scale.expected);
        FigureFormat::new(measure, (layout.tiling.tile.width - 2).into(), usual)
    });
    let title = match format.as_ref().and_then(|it| it.title_unit.as_ref()) {
        Some(unit) => format!("{measure}, {unit}"),
        None => measure.to_string(),
    };
    draw_frame(context, layout, placed, measure, &title, buffer);
    if let Some(reason) = why_empty(context, measure) {
        let width = placed.frame.right() - 1 - placed.body.x;
        let room = Rect {
            width,
            ..placed.body
        };
        return Paragraph::new(context.faint(reason))
            .wrap(Wrap { trim: true })
            .render(room.inner(Margin::new(1, 0)), buffer);
    }
    labels::draw_receivers(context, layout, placed.body, buffer);
    draw_borders(context, layout, placed.body, buffer);
    draw_tiles(context, layout, placed.body, measure, format, buffer);
}

fn draw_tiles(
    context: &ViewContext,
    layout: &MapLayout,
    body: Rect,
    measure: Measure,
    format: Option<FigureFormat>,
    buffer: &mut Buffer,
) {
    let (state, theme, tile) = (context.state, context.theme, layout.tiling.tile);
    let grid = context.grids.of(measure.metric());
    let cursor = state.rows.cursor_block().zip(state.columns.cursor_block());
    let bad_lines = BadLines::new(grid, layout.tiling.lefts.len());
    let look = |row, column| {
        let grade = grid.get(row, column)?.grade;
        Some(Look {
            grade,
            heat: match grade {
                Grade::Figure(severity) => Some(Heat::of(severity)),
                Grade::State(State::Affected) => Some(bad_lines.heat_at(row, column)),
                Grade::State(_) => None,
            },
            is_pointed_at: cursor == Some((row, column)),
        })
    };
    for (band, lines) in layout.bands(body) {
        let is_under_border = state.rows.has_border_before(band.row)
            && layout.tiling.row_borders != RowBorders::FreeLine;
        for (column, left) in layout.tiling.lefts.iter().enumerate() {
            let (x, width) = (lines.x + left, tile.width);
            let area = Rect { x, width, ..lines }.intersection(lines);
            let Some(upper) = look(band.row, column) else {
                continue;
            };
            if tile.height == TileHeight::Half {
                let lower = look(band.row + 1, column).filter(|_| band.rows > 1);
                for position in area.positions() {
                    tile::paint_halves(theme, upper, lower, &mut buffer[position]);
                }
                continue;
            }
            let figure = |format| figure(context, measure, format, grid.get(band.row, column)?);
            let whole = WholeTile {
                look: upper,
                tile,
                has_top_gap: !tile.is_seamless || is_under_border,
                figure: format.as_ref().and_then(figure),
            };
            whole.draw(theme, area, buffer);
        }
    }
}

fn figure(
    context: &ViewContext,
    measure: Measure,
    format: &FigureFormat,
    worst: WorstCell,
) -> Option<String> {
    let prefix = match worst.grade {
        Grade::Figure(_) => "",
        Grade::State(State::CpuBound) if measure.is_rate() => "≥",
        Grade::State(_) => return None,
    };
    format.format(
        prefix,
        measure.read(context.cluster, worst.rail?, worst.pair)?,
    )
}

/// The number of bad figures in each row and column, and their median heat.
///
/// An affected block takes the colour of the line with more of them, which is its finding's.
struct BadLines {
    rows: Vec<(usize, Heat)>,
    columns: Vec<(usize, Heat)>,
}

impl BadLines {
    fn new(grid: &Grid, columns: usize) -> Self {
        let (mut by_row, mut by_column) = (Vec::new(), vec![Vec::new(); columns]);
        for row in grid.rows() {
            let mut own = Vec::new();
            for (cell, column) in row.iter().zip(&mut by_column) {
                if let Grade::Figure(severity) = cell.grade
                    && !severity.is_normal()
                {
                    own.push(severity);
                    column.push(severity);
                }
            }
            by_row.push(own);
        }
        let of_all = median(by_row.concat()).map_or(Heat::FINDING, Heat::of);
        let summary = |line: Vec<_>| match line.len() {
            ..LEAST_BAD_FIGURES => (0, of_all),
            count => (count, median(line).map_or(of_all, Heat::of)),
        };
        let [rows, columns] = [by_row, by_column].map(|it| it.into_iter().map(summary).collect());
        Self { rows, columns }
    }

    fn heat_at(&self, row: usize, column: usize) -> Heat {
        self.rows[row].max(self.columns[column]).1
    }
}

/// Lines in the gaps between groups, where the tiles have gaps of their own.
fn draw_borders(context: &ViewContext, layout: &MapLayout, body: Rect, buffer: &mut Buffer) {
    if layout.tiling.tile.face() == layout.tiling.tile.width {
        return;
    }
    let tops = layout.bands(body).skip(1).filter(|(band, _)| {
        layout.tiling.row_borders == RowBorders::FreeLine
            && context.state.rows.has_border_before(band.row)
    });
    let gap_lines = Vec::from_iter(tops.map(|(_, lines)| lines.y - 1));
    let gaps = layout
        .tiling
        .lefts
        .windows(2)
        .filter(|it| it[1] - it[0] > layout.tiling.tile.width);
    let gap_columns = Vec::from_iter(gaps.map(|it| body.x + it[1] - 1));
    for position in body.intersection(buffer.area).positions() {
        let glyph = match (
            gap_lines.contains(&position.y),
            gap_columns.contains(&position.x),
        ) {
            (true, true) => '┼',
            (true, false) => '─',
            (false, true) => '│',
            (false, false) => continue,
        };
        buffer[position]
            .set_char(glyph)
            .set_fg(context.theme.border);
    }
}

fn draw_frame(
    context: &ViewContext,
    layout: &MapLayout,
    placed: PanelArea,
    measure: Measure,
    title: &str,
    buffer: &mut Buffer,
) {
    let state = context.state;
    let block = format!(
        "{}×{}",
        state.rows.largest_block(),
        state.columns.largest_block()
    );
    let worst = format!("worst of {block}");
    let both = format!("rows send to columns, {worst}");
    let asides = match (layout.panels[0] == placed, state.is_folded()) {
        (true, true) => vec![both.as_str(), "rows send"],
        (true, false) => vec!["rows send to columns", "rows send"],
        (false, true) => vec![worst.as_str(), &block],
        (false, false) => vec![],
    };
    context
        .frame(title, state.focus == placed.panel)
        .title(context.aside(&asides, title, placed.frame))
        .title_bottom(legend::scale(context, measure, placed.frame.width - 2).centered())
        .render(placed.frame, buffer);
}

fn why_empty(context: &ViewContext, measure: Measure) -> Option<String> {
    let settings = context.cluster.settings();
    let reason = match (settings.probes, measure.metric()) {
        _ if context.state.rows.hosts().is_empty() => "No host matches the filter.",
        (Probes::Passive, _) => "Not probed: this run is passive.",
        (Probes::LatencyOnly, Metric::Bandwidth) => "Not probed: this run measures latency only.",
        _ if measure.needs_baseline() && settings.baseline.is_none() => {
            "This run has no baseline; start with --baseline REPORT.json"
        }
        _ => return None,
    };
    Some(context.names.sentence(&reason.into()))
}
