//! Decides which networks are the fabric, by their hardware and not by whether they work.

use itertools::Itertools;

use super::candidates::{self, Candidate};
use super::matching::{PortGroup, most_common};
use crate::model::settings::Network;
use crate::model::{Cluster, Transport, is_many};
use crate::units::BitsPerSec;
use crate::wire::facts::PortKind;

/// Two unused NICs may be for a storage network that was never built. Nobody fits three as spares.
const MOST_SPARE_NICS: usize = 2;

/// The properties of a port group that the choice depends on.
struct GroupProfile<'a> {
    group: &'a PortGroup<'a>,
    /// The group is up, and has addresses or needs none.
    is_usable: bool,
    has_most_hosts: bool,
    /// The head logs in over this network. InfiniBand counts as a fabric even then.
    is_management: bool,
    is_hardware: bool,
    is_infiniband: bool,
    has_rdma: bool,
    speed: Option<BitsPerSec>,
    model: Option<NicModel<'a>>,
    position: Option<PortPosition<'a>>,
}

/// A NIC's PCI vendor and device, and its link layer.
type NicModel<'a> = (&'a str, bool);

/// Which of a NIC's ports: its PCI function and RDMA port number, and how many ports the NIC has.
type PortPosition<'a> = (&'a str, Option<u8>, usize);

/// The groups that become rails, each with the reason.
pub fn fabric<'a>(
    cluster: &'a Cluster,
    groups: &'a [PortGroup<'a>],
) -> Vec<(&'a PortGroup<'a>, String)> {
    let hosts = cluster.hosts().iter().filter(|host| !host.ports.is_empty());
    let hosts = hosts.count();
    let profile = |group| GroupProfile::new(cluster, group, hosts);
    let all = groups.iter().map(profile).collect_vec();
    let chosen = if cluster.settings().networks.is_empty() {
        by_hardware(cluster, &all, hosts)
    } else {
        as_named(cluster, &all)
    };
    let groups = chosen.into_iter();
    groups.map(|(rail, reason)| (rail.group, reason)).collect()
}

/// A glob may also match spare ports, as long as it matches some that work.
fn as_named<'p, 'a>(
    cluster: &Cluster,
    all: &'p [GroupProfile<'a>],
) -> Vec<(&'p GroupProfile<'a>, String)> {
    let is_intended = |rail: &&GroupProfile<'_>| {
        let names = |network: &Network, rail: &GroupProfile<'_>| {
            (rail.group).many(|port| candidates::selects(network, port.facts, None))
        };
        let names_it_alone = |network: &Network| {
            names(network, rail)
                && !all
                    .iter()
                    .any(|other| other.is_usable && names(network, other))
        };
        rail.is_usable
            || cluster.settings().networks.iter().any(names_it_alone)
            || why_it_should_work(cluster, rail, all).is_some()
    };
    let named = all.iter().filter(is_intended);
    named
        .map(|rail| (rail, "selected by --network".to_owned()))
        .collect()
}

fn by_hardware<'p, 'a>(
    cluster: &Cluster,
    all: &'p [GroupProfile<'a>],
    hosts: usize,
) -> Vec<(&'p GroupProfile<'a>, String)> {
    let (widespread, partial): (Vec<_>, Vec<_>) = all.iter().partition(|rail| rail.has_most_hosts);
    let (usable, unusable): (Vec<_>, Vec<_>) =
        widespread.into_iter().partition(|rail| rail.is_usable);
    let mut chosen = best(cluster, usable);
    let working = chosen.iter().map(|(rail, _)| *rail).collect_vec();

    let broken = unusable.into_iter().filter_map(|rail| {
        let why = why_it_should_work(cluster, rail, all)
            .or_else(|| why_it_is_the_only_fabric(rail, all, &working))?;
        Some((rail, why.to_owned()))
    });
    let broken = broken.collect_vec();
    // Loading the management network would show nothing about a fabric that is down.
    chosen.retain(|(rail, _)| {
        let yields_to = |other: &GroupProfile<'_>| other.has_rdma || !rail.has_rdma;
        !rail.is_management || !broken.iter().any(|(other, _)| yields_to(other))
    });
    chosen.extend(broken);

    let is_fabric_of_some = |rail: &&GroupProfile<'_>| {
        let is_competitive_with = |other: &&GroupProfile<'_>| {
            if other.is_management {
                rail.speed >= other.speed || rail.has_rdma
            } else {
                rail.speed > other.speed || rail.has_model_of(other)
            }
        };
        let is_ethernet_fabric = is_many(rail.group.ports.len(), hosts)
            && !rail.is_one_cable()
            && working.iter().any(is_competitive_with);
        rail.is_usable && !rail.is_management && (rail.is_infiniband || is_ethernet_fabric)
    };
    let partial = partial.into_iter().filter(is_fabric_of_some);
    chosen.extend(partial.map(|rail| {
        (
            rail,
            "a fabric that connects only some of the hosts".to_owned(),
        )
    }));
    chosen
}

/// Among working networks, prefers real NICs, and takes all InfiniBand, the fastest, and the
/// fastest with RDMA.
fn best<'p, 'a>(
    cluster: &Cluster,
    mut rails: Vec<&'p GroupProfile<'a>>,
) -> Vec<(&'p GroupProfile<'a>, String)> {
    if let [only] = rails[..] {
        return vec![(
            only,
            "the only working network that connects the hosts".to_owned(),
        )];
    }
    let wants_rdma = cluster.settings().transport == Some(Transport::Rdma);
    let mut drop_worse = |is_better_than: &dyn Fn(&GroupProfile<'_>, &GroupProfile<'_>) -> bool| {
        let before = rails.clone();
        rails.retain(|rail| !before.iter().any(|other| is_better_than(other, rail)));
        rails.len() < before.len()
    };
    drop_worse(&|a, b| wants_rdma && a.has_rdma && !b.has_rdma);
    drop_worse(&|a, b| a.is_hardware && !b.is_hardware && (!a.is_management || a.speed >= b.speed));
    let dropped_management = drop_worse(&|a, b| {
        let is_better = a.is_infiniband || a.speed >= b.speed || (a.has_rdma && !b.has_rdma);
        b.is_management && !a.is_management && is_better
    });

    let is_fastest = |rail: &GroupProfile<'_>| rails.iter().all(|other| other.speed <= rail.speed);
    let is_fastest_rdma = |rail: &GroupProfile<'_>| {
        let mut with_rdma = rails.iter().filter(|other| other.has_rdma);
        rail.has_rdma && !rail.is_management && with_rdma.all(|other| other.speed <= rail.speed)
    };
    let reason = |rail: &GroupProfile<'_>| {
        let speed = rail
            .speed
            .map(|speed| format!(" ({speed})"))
            .unwrap_or_default();
        if is_fastest(rail) && dropped_management {
            Some(format!(
                "the fastest interfaces{speed}, other than the SSH network"
            ))
        } else if is_fastest(rail) {
            Some(format!("the fastest interfaces{speed}"))
        } else if rail.is_infiniband {
            Some(format!("InfiniBand{speed}"))
        } else if is_fastest_rdma(rail) {
            Some(format!("the fastest interfaces with RDMA{speed}"))
        } else {
            let mut faster = rails
                .iter()
                .filter(|other| is_fastest(other) || is_fastest_rdma(other));
            (!rail.is_management && faster.any(|other| rail.has_model_of(other)))
                .then(|| format!("the same NIC model as a faster rail, at a lower speed{speed}"))
        }
    };
    rails
        .iter()
        .filter_map(|&rail| Some((rail, reason(rail)?)))
        .collect()
}

/// Evidence that a network which is down, or has no addresses, is more than spare ports.
fn why_it_should_work(
    cluster: &Cluster,
    rail: &GroupProfile<'_>,
    all: &[GroupProfile<'_>],
) -> Option<&'static str> {
    let (group, is_down) = (rail.group, rail.group.is_down());
    if !is_down && rail.is_infiniband {
        // The network is unusable only because of `--transport tcp`.
        return None;
    }
    let is_in_baseline = |port: &Candidate<'_>| {
        let baseline = cluster.settings().baseline.as_ref();
        baseline.is_some_and(|baseline| baseline.ports(port.host).contains(&*port.facts.name))
    };
    let (working, others): (Vec<&GroupProfile<'_>>, Vec<_>) = (all.iter())
        .filter(|other| other.is_identical_to(rail) && !other.is_management)
        .partition(|other| other.is_usable);
    if is_down && group.has_addresses() {
        Some("the ports are down, but have IP addresses")
    } else if group.most(|port| port.facts.link.unmanaged) {
        Some("the ports have a physical link, but no subnet manager")
    } else if is_down && group.most(|port| port.facts.had_link) {
        Some("the ports are down, but have had a link since boot")
    } else if group.most(is_in_baseline) {
        Some("listed in the baseline")
    } else if !is_down && rail.has_rdma && !working.is_empty() {
        Some("the ports are cabled, and other NICs of this model are in use")
    } else {
        (working.len() > 1 && others.len() == 1)
            .then_some("the ports are down, but all other NICs of this model have a link")
    }
}

/// Weaker evidence is enough when only the management network works.
fn why_it_is_the_only_fabric(
    rail: &GroupProfile<'_>,
    all: &[GroupProfile<'_>],
    working: &[&GroupProfile<'_>],
) -> Option<&'static str> {
    if !rail.is_hardware || rail.is_management || working.iter().any(|other| !other.is_management) {
        return None;
    }
    if !rail.group.is_down() {
        let is_slower =
            |other: &&GroupProfile<'_>| other.speed.is_some() && other.speed < rail.speed;
        let is_fastest = !working.is_empty() && working.iter().all(is_slower);
        return (is_fastest && !rail.is_infiniband).then_some("the fastest interfaces");
    }
    let identical = all.iter().filter(|other| other.is_identical_to(rail));
    if !rail.has_rdma {
        None
    } else if rail.is_infiniband && rail.group.many(|port| port.facts.link.up) {
        Some("up on some hosts, and there is no other fabric")
    } else {
        (rail.is_infiniband && identical.count() > MOST_SPARE_NICS)
            .then_some("the hosts have several InfiniBand NICs of this model, and no other fabric")
    }
}

impl<'a> GroupProfile<'a> {
    fn new(cluster: &'a Cluster, group: &'a PortGroup<'a>, hosts: usize) -> Self {
        let is_infiniband = group.most(Candidate::is_infiniband);
        let needs_no_address =
            is_infiniband && cluster.settings().transport != Some(Transport::Tcp);
        let model = |port: &Candidate<'a>| {
            Some((
                port.nic.nic_model.as_deref()?,
                port.nic.kind == PortKind::Infiniband,
            ))
        };
        let position = |port| position(cluster, port);
        Self {
            group,
            is_usable: !group.is_down() && (needs_no_address || group.has_addresses()),
            has_most_hosts: 2 * group.ports.len() > hosts,
            is_management: !is_infiniband
                && group.most(|port| cluster[port.host].is_login_port(port.facts)),
            is_hardware: group.most(Candidate::is_hardware),
            is_infiniband,
            has_rdma: group.most(Candidate::has_rdma),
            speed: group.speed(),
            model: most_common(group.ports.iter().filter_map(model)),
            position: most_common(group.ports.iter().filter_map(position)),
        }
    }

    fn has_model_of(&self, other: &GroupProfile<'_>) -> bool {
        self.model.is_some() && self.model == other.model
    }

    /// A NIC's second port is not identical to any first one.
    fn is_identical_to(&self, other: &GroupProfile<'_>) -> bool {
        self.has_model_of(other) && self.position == other.position
    }

    /// The subnet has room for only two hosts.
    fn is_one_cable(&self) -> bool {
        (self.group.subnet).is_some_and(|net| net.max_prefix_len() - net.prefix_len() <= 2)
    }
}

fn position<'a>(cluster: &Cluster, port: &Candidate<'a>) -> Option<PortPosition<'a>> {
    let (device, function) = port.nic.pci.as_deref()?.rsplit_once('.')?;
    let own = cluster[port.host]
        .port_facts()
        .filter(|port| port.parent.is_none());
    let addresses = own.filter_map(|port| port.pci.as_deref());
    let ports = addresses.filter(|pci| pci.starts_with(device)).count();
    Some((
        function,
        port.nic.rdma.as_ref().map(|rdma| rdma.port),
        ports,
    ))
}
