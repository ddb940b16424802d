//! The addresses that the traces of one rail have shown, and which came after which.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use itertools::Itertools;

use crate::model::{HostId, Pair};
use crate::wire::probe::Path;

#[derive(Debug, Default)]
pub struct Hops {
    /// Each address beyond a first hop, with those that came right before it.
    pub(super) previous: BTreeMap<IpAddr, BTreeSet<IpAddr>>,
    first: BTreeMap<HostId, IpAddr>,
    /// The first and the last hops, each with the host at that end.
    pub(super) beside_hosts: BTreeSet<(HostId, IpAddr)>,
    /// Pairs with at most one router between them.
    pub(super) neighbours: BTreeSet<Pair>,
}

impl Hops {
    pub fn first_of(&self, host: HostId) -> Option<IpAddr> {
        self.first.get(&host).copied()
    }

    /// Returns whether the path showed anything new.
    pub fn record(&mut self, pair: Pair, path: &Path) -> bool {
        let mut is_new = false;
        if let Some(&Some(first)) = path.hops.first() {
            self.first.insert(pair.from, first);
            is_new |= self.beside_hosts.insert((pair.from, first));
        }
        for (from, to) in path.links() {
            is_new |= self.previous.entry(to).or_default().insert(from);
        }
        if path.arrived {
            if let Some(&Some(last)) = path.hops.last() {
                is_new |= self.beside_hosts.insert((pair.to, last));
            }
            is_new |= path.hops.len() <= 1 && self.neighbours.insert(pair);
        }
        is_new
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let later = self.previous.iter();
        let linked = later.flat_map(|(to, from)| from.iter().chain([to]));
        let at_ends = self.beside_hosts.iter().map(|(_, address)| address);
        linked.chain(at_ends).copied().unique()
    }
}
