//! A rail in a few figures.

use itertools::Itertools;

use crate::model::{Cluster, PairState, RailId};
use crate::text::counted;
use crate::units::{BitsPerSec, Nanos};

pub struct Figures {
    pub rail: RailId,
    /// The typical ones.
    pub round_trip: Option<Nanos>,
    pub rate: Option<BitsPerSec>,
    /// The ordered pairs that were sent a probe.
    pub pairs_probed: usize,
    /// A core was the limit in most bursts.
    cpu_bound: bool,
    /// The ordered pairs that were tried, by their state.
    states: [(&'static str, usize); 5],
}

impl Figures {
    /// By rail.
    pub fn of(cluster: &Cluster) -> Vec<Self> {
        cluster
            .rail_ids()
            .map(|rail| Self::new(cluster, rail))
            .collect()
    }

    fn new(cluster: &Cluster, rail: RailId) -> Self {
        let (matrix, typical) = (&cluster[rail].matrix, &cluster[rail].typical);
        let trains = matrix
            .iter()
            .filter_map(|(_, cell)| cell.latency.measured());
        let bursts = || {
            matrix
                .iter()
                .filter_map(|(_, cell)| cell.bandwidth.measured())
        };
        let count = |state| {
            let pairs = matrix.iter().map(|(pair, _)| pair);
            pairs
                .filter(|&pair| cluster.pair_state(rail, pair) == state)
                .count()
        };
        let states = [
            (PairState::Ok, "measured"),
            (PairState::Busy, "busy"),
            (PairState::Blocked, "blocked"),
            (PairState::Failed, "failed"),
            (PairState::NotConnected, "not connected"),
        ];
        // A run that was cut short may not have come to say what is typical.
        let median_trip = || median(trains.map(|train| train.p50()).collect());
        let median_rate = || median(bursts().map(|burst| burst.rate()).collect());
        Self {
            rail,
            pairs_probed: matrix.iter().count() - count(PairState::NotConnected),
            round_trip: typical.round_trip.or_else(median_trip),
            rate: typical.commonest_rate().or_else(median_rate),
            cpu_bound: median(bursts().map(|burst| burst.cpu_bound).collect()) == Some(true),
            states: states.map(|(state, word)| (word, count(state))),
        }
    }

    /// `238 pairs measured, 2 blocked`
    pub fn coverage(&self) -> String {
        let mut states = self.states.iter().filter(|(_, count)| *count > 0);
        let Some((word, count)) = states.next() else {
            return "no pair was probed".into();
        };
        let first = format!("{} {word}", counted(*count, "pair"));
        let rest = states.map(|(word, count)| format!("{count} {word}"));
        std::iter::once(first).chain(rest).join(", ")
    }

    /// `191 Mb/s`, or one for each speed of host.
    pub fn rates(&self, cluster: &Cluster) -> Option<String> {
        let others = cluster[self.rail].typical.rates.iter().skip(1);
        let rates = std::iter::once(self.rate?).chain(others.map(|typical| typical.rate));
        let rates = rates.map(|rate| rate.to_string()).unique().join(" or ");
        Some(if self.cpu_bound {
            format!("at least {rates} (a CPU was the limit)")
        } else {
            rates
        })
    }
}

pub fn median<T: Ord + Copy>(mut values: Vec<T>) -> Option<T> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}
