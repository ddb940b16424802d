//! Checks the ids and times in a file, which the rest of fabtop takes on trust.

use std::time::{Duration, SystemTime};

use color_eyre::Result;
use color_eyre::eyre::{ensure, eyre};

use super::{Entry, Header};
use crate::cluster::{Change, Cluster, Pair, RailId, Seen};
use crate::inventory::{HostId, MAX_HOSTS};
use crate::units::Bytes;

/// Above the plan's "never" of 136 years, and far below what overflows a sum or a date.
const MILLENNIUM: Duration = Duration::from_hours(1000 * 365 * 24);
const MAX_RAILS: usize = 1024;

/// The cluster as it was when the recording began.
pub fn first_state(header: Header) -> Result<Cluster> {
    let started = humantime::parse_rfc3339(&header.started).ok();
    let started = started.filter(|time| *time < SystemTime::UNIX_EPOCH + MILLENNIUM);
    let started = started.ok_or_else(|| eyre!("`started` is not a time"))?;
    let hosts = header.hosts.len();
    ensure!(
        (1..=MAX_HOSTS).contains(&hosts),
        "it names {hosts} hosts, and there must be 1 to {MAX_HOSTS}"
    );
    let cluster = Cluster::new(header.hosts, header.settings, started);
    let ignored = cluster.settings.ignore.iter();
    let mut ignored = ignored.flat_map(|ignore| ignore.hosts.iter().flatten());
    ignored.try_for_each(|&host| Bounds(&cluster).host(host))?;
    Ok(cluster)
}

/// Whether `entry` can be applied to `cluster`.
pub fn check(cluster: &Cluster, entry: &Entry) -> Result<()> {
    let bounds = Bounds(cluster);
    span(entry.at.since_start())?;
    match &entry.change {
        Change::Facts { host, .. }
        | Change::Down { host, .. }
        | Change::Listening { host, .. }
        | Change::Busy { host, .. } => bounds.host(*host),
        Change::Ports { host, sample } => bounds.host(*host).and(span(sample.uptime)),
        Change::Power { host, sample } => bounds.host(*host).and(span(sample.span)),
        Change::Rail { .. } => Ok(()),
        Change::Rails(layouts) => {
            ensure!(layouts.len() <= MAX_RAILS, "it has over {MAX_RAILS} rails");
            let mut sizes = layouts.iter().map(|layout| layout.members.len());
            let fits = sizes.all(|members| members <= cluster.hosts.len());
            ensure!(fits, "a rail has more members than there are hosts");
            Ok(())
        }
        Change::Typical { rail, typical } => {
            bounds.rail(*rail)?;
            span(typical.latency_period.max(typical.bandwidth_period))
        }
        Change::Train {
            rail,
            pair,
            traffic,
            ..
        }
        | Change::Burst {
            rail,
            pair,
            traffic,
            ..
        }
        | Change::Missed {
            rail,
            pair,
            traffic,
            ..
        } => bounds.probe(*rail, *pair, *traffic),
        Change::Verdict(verdict) => verdict
            .findings
            .iter()
            .try_for_each(|seen| bounds.finding(seen)),
        Change::Traffic(_) | Change::Progress(_) | Change::Log { .. } => Ok(()),
    }
}

fn span(span: Duration) -> Result<()> {
    ensure!(span < MILLENNIUM, "a time is over a thousand years");
    Ok(())
}

#[derive(Clone, Copy)]
struct Bounds<'a>(&'a Cluster);

impl Bounds<'_> {
    fn host(self, host: HostId) -> Result<()> {
        ensure!(
            host.index() < self.0.hosts.len(),
            "there is no host {}",
            host.0
        );
        Ok(())
    }

    fn rail(self, rail: RailId) -> Result<()> {
        ensure!(
            rail.index() < self.0.rails.len(),
            "there is no rail {}",
            rail.0
        );
        Ok(())
    }

    fn probe(self, rail: RailId, pair: Pair, traffic: Bytes) -> Result<()> {
        ensure!(pair.from != pair.to, "a host probes itself");
        let total = self.0.traffic.0.checked_add(traffic.0);
        ensure!(total.is_some(), "the traffic is past counting");
        self.rail(rail)
            .and(self.host(pair.from))
            .and(self.host(pair.to))
    }

    /// Its rail is not checked: a finding may outlast the rail that it was made on.
    fn finding(self, seen: &Seen) -> Result<()> {
        span(
            seen.first_seen
                .max(seen.last_seen(seen.first_seen))
                .since_start(),
        )?;
        let port_owners = seen.finding.ports.iter().map(|port| &port.host);
        let mut hosts = seen.finding.hosts.iter().chain(port_owners);
        hosts.try_for_each(|&host| self.host(host))
    }
}
