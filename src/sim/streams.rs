//! Bursts on a site with parallel paths: each stream's rate on its own path, and the stream search.

use std::collections::BTreeMap;

use super::fair_rates::{Bottleneck, fair_rates};
use super::fault::Effect;
use super::path::SimPath;
use super::probe::Payload;
use super::route::{Hop, SimLink};
use crate::units::{self, BitsPerSec};
use crate::wire::probe::{Burst, FlowRate, MAX_STREAMS, QUEUE_PAIRS, Streams};

/// The agent's thresholds: more streams have helped, and the path limits each flow.
const MIN_GAIN: f64 = 1.15;
const FLOW_LIMIT_RATIO: f64 = 1.5;

/// What bursts put on one direction of a link.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub streams: f64,
    pub mbps: f64,
}

pub type Loads = BTreeMap<Hop, Load>;

/// The paths of all the streams that a burst may open.
pub struct StreamPaths<'a> {
    pub paths: Vec<SimPath<'a>>,
    plan: Streams,
}

/// The limits of a burst besides its links.
pub struct Limits<'a> {
    /// The load of other bursts.
    pub others: &'a Loads,
    /// The share of its port's rate that the sender's shaper lets through.
    pub shaper: f64,
    pub cpu_mbps: f64,
    /// By stream: the share of the port's rate that TCP reaches on its path.
    pub efficiency: Vec<f64>,
}

/// One transfer, over a fixed number of streams.
pub struct Transfer {
    /// By stream.
    pub mbps: Vec<f64>,
    cpu_bound: bool,
}

impl Transfer {
    fn total(&self) -> f64 {
        self.mbps.iter().sum()
    }
}

impl<'a> StreamPaths<'a> {
    pub fn new(first: &SimPath<'a>) -> Self {
        let plan = match first.probe.payload {
            Payload::Burst(plan) => plan,
            Payload::RdmaBandwidth(params) if !params.is_one_flow => Streams::Known(QUEUE_PAIRS),
            _ => Streams::One,
        };
        let most = match plan {
            Streams::One => 1,
            Streams::Known(count) => count.clamp(1, MAX_STREAMS),
            Streams::Search | Streams::Spread => MAX_STREAMS,
        };
        let paths = (0..most).map(|index| first.stream(index)).collect();
        Self { paths, plan }
    }

    /// The transfers that the agent would run, and then the stream that fails the burst, if any.
    pub fn run(&self, limits: &Limits<'_>) -> (Vec<Transfer>, Option<&SimPath<'a>>) {
        let mut transfers = Vec::new();
        while let Some(count) = self.next_count(&transfers) {
            let paths = &self.paths[..count];
            let is_stuck = paths.iter().all(|path| path.largest_packet().is_some());
            let blocked = paths.iter().find(|path| path.is_blocked());
            if let Some(failed) = blocked.or(paths.first().filter(|_| is_stuck)) {
                return (transfers, Some(failed));
            }
            transfers.push(transfer(paths, limits));
        }
        (transfers, None)
    }

    fn next_count(&self, transfers: &[Transfer]) -> Option<usize> {
        let most = self.paths.len();
        match (self.plan, transfers) {
            (Streams::Known(_), []) | (Streams::Spread, [_]) => Some(most),
            (_, []) => Some(1),
            (Streams::Search, [_]) => Some(4),
            (Streams::Search, [one, four]) if four.total() > one.total() * MIN_GAIN => Some(most),
            _ => None,
        }
    }

    /// The transfers' mean load on each cable.
    pub fn load(&self, transfers: &[Transfer]) -> Loads {
        let (mut loads, share) = (Loads::new(), (transfers.len() as f64).recip());
        for transfer in transfers {
            for (path, mbps) in self.paths.iter().zip(&transfer.mbps) {
                for hop in path.cable_hops() {
                    let load = loads.entry(hop).or_default();
                    load.streams += share;
                    load.mbps += share * mbps;
                }
            }
        }
        loads
    }

    /// The burst's figures, and the stream that its `flow` speaks of. `goodput` scales all rates.
    pub fn result(&self, transfers: &[Transfer], goodput: f64) -> Option<(Burst, &SimPath<'a>)> {
        let rate = |mbps: f64| BitsPerSec((mbps * goodput * 1e6) as u64);
        let best = transfers.iter().map(Transfer::total).fold(0.0, f64::max);
        let fewest = transfers
            .iter()
            .find(|own| own.total() * MIN_GAIN >= best)?;
        let single = transfers.first().filter(|first| first.mbps.len() == 1);
        let alone = single.map(|single| match single.cpu_bound {
            true => FlowRate::AtLeast(rate(single.total())),
            false => FlowRate::Alone(rate(single.total())),
        });
        let last = &transfers.last()?.mbps;
        let half_median = units::median(last.iter().copied())? / 2.0;
        let lags = |&index: &usize| last[index] < half_median;
        let slowest = (0..last.len()).min_by(|&a, &b| last[a].total_cmp(&last[b]));
        // A stream's own transfer says more than its lagging.
        let lagging = slowest.filter(|index| lags(index) && !(alone.is_some() && lags(&0)));
        let flow_limit = single
            .filter(|single| !single.cpu_bound && self.paths[0].is_steady())
            .filter(|single| single.total() * FLOW_LIMIT_RATIO < fewest.total());
        let flow_mbps = self.paths[0].site.flow_mbps.map(|mbps| mbps as f64);
        let still_grew = transfers.len() > 1
            && last.len() == usize::from(MAX_STREAMS)
            && flow_mbps.is_some_and(|limit| last.iter().all(|&mbps| mbps >= limit));
        let burst = Burst {
            rate: rate(fewest.total()),
            streams: fewest.mbps.len() as u8,
            cpu_bound: fewest.cpu_bound || still_grew,
            flow_limit: flow_limit.map(|single| rate(single.total())),
            retransmitted: None,
            flow: (lagging.map(|index| FlowRate::Lagging(rate(last[index])))).or(alone),
        };
        Some((burst, &self.paths[lagging.unwrap_or(0)]))
    }
}

fn transfer(paths: &[SimPath<'_>], limits: &Limits<'_>) -> Transfer {
    let mut streams_by_hop = BTreeMap::<_, Vec<_>>::new();
    for (index, path) in paths.iter().enumerate() {
        for &hop in &path.hops {
            streams_by_hop.entry(hop).or_default().push(index);
        }
    }
    let links = streams_by_hop.into_iter().map(|(hop, streams)| {
        let mbps = capacity(&paths[streams[0]], hop, limits.shaper);
        let (own, others) = (streams.len() as f64, limits.others.get(&hop));
        let others = others.copied().unwrap_or_default();
        let fair_share = mbps * own / (own + others.streams);
        Bottleneck {
            mbps_left: fair_share.max(mbps - others.mbps),
            streams,
        }
    });
    let own_limits = paths.iter().enumerate().map(|(index, path)| {
        let is_tcp = matches!(path.probe.payload, Payload::Burst(_));
        let flow_mbps = path.site.flow_mbps.filter(|_| is_tcp).unwrap_or(u64::MAX);
        let reached = path.site.port_mbps as f64 * limits.efficiency[index];
        Bottleneck {
            mbps_left: match path.largest_packet() {
                Some(_) => 0.0,
                None => reached.min(flow_mbps as f64),
            },
            streams: vec![index],
        }
    });
    let mut mbps = fair_rates(links.chain(own_limits).collect(), paths.len());
    let cpu_share = limits.cpu_mbps / mbps.iter().sum::<f64>();
    for mbps in &mut mbps {
        *mbps *= cpu_share.min(1.0);
    }
    Transfer {
        mbps,
        cpu_bound: cpu_share < 1.0,
    }
}

pub fn capacity(path: &SimPath<'_>, hop: Hop, shaper: f64) -> f64 {
    let port_mbps = path.site.port_mbps as f64;
    let cable_mbps = path.site.fabric.and_then(|fabric| fabric.cable_mbps);
    let healthy = match hop.link {
        SimLink::Port { .. } => port_mbps * shaper,
        SimLink::Cable(_) => {
            let kept = path.effects_on(hop, path.now).map(Effect::uplink_share);
            cable_mbps.map_or(port_mbps, |mbps| mbps as f64) * kept.product::<f64>()
        }
    };
    let shares = path
        .effects_on(hop, path.now)
        .filter_map(Effect::rate_share);
    shares
        .map(|share| share * port_mbps)
        .fold(healthy, f64::min)
}
