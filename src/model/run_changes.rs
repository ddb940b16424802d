//! What has changed between two runs on the same hosts, and whether for the worse.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::differences::contrasted;
use super::run_figures::{HostFigures, ReportedFinding, RunFigures};
use super::{Kind, expect};
use crate::hostlist;
use crate::units::{BitsPerSec, Nanos, Watts, median_by};
use crate::wire::setting::is_same_value;

/// More hosts with one change of a figure get one line, with their medians.
const MOST_LISTED: usize = 6;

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
    /// The new run has not probed the port, or has over another transport.
    PortNotRetested,
    SendRate,
    ReceiveRate,
    LoadedSendRate,
    LoadedReceiveRate,
    RoundTrip,
    IdleWatts,
    Setting,
    Cable,
    /// Hosts that only one of the runs has.
    Hosts,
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
    let (came, went) = (only_in(new, old), only_in(old, new));
    let mut changes = findings(&came, &went, old, new);
    let (slowed, repaired) = (slow_ports(&came), slow_ports(&went));
    let shared =
        || (old.hosts.iter()).filter_map(|(name, old)| Some((name, old, new.hosts.get(name)?)));
    let of_figures =
        shared().flat_map(|(name, old, new)| figures(name, old, new, [&slowed, &repaired]));
    changes.extend(fold_figures(of_figures));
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

fn findings(
    came: &[ReportedFinding],
    went: &[ReportedFinding],
    old: &RunFigures,
    new: &RunFigures,
) -> Vec<RunChange> {
    let change = |what, finding: &ReportedFinding, came: bool| RunChange {
        what,
        subject: finding.kind.clone(),
        hosts: finding.hosts.clone(),
        old: text(&finding.summary).filter(|_| !came),
        new: text(&finding.summary).filter(|_| came),
        worse: came,
    };
    let is_listed = |it: &&ReportedFinding| {
        it.hosts.is_empty() || it.hosts.iter().any(|host| new.hosts.contains_key(host))
    };
    let came = came
        .iter()
        .map(|finding| change(Aspect::Finding, finding, true));
    let went = went
        .iter()
        .filter(is_listed)
        .map(|finding| match was_retested(finding, old, new) {
            true => change(Aspect::Finding, finding, false),
            false => change(Aspect::FindingNotRetested, finding, false),
        });
    came.chain(went).collect()
}

/// The findings of `run`, cut down to the culprits that `other` does not name in that way. One that
/// has cleared in `other` is no match for one that stands.
fn only_in(run: &RunFigures, other: &RunFigures) -> Vec<ReportedFinding> {
    let mut known = HashMap::new();
    for finding in &other.findings {
        for culprit in finding.culprits.iter().map(Some).chain([None]) {
            *known
                .entry((&finding.kind, &finding.network, culprit))
                .or_default() |= finding.is_active;
        }
    }
    let unmatched = |finding: &ReportedFinding| {
        let is_known = |culprit| {
            known.get(&(&finding.kind, &finding.network, culprit)) >= Some(&finding.is_active)
        };
        let mut rest = finding.clone();
        let matched = finding.culprits.iter().filter(|&it| is_known(Some(it)));
        let matched: HashSet<_> = matched.collect();
        rest.hosts.retain(|host| !matched.contains(host));
        (matched.len() < finding.culprits.len() || !is_known(None)).then_some(rest)
    };
    run.findings.iter().filter_map(unmatched).collect()
}

/// Hosts with the network on which they are slow; with none, they are slow on each.
type SlowPorts<'a> = HashSet<(&'a str, Option<&'a str>)>;

fn slow_ports(findings: &[ReportedFinding]) -> SlowPorts<'_> {
    let slow = findings
        .iter()
        .filter(|it| matches!(it.kind.parse(), Ok(Kind::SlowHost | Kind::LowCapacity)));
    slow.flat_map(|it| {
        it.hosts
            .iter()
            .map(|host| (host.as_str(), it.network.as_deref()))
    })
    .collect()
}

fn was_retested(finding: &ReportedFinding, old: &RunFigures, new: &RunFigures) -> bool {
    use Kind::*;
    let is_of_wiring = match finding.kind.parse() {
        Ok(Miscabled | LinkMissing) => true,
        Ok(LinkDown | Flap | LinkErrors | LinkDegraded) => finding.is_in_switches,
        _ => false,
    };
    if is_of_wiring && !new.wiring_sources.is_superset(&old.wiring_sources) {
        return false;
    }
    let shows_it = |host: &HostFigures| {
        let mut ports = host.ports.values().filter(|port| {
            finding
                .network
                .as_ref()
                .is_none_or(|it| *it == port.network)
        });
        host.is_up
            && match finding.kind.parse() {
                _ if finding.is_idle_waste => host.idle.is_some(),
                Ok(SlowFabric | SlowUplink | SlowHost | SlowLink | Regression) => {
                    ports.any(|it| it.rates != [None; 2])
                }
                Ok(LowCapacity) => ports.any(|it| it.loaded_rates != [None; 2]),
                Ok(Blocked | Mtu | Loss | Latency) => ports.any(|it| it.round_trip.is_some()),
                _ => true,
            }
    };
    let is_shown = |name: &String| new.hosts.get(name).is_some_and(shows_it);
    let own: HashSet<_> = finding.hosts.iter().collect();
    if own.is_empty() {
        // Which hosts have paths across a fault above the leaves is not known, so it takes all.
        let has_all_hosts = old.hosts.keys().all(|name| new.hosts.contains_key(name));
        return (has_all_hosts || !finding.is_in_switches) && new.hosts.values().any(shows_it);
    }
    // Probes among a leaf's own hosts cross none of its uplinks.
    let has_other_host = |run: &RunFigures| run.hosts.keys().any(|name| !own.contains(name));
    let crosses_uplinks = has_other_host(new) || !has_other_host(old);
    finding.hosts.iter().all(is_shown) && (crosses_uplinks || !finding.is_in_switches)
}

/// Where a host has become slow, or is so no longer, a small change of its rate that way counts too.
fn figures(
    host: &str,
    old: &HostFigures,
    new: &HostFigures,
    [slowed, repaired]: [&SlowPorts<'_>; 2],
) -> Vec<RunChange> {
    let mut changes = Vec::new();
    let mut add = |what, subject: &str, [old, new]: [Figure; 2], worse| {
        let (subject, hosts) = (subject.to_owned(), vec![host.to_owned()]);
        changes.push(RunChange {
            what,
            subject,
            hosts,
            old: Some(old),
            new: Some(new),
            worse,
        });
    };
    for (port, old) in &old.ports {
        let Some(new) = new
            .ports
            .get(port)
            .filter(|it| it.transport == old.transport)
        else {
            continue;
        };
        let is_slower = |named: &SlowPorts<'_>, rate: BitsPerSec, than: BitsPerSec| {
            let is_named = [None, Some(&*new.network)]
                .iter()
                .any(|&network| named.contains(&(host, network)));
            let tolerance = if is_named {
                expect::LEAST_TOLERANCE
            } else {
                expect::LARGEST_TOLERANCE
            };
            (rate.0 as f64) < expect::lowest_rate(than.0 as f64, tolerance)
        };
        let aspects = [
            Aspect::SendRate,
            Aspect::ReceiveRate,
            Aspect::LoadedSendRate,
            Aspect::LoadedReceiveRate,
        ];
        let [before, now] = [old, new].map(|it| [it.rates, it.loaded_rates].concat());
        for (what, before, now) in itertools::izip!(aspects, before, now) {
            if let Some((before, now)) = before.zip(now)
                && (is_slower(slowed, now, before) || is_slower(repaired, before, now))
            {
                add(what, port, [before, now].map(Figure::Rate), now < before);
            }
        }
        let is_longer = |time: Nanos, than: Nanos| {
            time.0 as f64 > expect::longest_round_trip(than.0 as f64, new.transport)
        };
        if let Some((before, now)) = old.round_trip.zip(new.round_trip)
            && let Some(worse) = direction(before, now, is_longer)
        {
            add(
                Aspect::RoundTrip,
                port,
                [before, now].map(Figure::Time),
                worse,
            );
        }
    }
    let is_higher = |watts: Watts, than: Watts| watts - than >= expect::least_idle_excess(than);
    if let Some(((scope, before), (new_scope, now))) = old.idle.zip(new.idle)
        && scope == new_scope
        && let Some(worse) = direction(before, now, is_higher)
    {
        add(
            Aspect::IdleWatts,
            &scope.to_string(),
            [before, now].map(Figure::Power),
            worse,
        );
    }
    changes
}

/// Whether the figure got worse, if it has changed either way.
fn direction<T: Copy>(old: T, new: T, is_worse: impl Fn(T, T) -> bool) -> Option<bool> {
    (is_worse(new, old) || is_worse(old, new)).then(|| is_worse(new, old))
}

fn fold_figures(changes: impl Iterator<Item = RunChange>) -> Vec<RunChange> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        alike
            .entry((change.what, change.subject.clone(), change.worse))
            .or_default()
            .push(change);
    }
    let fold = |group: Vec<RunChange>| {
        if group.len() <= MOST_LISTED {
            return group;
        }
        let middle = |figure: fn(&RunChange) -> &Option<Figure>| {
            let order =
                |a: &&Figure, b: &&Figure| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal);
            median_by(group.iter().filter_map(|it| figure(it).as_ref()), order).cloned()
        };
        vec![RunChange {
            hosts: group.iter().flat_map(|it| it.hosts.clone()).collect(),
            old: middle(|it| &it.old),
            new: middle(|it| &it.new),
            ..group[0].clone()
        }]
    };
    alike.into_values().flat_map(fold).collect()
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
            Aspect::Cable => return write!(f, "the cable of {subject} has moved: {figures}"),
            Aspect::Hosts => return write!(f, "{hosts}: {figures}"),
            Aspect::Setting => "",
            Aspect::SendRate => "send rate on ",
            Aspect::ReceiveRate => "receive rate on ",
            Aspect::LoadedSendRate => "send rate under load on ",
            Aspect::LoadedReceiveRate => "receive rate under load on ",
            Aspect::RoundTrip => "round trip on ",
            Aspect::IdleWatts => "idle power of ",
        };
        write!(f, "{hosts}: {what}{subject}: {figures}")
    }
}
