//! A probe in flight on the simulated network.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::route::{self, Flow};
use super::site::{self, Site};
use crate::model::{HostId, Pair};
use crate::units::{Bytes, Moment};
use crate::wire::probe::{Method, Probe, Protocol, Streams, TraceParams, TrainParams};

/// Linux's `ip_local_port_range`.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

#[derive(Clone, Copy, Debug)]
pub struct SimProbe {
    /// Of a burst, the first stream's.
    pub flow: Flow,
    pub payload: Payload,
    pub timeout: Duration,
    pub limit: Option<Bytes>,
    pub started: Moment,
    /// Decides the source ports of new flows.
    seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Payload {
    Train(TrainParams),
    Burst(Streams),
    RdmaLatency(Option<TrainParams>),
    RdmaBandwidth,
    Trace(TraceParams),
}

impl SimProbe {
    /// `None` if the probe is aimed at no simulated port.
    pub fn new(site: &Site, from: HostId, probe: &Probe, seed: u64, now: Moment) -> Option<Self> {
        let port = match &probe.method {
            Method::RdmaLatency(ends, ..) | Method::RdmaBandwidth(ends) => &ends.local.port,
            _ => &probe.route.source.port,
        };
        let (rail, to) = site::rail_of(port).zip(site.host_at(probe.route.target.ip()))?;
        let (payload, protocol) = match probe.method {
            Method::Train(params) => (Payload::Train(params), Protocol::Udp),
            Method::Burst(streams) => (Payload::Burst(streams), Protocol::Tcp),
            Method::RdmaLatency(_, params) => (Payload::RdmaLatency(params), Protocol::Udp),
            Method::RdmaBandwidth(_) => (Payload::RdmaBandwidth, Protocol::Udp),
            Method::Trace(params) => (Payload::Trace(params), params.protocol),
        };
        let repeated = probe.source_port.filter(|_| !payload.is_only_perftest());
        Some(Self {
            flow: Flow {
                rail,
                pair: Pair::new(from, to),
                protocol,
                source_port: repeated.unwrap_or_else(|| new_port(seed, 0)),
                target_port: probe.route.target.port(),
            },
            payload,
            timeout: probe.timeout,
            limit: probe.limit,
            started: now,
            seed,
        })
    }

    /// The same probe, as one of its streams sees it.
    pub fn stream(mut self, index: u8) -> Self {
        if index > 0 {
            self.flow.source_port = new_port(self.seed, index);
        }
        self
    }

    pub fn source_port(&self) -> Option<u16> {
        (!self.payload.is_only_perftest()).then_some(self.flow.source_port)
    }

    pub fn is_burst(&self) -> bool {
        matches!(self.payload, Payload::Burst(_) | Payload::RdmaBandwidth)
    }
}

impl Payload {
    /// The queue pairs decide perftest's source port, so the agent can't choose it or learn it.
    fn is_only_perftest(self) -> bool {
        matches!(self, Self::RdmaLatency(None) | Self::RdmaBandwidth)
    }
}

fn new_port(seed: u64, stream: u8) -> u16 {
    let offset = route::hash(seed, stream.into()) % EPHEMERAL_PORTS.len() as u64;
    EPHEMERAL_PORTS.start() + offset as u16
}
