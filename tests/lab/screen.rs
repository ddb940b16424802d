//! The live screen on real SSH hosts.

#[path = "../cli/screen/pty.rs"]
mod pty;

use std::fs;
use std::time::{Duration, Instant};

use self::pty::{HangUp, Pty};
use crate::power::meter::Meter;
use crate::support::{HEAD, Lab, Report, wait_until};

const TWENTY_SECONDS: Duration = Duration::from_secs(20);

fn open(lab: &Lab, args: &[&str], hang_up: HangUp) -> Pty {
    let mut command = lab.user_command(HEAD, "env");
    command
        .args(["TERM=xterm-256color", "fabtop", "-w", &lab.host_list()])
        .args(args);
    Pty::with(&command, hang_up)
}

#[test]
fn sixteen_hosts_fill_all_three_panels_and_q_leaves_nothing() {
    let Some(lab) = Lab::of(16).mbit(100).start() else {
        return;
    };
    let hosts = lab.hosts();
    let _meters: Vec<_> = hosts
        .iter()
        .map(|host| Meter::idle(140.0).attach(&lab, host))
        .collect();
    let started = Instant::now();
    let mut pty = open(&lab, &[], HangUp::Signalled);
    let has_figures = |line: &str, host: &str| {
        let panels: Vec<_> = line.split("││").collect();
        matches!(panels[..], [latency, bandwidth, power]
            if latency.contains(&format!("{host} "))
                && latency.contains('▇')
                && bandwidth.contains('▇')
                && power.contains(" W "))
    };
    let text = pty.wait_until(|text| {
        let filled = |host: &&str| text.lines().any(|line| has_figures(line, host));
        text.contains("16/16") && text.contains("Mb/s") && hosts.iter().all(filled)
    });
    eprintln!("after {:?}:\n{text}", started.elapsed());
    assert_eq!(pty.press("q").exit_code(), Some(0));
    pty.assert_restored();
    lab.assert_nothing_left(5);
}

#[test]
fn a_port_that_slows_is_named_recorded_and_then_cleared() {
    let Some(lab) = Lab::of(8).mbit(200).start() else {
        return;
    };
    let recording = lab.dir().join("run.jsonl");
    let mut pty = open(
        &lab,
        &["--record", recording.to_str().unwrap()],
        HangUp::Signalled,
    );
    pty.wait_for(&["8/8", "sweep 2", "no findings"]);

    let slowed = Instant::now();
    lab.fabric("n3").shape_out(40);
    pty.wait_within(TWENTY_SECONDS, |text| text.contains("n3 sends at"));
    eprintln!("named after {:?}", slowed.elapsed());

    let mut copy = String::new();
    wait_until("the finding is on the disk, and a line after it", 5, || {
        copy = String::from_utf8_lossy(&fs::read(&recording).unwrap()).into_owned();
        copy.split_once("slow_host")
            .is_some_and(|(_, rest)| rest.lines().count() > 2)
    });
    let truncated = lab.file("torn.jsonl", &copy.as_bytes()[..copy.len() - 9]);
    let report = Report::from(lab.run(&["replay", &truncated, "--json"]));
    assert_eq!(report.assert_only("slow_host", &["n3"])["direction"], "out");

    let repaired = Instant::now();
    lab.fabric("n3").shape_out(200);
    pty.wait_within(TWENTY_SECONDS, |text| {
        text.contains("no findings") && !text.contains("sends at")
    });
    eprintln!("cleared after {:?}", repaired.elapsed());
    pty.press("e")
        .wait_for(&["found", "cleared", "n3 sends at"]);
}

#[test]
fn a_cable_that_slows_is_named_within_a_minute_and_marked_in_the_fabric_view() {
    let Some(lab) = Lab::of(12).leaf_spine(3, 3).mbit(100).start() else {
        return;
    };
    let hosts = lab.hostfile_with_switches();
    let mut pty = open(&lab, &["--hostfile", &hosts], HangUp::Signalled);
    pty.wait_for(&["12/12", "no findings"]).press("2");
    pty.wait_for(&["leaf2", "spine3", "6 switches, 9 cables"]);

    let slowed = Instant::now();
    lab.cable("leaf2", "spine3").shape(20);
    pty.wait_within(Duration::from_secs(60), |text| {
        text.contains("the cable from leaf2 to spine3") && text.contains("▲ leaf2 ↔ spine3")
    });
    eprintln!("named after {:?}", slowed.elapsed());
}

#[test]
fn all_ends_when_the_terminal_vanishes_without_a_signal() {
    let Some(lab) = Lab::of(3).mbit(100).start() else {
        return;
    };
    let mut pty = open(&lab, &[], HangUp::Silent);
    pty.wait_for(&["3/3", "Mb/s"]).vanish();
    wait_until("fabtop ends, here and on the hosts", 5, || {
        let mut nodes = lab.hosts().into_iter().chain([HEAD]);
        nodes.all(|node| lab.fabtop_processes(node).is_empty())
    });
}
