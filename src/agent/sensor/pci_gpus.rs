//! Lists the GPUs on the PCI bus, so that a GPU that no sensor reports is not taken for idle.
//!
//! Nothing here waits for a device or is hidden by a cgroup. A GPU with no driver runs no job, and
//! a BMC's VGA chip has a driver of its own, so neither is listed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::agent::sysfs;
use crate::wire::power::{Gpu, GpuState};

/// Where Intel's CPUs have their integrated graphics.
const INTEGRATED_SLOT: &str = "0000:00:02.";
/// NVIDIA, AMD and Intel.
const GPU_VENDORS: [&str; 3] = ["0x10de", "0x1002", "0x8086"];
/// Display controllers and processing accelerators.
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuDriver {
    Nvidia,
    Amd,
    Intel,
    /// Passes the GPU through to a virtual machine.
    Vfio,
}

const DRIVERS: [(&str, GpuDriver); 5] = [
    ("nvidia", GpuDriver::Nvidia),
    ("amdgpu", GpuDriver::Amd),
    ("i915", GpuDriver::Intel),
    ("xe", GpuDriver::Intel),
    ("vfio-pci", GpuDriver::Vfio),
];

pub struct PciGpu {
    pub bus_id: String,
    pub driver: GpuDriver,
    /// As far as sysfs shows: `Suspended`, `Idle` if no process can be computing, or `Unknown`.
    pub state: GpuState,
}

pub fn gpus(root: &Path) -> Vec<PciGpu> {
    let mut gpus = Vec::new();
    for (name, driver) in DRIVERS {
        let is_gpu = |(bus_id, device): &(String, PathBuf)| {
            sysfs::is_pci_address(bus_id) && driver.has_gpu_at(bus_id, device)
        };
        let bound = sysfs::entries(root.join("sys/bus/pci/drivers").join(name));
        for (bus_id, device) in bound.into_iter().filter(is_gpu) {
            let state = if sysfs::is_suspended(&device) {
                GpuState::Suspended
            } else if driver.is_unused(root, &device) {
                GpuState::Idle
            } else {
                GpuState::Unknown
            };
            gpus.push(PciGpu {
                bus_id,
                driver,
                state,
            });
        }
    }
    gpus
}

/// Adds the GPUs that the sensors left out, and sysfs's state for those that they can't read.
pub fn merge(reported: &mut Vec<Gpu>, on_bus: Vec<PciGpu>, has_nvidia_smi: bool) {
    for bound in on_bus {
        let place = reported.iter().position(|gpu| gpu.bus_id == bound.bus_id);
        let place = place.unwrap_or_else(|| {
            reported.push(Gpu {
                name: bound.driver.gpu_name().to_owned(),
                bus_id: bound.bus_id,
                ..Gpu::default()
            });
            reported.len() - 1
        });
        let gpu = &mut reported[place];
        if gpu.state == GpuState::Unknown {
            let unreported = || bound.driver.why_unreported(has_nvidia_smi).to_owned();
            let reason = gpu.reason.take().unwrap_or_else(unreported);
            gpu.state = bound.state;
            gpu.reason = (gpu.state == GpuState::Unknown).then_some(reason);
        }
    }
}

/// Whether a device has left the bus, as opposed to having been given to another driver.
pub fn is_removed(root: &Path, bus_id: &str) -> bool {
    let devices = root.join("sys/bus/pci/devices");
    devices.exists() && !devices.join(bus_id).exists()
}

impl GpuDriver {
    /// For a GPU whose model is not known.
    pub fn gpu_name(self) -> &'static str {
        match self {
            Self::Nvidia => "NVIDIA GPU",
            Self::Amd => "AMD GPU",
            Self::Intel => "Intel GPU",
            Self::Vfio => "passthrough GPU",
        }
    }

    fn has_gpu_at(self, bus_id: &str, device: &Path) -> bool {
        let is_one_of = |file, prefixes: &[&str]| {
            let value = sysfs::text(device.join(file)).unwrap_or_default();
            prefixes.iter().any(|prefix| value.starts_with(prefix))
        };
        match self {
            // An SR-IOV virtual function is a part of a GPU that is listed already.
            Self::Nvidia | Self::Amd => !device.join("physfn").exists(),
            Self::Intel => !bus_id.starts_with(INTEGRATED_SLOT),
            Self::Vfio => is_one_of("vendor", &GPU_VENDORS) && is_one_of("class", &GPU_CLASSES),
        }
    }

    /// Whether it is certain that no process of any user computes on the device.
    fn is_unused(self, root: &Path, device: &Path) -> bool {
        match self {
            // Every CUDA process loads nvidia_uvm, and holds it until it ends.
            Self::Nvidia => {
                let uvm = root.join("sys/module/nvidia_uvm");
                let is_unloaded = root.join("sys/module/nvidia/refcnt").exists() && !uvm.exists();
                is_unloaded || sysfs::number(uvm.join("refcnt")) == Some(0_u32)
            }
            // Every ROCm process has an entry here.
            Self::Amd => fs::read_dir(root.join("sys/class/kfd/kfd/proc"))
                .is_ok_and(|mut processes| processes.next().is_none()),
            Self::Intel => false,
            // The device is enabled only while a virtual machine has it open.
            Self::Vfio => sysfs::number(device.join("enable")) == Some(0_u32),
        }
    }

    fn why_unreported(self, has_nvidia_smi: bool) -> &'static str {
        match self {
            Self::Nvidia if has_nvidia_smi => {
                "nvidia-smi is slow to respond: turn on persistence mode with `nvidia-smi -pm 1`, \
                 and look for Xid errors in dmesg"
            }
            Self::Nvidia => "nvidia-smi was not found: install it, or add its directory to PATH",
            Self::Amd => "amdgpu's gpu_busy_percent can't be read: look for a GPU reset in dmesg",
            Self::Intel => "fabtop can't read Intel GPUs: check for a job with `xpu-smi`",
            Self::Vfio => "a virtual machine holds a GPU through vfio-pci: run fabtop inside it",
        }
    }
}
