//! The formats, on a made-up run.

mod baseline;
pub mod formats;
mod switches;

use itertools::Itertools;
use serde_json::{Value, json};

use self::formats::{plain_text, untitled_html, written};
use super::*;
use crate::model::fixture::{self, RAIL, SLOW_HOST, seconds};
use crate::model::{Change, Gap, Kind, Metric, Note, Pair, RailId, Topic};
use crate::units::{Bytes, Nanos};
use crate::wire::probe::{Failure, Protocol};

fn final_report(cluster: &Cluster) -> Report<'_> {
    Report::new(cluster, seconds(4))
}

fn as_json(report: Report<'_>) -> Value {
    serde_json::from_str(&written(report, json::write)).unwrap()
}

fn miss(cluster: &mut Cluster, [from, to]: [u32; 2], metric: Metric, gap: Gap) {
    let (rail, pair) = (RAIL, Pair::new(HostId(from), HostId(to)));
    let change = Change::Missed {
        rail,
        pair,
        metric,
        gap,
        traffic: Bytes(0),
        source_port: None,
    };
    cluster.apply(&change, seconds(2));
}

fn lose(cluster: &mut Cluster, host: u32, reason: &str) {
    let (host, reason) = (HostId(host), reason.into());
    cluster.apply(&Change::Down { host, reason }, seconds(2));
}

/// A slow host, and one of everything else that a map can show.
fn with_every_state(size: usize) -> Cluster {
    let mut cluster = fixture::cluster(size);
    lose(&mut cluster, 5, "the connection was refused");
    miss(&mut cluster, [0, 1], Metric::Bandwidth, Gap::Busy);
    miss(
        &mut cluster,
        [3, 4],
        Metric::Latency,
        Gap::Probe(Failure::Blocked(Protocol::Udp)),
    );
    let far = fixture::train(Pair::new(HostId(6), HostId(0)), Nanos::from_micros(4300));
    cluster.apply(&far, seconds(2));
    let summary = "n7 and n8 lose 2% of their packets";
    cluster.verdict_mut().findings.push(TrackedFinding {
        finding: Finding::new(
            Kind::Loss,
            vec![HostId(6), HostId(7)],
            summary,
            "check the uplink",
        ),
        first_seen: seconds(2),
        returned: None,
        cleared: Some(seconds(3)),
        count: 3,
    });
    cluster
}

#[test]
fn the_json_keeps_its_names_and_units() {
    let report = as_json(final_report(&fixture::cluster(3)));
    assert_eq!(report["schema"], 1);
    assert_eq!(report["started"], "2027-01-12T09:30:00Z");
    assert_eq!(report["seconds"], 4.0);
    for unknown in ["cables_found", "cables_crossed"] {
        assert_eq!(report["rails"][0].get(unknown), Some(&Value::Null));
    }
    assert_eq!(report["traffic_bytes"], 6 * 1_000_400);
    assert_eq!(
        report["hosts"][1],
        json!({"name": "n2", "state": "up", "error": null, "rack": "r1", "watts": 141.0,
            "idle_watts": null, "power_scope": "cpu+dram", "power_source": null,
            "power_note": null, "gpus": [],
            "untested_ports": ["eno1"], "slurm": null, "settings": {"GPUs": "0"}})
    );
    assert_eq!(
        report["pairs"][0],
        json!({"from": "n1", "to": "n2", "network": "10.2.0.0/16", "from_port": "fab0",
            "to_port": "fab0", "transport": "tcp", "state": "ok", "error": null,
            "rtt_us": {"p50": 21.0, "p99": 42.0}, "loss": 0.0, "bits_per_second": 191_000_000,
            "cpu_bound": false})
    );
    assert_eq!(
        report["findings"],
        json!([{"kind": "slow_host", "culprit": "host", "hosts": ["n3"], "direction": "out", "network": "10.2.0.0/16",
            "ports": [{"host": "n3", "name": "fab0", "mac": "02:00:00:00:00:03",
                "pci": "0000:a2:00.0", "rdma_device": null, "switch": null, "switch_port": null}],
            "switches": [], "cables": [], "flow": null,
            "summary": "n3 sends at 48 Mb/s, 75% below the expected 191 Mb/s",
            "evidence": ["slow to all peers", "the same when retested alone"],
            "advice": "check the cable and the switch port of fab0",
            "first_seen": "2027-01-12T09:30:01Z", "last_seen": "2027-01-12T09:30:04Z",
            "count": 1, "active": true}])
    );
}

#[test]
fn what_was_not_measured_is_null_with_its_reason() {
    let report = as_json(final_report(&with_every_state(8)));
    let (unmetered, lost) = (&report["hosts"][0], &report["hosts"][5]);
    assert!(unmetered["watts"].is_null() && unmetered["power_note"].is_string());
    assert_eq!(
        [&lost["state"], &lost["error"]],
        ["unreachable", "the connection was refused"]
    );
    let busy = &report["pairs"][0];
    assert!(busy["state"] == "busy" && busy["bits_per_second"].is_null());
    let blocked = &report["pairs"][3 * 7 + 3];
    assert_eq!(
        [&blocked["state"], &blocked["error"]],
        ["blocked", "no answer from UDP port 4000"]
    );
    assert!(blocked["rtt_us"].is_null() && blocked["loss"].is_null());

    let connecting = &as_json(final_report(&fixture::empty(2)))["hosts"][0];
    assert!(connecting["state"] == "unreachable" && connecting["error"].is_string());
}

#[test]
fn a_failing_host_has_the_error_and_its_partners_do_not() {
    let mut cluster = fixture::cluster(4);
    let failure = || Gap::Probe(Failure::Error("the conntrack table is full".into()));
    for peer in [0, 2, 3] {
        miss(&mut cluster, [1, peer], Metric::Latency, failure());
        miss(&mut cluster, [peer, 1], Metric::Latency, failure());
    }
    let (address, port) = (
        cluster.hosts()[3].listeners[0].0,
        Err("no port is free".into()),
    );
    cluster.apply(
        &Change::Listening {
            host: HostId(3),
            address,
            port,
        },
        seconds(2),
    );
    assert_eq!(
        host_errors::host_errors(&cluster),
        [
            None,
            Some("the conntrack table is full"),
            None,
            Some("no port is free")
        ]
    );
}

#[test]
fn the_csv_has_a_row_for_each_culprit() {
    insta::assert_snapshot!(written(final_report(&with_every_state(8)), csv::write));
    let mut clean = fixture::cluster(3);
    clean.verdict_mut().findings.clear();
    assert_eq!(written(final_report(&clean), csv::write).lines().count(), 1);
}

#[test]
fn the_verdict_for_people() {
    insta::assert_snapshot!(written(final_report(&with_every_state(8)), plain_text));
}

#[test]
fn rails_that_were_chosen_for_one_reason_give_it_once() {
    let mut cluster = fixture::cluster(3);
    for number in 1..8 {
        let mut layout = cluster[RAIL].layout.clone();
        layout.port_name = format!("fab{number}");
        let rail = RailId(number);
        cluster.apply(&Change::Rail { rail, layout }, seconds(2));
    }
    for write in [plain_text, untitled_html] {
        let shown = written(final_report(&cluster), write);
        assert_eq!(shown.matches("the fastest network").count(), 1, "{shown}");
        assert!(shown.contains("fab7") && shown.contains(sentences::WHAT_A_RAIL_IS));
    }
}

#[test]
fn a_large_cluster_folds_to_fit_a_terminal() {
    let options = text::TextOptions {
        columns: Some(80),
        ..text::TextOptions::default()
    };
    let shown = written(final_report(&with_every_state(100)), |report, out| {
        text::write(report, options, out)
    });
    assert!(
        shown.lines().all(|line| line.chars().count() <= 80),
        "{shown}"
    );
    insta::assert_snapshot!(shown);
}

#[test]
fn a_run_that_was_cut_short_or_simulated_says_so() {
    let mut cluster = fixture::cluster(3);
    cluster.settings_mut().origin = Origin::Simulated;
    cluster.verdict_mut().status.stage = RunStage::CutShort;
    let report = final_report(&cluster);
    for write in [plain_text, json::write, untitled_html] {
        assert!(written(report, write).contains("cut short after 4.0 s"));
    }
    for write in [plain_text, csv::write, untitled_html] {
        assert!(written(report, write).contains("simulated"));
    }
    assert_eq!(
        [&as_json(report)["cut_short"], &as_json(report)["simulated"]],
        [true, true]
    );
}

#[test]
fn an_incomplete_run_gives_no_all_clear_in_any_format() {
    let mut cluster = fixture::cluster(3);
    cluster.verdict_mut().status.unexplained_pairs = 2;
    let reason = "no finding explains the bad readings of 2 pairs";
    let [text, json, ..] = formats::in_every_format(&cluster, seconds(4));
    assert!(text.ends_with(&format!("1 finding: slow_host n3; {reason}\n")));
    assert!(json.contains(r#""complete": false"#));

    cluster.verdict_mut().findings.clear();
    let [text, _, _, html, metrics] = formats::in_every_format(&cluster, seconds(4));
    assert!(text.ends_with(&format!("No verdict: {reason}\n")), "{text}");
    assert!(html.contains(reason) && !html.contains("No findings"));
    assert!(metrics.contains("fabtop_verdict_complete 0\n"));
    assert!(metrics.contains("fabtop_verdict_incomplete{reason=\"unexplained\"} 1\n"));
    assert_eq!(
        as_json(final_report(&cluster))["incomplete"],
        json!([{"reason": "unexplained", "summary": reason}])
    );

    cluster.verdict_mut().status.unexplained_pairs = 0;
    let [text, json, _, _, metrics] = formats::in_every_format(&cluster, seconds(4));
    assert!(text.ends_with("No findings: 6 pairs of 3 hosts probed\n"));
    assert!(json.contains(r#""complete": true"#));
    assert!(metrics.contains("fabtop_verdict_complete 1\n") && !metrics.contains("incomplete{"));
}

#[test]
fn the_ascii_form_is_ascii_and_keeps_the_marks_of_its_maps_apart() {
    let mut cluster = with_every_state(8);
    let far = fixture::train(Pair::new(HostId(1), HostId(0)), Nanos::from_micros(400));
    cluster.apply(&far, seconds(2));
    let options = text::TextOptions {
        ascii: true,
        ..text::TextOptions::default()
    };
    let shown = written(final_report(&cluster), |report, out| {
        text::write(report, options, out)
    });
    assert!(shown.is_ascii(), "{shown}");
    for line in [
        "n2  ++\\ ::::::H ::::",
        ": normal  + over 232 us  % over 499 us  # over 1.1 ms",
        "round trip 21 us",
        "^ n3 sends at",
        "v n7 and n8 lose",
    ] {
        assert!(shown.contains(line), "no {line:?} in {shown}");
    }
}

/// Every string of the run, whoever would have written it, becomes `words`.
fn with_every_string(words: &str) -> Cluster {
    let quoted = serde_json::to_string(words).unwrap();
    let strings = ["fab0", "eno1", "0000:a2:00.0", "the fastest network"];
    let mut cluster = fixture::empty(4);
    for change in fixture::incident(4) {
        let line = serde_json::to_string(&change).unwrap();
        let line = strings.iter().fold(line, |line, old| {
            line.replace(&format!("\"{old}\""), &quoted)
        });
        cluster.apply(&serde_json::from_str(&line).unwrap(), seconds(1));
    }
    lose(&mut cluster, 0, words);
    miss(
        &mut cluster,
        [1, 3],
        Metric::Latency,
        Gap::Probe(Failure::Error(words.into())),
    );
    let host = &mut cluster.hosts_mut()[SLOW_HOST.index()];
    (host.spec.name, host.spec.rack) = (words.into(), Some(words.into()));
    host.facts.as_mut().unwrap().kernel = words.into();
    cluster.rails_mut()[0].layout.network = words.into();
    let verdict = cluster.verdict_mut();
    verdict.notes = vec![Note::new(Topic::Run, words)];
    verdict.not_tested = verdict.notes.clone();
    let finding = &mut verdict.findings[0].finding;
    (finding.summary, finding.advice, finding.evidence) =
        (words.into(), words.into(), vec![words.into()]);
    cluster
}

#[test]
fn text_from_hosts_stays_text_in_every_format() {
    let words = "<script>\"\\\x1b[2J\n</script>";
    let [text, json, csv, html, metrics] =
        formats::in_every_format(&with_every_string(words), seconds(4));
    assert!(
        [&text, &json, &csv, &html, &metrics]
            .iter()
            .all(|format| !format.contains('\x1b'))
    );
    assert_eq!(
        serde_json::from_str::<Value>(&json).unwrap()["notes"][0],
        words
    );
    assert_eq!(csv.lines().count(), 2);
    assert!(!html.contains("<script") && html.contains("&lt;script&gt;"));
    assert!(metrics.contains(r#"host="<script>\"\\?[2J </script>""#));
}

#[test]
fn no_cell_of_the_csv_is_a_formula() {
    for formula in ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1"] {
        let table = written(final_report(&with_every_string(formula)), csv::write);
        let mut reader = ::csv::Reader::from_reader(table.as_bytes());
        let row = reader.records().next().unwrap().unwrap();
        let guarded = row.iter().filter(|field| field.starts_with('\''));
        assert_eq!(guarded.count(), 6, "{row:?}");
    }
}

#[test]
fn saving_twice_in_a_second_keeps_both_reports() {
    let (directory, cluster) = (tempfile::tempdir().unwrap(), fixture::cluster(3));
    let paths = [(); 2].map(|()| save(&cluster, seconds(4), directory.path()).unwrap());
    let names = paths.as_flattened().iter().filter(|path| path.is_file());
    assert_eq!(
        names
            .map(|path| path.file_name().unwrap().to_str().unwrap())
            .collect_vec(),
        [
            "fabtop-20270112T093004Z.json",
            "fabtop-20270112T093004Z.html",
            "fabtop-20270112T093004Z-2.json",
            "fabtop-20270112T093004Z-2.html"
        ]
    );
}
