//! The report for people. The verdict comes last, where a terminal leaves it in sight.

mod maps;
mod page;

use std::io::{self, Write};

use itertools::Itertools;

pub use self::page::Look;
use self::page::{Ink, Page};
use super::{Report, wording};
use crate::model::summary::RailSummary;
use crate::model::{Cluster, CulpritPort, RunOutcome, Seen};
use crate::text::counted;

/// The ports that are spelled out under one finding.
const MAX_PORTS: usize = 4;

pub fn write(report: Report<'_>, look: Look, out: &mut dyn Write) -> io::Result<()> {
    let rails = RailSummary::of_all(report.cluster);
    let mut page = Page::new(look);
    overview(&mut page, report, &rails);
    maps::draw(&mut page, report);
    for seen in report.findings() {
        finding(&mut page, report, seen);
    }
    list(&mut page, "Notes", &report.cluster.verdict.notes);
    list(&mut page, "Not tested", &report.not_tested());

    let (outcome, headline, detail) = report.verdict(&rails);
    let ink = match outcome {
        RunOutcome::Clean => Ink::Good,
        RunOutcome::NoVerdict => Ink::Warning,
        RunOutcome::Findings => Ink::Alarm,
    };
    page.item((ink, &format!("{headline}: ")), (Ink::Strong, &detail));
    out.write_all(page.into_text().as_bytes())
}

fn overview(page: &mut Page, report: Report<'_>, rails: &[RailSummary]) {
    let cluster = report.cluster;
    let mut field = |name: &str, text: &str| {
        page.item((Ink::Strong, &format!("{name:7}")), (Ink::Plain, text));
    };
    let (up, all) = (cluster.hosts_up(), cluster.machines());
    field("Hosts", &format!("{up}/{all} up: {}", report.subject()));
    for (place, group) in wording::by_reason(cluster, rails).iter().enumerate() {
        let heading = match (place, rails.len()) {
            (1.., _) => "",
            (0, 1) => "Rail",
            (0, _) => "Rails",
        };
        let layout = &cluster[group[0].rail].layout;
        let why = format!("over {}: {}", layout.transport, layout.reason);
        if let [only] = group[..] {
            field(heading, &format!("{layout} {why}"));
            field("", &results(only));
            continue;
        }
        field(heading, &format!("{} {why}", counted(group.len(), "rail")));
        for summary in group {
            let layout = &cluster[summary.rail].layout;
            field("", &format!("{layout}: {}", results(summary)));
        }
    }
    if !rails.is_empty() {
        field("", wording::WHAT_A_RAIL_IS);
    }
    let power = report.power_total().into_iter().chain(report.power_gaps());
    for (place, line) in power.enumerate() {
        field(if place == 0 { "Power" } else { "" }, &line);
    }
    let started = super::timestamp(cluster.started);
    field(
        "Run",
        &format!(
            "{} from {started}, with {} of probes",
            report.length(),
            cluster.traffic
        ),
    );
    page.gap();
}

/// `240 pairs measured; typical round trip 21 µs, bandwidth 191 Mb/s`
fn results(summary: &RailSummary) -> String {
    let round_trip = summary.round_trip.map(|time| format!("round trip {time}"));
    let rates = wording::rates(summary).map(|rates| format!("bandwidth {rates}"));
    let coverage = wording::coverage(summary);
    match round_trip.into_iter().chain(rates).join(", ").as_str() {
        "" => coverage,
        typical => format!("{coverage}; typical {typical}"),
    }
}

fn finding(page: &mut Page, report: Report<'_>, seen: &Seen) {
    let finding = &seen.finding;
    let lead = if seen.is_active() {
        (Ink::Alarm, "▲ ")
    } else {
        (Ink::Warning, "△ ")
    };
    page.item(lead, (Ink::Strong, &finding.summary));
    let mut detail = |name: &str, text: &str| {
        page.item((Ink::Faint, &format!("  {name:9}")), (Ink::Plain, text));
    };
    for (place, evidence) in finding.evidence.iter().enumerate() {
        detail(if place == 0 { "evidence" } else { "" }, evidence);
    }
    for port in finding.ports.iter().take(MAX_PORTS) {
        detail("port", &describe(report.cluster, port));
    }
    if let Some(rest @ 1..) = finding.ports.len().checked_sub(MAX_PORTS) {
        detail("", &format!("and {rest} more, which --csv lists"));
    }
    if let Some(history) = report.history(seen) {
        detail("seen", &history);
    }
    detail("advice", &finding.advice);
    page.gap();
}

/// `n3 fab0, MAC 02:00:00:00:00:03, PCI 0000:a2:00.0`
fn describe(cluster: &Cluster, port: &CulpritPort) -> String {
    let facts = [
        ("MAC", &port.mac),
        ("PCI", &port.pci),
        ("RDMA", &port.rdma_device),
    ];
    let known = facts
        .into_iter()
        .filter_map(|(name, fact)| Some(format!(", {name} {}", fact.as_ref()?)));
    format!(
        "{} {}{}",
        cluster.name(port.host),
        port.name,
        known.format("")
    )
}

fn list(page: &mut Page, title: &str, items: &[String]) {
    if items.is_empty() {
        return;
    }
    page.item((Ink::Plain, ""), (Ink::Strong, title));
    for item in items {
        page.item((Ink::Faint, "- "), (Ink::Plain, item));
    }
    page.gap();
}
