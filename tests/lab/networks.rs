//! Networks as real sites build them: the right one is probed, and its limits are read rightly.

use std::thread;

use crate::support::{GOODPUT, Lab, Layout, Report, SWITCH, assert_says, wait_until};

const LINE: u32 = 200;

/// Only the shaped fabric reads like this: the management network is a hundred times faster.
#[track_caller]
fn assert_rates(report: &Report, mbit: u32) {
    let rates = report
        .pairs()
        .iter()
        .filter_map(|pair| pair["bits_per_second"].as_f64());
    let mut rates: Vec<_> = rates
        .map(|rate| rate / 1e6 / GOODPUT / f64::from(mbit))
        .collect();
    rates.sort_by(f64::total_cmp);
    let median = rates.get(rates.len() / 2);
    let close = median.is_some_and(|share| (0.9..1.1).contains(share));
    assert!(close, "expected links of {mbit} Mb/s in {report}");
}

#[test]
fn a_container_bridge_is_never_the_network() {
    for (rails, network) in [(1, "10.2.0.0/16"), (0, "10.1.0.0/16")] {
        let Some(lab) = Lab::of(3).rails(rails).mbit(LINE).start() else {
            return;
        };
        for host in lab.hosts() {
            lab.sh(
                host,
                "ip link add docker0 up type bridge
                 ip link add veth0 up master docker0 type veth peer name container
                 ip link set container up
                 ip address add 172.17.0.1/16 dev docker0",
            );
            lab.overlay(host, "/sys/class/net/docker0/speed", "100000\n");
        }
        let report = lab.check(&[]);
        assert_eq!(
            report.assert_clean().assert_measured(6).networks(),
            [network]
        );
    }
}

#[test]
fn a_routed_fabric_is_probed_and_not_the_management_network() {
    let Some(lab) = Lab::of(5).layout(Layout::Routed).mbit(LINE).start() else {
        return;
    };
    lab.fabric("n4").shape_out(LINE / 2);
    let report = lab.check(&[]);
    report.assert_measured(20).assert_only("slow_host", &["n4"]);
    assert_eq!(report.networks(), ["eth1"]);
    assert_rates(&report, LINE);
}

#[test]
fn in_a_ring_only_neighbours_are_connected() {
    let Some(lab) = Lab::of(5).layout(Layout::Ring).mbit(LINE).start() else {
        return;
    };
    let report = lab.check(&[]);
    report.assert_clean();
    assert_rates(&report, LINE);

    let hosts = lab.hosts();
    for (place, from) in hosts.iter().enumerate() {
        for distance in 1..hosts.len() {
            let to = hosts[(place + distance) % hosts.len()];
            let cabled = distance == 1 || distance == hosts.len() - 1;
            let state = if cabled { "ok" } else { "not_connected" };
            assert_eq!(
                report.pair(from, to)["state"],
                state,
                "{from} → {to} in {report}"
            );
        }
    }
}

#[test]
fn hosts_may_have_only_ipv6() {
    for (layout, network) in [(Layout::Switched, "fd00:2::/64"), (Layout::Routed, "eth1")] {
        let plan = Lab::of(5).layout(layout).ipv6_only().mbit(LINE);
        let Some(lab) = plan.start() else { return };
        lab.fabric("n2").shape_in(LINE / 2);
        let report = lab.check(&[]);
        report.assert_measured(20).assert_only("slow_host", &["n2"]);
        assert_eq!(report.networks(), [network]);
        assert_rates(&report, LINE);
    }
}

#[test]
fn the_network_can_be_named_in_three_ways() {
    let Some(lab) = Lab::of(3).rails(2).mbit(LINE).start() else {
        return;
    };
    for host in lab.hosts() {
        lab.rail(host, 2).shape(LINE / 2);
    }
    for name in ["eth2", "*2", "10.3.0.0/24"] {
        let report = lab.check(&["--network", name]);
        assert_eq!(report.assert_clean().networks(), ["10.3.0.0/16"], "{name}");
        assert_rates(&report, LINE / 2);
        let untested = report.host("n1")["untested_ports"].as_array().unwrap();
        assert!(untested.contains(&"eth1".into()), "{report}");
    }
}

#[test]
fn a_network_that_no_host_has_is_no_all_clear() {
    let Some(lab) = Lab::of(3).start() else {
        return;
    };
    let report = lab.check(&["--network", "ib0"]);
    assert_ne!(report.code, 0, "{report}");
    assert!(report.pairs().is_empty(), "{report}");
    assert!(report.to_string().contains("ib0"), "{report}");
}

#[test]
fn firewalled_hosts_are_measured_through_their_open_ports() {
    let Some(lab) = Lab::of(4).mbit(LINE).start() else {
        return;
    };
    for host in lab.hosts() {
        lab.fabric(host).filter_in("th dport 7100-7103 accept");
        lab.fabric(host).firewall();
    }
    assert_says(
        lab.check(&[]).assert_only("blocked", &lab.hosts()),
        &["--ports"],
    );
    let report = lab.check(&["--ports", "7100-7103"]);
    report.assert_clean().assert_measured(12);
}

#[test]
fn a_firewall_for_one_protocol_is_named_as_such() {
    let Some(lab) = Lab::of(5).mbit(LINE).start() else {
        return;
    };
    for (host, protocol, verdict) in [("n2", "UDP", "drop"), ("n5", "TCP", "reject")] {
        let port = lab.fabric(host);
        let matching = format!("meta l4proto {} ct state new", protocol.to_lowercase());
        port.filter_in(&format!("{matching} {verdict}"));

        let report = lab.check(&["--ports", "7100-7100"]);
        let finding = report.assert_only("blocked", &[host]);
        assert_says(finding, &[protocol, "7100", "--ports"]);
        assert_eq!(report.pair("n1", host)["state"], "blocked", "{report}");
        port.repair();
    }
}

#[test]
fn an_mtu_black_hole_is_told_with_the_largest_size_that_passes() {
    let Some(lab) = Lab::of(5).mbit(LINE).start() else {
        return;
    };
    lab.fabric("n3").drop_longer_than(1337);
    assert_says(lab.check(&[]).assert_only("mtu", &["n3"]), &["1337"]);
}

#[test]
fn a_switch_port_that_missed_the_move_to_jumbo_frames() {
    let Some(lab) = Lab::of(5).mbit(LINE).start() else {
        return;
    };
    for host in lab.hosts() {
        lab.sh(host, "ip link set eth1 mtu 9000");
        lab.fabric(host)
            .switch_mtu(if host == "n4" { 1500 } else { 9000 });
    }
    lab.check(&[]).assert_only("mtu", &["n4"]);
}

#[test]
fn traffic_leaves_by_the_named_one_of_two_ports_in_a_subnet() {
    let Some(lab) = Lab::of(5).rails(2).mbit(LINE).start() else {
        return;
    };
    lab.sh(SWITCH, "ip link set dev down1p2 master spine1");
    for (host, number) in lab.hosts().into_iter().zip(1..) {
        let script = format!("ip address flush eth2; ip address add 10.2.1.{number}/16 dev eth2");
        lab.sh(host, &script);
    }

    let report = lab.check(&["--network", "eth2"]);
    report.assert_clean().assert_measured(20);
    for host in lab.hosts() {
        let [first, second] = [1, 2].map(|rail| lab.rail(host, rail).counter("tx_bytes"));
        assert!(
            first < second / 100,
            "{host} sent {first} and {second} bytes"
        );
    }

    lab.rail("n2", 2).shape_out(LINE / 4);
    let report = lab.check(&[]);
    let finding = report.assert_measured(40).assert_only("slow_host", &["n2"]);
    assert_eq!(finding["ports"][0]["name"], "eth2", "{report}");
}

/// Holds each flow to `mbit`, by sorting flows into many classes by their source port.
fn limit_each_flow(lab: &Lab, host: &str, mbit: u32) {
    let class = |parent: &str, id: u32, rate: u32, ceiling: u32| {
        format!(
            "class add dev eth1 parent {parent} classid 2:{id:x} htb \
             rate {rate}mbit ceil {ceiling}mbit burst 30kb cburst 30kb quantum 1514\n"
        )
    };
    let mut batch = "qdisc replace dev eth1 root handle 2: htb\n".to_owned();
    batch += &class("2:", 1, LINE, LINE);
    for bucket in 0..128 {
        let id = bucket + 2;
        batch += &class("2:1", id, 1, mbit);
        // The kernel gives connections even ports, so the lowest bit tells nothing.
        batch += &format!(
            "filter add dev eth1 parent 2: protocol ip u32 match ip sport {} 0xfe flowid 2:{id:x}\n",
            2 * bucket
        );
    }
    lab.sh(host, &format!("tc -batch {}", lab.file("flows.tc", batch)));
}

#[test]
fn a_limit_on_each_flow_is_a_note() {
    let Some(lab) = Lab::of(4).mbit(LINE).start() else {
        return;
    };
    for host in lab.hosts() {
        limit_each_flow(&lab, host, LINE * 3 / 10);
    }
    let report = lab.check(&["--expect-bandwidth", &format!("{LINE}M")]);
    assert_rates(report.assert_clean().assert_note("flow"), LINE);
}

#[test]
fn a_shaper_that_steps_down_is_a_note() {
    /// About half of what a host sends in one sweep.
    const ALLOWANCE: u64 = 5_000_000;
    let Some(lab) = Lab::of(9).mbit(LINE).start() else {
        return;
    };
    let report = thread::scope(|scope| {
        for port in lab.hosts().into_iter().map(|host| lab.fabric(host)) {
            scope.spawn(move || {
                wait_until("the allowance is spent", 60, || {
                    port.counter("tx_bytes") > ALLOWANCE
                });
                port.shape_out(LINE * 2 / 5);
            });
        }
        lab.check(&[])
    });
    report.assert_clean().assert_note("burst");
}
