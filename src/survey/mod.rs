//! The whole measurement as a state machine: an event and the time in, actions out.

mod aliases;
mod books;
mod course;
mod error;
mod intake;
mod muster;
mod phase;
mod remarks;
mod status;
mod validation;

use std::time::Duration;

use self::books::Books;
pub use self::error::SurveyError;
use self::muster::Muster;
use self::phase::{Clock, Phase};
use self::remarks::Remarks;
use crate::diagnose::Diagnosis;
use crate::model::{Change, Cluster, HostEvent, HostId, LogTopic, Note, Pair, RailId};
use crate::plan::{self, Job, Planner, Purpose};
use crate::units::Moment;
use crate::wire::Command;

/// How often a survey needs [`Event::Tick`].
pub const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One sweep at full speed and its retests; then it is finished.
    Once,
    /// Sweeps within the budget, until it is told to stop or for this long.
    Watch(Option<Duration>),
    /// Chooses the rails and has the agents listen, but leaves the probing to a study.
    Attend,
}

#[derive(Debug)]
pub enum Event {
    Host(HostId, HostEvent),
    Request(Request),
    /// Something that the user should know, for the log and the verdict's notes.
    Remark(Note),
    Tick,
}

/// What a user can ask of a running survey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Keep this pair's history, and probe it first.
    Inspect(Option<(RailId, Pair)>),
    /// Probe this pair now, both ways and alone.
    Retest(RailId, Pair),
}

#[derive(Debug)]
pub enum Action {
    Send(HostId, Command),
    /// The cluster has changed so.
    Record(Change),
}

#[derive(Debug)]
pub struct Survey {
    mode: Mode,
    phase: Phase,
    books: Books,
    muster: Muster,
    /// Each `--network` has matched some port.
    has_found_networks: bool,
    /// Once there are rails, unless a study does the probing.
    planner: Option<Planner>,
    diagnosis: Diagnosis,
    remarks: Remarks,
    clock: Clock,
}

impl Survey {
    pub fn new(cluster: Cluster, mode: Mode) -> Self {
        let hosts = cluster.hosts.len();
        Self {
            mode,
            phase: Phase::Gathering,
            books: Books::open(cluster),
            muster: Muster::new(hosts),
            has_found_networks: false,
            planner: None,
            diagnosis: Diagnosis::new(matches!(mode, Mode::Watch(_))),
            remarks: Remarks::default(),
            clock: Clock::new(hosts),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.books.cluster
    }

    pub fn into_cluster(self) -> Cluster {
        self.books.cluster
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Finished)
    }

    pub fn handle(&mut self, event: Event, now: Moment) -> Result<(), SurveyError> {
        match event {
            Event::Host(host, _) if self.books.cluster[host].is_alias() => {}
            Event::Host(host, news) => {
                if let Some(news) = self.validated(host, news) {
                    self.take_news(host, news, now);
                }
            }
            Event::Request(request) => self.take_request(request, now),
            Event::Remark(note) => {
                self.books.log(LogTopic::Info, note.text.clone(), now);
                self.remarks.add(note);
            }
            Event::Tick => self.tick(now),
        }
        self.carry_out_orders(now);
        self.advance(now)
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.books.actions.pop_front()
    }

    /// Brings the verdict up to date, for a run that ends here.
    fn wind_up(&mut self, now: Moment) {
        self.take_stock(now);
        self.publish(now);
    }

    fn take_request(&mut self, request: Request, now: Moment) {
        let cluster = &mut self.books.cluster;
        let exists = |(rail, pair): &(RailId, Pair)| {
            rail.index() < cluster.rails.len() && pair.from != pair.to
        };
        let Some(planner) = &mut self.planner else {
            return;
        };
        match request {
            Request::Inspect(target) => {
                let target = target.filter(exists);
                planner.favour(target);
                cluster.inspect(target);
            }
            Request::Retest(rail, pair) if exists(&(rail, pair)) => {
                for &metric in plan::metrics(cluster.settings.probes) {
                    for pair in [pair, pair.reversed()] {
                        planner.ask_once(Job {
                            rail,
                            pair,
                            metric,
                            purpose: Purpose::Retest,
                        });
                    }
                }
                self.dispatch([], now);
            }
            Request::Retest(..) => {}
        }
    }

    fn dispatch(&mut self, hosts: impl IntoIterator<Item = HostId>, now: Moment) {
        if let Some(planner) = &mut self.planner
            && matches!(self.phase, Phase::Probing { .. } | Phase::Retesting { .. })
        {
            planner.dispatch(&self.books.cluster, &self.books.presence, hosts, now);
        }
    }

    /// Tells whether the diagnosis wanted any.
    fn pass_on_wanted_jobs(&mut self) -> bool {
        let wanted = self.diagnosis.take_wanted();
        if let Some(planner) = &mut self.planner {
            wanted.iter().for_each(|&job| planner.ask(job));
        }
        !wanted.is_empty()
    }
}
