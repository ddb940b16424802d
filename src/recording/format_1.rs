//! The run's status, which format 1 does not store, as far as its other lines tell.

use crate::model::settings::Probes;
use crate::model::{Cluster, RunStage, RunStatus};

// No release writes format 1 any more, so its sentences can't change.
const UNEXPLAINED: &str = "the cause of poor readings on ";
const TRAFFIC_CAP: &str = "the pairs with no figure: --max-traffic was reached";

/// The status of a run that is still going on.
pub fn status(cluster: &Cluster) -> RunStatus {
    let not_tested = &cluster.verdict.not_tested;
    let pairs = |line: &String| {
        let (count, _) = line.strip_prefix(UNEXPLAINED)?.split_once(' ')?;
        count.parse::<u32>().ok()
    };
    let counts = not_tested.iter().filter_map(pairs);
    RunStatus {
        stage: match has_swept(cluster) {
            true => RunStage::Monitoring,
            false => RunStage::FirstSweep,
        },
        unexplained_pairs: counts.map(|count| count as usize).sum(),
        hit_traffic_cap: not_tested.iter().any(|line| line == TRAFFIC_CAP),
    }
}

/// Whether a run that ends here had done its work. A signal after that leaves no trace.
pub fn is_finished(cluster: &Cluster) -> bool {
    has_swept(cluster) && !cluster.progress.retesting
}

fn has_swept(cluster: &Cluster) -> bool {
    let has_probes = cluster.settings.probes != Probes::Passive && !cluster.rails.is_empty();
    // Until the rails are chosen, nothing is listed as not tested.
    let has_begun = match has_probes {
        true => cluster.progress.sweep > 0,
        false => !cluster.verdict.not_tested.is_empty(),
    };
    has_begun && cluster.progress.has_swept() && cluster.all_are_in()
}
