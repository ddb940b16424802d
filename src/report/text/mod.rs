//! The report for people. The verdict comes last, where a terminal leaves it in sight.

mod maps;
mod writer;

use std::io::{self, Write};

use itertools::Itertools;

pub use self::writer::TextOptions;
use self::writer::{Emphasis, Writer};
use super::changes::Diff;
use super::topology::summary;
use super::{Report, load, sentences};
use crate::model::summary::{HostSummary, PowerTotal, RailSummary};
use crate::model::{Cluster, CulpritPort, RunOutcome, TrackedFinding};
use crate::text::{counted, listed};

/// The ports that are spelled out under one finding.
const MAX_PORTS: usize = 4;
const MAX_LINES: usize = 12;
const SLOWEST_HOSTS: usize = 3;
/// A wider cell of a table doesn't widen its column.
const MAX_COLUMN: usize = 48;

pub fn write(report: Report<'_>, options: TextOptions, out: &mut dyn Write) -> io::Result<()> {
    let rails = RailSummary::of_all(report.cluster);
    let mut writer = Writer::new(options);
    if report.is_of_wiring() {
        tiers(&mut writer, report.cluster);
    } else {
        overview(&mut writer, report, &rails);
        maps::draw(&mut writer, report);
    }
    for seen in report.findings() {
        finding(&mut writer, report, seen);
    }
    if !report.is_of_wiring() {
        list(
            &mut writer,
            "Differences from peers",
            &shortened(report.differences()),
        );
    }
    list(
        &mut writer,
        "Changed since the baseline",
        &shortened(report.change_lines()),
    );
    list(&mut writer, "Notes", &report.notes());
    list(&mut writer, "Not tested", &report.not_tested());

    let (outcome, headline, detail) = report.verdict(&rails);
    conclude(writer, outcome, &headline, &detail, out)
}

pub fn write_diff(diff: &Diff, options: TextOptions, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer::new(options);
    for (name, started) in ["Old run  ", "New run  "].into_iter().zip(&diff.started) {
        writer.item(
            (Emphasis::Strong, name),
            (Emphasis::Plain, started.as_deref().unwrap_or("undated")),
        );
    }
    writer.gap();
    let (worse, others): (Vec<_>, Vec<_>) = diff.changes.iter().partition(|change| change.worse);
    for (title, changes) in [("Worse", &worse), ("Other changes", &others)] {
        list(
            &mut writer,
            title,
            &changes.iter().map(ToString::to_string).collect_vec(),
        );
    }
    list(&mut writer, "In both runs", &diff.standing);
    let headline = match diff.outcome() {
        RunOutcome::Clean => "Nothing got worse".to_owned(),
        RunOutcome::NoVerdict => "No verdict".to_owned(),
        RunOutcome::Findings => format!("{} for the worse", counted(worse.len(), "change")),
    };
    let detail = [
        Some(counted(others.len(), "other change")),
        (!diff.standing.is_empty())
            .then(|| format!("{} in both runs", counted(diff.standing.len(), "finding"))),
        (!diff.is_complete).then(|| {
            "the new run is incomplete, or leaves a port or finding of the old one open".to_owned()
        }),
        diff.is_simulated
            .then(|| "all figures are simulated".to_owned()),
    ];
    conclude(
        writer,
        diff.outcome(),
        &headline,
        &detail.into_iter().flatten().join("; "),
        out,
    )
}

fn conclude(
    mut writer: Writer,
    outcome: RunOutcome,
    headline: &str,
    detail: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let emphasis = match outcome {
        RunOutcome::Clean => Emphasis::Good,
        RunOutcome::NoVerdict => Emphasis::Warning,
        RunOutcome::Findings => Emphasis::Alarm,
    };
    writer.item(
        (emphasis, &format!("{headline}: ")),
        (Emphasis::Strong, detail),
    );
    out.write_all(writer.into_text().as_bytes())
}

/// A long list would push the findings out of sight.
fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if let Some(rest @ 2..) = lines.len().checked_sub(MAX_LINES) {
        lines.truncate(MAX_LINES);
        lines.push(format!("and {rest} more, which --json and --html list"));
    }
    lines
}

fn tiers(writer: &mut Writer, cluster: &Cluster) {
    let cabling = cluster.cabling();
    if cabling.is_empty() {
        return;
    }
    writer.item(
        (Emphasis::Strong, "Fabric  "),
        (Emphasis::Plain, &summary::totals(cabling)),
    );
    writer.item(
        (Emphasis::Strong, "Hosts   "),
        (Emphasis::Plain, &cluster.machines().to_string()),
    );
    writer.item(
        (Emphasis::Strong, "From    "),
        (Emphasis::Plain, &summary::sources(cabling)),
    );
    writer.gap();
    for tier in summary::tiers(cluster) {
        writer.item((Emphasis::Plain, ""), (Emphasis::Strong, &tier.title));
        let widths = tier.lines.iter().map(|(_, cables)| cables.chars().count());
        let width = widths.max().unwrap_or(0).min(MAX_COLUMN);
        for (switches, cables) in tier.lines {
            writer.item(
                (Emphasis::Plain, &format!("  {cables:width$}  ")),
                (Emphasis::Calm, &switches),
            );
        }
        writer.gap();
    }
}

fn overview(writer: &mut Writer, report: Report<'_>, rails: &[RailSummary]) {
    let cluster = report.cluster;
    let mut field = |name: &str, text: &str| {
        writer.item(
            (Emphasis::Strong, &format!("{name:8}")),
            (Emphasis::Plain, text),
        );
    };
    let (up, all) = (cluster.hosts_up(), cluster.machines());
    field("Hosts", &format!("{up}/{all} up: {}", report.subject()));
    for (place, line) in shortened(report.slurm_states(|_| true)).iter().enumerate() {
        field(if place == 0 { "Slurm" } else { "" }, line);
    }
    for (place, group) in sentences::by_reason(cluster, rails).iter().enumerate() {
        let heading = match (place, rails.len()) {
            (1.., _) => "",
            (0, 1) => "Rail",
            (0, _) => "Rails",
        };
        let layout = &cluster[group[0].rail].layout;
        let why = format!("over {}: {}", layout.transport, layout.reason);
        if let [only] = group[..] {
            field(heading, &format!("{layout} {why}"));
            field("", &results(cluster, only));
            continue;
        }
        field(
            heading,
            &format!("{} of {} {why}", group.len(), rails.len()),
        );
        for summary in group {
            let layout = &cluster[summary.rail].layout;
            field("", &format!("{layout}: {}", results(cluster, summary)));
        }
    }
    if !rails.is_empty() {
        field("", sentences::WHAT_A_RAIL_IS);
    }
    if !cluster.cabling().is_empty() {
        let (totals, sources) = (
            summary::totals(cluster.cabling()),
            summary::sources(cluster.cabling()),
        );
        field("Fabric", &format!("{totals}, from {sources}"));
    }
    if let Some(hosts) = slowest_hosts(cluster) {
        field("Slowest", &hosts);
    }
    if let Some(full) = cluster.full_load() {
        let totals = load::totals(cluster, full).into_iter();
        let mut totals = totals.map(|(name, figure)| format!("{} {figure}", name.to_lowercase()));
        field("Load", &totals.join(", "));
    }
    let power = report
        .power_totals()
        .into_iter()
        .chain(rack_power(report))
        .chain(report.power_gaps());
    for (place, line) in power.enumerate() {
        field(if place == 0 { "Power" } else { "" }, &line);
    }
    let started = super::timestamp(cluster.started());
    field(
        "Run",
        &format!(
            "{} from {started}, with {} of probes",
            report.length(),
            cluster.traffic()
        ),
    );
    writer.gap();
}

/// `by rack: r2 2.1 kW on 15 hosts (node), …`, the highest first.
fn rack_power(report: Report<'_>) -> Option<String> {
    let racks = PowerTotal::of_racks(report.cluster).into_iter();
    let racks = racks.sorted_by(|(_, a), (_, b)| b.watts.0.total_cmp(&a.watts.0));
    let racks = listed(racks.map(|(rack, total)| format!("{rack} {}", report.power_total(total))));
    (!racks.is_empty()).then(|| format!("by rack: {racks}"))
}

/// `n3 (48 Mb/s), n7 (189 Mb/s), n1 (190 Mb/s)`
fn slowest_hosts(cluster: &Cluster) -> Option<String> {
    let summaries = HostSummary::of_all(cluster).into_iter();
    let named = |it: HostSummary| Some(format!("{} ({})", cluster.name(it.host), it.slowest()?));
    let hosts = summaries
        .filter_map(named)
        .take(SLOWEST_HOSTS + 1)
        .collect_vec();
    (hosts.len() > SLOWEST_HOSTS).then(|| hosts[..SLOWEST_HOSTS].join(", "))
}

/// `240 pairs measured; typical round trip 21 µs, bandwidth 191 Mb/s`
fn results(cluster: &Cluster, summary: &RailSummary) -> String {
    let round_trip = summary.round_trip.map(|time| format!("round trip {time}"));
    let rates = sentences::rates(summary).map(|rates| format!("bandwidth {rates}"));
    let coverage = sentences::coverage(summary);
    let typical = round_trip.into_iter().chain(rates).join(", ");
    let typical = (!typical.is_empty()).then(|| format!("typical {typical}"));
    let cables = cluster[summary.rail].cables.map(|count| count.to_string());
    let tolerance = cluster.tolerance(summary.rail);
    let tolerance = (!summary.rates.is_empty()).then(|| format!("tolerance {tolerance}"));
    [Some(coverage), typical, tolerance, cables]
        .into_iter()
        .flatten()
        .join("; ")
}

fn finding(writer: &mut Writer, report: Report<'_>, seen: &TrackedFinding) {
    let finding = &seen.finding;
    let lead = if seen.is_active() {
        (Emphasis::Alarm, "▲ ")
    } else {
        (Emphasis::Warning, "△ ")
    };
    writer.item(lead, (Emphasis::Strong, &finding.summary));
    let mut detail = |name: &str, text: &str| {
        writer.item(
            (Emphasis::Faint, &format!("  {name:9}")),
            (Emphasis::Plain, text),
        );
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
    for cable in &finding.cables {
        detail("cable", &cable.to_string());
    }
    if let Some(flow) = finding.flow {
        detail("flow", &flow.describe(report.cluster));
    }
    if finding
        .hosts
        .iter()
        .any(|&host| report.cluster[host].slurm.is_some())
    {
        let states = report.slurm_states(|host| finding.hosts.contains(&host));
        detail("Slurm", &listed(states));
    }
    if let Some(history) = report.history(seen) {
        detail("seen", &history);
    }
    detail("advice", &finding.advice);
    writer.gap();
}

/// `n3 fab0, MAC 02:00:00:00:00:03, PCI 0000:a2:00.0, on leaf2 swp3`
fn describe(cluster: &Cluster, port: &CulpritPort) -> String {
    let plugged_into = port.plugged_into.as_ref().map(ToString::to_string);
    let facts = [
        ("MAC", &port.mac),
        ("PCI", &port.pci),
        ("RDMA", &port.rdma_device),
        ("on", &plugged_into),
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

fn list(writer: &mut Writer, title: &str, items: &[String]) {
    if items.is_empty() {
        return;
    }
    writer.item((Emphasis::Plain, ""), (Emphasis::Strong, title));
    for item in items {
        writer.item((Emphasis::Faint, "- "), (Emphasis::Plain, item));
    }
    writer.gap();
}
