//! What format 1 does not store: the run's status, culprits and the topics of notes.

use crate::model::settings::Probes;
use crate::model::{
    Cluster, Culprit, Finding, Kind, Note, Pair, RunStage, RunStatus, Topic, Verdict,
};

// No release writes format 1 any more, so its sentences can't change.
const UNEXPLAINED: &str = "the cause of poor readings on ";
const TRAFFIC_CAP: &str = "the pairs with no figure: --max-traffic was reached";
const TOPICS: [(&str, Topic); 4] = [
    (UNEXPLAINED, Topic::Unexplained),
    ("the power of ", Topic::MissingWatts),
    ("the whole power of ", Topic::MissingWatts),
    ("the recording stopped", Topic::RecordingStopped),
];

/// The cluster's verdict, with what the file left out.
pub fn completed_verdict(cluster: &Cluster) -> Verdict {
    let mut verdict = cluster.verdict().clone();
    for seen in &mut verdict.findings {
        seen.finding.culprit = culprit(cluster, &seen.finding);
    }
    for note in verdict.notes.iter_mut().chain(&mut verdict.not_tested) {
        let known = TOPICS
            .iter()
            .find(|(start, _)| note.text.starts_with(start));
        note.topic = known.map_or(Topic::Run, |&(_, topic)| topic);
    }
    verdict.status = status(cluster);
    verdict
}

fn culprit(cluster: &Cluster, finding: &Finding) -> Culprit {
    use Kind::*;
    let is_probed = matches!(
        finding.kind,
        SlowLink | SlowUplink | SlowFabric | Blocked | Mtu | Loss | Latency | Regression
    );
    let summary = &finding.summary;
    match finding.hosts[..] {
        _ if !is_probed => Culprit::Host,
        [from, to] if summary.contains(['→', '↔']) => Culprit::Pair(Pair::new(from, to)),
        [first, ..] if summary.starts_with("rack ") => Culprit::Group {
            rack: cluster[first].spec.rack.clone(),
        },
        _ if summary.starts_with("the group ") => Culprit::Group { rack: None },
        _ if summary.starts_with("every path") => Culprit::Rail,
        _ => Culprit::Host,
    }
}

/// The status of a run that is still going on.
fn status(cluster: &Cluster) -> RunStatus {
    let not_tested = &cluster.verdict().not_tested;
    let pairs = |line: &Note| {
        let (count, _) = line.text.strip_prefix(UNEXPLAINED)?.split_once(' ')?;
        count.parse::<u32>().ok()
    };
    let counts = not_tested.iter().filter_map(pairs);
    RunStatus {
        stage: match has_swept(cluster) {
            true => RunStage::Monitoring,
            false => RunStage::FirstSweep,
        },
        unexplained_pairs: counts.map(|count| count as usize).sum(),
        hit_traffic_cap: not_tested.iter().any(|line| &*line.text == TRAFFIC_CAP),
        ..RunStatus::default()
    }
}

/// Whether a run that ends here had done its work. A signal after that leaves no trace.
pub fn is_finished(cluster: &Cluster) -> bool {
    has_swept(cluster) && !cluster.progress().retesting
}

fn has_swept(cluster: &Cluster) -> bool {
    let has_probes = cluster.settings().probes != Probes::Passive && !cluster.rails().is_empty();
    // Until the rails are chosen, nothing is listed as not tested.
    let has_begun = match has_probes {
        true => cluster.progress().sweep > 0,
        false => !cluster.verdict().not_tested.is_empty(),
    };
    has_begun && cluster.progress().has_swept() && cluster.all_have_answered()
}
