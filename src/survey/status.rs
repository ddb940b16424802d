//! How far the run has come, for its verdict.

use super::phase::Phase;
use super::{Mode, Survey};
use crate::model::{RunStage, RunStatus};
use crate::plan::Planner;
use crate::units::Moment;

impl Survey {
    /// Ends a run that has not finished by itself, and brings its verdict up to date.
    pub fn stop(&mut self, now: Moment) {
        if self.is_finished() {
            return;
        }
        // A run with no set end is always stopped. It has done its work unless retests are open.
        let is_done =
            self.mode == Mode::Watch(None) && self.has_first_sweep() && self.diagnosis.is_settled();
        self.phase = match is_done {
            true => Phase::Finished,
            false => Phase::CutShort,
        };
        self.wind_up(now);
    }

    /// Adds to what the diagnosis knows of the status.
    pub(super) fn fill_in(&self, status: &mut RunStatus) {
        status.hit_traffic_cap = (self.planner.as_ref()).is_some_and(Planner::has_hit_traffic_cap);
        status.stage = match (&self.phase, self.mode) {
            (Phase::Finished, _) => RunStage::Finished,
            (Phase::CutShort, _) => RunStage::CutShort,
            (_, Mode::Watch(_)) if self.has_first_sweep() => RunStage::Monitoring,
            _ => RunStage::FirstSweep,
        };
    }

    fn has_first_sweep(&self) -> bool {
        self.planner.as_ref().is_some_and(Planner::has_opened) && self.books.cluster.all_are_in()
    }
}
