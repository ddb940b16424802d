//! A fake `nvidia-smi` that prints captures and known failures.

use std::fs;

use super::query::{self, GPU_QUERY, PROCESS_QUERY};
use super::*;
use crate::agent::fake_root::{FakeRoot, capture};
use crate::units::{Share, Watts};

const POLL_BRIEFLY: SensorOptions = SensorOptions {
    sudo: false,
    poll_briefly: true,
    short_run: false,
};

/// Logs each call, and prints the file `apps`, `chosen` or `gpus`, depending on the query.
fn fake_nvidia_smi(root: &FakeRoot, options: SensorOptions) -> Nvidia {
    let script = r#"echo "$*" >> calls
        case "$*" in
            *compute-apps*) cat apps ;;
            *" -i "*) cat chosen ;;
            *" -l "*) cat loop; exec sleep 600 ;;
            *) cat gpus ;;
        esac"#;
    Nvidia::new(root.program("nvidia-smi", script), root.path(), options)
}

fn calls(root: &FakeRoot) -> Vec<String> {
    let log = fs::read_to_string(root.path().join("calls")).unwrap_or_default();
    log.lines()
        .map(|call| call.split(FORMAT).last().unwrap().trim().to_owned())
        .collect()
}

fn row(bus: &str, watts: &str, utilization: &str) -> String {
    format!(
        "0, 00000000:{bus}:00.0, GPU-0, NVIDIA H100, {watts}, 700, P0, Enabled, {utilization}, 0, 345, 1980\n"
    )
}

fn states(reading: &RawReading) -> Vec<GpuState> {
    reading.gpus.iter().map(|gpu| gpu.state).collect()
}

/// A capture's columns, as `query` would print them.
fn select(file: &str, query: &str) -> Option<String> {
    let text = fs::read_to_string(capture(&format!("nvidia/{file}.csv"))?).unwrap();
    let mut lines = text
        .lines()
        .map(|line| line.split(", ").collect::<Vec<_>>());
    let header = lines.next().unwrap();
    let column = |field| {
        header
            .iter()
            .position(|name| name.split(" [").next() == Some(field))
            .unwrap()
    };
    let columns: Vec<_> = query.split(['=', ',']).skip(1).map(column).collect();
    let bare = |cell: &str| {
        [" W", " %", " MiB", " MHz"]
            .iter()
            .fold(cell, |cell, unit| cell.trim_end_matches(unit))
            .to_owned()
    };
    Some(
        lines
            .map(|cells| {
                Vec::from_iter(columns.iter().map(|&at| bare(cells[at]))).join(", ") + "\n"
            })
            .collect(),
    )
}

#[test]
fn captured_boards_read_as_they_were() {
    for (name, watts, state, processes) in [
        ("h100-590.idle", 69.85, GpuState::Idle, 0),
        ("h100-590.load", 631.95, GpuState::Computing, 3),
        ("h100-mig-590.idle", 71.15, GpuState::Idle, 0),
        ("h100-mig-590.load", 433.78, GpuState::Computing, 3),
        ("rtx2080s-595.idle", 39.32, GpuState::Idle, 0),
        ("rtx2080s-595.load", 111.5, GpuState::Computing, 2),
        ("rtx2080s-610.idle", 39.17, GpuState::Idle, 0),
        ("rtx2080s-610.load", 98.14, GpuState::Computing, 2),
    ] {
        let Some(gpus) = select(&format!("{name}.gpu"), GPU_QUERY) else {
            return;
        };
        let apps = select(&format!("{name}.apps"), PROCESS_QUERY).unwrap();
        assert_eq!(query::processes(&apps).len(), processes, "{name}");

        let root = FakeRoot::new();
        let reading = fake_nvidia_smi(
            root.put(".", &[("gpus", &gpus), ("apps", &apps)]),
            POLL_BRIEFLY,
        )
        .read();
        assert_eq!(
            (reading.value, reading.caveat),
            (SensorValue::Known(Watts(watts)), None),
            "{name}"
        );
        let [gpu] = &reading.gpus[..] else {
            panic!("{name} has one GPU")
        };
        assert_eq!(
            (gpu.state, gpu.persistence),
            (state, Some(name.starts_with("h100"))),
            "{name}"
        );
        if state == GpuState::Idle {
            assert!(
                gpu.holder.is_none() && gpu.clock < Some(Share(0.4)),
                "{name}"
            );
        }
    }
}

#[test]
fn a_missing_cell_is_unknown_and_makes_the_sum_partial() {
    for missing in [
        "[N/A]",
        "N/A",
        "[Not Supported]",
        "[Unknown Error]",
        "0.00",
        "nan",
        "4294967.29",
    ] {
        let root = FakeRoot::new();
        let gpus = row("1B", "70.5", "0") + "Xid 13, an event\n" + &row("3B", missing, "90");
        let reading = fake_nvidia_smi(root.put(".", &[("gpus", &gpus)]), POLL_BRIEFLY).read();
        assert_eq!(states(&reading), [GpuState::Idle, GpuState::Computing]);
        assert_eq!(reading.value, SensorValue::Known(Watts(70.5)));
        assert!(reading.caveat.unwrap().contains("1 of 2 GPUs"));
    }
}

#[test]
fn an_idle_gpus_holder_is_named() {
    let root = FakeRoot::new();
    let gpus = row("1B", "120", "0").replace(", 0, 345", ", 9000, 1980");
    root.put(
        ".",
        &[
            ("gpus", &gpus),
            ("apps", "00000000:1B:00.0, 77, /opt/a, b/python3"),
        ],
    );
    let reading = fake_nvidia_smi(&root, POLL_BRIEFLY).read();
    assert_eq!(states(&reading), [GpuState::Idle]);
    assert_eq!(
        reading.gpus[0].holder.as_ref().unwrap().to_string(),
        "python3 (pid 77)"
    );
}

fn with_devices(statuses: [&str; 2]) -> FakeRoot {
    let root = FakeRoot::new();
    for (bus, status) in ["1b", "3b"].into_iter().zip(statuses) {
        root.put(
            &format!("sys/bus/pci/drivers/nvidia/0000:{bus}:00.0"),
            &[("power/runtime_status", status)],
        );
    }
    root.put(".", &[("chosen", &row("1B", "70", "0"))]);
    root
}

#[test]
fn a_lost_gpu_is_named_and_the_others_are_queried_one_by_one() {
    for tail in [
        "GPU0000:3B:00.0: Unknown Error",
        "GPU 0000:3B:00.0: GPU is lost.  Reboot",
        "GPU1: 0000:3B:00.0: Unknown Error",
    ] {
        let root = with_devices(["active", "active"]);
        root.put(
            ".",
            &[(
                "gpus",
                &format!("Unable to determine the device handle for {tail}"),
            )],
        );
        let reading = fake_nvidia_smi(&root, SensorOptions::default()).read();
        assert_eq!(states(&reading), [GpuState::Idle, GpuState::Lost], "{tail}");
        assert_eq!(calls(&root), ["", "-i 0000:1b:00.0"]);
    }
}

#[test]
fn a_suspended_gpu_is_not_queried() {
    let root = with_devices(["active", "suspended"]);
    let reading = fake_nvidia_smi(&root, SensorOptions::default()).read();
    assert_eq!(
        (states(&reading), reading.caveat),
        (vec![GpuState::Idle, GpuState::Suspended], None)
    );
    assert_eq!(calls(&root), ["-i 0000:1b:00.0"]);

    let root = with_devices(["suspended", "suspended"]);
    assert_eq!(
        fake_nvidia_smi(&root, SensorOptions::default())
            .read()
            .value,
        SensorValue::Absent
    );
    assert!(calls(&root).is_empty());
}

#[test]
fn a_failure_matters_only_on_a_host_with_gpus() {
    let read = |root: FakeRoot| {
        fake_nvidia_smi(
            root.put(".", &[("gpus", "Failed to initialize NVML")]),
            POLL_BRIEFLY,
        )
        .read()
        .value
    };
    assert_eq!(read(FakeRoot::new()), SensorValue::Absent);
    assert_eq!(
        read(with_devices(["active"; 2])),
        SensorValue::Unknown("nvidia-smi failed: Failed to initialize NVML".to_owned())
    );
}

#[test]
fn one_call_keeps_running_only_in_a_short_run() {
    let root = FakeRoot::new();
    root.put(
        ".",
        &[
            ("gpus", &row("1B", "70", "0")),
            ("loop", &row("1B", "71", "0")),
        ],
    );
    for (options, period) in [
        (POLL_BRIEFLY, BRIEF_PERIOD),
        (SensorOptions::default(), PERIOD),
    ] {
        let mut polling = fake_nvidia_smi(&root, options);
        assert!(polling.read().valid_for >= period && polling.looping.is_none());
    }

    let short_run = SensorOptions {
        short_run: true,
        ..SensorOptions::default()
    };
    let mut looping = fake_nvidia_smi(&root, short_run);
    while looping.read().value != SensorValue::Known(Watts(71.0)) {
        assert!(looping.looping.is_some());
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(calls(&root), ["", "", "", "-l 1"]);
}

/// Two awake GPUs whose minor numbers run against their bus ids, and these device files.
fn with_device_files(names: &[&str]) -> FakeRoot {
    let root = with_devices(["active"; 2]);
    for (bus, minor) in [("1b", 1), ("3b", 0)] {
        let information = format!("Model: \t\t NVIDIA H100\nDevice Minor: \t {minor}");
        let dir = format!("proc/driver/nvidia/gpus/0000:{bus}:00.0");
        root.put(&dir, &[("information", &information)]);
    }
    root.put("dev", &Vec::from_iter(names.iter().map(|name| (*name, ""))));
    root
}

fn read_printing(root: &FakeRoot, output: &str) -> RawReading {
    fake_nvidia_smi(root.put(".", &[("gpus", output)]), POLL_BRIEFLY).read()
}

#[track_caller]
fn assert_second_gpu(reading: &RawReading, state: GpuState, words: &str) {
    let gpu = &reading.gpus[1];
    let says = gpu
        .reason
        .as_ref()
        .is_some_and(|reason| reason.contains(words));
    assert!(gpu.state == state && says, "{gpu:?}");
}

#[test]
fn a_bound_gpu_that_is_not_listed_is_lost_unless_its_device_file_is_out_of_reach() {
    let (first, both) = (
        row("1B", "70", "0"),
        with_device_files(&["nvidia0", "nvidia1"]),
    );
    let reading = read_printing(&both, &first);
    assert_eq!(states(&reading), [GpuState::Idle, GpuState::Lost]);
    assert_second_gpu(&reading, GpuState::Lost, "missing from nvidia-smi");
    let reading = read_printing(&both, NO_DEVICES);
    assert_eq!(states(&reading), [GpuState::Lost; 2]);
    assert_second_gpu(&reading, GpuState::Lost, NO_DEVICES);

    let reading = read_printing(&with_device_files(&["nvidia1"]), &first);
    assert_second_gpu(&reading, GpuState::Unknown, "as in a container");
    assert!(reading.caveat.unwrap().contains("1 of 2 GPUs"));
    let reading = read_printing(&with_device_files(&[]), NO_DEVICES);
    assert_eq!(states(&reading), [GpuState::Unknown; 2]);
}

#[test]
fn a_failing_tool_and_an_excluded_gpu_are_no_loss() {
    let root = with_device_files(&["nvidia0", "nvidia1"]);
    let mismatch = "Failed to initialize NVML: Driver/library version mismatch";
    assert_second_gpu(&read_printing(&root, mismatch), GpuState::Unknown, mismatch);
    let refusal =
        "Unable to determine the device handle for GPU0000:3B:00.0: Insufficient Permissions";
    assert_second_gpu(
        &read_printing(&root, refusal),
        GpuState::Unknown,
        "Permissions",
    );

    let excluded = [("information", "Device Minor: \t 0\nGPU Excluded:\t Yes")];
    root.put("proc/driver/nvidia/gpus/0000:3b:00.0", &excluded);
    let reading = read_printing(&root, &row("1B", "70", "0"));
    assert_eq!(
        (states(&reading), reading.caveat),
        (vec![GpuState::Idle, GpuState::Suspended], None)
    );
}

#[test]
fn a_gpu_that_requires_a_reset_is_lost_whichever_field_says_so() {
    let healthy = row("3B", "71", "3");
    for cell in ["71", "P0", "NVIDIA H100", "345"] {
        let gpus = row("1B", "70", "0") + &healthy.replace(cell, "[GPU requires reset]");
        let reading = read_printing(&FakeRoot::new(), &gpus);
        assert_second_gpu(&reading, GpuState::Lost, "\"GPU requires reset\"");
    }
}

#[test]
fn a_gpu_that_leaves_the_bus_is_lost_and_one_that_is_unbound_is_not() {
    let root = with_devices(["active"; 2]);
    for bus in ["1b", "3b"] {
        root.put(
            &format!("sys/bus/pci/devices/0000:{bus}:00.0"),
            &[("vendor", "0x10de")],
        );
    }
    root.put(
        ".",
        &[("gpus", &(row("1B", "70", "0") + &row("3B", "70", "0")))],
    );
    let [mut unbound, mut removed] = [(); 2].map(|()| fake_nvidia_smi(&root, POLL_BRIEFLY));
    assert_eq!(
        [unbound.read(), removed.read()].map(|reading| reading.gpus.len()),
        [2, 2]
    );

    let remove = |dir| fs::remove_dir_all(root.path().join(dir)).unwrap();
    root.put(".", &[("gpus", &row("1B", "70", "0"))]);
    remove("sys/bus/pci/drivers/nvidia/0000:3b:00.0");
    assert_eq!(states(&unbound.read()), [GpuState::Idle]);
    remove("sys/bus/pci/devices/0000:3b:00.0");
    assert_second_gpu(&removed.read(), GpuState::Lost, "gone from the PCI bus");
}

#[test]
fn a_mig_gpu_at_a_high_clock_whose_memory_is_hidden_is_not_idle() {
    let mig =
        |bus| row(bus, "300", "[N/A]").replace(", 0, 345", ", [Insufficient Permissions], 345");
    let gpus = mig("1B") + &mig("3B").replace("345", "1980");
    let reading = read_printing(&FakeRoot::new(), &gpus);
    assert_eq!(reading.gpus[0].state, GpuState::Idle);
    assert_second_gpu(&reading, GpuState::Unknown, "MIG");
}
