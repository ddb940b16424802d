//! An earlier run's figures, to compare with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{HostId, Layout, Pair, Transport};
use crate::units::{BitsPerSec, Nanos, Watts};
use crate::wire::power::PowerScope;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<BaselinePair>", into = "Vec<BaselinePair>")]
pub struct Baseline {
    /// A pair has an entry for each rail.
    pairs: BTreeMap<Pair, Vec<BaselinePair>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaselinePair {
    pub pair: Pair,
    pub network: String,
    /// The sender's port, which tells two rails in one subnet apart.
    pub from_port: Option<String>,
    pub transport: Transport,
    /// Left out where a core was the limit: that says nothing of the network.
    pub rate: Option<BitsPerSec>,
    pub p50: Option<Nanos>,
}

/// What a host or a group sustained under load, on one rail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadBaseline {
    pub network: String,
    pub port: String,
    pub is_group: bool,
    /// Sorted.
    pub hosts: Vec<HostId>,
    /// By side.
    pub rates: [Option<BitsPerSec>; 2],
}

/// What a host drew at idle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdleBaseline {
    pub host: HostId,
    pub scope: PowerScope,
    pub watts: Watts,
}

impl Baseline {
    pub fn get(&self, rail: &Layout, pair: Pair) -> Option<&BaselinePair> {
        let port = rail.ends(pair).map(|(near, _)| &near.port);
        let alike =
            |old: &&BaselinePair| old.network == rail.network && old.transport == rail.transport;
        let entries = self.pairs.get(&pair)?.iter().filter(alike);
        entries.max_by_key(|old| old.from_port.as_ref() == port)
    }

    /// The names of the ports through which the host was probed.
    pub fn ports(&self, host: HostId) -> impl Iterator<Item = &str> {
        let first = self.pairs.range(Pair::new(host, HostId(0))..).next();
        let own = first.filter(|(pair, _)| pair.from == host);
        let entries = own.into_iter().flat_map(|(_, entries)| entries);
        entries.filter_map(|entry| entry.from_port.as_deref())
    }
}

impl From<Vec<BaselinePair>> for Baseline {
    fn from(entries: Vec<BaselinePair>) -> Self {
        let mut pairs = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            pairs.entry(entry.pair).or_default().push(entry);
        }
        Self { pairs }
    }
}

impl From<Baseline> for Vec<BaselinePair> {
    fn from(baseline: Baseline) -> Self {
        baseline.pairs.into_values().flatten().collect()
    }
}
