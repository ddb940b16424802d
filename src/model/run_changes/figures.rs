//! The rates, round trips and idle watts that have moved between two runs.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Aspect, Figure, RunChange};
use crate::model::run_figures::{HostFigures, ReportedFinding, RunFigures};
use crate::model::{Kind, expect};
use crate::units::{BitsPerSec, Nanos, Share, Watts, median_by};

/// More hosts with one change of a figure get one line, with their medians.
const MOST_LISTED: usize = 6;

/// Hosts with the network on which a finding calls them slow; with none, they are slow on each.
type Ports<'a> = HashSet<(&'a str, Option<&'a str>)>;

/// The ports that have become slow, and those that are so no longer.
pub(super) struct SlowPorts<'a> {
    slowed: Ports<'a>,
    repaired: Ports<'a>,
}

impl<'a> SlowPorts<'a> {
    pub(super) fn new(came: &'a [ReportedFinding], went: &'a [ReportedFinding]) -> Self {
        let ports = |findings: &'a [ReportedFinding]| {
            let slow = findings.iter().filter(|it| {
                matches!(
                    it.kind.parse(),
                    Ok(Kind::SlowHost | Kind::SlowFabric | Kind::LowCapacity)
                )
            });
            slow.flat_map(|it| (it.hosts.iter()).map(|host| (host.as_str(), it.network.as_deref())))
                .collect()
        };
        Self {
            slowed: ports(came),
            repaired: ports(went),
        }
    }

    /// Where a finding came or went, a small change of the rate that way counts too.
    fn has_moved(&self, host: &str, network: &str, before: BitsPerSec, now: BitsPerSec) -> bool {
        let named = if now < before {
            &self.slowed
        } else {
            &self.repaired
        };
        let tolerance =
            match named.contains(&(host, None)) || named.contains(&(host, Some(network))) {
                true => expect::LEAST_TOLERANCE,
                false => expect::LARGEST_TOLERANCE,
            };
        is_slower(before.min(now), before.max(now), tolerance)
    }
}

pub(super) fn of_host(
    host: &str,
    old: &HostFigures,
    new: &HostFigures,
    named: &SlowPorts<'_>,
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
        let aspects = [
            Aspect::SendRate,
            Aspect::ReceiveRate,
            Aspect::LoadedSendRate,
            Aspect::LoadedReceiveRate,
        ];
        let [before, now] = [old, new].map(|it| [it.rates, it.loaded_rates].concat());
        for (what, before, now) in itertools::izip!(aspects, before, now) {
            if let Some((before, now)) = before.zip(now)
                && named.has_moved(host, &new.network, before, now)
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

/// What the groups that both runs have, and the whole fabric, carry under load.
pub(super) fn of_uplinks(
    old: &RunFigures,
    new: &RunFigures,
    named: &SlowPorts<'_>,
) -> Vec<RunChange> {
    let change = |what, subject: &str, hosts: &[String], before, now| RunChange {
        what,
        subject: subject.to_owned(),
        hosts: hosts.to_vec(),
        old: Some(Figure::Rate(before)),
        new: Some(Figure::Rate(now)),
        worse: now < before,
    };
    let later: HashMap<_, _> = (new.groups.iter())
        .map(|it| ((&it.port, &it.hosts), it.rates))
        .collect();
    let mut changes = Vec::new();
    for group in &old.groups {
        let (Some(&rates), Some(host)) =
            (later.get(&(&group.port, &group.hosts)), group.hosts.first())
        else {
            continue;
        };
        let aspects = [Aspect::UplinkSendRate, Aspect::UplinkReceiveRate];
        for (what, before, now) in itertools::izip!(aspects, group.rates, rates) {
            if let Some((before, now)) = before.zip(now)
                && named.has_moved(host, &group.network, before, now)
            {
                changes.push(change(what, &group.port, &group.hosts, before, now));
            }
        }
    }
    // Where no groups are known, the split is by chance and the bisection scatters widely.
    let tolerance = match old.groups.is_empty() || new.groups.is_empty() {
        true => expect::WIDE_TOLERANCE,
        false => expect::LARGEST_TOLERANCE,
    };
    if let Some((before, now)) = old.bisection.zip(new.bisection)
        && old.has_hosts_of(new)
        && new.has_hosts_of(old)
        && is_slower(before.min(now), before.max(now), tolerance)
    {
        changes.push(change(Aspect::Bisection, "", &[], before, now));
    }
    changes
}

fn is_slower(rate: BitsPerSec, than: BitsPerSec, tolerance: Share) -> bool {
    (rate.0 as f64) < expect::lowest_rate(than.0 as f64, tolerance)
}

/// Whether the figure got worse, if it has changed either way.
fn direction<T: Copy>(old: T, new: T, is_worse: impl Fn(T, T) -> bool) -> Option<bool> {
    (is_worse(new, old) || is_worse(old, new)).then(|| is_worse(new, old))
}

pub(super) fn fold(changes: Vec<RunChange>) -> Vec<RunChange> {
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
