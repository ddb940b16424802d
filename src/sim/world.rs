//! Simulated agents. They take the same commands and give the same news as real ones.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;

use super::fault::{Effect, Fault};
use super::machine::Machine;
use super::network::{Network, Path};
use super::site::Site;
use super::transfer::Transfer;
use crate::model::{HostEvent, HostId};
use crate::units::Moment;
use crate::wire::facts::HostFacts;
use crate::wire::probe::ProbeId;
use crate::wire::{Command, Message};

/// From the head to an agent and back.
const ERRAND: Duration = Duration::from_micros(400);
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// A launcher gives up on a silent agent after this long.
const LOST_AFTER: Duration = Duration::from_secs(10);
const PORT: u16 = 40_000;

#[derive(Debug)]
pub struct World {
    pub site: Site,
    pub faults: Vec<Fault>,
    machines: Vec<Machine>,
    /// By host: its agent runs, as far as its launcher knows.
    connected: Vec<bool>,
    /// The facts that each host last told, while faults at it may change them.
    told: BTreeMap<HostId, HostFacts>,
    network: Network,
    rng: Rng,
    /// By time, and then in the order of planning.
    agenda: BTreeMap<(Moment, u64), (HostId, Task)>,
    planned: u64,
    news: VecDeque<(HostId, HostEvent)>,
}

#[derive(Debug)]
enum Task {
    /// The host's once-a-second turn.
    Live,
    SamplePorts,
    Say(Message),
    EndProbe {
        id: ProbeId,
        transfer: Transfer,
        sharing: u32,
    },
}

impl World {
    pub fn new(site: Site, faults: Vec<Fault>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut world = Self {
            machines: HostId::all(site.hosts)
                .map(|host| Machine::new(&site, host, &mut rng))
                .collect(),
            connected: vec![false; site.hosts],
            told: BTreeMap::new(),
            network: Network::new(&site, rng.fork()),
            site,
            faults,
            rng,
            agenda: BTreeMap::new(),
            planned: 0,
            news: VecDeque::new(),
        };
        for host in HostId::all(world.site.hosts) {
            let login = Duration::from_millis(world.rng.u64(100..400));
            world.plan(Moment::START + login, host, Task::Live);
        }
        world
    }

    pub fn obey(&mut self, host: HostId, command: Command, now: Moment) {
        let (delay, task) = match command {
            Command::Ping => (ERRAND, Task::Say(Message::Pong)),
            Command::Listen(endpoint) => (
                ERRAND,
                Task::Say(Message::Listening(endpoint.address, Ok(PORT))),
            ),
            Command::SamplePorts => (ERRAND, Task::SamplePorts),
            Command::Probe(id, probe) => {
                let Some(transfer) = Transfer::new(host, &probe) else {
                    return;
                };
                let transfer = transfer.stalled_by(&self.site, &self.faults, now);
                let path = path(&self.site, &self.faults, transfer, now);
                let sharing = self.network.begin(&path);
                (
                    ERRAND + path.duration(),
                    Task::EndProbe {
                        id,
                        transfer,
                        sharing,
                    },
                )
            }
            Command::Hello(_) | Command::Heartbeat | Command::Script(_) => return,
        };
        self.plan(now + delay, host, task);
    }

    /// When something happens next.
    pub fn next_due(&self) -> Option<Moment> {
        self.agenda.first_key_value().map(|((due, _), _)| *due)
    }

    /// Lets the next thing happen.
    pub fn step(&mut self) {
        let Some(((now, _), (host, task))) = self.agenda.pop_first() else {
            return;
        };
        match task {
            Task::Live => self.live(host, now),
            Task::SamplePorts => self.sample_ports(host, now),
            Task::Say(message) => self.say(host, message, now),
            Task::EndProbe {
                id,
                transfer,
                sharing,
            } => {
                let path = path(&self.site, &self.faults, transfer, now);
                let outcome = self.network.end(&path, sharing);
                self.say(host, Message::Outcome(id, outcome), now);
            }
        }
    }

    pub fn next_news(&mut self) -> Option<(HostId, HostEvent)> {
        self.news.pop_front()
    }

    fn live(&mut self, host: HostId, now: Moment) {
        self.plan(now + SAMPLE_EVERY, host, Task::Live);
        let faults = faults_at(&self.site, &self.faults, host, now);
        let is_noticed = |fault: &&Fault| match fault.does {
            Effect::Dies => true,
            Effect::Freezes => {
                now.since_start().as_secs_f64() > fault.from_second + LOST_AFTER.as_secs_f64()
            }
            _ => false,
        };
        if faults.iter().any(is_noticed) {
            self.connected[host.index()] = false;
            let reason = "no answer; check that the host is on, and on the network";
            self.news
                .push_back((host, HostEvent::Down(reason.to_owned())));
            return;
        }
        let probing = self.network.take_loaded(host);
        let machine = &mut self.machines[host.index()];
        let power = machine.sample_power(&faults, probing, SAMPLE_EVERY, &mut self.rng);
        if !std::mem::replace(&mut self.connected[host.index()], true) {
            self.news.push_back((host, HostEvent::Up { login: None }));
            self.tell_facts(host, true, now);
            self.plan(now + SAMPLE_EVERY / 4, host, Task::SamplePorts);
        }
        self.sample_ports(host, now);
        self.tell_facts(host, false, now);
        self.say(host, Message::Power(Box::new(power)), now);
    }

    /// As an agent does: at first, and then whenever they have changed.
    fn tell_facts(&mut self, host: HostId, is_first: bool, now: Moment) {
        let faults = faults_at(&self.site, &self.faults, host, now);
        let told = self.told.remove(&host);
        if !is_first && faults.is_empty() && told.is_none() {
            return;
        }
        let facts = self.site.facts(host, &faults);
        if !faults.is_empty() {
            self.told.insert(host, facts.clone());
        }
        if is_first || facts != told.unwrap_or_else(|| self.site.facts(host, &[])) {
            self.say(host, Message::Facts(Box::new(facts)), now);
        }
    }

    fn sample_ports(&mut self, host: HostId, now: Moment) {
        let faults = faults_at(&self.site, &self.faults, host, now);
        let own = self.network.carried(host);
        let sample = self.machines[host.index()].sample_ports(&self.site, &faults, own, now);
        self.say(host, Message::Ports(sample), now);
    }

    fn say(&mut self, host: HostId, message: Message, now: Moment) {
        let is_mute = faults_at(&self.site, &self.faults, host, now)
            .iter()
            .any(|fault| matches!(fault.does, Effect::Dies | Effect::Freezes));
        if self.connected[host.index()] && !is_mute {
            self.news.push_back((host, HostEvent::Message(message)));
        }
    }

    fn plan(&mut self, due: Moment, host: HostId, task: Task) {
        self.planned += 1;
        self.agenda.insert((due, self.planned), (host, task));
    }
}

fn faults_at<'a>(site: &Site, faults: &'a [Fault], host: HostId, now: Moment) -> Vec<&'a Fault> {
    faults
        .iter()
        .filter(|fault| fault.is_at(site, host) && fault.stands(now))
        .collect()
}

fn path<'a>(site: &'a Site, faults: &[Fault], transfer: Transfer, now: Moment) -> Path<'a> {
    let Transfer { rail, pair, .. } = transfer;
    let [forward, backward] = [pair, pair.reversed()].map(|way| {
        let met = faults
            .iter()
            .filter(|fault| fault.stands(now) && fault.is_on(rail) && fault.is_on_way(site, way));
        met.map(|fault| fault.does).collect()
    });
    Path {
        site,
        transfer,
        forward,
        backward,
    }
}
