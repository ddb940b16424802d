//! The choice of rails, and of the transport on each.

mod candidates;
mod matching;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;

use self::candidates::Candidate;
use self::matching::Draft;
use crate::cluster::{Attachment, Cluster, Host, Layout, Member, Transport, Wiring};
use crate::inventory::HostId;
use crate::settings::{Network, Origin};
use crate::wire::facts::{PortFacts, PortKind};
use crate::wire::probe::Endpoint;

/// The rails for the hosts that have told their ports so far.
pub fn choose(cluster: &Cluster) -> Vec<Layout> {
    let named = !cluster.settings.networks.is_empty();
    if !named && is_one_machine(cluster) {
        let draft = by_address(cluster, |_| Some(IpAddr::from([127, 0, 0, 1])));
        return lay_out(
            cluster,
            draft,
            "all agents are on one machine",
            Routing::Free,
        );
    }
    let mut drafts = matching::drafts(candidates::of(cluster), named);
    drafts.retain(|draft| {
        draft.most(|port| !port.addresses.is_empty())
            || transport(cluster, draft).0 == Transport::Rdma
    });
    if named {
        return lay_out(cluster, drafts, "named by --network", Routing::Pinned);
    }
    drafts.retain(|draft| draft.most(|port| port.facts.link.up));
    if drafts.is_empty() {
        let draft = by_address(cluster, |host| host.facts.as_ref()?.login_address);
        return lay_out(
            cluster,
            draft,
            "no other network joins the hosts",
            Routing::Free,
        );
    }
    let reason = keep_best(cluster, &mut drafts);
    lay_out(cluster, drafts, &reason, Routing::Pinned)
}

/// The first `--network` that names no port of any host.
pub fn unmatched(cluster: &Cluster) -> Option<&Network> {
    let ports = cluster
        .hosts
        .iter()
        .flat_map(|host| &host.ports)
        .map(|port| &port.facts);
    cluster.settings.networks.iter().find(|network| {
        !ports.clone().any(|port| {
            let addresses = port.addresses.iter().map(|net| Some(net.addr()));
            addresses
                .chain([None])
                .any(|address| candidates::selects(network, port, address))
        })
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Routing {
    /// Traffic must leave by the rail's port.
    Pinned,
    /// Any way that the host finds will do.
    Free,
}

fn is_one_machine(cluster: &Cluster) -> bool {
    let known = cluster.hosts.iter().filter(|host| host.facts.is_some());
    let identities = known.map(|host| {
        let ports = host
            .ports
            .iter()
            .map(|port| (&port.facts.mac, &port.facts.addresses));
        ports.collect_vec()
    });
    cluster.settings.origin == Origin::Local
        || (identities.clone().count() > 1 && { identities }.all_equal())
}

/// One rail of the ports that hold these addresses, if there are two.
fn by_address(cluster: &Cluster, address: impl Fn(&Host) -> Option<IpAddr>) -> Vec<Draft<'_>> {
    let port = |host: HostId| {
        let (facts, address) = holder(&cluster[host], address(&cluster[host])?)?;
        Some(Candidate {
            host,
            facts,
            addresses: vec![address],
        })
    };
    let ports = cluster.host_ids().filter_map(port).collect_vec();
    let subnet = matching::commonest(ports.iter().flat_map(Candidate::subnets));
    let draft = Draft {
        subnet,
        wiring: Wiring::Switched,
        ports,
    };
    Vec::from_iter((draft.ports.len() > 1).then_some(draft))
}

fn holder(host: &Host, address: IpAddr) -> Option<(&PortFacts, IpNet)> {
    host.ports.iter().find_map(|port| {
        let held = port
            .facts
            .addresses
            .iter()
            .find(|net| net.addr() == address)?;
        Some((&port.facts, *held))
    })
}

/// Keeps the fastest rails and, of those, the ones that don't lead to the head. Says why.
fn keep_best(cluster: &Cluster, drafts: &mut Vec<Draft<'_>>) -> String {
    if drafts.len() == 1 {
        return "the only network that joins the hosts".to_owned();
    }
    let mut prefer = |is_better: &dyn Fn(&Draft<'_>) -> bool| {
        let narrows = drafts.iter().any(is_better) && !drafts.iter().all(is_better);
        drafts.retain(|draft| !narrows || is_better(draft));
        (narrows, drafts.iter().filter_map(Draft::speed).max())
    };
    let wants_rdma = cluster.settings.transport == Some(Transport::Rdma);
    let (_, top) = prefer(&|draft| !wants_rdma || draft.most(|port| port.facts.rdma.is_some()));
    prefer(&|draft| draft.speed() == top);
    let (spares_head, _) = prefer(&|draft| !draft.most(|port| leads_to_head(cluster, port)));
    let speed = top.map(|speed| format!(" ({speed})")).unwrap_or_default();
    let aside = if spares_head {
        " that don't lead to the head"
    } else {
        ""
    };
    format!("the fastest ports{speed}{aside}")
}

fn leads_to_head(cluster: &Cluster, port: &Candidate<'_>) -> bool {
    let login = cluster[port.host]
        .facts
        .as_ref()
        .and_then(|facts| facts.login_address);
    port.facts
        .addresses
        .iter()
        .any(|net| Some(net.addr()) == login)
}

fn lay_out(
    cluster: &Cluster,
    drafts: Vec<Draft<'_>>,
    reason: &str,
    routing: Routing,
) -> Vec<Layout> {
    let layouts = drafts.into_iter().map(|draft| {
        let (transport, why) = transport(cluster, &draft);
        let mut members = vec![Member::default(); cluster.hosts.len()];
        for port in &draft.ports {
            let member = &mut members[port.host.index()];
            member
                .attachments
                .extend(attach(cluster, &draft, port, transport, routing));
            if transport == Transport::Rdma {
                member.unfit = rdma_lack(cluster, port).map(str::to_owned);
            }
        }
        let port_name = match draft.wiring {
            Wiring::Switched => draft.port_name().to_owned(),
            Wiring::Direct => draft
                .ports
                .iter()
                .map(|port| &port.facts.name)
                .sorted()
                .dedup()
                .take(4)
                .join("+"),
        };
        Layout {
            network: draft
                .shared_subnet()
                .map_or_else(|| port_name.clone(), |net| net.to_string()),
            port_name,
            transport,
            reason: format!("{reason}; {transport}, {why}"),
            wiring: draft.wiring,
            members,
        }
    });
    layouts
        .sorted_by(|a, b| (&a.port_name, &a.network).cmp(&(&b.port_name, &b.network)))
        .collect()
}

fn attach(
    cluster: &Cluster,
    draft: &Draft<'_>,
    port: &Candidate<'_>,
    transport: Transport,
    routing: Routing,
) -> Option<Attachment> {
    let host = &cluster[port.host];
    let own = port.address_in(draft.subnet);
    let endpoint = match own {
        Some(address) => Endpoint {
            port: port.facts.name.clone(),
            address: address.addr(),
            pinned: routing == Routing::Pinned && may_stray(cluster, draft, port, address),
        },
        None if transport == Transport::Rdma => side_door(host)?,
        None => return None,
    };
    Some(Attachment {
        port: port.facts.name.clone(),
        subnet: own.as_ref().map(IpNet::trunc),
        endpoint,
    })
}

/// Routing could send the port's traffic out of another: on a routed fabric, or where two ports
/// share a subnet.
fn may_stray(cluster: &Cluster, draft: &Draft<'_>, port: &Candidate<'_>, address: IpNet) -> bool {
    if cluster.settings.origin == Origin::Local || port.facts.kind == PortKind::Loopback {
        return false;
    }
    let in_subnet = cluster[port.host].ports_in(address.trunc());
    let is_routed = draft.wiring == Wiring::Switched && draft.subnet != Some(address.trunc());
    is_routed || in_subnet.count() > 1
}

/// Where agents arrange the probes of a port that has no address.
fn side_door(host: &Host) -> Option<Endpoint> {
    let ports = host.ports.iter().map(|port| &port.facts);
    let held = ports.filter(|port| port.link.up && port.kind != PortKind::Bridge);
    let addresses = held.flat_map(|port| port.addresses.iter().map(IpNet::addr));
    let any = addresses.min_by_key(|address| (address.is_loopback(), address.is_ipv6()));
    let address = host.facts.as_ref()?.login_address.or(any)?;
    Some(Endpoint {
        port: holder(host, address)?.0.name.clone(),
        address,
        pinned: false,
    })
}

/// The transport of a rail, and why.
fn transport(cluster: &Cluster, draft: &Draft<'_>) -> (Transport, &'static str) {
    if let Some(transport) = cluster.settings.transport {
        (transport, "as asked")
    } else if draft.most(|port| rdma_lack(cluster, port).is_none()) {
        (Transport::Rdma, "since most hosts have it")
    } else if draft.most(|port| port.facts.rdma.is_some()) {
        (
            Transport::Tcp,
            "since RDMA probes need perftest, and most hosts lack it",
        )
    } else {
        (Transport::Tcp, "since most ports have no RDMA device")
    }
}

fn rdma_lack(cluster: &Cluster, port: &Candidate<'_>) -> Option<&'static str> {
    let has_perftest = cluster[port.host]
        .facts
        .as_ref()
        .is_some_and(|facts| facts.perftest.is_some());
    if port.facts.rdma.is_none() {
        Some("no RDMA device")
    } else {
        (!has_perftest).then_some("perftest is not installed")
    }
}
