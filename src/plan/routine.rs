//! The pace of a long run: how long a host rests between its probes, to stay within the budget.

use std::time::Duration;

use super::budget::TimeBudget;
use super::flights::Flight;
use super::rota::Rota;
use super::tournament::Tournament;
use crate::model::{Cluster, Metric, Transport};
use crate::units::Moment;

/// The opening has the hosts to itself for this long.
const HEAD_START: Duration = Duration::from_secs(2);
/// A host both sends and receives, and a tenth of its budget is kept for suspects.
const RESTS_PER_BURST: f64 = 2.2;
/// Keeps a host whose probes fail at once from trying again at once.
const SHORTEST_REST: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct Routine {
    pub rota: Rota,
    pub budget: TimeBudget,
    /// It grows with the cluster, to spare the head.
    pub train_rest: Duration,
    /// A running mean.
    burst_rest: Duration,
}

impl Routine {
    pub fn new(cluster: &Cluster, tournament: &Tournament, now: Moment) -> Self {
        let hosts = cluster.hosts.len();
        Self {
            rota: Rota::new(tournament, hosts, cluster.rails.len(), now + HEAD_START),
            budget: TimeBudget::new(cluster.settings.budget, hosts),
            train_rest: Duration::from_millis(match hosts {
                ..=64 => 500,
                65..=1024 => 1000,
                _ => 2000,
            }),
            burst_rest: Duration::ZERO,
        }
    }

    /// Books a probe that has kept its hosts' ports under `load`.
    pub fn charge(&mut self, cluster: &Cluster, flight: &Flight, load: Duration, now: Moment) {
        let job = flight.job;
        let rest = |load| self.budget.time_to_earn(load).mul_f64(RESTS_PER_BURST);
        let rest = match (job.metric, cluster[job.rail].layout.transport) {
            (Metric::Latency, Transport::Tcp) => self.train_rest,
            // perftest spins on a core for as long as it runs.
            (Metric::Latency, Transport::Rdma) => rest(now.since(flight.started) / 2),
            (Metric::Bandwidth, _) => rest(load),
        };
        if job.metric == Metric::Bandwidth {
            self.budget.charge(job.pair, load, now);
            self.burst_rest = (self.burst_rest * 15 + rest) / 16;
        }
        if !job.purpose.is_urgent() {
            self.rota
                .rest(job.pair.from, job.metric, rest.max(SHORTEST_REST), now);
        }
    }

    /// How long it takes to come back to a pair.
    pub fn period(&self, cluster: &Cluster, tournament: &Tournament, metric: Metric) -> Duration {
        let mut transports = cluster.rails.iter().map(|rail| rail.layout.transport);
        let rest = match metric {
            Metric::Latency if transports.all(|used| used == Transport::Tcp) => self.train_rest,
            _ => self.burst_rest.max(self.train_rest),
        };
        // A round figure, so that it doesn't change with every probe.
        let seconds = rest.as_secs_f64() * self.rota.cycle(tournament) as f64;
        Duration::from_secs((seconds.min(1e9) as u64).next_power_of_two())
    }
}
