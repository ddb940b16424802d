//! Stand-ins for `nvidia-smi` and `ipmitool`.

use std::process::Stdio;

use nix::sys::signal::Signal;

use super::assert_near;
use super::meter::Meter;
use crate::support::{Lab, wait_until};

/// Gone only when it is killed. Its name stays in its command line.
const HANG: &str = r#"exec -a "$0 hanging" sleep 600"#;

/// One H100 with these cells, from `power.draw` on.
fn install_h100(lab: &Lab, host: &str, cells: &str) {
    let script = format!(
        r#"#!/bin/bash
        row() {{ echo '0, 00000000:1B:00.0, GPU-0, NVIDIA H100 80GB HBM3, {cells}, 1980'; }}
        case "$*" in
            *compute-apps*) ;;
            *' -l '*) while row; do sleep 1; done ;;
            *) row ;;
        esac"#
    );
    lab.install(host, "nvidia-smi", script);
}

#[test]
fn gpus_add_to_the_cpus_and_a_bmc_replaces_both_and_a_lost_gpu_is_found() {
    let Some(lab) = Lab::of(5).mbit(100).start() else {
        return;
    };
    let _meters: Vec<_> = lab
        .hosts()
        .into_iter()
        .map(|host| Meter::idle(140.0).attach(&lab, host))
        .collect();
    for host in ["n1", "n2", "n3"] {
        install_h100(&lab, host, "69.85, 700, P0, Enabled, 0, 0, 345");
    }
    lab.install(
        "n3",
        "ipmitool",
        "#!/bin/sh\necho '  Instantaneous power reading:  390 Watts'",
    );
    install_h100(&lab, "n4", "433.78, 700, P0, Enabled, [N/A], 11125, 1980");
    let lost = "Unable to determine the device handle for GPU0000:1B:00.0: Unknown Error";
    lab.install(
        "n5",
        "nvidia-smi",
        format!("#!/bin/sh\necho '{lost}'; exit 255"),
    );

    let report = lab.check(&[]);
    report.assert_only("gpu_lost", &["n5"]);
    assert_near(&report, "n1", "idle_watts", 209.85);
    assert_near(&report, "n3", "watts", 390.0);
    assert_eq!(
        ["n1", "n3"].map(|host| &report.host(host)["power_scope"]),
        ["cpu+gpu", "node"]
    );
    assert!(report.host("n4")["idle_watts"].is_null());
    assert_eq!(
        [
            &report.pair("n1", "n2")["state"],
            &report.pair("n1", "n4")["state"]
        ],
        ["ok", "busy"]
    );
}

#[test]
fn a_check_waits_out_the_bmcs_averaging_to_find_wasted_power_and_to_clear_an_ended_job() {
    let Some(lab) = Lab::of(4).mbit(100).start() else {
        return;
    };
    let attach = |host| Meter::idle(140.0).attach(&lab, host);
    let _meters: Vec<_> = lab.hosts().into_iter().map(attach).collect();
    let draws = [(900, 300), (301, 301), (520, 520), (302, 302)];
    for (host, (first, later)) in lab.hosts().into_iter().zip(draws) {
        let script = format!(
            "#!/bin/sh
            sleep 0.3
            [ -e /tmp/asked ] && watts={later} || watts={first}
            touch /tmp/asked
            echo \"Instantaneous power reading: $watts Watts\""
        );
        lab.install(host, "ipmitool", script);
    }
    let report = lab.check(&[]);
    report.assert_only("idle_power", &["n3"]);
    assert_near(&report, "n1", "idle_watts", 300.0);
}

#[test]
fn no_program_outlives_its_agent() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    for host in lab.hosts() {
        for program in ["ipmitool", "nvidia-smi"] {
            lab.install(host, program, format!("#!/bin/bash\n{HANG}"));
        }
    }
    let hanging = |host| {
        lab.processes(host)
            .iter()
            .filter(|process| process.command.contains(" hanging"))
            .count()
    };
    let mut command = lab.fabtop(&["check", "-w", "n1,n2", "--passive", "--duration", "60s"]);
    let mut head = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("both programs run on both hosts", 20, || {
        hanging("n1") + hanging("n2") == 4
    });

    let children: Vec<_> = lab
        .processes("n1")
        .into_iter()
        .filter(|process| process.command.contains(" hanging"))
        .collect();
    lab.fabtop_processes("n1")
        .iter()
        .for_each(|agent| agent.signal(Signal::SIGKILL));
    wait_until("a killed agent's programs end", 2, || {
        let left = lab.processes("n1");
        !children
            .iter()
            .any(|old| left.iter().any(|process| process.pid == old.pid))
    });
    head.kill().unwrap();
    head.wait().unwrap();
    wait_until("the programs end with the head", 5, || {
        hanging("n1") + hanging("n2") == 0
    });
}
