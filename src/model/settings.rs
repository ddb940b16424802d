//! What the user asked of a survey. Recordings store it by field name.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::run_figures::RunFigures;
use super::{
    Baseline, HostId, IdleBaseline, Kind, LoadBaseline, Price, SwitchSpec, Transport, expect,
};
use crate::units::{BitsPerSec, Bytes, Ratio, Share};
use crate::wire::facts::MachineId;
use crate::wire::probe::PartitionKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub origin: Origin,
    /// The machine that fabtop runs on, which may be among the hosts.
    pub head: Option<MachineId>,
    /// What to probe. With none, fabtop chooses.
    pub networks: Vec<Network>,
    /// With none, RDMA on each rail where most hosts have it.
    pub transport: Option<Transport>,
    pub traffic_class: Option<u8>,
    pub service_level: Option<u8>,
    /// With none, that of the IPoIB interface.
    pub partition: Option<PartitionKey>,
    pub probes: Probes,
    /// The share of its time that a host spends in bandwidth probes, after the first sweep.
    pub budget: Share,
    pub max_traffic: Option<Bytes>,
    pub force_load: bool,
    pub all_pairs: bool,
    pub expect_bandwidth: Option<BitsPerSec>,
    /// With none, it follows the run's own scatter.
    pub tolerance: Option<Share>,
    pub baseline: Option<Baseline>,
    pub load_baseline: Vec<LoadBaseline>,
    /// Sorted by host.
    pub idle_baseline: Vec<IdleBaseline>,
    /// The baseline, for listing what has changed since.
    pub earlier_run: Option<Box<RunFigures>>,
    /// How long all hosts send at once, after the sweep.
    pub load: Option<Duration>,
    pub expect_oversubscription: Option<Ratio>,
    pub ignore: Vec<Ignore>,
    pub switches: Vec<SwitchSpec>,
    /// Run InfiniBand's own tools on one host.
    pub scan_fabric: bool,
    /// `--plan` was given.
    pub has_plan: bool,
    /// For `fabtop topology`: only faults of the wiring count, also off the hosts' paths.
    pub only_wiring: bool,
    pub price_per_kwh: Option<Price>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            origin: Origin::Remote,
            head: None,
            networks: Vec::new(),
            transport: None,
            traffic_class: None,
            service_level: None,
            partition: None,
            probes: Probes::All,
            budget: Share(0.02),
            max_traffic: None,
            force_load: false,
            all_pairs: false,
            expect_bandwidth: None,
            tolerance: None,
            baseline: None,
            load_baseline: Vec::new(),
            idle_baseline: Vec::new(),
            earlier_run: None,
            load: None,
            expect_oversubscription: None,
            ignore: Vec::new(),
            switches: Vec::new(),
            scan_fabric: false,
            has_plan: false,
            only_wiring: false,
            price_per_kwh: None,
        }
    }
}

impl Settings {
    /// How far a single pair, flow or reading may fall short.
    pub fn pair_tolerance(&self) -> Share {
        self.tolerance.unwrap_or(expect::LARGEST_TOLERANCE)
    }
}

/// Where the agents run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Remote,
    /// All on the head's own machine.
    Local,
    Simulated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probes {
    All,
    LatencyOnly,
    /// Only counters and power.
    Passive,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    /// An interface or RDMA device, or a glob of either.
    Port(String),
    Prefix(ipnet::IpNet),
}

/// A known fault, which is shown as a note.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ignore {
    /// With none, every kind.
    pub kind: Option<Kind>,
    /// With none, on any host.
    pub hosts: Option<Vec<HostId>>,
}
