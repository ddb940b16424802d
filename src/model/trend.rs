//! The whole cluster's power, traffic and worst round trip, second by second.

use std::collections::VecDeque;

use super::settings::Origin;
use super::summary::total_power;
use super::{Cluster, HostId, RailId, Ring};
use crate::units::{BitsPerSec, Moment, Nanos, Watts};

const SECONDS: usize = 300;

/// One second. A figure is `None` if nothing was measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrendPoint {
    pub power: Option<Watts>,
    /// What all hosts send on the rails, probes included.
    pub traffic: Option<BitsPerSec>,
    /// The longest p50 of the second's trains.
    pub worst_round_trip: Option<(Nanos, RailId)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Trend {
    points: Ring<TrendPoint, SECONDS>,
    /// The second that is under way, and its longest p50 so far.
    second: u64,
    worst_round_trip: Option<(Nanos, RailId)>,
}

impl Trend {
    pub fn record_round_trip(&mut self, p50: Nanos, rail: RailId) {
        self.worst_round_trip = self.worst_round_trip.max(Some((p50, rail)));
    }
}

impl Cluster {
    /// The latest seconds, oldest first.
    pub fn trend(&self) -> &VecDeque<TrendPoint> {
        &self.trend.points
    }

    /// Closes the seconds that have ended by `now`.
    pub(super) fn advance_trend(&mut self, now: Moment) {
        let second = now.since_start().as_secs();
        let ended @ 1.. = second.saturating_sub(self.trend.second) else {
            return;
        };
        let point = TrendPoint {
            power: total_power(self).map(|(watts, _)| watts),
            traffic: self.total_sending(),
            worst_round_trip: self.trend.worst_round_trip.take(),
        };
        self.trend.points.push(point);
        for _ in 1..ended.min(SECONDS as u64) {
            self.trend.points.push(TrendPoint::default());
        }
        self.trend.second = second;
    }

    fn total_sending(&self) -> Option<BitsPerSec> {
        let of_host = |host: HostId| {
            let ports = (self.rails.iter()).flat_map(move |rail| rail.layout.ports(host));
            ports.filter_map(move |port| Some(self[host].port(port)?.load?.sending))
        };
        let mut rates = self.host_ids().flat_map(of_host);
        match self.settings.origin {
            // Every agent reads the same port.
            Origin::Local => rates.next(),
            Origin::Remote | Origin::Simulated => {
                rates.reduce(|sum, rate| BitsPerSec(sum.0.saturating_add(rate.0)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pair;
    use crate::model::fixture::{self, RAIL, seconds};

    #[test]
    fn each_second_keeps_its_worst_round_trip_and_a_silent_one_is_unknown() {
        let mut cluster = fixture::cluster(3);
        for (second, micros) in [(2, 900), (2, 30), (5, 40), (6, 50)] {
            let pair = Pair::new(HostId(0), HostId(1));
            let train = fixture::train(pair, Nanos::from_micros(micros));
            cluster.apply(&train, seconds(second));
        }
        let worst = cluster.trend().iter().map(|point| point.worst_round_trip);
        let expected = [None, Some(21), Some(900), None, None, Some(40)];
        assert!(worst.eq(expected.map(|micros| Some((Nanos::from_micros(micros?), RAIL)))));
        assert_eq!(cluster.trend()[2].power, Some(Watts(283.0)));
        assert_eq!(cluster.trend()[3], TrendPoint::default());
    }
}
