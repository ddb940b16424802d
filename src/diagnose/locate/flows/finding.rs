//! The findings for faults that only some flows meet: one for each cable, switch, group or bond.

use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;

use super::fault::{FlowFault, Place};
use super::paths::{Flow, is_traceable, protocol};
use crate::diagnose::locate::fault::LocatedFault;
use crate::diagnose::locate::readings::{RailView, SymptomView};
use crate::diagnose::locate::scope::Scope;
use crate::model::{
    BadFlow, Cable, CableEnd, Culprit, Direction, Finding, HostId, Kind, Pair, Sentence, sentence,
};
use crate::text::counted;
use crate::topology::switches::{Link, SwitchId, Way};
use crate::units::{Share, median};
use crate::wire::probe::{Protocol, ROCE_PORT};

/// Faults with the same symptom and the same culprit are one finding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    /// As `SwitchGraph::cable_of` gives them, sorted.
    Cables(Vec<Link>),
    Switch(SwitchId),
    Untraced(Scope),
    /// With no groups known, the hosts that have no bond of their own share a LAG.
    HostsBehindLag,
    /// All the leaves under one spine, by their hosts.
    Pod(Vec<HostId>),
}

pub fn findings(rail: RailView<'_>) -> Vec<Finding> {
    let key = |fault: &FlowFault| (fault.cause.symptom_id, key(&rail, fault));
    let keys = rail.flow_faults.iter().map(key).collect_vec();
    let finding = |own @ (_, culprit): &(usize, Key)| {
        let faults = rail
            .flow_faults
            .iter()
            .zip(&keys)
            .filter(|(_, key)| *key == own);
        finding(rail, culprit, &faults.map(|(fault, _)| fault).collect_vec())
    };
    keys.iter().unique().filter_map(finding).collect()
}

fn key(rail: &RailView<'_>, fault: &FlowFault) -> Key {
    let graph = &rail.paths.graph;
    match (&fault.place, &fault.cause.scope) {
        (Place::Links(links), _) => {
            let cables = links
                .iter()
                .map(|&link| graph.cable_of(graph.current_link(link)));
            Key::Cables(cables.sorted().collect())
        }
        (Place::Switch(id), _) => Key::Switch(graph.current(*id)),
        (_, &Scope::Host(host, _))
            if rail.cluster.bond(rail.id, host).is_none() && graph.leaves().is_empty() =>
        {
            Key::HostsBehindLag
        }
        (_, scope) => pod_of(rail, fault).map_or_else(|| Key::Untraced(scope.clone()), Key::Pod),
    }
}

/// The hosts under the spines of the fault's leaf, if all their leaves have the same symptom.
fn pod_of(rail: &RailView<'_>, fault: &FlowFault) -> Option<Vec<HostId>> {
    let graph = &rail.paths.graph;
    let leaf = graph.leaf(*fault.group()?.members.first()?)?.switch?;
    let pod = graph.hosts_below(graph.neighbours_towards(leaf, Way::Up).next()?);
    let alike =
        (rail.flow_faults.iter()).filter(|other| other.cause.symptom_id == fault.cause.symptom_id);
    let groups = alike.filter_map(FlowFault::group);
    let is_blamed = |&host: &HostId| groups.clone().any(|group| group.contains(host));
    pod.iter().all(is_blamed).then_some(pod)
}

/// The words and fields that depend on the kind of culprit.
struct Described {
    subject: Sentence,
    culprit: Culprit,
    hosts: Vec<HostId>,
    direction: Option<Direction>,
    /// Follows the figures.
    place: Sentence,
    evidence: String,
    advice: String,
}

fn finding(rail: RailView<'_>, key: &Key, faults: &[&FlowFault]) -> Option<Finding> {
    let worst = (faults.iter()).max_by(|a, b| a.cause.usual.total_cmp(&b.cause.usual))?;
    let view = SymptomView::new(rail, worst.cause.symptom_id, &[]);
    let symptom = view.symptom().of_flows()?;
    let located = LocatedFault {
        rail,
        cause: &worst.cause,
        reverse: None,
    };
    let (cluster, graph) = (rail.cluster, &rail.paths.graph);
    let (mut cables, mut switches) = (Vec::new(), Vec::new());
    let described = match key {
        Key::Cables(links) => {
            cables.extend(links.iter().map(|&link| graph.describe(cluster, link)));
            of_cables(&located, &cables, faults, symptom.is_round_trip())
        }
        Key::Switch(id) => {
            switches.push(graph.name(cluster, *id, None));
            of_switch(&located, &switches[0])
        }
        Key::Untraced(_) | Key::HostsBehindLag | Key::Pod(_) => {
            of_parallel_links(&located, faults)?
        }
    };
    let kind = match (symptom.kind(), &described.culprit) {
        (Kind::SlowHost, Culprit::Pair(_)) => Kind::SlowLink,
        (Kind::SlowHost, Culprit::Rail) => Kind::SlowFabric,
        (Kind::SlowHost, culprit) if *culprit != Culprit::Host => Kind::SlowUplink,
        (kind, _) => kind,
    };
    let (controls, usual) = worst.controls;
    let expected = usual.or_else(|| symptom.normal(&rail, worst.flows[0].pair));
    let figures = symptom.describe(worst.cause.usual, expected);
    let bad_flows = faults.iter().map(|fault| fault.flows.len()).sum();
    let retests = format!(
        "confirmed with no other burst running: {} read badly, and {} on other paths read well",
        counted(bad_flows, "flow"),
        counted(controls, "flow"),
    );
    let flow = worst.flows.iter().find_map(|&flow| bad_flow(&rail, flow));
    let reproduce = flow.map(|flow| how_to_reproduce(&rail, flow));
    let summary = sentence![described.subject, " ", figures, described.place];
    let advice = described.advice + &reproduce.unwrap_or_default();
    let is_hosts = described.culprit == Culprit::Host;
    Some(Finding {
        culprit: described.culprit,
        direction: described.direction,
        rail: Some(rail.id),
        ports: if is_hosts {
            located.ports()
        } else {
            Vec::new()
        },
        evidence: vec![described.evidence, retests],
        switches,
        cables,
        flow,
        ..Finding::new(kind, described.hosts, summary, advice)
    })
}

/// The hosts of the leaf that the fault is at, if it is at one.
fn leaf_hosts(fault: &LocatedFault<'_>) -> Vec<HostId> {
    let Scope::Group(group, _) = fault.scope() else {
        return Vec::new();
    };
    let leaves = group
        .members
        .iter()
        .map(|&host| fault.rail.paths.graph.leaf_index(host));
    if { leaves }.all_equal() {
        group.members.clone()
    } else {
        Vec::new()
    }
}

fn of_cables(
    fault: &LocatedFault<'_>,
    cables: &[Cable],
    faults: &[&FlowFault],
    is_round_trip: bool,
) -> Described {
    let (cluster, graph) = (fault.rail.cluster, &fault.rail.paths.graph);
    let ends = |Cable { a, b }: &Cable| sentence!["from ", end_named(a), " to ", end_named(b)];
    let listed = cables
        .iter()
        .map(ends)
        .reduce(|list, next| list + " or " + next);
    let ways = faults.iter().filter_map(|fault| match &fault.place {
        Place::Links(links) => {
            Some(graph.current_link(links[0])).filter(|_| links.len() == 1 && !is_round_trip)
        }
        _ => None,
    });
    let ways = ways.map(|link| graph.way(link.from, link.to)).collect_vec();
    let (direction, towards) = match (ways.contains(&Way::Up), ways.contains(&Way::Down)) {
        (true, true) => (Some(Direction::Both), None),
        (true, false) => (Some(Direction::Out), Some(&cables[0].b)),
        (false, true) => (Some(Direction::In), Some(&cables[0].a)),
        (false, false) => (None, None),
    };
    let towards = towards.map(|end| sentence![", towards ", end_named(end), ","]);
    let is_uplink = matches!(&faults[0].place, Place::Links(links) if graph.tier(graph.lower_end(graph.current_link(links[0]))) == Some(1));
    let hosts = if is_uplink {
        leaf_hosts(fault)
    } else {
        Vec::new()
    };
    let traces = match (cables, fault.cause.kind) {
        ([_], Some(Kind::Blocked)) => {
            "traces of the blocked flows end before this cable, and no trace crosses it that way"
        }
        ([_], _) => "traces show that the bad flows share this cable",
        _ => {
            "the same flows cross these cables and the switch between them, so no probe tells them apart"
        }
    };
    let uplink =
        (!hosts.is_empty()).then(|| format!("it is an uplink of {}", cluster.names(&hosts)));
    Described {
        subject: sentence!["the cable ", listed.unwrap_or_default(), fault.on_rail(), towards.unwrap_or_default()],
        culprit: Culprit::Cable,
        hosts,
        direction,
        place: Sentence::default(),
        evidence: [traces.to_owned()].into_iter().chain(uplink).join("; "),
        advice: "check the cable and its transceivers, and the speed, MTU and error counters of the switch ports at both ends".to_owned(),
    }
}

/// An address of a switch that is not this end's own must not be taken for it.
fn end_named(end: &CableEnd) -> Sentence {
    let is_other_address = end.address.is_none() && end.node.parse::<IpAddr>().is_ok();
    sentence![
        if is_other_address {
            "the switch at "
        } else {
            ""
        },
        Sentence::switch(&end.node)
    ]
}

fn of_switch(fault: &LocatedFault<'_>, name: &str) -> Described {
    Described {
        subject: sentence!["the switch ", Sentence::switch(name), fault.on_rail()],
        culprit: Culprit::Switch,
        hosts: leaf_hosts(fault),
        direction: None,
        place: Sentence::default(),
        evidence: "traces show that the bad flows share this switch, and no one of its cables".to_owned(),
        advice: "check the switch's log, its drop counters and its ports' settings, or take it out of the routing".to_owned(),
    }
}

fn of_parallel_links(fault: &LocatedFault<'_>, faults: &[&FlowFault]) -> Option<Described> {
    let RailView { cluster, id, .. } = fault.rail;
    let untraced = faults.iter().filter_map(|fault| match fault.place {
        Place::Untraced { share, direction } => Some((share, direction)),
        _ => None,
    });
    let share = median(untraced.clone().map(|(share, _)| share))?;
    let directions = untraced.filter_map(|(_, direction)| direction);
    let direction =
        directions.reduce(|one, other| if one == other { one } else { Direction::Both });
    let own_hosts = |own: &&FlowFault| {
        LocatedFault {
            cause: &own.cause,
            ..*fault
        }
        .hosts()
    };
    let mut hosts = faults.iter().flat_map(own_hosts).sorted().collect_vec();
    let way = match direction {
        Some(Direction::Out) => "from",
        Some(Direction::In) => "to",
        Some(Direction::Both) | None => "to or from",
    };
    let uplinks =
        "check each uplink of the switch, or each member of its LAG: speed, MTU and error counters";
    let spines = "check the log and the drop counters of each spine switch";
    let group = |hosts: &[HostId]| {
        sentence![
            way,
            " the group ",
            cluster.hosts_named(hosts),
            fault.on_rail()
        ]
    };
    let own = sentence![way, " ", fault.name()];
    let (whose, culprit, place, advice) = match (fault.scope(), faults.len()) {
        // With no third host, either end may be at fault.
        (Scope::Host(..), _) if fault.rail.members().nth(2).is_none() => {
            let (from, to) = fault.rail.members().collect_tuple()?;
            hosts = vec![from, to];
            let whose = sentence![
                "between ",
                cluster.host_named(from),
                " and ",
                cluster.host_named(to),
                fault.on_rail()
            ];
            let advice =
                "check each link of both hosts' bonds, and each cable between their switches";
            (
                whose,
                Culprit::Pair(Pair::new(from, to)),
                "one of the parallel links".to_owned(),
                advice.to_owned(),
            )
        }
        (&Scope::Host(host, _), 1) => {
            let port = fault.port_name();
            if cluster.bond(id, host).is_some() || cluster.has_several_leaves(id, host) {
                let advice = format!("check the cable and the switch port of each link of {port}");
                (
                    own,
                    Culprit::Host,
                    format!("one of the links of {port}"),
                    advice,
                )
            } else {
                let advice = format!(
                    "{uplinks}; then look for a busy core that serves a queue of {port} (/proc/interrupts)"
                );
                (
                    own,
                    Culprit::Host,
                    "an uplink of its switch, or a queue of its NIC".to_owned(),
                    advice,
                )
            }
        }
        (Scope::Host(..), _) => (
            group(&hosts),
            Culprit::Group { rack: None },
            "one of its uplinks".to_owned(),
            uplinks.to_owned(),
        ),
        (Scope::Group(group, _), 1) => {
            let rack = group.rack().map(str::to_owned);
            let place = if group.is_one_of_two {
                "one of the cables to the other group"
            } else {
                "one of its uplinks"
            };
            (
                own,
                Culprit::Group { rack },
                place.to_owned(),
                uplinks.to_owned(),
            )
        }
        (Scope::Group(..), _) => (
            group(&hosts),
            Culprit::Group { rack: None },
            "one of its spines".to_owned(),
            spines.to_owned(),
        ),
        _ => (
            sentence!["between racks", fault.on_rail()],
            Culprit::Rail,
            "one of the spines".to_owned(),
            spines.to_owned(),
        ),
    };
    Some(Described {
        subject: sentence![share_of_flows(share), " ", whose],
        culprit,
        hosts,
        direction,
        place: sentence![": ", place],
        evidence: "the same flows are bad each time, and no trace tells their cable, as with RoCE, a LAG, a bond or switches that send no ICMP".to_owned(),
        advice,
    })
}

/// `about 1 flow in 4`
fn share_of_flows(Share(share): Share) -> String {
    match share {
        0.95.. => "every flow".to_owned(),
        0.65.. => "nearly every flow".to_owned(),
        _ => format!("about 1 flow in {}", share.recip().round()),
    }
}

fn bad_flow(rail: &RailView<'_>, flow: Flow) -> Option<BadFlow> {
    let route = rail.cluster.route(rail.id, flow.pair)?;
    let (protocol, port) = match is_traceable(rail, flow.metric) {
        true => (protocol(flow.metric), route.target.port()),
        false => (Protocol::Udp, ROCE_PORT),
    };
    Some(BadFlow {
        pair: flow.pair,
        protocol,
        source: SocketAddr::new(route.source.address, flow.source_port),
        target: SocketAddr::new(route.target.ip(), port),
    })
}

fn how_to_reproduce(rail: &RailView<'_>, flow: BadFlow) -> String {
    let [sender, receiver] = flow.pair.hosts().map(|host| rail.cluster.name(host));
    let (source, source_port) = (flow.source.ip(), flow.source.port());
    let (target, port) = (flow.target.ip(), flow.target.port());
    let (udp, traceroute) = match flow.protocol {
        Protocol::Udp if port == ROCE_PORT => {
            return format!(
                "; for a slow flow's path, run `traceroute -U -s {source} --sport={source_port} -p {port} {target}` on {sender}"
            );
        }
        Protocol::Udp => (" -u -b 10M", "traceroute -U"),
        Protocol::Tcp => ("", "sudo traceroute -T"),
    };
    format!(
        "; to reproduce it after this run, start `iperf3 -s -p {port}` on {receiver}, and on {sender} run \
         `iperf3 -c {target} -p {port} -B {source} --cport {source_port}{udp}`, or \
         `{traceroute} -s {source} --sport={source_port} -p {port} {target}` for its path"
    )
}
