//! What a host is and has. Recordings store these by field name: add fields, never rename them.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::units::BitsPerSec;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostFacts {
    pub hostname: String,
    pub arch: String,
    pub kernel: String,
    pub cpu_model: Option<String>,
    pub cpus: u32,
    /// The host's own address on the way to the head.
    pub login_address: Option<IpAddr>,
    /// Every port, whether up or down, loopback included.
    pub ports: Vec<PortFacts>,
    /// The version of perftest, where it is installed.
    pub perftest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortFacts {
    /// The interface or, for an RDMA port that has none, `mlx5_0:1`.
    pub name: String,
    pub kind: PortKind,
    pub mac: Option<String>,
    pub pci: Option<String>,
    pub driver: Option<String>,
    pub addresses: Vec<IpNet>,
    pub mtu: Option<u32>,
    pub link: Link,
    /// The bond or bridge that this port is a member of.
    pub master: Option<String>,
    pub rdma: Option<RdmaPort>,
    /// The host answers ARP for this port's addresses on its other ports too (`arp_ignore` 0).
    pub shares_arp: bool,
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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RdmaPort {
    pub device: String,
    pub port: u8,
    /// Over Ethernet, so that probes need a GID; else InfiniBand.
    pub roce: bool,
}
