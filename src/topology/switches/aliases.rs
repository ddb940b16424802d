//! Which addresses in traces belong to one switch, and which hosts share a leaf.
//!
//! Most switches answer from the interface by which the packet came in. Such an address stands for
//! one cable, so whatever comes before it in any trace is one switch. A loopback address comes after
//! many switches, so that rule is applied only to a switch that is known to have several addresses.
//! That is first known of the leaves, from their hosts, and then spreads tier by tier.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use itertools::Itertools;

use crate::model::{Cluster, HostId, Pair, RailId};
use crate::wire::probe::Path;

/// What the traces of one rail have shown.
#[derive(Debug, Default)]
pub struct Hops {
    /// Each address beyond a first hop, with those that came right before it.
    pub(super) previous: BTreeMap<IpAddr, BTreeSet<IpAddr>>,
    first: BTreeMap<HostId, IpAddr>,
    /// The first and the last hops, each with the host at that end.
    pub(super) beside_hosts: BTreeSet<(HostId, IpAddr)>,
    /// Pairs with at most one router between them.
    neighbours: BTreeSet<Pair>,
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

/// A host stands for its leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Node {
    Address(IpAddr),
    Host(HostId),
}

/// Disjoint sets of nodes, one for each switch. A set's root is its least node, and so an address
/// if it has any.
#[derive(Debug, Default)]
pub(super) struct Aliases {
    parents: HashMap<Node, Node>,
}

impl Aliases {
    pub fn resolve(cluster: &Cluster, rail: RailId, hops: &Hops) -> Self {
        let mut aliases = Self::default();
        let layout = &cluster[rail].layout;
        let subnet = |host| Some((layout.attachments(host).first()?.subnet?, Node::Host(host)));
        for hosts in layout.hosts().filter_map(subnet).into_group_map().values() {
            aliases.join_all(hosts.iter().copied());
        }
        for pair in &hops.neighbours {
            aliases.join_all(pair.hosts().map(Node::Host));
        }
        for &(host, address) in &hops.beside_hosts {
            if !cluster.has_several_leaves(rail, host) {
                aliases.join_all([Node::Host(host), Node::Address(address)]);
            }
        }
        let name = |address| Some((cluster.configured_switch(address)?, Node::Address(address)));
        for addresses in hops.addresses().filter_map(name).into_group_map().values() {
            aliases.join_all(addresses.iter().copied());
        }
        let mut cabled = BTreeSet::new();
        let far_end_bits = far_end_bits(hops);
        loop {
            let interfaces = aliases.interface_addresses(hops);
            let newly_known = interfaces.filter(|&to| cabled.insert(to)).collect_vec();
            if newly_known.is_empty() {
                return aliases;
            }
            for to in newly_known {
                let far_end = aliases.far_end(hops, to, far_end_bits);
                let senders = hops.previous[&to].iter().copied().chain(far_end);
                // Two configured names overrule an answer from a stray address.
                let names = senders
                    .clone()
                    .filter_map(|from| cluster.configured_switch(from));
                if { names }.all_equal() {
                    aliases.join_all(senders.map(Node::Address));
                }
            }
        }
    }

    pub fn root(&mut self, node: Node) -> Node {
        let mut root = node;
        while let Some(&parent) = self.parents.get(&root) {
            root = parent;
        }
        if root != node {
            self.parents.insert(node, root);
        }
        root
    }

    fn join_all(&mut self, nodes: impl IntoIterator<Item = Node>) {
        let roots = nodes.into_iter().map(|node| self.root(node)).collect_vec();
        if let Some(&least) = roots.iter().min() {
            let others = roots.into_iter().filter(|&root| root != least);
            self.parents.extend(others.map(|root| (root, least)));
        }
    }

    /// The addresses of the switches that have answered from several, and so from their interfaces.
    pub fn interface_addresses(&mut self, hops: &Hops) -> impl Iterator<Item = IpAddr> + use<> {
        let addresses = hops.previous.keys().copied();
        let by_switch = addresses.into_group_map_by(|&address| self.root(Node::Address(address)));
        let several = by_switch.into_values().filter(|own| own.len() > 1);
        several.flatten()
    }

    /// The other address of an interface's subnet, if it was seen right after that interface's switch.
    fn far_end(&mut self, hops: &Hops, near: IpAddr, bits: u8) -> Option<IpAddr> {
        let far = flipped(near, bits);
        let switch = self.root(Node::Address(near));
        let mut senders = hops.previous.get(&far)?.iter();
        let follows = senders.any(|&from| self.root(Node::Address(from)) == switch);
        follows.then_some(far)
    }
}

/// The bits in which a cable's two addresses differ. In subnets of four, only .1 and .2 are used.
fn far_end_bits(hops: &Hops) -> u8 {
    let mut addresses = hops.previous.keys();
    let has_subnets_of_two = addresses.any(|&near| hops.previous.contains_key(&flipped(near, 1)));
    if has_subnets_of_two { 0b01 } else { 0b11 }
}

fn flipped(address: IpAddr, bits: u8) -> IpAddr {
    match address {
        IpAddr::V4(v4) => IpAddr::V4((v4.to_bits() ^ u32::from(bits)).into()),
        IpAddr::V6(v6) => IpAddr::V6((v6.to_bits() ^ u128::from(bits)).into()),
    }
}
