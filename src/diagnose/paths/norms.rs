//! What healthy pairs of a rail read.
//!
//! Most pairs may be at fault, as behind the uplink between two racks. So each host is judged by
//! its best pair, and the norm starts from the median host.

use itertools::Itertools;

use crate::cluster::{Bandwidth, Cell, Cluster, Matrix, Pair, RailId};
use crate::inventory::HostId;
use crate::units::{BitsPerSec, Nanos};

/// A sample of this many hosts, and pairs of each, is enough for a median.
const SAMPLED_HOSTS: usize = 32;
const SAMPLED_PAIRS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Norms {
    pub round_trip: Option<Nanos>,
    /// The commonest class first.
    pub rates: Vec<RateNorm>,
    /// By host.
    line_rates: Vec<Option<BitsPerSec>>,
    /// By host: the user stated its line rate.
    stated: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateNorm {
    pub class: Option<BitsPerSec>,
    pub rate: BitsPerSec,
    /// Cores are the limit on most hosts, so the rate says little of the network.
    pub cpu_bound: bool,
    /// What the class reaches on most rails, where there are enough of them to tell.
    pub elsewhere: Option<BitsPerSec>,
}

impl Norms {
    /// A figure that is close to the `earlier` one stays as it was.
    pub fn estimate(cluster: &Cluster, rail: RailId, earlier: &Self) -> Self {
        let matrix = &cluster[rail].matrix;
        let senders = cluster
            .host_ids()
            .filter(|&host| !matrix.row(host).is_empty())
            .collect_vec();
        let round_trip = round_trip(matrix, &senders).map(|now| {
            let then = earlier.round_trip;
            then.filter(|then| is_close(then.0, now.0, 0.25))
                .unwrap_or(now)
        });
        let mut norms = Self {
            round_trip,
            rates: Vec::new(),
            line_rates: cluster
                .host_ids()
                .map(|host| cluster.line_rate(rail, host))
                .collect(),
            stated: cluster
                .host_ids()
                .map(|host| cluster.stated_rate(host).is_some())
                .collect(),
        };
        let classes = senders
            .into_iter()
            .into_group_map_by(|host| norms.line_rates[host.index()]);
        for (class, hosts) in classes
            .into_iter()
            .sorted_by_key(|(class, hosts)| (hosts.len(), *class))
            .rev()
        {
            if let Some(now) = norms.rate_of_class(matrix, class, &hosts) {
                let play = if now.cpu_bound { 0.2 } else { 0.03 };
                let holds = |then: &RateNorm| {
                    then.cpu_bound == now.cpu_bound && is_close(then.rate.0, now.rate.0, play)
                };
                norms
                    .rates
                    .push(earlier.rate(class).filter(holds).unwrap_or(now));
            }
        }
        norms
    }

    /// Tells each rail what its like reach. Two rails may just be of unlike speed; it takes three.
    pub fn compare_rails(cluster: &Cluster, all: &mut [Self]) {
        let transports = cluster.rails.iter().map(|rail| rail.layout.transport);
        let keyed = transports
            .clone()
            .zip(all.iter())
            .flat_map(|(transport, norms)| {
                let sound = norms.rates.iter().filter(|norm| !norm.cpu_bound);
                sound.map(move |norm| ((transport, norm.class), norm.rate))
            });
        let alike = keyed.into_group_map();
        for (transport, norms) in transports.zip(all) {
            for norm in &mut norms.rates {
                let rates = alike
                    .get(&(transport, norm.class))
                    .filter(|rates| rates.len() > 2);
                let most = rates.and_then(|rates| median(rates.iter().map(std::cmp::Reverse)));
                norm.elsewhere = most.map(|rate| *rate.0);
            }
        }
    }

    /// The line rate of the pair's slower end.
    pub fn class(&self, pair: Pair) -> Option<BitsPerSec> {
        let line_rate = |host: HostId| *self.line_rates.get(host.index())?;
        pair.hosts().into_iter().filter_map(line_rate).min()
    }

    /// The line rate of the pair's slower end, if the user stated it.
    pub fn stated(&self, pair: Pair) -> Option<BitsPerSec> {
        let class = self.class(pair)?;
        let states_it = |host: HostId| {
            self.stated[host.index()] && self.line_rates[host.index()] == Some(class)
        };
        pair.hosts().into_iter().any(states_it).then_some(class)
    }

    pub fn rate(&self, class: Option<BitsPerSec>) -> Option<RateNorm> {
        self.rates.iter().copied().find(|norm| norm.class == class)
    }

    fn rate_of_class(
        &self,
        matrix: &Matrix,
        class: Option<BitsPerSec>,
        hosts: &[HostId],
    ) -> Option<RateNorm> {
        let by_host = sample(hosts).map(|&host| {
            // One or two hosts that send slowly must not set the norm for their class.
            let back = |(pair, _): (Pair, _)| Some((pair.reversed(), matrix.get(pair.reversed())?));
            let received = cells(matrix, host)
                .take_while(|_| hosts.len() < 5)
                .filter_map(back);
            let alike = cells(matrix, host)
                .chain(received)
                .filter(|(pair, _)| self.class(*pair) == class);
            alike
                .filter_map(|(_, cell)| cell.bandwidth.measured().copied())
                .collect_vec()
        });
        let by_host: Vec<Vec<Bandwidth>> = by_host.collect();
        let bests = by_host
            .iter()
            .filter_map(|own| own.iter().map(Bandwidth::rate).max());
        let best = median(bests)?;
        let healthy = by_host
            .iter()
            .flatten()
            .filter(|cell| cell.rate() >= best * 0.8);
        Some(RateNorm {
            class,
            rate: median(healthy.clone().map(Bandwidth::rate))?,
            cpu_bound: median(healthy.map(|cell| cell.cpu_bound))?,
            elsewhere: None,
        })
    }
}

fn round_trip(matrix: &Matrix, hosts: &[HostId]) -> Option<Nanos> {
    let by_host = sample(hosts).map(|&host| {
        let measured = cells(matrix, host).filter_map(|(_, cell)| cell.latency.measured());
        measured.map(|latency| latency.p50()).collect_vec()
    });
    let by_host = by_host.collect_vec();
    let bests = by_host
        .iter()
        .filter_map(|own| own.iter().min().map(std::cmp::Reverse));
    let best = *median(bests)?.0;
    median(
        by_host
            .into_iter()
            .flatten()
            .filter(|&p50| p50 <= best * 4.0),
    )
}

/// A sample of what the host has sent.
fn cells(matrix: &Matrix, host: HostId) -> impl Iterator<Item = (Pair, &Cell)> {
    let row = matrix.row(host);
    let cells = row.sample(0, stride(row.len(), SAMPLED_PAIRS));
    cells.map(move |(peer, cell)| (Pair::new(host, peer), cell))
}

fn sample(hosts: &[HostId]) -> impl Iterator<Item = &HostId> {
    hosts.iter().step_by(stride(hosts.len(), SAMPLED_HOSTS))
}

fn stride(all: usize, most: usize) -> usize {
    all.div_ceil(most).max(1)
}

/// Of two middle values, the greater.
pub fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter().collect_vec();
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| {
        values.select_nth_unstable(middle);
        values.swap_remove(middle)
    })
}

fn is_close(a: u64, b: u64, play: f64) -> bool {
    a.abs_diff(b) as f64 <= a as f64 * play
}
