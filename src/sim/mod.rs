//! A simulated cluster under the real survey, for the demo, the tests and the scale benchmark.

mod addresses;
mod agents;
mod demo_faults;
mod fabric;
mod fair_rates;
mod fault;
mod load;
mod network;
mod path;
mod probe;
mod route;
mod sensors;
mod site;
mod streams;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::SystemTime;

use self::agents::SimAgents;
use self::demo_faults::DemoFaults;
pub use self::fabric::{Answers, Fabric, Names, SimCable, Switch, Topology};
pub use self::fault::{Effect, Fault, Place, Repeats};
pub use self::site::Site;
use crate::model::settings::{Origin, Settings};
use crate::model::{Change, Cluster, HostSpec};
use crate::survey::{Action, Event, Mode, Survey, SurveyError, TICK};
use crate::units::Moment;

const DEMO_SPINES: usize = 4;

/// A discrete-event simulation: the clock jumps from one event to the next.
#[derive(Debug)]
pub struct Simulation {
    survey: Survey,
    agents: SimAgents,
    reverse_dns: HashMap<IpAddr, String>,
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
            settings: Settings {
                switches: site.switches_named_by(Names::Configured),
                ..Settings::default()
            },
            site,
            faults,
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
        let mut reverse_dns = HashMap::new();
        for switch in setup.site.switches_named_by(Names::Dns) {
            let addresses = switch.addresses.iter();
            reverse_dns.extend(addresses.map(|own| (own.addr(), switch.name.clone())));
        }
        Self {
            reverse_dns,
            survey: Survey::new(Cluster::new(setup.hosts, settings, started), mode),
            agents: SimAgents::new(setup.site, setup.faults, setup.seed),
            demo_faults: None,
            now: Moment::START,
            next_tick: Moment::START,
        }
    }

    /// A cluster in which faults come and go. Three racks or more are a leaf-spine fabric.
    pub fn demo(hosts: usize, seed: u64, settings: Settings, started: SystemTime) -> Self {
        let (rack_size, port_mbps) = ((hosts / 4).next_power_of_two().clamp(4, 32), 100_000);
        let fabric = Fabric {
            spines: DEMO_SPINES,
            cable_mbps: Some(port_mbps * (rack_size / DEMO_SPINES) as u64),
            names: Names::Configured,
            ..Fabric::default()
        };
        let site = Site {
            hosts,
            rack_size,
            fabric: (hosts.div_ceil(rack_size) >= 3).then_some(fabric),
            racks_configured: true,
            port_mbps,
            glitches: 0.0005,
            ..Site::default()
        };
        let (demo_faults, faults) = DemoFaults::new(&site, seed);
        let mut setup = Setup::new(site, faults, seed);
        setup.settings = Settings {
            switches: setup.settings.switches,
            ..settings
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
        let mut handled = self.survey.handle(event, self.now);
        while let Some(action) = self.survey.next_action() {
            match action {
                Action::Send(host, command) => self.agents.handle_command(host, command, self.now),
                Action::LookUp(address) => {
                    let answer = Event::LookedUp(address, self.reverse_dns.get(&address).cloned());
                    handled = handled.and(self.survey.handle(answer, self.now));
                }
                Action::Record(change) => record(change, self.now),
            }
        }
        handled
    }
}
