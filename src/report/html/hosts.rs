//! How each host did, what the hosts draw, and what they are.

use std::collections::HashSet;
use std::fmt::Display;

use itertools::Itertools;
use maud::{Markup, html};

use crate::model::summary::{HostResult, HostSummary, PowerTotal, power_scopes, total_power};
use crate::model::{Cluster, Host};
use crate::report::Report;
use crate::report::map::Blocks;
use crate::report::sentences::LONG_RUN;
use crate::text::{counted, printable};
use crate::units::Watts;

const MAX_ROWS: usize = 32;

/// Every host, for the hand-over.
pub fn results(report: Report<'_>) -> Markup {
    let (cluster, load) = (report.cluster, report.cluster.full_load());
    let summaries = HostSummary::of_all(cluster);
    let has_racks = cluster.hosts().iter().any(|host| host.spec.rack.is_some());
    let is_burn_in = load.is_none() && report.now.since_start() >= LONG_RUN;
    html! {
        @if summaries.iter().any(|summary| summary.slowest().is_some()) {
            section {
                h2 { "Hosts, slowest first" }
                table.results {
                    thead { tr {
                        th { "Host" } @if has_racks { th { "Rack" } }
                        th.number { "Sends" } th.number { "Receives" }
                        @if load.is_some() {
                            th.number { "Sends, loaded" } th.number { "Receives, loaded" }
                        }
                        @if is_burn_in { th.number { "Worst" } }
                        th.number { "Round trip" } th.number { "Power" } th { "Result" }
                    } }
                    @for summary in &summaries {
                        @let host = &cluster[summary.host];
                        @let loaded_watts = load.and_then(|load| load.host_watts(summary.host));
                        tr {
                            td {
                                (printable(&host.spec.name))
                                @if let Some(slurm) = &host.slurm { span.faint { " " (printable(&slurm.state)) } }
                            }
                            @if has_racks { td { (printable(host.spec.rack.as_deref().unwrap_or("–"))) } }
                            @for rate in summary.quiet { (number(rate)) }
                            @if load.is_some() { @for rate in summary.loaded { (number(rate)) } }
                            @if is_burn_in { (number(summary.worst)) }
                            (number(host.round_trips.quantile(0.5)))
                            (number(if load.is_some() { loaded_watts } else { host.power.watts() }))
                            td.whole.(summary.result) { (summary.result) }
                        }
                    }
                }
                p.faint {
                    "A rate is the median over the host's peers"
                    @if cluster.rails().len() > 1 { ", on its slowest rail" } ". "
                    @if load.is_some() { "Power is the mean under load. " }
                    @if is_burn_in { "Worst is the lowest rate of the run that it had with three peers in a row. " }
                    @if summaries.iter().any(|summary| summary.result == HostResult::Affected) {
                        "An affected host is behind a fault that is not its own."
                    }
                }
            }
        }
    }
}

fn number(figure: Option<impl Display>) -> Markup {
    html! { td.number { @if let Some(figure) = figure { (figure) } @else { "–" } } }
}

pub fn power(report: Report<'_>) -> Markup {
    html! {
        section.power {
            h2 { "Power" }
            @for total in report.power_totals() { p { (printable(&total)) } }
            @if total_power(report.cluster).is_some() {
                (rack_power_table(report.cluster))
                (power_table(report))
            } @else {
                p { "No host's power could be read." }
            }
            @for gap in report.power_gaps() { p.faint { "Power is " (printable(&gap)) } }
        }
    }
}

fn rack_power_table(cluster: &Cluster) -> Markup {
    let racks = PowerTotal::of_racks(cluster);
    html! {
        @if !racks.is_empty() {
            table {
                thead { tr { th { "Rack" } th.number { "Hosts" } th.number { "Latest" } th { "Covers" } } }
                @for (rack, total) in racks {
                    tr {
                        td { (printable(rack)) }
                        td.number { (total.hosts) }
                        td.number { (total.watts) }
                        td { (total.scope) }
                    }
                }
            }
        }
    }
}

fn power_table(report: Report<'_>) -> Markup {
    let cluster = report.cluster;
    let blocks = Blocks::at_most(MAX_ROWS, cluster);
    let findings = report.findings().iter().map(|seen| &seen.finding);
    let wasteful = findings.filter(|finding| finding.is_idle_waste());
    let wasteful: HashSet<_> = wasteful
        .flat_map(|finding| &finding.hosts)
        .map(|host| host.index())
        .collect();
    let now = |host: &Host| host.power.watts();
    let full_scale = extremes(cluster.hosts(), now).map_or(1.0, |(_, most)| most.0.max(1.0));
    html! {
        table {
            thead {
                tr {
                    th { "Hosts" } th.number { "Latest" } th.number { "Idle" }
                    th.bar {} th { "Covers" }
                }
            }
            @for block in 0..blocks.count() {
                @let hosts = &cluster.hosts()[blocks.hosts(block)];
                @let drawn = extremes(hosts, now);
                @let wastes = blocks.hosts(block).any(|host| wasteful.contains(&host));
                tr {
                    td { (blocks.label(block, cluster)) @if wastes { " ▲" } }
                    td.number { (range(drawn)) }
                    td.number { (range(extremes(hosts, |host| host.power.idle_watts()))) }
                    td.bar {
                        @if let Some((_, most)) = drawn {
                            @let width = format!("{:.1}%", 100.0 * most.0 / full_scale);
                            svg.wasteful[wastes] { rect width=(width) height="100%" {} }
                        }
                    }
                    td { (printable(&power_scopes(hosts).join(", "))) }
                }
            }
        }
    }
}

fn extremes(hosts: &[Host], reading: impl Fn(&Host) -> Option<Watts>) -> Option<(Watts, Watts)> {
    hosts.iter().filter_map(reading).minmax().into_option()
}

fn range(extremes: Option<(Watts, Watts)>) -> String {
    match extremes {
        Some((least, most)) => [least, most]
            .map(|watts| watts.to_string())
            .iter()
            .dedup()
            .join(" – "),
        None => "unknown".into(),
    }
}

/// One row for all hosts that are alike.
pub fn hardware(cluster: &Cluster) -> Markup {
    let kinds = cluster.hosts_by(|host| {
        let host = &cluster[host];
        let facts = host.facts.as_ref()?;
        let model = facts.cpu_model.as_ref().unwrap_or(&facts.arch);
        let cpus = match facts.cpus {
            0 => model.clone(),
            count => format!("{model}, {}", counted(count as usize, "CPU")),
        };
        let gpus = host
            .power
            .gpus()
            .iter()
            .map(|gpu| &gpu.name)
            .sorted()
            .dedup_with_count();
        let gpus = gpus
            .map(|(count, name)| format!("{count} × {name}"))
            .join(", ");
        Some([cpus, gpus, facts.kernel.clone()])
    });
    html! {
        section {
            h2 { "Hardware" }
            table {
                thead { tr { th { "Hosts" } th { "Processors" } th { "GPUs" } th { "Kernel" } } }
                @for (facts, hosts) in kinds {
                    tr {
                        td { (printable(&cluster.names(&hosts))) }
                        @for fact in &facts {
                            td { @if fact.is_empty() { "–" } @else { (printable(fact)) } }
                        }
                    }
                }
            }
        }
    }
}
