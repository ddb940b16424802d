//! A finding before it gets a history, and before hosts with the same fault are folded into one.

use itertools::Itertools;

use crate::model::{Cluster, Finding, HostId, Kind, sentence};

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
}

impl DraftFinding {
    pub fn own(finding: Finding) -> Self {
        Self {
            // What has been tested after all was never a fault.
            is_provisional: finding.kind == Kind::Untested,
            finding,
            is_shared: false,
            other_suspects: Vec::new(),
        }
    }

    pub fn shared(finding: Finding) -> Self {
        Self {
            is_shared: true,
            ..Self::own(finding)
        }
    }
}

/// The findings to show. Shared drafts with the same words, and the same `class`, become one, and
/// come with the tag of the first.
pub fn fold<'a, T, C: std::hash::Hash + Eq>(
    cluster: &Cluster,
    drafts: impl IntoIterator<Item = (&'a DraftFinding, T)>,
    class: impl Fn(&T) -> C,
) -> Vec<(Finding, T)> {
    let mut folded = Vec::<(Finding, T)>::new();
    let mut lines = std::collections::HashMap::new();
    for (draft, tag) in drafts {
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
        let summary = std::mem::take(&mut line.summary);
        line.summary = sentence![cluster.hosts_named(&line.hosts), ": ", summary];
    }
    folded
}
