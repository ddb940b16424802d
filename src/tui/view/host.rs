//! One host: its row and its column of the map, its ports and its sensors.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;

use super::text_panel::TextPanel;
use super::verdict;
use crate::model::expect::LinkSpeed;
use crate::model::grade::{Grade, Grader, Measure, Scale, State, WorstCell};
use crate::model::port::{CounterCause, Port};
use crate::model::{Host, HostId, Pair};
use crate::text::{counted, grouped, printable};
use crate::tui::chart;
use crate::tui::context::ViewContext;
use crate::tui::panel::{cursor_line, tile};
use crate::tui::text_fit::span;
use crate::tui::theme::Heat;
use crate::units::{Nanos, Watts, median};
use crate::wire::facts::PortKind;
use crate::wire::power::{Draw, GpuState};

/// From this width on, charts stand beside the text.
const CHARTS_WIDTH: u16 = 130;

pub fn draw(context: &ViewContext, id: HostId, area: Rect, buffer: &mut Buffer) -> usize {
    let [strips, mut below] =
        Layout::vertical([Constraint::Length(6), Constraint::Fill(1)]).areas(area);
    draw_strips(context, id, strips, buffer);
    let host = &context.cluster[id];
    if area.width >= CHARTS_WIDTH {
        let [left, right] =
            Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)]).areas(below);
        draw_charts(context, host, right, buffer);
        below = left;
    }
    let mut page = TextPanel::new(context, below);
    describe_host(context, id, &mut page);
    for seen in context
        .cluster
        .verdict()
        .active()
        .filter(|seen| seen.finding.blamed_hosts().contains(&id))
    {
        page.gap();
        verdict::describe(context, seen, &mut page);
    }
    let differences = context.cluster.differences_of(id);
    let differences = differences.map(|it| printable(&it.describe()).into_owned());
    page.list("Differences from its peers", differences.collect());
    list_ports(context, id, &mut page);
    list_sensors(context, host, &mut page);
    page.draw("Ports and sensors", buffer)
}

/// The host's row and column of both heatmaps, each with its median.
fn draw_strips(context: &ViewContext, id: HostId, area: Rect, buffer: &mut Buffer) {
    let (cluster, state) = (context.cluster, context.state);
    let inner = context.panel(
        context.names.of(id),
        "its row and column, with their medians",
        area,
        buffer,
    );
    let graders = [Measure::Rate, Measure::P50].map(|measure| {
        (
            measure,
            Grader::new(cluster, context.now, measure, state.rail),
        )
    });
    let strips = [
        ("sends at", &graders[0], false),
        ("receives at", &graders[0], true),
        ("p50 to peers", &graders[1], false),
        ("p50 from peers", &graders[1], true),
    ];
    for ((label, (measure, grader), inward), line) in strips.into_iter().zip(inner.rows()) {
        let pair = |&peer| {
            if inward {
                Pair::new(peer, id)
            } else {
                Pair::new(id, peer)
            }
        };
        let peers = state.columns.hosts().iter();
        let cells = peers
            .map(|peer| grader.pair(cluster, pair(peer)))
            .collect_vec();
        let figure = |cell: &WorstCell| {
            let is_exact = !matches!(cell.grade, Grade::State(state) if state == State::CpuBound || state.is_outdated());
            measure.read(cluster, cell.rail.filter(|_| is_exact)?, cell.pair)
        };
        let median = median(cells.iter().filter_map(figure)).map(|median| measure.format(median));

        let widths = [
            Constraint::Length(14),
            Constraint::Length(8),
            Constraint::Fill(1),
        ];
        let [name, value, strip] = Layout::horizontal(widths).spacing(1).areas(line);
        context.faint(label).render(name, buffer);
        median.unwrap_or_default().render(value, buffer);
        let blocks = cells.chunks(cells.len().div_ceil(strip.width.max(1).into()).max(1));
        let width = (usize::from(strip.width) / blocks.len().max(1)).clamp(1, 4);
        for (block, x) in blocks.zip((strip.left()..strip.right()).step_by(width)) {
            let mut worst = block[0];
            block.iter().for_each(|cell| worst.keep_worse(*cell));
            let face = if tile::is_filled(worst.grade) {
                width - usize::from(width >= 3)
            } else {
                1
            };
            for x in (x..).take(face) {
                tile::paint(context.theme, worst.grade, &mut buffer[(x, strip.y)]);
            }
        }
    }
}

fn draw_charts(context: &ViewContext, host: &Host, area: Rect, buffer: &mut Buffer) {
    let [top, bottom] = Layout::vertical([Constraint::Fill(1); 2]).areas(area);
    let point = |watts: &Option<Watts>| Some(((*watts)?.0, Heat::TYPICAL));
    let points = host.power.history.iter().map(point).collect_vec();
    chart::history(
        context,
        "Power",
        &points,
        |top| Watts(top).to_string(),
        top,
        buffer,
    );

    let cluster = context.cluster;
    let first_rail = cluster.rail_ids().next();
    let scale =
        first_rail.and_then(|rail| Scale::of(cluster, rail, Measure::P50, LinkSpeed::default()));
    let heat = |time: Nanos| {
        scale.map_or(Heat::TYPICAL, |scale| {
            Heat::of(scale.severity(time.0 as f64))
        })
    };
    let range = chart::range([&host.round_trips].into_iter());
    chart::histogram(context, &host.round_trips, range, heat, bottom, buffer);
}

fn describe_host(context: &ViewContext, id: HostId, page: &mut TextPanel) {
    let host = &context.cluster[id];
    if let Some(status) = cursor_line::host_status(context, id) {
        page.field("state", &status.content, status.style);
    }
    if let Some(slurm) = &host.slurm {
        page.field("Slurm", &slurm.to_string(), Style::new());
    }
    let rack = host.spec.rack.as_ref().map(|rack| format!("rack {rack}"));
    let facts = host.facts.iter().flat_map(|facts| {
        let cpus = Some(counted(facts.cpus as usize, "CPU"));
        [
            Some(facts.hostname.clone()),
            cpus,
            facts.cpu_model.clone(),
            Some(format!("{} {}", facts.kernel, facts.arch)),
        ]
    });
    page.field(
        "host",
        &facts.chain([rack]).flatten().join(", "),
        Style::new(),
    );
}

fn list_ports(context: &ViewContext, id: HostId, page: &mut TextPanel) {
    let cluster = context.cluster;
    let attachments = || {
        cluster
            .rails()
            .iter()
            .flat_map(|rail| rail.layout.attachments(id))
    };
    let is_probed =
        |port: &Port| attachments().any(|attachment| attachment.port == port.facts.name);
    let ports = cluster[id]
        .ports
        .iter()
        .filter(|port| is_probed(port) || port.facts.kind != PortKind::Loopback);
    for (place, port) in ports
        .sorted_by_key(|port| (!is_probed(port), !port.facts.link.up))
        .enumerate()
    {
        if place == 0 {
            page.heading("Ports");
        }
        describe_port(context, port, is_probed(port), page);
    }
}

fn describe_port(context: &ViewContext, port: &Port, is_probed: bool, page: &mut TextPanel) {
    let (facts, theme) = (&port.facts, context.theme);
    let link = [
        Some(if facts.link.up { "up" } else { "down" }.to_owned()),
        facts.link.speed.map(|speed| speed.to_string()),
        facts.link.width.map(|lanes| counted(lanes.into(), "lane")),
        facts.addresses.first().map(ToString::to_string),
        facts.mtu.map(|mtu| format!("MTU {mtu}")),
        facts
            .rdma
            .as_ref()
            .map(|rdma| format!("RDMA {}:{}", rdma.device, rdma.port)),
        facts.master.as_ref().map(|master| format!("in {master}")),
        (!is_probed).then(|| "not probed".to_owned()),
    ];
    let color = match (facts.link.up, is_probed) {
        (true, _) => theme.text,
        (false, true) => theme.bad,
        (false, false) => theme.faint,
    };
    page.field(
        &facts.name,
        &link.into_iter().flatten().join(", "),
        Style::new().fg(color),
    );
    if let Some(load) = port.load.filter(|_| facts.link.up) {
        let (sending, receiving, foreign) = (load.sending, load.receiving, load.foreign);
        page.field(
            "  traffic",
            &format!("{sending} out, {receiving} in; {foreign} is other traffic"),
            Style::new(),
        );
    }
    if let Some(last) = port.outages.last_flap {
        let text = format!(
            "{}, the last {} ago",
            port.outages.flaps,
            span(context.now.since(last))
        );
        page.field("  flaps", &text, Style::new().fg(theme.bad));
    }
    for (label, cause, color) in [
        ("  errors", CounterCause::Corruption, theme.bad),
        ("  queues", CounterCause::Congestion, theme.warning),
        ("  other", CounterCause::Ambiguous, theme.text),
    ] {
        let counters = port
            .counters
            .iter()
            .filter(|history| history.counter.cause() == cause)
            .collect_vec();
        let risen = counters.iter().filter_map(|history| {
            let (risen, ago) = (
                grouped(history.risen),
                span(context.now.since(history.last_rise?)),
            );
            Some(format!("{} +{risen} ({ago} ago)", history.counter))
        });
        let risen = risen.collect_vec().join(", ");
        if !risen.is_empty() {
            page.field(label, &risen, Style::new().fg(color));
        } else if is_probed && !counters.is_empty() && cause != CounterCause::Ambiguous {
            let counters = counters.iter().map(|history| history.counter).join(", ");
            page.field(
                label,
                &format!("no rise in {counters}"),
                Style::new().fg(theme.faint),
            );
        }
    }
}

fn list_sensors(context: &ViewContext, host: &Host, page: &mut TextPanel) {
    let power = &host.power;
    if power.latest.is_none() && power.node_readings().next().is_none() {
        return;
    }
    let (plain, faint) = (Style::new(), Style::new().fg(context.theme.faint));
    let draw = |label: &str, draw: &Draw, page: &mut TextPanel| match draw {
        Draw::Known { watts, scope } => page.field(label, &format!("{watts} ({scope})"), plain),
        Draw::Pending => page.field(label, "no reading yet", faint),
        Draw::Unknown(reason) => page.field(label, reason, faint),
    };
    page.heading("Power");
    match power.watts().zip(power.scope()) {
        Some((watts, scope)) => {
            draw("now", &Draw::Known { watts, scope }, page);
            page.field("", power.note().unwrap_or_default(), faint);
        }
        None => page.field("now", power.note().unwrap_or("no reading yet"), faint),
    }
    if let Some(idle) = host.power.idle_watts() {
        page.field("at idle", &idle.to_string(), plain);
    }
    for reading in power.node_readings() {
        draw(&reading.source.to_string(), &reading.draw, page);
    }
    let Some(sample) = &power.latest else {
        return;
    };
    if let Some(busy) = sample.cpu_busy {
        page.field("CPUs", &format!("{busy} busy"), plain);
    }
    for sensor in &sample.sensors {
        draw(&sensor.name, &sensor.draw, page);
    }
    for (number, gpu) in sample.gpus.iter().enumerate() {
        let (state, style) = match gpu.state {
            GpuState::Unknown => (None, plain),
            GpuState::Idle => (Some("idle"), plain),
            GpuState::Computing => (Some("computing"), plain),
            GpuState::Suspended => (Some("suspended"), faint),
            GpuState::Lost => (Some("lost"), plain.fg(context.theme.bad)),
        };
        let parts = [
            gpu.watts.map(|watts| watts.to_string()),
            state.map(str::to_owned),
            Some(format!("{} at {}", gpu.name, gpu.bus_id)),
            gpu.holder
                .as_ref()
                .map(|holder| format!("held by {holder}")),
        ];
        page.field(
            &format!("GPU {number}"),
            &parts.into_iter().flatten().join(", "),
            style,
        );
    }
}
