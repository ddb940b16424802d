//! The histogram of round trips.

use hdrhistogram::Histogram;

use crate::units::Nanos;

const LONGEST_ROUND_TRIP: Nanos = Nanos(1_000_000_000);

/// The round trips of a host or a pair, to two digits. It takes room only up to the longest so far:
/// 3 kB for 50 µs, and 10 kB at most. A count would take years to fill, and then saturates.
#[derive(Clone, Debug)]
pub struct RoundTrips(Histogram<u32>);

impl RoundTrips {
    pub(super) fn record(&mut self, round_trips: &[Nanos]) {
        for round_trip in round_trips {
            // Recording fails only for a value that the histogram can't grow to hold.
            let _ = self.0.record(round_trip.min(&LONGEST_ROUND_TRIP).0);
        }
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn quantile(&self, quantile: f64) -> Option<Nanos> {
        (!self.0.is_empty()).then(|| Nanos(self.0.value_at_quantile(quantile)))
    }

    /// Each time that occurred and how often, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Nanos, u64)> {
        let recorded = self.0.iter_recorded();
        recorded.map(|bucket| {
            let count = bucket.count_at_value().into();
            (Nanos(bucket.value_iterated_to()), count)
        })
    }
}

impl Default for RoundTrips {
    fn default() -> Self {
        let mut histogram =
            Histogram::new_with_bounds(16, 32, 2).expect("the bounds are constant and valid");
        histogram.auto(true);
        Self(histogram)
    }
}
