//! Builds a rail's layout from its ports: the transport, and where each agent listens.

use ipnet::IpNet;
use itertools::Itertools;

use super::candidates::{Candidate, family};
use super::matching::{PortGroup, most_common};
use crate::model::settings::Origin;
use crate::model::{Attachment, Cluster, Host, Layout, Member, MissingPart, Transport, Wiring};
use crate::wire::facts::{PortKind, Verbs};
use crate::wire::probe::Endpoint;

/// Leaves the layout's `reason` empty.
pub fn lay_out(cluster: &Cluster, group: &PortGroup<'_>, transport: Transport) -> Layout {
    let absent = |host: &Host| Member {
        lack: (!host.ports.is_empty()).then_some(MissingPart::Port),
        ..Member::default()
    };
    let mut members = cluster.hosts().iter().map(absent).collect_vec();
    let addresses = addresses(group);
    let has_addresses = group.has_addresses();
    let tools = RdmaTools::of(cluster, group);
    for (port, &address) in group.ports.iter().zip(&addresses) {
        let member = &mut members[port.host.index()];
        let attachment = attach(cluster, group, port, address, transport);
        let lacks_address = attachment.is_none() || (has_addresses && address.is_none());
        member.lack = lacks_address.then(|| MissingPart::Address(port.facts.name.clone()));
        if transport == Transport::Rdma && attachment.is_some() {
            member.unfit = tools.why_unfit(port);
        }
        member.attachments.extend(attachment);
    }

    let port_name = match group.wiring {
        Wiring::Switched => group.port_name().to_owned(),
        Wiring::Direct => {
            let names = group.ports.iter().map(|port| &port.facts.name);
            names.sorted().dedup().take(4).join("+")
        }
    };
    let holds_all = |subnet: &IpNet| addresses.iter().flatten().all(|net| net.trunc() == *subnet);
    let subnet = group.subnet.filter(holds_all);
    Layout {
        network: subnet.map_or_else(|| port_name.clone(), |net| net.to_string()),
        port_name,
        transport,
        has_roce_flows: transport == Transport::Rdma
            && tools.most_have_verbs
            && !group.most(Candidate::is_infiniband),
        reason: String::new(),
        unprobed: why_unprobed(group, transport).map(str::to_owned),
        wiring: group.wiring,
        members,
    }
}

/// By port: its address in the rail's subnet or else, as on a routed fabric, one of the usual family.
fn addresses(group: &PortGroup<'_>) -> Vec<Option<IpNet>> {
    let firsts = group.ports.iter().filter_map(|port| port.addresses.first());
    let usual = (group.subnet.map(family)).or_else(|| most_common(firsts.copied().map(family)));
    let address = |port: &Candidate<'_>| {
        let mut own = port.addresses.iter().copied();
        let inside = own.clone().find(|net| Some(net.trunc()) == group.subnet);
        inside.or_else(|| own.find(|&net| Some(family(net)) == usual))
    };
    group.ports.iter().map(address).collect()
}

fn why_unprobed(group: &PortGroup<'_>, transport: Transport) -> Option<&'static str> {
    match (group.most(Candidate::is_infiniband), transport) {
        _ if group.has_addresses() => None,
        (true, Transport::Rdma) => None,
        (true, Transport::Tcp) => Some(
            "no IP addresses, so only RDMA probes can run; install libibverbs and its provider on the hosts",
        ),
        (false, _) => {
            Some("no unique IP addresses; assign some, or select another network with --network")
        }
    }
}

fn attach(
    cluster: &Cluster,
    group: &PortGroup<'_>,
    port: &Candidate<'_>,
    address: Option<IpNet>,
    transport: Transport,
) -> Option<Attachment> {
    let endpoint = match address {
        Some(address) => Endpoint {
            port: port.facts.name.clone(),
            address: address.addr(),
            pinned: needs_pinning(cluster, group, port, address),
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

/// Whether routing could send the port's traffic out of another port: on a routed fabric, or where
/// two ports share a subnet.
fn needs_pinning(
    cluster: &Cluster,
    group: &PortGroup<'_>,
    port: &Candidate<'_>,
    address: IpNet,
) -> bool {
    if group.allows_any_route
        || cluster.settings().origin == Origin::Local
        || port.facts.kind == PortKind::Loopback
    {
        return false;
    }
    let in_subnet = cluster[port.host].ports_in(address.trunc());
    let is_routed = group.wiring == Wiring::Switched && group.subnet != Some(address.trunc());
    is_routed || in_subnet.count() > 1
}

/// The endpoint for the control connection of a port that has no address.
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

/// The transport of a rail, and the reason, worded to follow the transport's name.
pub fn transport(cluster: &Cluster, group: &PortGroup<'_>) -> (Transport, &'static str) {
    let tools = RdmaTools::of(cluster, group);
    let over_rdma = |why| (Transport::Rdma, why);
    match cluster.settings().transport {
        Some(Transport::Rdma) if tools.most_have_verbs => {
            return over_rdma("with verbs, as configured");
        }
        Some(Transport::Rdma) if tools.most_have_perftest => {
            return over_rdma("with perftest, as configured");
        }
        Some(transport) => return (transport, "as configured"),
        None if tools.most_have_verbs => {
            return over_rdma("with verbs, because most hosts have an RDMA device");
        }
        None if tools.most_have_perftest => {
            return over_rdma("with perftest, because most hosts have an RDMA device");
        }
        None => {}
    }
    let hosts_have = |verbs| {
        group.most(|port| {
            let mut devices = cluster[port.host].port_facts().flat_map(|port| &port.rdma);
            devices.any(|device| device.verbs == verbs)
        })
    };
    let why = if group.most(Candidate::has_rdma) {
        "because RDMA probes need libibverbs or perftest, and neither works on most hosts"
    } else if hosts_have(Verbs::NoRc) {
        "because RDMA probes need reliable connections (RC), which EFA and usNIC devices lack"
    } else if hosts_have(Verbs::Iwarp) {
        "because RDMA probes don't support iWARP"
    } else {
        "because most ports have no RDMA device"
    };
    (Transport::Tcp, why)
}

/// What the hosts of a rail can run RDMA probes with. Both ends of a pair need the same tool.
struct RdmaTools<'a> {
    cluster: &'a Cluster,
    most_have_verbs: bool,
    most_have_perftest: bool,
}

impl<'a> RdmaTools<'a> {
    fn of(cluster: &'a Cluster, group: &PortGroup<'_>) -> Self {
        let has_verbs = |port: &Candidate<'_>| {
            let device = port.facts.rdma.as_ref();
            port.has_rdma()
                && device.is_some_and(|device| cluster[port.host].why_no_verbs(device).is_none())
        };
        Self {
            cluster,
            most_have_verbs: group.most(has_verbs),
            most_have_perftest: group
                .most(|port| port.has_rdma() && has_perftest(&cluster[port.host])),
        }
    }

    fn why_unfit(&self, port: &Candidate<'_>) -> Option<String> {
        let Some(device) = &port.facts.rdma else {
            return Some("no RDMA device".to_owned());
        };
        let host = &self.cluster[port.host];
        let why = match (device.verbs, host.why_no_verbs(device)) {
            (Verbs::NoRc, _) => "the RDMA device does not support reliable connections (RC)",
            (Verbs::Iwarp, _) => "RDMA probes don't support iWARP",
            (Verbs::Rc, None) if self.most_have_verbs || !self.most_have_perftest => return None,
            (Verbs::Rc, _) if self.most_have_perftest && has_perftest(host) => return None,
            (Verbs::Rc, Some(why)) if !self.most_have_perftest => why,
            (Verbs::Rc, None) => "perftest is not installed, and most hosts have only that",
            (Verbs::Rc, Some(why)) => return Some(format!("perftest is not installed, and {why}")),
        };
        Some(why.to_owned())
    }
}

fn has_perftest(host: &Host) -> bool {
    (host.facts.as_ref()).is_some_and(|facts| facts.perftest.is_some())
}
