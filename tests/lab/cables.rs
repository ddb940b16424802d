//! On leaves and spines with ECMP, a bad cable or switch is named exactly, with no racks configured.

use serde_json::{Value, json};

use crate::support::{Builder, Cable, Case, Lab, Report, cases};

/// The hosts' line rate in Mb/s.
const LINE: u32 = 100;

/// 3 or 4 leaves of 3 or 4 hosts, and 2 to 4 spines. Every cable has the hosts' rate.
fn fabric(case: &mut Case) -> Builder {
    let [[leaves], [hosts], [spines]] = [&[3, 4][..], &[3, 4], &[2, 3, 4]].map(|of| case.pick(of));
    println!("{leaves} leaves of {hosts} hosts, and {spines} spines");
    Lab::of(leaves * hosts)
        .leaf_spine(leaves, spines)
        .mbit(LINE)
}

fn any_cable<'a>(case: &mut Case, lab: &'a Lab) -> Cable<'a> {
    let cables = lab.cables();
    let [cable] = case.pick(&Vec::from_iter(&cables));
    println!("the cable between {:?}", cable.switches());
    cable.clone()
}

#[track_caller]
fn assert_names(report: &Report, finding: &Value, cable: &Cable<'_>) {
    assert_eq!(finding["culprit"], "cable", "{report}");
    let cables = finding["cables"].as_array().unwrap().iter();
    let ends = Vec::from_iter(cables.map(|cable| [&cable["a"]["address"], &cable["b"]["address"]]));
    assert_eq!(json!(ends), json!([cable.addresses()]), "{report}");
}

/// Plants a fault on one cable, and expects one finding of this kind. `seed` varies the cases.
fn assert_found(seed: usize, kind: &str, plant: impl Fn(&Cable<'_>)) {
    for mut case in cases(seed) {
        let Some(lab) = fabric(&mut case).start() else {
            return;
        };
        let cable = any_cable(&mut case, &lab);
        plant(&cable);
        let report = lab.check(&[]);
        assert_names(&report, report.assert_only(kind, &cable.hosts()), &cable);
    }
}

#[test]
fn a_cable_at_half_the_hosts_rate() {
    assert_found(5, "slow_uplink", |cable| cable.shape(LINE / 2));
}

#[test]
fn a_cable_that_loses_two_percent() {
    assert_found(6, "loss", |cable| cable.lose(2.0));
}

#[test]
fn a_cable_that_is_a_black_hole() {
    for mut case in cases(7) {
        let Some(lab) = fabric(&mut case).start() else {
            return;
        };
        let cable = any_cable(&mut case, &lab);
        cable.black_hole();
        let report = lab.check(&[]);
        let finding = report.assert_only("blocked", &cable.hosts());
        assert_eq!(finding["cables"].as_array().unwrap().len(), 1, "{report}");
        // No trace shows a dead cable's own addresses, so each end goes by another of its switch.
        for (end, switch) in ["a", "b"].into_iter().zip(cable.switches()) {
            let node = &finding["cables"][0][end]["node"];
            let mut addresses = lab.switch(switch).addresses().into_iter();
            assert!(addresses.any(|own| *node == json!(own)), "{report}");
        }
    }
}

#[test]
fn a_cable_that_drops_full_size_frames() {
    assert_found(8, "mtu", |cable| cable.drop_longer_than(1400));
}

#[test]
fn a_slow_cable_over_ipv6_with_named_switches() {
    for mut case in cases(9) {
        let Some(lab) = fabric(&mut case).ipv6_only().start() else {
            return;
        };
        let cable = any_cable(&mut case, &lab);
        cable.shape(LINE / 5);
        let report = lab.check(&["--hostfile", &lab.hostfile_with_switches()]);
        let finding = report.assert_only("slow_uplink", &cable.hosts());
        assert_names(&report, finding, &cable);
        let nodes = ["a", "b"].map(|end| &finding["cables"][0][end]["node"]);
        assert_eq!(json!(nodes), json!(cable.switches()), "{report}");
    }
}

#[test]
fn a_spine_that_loses_two_percent_on_all_its_cables() {
    for mut case in cases(10) {
        let Some(lab) = fabric(&mut case).start() else {
            return;
        };
        let cable = any_cable(&mut case, &lab);
        let spine = lab.switch(cable.switches()[1]);
        spine.lose(2.0);
        let report = lab.check(&[]);
        let finding = report.assert_only("loss", &[]);
        assert_eq!(finding["culprit"], "switch", "{report}");
        // A switch with no name is called by one of its addresses.
        let mut names = spine.addresses().into_iter();
        assert!(
            names.any(|name| finding["switches"] == json!([name])),
            "{report}"
        );
    }
}

#[test]
fn a_slow_cable_and_a_slow_host_are_two_findings() {
    for mut case in cases(11) {
        let Some(lab) = fabric(&mut case).start() else {
            return;
        };
        let cable = any_cable(&mut case, &lab);
        let [host] = case.pick(&lab.hosts());
        cable.shape(LINE / 5);
        lab.fabric(host).shape(LINE / 2);
        let report = lab.check(&[]);
        report.assert_findings(&[("slow_uplink", &cable.hosts()), ("slow_host", &[host])]);
        for finding in report.findings() {
            if finding["kind"] == "slow_uplink" {
                assert_names(&report, finding, &cable);
            } else {
                assert_eq!(finding["culprit"], "host", "{report}");
            }
        }
    }
}

#[test]
fn with_silent_switches_a_slow_cable_is_put_down_to_its_leafs_hosts() {
    for mut case in cases(12) {
        let Some(lab) = fabric(&mut case).start() else {
            return;
        };
        lab.switches().iter().for_each(|switch| switch.silence());
        let cable = any_cable(&mut case, &lab);
        cable.shape(LINE / 5);
        let report = lab.check(&[]);
        let finding = report.assert_only("slow_uplink", &cable.hosts());
        assert_eq!(finding["culprit"], "group", "{report}");
        assert_eq!(finding["cables"], json!([]), "{report}");
    }
}

fn assert_healthy(plan: &Builder) {
    for _ in cases(5) {
        let Some(lab) = plan.clone().mbit(LINE).start() else {
            return;
        };
        let hosts = lab.hosts().len();
        let report = lab.check(&[]);
        report.assert_clean().assert_measured(hosts * (hosts - 1));
    }
}

#[test]
fn a_healthy_fabric_has_no_finding() {
    assert_healthy(&Lab::of(16).leaf_spine(4, 4));
}

#[test]
fn a_healthy_fabric_at_three_to_one_has_no_finding() {
    assert_healthy(&Lab::of(12).leaf_spine(4, 2).uplink_mbit(LINE / 2));
}
