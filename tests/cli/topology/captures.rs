//! Public captures of real fabrics.

use std::env;

use super::*;
use crate::skip::skip;

fn report(name: &str) -> Option<Value> {
    let Ok(folder) = env::var("FABTOP_CAPTURES") else {
        skip("FABTOP_CAPTURES is not set");
        return None;
    };
    let path = format!("{folder}/topology/{name}");
    Some(json(&run(
        &[],
        &["topology", "--json", "--topology", &path],
    )))
}

/// The switches of each tier, the cables between them, and those to hosts.
fn sizes(report: &Value) -> (Vec<usize>, usize, usize) {
    let switches = items(&report["switches"]);
    let tiers = switches
        .iter()
        .map(|switch| &switch["tier"])
        .dedup_with_count();
    let is_switch = |end: &Value| switches.iter().any(|switch| switch["name"] == end["node"]);
    let cables = items(&report["cables"]);
    let between = cables.iter().filter(|cable| is_switch(&cable["a"])).count();
    (
        tiers.map(|(count, _)| count).collect(),
        between,
        cables.len() - between,
    )
}

fn of_kind<'a>(report: &'a Value, kind: &str, culprit: &str) -> Vec<&'a Value> {
    let findings = items(&report["findings"]).iter();
    findings
        .filter(|it| it["kind"] == kind && it["culprit"] == culprit)
        .collect()
}

#[test]
fn the_gb200_fabric_has_swapped_cables_and_lacks_uplinks_and_a_leaf() {
    let Some(report) = report("gb200.ibnetdiscover") else {
        return;
    };
    assert_eq!(sizes(&report), (vec![31, 9], 532, 542));
    let [swapped] = of_kind(&report, "miscabled", "host")[..] else {
        panic!("{:#}", report["findings"]);
    };
    assert_eq!(texts(&swapped["hosts"]), ["b08-p1-dgx-08-c01"]);
    let ports = items(&swapped["ports"]).iter().map(|port| &port["name"]);
    assert_eq!(ports.collect_vec(), ["HCA-5", "HCA-6"]);

    let leaves = of_kind(&report, "link_missing", "switch");
    let uplinks = |finding: &&Value| {
        let cables = items(&report["cables"]).iter();
        cables
            .filter(|cable| cable["a"]["node"] == finding["switches"][0])
            .count()
    };
    assert_eq!(leaves.len(), 12);
    assert_eq!(
        leaves.iter().map(|leaf| 18 - uplinks(leaf)).sum::<usize>(),
        26
    );

    let hosts = of_kind(&report, "link_missing", "host");
    let hosts = hosts
        .iter()
        .flat_map(|finding| texts(&finding["hosts"]))
        .collect_vec();
    assert!(
        hosts.len() == 10 && hosts.iter().all(|host| host.starts_with("a05-p1-dgx-01")),
        "{hosts:?}"
    );
    assert_eq!(items(&report["findings"]).len(), 14);
}

#[test]
fn empty_leaves_are_no_cores_and_storage_ports_are_not_degraded() {
    let Some(report) = report("three-tiers.ibnetdiscover.gz") else {
        return;
    };
    let (tiers, cables, _) = sizes(&report);
    assert_eq!((tiers, cables), (vec![64, 64, 32], 2039));
    let short = of_kind(&report, "link_missing", "switch");
    let tier = |finding: &&Value| {
        let mut switches = items(&report["switches"]).iter();
        switches
            .find(|it| it["name"] == finding["switches"][0])
            .unwrap()["tier"]
            .as_u64()
    };
    assert_eq!(short.iter().filter(|it| tier(it) == Some(1)).count(), 4);
    assert_eq!(
        short.len(),
        items(&report["findings"]).len(),
        "{:#}",
        report["findings"]
    );
}

#[test]
fn what_is_odd_in_a_capture_is_said_and_the_rest_is_used() {
    for (name, switches, words) in [
        ("director.ibnetdiscover", 8, "not defined"),
        ("looped.ibnetdiscover", 2, "cabled to itself"),
        ("no-switch.ibnetdiscover", 0, "saw no switch"),
    ] {
        let Some(report) = report(name) else { return };
        assert_eq!(items(&report["switches"]).len(), switches, "{name}");
        assert!(report["notes"].to_string().contains(words), "{report:#}");
        assert_eq!(report["complete"], switches > 0, "{name}");
    }
}

#[test]
fn slurms_trees_and_blocks_have_no_fault() {
    for (name, switches) in [("tree.conf", 19), ("block.conf", 12)] {
        let Some(report) = report(name) else { return };
        let (tiers, _, hosts) = sizes(&report);
        assert_eq!(
            (tiers.iter().sum::<usize>(), hosts),
            (switches, 96),
            "{name}"
        );
        assert_eq!(culprits(&report), [""; 0], "{name}");
    }
}
