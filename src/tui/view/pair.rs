//! One pair, with its two directions side by side.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::Widget;

use crate::model::expect::LinkSpeed;
use crate::model::grade::{self, Grade, Measure, Scale, Severity, State};
use crate::model::{Cell, Metric, Pair, RailId, Trace};
use crate::text::{counted, printable};
use crate::tui::chart;
use crate::tui::context::ViewContext;
use crate::tui::panel::cursor_line;
use crate::tui::text_fit::{join_fitting, wrap_indented};
use crate::tui::theme::Heat;
use crate::units::Nanos;

pub fn draw(context: &ViewContext, rail: RailId, pair: Pair, area: Rect, buffer: &mut Buffer) {
    let inspection = context.cluster.inspection();
    let inspection = inspection.filter(|open| (open.rail, open.pair) == (rail, pair));
    let blank = Trace::default();
    let traces = inspection.map_or([&blank; 2], |open| [&open.forward, &open.backward]);
    let range = chart::range(traces.iter().map(|trace| &trace.round_trips));

    let halves: [Rect; 2] = Layout::horizontal([Constraint::Fill(1); 2]).areas(area);
    let ways = [pair, pair.reversed()].map(|pair| OneWay {
        context,
        rail,
        pair,
    });
    let figures = ways
        .each_ref()
        .map(|way| way.figures(halves[1].width.saturating_sub(4)));
    let height = figures.iter().map(Vec::len).max().unwrap_or(0) as u16 + 2;
    for (way, figures, trace, half) in itertools::izip!(ways, figures, traces, halves) {
        let [top, histogram, latency, bandwidth] = Layout::vertical([
            Constraint::Length(height),
            Constraint::Fill(3),
            Constraint::Fill(2),
            Constraint::Fill(2),
        ])
        .areas(half);
        let title = way
            .pair
            .hosts()
            .map(|host| context.names.of(host))
            .join(" → ");
        Text::from(figures).render(context.panel(&title, &way.ports(), top, buffer), buffer);
        let heat = |time: Nanos| way.heat(Measure::P50, time.0 as f64);
        chart::histogram(context, &trace.round_trips, range, heat, histogram, buffer);
        way.history(
            Measure::P50,
            trace.p50s.iter().map(|(_, time)| time.0),
            latency,
            buffer,
        );
        way.history(
            Measure::Rate,
            trace.rates.iter().map(|(_, rate)| rate.0),
            bandwidth,
            buffer,
        );
    }
}

/// One direction of the pair.
struct OneWay<'a> {
    context: &'a ViewContext<'a>,
    rail: RailId,
    pair: Pair,
}

impl OneWay<'_> {
    fn ports(&self) -> String {
        let ends = self.context.cluster[self.rail].layout.ends(self.pair);
        let ports = ends.map(|(near, far)| format!("{} → {}", near.port, far.port));
        printable(&ports.unwrap_or_default()).into_owned()
    }

    fn scale(&self, measure: Measure) -> Option<Scale> {
        let cluster = self.context.cluster;
        let speed = LinkSpeed::of_pair(cluster, self.rail, self.pair);
        Scale::of(cluster, self.rail, measure, speed)
    }

    fn grade(&self, measure: Measure) -> Grade {
        let ViewContext { cluster, now, .. } = *self.context;
        grade::of_pair(cluster, now, measure, self.rail, self.pair)
    }

    /// For a figure of the history, which no retest has checked.
    fn heat(&self, measure: Measure, figure: f64) -> Heat {
        let severity = |scale: Scale| scale.unconfirmed_severity(figure);
        Heat::of(self.scale(measure).map_or(Severity::EXPECTED, severity))
    }

    fn history(
        &self,
        measure: Measure,
        figures: impl Iterator<Item = u64>,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let point = |figure| Some((figure as f64, self.heat(measure, figure as f64)));
        let points = figures.map(point).collect_vec();
        chart::history(
            self.context,
            &measure.to_string(),
            &points,
            |top| measure.format(top),
            area,
            buffer,
        );
    }

    fn figures(&self, width: u16) -> Vec<Line<'static>> {
        let context = self.context;
        let mut lines = Vec::new();
        let (latency, rate) = (self.grade(Measure::P50), self.grade(Measure::Rate));
        let shown = match latency {
            Grade::State(state) if state.is_fault() => latency,
            _ => rate,
        };
        if let Some(status) = cursor_line::pair_status(context, self.rail, self.pair, Some(shown)) {
            lines = wrap_indented("".into(), &status.content, status.style, width, 3);
        }
        let Some(cell) = context.cluster[self.rail].matrix.get(self.pair) else {
            return lines;
        };
        let measures = [
            Measure::Rate,
            Measure::P50,
            Measure::P99,
            Measure::Loss,
            Measure::RateChange,
            Measure::LatencyChange,
        ];
        lines.extend(
            measures
                .into_iter()
                .filter_map(|measure| self.figure(measure, cell, width)),
        );
        lines.extend(self.source_ports(cell));
        if let Some(size) = cell
            .latency
            .measured()
            .and_then(|latency| latency.largest_packet())
        {
            let text = format!("path MTU is {size}");
            lines.extend(wrap_indented(
                "".into(),
                &text,
                Style::new().fg(context.theme.bad),
                width,
                2,
            ));
        }
        lines
    }

    /// With ECMP, the source port decides which path a reading took.
    fn source_ports(&self, cell: &Cell) -> Option<Line<'static>> {
        let ports = [("rate", Metric::Bandwidth), ("p50", Metric::Latency)]
            .into_iter()
            .filter_map(|(label, metric)| Some(format!("{label} {}", cell.source_port(metric)?)))
            .join(", ");
        (!ports.is_empty()).then(|| self.context.faint(format!("source port: {ports}")).into())
    }

    /// A figure, and as much as fits of what it takes to judge it.
    fn figure(&self, measure: Measure, cell: &Cell, width: u16) -> Option<Line<'static>> {
        let (context, cluster) = (self.context, self.context.cluster);
        let figure = measure.figure(cluster, &cluster[self.rail], self.pair, cell)?;
        let bandwidth = cell
            .bandwidth
            .measured()
            .filter(|_| measure == Measure::Rate);
        let cpu_bound = bandwidth.is_some_and(|bandwidth| bandwidth.cpu_bound);
        let is_bad =
            matches!(self.grade(measure), Grade::Figure(severity) if !severity.is_normal());
        let color = if is_bad {
            context.theme.bad
        } else {
            context.theme.text
        };
        let label = match measure {
            Measure::Rate => "rate",
            Measure::P50 => "p50",
            Measure::P99 => "p99",
            Measure::Loss => "loss",
            _ => &measure.to_string().to_lowercase(),
        };
        let value = format!("{:<8}", measure.format(figure)).bold().fg(color);
        let mut parts: Vec<(u8, Line)> =
            vec![(0, vec![context.faint(format!("{label:<4} ")), value].into())];
        let mut add =
            |rank, span: Option<Span<'static>>| parts.extend(span.map(|span| (rank, span.into())));
        let faint = |text: String| context.faint(text);
        if let Measure::Rate | Measure::P50 = measure {
            add(
                1,
                cpu_bound.then(|| State::CpuBound.to_string().fg(context.theme.good)),
            );
            let expected = match measure {
                Measure::Rate => cursor_line::expected_rate(cluster, self.rail, self.pair),
                _ => self
                    .scale(measure)
                    .map(|scale| format!("typical {}", measure.format(scale.expected))),
            };
            add(2, expected.map(faint));
            add(
                3,
                cursor_line::age(context, self.rail, cell, measure.metric()),
            );
        }
        if let Some(bandwidth) = bandwidth {
            add(4, Some(faint(counted(bandwidth.streams.into(), "stream"))));
            add(
                5,
                Some(faint(match bandwidth.concurrent_bursts {
                    0 => "probed alone".to_owned(),
                    others => format!("with {}", counted(others.into(), "concurrent burst")),
                })),
            );
        }
        let latency = cell.latency.measured().filter(|_| measure == Measure::P99);
        add(
            2,
            latency
                .map(|latency| faint(format!("of {}", counted(latency.samples.into(), "sample")))),
        );
        Some(join_fitting(parts, &"  ".into(), width))
    }
}
