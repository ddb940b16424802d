//! The table of hosts.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use strum::VariantArray;

use crate::model::grade::{Grade, Measure, State};
use crate::model::power::Activity;
use crate::model::{HostId, Sentence};
use crate::text::{counted, printable};
use crate::tui::context::ViewContext;
use crate::tui::host_table::{Column, HostFigures};
use crate::tui::panel::{cursor_line, graphs, labels, notices};
use crate::tui::text_fit::{cut_end, cut_start, first_fitting};
use crate::tui::theme::Heat;
use crate::tui::{DisplayMode, chart, layout};

/// The borders and the headings.
pub const LINES_WITHOUT_HOSTS: u16 = 3;
/// The least in which findings are worth a panel.
const FINDINGS_HEIGHT: u16 = 5;
/// `≥191 Mb/s`
const RATE_WIDTH: u16 = 9;
const POWER_WIDTH: u16 = 6;
/// What the table takes without bars, and with room for a finding.
const WIDTH_WITHOUT_BARS: u16 = 130;
/// From this width on, differences are named and not only counted.
const DIFFERENCE_NAMES_WIDTH: u16 = 125;
const WIDEST_BAR: u16 = 24;

/// The findings and the graphs take the lines that a small cluster leaves free.
pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let needed = context.cluster.hosts().len() + usize::from(LINES_WITHOUT_HOSTS);
    let free = usize::from(area.height).saturating_sub(needed) as u16;
    let free = if free < FINDINGS_HEIGHT { 0 } else { free };
    let [table, below] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(free)]).areas(area);
    draw_table(context, table, buffer);
    let [findings, history] = layout::notices_and_graphs(below);
    notices::draw(
        context,
        true,
        context.panel("Findings", "", findings, buffer),
        buffer,
    );
    graphs::draw(context, history, buffer);
}

fn draw_table(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let (state, table) = (context.state, &context.state.table);
    let hosts = table.rows.blocks(0, table.rows.window().fit.blocks);
    let title = match state.measure.is_under_load() {
        true => "Hosts under load",
        false => "Hosts",
    };
    let count = counted(table.rows.hosts().len(), "host");
    let aside = format!("{count}; medians of the latest probes");
    let inner = context.panel(title, &aside, area, buffer);

    let figures = HostFigures::new(state, context.cluster, context.now);
    let rates = itertools::iproduct!(hosts, [Column::Send, Column::Receive]);
    let rates = rates.filter_map(|(&host, column)| Some(figures.probed(host, column)?.0));
    let watts = hosts
        .iter()
        .filter_map(|&it| context.cluster[it].power.watts());
    let cells = Cells {
        context,
        full_rate: chart::ceiling(rates.fold(0.0, f64::max)),
        full_watts: chart::ceiling(watts.fold(0.0, |most, watts| watts.0.max(most))),
        figures,
    };
    let columns = column_areas(context, inner);
    let mut lines = inner.rows();
    let at = |column: Rect, line: Rect| column.intersection(line);
    if let Some(line) = lines.next() {
        for &(column, area) in &columns {
            heading(context, column).render(at(area, line), buffer);
        }
    }
    for (&host, line) in hosts.iter().zip(lines) {
        for &(column, area) in &columns {
            cells.draw(host, column, at(area, line), buffer);
        }
        if table.rows.cursor() == Some(host) && context.display_mode == DisplayMode::Interactive {
            let style = match context.theme.is_solid() {
                true => Style::new().bg(context.theme.border).bold(),
                false => Style::new().reversed(),
            };
            buffer.set_style(line, style);
        }
    }
}

fn column_areas(context: &ViewContext, area: Rect) -> Vec<(Column, Rect)> {
    let bar = (area.width.saturating_sub(WIDTH_WITHOUT_BARS) / 3).min(WIDEST_BAR);
    let is_roomy = area.width >= 100;
    let width = |column: &Column| match column {
        Column::Host => {
            Constraint::Length((context.names.longest().max(5) + 1).min(area.width / 4))
        }
        Column::Send | Column::Receive => Constraint::Length(RATE_WIDTH + bar),
        Column::RoundTrip | Column::Loss => Constraint::Length(6),
        Column::Power => Constraint::Length(POWER_WIDTH + bar),
        Column::SwitchPort => Constraint::Length(if is_roomy { 20 } else { 11 }),
        Column::Differences if area.width >= DIFFERENCE_NAMES_WIDTH => Constraint::Fill(1),
        Column::Differences => Constraint::Length(6),
        Column::State => Constraint::Fill(1),
    };
    let layout = Layout::horizontal(Column::VARIANTS.iter().map(width));
    let areas = layout.spacing(1 + u16::from(is_roomy)).split(area);
    Column::VARIANTS
        .iter()
        .copied()
        .zip(areas.iter().copied())
        .collect()
}

/// The width of a column's figures, which stand to the right. Text stands to the left.
fn figure_width(column: Column) -> usize {
    match column {
        Column::Send | Column::Receive => RATE_WIDTH.into(),
        Column::RoundTrip | Column::Loss | Column::Power => POWER_WIDTH.into(),
        _ => 0,
    }
}

fn heading(context: &ViewContext, column: Column) -> Span<'static> {
    let table = &context.state.table;
    let (arrow, color) = match (table.sorted_by == column, table.is_reversed) {
        (false, _) => ("", context.theme.faint),
        (true, false) => ("↓", context.theme.accent),
        (true, true) => ("↑", context.theme.accent),
    };
    let indent = if column == Column::Host { " " } else { "" };
    let text = format!("{indent}{column}{arrow}");
    format!("{text:>0$}", figure_width(column)).bold().fg(color)
}

struct Cells<'a> {
    context: &'a ViewContext<'a>,
    figures: HostFigures<'a>,
    /// The ends of the bars.
    full_rate: f64,
    full_watts: f64,
}

impl Cells<'_> {
    fn draw(&self, host: HostId, column: Column, area: Rect, buffer: &mut Buffer) {
        let room = area.width.into();
        let line = match column {
            Column::Host => Some(self.name(host, room)),
            Column::Send | Column::Receive => self.probed(host, column, Measure::Rate, area.width),
            Column::RoundTrip => self.probed(host, column, Measure::P50, area.width),
            Column::Loss => self.probed(host, column, Measure::Loss, area.width),
            Column::Power => self.power(host, area, buffer),
            Column::SwitchPort => self.switch_port(host).map(|it| cut_start(&it, room).into()),
            Column::Differences => self.differences(host, room),
            Column::State => Some(self.state(host, room).into()),
        };
        let unknown = || format!("{:>1$}", State::NotMeasured.symbol(), figure_width(column));
        line.unwrap_or_else(|| self.context.faint(unknown()).into())
            .render(area, buffer);
    }

    fn name(&self, host: HostId, room: usize) -> Line<'static> {
        let mark = labels::host_mark(self.context, host, self.figures.culprits[host.index()]);
        let name = cut_start(self.context.names.of(host), room.saturating_sub(1));
        vec![mark.unwrap_or(" ".into()), name.into()].into()
    }

    fn probed(
        &self,
        host: HostId,
        column: Column,
        measure: Measure,
        room: u16,
    ) -> Option<Line<'static>> {
        let theme = self.context.theme;
        let (figure, grade) = self.figures.probed(host, column)?;
        let at_least = if grade == Grade::State(State::CpuBound) {
            "≥"
        } else {
            ""
        };
        let text = format!("{at_least}{}", measure.format(figure));
        let text = format!("{text:>0$}", figure_width(column));
        let (text, heat) = match grade {
            Grade::Figure(severity) if !severity.is_normal() => (
                text.bold().fg(theme.color(Heat::of(severity))),
                Heat::of(severity),
            ),
            _ => (text.into(), Heat::LIMIT),
        };
        let mut line = Line::from(vec![text, " ".into()]);
        let width = room.saturating_sub(RATE_WIDTH + 1);
        line.extend(chart::bar(
            figure / self.full_rate,
            width,
            theme.color(heat),
            theme.border,
        ));
        Some(line)
    }

    /// Draws the history, and gives the figure that stands before it.
    fn power(&self, host: HostId, area: Rect, buffer: &mut Buffer) -> Option<Line<'static>> {
        let (theme, power) = (self.context.theme, &self.context.cluster[host].power);
        let text = format!(
            "{:>1$}",
            power.watts()?.to_string(),
            figure_width(Column::Power)
        );
        let (text, heat) = match self.figures.culprits[host.index()] {
            Some(kind) if kind.concerns_power() => (text.bold().fg(theme.bad), Heat::FINDING),
            _ => (text.into(), Heat::TYPICAL),
        };
        let parts = [Constraint::Length(POWER_WIDTH + 1), Constraint::Fill(1)];
        let [_, history] = Layout::horizontal(parts).areas(area);
        let past = power.history.iter();
        let past = past.map(|watts| Some(((*watts)?.0 / self.full_watts, theme.color(heat))));
        chart::columns(past, history, buffer);
        Some(text.into())
    }

    fn switch_port(&self, host: HostId) -> Option<String> {
        let to = &self.figures.cable(host)?.to;
        let switch = Sentence::switch(&self.context.cluster.cabling()[to.switch].name);
        // LLDP may give a port's description, which can name a host.
        let port = to
            .port
            .as_ref()
            .map(|port| Sentence::from(" ") + Sentence::private(port));
        Some((self.context.names).sentence(&(switch + port.unwrap_or_default())))
    }

    /// The settings in which the host differs from its peers, or else their number.
    fn differences(&self, host: HostId, room: usize) -> Option<Line<'static>> {
        let cluster = self.context.cluster;
        cluster[host].facts.as_ref()?;
        let settings = Vec::from_iter(
            cluster
                .differences_of(host)
                .map(|it| printable(&it.setting)),
        );
        let (count, names) = (settings.len(), settings.join(", "));
        let forms = [names, counted(count, "setting"), count.to_string()];
        let text = first_fitting(&forms, room).unwrap_or_default().to_owned();
        Some(text.fg(self.context.theme.warning).into())
    }

    fn state(&self, host: HostId, room: usize) -> Span<'static> {
        let (context, known) = (self.context, &self.context.cluster[host]);
        let status = || cursor_line::host_status(context, host);
        let state = match self.figures.culprits[host.index()] {
            Some(kind) => kind.to_string().bold().fg(context.theme.bad),
            None => status().unwrap_or(context.faint(match known.power.activity() {
                Activity::Idle => "idle",
                Activity::Busy => "busy",
                Activity::Unknown => "up",
            })),
        };
        match &known.slurm {
            Some(slurm) => {
                let text = format!("{}, {}", printable(&slurm.state), state.content);
                Span::styled(cut_end(&text, room), state.style)
            }
            None => Span::styled(cut_end(&state.content, room), state.style),
        }
    }
}
