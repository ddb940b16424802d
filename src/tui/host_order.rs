//! Which hosts are shown, and in what order.

use std::cmp::Reverse;
use std::collections::HashSet;

use strum::{Display, VariantArray};
use wildmatch::WildMatch;

use super::axis::Axis;
use super::context::culprits;
use super::state::State;
use crate::inventory;
use crate::model::grade::{Grade, Grader};
use crate::model::{Cluster, HostGroup, HostId, HostSpec};
use crate::units::Moment;

/// How many cells it takes to rank the hosts, at most.
const RANKING_CELLS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
pub enum Sort {
    #[strum(to_string = "by leaf or rack")]
    Group,
    #[strum(to_string = "worst first")]
    Worst,
    #[strum(to_string = "by power")]
    Power,
    #[strum(to_string = "as listed")]
    Listed,
}

/// Arranges the hosts anew if their leaves have changed, as when traces find them.
pub fn follow_groups(state: &mut State, cluster: &Cluster, now: Moment) {
    let groups = cluster.host_groups(state.one_rail());
    if groups != state.groups {
        let zoom = state.zoom;
        state.groups = groups;
        arrange(state, cluster, now);
        state.zoom = zoom;
    }
}

/// Applies the filter and the sort. The order then holds, so that rows don't move while read.
pub fn arrange(state: &mut State, cluster: &Cluster, now: Moment) {
    let mut all: Vec<_> = cluster.host_ids().collect();
    match state.sort {
        Sort::Listed | Sort::Group => {}
        Sort::Power => all.sort_by_key(|&host| {
            Reverse(
                cluster[host]
                    .power
                    .watts()
                    .map(|watts| (watts.0 * 10.0) as u64),
            )
        }),
        Sort::Worst => {
            let (culprits, severities) = (culprits(cluster), mean_severities(state, cluster, now));
            all.sort_by_key(|host| {
                let severity = (severities[host.index()] * 1e3) as i64;
                Reverse((culprits[host.index()].map(Reverse), severity))
            });
        }
    }
    let filter = Filter::new(&state.filter);
    let mut admitted = vec![false; all.len()];
    for HostGroup { name, hosts } in &state.groups {
        for &host in hosts {
            admitted[host.index()] = filter.admits(&cluster[host].spec, name.as_deref());
        }
    }
    let axis = |is_shown: &dyn Fn(&HostId) -> bool| {
        let shown = |hosts: &[HostId]| hosts.iter().copied().filter(is_shown).collect();
        let group = |group: &HostGroup| HostGroup {
            name: group.name.clone(),
            hosts: shown(&group.hosts),
        };
        match state.sort {
            Sort::Group => Axis::grouped(state.groups.iter().map(group).collect(), all.len()),
            _ => Axis::new(shown(&all), all.len()),
        }
    };
    let senders = axis(&|host| admitted[host.index()]);
    // One host has no pairs by itself, so it keeps all its partners.
    let receivers = match senders.hosts() {
        [_] => axis(&|_| true),
        _ => senders.clone(),
    };

    let cursor = state.cursor();
    (state.rows, state.columns) = (senders, receivers);
    state.columns.step_hosts(1);
    if let Some(pair) = cursor {
        state.go_to(pair);
    }
    state.zoom = 0;
    state.arrangement += 1;
}

/// By host, over a sample of the pairs that it is part of.
fn mean_severities(state: &State, cluster: &Cluster, now: Moment) -> Vec<f32> {
    let grader = Grader::new(cluster, now, state.measure, state.rail);
    let rows = cluster.hosts().len() * cluster.rails().len();
    let per_row = (RANKING_CELLS / rows.max(1)).max(2);
    let mut sums = vec![(0.0, 0.0_f32); cluster.hosts().len()];
    for from in cluster.host_ids() {
        grader.visit_row(cluster, from, per_row, |cell| {
            if let Grade::Figure(severity) = cell.grade {
                for host in cell.pair.hosts() {
                    let (sum, count) = &mut sums[host.index()];
                    *sum += severity.0;
                    *count += 1.0;
                }
            }
        });
    }
    sums.iter()
        .map(|(sum, count)| sum / count.max(1.0))
        .collect()
}

enum Filter {
    /// The hosts of an expression, such as `n[01-04]`.
    Names(HashSet<String>),
    /// Words, of which a host must match one: a part of its name, a glob, its rack or its leaf.
    Words(Vec<(WildMatch, String)>),
}

impl Filter {
    fn new(text: &str) -> Self {
        if let Some(Ok(hosts)) = text.contains('[').then(|| inventory::expand(text)) {
            return Self::Names(hosts.iter().map(|host| host.spec().name.clone()).collect());
        }
        let word = |word: &str| {
            let glob = if word.contains(['*', '?']) {
                word
            } else {
                &format!("*{word}*")
            };
            let rack = word.trim_start_matches('@').to_owned();
            (WildMatch::new_case_insensitive(glob), rack)
        };
        // A range that is still being typed filters by what comes before it.
        let words = text
            .split('[')
            .take(1)
            .flat_map(|text| text.split([',', ' ']));
        Self::Words(words.filter(|word| !word.is_empty()).map(word).collect())
    }

    fn admits(&self, host: &HostSpec, group: Option<&str>) -> bool {
        let matches = |(glob, rack): &(WildMatch, String)| {
            glob.matches(&host.name) || [host.rack.as_deref(), group].contains(&Some(rack))
        };
        match self {
            Self::Names(names) => names.contains(&host.name),
            Self::Words(words) => words.is_empty() || words.iter().any(matches),
        }
    }
}
