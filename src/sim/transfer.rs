//! What the simulated network must know of a probe. Thousands are under way, so it is small.

use std::time::Duration;

use super::site;
use crate::cluster::Pair;
use crate::inventory::HostId;
use crate::units::Bytes;
use crate::wire::probe::{Method, Probe, Streams};

#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub rail: usize,
    pub pair: Pair,
    pub payload: Payload,
    pub patience: Duration,
    pub limit: Option<Bytes>,
}

#[derive(Clone, Copy, Debug)]
pub enum Payload {
    Train { packets: u16 },
    Burst(Streams),
    RdmaLatency,
    RdmaBandwidth,
}

impl Transfer {
    /// `None` if the probe is aimed at no simulated port.
    pub fn new(from: HostId, probe: &Probe) -> Option<Self> {
        let port = match &probe.method {
            Method::RdmaLatency(ends, ..) | Method::RdmaBandwidth(ends) => &ends.local.port,
            _ => &probe.route.source.port,
        };
        let (rail, to) = site::rail_of(port).zip(site::host_at(probe.route.target.ip()))?;
        Some(Self {
            rail,
            pair: Pair::new(from, to),
            payload: match probe.method {
                Method::Train { packets, .. } => Payload::Train { packets },
                Method::Burst(streams) => Payload::Burst(streams),
                Method::RdmaLatency(_) => Payload::RdmaLatency,
                Method::RdmaBandwidth(_) => Payload::RdmaBandwidth,
            },
            patience: probe.patience,
            limit: probe.limit,
        })
    }

    pub fn is_burst(&self) -> bool {
        matches!(self.payload, Payload::Burst(_) | Payload::RdmaBandwidth)
    }
}
