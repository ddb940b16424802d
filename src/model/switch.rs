//! Switches and the cables between them. Recordings store these by field name.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::Cluster;

/// A switch as the user configured it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SwitchSpec {
    pub name: String,
    /// No other switch has any of these addresses.
    pub addresses: Vec<IpNet>,
}

/// What reverse DNS calls the addresses of routers.
pub type DnsNames = BTreeMap<IpAddr, String>;

/// For a leaf's uplink, `a` is the leaf.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cable {
    pub a: CableEnd,
    pub b: CableEnd,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CableEnd {
    /// The switch's name or, if it has none, one of its addresses.
    pub node: String,
    pub port: Option<String>,
    /// Of this end's own interface.
    pub address: Option<IpAddr>,
}

/// The cables between the switches of one rail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CableCount {
    /// Those that traces have shown.
    pub found: usize,
    /// Those that a probe with a known path has crossed.
    pub crossed: usize,
}

impl Cluster {
    /// The name of the configured switch that has this address.
    pub fn configured_switch(&self, address: IpAddr) -> Option<&str> {
        let mut switches = self.settings.switches.iter();
        let has_address = |switch: &&SwitchSpec| {
            let mut prefixes = switch.addresses.iter();
            prefixes.any(|prefix| prefix.contains(&address))
        };
        Some(&switches.find(has_address)?.name)
    }

    pub fn dns_name(&self, address: IpAddr) -> Option<&str> {
        Some(self.dns_names.get(&address)?)
    }
}
