//! One port over time.

use std::time::Duration;

use crate::units::{BitsPerSec, Moment};
use crate::wire::facts::PortFacts;
use crate::wire::ports::PortSample;

#[derive(Clone, Debug)]
pub struct Port {
    /// Its `link` is kept current.
    pub facts: PortFacts,
    /// Between the last two samples.
    pub load: Option<Load>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub sending: BitsPerSec,
    pub receiving: BitsPerSec,
    /// What fabtop's probes don't account for, in the fuller direction.
    pub foreign: BitsPerSec,
}

impl Port {
    pub fn new(facts: PortFacts) -> Self {
        Self { facts, load: None }
    }

    pub(super) fn with_facts(self, facts: PortFacts) -> Self {
        Self { facts, ..self }
    }

    pub(super) fn record(&mut self, sample: &PortSample, _uptime: Duration, _now: Moment) {
        self.facts.link = sample.link;
        self.load = Some(Load::default());
    }

    /// The agent is gone, and the next sample will come from another.
    pub(super) fn interrupt(&mut self) {
        self.load = None;
    }

    /// Others' traffic, if there is enough of it to be someone's job.
    pub fn job_traffic(&self) -> Option<BitsPerSec> {
        None
    }
}
