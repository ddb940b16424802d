//! Hosts that lack a port or an address of a rail.

use std::collections::BTreeMap;
use std::net::IpAddr;

use itertools::Itertools;

use crate::diagnose::draft::DraftFinding;
use crate::model::peers::RailMembership;
use crate::model::port::Port;
use crate::model::{
    Cluster, CulpritPort, Finding, HostId, Kind, Layout, MissingPart, Note, RailId, Sentence,
    Topic, sentence,
};
use crate::text::{counted, listed};
use crate::units::Moment;

/// What a host lacks, where that is a fault. One finding has all the rails that share it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Missing {
    NoPort,
    PortGone,
    NoAddress,
}

impl Missing {
    fn of(lack: &MissingPart) -> Self {
        match lack {
            MissingPart::Port => Self::NoPort,
            MissingPart::PortGone(_) => Self::PortGone,
            MissingPart::Address(_) => Self::NoAddress,
        }
    }
}

/// The findings, and lines for the hosts that are not on a rail and need not be, such as a login node.
pub fn review(
    cluster: &Cluster,
    peers: &RailMembership,
    now: Moment,
) -> (Vec<DraftFinding>, Vec<Note>) {
    let mut lacks = BTreeMap::<_, Vec<_>>::new();
    let mut duplicates = BTreeMap::new();
    let mut absent = BTreeMap::<_, Vec<_>>::new();
    for rail in cluster.rail_ids() {
        let layout = &cluster[rail].layout;
        let mut others = Vec::new();
        for host in cluster.host_ids().filter(|&host| cluster[host].is_up()) {
            let Some(lack) = layout.lack(host) else {
                continue;
            };
            let port = layout.ports(host).find_map(|port| cluster[host].port(port));
            // A port loses its address with its link, and gets it back a little later.
            if port.is_some_and(|port| !port.facts.link.up || port.outages.has_flapped_lately(now))
            {
                continue;
            }
            if let Some(address) = port.and_then(|port| duplicate_address(cluster, port)) {
                duplicates.insert(address, rail);
            } else if is_fault(cluster, peers, rail, host, lack) {
                lacks
                    .entry((host, Missing::of(lack)))
                    .or_default()
                    .push(rail);
            } else if layout.unprobed.is_none() && layout.attachments(host).is_empty() {
                others.push(host);
            }
        }
        if !others.is_empty() {
            absent.entry(others).or_default().push(&layout.port_name);
        }
    }

    let lacks = lacks
        .into_iter()
        .map(|((host, fault), rails)| lack(cluster, host, fault, &rails));
    let gone = cluster
        .host_ids()
        .filter_map(|host| gone_since_baseline(cluster, host));
    let duplicates = duplicates
        .into_iter()
        .map(|(address, rail)| duplicate(cluster, rail, address));
    let drafts =
        (lacks.chain(gone).map(DraftFinding::shared)).chain(duplicates.map(DraftFinding::own));
    let lines = absent.into_iter().map(|(hosts, rails)| {
        let text = format!(
            " on {}: no usable port there, and none is expected",
            listed(rails)
        );
        Note::new(Topic::Ports, cluster.hosts_named(&hosts) + text)
    });
    (drafts.collect(), lines.collect())
}

fn is_fault(
    cluster: &Cluster,
    peers: &RailMembership,
    rail: RailId,
    host: HostId,
    lack: &MissingPart,
) -> bool {
    let layout = &cluster[rail].layout;
    match lack {
        MissingPart::Port => peers.are_on(rail, host),
        MissingPart::PortGone(_) => true,
        MissingPart::Address(port) => {
            let mut addresses = cluster[host]
                .port(port)
                .into_iter()
                .flat_map(|port| port.facts.assigned_addresses());
            // A prefix may be meant to pick one rack of several.
            let is_left_out = !cluster.settings().networks.is_empty()
                && addresses.next().is_some()
                && 2 * layout.hosts().count() <= cluster.hosts_up();
            layout.unprobed.is_none() && !is_left_out && peers.are_on(rail, host)
        }
    }
}

fn duplicate_address(cluster: &Cluster, port: &Port) -> Option<IpAddr> {
    let mut addresses = port.facts.assigned_addresses().map(|net| net.addr());
    addresses.find(|&address| !address.is_loopback() && holders(cluster, address).nth(1).is_some())
}

fn holders(cluster: &Cluster, address: IpAddr) -> impl Iterator<Item = CulpritPort> {
    let port = move |host| Some(CulpritPort::new(host, cluster[host].holder(address)?.0));
    cluster.host_ids().filter_map(port)
}

fn lack(cluster: &Cluster, host: HostId, fault: Missing, rails: &[RailId]) -> Finding {
    let layouts = rails.iter().map(|&rail| &cluster[rail].layout);
    let own = layouts.clone().flat_map(|layout| layout.ports(host));
    let usual = layouts.clone().map(|layout| layout.port_name.as_str());
    let (summary, advice) = match fault {
        Missing::NoPort => (
            format!(
                "missing {}, which hosts with the same hardware have",
                listed(usual)
            ),
            "look for the NIC in lspci, and for its driver in dmesg; if the host needs none, leave it out with -x",
        ),
        Missing::PortGone => (
            format!("{} vanished during the run", listed(own.clone())),
            "look for the NIC in lspci, and for a PCIe or firmware error in dmesg",
        ),
        Missing::NoAddress => (
            format!("no address on {}", listed(own.clone())),
            "compare `ip address` there with a working host, and check its network configuration or DHCP lease",
        ),
    };
    let ports = own.filter_map(|port| cluster[host].port(port));
    let ports = ports.map(|port| CulpritPort::new(host, &port.facts));
    let absent = layouts.clone().filter(|_| fault == Missing::NoPort);
    let absent = absent.map(|layout| expected_port(cluster, layout, host));
    let evidence = layouts.take(1).map(|layout| {
        let hosts = counted(layout.hosts().count(), "host");
        format!("{layout} is in use on {hosts}")
    });
    Finding {
        rail: rails.iter().copied().exactly_one().ok(),
        ports: ports.chain(absent).collect(),
        evidence: evidence.collect(),
        ..Finding::new(Kind::LinkMissing, vec![host], summary, advice)
    }
}

/// The port that a host lacks, by the name and the PCI address that it has on the other hosts.
fn expected_port(cluster: &Cluster, layout: &Layout, host: HostId) -> CulpritPort {
    let nic_of = |peer: HostId| {
        let port = cluster[peer].port(layout.ports(peer).next()?)?;
        Some(&cluster[peer].nic(&port.facts).pci)
    };
    let pci = layout.hosts().filter_map(nic_of).all_equal_value();
    CulpritPort {
        pci: pci.ok().cloned().flatten(),
        ..CulpritPort::named(host, &layout.port_name)
    }
}

fn duplicate(cluster: &Cluster, rail: RailId, address: IpAddr) -> Finding {
    let ports = holders(cluster, address).collect_vec();
    let hosts = ports.iter().map(|port| port.host).collect_vec();
    let summary = sentence![
        cluster.hosts_named(&hosts),
        " have the same address, ",
        Sentence::private(address)
    ];
    Finding {
        rail: Some(rail),
        ports,
        evidence: vec!["a duplicate address is not probed: either host might answer".to_owned()],
        ..Finding::new(
            Kind::LinkMissing,
            hosts,
            summary,
            "give each host an address of its own",
        )
    }
}

/// A port that every host has lost since then is on no rail, so only the baseline shows it.
fn gone_since_baseline(cluster: &Cluster, host: HostId) -> Option<Finding> {
    let settings = cluster.settings();
    let baseline = settings
        .baseline
        .as_ref()
        .filter(|_| settings.networks.is_empty())?;
    let mut layouts = cluster.rails().iter().map(|rail| &rail.layout);
    // Rails are laid a moment after a host has told its ports, and have findings of their own.
    let is_on_all_rails = layouts.all(|layout| layout.ports(host).next().is_some());
    let ports = baseline
        .ports(host)
        .filter(|port| cluster[host].port(port).is_none());
    let ports = ports.collect_vec();
    (cluster[host].is_up() && is_on_all_rails && !cluster.rails().is_empty() && !ports.is_empty()).then(|| Finding {
        evidence: vec!["the baseline has measurements through this port".to_owned()],
        ..Finding::new(
            Kind::LinkMissing,
            vec![host],
            format!("missing {}, which the baseline has", ports.join(", ")),
            "look for the NIC in lspci, and for its driver in dmesg; if it was renamed or removed, take a new baseline",
        )
    })
}
