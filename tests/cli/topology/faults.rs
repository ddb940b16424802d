//! Faults that show with no plan, and designs that only look like faults.

use super::*;

/// Two groups of six hosts on two rails, so four leaves, under four spines.
fn fabric() -> Subnet {
    Subnet::rail_optimised(2, 6, 2, 4)
}

#[test]
fn a_healthy_fabric_of_any_shape_has_no_finding() {
    for (groups, hosts, rails, spines) in itertools::iproduct!([1, 5], [1, 4], [1, 4], [1, 3]) {
        let report = Subnet::rail_optimised(groups, hosts, rails, spines).report();
        assert_eq!(culprits(&report), [""; 0], "{report:#}");
        let leaves = items(&report["switches"])
            .iter()
            .filter(|it| it["tier"] == 1);
        assert_eq!(leaves.count(), groups * rails);
    }
}

#[test]
fn a_leaf_that_lacks_an_uplink_is_named_with_the_spine_and_the_port() {
    let mut subnet = fabric();
    subnet.unplug("leaf3", "spine2");
    let report = subnet.report();
    assert_eq!(culprits(&report), ["link_missing leaf3"]);
    let finding = &report["findings"][0];
    assert_eq!(texts(&finding["hosts"]).len(), 6);
    let evidence = texts(&finding["evidence"]);
    assert!(
        evidence[0].ends_with("1 cable to spine2") && evidence[1].ends_with(": 8"),
        "{evidence:?}"
    );
}

#[test]
fn uplinks_are_missed_also_when_most_leaves_lack_one() {
    for (groups, short) in [(2, 3), (6, 8), (6, 10)] {
        let mut subnet = Subnet::rail_optimised(groups, 4, 2, 4);
        for leaf in 1..=short {
            subnet.unplug(&format!("leaf{leaf}"), &format!("spine{}", leaf % 4 + 1));
        }
        assert_eq!(culprits(&subnet.report()).len(), short, "{groups} groups");
    }
}

#[test]
fn a_small_leaf_for_storage_and_a_manager_on_a_spine_are_no_faults() {
    let mut subnet = fabric();
    for number in 1..=2 {
        subnet.connect(&format!("oss{number} mlx5_0"), "storage1");
        subnet.link(&format!("oss{number} mlx5_0"), "storage1").rate = "4xEDR";
        subnet.connect("storage1", &format!("spine{number}"));
    }
    subnet.connect("ufm mlx5_0", "spine1");
    let report = subnet.report();
    assert_eq!(culprits(&report), [""; 0], "{report:#}");
    assert!(
        report["notes"][0]
            .as_str()
            .unwrap()
            .starts_with("storage1 has 2 uplinks")
    );
}

#[test]
fn links_that_trained_down_are_named_but_not_an_older_switch() {
    let mut subnet = fabric();
    subnet.link("leaf1", "spine4").rate = "1xNDR";
    subnet.link("leaf2", "spine1").rate = "4xHDR";
    subnet.link("n2 mlx5_1", "leaf2").rate = "2xNDR";
    let of_leaf4 = subnet
        .links
        .iter_mut()
        .filter(|link| link.ends.iter().any(|end| end.0 == "leaf4"));
    of_leaf4.for_each(|link| link.rate = "4xHDR");
    let expected = [
        "link_degraded leaf1-spine4",
        "link_degraded leaf2-spine1",
        "link_degraded n2",
    ];
    assert_eq!(culprits(&subnet.report()), expected);
}

#[test]
fn every_uplink_at_half_width_is_a_fault_of_each_leaf() {
    let mut subnet = fabric();
    let uplinks = subnet
        .links
        .iter_mut()
        .filter(|link| link.ends[1].0.starts_with("spine"));
    uplinks.for_each(|link| link.rate = "1xNDR");
    assert_eq!(culprits(&subnet.report()).len(), 4);
}

#[test]
fn hosts_with_ports_on_other_rails_leaves_are_miscabled() {
    let mut subnet = fabric();
    subnet.swap([("n2 mlx5_0", "leaf1"), ("n2 mlx5_1", "leaf2")]);
    subnet.swap([("n7 mlx5_0", "leaf3"), ("n8 mlx5_1", "leaf4")]);
    let report = subnet.report();
    assert_eq!(
        culprits(&report),
        ["miscabled n2", "miscabled n7", "miscabled n8"]
    );
    let port = &report["findings"][0]["ports"][0];
    assert_eq!(
        [&port["name"], &port["switch"], &port["switch_port"]],
        ["mlx5_0", "leaf2", "2"]
    );
}

#[test]
fn one_port_of_four_in_another_group_is_miscabled() {
    let mut subnet = Subnet::rail_optimised(2, 4, 4, 2);
    subnet.swap([("n1 mlx5_2", "leaf3"), ("n5 mlx5_2", "leaf7")]);
    assert_eq!(culprits(&subnet.report()), ["miscabled n1", "miscabled n5"]);
}

#[test]
fn a_host_that_lacks_a_nic_is_named_unless_a_nameless_nic_may_be_it() {
    let mut subnet = fabric();
    subnet.unplug("n3 mlx5_1", "leaf2");
    assert_eq!(culprits(&subnet.report()), ["link_missing n3"]);
    subnet.connect("MT4129 ConnectX7 Mellanox Technologies", "leaf2");
    assert_eq!(culprits(&subnet.report()), [""; 0]);
}

#[test]
fn a_check_reports_only_the_wiring_on_its_hosts_paths() {
    let mut subnet = Subnet::default();
    for (host, leaf) in [
        ("local1", 1),
        ("local2", 1),
        ("local3", 2),
        ("other1", 3),
        ("other2", 4),
    ] {
        subnet.connect(&format!("{host} mlx5_0"), &format!("leaf{leaf}"));
    }
    for (leaf, spine) in itertools::iproduct!(1..=4, 1..=3) {
        subnet.connect(&format!("leaf{leaf}"), &format!("spine{spine}"));
    }
    subnet.unplug("leaf1", "spine1");
    subnet.unplug("leaf3", "spine2");
    let check = |hosts| {
        let args = [
            "check",
            "--passive",
            "--json",
            "--topology",
            "net",
            "--local",
            hosts,
        ];
        json(&run(&[("net", &subnet.text())], &args))
    };
    let across_leaves = check("4");
    assert_eq!(culprits(&across_leaves), ["link_missing leaf1"]);
    assert_eq!(items(&across_leaves["topology"]["switches"]).len(), 7);
    let notes = across_leaves["notes"].to_string();
    assert!(
        notes.contains("lacks local4") && notes.contains("1 wiring fault off"),
        "{notes}"
    );
    assert_eq!(culprits(&check("2")), [""; 0]);
}
