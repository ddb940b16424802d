//! The retest of a hypothesis: a few probes, one at a time, which must all read as it predicts.

use std::collections::VecDeque;
use std::time::Duration;

use super::cause::Cause;
use super::hypothesis::Hypothesis;
use super::readings::SymptomView;
use super::retest_plan::RetestPlan;
use super::scope::Scope;
use crate::model::{Metric, Pair};
use crate::plan::{Job, Purpose};
use crate::units::Moment;

/// In a monitoring run a fault must last this long. A job that has just started shows as busy by then.
const MIN_FAULT_DURATION: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub struct Retest {
    pub scope: Scope,
    steps: VecDeque<RetestStep>,
    /// The first step's probe has been asked for.
    is_waiting: bool,
    /// The last probe is sent no earlier.
    closes_at: Moment,
    onset: Moment,
    /// How many causes were known when its pairs were picked.
    known_causes: usize,
    /// As in [`Cause::earlier`].
    earlier: Option<f64>,
    /// The suspect pairs that have been probed, with their costs.
    suspect_pairs: Vec<(Pair, f64)>,
    controls: Vec<Pair>,
    /// A control has read well, and then badly.
    has_stepped_down: bool,
    /// The retests of other rails run side by side, and may share the suspected uplinks.
    ends_alone: bool,
}

#[derive(Clone, Copy, Debug)]
enum RetestStep {
    Suspect(Pair),
    Control(Pair),
    /// A long train: loss or delay would account for a poor rate.
    LossCheck(Pair),
}

pub enum RetestResult {
    Confirmed(Cause),
    /// A suspect pair read well.
    Refuted,
    Inconclusive,
}

impl Retest {
    pub fn new(view: &SymptomView<'_>, hypothesis: Hypothesis, plan: RetestPlan) -> Self {
        let mut steps: VecDeque<_> = plan
            .suspect_pairs
            .iter()
            .copied()
            .map(RetestStep::Suspect)
            .collect();
        steps.extend(plan.controls.iter().copied().map(RetestStep::Control));
        if view.symptom().metric() == Metric::Bandwidth {
            steps.insert(1, RetestStep::LossCheck(plan.suspect_pairs[0]));
            // The suspect was fast before. A shaper with a large bucket does that to every host
            // that has sent enough, so the control has to send as much.
            if hypothesis.last_good.is_some() {
                steps.extend(plan.controls.iter().copied().map(RetestStep::Control));
            }
        }
        // A lone suspect pair is probed once more, since among many pairs one is bound to be disturbed.
        let repeats = if plan.suspect_pairs.len() == 1 { 2 } else { 1 };
        steps.extend(std::iter::repeat_n(
            RetestStep::Suspect(hypothesis.bad),
            repeats,
        ));
        let is_side_by_side = || {
            view.rail
                .cluster
                .independent_rails()
                .contains(&view.rail.id)
        };
        Self {
            ends_alone: view.symptom().metric() == Metric::Bandwidth
                && !matches!(hypothesis.scope, Scope::Host(..))
                && is_side_by_side(),
            scope: hypothesis.scope,
            steps,
            is_waiting: false,
            onset: hypothesis.onset,
            known_causes: view.causes.len(),
            earlier: hypothesis.last_good.and_then(|pair| view.expected(pair)),
            closes_at: view.rail.now
                + if view.rail.is_monitoring {
                    MIN_FAULT_DURATION
                } else {
                    Duration::ZERO
                },
            suspect_pairs: Vec::new(),
            controls: Vec::new(),
            has_stepped_down: false,
        }
    }

    /// The probe to ask for now, if any.
    pub fn next_probe(&mut self, view: &SymptomView<'_>) -> Option<Job> {
        if self.is_waiting || (self.steps.len() == 1 && view.rail.now < self.closes_at) {
            return None;
        }
        self.is_waiting = true;
        self.awaited(view)
    }

    /// The probe that has been asked for.
    pub fn awaited(&self, view: &SymptomView<'_>) -> Option<Job> {
        let symptom = view.symptom();
        let (pair, metric, purpose) = match *self.steps.front().filter(|_| self.is_waiting)? {
            RetestStep::Suspect(pair) if self.steps.len() == 1 && self.ends_alone => {
                (pair, Metric::Bandwidth, Purpose::LastRetest)
            }
            RetestStep::Suspect(pair) | RetestStep::Control(pair) => {
                (pair, symptom.metric(), symptom.retest())
            }
            RetestStep::LossCheck(pair) => (pair, Metric::Latency, Purpose::Retest),
        };
        Some(Job::new(view.rail.id, pair, metric, purpose))
    }

    /// Records the result of the awaited probe. `None` means that the retest goes on.
    pub fn record_result(&mut self, view: &SymptomView<'_>) -> Option<RetestResult> {
        self.is_waiting = false;
        let early_result = match self.steps.pop_front()? {
            RetestStep::Suspect(pair) => self.record_suspect(view, pair),
            RetestStep::Control(pair) => self.record_control(view, pair),
            RetestStep::LossCheck(pair) => check_loss(view, pair),
        };
        if early_result.is_some() || !self.steps.is_empty() {
            return early_result;
        }
        let mut cause = Cause::new(
            view.symptom_id,
            self.scope.clone(),
            &self.suspect_pairs,
            view.rail.now,
        );
        cause.controlled = !self.controls.is_empty();
        cause.onset = self.onset;
        cause.earlier = self.earlier;
        Some(RetestResult::Confirmed(cause))
    }

    fn record_suspect(&mut self, view: &SymptomView<'_>, pair: Pair) -> Option<RetestResult> {
        let Some(reading) = view.bad_reading(pair) else {
            // A cause that was confirmed meanwhile may explain a reading that is still bad.
            let normal = view.symptom().normal(&view.rail, pair);
            let refutes = view.reading(pair).is_some_and(|reading| {
                view.causes.len() == self.known_causes
                    || normal.is_none_or(|normal| !view.is_worse(reading.cost, normal))
            });
            return Some(if refutes {
                RetestResult::Refuted
            } else {
                RetestResult::Inconclusive
            });
        };
        self.suspect_pairs.push((pair, reading.cost));
        None
    }

    fn record_control(&mut self, view: &SymptomView<'_>, pair: Pair) -> Option<RetestResult> {
        if self
            .suspect_pairs
            .iter()
            .all(|&(_, cost)| view.good_reading(pair, cost).is_some())
        {
            self.controls.push(pair);
            return None;
        }
        let stepped_down = view
            .bad_reading(pair)
            .filter(|_| self.controls.contains(&pair));
        // One disturbed probe must not move the blame from the suspect to the whole rail.
        if stepped_down.is_some() && !std::mem::replace(&mut self.has_stepped_down, true) {
            self.steps.push_front(RetestStep::Control(pair));
            return None;
        }
        Some(stepped_down.map_or(RetestResult::Inconclusive, |reading| {
            let scope = Scope::Everywhere(view.symptom().class(&view.rail, pair));
            let readings = [(pair, reading.cost), self.suspect_pairs[0]];
            let mut cause = Cause::new(view.symptom_id, scope, &readings, view.rail.now);
            cause.earlier = self.earlier;
            RetestResult::Confirmed(cause)
        }))
    }
}

fn check_loss(view: &SymptomView<'_>, pair: Pair) -> Option<RetestResult> {
    let mut earlier = view.rail.preceding(view.symptom_id);
    let has_other_symptom = earlier.any(|symptom_id| {
        SymptomView {
            symptom_id,
            ..*view
        }
        .bad_reading(pair)
        .is_some()
    });
    has_other_symptom.then_some(RetestResult::Inconclusive)
}
