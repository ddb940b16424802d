//! Recordings: a versioned header, then the cluster's changes as JSON lines.
//!
//! Verdicts are among the changes, so a replay shows what the run found, whatever a later
//! release would make of the same figures.

mod player;
mod reader;
mod recorder;
mod sanity;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::player::Player;
pub use self::recorder::Recorder;
use crate::cluster::Change;
use crate::inventory::HostSpec;
use crate::settings::Settings;
use crate::units::Moment;

/// Rises only when an older release could no longer read what is written.
const FORMAT: u32 = 1;

/// The header is the longest line, since it may hold a baseline.
const MAX_LINE_MIB: u64 = 256;

/// The first line.
#[derive(Serialize, Deserialize)]
struct Header {
    /// The format.
    fabtop_recording: u32,
    /// The release that wrote it.
    version: String,
    /// RFC 3339.
    started: String,
    hosts: Vec<HostSpec>,
    settings: Settings,
}

/// Each later line.
#[derive(Serialize, Deserialize)]
struct Entry {
    at: Moment,
    change: Change,
}
