//! A finding before it gets a history, and before hosts with the same fault are folded into one.

use itertools::Itertools;

use crate::model::summary::yearly_waste;
use crate::model::{
    Cluster, Culprit, Direction, Finding, HostId, Kind, RailId, Sentence, sentence,
};
use crate::units::{BitsPerSec, Share};

/// Lines of evidence that hosts which share a finding may add up to.
const MOST_EVIDENCE: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub struct DraftFinding {
    pub finding: Finding,
    /// The finding concerns one host, and its summary names none, so hosts with the same summary share one
    /// line.
    pub is_shared: bool,
    /// Hosts that no retest could rule out. A finding on them may replace this one.
    pub other_suspects: Vec<HostId>,
    /// If the finding clears, it was revised and not repaired, so it leaves no history.
    pub is_provisional: bool,
    /// For a slow host: what follows its name in the summary. Slow on each rail, it gets one line.
    pub shortfall: Option<String>,
    /// For a host that wastes power. Hosts with the same cause get one line.
    pub waste: Option<SharedWaste>,
}

/// Why hosts waste power, in words that fit each host with that cause.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SharedWaste {
    pub cause: Sentence,
    pub remedy: String,
}

impl DraftFinding {
    pub fn own(finding: Finding) -> Self {
        Self {
            // What has been tested after all was never a fault.
            is_provisional: finding.kind == Kind::Untested,
            finding,
            is_shared: false,
            other_suspects: Vec::new(),
            shortfall: None,
            waste: None,
        }
    }

    pub fn shared(finding: Finding) -> Self {
        Self {
            is_shared: true,
            ..Self::own(finding)
        }
    }
}

/// ` sends at 48 Mb/s{how}, 75% below the expected 191 Mb/s`, from the low rates by side.
pub fn below_expected(
    rates: [Option<BitsPerSec>; 2],
    how: &str,
    expected: BitsPerSec,
) -> Option<String> {
    let share = Share(1.0 - rates.iter().flatten().min()?.0 as f64 / expected.0 as f64);
    let verbs = ["sends", "receives"].into_iter().zip(rates);
    let mut parts = verbs.filter_map(|(verb, rate)| Some(format!("{verb} at {}", rate?)));
    Some(format!(
        " {}{how}, {share} below the expected {expected}",
        parts.join(" and ")
    ))
}

/// The findings to show. Shared drafts with the same words, and the same `class`, become one, and
/// come with the tag of the first. So do those of a host that is slow on each rail, and those of
/// hosts that waste power for one reason.
pub fn fold<'a, T, C: std::hash::Hash + Eq>(
    cluster: &Cluster,
    drafts: impl IntoIterator<Item = (&'a DraftFinding, T)>,
    class: impl Fn(&T) -> C,
) -> Vec<(Finding, T)> {
    let mut folded = Vec::<(Finding, T)>::new();
    let mut lines = std::collections::HashMap::new();
    let drafts = drafts.into_iter().collect_vec();
    let slow = drafts.iter().filter(|(draft, _)| draft.shortfall.is_some());
    let by_host = slow
        .map(|(draft, tag)| {
            (
                (draft.finding.hosts[0], draft.finding.kind, class(tag)),
                *draft,
            )
        })
        .into_group_map();
    let waste_key = |draft: &'a DraftFinding, tag: &T| {
        Some((draft.waste.as_ref()?, draft.finding.kind, class(tag)))
    };
    let wasteful = drafts.iter();
    let mut by_waste = wasteful
        .filter_map(|(draft, tag)| Some((waste_key(draft, tag)?, &draft.finding)))
        .into_group_map();
    for (draft, tag) in drafts {
        if let Some(key) = waste_key(draft, &tag) {
            let merged = by_waste
                .remove(&key)
                .map(|alike| merge_waste(cluster, key.0, &alike));
            folded.extend(merged.map(|finding| (finding, tag)));
            continue;
        }
        let own = (draft.shortfall.as_ref())
            .map(|_| &by_host[&(draft.finding.hosts[0], draft.finding.kind, class(&tag))]);
        if let Some((own, finding)) =
            own.and_then(|own| Some((own, slow_on_each_rail(cluster, own)?)))
        {
            if std::ptr::eq(own[0], draft) {
                folded.push((finding, tag));
            }
            continue;
        }
        let finding = &draft.finding;
        let words = (finding.kind, finding.rail, &finding.summary, class(&tag));
        let place = if draft.is_shared {
            *lines.entry(words).or_insert(folded.len())
        } else {
            folded.len()
        };
        match folded.get_mut(place) {
            None => folded.push((finding.clone(), tag)),
            Some((line, _)) => {
                line.hosts.extend(&finding.hosts);
                line.ports.extend_from_slice(&finding.ports);
                let evidence = line.evidence.iter().chain(&finding.evidence).unique();
                line.evidence = evidence.take(MOST_EVIDENCE).cloned().collect();
            }
        }
    }
    for place in lines.into_values() {
        let (line, _) = &mut folded[place];
        line.hosts.sort_unstable();
        // A bad --ports or a renamed NIC on most hosts is no reason to drain them.
        let is_on_most = line.hosts.len() > 1 && line.hosts.len() * 2 > cluster.machines();
        if is_on_most
            && line.rail.is_none()
            && matches!(line.kind, Kind::Blocked | Kind::LinkMissing)
        {
            line.culprit = Culprit::Rail;
        }
        let summary = std::mem::take(&mut line.summary);
        line.summary = sentence![cluster.hosts_named(&line.hosts), ": ", summary];
    }
    folded
}

/// The one finding for `alike`, each of which is about one host.
fn merge_waste(cluster: &Cluster, waste: &SharedWaste, alike: &[&Finding]) -> Finding {
    if let [only] = alike {
        return (*only).clone();
    }
    let (kind, cause) = (alike[0].kind, waste.cause.clone());
    let hosts = alike.iter().map(|finding| finding.hosts[0]).collect_vec();
    let each = alike
        .iter()
        .map(|finding| finding.excess_watts)
        .collect_vec();
    let total = each.iter().flatten().copied().reduce(|sum, it| sum + it);
    let summary = match total {
        None => sentence![" waste power at idle: ", cause],
        Some(total) => sentence![
            format!(
                " idle {}{total} above {} in all: ",
                if each.contains(&None) {
                    "at least "
                } else {
                    ""
                },
                if kind == Kind::Regression {
                    "the baseline"
                } else {
                    "their peers"
                }
            ),
            cause,
            format!("; {}", yearly_waste(cluster, total))
        ],
    };
    let measured = alike
        .iter()
        .filter(|finding| finding.excess_watts.is_some());
    let summaries = measured.map(|finding| finding.summary.to_string());
    let others = alike.iter().flat_map(|finding| finding.evidence.clone());
    let evidence = summaries.take(MOST_EVIDENCE / 2).chain(others.unique());
    let summary = cluster.hosts_named(&hosts) + summary;
    Finding {
        evidence: evidence.take(MOST_EVIDENCE).collect(),
        excess_watts: total,
        excess_by_host: each,
        ..Finding::new(kind, hosts, summary, &waste.remedy)
    }
}

/// The one finding for a host's `drafts`, if it is slow on every rail that it has a link on.
fn slow_on_each_rail(cluster: &Cluster, drafts: &[&DraftFinding]) -> Option<Finding> {
    let findings = drafts.iter().map(|draft| &draft.finding);
    let (first, host) = (&drafts[0].finding, drafts[0].finding.hosts[0]);
    let has_link = |&rail: &RailId| {
        let mut ports = cluster[rail]
            .layout
            .attachments(host)
            .iter()
            .filter_map(|own| cluster[host].port(&own.port));
        ports.any(|port| port.facts.link.up)
    };
    let is_slow = |rail| findings.clone().any(|finding| finding.rail == Some(rail));
    if drafts.len() < 2 || !cluster.rail_ids().filter(has_link).all(is_slow) {
        return None;
    }
    let on_rail = |draft: &&DraftFinding| {
        let port = draft.finding.ports.first()?;
        Some(format!("on {} it{}", port.name, draft.shortfall.as_ref()?))
    };
    let mut shortfalls = drafts.iter().filter_map(on_rail);
    let summary = format!(
        " is slow on all {} rails: {}",
        drafts.len(),
        shortfalls.next()?
    );
    let direction = findings
        .clone()
        .map(|finding| finding.direction)
        .all_equal_value();
    Some(Finding {
        direction: direction.unwrap_or(Some(Direction::Both)),
        rail: None,
        is_on_each_rail: true,
        ports: findings.flat_map(|finding| finding.ports.clone()).collect(),
        summary: cluster.host_named(host) + summary,
        evidence: first.evidence.iter().cloned().chain(shortfalls).collect(),
        advice: "check what the NICs share rather than their cables: the BIOS, IOMMU and ACS settings, the PCIe links, the memory, the NICs' firmware and any rate limit".to_owned(),
        ..first.clone()
    })
}
