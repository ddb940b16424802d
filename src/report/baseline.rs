//! An earlier JSON report, read back as the figures to compare with.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use color_eyre::eyre::{WrapErr, bail, eyre};
use color_eyre::{Result, Section};
use itertools::Itertools;
use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

use super::json::SCHEMA;
use crate::cluster::{Baseline, BaselinePair, Direction, Kind, Pair, Transport};
use crate::inventory::file::read_text;
use crate::inventory::{self, HostId, HostSpec};
use crate::text::{counted, printable};
use crate::units::{BitsPerSec, Bytes, Nanos};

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
}

#[derive(Deserialize)]
struct OldHost {
    name: String,
}

#[derive(Deserialize)]
struct OldFinding {
    /// A later release may have more kinds.
    kind: String,
    hosts: HashSet<String>,
    direction: Option<Direction>,
    network: Option<String>,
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

/// The figures in the report at `path` that concern `hosts`, and a note if its run was not clean.
pub fn load(path: &Path, hosts: &[HostSpec]) -> Result<(Baseline, Option<String>)> {
    let remedy = "make a baseline on these hosts with `fabtop check --json > baseline.json`";
    let text = read_text(path, MAX_SIZE).map_err(|bad| bad.remedy(remedy))?;
    parse(&text, hosts)
        .wrap_err_with(|| format!("can't use {} as a baseline", path.display()))
        .suggestion(remedy)
}

fn parse(text: &str, hosts: &[HostSpec]) -> Result<(Baseline, Option<String>)> {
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
            printable(&inventory::fold(old_names())),
            inventory::fold(hosts.iter().map(|host| host.name.as_str())),
        );
    }
    let is_faulty = |pair: &OldPair| report.findings.iter().any(|found| found.affects(pair));
    let figures = report.pairs.iter().filter_map(|pair| {
        let figures = pair.figures(&ids)?;
        Some((!is_faulty(pair)).then_some(figures))
    });
    let figures = figures.collect_vec();
    if figures.is_empty() {
        bail!("it holds no measured figure for any pair of these hosts");
    }
    let note = report.note(figures.iter().filter(|pair| pair.is_none()).count());
    Ok((figures.into_iter().flatten().collect_vec().into(), note))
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
        let parts = partial.into_iter().chain(faulty);
        parts.reduce(|first, second| format!("{first}; {second}"))
    }
}

impl OldFinding {
    /// Whether the pair's figures may have been taken through this fault. A finding that cleared
    /// counts too, since the pair may not have been measured again.
    fn affects(&self, pair: &OldPair) -> bool {
        let names = |host: &str| self.hosts.is_empty() || self.hosts.contains(host);
        let (sends, receives) = (names(&pair.from), names(&pair.to));
        let kind = Kind::deserialize(StrDeserializer::<ValueError>::new(&self.kind));
        let is_on_path = match (kind, self.direction) {
            (Ok(Kind::Unreachable | Kind::GpuLost | Kind::IdlePower | Kind::Untested), _) => false,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Cluster, RunStage};
    use crate::report::sample::{self, RAIL, seconds};
    use crate::report::{Report, json};

    fn report() -> String {
        let mut cluster = sample::cluster(4);
        cluster.verdict.findings.clear();
        report_of(&cluster)
    }

    fn report_of(cluster: &Cluster) -> String {
        sample::written(Report::new(cluster, seconds(4)), json::write)
    }

    /// How many pairs are compared, and the note.
    fn used(cluster: &Cluster) -> (usize, Option<String>) {
        let (baseline, note) = parse(&report_of(cluster), &sample::specs(4)).unwrap();
        (Vec::from(baseline).len(), note)
    }

    fn load_bytes(bytes: impl AsRef<[u8]>, names: &str) -> Result<Baseline, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let hosts: Vec<_> = names.split(' ').map(HostSpec::named).collect();
        let (baseline, _) = load(file.path(), &hosts).map_err(|error| format!("{error:#}"))?;
        Ok(baseline)
    }

    fn first_pair(baseline: &Baseline) -> (Option<BitsPerSec>, Option<Nanos>) {
        let pair = Pair::new(HostId(0), HostId(1));
        let old = baseline
            .get(&sample::cluster(4)[RAIL].layout, pair)
            .unwrap();
        (old.rate, old.p50)
    }

    #[test]
    fn figures_follow_their_hosts_by_name() {
        let baseline = load_bytes(report(), "n3 n1 n9").unwrap();
        assert_eq!(
            first_pair(&baseline),
            (Some(BitsPerSec(47_750_000)), Some(Nanos(21_000)))
        );
    }

    #[test]
    fn figures_under_a_finding_are_left_out_with_a_note() {
        let mut cluster = sample::cluster(4);
        let note = "the baseline has 1 finding (slow_host); 3 affected pairs will not be compared";
        assert_eq!(used(&cluster), (9, Some(note.to_owned())));
        let cases = [
            (Kind::Loss, vec![2], Some(Direction::Both), 6),
            (Kind::SlowLink, vec![1, 2], Some(Direction::Both), 10),
            (Kind::IdlePower, vec![2], None, 12),
            (Kind::SlowFabric, vec![0, 1, 2, 3], None, 0),
        ];
        for (kind, hosts, direction, compared) in cases {
            let finding = &mut cluster.verdict.findings[0].finding;
            finding.hosts = hosts.into_iter().map(HostId).collect();
            (finding.kind, finding.direction) = (kind, direction);
            let (count, note) = used(&cluster);
            assert_eq!((count, note.is_some()), (compared, true), "{kind}");
        }
    }

    #[test]
    fn a_run_that_was_cut_short_or_incomplete_is_used_with_a_note() {
        let mut cluster = sample::cluster(4);
        cluster.verdict.findings.clear();
        assert_eq!(used(&cluster), (12, None));
        cluster.verdict.status.unexplained_pairs = 1;
        assert!(used(&cluster).1.unwrap().contains("is incomplete"));
        cluster.verdict.status.stage = RunStage::CutShort;
        let (count, note) = used(&cluster);
        assert!(count == 12 && note.unwrap().contains("was cut short"));
    }

    #[test]
    fn a_rate_that_a_cpu_limited_is_left_out() {
        let bound = report().replace(r#""cpu_bound":false"#, r#""cpu_bound":true"#);
        assert_eq!(first_pair(&load_bytes(bound, "n1 n2").unwrap()).0, None);
    }

    #[test]
    fn a_report_that_was_saved_again_reads_the_same() {
        let windows = format!("\u{feff}{}", report().replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let respelled = report().replace("191000000", "1.91e8");
        for saved in [windows.into_bytes(), utf16, respelled.into_bytes()] {
            assert_eq!(load_bytes(saved, "n1 n2"), load_bytes(report(), "n1 n2"));
        }
    }

    #[test]
    fn an_unfit_report_is_refused_with_the_cause() {
        let edited = |old, new| report().replace(old, new);
        let cases = [
            (String::new(), "n1 n2", "it is empty"),
            ("kind,host\n".into(), "n1 n2", "not a report"),
            (report()[..900].into(), "n1 n2", "cut off at line"),
            (
                edited(r#""schema": 1"#, r#""schema": 2"#),
                "n1 n2",
                "it has schema 2",
            ),
            (
                edited(r#""simulated": false"#, r#""simulated": true"#),
                "n1 n2",
                "simulated",
            ),
            (edited("191000000", r#""fast""#), "n1 n2", "at line 21"),
            (report(), "n4 n5 n6 n7", "from other hosts"),
            (
                edited("rtt_us", "a").replace("bits_per_second", "b"),
                "n1 n2",
                "no measured figure",
            ),
        ];
        for (text, names, cause) in cases {
            let error = load_bytes(text, names).unwrap_err();
            assert!(error.contains(cause), "{cause}: {error}");
        }
    }
}
