//! An earlier JSON report, read back as the figures to compare with.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use color_eyre::eyre::{WrapErr, bail, eyre};
use color_eyre::{Result, Section};
use serde::Deserialize;

use super::json::SCHEMA;
use crate::cluster::{Baseline, BaselinePair, Pair, Transport};
use crate::inventory::{self, HostId, HostSpec};
use crate::text::printable;
use crate::units::{BitsPerSec, Nanos};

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
    let read = || -> Result<String> {
        let bytes = std::fs::read(path)?;
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    read()
        .and_then(|text| parse(&text, hosts))
        .wrap_err_with(|| format!("can't use {} as a baseline", path.display()))
        .suggestion("make one on these hosts with `fabtop check --json > baseline.json`")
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
