//! Each finding with the ports to repair, and when findings came and went.

use maud::{Markup, html};

use crate::model::{Cluster, CulpritPort, Direction, LogTopic, TrackedFinding};
use crate::report::{Report, network};
use crate::text::printable;

/// The latest events that the timeline lists.
const MAX_EVENTS: usize = 100;

pub fn all(report: Report<'_>) -> Markup {
    html! {
        @if !report.findings().is_empty() {
            section { h2 { "Findings" } @for seen in report.findings() { (article(report, seen)) } }
        }
    }
}

fn article(report: Report<'_>, seen: &TrackedFinding) -> Markup {
    let finding = &seen.finding;
    let direction = finding.direction.map(|direction| match direction {
        Direction::Out => "sending",
        Direction::In => "receiving",
        Direction::Both => "both ways",
    });
    html! {
        article.finding.cleared[!seen.is_active()] {
            p.tags {
                code { (finding.kind) }
                @if let Some(network) = network(report.cluster, finding) {
                    span { (printable(network)) }
                }
                @if let Some(direction) = direction { span { (direction) } }
                @if !seen.is_active() { span { "cleared" } }
            }
            h3 { (printable(&finding.summary)) }
            dl {
                @for switch in &finding.switches { dt { "Switch" } dd { (printable(switch)) } }
                @for cable in &finding.cables {
                    dt { "Cable" } dd { (printable(&cable.to_string())) }
                }
                @if !finding.hosts.is_empty() {
                    dt { @if finding.blamed_hosts().is_empty() { "Affects" } @else { "Hosts" } }
                    dd { (printable(&report.cluster.names(&finding.hosts))) }
                }
                @if let Some(flow) = finding.flow {
                    dt { "Flow" } dd { (printable(&flow.describe(report.cluster))) }
                }
                @if !finding.evidence.is_empty() { dt { "Evidence" } }
                @for evidence in &finding.evidence { dd { (printable(evidence)) } }
                @if let Some(history) = report.history(seen) { dt { "Seen" } dd { (history) } }
                dt { "Advice" }
                dd { (printable(&finding.advice)) }
            }
            @if !finding.ports.is_empty() { (ports(report.cluster, &finding.ports)) }
        }
    }
}

fn ports(cluster: &Cluster, ports: &[CulpritPort]) -> Markup {
    let titles = [
        "Host",
        "Rack",
        "Port",
        "MAC",
        "PCI",
        "RDMA device",
        "Switch",
        "Switch port",
    ];
    let rows = ports.iter().map(|port| {
        let host = &cluster[port.host].spec;
        [
            Some(&host.name),
            host.rack.as_ref(),
            Some(&port.name),
            port.mac.as_ref(),
            port.pci.as_ref(),
            port.rdma_device.as_ref(),
            port.plugged_into.as_ref().map(|end| &end.node),
            port.plugged_into.as_ref().and_then(|end| end.port.as_ref()),
        ]
    });
    let rows: Vec<_> = rows.collect();
    let filled = (0..titles.len()).filter(|&column| rows.iter().any(|row| row[column].is_some()));
    let columns: Vec<_> = filled.collect();
    html! {
        table.ports {
            thead { tr { @for &column in &columns { th { (titles[column]) } } } }
            @for row in &rows {
                tr {
                    @for &column in &columns {
                        td { (printable(row[column].map_or("–", String::as_str))) }
                    }
                }
            }
        }
    }
}

/// Only for a run in which something cleared: otherwise the findings say it all.
pub fn timeline(report: Report<'_>) -> Markup {
    let log = report.cluster.log().iter();
    let events: Vec<_> = log.filter(|entry| entry.topic != LogTopic::Info).collect();
    let left_out = events.len().saturating_sub(MAX_EVENTS);
    html! {
        @if events.iter().any(|entry| entry.topic == LogTopic::Cleared) {
            section {
                h2 { "Timeline" }
                @if left_out > 0 { p.faint { "The latest " (MAX_EVENTS) " events." } }
                table {
                    @for entry in &events[left_out..] {
                        tr {
                            td.whole { (report.time(entry.at)) }
                            td.whole {
                                @if entry.topic == LogTopic::Found { "found" } @else { "cleared" }
                            }
                            td { (printable(&entry.text)) }
                        }
                    }
                }
            }
        }
    }
}
