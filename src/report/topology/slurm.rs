//! A topology.conf. Slurm wants a tree, so switches that serve the same hosts are written as one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use itertools::Itertools;

use crate::hostlist;
use crate::model::cabling::SwitchIndex;
use crate::model::{Cluster, HostId};
use crate::text::printable;
use crate::topology::wiring::Graph;

/// Gives out names that Slurm reads as they are, each once.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn take(&mut self, wanted: &str) -> String {
        let mut name = plain(wanted);
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

fn plain(name: &str) -> String {
    name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c),
        "_",
    )
}

pub fn write(cluster: &Cluster, out: &mut dyn Write) -> io::Result<()> {
    let cabling = cluster.cabling();
    let graph = Graph::new(cabling);
    let (by_leaf, unplaced) = hosts_by_leaf(cluster, &graph);
    writeln!(
        out,
        "# For TopologyPlugin=topology/tree. Written by fabtop."
    )?;
    if !unplaced.is_empty() {
        writeln!(
            out,
            "# The leaf of these hosts is not known: {}",
            printable(&cluster.names(&unplaced))
        )?;
    }

    let mut names = Names::default();
    // The tops of the trees so far, each with one of its switches.
    let mut tops = Vec::new();
    for (leaf, hosts) in by_leaf.into_iter().sorted_by_key(|(_, hosts)| hosts[0]) {
        let name = names.take(&cabling[leaf].name);
        let hosts = Vec::from_iter(hosts.iter().map(|&host| plain(cluster.name(host))));
        writeln!(
            out,
            "SwitchName={name} Nodes={}",
            hostlist::fold(hosts.iter().map(String::as_str))
        )?;
        tops.push((leaf, name));
    }
    let highest = cabling
        .switches
        .iter()
        .filter_map(|switch| switch.tier)
        .max();
    for tier in 2..=highest.unwrap_or(0) {
        let groups = graph.groups(..=tier);
        let of_tier = cabling
            .switch_indices()
            .filter(|&it| cabling[it].tier == Some(tier));
        let parents = of_tier
            .map(|it| (groups[it.index()], &cabling[it].name))
            .into_grouping_map()
            .min();
        let by_group = tops
            .drain(..)
            .into_group_map_by(|(switch, _)| groups[switch.index()]);
        for (group, children) in by_group.into_iter().sorted() {
            let Some(parent) = parents.get(&group) else {
                tops.extend(children);
                continue;
            };
            tops.push((group, write_parent(&mut names, parent, &children, out)?));
        }
    }
    if tops.len() > 1 {
        writeln!(
            out,
            "# No source shows what joins these. Without this line, no job may span them."
        )?;
        write_parent(&mut names, "root", &tops, out)?;
    }
    Ok(())
}

fn write_parent(
    names: &mut Names,
    wanted: &str,
    children: &[(SwitchIndex, String)],
    out: &mut dyn Write,
) -> io::Result<String> {
    let name = names.take(wanted);
    let children = children.iter().map(|(_, name)| name).join(",");
    writeln!(out, "SwitchName={name} Switches={children}")?;
    Ok(name)
}

/// Also gives the hosts with no leaf. A host with several takes the fullest leaf of the largest network,
/// as its neighbours do.
fn hosts_by_leaf(
    cluster: &Cluster,
    graph: &Graph<'_>,
) -> (BTreeMap<SwitchIndex, Vec<HostId>>, Vec<HostId>) {
    let (cabling, networks) = (graph.cabling, graph.groups(..));
    let sizes = cabling
        .host_cables
        .iter()
        .counts_by(|it| networks[it.to.switch.index()]);
    let rank = |&leaf: &SwitchIndex| {
        let network = networks[leaf.index()];
        (
            sizes[&network],
            Reverse(network),
            graph.host_cables(leaf).len(),
            Reverse(leaf),
        )
    };
    let (mut by_leaf, mut unplaced) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for host in cluster.host_ids().filter(|&host| !cluster[host].is_alias()) {
        match cabling
            .cables_of(host)
            .iter()
            .map(|it| it.to.switch)
            .max_by_key(rank)
        {
            Some(leaf) => by_leaf.entry(leaf).or_default().push(host),
            None => unplaced.push(host),
        }
    }
    (by_leaf, unplaced)
}
