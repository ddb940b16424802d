//! From a job to the probe that its sender is told to run.

use std::time::Duration;

use super::clearance::Passage;
use super::job::{Job, Purpose};
use crate::cluster::{Cluster, Metric, Transport};
use crate::units::Bytes;
use crate::wire::probe::{Failure, Measurement, Method, Outcome, Probe, Route, Streams};

/// Each host is sent about this many packets in the opening, so that a loss of 1% can't hide.
const OPENING_PACKETS_PER_HOST: usize = 1200;
const ROUTINE_PACKETS: u16 = 32;
/// Enough to tell a loss of 1% from none, both ways round.
pub const THOROUGH_PACKETS: u16 = 2000;

const PATIENCE: Duration = Duration::from_millis(400);
/// For a host that didn't answer last time: all its peers will wait in turn.
const SHORT_PATIENCE: Duration = Duration::from_millis(120);
/// Outlasts TCP's first resend of a lost SYN.
const LONG_PATIENCE: Duration = Duration::from_millis(1200);

/// Sizes probes by what earlier ones have shown.
#[derive(Debug)]
pub struct Recipes {
    opening_packets: u16,
    habits: Vec<Habit>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Habit {
    /// The streams that it takes to fill the host's port.
    streams: Option<u8>,
    ignored_last_probe: bool,
}

impl Recipes {
    pub fn new(hosts: usize, opening_partners: usize) -> Self {
        let packets = OPENING_PACKETS_PER_HOST / opening_partners.max(2);
        Self {
            opening_packets: (packets as u16).max(ROUTINE_PACKETS),
            habits: vec![Habit::default(); hosts],
        }
    }

    pub fn packets(&self, purpose: Purpose) -> u16 {
        match purpose {
            Purpose::Opening => self.opening_packets,
            Purpose::Routine | Purpose::Thinned { .. } => ROUTINE_PACKETS,
            Purpose::Recheck | Purpose::Retest => THOROUGH_PACKETS,
        }
    }

    /// `None` if an RDMA device that it needs has gone.
    pub fn probe(
        &self,
        cluster: &Cluster,
        job: Job,
        passage: &Passage<'_>,
        limit: Option<Bytes>,
    ) -> Option<Probe> {
        let method = match (cluster[job.rail].layout.transport, job.metric) {
            (Transport::Tcp, Metric::Latency) => Method::Train {
                packets: self.packets(job.purpose),
                mtu: passage.mtu,
            },
            (Transport::Tcp, Metric::Bandwidth) => Method::Burst(self.streams(job)),
            (Transport::Rdma, Metric::Latency) => {
                Method::RdmaLatency(cluster.rdma(job.rail, job.pair)?)
            }
            (Transport::Rdma, Metric::Bandwidth) => {
                Method::RdmaBandwidth(cluster.rdma(job.rail, job.pair)?)
            }
        };
        Some(Probe {
            route: Route {
                source: passage.source.clone(),
                target: passage.target,
            },
            patience: self.patience(job),
            method,
            limit,
        })
    }

    pub fn learn(&mut self, job: Job, outcome: &Outcome) {
        let receiver = &mut self.habits[job.pair.to.index()];
        receiver.ignored_last_probe = matches!(outcome.result, Err(Failure::Blocked(_)));
        if let Ok(Measurement::Burst(burst)) = &outcome.result {
            // A limit on each flow may be at either end.
            if burst.flow_limit.is_some() {
                receiver.streams = receiver.streams.max(Some(burst.streams));
            }
            self.habits[job.pair.from.index()].streams = Some(burst.streams);
        }
    }

    fn streams(&self, job: Job) -> Streams {
        let [sender, receiver] = job
            .pair
            .hosts()
            .map(|host| self.habits[host.index()].streams);
        match sender {
            Some(streams) if job.purpose != Purpose::Retest => {
                Streams::Known(streams.max(receiver.unwrap_or(1)))
            }
            _ => Streams::Search,
        }
    }

    fn patience(&self, job: Job) -> Duration {
        if job.purpose == Purpose::Retest {
            LONG_PATIENCE
        } else if self.habits[job.pair.to.index()].ignored_last_probe {
            SHORT_PATIENCE
        } else {
            PATIENCE
        }
    }
}
