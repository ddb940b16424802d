//! The power panel: each host's draw, on the line that it has in the heatmaps.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::Widget;

use super::notices;
use crate::model::grade::Severity;
use crate::model::power::Activity;
use crate::model::settings::Origin;
use crate::model::summary::{power_scopes, total_power, wasted_kwh_a_year, wasted_power};
use crate::model::{Cluster, Host, HostId, HostState, Kind};
use crate::text::{grouped, printable};
use crate::tui::chart;
use crate::tui::context::ViewContext;
use crate::tui::layout::{MapLayout, PanelArea};
use crate::tui::state::Panel;
use crate::tui::text_fit::{cut_start, first_fitting, wrap_indented};
use crate::tui::theme::Heat;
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
    let faulty = faulty.filter(|finding| matches!(finding.kind, Kind::IdlePower | Kind::GpuLost));
    let mut blamed = vec![false; cluster.hosts().len()];
    faulty
        .flat_map(|finding| &finding.hosts)
        .for_each(|host| blamed[host.index()] = true);

    for (row, band) in layout.bands(body) {
        let hosts = context.state.rows.blocks(row, layout.tile.per_band());
        let culprit = hosts.iter().find(|host| blamed[host.index()]);
        let row = Row {
            context,
            hosts: culprit.map_or(hosts, std::slice::from_ref),
            blamed: culprit.is_some(),
            named_culprit: culprit.filter(|_| hosts.len() > 1).copied(),
            full,
        };
        row.draw(band, buffer);
    }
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
        let per_band = layout.rows.hosts_per_block * layout.tile.per_band();
        let mean = format!("means of {per_band}");
        asides = if per_band > 1 {
            vec![format!("{mean}, {sum}"), mean]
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

/// One band: a host, or the mean of several.
struct Row<'a> {
    context: &'a ViewContext<'a>,
    hosts: &'a [HostId],
    blamed: bool,
    /// A culprit that stands for its band, whose name may be that of another.
    named_culprit: Option<HostId>,
    full: Watts,
}

impl Row<'_> {
    fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().map(|&host| &self.context.cluster[host])
    }

    fn mean(&self, reading: impl Fn(&Host) -> Option<Watts>) -> Option<Watts> {
        let known = self.hosts().filter_map(reading);
        let (sum, count) = known.fold((0.0, 0), |(sum, count), watts| (sum + watts.0, count + 1));
        (count > 0).then(|| Watts(sum / f64::from(count)))
    }

    fn color(&self) -> Color {
        self.context.theme.color(if self.blamed {
            Heat::of(Severity(1.6))
        } else {
            Heat::calm(1.0)
        })
    }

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
        let Some(watts) = self.mean(|host| host.power.watts()) else {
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
        if let Some(host) = self.named_culprit {
            let room = middle(bar.union(history));
            let name = cut_start(self.context.names.of(host), room.width.into());
            return name.fg(theme.bad).render(room, buffer);
        }
        chart::bar(watts.0 / self.full.0, bar.width, self.color(), theme.border)
            .render(middle(bar), buffer);

        let color = if self.blamed {
            self.color()
        } else {
            theme.color(Heat::TYPICAL)
        };
        let past = (0..usize::from(history.width)).rev().map(|age| {
            let then = self.mean(|host| *host.power.history.iter().nth_back(age)?)?;
            Some((then.0 / self.full.0, color))
        });
        chart::columns(past, history, buffer);
    }

    fn activity(&self) -> Line<'static> {
        let theme = self.context.theme;
        let is_busy = |host: &&Host| host.busy.is_some() || host.power.activity() == Activity::Busy;
        let busy = self.hosts().filter(is_busy).count();
        let word = match self.hosts.len() {
            _ if self
                .hosts()
                .all(|host| matches!(host.state, HostState::Down { .. })) =>
            {
                "down".fg(theme.bad)
            }
            all if busy == all => "busy".fg(theme.good),
            _ if busy > 0 => "mixed".fg(theme.good),
            _ if self
                .hosts()
                .any(|host| host.power.activity() == Activity::Idle) =>
            {
                self.context.faint("idle")
            }
            _ => Span::raw(""),
        };
        Line::from_iter(
            [word]
                .into_iter()
                .chain(self.blamed.then(|| " ▲".fg(theme.bad))),
        )
    }
}
