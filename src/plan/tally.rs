//! How far the sweeps have come.

use super::job::{Job, Purpose};
use crate::model::{Metric, Progress};

#[derive(Debug)]
pub struct Tally {
    /// The metric by which progress is counted.
    metric: Metric,
    opening_total: u64,
    opening_done: u64,
    routine_done: u64,
}

impl Tally {
    pub fn new(metric: Metric, opening_jobs: usize) -> Self {
        Self {
            metric,
            opening_total: opening_jobs as u64,
            opening_done: 0,
            routine_done: 0,
        }
    }

    /// The opening has grown by this job.
    pub fn expect(&mut self, job: Job) {
        self.opening_total += u64::from(job.metric == self.metric);
    }

    pub fn count(&mut self, job: Job) {
        match job.purpose {
            _ if job.metric != self.metric => {}
            Purpose::Opening => self.opening_done += 1,
            Purpose::Routine => self.routine_done += 1,
            Purpose::Recheck | Purpose::Thinned { .. } | Purpose::Retest => {}
        }
    }

    pub fn has_opened(&self) -> bool {
        self.opening_done >= self.opening_total
    }

    /// `sweep_jobs` is the length of each sweep after the opening, if there are any.
    pub fn progress(&self, sweep_jobs: Option<u64>, retesting: bool) -> Progress {
        let (sweep, done, total) = match sweep_jobs {
            Some(total) if self.has_opened() && self.routine_done > 0 => (
                2 + (self.routine_done / total) as u32,
                self.routine_done % total,
                total,
            ),
            _ => (
                u32::from(self.opening_total > 0),
                self.opening_done,
                self.opening_total,
            ),
        };
        Progress {
            sweep,
            done,
            total,
            retesting,
        }
    }
}
