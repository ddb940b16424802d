//! One host's power over time.

mod idle;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::idle::Idle;
use super::history::Ring;
use super::port::Port;
use crate::units::{Moment, Share, Watts};
use crate::wire::facts::PortKind;
use crate::wire::power::{Draw, Gpu, GpuState, PowerSample};

/// CPUs are quiet under this share of their total time.
const QUIET_CPUS: Share = Share(0.05);
/// A GPU counts as computing for this long after it last did, since jobs pause.
const GPU_HOLD: Duration = Duration::from_secs(4);
/// Enough quiet time for a first idle figure.
const FIRST_LOOK: Duration = Duration::from_millis(900);
/// Enough quiet time to base a finding on.
pub const LONG_LOOK: Duration = Duration::from_millis(2900);

#[derive(Clone, Debug, Default)]
pub struct Power {
    pub latest: Option<PowerSample>,
    /// A reading for each sample; `None` where it was unknown.
    pub history: Ring<Option<Watts>, 128>,
    /// It outlasts the quiet spell in which it was measured.
    pub idle: Option<Idle>,
    activity: Activity,
    /// How long this agent has had a figure.
    known_for: Duration,
    last_busy: Option<Moment>,
    /// When a GPU last computed, while that is recent.
    computed: Option<Moment>,
}

/// Whether the host does someone's work. fabtop's own probes are none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Unknown,
    Idle,
    Busy,
}

impl Power {
    pub(super) fn record(&mut self, sample: &PowerSample, ports: &[Port], now: Moment) {
        self.latest = Some(sample.clone());
        self.history.push(self.watts());
        if sample
            .gpus
            .iter()
            .any(|gpu| gpu.state == GpuState::Computing)
        {
            self.computed = Some(now);
        }
        self.computed.take_if(|then| now.since(*then) > GPU_HOLD);

        // A lagging sensor still shows work that has ended.
        let settled = self
            .last_busy
            .is_none_or(|busy| now.since(busy) > sample.lag);
        self.activity = self.judge(sample, ports);
        if self.activity == Activity::Busy {
            self.last_busy = Some(now);
        }

        let Draw::Known { watts, scope } = &sample.draw else {
            return;
        };
        self.known_for += sample.span;
        let quiet = self.activity == Activity::Idle && settled && !sample.probing;
        if quiet && !sample.doubtful && !sample.span.is_zero() && watts.0.is_normal() {
            self.idle.take_if(|idle| idle.scope != *scope);
            let idle = self.idle.get_or_insert_with(|| Idle::new(scope));
            idle.record(*watts, sample);
        }
    }

    fn judge(&self, sample: &PowerSample, ports: &[Port]) -> Activity {
        let mut cabled = ports
            .iter()
            .filter(|port| port.facts.kind != PortKind::Loopback);
        if self.gpu_computing() || !cabled.all(Port::is_quiet) {
            return Activity::Busy;
        }
        let unread = |gpu: &Gpu| gpu.state == GpuState::Unknown;
        match sample.cpu_busy {
            // The probes may be what keeps the CPUs busy, so this says nothing new.
            Some(busy) if busy >= QUIET_CPUS && sample.probing => self.activity,
            Some(busy) if busy >= QUIET_CPUS => Activity::Busy,
            Some(_) if !sample.gpus_pending && !sample.gpus.iter().any(unread) => Activity::Idle,
            _ => Activity::Unknown,
        }
    }

    /// The agent is gone, so nothing is known of the present, and the host may come back changed.
    pub(super) fn interrupt(&mut self) {
        *self = Self {
            history: std::mem::take(&mut self.history),
            ..Self::default()
        };
    }

    pub fn watts(&self) -> Option<Watts> {
        match self.latest.as_ref()?.draw {
            Draw::Known { watts, .. } => Some(watts),
            Draw::Pending | Draw::Unknown(_) => None,
        }
    }

    /// What the host draws while it is quiet.
    pub fn idle_watts(&self) -> Option<Watts> {
        let idle = self.idle.as_ref()?;
        // Beside a figure of another scope it would mislead.
        let alike = self.scope().is_none_or(|scope| scope == idle.scope);
        alike.then_some(idle.watts)
    }

    pub fn scope(&self) -> Option<&str> {
        match &self.latest.as_ref()?.draw {
            Draw::Known { scope, .. } => Some(scope),
            Draw::Pending | Draw::Unknown(_) => None,
        }
    }

    /// Why watts are missing, or some of them, and what to do.
    pub fn note(&self) -> Option<&str> {
        let sample = self.latest.as_ref()?;
        match &sample.draw {
            Draw::Unknown(reason) => Some(reason),
            Draw::Pending | Draw::Known { .. } => sample.caveat.as_deref(),
        }
    }

    pub fn activity(&self) -> Activity {
        self.activity
    }

    pub fn gpus(&self) -> &[Gpu] {
        self.latest.as_ref().map_or(&[], |sample| &sample.gpus)
    }

    /// A GPU computes, or did a moment ago.
    pub fn gpu_computing(&self) -> bool {
        self.computed.is_some()
    }

    /// Bandwidth probes should wait: a first reading, of the GPUs or of idle power, is still to come.
    pub fn wants_quiet(&self) -> bool {
        let Some(sample) = &self.latest else {
            return true;
        };
        match sample.draw {
            _ if sample.gpus_pending => true,
            Draw::Pending => true,
            Draw::Unknown(_) => false,
            Draw::Known { .. } => {
                // Once probes run, a slow sensor is seldom clear of them, so it gets its time now.
                let wanted = if sample.lag > LONG_LOOK {
                    LONG_LOOK
                } else {
                    FIRST_LOOK
                };
                let watched = self
                    .idle
                    .as_ref()
                    .map_or(Duration::ZERO, |idle| idle.watched);
                let hopeless = sample.doubtful
                    || self.known_for >= wanted + LONG_LOOK
                    || (self.activity == Activity::Busy && self.known_for >= FIRST_LOOK);
                watched < wanted && !hopeless
            }
        }
    }
}
