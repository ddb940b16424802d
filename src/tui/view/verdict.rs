//! The verdict in full: each finding with its evidence, and what was and wasn't tested.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};

use super::text_panel::TextPanel;
use crate::model::TrackedFinding;
use crate::text::{counted, printable};
use crate::tui::context::ViewContext;
use crate::tui::panel::notices::{self, Notice};

/// The ports of one finding that are listed; the report has them all.
const MOST_PORTS: usize = 8;

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) -> usize {
    let verdict = context.cluster.verdict();
    let mut page = TextPanel::new(context, area);
    let (active, cleared): (Vec<_>, Vec<_>) =
        verdict.findings.iter().partition(|seen| seen.is_active());
    let incomplete = context.cluster.why_incomplete();
    if active.is_empty() {
        page.line(match incomplete.is_empty() {
            true => "No findings at present.",
            false => "No verdict at present.",
        });
    }
    for seen in active {
        page.gap();
        describe(context, seen, &mut page);
    }
    let reasons = incomplete.iter();
    let reasons = reasons.map(|reason| notices::describe_incomplete(context, reason));
    page.list("Incomplete", reasons.collect());
    page.list("Down", notices::unblamed_down(context));
    let past = |seen: &&TrackedFinding| {
        format!(
            "{} ({})",
            notices::summary(context, &seen.finding),
            times(context, seen)
        )
    };
    page.list("Cleared", cleared.iter().map(past).collect());

    let notes = notices::input_notes(context).chain(notices::shown(context, &verdict.notes));
    page.list(
        "Notes",
        notes.chain(notices::missing_watts(context)).collect(),
    );
    page.list("Not tested", notices::not_tested(context));
    let layouts = context.cluster.rails().iter().map(|rail| &rail.layout);
    let by_reason = layouts.chunk_by(|rail| (rail.transport, &rail.reason));
    let rails = by_reason
        .into_iter()
        .map(|((transport, reason), mut rails)| {
            printable(&format!("{} over {transport}: {reason}", rails.join(", "))).into_owned()
        });
    let cables = context.cluster.rails().iter().filter_map(|rail| {
        let text = format!("{}: {}", rail.layout, rail.cables?);
        Some(printable(&text).into_owned())
    });
    page.list("Probed", rails.chain(cables).collect());
    page.draw("Verdict", buffer)
}

pub fn describe(context: &ViewContext, seen: &TrackedFinding, page: &mut TextPanel) {
    let finding = &seen.finding;
    let summary = notices::summary(context, finding);
    page.notice(&Notice::new(
        "▲ ".fg(context.theme.bad),
        summary,
        Style::new().bold(),
    ));
    let plain = Style::new();
    page.field(
        "  kind",
        &format!("{}, {}", finding.kind, times(context, seen)),
        plain,
    );
    for port in finding.ports.iter().take(MOST_PORTS) {
        let plugged_into = port.plugged_into.as_ref().map(|end| format!("on {end}"));
        let details = [&port.mac, &port.pci, &port.rdma_device, &plugged_into]
            .into_iter()
            .flatten()
            .join("  ");
        page.field(
            "  port",
            &format!(
                "{} {}  {details}",
                context.cluster.name(port.host),
                port.name
            ),
            plain,
        );
    }
    if finding.ports.len() > MOST_PORTS {
        page.field(
            "",
            &format!("and {} more", finding.ports.len() - MOST_PORTS),
            plain,
        );
    }
    for cable in &finding.cables {
        page.field("  cable", &cable.to_string(), plain);
    }
    if let Some(flow) = finding.flow {
        page.field("  flow", &flow.describe(context.cluster), plain);
    }
    page.field("  evidence", &finding.evidence.join("; "), plain);
    let advice = context.names.flag_hints.apply(&finding.advice);
    page.field("  advice", &advice, plain.fg(context.theme.accent));
}

fn times(context: &ViewContext, seen: &TrackedFinding) -> String {
    let first = context.clock(seen.first_seen);
    let span = match seen.cleared {
        Some(cleared) => format!("{first} to {} UTC", context.clock(cleared)),
        None => format!("since {first} UTC"),
    };
    match seen.count {
        ..2 => span,
        count => format!("{}, {span}", counted(count as usize, "time")),
    }
}
