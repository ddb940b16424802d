//! What the agent and its helper say on the socket of one session.
//!
//! After [`Request::Open`] the helper answers with its [`Address`], takes the peer's, and confirms
//! the connection. It then does at most one [`Work`]. Closing the socket frees the queue pairs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::Bytes;
use crate::wire::facts::RdmaPort;
use crate::wire::ports::Traffic;
use crate::wire::probe::{Failure, TransferTimes};

/// Neither end waits longer for the other's next step.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(20);

/// An error gives the cause and the remedy.
pub type Answer<T> = Result<T, String>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with the names of the devices that the library has a provider for.
    Devices,
    Open(Setup),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub port: RdmaPort,
    pub gid_index: u8,
    pub pkey_index: u16,
    pub service_level: u8,
    pub traffic_class: u8,
    /// One for each queue pair. On RoCE it decides the UDP source port, and so the path.
    pub flow_labels: Vec<u32>,
}

/// What a peer needs to reach a session's queue pairs and its buffer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub lid: u16,
    pub gid: [u8; 16],
    /// An `ibv_mtu`.
    pub mtu: u32,
    pub queue_pairs: Vec<u32>,
    pub first_psn: u32,
    pub buffer: u64,
    pub key: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Work {
    /// Answered with [`Done`] of the round trips.
    TimeReads,
    /// Answered with [`Done`] of a burst. The limit counts headers too.
    Write(TransferTimes, Option<Bytes>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Done<T> {
    pub result: Result<T, Failure>,
    pub traffic: Traffic,
    pub load: Duration,
}
