//! Totals: of the hosts' power and energy, and of each rail's pairs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::grade::State;
use super::settings::Origin;
use super::{Cluster, Host, PairState, RailId, yearly_kwh};
use crate::units::{BitsPerSec, Nanos, Watts, median};
use crate::wire::power::PowerScope;

/// What the hosts draw together, and how many of them have a reading.
pub fn total_power(cluster: &Cluster) -> Option<(Watts, usize)> {
    let readings = Vec::from_iter(cluster.hosts.iter().filter_map(|host| host.power.watts()));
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
