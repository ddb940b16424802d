//! What the hosts draw, and what they are.

use std::collections::HashSet;

use itertools::Itertools;
use maud::{Markup, html};

use crate::model::summary::power_scopes;
use crate::model::{Cluster, Host, Kind};
use crate::report::Report;
use crate::report::map::Blocks;
use crate::text::{counted, printable};
use crate::units::Watts;

const MAX_ROWS: usize = 32;

pub fn power(report: Report<'_>) -> Markup {
    html! {
        section.power {
            h2 { "Power" }
            @if let Some(total) = report.power_total() {
                p { (printable(&total)) "." }
                (power_table(report))
            } @else {
                p { "No host's power could be read." }
            }
            @for gap in report.power_gaps() { p.faint { "Power is " (printable(&gap)) } }
        }
    }
}

fn power_table(report: Report<'_>) -> Markup {
    let cluster = report.cluster;
    let blocks = Blocks::at_most(MAX_ROWS, cluster);
    let findings = report.findings().iter().map(|seen| &seen.finding);
    let wasteful = findings.filter(|finding| finding.kind == Kind::IdlePower);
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
