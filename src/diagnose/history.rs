//! The history of findings: when each came, how often, and whether it still stands.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use super::draft::{self, DraftFinding};
use crate::model::settings::Ignore;
use crate::model::{
    Cable, Cluster, Direction, Finding, HostId, Kind, LogTopic, Note, RailId, Sentence, Topic,
    TrackedFinding, sentence,
};
use crate::units::Moment;

/// Cleared findings that are kept, beyond one for each host; then the oldest go.
const MOST_CLEARED: usize = 500;
/// A finding that a better one replaces within this time was the same fault.
const REVISION_WINDOW: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct FindingHistory {
    entries: BTreeMap<FindingKey, FindingRecord>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct FindingKey {
    kind: Kind,
    hosts: Vec<HostId>,
    rail: Option<RailId>,
    ports: Vec<String>,
    switches: Vec<String>,
    cables: Vec<Cable>,
    /// Only some flows meet the fault.
    is_of_flows: bool,
}

#[derive(Debug)]
struct FindingRecord {
    draft: DraftFinding,
    /// The finding as it was while both directions were at fault. They seldom clear at the same moment.
    both_ways: Option<DraftFinding>,
    first_seen: Moment,
    returned: Option<Moment>,
    cleared: Option<Moment>,
    count: u32,
}

impl FindingRecord {
    fn clear(&mut self, now: Moment) {
        self.cleared = Some(now);
        if let Some(draft) = self.both_ways.take() {
            self.draft = draft;
        }
    }
}

impl FindingKey {
    fn of(finding: &Finding) -> Self {
        Self {
            kind: finding.kind,
            hosts: finding.hosts.iter().copied().sorted().collect(),
            rail: finding.rail,
            ports: finding
                .ports
                .iter()
                .map(|port| port.name.clone())
                .sorted()
                .collect(),
            switches: finding.switches.clone(),
            cables: finding.cables.clone(),
            is_of_flows: finding.flow.is_some(),
        }
    }

    /// Whether this finding may be the real cause of `other`.
    fn supersedes(&self, other: &Self, other_suspects: &[HostId]) -> bool {
        use Kind::*;
        let is_slow = matches!(
            other.kind,
            SlowHost | SlowLink | SlowUplink | SlowFabric | Regression
        );
        let is_probed = is_slow || matches!(other.kind, Blocked | Mtu | Loss | Latency);
        let outranks = match self.kind {
            // Ports that fail together are seen to do so one after another.
            Flap | LinkDown | LinkDegraded if other.kind == self.kind => {
                let has_port = |port| self.ports.binary_search(port).is_ok();
                other.hosts.len() <= self.hosts.len() && other.ports.iter().all(has_port)
            }
            Flap | LinkMissing => is_probed || other.kind == LinkDown,
            LinkDown | LinkErrors | LinkDegraded => is_probed,
            Unreachable | Miscabled | GpuLost | LowCapacity | IdlePower | Untested => false,
            _ => is_slow || other.kind == self.kind,
        };
        let on_same_rail = self
            .rail
            .zip(other.rail)
            .is_none_or(|(own, theirs)| own == theirs);
        // A bad cable's flows may have been put down to any of the hosts that send them.
        if self.is_of_flows {
            return is_probed && on_same_rail;
        }
        outranks
            && on_same_rail
            && other
                .hosts
                .iter()
                .chain(other_suspects)
                .any(|host| self.hosts.binary_search(host).is_ok())
    }
}

impl FindingHistory {
    /// Takes all the drafts that stand now, and gives the lines for the log.
    pub fn update(
        &mut self,
        cluster: &Cluster,
        drafts: Vec<DraftFinding>,
        now: Moment,
    ) -> Vec<(LogTopic, Sentence)> {
        // Two symptoms may point to one place, and the first tells it best.
        let active: BTreeMap<_, _> = drafts
            .into_iter()
            .rev()
            .map(|draft| (FindingKey::of(&draft.finding), draft))
            .collect();
        let mut gone = Vec::new();
        for (key, entry) in &mut self.entries {
            if entry.cleared.is_none() && !active.contains_key(key) {
                entry.clear(now);
                gone.push(key.clone());
            }
        }
        let came = active
            .into_iter()
            .filter_map(|(key, draft)| self.enter(cluster, key, draft, now))
            .collect_vec();
        self.entries
            .retain(|_, entry| !entry.draft.is_provisional || entry.cleared.is_none());

        let lines = [(LogTopic::Cleared, gone), (LogTopic::Found, came)]
            .into_iter()
            .flat_map(|(topic, keys)| {
                let drafts = keys
                    .iter()
                    .filter_map(|key| Some((&self.entries.get(key)?.draft, ())));
                let reported = drafts.filter(|(draft, ())| !is_ignored(cluster, &draft.finding));
                draft::fold(cluster, reported, |()| ())
                    .into_iter()
                    .map(move |(finding, ())| (topic, finding.summary))
            });
        let lines = lines.collect();
        self.forget_oldest(MOST_CLEARED + cluster.hosts().len());
        lines
    }

    /// The findings, and as notes those that the user ignores.
    pub fn read(&self, cluster: &Cluster) -> (Vec<TrackedFinding>, Vec<Note>) {
        let drafts = self.entries.values().map(|entry| (&entry.draft, entry));
        let (ignored, reported): (Vec<_>, Vec<_>) =
            drafts.partition(|(draft, _)| is_ignored(cluster, &draft.finding));
        let history = |entry: &&FindingRecord| (entry.cleared.is_some(), entry.count);
        let findings =
            draft::fold(cluster, reported, history)
                .into_iter()
                .map(|(finding, entry)| TrackedFinding {
                    count: entry.count.max(finding.occurrences.unwrap_or(0)),
                    first_seen: entry.first_seen,
                    returned: entry.returned,
                    cleared: entry.cleared,
                    finding,
                });
        let active = ignored
            .into_iter()
            .filter(|(_, entry)| entry.cleared.is_none());
        let notes = draft::fold(cluster, active, |_| ()).into_iter();
        let notes = notes.map(|(finding, _)| {
            let text = sentence![format!("ignored {}: ", finding.kind), finding.summary];
            Note::new(Topic::Ignored, text)
        });
        (findings.collect(), notes.collect())
    }

    /// Returns the key if the finding is new, or has come back.
    fn enter(
        &mut self,
        cluster: &Cluster,
        key: FindingKey,
        draft: DraftFinding,
        now: Moment,
    ) -> Option<FindingKey> {
        let active = self
            .entries
            .get(&key)
            .filter(|entry| entry.cleared.is_none());
        if active.is_some_and(|entry| entry.draft == draft) {
            return None;
        }
        // Only a new finding revises others, and an ignored one must not erase one that counts.
        let revises = active.is_none()
            && !is_ignored(cluster, &draft.finding)
            && !draft.finding.is_idle_waste();
        let superseded = revises.then(|| self.remove_superseded(&key, now));
        let first_seen = superseded.flatten().unwrap_or(now);
        let entry = self
            .entries
            .entry(key.clone())
            .or_insert_with(|| FindingRecord {
                draft: draft.clone(),
                both_ways: None,
                first_seen,
                returned: None,
                cleared: Some(now),
                count: 0,
            });
        let earlier = std::mem::replace(&mut entry.draft, draft);
        let is_new = entry.cleared.take().is_some();
        if !is_new && earlier.finding.direction == Some(Direction::Both) {
            entry.both_ways = Some(earlier);
        }
        if is_new && entry.count > 0 {
            entry.returned = Some(now);
        }
        entry.count += u32::from(is_new);
        is_new.then_some(key)
    }

    /// Removes the findings that this one replaces, and returns when the earliest was first seen.
    fn remove_superseded(&mut self, key: &FindingKey, now: Moment) -> Option<Moment> {
        // There may be thousands of these kinds, and they supersede nothing.
        if matches!(key.kind, Kind::Unreachable | Kind::Untested) {
            return None;
        }
        let superseded = self.entries.extract_if(.., |old, entry| {
            let just_cleared = entry
                .cleared
                .is_some_and(|cleared| now.since(cleared) <= REVISION_WINDOW);
            just_cleared
                && entry.count == 1
                && !entry.draft.finding.is_idle_waste()
                && old != key
                && key.supersedes(old, &entry.draft.other_suspects)
        });
        superseded.map(|(_, entry)| entry.first_seen).min()
    }

    fn forget_oldest(&mut self, most: usize) {
        let cleared = (self.entries.iter()).filter_map(|(key, entry)| Some((entry.cleared?, key)));
        let oldest = cleared
            .sorted()
            .rev()
            .skip(most)
            .map(|(_, key)| key.clone());
        for key in oldest.collect_vec() {
            self.entries.remove(&key);
        }
    }
}

fn is_ignored(cluster: &Cluster, finding: &Finding) -> bool {
    cluster
        .settings()
        .ignore
        .iter()
        .any(|Ignore { kind, hosts }| {
            let has_all = |hosts: &Vec<HostId>| {
                !finding.hosts.is_empty() && finding.hosts.iter().all(|host| hosts.contains(host))
            };
            kind.is_none_or(|kind| kind == finding.kind) && hosts.as_ref().is_none_or(has_all)
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{self, seconds};

    fn draft(kind: Kind, hosts: &[u32], summary: &str) -> DraftFinding {
        let hosts = hosts.iter().copied().map(HostId).collect();
        DraftFinding::own(Finding::new(kind, hosts, summary, ""))
    }

    /// The kinds on record after a series of verdicts, one a second.
    fn kinds_after(cluster: &Cluster, series: Vec<Vec<DraftFinding>>) -> Vec<Kind> {
        let mut history = FindingHistory::default();
        for (second, drafts) in (0..).zip(series) {
            history.update(cluster, drafts, seconds(second));
        }
        let (findings, _) = history.read(cluster);
        findings.iter().map(|seen| seen.finding.kind).collect()
    }

    #[test]
    fn only_a_new_finding_that_counts_replaces_one_that_has_just_cleared() {
        let mut cluster = fixture::empty(4);
        let uplink = || draft(Kind::SlowUplink, &[0, 1], "");
        let host = |rate| draft(Kind::SlowHost, &[1], rate);
        let revised = || vec![vec![uplink()], vec![host("48")]];
        assert_eq!(kinds_after(&cluster, revised()), [Kind::SlowHost]);

        let reworded = vec![vec![uplink(), host("48")], vec![host("49")]];
        let both = [Kind::SlowUplink, Kind::SlowHost];
        assert_eq!(kinds_after(&cluster, reworded), both);

        let (kind, hosts) = (Some(Kind::SlowHost), None);
        cluster.settings_mut().ignore = vec![Ignore { kind, hosts }];
        assert_eq!(kinds_after(&cluster, revised()), [Kind::SlowUplink]);
    }

    #[test]
    fn of_too_many_findings_that_clear_at_once_only_the_excess_is_forgotten() {
        let on_rail = |rail| {
            let mut draft = draft(Kind::LinkErrors, &[0], "");
            draft.finding.rail = Some(RailId(rail));
            draft
        };
        let series = vec![(0..1000).map(on_rail).collect(), Vec::new()];
        assert_eq!(
            kinds_after(&fixture::empty(4), series).len(),
            MOST_CLEARED + 4
        );
    }
}
