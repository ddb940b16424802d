//! An RDMA device's GID index and NUMA node, which differ from host to host.

use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

use crate::agent::sysfs;
use crate::wire::facts::RdmaPort;

pub struct RdmaDevice {
    dir: PathBuf,
    port: PathBuf,
}

impl RdmaDevice {
    pub fn find(root: &Path, id: &RdmaPort) -> Result<Self, String> {
        let dir = root.join("sys/class/infiniband").join(&id.device);
        let port = dir.join(format!("ports/{}", id.port));
        if !port.is_dir() {
            return Err("no RDMA device: check that the NIC's driver is loaded".to_owned());
        }
        Ok(Self { dir, port })
    }

    /// The index of the RoCE v2 GID of `address`. With no address, any, preferably routable.
    pub fn roce_v2_gid(&self, address: Option<IpAddr>) -> Result<u16, String> {
        let is_v2 = |index: &str| {
            sysfs::text(self.port.join("gid_attrs/types").join(index))
                .is_some_and(|kind| kind == "RoCE v2")
        };
        let slots = sysfs::entries(self.port.join("gids")).into_iter();
        let usable = slots.filter_map(|(index, file)| {
            let gid: Ipv6Addr = sysfs::text(file)?.parse().ok()?;
            let fits = address.map_or(!gid.is_unspecified(), |address| {
                address == gid.to_canonical()
            });
            (fits && is_v2(&index)).then_some((gid.is_unicast_link_local(), index.parse().ok()?))
        });
        let (_, index) = usable.min().ok_or(
            "the port has no RoCE v2 GID for its address: check that RoCE is enabled on the NIC",
        )?;
        Ok(index)
    }

    /// Pins the calling thread to the NIC's NUMA node, if there is one that this user may use.
    pub fn pin_to_numa_node(&self) {
        let Some(list) = sysfs::text(self.dir.join("device/local_cpulist")) else {
            return;
        };
        let mut near = CpuSet::new();
        if cores(&list).try_for_each(|core| near.set(core)).is_ok() {
            // Pinning fails, and changes nothing, in a job that holds none of those cores.
            let _ = sched_setaffinity(Pid::from_raw(0), &near);
        }
    }
}

/// The cores in a list such as `0-3,8`.
fn cores(list: &str) -> impl Iterator<Item = usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const LINK_LOCAL: &str = "fe80:0000:0000:0000:0000:00ff:fe00:0001";
    const FIRST: &str = "0000:0000:0000:0000:0000:ffff:0a02:0001";
    const SECOND: &str = "0000:0000:0000:0000:0000:ffff:0a09:0001";
    const EMPTY: &str = "0000:0000:0000:0000:0000:0000:0000:0000";

    fn gid_of(address: Option<&str>) -> Result<u16, String> {
        let root = tempfile::tempdir().unwrap();
        let port = root.path().join("sys/class/infiniband/mlx5_0/ports/1");
        fs::create_dir_all(port.join("gids")).unwrap();
        fs::create_dir_all(port.join("gid_attrs/types")).unwrap();
        for (index, gid) in [(0, LINK_LOCAL), (2, FIRST), (10, SECOND)] {
            for (index, kind) in [(index, "IB/RoCE v1\n"), (index + 1, "RoCE v2\n")] {
                fs::write(port.join(format!("gids/{index}")), gid).unwrap();
                fs::write(port.join(format!("gid_attrs/types/{index}")), kind).unwrap();
            }
        }
        fs::write(port.join("gids/4"), EMPTY).unwrap();
        let id = RdmaPort {
            device: "mlx5_0".to_owned(),
            port: 1,
            roce: true,
            ..RdmaPort::default()
        };
        let address = address.map(|address| address.parse().unwrap());
        RdmaDevice::find(root.path(), &id)?.roce_v2_gid(address)
    }

    #[test]
    fn the_gid_is_the_roce_v2_one_of_the_probed_address() {
        assert_eq!(gid_of(Some("10.2.0.1")), Ok(3));
        assert_eq!(gid_of(Some("10.9.0.1")), Ok(11));
        assert_eq!(gid_of(None), Ok(3));
        assert!(
            gid_of(Some("10.7.0.1"))
                .unwrap_err()
                .contains("no RoCE v2 GID")
        );
    }

    #[test]
    fn core_lists_have_ranges_and_single_cores() {
        assert_eq!(
            cores("0-2,8,32-33").collect::<Vec<_>>(),
            [0, 1, 2, 8, 32, 33]
        );
    }
}
