//! Hosts whose RDMA devices are directories of plain files, and whose perftest is a shell script.

use std::fs;
use std::net::IpAddr;

use crate::support::{Lab, Report, assert_says, wait_until};

const RDMA: [&str; 2] = ["--transport", "rdma"];

/// Logs its arguments. The server waits to be killed, and the client runs `CLIENT`.
const PERFTEST: &str = r#"#!/bin/sh
if [ "$1" = -V ]; then echo "Version: VERSION"; exit 1; fi
echo "${0##*/} $*" >>/tmp/perftest.log
for last; do :; done
case $last in *.*) CLIENT ;; *) exec sleep 60 ;; esac
"#;

pub const PRINT_RESULTS: &str = "case $0 in
    *_bw) echo ' #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]'
        echo ' 65536 5000 0.00 92.50 0.176' ;;
    *) echo ' #bytes #iterations t_min[usec] t_max[usec] t_typical[usec] t_avg[usec]'
        echo ' 2 1000 1.10 4.00 1.50 1.60' ;;
    esac";

pub fn install_perftest(lab: &Lab, host: &str, version: &str, client: &str) {
    let script = PERFTEST
        .replace("VERSION", version)
        .replace("CLIENT", client);
    for name in ["ib_write_bw", "ib_write_lat"] {
        lab.install(host, name, &script);
    }
}

/// Gives a host an active port of 100 Gb/s, and returns a function that writes more of its files.
pub fn install_nic<'a>(
    lab: &'a Lab,
    host: &'a str,
    link_layer: &str,
) -> impl Fn(&str, &str) + use<'a> {
    let write = move |file: &str, contents: &str| {
        let path = format!("/sys/class/infiniband/mlx5_0/ports/1/{file}");
        lab.overlay(host, &path, format!("{contents}\n"));
    };
    write("state", "4: ACTIVE");
    write("phys_state", "5: LinkUp");
    write("rate", "100 Gb/sec (4X EDR)");
    write("link_layer", link_layer);
    write("counters/port_xmit_data", "0");
    write("counters/port_rcv_data", "0");
    write
}

/// Hosts whose `eth1` has RoCE. The GID of host `nK` is at index 2K + 1.
pub fn roce_lab(hosts: usize) -> Option<Lab> {
    let lab = Lab::of(hosts).start()?;
    for (index, host) in (3..).step_by(2).zip(lab.hosts()) {
        let write = install_nic(&lab, host, "Ethernet");
        let IpAddr::V4(address) = lab.fabric(host).address() else {
            panic!("the lab is IPv4");
        };
        let groups = address.to_ipv6_mapped().segments();
        let gid = groups.map(|group| format!("{group:04x}")).join(":");
        for (index, kind) in [(0, "IB/RoCE v1"), (index, "RoCE v2")] {
            write(&format!("gids/{index}"), &gid);
            write(&format!("gid_attrs/types/{index}"), kind);
            write(&format!("gid_attrs/ndevs/{index}"), "eth1");
        }
        install_perftest(&lab, host, "6.06", PRINT_RESULTS);
    }
    Some(lab)
}

fn runs(lab: &Lab, host: &str) -> String {
    fs::read_to_string(lab.path(host, "/tmp/perftest.log")).unwrap_or_default()
}

#[track_caller]
fn assert_perftest_figures(report: &Report, from: &str, to: &str) {
    assert_eq!(report.pair(from, to)["transport"], "rdma", "{report}");
    assert_eq!(report.pair(from, to)["rdma_tool"], "perftest", "{report}");
    assert_eq!(report.mbit(from, to), 92_500.0);
    let round_trip = report.rtt_us(from, to);
    assert_eq!(round_trip, 3.0, "twice what perftest prints");
}

#[track_caller]
pub fn assert_failed(report: &Report, from: &str, to: &str, words: &[&str]) {
    let pair = report.pair(from, to);
    assert_eq!(pair["state"], "failed", "{report}");
    assert!(pair["bits_per_second"].is_null(), "{report}");
    let error = pair["error"].as_str().unwrap();
    assert!(words.iter().all(|word| error.contains(word)), "{report}");
    assert_eq!(report.code, 1, "{report}");
}

#[test]
fn each_host_uses_its_own_gid_with_the_traffic_class_and_the_allowed_ports() {
    let Some(lab) = roce_lab(2) else { return };
    let report = lab.check(&["--tclass", "106", "--ports", "7000-7009"]);
    report.assert_clean().assert_measured(2);
    assert_perftest_figures(&report, "n1", "n2");
    for (host, gid) in [("n1", "-x 3 "), ("n2", "-x 5 ")] {
        let runs = runs(&lab, host);
        let flags = ["-d mlx5_0 -i 1 ", gid, "--tclass=106 ", "-p 700"];
        assert!(
            runs.lines()
                .all(|run| flags.iter().all(|flag| run.contains(flag))),
            "{runs}"
        );
        assert!(runs.contains("-q 4 -n 4410 "), "100 ms of messages: {runs}");
    }
    lab.assert_nothing_left(5);
}

#[test]
fn infiniband_ports_with_no_address_are_probed() {
    let Some(lab) = Lab::of(2).rails(0).start() else {
        return;
    };
    for host in lab.hosts() {
        let _ = install_nic(&lab, host, "InfiniBand");
        install_perftest(&lab, host, "6.06", PRINT_RESULTS);
    }
    let report = lab.check(&[]);
    assert_perftest_figures(report.assert_clean(), "n2", "n1");
    assert!(!runs(&lab, "n1").contains("-x"));
}

#[test]
fn the_partition_and_the_service_level_reach_perftest() {
    let Some(lab) = Lab::of(2).rails(0).start() else {
        return;
    };
    for (host, table) in [
        ("n1", ["0x7fff", "0x8001", "0x8002"]),
        ("n2", ["0x7fff", "0x8002", "0x8001"]),
    ] {
        let write = install_nic(&lab, host, "InfiniBand");
        for (index, key) in table.iter().enumerate() {
            write(&format!("pkeys/{index}"), key);
        }
        install_perftest(&lab, host, "6.06", PRINT_RESULTS);
    }
    lab.check(&["--pkey", "0x8002", "--sl", "3"]).assert_clean();
    for (host, flags) in [
        ("n1", "--pkey_index=2 --sl=3"),
        ("n2", "--pkey_index=1 --sl=3"),
    ] {
        let runs = runs(&lab, host);
        assert!(
            runs.contains(flags) && runs.lines().all(|run| run.contains(flags)),
            "{runs}"
        );
    }
    let report = lab.check(&["--pkey", "0x8003"]);
    assert_failed(&report, "n1", "n2", &["not in partition 0x8003", "--pkey"]);
}

#[test]
fn a_perftest_that_fails_or_is_missing_gives_its_reason() {
    let Some(lab) = roce_lab(3) else { return };
    install_perftest(
        &lab,
        "n2",
        "5.60",
        "echo 'Failed to modify QP to RTR' >&2; exit 1",
    );
    let report = lab.check(&RDMA);
    assert_failed(&report, "n2", "n1", &["Failed to modify QP to RTR"]);
    assert_failed(&report, "n2", "n3", &["version", "6.06", "5.60"]);
    assert_perftest_figures(&report, "n1", "n3");

    // The machine's own perftest is hidden behind a file that can't be run.
    lab.sh("n2", "rm /usr/local/bin/ib_write_*");
    for program in ["/usr/bin/ib_write_bw", "/usr/bin/ib_write_lat"] {
        if fs::exists(program).unwrap() {
            lab.overlay("n2", program, "");
        }
    }
    assert_failed(&lab.check(&[]), "n1", "n2", &["perftest is not installed"]);
    lab.assert_nothing_left(5);
}

#[test]
fn perftest_versions_that_work_together_are_measured() {
    let Some(lab) = roce_lab(2) else { return };
    install_perftest(&lab, "n2", "6.22", PRINT_RESULTS);
    let report = lab.check(&RDMA);
    assert_perftest_figures(report.assert_clean(), "n1", "n2");
    assert!(!report.json.to_string().contains("differs"), "{report}");
}

#[test]
fn the_soft_limit_on_locked_memory_is_raised_and_a_low_hard_limit_is_named() {
    let Some(lab) = roce_lab(2) else { return };
    let needs_a_megabyte = format!(
        r#"[ "$(ulimit -l)" -ge 1024 ] || {{ echo "Couldn't allocate MR" >&2; exit 1; }}
        {PRINT_RESULTS}"#
    );
    install_perftest(&lab, "n1", "6.06", &needs_a_megabyte);
    let limit = |command: &str| lab.user_sh("n1", &format!("echo '{command}' >~/.bashrc"));

    limit("ulimit -Sl 64; ulimit -Hl 2048");
    assert_perftest_figures(lab.check(&RDMA).assert_clean(), "n1", "n2");

    limit("ulimit -l 64");
    let report = lab.check(&RDMA);
    assert_failed(&report, "n1", "n2", &["`ulimit -l` allows only 64 KiB"]);
    assert!(
        !report.findings()[0]["advice"].to_string().contains("cable"),
        "{report}"
    );
}

#[test]
fn a_roce_rail_is_tested_for_its_mtu_unless_a_firewall_stops_udp() {
    let Some(lab) = roce_lab(3) else { return };
    lab.fabric("n3").drop_longer_than(1200);
    let report = lab.check(&["--no-bandwidth"]);
    assert_says(report.assert_only("mtu", &["n3"]), &["1200"]);
    assert_eq!(report.pair("n1", "n2")["loss"], 0.0, "{report}");
    assert_eq!(report.rtt_us("n1", "n2"), 3.0, "perftest's, and not UDP's");

    lab.fabric("n3").filter_in("meta l4proto udp drop");
    let report = lab.check(&["--no-bandwidth"]);
    report.assert_clean().assert_note("path MTU towards n3");
    assert!(report.pair("n1", "n3")["loss"].is_null(), "{report}");
}

#[test]
fn a_perftest_that_hangs_is_ended_at_its_deadline_or_with_its_agent() {
    let Some(lab) = roce_lab(2) else { return };
    install_perftest(&lab, "n1", "6.06", "exec sleep 60");

    let mut head = lab.fabtop(&["check", "-w", "n1,n2"]).spawn().unwrap();
    let hangs = || runs(&lab, "n1").contains(&lab.fabric("n2").address().to_string());
    wait_until("n1's client hangs", 20, hangs);
    for agent in lab
        .hosts()
        .iter()
        .flat_map(|host| lab.fabtop_processes(host))
    {
        agent.signal(nix::sys::signal::Signal::SIGKILL);
    }
    head.kill().unwrap();
    head.wait().unwrap();
    lab.assert_nothing_left(5);

    assert_failed(
        &lab.check(&["--no-bandwidth"]),
        "n1",
        "n2",
        &["perftest hung"],
    );
    lab.assert_nothing_left(5);
}
