//! The findings that came and went between two runs. One is gone only if the new run shows that.

use std::collections::{HashMap, HashSet};

use super::{Aspect, RunChange, text};
use crate::model::Kind;
use crate::model::run_figures::{HostFigures, ReportedFinding, RunFigures};

/// The findings of `run`, cut down to the culprits that `other` does not name in that way.
pub(super) fn only_in(run: &RunFigures, other: &RunFigures) -> Vec<ReportedFinding> {
    let rests = unmatched(run, other).filter_map(|(_, rest)| rest);
    rests.collect()
}

/// The active findings of the new run that the old one had too.
pub fn standing<'a>(
    old: &'a RunFigures,
    new: &'a RunFigures,
) -> impl Iterator<Item = &'a ReportedFinding> {
    let matched = unmatched(new, old).filter(|(finding, rest)| finding.is_active && rest.is_none());
    matched.map(|(finding, _)| finding)
}

/// Each finding of `run`, with what `other` lacks of it. One that has cleared in `other` is no
/// match for one that stands.
fn unmatched<'a>(
    run: &'a RunFigures,
    other: &'a RunFigures,
) -> impl Iterator<Item = (&'a ReportedFinding, Option<ReportedFinding>)> {
    let mut known = HashMap::new();
    for finding in &other.findings {
        for culprit in finding.culprits.iter().map(Some).chain([None]) {
            *known
                .entry((&finding.kind, &finding.network, culprit))
                .or_default() |= finding.is_active;
        }
    }
    run.findings.iter().map(move |finding| {
        let is_known = |culprit| {
            known.get(&(&finding.kind, &finding.network, culprit)) >= Some(&finding.is_active)
        };
        let mut rest = finding.clone();
        let matched = finding.culprits.iter().filter(|&it| is_known(Some(it)));
        let matched: HashSet<_> = matched.collect();
        rest.hosts.retain(|host| !matched.contains(host));
        let has_rest = matched.len() < finding.culprits.len() || !is_known(None);
        (finding, has_rest.then_some(rest))
    })
}

pub(super) fn came(finding: &ReportedFinding) -> RunChange {
    RunChange {
        what: Aspect::Finding,
        subject: finding.kind.clone(),
        hosts: finding.hosts.clone(),
        old: None,
        new: text(&finding.summary),
        worse: true,
    }
}

/// `figures` are the changes of the two runs' figures.
pub(super) fn went(
    finding: &ReportedFinding,
    [old, new]: [&RunFigures; 2],
    figures: &[RunChange],
) -> RunChange {
    let what = if !was_retested(finding, old, new) {
        Aspect::FindingNotRetested
    } else if needs_better_figure(finding, old, new) && !has_better_figure(finding, figures) {
        Aspect::FindingNotImproved
    } else {
        Aspect::Finding
    };
    RunChange {
        what,
        old: text(&finding.summary),
        new: None,
        worse: false,
        ..came(finding)
    }
}

fn was_retested(finding: &ReportedFinding, old: &RunFigures, new: &RunFigures) -> bool {
    use Kind::*;
    let is_in_switches = matches!(&*finding.culprit, "group" | "cable" | "switch");
    let is_of_wiring = match finding.kind.parse() {
        Ok(Miscabled | LinkMissing) => true,
        Ok(LinkDown | Flap | LinkErrors | LinkDegraded) => is_in_switches,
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
        return (new.has_hosts_of(old) || !is_in_switches) && new.hosts.values().any(shows_it);
    }
    // Probes among a leaf's own hosts cross none of its uplinks.
    let has_other_host = |run: &RunFigures| run.hosts.keys().any(|name| !own.contains(name));
    let crosses_uplinks = has_other_host(new) || !has_other_host(old);
    finding.hosts.iter().all(is_shown) && (crosses_uplinks || !is_in_switches)
}

/// A run with fewer peers, or without the old one's expected rates, may pass the same bad figure.
fn needs_better_figure(finding: &ReportedFinding, old: &RunFigures, new: &RunFigures) -> bool {
    // A few bad paths, or a fault that has cleared, don't show in a host's median.
    let is_in_medians = finding.is_active && matches!(&*finding.culprit, "host" | "group" | "rail");
    is_in_medians
        && match finding.kind.parse() {
            Ok(Kind::SlowHost | Kind::SlowFabric | Kind::LowCapacity | Kind::Regression) => true,
            // Only peers judge these.
            Ok(Kind::IdlePower) => finding.is_idle_waste && !new.has_hosts_of(old),
            Ok(Kind::SlowUplink | Kind::Latency) => !new.has_hosts_of(old),
            _ => false,
        }
}

/// On each of the hosts at fault, or on most hosts of a group or rail.
fn has_better_figure(finding: &ReportedFinding, figures: &[RunChange]) -> bool {
    let is_its_figure = |what| match finding.kind.parse() {
        _ if finding.is_idle_waste => what == Aspect::IdleWatts,
        Ok(Kind::Latency) => what == Aspect::RoundTrip,
        Ok(Kind::Regression) => what != Aspect::IdleWatts,
        _ => !matches!(what, Aspect::IdleWatts | Aspect::RoundTrip),
    };
    let better = || (figures.iter()).filter(|it| !it.worse && is_its_figure(it.what));
    let hosts: HashSet<_> = better().flat_map(|it| &it.hosts).collect();
    let count = finding.hosts.iter().filter(|it| hosts.contains(it)).count();
    match &*finding.culprit {
        "host" => count == finding.hosts.len(),
        "rail" if better().any(|it| it.what == Aspect::Bisection) => true,
        _ => 2 * count > finding.hosts.len(),
    }
}
