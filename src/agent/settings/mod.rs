//! Reads the settings in which a host may differ from its peers. None needs root.

mod boot_options;
mod nic;

use std::collections::BTreeSet;
use std::path::Path;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::sysfs;
use crate::units::Bytes;
use crate::wire::facts::{HostFacts, PortKind};
use crate::wire::setting::{BOOT_OPTIONS, Setting, SettingArea, size_value};

/// Not `tcp_mem` and the like, which the kernel works out from the size of the memory.
const TCP_SYSCTLS: [&str; 21] = [
    "net.core.busy_poll",
    "net.core.busy_read",
    "net.core.default_qdisc",
    "net.core.netdev_max_backlog",
    "net.core.rmem_default",
    "net.core.rmem_max",
    "net.core.wmem_default",
    "net.core.wmem_max",
    "net.ipv4.tcp_adv_win_scale",
    "net.ipv4.tcp_congestion_control",
    "net.ipv4.tcp_ecn",
    "net.ipv4.tcp_limit_output_bytes",
    "net.ipv4.tcp_moderate_rcvbuf",
    "net.ipv4.tcp_mtu_probing",
    "net.ipv4.tcp_notsent_lowat",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_sack",
    "net.ipv4.tcp_slow_start_after_idle",
    "net.ipv4.tcp_timestamps",
    "net.ipv4.tcp_window_scaling",
    "net.ipv4.tcp_wmem",
];
const NEIGHBOUR_SYSCTLS: [&str; 3] = [
    "net.ipv4.neigh.default.gc_thresh1",
    "net.ipv4.neigh.default.gc_thresh2",
    "net.ipv4.neigh.default.gc_thresh3",
];
/// In `net.ipv4.conf`, for `all` and for each interface.
const INTERFACE_SYSCTLS: [&str; 4] = ["arp_announce", "arp_filter", "arp_ignore", "rp_filter"];
const GPU_DRIVERS: [&str; 2] = ["nvidia", "amdgpu"];
const PEER_MEMORY_MODULES: [&str; 2] = ["nvidia_peermem", "nv_peer_mem"];

pub fn read(root: &Path, host: &HostFacts) -> Vec<Setting> {
    use SettingArea::{Arp, Gpu, Memlock, Pcie, System, Tcp};
    let sysctl = |area, name: &str| {
        let value = sysfs::text(root.join("proc/sys").join(name.replace('.', "/")))?;
        Some(Setting::new(area, name, value.replace('\t', " ")))
    };
    let mut settings = Vec::new();
    settings.extend(TCP_SYSCTLS.iter().filter_map(|name| sysctl(Tcp, name)));
    settings.extend(
        NEIGHBOUR_SYSCTLS
            .iter()
            .filter_map(|name| sysctl(Arp, name)),
    );
    let of_all = INTERFACE_SYSCTLS.map(|name| format!("net.ipv4.conf.all.{name}"));
    settings.extend(of_all.iter().filter_map(|name| sysctl(Arp, name)));

    let command_line = sysfs::text(root.join("proc/cmdline"));
    let others = [
        (
            System,
            BOOT_OPTIONS,
            command_line.map(|line| boot_options::comparable(&line, &host.hostname)),
        ),
        (
            System,
            "BIOS",
            sysfs::text(root.join("sys/class/dmi/id/bios_version")),
        ),
        (System, "governor", governors(root)),
        (Memlock, "memlock", memlock()),
        (Pcie, "IOMMU", iommu(root)),
        (Gpu, "GPU driver", gpu_driver(root)),
        (Gpu, "GPU peer-memory module", peer_memory(root)),
    ];
    settings.extend(known(others));
    for port in host.ports.iter().filter(|it| it.kind != PortKind::Loopback) {
        settings.extend(nic::settings(root, port, &host.kernel));
    }
    settings
}

fn known<'a>(
    settings: impl IntoIterator<Item = (SettingArea, &'a str, Option<String>)>,
) -> impl Iterator<Item = Setting> {
    let settings = settings.into_iter();
    settings.filter_map(|(area, name, value)| Some(Setting::new(area, name, value?)))
}

fn on_or_off(is_on: bool) -> String {
    if is_on { "on" } else { "off" }.to_owned()
}

fn joined(parts: impl IntoIterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(parts).join(", ")).filter(|text| !text.is_empty())
}

fn governors(root: &Path) -> Option<String> {
    let policies = sysfs::entries(root.join("sys/devices/system/cpu/cpufreq")).into_iter();
    let governors = policies.filter_map(|(_, policy)| sysfs::text(policy.join("scaling_governor")));
    joined(BTreeSet::from_iter(governors))
}

/// The hard limit, since the agent raises its own soft one.
fn memlock() -> Option<String> {
    Some(match getrlimit(Resource::RLIMIT_MEMLOCK).ok()? {
        (_, RLIM_INFINITY) => "unlimited".to_owned(),
        (_, hard) => size_value(Bytes(hard)),
    })
}

fn iommu(root: &Path) -> Option<String> {
    let mut units = root.join("sys/class/iommu").read_dir().ok()?;
    Some(on_or_off(units.next().is_some()))
}

fn gpu_driver(root: &Path) -> Option<String> {
    joined(GPU_DRIVERS.iter().filter_map(|name| {
        let version = sysfs::text(root.join(format!("sys/module/{name}/version")))?;
        Some(format!("{name} {version}"))
    }))
}

fn peer_memory(root: &Path) -> Option<String> {
    let is_loaded = |module: &&str| root.join("sys/module").join(module).exists();
    let module = PEER_MEMORY_MODULES.into_iter().find(is_loaded);
    is_loaded(&"nvidia").then(|| module.unwrap_or("not loaded").to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::fake_root::FakeRoot;
    use crate::wire::facts::{PortFacts, RdmaPort};

    #[test]
    fn what_can_be_read_is_listed_and_the_rest_is_left_out() {
        let root = FakeRoot::new();
        let link = |speed, width| {
            [
                ("current_link_speed", speed),
                ("current_link_width", width),
                ("max_link_speed", "32.0 GT/s"),
                ("max_link_width", "16"),
            ]
        };
        let switch = "sys/devices/pci0000:15/0000:15:01.0/0000:16:00.0";
        let nic = format!("{switch}/0000:17:00.0/0000:18:00.0");
        root.put(
            "proc/sys/net/ipv4",
            &[("tcp_rmem", "4096\t131072\t6291456")],
        )
        .put("sys/class/dmi/id", &[("bios_version", "1.8.2")])
        .put("sys/class/iommu/dmar0", &[("uevent", "")])
        .put(
            "sys/devices/system/cpu/cpufreq/policy0",
            &[("scaling_governor", "powersave")],
        )
        .put(
            "sys/devices/system/cpu/cpufreq/policy1",
            &[("scaling_governor", "performance")],
        )
        .put("sys/module/nvidia", &[("version", "570.86.15")])
        .put("sys/class/infiniband/mlx5_0", &[("fw_ver", "28.39.1002")])
        .put(switch, &link("32.0 GT/s PCIe", "8"))
        .put(&nic, &link("32.0 GT/s PCIe", "16"))
        .put(&format!("{nic}/iommu_group"), &[("type", "identity")])
        .link("sys/bus/pci/devices/0000:18:00.0", &nic);
        let port = PortFacts {
            name: "mlx5_0:1".to_owned(),
            pci: Some("0000:18:00.0".to_owned()),
            driver: Some("mlx5_core".to_owned()),
            rdma: Some(RdmaPort {
                device: "mlx5_0".to_owned(),
                ..RdmaPort::default()
            }),
            ..PortFacts::default()
        };
        let host = HostFacts {
            ports: vec![port],
            ..HostFacts::default()
        };
        let settings = read(root.path(), &host)
            .into_iter()
            .filter(|it| it.name != "memlock");
        let expected = [
            "net.ipv4.tcp_rmem: 4096 131072 6291456",
            "BIOS: 1.8.2",
            "governor: performance, powersave",
            "IOMMU: on",
            "GPU driver: nvidia 570.86.15",
            "GPU peer-memory module: not loaded",
            "driver: mlx5_core",
            "firmware: 28.39.1002",
            "PCIe links: 32 GT/s x16, 32 GT/s x8",
            "IOMMU domain: identity",
        ];
        assert_eq!(
            Vec::from_iter(settings.map(|it| format!("{}: {}", it.name, it.value))),
            expected
        );
    }
}
