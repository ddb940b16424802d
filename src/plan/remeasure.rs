//! Measures a finding's pairs again, ahead of the routine, when the finding comes or clears.

use itertools::{Itertools, iproduct};

use super::job::{Job, Purpose};
use super::{Planner, sweep};
use crate::model::grade::{Grade, Grader, Measure, State};
use crate::model::{Cluster, HostId, Side};
use crate::units::Moment;

/// For each host, side and metric: enough for a row of the map. The routine does the rest.
const MOST_PAIRS: usize = 32;

impl Planner {
    /// Queues the hosts' pairs whose readings the verdict has made stale. Bursts keep to the budget,
    /// and busy hosts are left to the routine's pace.
    pub fn remeasure(&mut self, cluster: &Cluster, hosts: &[HostId], now: Moment) {
        if self.routine.is_none() || hosts.is_empty() {
            return;
        }
        let metrics = sweep::metrics(cluster.settings().probes);
        for (rail, &metric) in iproduct!(cluster.rail_ids(), metrics) {
            let grader = Grader::new(cluster, now, Measure::default_for(metric), Some(rail));
            let matrix = &cluster[rail].matrix;
            let is_stale = |&pair: &_| {
                let grade = grader.pair(cluster, pair).grade;
                matches!(grade, Grade::State(State::Stale | State::Affected))
            };
            for (&host, side) in iproduct!(hosts, Side::BOTH) {
                let peers = matrix.row(host).receivers().iter();
                let pairs = peers.map(|&peer| side.pair(host, peer));
                let idle = pairs.filter(|&pair| cluster.busy_ends(pair).next().is_none());
                let stale = idle.filter(is_stale).collect_vec();
                let stride = stale.len().div_ceil(MOST_PAIRS).max(1);
                for &pair in stale.iter().step_by(stride) {
                    (self.queue).push_once(Job::new(rail, pair, metric, Purpose::Routine));
                }
            }
        }
    }
}
