//! Full load on real links, and a host that is only a little slow.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::power::meter::Meter;
use crate::support::{GOODPUT, Lab, Outcome, Report, assert_says, cases, wait_until};

const MBIT: u32 = 100;

#[track_caller]
fn assert_near(figure: &Value, expected: f64, margin: f64) {
    println!("{figure} of {expected}");
    let is_near = |figure: f64| (figure / expected - 1.0).abs() <= margin;
    assert!(
        figure.as_f64().is_some_and(is_near),
        "{figure} is not {expected}"
    );
}

#[track_caller]
fn assert_capacity(entry: &Value, mbit: u32) {
    for side in ["out_bits_per_second", "in_bits_per_second"] {
        assert_near(&entry[side], f64::from(mbit) * 1e6 * GOODPUT, 0.1);
    }
}

/// Returns once the traffic has begun.
fn start_load(lab: &Lab, time: &str) -> Child {
    let args = ["check", "--json", "-w", &lab.host_list(), "--load", time];
    let mut command = lab.fabtop(&args);
    let mut check = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(check.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("will send up to")));
    let before = lab.sent_on_the_fabric();
    wait_until("the load begins", 10, || {
        lab.sent_on_the_fabric() > before + 1_000_000
    });
    check
}

fn report_of(check: Child) -> Report {
    Report::from(Outcome::new(
        &check.wait_with_output().unwrap(),
        Duration::ZERO,
    ))
}

#[test]
fn each_racks_capacity_is_measured_and_held_to_the_design() {
    let Some(lab) = Lab::of(12).racks(3).mbit(MBIT).start() else {
        return;
    };
    let racks = lab.hostfile_with_racks();
    for case in cases(12) {
        let ratio = [2, 1, 4][case.round % 3];
        (1..=3).for_each(|rack| lab.shape_uplink(rack, 4 * MBIT / ratio));
        let report = lab.check(&["--hostfile", &racks, "--load", "8s"]);
        let load = &report.assert_clean().json["load"];
        for place in 0..3 {
            assert_capacity(&load["groups"][place], 4 * MBIT / ratio);
            assert_near(
                &load["groups"][place]["oversubscription"],
                ratio.into(),
                0.1,
            );
        }
        (0..12).for_each(|place| assert_capacity(&load["hosts"][place], MBIT));
        let quiet = report.json["rails"][0]["typical_rtt_us"].as_f64().unwrap();
        assert!(
            load["rtt_us"]["p50"].as_f64() > Some(10.0 * quiet),
            "{load}"
        );

        let design = ["--load", "5s", "--expect-oversubscription", "1"];
        let report = lab.check(&[&["--hostfile", &racks][..], &design].concat());
        match ratio {
            1 => _ = report.assert_clean(),
            _ => _ = report.assert_only("low_capacity", &lab.hosts()),
        }
    }
}

#[test]
fn a_leaf_that_lost_an_uplink_is_named_and_a_half_filled_one_is_not() {
    for mut case in cases(16) {
        let Some(lab) = Lab::of(16).leaf_spine(4, 4).mbit(MBIT / 2).start() else {
            return;
        };
        let left_out = ["n[15-16]", "n16"][case.round % 2];
        let flags = ["--load", "10s", "-x", left_out];
        lab.check(&flags[..[4, 4, 2][case.round % 3]])
            .assert_clean();
        let ([leaf], [spine]) = (case.pick(&[1, 2, 3]), case.pick(&[1, 2, 3, 4]));
        let cable = lab.cable(&format!("leaf{leaf}"), &format!("spine{spine}"));
        cable.unplug();
        let report = lab.check(&flags[..[2, 4][case.round % 2]]);
        let finding = report.assert_only("low_capacity", &cable.hosts());
        assert_eq!(finding["culprit"], "group");
    }
}

#[test]
fn a_plain_check_names_a_rack_with_half_the_uplink_of_its_peers() {
    let Some(lab) = Lab::of(12).racks(3).mbit(MBIT).start() else {
        return;
    };
    let racks = lab.hostfile_with_racks();
    for case in cases(12) {
        let weak = 1 + case.round % 3;
        let usual = [4 * MBIT, 2 * MBIT][case.round % 2];
        (1..=3).for_each(|rack| lab.shape_uplink(rack, usual));
        lab.check(&["--hostfile", &racks])
            .assert_clean()
            .assert_not_tested("full load");
        lab.shape_uplink(weak, usual / 2);
        let report = lab.check(&["--hostfile", &racks]);
        report.assert_only("low_capacity", &lab.rack(weak));
    }
}

#[test]
fn a_host_that_fades_is_named_with_the_time_and_watts_follow_the_counters() {
    let Some(lab) = Lab::of(6).mbit(MBIT).start() else {
        return;
    };
    // At the line rate, sending adds 100 W.
    let meter = Meter::idle(140.0).nanojoules_per_byte(8e3);
    let _meter = meter.attach(&lab, "n1");
    let check = start_load(&lab, "16s");
    let (start, sent) = (Instant::now(), || lab.fabric("n1").counter("tx_bytes"));
    let before = sent();
    thread::sleep(Duration::from_secs(10));
    lab.fabric("n4").shape(MBIT / 2);
    thread::sleep(Duration::from_secs(5));
    let watts = 140.0 + (sent() - before) as f64 * 8e-6 / start.elapsed().as_secs_f64();

    let report = report_of(check);
    let finding = report.assert_only("low_capacity", &["n4"]);
    assert_says(finding, &["under load"]);
    let says = |second| {
        finding["summary"]
            .to_string()
            .contains(&format!("about {second} s into"))
    };
    assert!((9..=11).any(says), "{finding}");
    let load = &report.json["load"];
    assert_near(&load["hosts"][0]["watts"], watts, 0.05);
    assert_near(
        &load["joules_per_gb"],
        watts / (f64::from(MBIT) * GOODPUT / 8e3),
        0.2,
    );
    assert!(load["hosts"][1]["watts"].is_null());
}

#[test]
fn a_host_that_dies_under_load_is_the_only_finding() {
    let Some(lab) = Lab::of(5).mbit(MBIT).start() else {
        return;
    };
    let check = start_load(&lab, "6s");
    lab.stop("n2");
    let report = report_of(check);
    report.assert_only("unreachable", &["n2"]);
    for place in [0, 2, 3, 4] {
        assert_capacity(&report.json["load"]["hosts"][place], MBIT);
    }
}

#[test]
fn ctrl_c_stops_the_traffic_and_the_cap_holds() {
    let Some(lab) = Lab::of(5).mbit(MBIT).start() else {
        return;
    };
    let check = start_load(&lab, "1h");
    kill(Pid::from_raw(check.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(report_of(check).code, 3);
    // A step of this load would last five seconds.
    lab.assert_nothing_left(2);

    let before = lab.sent_on_the_fabric();
    let report = lab.check(&["--load", "1h", "--max-traffic", "450MB"]);
    report.assert_clean().assert_not_tested("full load beyond");
    assert!(lab.sent_on_the_fabric() - before < 450_000_000);
}

#[test]
fn a_host_that_is_seven_percent_slow_is_named_with_no_flag() {
    for mut case in cases(8) {
        let Some(lab) = Lab::of(case.size).mbit(200).start() else {
            return;
        };
        let [slow] = case.pick(&lab.hosts());
        match case.round % 3 {
            0 => lab.fabric(slow).shape_out(186),
            1 => lab.fabric(slow).shape(186),
            _ => lab.fabric(slow).shape_in(186),
        }
        // One run in twenty may miss it, as when the machine is busy and the rates scatter.
        let report = lab.check(&[]);
        let tolerance = report.json["rails"][0]["tolerance"].as_f64().unwrap();
        println!(
            "tolerance {tolerance}, {} findings",
            report.findings().len()
        );
        let is_named = |report: &Report| report.has_findings(&[("slow_host", &[slow])]);
        assert!(is_named(&report) || is_named(&lab.check(&[])), "{report}");
    }
}
