//! What RDMA probes need of a port, whichever tool runs them: its GID, P_Key table and NUMA node.

use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

use crate::agent::sysfs;
use crate::units::Bytes;
use crate::wire::facts::RdmaPort;
use crate::wire::ports::Traffic;
use crate::wire::probe::{PartitionKey, RdmaEnd};

pub const MESSAGE_SIZE: u32 = 65536;

/// Roughly what a port carries for one write: RoCE v2 packets at the usual MTU of Ethernet, and an ACK.
pub fn write_traffic(length: u32) -> Traffic {
    const HEADERS: u32 = 62;
    const PACKET: u32 = 1024;
    Traffic {
        sent: Bytes((length + length.div_ceil(PACKET) * HEADERS).into()),
        received: Bytes(HEADERS.into()),
    }
}

pub struct RdmaDevice {
    root: PathBuf,
    dir: PathBuf,
    port: PathBuf,
    is_roce: bool,
}

impl RdmaDevice {
    pub fn of(end: &RdmaEnd) -> Result<Self, String> {
        Self::find(Path::new("/"), &end.device)
    }

    pub fn find(root: &Path, id: &RdmaPort) -> Result<Self, String> {
        let dir = root.join("sys/class/infiniband").join(&id.device);
        let port = dir.join(format!("ports/{}", id.port));
        if !port.is_dir() {
            return Err("no RDMA device: check that the NIC's driver is loaded".to_owned());
        }
        Ok(Self {
            root: root.to_owned(),
            dir,
            port,
            is_roce: id.roce,
        })
    }

    /// `None` on InfiniBand, which needs no GID within a subnet.
    pub fn gid_index(&self, address: Option<IpAddr>) -> Result<Option<u8>, String> {
        self.is_roce.then(|| self.roce_v2_gid(address)).transpose()
    }

    /// The index of the RoCE v2 GID of `address`. With no address, any, preferably routable.
    fn roce_v2_gid(&self, address: Option<IpAddr>) -> Result<u8, String> {
        let is_v2 = |index| {
            sysfs::text(self.port.join(format!("gid_attrs/types/{index}")))
                .is_some_and(|kind| kind == "RoCE v2")
        };
        let usable = (0..=u8::MAX).filter_map(|index| {
            let gid: Ipv6Addr = sysfs::text(self.port.join(format!("gids/{index}")))?
                .parse()
                .ok()?;
            let fits = address.map_or(!gid.is_unspecified(), |address| {
                address == gid.to_canonical()
            });
            (fits && is_v2(index)).then_some((index, gid))
        });
        // The table is long and nearly empty, and reading it all would be most of a probe's set-up.
        let is_best =
            |&(_, gid): &(u8, Ipv6Addr)| address.is_some() || !gid.is_unicast_link_local();
        let (index, _) = (usable.clone().find(is_best)).or_else(|| usable.clone().next()).ok_or(
            "the port has no RoCE v2 GID for its address: check that RoCE is enabled on the NIC",
        )?;
        Ok(index)
    }

    /// The partition of the IPoIB `interface`, or else of one of its children, or else any: the first of
    /// which the port is a full member. Two limited members can't reach each other.
    pub fn usual_partition(&self, interface: &str) -> Option<PartitionKey> {
        let interfaces = self.root.join("sys/class/net");
        let key_of = |dir: &Path| read_key(&dir.join("pkey"));
        let children = sysfs::entries(&interfaces)
            .into_iter()
            .filter_map(|(_, dir)| {
                sysfs::text(dir.join("parent")).filter(|parent| parent == interface)?;
                key_of(&dir)
            });
        let own = key_of(&interfaces.join(interface));
        let mut candidates = own
            .into_iter()
            .chain(children)
            .chain(self.pkeys().map(|(_, key)| key));
        candidates.find(|key| self.pkeys().any(|(_, held)| held == key.as_full_member()))
    }

    /// `None` for no partition, and on RoCE, which has none.
    pub fn pkey_index(&self, partition: Option<PartitionKey>) -> Result<Option<u16>, String> {
        let Some(wanted) = partition.filter(|_| !self.is_roce) else {
            return Ok(None);
        };
        let full = wanted.as_full_member();
        let exact = self.pkeys().find(|&(_, key)| key == full);
        let found = exact.or_else(|| self.pkeys().find(|(_, key)| key.as_full_member() == full));
        let (index, _) = found.ok_or_else(|| {
            format!("the port is not in partition {wanted}: add it in the subnet manager, or choose another with --pkey")
        })?;
        Ok(Some(index))
    }

    /// An InfiniBand port's P_Key table, with the indices. It is read only as far as needed.
    fn pkeys(&self) -> impl Iterator<Item = (u16, PartitionKey)> {
        let files = (0..=u16::MAX).map(|index| (index, self.port.join(format!("pkeys/{index}"))));
        let table = files.take_while(|(_, file)| !self.is_roce && file.exists());
        table.filter_map(|(index, file)| Some((index, read_key(&file)?)))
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

fn read_key(file: &Path) -> Option<PartitionKey> {
    PartitionKey::parse(&sysfs::text(file)?)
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

    fn gid_of(address: Option<&str>) -> Result<u8, String> {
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

    /// The index that is used on `ib0` or its child, on a port with this table.
    fn pkey_index(
        table: &[&str],
        interface: &str,
        given: Option<&str>,
    ) -> Result<Option<u16>, String> {
        let root = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| {
            let path = root.path().join("sys/class").join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        for (index, key) in table.iter().enumerate() {
            write(&format!("infiniband/mlx5_0/ports/1/pkeys/{index}"), key);
        }
        write("net/ib0/pkey", "0xffff\n");
        write("net/ib0.8002/pkey", "0x8002\n");
        write("net/ib0.8002/parent", "ib0\n");
        let id = RdmaPort {
            device: "mlx5_0".to_owned(),
            port: 1,
            ..RdmaPort::default()
        };
        let device = RdmaDevice::find(root.path(), &id)?;
        let given = given.and_then(PartitionKey::parse);
        device.pkey_index(given.or_else(|| device.usual_partition(interface)))
    }

    #[test]
    fn the_partition_is_the_interfaces_own_unless_the_port_is_only_a_limited_member() {
        let table = |default| [default, "0x0000", "0x8001", "0x8002"];
        assert_eq!(pkey_index(&table("0xffff"), "ib0", None), Ok(Some(0)));
        assert_eq!(pkey_index(&table("0xffff"), "ib0.8002", None), Ok(Some(3)));
        assert_eq!(pkey_index(&table("0x7fff"), "ib0", None), Ok(Some(3)));
        assert_eq!(pkey_index(&table("0x7fff"), "mlx5_0:1", None), Ok(Some(2)));
        assert_eq!(pkey_index(&["0x7fff"], "ib0", None), Ok(None));
    }

    #[test]
    fn a_given_partition_is_used_at_the_best_membership_or_refused() {
        let table = ["0x7fff", "0x0001", "0x8001"];
        assert_eq!(pkey_index(&table, "ib0", Some("0x0001")), Ok(Some(2)));
        assert_eq!(pkey_index(&table, "ib0", Some("0xffff")), Ok(Some(0)));
        let refused = pkey_index(&table, "ib0", Some("0x8005")).unwrap_err();
        assert!(refused.contains("not in partition 0x8005"), "{refused}");
    }

    #[test]
    fn core_lists_have_ranges_and_single_cores() {
        assert_eq!(
            cores("0-2,8,32-33").collect::<Vec<_>>(),
            [0, 1, 2, 8, 32, 33]
        );
    }
}
