//! Totals: of the hosts' power and energy, and of each rail's and each host's pairs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::grade::State;
use super::power::{Activity, Power};
use super::settings::Origin;
use super::{Cluster, Culprit, Host, HostId, PairState, RailId, Side, yearly_kwh};
use crate::text::grouped;
use crate::units::{BitsPerSec, Nanos, Watts, median};
use crate::wire::power::PowerScope;

/// What the hosts draw together, and how many of them have a reading.
pub fn total_power(cluster: &Cluster) -> Option<(Watts, usize)> {
    combined_power(
        cluster,
        cluster.hosts.iter().filter_map(|host| host.power.watts()),
    )
}

pub fn combined_power(
    cluster: &Cluster,
    readings: impl Iterator<Item = Watts>,
) -> Option<(Watts, usize)> {
    let readings = Vec::from_iter(readings);
    let first = *readings.first()?;
    let watts = match cluster.settings.origin {
        // Every agent reads the same sensor.
        Origin::Local => first,
        Origin::Remote | Origin::Simulated => readings.iter().copied().sum(),
    };
    Some((watts, readings.len()))
}

/// What the hosts' watts cover.
pub fn power_scopes(hosts: &[Host]) -> impl Iterator<Item = PowerScope> {
    let scopes = hosts.iter().filter_map(|host| host.power.scope());
    scopes.dedup().unique()
}

/// What idle hosts draw above their peers, by the active findings.
pub fn wasted_power(cluster: &Cluster) -> Option<Watts> {
    let findings = cluster.verdict.active().map(|seen| &seen.finding);
    let excesses = findings.filter_map(|finding| finding.excess_watts);
    excesses.reduce(|sum, watts| sum + watts)
}

/// The energy of an `excess` that lasts a year, to the nearest 10 kWh.
pub fn wasted_kwh_a_year(excess: Watts) -> f64 {
    (yearly_kwh(excess) / 10.0).round() * 10.0
}

/// `6,140 kWh a year if always idle, which costs $1,228`
pub fn yearly_waste(cluster: &Cluster, excess: Watts) -> String {
    let kwh = wasted_kwh_a_year(excess);
    let price = cluster.settings.price_per_kwh.as_ref();
    let cost = price.map(|price| format!(", which costs {}", price.of(kwh)));
    let kwh = grouped(kwh.round() as u64);
    format!(
        "{kwh} kWh a year if always idle{}",
        cost.unwrap_or_default()
    )
}

/// What some hosts draw together. Figures of unlike scopes are never added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PowerTotal {
    pub scope: PowerScope,
    pub hosts: usize,
    pub watts: Watts,
}

impl PowerTotal {
    pub fn of_all(cluster: &Cluster) -> Vec<Self> {
        Self::by_scope(cluster, cluster.hosts.iter(), Power::watts)
    }

    /// Of the hosts that run no job, without what the probes add.
    pub fn of_idle(cluster: &Cluster) -> Vec<Self> {
        let is_idle = |host: &&Host| host.power.activity() == Activity::Idle;
        Self::by_scope(
            cluster,
            cluster.hosts.iter().filter(is_idle),
            Power::idle_watts,
        )
    }

    /// A partial figure is left out, since it would make its rack look frugal.
    pub fn of_racks(cluster: &Cluster) -> Vec<(&str, Self)> {
        let racks = cluster.hosts_by(|host| cluster[host].spec.rack.as_deref());
        let totals = racks.flat_map(|(rack, hosts)| {
            let hosts = hosts.into_iter().map(|host| &cluster[host]);
            let whole = hosts.filter(|host| !host.power.is_partial());
            let totals = Self::by_scope(cluster, whole, Power::watts);
            totals.into_iter().map(move |total| (rack, total))
        });
        totals.collect()
    }

    fn by_scope<'a>(
        cluster: &Cluster,
        hosts: impl Iterator<Item = &'a Host>,
        reading: fn(&Power) -> Option<Watts>,
    ) -> Vec<Self> {
        let figures = hosts.filter_map(|host| host.power.scope().zip(reading(&host.power)));
        let totals = figures
            .into_group_map()
            .into_iter()
            .filter_map(|(scope, readings)| {
                let (watts, hosts) = combined_power(cluster, readings.into_iter())?;
                Some(Self {
                    scope,
                    hosts,
                    watts,
                })
            });
        totals.sorted_by_key(|total| total.scope).collect()
    }
}

/// A rail in a few figures.
pub struct RailSummary {
    pub rail: RailId,
    pub round_trip: Option<Nanos>,
    /// One for each speed of host, the commonest first.
    pub rates: Vec<BitsPerSec>,
    /// The CPU was the limit in most bursts.
    pub cpu_bound: bool,
    /// The ordered pairs that were sent a probe.
    pub probed: usize,
    /// The ordered pairs that have every figure that was tried.
    pub measured: usize,
    /// The other pairs that were tried, by the reason.
    pub unmeasured: BTreeMap<State, usize>,
}

impl RailSummary {
    pub fn of_all(cluster: &Cluster) -> Vec<Self> {
        let rails = cluster.rail_ids();
        rails.map(|rail| Self::new(cluster, rail)).collect()
    }

    fn new(cluster: &Cluster, rail: RailId) -> Self {
        let (matrix, typical) = (&cluster[rail].matrix, &cluster[rail].typical);
        let trains = (matrix.iter()).filter_map(|(_, cell)| cell.latency.measured());
        let bursts = || (matrix.iter()).filter_map(|(_, cell)| cell.bandwidth.measured());
        // A run that was cut short may have no typical figures yet.
        let median_round_trip = || median(trains.map(|train| train.p50()));
        let mut rates = typical.rates.iter().map(|known| known.rate).collect_vec();
        if rates.is_empty() {
            rates.extend(median(bursts().map(|burst| burst.rate())));
        }
        let mut summary = Self {
            rail,
            round_trip: typical.round_trip.or_else(median_round_trip),
            rates,
            cpu_bound: median(bursts().map(|burst| Reverse(burst.cpu_bound)))
                == Some(Reverse(true)),
            probed: 0,
            measured: 0,
            unmeasured: BTreeMap::new(),
        };
        for (pair, _) in matrix.iter() {
            let was_probed = cluster.pair_state(rail, pair) != PairState::NotConnected;
            summary.probed += usize::from(was_probed);
            match State::of_missing(cluster, rail, pair) {
                None => summary.measured += 1,
                Some(state) => *summary.unmeasured.entry(state).or_default() += 1,
            }
        }
        summary
    }
}

/// A host in a few figures. Each rate is that of its slowest rail, and those in arrays are by side.
pub struct HostSummary {
    pub host: HostId,
    /// The median of its latest bursts.
    pub quiet: [Option<BitsPerSec>; 2],
    pub loaded: [Option<BitsPerSec>; 2],
    /// The lowest that its bursts have read with several peers in a row.
    pub worst: Option<BitsPerSec>,
    pub result: HostResult,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum HostResult {
    Fail,
    /// It is behind a fault that is not its own.
    Affected,
    /// It lacks a figure, or the run has no verdict.
    Untested,
    Pass,
}

impl HostSummary {
    /// The slowest first, after the hosts that fail with no figure.
    pub fn of_all(cluster: &Cluster) -> Vec<Self> {
        let mut results = vec![HostResult::Pass; cluster.hosts.len()];
        for finding in cluster.verdict.findings.iter().map(|seen| &seen.finding) {
            let result = match finding.culprit {
                Culprit::Host => HostResult::Fail,
                _ => HostResult::Affected,
            };
            for host in &finding.hosts {
                results[host.index()] = result.min(results[host.index()]);
            }
        }
        let rails = cluster.rail_ids().map(|rail| median_rates(cluster, rail));
        let (quiet, is_complete) = (rails.collect_vec(), cluster.is_complete());
        let hosts = cluster.host_ids().filter(|&host| !cluster[host].is_alias());
        let hosts = hosts.map(|host| {
            let place = host.index();
            let worst = cluster
                .rails
                .iter()
                .filter_map(|it| it.worst_rates.get(place));
            let mut summary = Self {
                host,
                quiet: [0, 1].map(|side| quiet.iter().filter_map(|it| it[place][side]).min()),
                loaded: Side::BOTH.map(|side| {
                    let figures = cluster.full_load()?.host_figures(host, side);
                    figures.map(|figure| Some(figure?.rate)).min()?
                }),
                worst: worst.flatten().filter_map(|worst| worst.lowest).min(),
                result: results[place],
            };
            let is_unloaded = cluster.settings.load.is_some() && summary.loaded.contains(&None);
            if !is_complete || is_unloaded || summary.quiet.contains(&None) {
                summary.result = summary.result.min(HostResult::Untested);
            }
            summary
        });
        let rank = |it: &Self| {
            let rate = it.slowest();
            (rate.is_none() && it.result != HostResult::Fail, rate)
        };
        hosts.sorted_by_key(rank).collect()
    }

    pub fn slowest(&self) -> Option<BitsPerSec> {
        self.quiet
            .iter()
            .chain(&self.loaded)
            .flatten()
            .copied()
            .min()
    }
}

/// By host and side.
fn median_rates(cluster: &Cluster, rail: RailId) -> Vec<[Option<BitsPerSec>; 2]> {
    let mut rates = vec![[Vec::new(), Vec::new()]; cluster.hosts.len()];
    for (pair, cell) in cluster[rail].matrix.iter() {
        let rate = cell.bandwidth.measured().map(|burst| burst.rate());
        for (host, side) in Side::ends(pair) {
            rates[host.index()][side as usize].extend(rate);
        }
    }
    rates.into_iter().map(|sides| sides.map(median)).collect()
}
