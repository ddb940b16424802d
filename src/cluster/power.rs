//! One host's power over time.

use super::history::Ring;
use super::port::Port;
use crate::units::{Moment, Watts};
use crate::wire::power::{Draw, Gpu, GpuState, PowerSample};

#[derive(Clone, Debug, Default)]
pub struct Power {
    pub latest: Option<PowerSample>,
    /// A reading for each sample; `None` where it was unknown.
    pub history: Ring<Option<Watts>, 128>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Unknown,
    Idle,
    Busy,
}

impl Power {
    pub(super) fn record(&mut self, sample: &PowerSample, _ports: &[Port], _now: Moment) {
        self.latest = Some(sample.clone());
        self.history.push(self.watts());
    }

    /// The agent is gone, so nothing is known of the present.
    pub(super) fn interrupt(&mut self) {
        self.latest = None;
    }

    pub fn watts(&self) -> Option<Watts> {
        match self.latest.as_ref()?.draw {
            Draw::Known { watts, .. } => Some(watts),
            Draw::Pending | Draw::Unknown(_) => None,
        }
    }

    /// What the host draws while it is quiet.
    pub fn idle_watts(&self) -> Option<Watts> {
        None
    }

    pub fn scope(&self) -> Option<&str> {
        match &self.latest.as_ref()?.draw {
            Draw::Known { scope, .. } => Some(scope),
            Draw::Pending | Draw::Unknown(_) => None,
        }
    }

    /// Why watts are missing, and what to do.
    pub fn note(&self) -> Option<&str> {
        match &self.latest.as_ref()?.draw {
            Draw::Unknown(reason) => Some(reason),
            Draw::Pending | Draw::Known { .. } => None,
        }
    }

    pub fn activity(&self) -> Activity {
        Activity::Unknown
    }

    pub fn gpus(&self) -> &[Gpu] {
        self.latest.as_ref().map_or(&[], |sample| &sample.gpus)
    }

    pub fn gpu_computing(&self) -> bool {
        self.gpus()
            .iter()
            .any(|gpu| gpu.state == GpuState::Computing)
    }

    /// Bandwidth probes should wait: a first reading, of the GPUs or of idle power, is still to come.
    pub fn wants_quiet(&self) -> bool {
        self.latest
            .as_ref()
            .is_none_or(|sample| sample.draw == Draw::Pending)
    }
}
