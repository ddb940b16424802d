//! Recordings: a versioned header, then the cluster's changes as JSON lines, plain or compressed.
//!
//! Verdicts are among the changes, so a replay shows what the run found, whatever a later
//! release would make of the same figures.

mod format_1;
mod output;
mod player;
mod reader;
mod recorder;
#[cfg(test)]
mod tests;
mod zstd_frames;

use std::time::SystemTime;

use color_eyre::Result;
use color_eyre::eyre::{ensure, eyre};
use serde::{Deserialize, Serialize};

pub use self::player::Player;
pub use self::reader::is_recording;
pub use self::recorder::Recorder;
use crate::model::settings::Settings;
use crate::model::{Change, Cluster, HostSpec, MAX_HOSTS, validate};
use crate::units::Moment;

/// Rises only when an older release could no longer read what is written.
const FORMAT: u32 = 2;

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

impl Header {
    /// The cluster as it was when the recording began.
    fn into_cluster(self) -> Result<Cluster> {
        let started = humantime::parse_rfc3339(&self.started).ok();
        let started = started.filter(|time| *time < SystemTime::UNIX_EPOCH + validate::MILLENNIUM);
        let started = started.ok_or_else(|| eyre!("`started` is not a time"))?;
        let hosts = self.hosts.len();
        ensure!(
            (1..=MAX_HOSTS).contains(&hosts),
            "it names {hosts} hosts, and there must be 1 to {MAX_HOSTS}"
        );
        let cluster = Cluster::new(self.hosts, self.settings, started);
        let ignored = cluster.settings().ignore.iter();
        let mut ignored = ignored.flat_map(|ignore| ignore.hosts.iter().flatten());
        ignored.try_for_each(|&host| validate::host(&cluster, host))?;
        Ok(cluster)
    }
}

/// Each later line.
#[derive(Serialize, Deserialize)]
struct RecordedChange {
    at: Moment,
    change: Change,
}
