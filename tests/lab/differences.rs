//! What differs between hosts, what has changed between runs, and what to drain.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Lab, Report, assert_says};

fn diff(lab: &Lab, old: &str, new: &str) -> Report {
    Report::from(lab.run(&["diff", old, new, "--json"]))
}

#[track_caller]
fn change<'a>(report: &'a Report, what: &str, host: &str) -> &'a Value {
    let mut changes = report.json["changes"].as_array().unwrap().iter();
    let found = changes.find(|it| it["what"] == what && it["hosts"] == json!([host]));
    found.unwrap_or_else(|| panic!("no {what} of {host} in {:#}", report.json["changes"]))
}

#[test]
fn settings_that_differ_are_listed_lead_a_finding_and_show_in_a_diff() {
    let Some(lab) = Lab::of(8).racks(3).mbit(200).start() else {
        return;
    };
    let boot = |host: &str, extra: &str| {
        let line = format!("root=UUID={host} ro quiet password=hunter-{host} {extra}\n");
        lab.overlay(host, "/proc/cmdline", line);
    };
    lab.hosts().into_iter().for_each(|host| boot(host, ""));
    let identical = lab.check(&["--record", "good.jsonl"]);
    assert_eq!(identical.assert_clean().json["differences"], json!([]));
    lab.file("good.json", identical.json.to_string());

    lab.sh("n1", "ethtool -K eth1 tso off");
    lab.sh("n4", "sysctl -q net.ipv4.tcp_rmem='4096 131072 16000000'");
    boot("n6", "nosmt");
    let report = lab.check(&["--no-bandwidth"]);
    let usual_rmem = &identical.host("n4")["settings"]["net.ipv4.tcp_rmem"];
    let expected = json!([
        {"setting": "eth1 tso", "hosts": ["n1"], "value": "off", "usual": "on"},
        {"setting": "net.ipv4.tcp_rmem", "hosts": ["n4"], "value": "4096 131072 16000000", "usual": usual_rmem},
        {"setting": "boot options", "hosts": ["n6"], "value": "nosmt quiet ro", "usual": "quiet ro"},
    ]);
    assert_eq!(report.assert_clean().json["differences"], expected);
    assert!(
        !fs::read_to_string(lab.dir().join("good.jsonl"))
            .unwrap()
            .contains("hunter")
    );

    lab.sh("n1", "ethtool -K eth1 tso on");
    lab.sh("n2", "sysctl -q net.ipv4.tcp_wmem='4096 16384 2000000'");
    lab.fabric("n2").shape_out(50);
    let slow = lab.check(&["--baseline", "good.json"]);
    let finding = slow.assert_only("slow_host", &["n2"]);
    assert_says(finding, &["first make net.ipv4.tcp_wmem match"]);
    let lead = finding["evidence"][0].as_str().unwrap();
    assert!(lead.starts_with("net.ipv4.tcp_wmem: 4096 16384 2000000, where 7 peers have"));

    lab.file("slow.json", slow.json.to_string());
    let worse = diff(&lab, "good.jsonl", "slow.json");
    let rates = change(&worse, "send_rate", "n2");
    let mbit = |figure: &Value| figure.as_f64().unwrap() / 1e6;
    assert!(
        (170.0..200.0).contains(&mbit(&rates["old"]))
            && (40.0..50.0).contains(&mbit(&rates["new"])),
        "{rates}"
    );
    assert_eq!(change(&worse, "setting", "n6")["new"], "nosmt");
    assert_eq!(
        (worse.code, &worse.json["changes"]),
        (1, &slow.json["changes"])
    );
    let better = diff(&lab, "slow.json", "good.json");
    assert_eq!(better.code, 0, "{:#}", better.json);
    assert!(change(&better, "finding", "n2")["new"].is_null());

    lab.shape_uplink(2, 100);
    let racks = lab.hostfile_with_racks();
    let drain = lab.run(&["check", "--hostfile", &racks, "--culprits"]);
    assert_eq!((drain.code, &*drain.stdout), (1, "n2\n"), "{drain:?}");
    assert!(drain.stderr.contains("slow_uplink"), "{drain:?}");
}
