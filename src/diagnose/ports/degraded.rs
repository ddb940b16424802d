//! Links that trained below their peers.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::finding::{finding_on, host_names, port_finding};
use crate::model::peers::{Counts, HostPort, PeerGroups};
use crate::model::{Cluster, Culprit, Finding, Kind, Note, Topic, sentence};
use crate::text::counted;
use crate::units::BitsPerSec;
use crate::wire::facts::{Pcie, PortKind};

/// A port's speed over the configured line rate, where the two mean the same link.
const AS_CONFIGURED: RangeInclusive<f64> = 0.95..=1.3;

pub fn link(member: &HostPort, peers: &PeerGroups) -> Option<Finding> {
    let port = member.port;
    let (link, class) = (port.facts.link, peers.class(member));
    let slower = below(member, link.speed, &class.speeds).filter(|_| !is_as_configured(member));
    let narrower = below(member, link.width, &class.widths).filter(|_| !is_as_configured(member));
    let faults = [
        slower.map(|(own, usual)| format!("runs at {own}; its peers run at {usual}")),
        narrower.map(|(own, usual)| format!("is {own}X wide; its peers are {usual}X")),
        link.half_duplex.then(|| "runs at half duplex".to_owned()),
    ];
    let mut faults = faults.into_iter().flatten();
    let (worst, port) = (faults.next()?, &port.facts.name);
    Some(Finding {
        evidence: faults.map(|fault| format!("the link {fault}")).collect(),
        ..port_finding(
            member,
            Kind::LinkDegraded,
            &worst,
            &format!(
                "reseat or replace the cable of {port}, and compare its switch port's settings with the others'"
            ),
        )
    })
}

fn is_as_configured(member: &HostPort) -> bool {
    let configured = member.cluster.configured_rate(member.host);
    (configured.zip(member.port.facts.link.speed)).is_some_and(|(configured, speed)| {
        AS_CONFIGURED.contains(&(speed.0 as f64 / configured.0 as f64))
    })
}

/// The value and the usual one, if it is the lower. On a rail even most ports may be at fault.
fn below<T: Copy + Ord>(member: &HostPort, own: Option<T>, counts: &Counts<T>) -> Option<(T, T)> {
    let commonest = counts.commonest().map(|(value, _)| value);
    let (own, usual) = own.zip(commonest.max(member.rail.and(counts.best_of_many())))?;
    (own < usual).then_some((own, usual))
}

/// What most ports of a rail are.
struct RailHardware<'s, 'a> {
    members: Vec<&'s HostPort<'a>>,
    speed: BitsPerSec,
    is_infiniband: bool,
    model: Option<&'a str>,
    subnet_manager: Option<&'a str>,
}

impl<'s, 'a> RailHardware<'s, 'a> {
    fn of(members: Vec<&'s HostPort<'a>>) -> Option<Self> {
        let (mut speeds, mut kinds) = (Counts::default(), Counts::default());
        for member in &members {
            let nic = member.cluster[member.host].nic(&member.port.facts);
            speeds.add(nic.link.speed);
            let is_infiniband = nic.kind == PortKind::Infiniband;
            kinds.add(Some((
                is_infiniband,
                nic.nic_model.as_deref(),
                nic.subnet_manager.as_deref(),
            )));
        }
        let ((speed, _), ((is_infiniband, model, subnet_manager), _)) =
            speeds.commonest().zip(kinds.commonest())?;
        Some(Self {
            members,
            speed,
            is_infiniband,
            model,
            subnet_manager,
        })
    }
}

/// Rails whose ports run slower than another's on most hosts: findings, and notes where that may be
/// by design, as on a storage network.
pub fn slow_rails(cluster: &Cluster, peers: &PeerGroups) -> (Vec<Finding>, Vec<Note>) {
    if cluster.rails().len() < 2 {
        return Default::default();
    }
    let hardware = |rail| {
        let is_up_on_rail =
            |member: &&HostPort| member.rail == Some(rail) && member.port.facts.link.up;
        RailHardware::of(peers.members().iter().filter(is_up_on_rail).collect())
    };
    let rails = cluster.rail_ids().filter_map(hardware).collect_vec();

    let (mut findings, mut notes) = (Vec::new(), Vec::new());
    for rail in &rails {
        let same_layer = rails
            .iter()
            .filter(|other| other.is_infiniband == rail.is_infiniband);
        let top = same_layer.clone().map(|other| other.speed).max();
        let Some(top) = top.filter(|&top| rail.speed < top) else {
            continue;
        };
        let is_slow = |member: &&HostPort| {
            let nic = member.cluster[member.host].nic(&member.port.facts);
            nic.link.speed < Some(top) && !is_as_configured(member)
        };
        let slow = rail.members.iter().copied().filter(is_slow).collect_vec();
        let Some(first) = slow.first() else {
            continue;
        };
        let same_model =
            same_layer.filter(|other| rail.model.is_some() && other.model == rail.model);
        let (faster, rest): (Vec<_>, Vec<_>) =
            same_model.partition(|other| other.speed > rail.speed);
        let shares_manager = faster
            .iter()
            .any(|other| other.subnet_manager == rail.subnet_manager);
        let trouble = sentence![
            format!("{} runs at {} on ", first.port.facts.name, rail.speed),
            host_names(&slow)
        ];
        match faster.iter().map(|other| other.speed).min() {
            Some(usual) if faster.len() > 1 && rest.len() == 1 && shares_manager => findings.push(Finding {
                culprit: Culprit::Rail,
                evidence: vec![format!("{} have the same NIC model and link layer", counted(faster.len(), "faster rail"))],
                ..finding_on(
                    &slow,
                    Kind::LinkDegraded,
                    trouble + format!("; the other rails run at {usual}"),
                    "compare the port speed and breakout settings of this rail's switch, and its cables, with the other rails'",
                )
            }),
            _ => {
                let text = trouble + format!(", and another rail at {top}; check that this is by design");
                notes.push(Note::new(Topic::Ports, text));
            }
        }
    }
    (findings, notes)
}

/// A PCIe link that can't carry its port's rate, and that rate.
fn bottleneck(member: &HostPort) -> Option<(Pcie, BitsPerSec)> {
    let facts = &member.port.facts;
    let both = facts.pcie.zip(facts.link.speed);
    both.filter(|(pcie, speed)| pcie.current.capacity() < pcie.max.capacity().min(*speed))
}

fn is_below_peers(member: &HostPort, pcie: Pcie, peers: &PeerGroups) -> bool {
    below(
        member,
        Some(pcie.current.capacity()),
        &peers.class(member).pcie_capacities,
    )
    .is_some()
}

fn describe(Pcie { current, max }: Pcie, speed: BitsPerSec) -> String {
    format!(
        "a PCIe link of {current} (maximum {max}), which limits the {speed} port to {}",
        current.capacity()
    )
}

pub fn pcie(member: &HostPort, peers: &PeerGroups) -> Option<Finding> {
    let (pcie, speed) =
        bottleneck(member).filter(|(pcie, _)| is_below_peers(member, *pcie, peers))?;
    Some(port_finding(
        member,
        Kind::LinkDegraded,
        &format!("has {}", describe(pcie, speed)),
        "reseat the NIC and its riser, and compare the slot's BIOS settings with the other hosts'",
    ))
}

/// NICs that are held back as much as their peers: one matter of design, not a fault of each.
pub fn narrow_slots(peers: &PeerGroups) -> Option<Finding> {
    let held_back =
        |member| bottleneck(member).filter(|(pcie, _)| !is_below_peers(member, *pcie, peers));
    let members: Vec<_> = peers
        .members()
        .iter()
        .filter(|member| held_back(member).is_some())
        .collect();
    let first = members.first()?;
    let (pcie, speed) = bottleneck(first)?;
    let summary = sentence![
        "the NICs of ",
        host_names(&members),
        " are in PCIe slots that can't carry their ports' rate"
    ];
    let advice = "move the NICs to faster slots, or check the slots' BIOS settings";
    Some(Finding {
        evidence: vec![format!(
            "{}'s {} has {}",
            first.cluster.name(first.host),
            first.port.facts.name,
            describe(pcie, speed)
        )],
        ..finding_on(&members, Kind::LinkDegraded, summary, advice)
    })
}
