//! The NIC behind a port: its PCI identity, driver, PCIe link and NUMA node.

use std::path::Path;

use crate::agent::sysfs;
use crate::wire::facts::{Pcie, PcieLink, PortFacts};

/// Reads the `device` link in an interface's or an RDMA device's sysfs directory.
pub fn facts(owner: &Path) -> PortFacts {
    let Ok(device) = owner.join("device").canonicalize() else {
        return PortFacts::default();
    };
    // A virtio or auxiliary device is a child of the PCI device.
    let (address, pci) = device
        .ancestors()
        .take(2)
        .filter_map(|dir| Some((dir.file_name()?.to_str()?, dir)))
        .find(|(name, _)| sysfs::is_pci_address(name))
        .unzip();
    let pci = pci.unwrap_or(&device);
    let id = |file| {
        Some(
            sysfs::text(pci.join(file))?
                .trim_start_matches("0x")
                .to_owned(),
        )
    };
    let links = pcie_link(pci, "current").zip(pcie_link(pci, "max"));
    PortFacts {
        pci: address.map(str::to_owned),
        driver: sysfs::link_name(device.join("driver")),
        nic_model: id("vendor")
            .zip(id("device"))
            .map(|(vendor, model)| format!("{vendor}:{model}")),
        pcie: links.map(|(current, max)| Pcie { current, max }),
        numa_node: sysfs::number(pci.join("numa_node")),
        ..PortFacts::default()
    }
}

/// Whether the device is an SR-IOV virtual function.
pub fn is_virtual_function(owner: &Path) -> bool {
    owner.join("device/physfn").exists()
}

/// `which` is `current` or `max`.
pub fn pcie_link(pci: &Path, which: &str) -> Option<PcieLink> {
    let gigatransfers: f64 = sysfs::number(pci.join(format!("{which}_link_speed")))?;
    let lanes = sysfs::number(pci.join(format!("{which}_link_width")))?;
    // A width that isn't known reads as 0 or 255.
    (1..=32).contains(&lanes).then_some(PcieLink {
        megatransfers: (gigatransfers * 1e3) as u32,
        lanes,
    })
}
