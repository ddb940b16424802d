//! The simulated network: a probe's result, given faults, shared uplinks and noise.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;

use super::fault::Effect;
use super::path::{Packet, SimPath};
use super::probe::Payload;
use super::route::Flow;
use super::site::Site;
use super::streams::{Limits, Loads, StreamPaths};
use crate::model::HostId;
use crate::units::{BitsPerSec, Bytes, Nanos, Share};
use crate::wire::ports::Traffic;
use crate::wire::probe::{
    Burst, Delivery, Failure, FlowRate, MAX_STREAMS, Measurement, Outage, Outcome, Protocol,
    RdmaTool, Streams, Train, TrainParams, TransferTimes, WriteParams,
};

const GOODPUT: f64 = 0.941;
const BURST: Duration = Duration::from_millis(45);
/// perftest spends most of a run on starting up, and sends for at least a tenth of a second.
const PERFTEST_SETUP: Duration = Duration::from_millis(1220);
const PERFTEST_LATENCY: Duration = Duration::from_millis(440);
const PERFTEST_SENDING: Duration = Duration::from_millis(100);
/// What the verbs helper's probes take beside their traffic, rounded up from the `rdma` benchmark.
const VERBS_SETUP: Duration = Duration::from_millis(60);
const VERBS_READS: Duration = Duration::from_millis(4);
/// Even a healthy network drops a packet now and then.
const STRAY_LOSS: f64 = 2e-6;
const FULL_SIZE: Bytes = Bytes(1500);

#[derive(Debug)]
pub struct SimNetwork {
    rng: Rng,
    /// The running bursts on each uplink: by rail, rack, and whether they leave the rack.
    flows: HashMap<(usize, usize, bool), u32>,
    /// The running bursts on a fabric's cables, by rail.
    cable_loads: Vec<Loads>,
    /// By host, and by whether it sends: its running bursts, and the most since it last had none.
    host_bursts: Vec<[(u32, u32); 2]>,
    /// By host.
    sent: Vec<Bytes>,
    /// By host: whether it has taken part in a burst since the last `take_loaded`.
    loaded: Vec<bool>,
    /// The probes' traffic, by host and then by rail.
    port_traffic: Vec<Traffic>,
    rails: usize,
}

/// What a burst has met on the network, and put on it, since it began.
#[derive(Debug, Default)]
pub struct Sharing {
    /// On a flat site: the most bursts that share an uplink, this one included.
    bursts: u32,
    own: Loads,
    others: Loads,
}

impl SimNetwork {
    pub fn new(site: &Site, rng: Rng) -> Self {
        Self {
            rng,
            flows: HashMap::new(),
            cable_loads: vec![Loads::new(); site.rails],
            host_bursts: vec![[(0, 0); 2]; site.hosts],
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

    /// Also returns how long the probe takes.
    pub fn begin(&mut self, path: &SimPath<'_>) -> (Sharing, Duration) {
        let mut sharing = Sharing::default();
        if !path.probe.is_burst() {
            return (sharing, duration(path));
        }
        for (end, host) in path.probe.flow.pair.hosts().into_iter().enumerate() {
            let (running, most) = &mut self.host_bursts[host.index()][end];
            *most = if *running == 0 {
                1
            } else {
                (*running + 1).max(*most)
            };
            *running += 1;
        }
        if path.site.has_parallel_paths() {
            return self.begin_streams(path);
        }
        for uplink in path.uplinks() {
            let flows = self.flows.entry(uplink).or_default();
            *flows += 1;
            sharing.bursts = sharing.bursts.max(*flows);
        }
        (sharing, duration(path))
    }

    pub fn end(&mut self, path: &SimPath<'_>, sharing: Sharing) -> Outcome {
        let outcome = if path.probe.is_burst() && path.site.has_parallel_paths() {
            self.end_streams(path, sharing)
        } else {
            self.measure(path, sharing.bursts.max(1))
        };
        self.count_traffic(path.probe.flow, outcome.traffic);
        let [from, to] = path.probe.flow.pair.hosts().map(HostId::index);
        for (end, host) in [from, to]
            .into_iter()
            .enumerate()
            .filter(|_| path.probe.is_burst())
        {
            self.loaded[host] = true;
            self.host_bursts[host][end].0 -= 1;
        }
        outcome
    }

    /// The outcome of a load's transfer that got this share of the links.
    pub fn end_load(&mut self, path: &SimPath<'_>, times: TransferTimes, mbps: f64) -> Outcome {
        if mbps == 0.0 {
            return failure(path);
        }
        // A glitch lasts about as long as a burst.
        let disturbed = (1.0 - self.disturbance(path)) * BURST.div_duration_f64(times.measured);
        let goodput = GOODPUT * self.noise(path.site.scatter) * (1.0 - disturbed);
        let cpu_share = |cpu: u64| cpu as f64 / (2 * self.rails) as f64;
        let burst = Burst {
            rate: BitsPerSec((mbps * goodput * 1e6) as u64),
            streams: MAX_STREAMS,
            cpu_bound: path
                .site
                .cpu_mbps
                .is_some_and(|cpu| mbps > 0.9 * cpu_share(cpu)),
            ..Burst::default()
        };
        let outcome = self.sent_burst(path, burst, times.total());
        self.count_traffic(path.probe.flow, outcome.traffic);
        for host in path.probe.flow.pair.hosts() {
            self.loaded[host.index()] = true;
        }
        outcome
    }

    fn count_traffic(&mut self, Flow { rail, pair, .. }: Flow, traffic: Bytes) {
        self.port_traffic[pair.from.index() * self.rails + rail].sent += traffic;
        self.port_traffic[pair.to.index() * self.rails + rail].received += traffic;
    }

    fn begin_streams(&mut self, path: &SimPath<'_>) -> (Sharing, Duration) {
        let (streams, mut others) = (StreamPaths::new(path), Loads::new());
        self.note_other_bursts(&streams, &mut others);
        let (transfers, failed) = streams.run(&self.limits(&streams, &others));
        let own = streams.load(&transfers);
        self.add_load(path, &own, 1.0);
        let busy = match path.probe.payload {
            Payload::RdmaBandwidth(params) => rdma_setup(path) + rdma_sending(path, params),
            _ => BURST * transfers.len().max(1) as u32,
        };
        let duration = match failed.filter(|failed| failed.is_blocked()) {
            Some(_) => BURST * transfers.len() as u32 + path.probe.timeout,
            None => path.stall + busy,
        };
        let sharing = Sharing {
            own,
            others,
            ..Sharing::default()
        };
        (sharing, duration)
    }

    fn end_streams(&mut self, path: &SimPath<'_>, mut sharing: Sharing) -> Outcome {
        let streams = StreamPaths::new(path);
        self.add_load(path, &sharing.own, -1.0);
        self.note_other_bursts(&streams, &mut sharing.others);
        let (transfers, failed) = streams.run(&self.limits(&streams, &sharing.others));
        let goodput = GOODPUT * self.noise(path.site.scatter) * self.disturbance(path);
        let result = streams.result(&transfers, goodput);
        let Some((mut burst, reported)) = result.filter(|_| failed.is_none()) else {
            return failure(failed.unwrap_or(path));
        };
        if let Payload::RdmaBandwidth(params) = path.probe.payload {
            burst.flow = burst.flow.filter(|_| params.is_one_flow);
            return self.sent_burst(path, burst, rdma_sending(path, params));
        }
        let used = &streams.paths[..transfers.last().map_or(1, |last| last.mbps.len())];
        let losses = used.iter().map(|path| path.loss(Packet::FullSpeedTcp));
        burst.retransmitted = Some(Share(losses.sum::<f64>() / used.len() as f64));
        self.sent_burst(reported, burst, BURST * transfers.len() as u32)
    }

    /// Raises `others` to the present load of the streams' cables.
    fn note_other_bursts(&self, streams: &StreamPaths<'_>, others: &mut Loads) {
        for path in &streams.paths {
            let loads = &self.cable_loads[path.probe.flow.rail];
            for (&hop, load) in path
                .cable_hops()
                .filter_map(|hop| loads.get_key_value(&hop))
            {
                let most = others.entry(hop).or_default();
                most.streams = most.streams.max(load.streams);
                most.mbps = most.mbps.max(load.mbps);
            }
        }
    }

    fn add_load(&mut self, path: &SimPath<'_>, loads: &Loads, sign: f64) {
        let totals = &mut self.cable_loads[path.probe.flow.rail];
        for (hop, load) in loads {
            let total = totals.entry(*hop).or_default();
            total.streams += sign * load.streams;
            total.mbps += sign * load.mbps;
            // Only a rounding error is left.
            if total.streams < 1e-6 {
                totals.remove(hop);
            }
        }
    }

    fn limits<'a>(&mut self, streams: &StreamPaths<'_>, others: &'a Loads) -> Limits<'a> {
        let first = &streams.paths[0];
        let cpu_mbps = first.site.cpu_mbps;
        Limits {
            others,
            shaper: self.shaper(first),
            cpu_mbps: cpu_mbps.map_or(f64::INFINITY, |cpu| cpu as f64 * self.noise(0.2) / GOODPUT),
            efficiency: Vec::from_iter(streams.paths.iter().map(|path| self.efficiency(path))),
        }
    }

    fn measure(&mut self, path: &SimPath<'_>, mut sharing: u32) -> Outcome {
        for uplink in path.uplinks().filter(|_| path.probe.is_burst()) {
            let flows = self.flows.entry(uplink).or_insert(1);
            sharing = sharing.max(*flows);
            *flows -= 1;
        }
        match path.probe.payload {
            _ if path.is_blocked() => failure(path),
            Payload::Train(params) => {
                let round_trips = self.round_trips(path, params.pings, true);
                self.train(path, round_trips, Some(params))
            }
            Payload::RdmaLatency(params) => {
                let round_trips = self.round_trips(path, 100, false);
                self.train(path, round_trips, params)
            }
            _ if path.largest_packet().is_some() => failure(path),
            payload => {
                let burst = self.burst(path, sharing);
                let load = match payload {
                    Payload::RdmaBandwidth(params) => rdma_sending(path, params),
                    _ => duration(path).saturating_sub(path.stall),
                };
                self.sent_burst(path, burst, load)
            }
        }
    }

    fn sent_burst(&mut self, path: &SimPath<'_>, burst: Burst, load: Duration) -> Outcome {
        let traffic = burst.rate.over(load);
        self.sent[path.probe.flow.pair.from.index()] += traffic;
        let (result, traffic) = match path.probe.limit.filter(|&limit| limit < traffic) {
            Some(limit) => (Err(Failure::OverLimit), limit),
            None => (Ok(Measurement::Burst(burst)), traffic),
        };
        Outcome {
            result,
            source_port: path.probe.source_port(),
            traffic,
            load,
        }
    }

    fn round_trips(&mut self, path: &SimPath<'_>, packets: u16, is_udp: bool) -> Vec<Nanos> {
        let hops = path.cables() as f64;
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

    /// With no `params`, only RDMA's round trips are measured.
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
            train.outage = (!path.stall.is_zero()).then(|| Outage {
                length: path.stall.mul_f64(0.8 + 0.2 * self.rng.f64()).into(),
                age: train_duration(path, params).into(),
            });
        }
        let sent = |part: Option<Delivery>| part.map_or(0, |part| u64::from(part.sent));
        let long = 1 + sent(train.long_delivery) + sent(train.tcp_delivery);
        Outcome {
            traffic: Bytes(sent(train.delivery) * 120 + long * FULL_SIZE.0),
            result: Ok(Measurement::Train(train)),
            load: Duration::ZERO,
            source_port: path.probe.source_port(),
        }
    }

    fn deliver(&mut self, path: &SimPath<'_>, packet: Packet, sent: u16) -> Option<Delivery> {
        let loss = path.loss(packet) + STRAY_LOSS;
        let lost = (0..sent).filter(|_| self.rng.f64() < loss).count() as u16;
        (sent > 0).then_some(Delivery { sent, lost })
    }

    /// On a site where all streams take the same path.
    fn burst(&mut self, path: &SimPath<'_>, sharing: u32) -> Burst {
        let site = path.site;
        let shares = path.forward.iter().filter_map(|effect| effect.rate_share());
        let mut mbps = site.port_mbps as f64 * shares.fold(1.0, f64::min) * self.shaper(path);
        if let Some(uplink) = site.uplink_mbps.filter(|_| path.uplinks().next().is_some()) {
            let kept: f64 = path.forward.iter().map(|it| it.uplink_share()).product();
            mbps = mbps.min(uplink as f64 * kept / f64::from(sharing));
        }
        mbps *= self.efficiency(path);
        mbps *= GOODPUT * self.noise(path.site.scatter);
        mbps *= self.disturbance(path);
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
        let is_search = matches!(
            path.probe.payload,
            Payload::Burst(Streams::Search | Streams::Spread)
        );
        let streams = flow_limit.map_or(1, |limit| rate.0.div_ceil(limit.0));
        let alone = match (flow_limit, cpu) {
            (None, Some(_)) => FlowRate::AtLeast(rate),
            _ => FlowRate::Alone(flow_limit.unwrap_or(rate)),
        };
        let burst = Burst {
            rate: stream_limited.unwrap_or(rate),
            streams: streams.min(MAX_STREAMS.into()) as u8,
            cpu_bound: cpu.is_some() || (stream_limited.is_some() && is_search),
            flow_limit,
            retransmitted: is_tcp.then(|| Share(path.loss(Packet::FullSpeedTcp))),
            flow: None,
        };
        match path.probe.payload {
            Payload::Burst(Streams::One) => Burst {
                rate: alone.rate(),
                streams: 1,
                cpu_bound: matches!(alone, FlowRate::AtLeast(_)),
                flow_limit: None,
                flow: Some(alone),
                ..burst
            },
            Payload::Burst(Streams::Search | Streams::Spread | Streams::Known(..=1))
            | Payload::RdmaBandwidth(WriteParams {
                is_one_flow: true, ..
            }) => Burst {
                flow: Some(alone),
                ..burst
            },
            _ => burst,
        }
    }

    /// The share of its port's rate that the sender's shaper, and both hosts' PCIe links, let through.
    fn shaper(&self, path: &SimPath<'_>) -> f64 {
        let hosts = path.probe.flow.pair.hosts();
        let shaped = match path.site.bucket_megabytes {
            Some(bucket) if self.sent[hosts[0].index()].0 > bucket * 1_000_000 => 1.0 / 3.0,
            _ => 1.0,
        };
        let bursts = [0, 1].map(|end| self.host_bursts[hosts[end].index()][end].1);
        let shares = path.forward.iter().filter_map(|effect| match effect {
            Effect::SharesPcie(share) => {
                Some(share * self.rails as f64 / f64::from(bursts[0].max(bursts[1])))
            }
            _ => None,
        });
        shares.fold(shaped, f64::min)
    }

    /// The share of its path's rate that a stream reaches.
    fn efficiency(&mut self, path: &SimPath<'_>) -> f64 {
        if path.is_steady() {
            1.0
        } else {
            0.2 + 0.8 * self.rng.f64()
        }
    }

    /// The share of its rate that a glitch, or an outage that began meanwhile, leaves to a burst.
    fn disturbance(&mut self, path: &SimPath<'_>) -> f64 {
        if self.is_glitch(path) || path.forward.contains(&Effect::Outage) {
            0.4 + 0.5 * self.rng.f64()
        } else {
            1.0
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

/// Of any probe but a trace, or a burst over parallel paths.
fn duration(path: &SimPath<'_>) -> Duration {
    if path.is_blocked() {
        return path.probe.timeout;
    }
    let busy = match path.probe.payload {
        Payload::Train(params) => train_duration(path, params),
        Payload::Burst(Streams::Search | Streams::Spread) => BURST * 2,
        Payload::Burst(Streams::Known(_) | Streams::One) => BURST,
        Payload::RdmaLatency(params) => {
            let train = params.map_or(Duration::ZERO, |params| train_duration(path, params));
            match path.probe.rdma_tool {
                Some(RdmaTool::Perftest) => PERFTEST_LATENCY + train,
                _ => VERBS_SETUP + VERBS_READS + train,
            }
        }
        Payload::RdmaBandwidth(params) => rdma_setup(path) + rdma_sending(path, params),
        Payload::Load(times) => times.total(),
        Payload::Trace(_) => Duration::ZERO,
    };
    path.stall + busy
}

fn rdma_setup(path: &SimPath<'_>) -> Duration {
    match path.probe.rdma_tool {
        Some(RdmaTool::Perftest) => PERFTEST_SETUP,
        _ => VERBS_SETUP,
    }
}

fn rdma_sending(path: &SimPath<'_>, params: WriteParams) -> Duration {
    match path.probe.rdma_tool {
        Some(RdmaTool::Perftest) => params.duration.max(PERFTEST_SENDING),
        _ => params.duration,
    }
}

fn train_duration(path: &SimPath<'_>, params: TrainParams) -> Duration {
    let paced = params.pace.time_for(FULL_SIZE) * (params.long_pings + params.segments).into();
    Duration::from_micros(40) * params.pings.into() + Duration::from(path.delay()) * 8 + paced
}

/// The outcome of a flow whose path is blocked, or drops its full-size packets.
fn failure(path: &SimPath<'_>) -> Outcome {
    let failure = match path.probe.payload {
        _ if !path.is_blocked() => Failure::Error("no data gets through".to_owned()),
        Payload::Train(_) => Failure::Blocked(Protocol::Udp),
        _ => Failure::Blocked(Protocol::Tcp),
    };
    Outcome {
        result: Err(failure),
        source_port: path.probe.source_port(),
        traffic: Bytes(500),
        load: Duration::ZERO,
    }
}
