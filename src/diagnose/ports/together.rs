//! Ports of many hosts that fail together have one cause, such as their switch, and get one finding.

use std::time::Duration;

use itertools::Itertools;

use super::like::{Likes, Subject, finding_on, host_names};
use crate::cluster::{Finding, Kind};
use crate::text::{counted, listed};
use crate::units::Moment;

/// Each agent looks at its ports once a second, so one event is seen over about this long.
const AT_ONCE: Duration = Duration::from_secs(3);
/// Two cables may fail at once by chance, unless there are only two hosts.
const FEWEST_HOSTS: usize = 3;

/// A port, and its own finding.
pub type PortFault<'s, 'a> = (&'s Subject<'a>, Finding);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Cause {
    NoSubnetManager,
    /// They lost their links from this moment on.
    Outage(Moment),
    /// Most ports of this role were down from the start.
    Down(usize),
    /// Most ports of this role are slower than the rest.
    Slow(usize),
}

pub fn combine(faults: Vec<PortFault<'_, '_>>, likes: &Likes) -> Vec<Finding> {
    let outages = outages(&faults);
    let by_cause = faults
        .into_iter()
        .into_group_map_by(|fault| cause(fault, &outages));
    let mut findings = Vec::new();
    for (cause, faults) in by_cause.into_iter().sorted_by_key(|(cause, _)| *cause) {
        let first = faults[0].0;
        let hosts = faults
            .iter()
            .map(|(subject, _)| subject.host)
            .dedup()
            .count();
        let is_shared = |cause: &Cause| match cause {
            Cause::NoSubnetManager | Cause::Outage(_) => {
                hosts >= FEWEST_HOSTS.min(first.cluster.hosts_up())
            }
            Cause::Down(role) | Cause::Slow(role) => {
                2 * faults.len() > likes.of_role(*role).count()
            }
        };
        match cause.filter(|cause| hosts > 1 && is_shared(cause)) {
            Some(cause) => findings.push(finding(cause, &faults, likes)),
            None => findings.extend(faults.into_iter().map(|(_, finding)| finding)),
        }
    }
    findings
}

/// The first moment of each event in which links were lost, in order.
fn outages(faults: &[PortFault<'_, '_>]) -> Vec<Moment> {
    let lost = faults.iter().filter(|(_, finding)| is_outage(finding));
    let moments = lost.filter_map(|(subject, _)| subject.port.outages.spell_began);
    let mut moments = moments.sorted().collect_vec();
    moments.dedup_by(|later, first| later.since(*first) <= AT_ONCE);
    moments
}

fn is_outage(finding: &Finding) -> bool {
    matches!(finding.kind, Kind::LinkDown | Kind::Flap)
}

fn cause((subject, finding): &PortFault<'_, '_>, outages: &[Moment]) -> Option<Cause> {
    match subject.port.outages.spell_began {
        _ if finding.kind == Kind::LinkDegraded => Some(Cause::Slow(subject.role)),
        _ if !is_outage(finding) => None,
        Some(began) => (outages.iter().copied().rfind(|&first| first <= began)).map(Cause::Outage),
        None if subject.port.facts.link.unmanaged => Some(Cause::NoSubnetManager),
        None => Some(Cause::Down(subject.role)),
    }
}

fn finding(cause: Cause, faults: &[PortFault<'_, '_>], likes: &Likes) -> Finding {
    let subjects = match cause {
        // Those that have come up since stay in it, so that it remains one finding.
        Cause::Down(role) => (likes.of_role(role))
            .filter(|subject| subject.port.outages.was_down_at_first || !subject.port.facts.link.up)
            .collect_vec(),
        _ => faults.iter().map(|(subject, _)| *subject).collect(),
    };
    let links = subjects.iter().map(|subject| subject.port.facts.link);
    let down = links.clone().filter(|link| !link.up).count();
    let is_unmanaged = 2 * links.filter(|link| link.unmanaged).count() > subjects.len();
    let were_called_down = faults
        .iter()
        .filter(|(_, own)| own.kind == Kind::LinkDown)
        .count();
    let ports = listed(
        subjects
            .iter()
            .map(|subject| &subject.port.facts.name)
            .unique(),
    );
    let all = counted(subjects.len(), "port");
    let hosts = host_names(&subjects);
    let check_switch =
        "check the switch that these ports share: its power, its log and its ports' settings";

    let (kind, summary, evidence, advice) = match cause {
        Cause::Slow(_) => (
            Kind::LinkDegraded,
            format!("{ports} is degraded on most hosts: {hosts}"),
            faults[0].1.summary.clone(),
            "compare their cables and switch ports with the other hosts'; if they are meant to be slower, give them an expect_bandwidth in hosts.yaml",
        ),
        Cause::Outage(_) if 2 * were_called_down <= faults.len() => (
            Kind::Flap,
            format!("{ports} lost its link on {hosts} at once, and came back"),
            match down {
                0 => format!("{all} went down within seconds of each other"),
                _ => format!("{down} of the {all} are still down"),
            },
            check_switch,
        ),
        _ if is_unmanaged => (
            Kind::LinkDown,
            format!("no subnet manager has activated {ports} on {hosts}"),
            format!("{all} have a signal, and are in state INIT"),
            "start the subnet manager (opensm, UFM or the switch's own), and check it with sminfo",
        ),
        Cause::Outage(_) => (
            Kind::LinkDown,
            format!("{ports} is down on {hosts}"),
            format!("{all} went down within seconds of each other"),
            check_switch,
        ),
        Cause::Down(_) | Cause::NoSubnetManager => (
            Kind::LinkDown,
            format!("{ports} is down on {hosts}"),
            format!("{all} had no link when the run began"),
            "check the switch that these ports share, and that they are enabled; if they are not in use, name the fabric with --network",
        ),
    };
    let flaps = faults.iter().filter_map(|(_, own)| own.occurrences).max();
    Finding {
        evidence: vec![evidence],
        occurrences: flaps.filter(|_| kind == Kind::Flap),
        ..finding_on(&subjects, kind, summary, advice)
    }
}
