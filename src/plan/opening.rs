//! The first sweep: every latency, and then every bandwidth.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::job::{Job, Purpose};
use super::tournament::Tournament;
use crate::model::settings::Probes;
use crate::model::{Cluster, Layout, Metric, Pair, RailId, Wiring};

/// What the settings allow to be probed.
pub fn metrics(probes: Probes) -> &'static [Metric] {
    match probes {
        Probes::All => &[Metric::Latency, Metric::Bandwidth],
        Probes::LatencyOnly => &[Metric::Latency],
        Probes::Passive => &[],
    }
}

pub fn rounds(cluster: &Cluster, tournament: &Tournament) -> usize {
    if cluster.settings.all_pairs {
        tournament.all_rounds()
    } else {
        tournament.opening_rounds()
    }
}

pub fn jobs(
    cluster: &Cluster,
    tournament: &Tournament,
    rails: impl Iterator<Item = RailId> + Clone,
) -> Vec<Job> {
    let met: Vec<Pair> = (0..rounds(cluster, tournament))
        .flat_map(|round| cluster.host_ids().map(move |host| (host, round)))
        .filter_map(|(host, round)| Some(Pair::new(host, tournament.partner(host, round)?)))
        .collect();
    let mut jobs = Vec::new();
    for &metric in metrics(cluster.settings.probes) {
        for rail in rails.clone() {
            let job = |pair| Job {
                rail,
                pair,
                metric,
                purpose: Purpose::Opening,
            };
            let layout = &cluster[rail].layout;
            match layout.wiring {
                Wiring::Switched => jobs.extend(met.iter().copied().map(job)),
                // A sample of the pairs would miss most cables.
                Wiring::Direct => {
                    let pairs = cabled(cluster, layout)
                        .into_iter()
                        .chain(met.iter().copied());
                    jobs.extend(pairs.unique().map(job));
                }
            }
        }
    }
    jobs
}

fn cabled(cluster: &Cluster, layout: &Layout) -> Vec<Pair> {
    let mut first_ends = BTreeMap::new();
    let mut pairs = Vec::new();
    for host in cluster.host_ids() {
        for attachment in layout.attachments(host) {
            if let Some(other) = first_ends.insert(attachment.subnet, host) {
                pairs.extend([Pair::new(other, host), Pair::new(host, other)]);
            }
        }
    }
    pairs
}
