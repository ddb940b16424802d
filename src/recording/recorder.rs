//! Writes a recording from a thread of its own, so that no disk can stall the run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use color_eyre::eyre::eyre;
use color_eyre::{Report, Result, Section};

use super::output::{self, Output};
use super::{FORMAT, Header, MAX_LINE_MIB, RecordedChange, zstd_frames};
use crate::model::{Change, Cluster};
use crate::units::Moment;

const FLUSH_PERIOD: Duration = Duration::from_millis(500);
/// The bytes that may wait for the disk before it counts as stuck.
pub(super) const MAX_BACKLOG: usize = 64 << 20;
/// How long the end of a run waits for the disk.
const LAST_WAIT: Duration = Duration::from_secs(3);

pub struct Recorder {
    path: PathBuf,
    /// The time of the last line. No later line may be before it.
    latest: Moment,
    /// `None` once the recording has stopped.
    writer: Option<Writer>,
}

/// The near end of the writing thread.
struct Writer {
    lines: Sender<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
    /// Dropped to end the thread's pause.
    pause: Sender<()>,
    outcome: Receiver<io::Result<()>>,
}

impl Recorder {
    /// Starts a new file with the header for `cluster`. Never overwrites one.
    pub fn create(path: &Path, cluster: &Cluster) -> Result<Self> {
        let start = || {
            let header = header_line(cluster)?;
            let mut file = output::onto(File::create_new(path)?, zstd_frames::is_asked_for(path));
            if let Err(error) = file.write_all(&header).and_then(|()| file.flush()) {
                // The stump would stand in the way of the next try.
                fs::remove_file(path)?;
                return Err(error);
            }
            Self::onto(path, file)
        };
        start().map_err(|error| refused(path, &error))
    }

    /// Refuses a path that [`Self::create`] would, before any login, and leaves nothing behind.
    pub fn check_path(path: &Path) -> Result<()> {
        let trial = File::create_new(path).and_then(|_| fs::remove_file(path));
        trial.map_err(|error| refused(path, &error))
    }

    pub(super) fn onto(path: &Path, disk: Box<dyn Output>) -> io::Result<Self> {
        let (lines, queue) = mpsc::channel();
        let (pause, paused) = mpsc::channel();
        let (report, outcome) = mpsc::channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let waiting = Arc::clone(&backlog);
        std::thread::Builder::new()
            .name("recorder".into())
            .spawn(move || report.send(write_batches(disk, &queue, &paused, &waiting)))?;
        Ok(Self {
            path: path.into(),
            latest: Moment::START,
            writer: Some(Writer {
                lines,
                backlog,
                pause,
                outcome,
            }),
        })
    }

    /// Never waits for the disk. An error is given once, and the recording has then stopped.
    pub fn record(&mut self, change: Change, now: Moment) -> Result<()> {
        let Some(writer) = &self.writer else {
            return Ok(());
        };
        self.latest = self.latest.max(now);
        let at = self.latest;
        writer
            .queue(&RecordedChange { at, change })
            .map_err(|error| {
                self.writer = None;
                stopped(&self.path, &error)
            })
    }

    /// Writes what is left.
    pub fn finish(self) -> Result<()> {
        let Some(writer) = self.writer else {
            return Ok(());
        };
        drop(writer.pause);
        let outcome = writer.outcome.recv_timeout(LAST_WAIT);
        let outcome = outcome.unwrap_or_else(|_| Err(stuck()));
        outcome.map_err(|error| stopped(&self.path, &error))
    }
}

impl Writer {
    fn queue(&self, entry: &RecordedChange) -> io::Result<()> {
        if let Ok(Err(error)) = self.outcome.try_recv() {
            return Err(error);
        }
        let line = line(entry)?;
        if self.backlog.fetch_add(line.capacity(), Ordering::Relaxed) > MAX_BACKLOG {
            return Err(stuck());
        }
        // If the thread has just failed, the next call learns why.
        self.lines.send(line).ok();
        Ok(())
    }
}

fn write_batches(
    mut disk: Box<dyn Output>,
    queue: &Receiver<Vec<u8>>,
    pause: &Receiver<()>,
    backlog: &AtomicUsize,
) -> io::Result<()> {
    loop {
        let is_last = pause.recv_timeout(FLUSH_PERIOD) == Err(RecvTimeoutError::Disconnected);
        for line in queue.try_iter() {
            disk.write_all(&line)?;
            backlog.fetch_sub(line.capacity(), Ordering::Relaxed);
        }
        if is_last {
            return disk.close();
        }
        disk.flush()?;
    }
}

fn header_line(cluster: &Cluster) -> io::Result<Vec<u8>> {
    let header = line(&Header {
        fabtop_recording: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        started: humantime::format_rfc3339_micros(cluster.started()).to_string(),
        hosts: cluster
            .hosts()
            .iter()
            .map(|host| host.spec.clone())
            .collect(),
        settings: cluster.settings().clone(),
    })?;
    if header.len() as u64 >= MAX_LINE_MIB << 20 {
        return Err(io::Error::other(
            "the baseline is too large to go into a recording",
        ));
    }
    Ok(header)
}

fn line(value: &impl serde::Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

fn refused(path: &Path, error: &io::Error) -> Report {
    let (cause, remedy) = match error.kind() {
        io::ErrorKind::AlreadyExists => (
            "it already exists".to_owned(),
            "a recording never overwrites a file: choose another name, or remove that one",
        ),
        _ => (
            error.to_string(),
            "name a new file in a writable directory with free space",
        ),
    };
    eyre!("can't record to {}: {cause}", path.display()).suggestion(remedy)
}

fn stuck() -> io::Error {
    io::Error::other("the disk does not keep up")
}

fn stopped(path: &Path, cause: &io::Error) -> Report {
    let path = path.display();
    eyre!("can't write {path}: {cause}; what was written until then still plays")
}
