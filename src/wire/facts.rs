//! What a host is and has. Recordings store these by field name: add fields, never rename them.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::setting::Setting;
use crate::units::{BitsPerSec, Bytes};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostFacts {
    pub hostname: String,
    pub machine: Option<MachineId>,
    pub arch: String,
    pub kernel: String,
    pub cpu_model: Option<String>,
    pub cpus: u32,
    pub memory: Option<Bytes>,
    /// The host's own address on the way to the head.
    pub login_address: Option<IpAddr>,
    /// Every port, whether up or down, loopback included. Virtual interfaces with no address of
    /// their own, such as containers' veths, are left out.
    pub ports: Vec<PortFacts>,
    /// The version of perftest, where it is installed on a host with an RDMA port.
    pub perftest: Option<String>,
    /// What the verbs helper has found, on a host with an RDMA port.
    pub verbs: Option<VerbsSupport>,
    pub has_lldpctl: bool,
    pub has_ibnetdiscover: bool,
    /// Those that no other field holds.
    pub settings: Vec<Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerbsSupport {
    /// The RDMA devices that libibverbs has a provider for.
    Devices(Vec<String>),
    /// The cause and the remedy.
    Failed(String),
}

pub const NO_PROVIDER: &str = "libibverbs does not list the device: install its provider (ibverbs-providers), and load ib_uverbs";

impl VerbsSupport {
    pub fn why_unusable(&self, port: &RdmaPort) -> Option<&str> {
        match self {
            Self::Devices(devices) => (!devices.contains(&port.device)).then_some(NO_PROVIDER),
            Self::Failed(reason) => Some(reason),
        }
    }
}

impl From<Result<Vec<String>, String>> for VerbsSupport {
    fn from(listing: Result<Vec<String>, String>) -> Self {
        listing.map_or_else(Self::Failed, Self::Devices)
    }
}

/// One running network stack, by whatever name or address it is reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MachineId(pub String);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortFacts {
    /// The interface or, for an RDMA port that has none, `mlx5_0:1`.
    pub name: String,
    pub kind: PortKind,
    pub mac: Option<String>,
    pub pci: Option<String>,
    pub driver: Option<String>,
    /// The NIC's PCI vendor and device: `15b3:1021`.
    #[serde(rename = "card")]
    pub nic_model: Option<String>,
    pub pcie: Option<Pcie>,
    pub numa_node: Option<u16>,
    pub addresses: Vec<IpNet>,
    pub mtu: Option<u32>,
    pub link: Link,
    /// The port has had a link at some time since the host booted.
    pub had_link: bool,
    /// The bond or bridge that this port is a member of.
    pub master: Option<String>,
    /// The port that this VLAN or partition is carried by.
    pub parent: Option<String>,
    /// For a loopback interface with an address of its own: the ports by which routes leave.
    pub routed_via: Vec<String>,
    /// VXLAN, GRE, WireGuard or any other network that is carried inside IP.
    pub is_tunnel: bool,
    /// How a bond spreads its traffic: `802.3ad`, `active-backup` and so on.
    pub bond_mode: Option<String>,
    pub rdma: Option<RdmaPort>,
    /// The subnet prefix and the LID of an InfiniBand port's subnet manager.
    pub subnet_manager: Option<String>,
    /// The host answers ARP for this port's addresses on its other ports too (`arp_ignore` 0).
    pub shares_arp: bool,
}

impl PortFacts {
    /// Whether this port's traffic passes through `lower`: a bond's member, or a VLAN's parent.
    pub fn is_stacked_on(&self, lower: &Self) -> bool {
        lower.master.as_ref() == Some(&self.name)
            || self.parent.as_ref() == Some(&lower.name)
            || self.routed_via.contains(&lower.name)
    }

    /// The port's addresses, except the IPv6 link-local one that every interface has.
    pub fn assigned_addresses(&self) -> impl Iterator<Item = IpNet> + Clone {
        (self.addresses.iter().copied()).filter(|network| !is_link_local(network))
    }
}

/// Whether this is IPv6's link-local address, which the kernel assigns by itself.
pub fn is_link_local(network: &IpNet) -> bool {
    matches!(network, IpNet::V6(network) if network.addr().is_unicast_link_local())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PortKind {
    #[default]
    Ethernet,
    Infiniband,
    Bond,
    Bridge,
    Loopback,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub up: bool,
    pub speed: Option<BitsPerSec>,
    /// The lanes of an InfiniBand link.
    pub width: Option<u8>,
    pub half_duplex: bool,
    /// An InfiniBand link has a signal, and waits for a subnet manager to bring it up.
    pub unmanaged: bool,
}

/// A NIC's PCIe link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pcie {
    pub current: PcieLink,
    pub max: PcieLink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PcieLink {
    /// Millions of transfers a second, on each lane.
    pub megatransfers: u32,
    pub lanes: u8,
}

impl PcieLink {
    /// The link's throughput after line coding.
    pub fn capacity(self) -> BitsPerSec {
        let coding = if self.megatransfers < 8000 {
            0.8
        } else {
            0.985
        };
        BitsPerSec::from_mbps(u64::from(self.megatransfers) * u64::from(self.lanes)) * coding
    }
}

/// `16 GT/s x8`
impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gigatransfers = f64::from(self.megatransfers) / 1e3;
        write!(f, "{gigatransfers} GT/s x{}", self.lanes)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RdmaPort {
    pub device: String,
    pub port: u8,
    /// Over Ethernet, so that probes need a GID.
    pub roce: bool,
    pub verbs: Verbs,
    /// Of an InfiniBand port.
    pub guid: Option<Guid>,
}

/// What names an InfiniBand node or port, whatever its description says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Guid(pub u64);

impl Guid {
    pub fn from_hex(digits: &str) -> Option<Self> {
        u64::from_str_radix(digits, 16).ok().map(Self)
    }
}

/// `0x0c42a103008b40d0`
impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

impl RdmaPort {
    /// Soft-RoCE and Soft-iWARP run on the CPU, far under the speed that they report.
    pub fn is_software(&self) -> bool {
        ["rxe", "siw"].iter().any(|name| self.device.contains(name))
    }

    pub fn is_infiniband(&self) -> bool {
        !self.roce && self.verbs == Verbs::Rc
    }
}

/// What an RDMA device offers to probes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verbs {
    /// Reliable connections, as on InfiniBand and RoCE.
    #[default]
    Rc,
    /// Reliable connections, but no RoCE v2 GID by which to make them.
    Iwarp,
    /// As on EFA and usNIC.
    NoRc,
}
