//! NVIDIA's GPUs, through `nvidia-smi`.

mod answer;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use self::answer::{FORMAT, GPU_QUERY, PROCESS_QUERY, Row};
use super::reading::{Manner, Profile, Reading, Scope, Sensor, Value};
use crate::agent::program::{self, Running};
use crate::agent::sysfs;
use crate::wire::power::{Gpu, GpuState, Process};

const NAME: &str = "nvidia-smi";
/// Without persistence mode, each call first loads the driver.
const DEADLINE: Duration = Duration::from_secs(20);
/// Between calls, when none keeps running.
const PERIOD: Duration = Duration::from_secs(3);
const BRIEF_PERIOD: Duration = Duration::from_secs(10);
/// A looping call that says nothing of a GPU for this long is ended.
const SILENCE: Duration = Duration::from_secs(4);
const LOOP_RETRY: Duration = Duration::from_secs(60);
const PROCESSES_PERIOD: Duration = Duration::from_secs(10);

pub struct Nvidia {
    program: PathBuf,
    /// The driver's folder in sysfs, which lists its devices.
    driver: PathBuf,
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
    status: Status,
}

#[derive(Default)]
enum Status {
    #[default]
    Silent,
    Heard(Row, Instant),
    Asleep,
    Lost,
}

pub fn find(root: &Path, manner: Manner) -> Option<Nvidia> {
    Some(Nvidia::new(program::find(NAME)?, root, manner))
}

impl Sensor for Nvidia {
    fn profile(&self) -> Profile {
        Profile {
            patience: Duration::from_secs(11),
            rest: Duration::from_secs(30),
            ..Profile::new(NAME, Scope::Gpu)
        }
    }

    fn read(&mut self) -> Reading {
        let complaint = if self.follow_loop() {
            None
        } else {
            self.ask_once()
        };
        self.list_processes();
        self.start_loop();

        let gpus: Vec<_> = self
            .boards
            .iter()
            .map(|(bus_id, board)| self.describe(bus_id, board))
            .collect();
        let awake = gpus.iter().filter(|gpu| gpu.state != GpuState::Asleep);
        let mut reading = Reading::of_gpus(NAME, &Vec::from_iter(awake.map(|gpu| gpu.watts)));
        if let Some(complaint) = complaint.filter(|_| reading.value.watts().is_none()) {
            reading.value = Value::Unknown(format!("{NAME} fails: {complaint}"));
        }
        reading.gpus = gpus;
        // Recent boards give a mean over a second, and the line may be a second old.
        reading.lag = Duration::from_secs(2);
        reading.lasts = match self.looping {
            Some(_) => Duration::ZERO,
            None if self.boards.is_empty() => LOOP_RETRY,
            None if self.manner.briefly => BRIEF_PERIOD,
            None => PERIOD,
        };
        reading
    }
}

impl Nvidia {
    fn new(program: PathBuf, root: &Path, manner: Manner) -> Self {
        Self {
            program,
            driver: root.join("sys/bus/pci/drivers/nvidia"),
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
        if self.looping.is_none() && is_due && self.all_heard() && !self.manner.briefly {
            let mut command = self.command(GPU_QUERY, &[]);
            command.args(["-l", "1"]);
            self.looping = Running::start(command).ok();
            self.loop_started = Some(Instant::now());
        }
    }

    /// Asks about every GPU that is awake. Gives what went wrong, if there is a GPU to care about.
    fn ask_once(&mut self) -> Option<String> {
        self.boards
            .values_mut()
            .for_each(|board| board.status = Status::Silent);
        for (bus_id, device) in sysfs::entries(&self.driver) {
            if sysfs::is_pci_address(&bus_id) {
                let board = self.boards.entry(bus_id).or_default();
                if sysfs::is_suspended(&device) {
                    board.status = Status::Asleep;
                }
            }
        }
        let silent = |nvidia: &Self| nvidia.boards_that(|status| matches!(status, Status::Silent));
        let awake = silent(self);
        let answer = match awake.len() {
            all if all == self.boards.len() => self.ask(&[]),
            0 => return None,
            _ => self.ask(&awake),
        };
        let has_lost = self
            .boards
            .values()
            .any(|board| matches!(board.status, Status::Lost));
        match answer {
            Err(error) => Some(error.to_string()),
            // One lost GPU can end the query before the others have their turn.
            Ok(_) if has_lost => {
                let mut retries = silent(self).into_iter();
                retries
                    .find_map(|bus_id| self.ask(&[bus_id]).err())
                    .map(|error| error.to_string())
            }
            Ok(printed) if answer::rows(&printed).next().is_some() => {
                // The rest are kept from this user, as a batch system does with others' GPUs.
                self.boards
                    .retain(|_, board| !matches!(board.status, Status::Silent));
                None
            }
            Ok(_) if self.boards.is_empty() => None,
            Ok(printed) => Some(
                printed
                    .trim()
                    .lines()
                    .next()
                    .unwrap_or("it prints nothing")
                    .chars()
                    .take(200)
                    .collect(),
            ),
        }
    }

    fn ask(&mut self, bus_ids: &[String]) -> io::Result<String> {
        let printed = program::output(self.command(GPU_QUERY, bus_ids), DEADLINE)?;
        self.take_in(&printed);
        Ok(printed)
    }

    fn take_in(&mut self, printed: &str) {
        for row in answer::rows(printed) {
            let board = self.boards.entry(row.gpu.bus_id.clone()).or_default();
            if row.gpu.state == GpuState::Lost {
                board.status = Status::Lost;
            } else {
                // A process that has come or gone shows in the memory first.
                if matches!(&board.status, Status::Heard(old, _) if old.mebibytes_used != row.mebibytes_used)
                {
                    self.processes_listed = None;
                }
                board.name = Some(row.gpu.name.clone());
                board.status = Status::Heard(row, Instant::now());
            }
        }
        for bus_id in answer::lost(printed) {
            self.boards.entry(bus_id).or_default().status = Status::Lost;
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

    fn describe(&self, bus_id: &str, board: &Board) -> Gpu {
        let state = match &board.status {
            Status::Heard(row, _) => {
                let holder = self.processes.iter().find(|(gpu, _)| gpu == bus_id);
                return row.judge(holder.map(|(_, process)| process.clone()));
            }
            Status::Silent => GpuState::Unknown,
            Status::Asleep => GpuState::Asleep,
            Status::Lost => GpuState::Lost,
        };
        Gpu {
            name: board
                .name
                .clone()
                .unwrap_or_else(|| "NVIDIA GPU".to_owned()),
            bus_id: bus_id.to_owned(),
            state,
            ..Gpu::default()
        }
    }
}
