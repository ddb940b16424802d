//! NVIDIA GPU power and activity, from `nvidia-smi`.

mod access;
mod query;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, slice};

use self::access::GpuAccess;
use self::query::{FORMAT, GPU_QUERY, GpuRow, NO_DEVICES, PROCESS_QUERY};
use super::pci_gpus::{self, GpuDriver};
use super::reading::{RawReading, Sensor, SensorInfo, SensorOptions, SensorValue};
use crate::agent::subprocess::{self, Subprocess};
use crate::wire::power::{Gpu, GpuState, PowerScope, PowerSource, Process};

pub const NAME: &str = "nvidia-smi";
/// Without persistence mode, each call first loads the driver.
const TIMEOUT: Duration = Duration::from_secs(20);
/// The time between calls, when no `nvidia-smi -l` runs.
const PERIOD: Duration = Duration::from_secs(3);
const BRIEF_PERIOD: Duration = Duration::from_secs(10);
/// An `nvidia-smi -l` that prints nothing about a GPU for this long is killed.
const LOOP_TIMEOUT: Duration = Duration::from_secs(4);
const LOOP_RETRY: Duration = Duration::from_secs(60);
const PROCESSES_PERIOD: Duration = Duration::from_secs(10);
/// Recent boards give their mean power over this time.
const AVERAGING: Duration = Duration::from_secs(1);
const LOOP_PERIOD: Duration = Duration::from_secs(1);

const DENIED: &str = "access to a /dev/nvidiaN is denied, as by Slurm's cgroup: allocate all the \
    node's GPUs, or log in outside the job";
const NO_DEVICE_FILE: &str = "a /dev/nvidiaN is missing, as in a container: give the container \
    all the node's GPUs, or log in to the node itself";

pub struct Nvidia {
    program: PathBuf,
    root: PathBuf,
    options: SensorOptions,
    /// By bus id.
    boards: BTreeMap<String, Board>,
    looping: Option<Subprocess>,
    loop_started: Option<Instant>,
    processes: Vec<(String, Process)>,
    processes_listed: Option<Instant>,
}

#[derive(Default)]
struct Board {
    name: Option<String>,
    /// sysfs shows the GPU bound to the nvidia driver.
    is_bound: bool,
    status: BoardStatus,
}

#[derive(Default)]
enum BoardStatus {
    #[default]
    Unreported,
    Reported(GpuRow, Instant),
    Suspended,
    /// This user may not see the GPU: the reason and the remedy.
    Hidden(&'static str),
    /// With the error that shows the loss.
    Lost(String),
}

pub fn find(root: &Path, options: SensorOptions) -> Option<Nvidia> {
    Some(Nvidia::new(subprocess::find(NAME)?, root, options))
}

impl Sensor for Nvidia {
    fn info(&self) -> SensorInfo {
        SensorInfo {
            timeout: Duration::from_secs(11),
            backoff: Duration::from_secs(30),
            ..SensorInfo::new(NAME, PowerSource::NvidiaSmi, PowerScope::Gpu)
        }
    }

    fn read(&mut self) -> RawReading {
        let started = Instant::now();
        let error_line = if self.follow_loop() {
            None
        } else {
            self.query_once()
        };
        let failure = error_line.map(|error_line| format!("{NAME} failed: {error_line}"));
        self.list_processes();
        self.start_loop();

        let gpus: Vec<_> = self
            .boards
            .iter()
            .map(|(bus_id, board)| self.describe(bus_id, board, failure.as_deref()))
            .collect();
        let awake = gpus.iter().filter(|gpu| gpu.state != GpuState::Suspended);
        let mut reading = RawReading::of_gpus(NAME, &Vec::from_iter(awake.map(|gpu| gpu.watts)));
        if let Some(failure) = failure.filter(|_| reading.value.watts().is_none()) {
            reading.value = SensorValue::Unknown(failure);
        }
        reading.gpus = gpus;
        // A pause counts from the end of a call, so that slow calls also leave the GPUs alone for a
        // while.
        let pause = |period| (AVERAGING, started.elapsed() + period);
        (reading.lag, reading.valid_for) = match self.looping {
            Some(_) => (AVERAGING + LOOP_PERIOD, Duration::ZERO),
            None if self.boards.is_empty() => pause(LOOP_RETRY),
            None if self.options.poll_briefly => pause(BRIEF_PERIOD),
            None => pause(PERIOD),
        };
        reading
    }
}

impl Nvidia {
    fn new(program: PathBuf, root: &Path, options: SensorOptions) -> Self {
        Self {
            program,
            root: root.to_owned(),
            options,
            boards: BTreeMap::new(),
            looping: None,
            loop_started: None,
            processes: Vec::new(),
            processes_listed: None,
        }
    }

    /// Queries the given GPUs or, with none given, all.
    fn command(&self, query: &str, bus_ids: &[String]) -> Command {
        let mut command = Command::new(&self.program);
        command.args([query, FORMAT]);
        if !bus_ids.is_empty() {
            command.arg("-i").arg(bus_ids.join(","));
        }
        command
    }

    fn boards_that(&self, wanted: impl Fn(&BoardStatus) -> bool) -> Vec<String> {
        let boards = self
            .boards
            .iter()
            .filter(|(_, board)| wanted(&board.status));
        boards.map(|(bus_id, _)| bus_id.clone()).collect()
    }

    fn all_reported(&self) -> bool {
        let is_fresh = |board: &Board| match board.status {
            BoardStatus::Reported(_, at) => at.elapsed() < LOOP_TIMEOUT,
            _ => false,
        };
        !self.boards.is_empty() && self.boards.values().all(is_fresh)
    }

    /// Whether `nvidia-smi -l` still reports every GPU. If not, the process is killed.
    fn follow_loop(&mut self) -> bool {
        let lines = self
            .looping
            .as_mut()
            .and_then(|running| running.new_lines().ok());
        let is_ok = lines.is_some_and(|lines| {
            self.parse_output(&lines);
            self.all_reported()
        });
        self.looping.take_if(|_| !is_ok);
        is_ok
    }

    fn start_loop(&mut self) {
        let is_due = self
            .loop_started
            .is_none_or(|started| started.elapsed() >= LOOP_RETRY);
        // A call that keeps running holds the GPUs open, so resets and MIG changes fail.
        if self.options.short_run && self.looping.is_none() && is_due && self.all_reported() {
            let mut command = self.command(GPU_QUERY, &[]);
            command.args(["-l", &LOOP_PERIOD.as_secs().to_string()]);
            self.looping = Subprocess::start(command).ok();
            self.loop_started = Some(Instant::now());
        }
    }

    /// Queries every GPU that is awake. Returns the error, if the host has a GPU that it affects.
    fn query_once(&mut self) -> Option<String> {
        self.list_boards();
        let unreported =
            |nvidia: &Self| nvidia.boards_that(|status| matches!(status, BoardStatus::Unreported));
        if self
            .boards_that(|status| matches!(status, BoardStatus::Suspended))
            .is_empty()
        {
            match self.query(&[]) {
                Err(error) => return Some(error.to_string()),
                Ok(output) if query::lost(&output).is_empty() => {
                    return unreported(self).first().map(|_| query::first_line(&output));
                }
                // One lost GPU can end the query before the others have their turn.
                Ok(_) => {}
            }
        }
        let mut error_line = None;
        for bus_id in unreported(self) {
            match self.query(slice::from_ref(&bus_id)) {
                Err(error) => return Some(error.to_string()),
                Ok(output) if unreported(self).contains(&bus_id) => {
                    error_line = Some(query::first_line(&output));
                }
                Ok(_) => {}
            }
        }
        error_line
    }

    /// Starts afresh from the kernel's list, and keeps the GPUs that should be on it.
    fn list_boards(&mut self) {
        let mut before = std::mem::take(&mut self.boards);
        let on_bus = pci_gpus::gpus(&self.root).into_iter();
        for gpu in on_bus.filter(|gpu| gpu.driver == GpuDriver::Nvidia) {
            let board = Board {
                name: before.remove(&gpu.bus_id).and_then(|board| board.name),
                is_bound: true,
                status: match gpu.state {
                    GpuState::Suspended => BoardStatus::Suspended,
                    _ => BoardStatus::Unreported,
                },
            };
            self.boards.insert(gpu.bus_id, board);
        }
        for (bus_id, board) in before {
            let status = if board.is_bound && pci_gpus::is_removed(&self.root, &bus_id) {
                BoardStatus::Lost("it is gone from the PCI bus".to_owned())
            } else if !board.is_bound && board.name.is_some() {
                // Only nvidia-smi lists this GPU, as in a sandbox with no PCI devices in sysfs.
                BoardStatus::Unreported
            } else {
                continue;
            };
            self.boards.insert(bus_id, Board { status, ..board });
        }
    }

    fn query(&mut self, bus_ids: &[String]) -> io::Result<String> {
        let output = subprocess::output(self.command(GPU_QUERY, bus_ids), TIMEOUT)?;
        self.parse_output(&output);
        let mut missing = self.boards_that(|status| matches!(status, BoardStatus::Unreported));
        missing.retain(|bus_id| bus_ids.is_empty() || bus_ids.contains(bus_id));
        for bus_id in missing {
            self.explain_absence(bus_id, &output);
        }
        Ok(output)
    }

    /// Decides whether a GPU that is missing from the output is hidden or lost.
    fn explain_absence(&mut self, bus_id: String, output: &str) {
        let status = match GpuAccess::to(&self.root, &bus_id, self.boards.len()) {
            GpuAccess::Excluded => BoardStatus::Suspended,
            GpuAccess::Denied => BoardStatus::Hidden(DENIED),
            // A tool that fails says nothing of any one GPU, and has made no device files.
            _ if !query::is_complete(output) => return,
            GpuAccess::NoDeviceFile => BoardStatus::Hidden(NO_DEVICE_FILE),
            GpuAccess::Allowed if output.contains(NO_DEVICES) => {
                BoardStatus::Lost(query::quoted(NO_DEVICES))
            }
            GpuAccess::Allowed => BoardStatus::Lost(format!(
                "it is bound to the nvidia driver, but missing from {NAME}"
            )),
        };
        self.boards.entry(bus_id).or_default().status = status;
    }

    fn parse_output(&mut self, output: &str) {
        for row in query::rows(output) {
            let board = self.boards.entry(row.gpu.bus_id.clone()).or_default();
            // The name may be an error message too.
            if !row.gpu.name.starts_with('[') {
                board.name = Some(row.gpu.name.clone());
            }
            if row.gpu.state == GpuState::Lost {
                board.status = BoardStatus::Lost(row.gpu.reason.unwrap_or_default());
            } else {
                // A process that has come or gone shows in the memory first.
                if let BoardStatus::Reported(old, _) = &board.status
                    && old.mebibytes_used != row.mebibytes_used
                {
                    self.processes_listed = None;
                }
                board.status = BoardStatus::Reported(row, Instant::now());
            }
        }
        for (bus_id, error) in query::lost(output) {
            self.boards.entry(bus_id).or_default().status = BoardStatus::Lost(error);
        }
    }

    fn list_processes(&mut self) {
        let mut held = self.boards_that(
            |status| matches!(status, BoardStatus::Reported(row, _) if row.may_be_held()),
        );
        if held.is_empty() {
            self.processes.clear();
            self.processes_listed = None;
        } else if self
            .processes_listed
            .is_none_or(|listed| listed.elapsed() >= PROCESSES_PERIOD)
        {
            if self.all_reported() {
                held.clear();
            }
            let output = subprocess::output(self.command(PROCESS_QUERY, &held), TIMEOUT);
            self.processes = query::processes(&output.unwrap_or_default());
            self.processes_listed = Some(Instant::now());
        }
    }

    fn describe(&self, bus_id: &str, board: &Board, failure: Option<&str>) -> Gpu {
        let (state, reason) = match &board.status {
            BoardStatus::Reported(row, _) => {
                let holder = self.processes.iter().find(|(gpu, _)| gpu == bus_id);
                return row.classify(holder.map(|(_, process)| process.clone()));
            }
            BoardStatus::Unreported => {
                let remedy = |failure| format!("{failure}: look for NVRM errors in dmesg");
                (GpuState::Unknown, failure.map(remedy))
            }
            BoardStatus::Suspended => (GpuState::Suspended, None),
            BoardStatus::Hidden(reason) => (GpuState::Unknown, Some((*reason).to_owned())),
            BoardStatus::Lost(error) => (GpuState::Lost, Some(error.clone())),
        };
        Gpu {
            name: board
                .name
                .clone()
                .unwrap_or_else(|| GpuDriver::Nvidia.gpu_name().to_owned()),
            bus_id: bus_id.to_owned(),
            state,
            reason,
            ..Gpu::default()
        }
    }
}
