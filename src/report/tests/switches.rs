//! Cables and switches as culprits, in each format.

use serde_json::json;

use super::formats::in_every_format;
use super::{as_json, final_report};
use crate::model::Cluster;
use crate::model::fixture::{self, seconds};

fn cluster() -> Cluster {
    let mut cluster = fixture::cluster(4);
    for change in fixture::switch_faults() {
        cluster.apply(&change, seconds(2));
    }
    cluster
}

#[test]
fn the_json_gives_both_ends_of_a_cable_and_a_flow_that_crosses_it() {
    let report = as_json(final_report(&cluster()));
    let (rail, findings) = (&report["rails"][0], &report["findings"]);
    assert_eq!([&rail["cables_found"], &rail["cables_crossed"]], [16, 14]);
    let fields = |place: usize| {
        json!(["culprit", "hosts", "switches", "cables"].map(|key| &findings[place][key]))
    };
    let cable = json!({"a": {"node": "leaf2", "port": null, "address": "10.91.35.0"},
        "b": {"node": "spine3", "port": null, "address": "10.91.35.1"}});
    assert_eq!(fields(0), json!(["cable", ["n1", "n2"], [], [cable]]));
    assert_eq!(fields(1), json!(["switch", [], ["spine1"], []]));
    assert_eq!(
        findings[0]["flow"],
        json!({"from": "n2", "to": "n4", "protocol": "tcp", "source": "10.2.0.2",
            "source_port": 40312, "target": "10.2.0.4", "target_port": 4000})
    );
}

#[test]
fn the_csv_has_one_row_with_no_host_for_a_cable_or_a_switch() {
    let mut cluster = cluster();
    cluster.verdict_mut().findings[0].finding.cables[0].b.port = Some("swp2".into());
    let [_, _, csv, ..] = in_every_format(&cluster, seconds(4));
    let row = |line: &str| {
        let fields = Vec::from_iter(line.split(','));
        [&fields[..2], &fields[13..]].concat().join(",")
    };
    assert_eq!(
        Vec::from_iter(csv.lines().map(row)),
        [
            "kind,host,switch,switch_port,peer,peer_port",
            "slow_uplink,,leaf2,,spine3,swp2",
            "loss,,spine1,,,"
        ]
    );
}

#[test]
fn people_read_the_cable_the_flow_and_how_many_cables_were_crossed() {
    let [text, _, _, html, _] = in_every_format(&cluster(), seconds(4));
    for words in [
        "leaf2 (10.91.35.0) ↔ spine3 (10.91.35.1)",
        "UDP from n4 (10.2.0.4:40312) to n1 (10.2.0.1:4000)",
        "crossed 14 of 16 cables",
        "slow_uplink leaf2 ↔ spine3, loss spine1",
    ] {
        assert!(text.contains(words), "no {words} in {text}");
        assert!(html.contains(words), "no {words} in the HTML");
    }
    assert!(!html.contains("<dd></dd>") && !html.contains("<dt>Hosts</dt>"));
}

#[test]
fn the_names_of_switches_stay_text() {
    let (mut cluster, name) = (cluster(), "=<script>\"\x1b[2J\n");
    for seen in &mut cluster.verdict_mut().findings {
        seen.finding.switches.fill(name.into());
        for cable in &mut seen.finding.cables {
            (cable.a.node, cable.b.port) = (name.into(), Some(name.into()));
        }
    }
    let formats = in_every_format(&cluster, seconds(4));
    assert!(formats.iter().all(|format| !format.contains('\x1b')));
    let [_, _, csv, html, metrics] = formats;
    assert_eq!((csv.lines().count(), csv.matches("'=<").count()), (3, 3));
    assert!(!html.contains("<script"));
    assert!(metrics.contains(r#"switch="=<script>\"?[2J ""#));
}
