//! An earlier JSON report, read back as the figures to compare with.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::slice;

use color_eyre::eyre::{WrapErr, bail, eyre};
use color_eyre::{Result, Section};
use itertools::Itertools;
use serde::Deserialize;

use crate::hostlist;
use crate::input::file::read_text;
use crate::model::{
    Baseline, BaselinePair, Direction, HostId, HostSpec, IdleBaseline, Kind, LoadBaseline, Pair,
    Transport,
};
use crate::text::{counted, printable};
use crate::units::{BitsPerSec, Bytes, Nanos, Watts};
use crate::wire::power::{Draw, PowerScope};

/// Of the JSON report, as this release writes and reads it.
pub const SCHEMA: u32 = 1;

/// About four million pairs.
const MAX_SIZE: Bytes = Bytes(1_000_000_000);

/// Read first, since the rest of another schema may have any shape.
#[derive(Deserialize)]
#[serde(expecting = "a report")]
struct Versioned {
    schema: u32,
}

#[derive(Deserialize)]
struct OldReport<'a> {
    #[serde(default)]
    simulated: bool,
    #[serde(default)]
    cut_short: bool,
    complete: Option<bool>,
    #[serde(default)]
    findings: Vec<OldFinding>,
    hosts: Vec<OldHost>,
    #[serde(borrow)]
    pairs: Vec<OldPair<'a>>,
    load: Option<OldLoad>,
}

#[derive(Deserialize)]
struct OldLoad {
    hosts: Vec<OldLoadedHost>,
    groups: Vec<OldGroup>,
}

#[derive(Deserialize)]
struct OldLoadedHost {
    name: String,
    rails: Vec<OldCapacity>,
}

#[derive(Deserialize)]
struct OldGroup {
    hosts: Vec<String>,
    #[serde(flatten)]
    capacity: OldCapacity,
}

#[derive(Deserialize)]
struct OldCapacity {
    network: String,
    port: String,
    out_bits_per_second: Option<f64>,
    in_bits_per_second: Option<f64>,
    cpu_bound: bool,
}

#[derive(Deserialize)]
struct OldHost {
    name: String,
    idle_watts: Option<f64>,
    power_scope: Option<PowerScope>,
}

#[derive(Deserialize)]
struct OldFinding {
    /// A later release may have more kinds.
    kind: String,
    hosts: HashSet<String>,
    direction: Option<Direction>,
    network: Option<String>,
    excess_watts: Option<f64>,
}

#[derive(Deserialize)]
struct OldPair<'a> {
    #[serde(borrow)]
    from: Cow<'a, str>,
    #[serde(borrow)]
    to: Cow<'a, str>,
    network: String,
    from_port: Option<String>,
    transport: Transport,
    rtt_us: Option<OldRoundTrip>,
    // Tools that rewrite JSON may spell a large whole number as 1.914e8.
    bits_per_second: Option<f64>,
    cpu_bound: Option<bool>,
}

#[derive(Deserialize)]
struct OldRoundTrip {
    p50: Option<f64>,
}

#[derive(Debug)]
pub struct EarlierRun {
    pub pairs: Baseline,
    pub load: Vec<LoadBaseline>,
    pub idle: Vec<IdleBaseline>,
    /// If the run was not clean.
    pub note: Option<String>,
}

/// The figures in the report at `path` that concern `hosts`.
pub fn load(path: &Path, hosts: &[HostSpec]) -> Result<EarlierRun> {
    let remedy = "make a baseline on these hosts with `fabtop check --json > baseline.json`";
    let text = read_text(path, MAX_SIZE).map_err(|bad| bad.remedy(remedy))?;
    parse(&text, hosts)
        .wrap_err_with(|| format!("can't use {} as a baseline", path.display()))
        .suggestion(remedy)
}

fn parse(text: &str, hosts: &[HostSpec]) -> Result<EarlierRun> {
    let report = decode(text)?;
    if report.simulated {
        bail!("its figures are simulated");
    }
    let names = hosts.iter().map(|host| host.name.as_str());
    let ids: HashMap<_, _> = names.zip(HostId::all(hosts.len())).collect();
    let old_names = || report.hosts.iter().map(|host| host.name.as_str());
    let shared = old_names().filter(|name| ids.contains_key(name)).count();
    // Either list may be a part of the other: one rack of the cluster, or a cluster that has grown.
    if !report.hosts.is_empty() && shared * 2 <= hosts.len().min(report.hosts.len()) {
        bail!(
            "it is from other hosts: {}, and this run has {}",
            printable(&hostlist::fold(old_names())),
            hostlist::fold(hosts.iter().map(|host| host.name.as_str())),
        );
    }
    let is_faulty = |pair: &OldPair| report.findings.iter().any(|found| found.affects(pair));
    let figures = report.pairs.iter().filter_map(|pair| {
        let figures = pair.figures(&ids)?;
        Some((!is_faulty(pair)).then_some(figures))
    });
    let figures = figures.collect_vec();
    let idle = report
        .hosts
        .iter()
        .filter_map(|host| host.idle_figure(&ids));
    let idle = idle.sorted_by_key(|idle| idle.host).collect_vec();
    if figures.is_empty() && idle.is_empty() {
        bail!("it has no measured figure for any pair of these hosts");
    }
    let note = report.note(figures.iter().filter(|pair| pair.is_none()).count());
    Ok(EarlierRun {
        pairs: figures.into_iter().flatten().collect_vec().into(),
        load: (report.load.iter().flat_map(|load| load.figures(&ids))).collect(),
        idle,
        note,
    })
}

fn decode(text: &str) -> Result<OldReport<'_>> {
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
    fn note(&self, left_out: usize) -> Option<String> {
        let partial = match (self.cut_short, self.complete) {
            (true, _) => Some("was cut short"),
            (false, Some(false)) => Some("is incomplete"),
            (false, _) => None,
        };
        let partial = partial.map(|how| format!("the baseline {how}, so it may lack some pairs"));
        let faulty = (!self.findings.is_empty()).then(|| {
            let count = counted(self.findings.len(), "finding");
            let kinds = self.findings.iter().map(|found| &found.kind);
            let kinds = kinds.unique().join(", ");
            let effect = match left_out {
                0 => "no pair is affected".to_owned(),
                pairs => format!("{} will not be compared", counted(pairs, "affected pair")),
            };
            format!("the baseline has {count} ({kinds}); {effect}")
        });
        let passive = (self.pairs.is_empty())
            .then(|| "the baseline has no pairs, so only idle power is compared".to_owned());
        let parts = itertools::chain!(partial, faulty, passive);
        parts.reduce(|first, second| format!("{first}; {second}"))
    }
}

impl OldHost {
    fn idle_figure(&self, ids: &HashMap<&str, HostId>) -> Option<IdleBaseline> {
        Some(IdleBaseline {
            host: *ids.get(self.name.as_str())?,
            scope: self.power_scope?,
            watts: Watts(self.idle_watts.filter(|&watts| Draw::is_plausible(watts))?),
        })
    }
}

impl OldLoad {
    fn figures(&self, ids: &HashMap<&str, HostId>) -> impl Iterator<Item = LoadBaseline> {
        let hosts = self.hosts.iter().flat_map(|host| {
            let rails = host.rails.iter();
            rails.map(|capacity| (false, slice::from_ref(&host.name), capacity))
        });
        let groups = (self.groups.iter()).map(|group| (true, &*group.hosts, &group.capacity));
        let of_the_network = hosts.chain(groups).filter(|(.., old)| !old.cpu_bound);
        of_the_network.filter_map(|(is_group, names, old)| {
            let hosts = names.iter().map(|name| ids.get(name.as_str()).copied());
            Some(LoadBaseline {
                network: old.network.clone(),
                port: old.port.clone(),
                is_group,
                hosts: hosts.sorted().collect::<Option<_>>()?,
                rates: [old.out_bits_per_second, old.in_bits_per_second]
                    .map(|rate| Some(BitsPerSec(rate? as u64))),
            })
        })
    }
}

impl OldFinding {
    /// Whether the pair's figures may have been taken through this fault. A finding that cleared
    /// counts too, since the pair may not have been measured again.
    fn affects(&self, pair: &OldPair) -> bool {
        let names = |host: &str| self.hosts.is_empty() || self.hosts.contains(host);
        let (sends, receives) = (names(&pair.from), names(&pair.to));
        let kind = self.kind.parse::<Kind>();
        let is_on_path = match (kind, self.direction) {
            (Ok(Kind::Unreachable | Kind::GpuLost | Kind::IdlePower | Kind::Untested), _) => false,
            (Ok(Kind::LowCapacity), _) => false,
            _ if self.excess_watts.is_some() => false,
            (Ok(Kind::SlowLink), _) => sends && receives,
            (_, Some(Direction::Out)) => sends,
            (_, Some(Direction::In)) => receives,
            (_, Some(Direction::Both) | None) => sends || receives,
        };
        is_on_path && (self.network.as_ref()).is_none_or(|network| *network == pair.network)
    }
}

impl OldPair<'_> {
    fn figures(&self, ids: &HashMap<&str, HostId>) -> Option<BaselinePair> {
        let positive = |figure: &f64| *figure > 0.0;
        let rate = self.bits_per_second.filter(positive);
        let rate = rate.filter(|_| self.cpu_bound != Some(true));
        let p50 = self.rtt_us.as_ref().and_then(|rtt| rtt.p50);
        let p50 = p50.filter(positive);
        rate.or(p50)?;
        Some(BaselinePair {
            pair: Pair::new(*ids.get(&*self.from)?, *ids.get(&*self.to)?),
            network: self.network.clone(),
            from_port: self.from_port.clone(),
            transport: self.transport,
            rate: rate.map(|rate| BitsPerSec(rate as u64)),
            p50: p50.map(|micros| Nanos((micros * 1e3).round() as u64)),
        })
    }
}
