//! The event loop: feeds host events and clock ticks to the survey, and performs its actions.

use std::path::Path;
use std::time::{Duration, SystemTime};

use color_eyre::{Report, Result};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::config::Config;
use super::reverse_dns::ReverseDns;
use super::slurm_states::{self, SlurmStates};
use crate::launch::{Fleet, RunKind};
use crate::model::settings::{Origin, Settings};
use crate::model::{Change, Cluster, HostEvent, HostId, Note, Sentence, Topic, sentence};
use crate::node_power::{Pollers, PowerUpdate};
use crate::recording::Recorder;
use crate::sim::Simulation;
use crate::survey::{Action, Event, Mode, Request, Survey, SurveyError, TICK};
use crate::units::Moment;
use crate::wire::Command;

/// One step works for at most this long, so that keys are handled however many events are queued.
const MAX_STEP: Duration = Duration::from_millis(10);

pub struct Driver {
    source: Source,
    recording: Recording,
    reverse_dns: ReverseDns,
    node_power: Pollers,
    slurm_states: Option<mpsc::Receiver<SlurmStates>>,
    started: Instant,
    /// Requests wait here for the next step.
    events: Vec<Event>,
}

enum Source {
    Real {
        survey: Box<Survey>,
        fleet: Fleet,
        next_tick: Instant,
    },
    Simulated(Box<Simulation>),
}

/// The recording, if there is one, and why it stopped.
struct Recording {
    recorder: Option<Recorder>,
    error: Option<Report>,
}

impl Driver {
    /// Begins to log in to the hosts, and to record if that was asked for.
    pub fn start(config: &Config, mode: Mode, run_kind: RunKind) -> Result<Self> {
        if let Some(path) = &config.record {
            Recorder::check_path(path)?;
        }
        let fleet = Fleet::start(&config.hosts, &config.launch, run_kind)?;
        let cluster = Cluster::new(
            config.hosts.clone(),
            config.settings.clone(),
            SystemTime::now(),
        );
        let survey = Box::new(Survey::new(cluster, mode));
        let mut driver = Self::new(
            Source::Real {
                survey,
                fleet,
                next_tick: Instant::now(),
            },
            config.record.as_deref(),
        )?;
        let period = Duration::from_secs(match run_kind {
            RunKind::OneShot => 3,
            RunKind::Watch => 5,
            RunKind::Service => 30,
        });
        driver
            .node_power
            .start(&config.hosts, &config.node_power, period);
        if config.settings.origin == Origin::Remote {
            driver.slurm_states = Some(slurm_states::watch(&config.hosts));
            driver.events.push(Event::SlurmAsked);
        }
        let note = config.baseline_note.clone();
        let note = note.map(|text| Note::new(Topic::Run, text));
        driver.events.extend(note.map(Event::Note));
        (driver.events).push(Event::Wiring(Box::new(config.wiring.clone())));
        Ok(driver)
    }

    /// Watches a simulated cluster, in which faults come and go.
    pub fn demo(size: usize, seed: u64, settings: Settings, record: Option<&Path>) -> Result<Self> {
        let simulation = Simulation::demo(size, seed, settings, SystemTime::now());
        Self::new(Source::Simulated(Box::new(simulation)), record)
    }

    fn new(source: Source, record: Option<&Path>) -> Result<Self> {
        let recorder = record.map(|path| Recorder::create(path, source.survey().cluster()));
        Ok(Self {
            recording: Recording {
                recorder: recorder.transpose()?,
                error: None,
            },
            source,
            reverse_dns: ReverseDns::system(),
            node_power: Pollers::default(),
            slurm_states: None,
            started: Instant::now(),
            events: Vec::new(),
        })
    }

    pub fn cluster(&self) -> &Cluster {
        self.source.survey().cluster()
    }

    /// False once the recording has failed.
    pub fn is_recording(&self) -> bool {
        self.recording.recorder.is_some()
    }

    pub fn now(&self) -> Moment {
        match &self.source {
            Source::Real { .. } => Moment::START + self.started.elapsed(),
            Source::Simulated(simulation) => simulation.now(),
        }
    }

    /// Waits for something to happen, at most a fraction of a second, and deals with it and with
    /// whatever else is ready. Safe to cancel. An error ends the run: no host could be reached, or
    /// `--network` matches no port.
    pub async fn step(&mut self) -> Result<()> {
        self.step_with(|_, _| {}).await
    }

    /// Like `step`, but passes each event from a real host to `observer` first.
    pub async fn step_with(&mut self, mut observer: impl FnMut(HostId, &HostEvent)) -> Result<()> {
        let stopped = self.recording.error.take();
        self.events
            .extend(stopped.map(note_on_recording).map(Event::Note));
        for event in std::mem::take(&mut self.events) {
            self.handle(event)?;
        }
        self.handle_dns_answers()?;
        if let Some(Ok(states)) = self.slurm_states.as_mut().map(mpsc::Receiver::try_recv) {
            self.handle(Event::SlurmStates(states))?;
        }
        while let Some(update) = self.node_power.try_next() {
            self.handle(match update {
                PowerUpdate::Reading(host, reading) => Event::NodePower(host, reading),
                PowerUpdate::Note(note) => Event::Note(note),
            })?;
        }
        let mut received = self.wait().await;
        let deadline = Instant::now() + MAX_STEP;
        loop {
            if let Some((host, event)) = received {
                observer(host, &event);
                self.handle(Event::Host(host, event))?;
            }
            received = match &mut self.source {
                _ if Instant::now() > deadline => return Ok(()),
                Source::Real {
                    fleet, next_tick, ..
                } => match fleet.try_next() {
                    Some(next) => Some(next),
                    // Only once the queue is empty, or hosts with queued events would seem silent.
                    None if Instant::now() >= *next_tick => {
                        *next_tick = Instant::now() + TICK;
                        return Ok(self.handle(Event::Tick)?);
                    }
                    None => return Ok(()),
                },
                Source::Simulated(simulation)
                    if simulation.next_due().since_start() <= self.started.elapsed() =>
                {
                    simulation.step(|change, now| self.recording.record(change, now))?;
                    None
                }
                Source::Simulated(_) => return Ok(()),
            };
        }
    }

    pub fn request(&mut self, request: Request) {
        self.events.push(Event::Request(request));
    }

    /// Sends a command that bypasses the survey, for studies.
    pub fn send(&mut self, host: HostId, command: Command) {
        if let Source::Real { fleet, .. } = &self.source {
            fleet.send(host, command);
        }
    }

    /// In `Mode::SetupOnly`: every host has settled, listens, and is known to be busy or not.
    pub fn is_finished(&self) -> bool {
        self.source.survey().is_finished()
    }

    /// Stops the agents and the recording, and returns the final state.
    pub async fn stop(mut self) -> Cluster {
        let now = self.now();
        let mut survey = match self.source {
            Source::Real { survey, fleet, .. } => {
                tokio::join!(fleet.stop(), self.node_power.stop());
                *survey
            }
            Source::Simulated(simulation) => simulation.into_survey(),
        };
        survey.stop(now);
        while let Some(action) = survey.next_action() {
            if let Action::Record(change) = action {
                self.recording.record(change, now);
            }
        }
        let mut cluster = survey.into_cluster();
        let finished = self.recording.recorder.map_or(Ok(()), Recorder::finish);
        let errors = self.recording.error.into_iter().chain(finished.err());
        let mut verdict = cluster.verdict().clone();
        verdict.notes.extend(errors.map(note_on_recording));
        cluster.apply(&Change::Verdict(verdict), now);
        cluster
    }

    async fn wait(&mut self) -> Option<(HostId, HostEvent)> {
        // With a constant stream of events nothing below would yield, and keys would not be handled.
        tokio::task::yield_now().await;
        match &mut self.source {
            Source::Real {
                fleet, next_tick, ..
            } => tokio::time::timeout_at(*next_tick, fleet.next()).await.ok(),
            Source::Simulated(simulation) => {
                let due = self.started + simulation.next_due().since_start();
                if due > Instant::now() {
                    sleep_until(due + MAX_STEP).await;
                }
                None
            }
        }
    }

    fn handle_dns_answers(&mut self) -> Result<(), SurveyError> {
        let deadline = Instant::now() + MAX_STEP;
        while Instant::now() < deadline
            && let Some((address, name)) = self.reverse_dns.try_next()
        {
            self.handle(Event::LookedUp(address, name))?;
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) -> Result<(), SurveyError> {
        let now = self.now();
        let (survey, fleet) = match &mut self.source {
            Source::Real { survey, fleet, .. } => (survey, fleet),
            Source::Simulated(simulation) => {
                return simulation.handle(event, |change, now| self.recording.record(change, now));
            }
        };
        let handled = survey.handle(event, now);
        while let Some(action) = survey.next_action() {
            match action {
                Action::Send(host, command) => fleet.send(host, command),
                Action::LookUp(address) => self.reverse_dns.look_up(address),
                Action::Record(change) => self.recording.record(change, now),
            }
        }
        handled
    }
}

impl Source {
    fn survey(&self) -> &Survey {
        match self {
            Self::Real { survey, .. } => survey,
            Self::Simulated(simulation) => simulation.survey(),
        }
    }
}

impl Recording {
    fn record(&mut self, change: Change, now: Moment) {
        if let Some(Err(error)) = self
            .recorder
            .as_mut()
            .map(|recorder| recorder.record(change, now))
        {
            self.recorder = None;
            self.error = Some(error);
        }
    }
}

fn note_on_recording(error: Report) -> Note {
    let cause = Sentence::private(format!("{error:#}"));
    Note::new(
        Topic::RecordingStopped,
        sentence!["the recording stopped: ", cause],
    )
}
