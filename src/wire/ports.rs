//! The ports' counters. Recordings store these by field name: add fields, never rename them.

use std::fmt;
use std::ops::Add;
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
    /// The port's RDMA device counts no bytes, so `traffic` may miss a job.
    pub rdma_uncounted: bool,
    /// The traffic of this agent's probes on the port.
    pub own: Traffic,
    /// One of this agent's transfers is under way, so `own` may be behind `traffic`.
    pub probing: bool,
    /// How often the link has been lost since the port appeared.
    pub link_losses: Option<u64>,
    /// The running total of each counter that the port has.
    pub counters: Vec<(Counter, u64)>,
}

/// Running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub sent: Bytes,
    pub received: Bytes,
}

impl Traffic {
    /// The same traffic, at the other end.
    pub fn reversed(self) -> Self {
        Self {
            sent: self.received,
            received: self.sent,
        }
    }
}

impl Add for Traffic {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            sent: self.sent + other.sent,
            received: self.received + other.received,
        }
    }
}

/// A count of something that went wrong at a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    RxCrcErrors,
    RxErrors,
    TxErrors,
    RxMissedErrors,
    RxDropped,
    SymbolError,
    PortRcvErrors,
    LinkErrorRecovery,
    LocalLinkIntegrityErrors,
    ExcessiveBufferOverrunErrors,
    PortXmitDiscards,
    PortXmitWait,
    OutOfSequence,
    PacketSeqErr,
    LocalAckTimeoutErr,
    OutOfBuffer,
    NpCnpSent,
    RpCnpHandled,
    /// The host's `IPReversePathFilter`, on each interface whose `rp_filter` is strict.
    RpFilterDrops,
    /// Of a switch port. A host's port has `link_losses`.
    LinkDowned,
}

/// The kernel's name for the counter: `rx_crc_errors`.
impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
