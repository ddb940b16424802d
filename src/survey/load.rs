//! Starts a load once the retests are over, and passes its steps to the cluster and the diagnosis.

use std::time::Duration;

use super::Survey;
use super::phases::Phase;
use crate::model::load::{LoadPurpose, LoadStep};
use crate::model::{Change, LogTopic};
use crate::plan::Planner;
use crate::units::Moment;

/// Traffic counts as a job's for a few seconds after it was seen.
const TRAFFIC_HOLD: Duration = Duration::from_secs(10);

impl Survey {
    /// `--load` has yet to start, or to end.
    pub(super) fn is_load_to_come(&self) -> bool {
        self.cluster.settings().load.is_some()
            && (!self.has_tried_load || matches!(self.phase, Phase::Loading))
    }

    /// Returns whether there is a load to run.
    pub(super) fn start_load(&mut self, now: Moment) -> bool {
        self.has_tried_load = true;
        let (purpose, duration) = match self.cluster.settings().load {
            Some(duration) => (LoadPurpose::Acceptance, duration),
            None => (LoadPurpose::Retest, Duration::ZERO),
        };
        let rails = self.diagnosis.rails_to_load(&self.cluster, purpose, now);
        let start = |planner: &mut Planner| {
            planner.start_load(&self.cluster, purpose, rails, duration, now)
        };
        let Some(plan) = self.planner.as_mut().and_then(start) else {
            return false;
        };
        if purpose == LoadPurpose::Acceptance {
            let time = humantime::format_duration(Duration::from_secs(
                plan.duration().as_secs_f64().round() as u64,
            ));
            let text = format!(
                "full load for {time}: the hosts will send up to {}",
                plan.traffic
            );
            self.log(LogTopic::Info, text.into(), now);
        }
        self.apply(Change::LoadPlan(plan), now);
        self.phase = Phase::Loading;
        true
    }

    pub(super) fn advance_load(&mut self, now: Moment) {
        if let (Phase::Loading, Some(planner)) = (&self.phase, &mut self.planner) {
            planner.advance_load(&self.cluster, &self.liveness, now);
        }
    }

    pub(super) fn record_load_step(&mut self, step: LoadStep, now: Moment) {
        let pattern = step.pattern;
        self.apply(Change::LoadStep(Box::new(step)), now);
        self.diagnosis.review_load(&self.cluster, Some(pattern));
    }

    pub(super) fn end_load(&mut self, now: Moment) {
        self.apply(Change::LoadEnded, now);
        self.diagnosis.review_load(&self.cluster, None);
    }

    /// RDMA's own traffic is counted only when a transfer ends, so a load would look like a job.
    pub(super) fn load_hides_jobs(&self, now: Moment) -> bool {
        self.cluster.any_load().is_some_and(|load| {
            let ended = load.started().map(|start| start + load.elapsed());
            load.is_running || ended.is_some_and(|ended| now.since(ended) < TRAFFIC_HOLD)
        })
    }
}
