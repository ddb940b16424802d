//! How a host is set up. Recordings store these by field name: add fields, never rename them.

use serde::{Deserialize, Serialize};

use crate::units::Bytes;

pub const BOOT_OPTIONS: &str = "boot options";
/// Kernels reserve slightly different amounts of memory. One DIMM of 48 is more than this.
const SIZE_MARGIN: f64 = 0.015;

/// One that can't be read is left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub area: SettingArea,
    /// With none, it is the whole host's.
    pub port: Option<String>,
    pub name: String,
    pub value: String,
}

/// What a setting belongs to. The more specific come first, as the likelier cause of a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SettingArea {
    /// What only the kernel's TCP depends on: its sysctls, and the NIC's offloads.
    Tcp,
    Arp,
    Memlock,
    Nic,
    /// PCIe links and the IOMMU.
    Pcie,
    Gpu,
    /// The kernel, its boot options, the BIOS and the governor.
    System,
    /// The CPUs, the memory and the number of GPUs.
    Hardware,
}

impl Setting {
    pub fn new(area: SettingArea, name: &str, value: impl ToString) -> Self {
        Self {
            area,
            port: None,
            name: name.to_owned(),
            value: value.to_string(),
        }
    }
}

/// A size as a setting's value.
pub fn size_value(size: Bytes) -> String {
    match size.0 as f64 / f64::from(1 << 30) {
        ..1.0 => format!("{} KiB", size.0 / 1024),
        gib => format!("{gib:.2} GiB"),
    }
}

/// Sizes that differ by a few pages are the same.
pub fn is_same_value(a: &str, b: &str) -> bool {
    let gib = |value: &str| value.strip_suffix(" GiB")?.parse::<f64>().ok();
    a == b || (gib(a).zip(gib(b))).is_some_and(|(a, b)| (a - b).abs() <= a.max(b) * SIZE_MARGIN)
}
