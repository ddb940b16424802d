//! The whole measurement as a state machine: an event and the time in, actions out.

mod aliases;
mod error;
mod jobs;
mod load;
mod messages;
mod notes;
mod phases;
mod rails;
mod timers;
mod tools;
mod verdict;
mod wiring;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

pub use self::error::SurveyError;
use self::notes::Notes;
use self::phases::Phase;
use self::rails::RailDebounce;
use self::timers::Timers;
use self::wiring::WiringState;
use crate::diagnose::Diagnosis;
use crate::model::power::NodeReading;
use crate::model::{
    Change, Cluster, HostEvent, HostId, LogTopic, Note, Pair, RailId, Sentence, SlurmState,
};
use crate::plan::{Liveness, Planner};
use crate::topology::wiring::WiringFiles;
use crate::units::Moment;
use crate::wire::Command;

/// How often a survey needs [`Event::Tick`].
pub const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One sweep at full speed and its retests; then it is finished.
    Once,
    /// Sweeps within the budget, until stopped or for this long.
    Watch(Option<Duration>),
    /// Chooses the rails and starts the agents' listeners, but leaves the probing to a study.
    SetupOnly,
}

#[derive(Debug)]
pub enum Event {
    Host(HostId, HostEvent),
    /// From a host's BMC, or from `--power-command`.
    NodePower(HostId, NodeReading),
    Request(Request),
    /// A note for the user, which goes in the log and the verdict.
    Note(Note),
    /// The answer to [`Action::LookUp`], if the address has a name.
    LookedUp(IpAddr, Option<String>),
    /// Slurm is being asked for the nodes' states.
    SlurmAsked,
    /// The hosts that are drained or down, by Slurm's latest answer.
    SlurmStates(HashMap<HostId, SlurmState>),
    /// The files of `--topology` and `--plan`.
    Wiring(Box<WiringFiles>),
    Tick,
}

/// What a user can ask of a running survey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Keep this pair's history, and probe it first.
    Inspect(Option<(RailId, Pair)>),
    /// Probe this pair now, both ways and alone.
    Retest(RailId, Pair),
    /// End `--load` after the step that is under way.
    StopLoad,
}

#[derive(Debug)]
pub enum Action {
    Send(HostId, Command),
    /// Ask reverse DNS for a router's name.
    LookUp(IpAddr),
    /// A change that was applied to the cluster.
    Record(Change),
}

#[derive(Debug)]
pub struct Survey {
    mode: Mode,
    phase: Phase,
    cluster: Cluster,
    liveness: Liveness,
    /// By host: the address that the launcher connected to.
    login_addresses: Vec<Option<IpAddr>>,
    rail_debounce: RailDebounce,
    /// Each `--network` has matched some port.
    has_found_networks: bool,
    /// The time for `--load` has come, whether or not there were hosts to load.
    has_tried_load: bool,
    /// `None` until the rails are chosen, and when a study does the probing.
    planner: Option<Planner>,
    diagnosis: Diagnosis,
    /// The routers' addresses that reverse DNS was asked about.
    lookups: BTreeMap<IpAddr, Lookup>,
    awaits_slurm: bool,
    /// Something that the differences depend on has changed.
    are_differences_stale: bool,
    wiring: WiringState,
    notes: Notes,
    timers: Timers,
    actions: VecDeque<Action>,
}

#[derive(Debug, PartialEq, Eq)]
enum Lookup {
    Pending,
    Answered,
}

impl Survey {
    pub fn new(cluster: Cluster, mode: Mode) -> Self {
        let hosts = cluster.hosts().len();
        Self {
            mode,
            phase: Phase::Connecting,
            liveness: Liveness::new(hosts),
            cluster,
            login_addresses: vec![None; hosts],
            rail_debounce: RailDebounce::default(),
            has_found_networks: false,
            has_tried_load: false,
            planner: None,
            diagnosis: Diagnosis::new(matches!(mode, Mode::Watch(_))),
            lookups: BTreeMap::new(),
            awaits_slurm: false,
            are_differences_stale: false,
            wiring: WiringState::default(),
            notes: Notes::default(),
            timers: Timers::new(hosts),
            actions: VecDeque::new(),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn into_cluster(self) -> Cluster {
        self.cluster
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Finished)
    }

    pub fn handle(&mut self, event: Event, now: Moment) -> Result<(), SurveyError> {
        match event {
            Event::Host(host, _) | Event::NodePower(host, _) if self.cluster[host].is_alias() => {}
            Event::Host(host, event) => {
                if let Some(event) = self.validated(host, event) {
                    self.handle_host_event(host, event, now);
                }
            }
            Event::NodePower(host, reading) => self.apply(Change::NodePower { host, reading }, now),
            Event::Request(request) => self.handle_request(request, now),
            Event::Note(note) => {
                self.log(LogTopic::Info, note.text.clone(), now);
                self.notes.add(note);
            }
            Event::LookedUp(address, name) => {
                self.lookups.insert(address, Lookup::Answered);
                if let Some(name) = name {
                    self.apply(Change::DnsName { address, name }, now);
                }
            }
            Event::SlurmAsked => self.awaits_slurm = true,
            Event::SlurmStates(mut states) => {
                self.awaits_slurm = false;
                for host in self.cluster.host_ids() {
                    let state = states.remove(&host);
                    if state != self.cluster[host].slurm {
                        self.apply(Change::Slurm { host, state }, now);
                    }
                }
            }
            Event::Wiring(files) => self.wiring.set_files(*files),
            Event::Tick => self.tick(now),
        }
        self.apply_decisions(now);
        self.advance(now)
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    fn apply(&mut self, change: Change, now: Moment) {
        self.are_differences_stale |= match &change {
            Change::Facts { .. }
            | Change::Down { .. }
            | Change::Alias { .. }
            | Change::Rail { .. } => true,
            Change::Power { host, sample } => {
                self.cluster[*host].power.gpu_count() != sample.gpu_count()
            }
            _ => false,
        };
        self.cluster.apply(&change, now);
        if matches!(
            change,
            Change::Facts { .. }
                | Change::Rail { .. }
                | Change::Cables { .. }
                | Change::DnsName { .. }
        ) {
            self.wiring.mark_stale();
        }
        self.actions.push_back(Action::Record(change));
    }

    fn log(&mut self, topic: LogTopic, text: Sentence, now: Moment) {
        self.apply(Change::Log { topic, text }, now);
    }

    fn send(&mut self, host: HostId, command: Command) {
        self.actions.push_back(Action::Send(host, command));
    }
}
