//! The line under the map: the figures of whatever the cursor points at.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::model::expect::LinkSpeed;
use crate::model::grade::{Grade, Measure, Scale, State, stale_after};
use crate::model::{Cell, Cluster, HostId, HostState, Metric, Pair, RailId, Sentence, sentence};
use crate::text::{counted, printable};
use crate::tui::context::ViewContext;
use crate::tui::grid::Target;
use crate::tui::state::Panel;
use crate::tui::text_fit::{join_fitting, span};

type Parts = Vec<(u8, Line<'static>)>;

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let area = area.inner(Margin::new(1, 0));
    let parts = match context.grids.target(context.state) {
        Some(Target::Pair(rail, pair)) => pair_parts(context, rail, pair),
        Some(Target::Host(host)) => host_parts(context, host),
        None => return,
    };
    join_fitting(parts, &"  ".into(), area.width).render(area, buffer);
}

fn labelled(context: &ViewContext, label: &str, value: impl ToString) -> Line<'static> {
    vec![context.faint(format!("{label} ")), value.to_string().into()].into()
}

fn pair_parts(context: &ViewContext, id: RailId, pair: Pair) -> Parts {
    let [from, to] = pair.hosts().map(|host| context.names.of(host));
    let mut parts = vec![(
        0,
        format!("{from} → {to}")
            .bold()
            .fg(context.theme.accent)
            .into(),
    )];
    let rail = context.cluster.rails().get(id.index());
    if let Some(rail) = rail.filter(|_| context.cluster.rails().len() > 1) {
        parts.push((
            1,
            labelled(
                context,
                "on",
                printable(&rail.layout.port_name).into_owned(),
            ),
        ));
    }
    let shown = context
        .grids
        .at_cursor(context.state)
        .map(|cell| cell.grade);
    parts.extend(pair_status(context, id, pair, shown).map(|status| (0, status.into())));
    let measure = context.state.measure;
    if let Some(cell) = measure
        .matrix(context.cluster, id)
        .and_then(|it| it.get(pair))
    {
        parts.extend(figures(context, id, pair, cell));
        parts.extend(
            measure
                .is_under_load()
                .then(|| (1, context.faint("under load").into())),
        );
    }
    if context.state.is_folded() && shown.is_some() {
        parts.push((6, context.faint("worst in its block").into()));
    }
    parts
}

fn figures(context: &ViewContext, id: RailId, pair: Pair, cell: &Cell) -> Parts {
    let (cluster, measure) = (context.cluster, context.state.measure);
    let mut parts = Vec::new();
    if !measure.is_under_load()
        && !matches!(
            measure,
            Measure::P50 | Measure::P99 | Measure::Loss | Measure::Rate
        )
    {
        let figure = measure.figure(cluster, &cluster[id], pair, cell);
        let label = measure.to_string().to_lowercase();
        parts.extend(figure.map(|figure| (0, labelled(context, &label, measure.format(figure)))));
    }
    if let Some(bandwidth) = cell.bandwidth.measured() {
        let at_least = if bandwidth.cpu_bound { "≥ " } else { "" };
        parts.push((1, format!("{at_least}{}", bandwidth.rate()).bold().into()));
        if bandwidth.cpu_bound {
            parts.push((
                2,
                State::CpuBound
                    .to_string()
                    .fg(context.theme.state_color(State::CpuBound))
                    .into(),
            ));
        } else if let Some(expected) = expected_rate(cluster, id, pair) {
            parts.push((4, context.faint(format!("({expected})")).into()));
        }
    }
    let latency = cell.latency.measured();
    parts.extend(latency.map(|latency| (1, labelled(context, "p50", latency.p50()))));
    // A load keeps only the p50 of each pair.
    if let Some(latency) = latency.filter(|_| !measure.is_under_load()) {
        let rank = |own| if measure == own { 0 } else { 3 };
        parts.push((
            rank(Measure::P99) * 2,
            labelled(context, "p99", latency.p99()),
        ));
        parts.extend(
            latency
                .loss()
                .map(|loss| (rank(Measure::Loss), labelled(context, "loss", loss))),
        );
        parts.push((
            7,
            context
                .faint(counted(latency.samples.into(), "sample"))
                .into(),
        ));
    }
    let metric = match context.state.focus {
        Panel::Map(metric) => metric,
        Panel::Power => Metric::Latency,
    };
    parts.extend(age(context, id, cell, metric).map(|age| (2, age.into())));
    parts
}

/// `expected 191 Mb/s`
pub fn expected_rate(cluster: &Cluster, rail: RailId, pair: Pair) -> Option<String> {
    let speed = LinkSpeed::of_pair(cluster, rail, pair);
    let scale = Scale::of(cluster, rail, Measure::Rate, speed)?;
    Some(format!("expected {}", Measure::Rate.format(scale.expected)))
}

/// How old a figure is, and whether that is too old.
pub fn age(
    context: &ViewContext,
    rail: RailId,
    cell: &Cell,
    metric: Metric,
) -> Option<Span<'static>> {
    let age = context.now.since(match metric {
        Metric::Latency => cell.latency.measured()?.at(),
        Metric::Bandwidth => cell.bandwidth.measured()?.at(),
    });
    Some(match stale_after(&context.cluster[rail], metric) {
        Some(limit) if age > limit && !context.state.measure.is_under_load() => {
            format!("stale: {} ago", span(age)).fg(context.theme.warning)
        }
        _ => context.faint(format!("{} ago", span(age))),
    })
}

/// Why a pair lacks figures or, failing that, the state that a map shows for it.
pub fn pair_status(
    context: &ViewContext,
    rail: RailId,
    pair: Pair,
    shown: Option<Grade>,
) -> Option<Span<'static>> {
    let cluster = context.cluster;
    let span = |state, text: Sentence| {
        Some(
            context
                .names
                .sentence(&text)
                .fg(context.theme.state_color(state)),
        )
    };
    for host in pair.hosts() {
        if matches!(cluster[host].state, HostState::Down { .. }) {
            return span(State::HostDown, cluster.host_named(host) + " is down");
        }
    }
    let cell = (cluster.rails().get(rail.index())).and_then(|rail| rail.matrix.get(pair));
    let missing = cell.and_then(|_| State::of_missing(cluster, rail, pair));
    let is_blocked = shown == Some(Grade::State(State::Blocked));
    match (
        missing.map(|own| if is_blocked { State::Blocked } else { own }),
        shown,
    ) {
        (None, Some(Grade::State(State::Affected))) => {
            span(State::Affected, "affected by a finding".into())
        }
        (None | Some(State::Busy | State::NotConnected), Some(Grade::State(state)))
            if state >= State::SlowUnderLoad =>
        {
            span(state, state.to_string().into())
        }
        (Some(State::Busy), _) => span(State::Busy, "busy: latency only".into()),
        (Some(state), _) => span(
            state,
            sentence![format!("{state}: "), cluster.pair_error(rail, pair)?],
        ),
        (None, _) if cell.is_none() => span(State::NotMeasured, "not measured yet".into()),
        (None, _) => None,
    }
}

fn host_parts(context: &ViewContext, id: HostId) -> Parts {
    let host = &context.cluster[id];
    let (power, names) = (&host.power, context.names);
    let parts = [
        Some((
            0,
            names
                .of(id)
                .to_owned()
                .bold()
                .fg(context.theme.accent)
                .into(),
        )),
        host_status(context, id).map(|status| (0, status.into())),
        power
            .watts()
            .map(|watts| (1, watts.to_string().bold().into())),
        power
            .scope()
            .map(|scope| (3, context.faint(format!("({scope})")).into())),
        power
            .idle_watts()
            .map(|watts| (2, labelled(context, "idles at", watts))),
        power
            .latest
            .as_ref()
            .and_then(|sample| Some((4, labelled(context, "CPUs", sample.cpu_busy?)))),
        Some(power.gpus().len())
            .filter(|&gpus| gpus > 0)
            .map(|gpus| (5, counted(gpus, "GPU").into())),
        host.spec.rack.as_ref().map(|rack| {
            (
                6,
                labelled(
                    context,
                    "rack",
                    names.sentence(&Sentence::racks([rack.as_str()])),
                ),
            )
        }),
    ];
    parts.into_iter().flatten().collect()
}

/// Why a host isn't probed in full.
pub fn host_status(context: &ViewContext, id: HostId) -> Option<Span<'static>> {
    let host = &context.cluster[id];
    let (state, text) = match (&host.state, &host.busy) {
        (HostState::Connecting, _) => (State::NotMeasured, "connecting".into()),
        (HostState::Down { reason, lost: true }, _) => (
            State::HostDown,
            sentence!["connection lost: ", Sentence::private(reason)],
        ),
        (HostState::Down { reason, .. }, _) => (
            State::HostDown,
            sentence!["unreachable: ", Sentence::private(reason)],
        ),
        (HostState::Alias { of }, _) => (
            State::NotMeasured,
            sentence!["same machine as ", context.cluster.host_named(*of)],
        ),
        (HostState::Up, Some(busy)) => (State::Busy, sentence!["busy: ", Sentence::private(busy)]),
        (HostState::Up, None) => return None,
    };
    Some(
        context
            .names
            .sentence(&text)
            .fg(context.theme.state_color(state)),
    )
}
