//! Publishes the diagnosis to the cluster: typical figures, the verdict and the progress.

use itertools::Itertools;

use super::phases::Phase;
use super::{Mode, Survey, aliases};
use crate::diagnose::ProbeProgress;
use crate::model::{Change, Metric, RunStage, RunStatus, Typical, differences};
use crate::plan::Planner;
use crate::units::Moment;

const SAMPLED_HOSTS: usize = 32;

impl Survey {
    /// Has the diagnosis scan the whole cluster, and updates each rail's typical figures.
    pub(super) fn full_scan(&mut self, now: Moment) {
        let coverage = match (&self.phase, &self.planner) {
            (Phase::Connecting, _) => ProbeProgress::None,
            (_, Some(planner)) if planner.has_hit_traffic_cap() => ProbeProgress::Capped,
            (_, Some(planner)) if planner.has_capped_load() => ProbeProgress::LoadCapped,
            _ => ProbeProgress::Growing,
        };
        self.update_cabling(now);
        self.update_differences(now);
        self.diagnosis.full_scan(&self.cluster, coverage, now);
        let Some(planner) = &self.planner else {
            return;
        };
        let latency_period = planner.period(&self.cluster, Metric::Latency);
        let bandwidth_period = planner.period(&self.cluster, Metric::Bandwidth);
        for rail in self.cluster.rail_ids() {
            let typical = Typical {
                latency_period,
                bandwidth_period,
                ..self.diagnosis.typical(rail)
            };
            if typical != self.cluster[rail].typical {
                self.apply(Change::Typical { rail, typical }, now);
            }
        }
    }

    fn update_differences(&mut self, now: Moment) {
        // While hosts log in, the first few would set the norm.
        let is_settled = self.cluster.all_have_answered()
            || matches!(self.phase, Phase::Finished | Phase::CutShort);
        if is_settled && std::mem::take(&mut self.are_differences_stale) {
            let found = differences::find(&self.cluster);
            if found != self.cluster.differences() {
                self.apply(Change::Differences(found), now);
            }
        }
    }

    pub(super) fn publish(&mut self, now: Moment) {
        let (mut verdict, log) = self.diagnosis.conclude(&self.cluster, now);
        self.fill_in_status(&mut verdict.status);
        verdict.notes.extend(self.notes.notes(&self.cluster));
        verdict.notes.extend(aliases::notes(&self.cluster));
        verdict
            .not_tested
            .extend(self.wiring.not_tested(&self.cluster));
        for (topic, text) in log {
            self.log(topic, text, now);
        }
        if verdict != *self.cluster.verdict() {
            let changed = verdict.findings.iter().filter(|seen| seen.changed() == now);
            let probed = changed.filter(|seen| !seen.finding.concerns_power());
            // A fault above the leaves has no hosts of its own, so a sample stands for all.
            let stride = self.cluster.hosts().len().div_ceil(SAMPLED_HOSTS).max(1);
            let hosts = probed.flat_map(|seen| match &seen.finding.hosts[..] {
                [] => self.cluster.host_ids().step_by(stride).collect(),
                hosts => hosts.to_vec(),
            });
            let hosts = hosts.unique().collect_vec();
            self.apply(Change::Verdict(verdict), now);
            if let Some(planner) = &mut self.planner {
                planner.remeasure(&self.cluster, &hosts, now);
            }
        }
        for rail in self.cluster.rail_ids() {
            let count = self.diagnosis.cables(rail);
            if let Some(count) = count.filter(|_| count != self.cluster[rail].cables) {
                self.apply(Change::Cables { rail, count }, now);
            }
        }
        let progress = self
            .planner
            .as_ref()
            .map(|planner| planner.progress(&self.cluster));
        if let Some(progress) = progress.filter(|progress| *progress != self.cluster.progress()) {
            self.apply(Change::Progress(progress), now);
        }
    }

    /// Brings the verdict up to date, for a run that ends here.
    pub(super) fn publish_final_verdict(&mut self, now: Moment) {
        // The last traces may not have been counted yet.
        self.wiring.mark_stale();
        self.full_scan(now);
        self.publish(now);
    }

    /// Adds the parts of the status that the diagnosis doesn't know.
    fn fill_in_status(&self, status: &mut RunStatus) {
        status.hit_traffic_cap = (self.planner.as_ref()).is_some_and(Planner::has_hit_traffic_cap);
        status.has_capped_load = (self.planner.as_ref()).is_some_and(Planner::has_capped_load);
        status.has_failed_scan = self.wiring.has_failed_scan(&self.cluster);
        status.stage = match (&self.phase, self.mode) {
            (Phase::Finished, _) => RunStage::Finished,
            (Phase::CutShort, _) => RunStage::CutShort,
            (_, Mode::Watch(_)) if self.has_first_sweep() && !self.is_load_to_come() => {
                RunStage::Monitoring
            }
            _ => RunStage::FirstSweep,
        };
    }
}
