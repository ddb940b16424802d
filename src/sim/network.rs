//! The simulated network: a probe's result, given faults, shared uplinks and noise.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;

use super::fault::Effect;
use super::probe::{Payload, SimProbe};
use super::site::Site;
use crate::model::HostId;
use crate::units::{BitsPerSec, Bytes, Nanos, Share};
use crate::wire::ports::Traffic;
use crate::wire::probe::{
    Burst, Delivery, Failure, MAX_STREAMS, Measurement, Outage, Outcome, Protocol, Streams, Train,
    TrainParams,
};

const GOODPUT: f64 = 0.941;
const BURST: Duration = Duration::from_millis(45);
/// perftest spends most of a run on starting up, and sends for a tenth of a second.
const PERFTEST_BANDWIDTH: Duration = Duration::from_millis(1320);
const PERFTEST_LATENCY: Duration = Duration::from_millis(440);
const PERFTEST_SENDING: Duration = Duration::from_millis(100);
/// Even a healthy network drops a packet now and then.
const STRAY_LOSS: f64 = 2e-6;
const FULL_SIZE: Bytes = Bytes(1500);

/// Each kind of packet suffers the loss of the kinds before it, and more.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Packet {
    Small,
    Long,
    PacedTcp,
    FullSpeedTcp,
}

#[derive(Debug)]
pub struct SimNetwork {
    rng: Rng,
    /// The running bursts on each uplink: by rail, rack, and whether they leave the rack.
    flows: HashMap<(usize, usize, bool), u32>,
    /// By host.
    sent: Vec<Bytes>,
    /// By host: whether it has taken part in a burst since the last `take_loaded`.
    loaded: Vec<bool>,
    /// The probes' traffic, by host and then by rail.
    port_traffic: Vec<Traffic>,
    rails: usize,
}

/// A probe, and the faults on its path in each direction.
pub struct SimPath<'a> {
    pub site: &'a Site,
    pub probe: SimProbe,
    pub forward: Vec<Effect>,
    pub backward: Vec<Effect>,
}

impl SimPath<'_> {
    fn uplinks(&self) -> impl Iterator<Item = (usize, usize, bool)> {
        let SimProbe { rail, pair, .. } = self.probe;
        let [from, to] = pair.hosts().map(|host| self.site.rack(host));
        [(rail, from, true), (rail, to, false)]
            .into_iter()
            .filter(move |_| from != to)
    }

    fn is_blocked(&self) -> bool {
        let blocks = |effect: &Effect| effect.blocks_all_traffic();
        self.probe.stall > self.probe.timeout
            || self.forward.contains(&Effect::Firewall)
            || self.forward.iter().chain(&self.backward).any(blocks)
    }

    fn loss(&self, packet: Packet) -> f64 {
        let share = |effect: &Effect| match *effect {
            Effect::Loses(share) => share,
            Effect::LosesLongFrames(share) if packet >= Packet::Long => share,
            Effect::LosesTcp(share) if packet >= Packet::PacedTcp => share,
            Effect::DropsAtFullSpeed(share) if packet == Packet::FullSpeedTcp => share,
            _ => 0.0,
        };
        self.forward.iter().map(share).sum()
    }

    fn delay(&self) -> Nanos {
        let both = self.forward.iter().chain(&self.backward);
        both.map(|effect| {
            Nanos(if let Effect::DelaysMicros(micros) = effect {
                micros * 500
            } else {
                0
            })
        })
        .sum()
    }

    fn largest_packet(&self) -> Option<u16> {
        let size = |effect: &Effect| {
            if let Effect::DropsPacketsOver(size) = effect {
                Some(*size)
            } else {
                None
            }
        };
        self.forward.iter().filter_map(size).min()
    }

    pub fn duration(&self) -> Duration {
        if self.is_blocked() {
            return self.probe.timeout;
        }
        let busy = match self.probe.payload {
            Payload::Train(params) => self.train_duration(params),
            Payload::Burst(Streams::Search | Streams::Spread) => BURST * 2,
            Payload::Burst(Streams::Known(_) | Streams::One) => BURST,
            Payload::RdmaLatency(Some(params)) => PERFTEST_LATENCY + self.train_duration(params),
            Payload::RdmaLatency(None) => PERFTEST_LATENCY,
            Payload::RdmaBandwidth => PERFTEST_BANDWIDTH,
        };
        self.probe.stall + busy
    }

    fn train_duration(&self, params: TrainParams) -> Duration {
        let paced = params.pace.time_for(FULL_SIZE) * (params.long_pings + params.segments).into();
        Duration::from_micros(40) * params.pings.into() + Duration::from(self.delay()) * 8 + paced
    }
}

impl SimNetwork {
    pub fn new(site: &Site, rng: Rng) -> Self {
        Self {
            rng,
            flows: HashMap::new(),
            sent: vec![Bytes(0); site.hosts],
            loaded: vec![false; site.hosts],
            port_traffic: vec![Traffic::default(); site.hosts * site.rails],
            rails: site.rails,
        }
    }

    /// The probes' traffic through each of the host's ports.
    pub fn port_traffic(&self, host: HostId) -> &[Traffic] {
        &self.port_traffic[host.index() * self.rails..][..self.rails]
    }

    pub fn take_loaded(&mut self, host: HostId) -> bool {
        std::mem::take(&mut self.loaded[host.index()])
    }

    /// Returns the most bursts that share an uplink with the probe, itself included.
    pub fn begin(&mut self, path: &SimPath<'_>) -> u32 {
        let uplinks = path.uplinks().filter(|_| path.probe.is_burst());
        let counts = uplinks.map(|uplink| {
            *self
                .flows
                .entry(uplink)
                .and_modify(|flows| *flows += 1)
                .or_insert(1)
        });
        counts.max().unwrap_or(1)
    }

    pub fn end(&mut self, path: &SimPath<'_>, sharing: u32) -> Outcome {
        let outcome = self.measure(path, sharing);
        let [from, to] = path.probe.pair.hosts().map(HostId::index);
        self.port_traffic[from * self.rails + path.probe.rail].sent += outcome.traffic;
        self.port_traffic[to * self.rails + path.probe.rail].received += outcome.traffic;
        for end in [from, to] {
            self.loaded[end] |= path.probe.is_burst();
        }
        outcome
    }

    fn measure(&mut self, path: &SimPath<'_>, mut sharing: u32) -> Outcome {
        for uplink in path.uplinks().filter(|_| path.probe.is_burst()) {
            let flows = self.flows.entry(uplink).or_insert(1);
            sharing = sharing.max(*flows);
            *flows -= 1;
        }
        let load = match path.probe.payload {
            Payload::RdmaBandwidth => PERFTEST_SENDING,
            _ => path.duration().saturating_sub(path.probe.stall),
        };
        let failure = |failure| Outcome {
            result: Err(failure),
            traffic: Bytes(500),
            load: Duration::ZERO,
            source_port: None,
        };
        match path.probe.payload {
            Payload::Train(_) if path.is_blocked() => failure(Failure::Blocked(Protocol::Udp)),
            _ if path.is_blocked() => failure(Failure::Blocked(Protocol::Tcp)),
            Payload::Train(params) => {
                let round_trips = self.round_trips(path, params.pings, true);
                self.train(path, round_trips, Some(params))
            }
            Payload::RdmaLatency(params) => {
                let round_trips = self.round_trips(path, 100, false);
                self.train(path, round_trips, params)
            }
            _ if path.largest_packet().is_some() => {
                failure(Failure::Error("no data gets through".to_owned()))
            }
            Payload::Burst(_) | Payload::RdmaBandwidth => {
                let burst = self.burst(path, sharing);
                let traffic = burst.rate.over(load);
                self.sent[path.probe.pair.from.index()] += traffic;
                match path.probe.limit.filter(|&limit| limit < traffic) {
                    Some(limit) => Outcome {
                        result: Err(Failure::OverLimit),
                        traffic: limit,
                        load,
                        source_port: None,
                    },
                    None => Outcome {
                        result: Ok(Measurement::Burst(burst)),
                        traffic,
                        load,
                        source_port: None,
                    },
                }
            }
        }
    }

    fn round_trips(&mut self, path: &SimPath<'_>, packets: u16, is_udp: bool) -> Vec<Nanos> {
        let hops = path.uplinks().count() as f64;
        let base = if is_udp {
            18_000.0 + 2500.0 * hops
        } else {
            2800.0 + 400.0 * hops
        };
        let glitch = if self.is_glitch(path) {
            30.0 * self.rng.f64()
        } else {
            0.0
        };
        let median = base * (self.noise(0.05) + glitch) + path.delay().0 as f64;
        let tail = |rng: &mut Rng| base * 0.12 * (-(1.0 - rng.f64()).ln() - 0.7);
        (0..packets.min(100))
            .map(|_| Nanos((median + tail(&mut self.rng)) as u64))
            .collect()
    }

    /// With no `params`, only perftest's round trips are measured.
    fn train(
        &mut self,
        path: &SimPath<'_>,
        round_trips: Vec<Nanos>,
        params: Option<TrainParams>,
    ) -> Outcome {
        let mut train = Train {
            round_trips,
            ..Train::default()
        };
        if let Some(params) = params {
            let continues = |part: Option<Delivery>| part.is_some_and(|part| !part.is_conclusive());
            train.delivery = self.deliver(path, Packet::Small, params.pings);
            train.largest_packet = path.largest_packet();
            if continues(train.delivery) && train.largest_packet.is_none() {
                train.long_delivery = self.deliver(path, Packet::Long, params.long_pings);
            }
            if continues(train.long_delivery) {
                train.tcp_delivery = self.deliver(path, Packet::PacedTcp, params.segments);
            }
            // The agent retries with backoff, and so measures only most of a stall.
            train.outage = (!path.probe.stall.is_zero()).then(|| Outage {
                length: path.probe.stall.mul_f64(0.8 + 0.2 * self.rng.f64()).into(),
                age: path.train_duration(params).into(),
            });
        }
        let sent = |part: Option<Delivery>| part.map_or(0, |part| u64::from(part.sent));
        let long = 1 + sent(train.long_delivery) + sent(train.tcp_delivery);
        Outcome {
            traffic: Bytes(sent(train.delivery) * 120 + long * FULL_SIZE.0),
            result: Ok(Measurement::Train(train)),
            load: Duration::ZERO,
            source_port: None,
        }
    }

    fn deliver(&mut self, path: &SimPath<'_>, packet: Packet, sent: u16) -> Option<Delivery> {
        let loss = path.loss(packet) + STRAY_LOSS;
        let lost = (0..sent).filter(|_| self.rng.f64() < loss).count() as u16;
        (sent > 0).then_some(Delivery { sent, lost })
    }

    fn burst(&mut self, path: &SimPath<'_>, sharing: u32) -> Burst {
        let site = path.site;
        let shares = path.forward.iter().map(|effect| {
            if let Effect::SlowsTo(share) | Effect::TrainsTo(share) = effect {
                *share
            } else {
                1.0
            }
        });
        let mut mbps = site.port_mbps as f64 * shares.fold(1.0, f64::min);
        if site
            .bucket_megabytes
            .is_some_and(|bucket| self.sent[path.probe.pair.from.index()].0 > bucket * 1_000_000)
        {
            mbps /= 3.0;
        }
        if let Some(uplink) = site.uplink_mbps.filter(|_| path.uplinks().next().is_some()) {
            mbps = mbps.min(uplink as f64 / f64::from(sharing));
        }
        // TCP's rate is low and erratic with loss or a long round trip.
        if path.loss(Packet::Long) > 0.0 || path.delay() > Nanos(0) {
            mbps *= 0.2 + 0.8 * self.rng.f64();
        }
        mbps *= GOODPUT * self.noise(0.015);
        if self.is_glitch(path) || path.forward.contains(&Effect::Outage) {
            mbps *= 0.4 + 0.5 * self.rng.f64();
        }
        let cpu = site
            .cpu_mbps
            .map(|cpu| cpu as f64 * self.noise(0.2))
            .filter(|&cpu| cpu < mbps);
        let rate = BitsPerSec((cpu.unwrap_or(mbps) * 1e6) as u64);
        let flow_limit = site
            .flow_mbps
            .map(BitsPerSec::from_mbps)
            .filter(|&limit| limit < rate);
        let is_tcp = matches!(path.probe.payload, Payload::Burst(_));
        let most_streams = flow_limit.map(|limit| limit * f64::from(MAX_STREAMS));
        let stream_limited = most_streams.filter(|&most| is_tcp && most < rate);
        // Only a search sees that the rate was still growing.
        let is_search = matches!(path.probe.payload, Payload::Burst(Streams::Search));
        let streams = flow_limit.map_or(1, |limit| rate.0.div_ceil(limit.0));
        Burst {
            rate: stream_limited.unwrap_or(rate),
            streams: streams.min(MAX_STREAMS.into()) as u8,
            cpu_bound: cpu.is_some() || (stream_limited.is_some() && is_search),
            flow_limit,
            retransmitted: is_tcp.then(|| Share(path.loss(Packet::FullSpeedTcp))),
            flow: None,
        }
    }

    fn is_glitch(&mut self, path: &SimPath<'_>) -> bool {
        self.rng.f64() < path.site.glitches
    }

    /// A factor around 1, bell-shaped, with this standard deviation.
    fn noise(&mut self, deviation: f64) -> f64 {
        let bell = self.rng.f64() + self.rng.f64() + self.rng.f64() - 1.5;
        1.0 + 2.0 * deviation * bell
    }
}
