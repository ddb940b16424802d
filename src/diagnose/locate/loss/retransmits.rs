//! Bursts that retransmitted, and the retests that tell whether that was loss.
//!
//! At full speed a healthy shaper or shallow buffer drops segments too, perhaps on every pair. So a
//! burst is no bad reading itself. It only earns its hosts a thorough train, whose TCP is paced.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;

use crate::diagnose::locate::readings::{RailView, SymptomView};
use crate::model::{HostId, Metric, Pair, Side};
use crate::plan::{Job, Purpose};
use crate::units::{Moment, Share};
use crate::wire::probe::Measurement;

/// A host is retested again after this long, or if its bursts get much worse.
const RETEST_EVERY: Duration = Duration::from_secs(600);

/// Where segments may be lost. A host's own link shows inside its leaf, so a burst between leaves
/// speaks for their uplinks, and each leaf goes by its first host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum End {
    Host(HostId, Side),
    Leaf(HostId, Side),
}

#[derive(Debug, Default)]
pub struct Retransmits {
    /// The worst burst that has not been looked into.
    worst: BTreeMap<(HostId, Side), (Pair, Share)>,
    /// The share that led to the latest retest, and when.
    retested: HashMap<End, (Share, Moment)>,
    awaited: HashSet<Pair>,
}

impl Retransmits {
    /// Records what a finished job measured.
    pub fn observe(&mut self, job: Job, measured: Option<&Measurement>) {
        if (job.metric, job.purpose) == (Metric::Latency, Purpose::Retest) {
            self.awaited.remove(&job.pair);
        }
        if let Some(Measurement::Burst(burst)) = measured
            && let Some(share) = burst.retransmitted.filter(|share| share.0 > 0.0)
        {
            for end in Side::ends(job.pair) {
                let worst = self.worst.entry(end).or_insert((job.pair, share));
                if share > worst.1 {
                    *worst = (job.pair, share);
                }
            }
        }
    }

    /// Asks for at most two retests for each host, however many of its pairs retransmit.
    pub fn follow_up(&mut self, loss: &SymptomView<'_>, jobs: &mut Vec<Job>) {
        let now = loss.rail.now;
        let bursts = std::mem::take(&mut self.worst).into_values();
        for (pair, share) in bursts.sorted_by(|(_, a), (_, b)| b.0.total_cmp(&a.0)) {
            let is_due = |end: &End| {
                self.retested.get(end).is_none_or(|&(known, at)| {
                    now.since(at) > RETEST_EVERY || loss.is_worse(share.0, known.0)
                })
            };
            let due = ends(&loss.rail, pair)
                .into_iter()
                .filter(is_due)
                .collect_vec();
            // A pair that has lost pings too is retested for that.
            if !due.is_empty()
                && loss.would_show(pair, share.0)
                && loss.bad_reading(pair).is_none()
                && self.awaited.insert(pair)
            {
                self.retested
                    .extend(due.into_iter().map(|end| (end, (share, now))));
                jobs.push(Job::new(
                    loss.rail.id,
                    pair,
                    Metric::Latency,
                    Purpose::Retest,
                ));
            }
        }
    }

    pub fn is_settled(&self) -> bool {
        self.awaited.is_empty()
    }
}

fn ends(rail: &RailView<'_>, pair: Pair) -> [End; 2] {
    let graph = &rail.paths.graph;
    Side::ends(pair).map(|(host, side)| match graph.leaf(host) {
        Some(leaf) if graph.crosses_leaves(pair) => End::Leaf(leaf.hosts[0], side),
        _ => End::Host(host, side),
    })
}
