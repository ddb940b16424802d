//! Switches and the cables between them. Recordings store these by field name.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::text::counted;

/// A switch as the user configured it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SwitchSpec {
    pub name: String,
    /// No other switch has any of these addresses.
    pub addresses: Vec<IpNet>,
}

/// Prefixes that don't overlap, by their first address, each with the index of its switch.
#[derive(Clone, Debug, Default)]
pub struct SwitchPrefixes(BTreeMap<IpAddr, (IpNet, usize)>);

impl SwitchPrefixes {
    fn of(switches: &[SwitchSpec]) -> Self {
        let mut all = Self::default();
        for (index, switch) in switches.iter().enumerate() {
            for &prefix in &switch.addresses {
                // Only an edited recording can hold an overlap, and then the first switch wins.
                all.insert(prefix, index).ok();
            }
        }
        all
    }

    /// Fails with the prefix and the index of another switch, if that has any of the addresses.
    pub fn insert(&mut self, prefix: IpNet, switch: usize) -> Result<(), (IpNet, usize)> {
        let overlapping = Vec::from_iter(self.overlapping(prefix));
        if let Some(&other) = overlapping.iter().find(|(_, owner)| *owner != switch) {
            return Err(other);
        }
        // Of two prefixes that overlap, one contains the other.
        if !overlapping.iter().any(|(own, _)| own.contains(&prefix)) {
            for (narrower, _) in overlapping {
                self.0.remove(&narrower.network());
            }
            self.0.insert(prefix.network(), (prefix, switch));
        }
        Ok(())
    }

    fn overlapping(&self, prefix: IpNet) -> impl Iterator<Item = (IpNet, usize)> {
        let downwards = self.0.range(..=prefix.broadcast()).rev();
        let entries = downwards.map(|(_, &entry)| entry);
        entries.take_while(move |(other, _)| other.broadcast() >= prefix.network())
    }
}

/// What reverse DNS calls the addresses of routers.
pub type DnsNames = BTreeMap<IpAddr, String>;

/// For a leaf's uplink, `a` is the leaf.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cable {
    pub a: CableEnd,
    pub b: CableEnd,
}

impl Cable {
    pub fn ends(&self) -> [&CableEnd; 2] {
        [&self.a, &self.b]
    }
}

/// `leaf2 (10.91.35.0) ↔ spine3 (10.91.35.1)`
impl fmt::Display for Cable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ↔ {}", self.a, self.b)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CableEnd {
    /// The switch's name or, if it has none, one of its addresses.
    pub node: String,
    pub port: Option<String>,
    /// Of this end's own interface.
    pub address: Option<IpAddr>,
}

/// `leaf2 swp3 (10.91.35.0)`, or as much of it as is known.
impl fmt::Display for CableEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.node)?;
        match &self.port {
            Some(number) if number.parse::<u32>().is_ok() => write!(f, " port {number}")?,
            Some(name) => write!(f, " {name}")?,
            None => {}
        }
        match self.address {
            Some(address) if self.node.parse() != Ok(address) => write!(f, " ({address})"),
            _ => Ok(()),
        }
    }
}

/// The cables between the switches of one rail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CableCount {
    /// Those that traces have shown.
    pub found: usize,
    /// Those that a probe with a known path has crossed.
    pub crossed: usize,
}

/// `crossed 14 of 16 cables that traces found between switches`
impl fmt::Display for CableCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = match (self.crossed, self.found) {
            (1, 1) => "the one cable".to_owned(),
            (crossed, found @ 2..) if crossed == found => format!("all {found} cables"),
            (crossed, found) => format!("{crossed} of {}", counted(found, "cable")),
        };
        write!(f, "crossed {share} that traces found between switches")
    }
}

impl Cluster {
    /// The name of the configured switch that has this address.
    pub fn configured_switch(&self, address: IpAddr) -> Option<&str> {
        let switches = &self.settings.switches;
        let prefixes = (self.switch_prefixes).get_or_init(|| SwitchPrefixes::of(switches));
        let (_, index) = prefixes.overlapping(address.into()).next()?;
        Some(&switches[index].name)
    }

    pub fn dns_name(&self, address: IpAddr) -> Option<&str> {
        Some(self.dns_names.get(&address)?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixture;

    /// Close together, so that many overlap, and of both families.
    fn prefix() -> impl Strategy<Value = IpNet> {
        (any::<bool>(), 0..64_u8, 0..5_u8).prop_map(|(is_v4, last, host_bits)| {
            let (address, bits): (IpAddr, u8) = match is_v4 {
                true => ([10, 0, 0, last].into(), 32),
                false => ([0xfd00, 0, 0, 0, 0, 0, 0, last.into()].into(), 128),
            };
            IpNet::new(address, bits - host_bits).unwrap().trunc()
        })
    }

    proptest! {
        #[test]
        fn the_index_agrees_with_a_scan_of_every_prefix(
            given in prop::collection::vec((prefix(), 0..3_usize), 0..30),
            asked in prefix(),
        ) {
            let (mut index, mut cluster) = (SwitchPrefixes::default(), fixture::empty(2));
            let spec = |name: &str| SwitchSpec { name: name.into(), addresses: Vec::new() };
            let mut switches = ["a", "b", "c"].map(spec);
            for (prefix, switch) in given {
                let overlaps = |other: &IpNet| other.contains(&prefix) || prefix.contains(other);
                let is_free = (0..3)
                    .all(|other| other == switch || !switches[other].addresses.iter().any(overlaps));
                prop_assert_eq!(index.insert(prefix, switch).is_ok(), is_free);
                switches[switch].addresses.extend(is_free.then_some(prefix));
            }
            cluster.settings_mut().switches = switches.to_vec();
            let address = asked.broadcast();
            let owner = (switches.iter())
                .find(|switch| switch.addresses.iter().any(|prefix| prefix.contains(&address)));
            prop_assert_eq!(cluster.configured_switch(address), owner.map(|switch| &*switch.name));
        }
    }

    #[test]
    fn a_count_of_cables_says_whether_all_were_crossed() {
        for (crossed, found, words) in [
            (16, 16, "crossed all 16 cables that"),
            (14, 16, "crossed 14 of 16 cables that"),
            (1, 1, "crossed the one cable that"),
            (0, 1, "crossed 0 of 1 cable that"),
        ] {
            assert!(CableCount { found, crossed }.to_string().starts_with(words));
        }
    }

    #[test]
    fn an_end_that_goes_by_its_address_gives_it_once() {
        let end = |node: &str, port: Option<&str>| CableEnd {
            node: node.into(),
            port: port.map(Into::into),
            address: Some([10, 0, 0, 1].into()),
        };
        let (a, b) = (end("leaf2", Some("swp3")), end("10.0.0.1", None));
        assert_eq!(
            Cable { a, b }.to_string(),
            "leaf2 swp3 (10.0.0.1) ↔ 10.0.0.1"
        );
    }
}
