//! Who meets whom: a round-robin tournament, whose rounds are sets of disjoint pairs.

use crate::model::HostId;

/// Up to this many hosts, the first sweep covers all pairs.
const SMALL: usize = 64;
/// Above that, it gives each host about this many partners.
const OPENING_ROUNDS: usize = 16;
/// Above this many hosts the matrix stays sparse for good.
const DENSE: usize = 1024;
/// Leaves room for the pairs that retests add, within 256 partners a host.
const SPARSE_ROUNDS: usize = 224;
/// Seats this far apart meet early, so that even a sparse matrix has pairs inside each rack.
const NEAR: [usize; 3] = [1, 2, 5];

#[derive(Clone, Debug)]
pub struct Tournament {
    /// Rack mates side by side, for the near rounds.
    bench: Seating,
    /// For the circle method. Shuffled, so that a few rounds sample the whole cluster evenly.
    table: Seating,
    /// The rounds of the circle method: always odd.
    circle: usize,
}

#[derive(Clone, Debug)]
struct Seating {
    hosts: Vec<HostId>,
    /// By host.
    seats: Vec<usize>,
}

impl Seating {
    fn new(hosts: Vec<HostId>) -> Self {
        let mut seats = vec![0; hosts.len()];
        for (seat, host) in hosts.iter().enumerate() {
            seats[host.index()] = seat;
        }
        Self { hosts, seats }
    }

    fn seat(&self, host: HostId) -> usize {
        self.seats[host.index()]
    }
}

impl Tournament {
    /// `hosts` has every host once, with rack mates side by side.
    pub fn new(hosts: Vec<HostId>) -> Self {
        let mut shuffled = hosts.clone();
        // A fixed seed, so that a baseline has the same pairs.
        fastrand::Rng::with_seed(0).shuffle(&mut shuffled);
        Self {
            circle: hosts.len().saturating_sub(1) | 1,
            bench: Seating::new(hosts),
            table: Seating::new(shuffled),
        }
    }

    /// The rounds in which every pair meets once.
    pub fn all_rounds(&self) -> usize {
        self.circle + self.near_rounds()
    }

    pub fn opening_rounds(&self) -> usize {
        if self.size() <= SMALL {
            self.all_rounds()
        } else {
            OPENING_ROUNDS
        }
    }

    /// The rounds that a long run goes through again and again.
    pub fn lasting_rounds(&self) -> usize {
        if self.size() <= DENSE {
            self.all_rounds()
        } else {
            SPARSE_ROUNDS
        }
    }

    /// `None` is a bye.
    pub fn partner(&self, host: HostId, round: usize) -> Option<HostId> {
        let near_rounds = self.near_rounds();
        // Near and far rounds take turns until the near ones are used up.
        if round >= 2 * near_rounds {
            self.across(host, round - near_rounds)
        } else if round.is_multiple_of(2) {
            self.beside(host, round / 2)
        } else {
            self.across(host, round / 2)
        }
    }

    fn size(&self) -> usize {
        self.bench.hosts.len()
    }

    fn near_rounds(&self) -> usize {
        if self.size() <= SMALL {
            0
        } else {
            2 * NEAR.len()
        }
    }

    /// Each distance takes two rounds: in one a seat looks up, and in the other down.
    fn beside(&self, host: HostId, round: usize) -> Option<HostId> {
        let (seat, distance) = (self.bench.seat(host), NEAR[round / 2]);
        let looks_up = (seat / distance + round).is_multiple_of(2);
        let other = if looks_up {
            seat + distance
        } else {
            seat.checked_sub(distance)?
        };
        self.bench.hosts.get(other).copied()
    }

    /// The circle method: seats meet when their numbers add up to the round's, and the one that
    /// would meet itself meets the last.
    fn across(&self, host: HostId, round: usize) -> Option<HostId> {
        let (seat, circle) = (self.table.seat(host), self.circle);
        let other = if seat == circle {
            round * circle.div_ceil(2) % circle
        } else {
            let other = (round + circle - seat) % circle;
            if other == seat { circle } else { other }
        };
        let partner = *self.table.hosts.get(other)?;
        let distance = self.bench.seat(host).abs_diff(self.bench.seat(partner));
        let has_met = self.near_rounds() > 0 && NEAR.contains(&distance);
        (!has_met).then_some(partner)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn of(size: usize) -> Tournament {
        Tournament::new(HostId::all(size).collect())
    }

    #[test]
    fn every_pair_meets_exactly_once_and_no_host_twice_in_a_round() {
        for size in (1..=70).chain([127, 128, 250]) {
            let tournament = of(size);
            let mut met = BTreeSet::new();
            for round in 0..tournament.all_rounds() {
                for host in HostId::all(size) {
                    if let Some(partner) = tournament.partner(host, round) {
                        assert_eq!(tournament.partner(partner, round), Some(host));
                        assert!(host != partner && met.insert((host, partner)));
                    }
                }
            }
            assert_eq!(met.len(), size * (size - 1), "{size} hosts");
        }
    }

    #[test]
    fn an_odd_number_of_hosts_takes_one_more_round() {
        assert_eq!(of(16).all_rounds(), 15);
        assert_eq!(of(17).all_rounds(), 17);
    }

    #[test]
    fn the_opening_gives_each_host_of_a_large_cluster_near_and_far_partners() {
        let tournament = of(1000);
        for host in HostId::all(1000) {
            let distances: Vec<_> = (0..tournament.opening_rounds())
                .filter_map(|round| tournament.partner(host, round))
                .map(|partner| partner.0.abs_diff(host.0))
                .collect();
            assert!(distances.contains(&1));
            assert!(distances.iter().filter(|&&distance| distance > 100).count() >= 2);
        }
    }
}
