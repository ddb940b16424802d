//! fabtop beside the tools that admins use today, on the same lab in the same run. Needs root.
//!
//! `cargo bench --bench peers -- [ROW...]` exits with 1 if a target is not met.
#![allow(clippy::unwrap_used)]

#[path = "../../tests/cli/screen/pty.rs"]
mod pty;
#[path = "../../tests/lab/support/mod.rs"]
mod support;

mod footprint;
mod pair;
mod rdma;
mod scorecard;
mod speed;

use std::env;
use std::process::ExitCode;

use scorecard::Scorecard;

/// Gives `None` where its lab cannot run.
type Row = fn(&mut Scorecard) -> Option<()>;

const ROWS: &[(&str, &str, Row)] = &[
    (
        "sweep",
        "all 240 pairs of 16 hosts at 200 Mb/s",
        speed::sweep,
    ),
    (
        "fabric",
        "16 hosts on 4 leaves and 4 spines, and on one switch",
        speed::fabric,
    ),
    ("launch", "64 agents up", speed::launch),
    (
        "faults",
        "a slow, a lossy and a distant host among 16",
        speed::faults,
    ),
    (
        "large",
        "250 hosts at 20 Mb/s, one of which sends at 8",
        speed::large,
    ),
    ("pair", "one unshaped pair", pair::unshaped),
    (
        "rdma",
        "the verbs helper and perftest, on Soft-RoCE under QEMU",
        rdma::soft_roce,
    ),
    (
        "agent",
        "the heaviest of 16 agents under the settled live screen",
        footprint::agent,
    ),
    (
        "job",
        "a job that fills its link, under the live screen",
        footprint::job,
    ),
    ("demo", "demo --size 4096", footprint::demo),
];

fn main() -> ExitCode {
    let wanted: Vec<_> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let names: Vec<_> = ROWS.iter().map(|(name, ..)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!(
            "There is no row {unknown}. The rows are: {}",
            names.join(" ")
        );
        return ExitCode::from(2);
    }

    let mut card = Scorecard::default();
    for (name, work, row) in ROWS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}: {work}");
            if row(&mut card).is_none() {
                card.require("it ran", false);
            }
        }
    }
    card.finish()
}
