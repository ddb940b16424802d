//! How hosts and switches are cabled, by one source or by all. Recordings store these by field name.

use std::fmt;
use std::net::IpAddr;
use std::ops::Index;

use serde::{Deserialize, Serialize};

use super::{Cable, CableEnd, Cluster, HostId, RailId};
use crate::units::BitsPerSec;
use crate::wire::facts::Guid;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cabling {
    pub switches: Vec<Switch>,
    /// Each cable once. Once merged, the end that is nearer to the hosts comes first.
    pub cables: Vec<SwitchCable>,
    /// Once merged, sorted by `host_id`.
    pub host_cables: Vec<HostCable>,
}

/// A switch's place in [`Cabling::switches`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SwitchIndex(pub u32);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switch {
    /// No other switch of the cabling has it.
    pub name: String,
    pub guid: Option<Guid>,
    /// Leaves are 1. `None` before the merge, and if no cable leads to a host.
    pub tier: Option<u8>,
    /// The first of the leaves and spines that reach each other without a core.
    pub pod: Option<SwitchIndex>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SwitchPort {
    pub switch: SwitchIndex,
    pub port: Option<String>,
    pub address: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SwitchCable {
    pub ends: [SwitchPort; 2],
    pub rate: Option<LinkRate>,
    pub source: CablingSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostCable {
    /// `None` for a NIC whose description names no host.
    pub host: Option<String>,
    /// Set if the host is one of the run's.
    pub host_id: Option<HostId>,
    /// As the source calls it: `HCA-5`.
    pub port: Option<String>,
    /// As the host's agent calls it: `ib4`.
    pub interface: Option<String>,
    /// Of the NIC's port.
    pub guid: Option<Guid>,
    pub to: SwitchPort,
    pub rate: Option<LinkRate>,
    pub source: CablingSource,
}

#[derive(Clone, Copy, Debug)]
pub enum AnyCable<'a> {
    Switch(&'a SwitchCable),
    Host(&'a HostCable),
}

impl<'a> AnyCable<'a> {
    /// The cables between switches, and then those of the hosts.
    pub fn all(cabling: &'a Cabling) -> impl Iterator<Item = Self> {
        let of_hosts = cabling.host_cables.iter().map(Self::Host);
        cabling.cables.iter().map(Self::Switch).chain(of_hosts)
    }

    pub fn describe(self, cabling: &Cabling) -> Cable {
        match self {
            Self::Switch(cable) => cabling.describe(cable),
            Self::Host(cable) => cabling.describe_host_cable(cable),
        }
    }

    pub fn source(self) -> CablingSource {
        match self {
            Self::Switch(cable) => cable.source,
            Self::Host(cable) => cable.source,
        }
    }

    pub fn rate(self) -> Option<LinkRate> {
        match self {
            Self::Switch(cable) => cable.rate,
            Self::Host(cable) => cable.rate,
        }
    }
}

/// Who tells of a cable. The most exact comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
pub enum CablingSource {
    /// Has every cable of its subnet.
    #[strum(to_string = "ibnetdiscover")]
    Ibnetdiscover,
    /// Has only the hosts' own cables.
    #[strum(to_string = "LLDP")]
    Lldp,
    /// A sample of the cables between routers.
    #[strum(to_string = "traces")]
    Traces,
    /// Tells what hangs below a switch. One of its links may stand for many cables.
    #[strum(to_string = "Slurm's topology")]
    Slurm,
}

/// What an InfiniBand link has trained to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LinkRate {
    pub lanes: u8,
    pub speed: LaneSpeed,
}

impl LinkRate {
    pub fn line_rate(self) -> BitsPerSec {
        let lane_mbps = match self.speed {
            LaneSpeed::Sdr => 2_500,
            LaneSpeed::Ddr => 5_000,
            LaneSpeed::Qdr | LaneSpeed::Fdr10 => 10_000,
            LaneSpeed::Fdr => 14_000,
            LaneSpeed::Edr => 25_000,
            LaneSpeed::Hdr => 50_000,
            LaneSpeed::Ndr => 100_000,
            LaneSpeed::Xdr => 200_000,
        };
        BitsPerSec::from_mbps(u64::from(self.lanes) * lane_mbps)
    }
}

/// `4xNDR`
impl fmt::Display for LinkRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.lanes, self.speed)
    }
}

/// The slowest first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum LaneSpeed {
    Sdr,
    Ddr,
    Qdr,
    Fdr10,
    Fdr,
    Edr,
    Hdr,
    Ndr,
    Xdr,
}

impl Cabling {
    pub fn is_empty(&self) -> bool {
        self.switches.is_empty() && self.host_cables.is_empty()
    }

    pub fn sources(&self) -> impl Iterator<Item = CablingSource> {
        AnyCable::all(self).map(AnyCable::source)
    }

    pub fn has(&self, source: CablingSource) -> bool {
        self.sources().any(|own| own == source)
    }

    pub fn add_switch(&mut self, switch: Switch) -> SwitchIndex {
        self.switches.push(switch);
        SwitchIndex(self.switches.len() as u32 - 1)
    }

    pub fn switch_indices(&self) -> impl Iterator<Item = SwitchIndex> + Clone + use<> {
        (0..self.switches.len() as u32).map(SwitchIndex)
    }

    /// Only for a merged cabling.
    pub fn cables_of(&self, host: HostId) -> &[HostCable] {
        let cables = &self.host_cables;
        let first = cables.partition_point(|cable| cable.host_id < Some(host));
        let end = cables.partition_point(|cable| cable.host_id <= Some(host));
        &cables[first..end]
    }

    pub fn describe_end(&self, end: &SwitchPort) -> CableEnd {
        CableEnd {
            node: self[end.switch].name.clone(),
            port: end.port.clone(),
            address: end.address,
        }
    }

    pub fn describe(&self, cable: &SwitchCable) -> Cable {
        let [a, b] = cable.ends.each_ref().map(|end| self.describe_end(end));
        Cable { a, b }
    }

    /// From the host to the switch. A NIC that names no host goes by its GUID.
    pub fn describe_host_cable(&self, cable: &HostCable) -> Cable {
        let guid = || cable.guid.map(|guid| guid.to_string());
        let a = CableEnd {
            node: cable.host.clone().or_else(guid).unwrap_or_default(),
            port: cable.port_name().map(str::to_owned),
            address: None,
        };
        let b = self.describe_end(&cable.to);
        Cable { a, b }
    }
}

impl Cluster {
    pub fn rail_of_cable(&self, cable: &HostCable) -> Option<RailId> {
        self.rail_carried_by(cable.host_id?, cable.interface.as_ref()?)
    }

    /// The cables of the NIC ports that carry a host's part of a rail.
    pub fn rail_cables(&self, rail: RailId, host: HostId) -> impl Iterator<Item = &HostCable> {
        let cables = self.cabling.cables_of(host).iter();
        cables.filter(move |it| {
            it.source == CablingSource::Slurm || self.rail_of_cable(it) == Some(rail)
        })
    }

    /// The cable of a host's port, or those of the ports beneath it.
    pub fn port_cables(&self, host: HostId, port: &str) -> impl Iterator<Item = &HostCable> {
        let known = &self[host];
        let layers = known.port(port).map(|port| known.layers(&port.facts));
        let names = Vec::from_iter(layers.into_iter().flatten().map(|layer| &layer.name));
        self.cabling
            .cables_of(host)
            .iter()
            .filter(move |cable| match &cable.interface {
                Some(interface) => names.contains(&interface),
                None => cable.source == CablingSource::Slurm,
            })
    }

    /// Brings each rail's index of its hosts' leaves up to date.
    pub(super) fn index_leaves(&mut self, rails: impl IntoIterator<Item = RailId>) {
        for rail in rails {
            // Of a bond's two leaves, all its hosts take the same.
            let leaf = |host| {
                let switch = self.rail_cables(rail, host).map(|it| it.to.switch).min()?;
                let pod = self.cabling[switch].pod.unwrap_or(switch);
                Some(HostLeaf { switch, pod })
            };
            let hosts = self.host_ids().take_while(|_| !self.cabling.is_empty());
            self.rails[rail.index()].leaves = hosts.map(leaf).collect();
        }
    }
}

/// Where a host's port on a rail is plugged in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostLeaf {
    pub switch: SwitchIndex,
    pub pod: SwitchIndex,
}

/// How far up a pair's traffic goes, which sets its number of hops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Leaf,
    Spine,
    Core,
}

impl HostLeaf {
    pub fn reach(self, other: Self) -> Reach {
        match (self.switch == other.switch, self.pod == other.pod) {
            (true, _) => Reach::Leaf,
            (false, true) => Reach::Spine,
            (false, false) => Reach::Core,
        }
    }
}

impl Switch {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

impl SwitchCable {
    pub fn lower(&self) -> SwitchIndex {
        self.ends[0].switch
    }

    pub fn upper(&self) -> SwitchIndex {
        self.ends[1].switch
    }
}

impl HostCable {
    pub fn new(
        host: Option<String>,
        port: Option<String>,
        to: SwitchPort,
        source: CablingSource,
    ) -> Self {
        Self {
            host,
            host_id: None,
            port,
            interface: None,
            guid: None,
            to,
            rate: None,
            source,
        }
    }

    /// The cable of a port that the host's agent has told of.
    pub fn of_run(
        cluster: &Cluster,
        host: HostId,
        interface: &str,
        to: SwitchPort,
        source: CablingSource,
    ) -> Self {
        let (name, interface) = (cluster.name(host).to_owned(), Some(interface.to_owned()));
        Self {
            host_id: Some(host),
            interface: interface.clone(),
            ..Self::new(Some(name), interface, to, source)
        }
    }

    pub fn port_name(&self) -> Option<&str> {
        self.port.as_deref().or(self.interface.as_deref())
    }
}

impl CablingSource {
    /// It has seen each cable that it tells of, and the ports at both ends.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Ibnetdiscover | Self::Lldp)
    }
}

impl SwitchIndex {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl SwitchPort {
    pub fn new(switch: SwitchIndex, port: Option<String>) -> Self {
        Self {
            switch,
            port,
            address: None,
        }
    }
}

impl Index<SwitchIndex> for Cabling {
    type Output = Switch;
    fn index(&self, switch: SwitchIndex) -> &Switch {
        &self.switches[switch.index()]
    }
}
