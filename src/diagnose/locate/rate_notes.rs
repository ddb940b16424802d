//! Low rates that are notes and not findings: under concurrent load, under a limit on each flow, or
//! where the data can't tell the network from the hosts.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::hypothesis::BadPair;
use super::norms::RateNorm;
use super::readings::{RailView, SymptomView};
use crate::model::{HostId, Note, Pair, Ring, Sentence, Side, Topic, Transport, sentence};
use crate::units::{BitsPerSec, median};
use crate::wire::probe::{Burst, FlowRate};

/// Fewer pairs than this, or than one in so many bursts, are noise.
const LEAST_PAIRS: usize = 6;
const LEAST_ONE_IN: usize = 16;

#[derive(Debug, Default)]
pub struct RateNotes {
    /// Pairs that were slow under concurrent load and fine with less, and their rate then.
    under_load: Ring<(Pair, BitsPerSec), 256>,
    under_load_count: usize,
    /// How many of those pairs were measured again alone.
    fine_alone: usize,
    burst_count: usize,
    /// How many such pairs it took to call the rail oversubscribed. The figure stays, since the later
    /// bursts of a monitoring run are seldom concurrent.
    oversubscribed_from: Option<usize>,
    /// By sender, and by whether the pair crosses leaves.
    flow_limits: BTreeMap<(HostId, bool), FlowLimit>,
}

#[derive(Clone, Copy, Debug)]
struct FlowLimit {
    pair: Pair,
    one_stream: BitsPerSec,
    all_streams: BitsPerSec,
}

impl RateNotes {
    pub fn note_slow_under_load(&mut self, pair: Pair, rate: BitsPerSec, is_alone_now: bool) {
        self.under_load.push((pair, rate));
        self.fine_alone += usize::from(is_alone_now);
        self.under_load_count += 1;
        if self.is_beyond_noise(self.under_load_count) {
            self.oversubscribed_from
                .get_or_insert(self.under_load_count);
        }
    }

    /// Many pairs are slow only under concurrent load. Retests with perftest are too slow to show that of
    /// each, so the open `bad_pairs` count too, if three in four of those measured alone were fine.
    pub fn is_oversubscribed<'a>(
        &self,
        bad_pairs: impl Iterator<Item = &'a BadPair> + Clone,
    ) -> bool {
        let by_sample = || {
            let bad_alone = bad_pairs.clone().filter(|bad| bad.times_alone > 0).count();
            self.fine_alone >= LEAST_PAIRS.max(3 * bad_alone)
                && self.is_beyond_noise(self.under_load_count + bad_pairs.count())
        };
        self.oversubscribed_from.is_some() || by_sample()
    }

    pub fn slow_under_load(&self) -> impl Iterator<Item = (Pair, BitsPerSec)> {
        self.under_load.iter().copied()
    }

    fn is_beyond_noise(&self, pairs: usize) -> bool {
        pairs >= LEAST_PAIRS.max(self.burst_count / LEAST_ONE_IN)
    }

    /// Forgets the pairs that a finding has come to cover, so that no note speaks of its paths.
    pub fn forget_covered(&mut self, is_covered: impl Fn(Pair) -> bool) {
        self.flow_limits.retain(|_, limit| !is_covered(limit.pair));
        let all = std::mem::take(&mut self.under_load);
        for &kept in all.iter().filter(|(pair, _)| !is_covered(*pair)) {
            self.under_load.push(kept);
        }
        self.under_load_count = self.under_load_count * self.under_load.len() / all.len().max(1);
        // Half is enough: one bad rack of a few takes many of the pairs with it.
        let left = self.under_load_count;
        self.oversubscribed_from
            .take_if(|needed| left < LEAST_PAIRS.max(*needed / 2));
    }

    /// On an oversubscribed rail, takes out the poor readings that the load accounts for.
    ///
    /// Time may run out before each is retested. But if a chain of good readings leads from a pair's sender
    /// to its receiver, no slow host or uplink lies between the two.
    pub fn remove_explained(&self, view: &SymptomView<'_>, bad_pairs: &mut Vec<&BadPair>) {
        // One bad reading alone may be a disturbed probe.
        let was_under_load = |bad: &BadPair| bad.times_alone < 2;
        let recovered = self.under_load.back();
        let Some((pair, _)) = recovered.filter(|_| bad_pairs.iter().any(|bad| was_under_load(bad)))
        else {
            return;
        };
        let [downstream, upstream] = Side::BOTH.map(|side| well_connected(view, pair.from, side));
        bad_pairs.retain(|bad| {
            let Pair { from, to } = bad.pair;
            !(was_under_load(bad) && upstream.contains(&from) && downstream.contains(&to))
        });
    }

    pub fn note_burst(&mut self, rail: &RailView<'_>, pair: Pair, burst: &Burst) {
        self.burst_count += 1;
        let sender = (pair.from, rail.paths.graph.crosses_leaves(pair));
        if let Some(one_stream) = burst.flow_limit {
            let limit = FlowLimit {
                pair,
                one_stream,
                all_streams: burst.rate,
            };
            self.flow_limits.insert(sender, limit);
        } else if let Some(FlowRate::Alone(rate)) = burst.flow
            && let Some(limit) = self.flow_limits.get(&sender)
            && rate.0 > limit.one_stream.0.midpoint(limit.all_streams.0)
        {
            // That stream had only met a slow path, or another burst.
            self.flow_limits.remove(&sender);
        }
    }

    pub fn oversubscription(&self, rail: &RailView<'_>) -> Option<Note> {
        let cluster = rail.cluster;
        let norm = rail.norms.rates.first().filter(|norm| !norm.cpu_bound)?;
        let rate = median(self.under_load.iter().map(|(_, rate)| *rate))?;
        let racks = |&(pair, _): &(Pair, _)| {
            let [from, to] = pair.hosts().map(|host| cluster[host].spec.rack.as_deref());
            from.zip(to).filter(|(from, to)| from != to)
        };
        let crossing = self.under_load.iter().filter_map(racks).collect_vec();
        let paths = if crossing.len() * 5 >= self.under_load.len() * 4 {
            let names = crossing.iter().flat_map(|&(from, to)| [from, to]).unique();
            sentence!["paths between racks ", Sentence::racks(names)]
        } else {
            "some paths".into()
        };
        let cause = match rail.paths.graph.leaves() {
            [] => "oversubscription",
            _ => "ECMP hash collisions, oversubscription",
        };
        let text = paths
            + format!(
                " on {} drop to about {rate} under concurrent load, and reach {} alone: {cause}, or other traffic on the same links",
                cluster[rail.id].layout.port_name, norm.rate
            );
        Some(Note::new(Topic::Bandwidth, text))
    }

    pub fn flow_limit(&self, rail: &RailView<'_>) -> Option<Note> {
        let one = median(self.flow_limits.values().map(|limit| limit.one_stream))?;
        let all = median(self.flow_limits.values().map(|limit| limit.all_streams))?;
        let senders = self
            .flow_limits
            .keys()
            .map(|&(host, _)| host)
            .dedup()
            .collect_vec();
        let hosts = rail.cluster.hosts_named(&senders);
        // A single reading may be chance.
        (senders.len() > 1).then(|| {
            let text = sentence![
                "one TCP stream from ",
                hosts,
                format!(" is limited to {one}, and several reach {all}: a per-flow limit, as on a bond, on thin uplinks or in a cloud")
            ];
            Note::new(Topic::Bandwidth, text)
        })
    }
}

/// The hosts that chains of good readings lead to from `start` or, on the receiving side, to it.
fn well_connected(view: &SymptomView<'_>, start: HostId, side: Side) -> HashSet<HostId> {
    let is_good = |pair| view.bad_reading(pair).is_none() && view.reading(pair).is_some();
    let mut reached = HashSet::from([start]);
    let mut frontier = vec![start];
    while let Some(host) = frontier.pop() {
        for &peer in view.rail.matrix().row(host).receivers() {
            if !reached.contains(&peer) && is_good(side.pair(host, peer)) {
                reached.insert(peer);
                frontier.push(peer);
            }
        }
    }
    reached
}

/// What a class's norm leaves in doubt.
pub fn notes_on_norm(rail: &RailView<'_>, norm: &RateNorm) -> impl Iterator<Item = Note> {
    let (cluster, rate) = (rail.cluster, norm.rate);
    let layout = &cluster[rail.id].layout;
    let port = &layout.port_name;
    let is_tcp = layout.transport == Transport::Tcp && !norm.cpu_bound;
    let under_capacity = norm.capacity_far_above(rate).filter(|_| is_tcp).map(|capacity| {
        sentence![format!(
            "TCP on {port} reaches {rate}, and its ports can carry {capacity}: check the switches, rate limits and the hosts' TCP settings; --expect-bandwidth makes this a finding"
        )]
    });
    let fast_pair = norm
        .fast_pair
        .filter(|fast| fast.is_repeated && !norm.is_set_by_few());
    let faster = fast_pair.map(|fast| {
        sentence![
            format!("most pairs on {port} reach {rate}, and "),
            cluster.pair_named(fast.pair),
            format!(" reaches {}: the ports report no speed, so the faster hosts may be VMs on one machine; set --expect-bandwidth to report the slow hosts", fast.rate)
        ]
    });
    let texts = under_capacity.into_iter().chain(faster);
    texts.map(|text| Note::new(Topic::Bandwidth, text))
}
