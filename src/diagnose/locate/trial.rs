//! A hypothesis on trial: a few retests, each alone, all of which must come out as it predicts.

use std::collections::VecDeque;
use std::time::Duration;

use super::cause::Cause;
use super::hypothesis::Hypothesis;
use super::lineup::Lineup;
use super::scene::Lens;
use super::scope::Scope;
use crate::diagnose::symptoms::SYMPTOMS;
use crate::model::{Metric, Pair};
use crate::plan::{Job, Purpose};
use crate::units::Moment;

/// In a long run a fault must last this long. A job that has just started shows as busy by then.
const LASTING: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub struct Trial {
    pub scope: Scope,
    steps: VecDeque<Step>,
    /// The first step's probe has been asked for.
    is_waiting: bool,
    /// The last witness is heard no earlier.
    closes_at: Moment,
    onset: Moment,
    /// How many causes were known when its pairs were picked.
    known_causes: usize,
    /// As in [`Cause::earlier`].
    earlier: Option<f64>,
    /// Those that were heard, with their costs.
    witnesses: Vec<(Pair, f64)>,
    controls: Vec<Pair>,
    /// A control has read well, and then badly.
    has_stepped_down: bool,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Witness(Pair),
    Control(Pair),
    /// A long train: loss or delay would account for a poor rate.
    Screen(Pair),
}

pub enum Ruling {
    Confirmed(Cause),
    /// A witness read well.
    Refuted,
    /// The retests didn't tell.
    Undecided,
}

impl Trial {
    pub fn new(lens: &Lens<'_>, hypothesis: Hypothesis, lineup: Lineup) -> Self {
        let mut steps: VecDeque<_> = lineup
            .witnesses
            .iter()
            .copied()
            .map(Step::Witness)
            .collect();
        steps.extend(lineup.controls.iter().copied().map(Step::Control));
        if lens.symptom().metric() == Metric::Bandwidth {
            steps.insert(1, Step::Screen(lineup.witnesses[0]));
            // The suspect was fast before. A shaper with a large bucket does that to every host
            // that has sent enough, so the control has to send as much.
            if hypothesis.objection.is_some() {
                steps.extend(lineup.controls.iter().copied().map(Step::Control));
            }
        }
        // A lone witness is heard once more, since among many pairs one is bound to be unlucky.
        let hearings = if lineup.witnesses.len() == 1 { 2 } else { 1 };
        steps.extend(std::iter::repeat_n(
            Step::Witness(hypothesis.lead),
            hearings,
        ));
        Self {
            scope: hypothesis.scope,
            steps,
            is_waiting: false,
            onset: hypothesis.onset,
            known_causes: lens.causes.len(),
            earlier: hypothesis.objection.and_then(|pair| lens.expected(pair)),
            closes_at: lens.scene.now
                + if lens.scene.lasting {
                    LASTING
                } else {
                    Duration::ZERO
                },
            witnesses: Vec::new(),
            controls: Vec::new(),
            has_stepped_down: false,
        }
    }

    /// The retest to ask for now, if any.
    pub fn next_probe(&mut self, lens: &Lens<'_>) -> Option<Job> {
        if self.is_waiting || (self.steps.len() == 1 && lens.scene.now < self.closes_at) {
            return None;
        }
        self.is_waiting = true;
        self.awaited(lens)
    }

    /// The retest that it has asked for.
    pub fn awaited(&self, lens: &Lens<'_>) -> Option<Job> {
        let symptom = lens.symptom();
        let (pair, metric, purpose) = match *self.steps.front().filter(|_| self.is_waiting)? {
            Step::Witness(pair) | Step::Control(pair) => (pair, symptom.metric(), symptom.retest()),
            Step::Screen(pair) => (pair, Metric::Latency, Purpose::Retest),
        };
        Some(Job {
            rail: lens.scene.rail,
            pair,
            metric,
            purpose,
        })
    }

    /// Takes in the retest that it awaited. `None` means that the trial goes on.
    pub fn hear(&mut self, lens: &Lens<'_>) -> Option<Ruling> {
        self.is_waiting = false;
        let upset = match self.steps.pop_front()? {
            Step::Witness(pair) => self.hear_witness(lens, pair),
            Step::Control(pair) => self.hear_control(lens, pair),
            Step::Screen(pair) => screen(lens, pair),
        };
        if upset.is_some() || !self.steps.is_empty() {
            return upset;
        }
        let mut cause = Cause::new(
            lens.place,
            self.scope.clone(),
            &self.witnesses,
            lens.scene.now,
        );
        cause.controlled = !self.controls.is_empty();
        cause.onset = self.onset;
        cause.earlier = self.earlier;
        Some(Ruling::Confirmed(cause))
    }

    fn hear_witness(&mut self, lens: &Lens<'_>, pair: Pair) -> Option<Ruling> {
        let Some(reading) = lens.accusation(pair) else {
            // A cause that was confirmed meanwhile may explain a reading that is still bad.
            let normal = lens.symptom().normal(&lens.scene, pair);
            let refutes = lens.reading(pair).is_some_and(|reading| {
                lens.causes.len() == self.known_causes
                    || normal.is_none_or(|normal| !lens.is_worse(reading.cost, normal))
            });
            return Some(if refutes {
                Ruling::Refuted
            } else {
                Ruling::Undecided
            });
        };
        self.witnesses.push((pair, reading.cost));
        None
    }

    fn hear_control(&mut self, lens: &Lens<'_>, pair: Pair) -> Option<Ruling> {
        if self
            .witnesses
            .iter()
            .all(|&(_, cost)| lens.alibi(pair, cost).is_some())
        {
            self.controls.push(pair);
            return None;
        }
        let stepped_down = lens
            .accusation(pair)
            .filter(|_| self.controls.contains(&pair));
        // One disturbed probe must not move the blame from the suspect to the whole rail.
        if stepped_down.is_some() && !std::mem::replace(&mut self.has_stepped_down, true) {
            self.steps.push_front(Step::Control(pair));
            return None;
        }
        Some(stepped_down.map_or(Ruling::Undecided, |reading| {
            let scope = Scope::Everywhere(lens.symptom().class(&lens.scene, pair));
            let heard = [(pair, reading.cost), self.witnesses[0]];
            let mut cause = Cause::new(lens.place, scope, &heard, lens.scene.now);
            cause.earlier = self.earlier;
            Ruling::Confirmed(cause)
        }))
    }
}

fn screen(lens: &Lens<'_>, pair: Pair) -> Option<Ruling> {
    let mut earlier = (0..lens.place).filter(|&place| lens.symptom().yields_to(SYMPTOMS[place]));
    let has_other_symptom = earlier.any(|place| Lens { place, ..*lens }.accusation(pair).is_some());
    has_other_symptom.then_some(Ruling::Undecided)
}
