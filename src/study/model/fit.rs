//! Fits each host's costs to timed round trips.
//!
//! M bytes from i to j take C_i + M·t_i + C_j + M·t_j + M/β_ij. R_ij(M) is that and an empty
//! reply, and F_i;jk(M) is the same from i to two peers, the slower last. Then:
//!
//! - C_i = (R_ij(0) + R_ik(0) − R_jk(0)) / 4, which includes half the wire delay
//! - t_i = (D(M) − D(0)) / M, where D = F_i;jk − max(R_ij, R_ik)
//! - 1/β_ij = (R_ij(M) − R_ij(0)) / M − t_i − t_j

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::predict::{CostModel, PeerCost};
use crate::study::stats::{Samples, mean};
use crate::units::{Bytes, median};
use crate::wire::script::Rank;

/// A shaper's bucket lets smaller transfers through too fast.
pub const FIT_SIZE: Bytes = Bytes(4 << 20);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub empty_us: f64,
    pub full_us: f64,
}

/// One pass: R and F, by the sender and its peers.
#[derive(Default)]
pub struct Timings(BTreeMap<(Rank, Vec<Rank>), Timing>);

/// Each pass gives one sample of each figure.
#[derive(Default)]
pub struct Fit {
    pub hosts: Vec<HostCost>,
    /// One way, and the mean over all pairs.
    uniform_latency_us: Samples,
    uniform_per_byte_ns: Samples,
}

#[derive(Clone, Default)]
pub struct HostCost {
    /// C
    pub fixed_us: Samples,
    /// t
    pub per_byte_ns: Samples,
    /// 1/β. It is negative where the two hosts' costs overlap, so it is no link's speed.
    pub link_from_root_ns: Samples,
    pub link_to_root_ns: Samples,
}

impl Timing {
    fn per_byte_ns(self) -> f64 {
        (self.full_us - self.empty_us) * 1e3 / FIT_SIZE.0 as f64
    }
}

impl Timings {
    pub fn get(&self, root: Rank, peers: &[Rank]) -> Option<Timing> {
        self.0.get(&(root, peers.to_vec())).copied()
    }

    pub fn insert(&mut self, root: Rank, peers: Vec<Rank>, timing: Timing) {
        self.0.insert((root, peers), timing);
    }

    /// C_i and t_i, as the medians over the host's triplets.
    fn host(&self, i: Rank) -> Option<(f64, f64)> {
        let triplet = |((_, peers), fan): (&(Rank, Vec<Rank>), &Timing)| {
            let &[j, k] = peers.as_slice() else {
                return None;
            };
            let (ij, ik, jk) = (self.get(i, &[j])?, self.get(i, &[k])?, self.get(j, &[k])?);
            let extra = Timing {
                empty_us: fan.empty_us - ij.empty_us.max(ik.empty_us),
                full_us: fan.full_us - ij.full_us.max(ik.full_us),
            };
            Some((
                (ij.empty_us + ik.empty_us - jk.empty_us) / 4.0,
                extra.per_byte_ns(),
            ))
        };
        let own = self.0.range((i, Vec::new())..(i + 1, Vec::new()));
        let (fixed, per_byte): (Vec<_>, Vec<_>) = own.filter_map(triplet).unzip();
        // Slow peers can only raise a triplet's cost per byte, so the lower median is nearer.
        let per_byte = median(per_byte.into_iter().map(Reverse))?;
        Some((median(fixed)?, per_byte.0))
    }

    /// 1/β_ij
    fn link_ns(&self, i: Rank, j: Rank) -> Option<f64> {
        Some(self.get(i, &[j])?.per_byte_ns() - self.host(i)?.1 - self.host(j)?.1)
    }

    fn mean_over_pairs(&self, figure: impl Fn(Timing) -> f64) -> Option<f64> {
        let pairs = self.0.iter().filter(|((_, peers), _)| peers.len() == 1);
        mean(&pairs.map(|(_, timing)| figure(*timing)).collect_vec())
    }
}

impl Fit {
    pub fn new(passes: &[Timings], hosts: usize) -> Self {
        let mut fit = Self {
            hosts: vec![HostCost::default(); hosts],
            ..Self::default()
        };
        // A pass that was cut short has too few triplets to stand beside whole ones.
        let whole = passes.first().map(|first| first.0.len());
        for pass in passes.iter().filter(|pass| Some(pass.0.len()) >= whole) {
            for (host, cost) in fit.hosts.iter_mut().enumerate() {
                let (fixed, per_byte) = pass.host(host).unzip();
                cost.fixed_us.push(fixed);
                cost.per_byte_ns.push(per_byte);
                cost.link_from_root_ns.push(pass.link_ns(0, host));
                cost.link_to_root_ns.push(pass.link_ns(host, 0));
            }
            fit.uniform_latency_us
                .push(pass.mean_over_pairs(|pair| pair.empty_us / 2.0));
            fit.uniform_per_byte_ns
                .push(pass.mean_over_pairs(Timing::per_byte_ns));
        }
        fit
    }

    pub fn is_precise(&self) -> bool {
        self.hosts.iter().all(|host| host.per_byte_ns.is_precise())
    }

    pub fn model(&self) -> Option<CostModel> {
        let (root, peers) = self.hosts.split_first()?;
        let peer = |cost: &HostCost| {
            let own = cost.per_byte_ns.mean()?;
            Some(PeerCost {
                fixed_us: cost.fixed_us.mean()?,
                scatter_ns: own + cost.link_from_root_ns.mean()?,
                gather_ns: own + cost.link_to_root_ns.mean()?,
            })
        };
        Some(CostModel {
            root_fixed_us: root.fixed_us.mean()?,
            root_per_byte_ns: root.per_byte_ns.mean()?,
            peers: peers.iter().map(peer).collect::<Option<_>>()?,
        })
    }

    /// The uniform model: one latency and one rate for all pairs, and no cost of a host's own.
    pub fn uniform_model(&self) -> Option<CostModel> {
        let per_byte_ns = self.uniform_per_byte_ns.mean()?;
        let peer = PeerCost {
            fixed_us: self.uniform_latency_us.mean()?,
            scatter_ns: per_byte_ns,
            gather_ns: per_byte_ns,
        };
        Some(CostModel {
            root_fixed_us: 0.0,
            root_per_byte_ns: 0.0,
            peers: vec![peer; self.hosts.len() - 1],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timings_that_follow_the_model_give_its_parameters_back() {
        let (fixed, per_byte, link) = ([3.0, 5.0, 11.0], [0.5, 1.0, 2.0], 8.0);
        let cost = |fixed_us: f64, ns: f64| Timing {
            empty_us: fixed_us,
            full_us: fixed_us + ns * FIT_SIZE.0 as f64 / 1e3,
        };
        let pair = |i: usize, j: usize| {
            (
                2.0 * (fixed[i] + fixed[j]),
                per_byte[i] + per_byte[j] + link,
            )
        };
        let mut timings = Timings::default();
        for (i, j, k) in [(0, 1, 2), (1, 0, 2), (2, 0, 1)] {
            for peer in [j, k] {
                timings.insert(i, vec![peer], cost(pair(i, peer).0, pair(i, peer).1));
            }
            let fan = cost(pair(i, k).0 + 2.0 * fixed[i], pair(i, k).1 + per_byte[i]);
            timings.insert(i, vec![j, k], fan);
        }

        let fit = Fit::new(&[timings], 3);
        let near =
            |samples: &Samples, expected: f64| (samples.mean().unwrap() - expected).abs() < 1e-9;
        for (host, cost) in fit.hosts.iter().enumerate() {
            assert!(near(&cost.fixed_us, fixed[host]));
            assert!(near(&cost.per_byte_ns, per_byte[host]));
        }
        assert!(near(&fit.hosts[2].link_to_root_ns, link));
    }
}
