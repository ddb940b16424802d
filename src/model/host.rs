//! What is known of one host.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::port::Port;
use super::power::Power;
use super::{HostId, HostSpec};
use crate::model::RoundTrips;
use crate::units::{BitsPerSec, Moment};
use crate::wire::facts::{HostFacts, MachineId, PortFacts, RdmaPort};
use crate::wire::ports::PortsSample;

/// A port and those beneath it are few, and are listed for every port or pair of a cluster.
type FewPorts<'a> = SmallVec<[&'a PortFacts; 4]>;

#[derive(Clone, Debug)]
pub struct Host {
    pub spec: HostSpec,
    pub state: HostState,
    /// Without its ports, which are in `ports`.
    pub facts: Option<HostFacts>,
    pub ports: Vec<Port>,
    pub power: Power,
    pub busy: Option<Busy>,
    /// Only while it is drained or down in Slurm.
    pub slurm: Option<SlurmState>,
    /// Of the trains that it sent.
    pub round_trips: RoundTrips,
    /// The addresses at which its agent was asked to listen, with the port number or the error.
    pub listeners: Vec<(IpAddr, Result<u16, String>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostState {
    Connecting,
    Up,
    Down {
        reason: String,
        /// The host was up earlier in this run.
        lost: bool,
    },
    /// Another name of that host, under which the machine is tested.
    Alias {
        of: HostId,
    },
}

/// Recordings store it by field name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SlurmState {
    /// As `sinfo` gives it: `drained`, `draining`, `down` and so on.
    pub state: String,
    pub reason: Option<String>,
}

/// `drained (bad cable)`
impl fmt::Display for SlurmState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            Some(reason) => write!(f, "{} ({reason})", self.state),
            None => f.write_str(&self.state),
        }
    }
}

/// Why a host is taken to run someone's job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Busy {
    Gpu,
    /// A GPU may be computing. Why that can't be told, and what to do.
    GpuUnknown(String),
    Traffic {
        port: String,
        rate: BitsPerSec,
    },
    /// A job on this RDMA port would not show.
    UncountedRdma {
        port: String,
    },
}

impl fmt::Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu => f.write_str("a GPU is computing"),
            Self::GpuUnknown(reason) => write!(f, "GPU activity is unknown; {reason}"),
            Self::Traffic { port, rate } => write!(f, "{port} carries {rate} of other traffic"),
            Self::UncountedRdma { port } => {
                write!(
                    f,
                    "{port} has no RDMA byte counters, so a job would not show"
                )
            }
        }
    }
}

impl Host {
    pub(super) fn new(spec: HostSpec) -> Self {
        Self {
            spec,
            state: HostState::Connecting,
            facts: None,
            ports: Vec::new(),
            power: Power::default(),
            busy: None,
            slurm: None,
            round_trips: RoundTrips::default(),
            listeners: Vec::new(),
        }
    }

    pub fn is_up(&self) -> bool {
        self.state == HostState::Up
    }

    pub fn is_alias(&self) -> bool {
        matches!(self.state, HostState::Alias { .. })
    }

    pub fn port(&self, name: &str) -> Option<&Port> {
        self.ports.iter().find(|port| port.facts.name == name)
    }

    pub fn machine(&self) -> Option<&MachineId> {
        self.facts.as_ref()?.machine.as_ref()
    }

    pub fn port_facts(&self) -> impl Iterator<Item = &PortFacts> + Clone {
        self.ports.iter().map(|port| &port.facts)
    }

    /// The port, and then all that its traffic passes through, such as a VLAN's bond and its members.
    pub fn layers<'a>(&'a self, port: &'a PortFacts) -> FewPorts<'a> {
        let mut layers: FewPorts<'a> = smallvec![port];
        let mut next = 0;
        while let Some(&upper) = layers.get(next) {
            for lower in self.port_facts().filter(|lower| upper.is_stacked_on(lower)) {
                if layers.iter().all(|known| known.name != lower.name) {
                    layers.push(lower);
                }
            }
            next += 1;
        }
        layers
    }

    /// The lowest layer of a port, where the cable is. Of a bond, its fastest member.
    pub fn nic<'a>(&'a self, port: &'a PortFacts) -> &'a PortFacts {
        let layers = self.layers(port);
        let is_lowest = |upper: &&PortFacts| !layers.iter().any(|lower| upper.is_stacked_on(lower));
        let lowest = layers.iter().copied().filter(is_lowest);
        lowest.max_by_key(|nic| nic.link.speed).unwrap_or(port)
    }

    /// Why the verbs helper can't use one of the host's RDMA ports, with the remedy.
    pub fn why_no_verbs(&self, port: &RdmaPort) -> Option<&str> {
        match self.facts.as_ref().and_then(|facts| facts.verbs.as_ref()) {
            Some(support) => support.why_unusable(port),
            None => Some("the verbs helper has not started"),
        }
    }

    /// What one flow can get through a port's NIC and its PCIe link. A veth, a virtual NIC and
    /// Soft-RoCE have no capacity: the speed that they report is made up.
    pub fn capacity(&self, port: &PortFacts) -> Option<BitsPerSec> {
        let nic = self.nic(port);
        let is_physical = match &port.rdma {
            Some(rdma) => !rdma.is_software(),
            None => nic.pci.is_some(),
        };
        let speed = nic.link.speed.filter(|_| is_physical)?;
        let pcie = nic.pcie.map(|pcie| pcie.current.capacity());
        Some(pcie.map_or(speed, |pcie| pcie.min(speed)))
    }

    /// The ports to name for a rail's port: for an address on `lo`, those by which its routes leave.
    pub fn egress_ports(&self, name: &str) -> FewPorts<'_> {
        let Some(port) = self.port(name).map(|port| &port.facts) else {
            return FewPorts::new();
        };
        if port.routed_via.is_empty() {
            return smallvec![port];
        }
        let uplinks = self.port_facts().filter(|lower| port.is_stacked_on(lower));
        uplinks.collect()
    }

    /// The first of [`Self::egress_ports`], where there is room for one name.
    pub fn egress_name<'a>(&'a self, port: &'a str) -> &'a str {
        let first = self.egress_ports(port).first().copied();
        first.map_or(port, |first| &first.name)
    }

    /// The port that holds an address, and the address with its prefix length.
    pub fn holder(&self, address: IpAddr) -> Option<(&PortFacts, IpNet)> {
        self.port_facts().find_map(|port| {
            let held = port.addresses.iter().find(|net| net.addr() == address)?;
            Some((port, *held))
        })
    }

    /// Whether the port holds the address at which the head logged in.
    pub fn is_login_port(&self, port: &PortFacts) -> bool {
        let login = self.facts.as_ref().and_then(|facts| facts.login_address);
        port.addresses.iter().any(|net| Some(net.addr()) == login)
    }

    pub fn ports_in(&self, subnet: IpNet) -> impl Iterator<Item = &Port> + Clone {
        let is_in = move |address: &IpNet| address.trunc() == subnet;
        (self.ports.iter()).filter(move |port| port.facts.addresses.iter().any(is_in))
    }

    pub fn listener(&self, address: IpAddr) -> Option<SocketAddr> {
        let (_, port) = self.listeners.iter().find(|(own, _)| *own == address)?;
        Some(SocketAddr::new(address, *port.as_ref().ok()?))
    }

    /// Takes new facts. Ports that are still there keep their history.
    pub(super) fn update_facts(&mut self, mut facts: HostFacts) {
        let mut known = std::mem::take(&mut self.ports);
        for facts in std::mem::take(&mut facts.ports) {
            let place = known.iter().position(|port| port.facts.name == facts.name);
            self.ports.push(match place {
                Some(place) => known.swap_remove(place).with_facts(facts),
                None => Port::new(facts),
            });
        }
        self.facts = Some(facts);
        self.state = HostState::Up;
    }

    /// Forgets its ports and its power, which would count twice.
    pub(super) fn become_alias(&mut self, of: HostId) {
        *self = Self {
            state: HostState::Alias { of },
            ..Self::new(self.spec.clone())
        };
    }

    pub(super) fn go_down(&mut self, reason: &str) {
        self.state = HostState::Down {
            reason: reason.to_owned(),
            lost: self.facts.is_some(),
        };
        self.listeners.clear();
        self.busy = None;
        self.power.interrupt();
        self.ports.iter_mut().for_each(Port::interrupt);
    }

    pub(super) fn sample_ports(&mut self, sample: &PortsSample, now: Moment) {
        for counters in &sample.ports {
            if let Some(port) = self
                .ports
                .iter_mut()
                .find(|port| port.facts.name == counters.name)
            {
                port.record(counters, sample.uptime, now);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::facts::{Link, Pcie, PcieLink, RdmaPort};

    fn virtual_port(name: &str, gbps: u64) -> PortFacts {
        PortFacts {
            name: name.to_owned(),
            link: Link {
                up: true,
                speed: Some(BitsPerSec::from_mbps(gbps * 1000)),
                ..Link::default()
            },
            ..PortFacts::default()
        }
    }

    fn nic(name: &str, gbps: u64) -> PortFacts {
        PortFacts {
            pci: Some("0000:18:00.0".to_owned()),
            ..virtual_port(name, gbps)
        }
    }

    fn gbps_of_first(ports: &[PortFacts]) -> Option<u64> {
        let mut host = Host::new(HostSpec::named("n1".to_owned()));
        host.update_facts(HostFacts {
            ports: ports.to_vec(),
            ..HostFacts::default()
        });
        host.capacity(&ports[0]).map(|rate| rate.0 / 1_000_000_000)
    }

    #[test]
    fn a_vlan_on_a_bond_counts_as_one_member() {
        let vlan = PortFacts {
            parent: Some("bond0".to_owned()),
            ..virtual_port("bond0.100", 200)
        };
        let [one, other] = ["eth1", "eth2"].map(|name| PortFacts {
            master: Some("bond0".to_owned()),
            ..nic(name, 100)
        });
        let ports = [vlan, virtual_port("bond0", 200), one, other];
        assert_eq!(gbps_of_first(&ports), Some(100));
    }

    #[test]
    fn a_narrow_pcie_link_is_the_limit() {
        let link = PcieLink {
            megatransfers: 16_000,
            lanes: 8,
        };
        let pcie = Some(Pcie {
            current: link,
            max: link,
        });
        assert_eq!(
            gbps_of_first(&[PortFacts {
                pcie,
                ..nic("ib0", 400)
            }]),
            Some(126)
        );
    }

    #[test]
    fn a_veth_and_soft_roce_have_no_capacity() {
        assert_eq!(gbps_of_first(&[virtual_port("eth0", 10)]), None);
        let rdma = Some(RdmaPort {
            device: "rxe0".to_owned(),
            port: 1,
            roce: true,
            ..RdmaPort::default()
        });
        assert_eq!(
            gbps_of_first(&[PortFacts {
                rdma,
                ..nic("eth0", 25)
            }]),
            None
        );
    }
}
