//! GPUs that `nvidia-smi` does not show, on hosts whose files list them.

use std::fs;

use super::meter::Meter;
use crate::support::{Lab, assert_says};

const FIRST_GPU: &str =
    "0, 00000000:1B:00.0, GPU-0, NVIDIA H100, 70, 700, P0, Enabled, 0, 0, 345, 1980";

/// Binds two GPUs to the driver. `mode` is that of the second one's device file.
fn plug_in_gpus(lab: &Lab, host: &str, mode: &str, cuda_processes: u32) {
    let drivers = lab.overlay_dir(host, "/sys/bus/pci/drivers");
    for bus_id in ["0000:1b:00.0", "0000:3b:00.0"] {
        fs::create_dir_all(drivers.join("nvidia").join(bus_id)).unwrap();
    }
    lab.overlay_dir(host, "/sys/module");
    lab.overlay(
        host,
        "/sys/module/nvidia_uvm/refcnt",
        format!("{cuda_processes}\n"),
    );
    // A copy of /dev, since the real one is the machine's.
    let script = format!(
        "mkdir /tmp/dev && mount -t tmpfs -o mode=755 dev /tmp/dev && cp -ax /dev/. /tmp/dev &&
         install -m 666 /dev/null /tmp/dev/nvidia0 && install -m {mode} /dev/null /tmp/dev/nvidia1 &&
         mount --bind /dev/shm /tmp/dev/shm && mount --rbind /tmp/dev /dev"
    );
    lab.sh(host, &script);
}

/// Lists only the first GPU, after `seconds`.
fn install_nvidia_smi(lab: &Lab, host: &str, seconds: u32) {
    let script = format!("#!/bin/sh\nsleep {seconds}\necho '{FIRST_GPU}'\n");
    lab.install(host, "nvidia-smi", script);
}

#[test]
fn a_gpu_of_unknown_activity_is_busy_and_only_one_that_should_show_is_lost() {
    let Some(lab) = Lab::of(7).mbit(100).start() else {
        return;
    };
    let [hidden, slow, no_tool, unused, lost] = ["n3", "n4", "n5", "n6", "n7"];
    let attach = |host| {
        let watts = if [hidden, slow, no_tool].contains(&host) {
            900.0
        } else {
            140.0
        };
        Meter::idle(watts).attach(&lab, host)
    };
    let _meters: Vec<_> = lab.hosts().into_iter().map(attach).collect();
    for (host, mode, cuda_processes, seconds) in [
        (hidden, "600", 2, Some(0)),
        (slow, "666", 2, Some(60)),
        (no_tool, "666", 2, None),
        (unused, "600", 0, Some(0)),
        (lost, "666", 0, Some(0)),
    ] {
        plug_in_gpus(&lab, host, mode, cuda_processes);
        if let Some(seconds) = seconds {
            install_nvidia_smi(&lab, host, seconds);
        }
    }

    let report = lab.check(&[]);
    assert_says(
        report.assert_only("gpu_lost", &[lost]),
        &["missing from nvidia-smi"],
    );
    for host in ["n2", unused, lost] {
        assert!(report.mbit("n1", host) > 0.0, "{report}");
    }
    let not_tested = report.json["not_tested"].as_array().unwrap();
    for (host, words) in [
        (hidden, "Slurm's cgroup"),
        (slow, "nvidia-smi -pm 1"),
        (no_tool, "nvidia-smi was not found"),
    ] {
        for pair in [report.pair("n1", host), report.pair(host, "n1")] {
            assert!(
                pair["state"] == "busy" && pair["bits_per_second"].is_null(),
                "{pair}"
            );
        }
        assert!(report.host(host)["idle_watts"].is_null(), "{report}");
        let mut lines = not_tested.iter().filter_map(|line| line.as_str());
        assert!(
            lines.any(|line| line.contains(host) && line.contains(words)),
            "{report}"
        );
    }
}

#[test]
fn a_run_that_watches_calls_nvidia_smi_again_and_again_and_never_in_a_loop() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    let script = format!("#!/bin/sh\necho \"$*\" >> /tmp/calls\necho '{FIRST_GPU}'\n");
    lab.install("n1", "nvidia-smi", script);
    let report = lab.check(&["--passive", "--duration", "6s"]);
    assert_eq!(report.host("n1")["gpus"][0]["watts"], 70.0);
    let calls = fs::read_to_string(lab.path("n1", "/tmp/calls")).unwrap();
    assert!(
        calls.lines().count() > 1 && !calls.contains(" -l "),
        "{calls}"
    );
}
