//! The links that a flow's packets take, as each bond and switch hashes them.

use fastrand::Rng;

use super::fabric::{SimCable, Switch};
use super::site::Site;
use crate::model::{HostId, Pair};
use crate::wire::probe::Protocol;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SimLink {
    /// From a host to its leaf. A port that is no bond has only member 0.
    Port {
        host: HostId,
        member: usize,
    },
    Cable(SimCable),
}

/// One direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hop {
    pub link: SimLink,
    pub upward: bool,
}

impl Hop {
    /// The switch that the hop leads to. `None` if it leads to a host.
    pub fn next_switch(self, site: &Site) -> Option<Switch> {
        match (self.link, self.upward) {
            (SimLink::Port { host, .. }, true) => Some(Switch::Leaf(site.rack(host) + 1)),
            (SimLink::Port { .. }, false) => None,
            (SimLink::Cable(cable), true) => Some(cable.upper),
            (SimLink::Cable(cable), false) => Some(cable.lower),
        }
    }
}

/// One direction of a connection. The rail and the hosts stand for the addresses.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub rail: usize,
    pub pair: Pair,
    pub protocol: Protocol,
    pub source_port: u16,
    pub target_port: u16,
}

impl Flow {
    pub fn reversed(self) -> Self {
        Self {
            pair: self.pair.reversed(),
            source_port: self.target_port,
            target_port: self.source_port,
            ..self
        }
    }

    /// From the sender's port to the receiver's.
    pub fn hops(self, site: &Site) -> Vec<Hop> {
        let Pair { from, to } = self.pair;
        let addresses = u64::from(from.0) << 32 | u64::from(to.0);
        let ports = u64::from(self.source_port) << 16 | u64::from(self.target_port);
        let rest = (self.rail as u64) << 40 | (self.protocol as u64) << 32 | ports;
        let header = hash(addresses, rest);
        let mut hops = vec![port(site, from, true, header)];
        hops.extend(hops_from(
            site,
            Switch::Leaf(site.rack(from) + 1),
            to,
            header,
        ));
        hops
    }
}

/// From a switch to a host's port. `header` is a digest of the fields that switches hash.
pub fn hops_from(site: &Site, mut at: Switch, to: HostId, header: u64) -> Vec<Hop> {
    let mut hops = Vec::new();
    if let Some(topology) = site.topology() {
        let leaf = site.rack(to) + 1;
        while let Some(cable) = topology.next_cable(at, leaf, hash(header, at.serial() as u64)) {
            let upward = cable.lower == at;
            at = if upward { cable.upper } else { cable.lower };
            let link = SimLink::Cable(cable);
            hops.push(Hop { link, upward });
        }
    }
    hops.push(port(site, to, false, header));
    hops
}

fn port(site: &Site, host: HostId, upward: bool, header: u64) -> Hop {
    let member = hash(header, upward.into()) as usize % site.bond_members.unwrap_or(1);
    let link = SimLink::Port { host, member };
    Hop { link, upward }
}

/// Unlike the standard library's hasher, it is quick in a debug build and the same in every release.
pub fn hash(value: u64, seed: u64) -> u64 {
    let scramble = |value| Rng::with_seed(value).u64(..);
    scramble(scramble(value) ^ seed)
}
