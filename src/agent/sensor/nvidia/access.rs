//! Whether a GPU that `nvidia-smi` leaves out is one that this user could have seen.

use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use crate::agent::sysfs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuAccess {
    Allowed,
    /// By a device cgroup, as Slurm's, or by the device file's mode.
    Denied,
    /// As in a container that was given other GPUs.
    NoDeviceFile,
    /// Excluded for all users by the driver's `NVreg_ExcludedGpus`.
    Excluded,
}

impl GpuAccess {
    /// `gpus` is the number that the host has.
    pub fn to(root: &Path, bus_id: &str, gpus: usize) -> Self {
        let driver = root.join("proc/driver/nvidia/gpus");
        let information = sysfs::text(driver.join(bus_id).join("information")).unwrap_or_default();
        let field = |key| sysfs::field(&information, key);
        if field("GPU Excluded").or(field("Blacklisted")) == Some("Yes") {
            return Self::Excluded;
        }
        match field("Device Minor").and_then(|minor| minor.parse().ok()) {
            Some(minor) => Self::to_minor(root, minor),
            // Any of the device files may be this GPU's.
            None => (0..gpus)
                .map(|minor| Self::to_minor(root, minor))
                .find(|access| *access != Self::Allowed)
                .unwrap_or(Self::Allowed),
        }
    }

    /// access(2) obeys device cgroups and, unlike open(2), does not start the GPU.
    fn to_minor(root: &Path, minor: usize) -> Self {
        let file = root.join(format!("dev/nvidia{minor}"));
        match access(&file, AccessFlags::R_OK | AccessFlags::W_OK) {
            Ok(()) => Self::Allowed,
            Err(Errno::ENOENT) => Self::NoDeviceFile,
            Err(_) => Self::Denied,
        }
    }
}
