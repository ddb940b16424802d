//! The first line, in every view: what is shown, how much of it reports, and the verdict.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::model::settings::{Origin, Probes};
use crate::model::summary::total_power;
use crate::model::{Progress, RailId, RunStage};
use crate::text::{counted, printable};
use crate::tui::context::{Playback, ViewContext};
use crate::tui::state::View;
use crate::tui::text_fit::{join_fitting, stopwatch};
use crate::tui::{DisplayMode, chart};

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    let badges = badges(context);
    let verdict = Line::from(match verdict(context) {
        (text, color) if context.cluster.verdict().active().next().is_some() => {
            Span::styled(format!(" {text} "), context.theme.badge(color))
        }
        (text, color) => format!("{text} ").fg(color),
    });
    let [left, middle, right] = Layout::horizontal([
        Constraint::Min(badges.width() as u16),
        Constraint::Fill(u16::MAX),
        Constraint::Length(verdict.width() as u16 + 1),
    ])
    .areas(area);
    badges.render(left, buffer);
    join_fitting(facts(context), &context.faint(" · "), middle.width).render(middle, buffer);
    verdict.right_aligned().render(right, buffer);
}

/// The name, and each way in which the picture is not the real cluster as it is now.
fn badges(context: &ViewContext) -> Line<'static> {
    let theme = context.theme;
    let mut spans = vec![" fabtop ".bold().fg(theme.accent)];
    let mut badge = |text: &'static str, color| {
        spans.extend([Span::styled(text, theme.badge(color)), " ".into()])
    };
    if context.cluster.settings().origin == Origin::Simulated {
        badge(" simulated ", theme.warning);
    }
    match context.playback {
        Playback::Replay { .. } => badge(" replay ", theme.accent),
        Playback::Live { recording: true } => spans.push("● rec ".fg(theme.bad)),
        Playback::Live { recording: false } => {}
    }
    spans.into()
}

fn facts(context: &ViewContext) -> Vec<(u8, Line<'static>)> {
    let cluster = context.cluster;
    let (up, all) = (cluster.hosts_up(), cluster.machines());
    let color = if up == all {
        context.theme.text
    } else {
        context.theme.warning
    };
    let hosts = vec![format!("{up}/{all}").bold().fg(color), " hosts".into()];
    let mut facts = vec![(0, hosts.into())];
    if let Playback::Replay { length, speed } = context.playback {
        let [now, length] = [context.now, length].map(|moment| moment.since_start());
        let position = format!("{}/{} ×{speed}", stopwatch(now), stopwatch(length));
        let share = now.div_duration_f64(length);
        facts.push((1, position.into()));
        facts.push((
            7,
            chart::bar(share, 20, context.theme.accent, context.theme.border),
        ));
    }
    let load = cluster.full_load().filter(|load| load.is_running);
    if let Some(load) = load {
        let times = [load.elapsed(), load.plan.duration()].map(stopwatch);
        let text = format!("full load {}", times.join("/"));
        facts.push((0, text.bold().fg(context.theme.warning).into()));
    }
    let probes = match cluster.settings().probes {
        Probes::All => (5, format!("probes {}", cluster.settings().budget)),
        Probes::LatencyOnly => (3, "latency only".to_owned()),
        Probes::Passive => (3, "passive".to_owned()),
    };
    let texts = [
        rail(context).map(|rail| (2, rail)),
        sweep(cluster.progress())
            .filter(|_| load.is_none())
            .map(|sweep| (4, sweep)),
        total_power(cluster).map(|(watts, _)| (3, watts.to_string())),
        Some(probes).filter(|_| load.is_none()),
        Some((8, format!("{} sent", cluster.traffic()))),
        Some((6, format!("{} UTC", context.clock(context.now)))),
    ];
    facts.extend(
        texts
            .into_iter()
            .flatten()
            .map(|(rank, text)| (rank, text.into())),
    );
    facts
}

fn rail(context: &ViewContext) -> Option<String> {
    let rails = context.cluster.rails();
    let chosen = match context.state.view {
        View::Pair(rail, _) => Some(rail),
        View::Fabric => context.state.rail.or(Some(RailId(0))),
        _ => context.state.rail,
    };
    let layout = &rails.get(chosen.map_or(0, |rail| rail.index()))?.layout;
    let name = match context.display_mode {
        DisplayMode::Interactive => printable(&layout.to_string()).into_owned(),
        DisplayMode::Kiosk => printable(&layout.port_name).into_owned(),
    };
    let (count, transport) = (rails.len(), layout.transport);
    Some(match chosen {
        _ if count == 1 => format!("{name} {transport}"),
        Some(rail) => format!("rail {}/{count} {name} {transport}", rail.index() + 1),
        None if rails.iter().all(|rail| rail.layout.transport == transport) => {
            format!("worst of {count} {transport} rails")
        }
        None => format!("worst of {count} rails"),
    })
}

fn sweep(progress: Progress) -> Option<String> {
    let Progress {
        sweep,
        done,
        total,
        retesting,
    } = progress;
    match sweep {
        0 => None,
        _ if retesting => Some("retesting".to_owned()),
        _ => Some(format!(
            "sweep {sweep}, {}%",
            (done * 100 / total.max(1)).min(100)
        )),
    }
}

/// "No findings" needs a complete verdict, or it would only mean "not looked".
pub fn verdict(context: &ViewContext) -> (String, Color) {
    let (cluster, theme) = (context.cluster, context.theme);
    let down = cluster.machines() - cluster.hosts_up();
    match cluster.verdict().active().count() {
        0 if !cluster.all_have_answered() => ("connecting…".into(), theme.faint),
        0 if down > 0 => (format!("{down} down"), theme.warning),
        0 if cluster.verdict().status.stage == RunStage::FirstSweep => {
            ("measuring…".into(), theme.faint)
        }
        0 if !cluster.is_complete() => ("no verdict".into(), theme.warning),
        0 => ("no findings".into(), theme.good),
        count => (counted(count, "finding"), theme.bad),
    }
}
