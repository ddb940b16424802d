//! A probe in flight on the simulated network.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::route::{self, Flow};
use super::site::{self, Site};
use crate::model::{HostId, Pair};
use crate::units::{Bytes, Moment};
use crate::wire::probe::{
    Method, Probe, Protocol, RdmaTool, Streams, TraceParams, TrainParams, TransferTimes,
    WriteParams,
};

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
    pub rdma_tool: Option<RdmaTool>,
    /// The agent chooses the source port, and so knows it.
    has_source_port: bool,
    /// Decides the source ports of new flows.
    seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Payload {
    Train(TrainParams),
    Burst(Streams),
    RdmaLatency(Option<TrainParams>),
    RdmaBandwidth(WriteParams),
    Load(TransferTimes),
    Trace(TraceParams),
}

impl SimProbe {
    /// `None` if the probe is aimed at no simulated port.
    pub fn new(site: &Site, from: HostId, probe: &Probe, seed: u64, now: Moment) -> Option<Self> {
        let ends = match &probe.method {
            Method::RdmaLatency(ends, _) | Method::RdmaBandwidth(ends, _) => Some(ends),
            Method::Load(_, ends) => ends.as_ref(),
            _ => None,
        };
        let port = ends.map_or(&probe.route.source.port, |ends| &ends.local.port);
        let (rail, to) = site::rail_of(port).zip(site.host_at(probe.route.target.ip()))?;
        let (payload, protocol) = match probe.method {
            Method::Train(params) => (Payload::Train(params), Protocol::Udp),
            Method::Burst(streams) => (Payload::Burst(streams), Protocol::Tcp),
            Method::RdmaLatency(_, params) => (Payload::RdmaLatency(params), Protocol::Udp),
            Method::RdmaBandwidth(_, params) => (Payload::RdmaBandwidth(params), Protocol::Udp),
            Method::Load(times, _) => (Payload::Load(times), Protocol::Tcp),
            Method::Trace(params) => (Payload::Trace(params), params.protocol),
        };
        let has_source_port = match &probe.method {
            Method::RdmaLatency(_, train) => train.is_some(),
            Method::RdmaBandwidth(ends, _) => ends.repeats_flows(),
            _ => true,
        };
        let repeated = probe.source_port.filter(|_| has_source_port);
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
            rdma_tool: ends.map(|ends| ends.tool),
            has_source_port,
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
        self.has_source_port.then_some(self.flow.source_port)
    }

    pub fn is_burst(&self) -> bool {
        matches!(self.payload, Payload::Burst(_) | Payload::RdmaBandwidth(_))
    }
}

fn new_port(seed: u64, stream: u8) -> u16 {
    let offset = route::hash(seed, stream.into()) % EPHEMERAL_PORTS.len() as u64;
    EPHEMERAL_PORTS.start() + offset as u16
}
