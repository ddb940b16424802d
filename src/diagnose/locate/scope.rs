//! The places where a fault can sit, each with the pairs that it would affect.

use std::sync::Arc;

use crate::model::{HostId, Matrix, Pair, Side};
use crate::units::BitsPerSec;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Pair(Pair),
    Host(HostId, Side),
    /// The paths between a group and the rest.
    Group(Arc<Group>, Side),
    /// The paths between all of three or more groups: each host's group, by host.
    Between(Arc<[Option<u32>]>),
    /// All pairs of a class.
    Everywhere(Option<BitsPerSec>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// Sorted.
    pub members: Vec<HostId>,
    pub origin: GroupOrigin,
    /// The rest is one group too, so the fault may as well be its.
    pub is_one_of_two: bool,
}

/// How it is known that a group's hosts share their uplinks.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum GroupOrigin {
    Rack(String),
    /// From their subnet, from traces, or from the cabling.
    Leaf,
    Readings,
}

impl Group {
    pub fn rack(&self) -> Option<&str> {
        match &self.origin {
            GroupOrigin::Rack(rack) => Some(rack),
            GroupOrigin::Leaf | GroupOrigin::Readings => None,
        }
    }

    pub fn contains(&self, host: HostId) -> bool {
        self.members.binary_search(&host).is_ok()
    }
}

impl Scope {
    pub fn covers(&self, pair: Pair, class: Option<BitsPerSec>) -> bool {
        match self {
            Self::Pair(own) => *own == pair,
            Self::Host(host, side) => side.split(pair).0 == *host,
            Self::Group(group, side) => {
                let (own, peer) = side.split(pair);
                group.contains(own) && !group.contains(peer)
            }
            Self::Between(groups) => {
                let [from, to] = pair.hosts().map(|host| groups[host.index()]);
                from.zip(to).is_some_and(|(from, to)| from != to)
            }
            Self::Everywhere(own) => *own == class,
        }
    }

    /// Whether the scope covers the pair in either direction. Not for a whole class.
    pub fn touches(&self, pair: Pair) -> bool {
        self.covers(pair, None) || self.covers(pair.reversed(), None)
    }

    /// Whether this is the same scope as `other`, or has the same groups and more.
    pub fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Between(own), Self::Between(theirs)) => {
                let mut hosts = own.iter().zip(theirs.iter());
                hosts.all(|(own, theirs)| theirs.is_none() || own == theirs)
            }
            _ => self == other,
        }
    }

    /// Whether this is a group that was inferred from the readings.
    pub fn is_inferred(&self) -> bool {
        matches!(self, Self::Group(group, _) if group.origin == GroupOrigin::Readings)
    }

    /// The same place, in the other direction.
    pub fn reversed(&self) -> Self {
        let other = |side: &Side| match side {
            Side::Sending => Side::Receiving,
            Side::Receiving => Side::Sending,
        };
        match self {
            Self::Pair(pair) => Self::Pair(pair.reversed()),
            Self::Host(host, side) => Self::Host(*host, other(side)),
            Self::Group(group, side) => Self::Group(group.clone(), other(side)),
            Self::Between(_) | Self::Everywhere(_) => self.clone(),
        }
    }

    /// The probed pairs that the scope may cover. Of a wide scope, those of a sample of its hosts.
    pub fn tried_pairs(&self, matrix: &Matrix, hosts: usize) -> Vec<Pair> {
        const SAMPLED_HOSTS: usize = 64;
        let (owners, side): (Vec<HostId>, _) = match self {
            Self::Pair(pair) => return vec![*pair],
            Self::Host(host, side) => (vec![*host], *side),
            Self::Group(group, side) => (group.members.clone(), *side),
            Self::Between(_) | Self::Everywhere(_) => (HostId::all(hosts).collect(), Side::Sending),
        };
        let sample = owners
            .iter()
            .step_by(owners.len().div_ceil(SAMPLED_HOSTS).max(1));
        // Pairs are probed both ways, so a host's row also tells who has sent to it.
        let pairs = |&own: &HostId| {
            let peers = matrix.row(own).receivers().iter();
            peers.map(move |&peer| side.pair(own, peer))
        };
        sample.flat_map(pairs).collect()
    }
}
