//! Figures from energy counters, and the waste among idle hosts.

use super::meter::{Meter, ZONE};
use super::{assert_near, assert_unknown};
use crate::support::{Lab, assert_says};

#[test]
fn the_host_that_wastes_power_is_named_with_its_cause_and_the_busy_host_is_not() {
    let Some(lab) = Lab::of(8).mbit(100).start() else {
        return;
    };
    let draws = [134.0, 137.0, 240.0, 139.0, 141.0, 480.0, 143.0, 146.0];
    let attach = |(host, watts): (&str, f64)| {
        // Under 5% of its CPUs.
        let busy_cpus = if host == "n6" { 2.8 } else { 0.1 };
        Meter::idle(watts).busy_cpus(busy_cpus).attach(&lab, host)
    };
    let _meters: Vec<_> = lab.hosts().into_iter().zip(draws).map(attach).collect();
    // The ACPI meters average over 300 s, and n1's still shows a job that has ended.
    for host in lab.hosts() {
        let microwatts = if host == "n1" {
            "900000000"
        } else {
            "300000000"
        };
        for (file, text) in [
            ("name", "power_meter"),
            ("power1_average", microwatts),
            ("power1_average_interval", "300000"),
        ] {
            lab.overlay(host, &format!("/sys/class/hwmon/hwmon0/{file}"), text);
        }
    }
    lab.overlay("n3", "/proc/cmdline", "ro quiet idle=poll\n");

    let report = lab.check(&[]);
    let finding = report.assert_only("idle_power", &["n3"]);
    eprintln!("after {:.1?}: {finding}", report.elapsed);
    assert!(
        (90.0..=110.0).contains(&finding["excess_watts"].as_f64().unwrap()),
        "{finding}"
    );
    assert!(
        finding["summary"].as_str().unwrap().contains("idle=poll"),
        "{finding}"
    );
    for (host, watts) in lab.hosts().into_iter().zip(draws) {
        assert_near(&report, host, "watts", watts);
    }
    assert!(report.host("n6")["idle_watts"].is_null());
}

#[test]
fn one_spinning_process_on_64_cpus_is_named() {
    let Some(lab) = Lab::of(3).start() else {
        return;
    };
    let _meters = [
        Meter::idle(139.0).attach(&lab, "n1"),
        Meter::idle(175.0).busy_cpus(1.0).attach(&lab, "n2"),
        Meter::idle(141.0).attach(&lab, "n3"),
    ];
    // All nodes see the machine's processes, so the stray must outrun whatever else runs here.
    lab.sh("n2", "cp /bin/dash /tmp/stray; nice -n -15 /tmp/stray -c 'while :; do :; done' >/dev/null 2>&1 &");
    let report = lab.check(&["--passive"]);
    let finding = report.assert_only("idle_power", &["n2"]);
    assert!(
        finding["summary"].as_str().unwrap().contains("stray (pid "),
        "{finding}"
    );
}

#[test]
fn the_probes_own_draw_stays_out_of_the_idle_figure() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    // Sending at the line rate adds 100 W to the first, and 400 W to the last.
    let attach = |(host, cost)| {
        Meter::idle(140.0)
            .nanojoules_per_byte(cost)
            .attach(&lab, host)
    };
    let _meters: Vec<_> = lab
        .hosts()
        .into_iter()
        .zip([4e3, 4e3, 4e3, 16e3])
        .map(attach)
        .collect();
    let report = lab.check(&["--duration", "6s"]);
    report.assert_clean().assert_measured(12);
    for host in lab.hosts() {
        assert_near(&report, host, "idle_watts", 140.0);
    }
}

#[test]
fn counters_that_wrap_read_true_and_bad_sensors_read_unknown() {
    let Some(lab) = Lab::of(6).start() else {
        return;
    };
    let _meters = [
        Meter::idle(140.0).wrapping_at(250.0).attach(&lab, "n1"),
        Meter::idle(140.0).wrapping_at(330.0).attach(&lab, "n2"),
        Meter::idle(140.0).attach(&lab, "n3"),
    ];
    lab.overlay("n3", "/sys/class/hwmon/hwmon0/name", "power_meter\n");
    lab.overlay(
        "n3",
        "/sys/class/hwmon/hwmon0/power1_average",
        "4294967295000\n",
    );
    for (host, text) in [("n4", "123456\n"), ("n5", "\u{1b}[2J\n")] {
        lab.overlay(host, &format!("{ZONE}/name"), "package-0\n");
        lab.overlay(host, &format!("{ZONE}/energy_uj"), text);
    }
    lab.overlay_dir("n6", "/sys/class");

    let report = lab.check(&["--passive", "--duration", "5s"]);
    report.assert_clean();
    for host in ["n1", "n2", "n3"] {
        assert_near(&report, host, "watts", 140.0);
        assert_near(&report, host, "idle_watts", 140.0);
        assert_eq!(report.host(host)["power_scope"], "cpu");
    }
    assert_unknown(&report, "n4", &["is stuck"]);
    assert_unknown(&report, "n5", &["not a number"]);
    assert_unknown(&report, "n6", &["no power sensor"]);
}

#[test]
fn with_no_sensor_a_boot_option_is_a_finding_on_one_host_and_a_note_on_all() {
    let Some(lab) = Lab::of(3).start() else {
        return;
    };
    for host in lab.hosts() {
        lab.overlay_dir(host, "/sys/class");
    }
    lab.overlay("n2", "/proc/cmdline", "ro idle=poll\n");
    let report = lab.check(&["--no-bandwidth"]);
    let finding = report.assert_only("idle_power", &["n2"]);
    assert!(finding["excess_watts"].is_null(), "{finding}");
    assert_says(finding, &["idle=poll", "unknown"]);

    for host in ["n1", "n3"] {
        lab.overlay(host, "/proc/cmdline", "ro idle=poll\n");
    }
    let report = lab.check(&["--no-bandwidth"]);
    report
        .assert_clean()
        .assert_note("n[1-3] all waste power at idle: booted with idle=poll");
}
