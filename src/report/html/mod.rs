//! The report as one page that needs no network and runs no script.

mod findings;
mod heatmap;
mod hosts;

use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Report;
use super::figures::Figures;
use crate::model::settings::Probes;
use crate::model::{RunOutcome, Transport};
use crate::text::{counted, printable};

const STYLE: &str = include_str!("style.css");
/// A second guard: even markup that got in could neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn write(report: Report<'_>, out: &mut dyn Write) -> io::Result<()> {
    let cluster = report.cluster;
    let rails = Figures::of(cluster);
    let (outcome, headline, detail) = report.verdict(&rails);
    let mood = match outcome {
        RunOutcome::Clean => "clean",
        RunOutcome::NoVerdict => "open",
        RunOutcome::Findings => "faulty",
    };
    let started = super::timestamp(cluster.started);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "fabtop report, " (started) ": " (headline) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "Interconnect and power report" }
                    p { (printable(&report.subject())) }
                    p.faint { (started) " · fabtop " (env!("CARGO_PKG_VERSION")) }
                }
                div.verdict.(mood) { strong { (headline) } span { (printable(&detail)) } }
                (key_figures(report, &rails))
                (findings::all(report))
                (list("Not tested", &report.not_tested()))
                (list("Notes", &report.notes()))
                @for figures in &rails { (heatmap::rail(cluster, figures)) }
                (hosts::power(report))
                (hosts::hardware(cluster))
                (findings::timeline(report))
                (method(report))
            }
        }
    };
    out.write_all(page.0.as_bytes())
}

fn key_figures(report: Report<'_>, rails: &[Figures]) -> Markup {
    let cluster = report.cluster;
    let pairs: usize = rails.iter().map(|rail| rail.pairs_probed).sum();
    let figures = [
        (
            "Hosts up".into(),
            format!("{}/{}", cluster.hosts_up(), cluster.machines()),
        ),
        (
            format!("Pairs probed, on {}", counted(rails.len(), "rail")),
            pairs.to_string(),
        ),
        ("Duration".into(), report.length()),
        ("Probe traffic".into(), cluster.traffic.to_string()),
    ];
    html! {
        dl.figures { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } }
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
    let (settings, rails) = (&report.cluster.settings, &report.cluster.rails);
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
                @if uses(Transport::Rdma) { "Over RDMA rails, both figures come from perftest. " }
                @if was_probed {
                    "A burst rate leaves out headers, so it lies a few percent under the line "
                    "rate, and it does not show what a link sustains for long."
                }
            }
            p {
                "A link counts as slow when it is more than " (settings.tolerance) " under its like"
                @if let Some(rate) = settings.expect_bandwidth {
                    " or the stated line rate of " (rate)
                }
                ". "
                @if settings.baseline.is_some() { "Figures were also compared with a baseline. " }
                "The maps show each pair's latest figure. All times are UTC."
            }
        }
    }
}
