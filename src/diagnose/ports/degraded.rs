//! Links that trained below their like.

use std::ops::RangeInclusive;

use super::like::{Census, Likes, Subject};
use crate::cluster::{CulpritPort, Finding, Kind};
use crate::inventory::HostId;
use crate::units::BitsPerSec;
use crate::wire::facts::Pcie;

/// A port's speed over the stated line rate, where the two mean the same link.
const AS_STATED: RangeInclusive<f64> = 0.95..=1.3;

pub fn link(subject: &Subject, likes: &Likes) -> Option<Finding> {
    let Subject { name, port, .. } = subject;
    let (link, class) = (port.facts.link, likes.class(subject));
    let stated = subject.cluster.stated_rate(subject.host).zip(link.speed);
    let is_as_stated = stated
        .is_some_and(|(stated, speed)| AS_STATED.contains(&(speed.0 as f64 / stated.0 as f64)));
    let slower = below(link.speed, &class.speeds).filter(|_| !is_as_stated);
    let narrower = below(link.width, &class.widths).filter(|_| !is_as_stated);
    let faults = [
        slower.map(|(own, usual)| format!("runs at {own}; its like run at {usual}")),
        narrower.map(|(own, usual)| format!("is {own}X wide; its like are {usual}X")),
        link.half_duplex.then(|| "runs at half duplex".to_owned()),
    ];
    let mut faults = faults.into_iter().flatten();
    let (gravest, port) = (faults.next()?, &port.facts.name);
    Some(Finding {
        evidence: faults.map(|fault| format!("it {fault}")).collect(),
        ..subject.finding(
            Kind::LinkDegraded,
            format!("{name}'s {port} {gravest}"),
            format!("reseat or replace the cable of {port}, and compare its switch port's settings with the others'"),
        )
    })
}

/// The value and the usual one, if it is the lower.
fn below<T: Copy + Ord>(own: Option<T>, census: &Census<T>) -> Option<(T, T)> {
    let (own, (usual, _)) = own.zip(census.commonest())?;
    (own < usual).then_some((own, usual))
}

/// A PCIe link that can't carry its port's rate, and that rate.
fn bottleneck(subject: &Subject) -> Option<(Pcie, BitsPerSec)> {
    let facts = &subject.port.facts;
    let both = facts.pcie.zip(facts.link.speed);
    both.filter(|(pcie, speed)| pcie.current.capacity() < pcie.max.capacity().min(*speed))
}

fn is_below_like(subject: &Subject, pcie: Pcie, likes: &Likes) -> bool {
    below(
        Some(pcie.current.capacity()),
        &likes.class(subject).pcie_capacities,
    )
    .is_some()
}

fn describe(Pcie { current, max }: Pcie, speed: BitsPerSec) -> String {
    format!(
        "a PCIe link of {current}, not {max}, which carries {} of the port's {speed}",
        current.capacity()
    )
}

pub fn pcie(subject: &Subject, likes: &Likes) -> Option<Finding> {
    let (pcie, speed) =
        bottleneck(subject).filter(|(pcie, _)| is_below_like(subject, *pcie, likes))?;
    let Subject { name, port, .. } = subject;
    Some(subject.finding(
        Kind::LinkDegraded,
        format!("{name}'s {} has {}", port.facts.name, describe(pcie, speed)),
        "reseat the card and its riser, and compare the slot's BIOS settings with the other hosts'".to_owned(),
    ))
}

/// Cards that are held back as much as their like: one matter of design, not a fault of each.
pub fn narrow_slots(likes: &Likes) -> Option<Finding> {
    let held_back =
        |subject| bottleneck(subject).filter(|(pcie, _)| !is_below_like(subject, *pcie, likes));
    let subjects: Vec<_> = likes
        .subjects()
        .iter()
        .filter(|subject| held_back(subject).is_some())
        .collect();
    let first = subjects.first()?;
    let (pcie, speed) = bottleneck(first)?;
    let mut hosts: Vec<HostId> = subjects.iter().map(|subject| subject.host).collect();
    hosts.dedup();
    let summary = format!(
        "the cards of {} sit in slots that can't carry their ports' rate",
        first.cluster.names(&hosts)
    );
    let advice = "move the cards to faster slots, or check the slots' BIOS settings";
    Some(Finding {
        ports: subjects
            .iter()
            .map(|subject| CulpritPort::new(subject.host, &subject.port.facts))
            .collect(),
        evidence: vec![format!(
            "{}'s {} has {}",
            first.name,
            first.port.facts.name,
            describe(pcie, speed)
        )],
        ..Finding::new(Kind::LinkDegraded, hosts, summary, advice)
    })
}
