//! Probes and their outcomes. Recordings store outcomes by field name: add, but never rename.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::facts::RdmaPort;
use crate::units::{BitsPerSec, Bytes, Nanos, Share};

/// The most TCP streams of one burst.
pub const MAX_STREAMS: u8 = 16;
/// A trace gives up after this many routers.
pub const MAX_HOPS: u8 = 12;
/// One queue pair may not fill a port, and on a RoCE bond it is tied to one member.
pub const QUEUE_PAIRS: u8 = 4;
/// The UDP port to which RoCE v2 sends.
pub const ROCE_PORT: u16 = 4791;
/// Long pings stop at the size of a jumbo frame, whatever the MTU.
pub const MAX_PING_SIZE: u16 = 9216;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProbeId(pub u64);

/// One of a host's addresses, and the port that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub port: String,
    pub address: IpAddr,
    /// Force traffic out of this port, because routing might choose another of the host's.
    pub pinned: bool,
}

/// The two ends of a probe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub source: Endpoint,
    pub target: SocketAddr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub route: Route,
    /// Repeats the flow from this port number, and so its path. With none, the agent opens a new flow.
    pub source_port: Option<u16>,
    /// How long to wait for the peer's first answer before the path counts as blocked. In a
    /// trace, how long to wait for each hop.
    pub timeout: Duration,
    /// The most traffic that a bandwidth probe may cause.
    pub limit: Option<Bytes>,
    pub method: Method,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Train(TrainParams),
    /// A short TCP transfer.
    Burst(Streams),
    /// The route only carries the agents' control channel, and may be on another port.
    /// Where the route is on the RDMA ports themselves, a train follows, for loss and the MTU.
    RdmaLatency(Rdma, Option<TrainParams>),
    RdmaBandwidth(Rdma, WriteParams),
    /// Many flows for a fixed time, over TCP unless RDMA's ends are given. The result is a burst's.
    Load(TransferTimes, Option<Rdma>),
    /// Asks the routers on a flow's path for their addresses.
    Trace(TraceParams),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceParams {
    pub protocol: Protocol,
    /// The sender's own leaf is known already, so its few ICMP answers a second are spared.
    pub skips_first_hop: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteParams {
    pub duration: Duration,
    /// One queue pair, which takes one path.
    pub is_one_flow: bool,
}

/// A transfer is measured only in its middle, when those of all other hosts run too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransferTimes {
    pub warm_up: Duration,
    pub measured: Duration,
    pub tail: Duration,
}

impl TransferTimes {
    pub fn total(self) -> Duration {
        self.warm_up + self.measured + self.tail
    }
}

/// What a train sends, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainParams {
    /// Small UDP packets, which are timed.
    pub pings: u16,
    /// The size to test the path with, unless the sender's own route has a smaller MTU.
    pub mtu: Option<u32>,
    /// Full-size UDP packets.
    pub long_pings: u16,
    /// Full-size TCP segments.
    pub segments: u16,
    /// The rate of the full-size packets, low enough that a healthy path drops none.
    pub pace: BitsPerSec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Streams {
    /// This many, and more only while a core is the limit.
    Known(u8),
    /// Start with one, and add more while the total grows.
    Search,
    /// One, and then the most whatever they gain, so that all parallel paths are used.
    Spread,
    /// Exactly one, which takes one path.
    One,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rdma {
    pub local: RdmaEnd,
    pub remote: RdmaEnd,
    pub tool: RdmaTool,
    pub traffic_class: Option<u8>,
    pub service_level: Option<u8>,
    /// With none, the sender chooses.
    pub partition: Option<PartitionKey>,
}

impl Rdma {
    /// Only the verbs helper can choose a flow label, and InfiniBand routes by address alone.
    pub fn repeats_flows(&self) -> bool {
        self.tool == RdmaTool::Verbs && self.local.device.roce
    }

    /// The same probe, from the receiver's side.
    pub fn reversed(self) -> Self {
        Self {
            local: self.remote,
            remote: self.local,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RdmaTool {
    /// fabtop's own helper.
    Verbs,
    Perftest,
}

/// An InfiniBand P_Key: the partition's number, and a top bit for full membership.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PartitionKey(u16);

impl PartitionKey {
    const FULL_MEMBER: u16 = 0x8000;

    /// In hexadecimal with `0x`, or in decimal. The number 0 is no partition.
    pub fn parse(text: &str) -> Option<Self> {
        let key = match text.to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => u16::from_str_radix(digits, 16),
            None => text.parse(),
        };
        key.ok()
            .filter(|key| key & !Self::FULL_MEMBER != 0)
            .map(Self)
    }

    pub fn as_full_member(self) -> Self {
        Self(self.0 | Self::FULL_MEMBER)
    }
}

/// `0x8001`
impl fmt::Display for PartitionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#06x}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RdmaEnd {
    /// The name of the port in the host's facts.
    pub port: String,
    pub device: RdmaPort,
    /// The address whose RoCE v2 GID to use.
    pub address: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub result: Result<Measurement, Failure>,
    /// The port number of the flow that was measured, or that failed. With the route and the
    /// protocol, it decides which of several parallel cables the packets take.
    pub source_port: Option<u16>,
    /// What the probe put on the network, both ways, headers included.
    pub traffic: Bytes,
    /// How long the probe kept the two hosts' ports loaded.
    pub load: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measurement {
    Train(Train),
    Burst(Burst),
    Path(Path),
}

/// The routers that one flow passes, on the way to the peer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Path {
    /// The address from which each router answered, the nearest first. `None` where one was silent
    /// or was not asked. Unless the flow `arrived`, the last hop is one that answered.
    pub hops: Vec<Option<IpAddr>>,
    /// The peer answered, right after the last hop.
    pub arrived: bool,
}

impl Path {
    /// The flow arrived, and every router answered.
    pub fn is_complete(&self) -> bool {
        self.arrived && self.hops.iter().all(Option::is_some)
    }

    /// The routers that answered right after one another.
    pub fn links(&self) -> impl Iterator<Item = (IpAddr, IpAddr)> {
        self.hops.windows(2).filter_map(|hops| hops[0].zip(hops[1]))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Train {
    /// Whole round trips, at least one.
    pub round_trips: Vec<Nanos>,
    /// Small pings on the way to the peer. RDMA can't count its own packets.
    pub delivery: Option<Delivery>,
    /// Full-size pings on the way to the peer.
    pub long_delivery: Option<Delivery>,
    /// Paced TCP segments, of which those that had to be retransmitted were lost.
    pub tcp_delivery: Option<Delivery>,
    /// The longest time in which the path lost everything, before it recovered.
    pub outage: Option<Outage>,
    /// The largest IP packet that reached the peer, if the full size did not.
    pub largest_packet: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub sent: u16,
    pub lost: u16,
}

impl Delivery {
    /// `None` if nothing was sent.
    pub fn loss(self) -> Option<Share> {
        let lost = self.lost.min(self.sent);
        (self.sent > 0).then(|| Share(f64::from(lost) / f64::from(self.sent)))
    }

    /// Enough packets were lost that the rest of the train need not be sent.
    pub fn is_conclusive(self) -> bool {
        self.lost >= 20
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// From the first lost packet to the last. The whole outage may be longer.
    pub length: Nanos,
    /// From the recovery to the end of the probe.
    pub age: Nanos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Burst {
    /// Goodput, with the ramp-up left out.
    pub rate: BitsPerSec,
    /// The fewest streams that reached `rate`.
    pub streams: u8,
    /// A core or the number of streams was the limit, so the network can carry at least `rate`.
    pub cpu_bound: bool,
    /// What one stream reached, where the path held it well under `rate` with CPU to spare.
    pub flow_limit: Option<BitsPerSec>,
    /// The share of TCP segments that were retransmitted. At full speed a healthy shaper or shallow
    /// buffer drops some too.
    pub retransmitted: Option<Share>,
    /// What the flow from the outcome's source port reached, if that says anything of its path.
    pub flow: Option<FlowRate>,
}

/// The rate of one stream of a burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FlowRate {
    /// It was the only stream of a transfer.
    Alone(BitsPerSec),
    /// The same, but a core was the limit.
    AtLeast(BitsPerSec),
    /// It ran beside others, and reached under half of their median.
    Lagging(BitsPerSec),
}

impl FlowRate {
    pub fn rate(self) -> BitsPerSec {
        let (Self::Alone(rate) | Self::AtLeast(rate) | Self::Lagging(rate)) = self;
        rate
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// Nothing came back, or the peer's port was refused.
    Blocked(Protocol),
    /// The sender has no route to the peer.
    NoRoute,
    /// The probe's traffic limit was too low for a reliable figure.
    OverLimit,
    /// Anything else: cause and remedy, with no host name, address or port number.
    Error(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Udp,
    Tcp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Udp => "UDP",
            Self::Tcp => "TCP",
        })
    }
}
