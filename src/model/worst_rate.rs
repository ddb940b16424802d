//! The worst that a host's bursts have read in a run, which the cells forget.

use smallvec::SmallVec;

use super::HostId;
use crate::units::BitsPerSec;

/// A slow peer spoils a reading, so it takes this many peers in a row.
const PEERS: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct WorstRate {
    recent: SmallVec<[(HostId, BitsPerSec); PEERS]>,
    pub lowest: Option<BitsPerSec>,
}

impl WorstRate {
    pub(super) fn record(&mut self, peer: HostId, rate: BitsPerSec) {
        self.recent.retain(|(known, _)| *known != peer);
        if self.recent.len() == PEERS {
            self.recent.remove(0);
        }
        self.recent.push((peer, rate));
        let best = self.recent.iter().map(|(_, rate)| *rate).max();
        let best = best.filter(|_| self.recent.len() == PEERS);
        self.lowest = self.lowest.into_iter().chain(best).min();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rate_that_is_low_with_three_peers_in_a_row_is_kept() {
        let mut worst = WorstRate::default();
        let mut record = |series: &[(u32, u64)]| {
            for &(peer, rate) in series {
                worst.record(HostId(peer), BitsPerSec(rate));
            }
            worst.lowest.map(|rate| rate.0)
        };
        assert_eq!(record(&[(1, 10), (1, 10), (1, 10), (2, 90)]), None);
        assert_eq!(record(&[(3, 95), (1, 10), (1, 10)]), Some(95));
        assert_eq!(record(&[(2, 50), (3, 40), (1, 90), (2, 90)]), Some(50));
    }
}
