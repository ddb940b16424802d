//! The HTML report: one file that needs no network and runs no script.

mod findings;
mod heatmap;
mod hosts;
mod load;

use std::io::{self, Write};

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Report, sentences};
use crate::model::settings::Probes;
use crate::model::summary::RailSummary;
use crate::model::{RunOutcome, Transport};
use crate::text::printable;

const STYLE: &str = include_str!("style.css");
/// A second guard: even markup that got in could neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn write(report: Report<'_>, title: Option<&str>, out: &mut dyn Write) -> io::Result<()> {
    let cluster = report.cluster;
    let rails = RailSummary::of_all(cluster);
    let (outcome, headline, detail) = report.verdict(&rails);
    let class = match outcome {
        RunOutcome::Clean => "clean",
        RunOutcome::NoVerdict => "open",
        RunOutcome::Findings => "faulty",
    };
    let started = super::timestamp(cluster.started());
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(title.unwrap_or("fabtop report"))) ", " (started) ": " (headline) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { (printable(title.unwrap_or("Interconnect and power report"))) }
                    p { (printable(&report.subject())) }
                    p.faint { (started) " · fabtop " (env!("CARGO_PKG_VERSION")) }
                }
                div.verdict.(class) { strong { (headline) } span { (printable(&detail)) } }
                (key_figures(report, &rails))
                (findings::all(report))
                (list("Differences from peers", &report.differences()))
                (list("Changed since the baseline", &report.change_lines()))
                (list("Out of service in Slurm", &report.slurm_states(|_| true)))
                (list("Not tested", &report.not_tested()))
                (list("Notes", &report.notes()))
                @if let Some(full) = cluster.full_load() { (load::section(cluster, full)) }
                (chosen_rails(report, &rails))
                @for summary in &rails { (heatmap::rail(report, summary)) }
                (hosts::results(report))
                (hosts::power(report))
                (hosts::hardware(cluster))
                (findings::timeline(report))
                (method(report))
            }
        }
    };
    out.write_all(document.0.as_bytes())
}

fn key_figures(report: Report<'_>, rails: &[RailSummary]) -> Markup {
    let cluster = report.cluster;
    let pairs: usize = rails.iter().map(|rail| rail.probed).sum();
    figures([
        (
            "Hosts up",
            format!("{}/{}", cluster.hosts_up(), cluster.machines()),
        ),
        ("Pairs probed", pairs.to_string()),
        ("Duration", report.length()),
        ("Probe traffic", cluster.traffic().to_string()),
    ])
}

fn figures(named: impl IntoIterator<Item = (&'static str, String)>) -> Markup {
    html! {
        dl.figures { @for (name, value) in named { div { dt { (name) } dd { (value) } } } }
    }
}

fn chosen_rails(report: Report<'_>, rails: &[RailSummary]) -> Markup {
    let layout = |summary: &&RailSummary| &report.cluster[summary.rail].layout;
    html! {
        @if !rails.is_empty() {
            section {
                h2 { "Rails" }
                p { (sentences::WHAT_A_RAIL_IS) " This run has:" }
                ul {
                    @for group in sentences::by_reason(report.cluster, rails) {
                        @let first = layout(&group[0]);
                        li {
                            (printable(&group.iter().map(layout).join(", ")))
                            " over " (first.transport) ": " (printable(&first.reason))
                        }
                    }
                }
            }
        }
    }
}

fn list(title: &str, items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() {
            section { h2 { (title) } ul { @for item in items { li { (printable(item)) } } } }
        }
    }
}

/// For a reader who has never met fabtop.
fn method(report: Report<'_>) -> Markup {
    let (settings, rails) = (report.cluster.settings(), report.cluster.rails());
    let tolerances = report
        .cluster
        .rail_ids()
        .map(|rail| report.cluster.tolerance(rail));
    let tolerances = tolerances.map(|it| it.to_string()).unique().join(" or ");
    let was_probed = settings.probes != Probes::Passive;
    let uses =
        |transport| was_probed && rails.iter().any(|rail| rail.layout.transport == transport);
    html! {
        section.method {
            h2 { "Method" }
            p {
                "An agent on each host read its ports' counters and its power sensors. "
                @if was_probed { "It also probed other hosts, each direction on its own. " }
                @if uses(Transport::Tcp) {
                    "Over TCP rails, latency is the round trip of small UDP packets, and a burst "
                    "rate is the data that a short TCP transfer delivered after its ramp-up. "
                }
                @if uses(Transport::Rdma) {
                    "Over RDMA rails, latency is the round trip of a small read, and a burst rate "
                    "is that of writes to host memory on several queue pairs. Where a note says "
                    "so, both come from perftest. "
                }
                @if was_probed {
                    "A burst rate leaves out headers, so it lies a few percent under the line "
                    "rate, and it does not show what a link sustains for long."
                }
            }
            @if report.cluster.full_load().is_some() {
                p {
                    "Under full load all hosts sent and received at once, on 16 flows a port, in steps "
                    "with changing partners. A capacity is the lowest that the best of three steps "
                    "in a row has been, so a slow partner does not lower it."
                }
            }
            p {
                @if !rails.is_empty() {
                    "A host counts as slow when it is more than " (tolerances) " below its peers. "
                }
                "A single pair or cable does at " (settings.pair_tolerance()) " below its peers"
                @if let Some(rate) = settings.expect_bandwidth {
                    " or the configured line rate of " (rate)
                }
                ". "
                @if settings.baseline.is_some() { "Figures were also compared with a baseline. " }
                "The maps show each pair's latest figure. All times are UTC."
            }
        }
    }
}
