//! Faults that ports report themselves: each gives exactly its own finding.

use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::support::{Lab, Report, wait_until};

/// Runs `check`, and meanwhile `incident`, once the host's agent is known to report.
pub fn check_during(lab: &Lab, args: &[&str], host: &str, incident: impl FnOnce()) -> Report {
    let before = lab.fabric(host).counter("tx_bytes");
    thread::scope(|scope| {
        let check = scope.spawn(|| lab.check(args));
        wait_until("the host is probed", 30, || {
            lab.fabric(host).counter("tx_bytes") > before + 100_000
        });
        incident();
        check.join().unwrap()
    })
}

#[track_caller]
fn assert_names_fabric_port(lab: &Lab, finding: &Value, host: &str) {
    let [port] = &finding["ports"].as_array().unwrap()[..] else {
        panic!("{finding}")
    };
    assert_eq!(
        [&port["host"], &port["name"], &port["mac"]],
        [host, "eth1", &lab.fabric(host).mac()]
    );
}

#[test]
fn a_cable_that_is_out_is_link_down() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    lab.fabric("n2").pull_cable();
    assert_names_fabric_port(&lab, lab.check(&[]).assert_only("link_down", &["n2"]), "n2");

    lab.fabric("n2").plug_cable();
    let report = check_during(&lab, &["--duration", "5s"], "n3", || {
        lab.fabric("n3").pull_cable()
    });
    report.assert_only("link_down", &["n3"]);
}

#[test]
fn a_port_trained_to_a_tenth_is_link_degraded_with_or_without_probes() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    lab.fabric("n2").report_speed(1000);
    lab.fabric("n2").shape(20);
    for args in [&[][..], &["--passive"]] {
        assert_names_fabric_port(
            &lab,
            lab.check(args).assert_only("link_degraded", &["n2"]),
            "n2",
        );
    }
}

#[test]
fn rising_crc_errors_are_link_errors_and_an_old_count_is_not() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    lab.fabric("n1").report_counter("rx_crc_errors", 9_000_000);
    lab.fabric("n2").report_counter("rx_crc_errors", 10);
    lab.fabric("n2").lose(3.0);
    let report = thread::scope(|scope| {
        let check = scope.spawn(|| lab.check(&[]));
        for count in (11..).take_while(|_| !check.is_finished()) {
            lab.fabric("n2").report_counter("rx_crc_errors", count);
            thread::sleep(Duration::from_millis(200));
        }
        check.join().unwrap()
    });
    assert_names_fabric_port(&lab, report.assert_only("link_errors", &["n2"]), "n2");
}

#[test]
fn a_second_without_link_is_one_flap() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    let report = check_during(&lab, &["--duration", "20s"], "n2", || {
        lab.fabric("n2").flap(Duration::from_secs(1))
    });
    assert_eq!(report.assert_only("flap", &["n2"])["count"], 1);
}

#[test]
fn an_odd_mtu_is_found_without_probes() {
    let Some(lab) = Lab::of(4).start() else {
        return;
    };
    lab.sh("n2", "ip link set eth1 mtu 1400");
    assert_names_fabric_port(
        &lab,
        lab.check(&["--passive"]).assert_only("mtu", &["n2"]),
        "n2",
    );
}
