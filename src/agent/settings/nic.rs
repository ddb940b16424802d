//! A port's settings, under the names that `ethtool` gives them.

use std::ops::Range;
use std::path::Path;

use super::{INTERFACE_SYSCTLS, joined, known, on_or_off};
use crate::agent::ports::pcie_link;
use crate::agent::syscall::{EthtoolQuery, ethtool};
use crate::agent::sysfs;
use crate::wire::facts::PortFacts;
use crate::wire::setting::{Setting, SettingArea};

const OFFLOADS: [(&str, EthtoolQuery); 6] = [
    ("rx-checksumming", EthtoolQuery::RxChecksum),
    ("tx-checksumming", EthtoolQuery::TxChecksum),
    ("scatter-gather", EthtoolQuery::ScatterGather),
    ("tso", EthtoolQuery::Tso),
    ("gso", EthtoolQuery::Gso),
    ("gro", EthtoolQuery::Gro),
];
const LRO_FLAG: u32 = 1 << 15;
/// By their bit in `active_fec`. The two lower bits name no mode.
const FEC_MODES: [(u32, &str); 4] = [(2, "off"), (3, "RS"), (4, "BaseR"), (5, "LLRS")];
/// The words of `ethtool_drvinfo` that hold each text.
const DRIVER_NAME: Range<usize> = 1..9;
const DRIVER_VERSION: Range<usize> = 9..17;
const FIRMWARE_VERSION: Range<usize> = 17..25;

pub fn settings(root: &Path, port: &PortFacts, kernel: &str) -> Vec<Setting> {
    use SettingArea::{Arp, Nic, Pcie, Tcp};
    // The kernel would try to load a module for a name that no interface has.
    let is_interface = root.join("sys/class/net").join(&port.name).exists();
    let ask = |query| {
        is_interface
            .then(|| ethtool(&port.name, query).ok())
            .flatten()
    };
    let (info, rings, pause) = (
        ask(EthtoolQuery::DriverInfo),
        ask(EthtoolQuery::Rings),
        ask(EthtoolQuery::Pause),
    );
    let info_text = |words: Range<usize>| text_of(&info?[words]);
    // A driver that comes with the kernel gives the kernel's version, which is compared already.
    let version = info_text(DRIVER_VERSION).filter(|version| !kernel.starts_with(version));
    let driver = port.driver.clone().or_else(|| info_text(DRIVER_NAME));
    let rdma_firmware = || {
        let device = &port.rdma.as_ref()?.device;
        sysfs::text(root.join(format!("sys/class/infiniband/{device}/fw_ver")))
    };
    let pci = port.pci.as_ref().and_then(|address| {
        root.join("sys/bus/pci/devices")
            .join(address)
            .canonicalize()
            .ok()
    });
    let fec = || {
        let active = ask(EthtoolQuery::Fec).filter(|_| port.link.up)?[1];
        let (_, mode) = FEC_MODES.iter().find(|(bit, _)| active & (1 << bit) != 0)?;
        Some((*mode).to_owned())
    };
    let of_nic = [
        (
            Nic,
            "driver",
            driver.map(|name| version.map_or(name.clone(), |it| format!("{name} {it}"))),
        ),
        (
            Nic,
            "firmware",
            rdma_firmware().or_else(|| info_text(FIRMWARE_VERSION)),
        ),
        (Nic, "rx ring", rings.map(|words| words[5].to_string())),
        (Nic, "tx ring", rings.map(|words| words[8].to_string())),
        (Nic, "rx pause", pause.map(|words| on_or_off(words[2] != 0))),
        (Nic, "tx pause", pause.map(|words| on_or_off(words[3] != 0))),
        (Nic, "FEC", fec()),
        (Pcie, "PCIe links", pci.as_deref().and_then(pcie_links)),
        (
            Pcie,
            "IOMMU domain",
            pci.and_then(|pci| sysfs::text(pci.join("iommu_group/type"))),
        ),
        (
            Tcp,
            "lro",
            ask(EthtoolQuery::Flags).map(|words| on_or_off(words[1] & LRO_FLAG != 0)),
        ),
    ];
    let offloads =
        OFFLOADS.map(|(name, query)| (Tcp, name, ask(query).map(|words| on_or_off(words[1] != 0))));
    let conf = root.join("proc/sys/net/ipv4/conf").join(&port.name);
    let sysctls = INTERFACE_SYSCTLS.map(|name| (Arp, name, sysfs::text(conf.join(name))));
    let all = known(of_nic.into_iter().chain(offloads).chain(sysctls));
    all.map(|setting| Setting {
        port: Some(port.name.clone()),
        ..setting
    })
    .collect()
}

fn text_of(words: &[u32]) -> Option<String> {
    let bytes = words.iter().flat_map(|word| word.to_ne_bytes());
    let bytes = Vec::from_iter(bytes.take_while(|&byte| byte != 0));
    Some(String::from_utf8_lossy(&bytes).into_owned())
        .filter(|text| !text.is_empty() && text != "N/A")
}

/// From the NIC up to the CPU. Every second device on the way is the lower end of a link.
fn pcie_links(device: &Path) -> Option<String> {
    let is_device = |dir: &&Path| {
        (dir.file_name().and_then(|it| it.to_str())).is_some_and(sysfs::is_pci_address)
    };
    let lower_ends = device.ancestors().take_while(is_device).step_by(2);
    let links = lower_ends.map(|dir| Some(pcie_link(dir, "current")?.to_string()));
    joined(links.collect::<Option<Vec<_>>>()?)
}
