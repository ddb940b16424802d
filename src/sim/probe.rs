//! A probe in flight on the simulated network.

use std::time::Duration;

use super::fault::{Effect, Fault};
use super::site::{self, Site};
use crate::model::{HostId, Pair};
use crate::units::{Bytes, Moment};
use crate::wire::probe::{Method, Probe, Streams, TrainParams};

#[derive(Clone, Copy, Debug)]
pub struct SimProbe {
    pub rail: usize,
    pub pair: Pair,
    pub payload: Payload,
    pub timeout: Duration,
    pub limit: Option<Bytes>,
    /// The remaining time of an outage on the path when the probe started.
    pub stall: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Payload {
    Train(TrainParams),
    Burst(Streams),
    RdmaLatency(Option<TrainParams>),
    RdmaBandwidth,
}

impl SimProbe {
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
                Method::Train(params) => Payload::Train(params),
                Method::Burst(streams) => Payload::Burst(streams),
                Method::RdmaLatency(_, params) => Payload::RdmaLatency(params),
                Method::RdmaBandwidth(_) => Payload::RdmaBandwidth,
                Method::Trace(_) => return None,
            },
            timeout: probe.timeout,
            limit: probe.limit,
            stall: Duration::ZERO,
        })
    }

    /// The same probe, delayed by the active outages on its path in either direction.
    pub fn stalled_by(self, site: &Site, faults: &[Fault], now: Moment) -> Self {
        let both_directions = [self.pair, self.pair.reversed()];
        let outages = faults.iter().filter(|fault| {
            fault.does == Effect::Outage
                && fault.is_on(self.rail)
                && both_directions
                    .iter()
                    .any(|&pair| fault.is_on_path(site, pair))
        });
        let seconds = outages
            .map(|fault| fault.seconds_left(now))
            .fold(0.0, f64::max);
        Self {
            stall: Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX),
            ..self
        }
    }

    pub fn is_burst(&self) -> bool {
        matches!(self.payload, Payload::Burst(_) | Payload::RdmaBandwidth)
    }
}
