//! The output of `ibnetdiscover`: a record for each node, with a line for each of its links.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::Itertools;

use super::{Parsed, broken_line, check_size, content_lines};
use crate::input::BadInput;
use crate::model::cabling::{
    Cabling, CablingSource, HostCable, LinkRate, Switch, SwitchCable, SwitchIndex, SwitchPort,
};
use crate::text::{counted, listed};
use crate::wire::facts::Guid;

/// Lines that say nothing of cables. `--grouping` writes the last five.
const OTHER_LINES: [&str; 11] = [
    "vendid=",
    "devid=",
    "sysimgguid=",
    "switchguid=",
    "caguid=",
    "rtguid=",
    "routerguid=",
    "Chassis ",
    "Non-Chassis ",
    "Hostname: ",
    "DR path ",
];
/// Words of the descriptions that a NIC has until its host sets one.
const FACTORY_WORDS: [&str; 5] = ["Mellanox", "ConnectX", "BlueField", "NVIDIA", "QLogic"];

struct Node<'a> {
    id: &'a str,
    kind: NodeKind,
    description: &'a str,
    links: Vec<Link<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NodeKind {
    Switch,
    Nic,
    /// A router, or the part of a switch that adds up for SHARP.
    Other,
}

struct Link<'a> {
    port: u8,
    guid: Option<Guid>,
    peer: &'a str,
    peer_port: u8,
    peer_guid: Option<Guid>,
    rate: Option<LinkRate>,
}

pub fn starts_with(line: &str) -> bool {
    is_other(line) || is_warning(line) || node(line).is_some()
}

pub fn parse(path: &Path, text: &str) -> Result<Parsed, BadInput> {
    let (mut nodes, mut warnings) = (Vec::<Node<'_>>::new(), 0);
    for (number, line) in content_lines(text).filter(|(_, line)| !is_other(line)) {
        if let Some((link, owner)) = link(line).zip(nodes.last_mut()) {
            owner.links.push(link);
        } else if let Some(node) = node(line) {
            nodes.push(node);
        } else if is_warning(line) {
            warnings += 1;
        } else {
            return Err(broken_line(line, "no line of ibnetdiscover's").at_line(path, number));
        }
    }
    // Several runs in one file repeat their nodes.
    let nodes = Vec::from_iter(nodes.into_iter().unique_by(|node| node.id));
    let mut parsed = connect(&nodes);
    check_size(&parsed.cabling).map_err(|bad| bad.at(path.display()))?;
    if warnings > 0 {
        let warnings = counted(warnings, "warning");
        let note =
            format!("ibnetdiscover gave {warnings}, so nodes that didn't answer may be absent");
        parsed.notes.push(note);
    }
    Ok(parsed)
}

fn is_other(line: &str) -> bool {
    OTHER_LINES.iter().any(|start| line.starts_with(start))
}

/// `ibwarn: [123] ...`, or `src/query_smp.c:197; ...`
fn is_warning(line: &str) -> bool {
    let first_word = line.split(' ').next().unwrap_or_default();
    first_word == "ibwarn:" || (first_word.contains(".c:") && first_word.ends_with(';'))
}

/// `Switch 41 "S-b8599f0300fc6de4" # "leaf1" enhanced port 0 lid 13 lmc 0`
fn node(line: &str) -> Option<Node<'_>> {
    let (head, rest) = line.split_once('"')?;
    let (id, comment) = rest.split_once('"')?;
    let description = comment
        .split_once('"')
        .and_then(|(_, rest)| rest.rsplit_once('"'));
    let description = description.map_or("", |(description, _)| description.trim());
    let (kind, ports) = head.split_whitespace().collect_tuple()?;
    ports.parse::<u8>().ok()?;
    let kind = match kind {
        "Switch" => NodeKind::Switch,
        "Ca" | "Hca" if description.contains("Aggregation Node") => NodeKind::Other,
        "Ca" | "Hca" => NodeKind::Nic,
        "Rt" => NodeKind::Other,
        _ => return None,
    };
    Some(Node {
        id,
        kind,
        description,
        links: Vec::new(),
    })
}

/// `[23] "H-ec0d9a03007d7d0a"[1](ec0d9a03007d7d0a) # "n1 HCA-1" lid 9 4xEDR`
fn link(line: &str) -> Option<Link<'_>> {
    let (own, rest) = line.split_once('"')?;
    let (peer, rest) = rest.split_once('"')?;
    let (far, comment) = rest.split_once('#').unwrap_or((rest, ""));
    let ((port, guid), (peer_port, peer_guid)) = (port(own)?, port(far)?);
    let after_description = comment.rsplit('"').next().unwrap_or_default();
    Some(Link {
        port,
        guid,
        peer,
        peer_port,
        peer_guid,
        rate: after_description.split_whitespace().find_map(rate),
    })
}

/// `[1]`, `[1](ec0d9a03007d7d0a)` or `[1][ext 7]`
fn port(text: &str) -> Option<(u8, Option<Guid>)> {
    let (number, rest) = text.strip_prefix('[')?.split_once(']')?;
    let guid = rest
        .split_once('(')
        .and_then(|(_, rest)| rest.split_once(')'));
    Some((
        number.parse().ok()?,
        guid.and_then(|(hex, _)| Guid::from_hex(hex)),
    ))
}

fn rate(word: &str) -> Option<LinkRate> {
    let (lanes, speed) = word.split_once('x')?;
    Some(LinkRate {
        lanes: lanes.parse().ok()?,
        speed: speed.parse().ok()?,
    })
}

/// The cables, each of which both its ends tell of.
fn connect(nodes: &[Node<'_>]) -> Parsed {
    let by_id: HashMap<_, _> = nodes.iter().map(|node| (node.id, node)).collect();
    let mut cabling = Cabling::default();
    let switches = add_switches(nodes, &mut cabling);
    let at = |node: &Node<'_>, port: u8| SwitchPort::new(switches[node.id], Some(port.to_string()));
    let source = CablingSource::Ibnetdiscover;
    let (mut seen, mut undefined, mut looped) = (HashSet::new(), Vec::new(), Vec::new());
    for (node, link) in (nodes.iter()).flat_map(|node| node.links.iter().map(move |it| (node, it)))
    {
        let Some(&peer) = by_id.get(link.peer) else {
            undefined.push(link.peer);
            continue;
        };
        let (own, far) = ((node.id, link.port), (peer.id, link.peer_port));
        if !seen.insert(own.min(far)) {
            continue;
        }
        let rate = link.rate;
        let host_cable = |nic: &Node<'_>, nic_port: u8, guid: Option<Guid>, to: SwitchPort| {
            let (host, port) = host_and_port(nic.description, nic_port);
            HostCable {
                guid,
                rate,
                ..HostCable::new(host, port, to, source)
            }
        };
        match (node.kind, peer.kind) {
            (NodeKind::Switch, NodeKind::Switch) => {
                let ends = [at(node, link.port), at(peer, link.peer_port)];
                looped.extend((node.id == peer.id).then_some(ends[0].switch));
                cabling.cables.push(SwitchCable { ends, rate, source });
            }
            (NodeKind::Switch, NodeKind::Nic) => (cabling.host_cables).push(host_cable(
                peer,
                link.peer_port,
                link.peer_guid,
                at(node, link.port),
            )),
            (NodeKind::Nic, NodeKind::Switch) => (cabling.host_cables).push(host_cable(
                node,
                link.port,
                link.guid,
                at(peer, link.peer_port),
            )),
            _ => {}
        }
    }
    forget_shared_host_names(&mut cabling.host_cables);

    let mut notes = Vec::new();
    if cabling.switches.is_empty() {
        notes.push(
            "ibnetdiscover saw no switch: its own port may be down, or cabled to another host"
                .to_owned(),
        );
    }
    if !undefined.is_empty() {
        let (links, ids) = (
            counted(undefined.len(), "link"),
            listed(undefined.iter().unique()),
        );
        notes.push(format!(
            "left out {links} to a node that is not defined: {ids}"
        ));
    }
    for (cables, switch) in looped.into_iter().sorted().dedup_with_count() {
        let (name, cables) = (&cabling[switch].name, counted(cables, "cable"));
        notes.push(format!("{name} is cabled to itself, by a loop of {cables}"));
    }
    Parsed { cabling, notes }
}

/// Switches that share a description, as those with no management do, go by their GUIDs.
fn add_switches<'a>(nodes: &[Node<'a>], cabling: &mut Cabling) -> HashMap<&'a str, SwitchIndex> {
    let switches = nodes.iter().filter(|node| node.kind == NodeKind::Switch);
    let named = Vec::from_iter(switches.map(|node| (node.id, switch_name(node.description))));
    let uses = named.iter().map(|(_, name)| name).counts();
    let add = |(id, name): &(&'a str, String)| {
        let guid = id.strip_prefix("S-").and_then(Guid::from_hex);
        let name = match guid {
            _ if uses[name] == 1 && !name.is_empty() => name.clone(),
            Some(guid) => guid.to_string(),
            None => (*id).to_owned(),
        };
        let switch = Switch {
            guid,
            ..Switch::named(name)
        };
        (*id, cabling.add_switch(switch))
    };
    named.iter().map(add).collect()
}

/// `MF0;leaf1:MQM8700/U1` is `leaf1`. A chip of a director, `MF0;core:MCS8500/L01/U1`, is `core/L01`.
fn switch_name(description: &str) -> String {
    let managed = description
        .strip_prefix("MF0;")
        .and_then(|rest| rest.rsplit_once(':'));
    let Some((name, model)) = managed else {
        return description.to_owned();
    };
    let chip = model.split('/').skip(1).filter(|&part| part != "U1");
    [name].into_iter().chain(chip).join("/")
}

/// From a description such as `n1 mlx5_0`.
fn host_and_port(description: &str, number: u8) -> (Option<String>, Option<String>) {
    let words = Vec::from_iter(description.split_whitespace());
    let is_from_factory = FACTORY_WORDS.iter().any(|word| description.contains(word));
    let (host, device) = match words[..] {
        _ if is_from_factory => return (None, None),
        [host] => (host, None),
        [host, device] => (host, Some(device)),
        _ => return (None, None),
    };
    let port = device.map(|device| match number {
        1 => device.to_owned(),
        _ => format!("{device}:{number}"),
    });
    let is_named = !host.starts_with("localhost");
    (is_named.then(|| host.to_owned()), port)
}

/// A name that has one device twice is that of several hosts, as of all that boot from one image.
fn forget_shared_host_names(cables: &mut [HostCable]) {
    let devices = cables
        .iter()
        .filter_map(|cable| cable.host.as_ref().zip(cable.port.as_ref()));
    let shared: HashSet<_> = devices.duplicates().map(|(host, _)| host.clone()).collect();
    for cable in cables {
        cable.host.take_if(|host| shared.contains(host));
    }
}
