//! Ports of many hosts that fail together have one cause, such as their switch, and get one finding.

use std::time::Duration;

use itertools::Itertools;

use super::finding::{finding_on, host_names};
use crate::model::peers::{HostPort, PeerGroups};
use crate::model::{Culprit, Finding, Kind, Sentence, sentence};
use crate::text::{counted, listed};
use crate::units::Moment;

/// Each agent looks at its ports once a second, so one event is seen over about this long.
const AT_ONCE: Duration = Duration::from_secs(3);
/// A switch that has rebooted brings up its ports one after another, within this time of the last.
const NEXT_PORT: Duration = Duration::from_secs(10);
/// Two cables may fail at once by chance, unless there are only two hosts.
const FEWEST_HOSTS: usize = 3;

const CHECK_SWITCH: &str =
    "check the switch that these ports share: its power, its log and its ports' settings";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum SharedCause {
    NoSubnetManager,
    /// The ports lost their links within seconds of this moment.
    Outage(Moment),
    /// Ports of this role were down from the start.
    Down(usize),
    /// Ports of this role are slower than the rest.
    Slow(usize),
}

/// Takes each port's own finding, and gives those that are to be shown.
pub fn combine(faults: Vec<(&HostPort, Finding)>, peers: &PeerGroups, now: Moment) -> Vec<Finding> {
    let outages = LinkLosses::of(peers);
    let by_cause = faults
        .into_iter()
        .into_group_map_by(|(member, finding)| match finding.kind {
            Kind::LinkDegraded => Some(SharedCause::Slow(member.role)),
            Kind::LinkDown | Kind::Flap if member.port.outages.first_loss.is_some() => {
                outages.event(member).map(SharedCause::Outage)
            }
            Kind::LinkDown if member.port.facts.link.unmanaged => {
                Some(SharedCause::NoSubnetManager)
            }
            Kind::LinkDown => Some(SharedCause::Down(member.role)),
            _ => None,
        });
    let mut findings = Vec::new();
    for (cause, faults) in by_cause.into_iter().sorted_by_key(|(cause, _)| *cause) {
        let (faulty, own): (Vec<_>, Vec<_>) = faults.into_iter().unzip();
        let is_most = |role| faulty.len() > 1 && 2 * faulty.len() > peers.of_role(role).count();
        match cause {
            Some(SharedCause::NoSubnetManager) if are_several_hosts(&faulty) => {
                findings.push(no_subnet_manager(&faulty));
            }
            Some(SharedCause::Outage(event)) => {
                findings.extend(outage(&outages.ports(event), own, now))
            }
            Some(SharedCause::Down(role)) if is_most(role) => {
                findings.push(down_from_the_start(peers, role))
            }
            Some(SharedCause::Slow(role)) if is_most(role) => {
                findings.push(mostly_slow(&faulty, &own[0]))
            }
            _ => findings.extend(own),
        }
    }
    findings
}

/// The events in which links were lost.
struct LinkLosses<'s, 'a> {
    /// The first moment of each, in order.
    events: Vec<Moment>,
    /// The ports with a cable that have lost their links.
    lost: Vec<&'s HostPort<'a>>,
}

impl<'s, 'a> LinkLosses<'s, 'a> {
    fn of(peers: &'s PeerGroups<'a>) -> Self {
        let began = |member: &&HostPort| member.port.outages.first_loss;
        let lost = (peers.members().iter())
            .filter(|member| began(member).is_some() && member.has_cable())
            .collect_vec();
        let mut events = lost.iter().filter_map(began).sorted().collect_vec();
        events.dedup_by(|later, first| later.since(*first) <= AT_ONCE);
        Self { events, lost }
    }

    fn event(&self, member: &HostPort) -> Option<Moment> {
        let began = member
            .port
            .outages
            .first_loss
            .filter(|_| member.has_cable())?;
        self.events.iter().copied().rfind(|&first| first <= began)
    }

    fn ports(&self, event: Moment) -> Vec<&'s HostPort<'a>> {
        let lost = self.lost.iter().copied();
        lost.filter(|member| self.event(member) == Some(event))
            .collect()
    }
}

fn are_several_hosts(ports: &[&HostPort]) -> bool {
    let hosts = ports.iter().map(|member| member.host).dedup().count();
    hosts >= FEWEST_HOSTS || (hosts > 1 && hosts == ports[0].cluster.hosts_up())
}

/// `own` has the findings of those of the event's `ports` that still have one.
fn outage(ports: &[&HostPort], mut own: Vec<Finding>, now: Moment) -> Vec<Finding> {
    if !are_several_hosts(ports) {
        return own;
    }
    let (names, hosts) = (port_names(ports), host_names(ports));
    let down = ports.iter().filter(|member| !member.port.facts.link.up);
    let down = down.copied().collect_vec();
    let together = format!(
        "{} went down within seconds of each other",
        counted(ports.len(), "port")
    );
    if 2 * down.len() > ports.len() && own.iter().any(|finding| finding.kind == Kind::LinkDown) {
        let is_unmanaged = down.iter().all(|member| member.port.facts.link.unmanaged);
        return vec![if is_unmanaged {
            no_subnet_manager(ports)
        } else {
            let summary = sentence![names, " is down on ", hosts];
            Finding {
                evidence: vec![together],
                ..shared_finding(ports, Kind::LinkDown, summary, CHECK_SWITCH)
            }
        }];
    }

    let flaps = own.iter().filter_map(|finding| finding.occurrences).max();
    let last_return = ports
        .iter()
        .filter_map(|member| member.port.outages.last_flap)
        .max();
    let is_over = last_return.is_none_or(|last| now.since(last) > NEXT_PORT);
    own.retain(|finding| finding.kind == Kind::LinkDown && is_over);
    if flaps.is_some() {
        let summary = sentence![
            names,
            " lost its link on ",
            hosts,
            " at once, and came back"
        ];
        let still_down = (!down.is_empty()).then(|| format!("still down on {}", host_names(&down)));
        own.push(Finding {
            evidence: [together].into_iter().chain(still_down).collect(),
            occurrences: flaps,
            ..shared_finding(ports, Kind::Flap, summary, CHECK_SWITCH)
        });
    }
    own
}

fn no_subnet_manager(ports: &[&HostPort]) -> Finding {
    let (names, hosts) = (port_names(ports), host_names(ports));
    Finding {
        evidence: vec!["the ports have a signal, and are in state INIT".to_owned()],
        ..shared_finding(
            ports,
            Kind::LinkDown,
            sentence!["no subnet manager has activated ", names, " on ", hosts],
            "start the subnet manager (opensm, UFM or the switch's own), and check it with sminfo",
        )
    }
}

fn down_from_the_start(peers: &PeerGroups, role: usize) -> Finding {
    // Ports that have come up since stay in the finding, so that it remains the same one.
    let was_down =
        |member: &&HostPort| member.port.outages.was_down_at_first || !member.port.facts.link.up;
    let ports = peers.of_role(role).filter(was_down).collect_vec();
    Finding {
        evidence: vec![format!(
            "{} had no link when the run began",
            counted(ports.len(), "port")
        )],
        ..shared_finding(
            &ports,
            Kind::LinkDown,
            sentence![port_names(&ports), " is down on ", host_names(&ports)],
            "check the switch that these ports share, and that they are enabled; if they are not in use, name the fabric with --network",
        )
    }
}

fn mostly_slow(ports: &[&HostPort], example: &Finding) -> Finding {
    shared_finding(
        ports,
        Kind::LinkDegraded,
        sentence![
            port_names(ports),
            " is degraded on ",
            host_names(ports),
            "; for example, ",
            example.summary.clone()
        ],
        "compare their cables and switch ports with the other hosts'; if they are meant to be slower, give them an expect_bandwidth in hosts.yaml",
    )
}

/// Blames the rail if most of its hosts are affected, and otherwise what these hosts share.
fn shared_finding(ports: &[&HostPort], kind: Kind, summary: Sentence, advice: &str) -> Finding {
    let finding = finding_on(ports, kind, summary, advice);
    let cluster = ports[0].cluster;
    let has_port = |host| {
        finding
            .rail
            .is_none_or(|rail| cluster[rail].layout.ports(host).next().is_some())
    };
    let members = cluster
        .host_ids()
        .filter(|&host| cluster[host].is_up() && has_port(host));
    let culprit = if 2 * finding.hosts.len() > members.count() {
        Culprit::Rail
    } else {
        Culprit::Group { rack: None }
    };
    Finding { culprit, ..finding }
}

fn port_names(ports: &[&HostPort]) -> String {
    listed(ports.iter().map(|member| &member.port.facts.name).unique())
}
