//! An earlier JSON report, read back as the figures to compare with.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use color_eyre::eyre::{WrapErr, bail, eyre};
use color_eyre::{Result, Section};
use serde::Deserialize;

use super::json::SCHEMA;
use crate::cluster::{Baseline, BaselinePair, Pair, Transport};
use crate::inventory::file::read_text;
use crate::inventory::{self, HostId, HostSpec};
use crate::text::printable;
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
    hosts: Vec<OldHost>,
    #[serde(borrow)]
    pairs: Vec<OldPair<'a>>,
}

#[derive(Deserialize)]
struct OldHost {
    name: String,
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

/// The figures in the report at `path` that concern `hosts`.
pub fn load(path: &Path, hosts: &[HostSpec]) -> Result<Baseline> {
    let remedy = "make a baseline on these hosts with `fabtop check --json > baseline.json`";
    let text = read_text(path, MAX_SIZE).map_err(|bad| bad.remedy(remedy))?;
    parse(&text, hosts)
        .wrap_err_with(|| format!("can't use {} as a baseline", path.display()))
        .suggestion(remedy)
}

fn parse(text: &str, hosts: &[HostSpec]) -> Result<Baseline> {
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
    let pairs = report.pairs.into_iter();
    let figures: Vec<_> = pairs.filter_map(|pair| pair.figures(&ids)).collect();
    if figures.is_empty() {
        bail!("it holds no measured figure for any pair of these hosts");
    }
    Ok(figures.into())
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

impl OldPair<'_> {
    fn figures(self, ids: &HashMap<&str, HostId>) -> Option<BaselinePair> {
        let positive = |figure: &f64| *figure > 0.0;
        let rate = self.bits_per_second.filter(positive);
        let rate = rate.filter(|_| self.cpu_bound != Some(true));
        let p50 = self.rtt_us.and_then(|rtt| rtt.p50).filter(positive);
        rate.or(p50)?;
        Some(BaselinePair {
            pair: Pair::new(*ids.get(&*self.from)?, *ids.get(&*self.to)?),
            network: self.network,
            from_port: self.from_port,
            transport: self.transport,
            rate: rate.map(|rate| BitsPerSec(rate as u64)),
            p50: p50.map(|micros| Nanos((micros * 1e3).round() as u64)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample::{self, RAIL, seconds};
    use crate::report::{Report, json};

    fn report() -> String {
        sample::written(Report::new(&sample::cluster(4), seconds(4)), json::write)
    }

    fn load_bytes(bytes: impl AsRef<[u8]>, names: &str) -> Result<Baseline, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let hosts: Vec<_> = names.split(' ').map(HostSpec::named).collect();
        load(file.path(), &hosts).map_err(|error| format!("{error:#}"))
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
            (edited("191000000", r#""fast""#), "n1 n2", "at line 19"),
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
