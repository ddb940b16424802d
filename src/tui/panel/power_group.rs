//! Several hosts in the power panel: their total, a column for each, and the worst of them.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use crate::model::HostId;
use crate::model::summary::combined_power;
use crate::tui::chart;
use crate::tui::context::ViewContext;
use crate::tui::text_fit::cut_start;
use crate::tui::theme::Heat;
use crate::units::Watts;

/// `320 W` or `4.6 kW`
const FIGURE_WIDTH: u16 = 6;

pub struct PowerGroup<'a> {
    pub context: &'a ViewContext<'a>,
    pub hosts: &'a [HostId],
    /// By host: a finding on power names it.
    pub blamed: &'a [bool],
    /// The top of the scale.
    pub full: Watts,
}

impl PowerGroup<'_> {
    /// A culprit, or else the host that draws most.
    fn worst(&self, hosts: &[HostId]) -> Option<(HostId, Watts)> {
        let cluster = self.context.cluster;
        let readings = hosts
            .iter()
            .filter_map(|&it| Some((it, cluster[it].power.watts()?)));
        readings.max_by_key(|(host, watts)| (self.blamed[host.index()], watts.0.to_bits()))
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let (context, theme) = (self.context, self.context.theme);
        let first_line = Rect { height: 1, ..area };
        let name_width =
            (context.names.longest()).min(area.width.saturating_sub(2 * FIGURE_WIDTH + 3));
        let [total, between, name, watts] = Layout::horizontal([
            Constraint::Length(FIGURE_WIDTH),
            Constraint::Fill(1),
            Constraint::Length(name_width + 1),
            Constraint::Length(FIGURE_WIDTH),
        ])
        .areas(first_line);
        let readings = self
            .hosts
            .iter()
            .filter_map(|&it| context.cluster[it].power.watts());
        let sum = combined_power(context.cluster, readings);
        let Some(((sum, count), (host, most))) = sum.zip(self.worst(self.hosts)) else {
            return Line::from(context.faint("n/a"))
                .right_aligned()
                .render(total, buffer);
        };
        // A total that lacks some hosts is no less than this.
        let at_least = if count < self.hosts.len() { "≥" } else { " " };
        let before_total = Rect {
            x: total.x - 1,
            width: total.width + 1,
            ..total
        };
        Line::from(format!("{at_least}{sum}"))
            .right_aligned()
            .render(before_total, buffer);

        let is_blamed = self.blamed[host.index()];
        let (mark, color) = if is_blamed {
            ("▲", theme.bad)
        } else {
            (" ", theme.faint)
        };
        let label = cut_start(context.names.of(host), name_width.into());
        format!("{mark}{label}").fg(color).render(name, buffer);
        Line::from(most.to_string().fg(color))
            .right_aligned()
            .render(watts, buffer);

        let chart = match area.height {
            1 => Rect {
                x: between.x + 1,
                width: between.width.saturating_sub(1),
                ..between
            },
            height => Rect {
                y: area.y + 1,
                height: height - 1,
                ..area
            },
        };
        self.draw_columns(chart, buffer);
    }

    /// With more hosts than columns, a column shows the worst of several.
    fn draw_columns(&self, area: Rect, buffer: &mut Buffer) {
        let (width, count) = (usize::from(area.width), self.hosts.len());
        let column = |x: usize| {
            let first = x * count / width;
            let end = ((x + 1) * count / width).max(first + 1);
            let (host, watts) = self.worst(&self.hosts[first..end])?;
            let heat = if self.blamed[host.index()] {
                Heat::FINDING
            } else {
                Heat::TYPICAL
            };
            Some((watts.0 / self.full.0, self.context.theme.color(heat)))
        };
        chart::columns((0..width).map(column), area, buffer);
    }
}
