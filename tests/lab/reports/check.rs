use std::fs;

use nix::sys::signal::Signal;

use super::Running;
use crate::support::{HEAD, Lab, Report, wait_until};

#[test]
fn every_format_names_the_slow_port() {
    let Some(lab) = Lab::of(5).mbit(200).start() else {
        return;
    };
    lab.fabric("n3").shape_out(50);
    let (mac, hosts) = (lab.fabric("n3").mac(), lab.hostfile_with_racks());
    let run = lab.run(&[
        "check",
        "--hostfile",
        &hosts,
        "--html",
        "r.html",
        "--record",
        "r.jsonl",
    ]);
    assert_eq!(run.code, 1, "{run:#?}");
    assert_eq!(
        run.stdout.lines().last(),
        Some("1 finding: slow_host n3"),
        "{}",
        run.stdout
    );
    assert!(
        run.stdout.contains(&mac) && !run.stdout.contains('\x1b'),
        "{}",
        run.stdout
    );
    assert!(
        (1..=6).contains(&run.stderr.lines().count()),
        "{}",
        run.stderr
    );
    let page = fs::read_to_string(lab.dir().join("r.html")).unwrap();
    assert!(page.contains("n3 sends at") && page.contains(&mac));

    let table = lab.run(&["replay", "r.jsonl", "--csv"]);
    let rows: Vec<_> = table.stdout.lines().skip(1).collect();
    let start = format!("slow_host,n3,eth1,{mac},,r1,out,");
    assert!(rows.len() == 1 && rows[0].starts_with(&start), "{table:#?}");
}

#[test]
fn a_burn_in_keeps_a_fault_that_came_and_went_and_ctrl_c_writes_its_report() {
    let Some(lab) = Lab::of(5).mbit(200).start() else {
        return;
    };
    let args = [
        "check",
        "-w",
        "n[1-5]",
        "--duration",
        "1h",
        "--json",
        "--record",
        "r.jsonl",
    ];
    let run = Running::start(&lab, "check", lab.fabtop(&args));
    run.wait_for("watching 5/5 hosts");
    lab.fabric("n2").shape_out(40);
    run.wait_for("found: n2 sends at");

    // A copy taken while the fault stands, and cut in mid-line.
    let recording = || fs::read_to_string(lab.dir().join("r.jsonl")).unwrap();
    wait_until("lines follow the finding", 10, || {
        let text = recording();
        text.split_once("\"slow_host\"")
            .is_some_and(|(_, rest)| rest.lines().count() > 5)
    });
    let whole = recording();
    let copy = lab.file(
        "copy.jsonl",
        &whole.as_bytes()[..whole.rfind('\n').unwrap() - 10],
    );
    lab.fabric("n2").repair();
    run.wait_for("cleared: ");

    let report = Report::from(run.end_with(Signal::SIGINT));
    let finding = report.assert_only("slow_host", &["n2"]);
    assert!(
        finding["active"] == false && finding["count"] == 1,
        "{finding}"
    );
    assert!(finding["first_seen"].as_str() <= finding["last_seen"].as_str());
    assert_eq!(report.json["cut_short"], true);
    assert!(
        report.hosts().iter().all(|host| host["state"] == "up"),
        "{report}"
    );
    lab.assert_nothing_left(5);

    let replay = |file| Report::from(lab.run(&["replay", file, "--json"]));
    assert_eq!(
        replay(&copy).assert_only("slow_host", &["n2"])["active"],
        true
    );
    let replayed = replay("r.jsonl");
    assert_eq!(replayed.findings(), report.findings());
    assert_eq!(replayed.pairs(), report.pairs());
}

#[test]
fn a_disk_that_fills_stops_the_recording_and_not_the_run() {
    let Some(lab) = Lab::of(3).mbit(200).start() else {
        return;
    };
    lab.sh(
        HEAD,
        "mkdir /tmp/small && mount -t tmpfs -o size=12k,mode=777 none /tmp/small",
    );
    let report = lab.check(&["--record", "/tmp/small/r.jsonl"]);
    report.assert_clean().assert_measured(6);
    assert!(report.to_string().contains("nearly full"), "{report}");
    let replayed = Report::from(lab.run(&["replay", "/tmp/small/r.jsonl", "--json"]));
    assert_eq!(
        (replayed.hosts().len(), replayed.code),
        (3, 3),
        "{replayed}"
    );

    let refused = lab.check(&["--html", "/tmp/small/r.html"]);
    assert!(refused.code == 2 && refused.json.is_null(), "{refused}");
    assert_eq!(lab.sh(HEAD, "ls -A /tmp/small").trim(), "r.jsonl");
}

#[test]
fn with_no_host_reached_there_is_no_report() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    lab.stop("n1");
    lab.stop("n2");
    let report = lab.check(&["--html", "r.html"]);
    assert!(report.code == 2 && report.json.is_null(), "{report}");
    assert!(report.stderr.contains("n[1-2]"), "{report}");
    assert!(!lab.dir().join("r.html").exists());
}
