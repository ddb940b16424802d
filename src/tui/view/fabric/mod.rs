//! The fabric: its tiers of switches, the cables between them, and the paths of one pair.

mod cable_list;
mod diagram;
mod placement;
mod tiers;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget, Wrap};
use strum::VariantArray;

use self::diagram::Diagram;
use crate::model::RailId;
use crate::model::grade::{GradedFabric, Health};
use crate::text::counted;
use crate::tui::DisplayMode;
use crate::tui::context::ViewContext;
use crate::tui::panel::{cursor_line, events, notices};
use crate::tui::text_fit::join_fitting;

const TITLE: &str = "Fabric";
const NO_SWITCHES: &str = "No switch is known yet. Switches are found by traces on a routed \
                           network, and by lldpd on the hosts; or give --topology or --scan-fabric";
/// From these sizes on, the findings have a border, and a second panel beside them.
const FRAMED_HEIGHT: u16 = 6;
const TWO_PANELS_WIDTH: u16 = 130;

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let [top, line, below] = Layout::vertical([
        Constraint::Fill(1),
        Constraint::Length(1),
        Constraint::Length((area.height / 4).min(16)),
    ])
    .areas(area);
    let rail = context.state.one_rail();
    let fabric = GradedFabric::new(context.cluster, rail);
    let paths = (context.state.cursor()).map(|pair| fabric.paths(context.cluster, rail, pair));
    let paths = paths.unwrap_or_default();
    if fabric.switches.is_empty() {
        let inner = context.panel(TITLE, "", top, buffer);
        let text = context.faint(context.names.sentence(&NO_SWITCHES.into()));
        Paragraph::new(text)
            .wrap(Wrap { trim: true })
            .render(inner, buffer);
    } else {
        let inner = draw_frame(context, rail, &fabric, top, buffer);
        Diagram::new(context, rail, &fabric, &paths, inner).draw(buffer);
    }
    cursor_line::draw(context, line, buffer);

    let mut findings = below;
    if below.width >= TWO_PANELS_WIDTH && below.height >= FRAMED_HEIGHT {
        let beside;
        [findings, beside] =
            Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)]).areas(below);
        match context.display_mode {
            DisplayMode::Interactive => {
                cable_list::draw(context, rail, &fabric, &paths, beside, buffer)
            }
            DisplayMode::Kiosk => events::draw(context, beside, buffer),
        }
    }
    let room = match below.height {
        FRAMED_HEIGHT.. => context.panel("Findings", "", findings, buffer),
        _ => findings.inner(Margin::new(1, 0)),
    };
    notices::draw(context, false, room, buffer);
}

/// Gives the room for the diagram.
fn draw_frame(
    context: &ViewContext,
    rail: RailId,
    fabric: &GradedFabric,
    area: Rect,
    buffer: &mut Buffer,
) -> Rect {
    let theme = context.theme;
    let switches = match fabric.switches.len() {
        1 => "1 switch".to_owned(),
        count => format!("{count} switches"),
    };
    let cables = context.cluster.cabling().cables.iter();
    let cables = cables.filter(|it| fabric.switches.contains_key(&it.lower()));
    let traced = context
        .cluster
        .rails()
        .get(rail.index())
        .and_then(|rail| rail.cables);
    // LLDP alone shows no cable between switches.
    let brief = match cables.count() {
        0 => switches.clone(),
        count => format!("{switches}, {}", counted(count, "cable")),
    };
    let full = traced.map_or(brief.clone(), |count| format!("{switches}; probes {count}"));

    let entry = |symbol: char, color, words: String| {
        Line::from(vec![
            format!(" {symbol}").fg(color),
            context.faint(format!(" {words} ")),
        ])
    };
    let is_shown = |health: &&Health| {
        let mut all = fabric.links.values().chain(fabric.switches.values());
        all.any(|own| own == *health)
    };
    let healths = Health::VARIANTS.iter().filter(is_shown);
    let healths = healths.map(|&it| {
        (
            0,
            entry(diagram::symbol(it), theme.health_color(it), it.to_string()),
        )
    });
    let paths = (1, entry('•', theme.accent, "the pair's paths".to_owned()));
    let legend = join_fitting(
        healths.chain([paths]).collect(),
        &"".into(),
        area.width.saturating_sub(2),
    );
    context
        .frame(TITLE, false)
        .title(context.aside(&[&full, &brief], TITLE, area))
        .title_bottom(legend.centered())
        .render(area, buffer);
    area.inner(Margin::new(2, 1))
}
