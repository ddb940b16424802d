//! From the ports of a rail to its transport, and to where each agent listens.

use ipnet::IpNet;
use itertools::Itertools;

use super::candidates::{Candidate, family};
use super::matching::{Draft, commonest};
use crate::model::settings::Origin;
use crate::model::{Attachment, Cluster, Host, Lack, Layout, Member, Transport, Wiring};
use crate::wire::facts::{PortKind, Verbs};
use crate::wire::probe::Endpoint;

/// All but the reason.
pub fn lay_out(cluster: &Cluster, draft: &Draft<'_>, transport: Transport) -> Layout {
    let absent = |host: &Host| Member {
        lack: (!host.ports.is_empty()).then_some(Lack::Port),
        ..Member::default()
    };
    let mut members = cluster.hosts.iter().map(absent).collect_vec();
    let addresses = addresses(draft);
    let has_addresses = draft.has_addresses();
    for (port, &address) in draft.ports.iter().zip(&addresses) {
        let member = &mut members[port.host.index()];
        let attachment = attach(cluster, draft, port, address, transport);
        let lacks_address = attachment.is_none() || (has_addresses && address.is_none());
        member.lack = lacks_address.then(|| Lack::Address(port.facts.name.clone()));
        if transport == Transport::Rdma && attachment.is_some() {
            member.unfit = rdma_lack(cluster, port).map(str::to_owned);
        }
        member.attachments.extend(attachment);
    }

    let port_name = match draft.wiring {
        Wiring::Switched => draft.port_name().to_owned(),
        Wiring::Direct => {
            let names = draft.ports.iter().map(|port| &port.facts.name);
            names.sorted().dedup().take(4).join("+")
        }
    };
    let holds_all = |subnet: &IpNet| addresses.iter().flatten().all(|net| net.trunc() == *subnet);
    let subnet = draft.subnet.filter(holds_all);
    Layout {
        network: subnet.map_or_else(|| port_name.clone(), |net| net.to_string()),
        port_name,
        transport,
        reason: String::new(),
        unprobed: why_unprobed(draft, transport).map(str::to_owned),
        wiring: draft.wiring,
        members,
    }
}

/// By port: its address in the rail's subnet or else, as on a routed fabric, one of the usual family.
fn addresses(draft: &Draft<'_>) -> Vec<Option<IpNet>> {
    let firsts = draft.ports.iter().filter_map(|port| port.addresses.first());
    let usual = (draft.subnet.map(family)).or_else(|| commonest(firsts.copied().map(family)));
    let address = |port: &Candidate<'_>| {
        let mut own = port.addresses.iter().copied();
        let inside = own.clone().find(|net| Some(net.trunc()) == draft.subnet);
        inside.or_else(|| own.find(|&net| Some(family(net)) == usual))
    };
    draft.ports.iter().map(address).collect()
}

fn why_unprobed(draft: &Draft<'_>, transport: Transport) -> Option<&'static str> {
    match (draft.most(Candidate::is_infiniband), transport) {
        _ if draft.has_addresses() => None,
        (true, Transport::Rdma) => None,
        (true, Transport::Tcp) => {
            Some("no IP addresses, so only RDMA probes can run; install perftest on the hosts")
        }
        (false, _) => {
            Some("no unique IP addresses; assign some, or name another network with --network")
        }
    }
}

fn attach(
    cluster: &Cluster,
    draft: &Draft<'_>,
    port: &Candidate<'_>,
    address: Option<IpNet>,
    transport: Transport,
) -> Option<Attachment> {
    let endpoint = match address {
        Some(address) => Endpoint {
            port: port.facts.name.clone(),
            address: address.addr(),
            pinned: may_stray(cluster, draft, port, address),
        },
        None if transport == Transport::Rdma && port.is_infiniband() => {
            control_endpoint(&cluster[port.host])?
        }
        None => return None,
    };
    Some(Attachment {
        port: port.facts.name.clone(),
        subnet: address.as_ref().map(IpNet::trunc),
        endpoint,
    })
}

/// Routing could send the port's traffic out of another: on a routed fabric, or where two ports
/// share a subnet.
fn may_stray(cluster: &Cluster, draft: &Draft<'_>, port: &Candidate<'_>, address: IpNet) -> bool {
    if draft.is_freely_routed
        || cluster.settings.origin == Origin::Local
        || port.facts.kind == PortKind::Loopback
    {
        return false;
    }
    let in_subnet = cluster[port.host].ports_in(address.trunc());
    let is_routed = draft.wiring == Wiring::Switched && draft.subnet != Some(address.trunc());
    is_routed || in_subnet.count() > 1
}

/// Where agents arrange the probes of a port that has no address.
fn control_endpoint(host: &Host) -> Option<Endpoint> {
    let held = (host.port_facts()).filter(|port| port.link.up && port.kind != PortKind::Bridge);
    let addresses = held.flat_map(|port| port.addresses.iter().map(IpNet::addr));
    let any = addresses.min_by_key(|address| (address.is_loopback(), address.is_ipv6()));
    let address = host.facts.as_ref()?.login_address.or(any)?;
    Some(Endpoint {
        port: host.holder(address)?.0.name.clone(),
        address,
        pinned: false,
    })
}

/// The transport of a rail, and why.
pub fn transport(cluster: &Cluster, draft: &Draft<'_>) -> (Transport, &'static str) {
    if let Some(transport) = cluster.settings.transport {
        return (transport, "as asked");
    }
    if draft.most(|port| rdma_lack(cluster, port).is_none()) {
        return (Transport::Rdma, "since most hosts have it");
    }
    let hosts_have = |verbs| {
        draft.most(|port| {
            let mut devices = cluster[port.host].port_facts().flat_map(|port| &port.rdma);
            devices.any(|device| device.verbs == verbs)
        })
    };
    let why = if draft.most(Candidate::has_rdma) {
        "since RDMA probes need perftest, and most hosts lack it"
    } else if hosts_have(Verbs::NoRc) {
        "since RDMA probes need reliable connections (RC), which EFA and usNIC devices lack"
    } else if hosts_have(Verbs::Iwarp) {
        "since RDMA probes don't run over iWARP"
    } else {
        "since most ports have no RDMA device"
    };
    (Transport::Tcp, why)
}

fn rdma_lack(cluster: &Cluster, port: &Candidate<'_>) -> Option<&'static str> {
    let facts = cluster[port.host].facts.as_ref();
    let has_perftest = facts.is_some_and(|facts| facts.perftest.is_some());
    match port.facts.rdma.as_ref().map(|rdma| rdma.verbs) {
        None => Some("no RDMA device"),
        Some(Verbs::NoRc) => Some("its RDMA device has no reliable connections (RC)"),
        Some(Verbs::Iwarp) => Some("RDMA probes don't run over iWARP"),
        Some(Verbs::Rc) => (!has_perftest).then_some("perftest is not installed"),
    }
}
