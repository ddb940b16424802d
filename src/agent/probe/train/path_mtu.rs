//! Binary search for the path MTU, where any packet may also be lost by chance.

/// The full size is tried this often before the search starts, so that one loss costs little.
const FIRST_TRIES: u8 = 3;
/// A size is too large once it was lost this often in a row: at 20% loss, a chance of 4 in 10⁹.
const CONCLUSIVE_LOSSES: u8 = 12;

#[derive(Clone, Copy, Debug)]
pub struct MtuSearch {
    full: u16,
    passed: u16,
    /// The smallest size that has been lost every time. `losses` says how many times.
    suspect: u16,
    losses: u8,
}

impl MtuSearch {
    /// Packets of `passed` bytes are known to arrive.
    pub fn new(passed: u16, full: u16) -> Self {
        Self {
            full,
            passed,
            suspect: full,
            losses: 0,
        }
    }

    /// The size to try next, until the search is over.
    pub fn next(&self) -> Option<u16> {
        if self.passed >= self.full || self.losses >= CONCLUSIVE_LOSSES {
            None
        } else if self.suspect == self.full && self.losses < FIRST_TRIES {
            Some(self.full)
        } else {
            Some(self.passed + (self.suspect - self.passed).div_ceil(2))
        }
    }

    /// After trying one size, the largest packet to have arrived so far is `largest`.
    pub fn record(&mut self, tried: u16, largest: u16) {
        self.passed = self.passed.max(largest);
        if self.passed >= self.suspect {
            *self = Self::new(self.passed, self.full);
        } else if tried == self.suspect {
            self.losses += 1;
        } else if tried > self.passed {
            (self.suspect, self.losses) = (tried, 1);
        }
    }

    /// The path MTU, if it is proven to be under the full size.
    pub fn reduced_mtu(&self) -> Option<u16> {
        (self.losses >= CONCLUSIVE_LOSSES).then_some(self.passed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The result, and the packets that it took.
    fn search(full: u16, limit: u16, mut lost: impl FnMut() -> bool) -> (Option<u16>, usize) {
        let mut search = MtuSearch::new(52, full);
        let (mut largest, mut packets) = (52, 0);
        while let Some(size) = search.next() {
            if size <= limit && !lost() {
                largest = size.max(largest);
            }
            search.record(size, largest);
            packets += 1;
        }
        (search.reduced_mtu(), packets)
    }

    #[test]
    fn a_healthy_path_takes_one_packet_and_a_black_hole_few() {
        assert_eq!(search(9000, 9000, || false), (None, 1));
        let (found, packets) = search(9000, 1500, || false);
        assert_eq!(found, Some(1500));
        assert!(packets <= 28, "{packets}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn random_loss_does_not_change_the_mtu_found(
            full in 576..=u16::MAX,
            short_by in prop_oneof![Just(0), 1..500_u16],
            losses in prop::collection::vec(prop::bool::weighted(0.2), 500),
        ) {
            let limit = full - short_by;
            let mut losses = losses.into_iter();
            let (found, _) = search(full, limit, || losses.next().unwrap());
            prop_assert_eq!(found, (limit < full).then_some(limit));
        }
    }
}
