//! `fabtop diff`, on the files of the first release and on edited copies of them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::formats::FORMATS;
use super::run;

fn sample(name: &str) -> Value {
    serde_json::from_slice(&fs::read(format!("{FORMATS}/report-{name}.json")).unwrap()).unwrap()
}

/// The exit code, and what was printed.
fn diff(old: &Value, new: &Value) -> (i32, String) {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("old"), old.to_string()).unwrap();
    fs::write(dir.path().join("new"), new.to_string()).unwrap();
    let output = run(dir.path(), &["diff", "old", "new"]);
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed)
}

#[track_caller]
fn assert_diff(old: &Value, new: &Value, code: i32, words: &[&str]) {
    let (actual, printed) = diff(old, new);
    assert!(
        actual == code && words.iter().all(|it| printed.contains(it)),
        "{actual}: {printed}"
    );
}

fn edited(report: &Value, list: &str, edit: impl Fn(&mut Value)) -> Value {
    let mut report = report.clone();
    report[list]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(edit);
    report
}

fn with_rates_times(report: &Value, factor: f64) -> Value {
    edited(report, "pairs", |pair| {
        pair["bits_per_second"] = json!(pair["bits_per_second"].as_f64().unwrap() * factor);
    })
}

#[test]
fn an_old_recording_does_not_differ_from_its_own_report() {
    for name in ["1", "1-clean", "1-racks", "1-passive", "2-rails"] {
        let files = [
            format!("recording-{name}.jsonl"),
            format!("report-{name}.json"),
        ];
        let output = run(
            Path::new(FORMATS),
            &["diff", &files[0], &files[1], "--json"],
        );
        assert_eq!(super::json(&output)["changes"], json!([]), "{name}");
    }
}

#[test]
fn rates_round_trips_and_idle_watts_count_beyond_their_margins() {
    let old = edited(&sample("1-clean"), "hosts", |host| {
        (host["idle_watts"], host["power_scope"]) = (json!(400), json!("node"));
    });
    let scaled = |factor| with_rates_times(&old, factor);
    assert_diff(
        &old,
        &scaled(0.9),
        0,
        &["Nothing got worse: 0 other changes"],
    );
    assert_diff(&old, &scaled(0.5), 1, &["send rate on", "receive rate on"]);
    assert_diff(&scaled(0.5), &old, 0, &["send rate on"]);
    let cpu_bound = edited(&scaled(0.5), "pairs", |pair| {
        pair["cpu_bound"] = json!(true)
    });
    assert_diff(&old, &cpu_bound, 0, &[]);
    let delayed = edited(&old, "pairs", |pair| pair["rtt_us"]["p50"] = json!(3000));
    assert_diff(&old, &delayed, 1, &["round trip on", "→ 3 ms"]);
    let warm = edited(&old, "hosts", |host| host["idle_watts"] = json!(500));
    assert_diff(&old, &warm, 1, &["idle power of node: 400 W → 500 W"]);
    let other_scope = edited(&warm, "hosts", |host| host["power_scope"] = json!("cpu"));
    assert_diff(&old, &other_scope, 0, &[]);
}

#[test]
fn a_finding_is_gone_only_if_it_was_tested_again() {
    let clean = sample("1-clean");
    let mut slow = with_rates_times(&clean, 0.93);
    let host = &clean["hosts"][0]["name"];
    slow["findings"] =
        json!([{"kind": "slow_host", "hosts": [host], "summary": "it is\u{1b} slow"}]);
    assert_diff(&clean, &slow, 1, &["new slow_host of n1: it is? slow"]);
    assert_diff(
        &slow,
        &slow,
        0,
        &["slow_host: it is? slow", "1 finding in both runs"],
    );
    let as_slow = with_rates_times(&clean, 0.93);
    assert_diff(&slow, &as_slow, 3, &["its figure is no better"]);
    assert_diff(&slow, &clean, 0, &["slow_host of n1 is gone"]);
    let mut unprobed = edited(&clean, "pairs", |pair| {
        pair["bits_per_second"] = Value::Null
    });
    assert_diff(
        &slow,
        &unprobed,
        3,
        &["slow_host of n1 was not tested again"],
    );
    unprobed["cut_short"] = json!(true);
    assert_diff(&clean, &unprobed, 3, &["No verdict"]);

    let elsewhere = edited(&slow, "findings", |it| it["network"] = json!("another"));
    assert_diff(&elsewhere, &clean, 3, &["not tested again"]);
    let both = edited(&slow, "findings", |it| it["hosts"] = json!(["n1", "n2"]));
    assert_diff(
        &with_rates_times(&both, 0.5),
        &slow,
        0,
        &["slow_host of n2 is gone"],
    );
    let cleared = edited(&slow, "findings", |it| it["active"] = json!(false));
    assert_diff(&cleared, &slow, 1, &["new slow_host"]);
    assert_diff(&clean, &cleared, 1, &["slow (cleared)"]);
    assert_diff(&cleared, &as_slow, 0, &["is gone"]);
    assert_diff(&cleared, &cleared, 0, &["0 other changes"]);
}

/// A run on only these hosts.
fn on_hosts(report: &Value, names: &[&str]) -> Value {
    let mut report = report.clone();
    let is_kept = |name: &Value| names.contains(&name.as_str().unwrap());
    let hosts = report["hosts"].as_array_mut().unwrap();
    hosts.retain(|host| is_kept(&host["name"]));
    let pairs = report["pairs"].as_array_mut().unwrap();
    pairs.retain(|pair| is_kept(&pair["from"]) && is_kept(&pair["to"]));
    report
}

fn with_bad_cable(report: &Value, kind: &str, hosts: &[&str], port: &str) -> Value {
    let mut report = report.clone();
    let cable = json!({"a": {"node": "leaf1", "port": port}, "b": {"node": "spine1"}});
    report["findings"] =
        json!([{"kind": kind, "culprit": "cable", "hosts": hosts, "cables": [cable]}]);
    report
}

#[test]
fn a_bad_cable_is_gone_only_if_the_new_run_could_have_found_it() {
    let (mut clean, leaf) = (sample("1-racks"), ["n1", "n2"]);
    clean["findings"] = json!([]);
    for hosts in [&leaf[..], &[]] {
        let slow = with_bad_cable(&clean, "slow_uplink", hosts, "1");
        assert_diff(&slow, &clean, 0, &["is gone"]);
        assert_diff(&slow, &on_hosts(&clean, &leaf), 3, &["not tested again"]);
        let elsewhere = on_hosts(&clean, &["n3", "n4"]);
        assert_diff(&slow, &elsewhere, 3, &["not tested again"]);
        let parallel = with_bad_cable(&clean, "slow_uplink", hosts, "2");
        assert_diff(&slow, &parallel, 1, &["new slow_uplink"]);
    }
    for (kind, flag) in [("miscabled", "plan"), ("link_errors", "scan_fabric")] {
        let mut with_flag = clean.clone();
        with_flag["topology"] = json!({"cables": [], flag: true});
        let bad = with_bad_cable(&with_flag, kind, &[], "1");
        assert_diff(&bad, &with_flag, 0, &["is gone"]);
        assert_diff(&bad, &clean, 3, &["not tested again"]);
    }
}

#[test]
fn uplinks_and_the_bisection_are_compared_under_load() {
    let loaded = |uplinks: f64, findings: Value| {
        let mut report = sample("1-racks");
        let capacity = |rate: f64| {
            let pair = &report["pairs"][0];
            json!({"network": pair["network"], "port": pair["from_port"], "cpu_bound": false,
                   "out_bits_per_second": rate, "in_bits_per_second": rate})
        };
        let hosts = ["n1", "n2"].map(|name| json!({"name": name, "rails": [capacity(2e8)]}));
        let mut group = capacity(uplinks);
        group["hosts"] = json!(["n1", "n2"]);
        report["load"] =
            json!({"hosts": hosts, "groups": [group], "bisection_bits_per_second": uplinks});
        report["findings"] = findings;
        report
    };
    let (full, halved) = (loaded(4e8, json!([])), loaded(2e8, json!([])));
    assert_diff(&full, &loaded(3.7e8, json!([])), 0, &["0 other changes"]);
    let lines = [
        "n[1-2]: send rate of the uplinks",
        "bisection under load: 400 Mb/s → 200 Mb/s",
    ];
    assert_diff(&full, &halved, 1, &lines);
    let finding = json!([{"kind": "low_capacity", "culprit": "group", "hosts": ["n1", "n2"]}]);
    let found = loaded(2e8, finding);
    assert_diff(&found, &full, 0, &["is gone"]);
    assert_diff(&found, &halved, 3, &["its figure is no better"]);
}

#[test]
fn a_port_that_is_gone_or_has_fallen_back_to_tcp_leaves_no_verdict() {
    let rdma = sample("1-clean");
    let tcp = edited(&rdma, "pairs", |pair| pair["transport"] = json!("tcp"));
    assert_diff(&rdma, &tcp, 3, &["was not tested again: RDMA → TCP"]);
    let other_port = edited(&tcp, "pairs", |pair| {
        (pair["from_port"], pair["to_port"]) = (json!("ib0"), json!("ib0"));
    });
    assert_diff(&other_port, &tcp, 3, &["ib0 of n[1-", "→ not probed"]);
}

#[test]
fn a_cable_that_moved_is_named_unless_only_traces_show_it() {
    let cabled = |port: &str, source: &str| {
        let mut report = sample("1-clean");
        let ends = json!({"a": {"node": "n1", "port": "eth1"}, "b": {"node": "leaf1", "port": port}, "source": source});
        report["topology"] = json!({"cables": [ends]});
        report
    };
    let moved = "the cable of n1 eth1 has moved: leaf1 swp1 → leaf1 swp9";
    assert_diff(
        &cabled("swp1", "lldp"),
        &cabled("swp9", "lldp"),
        0,
        &[moved],
    );
    assert_diff(
        &cabled("swp1", "traces"),
        &cabled("swp9", "traces"),
        0,
        &["0 other changes"],
    );
}

#[test]
fn other_hosts_and_other_files_are_refused() {
    let clean = sample("1-clean");
    let others = edited(&clean, "hosts", |host| {
        host["name"] = json!(format!("x{}", host["name"].as_str().unwrap()))
    });
    assert_diff(&clean, &others, 2, &["other hosts"]);
    assert_diff(
        &clean,
        &json!({"name": "a package"}),
        2,
        &["new", "not a report"],
    );
    let mut simulated = clean.clone();
    simulated["simulated"] = json!(true);
    assert_diff(&clean, &simulated, 2, &["simulated"]);
}
