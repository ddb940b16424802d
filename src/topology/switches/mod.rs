//! The switches of one rail and the cables between them, as far as traces have shown them.

mod aliases;
mod hops;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use itertools::Itertools;

use self::aliases::{Aliases, Node, flipped};
pub use self::hops::Hops;
use crate::model::cabling::{self, Cabling, CablingSource, HostCable, SwitchCable, SwitchPort};
use crate::model::{Cable, CableEnd, Cluster, HostId, Pair, RailId};
use crate::wire::probe::{MAX_HOPS, Path};

/// One of a switch's addresses. An id from an earlier graph is brought up to date with
/// [`SwitchGraph::current`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SwitchId(IpAddr);

/// One direction of a cable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    pub from: SwitchId,
    pub to: SwitchId,
    /// The address of `to`'s interface, if it answers from that. It tells parallel cables apart.
    pub ingress: Option<IpAddr>,
}

/// The hosts that reach each other without crossing a cable between routers.
#[derive(Debug)]
pub struct Leaf {
    /// Sorted.
    pub hosts: Vec<HostId>,
    /// `None` until it has answered a trace.
    pub switch: Option<SwitchId>,
}

#[derive(Debug, Default)]
pub struct SwitchGraph {
    rail: Option<RailId>,
    leaves: Vec<Leaf>,
    /// By host: its place in `leaves`.
    leaf_by_host: Vec<Option<usize>>,
    by_address: HashMap<IpAddr, SwitchId>,
    switches: BTreeMap<SwitchId, Switch>,
    /// The addresses that are known to be an interface's, and not a loopback's.
    interfaces: HashSet<IpAddr>,
    links: BTreeSet<Link>,
}

#[derive(Debug, Default)]
struct Switch {
    /// Sorted.
    addresses: Vec<IpAddr>,
    neighbours: BTreeSet<SwitchId>,
    /// Those whose first or last hop it was. A host with several leaves is in none of [`Leaf`]'s.
    hosts: Vec<HostId>,
    /// Leaves are 1. `None` if silent hops lie between it and all leaves.
    tier: Option<u8>,
}

impl SwitchGraph {
    pub fn new(cluster: &Cluster, rail: RailId, hops: &Hops) -> Self {
        let mut graph = Self::default();
        let layout = &cluster[rail].layout;
        if !layout.is_routed() {
            return graph;
        }
        graph.rail = Some(rail);
        let mut aliases = Aliases::resolve(cluster, rail, hops);
        graph.interfaces = aliases.ingress_addresses(hops);
        for address in hops.addresses().sorted() {
            let id = switch_at(aliases.root(Node::Address(address))).unwrap_or(SwitchId(address));
            graph.by_address.insert(address, id);
            let switch = graph.switches.entry(id).or_default();
            switch.addresses.push(address);
        }
        for (&to, senders) in &hops.previous {
            for &from in senders {
                graph.add_link(from, to);
            }
        }
        for (host, address) in &hops.beside_hosts {
            let switch = graph.switches.entry(graph.by_address[address]).or_default();
            switch.hosts.push(*host);
        }
        graph.leaf_by_host = vec![None; cluster.hosts().len()];
        let addressed =
            (layout.hosts()).filter(|&host| layout.attachments(host)[0].subnet.is_some());
        let by_leaf = addressed.into_group_map_by(|&host| aliases.root(Node::Host(host)));
        for (root, hosts) in by_leaf.into_iter().sorted_by_key(|(_, hosts)| hosts[0]) {
            for host in &hosts {
                graph.leaf_by_host[host.index()] = Some(graph.leaves.len());
            }
            let switch = switch_at(root);
            graph.leaves.push(Leaf { hosts, switch });
        }
        graph.number_tiers(hops);
        graph
    }

    /// Empty if no router lies between the hosts.
    pub fn leaves(&self) -> &[Leaf] {
        if self.leaves.len() > 1 {
            &self.leaves
        } else {
            &[]
        }
    }

    /// The place of the host's leaf among [`Self::leaves`].
    pub fn leaf_index(&self, host: HostId) -> Option<usize> {
        *self.leaf_by_host.get(host.index())?
    }

    pub fn leaf(&self, host: HostId) -> Option<&Leaf> {
        self.leaves().get(self.leaf_index(host)?)
    }

    pub fn crosses_leaves(&self, pair: Pair) -> bool {
        let [from, to] = pair.hosts().map(|host| self.leaf_index(host));
        from.zip(to).is_some_and(|(from, to)| from != to)
    }

    pub fn switch(&self, address: IpAddr) -> Option<SwitchId> {
        self.by_address.get(&address).copied()
    }

    /// Later traces may have shown that two switches are one.
    pub fn current(&self, id: SwitchId) -> SwitchId {
        self.switch(id.0).unwrap_or(id)
    }

    pub fn current_link(&self, link: Link) -> Link {
        let (from, to) = (self.current(link.from), self.current(link.to));
        let current = Link { from, to, ..link };
        let only = self.links_between(from, to).exactly_one();
        only.ok()
            .filter(|_| link.ingress.is_none())
            .unwrap_or(current)
    }

    pub fn links(&self) -> &BTreeSet<Link> {
        &self.links
    }

    pub fn links_on(&self, path: &Path) -> impl Iterator<Item = Link> {
        path.links().filter_map(|(from, to)| self.link(from, to))
    }

    pub fn switches_on(&self, path: &Path) -> impl Iterator<Item = SwitchId> {
        let answers = path.hops.iter().flatten();
        answers.filter_map(|&address| self.switch(address))
    }

    pub fn tier(&self, id: SwitchId) -> Option<u8> {
        self.switches.get(&id)?.tier
    }

    pub fn neighbours(&self, id: SwitchId) -> impl Iterator<Item = SwitchId> + Clone {
        let switch = self.switches.get(&id).into_iter();
        switch.flat_map(|switch| &switch.neighbours).copied()
    }

    /// The neighbours in the next tier up or down.
    pub fn neighbours_towards(
        &self,
        id: SwitchId,
        way: Way,
    ) -> impl Iterator<Item = SwitchId> + Clone {
        let neighbours = self.neighbours(id);
        neighbours
            .filter(move |&other| self.tier(other) != self.tier(id) && self.way(id, other) == way)
    }

    /// Between switches of one tier, either way is as good.
    pub fn way(&self, from: SwitchId, to: SwitchId) -> Way {
        let rank = |id| (self.tier(id).unwrap_or(u8::MAX), id);
        if rank(from) < rank(to) {
            Way::Up
        } else {
            Way::Down
        }
    }

    /// The link's end that is nearer to the hosts.
    pub fn lower_end(&self, link: Link) -> SwitchId {
        match self.way(link.from, link.to) {
            Way::Up => link.from,
            Way::Down => link.to,
        }
    }

    /// The hosts that the switch reaches without going up, sorted.
    pub fn hosts_below(&self, id: SwitchId) -> Vec<HostId> {
        let mut below = BTreeSet::from([id]);
        let mut frontier = vec![id];
        while let Some(switch) = frontier.pop() {
            let lower = self.neighbours_towards(switch, Way::Down);
            frontier.extend(lower.filter(|&lower| below.insert(lower)));
        }
        let leaves = self.leaves.iter();
        let leaves = leaves.filter(|leaf| leaf.switch.is_some_and(|own| below.contains(&own)));
        let hosts = leaves.flat_map(|leaf| &leaf.hosts);
        let switches = below.iter().filter_map(|id| self.switches.get(id));
        let traced = switches.flat_map(|switch| &switch.hosts);
        hosts.chain(traced).copied().sorted().dedup().collect()
    }

    /// The other direction of the link's cable, if a trace has crossed that.
    pub fn reverse(&self, link: Link) -> Option<Link> {
        // Of parallel cables, the two ends of each have the closest addresses.
        let closest = |link: Link| {
            let back = self.links_between(link.to, link.from);
            back.min_by_key(|back| distance(link.ingress, back.ingress))
        };
        closest(link).filter(|&back| link.ingress.is_none() || closest(back) == Some(link))
    }

    /// The same link for both directions of a cable.
    pub fn cable_of(&self, link: Link) -> Link {
        match self.way(link.from, link.to) {
            Way::Up => link,
            Way::Down => self.reverse(link).unwrap_or(link),
        }
    }

    pub fn count_cables(&self, links: impl IntoIterator<Item = Link>) -> usize {
        let cables = links.into_iter().map(|link| self.cable_of(link));
        cables.unique().count()
    }

    /// The link's cable as the user knows it, from the lower switch to the upper.
    pub fn describe(&self, cluster: &Cluster, link: Link) -> Cable {
        let end = |id, address| CableEnd {
            node: self.name(cluster, id, address),
            port: None,
            address,
        };
        let (near, far) = (
            self.reverse(link).and_then(|back| back.ingress),
            link.ingress,
        );
        let from = end(link.from, near.or_else(|| self.other_end(far?)));
        let to = end(link.to, far.or_else(|| self.other_end(near?)));
        match self.way(link.from, link.to) {
            Way::Up => Cable { a: from, b: to },
            Way::Down => Cable { a: to, b: from },
        }
    }

    /// As configured, else as by LLDP or reverse DNS, else an address. An `interface` of the switch is
    /// preferred, since a pair of leaves that share their hosts are one switch here.
    pub fn name(&self, cluster: &Cluster, id: SwitchId, interface: Option<IpAddr>) -> String {
        let addresses = || interface.iter().chain(self.addresses(id)).copied();
        let configured = addresses().find_map(|address| cluster.configured_switch(address));
        let name = configured.or_else(|| self.lldp_name(cluster, id));
        let name = name.or_else(|| addresses().find_map(|address| cluster.dns_name(address)));
        name.map_or_else(|| interface.unwrap_or(id.0).to_string(), str::to_owned)
    }

    fn lldp_name<'a>(&self, cluster: &'a Cluster, id: SwitchId) -> Option<&'a str> {
        let host = *self.switches.get(&id)?.hosts.first()?;
        let cable = cluster.rail_cables(self.rail?, host).exactly_one().ok()?;
        (cable.source == CablingSource::Lldp).then(|| &*cluster.cabling()[cable.to.switch].name)
    }

    /// `None` if no switch has answered.
    pub fn cabling(&self, cluster: &Cluster) -> Option<Cabling> {
        let layout = &cluster[self.rail?].layout;
        let (mut cabling, source) = (Cabling::default(), CablingSource::Traces);
        let mut add = |&id| {
            (
                id,
                cabling.add_switch(cabling::Switch::named(self.name(cluster, id, None))),
            )
        };
        let indices: HashMap<_, _> = self.switches.keys().map(&mut add).collect();
        let end = |id, address| {
            let switch = *indices.get(&id)?;
            Some(SwitchPort {
                switch,
                port: None,
                address,
            })
        };
        let between_switches = self
            .links
            .iter()
            .filter(|&&link| self.cable_of(link) == link);
        cabling.cables.extend(between_switches.filter_map(|&link| {
            let near = self.reverse(link).and_then(|back| back.ingress);
            let mut ends = [end(link.from, near)?, end(link.to, link.ingress)?];
            if self.way(link.from, link.to) == Way::Down {
                ends.reverse();
            }
            Some(SwitchCable {
                ends,
                rate: None,
                source,
            })
        }));
        cabling
            .host_cables
            .extend(layout.hosts().filter_map(|host| {
                let to = end(self.leaves[self.leaf_index(host)?].switch?, None)?;
                Some(HostCable::of_run(
                    cluster,
                    host,
                    layout.ports(host).next()?,
                    to,
                    source,
                ))
            }));
        (!cabling.is_empty()).then_some(cabling)
    }

    pub fn addresses(&self, id: SwitchId) -> &[IpAddr] {
        self.switches
            .get(&id)
            .map_or(&[], |switch| &switch.addresses)
    }

    /// The other address of a cable's subnet, if all cables that were traced both ways are numbered alike.
    fn other_end(&self, address: IpAddr) -> Option<IpAddr> {
        let ends =
            (self.links.iter()).filter_map(|&link| link.ingress.zip(self.reverse(link)?.ingress));
        let mut distances = ends.map(|(near, far)| distance(Some(near), Some(far)));
        match distances.all_equal_value() {
            Ok(bits @ (0b01 | 0b11)) => Some(flipped(address, bits as u8)),
            _ => None,
        }
    }

    fn links_between(&self, from: SwitchId, to: SwitchId) -> impl Iterator<Item = Link> {
        let ingress = None;
        let later = self.links.range(Link { from, to, ingress }..).copied();
        later.take_while(move |link| (link.from, link.to) == (from, to))
    }

    fn link(&self, from: IpAddr, to: IpAddr) -> Option<Link> {
        let ingress = Some(to).filter(|to| self.interfaces.contains(to));
        let (from, to) = (self.switch(from)?, self.switch(to)?);
        (from != to).then_some(Link { from, to, ingress })
    }

    fn add_link(&mut self, from: IpAddr, to: IpAddr) {
        let Some(link) = self.link(from, to).filter(|&link| self.links.insert(link)) else {
            return;
        };
        for (own, other) in [(link.from, link.to), (link.to, link.from)] {
            let switch = self.switches.entry(own).or_default();
            switch.neighbours.insert(other);
        }
    }

    fn number_tiers(&mut self, hops: &Hops) {
        let at_ends = hops.beside_hosts.iter();
        let mut current = BTreeSet::from_iter(at_ends.filter_map(|&(_, at)| self.switch(at)));
        for tier in 1..=MAX_HOPS {
            for &id in &current {
                self.switches.entry(id).or_default().tier = Some(tier);
            }
            let next = current.iter().flat_map(|&id| self.neighbours(id));
            current = next.filter(|&id| self.tier(id).is_none()).collect();
        }
    }
}

/// Away from the hosts, or towards them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Up,
    Down,
}

impl Way {
    pub fn reversed(self) -> Self {
        match self {
            Self::Up => Self::Down,
            Self::Down => Self::Up,
        }
    }
}

fn switch_at(root: Node) -> Option<SwitchId> {
    match root {
        Node::Address(address) => Some(SwitchId(address)),
        Node::Host(_) => None,
    }
}

/// The smaller, the longer the prefix that two addresses share.
fn distance(one: Option<IpAddr>, other: Option<IpAddr>) -> u128 {
    let bits = |address| match address {
        Some(IpAddr::V4(v4)) => v4.to_bits().into(),
        Some(IpAddr::V6(v6)) => v6.to_bits(),
        None => 0,
    };
    bits(one) ^ bits(other)
}
