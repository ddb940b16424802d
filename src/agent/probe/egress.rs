//! The interfaces by which traffic to a peer leaves, from the kernel's routing table.
//!
//! With routing on the host, the probed address is on `lo`, whose MTU and counters are not those of
//! the uplinks.

use std::net::IpAddr;

use crate::agent::routes::KernelRoute;
use crate::agent::syscall;
use crate::wire::probe::{Endpoint, TrainParams};

pub struct Egress {
    /// Several with ECMP. Replies may arrive on any of them, as on the members of a bond.
    pub interfaces: Vec<String>,
    /// As set with `ip route … mtu`.
    route_mtu: Option<u32>,
}

impl Egress {
    /// The endpoint's own port if traffic is pinned to it, or if the kernel returns no route.
    pub fn towards(source: &Endpoint, peer: IpAddr) -> Self {
        let routed = || {
            let route = KernelRoute::between(source.address, peer)?;
            Some(Self {
                interfaces: route.interface_names().collect(),
                route_mtu: route.mtu,
            })
        };
        let routed = if source.pinned { None } else { routed() };
        routed.unwrap_or_else(|| Self {
            interfaces: vec![source.port.clone()],
            route_mtu: None,
        })
    }

    /// Lowers a train's MTU to what this host can send by every next hop.
    pub fn clamp_mtu(&self, params: TrainParams) -> TrainParams {
        let of_interfaces = (self.interfaces.iter()).filter_map(|name| syscall::mtu(name).ok());
        TrainParams {
            mtu: of_interfaces.chain(self.route_mtu).chain(params.mtu).min(),
            ..params
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;
    use crate::units::BitsPerSec;

    #[test]
    fn the_route_names_the_interface_unless_traffic_is_pinned_to_a_port() {
        let address = Ipv4Addr::LOCALHOST.into();
        let egress = |pinned| {
            let port = "absent0".to_owned();
            let source = Endpoint {
                port,
                address,
                pinned,
            };
            Egress::towards(&source, address)
        };
        assert_eq!(egress(true).interfaces, ["absent0"]);
        assert_eq!(egress(false).interfaces, ["lo"]);

        let mtu = |mtu| {
            let params = TrainParams {
                pings: 1,
                mtu: Some(mtu),
                long_pings: 0,
                segments: 0,
                pace: BitsPerSec(1),
            };
            egress(false).clamp_mtu(params).mtu
        };
        assert_eq!([mtu(1200), mtu(u32::MAX)], [Some(1200), Some(65_536)]);
    }
}
