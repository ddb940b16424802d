//! NVIDIA's GPUs, through `nvidia-smi`.

mod access;
mod answer;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, slice};

use self::access::Access;
use self::answer::{FORMAT, GPU_QUERY, NO_DEVICES, PROCESS_QUERY, Row};
use super::pci::{self, Driver};
use super::reading::{Manner, Profile, Reading, Sensor, Value};
use crate::agent::program::{self, Running};
use crate::wire::power::{Gpu, GpuState, PowerScope, Process};

pub const NAME: &str = "nvidia-smi";
/// Without persistence mode, each call first loads the driver.
const DEADLINE: Duration = Duration::from_secs(20);
/// Between calls, when none keeps running.
const PERIOD: Duration = Duration::from_secs(3);
const BRIEF_PERIOD: Duration = Duration::from_secs(10);
/// A looping call that says nothing of a GPU for this long is ended.
const SILENCE: Duration = Duration::from_secs(4);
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
    manner: Manner,
    /// By bus id.
    boards: BTreeMap<String, Board>,
    looping: Option<Running>,
    loop_started: Option<Instant>,
    processes: Vec<(String, Process)>,
    processes_listed: Option<Instant>,
}

#[derive(Default)]
struct Board {
    name: Option<String>,
    /// The kernel lists it as one of the driver's.
    is_bound: bool,
    status: Status,
}

#[derive(Default)]
enum Status {
    #[default]
    Silent,
    Heard(Row, Instant),
    Asleep,
    /// This user may not see it. Why, and what to do.
    Hidden(&'static str),
    /// With the sign of it.
    Lost(String),
}

pub fn find(root: &Path, manner: Manner) -> Option<Nvidia> {
    Some(Nvidia::new(program::find(NAME)?, root, manner))
}

impl Sensor for Nvidia {
    fn profile(&self) -> Profile {
        Profile {
            patience: Duration::from_secs(11),
            rest: Duration::from_secs(30),
            ..Profile::new(NAME, PowerScope::Gpu)
        }
    }

    fn read(&mut self) -> Reading {
        let started = Instant::now();
        let complaint = if self.follow_loop() {
            None
        } else {
            self.ask_once()
        };
        let failure = complaint.map(|complaint| format!("{NAME} fails: {complaint}"));
        self.list_processes();
        self.start_loop();

        let gpus: Vec<_> = self
            .boards
            .iter()
            .map(|(bus_id, board)| self.describe(bus_id, board, failure.as_deref()))
            .collect();
        let awake = gpus.iter().filter(|gpu| gpu.state != GpuState::Asleep);
        let mut reading = Reading::of_gpus(NAME, &Vec::from_iter(awake.map(|gpu| gpu.watts)));
        if let Some(failure) = failure.filter(|_| reading.value.watts().is_none()) {
            reading.value = Value::Unknown(failure);
        }
        reading.gpus = gpus;
        // A pause counts from the end of a call, so that a slow one also leaves the GPUs alone.
        let pause = |period| (AVERAGING, started.elapsed() + period);
        (reading.lag, reading.lasts) = match self.looping {
            Some(_) => (AVERAGING + LOOP_PERIOD, Duration::ZERO),
            None if self.boards.is_empty() => pause(LOOP_RETRY),
            None if self.manner.briefly => pause(BRIEF_PERIOD),
            None => pause(PERIOD),
        };
        reading
    }
}

impl Nvidia {
    fn new(program: PathBuf, root: &Path, manner: Manner) -> Self {
        Self {
            program,
            root: root.to_owned(),
            manner,
            boards: BTreeMap::new(),
            looping: None,
            loop_started: None,
            processes: Vec::new(),
            processes_listed: None,
        }
    }

    /// Of the given GPUs, or with none, of all.
    fn command(&self, query: &str, bus_ids: &[String]) -> Command {
        let mut command = Command::new(&self.program);
        command.args([query, FORMAT]);
        if !bus_ids.is_empty() {
            command.arg("-i").arg(bus_ids.join(","));
        }
        command
    }

    fn boards_that(&self, wanted: impl Fn(&Status) -> bool) -> Vec<String> {
        let boards = self
            .boards
            .iter()
            .filter(|(_, board)| wanted(&board.status));
        boards.map(|(bus_id, _)| bus_id.clone()).collect()
    }

    fn all_heard(&self) -> bool {
        let is_fresh =
            |board: &Board| matches!(board.status, Status::Heard(_, at) if at.elapsed() < SILENCE);
        !self.boards.is_empty() && self.boards.values().all(is_fresh)
    }

    /// Whether the looping call still tells of every GPU. If not, it is ended.
    fn follow_loop(&mut self) -> bool {
        let lines = self
            .looping
            .as_mut()
            .and_then(|running| running.new_lines().ok());
        let is_well = lines.is_some_and(|lines| {
            self.take_in(&lines);
            self.all_heard()
        });
        self.looping.take_if(|_| !is_well);
        is_well
    }

    fn start_loop(&mut self) {
        let is_due = self
            .loop_started
            .is_none_or(|started| started.elapsed() >= LOOP_RETRY);
        // A call that keeps running holds the GPUs open, so resets and MIG changes fail.
        if self.manner.short_run && self.looping.is_none() && is_due && self.all_heard() {
            let mut command = self.command(GPU_QUERY, &[]);
            command.args(["-l", &LOOP_PERIOD.as_secs().to_string()]);
            self.looping = Running::start(command).ok();
            self.loop_started = Some(Instant::now());
        }
    }

    /// Asks about every GPU that is awake. Gives what went wrong, if there is a GPU to care about.
    fn ask_once(&mut self) -> Option<String> {
        self.list_boards();
        let silent = |nvidia: &Self| nvidia.boards_that(|status| matches!(status, Status::Silent));
        if self
            .boards_that(|status| matches!(status, Status::Asleep))
            .is_empty()
        {
            match self.ask(&[]) {
                Err(error) => return Some(error.to_string()),
                Ok(printed) if answer::lost(&printed).is_empty() => {
                    return silent(self).first().map(|_| answer::first_line(&printed));
                }
                // One lost GPU can end the query before the others have their turn.
                Ok(_) => {}
            }
        }
        let mut complaint = None;
        for bus_id in silent(self) {
            match self.ask(slice::from_ref(&bus_id)) {
                Err(error) => return Some(error.to_string()),
                Ok(printed) if silent(self).contains(&bus_id) => {
                    complaint = Some(answer::first_line(&printed));
                }
                Ok(_) => {}
            }
        }
        complaint
    }

    /// Starts afresh from the kernel's list, and keeps the GPUs that should be on it.
    fn list_boards(&mut self) {
        let mut before = std::mem::take(&mut self.boards);
        let on_bus = pci::gpus(&self.root).into_iter();
        for gpu in on_bus.filter(|gpu| gpu.driver == Driver::Nvidia) {
            let board = Board {
                name: before.remove(&gpu.bus_id).and_then(|board| board.name),
                is_bound: true,
                status: match gpu.state {
                    GpuState::Asleep => Status::Asleep,
                    _ => Status::Silent,
                },
            };
            self.boards.insert(gpu.bus_id, board);
        }
        for (bus_id, board) in before {
            let status = if board.is_bound && pci::is_removed(&self.root, &bus_id) {
                Status::Lost("it is gone from the PCI bus".to_owned())
            } else if !board.is_bound && board.name.is_some() {
                // Only nvidia-smi knows of it, as in a sandbox with no PCI devices in sysfs.
                Status::Silent
            } else {
                continue;
            };
            self.boards.insert(bus_id, Board { status, ..board });
        }
    }

    fn ask(&mut self, bus_ids: &[String]) -> io::Result<String> {
        let printed = program::output(self.command(GPU_QUERY, bus_ids), DEADLINE)?;
        self.take_in(&printed);
        let mut missing = self.boards_that(|status| matches!(status, Status::Silent));
        missing.retain(|bus_id| bus_ids.is_empty() || bus_ids.contains(bus_id));
        for bus_id in missing {
            self.explain_absence(bus_id, &printed);
        }
        Ok(printed)
    }

    /// Tells a hidden GPU from a lost one, for a GPU that an answer should have listed.
    fn explain_absence(&mut self, bus_id: String, printed: &str) {
        let status = match Access::to(&self.root, &bus_id, self.boards.len()) {
            Access::Excluded => Status::Asleep,
            Access::Denied => Status::Hidden(DENIED),
            // A tool that fails says nothing of any one GPU, and has made no device files.
            _ if !answer::is_complete(printed) => return,
            Access::NoDeviceFile => Status::Hidden(NO_DEVICE_FILE),
            Access::Allowed if printed.contains(NO_DEVICES) => {
                Status::Lost(answer::quoted(NO_DEVICES))
            }
            Access::Allowed => Status::Lost(format!(
                "it is bound to the nvidia driver, but missing from {NAME}"
            )),
        };
        self.boards.entry(bus_id).or_default().status = status;
    }

    fn take_in(&mut self, printed: &str) {
        for row in answer::rows(printed) {
            let board = self.boards.entry(row.gpu.bus_id.clone()).or_default();
            // The name may be an error message too.
            if !row.gpu.name.starts_with('[') {
                board.name = Some(row.gpu.name.clone());
            }
            if row.gpu.state == GpuState::Lost {
                board.status = Status::Lost(row.gpu.reason.unwrap_or_default());
            } else {
                // A process that has come or gone shows in the memory first.
                if matches!(&board.status, Status::Heard(old, _) if old.mebibytes_used != row.mebibytes_used)
                {
                    self.processes_listed = None;
                }
                board.status = Status::Heard(row, Instant::now());
            }
        }
        for (bus_id, error) in answer::lost(printed) {
            self.boards.entry(bus_id).or_default().status = Status::Lost(error);
        }
    }

    fn list_processes(&mut self) {
        let mut held =
            self.boards_that(|status| matches!(status, Status::Heard(row, _) if row.may_be_held()));
        if held.is_empty() {
            self.processes.clear();
            self.processes_listed = None;
        } else if self
            .processes_listed
            .is_none_or(|listed| listed.elapsed() >= PROCESSES_PERIOD)
        {
            if self.all_heard() {
                held.clear();
            }
            let printed = program::output(self.command(PROCESS_QUERY, &held), DEADLINE);
            self.processes = answer::processes(&printed.unwrap_or_default());
            self.processes_listed = Some(Instant::now());
        }
    }

    fn describe(&self, bus_id: &str, board: &Board, failure: Option<&str>) -> Gpu {
        let (state, reason) = match &board.status {
            Status::Heard(row, _) => {
                let holder = self.processes.iter().find(|(gpu, _)| gpu == bus_id);
                return row.judge(holder.map(|(_, process)| process.clone()));
            }
            Status::Silent => {
                let remedy = |failure| format!("{failure}: look for NVRM errors in dmesg");
                (GpuState::Unknown, failure.map(remedy))
            }
            Status::Asleep => (GpuState::Asleep, None),
            Status::Hidden(reason) => (GpuState::Unknown, Some((*reason).to_owned())),
            Status::Lost(sign) => (GpuState::Lost, Some(sign.clone())),
        };
        Gpu {
            name: board
                .name
                .clone()
                .unwrap_or_else(|| Driver::Nvidia.gpu_name().to_owned()),
            bus_id: bus_id.to_owned(),
            state,
            reason,
            ..Gpu::default()
        }
    }
}
