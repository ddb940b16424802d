//! The addresses of a simulated site's hosts and switches, and the switches' names.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::fabric::{Names, SimCable, Switch};
use super::site::Site;
use crate::model::{HostId, SwitchSpec};

/// The second byte of each network's addresses.
pub const MANAGEMENT: usize = 1;
pub const FIRST_RAIL: usize = 2;
const STRAYS: usize = 96;
const LOOPBACKS: usize = 100;
const CABLES: usize = 128;
/// A rack's subnet starts with its own address and its leaf's.
const FIRST_HOST: usize = 2;

impl Site {
    pub fn switch_name(&self, switch: Switch, rail: usize) -> String {
        match self.rails {
            1 => switch.to_string(),
            _ => format!("{switch}-{}", Self::port_name(rail)),
        }
    }

    /// The loopback address, a leaf's address in its rack, and the switch's end of each cable.
    pub fn switch_addresses(&self, switch: Switch, rail: usize) -> Vec<IpAddr> {
        let mut addresses = vec![self.loopback(switch, rail)];
        addresses.extend(self.gateway(switch, rail));
        if let Some(topology) = self.topology() {
            let cables = topology.cables_of(switch);
            addresses.extend(cables.filter_map(|cable| self.cable_address(cable, switch, rail)));
        }
        addresses
    }

    /// One end of the cable's /31.
    pub fn cable_address(&self, cable: SimCable, end: Switch, rail: usize) -> Option<IpAddr> {
        let subnet = self.topology()?.serial(cable) * self.rails + rail;
        let offset = 2 * subnet + usize::from(end == cable.upper);
        Some(address(CABLES, offset))
    }

    /// The switches of all rails, if `source` has their names.
    pub(super) fn switches_named_by(&self, source: Names) -> Vec<SwitchSpec> {
        let topology = self.topology().filter(|own| own.fabric.names == source);
        let switches = topology.iter().flat_map(|topology| topology.switches());
        let spec = |(switch, rail)| {
            let addresses = self.switch_addresses(switch, rail).into_iter();
            SwitchSpec {
                name: self.switch_name(switch, rail),
                addresses: addresses.map(IpNet::from).collect(),
            }
        };
        let all = itertools::iproduct!(switches, 0..self.rails);
        all.map(spec).collect()
    }

    pub(super) fn loopback(&self, switch: Switch, rail: usize) -> IpAddr {
        address(LOOPBACKS, switch.serial() * self.rails + rail)
    }

    /// A leaf's address in its rack's subnet.
    pub(super) fn gateway(&self, switch: Switch, rail: usize) -> Option<IpAddr> {
        let Switch::Leaf(leaf) = switch else {
            return None;
        };
        let network = FIRST_RAIL + rail;
        let size = self.rack_subnet_size(network)?;
        Some(address(network, (leaf - 1) * size + 1))
    }

    pub(super) fn host_address(&self, network: usize, host: HostId) -> IpNet {
        let (offset, prefix) = match self.rack_subnet_size(network) {
            Some(size) => (
                self.rack(host) * size + FIRST_HOST + host.index() % self.rack_size,
                32 - size.ilog2() as u8,
            ),
            None => (host.index() + 1, 16),
        };
        IpNet::new_assert(address(network, offset), prefix)
    }

    pub(super) fn host_at(&self, address: IpAddr) -> Option<HostId> {
        let IpAddr::V4(address) = address else {
            return None;
        };
        let [_, network, high, low] = address.octets();
        let offset = usize::from(u16::from_be_bytes([high, low]));
        let index = match self.rack_subnet_size(network.into()) {
            Some(size) => {
                offset / size * self.rack_size + (offset % size).checked_sub(FIRST_HOST)?
            }
            None => offset.checked_sub(1)?,
        };
        Some(HostId(index as u32))
    }

    /// `None` if all racks share one subnet.
    fn rack_subnet_size(&self, network: usize) -> Option<usize> {
        let with_broadcast = || FIRST_HOST + self.rack_size.min(self.hosts) + 1;
        (self.is_routed() && network >= FIRST_RAIL).then(|| with_broadcast().next_power_of_two())
    }
}

/// An address that no host or switch has.
pub fn stray(number: u8) -> IpAddr {
    address(STRAYS, number.into())
}

fn address(network: usize, offset: usize) -> IpAddr {
    Ipv4Addr::from_bits(((10 << 24 | network << 16) + offset) as u32).into()
}
