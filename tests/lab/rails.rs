//! Rails that are down, incomplete or easy to mistake: the right one is kept, and the right thing blamed.

use std::thread;
use std::time::Duration;

use crate::ports::check_during;
use crate::rdma::stand_ins::{PRINT_RESULTS, install_perftest};
use crate::support::{Lab, Layout, SWITCH, assert_says};

#[test]
fn a_dead_switch_is_one_finding_and_the_management_network_is_spared() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    let report = check_during(&lab, &["--duration", "6s"], "n1", || {
        for host in lab.hosts() {
            lab.fabric(host).pull_cable();
        }
    });
    report.assert_only("link_down", &lab.hosts());
    assert_eq!(report.networks(), ["10.2.0.0/16"], "{report}");

    for args in [&[][..], &["--network", "eth1"]] {
        let report = lab.check(args);
        assert_says(report.assert_only("link_down", &lab.hosts()), &["eth1"]);
        assert!(!report.networks().contains(&"10.1.0.0/16"), "{report}");
    }
}

#[test]
fn a_switch_that_reboots_is_one_finding_and_the_rail_keeps_its_figures() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    let report = check_during(&lab, &["--duration", "16s"], "n1", || {
        thread::scope(|scope| {
            for port in lab.hosts().into_iter().map(|host| lab.fabric(host)) {
                scope.spawn(move || port.flap(Duration::from_secs(6)));
            }
        });
    });
    let [finding] = report.findings() else {
        panic!("{report}")
    };
    assert_eq!(finding["hosts"].as_array().unwrap().len(), 4, "{report}");
    assert_eq!(report.networks(), ["10.2.0.0/16"], "{report}");
    report.assert_measured(12);
}

#[test]
fn a_missing_port_or_address_and_a_duplicate_address_are_findings() {
    let Some(lab) = Lab::of(5).mbit(200).start() else {
        return;
    };
    let check = || lab.check(&["--no-bandwidth"]);
    lab.sh("n2", "ip address flush eth1");
    check().assert_only("link_missing", &["n2"]);

    let taken = lab.fabric("n4").address().to_string();
    lab.sh("n2", &format!("ip address add {taken}/16 dev eth1"));
    assert_says(
        check().assert_only("link_missing", &["n2", "n4"]),
        &[&taken],
    );

    lab.sh("n2", "ip link delete eth1");
    check().assert_only("link_missing", &["n2"]);
}

#[test]
fn a_host_with_no_route_to_its_peers_is_blocked() {
    let Some(lab) = Lab::of(4).layout(Layout::Routed).start() else {
        return;
    };
    lab.sh("n3", "ip route flush dev eth1 scope global");
    let report = lab.check(&["--no-bandwidth"]);
    assert_says(report.assert_only("blocked", &["n3"]), &["route"]);
}

#[test]
fn a_machine_under_two_names_is_tested_once_and_its_slow_link_is_found() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    lab.fabric("n2").shape_out(50);
    let alias = lab.management("n2").address();
    let report = lab.check(&["-w", &format!("{},{alias}", lab.host_list())]);
    report.assert_measured(12).assert_note("one machine");
    report.assert_only("slow_host", &["n2"]);
}

#[test]
fn an_overlay_is_not_the_fabric_and_link_local_addresses_may_be() {
    let Some(lab) = Lab::of(3).mbit(200).start() else {
        return;
    };
    for (host, number) in lab.hosts().into_iter().zip(1..) {
        let script = format!(
            "ip link add overlay0 up type vxlan id 7 dev eth1 group 239.1.1.7 dstport 4789
             ip address add 10.77.0.{number}/24 dev overlay0
             ip address flush eth1
             ip address add 169.254.7.{number}/16 dev eth1"
        );
        lab.sh(host, &script);
        lab.overlay(host, "/sys/class/net/overlay0/speed", "100000\n");
    }
    let report = lab.check(&[]);
    report.assert_clean().assert_measured(6);
    assert_eq!(report.networks(), ["169.254.0.0/16"]);
}

#[test]
fn an_address_on_lo_is_the_fabric_where_the_uplinks_are_unnumbered() {
    let Some(lab) = Lab::of(4).layout(Layout::Routed).mbit(200).start() else {
        return;
    };
    for (host, number) in lab.hosts().into_iter().zip(1..) {
        let (own, switch) = (format!("10.99.0.{number}"), 2 * number);
        let (_, device) = lab.fabric(host).far_end();
        lab.sh(SWITCH, &format!("ip route add {own} dev {device}"));
        let script = format!(
            "ip address flush eth1
             ip address add {own}/32 dev lo
             ip route add 10.99.0.0/24 via 10.2.0.{switch} dev eth1 onlink"
        );
        lab.sh(host, &script);
    }
    lab.fabric("n3").shape_out(50);
    let report = lab.check(&[]);
    let finding = report.assert_measured(12).assert_only("slow_host", &["n3"]);
    assert_eq!(finding["ports"][0]["name"], "eth1", "{report}");
    assert_eq!(report.pair("n1", "n2")["from_port"], "eth1", "{report}");
}

#[test]
fn infiniband_that_is_down_or_has_no_subnet_manager_is_one_finding() {
    let Some(lab) = Lab::of(3).rails(0).start() else {
        return;
    };
    let set_all = |file: &str, contents: &str| {
        for host in lab.hosts() {
            let path = format!("/sys/class/infiniband/mlx5_0/ports/1/{file}");
            lab.overlay(host, &path, format!("{contents}\n"));
        }
    };
    for host in lab.hosts() {
        install_perftest(&lab, host, "6.06", PRINT_RESULTS);
    }
    set_all("link_layer", "InfiniBand");
    set_all("rate", "100 Gb/sec (4X EDR)");
    set_all("phys_state", "5: LinkUp");
    set_all("state", "2: INIT");
    let report = lab.check(&[]);
    let finding = report.assert_only("link_down", &lab.hosts());
    assert_says(finding, &["subnet manager"]);
    assert_eq!(finding["culprit"], "rail");
    assert_eq!(report.networks(), ["mlx5_0:1"], "{report}");

    set_all("phys_state", "2: Polling");
    set_all("state", "1: DOWN");
    set_all("counters/link_downed", "1");
    let report = lab.check(&[]);
    assert_says(report.assert_only("link_down", &lab.hosts()), &["mlx5_0"]);
    assert_eq!(report.networks(), ["mlx5_0:1"], "{report}");
}
