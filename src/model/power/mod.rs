//! One host's power over time.

mod idle;
mod node;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::idle::Idle;
pub use self::node::NodeReading;
use super::port::Port;
use crate::model::Ring;
use crate::units::{Moment, Share, Watts};
use crate::wire::facts::PortKind;
use crate::wire::power::{Draw, Gpu, GpuState, IdleEvidence, PowerSample, PowerScope, PowerSource};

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
/// The same for a [`NodeReading`], for which a run waits at its end, with no probe held up.
pub const MAX_NODE_LAG: Duration = Duration::from_secs(40);
/// The idle time that one [`NodeReading`] stands for. A finding then takes six, which outlast a BMC's cache.
const NODE_READING_SPAN: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub struct Power {
    /// From the agent. A known [`NodeReading`] replaces its draw.
    pub latest: Option<PowerSample>,
    /// The latest of each source, the best source first.
    node: BTreeMap<PowerSource, NodeReading>,
    /// A reading for each sample; `None` where it was unknown.
    pub history: Ring<Option<Watts>, 128>,
    /// The idle draw is kept when the host gets busy.
    pub idle: Option<Idle>,
    activity: Activity,
    /// How long this agent has had a figure.
    known_for: Duration,
    /// How long no job has been seen. One may have run until the agent started.
    idle_for: Duration,
    /// How long no probe has loaded the host enough to show in a [`NodeReading`].
    unloaded_for: Duration,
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
    /// `is_routine`: bursts are rare and short, and vanish in a BMC's average.
    pub(super) fn record(
        &mut self,
        sample: &PowerSample,
        ports: &[Port],
        is_routine: bool,
        now: Moment,
    ) {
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

        self.unloaded_for = match sample.probing && !is_routine {
            true => Duration::ZERO,
            false => self.unloaded_for.saturating_add(sample.span),
        };

        let (Draw::Known { watts, scope }, None) = (&sample.draw, self.node_reading()) else {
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
            idle.record(*watts, sample.span, sample);
        }
    }

    pub(super) fn record_node(&mut self, reading: &NodeReading) {
        self.node.insert(reading.source, reading.clone());
        if self
            .node_reading()
            .is_some_and(|best| best.source != reading.source)
        {
            return;
        }
        // The agent's samples set the pace of the history, while there are any.
        let Some(sample) = &self.latest else {
            return self.history.push(self.watts());
        };
        let Some((watts, scope)) = reading.draw.known() else {
            return;
        };
        self.idle.take_if(|idle| idle.scope != scope);
        let is_settled = self.idle_for.min(self.unloaded_for) > reading.lag();
        if is_settled && self.activity == Activity::Idle && !sample.gpus_stale {
            let idle = self.idle.get_or_insert_with(|| Idle::new(scope));
            idle.record(watts, NODE_READING_SPAN, sample);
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
            node: std::mem::take(&mut self.node),
            ..Self::default()
        };
    }

    /// The best of the head's readings that has a figure.
    fn node_reading(&self) -> Option<&NodeReading> {
        self.node.values().find(|it| it.draw.known().is_some())
    }

    pub fn node_readings(&self) -> impl Iterator<Item = &NodeReading> {
        self.node.values()
    }

    fn figure(&self) -> Option<(Watts, PowerScope)> {
        match self.node_reading() {
            Some(reading) => reading.draw.known(),
            None => self.latest.as_ref()?.draw.known(),
        }
    }

    pub fn watts(&self) -> Option<Watts> {
        Some(self.figure()?.0)
    }

    pub fn source(&self) -> Option<PowerSource> {
        let own = || self.latest.as_ref()?.source;
        self.node_reading().map(|it| it.source).or_else(own)
    }

    /// How far back the figure may reach.
    pub fn lag(&self) -> Duration {
        let own = || Some(self.latest.as_ref()?.lag);
        let lag = self.node_reading().map(NodeReading::lag);
        lag.or_else(own).unwrap_or_default()
    }

    /// The figure is fit to show, but not to compare.
    pub fn is_doubtful(&self) -> bool {
        self.node_reading().is_none() && self.latest.as_ref().is_some_and(|it| it.doubtful)
    }

    /// What keeps the CPUs from saving power, once the agent has read that.
    pub fn evidence(&self) -> Option<&IdleEvidence> {
        let sample = self.latest.as_ref().filter(|it| !it.evidence_pending)?;
        Some(&sample.evidence)
    }

    /// What the host draws while it is idle.
    pub fn idle_watts(&self) -> Option<Watts> {
        let idle = self.idle.as_ref()?;
        // Beside a figure of another scope it would mislead.
        let alike = self.scope().is_none_or(|scope| scope == idle.scope);
        alike.then_some(idle.watts)
    }

    pub fn scope(&self) -> Option<PowerScope> {
        Some(self.figure()?.1)
    }

    /// Why watts are missing, or some of them, and what to do.
    pub fn note(&self) -> Option<&str> {
        if self.node_reading().is_some() {
            return None;
        }
        match self.latest.as_ref().map(|sample| (&sample.draw, sample)) {
            Some((Draw::Known { .. }, sample)) => sample.caveat.as_deref(),
            Some((Draw::Unknown(reason), _)) => self.node_error().or(Some(reason)),
            Some((Draw::Pending, _)) | None => self.node_error(),
        }
    }

    /// Why the best source that the user named gives no figure.
    pub fn node_error(&self) -> Option<&str> {
        self.node.values().next()?.why_unknown()
    }

    pub fn activity(&self) -> Activity {
        self.activity
    }

    pub fn gpus(&self) -> &[Gpu] {
        self.latest.as_ref().map_or(&[], |sample| &sample.gpus)
    }

    pub fn gpu_count(&self) -> Option<usize> {
        self.latest.as_ref()?.gpu_count()
    }

    /// A GPU computes, or several CPUs do, as in a job and unlike a stray process.
    pub fn is_computing(&self) -> bool {
        let busy_cpus = |sample: &PowerSample| Some(sample.cpu_busy?.0 * f64::from(sample.cpus));
        self.gpu_computing() || self.latest.as_ref().and_then(busy_cpus) > Some(2.0 * IDLE_CPUS)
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
        let longest = self.node_reading().map_or(MAX_SENSOR_LAG, |_| MAX_NODE_LAG);
        Some(self.lag()).filter(|lag| lag.saturating_sub(self.idle_for) > longest)
    }

    /// Bandwidth probes should wait: a first reading, of the GPUs or of idle power, is still to come.
    pub fn wants_quiet(&self) -> bool {
        let Some(sample) = &self.latest else {
            return true;
        };
        match sample.draw {
            _ if sample.gpus_pending => true,
            _ if self.node_reading().is_some() => false,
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
