//! How a simulated cluster is built.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde::Deserialize;

use crate::inventory::{HostId, HostSpec};
use crate::units::{BitsPerSec, Bytes};
use crate::wire::facts::{HostFacts, Link, PortFacts, RdmaPort};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    pub hosts: usize,
    /// Neighbouring hosts share a rack, whose switch has one uplink on each rail.
    pub rack_size: usize,
    /// The hosts' list says which rack each is in.
    pub racks_stated: bool,
    pub rails: usize,
    pub rdma: bool,
    pub port_mbps: u64,
    /// With none, uplinks are never the limit.
    pub uplink_mbps: Option<u64>,
    /// The most that a host's cores can drive.
    pub cpu_mbps: Option<u64>,
    /// The most that one TCP stream gets.
    pub flow_mbps: Option<u64>,
    /// Each host's shaper lets this much through at full speed, and then a third of that speed.
    pub bucket_megabytes: Option<u64>,
    /// How often a probe is badly disturbed. All readings also scatter a little.
    pub glitches: f64,
}

impl Default for Site {
    fn default() -> Self {
        Self {
            hosts: 16,
            rack_size: usize::MAX,
            racks_stated: false,
            rails: 1,
            rdma: false,
            port_mbps: 25_000,
            uplink_mbps: None,
            cpu_mbps: None,
            flow_mbps: None,
            bucket_megabytes: None,
            glitches: 0.02,
        }
    }
}

impl Site {
    pub fn rack(&self, host: HostId) -> usize {
        host.index() / self.rack_size
    }

    pub fn name(&self, host: HostId) -> String {
        let digits = self.hosts.to_string().len();
        format!("n{:0digits$}", host.0 + 1)
    }

    pub fn specs(&self) -> Vec<HostSpec> {
        let spec = |host| HostSpec {
            rack: self
                .racks_stated
                .then(|| format!("r{}", self.rack(host) + 1)),
            ..HostSpec::named(self.name(host))
        };
        HostId::all(self.hosts).map(spec).collect()
    }

    pub(super) fn port_name(rail: usize) -> String {
        format!("fab{rail}")
    }

    pub(super) fn link(&self, up: bool) -> Link {
        Link {
            up,
            speed: up.then_some(BitsPerSec::from_mbps(self.port_mbps)),
            ..Link::default()
        }
    }

    pub(super) fn facts(&self, host: HostId) -> HostFacts {
        let port = |name: String, network: usize, link| {
            let [_, _, high, low] = (host.0 + 1).to_be_bytes();
            PortFacts {
                name,
                mac: Some(format!("02:00:00:{network:02x}:{high:02x}:{low:02x}")),
                pci: Some(format!("0000:{:02x}:00.0", 0x11 + 0x10 * (network % 14))),
                addresses: Vec::from_iter(IpNet::new(address(network, host), 16)),
                mtu: Some(1500),
                link,
                ..PortFacts::default()
            }
        };
        let slow = Link {
            speed: Some(BitsPerSec::from_mbps(self.port_mbps / 25)),
            ..self.link(true)
        };
        let fabric = (0..self.rails).map(|rail| PortFacts {
            rdma: self.rdma.then(|| RdmaPort {
                device: format!("mlx5_{rail}"),
                port: 1,
                roce: true,
            }),
            ..port(Self::port_name(rail), FIRST_RAIL + rail, self.link(true))
        });
        HostFacts {
            hostname: self.name(host),
            arch: "x86_64".to_owned(),
            kernel: "simulated".to_owned(),
            cpu_model: Some("simulated CPU".to_owned()),
            cpus: 64,
            memory: Some(Bytes(512 << 30)),
            login_address: Some(address(MANAGEMENT, host)),
            ports: [port("mgmt0".to_owned(), MANAGEMENT, slow)]
                .into_iter()
                .chain(fabric)
                .collect(),
            perftest: self.rdma.then(|| "simulated".to_owned()),
        }
    }
}

/// The second byte of the networks' addresses.
const MANAGEMENT: usize = 1;
const FIRST_RAIL: usize = 2;

fn address(network: usize, host: HostId) -> IpAddr {
    Ipv4Addr::from_bits(10 << 24 | (network as u32) << 16 | (host.0 + 1)).into()
}

/// The rail and the host of a fabric address.
pub(super) fn locate(address: IpAddr) -> Option<(usize, HostId)> {
    let IpAddr::V4(address) = address else {
        return None;
    };
    let rail = usize::from(address.octets()[1]).checked_sub(FIRST_RAIL)?;
    Some((rail, HostId((address.to_bits() & 0xffff).checked_sub(1)?)))
}
