//! Whole-node watts with no root: from BMCs, from the real Prometheus and from real Slurm.

use std::{fs, thread};

use super::meter::Meter;
use super::{assert_near, assert_unknown};
use crate::support::bmc::{Bmc, PASSWORD};
use crate::support::{HEAD, Lab, Outcome, Report, SLURM_PROGRAMS, have_programs, wait_until};

/// The third is 180 W above the others' median, and the last has no figure.
const DRAWS: [f64; 8] = [412.0, 425.0, 600.0, 418.0, 431.0, 420.0, 409.0, 0.0];
const CONTRIB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/contrib");

fn draws(lab: &Lab) -> impl Iterator<Item = (&str, f64)> {
    lab.hosts().into_iter().zip(DRAWS)
}

fn start_prometheus(lab: &Lab) {
    let mut targets = Vec::new();
    for (host, watts) in draws(lab) {
        lab.write(
            host,
            "/tmp/metrics",
            format!("ipmi_dcmi_power_consumption_watts {watts}\n"),
        );
        lab.sh(host, "busybox httpd -p 9290 -h /tmp >/dev/null 2>&1");
        targets.push(format!("'{host}:9290'"));
    }
    let job = format!(
        "{{job_name: ipmi, static_configs: [{{targets: [{}]}}]}}",
        targets.join(",")
    );
    lab.file(
        "prometheus.yml",
        format!("global: {{scrape_interval: 2s}}\nscrape_configs: [{job}]\n"),
    );
    lab.sh(
        HEAD,
        "prometheus --config.file=prometheus.yml --storage.tsdb.path=/tmp/tsdb >/dev/null 2>&1 &",
    );
}

/// Only slurmd sees the counters from which it takes its figure.
fn start_slurm(lab: &Lab) {
    for (host, watts) in draws(lab) {
        let counters = format!(
            "mkdir /tmp/sys; mount --rbind /sys /tmp/sys; mount -t tmpfs sys /sys; ln -s /tmp/sys/* /sys
             mkdir -p /sys/cray/pm_counters; cd /sys/cray/pm_counters
             echo {watts} W >power; echo 1000 J >energy; exec /usr/sbin/slurmd -N {host}"
        );
        lab.install(
            host,
            "slurmd",
            format!("#!/bin/sh\nexec unshare --mount sh -ec '{counters}'\n"),
        );
    }
    lab.start_slurm(
        "AcctGatherEnergyType=acct_gather_energy/pm_counters\nAcctGatherNodeFreq=2",
        "CPUs=1",
    );
}

#[track_caller]
fn assert_names_the_hog(report: &Report, source: &str) {
    let excess = report.assert_only("idle_power", &["n3"])["excess_watts"].as_f64();
    assert!((162.0..=198.0).contains(&excess.unwrap()), "{report}");
    assert_eq!(report.json["power"]["wasted_watts"].as_f64(), excess);
    assert_near(report, "n1", "idle_watts", DRAWS[0]);
    assert_eq!(report.host("n1")["power_source"], source);
    assert_eq!(report.host("n1")["power_scope"], "node");
}

#[test]
fn with_root_only_rapl_a_hog_is_named_from_redfish_from_prometheus_and_from_slurm() {
    if !have_programs(SLURM_PROGRAMS) || !have_programs(&["prometheus", "busybox", "curl", "jq"]) {
        return;
    }
    let Some(lab) = Lab::of(8).mbit(100).start() else {
        return;
    };
    let attach = |host| Meter::idle(140.0).root_only().attach(&lab, host);
    let _meters: Vec<_> = lab.hosts().into_iter().map(attach).collect();
    start_prometheus(&lab);
    start_slurm(&lab);
    for recipe in ["power-from-prometheus", "power-from-slurm"] {
        lab.install(
            HEAD,
            recipe,
            fs::read(format!("{CONTRIB}/{recipe}")).unwrap(),
        );
    }
    let bmcs = DRAWS.map(|watts| Bmc::start(lab.listen_on(HEAD), watts));
    let entry =
        |((host, _), bmc): (_, &Bmc)| format!("  - {{names: {host}, bmc: '{}'}}\n", bmc.url());
    let entries: String = draws(&lab).zip(&bmcs).map(entry).collect();
    lab.file("hosts.yaml", format!("bmc_login: login\nhosts:\n{entries}"));
    lab.user_sh(HEAD, &format!("umask 77; echo 'monitor:{PASSWORD}' >login"));

    let recipes = [
        "power-from-prometheus http://localhost:9090".to_owned(),
        format!(
            "SLURM_CONF={}/slurm.conf power-from-slurm",
            lab.dir().display()
        ),
    ];
    thread::scope(|scope| {
        for recipe in &recipes {
            scope.spawn(|| {
                wait_until(&format!("`{}` has figures", &*recipe), 60, || {
                    let printed = Outcome::of(lab.user_command(HEAD, "sh").args(["-c", recipe]));
                    printed
                        .stdout
                        .lines()
                        .filter(|line| !line.starts_with("n8"))
                        .count()
                        == 7
                });
                let report = lab.check(&["--passive", "--power-command", recipe]);
                assert_names_the_hog(&report, "command");
                assert_unknown(&report, "n8", &["--power-command"]);
            });
        }
        let report = lab.check(&[
            "--hostfile",
            "hosts.yaml",
            "--accept-new",
            "--record",
            "run.jsonl",
        ]);
        assert_names_the_hog(report.assert_measured(56), "redfish");
        assert_unknown(&report, "n8", &["no power reading for the whole node"]);
        let recording = fs::read_to_string(lab.dir().join("run.jsonl")).unwrap();
        let written = [recording, report.json.to_string(), report.stderr].concat();
        assert!(!written.contains("s3cret") && !written.contains("token1"));
    });
    for bmc in &bmcs {
        let state = bmc.state();
        assert_eq!((state.logins, state.sessions.len()), (1, 0));
    }
    let replayed = Report::from(lab.run(&["replay", "run.jsonl", "--json"]));
    assert_names_the_hog(&replayed, "redfish");
}
