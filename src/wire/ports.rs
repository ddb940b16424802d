//! The ports' counters. Recordings store these by field name: add fields, never rename them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::facts::Link;
use crate::units::Bytes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortsSample {
    /// The agent's monotonic clock.
    pub uptime: Duration,
    pub ports: Vec<PortSample>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortSample {
    pub name: String,
    pub link: Link,
    /// Everything that the port has carried, RDMA included.
    pub traffic: Option<Traffic>,
    /// What this agent's probes have put through it.
    pub own: Traffic,
}

/// Running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub sent: Bytes,
    pub received: Bytes,
}
