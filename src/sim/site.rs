//! The hardware of a simulated cluster.

use serde::Deserialize;

use super::addresses::{FIRST_RAIL, MANAGEMENT};
use super::fabric::{Fabric, Topology};
use super::fault::{Effect, Fault};
use crate::model::{HostId, HostSpec};
use crate::units::{BitsPerSec, Bytes};
use crate::wire::facts::{HostFacts, Link, MachineId, PortFacts, PortKind, RdmaPort, VerbsSupport};
use crate::wire::ports::{PortSample, Traffic};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    pub hosts: usize,
    /// Neighbouring hosts share a rack, whose switch has one uplink on each rail.
    pub rack_size: usize,
    /// The inventory gives each host's rack.
    pub racks_configured: bool,
    pub rails: usize,
    pub rdma: bool,
    /// The rails have RDMA, and no addresses.
    pub infiniband: bool,
    /// The verbs helper can't start on any host, so RDMA probes use perftest.
    pub only_perftest: bool,
    /// Each host also has two storage NICs that nobody cabled.
    pub spare_ports: bool,
    /// The last host has another CPU, and no fabric NIC or GPU.
    pub login_node: bool,
    pub gpus: usize,
    pub port_mbps: u64,
    /// With none, the site is flat: one subnet on each rail, and one path between any two racks.
    pub fabric: Option<Fabric>,
    /// Each rail's port is a bond of this many members, each with the rate `port_mbps`.
    pub bond_members: Option<usize>,
    /// For a flat site with no bonds. With none, uplinks are never the limit.
    pub uplink_mbps: Option<u64>,
    /// The most that a host's cores can drive.
    pub cpu_mbps: Option<u64>,
    /// The most that one TCP stream gets.
    pub flow_mbps: Option<u64>,
    /// Each host's shaper lets this much through at full speed, and then a third of that speed.
    pub bucket_megabytes: Option<u64>,
    /// How often a probe is badly disturbed.
    pub glitches: f64,
    /// The standard deviation of all rates.
    pub scatter: f64,
}

impl Default for Site {
    fn default() -> Self {
        Self {
            hosts: 16,
            rack_size: usize::MAX,
            racks_configured: false,
            rails: 1,
            rdma: false,
            infiniband: false,
            only_perftest: false,
            spare_ports: false,
            login_node: false,
            gpus: 0,
            port_mbps: 25_000,
            fabric: None,
            bond_members: None,
            uplink_mbps: None,
            cpu_mbps: None,
            flow_mbps: None,
            bucket_megabytes: None,
            glitches: 0.02,
            scatter: 0.015,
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
                .racks_configured
                .then(|| format!("r{}", self.rack(host) + 1)),
            ..HostSpec::named(self.name(host))
        };
        HostId::all(self.hosts).map(spec).collect()
    }

    pub fn topology(&self) -> Option<Topology> {
        self.fabric.map(|fabric| Topology {
            fabric,
            leaves: self.hosts.div_ceil(self.rack_size),
        })
    }

    pub(super) fn is_routed(&self) -> bool {
        self.fabric.is_some_and(|fabric| !fabric.layer_2)
    }

    pub(super) fn has_parallel_paths(&self) -> bool {
        self.fabric.is_some() || self.bond_members.is_some()
    }

    pub(super) fn is_login_node(&self, host: HostId) -> bool {
        self.login_node && host.index() + 1 == self.hosts
    }

    pub(super) fn port_name(rail: usize) -> String {
        format!("{FABRIC_PORT}{rail}")
    }

    /// The link under the host's active `faults`. `None` if the NIC is missing.
    pub(super) fn link(&self, host: HostId, rail: usize, faults: &[&Fault]) -> Option<Link> {
        let mut link = up_at(BitsPerSec::from_mbps(self.port_mbps));
        for fault in faults.iter().filter(|fault| fault.is_on(rail)) {
            match fault.does {
                Effect::NicMissing => return None,
                Effect::CableOut => link = Link::default(),
                Effect::NoSubnetManager => {
                    link = Link {
                        unmanaged: true,
                        ..Link::default()
                    }
                }
                Effect::TrainsTo(share) => link.speed = link.speed.map(|speed| speed * share),
                _ => {}
            }
        }
        (!self.is_login_node(host)).then_some(link)
    }

    /// The link of a rail's port, whose NICs each have this one.
    pub(super) fn bonded(&self, link: Link) -> Link {
        let members = self.bond_members.unwrap_or(1) as u64;
        Link {
            speed: link.speed.map(|speed| BitsPerSec(speed.0 * members)),
            ..link
        }
    }

    fn management_link(&self) -> Link {
        up_at(BitsPerSec::from_mbps(self.port_mbps / 25))
    }

    pub(super) fn management_sample(&self) -> PortSample {
        PortSample {
            name: MANAGEMENT_PORT.to_owned(),
            link: self.management_link(),
            traffic: Some(Traffic::default()),
            ..PortSample::default()
        }
    }

    /// The facts under the host's active `faults`.
    pub(super) fn facts(&self, host: HostId, faults: &[&Fault]) -> HostFacts {
        let link = self.management_link();
        let management = self.port(MANAGEMENT_PORT.to_owned(), MANAGEMENT, host, link);
        let fabric = (0..self.rails).filter_map(|rail| self.fabric_port(host, rail, faults));
        let fabric = fabric.flat_map(|port| self.with_members(port));
        let spare = (0..2).filter(|_| self.spare_ports).map(|number| PortFacts {
            addresses: Vec::new(),
            nic_model: Some(NIC_MODEL.to_owned()),
            pci: Some(format!("0001:{number:02x}:00.0")),
            had_link: false,
            ..self.port(format!("storage{number}"), 0, host, Link::default())
        });
        let cpu = if self.is_login_node(host) {
            "login CPU"
        } else {
            "CPU"
        };
        HostFacts {
            settings: Vec::new(),
            hostname: self.name(host),
            machine: Some(MachineId(self.name(host))),
            arch: "x86_64".to_owned(),
            kernel: "simulated".to_owned(),
            cpu_model: Some(format!("simulated {cpu}")),
            cpus: 64,
            has_lldpctl: false,
            has_ibnetdiscover: false,
            memory: Some(Bytes(512 << 30)),
            login_address: Some(self.host_address(MANAGEMENT, host).addr()),
            ports: [management]
                .into_iter()
                .chain(fabric)
                .chain(spare)
                .collect(),
            perftest: self.only_perftest.then(|| "simulated".to_owned()),
            verbs: (self.rdma || self.infiniband).then(|| match self.only_perftest {
                true => VerbsSupport::Failed("the simulated hosts have no verbs helper".to_owned()),
                false => VerbsSupport::Devices((0..self.rails).map(device_name).collect()),
            }),
        }
    }

    fn fabric_port(&self, host: HostId, rail: usize, faults: &[&Fault]) -> Option<PortFacts> {
        let (network, link) = (FIRST_RAIL + rail, self.link(host, rail, faults)?);
        let mut facts = PortFacts {
            nic_model: Some(NIC_MODEL.to_owned()),
            rdma: (self.rdma || self.infiniband).then(|| RdmaPort {
                device: device_name(rail),
                port: 1,
                roce: !self.infiniband,
                ..RdmaPort::default()
            }),
            ..self.port(Self::port_name(rail), network, host, link)
        };
        for fault in faults.iter().filter(|fault| fault.is_on(rail)) {
            match fault.does {
                Effect::LosesAddress => facts.addresses.clear(),
                Effect::TakesAddressOf(other) => {
                    facts.addresses = vec![self.host_address(network, HostId(other - 1))]
                }
                _ => {}
            }
        }
        if self.infiniband {
            (facts.kind, facts.addresses) = (PortKind::Infiniband, Vec::new());
        }
        Some(facts)
    }

    /// The port alone or, where hosts have bonds, as a bond followed by its members.
    fn with_members(&self, port: PortFacts) -> Vec<PortFacts> {
        let Some((members, rail)) = self.bond_members.zip(rail_of(&port.name)) else {
            return vec![port];
        };
        let members = (0..members).map(|member| PortFacts {
            name: member_name(rail, member),
            pci: (port.pci.as_ref()).map(|pci| pci.replace(".0", &format!(".{member}"))),
            addresses: Vec::new(),
            master: Some(port.name.clone()),
            rdma: None,
            ..port.clone()
        });
        let bond = PortFacts {
            kind: PortKind::Bond,
            bond_mode: Some("802.3ad".to_owned()),
            pci: None,
            nic_model: None,
            link: self.bonded(port.link),
            ..port.clone()
        };
        [bond].into_iter().chain(members).collect()
    }

    fn port(&self, name: String, network: usize, host: HostId, link: Link) -> PortFacts {
        let [_, _, high, low] = (host.0 + 1).to_be_bytes();
        PortFacts {
            name,
            mac: Some(format!("02:00:00:{network:02x}:{high:02x}:{low:02x}")),
            pci: Some(format!("0000:{:02x}:00.0", 0x11 + 0x10 * (network % 14))),
            addresses: vec![self.host_address(network, host)],
            mtu: Some(1500),
            link,
            had_link: true,
            ..PortFacts::default()
        }
    }
}

const FABRIC_PORT: &str = "fab";
const MANAGEMENT_PORT: &str = "mgmt0";
const NIC_MODEL: &str = "15b3:1021";

fn device_name(rail: usize) -> String {
    format!("mlx5_{rail}")
}

fn up_at(speed: BitsPerSec) -> Link {
    Link {
        up: true,
        speed: Some(speed),
        ..Link::default()
    }
}

/// The name of a member of the rail's bond.
pub(super) fn member_name(rail: usize, member: usize) -> String {
    format!("nic{rail}p{member}")
}

pub(super) fn rail_of(port: &str) -> Option<usize> {
    port.strip_prefix(FABRIC_PORT)?.parse().ok()
}
