//! Which addresses in traces belong to one switch, and which hosts share a leaf.
//!
//! Most switches answer from the interface by which the packet came in. Such an address stands for
//! one cable, so whatever comes before it in any trace is one switch. A loopback address comes after
//! many switches, so that rule is applied only to a switch that is known to have several addresses.
//! That is first known of the leaves, from their hosts, and then spreads tier by tier.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use itertools::Itertools;

use super::hops::Hops;
use crate::model::{Cluster, HostId, RailId};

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
    /// The roots of the sets that have a host.
    leaves: HashSet<Node>,
}

impl Aliases {
    pub fn resolve(cluster: &Cluster, rail: RailId, hops: &Hops) -> Self {
        let mut aliases = Self::default();
        for hosts in cluster[rail].layout.hosts_by_subnet() {
            aliases.join_all(hosts.into_iter().map(Node::Host));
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
            let interfaces = aliases.interface_addresses(hops).flatten();
            let newly_known = interfaces.filter(|&to| cabled.insert(to)).collect_vec();
            if newly_known.is_empty() {
                return aliases;
            }
            for to in newly_known {
                let far_end = aliases.far_end(hops, to, far_end_bits);
                let senders = hops.previous[&to].iter().copied().chain(far_end);
                aliases.join_unless_distinct(cluster, senders);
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

    /// Two names, or two leaves, overrule an answer that came from the wrong address.
    fn join_unless_distinct(
        &mut self,
        cluster: &Cluster,
        addresses: impl Iterator<Item = IpAddr> + Clone,
    ) {
        let mut names =
            (addresses.clone()).filter_map(|address| cluster.configured_switch(address));
        let roots = addresses
            .map(|address| self.root(Node::Address(address)))
            .collect_vec();
        let mut leaves = roots.iter().filter(|root| self.leaves.contains(root));
        if names.all_equal() && leaves.all_equal() {
            self.join_all(roots);
        }
    }

    fn join_all(&mut self, nodes: impl IntoIterator<Item = Node>) {
        let roots = nodes.into_iter().map(|node| self.root(node)).collect_vec();
        if let Some(&least) = roots.iter().min() {
            if (roots.iter())
                .any(|root| matches!(root, Node::Host(_)) || self.leaves.contains(root))
            {
                self.leaves.insert(least);
            }
            let others = roots.into_iter().filter(|&root| root != least);
            self.parents.extend(others.map(|root| (root, least)));
        }
    }

    /// The addresses of each switch that has answered from several, and so from its interfaces.
    fn interface_addresses(&mut self, hops: &Hops) -> impl Iterator<Item = Vec<IpAddr>> + use<> {
        let addresses = hops.previous.keys().copied();
        let by_switch = addresses.into_group_map_by(|&address| self.root(Node::Address(address)));
        by_switch.into_values().filter(|own| own.len() > 1).sorted()
    }

    /// The addresses that each stand for one cable. A switch that answers from any of its addresses
    /// shows them after several others.
    pub fn ingress_addresses(&mut self, hops: &Hops) -> HashSet<IpAddr> {
        let switches = self.interface_addresses(hops);
        let mut follows_one = |address: &&IpAddr| {
            let senders = hops.previous[address].iter();
            senders
                .map(|&from| self.root(Node::Address(from)))
                .all_equal()
        };
        let consistent =
            switches.filter(|own| own.iter().filter(&mut follows_one).count() * 4 > own.len() * 3);
        consistent.flatten().collect()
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

pub(super) fn flipped(address: IpAddr, bits: u8) -> IpAddr {
    match address {
        IpAddr::V4(v4) => IpAddr::V4((v4.to_bits() ^ u32::from(bits)).into()),
        IpAddr::V6(v6) => IpAddr::V6((v6.to_bits() ^ u128::from(bits)).into()),
    }
}
