//! Chooses the rails from the hosts' ports. Once chosen, a rail is kept for the whole run.

mod candidates;
mod choice;
mod layout;
mod matching;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr};

use itertools::Itertools;

use self::candidates::Candidate;
use self::matching::PortGroup;
use crate::model::settings::Network;
use crate::model::{Cluster, Host, HostId, Layout, MissingPart, RailId, Wiring};

/// The rails of the hosts that have reported their ports: first the known rails in their order,
/// with their current members, and then any new ones.
pub fn choose(cluster: &Cluster) -> Vec<Layout> {
    let named = !cluster.settings().networks.is_empty();
    let (candidates, fallback, why) = if !named && cluster.is_one_machine() {
        let loopback = by_address(cluster, |_| Some(Ipv4Addr::LOCALHOST.into()));
        (Vec::new(), loopback, "all agents run on one machine")
    } else {
        let login = by_address(cluster, |host| host.facts.as_ref()?.login_address);
        let login = login.filter(|_| !named);
        (
            candidates::of(cluster),
            login,
            "no other network connects the hosts",
        )
    };
    let groups = matching::groups(candidates.clone(), named);
    let mut chosen = choice::fabric(cluster, &groups);
    if chosen.is_empty() {
        chosen.extend(fallback.iter().map(|group| (group, why.to_owned())));
    }

    let groups = groups.iter().chain(&fallback);
    let known = cluster.rail_ids().map(|rail| {
        let best_match = best_match(&cluster[rail].layout, groups.clone());
        current_ports(cluster, rail, best_match, &candidates)
    });
    let known = known.collect_vec();
    chosen.retain(|(group, _)| is_new_rail(cluster, group, &known));

    let added = chosen.into_iter().map(|(group, reason)| {
        let (transport, why) = layout::transport(cluster, group);
        Layout {
            reason: format!("{reason}; {transport} {why}"),
            ..layout::lay_out(cluster, group, transport)
        }
    });
    let added = added.sorted_by(|a, b| (&a.port_name, &a.network).cmp(&(&b.port_name, &b.network)));
    let known = known.iter().zip(cluster.rails());
    let known = known.map(|(group, rail)| update_layout(cluster, &rail.layout, group));
    known.chain(added).collect()
}

/// The first `--network` that matches no port of any host.
pub fn unmatched(cluster: &Cluster) -> Option<&Network> {
    let ports = cluster.hosts().iter().flat_map(Host::port_facts);
    cluster.settings().networks.iter().find(|network| {
        !ports.clone().any(|port| {
            let addresses = port.addresses.iter().map(|net| Some(net.addr()));
            addresses
                .chain([None])
                .any(|address| candidates::selects(network, port, address))
        })
    })
}

/// The ports that hold these addresses, if there are at least two.
fn by_address(
    cluster: &Cluster,
    address: impl Fn(&Host) -> Option<IpAddr>,
) -> Option<PortGroup<'_>> {
    let port = |host: HostId| {
        let (facts, address) = cluster[host].holder(address(&cluster[host])?)?;
        Some(Candidate {
            addresses: vec![address],
            ..Candidate::new(cluster, host, facts)
        })
    };
    let ports = cluster.host_ids().filter_map(port).collect_vec();
    (ports.len() > 1).then(|| PortGroup {
        subnet: matching::most_common(ports.iter().flat_map(Candidate::subnets)),
        wiring: Wiring::Switched,
        allows_any_route: true,
        ports,
    })
}

fn is_member(layout: &Layout, port: &Candidate<'_>) -> bool {
    layout.ports(port.host).contains(&*port.facts.name)
}

/// The first group that has the most of a known rail's ports.
fn best_match<'d, 'a>(
    known: &Layout,
    groups: impl Iterator<Item = &'d PortGroup<'a>>,
) -> Option<&'d PortGroup<'a>> {
    let overlaps = groups.map(|group| {
        let members = group.ports.iter().filter(|port| is_member(known, port));
        (members.count(), group)
    });
    let overlapping = overlaps.filter(|(members, _)| *members > 0);
    let most = overlapping.min_by_key(|(members, _)| std::cmp::Reverse(*members));
    most.map(|(_, group)| group)
}

/// A known rail keeps each of its ports that still exists, and gains a port of each new host.
fn current_ports<'a>(
    cluster: &Cluster,
    rail: RailId,
    best_match: Option<&PortGroup<'a>>,
    candidates: &[Candidate<'a>],
) -> PortGroup<'a> {
    let known = &cluster[rail].layout;
    let mut group = best_match.cloned().unwrap_or_default();
    if known.wiring == Wiring::Direct {
        group.wiring = Wiring::Direct;
    }
    let members = (group.ports.iter().chain(candidates))
        .filter(|port| is_member(known, port))
        .unique_by(|port| (port.host, &port.facts.name))
        .cloned()
        .collect_vec();
    let hosts: HashSet<_> = members.iter().map(|port| port.host).collect();
    group.ports.retain(|port| {
        let has_room = group.wiring == Wiring::Direct || !hosts.contains(&port.host);
        has_room && cluster.rail_of(port.host, &port.facts.name).is_none()
    });
    group.ports.extend(members);
    group
}

/// A known rail with its current ports. Its name changes only when it gains ports.
fn update_layout(cluster: &Cluster, known: &Layout, group: &PortGroup<'_>) -> Layout {
    let (transport, reason) = match layout::transport(cluster, group) {
        (better, why) if known.unprobed.is_some() && better != known.transport => (
            better,
            format!("became usable during the run; {better} {why}"),
        ),
        _ => (known.transport, known.reason.clone()),
    };
    let mut layout = Layout {
        reason,
        ..layout::lay_out(cluster, group, transport)
    };
    if known.unprobed.is_none() {
        layout.unprobed = None;
    }
    if group.ports.iter().all(|port| is_member(known, port)) {
        layout.network.clone_from(&known.network);
        layout.port_name.clone_from(&known.port_name);
    }
    for (host, member) in cluster.host_ids().zip(&mut layout.members) {
        if let (Some(MissingPart::Port), Some(port)) = (&member.lack, known.ports(host).next()) {
            member.lack = Some(MissingPart::PortGone(port.to_owned()));
        }
    }
    layout
}

/// Whether a chosen group is a new rail: neither a known one, nor a substitute for one that failed.
fn is_new_rail(cluster: &Cluster, group: &PortGroup<'_>, known: &[PortGroup<'_>]) -> bool {
    let is_known = |port: &Candidate<'_>| cluster.rail_of(port.host, &port.facts.name).is_some();
    let is_infiniband = |rail: &PortGroup<'_>| rail.most(Candidate::is_infiniband);
    let works =
        |rail: &PortGroup<'_>| !rail.is_down() && (rail.has_addresses() || is_infiniband(rail));
    let is_login = group.most(|port| cluster[port.host].is_login_port(port.facts));
    !group.ports.iter().any(is_known)
        && (known.is_empty() || is_infiniband(group) || (!is_login && known.iter().all(works)))
}
