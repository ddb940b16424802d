//! The power panel: each host's draw, on the line that it has in the heatmaps.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::Widget;

use super::notices;
use super::power_group::PowerGroup;
use crate::model::power::Activity;
use crate::model::settings::Origin;
use crate::model::summary::{power_scopes, total_power, wasted_kwh_a_year, wasted_power};
use crate::model::{Cluster, Host, HostState};
use crate::text::{grouped, printable};
use crate::tui::chart;
use crate::tui::context::ViewContext;
use crate::tui::layout::{MapLayout, PanelArea};
use crate::tui::state::Panel;
use crate::tui::text_fit::{first_fitting, wrap_indented};
use crate::tui::theme::Heat;
use crate::tui::tiling::TileHeight;
use crate::units::Watts;

const TITLE: &str = "Power";

/// Why no host has watts, if the panel has the room to say it all.
pub fn explanation(context: &ViewContext, layout: &MapLayout) -> Option<Text<'static>> {
    let placed = layout
        .panels
        .iter()
        .find(|placed| placed.panel == Panel::Power)?;
    if total_power(context.cluster).is_some() {
        return None;
    }
    let room = placed.body.inner(Margin::new(1, 0));
    let style = Style::new().fg(context.theme.faint);
    let wrap = |reason: &String| wrap_indented("".into(), reason, style, room.width, usize::MAX);
    let text: Text = notices::missing_watts(context)
        .iter()
        .flat_map(wrap)
        .collect();
    (1..=room.height.into())
        .contains(&text.height())
        .then_some(text)
}

pub fn draw(context: &ViewContext, layout: &MapLayout, placed: PanelArea, buffer: &mut Buffer) {
    let cluster = context.cluster;
    let readings = cluster.hosts().iter().filter_map(|host| host.power.watts());
    let full = Watts(chart::ceiling(
        readings.map(|watts| watts.0).fold(0.0, f64::max),
    ));
    draw_frame(context, layout, placed, full, buffer);
    let body = placed.body.inner(Margin::new(1, 0));
    if let Some(text) = explanation(context, layout) {
        return text.render(body, buffer);
    }
    let faulty = cluster.verdict().active().map(|seen| &seen.finding);
    let faulty = faulty.filter(|finding| finding.concerns_power());
    let mut blamed = vec![false; cluster.hosts().len()];
    faulty
        .flat_map(|finding| &finding.hosts)
        .for_each(|host| blamed[host.index()] = true);

    let rows = &context.state.rows;
    if has_groups(context, layout) {
        let blamed = &blamed;
        for (hosts, lines) in layout.groups(rows, body) {
            PowerGroup {
                context,
                hosts,
                blamed,
                full,
            }
            .draw(lines, buffer);
        }
        return;
    }
    for (band, lines) in layout.bands(body) {
        let host = rows.blocks(band.row, 1)[0];
        let row = Row {
            context,
            host: &cluster[host],
            blamed: blamed[host.index()],
            full,
        };
        row.draw(lines, buffer);
    }
}

/// Whether a band holds several hosts.
fn has_groups(context: &ViewContext, layout: &MapLayout) -> bool {
    context.state.rows.is_folded() || layout.tiling.tile.height == TileHeight::Half
}

fn draw_frame(
    context: &ViewContext,
    layout: &MapLayout,
    placed: PanelArea,
    full: Watts,
    buffer: &mut Buffer,
) {
    let cluster = context.cluster;
    let mut asides = Vec::new();
    if let Some((watts, count)) = total_power(cluster) {
        let sum = match cluster.hosts().len() {
            _ if cluster.settings().origin == Origin::Local => format!("{watts} on this machine"),
            all if all == count => format!("{watts} total"),
            _ => format!("{watts} on {count} hosts"),
        };
        asides = if has_groups(context, layout) {
            vec![
                format!("{sum}; sums and worst hosts"),
                "sums and worst hosts".into(),
                "sum, worst".into(),
            ]
        } else {
            vec![sum]
        };
    }
    let asides = asides.iter().map(String::as_str).collect_vec();
    let room = usize::from(placed.frame.width).saturating_sub(4);
    let footer = match waste(cluster) {
        Some(forms) => {
            first_fitting(&forms, room).map(|text| format!(" {text} ").fg(context.theme.warning))
        }
        None => {
            let scopes = power_scopes(cluster.hosts()).join(", ");
            let forms = [
                format!("scope {scopes}; bars 0 to {full}"),
                format!("{scopes}; 0 to {full}"),
                format!("0 to {full}"),
            ];
            first_fitting(&forms, room)
                .filter(|_| !scopes.is_empty())
                .map(|text| context.faint(format!(" {text} ")))
        }
    };
    context
        .frame(TITLE, context.state.focus == placed.panel)
        .title(context.aside(&asides, TITLE, placed.frame))
        .title_bottom(Line::from_iter(footer).centered())
        .render(placed.frame, buffer);
}

/// What the idle hosts' excess comes to in a year, from the longest way to say it to the shortest.
fn waste(cluster: &Cluster) -> Option<Vec<String>> {
    let excess = wasted_power(cluster)?;
    let kwh = wasted_kwh_a_year(excess);
    let energy = format!("{} kWh", grouped(kwh.round() as u64));
    let cost = cluster
        .settings()
        .price_per_kwh
        .as_ref()
        .map(|price| printable(&price.of(kwh)).into_owned());
    Some(match cost {
        Some(cost) => vec![
            format!("{excess} wasted: {energy} a year, costing {cost}"),
            format!("+{excess} costs {cost} a year"),
            format!("costs {cost} a year"),
        ],
        None => vec![
            format!("{excess} wasted: {energy} a year"),
            format!("+{excess}: {energy} a year"),
            format!("{excess} wasted"),
        ],
    })
}

/// A host that has a band to itself.
struct Row<'a> {
    context: &'a ViewContext<'a>,
    host: &'a Host,
    blamed: bool,
    full: Watts,
}

impl Row<'_> {
    fn draw(&self, band: Rect, buffer: &mut Buffer) {
        let theme = self.context.theme;
        let [figure, bar, history, activity] = Layout::horizontal([
            Constraint::Length(6),
            Constraint::Fill(1),
            Constraint::Fill(1),
            Constraint::Length(6),
        ])
        .spacing(1)
        .areas(band);
        let middle = |area: Rect| Rect {
            y: area.y + area.height / 2,
            height: 1,
            ..area
        };
        self.activity().render(middle(activity), buffer);
        let Some(watts) = self.host.power.watts() else {
            return self
                .context
                .faint("n/a")
                .into_right_aligned_line()
                .render(middle(figure), buffer);
        };
        let style = if self.blamed {
            Style::new().fg(theme.bad).bold()
        } else {
            Style::new()
        };
        Span::styled(watts.to_string(), style)
            .into_right_aligned_line()
            .render(middle(figure), buffer);
        let [now, past] = match self.blamed {
            true => [Heat::FINDING; 2],
            false => [Heat::LIMIT, Heat::TYPICAL],
        };
        chart::bar(
            watts.0 / self.full.0,
            bar.width,
            theme.color(now),
            theme.border,
        )
        .render(middle(bar), buffer);
        let column = |watts: &Option<Watts>| Some(((*watts)?.0 / self.full.0, theme.color(past)));
        chart::columns(self.host.power.history.iter().map(column), history, buffer);
    }

    fn activity(&self) -> Line<'static> {
        let (theme, host) = (self.context.theme, self.host);
        let word = match host.power.activity() {
            _ if matches!(host.state, HostState::Down { .. }) => "down".fg(theme.bad),
            activity if host.busy.is_some() || activity == Activity::Busy => "busy".fg(theme.good),
            Activity::Idle => self.context.faint("idle"),
            _ => Span::raw(""),
        };
        Line::from_iter(
            [word]
                .into_iter()
                .chain(self.blamed.then(|| " ▲".fg(theme.bad))),
        )
    }
}
