//! Who meets whom: a round-robin tournament, whose rounds are sets of disjoint pairs.

use crate::inventory::HostId;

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
    seats: Vec<HostId>,
    seat_of: Vec<usize>,
    /// The rounds of the circle method: always odd.
    circle: usize,
    /// Steps through those rounds so that the early ones are spread over the whole cluster.
    stride: usize,
}

impl Tournament {
    /// `seats` has every host once, with rack mates side by side.
    pub fn new(seats: Vec<HostId>) -> Self {
        let mut seat_of = vec![0; seats.len()];
        for (seat, host) in seats.iter().enumerate() {
            seat_of[host.index()] = seat;
        }
        let circle = seats.len().saturating_sub(1) | 1;
        let golden = (circle as f64 * 0.618) as usize;
        let stride = (golden.max(1)..).find(|&step| gcd(step, circle) == 1);
        Self {
            seats,
            seat_of,
            circle,
            stride: stride.unwrap_or(1),
        }
    }

    /// The rounds in which every pair meets once.
    pub fn all_rounds(&self) -> usize {
        self.circle + self.near_rounds()
    }

    pub fn opening_rounds(&self) -> usize {
        if self.seats.len() <= SMALL {
            self.all_rounds()
        } else {
            OPENING_ROUNDS
        }
    }

    /// The rounds that a long run goes through again and again.
    pub fn lasting_rounds(&self) -> usize {
        if self.seats.len() <= DENSE {
            self.all_rounds()
        } else {
            SPARSE_ROUNDS
        }
    }

    /// `None` is a bye.
    pub fn partner(&self, host: HostId, round: usize) -> Option<HostId> {
        let seat = self.seat_of[host.index()];
        let near_rounds = self.near_rounds();
        // Near and far rounds take turns until the near ones are used up.
        let other = if round >= 2 * near_rounds {
            self.across(seat, round - near_rounds)
        } else if round.is_multiple_of(2) {
            beside(seat, round / 2)
        } else {
            self.across(seat, round / 2)
        };
        self.seats.get(other?).copied()
    }

    fn near_rounds(&self) -> usize {
        if self.seats.len() <= SMALL {
            0
        } else {
            2 * NEAR.len()
        }
    }

    /// The circle method: seats meet when their numbers add up to the round's.
    fn across(&self, seat: usize, round: usize) -> Option<usize> {
        let circle = self.circle;
        let sum = round * self.stride % circle;
        let other = if seat == circle {
            sum * circle.div_ceil(2) % circle
        } else {
            let other = (sum + circle - seat) % circle;
            if other == seat { circle } else { other }
        };
        let met_already = self.near_rounds() > 0 && NEAR.contains(&seat.abs_diff(other));
        (!met_already).then_some(other)
    }
}

/// Each distance takes two rounds: in one a seat looks up, and in the other down.
fn beside(seat: usize, round: usize) -> Option<usize> {
    let distance = NEAR[round / 2];
    if (seat / distance + round).is_multiple_of(2) {
        Some(seat + distance)
    } else {
        seat.checked_sub(distance)
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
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
            assert!(distances.iter().filter(|&&distance| distance > 100).count() >= 6);
        }
    }
}
