//! Predicts the time of a collective from the fitted costs.

use itertools::Itertools;

use super::collective::Operation;
use crate::study::stats::mean;
use crate::units::Bytes;
use crate::wire::script::Rank;

/// Host 0 is the root.
pub struct CostModel {
    pub root_fixed_us: f64,
    pub root_per_byte_ns: f64,
    pub peers: Vec<PeerCost>,
}

/// A peer's own cost together with its link's.
#[derive(Clone, Copy)]
pub struct PeerCost {
    pub fixed_us: f64,
    pub scatter_ns: f64,
    pub gather_ns: f64,
}

/// In microseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    /// n(C_0 + M·t_0) + max a_i
    pub overlapping: f64,
    /// n(C_0 + M·t_0) + Σ a_i
    pub serial: f64,
}

impl CostModel {
    /// Each peer's a_i.
    fn peer_times(&self, operation: Operation, size: Bytes) -> impl Iterator<Item = f64> + Clone {
        self.peers.iter().map(move |peer| {
            let per_byte_ns = match operation {
                Operation::Scatter => peer.scatter_ns,
                Operation::Gather => peer.gather_ns,
            };
            time_us(peer.fixed_us, per_byte_ns, size)
        })
    }

    pub fn forecast(&self, operation: Operation, size: Bytes) -> Forecast {
        let each = time_us(self.root_fixed_us, self.root_per_byte_ns, size);
        // The root's clock also sees the empty message that ends a scatter or starts a gather.
        let root = self.peers.len() as f64 * each + self.empty_message_us();
        let peers = self.peer_times(operation, size);
        Forecast {
            overlapping: root + peers.clone().fold(f64::MIN, f64::max),
            serial: root + peers.sum::<f64>(),
        }
    }

    /// The order that the forecast assumes.
    pub fn slowest_last(&self, operation: Operation, size: Bytes) -> Vec<Rank> {
        let times = (1..).zip(self.peer_times(operation, size));
        times
            .sorted_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(peer, _)| peer)
            .collect()
    }

    /// One way, between the root and a typical peer.
    fn empty_message_us(&self) -> f64 {
        let peers = self.peers.iter().map(|peer| peer.fixed_us).collect_vec();
        self.root_fixed_us + mean(&peers).unwrap_or_default()
    }
}

fn time_us(fixed_us: f64, per_byte_ns: f64, size: Bytes) -> f64 {
    fixed_us + per_byte_ns * size.0 as f64 / 1e3
}

/// The size from which the serial forecast fits the measured times best, if it ever does.
/// The points rise in size.
pub fn change_over(points: &[(Bytes, Forecast, f64)]) -> Option<Bytes> {
    let error = |first_serial: &usize| -> f64 {
        let one = |(place, (_, forecast, measured)): (usize, &(Bytes, Forecast, f64))| {
            let predicted = if place < *first_serial {
                forecast.overlapping
            } else {
                forecast.serial
            };
            (predicted / measured - 1.0).abs()
        };
        points.iter().enumerate().map(one).sum()
    };
    let best = (0..=points.len()).min_by(|a, b| error(a).total_cmp(&error(b)))?;
    let (above, ..) = points.get(best)?;
    let below = best.checked_sub(1).map_or(0, |below| points[below].0.0);
    Some(Bytes((below * above.0).isqrt()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_pays_for_every_peer_and_the_peers_overlap_or_add_up() {
        let peer = |scatter_ns| PeerCost {
            fixed_us: 10.0,
            scatter_ns,
            gather_ns: 0.0,
        };
        let model = CostModel {
            root_fixed_us: 5.0,
            root_per_byte_ns: 1.0,
            peers: vec![peer(30.0), peer(20.0)],
        };
        let expected = Forecast {
            overlapping: 12.0 + 15.0 + 40.0,
            serial: 12.0 + 15.0 + 70.0,
        };
        assert_eq!(model.forecast(Operation::Scatter, Bytes(1000)), expected);
        assert_eq!(model.slowest_last(Operation::Scatter, Bytes(1000)), [2, 1]);
    }

    #[test]
    fn the_change_over_lies_between_the_sizes_that_bracket_it() {
        let forecast = Forecast {
            overlapping: 100.0,
            serial: 300.0,
        };
        let found = |measured: [f64; 3]| {
            let sizes = [100, 10_000, 1_000_000].map(Bytes);
            let points = sizes
                .into_iter()
                .zip(measured)
                .map(|(size, time)| (size, forecast, time));
            change_over(&points.collect_vec())
        };
        assert_eq!(found([90.0, 120.0, 280.0]), Some(Bytes(100_000)));
        assert_eq!(found([290.0, 300.0, 280.0]), Some(Bytes(0)));
        assert_eq!(found([90.0, 120.0, 110.0]), None);
    }
}
