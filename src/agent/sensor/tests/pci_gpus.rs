//! GPUs that only sysfs lists.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::agent::fake_root::FakeRoot;
use crate::agent::sensor::reading::{RawReading, Sensor, SensorInfo};
use crate::agent::sensor::{HostSensors, nvidia};
use crate::wire::power::{Gpu, GpuState, PowerScope, PowerSource};

type Files<'a> = &'a [(&'a str, &'a str)];

fn bound(driver: &str, bus_id: &str, files: Files) -> FakeRoot {
    let root = FakeRoot::new();
    let device = format!("sys/bus/pci/drivers/{driver}/{bus_id}");
    root.put(&device, &[("power/runtime_status", "active")])
        .put(&device, files);
    root
}

fn gpus(root: &FakeRoot) -> Vec<Gpu> {
    let mut host = HostSensors::new(root.path(), Vec::new()).unwrap();
    host.sample(Instant::now()).gpus
}

#[track_caller]
fn assert_unknown(gpus: &[Gpu], words: &str) {
    let says = |gpu: &Gpu| {
        gpu.reason
            .as_ref()
            .is_some_and(|reason| reason.contains(words))
    };
    assert!(
        matches!(gpus, [gpu] if gpu.state == GpuState::Unknown && says(gpu)),
        "{gpus:?}"
    );
}

#[track_caller]
fn assert_state(root: &FakeRoot, state: GpuState) {
    let found = Vec::from_iter(gpus(root).into_iter().map(|gpu| (gpu.state, gpu.reason)));
    assert_eq!(found, [(state, None)]);
}

#[test]
fn with_no_nvidia_smi_a_gpu_is_idle_only_if_no_process_has_cuda_open() {
    let root = bound("nvidia", "0000:1b:00.0", &[]);
    assert_unknown(&gpus(&root), "nvidia-smi was not found");
    assert_state(
        root.put("sys/module", &[("nvidia/refcnt", "3")]),
        GpuState::Idle,
    );
    assert_state(
        root.put("sys/module", &[("nvidia_uvm/refcnt", "0")]),
        GpuState::Idle,
    );
    root.put("sys/module", &[("nvidia_uvm/refcnt", "2")]);
    assert_unknown(&gpus(&root), "nvidia-smi was not found");
}

#[test]
fn a_gpu_is_unknown_from_the_first_sample_on_while_nvidia_smi_hangs() {
    struct Hanging(mpsc::Receiver<RawReading>);
    impl Sensor for Hanging {
        fn info(&self) -> SensorInfo {
            SensorInfo {
                timeout: Duration::ZERO,
                ..SensorInfo::new(nvidia::NAME, PowerSource::NvidiaSmi, PowerScope::Gpu)
            }
        }

        fn read(&mut self) -> RawReading {
            self.0.recv().unwrap_or_default()
        }
    }
    let (root, (_never, wait)) = (bound("nvidia", "0000:1b:00.0", &[]), mpsc::channel());
    let mut host = HostSensors::new(root.path(), vec![Box::new(Hanging(wait))]).unwrap();
    let start = Instant::now();
    assert_unknown(&host.sample(start).gpus, "slow to respond");
    let later = host.sample(start + Duration::from_millis(1));
    assert!(!later.gpus_pending);
    assert_unknown(&later.gpus, "slow to respond");
}

#[test]
fn an_unreadable_amd_gpu_is_idle_only_if_there_is_no_rocm_process() {
    let root = bound("amdgpu", "0000:1b:00.0", &[]);
    assert_unknown(&gpus(&root), "gpu_busy_percent");
    std::fs::create_dir_all(root.path().join("sys/class/kfd/kfd/proc")).unwrap();
    assert_state(&root, GpuState::Idle);
    root.put("sys/class/kfd/kfd/proc", &[("4711/pasid", "32769")]);
    assert_unknown(&gpus(&root), "gpu_busy_percent");
}

#[test]
fn a_passthrough_gpu_is_unknown_while_a_virtual_machine_has_it() {
    let gpu = |enable| {
        let files = [
            ("vendor", "0x10de"),
            ("class", "0x030200"),
            ("enable", enable),
        ];
        bound("vfio-pci", "0000:1b:00.0", &files)
    };
    assert_state(&gpu("0"), GpuState::Idle);
    assert_unknown(&gpus(&gpu("1")), "virtual machine");
}

#[test]
fn a_discrete_intel_gpu_is_unknown_unless_it_is_suspended() {
    assert_unknown(&gpus(&bound("i915", "0000:29:00.0", &[])), "Intel");
    let suspended = [("power/runtime_status", "suspended")];
    assert_state(
        &bound("xe", "0000:29:00.0", &suspended),
        GpuState::Suspended,
    );
}

#[test]
fn what_can_run_no_job_is_no_gpu() {
    let vga = |vendor| [("vendor", vendor), ("class", "0x030000")];
    let nic = [("vendor", "0x8086"), ("class", "0x020000"), ("enable", "1")];
    let driverless = FakeRoot::new();
    driverless.put("sys/bus/pci/devices/0000:1b:00.0", &vga("0x10de"));
    for root in [
        driverless,
        bound("ast", "0000:03:00.0", &vga("0x1a03")),
        bound("mgag200", "0000:03:00.0", &vga("0x102b")),
        bound("i915", "0000:00:02.0", &vga("0x8086")),
        bound("vfio-pci", "0000:1b:00.0", &nic),
        bound("nvidia", "0000:1b:00.4", &[("physfn/vendor", "0x10de")]),
        bound("nvidia", "module", &[]),
    ] {
        assert_eq!(gpus(&root), []);
    }
}
