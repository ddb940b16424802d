//! One host's power over time.

mod idle;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::idle::Idle;
use super::port::Port;
use crate::model::Ring;
use crate::units::{Moment, Share, Watts};
use crate::wire::facts::PortKind;
use crate::wire::power::{Draw, Gpu, GpuState, PowerSample, PowerScope};

/// CPUs are idle under this share of their total time,
const IDLE_SHARE: Share = Share(0.05);
/// and under two CPUs' worth, less the error of counting in clock ticks.
const IDLE_CPUS: f64 = 1.95;
/// A GPU counts as computing for this long after it last did, since jobs pause.
const GPU_HOLD: Duration = Duration::from_secs(4);
/// Enough idle time for a first idle figure.
const MIN_IDLE_TIME: Duration = Duration::from_millis(900);
/// Enough idle time to base a finding on.
pub const CONFIRMING_IDLE_TIME: Duration = Duration::from_millis(2900);
/// A run waits at most this long for a sensor's averaging to cover only idle time.
const MAX_SENSOR_LAG: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Power {
    pub latest: Option<PowerSample>,
    /// A reading for each sample; `None` where it was unknown.
    pub history: Ring<Option<Watts>, 128>,
    /// The idle draw is kept when the host gets busy.
    pub idle: Option<Idle>,
    activity: Activity,
    /// How long this agent has had a figure.
    known_for: Duration,
    /// How long no job has been seen. One may have run until the agent started.
    idle_for: Duration,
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

        self.activity = self.judge(sample, ports);
        let is_quiet = match self.activity {
            Activity::Idle => true,
            // The GPUs' first reading speaks for the short wait before it too.
            Activity::Unknown => sample.gpus_pending,
            Activity::Busy => false,
        };
        self.idle_for = if is_quiet {
            self.idle_for.saturating_add(sample.span)
        } else {
            Duration::ZERO
        };

        let Draw::Known { watts, scope } = &sample.draw else {
            return;
        };
        self.known_for = self.known_for.saturating_add(sample.span);
        // A lagging sensor still shows work that has ended.
        let is_settled = self.idle_for > sample.lag;
        let is_idle = self.activity == Activity::Idle && !sample.probing && !sample.gpus_stale;
        let is_sound = !sample.doubtful && !sample.span.is_zero() && watts.0.is_normal();
        if is_settled && is_idle && is_sound && watts.0 > 0.0 {
            self.idle.take_if(|idle| idle.scope != *scope);
            let idle = self.idle.get_or_insert_with(|| Idle::new(*scope));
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
        let cpus_work =
            |busy: Share| busy >= IDLE_SHARE || busy.0 * f64::from(sample.cpus) >= IDLE_CPUS;
        let gpus_are_known = !sample.gpus_pending && self.unknown_gpu_reason().is_none();
        match sample.cpu_busy.map(cpus_work) {
            // The probes may be what keeps the CPUs busy, so this says nothing new.
            Some(true) if sample.probing => self.activity,
            Some(true) => Activity::Busy,
            Some(false) if gpus_are_known => Activity::Idle,
            Some(false) | None => Activity::Unknown,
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

    /// What the host draws while it is idle.
    pub fn idle_watts(&self) -> Option<Watts> {
        let idle = self.idle.as_ref()?;
        // Beside a figure of another scope it would mislead.
        let alike = self.scope().is_none_or(|scope| scope == idle.scope);
        alike.then_some(idle.watts)
    }

    pub fn scope(&self) -> Option<PowerScope> {
        match &self.latest.as_ref()?.draw {
            Draw::Known { scope, .. } => Some(*scope),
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

    /// Why it is not known whether a GPU computes, and what to do.
    pub fn unknown_gpu_reason(&self) -> Option<&str> {
        let gpu = self
            .gpus()
            .iter()
            .find(|gpu| gpu.state == GpuState::Unknown)?;
        Some(
            gpu.reason
                .as_deref()
                .unwrap_or("its driver does not report it"),
        )
    }

    /// The figure lacks a part that the host has, or its sensor doubts it.
    pub fn is_partial(&self) -> bool {
        self.watts().is_some() && self.note().is_some()
    }

    /// The sensor's averaging time, if that is too long for a run to wait out.
    pub fn slow_lag(&self) -> Option<Duration> {
        let lag = self.latest.as_ref()?.lag;
        (lag.saturating_sub(self.idle_for) > MAX_SENSOR_LAG).then_some(lag)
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
                let wanted = if sample.lag > CONFIRMING_IDLE_TIME {
                    CONFIRMING_IDLE_TIME
                } else {
                    MIN_IDLE_TIME
                };
                let watched = self
                    .idle
                    .as_ref()
                    .map_or(Duration::ZERO, |idle| idle.watched);
                let is_hopeless = || {
                    sample.doubtful
                        || self.slow_lag().is_some()
                        || self.unknown_gpu_reason().is_some()
                        || self.known_for.saturating_sub(sample.lag)
                            >= wanted + CONFIRMING_IDLE_TIME
                        || (self.activity == Activity::Busy && self.known_for >= MIN_IDLE_TIME)
                };
                watched < wanted && !is_hopeless()
            }
        }
    }
}
