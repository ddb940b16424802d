//! One port over time.

mod counter;
mod outages;
#[cfg(test)]
mod tests;
mod traffic;

use std::time::Duration;

pub use self::counter::{CounterCause, CounterHistory};
pub use self::outages::{HOLD_TIME, Outages};
pub use self::traffic::Load;
use self::traffic::Meter;
use crate::units::{BitsPerSec, Moment};
use crate::wire::facts::{PortFacts, PortKind};
use crate::wire::ports::PortSample;

/// Others' traffic above this share of the line rate is someone's job.
const JOB_SHARE: f64 = 0.01;
/// Stands in for the line rate of a port that reports none, as virtual ones do.
const ASSUMED_RATE: BitsPerSec = BitsPerSec::from_mbps(1000);

#[derive(Clone, Debug)]
pub struct Port {
    /// `facts.link` is kept current.
    pub facts: PortFacts,
    /// Between the last two samples.
    pub load: Option<Load>,
    /// The error and congestion counters.
    pub counters: Vec<CounterHistory>,
    pub outages: Outages,
    /// The port is up, and its RDMA device counts no bytes, so a job on it would not show.
    pub hides_rdma_traffic: bool,
    meter: Meter,
}

impl Port {
    pub fn new(facts: PortFacts) -> Self {
        Self {
            facts,
            load: None,
            counters: Vec::new(),
            outages: Outages::default(),
            hides_rdma_traffic: false,
            meter: Meter::default(),
        }
    }

    pub(super) fn with_facts(self, mut facts: PortFacts) -> Self {
        // A change of link is taken from the next sample, which comes with the time.
        if self.load.is_some() {
            facts.link = self.facts.link;
        }
        Self { facts, ..self }
    }

    pub(super) fn record(&mut self, sample: &PortSample, uptime: Duration, now: Moment) {
        self.facts.link = sample.link;
        self.hides_rdma_traffic = sample.rdma_uncounted && sample.link.up;
        self.outages.record(sample.link.up, sample.link_losses, now);
        self.load = self.meter.record(sample, uptime).or(self.load);
        if self.counters.is_empty() {
            self.counters.reserve_exact(sample.counters.len());
        }
        for &(counter, total) in &sample.counters {
            match self
                .counters
                .iter_mut()
                .find(|history| history.counter == counter)
            {
                Some(history) => history.record(total, now),
                None => self.counters.push(CounterHistory::new(counter, total)),
            }
        }
    }

    /// The agent is gone, and the next sample will come from another, perhaps after a reboot.
    pub(super) fn interrupt(&mut self) {
        self.load = None;
        self.meter = Meter::default();
        self.outages.interrupt();
        self.counters.iter_mut().for_each(CounterHistory::interrupt);
    }

    /// The counters of bits that were corrupted on the cable.
    pub fn corruption_counters(&self) -> impl Iterator<Item = &CounterHistory> {
        (self.counters.iter()).filter(|history| history.counter.cause() == CounterCause::Corruption)
    }

    /// A counter of damage or of outages that has stopped at its highest value, so new ones don't show.
    pub fn saturated_counter(&self) -> Option<String> {
        let losses = self.facts.kind == PortKind::Infiniband && self.outages.is_saturated();
        let damage = self
            .corruption_counters()
            .find(|history| history.is_saturated());
        (damage.map(|history| history.counter.to_string()))
            .or(losses.then(|| "link_downed".to_owned()))
    }

    /// Others' traffic in the last few seconds, if there is enough of it to be someone's job. A
    /// `configured` line rate takes the place of the port's own.
    pub fn job_traffic(&self, configured: Option<BitsPerSec>) -> Option<BitsPerSec> {
        Some(self.meter.recent_foreign()).filter(|&rate| rate > self.job_threshold(configured))
    }

    /// Whether others' traffic is known to be under a job's at this moment.
    pub(super) fn is_quiet(&self) -> bool {
        let threshold = self.job_threshold(None);
        !self.hides_rdma_traffic && self.load.is_none_or(|load| load.foreign <= threshold)
    }

    fn job_threshold(&self, configured: Option<BitsPerSec>) -> BitsPerSec {
        configured.or(self.facts.link.speed).unwrap_or(ASSUMED_RATE) * JOB_SHARE
    }
}
