//! Which experiments the fit needs, and which of them can run together.

use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::Itertools;

use super::collective::Operation;
use super::fit::{FIT_SIZE, Timing, Timings};
use crate::study::trial::EMPTY;
use crate::study::{Abort, Testbed, Trial};
use crate::units::median;
use crate::wire::script::Rank;

/// One triplet may mislead, as where both of a host's peers are slower than it is.
const TRIPLETS_PER_HOST: usize = 3;

type Triplet = [Rank; 3];
/// A root, and the peers that it sends to in turn.
type Experiment = (Rank, Vec<Rank>);

/// One pass over all experiments.
pub async fn measure(testbed: &mut impl Testbed, timings: &mut Timings) -> Result<(), Abort> {
    let hosts = testbed.hosts().len();
    for round in rounds(hosts) {
        for (from, to) in [(0, 1), (1, 2), (2, 0), (1, 0), (2, 1), (0, 2)] {
            let pairs = round.iter().map(|hosts| (hosts[from], vec![hosts[to]]));
            run_together(testbed, pairs.collect(), timings).await?;
        }
        for root in 0..3 {
            let fan = |hosts: &Triplet| {
                let time =
                    |peer: &Rank| timings.get(hosts[root], &[*peer]).map(|time| time.full_us);
                let mut peers = vec![hosts[(root + 1) % 3], hosts[(root + 2) % 3]];
                if time(&peers[0]) > time(&peers[1]) {
                    peers.reverse();
                }
                (hosts[root], peers)
            };
            run_together(testbed, round.iter().map(fan).collect(), timings).await?;
        }
    }
    // A collective uses every link of its root.
    for (from, to) in (1..hosts).flat_map(|peer| [(0, peer), (peer, 0)]) {
        run_together(testbed, vec![(from, vec![to])], timings).await?;
    }
    Ok(())
}

/// Times those of some disjoint experiments that this pass has not timed yet.
async fn run_together(
    testbed: &mut impl Testbed,
    mut experiments: Vec<Experiment>,
    timings: &mut Timings,
) -> Result<(), Abort> {
    experiments.retain(|(root, peers)| timings.get(*root, peers).is_none());
    if experiments.is_empty() {
        return Ok(());
    }
    let trial = |size| {
        let one = |(root, peers): &Experiment| Operation::Scatter.trial(*root, peers, size);
        Trial::side_by_side(experiments.iter().map(one))
    };
    let empty = testbed.run(&trial(EMPTY)).await?;
    let full = testbed.run(&trial(FIT_SIZE)).await?;
    for (root, peers) in experiments {
        let times = median(empty.times(root, 0)).zip(median(full.times(root, 0)));
        if let Some((empty_us, full_us)) = times {
            timings.insert(root, peers, Timing { empty_us, full_us });
        }
    }
    Ok(())
}

/// Rounds of disjoint triplets, none twice, until every host has been in enough.
fn rounds(hosts: usize) -> Vec<Vec<Triplet>> {
    let wanted = TRIPLETS_PER_HOST.min((hosts - 1) * (hosts - 2) / 2);
    let mut random = Rng::with_seed(1);
    let (mut rounds, mut seen, mut turns) = (Vec::new(), BTreeSet::new(), vec![0; hosts]);
    let mut by_need = true;
    while turns.iter().any(|turns| *turns < wanted) {
        let mut order = (0..hosts).collect_vec();
        random.shuffle(&mut order);
        if by_need {
            order.sort_by_key(|host| turns[*host]);
        }
        let (triplets, _) = order.as_chunks_mut::<3>();
        triplets
            .iter_mut()
            .for_each(|triplet| triplet.sort_unstable());
        // If the least used hosts were a triplet already, the next round is purely random.
        by_need = !seen.contains(&triplets[0]);
        let needed = |triplet: &Triplet| triplet.iter().any(|host| turns[*host] < wanted);
        let round = triplets.iter().copied().filter(needed);
        let round = round.filter(|triplet| seen.insert(*triplet)).collect_vec();
        round.iter().flatten().for_each(|host| turns[*host] += 1);
        rounds.extend((!round.is_empty()).then_some(round));
    }
    rounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_is_in_several_triplets_and_in_one_at_a_time() {
        assert_eq!(rounds(3), [[[0, 1, 2]]]);
        for hosts in 4..=128 {
            let rounds = rounds(hosts);
            assert!(
                rounds.len() <= 6,
                "{hosts} hosts take {} rounds",
                rounds.len()
            );
            assert!(
                rounds
                    .iter()
                    .all(|round| round.iter().flatten().all_unique())
            );
            let turns = rounds.iter().flatten().flatten().counts();
            assert!((0..hosts).all(|host| turns[&host] >= TRIPLETS_PER_HOST));
        }
    }
}
