//! The cabling from real lldpd and real InfiniBand tools, and a topology.conf for real Slurm.

use std::fmt::Write as _;
use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

use itertools::iproduct;
use serde_json::{Value, json};

use crate::support::{
    HEAD, Lab, Report, SLURM_PROGRAMS, USER, assert_says, have_programs, wait_until,
};

/// lldpd's socket has a fixed place, so the node gets a /run of its own, with the lab's folder in it.
fn start_lldpd(lab: &Lab, node: &str, options: &str) {
    let site = lab.dir().parent().unwrap().display().to_string();
    lab.sh(
        node,
        &format!(
            "mkdir /tmp/run; mount -t tmpfs -o mode=755 run /tmp/run; mkdir -p /tmp{site} /tmp/run/sshd
             mount --rbind {site} /tmp{site}; mount --no-mtab --move /tmp/run /run
             printf 'configure lldp %s\\n' 'portidsubtype ifname' 'tx-interval 1' 'tx-hold 100' >/tmp/lldpd.conf
             lldpd -O /tmp/lldpd.conf {options}"
        ),
    );
}

/// Three leaves of three hosts.
fn lldp_lab() -> Option<Lab> {
    let lab = Lab::of(9).leaf_spine(3, 2).mbit(100).start();
    let lab = lab.filter(|_| have_programs(&["lldpd"]))?;
    lab.hosts()
        .iter()
        .for_each(|host| start_lldpd(&lab, host, "-r"));
    (1..=3).for_each(|leaf| start_lldpd(&lab, &format!("leaf{leaf}"), "-I 'h*p1'"));
    for host in lab.hosts() {
        wait_until("the host hears its leaf", 40, || {
            lab.sh(host, "lldpctl").contains("leaf")
        });
    }
    Some(lab)
}

fn allow_lldpctl(lab: &Lab) {
    for host in lab.hosts() {
        let path = lab.path(host, "/etc/group");
        let groups = fs::read_to_string(&path).unwrap();
        fs::write(
            path,
            groups.replace("\nadm:x:4:", &format!("\nadm:x:4:{USER},")),
        )
        .unwrap();
    }
}

fn topology(lab: &Lab, args: &[&str]) -> Report {
    lab.run(&[&["topology", "--json"], args].concat()).into()
}

#[test]
fn with_lldp_a_slow_hosts_finding_names_its_switch_port() {
    let Some(lab) = lldp_lab() else { return };
    let forbidden = lab.check(&["--passive"]);
    let advice = forbidden.json["not_tested"].to_string();
    assert_eq!(advice.matches("group `adm`").count(), 1, "{advice}");

    allow_lldpctl(&lab);
    lab.fabric("n5").shape(40);
    let report = lab.check(&[]);
    let finding = report.assert_only("slow_host", &["n5"]);
    let port = &finding["ports"][0];
    assert_eq!(
        [&port["switch"], &port["switch_port"]],
        ["leaf2", "h5p1"],
        "{report}"
    );
    assert_says(finding, &["is on leaf2 h5p1"]);
    // Traces and LLDP have seen the same leaves.
    let switches = report.json["topology"]["switches"].as_array().unwrap();
    let tiers = Vec::from_iter(switches.iter().map(|switch| &switch["tier"]));
    assert_eq!(tiers, [1, 1, 1, 2, 2], "{switches:?}");
}

#[test]
fn a_host_on_another_racks_leaf_is_miscabled() {
    let Some(lab) = lldp_lab() else { return };
    allow_lldpctl(&lab);
    topology(&lab, &["--hostfile", &lab.hostfile_with_racks()]).assert_clean();

    let racks = "hosts:\n- {names: 'n[1-4]', rack: r1}\n- {names: 'n[5-6]', rack: r2}\n- {names: 'n[7-9]', rack: r3}\n";
    let report = lab.check(&[
        "--no-bandwidth",
        "--hostfile",
        &lab.file("moved.yaml", racks),
    ]);
    assert_says(
        report.assert_only("miscabled", &["n4"]),
        &["on leaf2, and not on leaf1"],
    );

    let plan = lab.file(
        "plan.dot",
        r#"graph { "leaf1":"h1p1" -- n1:eth1; "leaf1":"h9p1" -- n2:eth1 }"#,
    );
    let report = topology(&lab, &["-w", &lab.host_list(), "--plan", &plan]);
    assert_says(
        report.assert_only("miscabled", &["n2"]),
        &["the plan says leaf1 port h9p1"],
    );
}

#[test]
fn slurm_accepts_the_topology_conf_of_traced_leaves() {
    let lab = Lab::of(6).leaf_spine(3, 2).start();
    let Some(lab) = lab.filter(|_| have_programs(SLURM_PROGRAMS)) else {
        return;
    };
    let outcome = lab.run(&["topology", "--slurm", "-w", &lab.host_list()]);
    assert_eq!(outcome.code, 0, "{outcome:?}");
    lab.file("topology.conf", &outcome.stdout);
    lab.start_slurm("TopologyPlugin=topology/tree", "CPUs=1");
    let shown = lab.sh(HEAD, "SLURM_CONF=$PWD/slurm.conf scontrol show topology");
    for (level, hosts) in [(0, "n[1-2]"), (0, "n[3-4]"), (0, "n[5-6]"), (1, "n[1-6]")] {
        let is_it = |line: &str| {
            line.contains(&format!("Level={level}")) && line.contains(&format!("Nodes={hosts}"))
        };
        assert!(shown.lines().any(is_it), "{shown}");
    }
}

/// ibsim on n1, with a leaf for each of four hosts and three spines. A leaf's port 5 leads to spine1.
struct SimulatedSubnet(Child);

impl SimulatedSubnet {
    fn start(lab: &Lab, at_1x: (u8, u8)) -> Self {
        let width = |leaf, spine| if (leaf, spine) == at_1x { "\tw=1" } else { "" };
        let mut net = String::new();
        for leaf in 1..=4 {
            _ = writeln!(net, "Hca 1 \"n{leaf} mlx5_0\"\n[1] \"leaf{leaf}\"[1]\n");
            _ = writeln!(net, "Switch 8 \"leaf{leaf}\"\n[1] \"n{leaf} mlx5_0\"[1]");
            for spine in 1..=3 {
                _ = writeln!(
                    net,
                    "[{}] \"spine{spine}\"[{leaf}]{}",
                    4 + spine,
                    width(leaf, spine)
                );
            }
            net.push('\n');
        }
        for (spine, leaf) in iproduct!(1..=3, 1..=4) {
            if leaf == 1 {
                _ = writeln!(net, "\nSwitch 8 \"spine{spine}\"");
            }
            _ = writeln!(
                net,
                "[{leaf}] \"leaf{leaf}\"[{}]{}",
                4 + spine,
                width(leaf, spine)
            );
        }
        let mut ibsim = lab.command("n1", "ibsim");
        let ibsim = ibsim
            .args(["-s", &lab.file("net", net)])
            .stdin(Stdio::piped());
        let ibsim = ibsim
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("ibsim listens", 20, || {
            lab.sh("n1", "ss -xa").contains("sim:ctl")
        });
        lab.sh(
            "n1",
            "SIM_HOST='n1 mlx5_0' OSM_CACHE_DIR=/tmp ibsim-run opensm -o -f /tmp/opensm.log",
        );
        for tool in ["ibnetdiscover", "ibqueryerrors"] {
            let script = format!(
                "#!/bin/sh\ncd /tmp\nSIM_HOST='n1 mlx5_0' exec ibsim-run /usr/sbin/{tool} \"$@\"\n"
            );
            lab.install("n1", tool, script);
        }
        Self(ibsim)
    }

    fn tell(&mut self, command: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{command}").unwrap();
    }
}

impl Drop for SimulatedSubnet {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_scan_names_an_unplugged_uplink_one_at_1x_and_one_with_rising_errors() {
    let lab = Lab::of(4).mbit(100).start();
    let Some(lab) = lab.filter(|_| have_programs(&["ibsim", "opensm", "ibnetdiscover"])) else {
        return;
    };
    // The real tool, with no InfiniBand port to go through.
    let failed = lab.check(&["--passive", "--scan-fabric"]);
    assert_eq!(
        failed.json["incomplete"][0]["reason"], "scan_failed",
        "{failed}"
    );
    let advice = failed.json["not_tested"].to_string();
    assert!(
        advice.contains(r#"= /usr/sbin/ibnetdiscover \"\"`"#),
        "{advice}"
    );

    let mut subnet = SimulatedSubnet::start(&lab, (2, 3));
    subnet.tell("Unlink \"leaf4\"[5]");
    // Old errors are no fault.
    subnet.tell("PerformanceSet \"leaf1\"[5] PortCounters.SymbolErrorCounter=900");
    let report = thread::scope(|scope| {
        let check = scope.spawn(|| lab.check(&["--scan-fabric"]));
        for errors in (10..).step_by(10).take_while(|_| !check.is_finished()) {
            subnet.tell(&format!(
                "PerformanceSet \"spine2\"[3] PortCounters.SymbolErrorCounter={errors}"
            ));
            thread::sleep(Duration::from_millis(100));
        }
        check.join().unwrap()
    });
    report.assert_findings(&[
        ("link_missing", &["n4"]),
        ("link_errors", &["n3"]),
        ("link_degraded", &["n2"]),
    ]);
    let ends = |finding: &Value| {
        ["a", "b"].map(|end| {
            json!([
                finding["cables"][0][end]["node"],
                finding["cables"][0][end]["port"]
            ])
        })
    };
    let [missing, errors, degraded] = report.findings() else {
        unreachable!()
    };
    assert_eq!(missing["switches"], json!(["leaf4"]), "{report}");
    assert_eq!(
        json!(ends(errors)),
        json!([["leaf3", "6"], ["spine2", "3"]]),
        "{report}"
    );
    assert_eq!(
        json!(ends(degraded)),
        json!([["leaf2", "7"], ["spine3", "2"]]),
        "{report}"
    );
}
