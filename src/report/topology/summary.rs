//! The switches by tier. Those that are cabled alike share a line.

use std::cmp::Reverse;

use itertools::Itertools;

use super::FEW_HOSTS;
use crate::hostlist;
use crate::model::Cluster;
use crate::model::cabling::{AnyCable, Cabling, CablingSource, SwitchIndex};
use crate::text::{counted, listed};
use crate::topology::wiring::Graph;

/// A longer list of switches is cut short.
const MAX_NAMES_LENGTH: usize = 400;

pub struct Tier {
    /// `Tier 1: 31 leaves`
    pub title: String,
    /// Each line's switches, and their cables.
    pub lines: Vec<(String, String)>,
}

/// `40 switches, with 532 cables between them and 542 to hosts`
pub fn totals(cabling: &Cabling) -> String {
    let switches = switches(cabling.switches.len(), ["switch", "switches"]);
    let cables = counted(cabling.cables.len(), noun(cabling));
    format!(
        "{switches}, with {cables} between them and {} to hosts",
        cabling.host_cables.len()
    )
}

/// `ibnetdiscover and traces (a sample of the cables)`
pub fn sources(cabling: &Cabling) -> String {
    listed(
        cabling
            .sources()
            .unique()
            .sorted()
            .map(|source| match source {
                CablingSource::Traces => format!("{source} (a sample of the cables)"),
                _ => source.to_string(),
            }),
    )
}

/// The highest first.
pub fn tiers(cluster: &Cluster) -> Vec<Tier> {
    let cabling = cluster.cabling();
    let graph = Graph::new(cabling);
    let by_tier = cabling
        .switch_indices()
        .into_group_map_by(|&it| cabling[it].tier);
    let tier = |(tier, members): (Option<u8>, Vec<SwitchIndex>)| {
        let alike = members
            .iter()
            .map(|&it| (cables(cluster, &graph, it), &*cabling[it].name));
        let lines = alike
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(_, names)| {
                (
                    Reverse(names.len()),
                    names.iter().map(|name| (name.len(), *name)).min(),
                )
            });
        Tier {
            title: title(tier, members.len()),
            lines: lines
                .map(|(cables, names)| (folded(names), cables))
                .collect(),
        }
    };
    let by_tier = by_tier
        .into_iter()
        .sorted_by_key(|(tier, _)| Reverse(*tier));
    by_tier.map(tier).collect()
}

fn title(tier: Option<u8>, count: usize) -> String {
    let nouns = match tier {
        Some(1) => ["leaf", "leaves"],
        Some(2) => ["spine", "spines"],
        Some(3) => ["core", "cores"],
        _ => ["switch", "switches"],
    };
    let name = tier.map_or("With no way to a host".to_owned(), |tier| {
        format!("Tier {tier}")
    });
    format!("{name}: {}", switches(count, nouns))
}

fn switches(count: usize, [one, several]: [&str; 2]) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

/// One link of Slurm's may stand for many cables.
fn noun(cabling: &Cabling) -> &'static str {
    match cabling
        .cables
        .iter()
        .any(|it| it.source == CablingSource::Slurm)
    {
        true => "link",
        false => "cable",
    }
}

fn folded(names: Vec<&str>) -> String {
    let all = hostlist::fold(names.iter().copied());
    if all.len() <= MAX_NAMES_LENGTH {
        all
    } else {
        listed(names.into_iter().sorted())
    }
}

/// `18 up (4xNDR), 17 to hosts (4xNDR)`
fn cables(cluster: &Cluster, graph: &Graph<'_>, switch: SwitchIndex) -> String {
    let up = Vec::from_iter(graph.uplinks(switch).map(AnyCable::Switch));
    let down = Vec::from_iter(graph.downlinks(switch).map(AnyCable::Switch));
    let across = graph
        .cables(switch)
        .filter(|it| graph.cabling[it.lower()].tier == graph.cabling[it.upper()].tier);
    let host_cables = graph.host_cables(switch);
    let hosts = graph.hosts_on(switch);
    let are_named =
        cluster.hosts().len() <= FEW_HOSTS && host_cables.iter().all(|it| it.host_id.is_some());
    let to_hosts = format!(
        "to {}",
        if are_named {
            cluster.names(&hosts)
        } else {
            "hosts".into()
        }
    );
    let parts = [
        ("up", up),
        ("across", across.map(AnyCable::Switch).collect()),
        ("down", down),
        (
            &to_hosts,
            host_cables.iter().map(|it| AnyCable::Host(it)).collect(),
        ),
    ];
    let parts = parts.iter().filter(|(_, cables)| !cables.is_empty());
    let text = parts
        .map(|(way, cables)| format!("{} {way}{}", cables.len(), rates(cables)))
        .join(", ");
    if text.is_empty() {
        "no cable".into()
    } else {
        text
    }
}

/// ` (4xNDR)`, or ` (4xNDR and 1xNDR)`
fn rates(cables: &[AnyCable<'_>]) -> String {
    let rates = cables.iter().filter_map(|cable| cable.rate()).unique();
    let rates = listed(rates.sorted_by_key(|&rate| Reverse((rate.line_rate(), rate))));
    if rates.is_empty() {
        rates
    } else {
        format!(" ({rates})")
    }
}
