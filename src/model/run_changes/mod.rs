//! What has changed between two runs on the same hosts, and whether for the worse.

mod figures;
mod findings;

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

pub use self::findings::standing;
use super::differences::contrasted;
use super::run_figures::{HostFigures, RunFigures};
use crate::hostlist;
use crate::units::{BitsPerSec, Nanos, Watts};
use crate::wire::setting::is_same_value;

/// The JSON reports have it by field name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunChange {
    pub what: Aspect,
    /// The finding's kind, the port, the setting, or the cable's end.
    pub subject: String,
    pub hosts: Vec<String>,
    pub old: Option<Figure>,
    pub new: Option<Figure>,
    pub worse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Finding,
    /// The new run lacks the finding, but also the figure that would show it.
    FindingNotRetested,
    /// The new run lacks the finding, but the figure that showed it is no better.
    FindingNotImproved,
    /// The new run has not probed the port, or has over another transport.
    PortNotRetested,
    SendRate,
    ReceiveRate,
    LoadedSendRate,
    LoadedReceiveRate,
    UplinkSendRate,
    UplinkReceiveRate,
    Bisection,
    RoundTrip,
    IdleWatts,
    Setting,
    Cable,
    /// Hosts that only one of the runs has.
    Hosts,
}

impl Aspect {
    /// The new run does not show that a fault is gone, or that a port is as good as it was.
    pub fn leaves_no_verdict(self) -> bool {
        matches!(
            self,
            Self::FindingNotRetested | Self::FindingNotImproved | Self::PortNotRetested
        )
    }
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(untagged)]
pub enum Figure {
    Rate(BitsPerSec),
    #[serde(serialize_with = "as_micros")]
    Time(Nanos),
    Power(Watts),
    Text(String),
}

fn as_micros<S: serde::Serializer>(time: &Nanos, out: S) -> Result<S::Ok, S::Error> {
    time.as_micros().serialize(out)
}

/// The changes for the worse come first.
pub fn between(old: &RunFigures, new: &RunFigures) -> Vec<RunChange> {
    let (came, went) = (findings::only_in(new, old), findings::only_in(old, new));
    let named = figures::SlowPorts::new(&came, &went);
    let shared =
        || (old.hosts.iter()).filter_map(|(name, old)| Some((name, old, new.hosts.get(name)?)));
    let mut figures = shared()
        .flat_map(|(name, old, new)| figures::of_host(name, old, new, &named))
        .collect_vec();
    figures.extend(figures::of_uplinks(old, new, &named));

    let mut changes = came.iter().map(findings::came).collect_vec();
    changes.extend(
        went.iter()
            .map(|it| findings::went(it, [old, new], &figures)),
    );
    changes.extend(figures::fold(figures));
    changes.extend(ports_not_retested(shared()));
    changes.extend(settings(shared()));
    changes.extend(moved_cables(old, new));
    changes.extend(unshared_hosts(old, new));
    changes.sort_by_key(|change| (!change.worse, change.what));
    changes
}

fn text(text: &str) -> Option<Figure> {
    Some(Figure::Text(text.to_owned()))
}

fn ports_not_retested<'a>(
    hosts: impl Iterator<Item = (&'a String, &'a HostFigures, &'a HostFigures)>,
) -> Vec<RunChange> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    // A host that is down has its own finding.
    for (host, old, new) in hosts.filter(|(.., new)| new.is_up) {
        for (port, before) in &old.ports {
            let now = new.ports.get(port).map(|it| it.transport);
            if now != Some(before.transport) {
                let transports = (before.transport.to_string(), now.map(|it| it.to_string()));
                let hosts = alike.entry((port, transports)).or_default();
                hosts.push(host.clone());
            }
        }
    }
    let changes = alike
        .into_iter()
        .map(|((port, (old, new)), hosts)| RunChange {
            what: Aspect::PortNotRetested,
            subject: port.clone(),
            hosts,
            old: text(&old),
            new: text(new.as_deref().unwrap_or("not probed")),
            worse: false,
        });
    changes.collect()
}

fn settings<'a>(
    hosts: impl Iterator<Item = (&'a String, &'a HostFigures, &'a HostFigures)>,
) -> Vec<RunChange> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (host, old, new) in hosts {
        for (name, before) in &old.settings {
            if let Some(now) = new
                .settings
                .get(name)
                .filter(|now| !is_same_value(before, now))
            {
                alike
                    .entry((name, contrasted(name, [before, now])))
                    .or_default()
                    .push(host.clone());
            }
        }
    }
    let change = |((name, [old, new]), hosts): ((&String, [String; 2]), _)| RunChange {
        what: Aspect::Setting,
        subject: name.clone(),
        hosts,
        old: text(&old),
        new: text(&new),
        worse: false,
    };
    alike.into_iter().map(change).collect()
}

fn moved_cables<'a>(
    old: &'a RunFigures,
    new: &'a RunFigures,
) -> impl Iterator<Item = RunChange> + 'a {
    old.cables.iter().filter_map(|(end, before)| {
        let now = new.cables.get(end).filter(|now| *now != before)?;
        let node = end
            .split(' ')
            .next()
            .filter(|node| new.hosts.contains_key(*node));
        Some(RunChange {
            what: Aspect::Cable,
            subject: end.clone(),
            hosts: node.into_iter().map(str::to_owned).collect(),
            old: text(&before.iter().join(", ")),
            new: text(&now.iter().join(", ")),
            worse: false,
        })
    })
}

fn unshared_hosts<'a>(old: &'a RunFigures, new: &'a RunFigures) -> impl Iterator<Item = RunChange> {
    let runs = [
        (old, new, ["listed", "not listed"]),
        (new, old, ["not listed", "listed"]),
    ];
    runs.into_iter().filter_map(|(run, other, [before, now])| {
        let hosts = run.hosts.keys().filter(|it| !other.hosts.contains_key(*it));
        let hosts = hosts.cloned().collect_vec();
        (!hosts.is_empty()).then(|| RunChange {
            what: Aspect::Hosts,
            subject: String::new(),
            hosts,
            old: text(before),
            new: text(now),
            worse: false,
        })
    })
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate(rate) => rate.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::Power(watts) => watts.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// `n3: send rate on eth1: 191 Mb/s → 48 Mb/s`
impl fmt::Display for RunChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (subject, hosts) = (
            &self.subject,
            hostlist::fold(self.hosts.iter().map(String::as_str)),
        );
        let figures = [&self.old, &self.new].into_iter().flatten().join(" → ");
        let of_hosts = if self.hosts.is_empty() {
            String::new()
        } else {
            format!(" of {hosts}")
        };
        let what = match self.what {
            Aspect::Finding if self.worse => {
                return write!(f, "new {subject}{of_hosts}: {figures}");
            }
            Aspect::Finding => return write!(f, "{subject}{of_hosts} is gone; it was: {figures}"),
            Aspect::FindingNotRetested | Aspect::PortNotRetested => {
                return write!(f, "{subject}{of_hosts} was not tested again: {figures}");
            }
            Aspect::FindingNotImproved => {
                let why = "is not found again, but its figure is no better";
                return write!(f, "{subject}{of_hosts} {why}: {figures}");
            }
            Aspect::Bisection => return write!(f, "bisection under load: {figures}"),
            Aspect::Cable => return write!(f, "the cable of {subject} has moved: {figures}"),
            Aspect::Hosts => return write!(f, "{hosts}: {figures}"),
            Aspect::Setting => "",
            Aspect::SendRate => "send rate on ",
            Aspect::ReceiveRate => "receive rate on ",
            Aspect::LoadedSendRate => "send rate under load on ",
            Aspect::LoadedReceiveRate => "receive rate under load on ",
            Aspect::UplinkSendRate => "send rate of the uplinks under load on ",
            Aspect::UplinkReceiveRate => "receive rate of the uplinks under load on ",
            Aspect::RoundTrip => "round trip on ",
            Aspect::IdleWatts => "idle power of ",
        };
        write!(f, "{hosts}: {what}{subject}: {figures}")
    }
}
