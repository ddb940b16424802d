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
pub use self::recorder::Recorder;
use crate::model::settings::Settings;
use crate::model::{Change, Cluster, HostSpec, MAX_HOSTS, validate};
use crate::units::Moment;

/// Rises only when an older release could no longer read what is written.
const FORMAT: u32 = 2;

/// The header is the longest line, since it may hold a baseline.
const MAX_LINE_MIB: u64 = 256;

/// Whether the file starts as a recording does, plain or compressed. A pipe is left unread.
pub fn is_recording(path: &std::path::Path) -> bool {
    use std::io::Read;
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let mut start = Vec::new();
    path.is_file()
        && (std::fs::File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)))
            .is_ok()
        && (start.starts_with(&ZSTD_MAGIC)
            || String::from_utf8_lossy(&start).contains("\"fabtop_recording\""))
}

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
