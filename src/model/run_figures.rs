//! A finished run, cut down to what is compared with another. Recordings store it by field name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Transport;
use crate::units::{BitsPerSec, Nanos, Watts};
use crate::wire::power::PowerScope;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunFigures {
    /// By name.
    pub hosts: BTreeMap<String, HostFigures>,
    pub findings: Vec<ReportedFinding>,
    /// For the lower end of each cable whose place is known for certain: where it leads.
    pub cables: BTreeMap<String, BTreeSet<String>>,
    /// What the wiring was read from or held to, other than traces.
    pub wiring_sources: BTreeSet<String>,
    /// These two are from a load.
    pub groups: Vec<GroupFigures>,
    pub bisection: Option<BitsPerSec>,
}

impl RunFigures {
    pub fn has_hosts_of(&self, other: &Self) -> bool {
        other.hosts.keys().all(|name| self.hosts.contains_key(name))
    }
}

/// What a group's uplinks carry on one rail, by side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupFigures {
    /// Sorted.
    pub hosts: Vec<String>,
    pub network: String,
    pub port: String,
    pub rates: [Option<BitsPerSec>; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostFigures {
    pub is_up: bool,
    /// By the port's name.
    pub ports: BTreeMap<String, PortFigures>,
    pub idle: Option<(PowerScope, Watts)>,
    pub settings: BTreeMap<String, String>,
}

/// Medians over the port's peers. Rates are by side, and none is one that a CPU limited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortFigures {
    pub network: String,
    pub transport: Transport,
    pub rates: [Option<BitsPerSec>; 2],
    pub loaded_rates: [Option<BitsPerSec>; 2],
    pub round_trip: Option<Nanos>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportedFinding {
    /// A later release may have more kinds.
    pub kind: String,
    pub hosts: Vec<String>,
    pub network: Option<String>,
    /// The cables or switches at fault; else the finding's hosts.
    pub culprits: BTreeSet<String>,
    /// As in the JSON report: `host`, `cable` and so on.
    #[serde(default)]
    pub culprit: String,
    pub is_active: bool,
    pub is_idle_waste: bool,
    pub summary: String,
}
