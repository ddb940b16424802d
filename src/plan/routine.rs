//! The routine probes of a continuous run: each host's next partner, and the pause that keeps the
//! host within its budget.

use std::time::Duration;

use super::budget::TimeBudget;
use super::in_flight::RunningProbe;
use super::job::{Job, Purpose};
use super::pairing::Pairing;
use crate::model::{Cluster, HostId, Metric, Pair, RailId, Transport};
use crate::units::Moment;

/// Routine probes start this long after the first sweep starts.
const START_DELAY: Duration = Duration::from_secs(2);
/// Twice, since a host both sends and receives, plus a tenth that is kept for retests.
const PAUSE_FACTOR: f64 = 2.2;
/// Keeps a host whose probes fail at once from retrying in a tight loop.
const MIN_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct Routine {
    pub round_robin: RoundRobin,
    pub budget: TimeBudget,
    /// Longer in a large cluster, to limit the head's load.
    pub train_pause: Duration,
    /// A moving average.
    burst_pause: Duration,
}

impl Routine {
    pub fn new(cluster: &Cluster, pairing: &Pairing, now: Moment) -> Self {
        let hosts = cluster.hosts().len();
        Self {
            round_robin: RoundRobin::new(pairing, hosts, cluster.rails().len(), now + START_DELAY),
            budget: TimeBudget::new(cluster.settings().budget, hosts),
            train_pause: Duration::from_millis(match hosts {
                ..=64 => 500,
                65..=1024 => 1000,
                _ => 2000,
            }),
            burst_pause: Duration::ZERO,
        }
    }

    /// Charges a probe that kept its hosts' ports loaded for `load`, and pauses its sender.
    pub fn charge(&mut self, cluster: &Cluster, probe: &RunningProbe, load: Duration, now: Moment) {
        // Probes that run side by side take the same time of their host.
        let (job, load) = (probe.job, load / (u32::from(probe.on_other_rails) + 1));
        let pause = |load| self.budget.budget_period(load).mul_f64(PAUSE_FACTOR);
        let pause = match (job.metric, cluster[job.rail].layout.transport) {
            (Metric::Latency, Transport::Tcp) => self.train_pause,
            // An RDMA probe spins on a core.
            (Metric::Latency, Transport::Rdma) => {
                pause(now.since(probe.started) / 2).max(self.train_pause)
            }
            (Metric::Bandwidth, _) => pause(load),
        };
        if job.metric == Metric::Bandwidth {
            self.budget.charge(job.pair, load, now);
            self.burst_pause = (self.burst_pause * 15 + pause) / 16;
        }
        if !job.purpose.is_urgent() {
            self.round_robin
                .pause(job.pair.from, job.metric, pause.max(MIN_PAUSE), now);
        }
    }

    /// How often each pair is probed.
    pub fn period(&self, cluster: &Cluster, pairing: &Pairing, metric: Metric) -> Duration {
        let mut transports = cluster.rails().iter().map(|rail| rail.layout.transport);
        let pause = match metric {
            Metric::Latency if transports.all(|used| used == Transport::Tcp) => self.train_pause,
            _ => self.burst_pause.max(self.train_pause),
        };
        // Rounded, so that the period doesn't change with every probe.
        let seconds = pause.as_secs_f64() * self.round_robin.cycle(pairing) as f64;
        Duration::from_secs((seconds.min(1e9) as u64).next_power_of_two())
    }
}

/// Each host's position in the cycle through its partners and rails.
#[derive(Debug)]
pub struct RoundRobin {
    pub rails: usize,
    /// By host, for trains and for bursts.
    cursors: Vec<[Cursor; 2]>,
    /// The inspected pair, which gets every other turn of its two hosts.
    pub inspected: Option<(RailId, Pair)>,
}

#[derive(Clone, Copy, Debug)]
struct Cursor {
    turn: usize,
    last_was_inspected: bool,
    due: Moment,
}

impl RoundRobin {
    /// Starts at the round after the first sweep's last.
    pub fn new(pairing: &Pairing, hosts: usize, rails: usize, first_due: Moment) -> Self {
        let cursor = Cursor {
            turn: pairing.first_sweep_rounds() * rails,
            last_was_inspected: false,
            due: first_due,
        };
        Self {
            rails,
            cursors: vec![[cursor; 2]; hosts],
            inspected: None,
        }
    }

    /// The turns that a host takes to go through all its partners on all rails.
    pub fn cycle(&self, pairing: &Pairing) -> usize {
        pairing.routine_rounds() * self.rails
    }

    pub fn is_due(&self, host: HostId, metric: Metric, now: Moment) -> bool {
        self.cursors[host.index()][metric as usize].due <= now
    }

    /// The job of the host's current turn; `None` if it has no partner in this round.
    pub fn job(&self, pairing: &Pairing, host: HostId, metric: Metric) -> Option<Job> {
        let turn = self.cursors[host.index()][metric as usize].turn;
        let (rail, pair) = self.inspected_turn(host, metric).or_else(|| {
            let round = turn / self.rails % pairing.routine_rounds();
            let partner = pairing.partner(host, round)?;
            Some((RailId((turn % self.rails) as u16), Pair::new(host, partner)))
        })?;
        Some(Job::new(rail, pair, metric, Purpose::Routine))
    }

    pub fn advance(&mut self, host: HostId, metric: Metric) {
        let is_inspected = self.inspected_turn(host, metric).is_some();
        let cursor = &mut self.cursors[host.index()][metric as usize];
        cursor.last_was_inspected = is_inspected;
        cursor.turn += usize::from(!is_inspected);
    }

    /// Pauses the host for about this long. The jitter keeps hosts from probing in step.
    pub fn pause(&mut self, host: HostId, metric: Metric, pause: Duration, now: Moment) {
        let cursor = &mut self.cursors[host.index()][metric as usize];
        let jitter = ((host.index() + cursor.turn) as f64 * 0.618_034).fract();
        cursor.due = now + pause.mul_f64(0.8 + 0.4 * jitter);
    }

    fn inspected_turn(&self, host: HostId, metric: Metric) -> Option<(RailId, Pair)> {
        let (rail, pair) = self.inspected?;
        let own = [pair, pair.reversed()]
            .into_iter()
            .find(|pair| pair.from == host)?;
        (!self.cursors[host.index()][metric as usize].last_was_inspected).then_some((rail, own))
    }
}
