//! What healthy pairs of a rail read.
//!
//! Most pairs may be at fault, as behind the uplink between two racks. So each host is judged by
//! its best pair, and the norm starts from the median host. Most hosts may be at fault too: then the
//! few that are much faster set the norm, if their ports say that all hosts are of one speed.

use itertools::Itertools;

use super::loss::busy::BusyLoss;
use crate::model::cabling::Reach;
use crate::model::expect::{self, HEALTHY_SHARE, LinkSpeed};
use crate::model::{
    Bandwidth, Cell, Cluster, HostId, Matrix, Pair, Rail, RailId, RoundTripByReach, TypicalRate,
};
use crate::units::{BitsPerSec, Nanos, median, median_by};

/// A sample of this many hosts, and pairs of each, is enough for a median.
const SAMPLED_HOSTS: usize = 32;
const SAMPLED_PAIRS: usize = 64;
/// The search for a few fast hosts needs a wider sample.
const SEARCHED_HOSTS: usize = 512;
/// A reading may exceed its port's speed by this factor through timing alone.
const TIMING_ERROR: f64 = 1.05;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Norms {
    pub round_trip: Option<Nanos>,
    pub round_trip_by_reach: RoundTripByReach,
    pub busy_loss: BusyLoss,
    /// The commonest class first.
    pub rates: Vec<RateNorm>,
    /// By host.
    speeds: Vec<LinkSpeed>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateNorm {
    pub class: Option<BitsPerSec>,
    pub rate: BitsPerSec,
    /// The highest that `rate` has been in this run.
    peak: BitsPerSec,
    /// Cores are the limit on most hosts, so the rate says little of the network.
    pub cpu_bound: bool,
    /// What the class reaches on comparable rails, where there are enough of them to tell.
    pub elsewhere: Option<BitsPerSec>,
    /// What the hosts' physical NICs can carry, unless the user configured a rate.
    pub nic_capacity: Option<BitsPerSec>,
    pub fast_pair: Option<FastPair>,
}

impl RateNorm {
    /// Most hosts are slow, and `rate` is that of the few fast ones.
    pub fn is_set_by_few(&self) -> bool {
        self.class.is_some() && self.fast_pair.is_some_and(|fast| fast.is_repeated)
    }

    /// The NICs' capacity, if `rate` is under half of it.
    pub fn capacity_far_above(&self, rate: BitsPerSec) -> Option<BitsPerSec> {
        expect::capacity_far_above(self.nic_capacity, rate)
    }

    pub fn typical(&self) -> TypicalRate {
        TypicalRate {
            line_rate: self.class,
            rate: self.rate,
            peak: self.peak,
            cpu_bound: self.cpu_bound,
            other_rails: self.elsewhere,
            nic_capacity: self.nic_capacity,
        }
    }

    /// `newer` differs too little to judge all readings again.
    fn still_holds(&self, newer: &Self) -> bool {
        let margin = if newer.cpu_bound { 0.2 } else { 0.03 };
        let outline = |norm: &Self| {
            let unconfirmed = |fast: FastPair| (!fast.is_repeated).then_some(fast.pair);
            (
                norm.cpu_bound,
                norm.nic_capacity,
                norm.fast_pair.map(unconfirmed),
            )
        };
        outline(self) == outline(newer) && is_close(self.rate.0, newer.rate.0, margin)
    }
}

/// A pair that is much faster than the best pair of most hosts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FastPair {
    pub pair: Pair,
    pub rate: BitsPerSec,
    cpu_bound: bool,
    /// The reverse direction, or another pair of the sender, is fast too. One reading may be wrong.
    pub is_repeated: bool,
}

impl Norms {
    /// A figure that is close to the `earlier` one stays as it was.
    pub fn estimate(cluster: &Cluster, rail: RailId, earlier: &Self) -> Self {
        let matrix = &cluster[rail].matrix;
        let senders = cluster
            .host_ids()
            .filter(|&host| !matrix.row(host).is_empty())
            .collect_vec();
        let healthy = healthy_round_trips(&cluster[rail], &senders);
        let steady = |now: Option<Nanos>, then: Option<Nanos>| {
            now.map(|now| {
                then.filter(|then| is_close(then.0, now.0, 0.25))
                    .unwrap_or(now)
            })
        };
        let round_trip = steady(
            median(healthy.iter().map(|(_, p50)| *p50)),
            earlier.round_trip,
        );
        let by_reach = [Reach::Leaf, Reach::Spine, Reach::Core].map(|reach| {
            let alike = healthy.iter().filter(|(own, _)| *own == Some(reach));
            let then = earlier.round_trip_by_reach.0[reach as usize];
            steady(median(alike.map(|(_, p50)| *p50)), then)
        });
        let port = |host| {
            let attachment = cluster[rail].layout.attachments(host).first()?;
            Some(&cluster[host].port(&attachment.port)?.facts)
        };
        let mut norms = Self {
            round_trip,
            round_trip_by_reach: RoundTripByReach(by_reach),
            busy_loss: BusyLoss::estimate(cluster, rail),
            rates: Vec::new(),
            speeds: cluster
                .host_ids()
                .map(|host| LinkSpeed::of_host(cluster, rail, host))
                .collect(),
        };
        let classes = senders
            .into_iter()
            .into_group_map_by(|host| norms.speeds[host.index()].line_rate);
        for (class, hosts) in classes
            .into_iter()
            .sorted_by_key(|(class, hosts)| (hosts.len(), *class))
            .rev()
        {
            let Some(mut now) = norms.rate_of_class(matrix, class, &hosts) else {
                continue;
            };
            let then = earlier.rate(class);
            if !hosts
                .iter()
                .any(|host| norms.speeds[host.index()].configured().is_some())
            {
                let capacity = |&host: &HostId| cluster[host].capacity(port(host)?);
                now.nic_capacity = median(sample(&hosts).map(capacity)).flatten();
                now.fast_pair = norms.fast_pair(matrix, &hosts, &now, then);
            }
            if let Some(fast) = now.fast_pair.filter(|_| now.is_set_by_few()) {
                (now.rate, now.cpu_bound) = (fast.rate, fast.cpu_bound);
            }
            now.peak = then.map_or(now.rate, |then| then.peak.max(now.rate));
            let then = then.filter(|then| then.still_holds(&now));
            norms.rates.push(then.unwrap_or(now));
        }
        norms
    }

    /// Tells each rail what comparable rails reach. Physical NICs of one capacity should all match
    /// the best rail. Other ports may differ by design, so it takes a majority of three or more.
    pub fn compare_rails(cluster: &Cluster, all: &mut [Self]) {
        let transports = cluster.rails().iter().map(|rail| rail.layout.transport);
        let key = |transport, norm: &RateNorm| (transport, norm.class, norm.nic_capacity);
        let keyed = transports
            .clone()
            .zip(all.iter())
            .flat_map(|(transport, norms)| {
                let network_bound = norms.rates.iter().filter(|norm| !norm.cpu_bound);
                network_bound.map(move |norm| (key(transport, norm), norm.rate))
            });
        let alike = keyed.into_group_map();
        for (transport, norms) in transports.zip(all) {
            for norm in &mut norms.rates {
                let rates = alike
                    .get(&key(transport, norm))
                    .into_iter()
                    .flatten()
                    .copied();
                norm.elsewhere = match (norm.nic_capacity, rates.clone().count()) {
                    (Some(_), 2..) => rates.max(),
                    (None, 3..) => median(rates.map(std::cmp::Reverse)).map(|rate| rate.0),
                    _ => None,
                };
            }
        }
    }

    pub fn speed(&self, pair: Pair) -> LinkSpeed {
        let speed = |host: HostId| self.speeds.get(host.index()).copied().unwrap_or_default();
        speed(pair.from).slower(speed(pair.to))
    }

    /// The line rate of the pair's slower end.
    pub fn class(&self, pair: Pair) -> Option<BitsPerSec> {
        self.speed(pair).line_rate
    }

    /// The line rate of the pair's slower end, if the user configured it.
    pub fn configured(&self, pair: Pair) -> Option<BitsPerSec> {
        self.speed(pair).configured()
    }

    pub fn fast_pairs(&self) -> impl Iterator<Item = FastPair> {
        self.rates.iter().filter_map(|norm| norm.fast_pair)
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
                .filter_map(|(pair, cell)| Some((pair, *cell.bandwidth.measured()?)))
                .collect_vec()
        });
        let mut by_host = by_host.collect_vec();
        // If most readings exceed the ports' speed, it is that speed which is wrong.
        let is_off_wire = |(pair, cell): &(Pair, Bandwidth)| self.exceeds_port_speed(*pair, cell);
        if median(by_host.iter().flatten().map(is_off_wire)) == Some(false) {
            for own in &mut by_host {
                own.retain(|reading| !is_off_wire(reading));
            }
        }
        let bests = by_host
            .iter()
            .filter_map(|own| own.iter().map(|(_, cell)| cell.rate()).max());
        let best = median(bests)?;
        let all = by_host.iter().flatten().map(|(_, cell)| cell);
        let healthy = all.filter(|cell| cell.rate() >= best * HEALTHY_SHARE);
        Some(RateNorm {
            class,
            rate: median(healthy.clone().map(Bandwidth::rate))?,
            cpu_bound: median(healthy.map(|cell| cell.cpu_bound))?,
            peak: BitsPerSec(0),
            elsewhere: None,
            nic_capacity: None,
            fast_pair: None,
        })
    }

    /// Such a burst never crossed the wire, as between two VMs on one machine.
    fn exceeds_port_speed(&self, pair: Pair, bandwidth: &Bandwidth) -> bool {
        self.speed(pair)
            .reported
            .is_some_and(|speed| bandwidth.rate() > speed * TIMING_ERROR)
    }

    /// The median of the hosts' fastest pairs that are far above what `most` hosts reach.
    fn fast_pair(
        &self,
        matrix: &Matrix,
        hosts: &[HostId],
        most: &RateNorm,
        earlier: Option<RateNorm>,
    ) -> Option<FastPair> {
        if most.cpu_bound {
            return None;
        }
        let least = most.rate * HEALTHY_SHARE.recip();
        let if_fast = |pair: Pair, cell: &Cell| {
            let bandwidth = cell.bandwidth.measured().filter(|bandwidth| {
                bandwidth.rate() > least
                    && self.class(pair) == most.class
                    && !self.exceeds_port_speed(pair, bandwidth)
            });
            Some((pair, *bandwidth?))
        };
        // One disturbed reading must not undo what two have shown.
        let earlier = earlier.and_then(|norm| norm.fast_pair);
        let was_repeated = earlier.is_some_and(|fast| fast.is_repeated);
        let searched = hosts.iter().step_by(stride(hosts.len(), SEARCHED_HOSTS));
        let fastest = searched.filter_map(|&host| {
            let fast = cells(matrix, host).filter_map(|(pair, cell)| if_fast(pair, cell));
            let fast = fast.collect_vec();
            let &(pair, bandwidth) = fast.iter().max_by_key(|(_, cell)| cell.rate())?;
            let back = matrix.get(pair.reversed());
            let is_mutual = back.is_some_and(|cell| if_fast(pair.reversed(), cell).is_some());
            Some(FastPair {
                pair,
                rate: bandwidth.rate(),
                cpu_bound: bandwidth.cpu_bound,
                is_repeated: was_repeated || is_mutual || fast.len() > 1,
            })
        });
        let fastest = fastest.max_set_by_key(|fast| fast.is_repeated);
        median_by(fastest, |a, b| a.rate.cmp(&b.rate))
    }
}

/// A sample of the round trips that are not far above the median host's best.
fn healthy_round_trips(rail: &Rail, hosts: &[HostId]) -> Vec<(Option<Reach>, Nanos)> {
    let by_host = sample(hosts).map(|&host| {
        let p50 =
            |(pair, cell): (Pair, &Cell)| Some((rail.reach(pair), cell.latency.measured()?.p50()));
        cells(&rail.matrix, host).filter_map(p50).collect_vec()
    });
    let by_host = by_host.collect_vec();
    let bests = by_host
        .iter()
        .filter_map(|own| own.iter().map(|(_, p50)| *p50).min());
    let longest = median(bests.map(std::cmp::Reverse)).map(|best| best.0 * 4.0);
    let all = by_host.into_iter().flatten();
    all.filter(|&(_, p50)| Some(p50) <= longest).collect()
}

/// A sample of what the host has sent.
fn cells(matrix: &Matrix, host: HostId) -> impl Iterator<Item = (Pair, &Cell)> {
    let row = matrix.row(host);
    let cells = row.sample(0, stride(row.len(), SAMPLED_PAIRS));
    cells.map(move |(peer, cell)| (Pair::new(host, peer), cell))
}

pub fn sample(hosts: &[HostId]) -> impl Iterator<Item = &HostId> {
    hosts.iter().step_by(stride(hosts.len(), SAMPLED_HOSTS))
}

fn stride(all: usize, most: usize) -> usize {
    all.div_ceil(most).max(1)
}

fn is_close(a: u64, b: u64, margin: f64) -> bool {
    a.abs_diff(b) as f64 <= a as f64 * margin
}
