//! The verdict in full: each finding with its evidence, and what was and wasn't tested.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};

use super::page::Page;
use crate::model::Seen;
use crate::text::{counted, printable};
use crate::tui::panel::notices::{self, Notice};
use crate::tui::scene::Scene;

/// The ports of one finding that are listed; the report has them all.
const MOST_PORTS: usize = 8;

pub fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) -> usize {
    let verdict = &scene.cluster.verdict;
    let mut page = Page::new(scene, area);
    let (active, cleared): (Vec<_>, Vec<_>) =
        verdict.findings.iter().partition(|seen| seen.is_active());
    let incomplete = scene.cluster.why_incomplete();
    if active.is_empty() {
        page.line(match incomplete.is_empty() {
            true => "No findings at present.",
            false => "No verdict at present.",
        });
    }
    for seen in active {
        page.gap();
        describe(scene, seen, &mut page);
    }
    let reasons = incomplete.iter();
    let reasons = reasons.map(|reason| notices::describe_incomplete(scene, reason));
    page.list("Incomplete", reasons.collect());
    page.list("Down", notices::unblamed_down(scene));
    let past = |seen: &&Seen| {
        format!(
            "{} ({})",
            notices::summary(scene, &seen.finding),
            times(scene, seen)
        )
    };
    page.list("Cleared", cleared.iter().map(past).collect());

    let notes = notices::input_notes(scene).chain(notices::shown(scene, &verdict.notes));
    page.list(
        "Notes",
        notes.chain(notices::missing_watts(scene)).collect(),
    );
    page.list("Not tested", notices::not_tested(scene));
    let layouts = scene.cluster.rails.iter().map(|rail| &rail.layout);
    let rails = layouts.map(|rail| {
        printable(&format!("{rail} over {}: {}", rail.transport, rail.reason)).into_owned()
    });
    page.list("Probed", rails.collect());
    page.draw("Verdict", buffer)
}

pub fn describe(scene: &Scene, seen: &Seen, page: &mut Page) {
    let finding = &seen.finding;
    let summary = notices::summary(scene, finding);
    page.notice(&Notice::new(
        "▲ ".fg(scene.theme.bad),
        summary,
        Style::new().bold(),
    ));
    let plain = Style::new();
    page.field(
        "  kind",
        &format!("{}, {}", finding.kind, times(scene, seen)),
        plain,
    );
    for port in finding.ports.iter().take(MOST_PORTS) {
        let details = [&port.mac, &port.pci, &port.rdma_device]
            .into_iter()
            .flatten()
            .join("  ");
        page.field(
            "  port",
            &format!("{} {}  {details}", scene.cluster.name(port.host), port.name),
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
    page.field("  evidence", &finding.evidence.join("; "), plain);
    page.field("  advice", &finding.advice, plain.fg(scene.theme.accent));
}

fn times(scene: &Scene, seen: &Seen) -> String {
    let first = scene.clock(seen.first_seen);
    let span = match seen.cleared {
        Some(cleared) => format!("{first} to {} UTC", scene.clock(cleared)),
        None => format!("since {first} UTC"),
    };
    match seen.count {
        ..2 => span,
        count => format!("{}, {span}", counted(count as usize, "time")),
    }
}
