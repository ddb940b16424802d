//! What is known of the cluster. The screen and every report read this, and so they agree.

mod baseline;
pub mod cabling;
mod cell;
mod change;
mod coverage;
pub mod differences;
pub mod expect;
mod finding;
#[cfg(test)]
pub mod fixture;
pub mod grade;
mod histogram;
mod host;
mod host_event;
mod host_group;
mod host_spec;
pub mod load;
mod maskable_text;
mod matrix;
mod note;
mod pair_history;
pub mod peers;
pub mod port;
pub mod power;
mod price;
mod rail;
mod ring;
pub mod run_changes;
pub mod run_figures;
pub mod settings;
pub mod summary;
mod switch;
mod trend;
pub mod validate;
mod worst_rate;

use std::collections::VecDeque;
use std::hash::Hash;
use std::ops::Index;
use std::sync::OnceLock;
use std::time::SystemTime;

use itertools::Itertools;

pub use self::baseline::{Baseline, BaselinePair, IdleBaseline, LoadBaseline};
use self::cabling::{Cabling, HostLeaf};
pub use self::cell::{Bandwidth, Cell, Gap, Latency, LostPackets, Metric, Slot};
pub use self::change::Change;
pub use self::coverage::{Incomplete, RunOutcome, RunStage, RunStatus};
use self::differences::Difference;
use self::expect::LinkSpeed;
pub use self::finding::{
    BadFlow, Culprit, CulpritPort, Direction, Finding, Kind, LogEntry, LogTopic, TrackedFinding,
    Verdict,
};
pub use self::histogram::RoundTrips;
pub use self::host::{Busy, Host, HostState, SlurmState};
pub use self::host_event::HostEvent;
pub use self::host_group::HostGroup;
pub use self::host_spec::{HostId, HostSpec, MAX_HOSTS};
use self::load::FullLoad;
pub(crate) use self::maskable_text::sentence;
pub use self::maskable_text::{Name, Sentence};
pub use self::matrix::{Matrix, Pair, Side};
pub use self::note::{Note, Topic};
pub use self::pair_history::{Inspection, Trace};
pub use self::peers::is_many;
pub use self::price::{Price, yearly_kwh};
pub use self::rail::{
    Attachment, Layout, Member, MissingPart, Rail, RailId, RoundTripByReach, Transport, Typical,
    TypicalRate, Wiring,
};
pub use self::ring::Ring;
use self::settings::{Origin, Settings};
use self::switch::DnsNames;
pub use self::switch::{Cable, CableCount, CableEnd, SwitchPrefixes, SwitchSpec};
use self::trend::Trend;
pub use self::trend::TrendPoint;
use crate::hostlist;
use crate::units::{BitsPerSec, Bytes, Moment, Share};
use crate::wire::facts::{PortFacts, PortKind};
use crate::wire::probe::{Failure, Rdma, RdmaEnd, RdmaTool, Route};

/// Only [`Cluster::apply`] alters it.
#[derive(Clone, Debug)]
pub struct Cluster {
    started: SystemTime,
    settings: Settings,
    hosts: Vec<Host>,
    rails: Vec<Rail>,
    dns_names: DnsNames,
    cabling: Cabling,
    differences: Vec<Difference>,
    /// An index of the settings, built at its first use.
    switch_prefixes: OnceLock<SwitchPrefixes>,
    verdict: Verdict,
    log: Ring<LogEntry, 1000>,
    progress: Progress,
    traffic: Bytes,
    inspection: Option<Inspection>,
    load: Option<Box<FullLoad>>,
    trend: Trend,
}

/// How far the bandwidth sweep is or, with no bandwidth probes, the latency sweep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Progress {
    /// From 1; 0 before any probe.
    pub sweep: u32,
    pub done: u64,
    pub total: u64,
    /// Suspects are being retested.
    pub retesting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PairState {
    /// Not tried yet.
    Waiting,
    /// All that was tried was measured, however slow.
    Ok,
    Blocked,
    /// Latency only, to spare someone's job.
    Busy,
    NotConnected,
    Failed,
}

impl Cluster {
    pub fn new(hosts: Vec<HostSpec>, settings: Settings, started: SystemTime) -> Self {
        Self {
            started,
            settings,
            hosts: hosts.into_iter().map(Host::new).collect(),
            rails: Vec::new(),
            dns_names: DnsNames::new(),
            cabling: Cabling::default(),
            differences: Vec::new(),
            switch_prefixes: OnceLock::new(),
            verdict: Verdict::default(),
            log: Ring::default(),
            progress: Progress::default(),
            traffic: Bytes(0),
            inspection: None,
            load: None,
            trend: Trend::default(),
        }
    }

    pub fn started(&self) -> SystemTime {
        self.started
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// Empty until enough hosts are up to choose them.
    pub fn rails(&self) -> &[Rail] {
        &self.rails
    }

    /// What all sources together say of the switches and cables.
    pub fn cabling(&self) -> &Cabling {
        &self.cabling
    }

    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    pub fn log(&self) -> &VecDeque<LogEntry> {
        &self.log
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// All that the probes have put on the network.
    pub fn traffic(&self) -> Bytes {
        self.traffic
    }

    pub fn inspection(&self) -> Option<&Inspection> {
        self.inspection.as_ref()
    }

    pub fn host_ids(&self) -> impl DoubleEndedIterator<Item = HostId> + Clone + use<> {
        HostId::all(self.hosts.len())
    }

    pub fn rail_ids(&self) -> impl Iterator<Item = RailId> + Clone + use<> {
        (0..self.rails.len() as u16).map(RailId)
    }

    /// How many hosts there are, with a machine that has several names counted once.
    pub fn machines(&self) -> usize {
        self.hosts.iter().filter(|host| !host.is_alias()).count()
    }

    /// The hosts by their value of `key`, such as the reason why they are down, in the order of
    /// each group's first host.
    pub fn hosts_by<K: Eq + Hash>(
        &self,
        key: impl Fn(HostId) -> Option<K>,
    ) -> impl Iterator<Item = (K, Vec<HostId>)> {
        let keyed = self.host_ids().filter_map(|host| Some((key(host)?, host)));
        let groups = keyed.into_group_map().into_iter();
        groups.sorted_by_key(|(_, hosts)| hosts[0])
    }

    pub fn hosts_up(&self) -> usize {
        self.hosts.iter().filter(|host| host.is_up()).count()
    }

    /// Every host has come up or failed. The last to be dialled are looked at first.
    pub fn all_have_answered(&self) -> bool {
        let mut hosts = self.hosts.iter().rev();
        hosts.all(|host| host.state != HostState::Connecting)
    }

    /// All agents run on one machine, as when fabtop is being tried out.
    pub fn is_one_machine(&self) -> bool {
        let known = self.hosts.iter().filter(|host| host.facts.is_some());
        let mut machines = known.map(Host::machine);
        let are_several = machines.clone().nth(1).is_some();
        self.settings.origin == Origin::Local
            || (are_several && matches!(machines.all_equal_value(), Ok(Some(_))))
    }

    pub fn name(&self, host: HostId) -> &str {
        &self[host].spec.name
    }

    /// The hosts' names, folded.
    pub fn names(&self, hosts: &[HostId]) -> String {
        hostlist::fold(hosts.iter().map(|&host| self.name(host)))
    }

    pub fn wall_time(&self, moment: Moment) -> SystemTime {
        self.started + moment.since_start()
    }

    /// The line rate that the user configured for a host.
    pub fn configured_rate(&self, host: HostId) -> Option<BitsPerSec> {
        let own = self[host].spec.expect_bandwidth;
        own.or(self.settings.expect_bandwidth)
    }

    /// The line rate of a pair's slower end. Only pairs of one class are compared.
    pub fn class(&self, rail: RailId, pair: Pair) -> Option<BitsPerSec> {
        LinkSpeed::of_pair(self, rail, pair).line_rate
    }

    /// What a healthy pair like this one reaches.
    pub fn typical_rate(&self, rail: RailId, pair: Pair) -> Option<BitsPerSec> {
        Some(self[rail].typical.rate(self.class(rail, pair))?.rate)
    }

    /// How far a host may be below its peers on the rail.
    pub fn tolerance(&self, rail: RailId) -> Share {
        let own = self.settings.tolerance.or(self[rail].typical.tolerance);
        own.unwrap_or(expect::LARGEST_TOLERANCE)
    }

    /// ` on ib1`, where there are several rails.
    pub fn on_rail(&self, rail: RailId) -> String {
        match self.rails.len() {
            ..2 => String::new(),
            _ => format!(" on {}", self[rail].layout.port_name),
        }
    }

    /// `None` also before the rail is chosen.
    pub fn leaf(&self, rail: RailId, host: HostId) -> Option<HostLeaf> {
        self.rails.get(rail.index())?.leaf(host)
    }

    pub fn leaf_name(&self, rail: RailId, host: HostId) -> Option<&str> {
        let switch = self.leaf(rail, host)?.switch;
        Some(&self.cabling.switches[switch.index()].name)
    }

    /// The hosts of a pair that run someone's job.
    pub fn busy_ends(&self, pair: Pair) -> impl Iterator<Item = HostId> {
        let hosts = pair.hosts().into_iter();
        hosts.filter(|&host| self[host].busy.is_some())
    }

    /// The host runs someone's job, and `--force-load` is not given, so it takes part in no burst.
    pub fn is_too_busy_for_bursts(&self, host: HostId) -> bool {
        !self.settings.force_load && self[host].busy.is_some()
    }

    pub fn pair_state(&self, rail: RailId, pair: Pair) -> PairState {
        let matrix = &self[rail].matrix;
        let Some(cell) = matrix.get(pair) else {
            return PairState::Waiting;
        };
        match matrix.gap_of(cell) {
            // A pair keeps its last figures while a link is down.
            None if self.down_port(rail, pair).is_some() => PairState::NotConnected,
            None => PairState::Ok,
            Some(Gap::Busy) => PairState::Busy,
            Some(Gap::NoCable | Gap::Probe(Failure::NoRoute)) => PairState::NotConnected,
            Some(Gap::Probe(Failure::Blocked(_))) => PairState::Blocked,
            Some(Gap::Probe(Failure::Error(_) | Failure::OverLimit)) => PairState::Failed,
        }
    }

    /// Why a pair is blocked, not connected or failed.
    pub fn pair_error(&self, rail: RailId, pair: Pair) -> Option<Sentence> {
        let matrix = &self[rail].matrix;
        let gap = matrix.gap_of(matrix.get(pair)?);
        if let (None | Some(Gap::NoCable), Some((host, port))) = (gap, self.down_port(rail, pair)) {
            return Some(self.host_named(host) + format!("'s {port} is down"));
        }
        Some(match gap? {
            Gap::Busy => return None,
            Gap::NoCable => "no cable joins the two hosts".into(),
            Gap::Probe(Failure::NoRoute) => "the sender has no route to the receiver".into(),
            Gap::Probe(Failure::OverLimit) => "--max-traffic was reached".into(),
            Gap::Probe(Failure::Error(reason)) => Sentence::private(reason),
            Gap::Probe(Failure::Blocked(protocol)) => match self.target(rail, pair) {
                Some(target) => format!("no answer from {protocol} port {}", target.port()).into(),
                None => format!("no answer over {protocol}").into(),
            },
        })
    }

    /// One of a pair's two ports that has no link.
    pub fn down_port(&self, rail: RailId, pair: Pair) -> Option<(HostId, &str)> {
        let (near, far) = self[rail].layout.ends(pair)?;
        let is_down = |&(host, name): &(HostId, &str)| {
            self[host]
                .port(name)
                .is_some_and(|port| !port.facts.link.up)
        };
        let ports = [(pair.from, &*near.port), (pair.to, &*far.port)];
        ports.into_iter().find(is_down)
    }

    /// Where the receiver of a pair listens.
    pub fn target(&self, rail: RailId, pair: Pair) -> Option<std::net::SocketAddr> {
        let (_, far) = self[rail].layout.ends(pair)?;
        self[pair.to].listener(far.endpoint.address)
    }

    /// `None` until the receiver listens.
    pub fn route(&self, rail: RailId, pair: Pair) -> Option<Route> {
        Some(Route {
            source: self[rail].layout.ends(pair)?.0.endpoint.clone(),
            target: self.target(rail, pair)?,
        })
    }

    /// The two devices of a pair, on a rail that is probed over RDMA.
    pub fn rdma(&self, rail: RailId, pair: Pair) -> Option<Rdma> {
        let layout = &self[rail].layout;
        let (near, far) = layout
            .ends(pair)
            .filter(|_| layout.transport == Transport::Rdma)?;
        let end = |host: HostId, attachment: &Attachment| {
            Some(RdmaEnd {
                port: attachment.port.clone(),
                device: self[host].port(&attachment.port)?.facts.rdma.clone()?,
                address: attachment.subnet.map(|_| attachment.endpoint.address),
            })
        };
        let (local, remote) = (end(pair.from, near)?, end(pair.to, far)?);
        let has_verbs =
            |host: HostId, end: &RdmaEnd| self[host].why_no_verbs(&end.device).is_none();
        Some(Rdma {
            tool: match has_verbs(pair.from, &local) && has_verbs(pair.to, &remote) {
                true => RdmaTool::Verbs,
                false => RdmaTool::Perftest,
            },
            local,
            remote,
            traffic_class: self.settings.traffic_class,
            service_level: self.settings.service_level,
            partition: self.settings.partition,
        })
    }

    /// The rails whose probes run in NICs of their own, if there are several.
    pub fn independent_rails(&self) -> Vec<RailId> {
        let device = |rail: RailId| {
            let layout = &self[rail].layout;
            let is_switched_rdma =
                (layout.transport, layout.wiring) == (Transport::Rdma, Wiring::Switched);
            let mut hosts = layout.hosts().filter(|_| is_switched_rdma);
            hosts.find_map(|host| {
                self[host]
                    .port(layout.ports(host).next()?)?
                    .facts
                    .rdma
                    .as_ref()
            })
        };
        let in_hardware = |&rail: &RailId| device(rail).is_some_and(|device| !device.is_software());
        let rails = self.rail_ids().filter(in_hardware).collect_vec();
        if rails.len() > 1 { rails } else { Vec::new() }
    }

    /// Hosts that are near in this order share a leaf, and those that are far cross the spines.
    pub fn hosts_in_rack_order(&self) -> Vec<HostId> {
        let place = |&host: &HostId| {
            let leaf = self.rails.first().and_then(|rail| rail.leaf(host));
            (
                leaf.map(|leaf| (leaf.pod, leaf.switch)),
                &self[host].spec.rack,
            )
        };
        self.host_ids().sorted_by_key(place).collect()
    }

    /// The rail on which this is the host's port.
    pub fn rail_of(&self, host: HostId, port: &str) -> Option<RailId> {
        (self.rail_ids()).find(|&rail| self[rail].layout.ports(host).any(|own| own == port))
    }

    /// The bond that carries the host's traffic on the rail.
    pub fn bond(&self, rail: RailId, host: HostId) -> Option<&PortFacts> {
        let known = &self[host];
        let ports = self[rail]
            .layout
            .ports(host)
            .filter_map(|port| known.port(port));
        let mut layers = ports.flat_map(|port| known.layers(&port.facts));
        layers.find(|layer| layer.bond_mode.is_some())
    }

    /// The host routes over several ports, each of which may lead to another leaf.
    pub fn has_several_leaves(&self, rail: RailId, host: HostId) -> bool {
        let mut ports = self[rail].layout.ports(host);
        ports.any(|port| self[host].egress_ports(port).len() > 1)
    }

    /// The port's own rail, or that of a bond, bridge or VLAN above it.
    pub fn rail_carried_by(&self, host: HostId, port: &str) -> Option<RailId> {
        let known = &self[host];
        let is_above = |upper: &str| {
            let layers = known.port(upper).map(|upper| known.layers(&upper.facts));
            layers.into_iter().flatten().any(|layer| layer.name == port)
        };
        let above = || (self.rail_ids()).find(|&rail| self[rail].layout.ports(host).any(is_above));
        self.rail_of(host, port).or_else(above)
    }

    /// The names of a host's ports that are up and lead somewhere, but are on no probed rail.
    pub fn untested_ports(&self, host: HostId) -> Vec<&str> {
        self.ports_off_the_rails(host, |port| port.link.up)
    }

    /// The names of a host's NIC ports that have no link, and are on no rail.
    pub fn spare_ports(&self, host: HostId) -> Vec<&str> {
        self.ports_off_the_rails(host, |port| !port.link.up && port.pci.is_some())
    }

    fn ports_off_the_rails(&self, host: HostId, pick: impl Fn(&PortFacts) -> bool) -> Vec<&str> {
        (self[host].port_facts())
            .filter(|port| pick(port) && port.master.is_none() && port.kind != PortKind::Loopback)
            .map(|port| port.name.as_str())
            .filter(|port| self.rail_carried_by(host, port).is_none())
            .collect()
    }
}

impl Index<HostId> for Cluster {
    type Output = Host;
    fn index(&self, host: HostId) -> &Host {
        &self.hosts[host.index()]
    }
}

impl Index<RailId> for Cluster {
    type Output = Rail;
    fn index(&self, rail: RailId) -> &Rail {
        &self.rails[rail.index()]
    }
}
