//! Power readings. Recordings store these by field name: add fields, never rename them.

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
    /// Each sensor on its own, for inspection. They overlap, so they don't add up to `draw`.
    pub sensors: Vec<SensorReading>,
    pub gpus: Vec<Gpu>,
    /// The busy share of all CPUs' time.
    pub cpu_busy: Option<Share>,
    /// fabtop's own bandwidth probes ran within the time that the reading covers.
    pub probing: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Draw {
    /// A sensor is there, and its first reading is not yet.
    #[default]
    Pending,
    Known {
        watts: Watts,
        /// What the figure covers: `node`, `module`, `cpu+dram`, `cpu+gpu` and so on.
        scope: String,
    },
    /// Why, and what to do.
    Unknown(String),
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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuState {
    #[default]
    Unknown,
    Idle,
    Computing,
    Asleep,
    Lost,
}
