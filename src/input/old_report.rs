//! A JSON report of this or an earlier release, read back.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use color_eyre::Result;
use color_eyre::eyre::{bail, eyre};
use serde::Deserialize;

use crate::hostlist;
use crate::model::cabling::CablingSource;
use crate::model::{Cable, Direction, Transport};
use crate::text::printable;
use crate::units::{BitsPerSec, Bytes, Nanos, Watts};
use crate::wire::power::{Draw, PowerScope};

/// Of the JSON report, as this release writes and reads it.
pub const SCHEMA: u32 = 1;

/// About four million pairs.
pub const MAX_SIZE: Bytes = Bytes(1_000_000_000);

/// Read first, since the rest of another schema may have any shape.
#[derive(Deserialize)]
#[serde(expecting = "a report")]
struct Versioned {
    schema: u32,
}

#[derive(Deserialize)]
pub struct OldReport<'a> {
    #[serde(default)]
    pub simulated: bool,
    #[serde(default)]
    pub cut_short: bool,
    pub complete: Option<bool>,
    #[serde(default)]
    pub findings: Vec<OldFinding>,
    pub hosts: Vec<OldHost>,
    #[serde(borrow)]
    pub pairs: Vec<OldPair<'a>>,
    pub load: Option<OldLoad>,
    pub topology: Option<OldTopology>,
    pub started: Option<String>,
}

#[derive(Deserialize)]
pub struct OldLoad {
    pub hosts: Vec<OldLoadedHost>,
    pub groups: Vec<OldGroup>,
    pub bisection_bits_per_second: Option<f64>,
    #[serde(default)]
    pub cpu_bound: bool,
}

#[derive(Deserialize)]
pub struct OldLoadedHost {
    pub name: String,
    pub rails: Vec<OldCapacity>,
}

#[derive(Deserialize)]
pub struct OldGroup {
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub capacity: OldCapacity,
}

#[derive(Deserialize)]
pub struct OldCapacity {
    pub network: String,
    pub port: String,
    pub out_bits_per_second: Option<f64>,
    pub in_bits_per_second: Option<f64>,
    pub cpu_bound: bool,
}

#[derive(Deserialize)]
pub struct OldHost {
    pub name: String,
    pub idle_watts: Option<f64>,
    pub power_scope: Option<PowerScope>,
    pub state: Option<String>,
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub struct OldFinding {
    /// A later release may have more kinds.
    pub kind: String,
    pub hosts: BTreeSet<String>,
    pub direction: Option<Direction>,
    pub network: Option<String>,
    pub excess_watts: Option<f64>,
    #[serde(default)]
    pub summary: String,
    pub active: Option<bool>,
    pub culprit: Option<String>,
    #[serde(default)]
    pub switches: Vec<String>,
    #[serde(default)]
    pub cables: Vec<Cable>,
}

#[derive(Deserialize)]
pub struct OldPair<'a> {
    #[serde(borrow)]
    pub from: Cow<'a, str>,
    #[serde(borrow)]
    pub to: Cow<'a, str>,
    pub network: String,
    pub from_port: Option<String>,
    pub to_port: Option<String>,
    #[serde(borrow, default)]
    pub state: Cow<'a, str>,
    pub transport: Transport,
    pub rtt_us: Option<OldRoundTrip>,
    // Tools that rewrite JSON may spell a large whole number as 1.914e8.
    pub bits_per_second: Option<f64>,
    pub cpu_bound: Option<bool>,
}

#[derive(Deserialize)]
pub struct OldRoundTrip {
    pub p50: Option<f64>,
}

#[derive(Deserialize)]
pub struct OldTopology {
    pub cables: Vec<OldCable>,
    #[serde(default)]
    pub plan: bool,
    #[serde(default)]
    pub scan_fabric: bool,
}

#[derive(Deserialize)]
pub struct OldCable {
    #[serde(flatten)]
    pub ends: Cable,
    pub source: CablingSource,
}

pub fn decode(text: &str) -> Result<OldReport<'_>> {
    if text.trim().is_empty() {
        bail!("it is empty");
    }
    let unreadable = |error: serde_json::Error| {
        if error.is_eof() {
            eyre!("it is cut off at line {}", error.line())
        } else {
            let error = error.to_string();
            eyre!(
                "it is not a report of `fabtop check --json`: {}",
                printable(&error)
            )
        }
    };
    let Versioned { schema } = serde_json::from_str(text).map_err(unreadable)?;
    if schema != SCHEMA {
        bail!("it has schema {schema}, and this release of fabtop reads schema {SCHEMA}");
    }
    serde_json::from_str(text).map_err(unreadable)
}

impl OldReport<'_> {
    pub fn host_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.hosts.iter().map(|host| host.name.as_str())
    }

    pub fn is_complete(&self) -> bool {
        !self.cut_short && self.complete != Some(false)
    }

    /// The hosts that another run has too. Either list may be a part of the other: one rack of the
    /// cluster, or a cluster that has grown.
    pub fn shared_hosts<'a>(
        &self,
        others: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<HashSet<&'a str>> {
        let own: HashSet<_> = self.host_names().collect();
        let shared: HashSet<_> = others.clone().filter(|name| own.contains(name)).collect();
        if !own.is_empty() && shared.len() * 2 <= own.len().min(others.clone().count()) {
            bail!(
                "it is from other hosts: {}, and this run has {}",
                printable(&hostlist::fold(self.host_names())),
                printable(&hostlist::fold(others)),
            );
        }
        Ok(shared)
    }
}

impl OldHost {
    pub fn idle(&self) -> Option<(PowerScope, Watts)> {
        let watts = self.idle_watts.filter(|&watts| Draw::is_plausible(watts));
        self.power_scope.zip(watts.map(Watts))
    }
}

impl OldCapacity {
    /// By side.
    pub fn rates(&self) -> [Option<BitsPerSec>; 2] {
        [self.out_bits_per_second, self.in_bits_per_second]
            .map(|rate| Some(BitsPerSec(rate? as u64)))
    }
}

impl OldPair<'_> {
    /// `None` where a core was the limit: that says nothing of the network.
    pub fn rate(&self) -> Option<BitsPerSec> {
        let rate = self
            .bits_per_second
            .filter(|&rate| rate > 0.0 && self.cpu_bound != Some(true));
        rate.map(|rate| BitsPerSec(rate as u64))
    }

    pub fn round_trip(&self) -> Option<Nanos> {
        let micros = self.rtt_us.as_ref()?.p50.filter(|&micros| micros > 0.0)?;
        Some(Nanos((micros * 1e3).round() as u64))
    }
}
