//! Probes and their outcomes. Recordings store outcomes by field name: add fields, never rename them.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::facts::RdmaPort;
use crate::units::{BitsPerSec, Bytes, Nanos};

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

/// The way from one agent to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub source: Endpoint,
    pub target: SocketAddr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub route: Route,
    /// How long to wait for the peer's first answer before the path counts as blocked.
    pub patience: Duration,
    /// The most traffic that a bandwidth probe may cause.
    pub limit: Option<Bytes>,
    pub method: Method,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    /// Small UDP packets; then, if `mtu` is given, an IP packet of that size.
    Train {
        packets: u16,
        mtu: Option<u32>,
    },
    /// A short TCP transfer.
    Burst(Streams),
    /// perftest. The route only carries the two agents' arrangements, and may be on another port.
    RdmaLatency(Rdma),
    RdmaBandwidth(Rdma),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Streams {
    /// This many, and more only while a core is the limit.
    Known(u8),
    /// Start with one, and add more while the total grows.
    Search,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rdma {
    pub local: RdmaEnd,
    pub remote: RdmaEnd,
    pub traffic_class: Option<u8>,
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
    /// What the probe put on the network, both ways, headers included.
    pub traffic: Bytes,
    /// How long it kept the two hosts' ports loaded.
    pub load: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measurement {
    Train(Train),
    Burst(Burst),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Train {
    /// Whole round trips, at least one.
    pub round_trips: Vec<Nanos>,
    /// Packets on the way to the peer. RDMA can't count them.
    pub delivery: Option<Delivery>,
    /// The largest IP packet that reached the peer, if the full size did not.
    pub largest_packet: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub sent: u16,
    pub lost: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Burst {
    /// Goodput, with the ramp-up left out.
    pub rate: BitsPerSec,
    /// The fewest streams that reached it.
    pub streams: u8,
    /// A core was the limit, so the network can carry at least `rate`.
    pub cpu_bound: bool,
    /// What one stream reached, where the path held it well under `rate` with CPU to spare.
    pub flow_limit: Option<BitsPerSec>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// Nothing came back, or the peer's port was refused.
    Blocked(Protocol),
    /// The sender has no route to the peer.
    NoRoute,
    /// The probe's limit on traffic was too low for a sound figure.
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
