//! Links that are down, flap or corrupt what they carry.

use std::time::Duration;

use super::like::{Likes, Subject};
use crate::cluster::port::{Port, Tally};
use crate::cluster::{Finding, Kind};
use crate::text::counted;
use crate::units::Moment;
use crate::wire::ports::Symptom;

/// A link that is back within this time was never called down.
const RETURN_PATIENCE: Duration = Duration::from_secs(4);
/// Errors and flaps come in spells, and a pause is not their end.
const AFTERMATH: Duration = Duration::from_secs(60);
/// Errors that show this soon after a link came back are from its training.
const TRAINING: Duration = Duration::from_secs(6);

pub fn may_come_back(port: &Port, now: Moment) -> bool {
    let lost = port.outages.down_since;
    lost.is_some_and(|lost| now.since(lost) < RETURN_PATIENCE)
}

pub fn down(subject: &Subject, likes: &Likes, now: Moment) -> Option<Finding> {
    let Subject { name, port, .. } = subject;
    let class = likes.class(subject);
    let was_lost = port.outages.down_since.is_some();
    // A spare port may be cabled on only a few hosts.
    let is_wanted = class.up >= class.down || was_lost || subject.has_address();
    if port.facts.link.up || class.up == 0 || !is_wanted || may_come_back(port, now) {
        return None;
    }
    let (is_unmanaged, port) = (port.facts.link.unmanaged, &port.facts.name);
    let advice = if is_unmanaged {
        format!("{port} has a signal but was never activated: check the subnet manager")
    } else {
        format!("check that {port} is enabled, then its cable and its switch port")
    };
    let mut finding = subject.finding(Kind::LinkDown, format!("{name}'s {port} is down"), advice);
    finding
        .evidence
        .push(format!("its like is up on {}", counted(class.up, "port")));
    if was_lost {
        finding
            .evidence
            .push("it lost its link during the run".to_owned());
    }
    Some(finding)
}

pub fn flap(subject: &Subject, now: Moment) -> Option<Finding> {
    let Subject { name, port, .. } = subject;
    port.outages
        .last_flap
        .filter(|&last| now.since(last) < AFTERMATH)?;
    let (flaps, port) = (port.outages.flaps, &port.facts.name);
    Some(Finding {
        occurrences: Some(flaps),
        evidence: vec![format!(
            "{} during the run",
            counted(flaps as usize, "outage")
        )],
        ..subject.finding(
            Kind::Flap,
            format!("{name}'s {port} lost its link and came back"),
            format!(
                "reseat or replace the cable or optic of {port}, and read its switch port's log"
            ),
        )
    })
}

pub fn errors(subject: &Subject, now: Moment) -> Option<Finding> {
    let Subject { name, port, .. } = subject;
    let is_fresh = |rise: Moment| {
        let after_training = port
            .outages
            .last_flap
            .is_none_or(|flap| rise.since(flap) > TRAINING);
        now.since(rise) < AFTERMATH && after_training
    };
    let damage = port
        .tallies
        .iter()
        .filter(|tally| tally.counter.symptom() == Symptom::Damage);
    let rising = damage.filter(|tally| tally.last_rise.is_some_and(is_fresh));
    let evidence: Vec<_> = rising.map(describe).collect();
    // Losing the link makes errors of its own.
    if evidence.is_empty() || !port.facts.link.up {
        return None;
    }
    let port = &port.facts.name;
    Some(Finding {
        evidence,
        ..subject.finding(
            Kind::LinkErrors,
            format!("{name}'s {port} receives corrupted data"),
            format!("clean, reseat or replace the cable or optic of {port}"),
        )
    })
}

/// A large rise is given to one digit, so that the words don't change each second.
fn describe(tally: &Tally) -> String {
    let step = 10_u64.pow(tally.risen.max(1).ilog10());
    let rounded = tally.risen / step * step;
    let about = if step > 1 { "at least " } else { "" };
    let end = if tally.is_saturated() {
        ", and is now saturated"
    } else {
        ""
    };
    format!(
        "{} rose by {about}{rounded} during the run{end}",
        tally.counter
    )
}
