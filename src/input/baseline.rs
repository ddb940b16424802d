//! An earlier JSON report, read back as the figures to compare with.

use std::collections::HashMap;
use std::path::Path;
use std::slice;

use color_eyre::eyre::{WrapErr, bail};
use color_eyre::{Result, Section};
use itertools::Itertools;

use super::file::read_text;
use super::old_report::{MAX_SIZE, OldFinding, OldHost, OldLoad, OldPair, OldReport, decode};
use crate::model::run_figures::RunFigures;
use crate::model::{
    Baseline, BaselinePair, Direction, HostId, HostSpec, IdleBaseline, Kind, LoadBaseline, Pair,
};
use crate::text::counted;

#[derive(Debug)]
pub struct EarlierRun {
    pub pairs: Baseline,
    pub load: Vec<LoadBaseline>,
    pub idle: Vec<IdleBaseline>,
    pub figures: RunFigures,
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
    let shared = report.shared_hosts(names.clone())?;
    let ids: HashMap<_, _> = names.zip(HostId::all(hosts.len())).collect();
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
        figures: report.figures(&shared),
        note,
    })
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
        let (host, (scope, watts)) = (*ids.get(self.name.as_str())?, self.idle()?);
        Some(IdleBaseline { host, scope, watts })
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
                rates: old.rates(),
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
        let (rate, p50) = (self.rate(), self.round_trip());
        if rate.is_none() && p50.is_none() {
            return None;
        }
        Some(BaselinePair {
            pair: Pair::new(*ids.get(&*self.from)?, *ids.get(&*self.to)?),
            network: self.network.clone(),
            from_port: self.from_port.clone(),
            transport: self.transport,
            rate,
            p50,
        })
    }
}
