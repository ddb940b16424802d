//! What one rail's hosts and groups should carry under load.

use std::collections::HashMap;

use itertools::Itertools;

use super::compare::{Basis, Comparison, Expected, Link, Shortfalls};
use crate::model::expect::{self, HEALTHY_SHARE};
use crate::model::load::{Capacity, LoadedRail, Pattern, RailLoad, Reading, WINDOW};
use crate::model::{Cluster, HostId, Side};
use crate::units::{BitsPerSec, Share, median};

/// What acknowledgements in the other direction, and flows that hash unevenly, leave of a design's rate.
const LOADED_SHARE: f64 = 0.95;

#[derive(Clone, Copy)]
pub struct LoadView<'a> {
    pub cluster: &'a Cluster,
    pub plan: &'a LoadedRail,
    pub load: &'a RailLoad,
}

/// The norms never fall, so that it shows when all links fade together.
#[derive(Debug)]
pub struct RailJudge {
    pub hosts: Shortfalls,
    pub groups: Shortfalls,
    /// Has the bisection as its only link.
    pub halves: Shortfalls,
    /// The share of the hosts' capacity that has crossed between the halves.
    halves_level: f64,
    /// The share of their quiet rate that healthy hosts reach.
    pub host_level: Option<f64>,
    group_norm: Option<GroupNorm>,
    /// By place and side.
    host_baseline: Vec<[Option<BitsPerSec>; 2]>,
    group_baseline: Vec<[Option<BitsPerSec>; 2]>,
}

/// A small group may have as many uplinks as the others, or fewer in proportion. Either is healthy.
#[derive(Clone, Copy, Debug)]
struct GroupNorm {
    rate: BitsPerSec,
    /// Of the hosts' quiet rates.
    share: f64,
}

impl RailJudge {
    pub fn new(LoadView { cluster, plan, .. }: LoadView<'_>) -> Self {
        let layout = &cluster[plan.rail].layout;
        let baseline = cluster.settings().load_baseline.iter();
        let baseline: HashMap<_, _> = baseline
            .filter(|old| (&old.network, &old.port) == (&layout.network, &layout.port_name))
            .map(|old| ((old.is_group, old.hosts.as_slice()), old.rates))
            .collect();
        let old = |is_group, hosts: &[HostId]| {
            let hosts = hosts.iter().copied().sorted().collect_vec();
            let rates = baseline.get(&(is_group, hosts.as_slice()));
            rates.copied().unwrap_or_default()
        };
        Self {
            hosts: Shortfalls::default(),
            groups: Shortfalls::default(),
            halves: Shortfalls::default(),
            halves_level: 0.0,
            host_level: None,
            group_norm: None,
            host_baseline: Vec::from_iter(plan.hosts.iter().map(|&host| old(false, &[host]))),
            group_baseline: Vec::from_iter(plan.groups.iter().map(|it| old(true, &it.hosts))),
        }
    }

    /// After a step of this pattern or, with none, at the end.
    pub fn review(&mut self, view: LoadView<'_>, pattern: Option<Pattern>) {
        let is_final = pattern.is_none();
        if pattern.is_none_or(|pattern| pattern == Pattern::Inside) {
            self.review_hosts(view, is_final);
        }
        if pattern.is_none_or(|pattern| pattern == Pattern::Between) {
            self.review_groups(view, is_final);
        }
        if pattern.is_none_or(|pattern| pattern == Pattern::Halves) {
            self.review_halves(view, is_final);
        }
    }

    /// The bisection has no peers, and is held to its own earlier readings.
    fn review_halves(&mut self, view: LoadView<'_>, is_final: bool) {
        let halves = &view.load.halves;
        let levels = halves.recent.iter().map(Reading::level);
        let held = levels.reduce(f64::min).filter(|_| halves.recent.len() > 1);
        self.halves_level = self.halves_level.max(held.unwrap_or_default());
        let expected = |_, reading: &Reading| {
            let earlier = reading.offered * self.halves_level.min(1.0);
            highest(earlier, by_design(view.cluster, reading.offered), None)
        };
        let tolerance = view.cluster.settings().pair_tolerance();
        self.halves.update(&Comparison {
            capacities: &[[halves.clone(), Capacity::default()]],
            expected,
            tolerance,
            peer_tolerance: tolerance,
            is_final,
        });
    }

    fn review_hosts(&mut self, view: LoadView<'_>, is_final: bool) {
        let LoadView {
            cluster,
            plan,
            load,
        } = view;
        let levels = readings(&load.hosts).map(|(_, reading)| reading.level());
        // More than the quiet rate is a timing error, or never crossed the wire.
        let levels = expect::healthiest(levels, |level| level.min(1.0));
        let Some(level) = median(levels.iter().map(|level| level.min(1.0))) else {
            return;
        };
        // A token bucket may make the first step alone faster.
        if is_final
            || load
                .hosts
                .iter()
                .any(|[sent, _]| sent.recent.len() == WINDOW)
        {
            self.host_level = Some(self.host_level.map_or(level, |known| known.max(level)));
        }
        let level = self.host_level.unwrap_or(level);
        let typical = cluster[plan.rail].typical.rates.first();
        let wide = cluster
            .settings()
            .tolerance
            .unwrap_or(expect::WIDE_TOLERANCE);
        let tolerance = match typical.is_none_or(|typical| typical.cpu_bound) {
            true => wide,
            false => tolerance(cluster, &levels),
        };
        let expected = |link: Link, reading: &Reading| {
            let ends = [link.0, reading.partner].map(|place| plan.hosts[place]);
            let [own, partners] = ends.map(|host| cluster.configured_rate(host));
            let configured = own.min(partners).map(expect::goodput);
            highest(
                reading.offered * level,
                configured.map(|rate| rate * LOADED_SHARE),
                of_both_ends(link, reading, |(place, side)| {
                    self.host_baseline[place][side as usize]
                }),
            )
        };
        self.hosts.update(&Comparison {
            capacities: &load.hosts,
            expected,
            tolerance,
            peer_tolerance: match level {
                ..HEALTHY_SHARE if plan.groups.is_empty() => wide,
                _ => tolerance,
            },
            is_final,
        });
    }

    fn review_groups(&mut self, view: LoadView<'_>, is_final: bool) {
        let LoadView { cluster, load, .. } = view;
        let Some(now) = GroupNorm::of(load) else {
            return;
        };
        let has_several = load.groups.iter().any(|[sent, _]| sent.recent.len() > 1);
        let norm = (self.group_norm.filter(|known| known.rate > now.rate)).unwrap_or(now);
        self.group_norm = has_several.then_some(norm);
        let level = self.host_level.unwrap_or(1.0);
        let expected = |link: Link, reading: &Reading| {
            let total = |place: usize| load.quiet_totals[place];
            let of_peers = |(place, _): Link| Some(norm.rate.min(total(place) * norm.share));
            let of_design = |(place, _): Link| by_design(cluster, total(place) * level);
            let before = |(place, side): Link| self.group_baseline[place][side as usize];
            let expected = highest(
                of_both_ends(link, reading, of_peers).unwrap_or_default(),
                of_both_ends(link, reading, of_design),
                of_both_ends(link, reading, before),
            );
            Expected {
                rate: reading.offered.min(expected.rate),
                ..expected
            }
        };
        let shares = readings(&load.groups).map(|(link, reading)| {
            reading.rate.0 as f64 / expected(link, reading).rate.0.max(1) as f64
        });
        let healthy = shares.filter(|&share| share >= HEALTHY_SHARE).collect_vec();
        let tolerance = tolerance(cluster, &healthy);
        self.groups.update(&Comparison {
            capacities: &load.groups,
            expected,
            tolerance,
            peer_tolerance: tolerance,
            is_final,
        });
    }
}

impl GroupNorm {
    /// That of the best groups, since most may be at fault.
    fn of(load: &RailLoad) -> Option<Self> {
        let groups = load.groups.iter().zip(&load.quiet_totals);
        let bests = groups.flat_map(|(sides, &total)| {
            let bests = sides.iter().filter_map(Capacity::best);
            bests.map(move |best| (best.rate, best.rate.0 as f64 / total.0.max(1) as f64))
        });
        let healthy = expect::healthiest(bests, |(rate, _)| rate.0 as f64);
        Some(Self {
            rate: median(healthy.iter().map(|(rate, _)| *rate))?,
            share: median(healthy.iter().map(|(_, share)| *share))?,
        })
    }
}

/// What `--expect-oversubscription` asks of the uplinks of hosts that can carry this `total`.
fn by_design(cluster: &Cluster, total: BitsPerSec) -> Option<BitsPerSec> {
    let ratio = cluster.settings().expect_oversubscription?;
    Some(total * (LOADED_SHARE / ratio.0))
}

fn readings(capacities: &[[Capacity; 2]]) -> impl Iterator<Item = (Link, &Reading)> {
    let links = (0..capacities.len()).cartesian_product(Side::BOTH);
    links.flat_map(|link @ (place, side)| {
        let recent = capacities[place][side as usize].recent.iter();
        recent.map(move |reading| (link, reading))
    })
}

fn tolerance(cluster: &Cluster, healthy: &[f64]) -> Share {
    let own = || expect::tolerance(expect::scatter(healthy));
    cluster.settings().tolerance.unwrap_or_else(own)
}

/// The lesser of a figure at a reading's two ends, if both have one.
fn of_both_ends(
    link: Link,
    reading: &Reading,
    figure: impl Fn(Link) -> Option<BitsPerSec>,
) -> Option<BitsPerSec> {
    figure(link).min(figure((reading.partner, link.1.opposite())))
}

fn highest(
    peers: BitsPerSec,
    design: Option<BitsPerSec>,
    baseline: Option<BitsPerSec>,
) -> Expected {
    let of_peers = Expected {
        rate: peers,
        basis: Basis::Peers,
    };
    let others = [(design, Basis::Design), (baseline, Basis::Baseline)].into_iter();
    let others = others.filter_map(|(rate, basis)| Some(Expected { rate: rate?, basis }));
    others.fold(of_peers, Expected::max)
}
