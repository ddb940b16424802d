//! Round-robin pairing of the hosts, in rounds of disjoint pairs.

use crate::model::{Cluster, HostId, RunStage};
use crate::units::Share;

/// Up to this many hosts, the first sweep covers all pairs.
const ALL_PAIRS_MAX_HOSTS: usize = 64;
/// In a larger cluster, the first sweep gives each host about this many partners.
const FIRST_SWEEP_ROUNDS: usize = 16;
/// A first sweep with more partners than this outlasts the grace period of the budget.
const PARTNERS_BEFORE_BUDGET: usize = 40;
/// Above this many hosts, even a continuous run samples the pairs.
const DENSE_MAX_HOSTS: usize = 1024;
/// Leaves room for the pairs that retests add, within 256 partners a host.
const SPARSE_ROUNDS: usize = 224;
/// Hosts this far apart in rack order are paired early, so that even a sparse matrix has pairs
/// inside each rack.
const NEAR_DISTANCES: [usize; 3] = [1, 2, 5];

/// About the share of the pairs of distant hosts that a continuous run has measured after its
/// first seconds.
pub fn measured_share(cluster: &Cluster) -> Share {
    let hosts = cluster.hosts().len();
    let partners = match (hosts, cluster.verdict().status.stage) {
        (..=ALL_PAIRS_MAX_HOSTS, RunStage::FirstSweep) if cluster.full_load().is_none() => {
            PARTNERS_BEFORE_BUDGET.min(hosts)
        }
        (..=ALL_PAIRS_MAX_HOSTS, _) => hosts,
        _ => FIRST_SWEEP_ROUNDS - 2 * NEAR_DISTANCES.len(),
    };
    Share(partners as f64 / hosts as f64)
}

#[derive(Clone, Debug)]
pub struct Pairing {
    /// Sorted by rack, for the near rounds.
    by_rack: HostOrder,
    /// For the far rounds. Shuffled, so that a few rounds sample the whole cluster evenly.
    shuffled: HostOrder,
    /// The number of far rounds, which is always odd.
    circle_rounds: usize,
}

#[derive(Clone, Debug)]
struct HostOrder {
    hosts: Vec<HostId>,
    /// By host.
    positions: Vec<usize>,
}

impl HostOrder {
    fn new(hosts: Vec<HostId>) -> Self {
        let mut positions = vec![0; hosts.len()];
        for (position, host) in hosts.iter().enumerate() {
            positions[host.index()] = position;
        }
        Self { hosts, positions }
    }

    fn position(&self, host: HostId) -> usize {
        self.positions[host.index()]
    }
}

impl Pairing {
    /// `hosts` has every host once, sorted by rack.
    pub fn new(hosts: Vec<HostId>) -> Self {
        let mut shuffled = hosts.clone();
        // A fixed seed, so that a baseline has the same pairs.
        fastrand::Rng::with_seed(0).shuffle(&mut shuffled);
        Self {
            circle_rounds: hosts.len().saturating_sub(1) | 1,
            by_rack: HostOrder::new(hosts),
            shuffled: HostOrder::new(shuffled),
        }
    }

    /// The number of rounds that covers every pair once.
    pub fn all_rounds(&self) -> usize {
        self.circle_rounds + self.near_rounds()
    }

    pub fn first_sweep_rounds(&self) -> usize {
        if self.size() <= ALL_PAIRS_MAX_HOSTS {
            self.all_rounds()
        } else {
            FIRST_SWEEP_ROUNDS
        }
    }

    /// The number of rounds that a continuous run repeats.
    pub fn routine_rounds(&self) -> usize {
        if self.size() <= DENSE_MAX_HOSTS {
            self.all_rounds()
        } else {
            SPARSE_ROUNDS
        }
    }

    /// `None` if the host has no partner in this round.
    pub fn partner(&self, host: HostId, round: usize) -> Option<HostId> {
        let near_rounds = self.near_rounds();
        // Near and far rounds alternate until the near ones are used up.
        if round >= 2 * near_rounds {
            self.far_partner(host, round - near_rounds)
        } else if round.is_multiple_of(2) {
            self.near_partner(host, round / 2)
        } else {
            self.far_partner(host, round / 2)
        }
    }

    fn size(&self) -> usize {
        self.by_rack.hosts.len()
    }

    fn near_rounds(&self) -> usize {
        if self.size() <= ALL_PAIRS_MAX_HOSTS {
            0
        } else {
            2 * NEAR_DISTANCES.len()
        }
    }

    /// Each distance takes two rounds: a host is paired upward in one, and downward in the other.
    fn near_partner(&self, host: HostId, round: usize) -> Option<HostId> {
        let (position, distance) = (self.by_rack.position(host), NEAR_DISTANCES[round / 2]);
        let pairs_upward = (position / distance + round).is_multiple_of(2);
        let other = if pairs_upward {
            position + distance
        } else {
            position.checked_sub(distance)?
        };
        self.by_rack.hosts.get(other).copied()
    }

    /// The circle method: two positions are paired when they add up to the round's number. The
    /// position that would be paired with itself gets the last one.
    fn far_partner(&self, host: HostId, round: usize) -> Option<HostId> {
        let (position, circle_rounds) = (self.shuffled.position(host), self.circle_rounds);
        let other = if position == circle_rounds {
            round * circle_rounds.div_ceil(2) % circle_rounds
        } else {
            let other = (round + circle_rounds - position) % circle_rounds;
            if other == position {
                circle_rounds
            } else {
                other
            }
        };
        let partner = *self.shuffled.hosts.get(other)?;
        let distance = self
            .by_rack
            .position(host)
            .abs_diff(self.by_rack.position(partner));
        let is_already_paired = self.near_rounds() > 0 && NEAR_DISTANCES.contains(&distance);
        (!is_already_paired).then_some(partner)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn of(size: usize) -> Pairing {
        Pairing::new(HostId::all(size).collect())
    }

    #[test]
    fn every_pair_occurs_exactly_once_and_no_host_twice_in_a_round() {
        for size in (1..=70).chain([127, 128, 250]) {
            let pairing = of(size);
            let mut paired = BTreeSet::new();
            for round in 0..pairing.all_rounds() {
                for host in HostId::all(size) {
                    if let Some(partner) = pairing.partner(host, round) {
                        assert_eq!(pairing.partner(partner, round), Some(host));
                        assert!(host != partner && paired.insert((host, partner)));
                    }
                }
            }
            assert_eq!(paired.len(), size * (size - 1), "{size} hosts");
        }
    }

    #[test]
    fn an_odd_number_of_hosts_takes_one_more_round() {
        assert_eq!(of(16).all_rounds(), 15);
        assert_eq!(of(17).all_rounds(), 17);
    }

    #[test]
    fn the_first_sweep_gives_each_host_of_a_large_cluster_near_and_far_partners() {
        let pairing = of(1000);
        for host in HostId::all(1000) {
            let distances: Vec<_> = (0..pairing.first_sweep_rounds())
                .filter_map(|round| pairing.partner(host, round))
                .map(|partner| partner.0.abs_diff(host.0))
                .collect();
            assert!(distances.contains(&1));
            assert!(distances.iter().filter(|&&distance| distance > 100).count() >= 2);
        }
    }
}
