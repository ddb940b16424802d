//! The physical NIC under a port. Only its speed says what the network should carry: a veth or a
//! virtual NIC reports a made-up one, or none.

use std::iter;

use crate::cluster::Host;
use crate::units::BitsPerSec;
use crate::wire::facts::{PortFacts, RdmaPort};

/// As in a VLAN on a bridge on a bond.
const MAX_STACK: usize = 4;

/// What one flow can get through the port's NIC. A flow keeps to one member of a bond, and can't
/// exceed the PCIe link.
pub fn capacity(host: &Host, port: &PortFacts) -> Option<BitsPerSec> {
    let ports = host.ports.iter().map(|port| &port.facts);
    capacity_among(ports, port)
}

fn capacity_among<'a>(
    ports: impl Iterator<Item = &'a PortFacts> + Clone,
    port: &'a PortFacts,
) -> Option<BitsPerSec> {
    let beneath = |upper: &&PortFacts| {
        let carries = |lower: &&PortFacts| {
            upper.parent.as_ref() == Some(&lower.name) || lower.master.as_ref() == Some(&upper.name)
        };
        let lower = ports.clone().filter(carries);
        lower
            .filter(|lower| lower.link.up)
            .min_by_key(|lower| lower.link.speed)
    };
    let nic = iter::successors(Some(port), beneath)
        .take(MAX_STACK)
        .last()?;
    let is_physical = match &port.rdma {
        Some(rdma) => !is_software(rdma),
        None => nic.pci.is_some(),
    };
    let speed = nic.link.speed.filter(|_| is_physical)?;
    Some(
        nic.pcie
            .map_or(speed, |pcie| speed.min(pcie.current.capacity())),
    )
}

/// Soft-RoCE and Soft-iWARP run on the CPU, far under the speed that they report.
fn is_software(rdma: &RdmaPort) -> bool {
    ["rxe", "siw"].iter().any(|name| rdma.device.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::facts::{Link, Pcie, PcieLink};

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
        capacity_among(ports.iter(), &ports[0]).map(|rate| rate.0 / 1_000_000_000)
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
