//! Simulated agents, which take the same commands and send the same messages as real ones.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;

use super::fault::{Effect, Fault};
use super::load::SimLoad;
use super::network::{Sharing, SimNetwork};
use super::path::SimPath;
use super::probe::{Payload, SimProbe};
use super::route;
use super::sensors::SimSensors;
use super::site::Site;
use super::trace::Tracer;
use crate::model::{HostEvent, HostId};
use crate::units::Moment;
use crate::wire::facts::HostFacts;
use crate::wire::probe::ProbeId;
use crate::wire::{Command, Message};

/// From the head to an agent and back.
const CONTROL_ROUND_TRIP: Duration = Duration::from_micros(400);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// A launcher gives up on a silent agent after this long.
const LAUNCHER_TIMEOUT: Duration = Duration::from_secs(10);
const PORT: u16 = 40_000;

#[derive(Debug)]
pub struct SimAgents {
    pub site: Site,
    pub faults: Vec<Fault>,
    sensors: Vec<SimSensors>,
    /// By host: whether the launcher takes the agent to be running.
    connected: Vec<bool>,
    /// The facts that each host last sent, kept only while the host has a fault that may change
    /// them.
    sent_facts: BTreeMap<HostId, HostFacts>,
    network: SimNetwork,
    load: SimLoad,
    tracer: Tracer,
    rng: Rng,
    /// For source ports, which take no numbers from `rng`.
    seed: u64,
    /// By time, and then in the order of scheduling.
    tasks: BTreeMap<(Moment, u64), (HostId, AgentTask)>,
    task_count: u64,
    events: VecDeque<(HostId, HostEvent)>,
}

#[derive(Debug)]
enum AgentTask {
    /// The agent's work of every second.
    Tick,
    SamplePorts,
    Send(Message),
    EndProbe {
        id: ProbeId,
        probe: SimProbe,
        sharing: Sharing,
    },
}

impl SimAgents {
    pub fn new(site: Site, faults: Vec<Fault>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut agents = Self {
            sensors: HostId::all(site.hosts)
                .map(|host| SimSensors::new(&site, host, &mut rng))
                .collect(),
            connected: vec![false; site.hosts],
            sent_facts: BTreeMap::new(),
            network: SimNetwork::new(&site, rng.fork()),
            load: SimLoad::default(),
            tracer: Tracer::new(!seed),
            site,
            faults,
            rng,
            seed,
            tasks: BTreeMap::new(),
            task_count: 0,
            events: VecDeque::new(),
        };
        for host in HostId::all(agents.site.hosts) {
            let login = Duration::from_millis(agents.rng.u64(100..400));
            agents.schedule(Moment::START + login, host, AgentTask::Tick);
        }
        agents
    }

    pub fn handle_command(&mut self, host: HostId, command: Command, now: Moment) {
        let (delay, task) = match command {
            Command::Ping => (CONTROL_ROUND_TRIP, AgentTask::Send(Message::Pong)),
            Command::Listen(endpoint) => (
                CONTROL_ROUND_TRIP,
                AgentTask::Send(Message::Listening(endpoint.address, Ok(PORT))),
            ),
            Command::SamplePorts => (CONTROL_ROUND_TRIP, AgentTask::SamplePorts),
            Command::Probe(id, request) => {
                let seed = route::hash(self.seed, self.task_count);
                let Some(probe) = SimProbe::new(&self.site, host, &request, seed, now) else {
                    return;
                };
                let (duration, task) = self.begin_probe(id, probe);
                (CONTROL_ROUND_TRIP + duration, task)
            }
            Command::Hello(_)
            | Command::Heartbeat
            | Command::Script(_)
            | Command::Run(_)
            | Command::Helper(_) => return,
        };
        self.schedule(now + delay, host, task);
    }

    /// Returns how long the probe takes, and the task that ends it.
    fn begin_probe(&mut self, id: ProbeId, probe: SimProbe) -> (Duration, AgentTask) {
        let path = SimPath::new(&self.site, &self.faults, probe, probe.started);
        if let Payload::Trace(params) = probe.payload {
            let (outcome, duration) = self.tracer.trace(&path, params);
            return (duration, AgentTask::Send(Message::Outcome(id, outcome)));
        }
        if let Payload::Load(_) = probe.payload {
            self.load.begin(probe);
        }
        let (sharing, duration) = self.network.begin(&path);
        (duration, AgentTask::EndProbe { id, probe, sharing })
    }

    /// When the next task is due.
    pub fn next_due(&self) -> Option<Moment> {
        self.tasks.first_key_value().map(|((due, _), _)| *due)
    }

    /// Runs the next task.
    pub fn step(&mut self) {
        let Some(((now, _), (host, task))) = self.tasks.pop_first() else {
            return;
        };
        match task {
            AgentTask::Tick => self.tick(host, now),
            AgentTask::SamplePorts => self.sample_ports(host, now),
            AgentTask::Send(message) => self.send(host, message, now),
            AgentTask::EndProbe { id, probe, sharing } => {
                let path = SimPath::new(&self.site, &self.faults, probe, now);
                let outcome = match probe.payload {
                    Payload::Load(times) => {
                        let middle = probe.started + times.total() / 2;
                        let mbps = self.load.end(&self.site, &self.faults, probe, middle);
                        self.network.end_load(&path, times, mbps)
                    }
                    _ => self.network.end(&path, sharing),
                };
                self.send(host, Message::Outcome(id, outcome), now);
            }
        }
    }

    pub fn next_event(&mut self) -> Option<(HostId, HostEvent)> {
        self.events.pop_front()
    }

    fn tick(&mut self, host: HostId, now: Moment) {
        self.schedule(now + SAMPLE_INTERVAL, host, AgentTask::Tick);
        let faults = faults_at(&self.site, &self.faults, host, now);
        let is_detected = |fault: &&Fault| match fault.does {
            Effect::Dies => true,
            Effect::Freezes => {
                now.since_start().as_secs_f64() > fault.from_second + LAUNCHER_TIMEOUT.as_secs_f64()
            }
            _ => false,
        };
        if faults.iter().any(is_detected) {
            self.connected[host.index()] = false;
            let reason = "no answer; check that the host is on, and on the network";
            self.events
                .push_back((host, HostEvent::Down(reason.to_owned())));
            return;
        }
        let probing = self.network.take_loaded(host);
        let sensors = &mut self.sensors[host.index()];
        let power = sensors.sample_power(&faults, probing, SAMPLE_INTERVAL, &mut self.rng);
        if !std::mem::replace(&mut self.connected[host.index()], true) {
            self.events.push_back((host, HostEvent::Up { login: None }));
            self.send_facts(host, true, now);
            self.schedule(now + SAMPLE_INTERVAL / 4, host, AgentTask::SamplePorts);
        }
        self.sample_ports(host, now);
        self.send_facts(host, false, now);
        self.send(host, Message::Power(Box::new(power)), now);
    }

    /// Like a real agent, sends the facts at login and whenever they change.
    fn send_facts(&mut self, host: HostId, is_first: bool, now: Moment) {
        let faults = faults_at(&self.site, &self.faults, host, now);
        let sent_facts = self.sent_facts.remove(&host);
        if !is_first && faults.is_empty() && sent_facts.is_none() {
            return;
        }
        let facts = self.site.facts(host, &faults);
        if !faults.is_empty() {
            self.sent_facts.insert(host, facts.clone());
        }
        if is_first || facts != sent_facts.unwrap_or_else(|| self.site.facts(host, &[])) {
            self.send(host, Message::Facts(Box::new(facts)), now);
        }
    }

    fn sample_ports(&mut self, host: HostId, now: Moment) {
        let faults = faults_at(&self.site, &self.faults, host, now);
        let own = self.network.port_traffic(host);
        let sample = self.sensors[host.index()].sample_ports(&self.site, &faults, own, now);
        self.send(host, Message::Ports(sample), now);
    }

    fn send(&mut self, host: HostId, message: Message, now: Moment) {
        let is_unresponsive = faults_at(&self.site, &self.faults, host, now)
            .iter()
            .any(|fault| matches!(fault.does, Effect::Dies | Effect::Freezes));
        if self.connected[host.index()] && !is_unresponsive {
            self.events.push_back((host, HostEvent::Message(message)));
        }
    }

    fn schedule(&mut self, due: Moment, host: HostId, task: AgentTask) {
        self.task_count += 1;
        self.tasks.insert((due, self.task_count), (host, task));
    }
}

fn faults_at<'a>(site: &Site, faults: &'a [Fault], host: HostId, now: Moment) -> Vec<&'a Fault> {
    faults
        .iter()
        .filter(|fault| fault.is_at(site, host) && fault.is_active(now))
        .collect()
}
