//! Power readings. Recordings store these by field name: add fields, never rename them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::{Share, Watts};

/// Sent about once a second, also by a host with no sensor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PowerSample {
    /// The time since the last sample.
    pub span: Duration,
    pub draw: Draw,
    /// Of a known `draw`; for a sum, that of its first part.
    pub source: Option<PowerSource>,
    /// What a known `draw` leaves out or why it is unreliable, and the remedy.
    pub caveat: Option<String>,
    /// `draw` is fit to show, but not to compare.
    pub doubtful: bool,
    /// How far before the start of `span` the sensors' averaging reaches.
    pub lag: Duration,
    /// Each sensor on its own, for inspection. Sensors overlap, so they don't add up to `draw`.
    pub sensors: Vec<SensorReading>,
    pub gpus: Vec<Gpu>,
    /// There may be GPUs, and their first reading is not in yet.
    pub gpus_pending: bool,
    /// `gpus` was read too long ago to rule out a job that has started since.
    pub gpus_stale: bool,
    /// The busy share of all CPUs' time.
    pub cpu_busy: Option<Share>,
    /// How many CPUs `cpu_busy` is a share of; 0 in older recordings.
    pub cpus: u32,
    /// fabtop's own bandwidth probes ran within the time that the reading covers.
    pub probing: bool,
    pub evidence: IdleEvidence,
    /// The first reading of `evidence` is not in yet.
    pub evidence_pending: bool,
}

impl PowerSample {
    /// The PCI bus lists the GPUs long before a slow `nvidia-smi` answers.
    pub fn gpu_count(&self) -> Option<usize> {
        (!self.gpus_pending || !self.gpus.is_empty()).then_some(self.gpus.len())
    }
}

/// Where a figure comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PowerSource {
    Redfish,
    Command,
    Cray,
    Acpi,
    Ipmi,
    Rapl,
    AmdEnergy,
    AmdHsmp,
    NvidiaSmi,
    Amdgpu,
    Hwmon,
    Simulated,
}

/// As in reports: `amd_hsmp`.
impl fmt::Display for PowerSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Draw {
    /// A sensor exists, but has no reading yet.
    #[default]
    Pending,
    Known {
        watts: Watts,
        scope: PowerScope,
    },
    /// The reason and the remedy.
    Unknown(String),
}

impl Draw {
    /// Whether a running host, or a part of one, could draw this.
    pub fn is_plausible(watts: f64) -> bool {
        watts > 0.0 && watts <= 50_000.0
    }

    pub fn known(&self) -> Option<(Watts, PowerScope)> {
        match *self {
            Self::Known { watts, scope } => Some((watts, scope)),
            Self::Pending | Self::Unknown(_) => None,
        }
    }
}

/// What a power figure covers. Only figures of one scope can be compared.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum PowerScope {
    Node,
    /// CPU, GPU and their memory on one board.
    Module,
    Cpu,
    Dram,
    Gpu,
    #[serde(rename = "cpu+dram")]
    CpuDram,
    #[serde(rename = "cpu+gpu")]
    CpuGpu,
    #[serde(rename = "cpu+dram+gpu")]
    CpuDramGpu,
    /// An unknown scope, which is never part of a total.
    #[default]
    Other,
}

/// As in reports: `cpu+dram`.
impl fmt::Display for PowerScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SensorReading {
    pub name: String,
    pub draw: Draw,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    pub name: String,
    pub bus_id: String,
    pub watts: Option<Watts>,
    pub state: GpuState,
    /// Why the state is `Unknown`, with the remedy; or the error that shows the GPU is `Lost`.
    pub reason: Option<String>,
    /// The SM clock, as a share of its maximum.
    pub clock: Option<Share>,
    /// Persistence mode: whether the driver stays loaded with no client.
    pub persistence: Option<bool>,
    /// A process that holds GPU memory.
    pub holder: Option<Process>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuState {
    #[default]
    Unknown,
    Idle,
    Computing,
    #[serde(rename = "suspended")]
    Suspended,
    Lost,
}

/// What might keep an idle host's CPUs from saving power.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IdleEvidence {
    /// A boot option that blocks deep C-states: `idle=poll`.
    pub boot_option: Option<String>,
    #[serde(rename = "sleep")]
    pub cstates: Option<CStates>,
    pub governor: Option<String>,
    /// A process that keeps much of a CPU busy.
    pub spinner: Option<Process>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CStates {
    /// How many C-states a CPU has.
    pub count: u8,
    /// The deepest C-state's name.
    pub deepest: String,
    /// The CPUs on which the deepest C-state is disabled.
    pub disabled_on: u32,
    /// The CPUs whose `pm_qos_resume_latency_us` blocks the deepest C-state.
    #[serde(rename = "barred_on")]
    pub blocked_on: u32,
    /// The deepest C-state's share of the CPUs' recent idle time.
    pub residency: Option<Share>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    pub name: String,
}

/// `python3 (pid 4711)`
impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.name, self.pid)
    }
}
