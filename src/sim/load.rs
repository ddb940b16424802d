//! A step of a full load, in which all transfers share the links and the hosts fairly.

use std::collections::{BTreeMap, HashMap};

use super::fair_rates::{Bottleneck, fair_rates};
use super::fault::{Effect, Fault, Place};
use super::path::SimPath;
use super::probe::SimProbe;
use super::route::Hop;
use super::site::Site;
use super::streams;
use crate::model::{HostId, Side};
use crate::units::Moment;
use crate::wire::probe::MAX_STREAMS;

#[derive(Debug, Default)]
pub struct SimLoad {
    begun: Vec<SimProbe>,
    /// By rail and sender.
    mbps: HashMap<(usize, HostId), f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    /// With its rail.
    Hop(usize, Hop),
    /// Of a flat site: by rail, rack, and whether it leads out.
    Uplink((usize, usize, bool)),
    Pcie(HostId, Side),
    Cpu(HostId),
}

impl SimLoad {
    pub fn begin(&mut self, probe: SimProbe) {
        self.begun.push(probe);
    }

    /// The transfer's rate on the wire, under the faults of the step's `middle`.
    pub fn end(&mut self, site: &Site, faults: &[Fault], probe: SimProbe, middle: Moment) -> f64 {
        if !self.begun.is_empty() {
            self.share_out(site, faults, middle);
        }
        let own = self.mbps.remove(&(probe.flow.rail, probe.flow.pair.from));
        own.unwrap_or_default()
    }

    fn share_out(&mut self, site: &Site, faults: &[Fault], now: Moment) {
        let count = if site.has_parallel_paths() {
            MAX_STREAMS
        } else {
            1
        };
        let (mut senders, mut limits) = (Vec::new(), BTreeMap::new());
        for (probe, stream) in itertools::iproduct!(std::mem::take(&mut self.begun), 0..count) {
            let path = SimPath::new(site, faults, probe.stream(stream), now);
            if path.is_blocked() || path.largest_packet().is_some() {
                continue;
            }
            for (limit, mbps) in limits_on(&path, faults) {
                let bottleneck = limits.entry(limit).or_insert(Bottleneck {
                    mbps_left: mbps,
                    streams: Vec::new(),
                });
                bottleneck.streams.push(senders.len());
            }
            senders.push((probe.flow.rail, probe.flow.pair.from));
        }
        let rates = fair_rates(limits.into_values().collect(), senders.len());
        self.mbps.clear();
        for (sender, mbps) in senders.into_iter().zip(rates) {
            *self.mbps.entry(sender).or_default() += mbps;
        }
    }
}

fn limits_on(path: &SimPath<'_>, faults: &[Fault]) -> Vec<(Limit, f64)> {
    let (site, flow) = (path.site, path.probe.flow);
    let hops = flow.hops(site).into_iter();
    let mut limits = Vec::from_iter(hops.map(|hop| {
        (
            Limit::Hop(flow.rail, hop),
            streams::capacity(path, hop, 1.0),
        )
    }));
    let uplinks = path.uplinks().filter(|_| site.fabric.is_none());
    limits.extend(uplinks.filter_map(|uplink @ (_, rack, _)| {
        let kept = path
            .effects_of(Place::Uplink(rack + 1), path.now)
            .map(Effect::uplink_share);
        Some((
            Limit::Uplink(uplink),
            site.uplink_mbps? as f64 * kept.product::<f64>(),
        ))
    }));
    for (host, side) in Side::ends(flow.pair) {
        let own = faults
            .iter()
            .filter(|it| it.is_at(site, host) && it.is_active(path.now));
        let pcie = own.filter_map(|fault| match fault.does {
            Effect::SharesPcie(share) => Some(share * (site.port_mbps * site.rails as u64) as f64),
            _ => None,
        });
        limits.extend(
            pcie.reduce(f64::min)
                .map(|mbps| (Limit::Pcie(host, side), mbps)),
        );
        limits.extend(site.cpu_mbps.map(|mbps| (Limit::Cpu(host), mbps as f64)));
    }
    limits
}
