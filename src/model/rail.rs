//! A rail: one port of each host, and what was measured between them.

use std::fmt;
use std::time::Duration;

use ipnet::IpNet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cabling::{HostLeaf, Reach};
use super::matrix::{Matrix, Pair};
use super::worst_rate::WorstRate;
use super::{CableCount, HostId};
use crate::units::{BitsPerSec, Nanos, Share};
use crate::wire::probe::Endpoint;

/// An id lasts for the run: a rail may be added or go down, and is never dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RailId(pub u16);

impl RailId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Debug)]
pub struct Rail {
    pub layout: Layout,
    pub matrix: Matrix,
    pub typical: Typical,
    /// `None` unless traces have shown cables between switches.
    pub cables: Option<CableCount>,
    /// By host, from the cluster's cabling. Empty if none is known.
    pub(super) leaves: Vec<Option<HostLeaf>>,
    /// By host and side.
    pub(super) worst_rates: Vec<[WorstRate; 2]>,
    /// Some path drops, or once dropped, full-size packets.
    pub(super) has_seen_black_hole: bool,
}

impl Rail {
    pub(super) fn new(layout: Layout) -> Self {
        Self {
            layout,
            matrix: Matrix::default(),
            typical: Typical::default(),
            cables: None,
            leaves: Vec::new(),
            worst_rates: Vec::new(),
            has_seen_black_hole: false,
        }
    }

    pub fn leaf(&self, host: HostId) -> Option<HostLeaf> {
        *self.leaves.get(host.index())?
    }

    pub fn reach(&self, pair: Pair) -> Option<Reach> {
        Some(self.leaf(pair.from)?.reach(self.leaf(pair.to)?))
    }

    /// The pair's latest train found that full-size packets don't pass.
    pub fn has_mtu_black_hole(&self, pair: Pair) -> bool {
        let largest_packet = || self.matrix.get(pair)?.latency.measured()?.largest_packet();
        self.has_seen_black_hole && largest_packet().is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// The shared subnet or, where there is none, the port's name.
    pub network: String,
    /// What most hosts call their port.
    pub port_name: String,
    pub transport: Transport,
    /// Its bursts are RoCE through the verbs helper, which can repeat a flow.
    pub has_roce_flows: bool,
    /// Why this rail and this transport were chosen.
    pub reason: String,
    /// Why no probe can run on it, although the hardware is there.
    pub unprobed: Option<String>,
    pub wiring: Wiring,
    /// By host.
    pub members: Vec<Member>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Transport {
    /// TCP for bandwidth, UDP for latency.
    #[default]
    Tcp,
    Rdma,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wiring {
    /// Every member can reach every other.
    #[default]
    Switched,
    /// Host to host, with a subnet for each cable.
    Direct,
}

/// A host's part in a rail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    /// None where the host isn't on the rail; several only with direct wiring.
    pub attachments: Vec<Attachment>,
    /// Why the host can't be probed over the rail's transport.
    pub unfit: Option<String>,
    /// None also for a host that has yet to tell its ports.
    pub lack: Option<MissingPart>,
}

/// What a host lacks of a rail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MissingPart {
    Port,
    /// This port was there earlier in the run.
    PortGone(String),
    /// This port has no address of its own.
    Address(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The port under test.
    pub port: String,
    pub subnet: Option<IpNet>,
    /// Where the agent listens: on that port or, if it has no address, on the way to the head.
    pub endpoint: Endpoint,
}

impl Layout {
    pub fn attachments(&self, host: HostId) -> &[Attachment] {
        let member = self.members.get(host.index());
        member.map_or(&[], |member| &member.attachments)
    }

    pub fn lack(&self, host: HostId) -> Option<&MissingPart> {
        self.members.get(host.index())?.lack.as_ref()
    }

    /// The names of the host's ports on the rail, also of one that probes can't use.
    pub fn ports(&self, host: HostId) -> impl Iterator<Item = &str> + Clone {
        let attachments = self.attachments(host);
        let unusable = match self.lack(host) {
            Some(MissingPart::PortGone(port) | MissingPart::Address(port))
                if attachments.is_empty() =>
            {
                Some(port)
            }
            _ => None,
        };
        let attached = attachments.iter().map(|attachment| &attachment.port);
        attached.chain(unusable).map(String::as_str)
    }

    /// The hosts that have a port on the rail which probes can use.
    pub fn hosts(&self) -> impl Iterator<Item = HostId> + Clone {
        HostId::all(self.members.len()).filter(|&host| !self.attachments(host).is_empty())
    }

    /// Its hosts are in several subnets, with routers between them.
    pub fn is_routed(&self) -> bool {
        let mut subnets = self
            .hosts()
            .filter_map(|host| self.attachments(host)[0].subnet);
        self.wiring == Wiring::Switched && !subnets.all_equal()
    }

    /// On a routed rail, the hosts of one subnet share a leaf.
    pub fn hosts_by_subnet(&self) -> impl Iterator<Item = Vec<HostId>> {
        let subnets = self
            .hosts()
            .filter_map(|host| Some((self.attachments(host)[0].subnet?, host)));
        subnets.into_group_map().into_values()
    }

    /// The sender's and the receiver's port, if the rail joins the two.
    pub fn ends(&self, pair: Pair) -> Option<(&Attachment, &Attachment)> {
        let [near, far] = pair.hosts().map(|host| self.attachments(host));
        match self.wiring {
            Wiring::Switched => near.first().zip(far.first()),
            Wiring::Direct => (near.iter())
                .find_map(|near| Some((near, far.iter().find(|far| far.subnet == near.subnet)?))),
        }
    }
}

/// `fab0 10.2.0.0/16`
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.port_name == self.network {
            f.write_str(&self.network)
        } else {
            write!(f, "{} {}", self.port_name, self.network)
        }
    }
}

/// What healthy pairs read. It moves only when the network does, so colours can be anchored to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Typical {
    pub round_trip: Option<Nanos>,
    pub round_trip_by_reach: RoundTripByReach,
    /// The commonest line rate first.
    pub rates: Vec<TypicalRate>,
    /// What the scatter of the rates allows a host.
    pub tolerance: Option<Share>,
    /// How long the plan takes to come back to a pair. A figure much older than this is stale.
    pub latency_period: Duration,
    pub bandwidth_period: Duration,
}

/// The round trips of pairs with the same number of hops, where those are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoundTripByReach(pub [Option<Nanos>; 3]);

impl RoundTripByReach {
    pub fn of(&self, rail: &Rail, pair: Pair) -> Option<Nanos> {
        self.0[rail.reach(pair)? as usize]
    }
}

impl Typical {
    pub fn rate(&self, line_rate: Option<BitsPerSec>) -> Option<&TypicalRate> {
        self.rates.iter().find(|known| known.line_rate == line_rate)
    }

    pub fn commonest_rate(&self) -> Option<BitsPerSec> {
        self.rates.first().map(|typical| typical.rate)
    }
}

/// What healthy pairs of one line rate reach. Recordings of format 1 store the first two fields as
/// an array, so their order is fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TypicalRate {
    /// Of a pair's slower end.
    pub line_rate: Option<BitsPerSec>,
    pub rate: BitsPerSec,
    /// The highest that `rate` has been in this run.
    pub peak: BitsPerSec,
    /// The CPU is the limit on most hosts, so the rate says little of the network.
    pub cpu_bound: bool,
    /// What such pairs reach on comparable rails.
    pub other_rails: Option<BitsPerSec>,
    /// What the hosts' physical NICs can carry, unless the user configured a rate.
    pub nic_capacity: Option<BitsPerSec>,
}

impl TypicalRate {
    pub fn new(line_rate: Option<BitsPerSec>, rate: BitsPerSec) -> Self {
        Self {
            line_rate,
            rate,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rates_of_format_1_are_read() {
        let typical: Typical = serde_json::from_str(r#"{"rates":[[1000,940]]}"#).unwrap();
        let expected = TypicalRate::new(Some(BitsPerSec(1000)), BitsPerSec(940));
        assert_eq!(typical.rates, [expected]);
    }
}
