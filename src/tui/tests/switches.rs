//! Cables and switches as culprits.

use std::time::Duration;

use super::TestScreen;
use super::fixture::{RATE, at, burst, healthy};
use crate::model::fixture::{RAIL, lossy_spine, switch_faults};
use crate::model::{Change, Cluster, HostId, LogTopic, Pair, Sentence};
use crate::tui::DisplayMode;
use crate::tui::theme::{Charset, Depth};

fn cluster() -> Cluster {
    let mut cluster = healthy(8, 1, 7);
    for change in switch_faults() {
        cluster.apply(&change, at(10));
    }
    cluster
}

fn pair(from: u32, to: u32) -> Pair {
    Pair::new(HostId(from), HostId(to))
}

#[test]
fn the_verdict_gives_the_cable_the_flow_and_how_many_cables_were_crossed() {
    TestScreen::new(cluster())
        .sized(100, 40)
        .press("v")
        .shows(&[
            "leaf2 (10.91.35.0) ↔ spine3 (10.91.35.1)",
            "TCP from n02 (10.2.0.2:40312) to n04 (10.2.0.4:4000)",
            "spine1 loses 2%",
            "crossed 14 of 16 cables",
        ]);
}

#[test]
fn the_hosts_behind_a_cable_are_not_blamed() {
    let mut ui = TestScreen::new(cluster());
    ui.shows(&["▲ the cable from leaf2"]).hides(&["▲n0"]);
    ui.press("i")
        .shows(&["Ports and sensors"])
        .hides(&["leaf2"]);
}

#[test]
fn the_next_finding_is_shown_at_its_flow_even_among_several_with_no_hosts() {
    let (mut cluster, mut other) = (cluster(), lossy_spine());
    other.finding.switches = vec!["spine2".into()];
    other.finding.flow.as_mut().unwrap().pair = pair(6, 5);
    cluster.verdict_mut().findings.push(other);
    let mut ui = TestScreen::new(cluster);
    for expected in [pair(1, 3), pair(3, 0), pair(6, 5), pair(1, 3)] {
        assert_eq!(ui.press("n").screen.state.cursor(), Some(expected));
    }
}

#[test]
fn the_pair_view_gives_the_source_port_of_a_reading() {
    let mut ui = TestScreen::new(cluster());
    ui.press("n\n").hides(&["source port"]);
    let mut change = burst(RAIL, pair(1, 3), RATE * 0.1);
    if let Change::Burst { source_port, .. } = &mut change {
        *source_port = Some(40312);
    }
    ui.cluster.apply(&change, at(11));
    ui.shows(&["source port: rate 40312"]);
}

#[test]
fn a_kiosk_numbers_switches_for_good_and_shows_no_name_or_address() {
    let (depth, charset) = (Depth::Full, Charset::Unicode);
    let mut ui = TestScreen::with(cluster(), depth, charset, DisplayMode::Kiosk).sized(200, 50);
    ui.shows(&["the cable from switch1 to switch2", "switch3 loses"]);
    let text = Sentence::switch("10.91.7.1") + " follows " + Sentence::switch("spine3");
    let topic = LogTopic::Info;
    ui.cluster.apply(&Change::Log { topic, text }, at(11));
    ui.cluster.verdict_mut().findings.reverse();
    ui.shows(&["switch3 loses", "switch4 follows switch2"]);
    for (width, height) in [(200, 50), (200, 50), (80, 24), (80, 24)] {
        ui = ui.sized(width, height);
        ui.uptime += Duration::from_secs(6);
        ui.press("v\n")
            .hides(&["leaf", "spine", "10.91.", "10.2.", "n0"]);
    }
}
