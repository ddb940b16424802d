//! ACPI meters, Grace, Cray and amdgpu.

use super::{figure, sample_of};
use crate::agent::fake_root::FakeRoot;
use crate::agent::sensor::reading::{Sensor, SensorValue};
use crate::agent::sensor::{amdgpu, cray, hwmon};
use crate::units::Watts;
use crate::wire::power::{GpuState, PowerSample};

fn gauges(root: &FakeRoot) -> PowerSample {
    sample_of(hwmon::gauges(&hwmon::chips(root.path())))
}

fn meters(described: &[(&str, u32)]) -> FakeRoot {
    let root = FakeRoot::new();
    for (index, (info, watts)) in described.iter().enumerate() {
        let files = [
            ("name", "power_meter"),
            ("power1_oem_info", info),
            ("power1_average", &format!("{watts}000000")),
        ];
        root.put(&format!("sys/class/hwmon/hwmon{index}"), &files);
    }
    root
}

#[test]
fn an_acpi_meter_is_found_in_either_place_and_lags_by_its_averaging() {
    for dir in ["sys/class/hwmon/hwmon2", "sys/class/hwmon/hwmon2/device"] {
        let root = FakeRoot::new();
        root.put(
            dir,
            &[
                ("name", "power_meter"),
                ("power1_average", "312000000"),
                ("power1_average_interval", "5000"),
            ],
        );
        let sample = gauges(&root);
        assert_eq!(
            (figure(&sample).as_str(), sample.lag.as_secs()),
            ("312 W node", 5)
        );
    }
}

#[test]
fn a_meters_unknown_is_no_figure() {
    for text in ["4294967295000", "0", "-5000000", "inf", "", "\u{1b}[2J"] {
        let root = meters(&[("", 1)]);
        root.put("sys/class/hwmon/hwmon0", &[("power1_average", text)]);
        assert_eq!(
            figure(&gauges(&root)),
            "the ACPI power meter reports no valid reading"
        );
    }
}

#[test]
fn grace_takes_each_sockets_module_or_else_its_cpu() {
    let cpus = [
        ("Grace Power Socket 0", 80),
        ("CPU Power Socket 0", 50),
        ("SysIO Power Socket 0", 1),
        ("Grace Power Socket 1", 82),
    ];
    assert_eq!(figure(&gauges(&meters(&cpus))), "162 W cpu");
    let modules = [
        ("Module Power Socket 0", 200),
        ("Module Power Socket 1", 210),
    ];
    assert_eq!(
        figure(&gauges(&meters(&[&cpus[..], &modules].concat()))),
        "410 W module"
    );
}

#[test]
fn a_power_supply_is_listed_and_never_summed() {
    let root = FakeRoot::new();
    let files = [
        ("name", "pmbus"),
        ("power1_label", "pin"),
        ("power1_input", "300000000"),
        ("power2_label", "pout1"),
        ("power2_input", "280000000"),
    ];
    let sample = gauges(root.put("sys/class/hwmon/hwmon0", &files));
    assert!(figure(&sample).starts_with("no power sensor"));
    assert_eq!(
        Vec::from_iter(sample.sensors.iter().map(|sensor| &sensor.name)),
        ["pmbus pin", "pmbus pout1"]
    );
}

#[test]
fn cray_counters_are_used_only_while_they_update() {
    let (root, dir) = (FakeRoot::new(), "sys/cray/pm_counters");
    root.put(
        dir,
        &[
            ("power", "612 W 1700000000 us"),
            ("accel0_power", "90 W"),
            ("power_cap", "0 W"),
            ("freshness", "1"),
        ],
    );
    let mut cray = cray::find(root.path()).unwrap();
    assert_eq!(cray.read().value, SensorValue::Pending);
    root.put(dir, &[("freshness", "11")]);
    let reading = cray.read();
    assert_eq!(
        (reading.value, reading.parts.len()),
        (SensorValue::Known(Watts(612.0)), 1)
    );
    assert!(matches!(cray.read().value, SensorValue::Unknown(_)));
}

fn amd_gpus(gpus: &[&[(&str, &str)]]) -> PowerSample {
    let root = FakeRoot::new();
    for (index, files) in gpus.iter().enumerate() {
        let dir = format!("sys/class/hwmon/hwmon{index}");
        root.put(
            &dir,
            &[("name", "amdgpu"), ("device/gpu_busy_percent", "0")],
        )
        .put(&dir, files);
    }
    sample_of(amdgpu::find(&hwmon::chips(root.path())))
}

#[test]
fn amd_gpus_have_either_file_and_a_suspended_one_is_not_read() {
    let sample = amd_gpus(&[
        &[("power1_average", "90000000"), ("power1_cap", "500000000")],
        &[
            ("power1_input", "400000000"),
            ("device/gpu_busy_percent", "97"),
        ],
        &[
            ("power1_input", "7000000"),
            ("device/power/runtime_status", "suspended"),
        ],
    ]);
    assert_eq!(
        (figure(&sample).as_str(), sample.doubtful),
        ("490 W gpu", false)
    );
    let states = Vec::from_iter(sample.gpus.iter().map(|gpu| gpu.state));
    assert_eq!(
        states,
        [GpuState::Idle, GpuState::Computing, GpuState::Suspended]
    );
}

#[test]
fn a_sum_is_partial_without_a_gpu_but_not_without_an_mi250s_second_die() {
    let first: &[_] = &[("power1_average", "90000000")];
    assert!(amd_gpus(&[first, &[]]).doubtful);
    assert!(!amd_gpus(&[first, &[("device/device", "0x740c")]]).doubtful);
}

#[test]
fn an_apu_is_no_gpu_to_add_to_the_cpu() {
    let apu: &[_] = &[("power1_input", "25000000"), ("in1_label", "vddnb")];
    assert_eq!(figure(&amd_gpus(&[apu])), "25 W module");
    assert_eq!(
        figure(&amd_gpus(&[apu, &[("power1_input", "90000000")]])),
        "90 W gpu"
    );
}

#[test]
fn the_sockets_of_amds_hsmp_add_up_to_the_cpus_power() {
    let root = FakeRoot::new();
    for (index, microwatts) in ["61500000", "58500000"].into_iter().enumerate() {
        let files = [
            ("name", "amd_hsmp_hwmon"),
            ("power1_input", microwatts),
            ("power1_cap", "400000000"),
        ];
        root.put(&format!("sys/class/hwmon/hwmon{index}"), &files);
    }
    let sample = gauges(&root);
    assert_eq!(figure(&sample), "120 W cpu");
    assert_eq!(sample.source.unwrap().to_string(), "amd_hsmp");
    assert_eq!(sample.sensors.len(), 1);
}
