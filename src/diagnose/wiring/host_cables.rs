//! Hosts that are cabled unlike their peers, or unlike their racks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::fault::{WiringFault, finding};
use super::plan::Plan;
use super::{Fabric, Review, series};
use crate::model::cabling::{CablingSource, HostCable, SwitchIndex};
use crate::model::{CulpritPort, Finding, Kind, Sentence, sentence};
use crate::text::{counted, listed};

/// The leaf of each of a host's ports.
type Pattern<'a> = BTreeMap<&'a str, SwitchIndex>;
/// One host's cables.
type Cables<'a> = Vec<&'a HostCable>;

struct Misplaced<'a> {
    cable: &'a HostCable,
    proper: SwitchIndex,
    evidence: String,
}

pub fn review(fabric: &Fabric<'_>, plan: &Plan<'_>, review: &mut Review) {
    let cables = fabric.graph.cabling.host_cables.iter();
    let exact = cables.filter(|it| it.source.is_exact() && it.port_name().is_some());
    let named = exact.filter_map(|cable| Some((cable.host.as_deref()?, cable)));
    let by_host = named.clone().into_group_map().into_iter();
    let by_series = by_host
        .map(|(host, cables)| (series(host), cables))
        .into_group_map();
    let is_unplanned = |cable: &HostCable| !cable.host.as_ref().is_some_and(|host| plan.has(host));

    let mut misplaced = Vec::new();
    for (_, hosts) in by_series.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
        let patterns = Patterns::of(hosts);
        misplaced.extend(patterns.misplaced(fabric));
        review.faults.extend(patterns.lacking(fabric, is_unplanned));
    }
    misplaced.extend(in_other_racks(fabric, named.map(|(_, cable)| cable)));
    let misplaced = misplaced.into_iter().filter(|it| is_unplanned(it.cable));
    let misplaced = misplaced.unique_by(|it| (&it.cable.host, it.cable.port_name()));
    let by_host = misplaced.into_group_map_by(|it| &it.cable.host);
    let by_host = by_host.into_iter().sorted_by_key(|(host, _)| *host);
    review
        .faults
        .extend(by_host.map(|(_, ports)| miscabled(fabric, &ports)));
}

fn pattern<'a>(cables: &Cables<'a>) -> Pattern<'a> {
    let leaves = cables
        .iter()
        .filter_map(|it| Some((it.port_name()?, it.to.switch)));
    leaves.collect()
}

/// The hosts of one series, by how they are cabled.
struct Patterns<'a> {
    all: Vec<(Pattern<'a>, Vec<Cables<'a>>)>,
    /// Places in `all`.
    by_leaf: HashMap<SwitchIndex, Vec<usize>>,
}

impl<'a> Patterns<'a> {
    fn of(hosts: Vec<Cables<'a>>) -> Self {
        let hosts = hosts
            .into_iter()
            .sorted_by_key(|cables| (cables[0].host_id, &cables[0].host));
        let all = hosts.into_group_map_by(pattern).into_iter();
        let all = Vec::from_iter(all.sorted_by(|a, b| a.0.cmp(&b.0)));
        let leaves = (all.iter().enumerate()).flat_map(|(place, (pattern, _))| {
            pattern.values().unique().map(move |&leaf| (leaf, place))
        });
        let by_leaf = leaves.into_group_map();
        Self { all, by_leaf }
    }

    /// The patterns that share a leaf with this one, each with how many hosts have it.
    fn around(&self, own: &Pattern<'a>) -> impl Iterator<Item = (&Pattern<'a>, usize)> {
        let places = own.values().flat_map(|leaf| &self.by_leaf[leaf]).unique();
        places.map(|&place| (&self.all[place].0, self.all[place].1.len()))
    }

    /// Of the hosts on the leaf, most have another port there and not this one.
    fn is_for_another_rail(&self, leaf: SwitchIndex, port: &str) -> bool {
        let on_leaf = self.by_leaf[&leaf].iter().map(|&place| &self.all[place]);
        let with_port = on_leaf.filter(|(pattern, _)| pattern.contains_key(port));
        let hosts = |is_there: bool| -> usize {
            let alike = with_port
                .clone()
                .filter(|(it, _)| (it[port] == leaf) == is_there);
            alike.map(|(_, hosts)| hosts.len()).sum()
        };
        hosts(false) >= 2 * hosts(true)
    }

    /// A port on another rail's leaf, or the odd port of a host that is otherwise like its neighbours.
    fn misplaced(&self, fabric: &Fabric<'_>) -> Vec<Misplaced<'a>> {
        let mut misplaced = Vec::new();
        for (own, hosts) in &self.all {
            let shared = |other: &Pattern<'_>| {
                own.values()
                    .filter(|&it| other.values().contains(it))
                    .count()
            };
            let models = self.around(own).filter(|(other, count)| {
                let has_ports = own.keys().all(|port| other.contains_key(port));
                has_ports && *count >= 2 * hosts.len() && 2 * shared(other) >= own.len()
            });
            let Some((model, count)) = models.max_by_key(|&(other, count)| (shared(other), count))
            else {
                continue;
            };
            let odd = own.iter().filter(|&(port, leaf)| model[port] != *leaf);
            let is_lone_slip = hosts.len() == 1 && 2 * odd.clone().count() < own.len();
            for (port, _) in
                odd.filter(|&(port, &leaf)| is_lone_slip || self.is_for_another_rail(leaf, port))
            {
                let (proper, peers) = (model[port], counted(count, "host"));
                let evidence = format!(
                    "{peers} on the same leaves have {port} on {}",
                    fabric.name(proper)
                );
                let cables = hosts
                    .iter()
                    .flatten()
                    .filter(|it| it.port_name() == Some(port));
                misplaced.extend(cables.map(|cable| Misplaced {
                    cable,
                    proper,
                    evidence: evidence.clone(),
                }));
            }
        }
        misplaced
    }

    /// Hosts with fewer NICs on the subnet than most of their series. One that has an agent
    /// tells of its NICs itself.
    fn lacking(
        &self,
        fabric: &Fabric<'_>,
        is_unplanned: impl Fn(&HostCable) -> bool,
    ) -> Vec<WiringFault> {
        let by_ports = self
            .all
            .iter()
            .into_grouping_map_by(|(it, _)| Vec::from_iter(it.keys().copied()));
        let by_ports = by_ports.fold(0, |sum, _, (_, hosts)| sum + hosts.len());
        let Some((usual, &count)) = by_ports.iter().max_by_key(|&(ports, count)| (count, ports))
        else {
            return Vec::new();
        };
        let is_short = |own: &Pattern<'a>| {
            let ports = Vec::from_iter(own.keys().copied());
            let is_part = ports.iter().all(|port| usual.contains(port));
            is_part
                && own.len() < usual.len()
                && 2 * own.len() >= usual.len()
                && 2 * by_ports[&ports] <= count
        };
        // A NIC that names no host may be the one that seems to be missing.
        let graph = &fabric.graph;
        let nameless = |leaf| {
            graph
                .host_cables(leaf)
                .iter()
                .filter(|it| it.host.is_none())
                .count()
        };
        let has_nameless_leaf = || {
            let mut leaves = graph.cabling.switch_indices();
            leaves.any(|leaf| nameless(leaf) > 1 && nameless(leaf) == graph.host_cables(leaf).len())
        };
        let may_have = |own: &Pattern<'a>, port: &str| {
            let leaves = Vec::from_iter(self.around(own).filter_map(|(other, _)| other.get(port)));
            leaves.iter().any(|&&leaf| nameless(leaf) > 0)
                || (leaves.is_empty() && has_nameless_leaf())
        };
        let has_agent = |it: &HostCable| {
            it.host_id
                .is_some_and(|host| fabric.cluster[host].facts.is_some())
        };
        let is_judged = |it: &&HostCable| {
            it.source == CablingSource::Ibnetdiscover && !has_agent(it) && is_unplanned(it)
        };
        let short = self.all.iter().filter(|(own, _)| is_short(own));
        let faults = short.filter_map(|(own, hosts)| {
            let absent = usual.iter().copied().filter(|port| !own.contains_key(port));
            let absent = Vec::from_iter(absent.filter(|port| !may_have(own, port)));
            let hosts = Vec::from_iter(hosts.iter().map(|cables| cables[0]).filter(is_judged));
            (!absent.is_empty()).then(|| lacking(fabric, &hosts, &absent, count))?
        });
        faults.collect()
    }
}

/// `cables` has one of each host's. Only the run's hosts are named.
fn lacking(
    fabric: &Fabric<'_>,
    cables: &[&HostCable],
    ports: &[&str],
    peers: usize,
) -> Option<WiringFault> {
    let hosts = Vec::from_iter(cables.iter().filter_map(|cable| cable.host_id));
    let summary = sentence![
        fabric.cluster.hosts_named(&hosts),
        format!(
            ": no link on {}, which {} of the same series have",
            listed(ports),
            counted(peers, "host")
        )
    ];
    let absent =
        itertools::iproduct!(&hosts, ports).map(|(&host, port)| CulpritPort::named(host, port));
    let advice = "check the NIC and its cable; if several hosts lack it, check that their leaf is on and has uplinks";
    let finding = Finding {
        ports: absent.collect(),
        ..Finding::new(Kind::LinkMissing, hosts.clone(), summary, advice)
    };
    (!hosts.is_empty()).then_some(WiringFault {
        finding,
        uplinks_of: Vec::new(),
    })
}

/// Cables to a leaf that serves mainly another rack, while their own rack has a leaf.
fn in_other_racks<'a>(
    fabric: &Fabric<'a>,
    cables: impl Iterator<Item = &'a HostCable>,
) -> Vec<Misplaced<'a>> {
    let cluster = fabric.cluster;
    let racked = cables.filter_map(|cable| {
        let host = cable.host_id?;
        let rail = (cable.interface.as_ref()).and_then(|port| cluster.rail_of(host, port));
        let role = rail.ok_or(cable.port_name());
        Some((role, (cluster[host].spec.rack.as_deref()?, cable)))
    });
    let mut misplaced = Vec::new();
    for (_, cables) in racked
        .into_group_map()
        .into_iter()
        .sorted_by_key(|(role, _)| *role)
    {
        let counts = cables
            .iter()
            .counts_by(|&(rack, cable)| (rack, cable.to.switch));
        let loads = cables.iter().counts_by(|(_, cable)| cable.to.switch);
        let by_rack = counts
            .iter()
            .map(|(&(rack, leaf), &count)| (rack, (count, Reverse(loads[&leaf]), leaf)));
        let homes = by_rack.into_grouping_map().max();
        let by_home = homes
            .iter()
            .map(|(&rack, &(count, _, leaf))| (leaf, (count, rack)));
        let owners = by_home.into_grouping_map().max();
        for (rack, cable) in cables {
            let (leaf, (_, _, proper)) = (cable.to.switch, homes[rack]);
            if let Some(&(count, owner)) = owners.get(&leaf)
                && leaf != proper
                && count >= 2 * counts[&(rack, leaf)]
            {
                let [leaf_name, proper_name] = [leaf, proper].map(|it| fabric.name(it));
                let evidence = format!(
                    "it is in rack {rack}, whose leaf is {proper_name}; {leaf_name} serves rack {owner}"
                );
                misplaced.push(Misplaced {
                    cable,
                    proper,
                    evidence,
                });
            }
        }
    }
    misplaced
}

/// The ports are one host's.
fn miscabled(fabric: &Fabric<'_>, ports: &[Misplaced<'_>]) -> WiringFault {
    let cables = Vec::from_iter(ports.iter().map(|port| port.cable));
    let names = listed(cables.iter().filter_map(|cable| cable.port_name()));
    let leaf = |switch| Sentence::switch(fabric.name(switch));
    let (what, advice) = match ports {
        [a, b] if (a.proper, b.proper) == (b.cable.to.switch, a.cable.to.switch) => (
            " on each other's leaves".into(),
            "swap the two cables at the host",
        ),
        [only] => (
            sentence![
                " on ",
                leaf(only.cable.to.switch),
                ", and not on ",
                leaf(only.proper)
            ],
            "move the cable; if it is meant to be there, correct the host's rack or give a --plan",
        ),
        _ => (
            " on the wrong leaves".into(),
            "move the cables; if they are meant to be there, correct the host's rack or give a --plan",
        ),
    };
    let summary = sentence![fabric.host_named(cables[0]), format!(" has {names}"), what];
    let fault = fabric.host_cable_fault(&cables, finding(Kind::Miscabled, summary, advice));
    fault.with_evidence(ports.iter().map(|port| port.evidence.clone()))
}
