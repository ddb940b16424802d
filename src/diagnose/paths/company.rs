//! Rates that are low for reasons that are no fault: other probes, or a limit on each flow.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::norms::median;
use super::scene::Scene;
use crate::cluster::{Pair, Ring};
use crate::inventory::HostId;
use crate::units::BitsPerSec;
use crate::wire::probe::Burst;

/// Fewer pairs than this, or than one in so many bursts, are noise.
const LEAST_PAIRS: usize = 6;
const LEAST_ONE_IN: usize = 16;

#[derive(Debug, Default)]
pub struct Allowances {
    /// Pairs that were slow in company and fine with less, and their rate then.
    crowded: Ring<(Pair, BitsPerSec), 256>,
    crowded_count: usize,
    burst_count: usize,
    /// It stays so: the later bursts of a long run have too little company to tell.
    is_oversubscribed: bool,
    /// What one stream reached and what all did, by sender.
    flow_limits: BTreeMap<HostId, (BitsPerSec, BitsPerSec)>,
}

impl Allowances {
    pub fn note_crowded(&mut self, pair: Pair, rate: BitsPerSec) {
        self.crowded.push((pair, rate));
        self.crowded_count += 1;
        self.is_oversubscribed |=
            self.crowded_count >= LEAST_PAIRS.max(self.burst_count / LEAST_ONE_IN);
    }

    pub fn note_burst(&mut self, pair: Pair, burst: &Burst) {
        self.burst_count += 1;
        if let Some(limit) = burst.flow_limit {
            self.flow_limits.insert(pair.from, (limit, burst.rate));
        }
    }

    pub fn notes(&self, scene: &Scene<'_>) -> impl Iterator<Item = String> {
        self.oversubscription(scene)
            .into_iter()
            .chain(self.flow_limit(scene))
    }

    fn oversubscription(&self, scene: &Scene<'_>) -> Option<String> {
        let cluster = scene.cluster;
        let norm = scene.norms.rates.first().filter(|norm| !norm.cpu_bound)?;
        let rate = median(self.crowded.iter().map(|(_, rate)| *rate))?;
        let racks = |&(pair, _): &(Pair, _)| {
            let [from, to] = pair.hosts().map(|host| cluster[host].spec.rack.as_deref());
            from.zip(to).filter(|(from, to)| from != to)
        };
        let crossing = self.crowded.iter().filter_map(racks).collect_vec();
        let paths = if crossing.len() * 5 >= self.crowded.len() * 4 {
            let names = crossing.iter().flat_map(|&(from, to)| [from, to]).unique();
            format!("paths between racks {}", crate::inventory::fold(names))
        } else {
            "some paths".to_owned()
        };
        self.is_oversubscribed.then(|| {
            format!(
                "{paths} on {} drop to about {rate} while many hosts send at once, and reach {} alone: oversubscription, and no fault",
                cluster[scene.rail].layout, norm.rate
            )
        })
    }

    fn flow_limit(&self, scene: &Scene<'_>) -> Option<String> {
        let one = median(self.flow_limits.values().map(|(one, _)| *one))?;
        let all = median(self.flow_limits.values().map(|(_, all)| *all))?;
        let hosts = scene
            .cluster
            .names(&self.flow_limits.keys().copied().collect_vec());
        // A single reading may be chance.
        (self.flow_limits.len() > 1).then(|| {
            format!("one TCP stream from {hosts} is held to {one}, and several reach {all}: a per-flow limit, as of a bond or a cloud")
        })
    }
}
