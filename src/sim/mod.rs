//! A simulated cluster under the real survey, for the demo, the tests and the scale benchmark.

mod agents;
mod demo_faults;
mod fault;
mod network;
mod probe;
mod sensors;
mod site;

use std::time::SystemTime;

use self::agents::SimAgents;
use self::demo_faults::DemoFaults;
pub use self::fault::{Effect, Fault, Place, Repeats};
pub use self::site::Site;
use crate::model::settings::{Origin, Settings};
use crate::model::{Change, Cluster, HostSpec};
use crate::survey::{Action, Event, Mode, Survey, SurveyError, TICK};
use crate::units::Moment;

/// A discrete-event simulation: the clock jumps from one event to the next.
#[derive(Debug)]
pub struct Simulation {
    survey: Survey,
    agents: SimAgents,
    demo_faults: Option<DemoFaults>,
    now: Moment,
    next_tick: Moment,
}

/// The inputs of a simulation.
#[derive(Clone, Debug)]
pub struct Setup {
    pub site: Site,
    pub hosts: Vec<HostSpec>,
    pub faults: Vec<Fault>,
    pub settings: Settings,
    pub seed: u64,
}

impl Setup {
    pub fn new(site: Site, faults: Vec<Fault>, seed: u64) -> Self {
        Self {
            hosts: site.specs(),
            site,
            faults,
            settings: Settings::default(),
            seed,
        }
    }
}

impl Simulation {
    pub fn new(setup: Setup, mode: Mode, started: SystemTime) -> Self {
        let settings = Settings {
            origin: Origin::Simulated,
            ..setup.settings
        };
        Self {
            survey: Survey::new(Cluster::new(setup.hosts, settings, started), mode),
            agents: SimAgents::new(setup.site, setup.faults, setup.seed),
            demo_faults: None,
            now: Moment::START,
            next_tick: Moment::START,
        }
    }

    /// A cluster with racks, in which faults come and go.
    pub fn demo(hosts: usize, seed: u64, settings: Settings, started: SystemTime) -> Self {
        let site = Site {
            hosts,
            rack_size: (hosts / 4).next_power_of_two().clamp(4, 32),
            racks_configured: true,
            port_mbps: 100_000,
            glitches: 0.0005,
            ..Site::default()
        };
        let (demo_faults, faults) = DemoFaults::new(&site, seed);
        let setup = Setup {
            settings,
            ..Setup::new(site, faults, seed)
        };
        Self {
            demo_faults: Some(demo_faults),
            ..Self::new(setup, Mode::Watch(None), started)
        }
    }

    pub fn survey(&self) -> &Survey {
        &self.survey
    }

    pub fn into_survey(self) -> Survey {
        self.survey
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn next_due(&self) -> Moment {
        self.agents
            .next_due()
            .map_or(self.next_tick, |due| due.min(self.next_tick))
    }

    /// Runs the next event. `record` receives each change of the cluster.
    pub fn step(&mut self, mut record: impl FnMut(Change, Moment)) -> Result<(), SurveyError> {
        self.now = self.next_due();
        if self.now == self.next_tick {
            self.next_tick = self.now + TICK;
            if let Some(demo_faults) = &mut self.demo_faults {
                demo_faults.update(&self.agents.site, &mut self.agents.faults, self.now);
            }
            return self.handle(Event::Tick, record);
        }
        self.agents.step();
        while let Some((host, event)) = self.agents.next_event() {
            self.handle(Event::Host(host, event), &mut record)?;
        }
        Ok(())
    }

    /// Runs until `end`, or until the survey is finished.
    pub fn run_until(&mut self, end: Moment) -> Result<(), SurveyError> {
        while self.next_due() <= end && !self.survey.is_finished() {
            self.step(|_, _| {})?;
        }
        Ok(())
    }

    pub fn handle(
        &mut self,
        event: Event,
        mut record: impl FnMut(Change, Moment),
    ) -> Result<(), SurveyError> {
        let handled = self.survey.handle(event, self.now);
        while let Some(action) = self.survey.next_action() {
            match action {
                Action::Send(host, command) => self.agents.handle_command(host, command, self.now),
                Action::LookUp(_) => {}
                Action::Record(change) => record(change, self.now),
            }
        }
        handled
    }
}
