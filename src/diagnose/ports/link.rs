//! Links that are down, flap or corrupt what they carry.

use std::time::Duration;

use super::finding::port_finding;
use crate::model::peers::{HostPort, PeerGroups};
use crate::model::port::{CounterHistory, HOLD_TIME, Port};
use crate::model::{Finding, Kind};
use crate::text::counted;
use crate::units::Moment;

/// A link that is back within this time was never called down.
const RETURN_TIMEOUT: Duration = Duration::from_secs(4);
/// After a stray error, a check watches this long for more.
const STRAY_ERROR_WAIT: Duration = Duration::from_secs(3);
/// Errors that show this soon after a link came back are from its training.
const TRAINING: Duration = Duration::from_secs(6);

pub fn may_come_back(port: &Port, now: Moment) -> bool {
    let lost = port.outages.down_since;
    lost.is_some_and(|lost| now.since(lost) < RETURN_TIMEOUT)
}

/// A few more seconds will tell whether an error was a stray one.
pub fn may_have_more_errors(port: &Port, now: Moment) -> bool {
    let is_recent = |rise: Moment| now.since(rise) < STRAY_ERROR_WAIT;
    stray_errors(port).any(|history| history.last_rise.is_some_and(is_recent))
}

/// The counters of damage that rose, but no faster than on a healthy link, and not with an outage.
pub fn stray_errors(port: &Port) -> impl Iterator<Item = &CounterHistory> {
    let is_steady = port.facts.link.up && port.outages.first_loss.is_none();
    let is_stray = move |history: &&CounterHistory| {
        is_steady && history.risen > 0 && history.last_excess.is_none()
    };
    port.corruption_counters().filter(is_stray)
}

/// Whether a port that is down is more than a spare one, which may be cabled on a few hosts.
fn should_be_up(member: &HostPort, peers: &PeerGroups) -> bool {
    let (facts, class) = (&member.port.facts, peers.class(member));
    let was_lost = member.port.outages.down_since.is_some();
    let is_needed_by_rail = match member.rail {
        Some(rail) => {
            member.has_address() || facts.had_link || peers.membership.are_on(rail, member.host)
        }
        None => member.carried_rail().is_some(),
    };
    is_needed_by_rail
        || (was_lost && (class.up > 0 || facts.pci.is_some()))
        || (class.up > 0 && (class.up >= class.down || member.has_address()))
}

pub fn down(member: &HostPort, peers: &PeerGroups, now: Moment) -> Option<Finding> {
    let port = member.port;
    let class = peers.class(member);
    let was_lost = port.outages.down_since.is_some();
    if port.facts.link.up || may_come_back(port, now) || !should_be_up(member, peers) {
        return None;
    }
    let (is_unmanaged, port) = (port.facts.link.unmanaged, &port.facts.name);
    let advice = if is_unmanaged {
        format!("{port} has a signal but was never activated: check the subnet manager")
    } else {
        format!("check that {port} is enabled, then its cable and its switch port")
    };
    let mut finding = port_finding(member, Kind::LinkDown, "is down", &advice);
    finding.evidence.push(format!(
        "the same port is up on {}",
        counted(class.up, "other host")
    ));
    if was_lost {
        finding
            .evidence
            .push("the link was lost during the run".to_owned());
    }
    Some(finding)
}

pub fn flap(member: &HostPort, now: Moment) -> Option<Finding> {
    let port = member.port;
    if !port.outages.has_flapped_lately(now) {
        return None;
    }
    let (flaps, port) = (port.outages.flaps, &port.facts.name);
    Some(Finding {
        occurrences: Some(flaps),
        evidence: vec![format!(
            "{} during the run",
            counted(flaps as usize, "outage")
        )],
        ..port_finding(
            member,
            Kind::Flap,
            "is flapping: it lost its link and came back",
            &format!(
                "reseat or replace the cable or optic of {port}, and read its switch port's log"
            ),
        )
    })
}

pub fn errors(member: &HostPort, now: Moment) -> Option<Finding> {
    let port = member.port;
    let is_fresh = |rise: Moment| {
        let after_training = port
            .outages
            .last_flap
            .is_none_or(|flap| rise.since(flap) > TRAINING);
        now.since(rise) < HOLD_TIME && after_training
    };
    let rising =
        (port.corruption_counters()).filter(|history| history.last_excess.is_some_and(is_fresh));
    let evidence: Vec<_> = rising.map(CounterHistory::describe_rise).collect();
    // Losing the link makes errors of its own.
    if evidence.is_empty() || !port.facts.link.up {
        return None;
    }
    let port = &port.facts.name;
    Some(Finding {
        evidence,
        ..port_finding(
            member,
            Kind::LinkErrors,
            "receives corrupted frames",
            &format!("clean, reseat or replace the cable or optic of {port}"),
        )
    })
}
