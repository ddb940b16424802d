//! What the UDP trains and TCP bursts read, on links whose truth is known.

use std::collections::HashMap;
use std::fs;
use std::process::{Child, Stdio};

use fabtop::units::median;
use itertools::Itertools;

use crate::support::{GOODPUT, Lab, Layout, Report, SWITCH, assert_says, wait_until};

fn pairs_of(lab: &Lab) -> impl Iterator<Item = (&str, &str)> {
    (lab.hosts().into_iter().permutations(2)).map(|pair| (pair[0], pair[1]))
}

/// Every rate is near the goodput of the line rate that `mbit` gives, and none is blamed on a core.
#[track_caller]
fn assert_accurate(lab: &Lab, report: &Report, mbit: impl Fn(&str, &str) -> u32) {
    let error = |(from, to)| {
        assert_eq!(report.pair(from, to)["cpu_bound"], false, "{report}");
        (report.mbit(from, to) / (f64::from(mbit(from, to)) * GOODPUT) - 1.0).abs()
    };
    let errors: Vec<_> = pairs_of(lab).map(error).collect();
    let worst = errors.iter().copied().fold(0.0, f64::max);
    let median = median(errors).unwrap();
    println!(
        "off by {:.1}% at the median, and {:.1}% at worst",
        median * 100.0,
        worst * 100.0
    );
    assert!(median <= 0.02 && worst <= 0.1, "{report}");
}

/// Ends a process that a test started, when the test ends.
struct Background(Child);

impl Background {
    fn start(lab: &Lab, node: &str, program: &str, args: &[&str]) -> Self {
        let mut command = lab.command(node, program);
        Self(command.args(args).stdout(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn mixed_rates_are_measured_accurately_even_with_a_core_kept_busy() {
    let Some(lab) = Lab::of(7).start() else {
        return;
    };
    let sends = [250, 40, 120, 200, 75, 160, 230];
    let receives = [90, 250, 180, 50, 220, 140, 240];
    let place = |host: &str| lab.hosts().iter().position(|&h| h == host).unwrap();
    for host in lab.hosts() {
        lab.fabric(host).shape_out(sends[place(host)]);
        lab.fabric(host).shape_in(receives[place(host)]);
    }
    let slower_end = |from: &str, to: &str| sends[place(from)].min(receives[place(to)]);
    assert_accurate(&lab, lab.check(&[]).assert_measured(42), slower_end);

    let _busy = Background::start(&lab, SWITCH, "sh", &["-c", "while :; do :; done"]);
    let report = lab.check(&[]);
    assert_accurate(&lab, &report, slower_end);
    assert!(
        report.pairs().iter().all(|pair| pair["loss"] == 0.0),
        "{report}"
    );
}

/// A fast sender empties the bucket of a receiver's shaper. A slow one that came straight after,
/// with its own bucket full, would run at the receiver's rate for longer than a burst lasts.
#[test]
fn a_burst_is_not_misread_for_what_the_one_before_did_to_a_shaper() {
    let Some(lab) = Lab::of(8).start() else {
        return;
    };
    for (slow, receives) in [(20, 26), (75, 90)] {
        let sends = |host: &str| if host < "n5" { slow } else { 250 };
        for host in lab.hosts() {
            lab.fabric(host).shape_out(sends(host));
            lab.fabric(host).shape_in(receives);
        }
        assert_accurate(&lab, &lab.check(&[]), |from, _| sends(from).min(receives));
    }
}

#[test]
fn slow_links_are_measured_accurately() {
    let Some(lab) = Lab::of(4).mbit(20).start() else {
        return;
    };
    lab.fabric("n2").shape_out(8);
    assert_accurate(
        &lab,
        &lab.check(&[]),
        |from, _| if from == "n2" { 8 } else { 20 },
    );
}

#[test]
fn a_delay_shows_in_its_own_round_trips_and_not_in_the_rates() {
    let Some(lab) = Lab::of(5).mbit(50).start() else {
        return;
    };
    lab.fabric("n3").delay(3);
    let report = lab.check(&[]);
    for (from, to) in pairs_of(&lab) {
        let delayed = from == "n3" || to == "n3";
        let expected = if delayed { 6000.0..8000.0 } else { 0.0..500.0 };
        assert!(expected.contains(&report.rtt_us(from, to)), "{report}");
    }
    assert_accurate(&lab, &report, |_, _| 50);
}

#[test]
fn loss_has_a_direction_and_is_no_mtu_fault() {
    let Some(lab) = Lab::of(4).mbit(100).start() else {
        return;
    };
    lab.fabric("n2").lose(5.0);
    let report = lab.check(&["--no-bandwidth"]);
    report.assert_only("loss", &["n2"]);
    for (from, to) in pairs_of(&lab).filter(|&(_, to)| to != "n2") {
        assert_eq!(report.pair(from, to)["loss"], 0.0, "{report}");
    }
}

#[test]
fn where_a_core_cannot_fill_the_link_the_network_is_not_blamed() {
    let Some(lab) = Lab::of(4).start() else {
        return;
    };
    let report = lab.check(&[]);
    report.assert_clean().assert_measured(12);
    assert!(
        report.pairs().iter().all(|pair| pair["cpu_bound"] == true),
        "{report}"
    );
}

#[test]
fn a_send_that_the_kernel_refuses_is_that_hosts_error_and_never_loss() {
    let Some(lab) = Lab::of(4).mbit(100).start() else {
        return;
    };
    lab.fabric("n3")
        .filter_out("meta l4proto udp ct state new drop");
    let report = lab.check(&["--no-bandwidth"]);
    let pair = report.pair("n3", "n1");
    assert_eq!(pair["state"], "failed", "{report}");
    assert!(
        pair["error"].as_str().unwrap().contains("nf_conntrack_max"),
        "{report}"
    );
    assert!(
        report
            .findings()
            .iter()
            .all(|finding| finding["kind"] != "loss"),
        "{report}"
    );
}

#[test]
fn a_stateless_firewall_needs_only_the_configured_ports() {
    let Some(lab) = Lab::of(3).mbit(100).start() else {
        return;
    };
    for host in lab.hosts() {
        lab.fabric(host)
            .filter_in("meta l4proto { tcp, udp } th dport != 7000-7019 drop");
    }
    lab.check(&["--ports", "7000-7019"])
        .assert_clean()
        .assert_measured(6);
}

#[test]
fn two_ports_in_a_subnet_are_told_apart_at_both_ends_despite_shared_arp() {
    let Some(lab) = Lab::of(4).rails(2).mbit(100).start() else {
        return;
    };
    lab.sh(SWITCH, "ip link set dev down1p2 master spine1");
    for (host, number) in lab.hosts().into_iter().zip(1..) {
        let script =
            format!("ip -4 address flush eth2; ip address add 10.2.1.{number}/16 dev eth2");
        lab.sh(host, &script);
    }
    let is_ready = |host: &&str| lab.sh(host, "ip address show tentative").is_empty();
    wait_until("the link-local addresses are usable", 10, || {
        lab.hosts().iter().all(is_ready)
    });
    for (rail, port) in [(1, "eth1"), (2, "eth2")] {
        lab.rail("n3", rail).shape_in(40);
        let report = lab.check(&[]);
        let finding = report.assert_measured(24).assert_only("slow_host", &["n3"]);
        assert_eq!(finding["ports"].as_array().unwrap().len(), 1, "{report}");
        assert_eq!(finding["ports"][0]["name"], port, "{report}");
        lab.rail("n3", rail).shape_in(100);
    }
}

#[test]
fn with_addresses_on_lo_the_mtu_and_the_port_come_from_the_route() {
    let plan = Lab::of(3).rails(2).layout(Layout::Routed).mbit(100);
    let Some(lab) = plan.start() else { return };
    let ecmp = "sysctl --write net.ipv4.fib_multipath_hash_policy=1";
    lab.sh(SWITCH, ecmp);
    for (host, number) in lab.hosts().into_iter().zip(1..) {
        // Each cable is a /31, whose lower address is the switch's.
        let hops = |end: u8| {
            let hop = |subnet| format!(" nexthop via 10.{subnet}.0.{}", 2 * number + end);
            hop(2) + &hop(3)
        };
        let own = format!("10.99.0.{number}");
        lab.sh(SWITCH, &format!("ip route add {own}{}", hops(1)));
        let routes = format!("ip route add 10.99.0.0/24{}", hops(0));
        lab.sh(
            host,
            &format!("{ecmp}; ip address add {own}/32 dev lo; {routes}"),
        );
    }
    let network = ["--network", "10.99.0.0/24"];
    let recording = lab.dir().join("run.jsonl");
    let record = ["--record", recording.to_str().unwrap()];
    lab.check(&[&network[..], &record].concat())
        .assert_clean()
        .assert_measured(6);
    let recorded = fs::read_to_string(recording).unwrap();
    let mut own_bytes = HashMap::new();
    for line in recorded.lines() {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap();
        for port in entry["change"]["ports"]["sample"]["ports"]
            .as_array()
            .into_iter()
            .flatten()
        {
            own_bytes.insert(
                port["name"].as_str().unwrap().to_owned(),
                port["own"]["sent"].as_u64().unwrap(),
            );
        }
    }
    let has_bursts = |port: &str| own_bytes[port] > 500_000;
    assert_eq!(
        ["lo", "eth0", "eth1", "eth2"].map(has_bursts),
        [false, false, true, true]
    );

    for rail in [1, 2] {
        lab.rail("n2", rail).drop_longer_than(1400);
    }
    assert_says(lab.check(&network).assert_only("mtu", &["n2"]), &["1400"]);
}

#[test]
fn strict_rp_filter_is_named_where_it_drops_the_probes_and_only_there() {
    let plan = Lab::of(4).layout(Layout::Routed).mbit(100);
    let Some(lab) = plan.start() else { return };
    for host in lab.hosts() {
        lab.sh(
            host,
            "sysctl --write net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.eth1.rp_filter=1",
        );
    }
    let check = || lab.check(&["--no-bandwidth"]);
    lab.fabric("n3").firewall();
    let report = check();
    assert_says(report.assert_only("blocked", &["n3"]), &["firewall"]);
    assert!(!report.to_string().contains("rp_filter"), "{report}");

    lab.fabric("n3").repair();
    lab.sh("n3", "ip route add 10.2.0.0/24 dev eth0");
    let report = check();
    let finding = report.assert_only("blocked", &["n3"]);
    assert_says(finding, &["rp_filter=2 on n3,"]);
    assert!(!finding.to_string().contains("firewall"), "{report}");
}

/// Sends port 7000 of the address `$1` idle connections, partial handshakes and datagrams. Creates
/// the file `answered` if any of them gets a reply.
const FOREIGN_CLIENT: &str = r#"
until exec {fd}<>"/dev/tcp/$1/7000"; do sleep 0.01; done 2>/dev/null
exec {udp}<>"/dev/udp/$1/7000"
{ test -n "$(head -c 1 <&$udp | od -An)" && touch answered; } 2>/dev/null &
for _ in {1..300}; do exec {fd}<>"/dev/tcp/$1/7000"; printf 'GET /' >&$fd; done
exec {fd}<>"/dev/tcp/$1/7000"
printf '%032d' 0 >&$fd
test -n "$(head -c 1 <&$fd | od -An)" && touch answered
touch connected
while :; do
    for _ in {1..50}; do printf '%024d' 0 >&$udp; done 2>/dev/null
    sleep 0.005
done
"#;

#[test]
fn clients_without_the_token_get_no_answer_and_disturb_nothing() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    let target = lab.fabric("n1").address().to_string();
    let _client = Background::start(&lab, "n4", "bash", &["-c", FOREIGN_CLIENT, "bash", &target]);
    let report = lab.check(&[
        "-w",
        "n[1-3]",
        "--ports",
        "7000-7019",
        "--duration",
        "3s",
        "--force-load",
    ]);
    wait_until("the client has opened all its connections", 1, || {
        lab.dir().join("connected").exists()
    });
    report.assert_clean().assert_measured(6);
    assert!(
        report.pairs().iter().all(|pair| pair["loss"] == 0.0),
        "{report}"
    );
    assert!(!lab.dir().join("answered").exists());
}
