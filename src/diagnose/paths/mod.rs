//! Locates the faults that probes show on one rail.
//!
//! A bad reading is a *lead*. Leads suggest a *hypothesis*: the one place, a host, a group or a
//! pair, that would explain most of them. A *trial* retests a few pairs alone, and confirms it as a
//! *cause*. A cause explains the pairs on its way only down to its own level, so a worse fault
//! behind it is still found.

mod cause;
mod company;
mod culprit;
mod groups;
mod hypothesis;
mod inquiry;
mod lineup;
mod norms;
mod scene;
mod scope;
mod symptom;
mod trial;

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;

use self::cause::Cause;
use self::company::Allowances;
pub use self::culprit::Culprit;
use self::inquiry::Inquiry;
pub use self::norms::{Norms, median};
use self::scene::Lens;
pub use self::scene::{Scene, Testimony};
pub use self::scope::{Scope, Side};
pub use self::symptom::{Conclusion, Reading, Symptom, Weight};
use super::faults::SYMPTOMS;
use crate::cluster::{Kind, Pair};
use crate::plan::{Job, Purpose};
use crate::units::BitsPerSec;
use crate::wire::probe::{Measurement, Outcome};

/// After a repair, at most this many outdated cells are measured ahead of their turn.
const MOST_REFRESHED: usize = 1024;

#[derive(Debug)]
pub struct Case {
    /// One for each of [`SYMPTOMS`].
    inquiries: Vec<Inquiry>,
    causes: Vec<Cause>,
    allowances: Allowances,
}

impl Case {
    pub fn open() -> Self {
        Self {
            inquiries: SYMPTOMS.iter().map(|_| Inquiry::default()).collect(),
            causes: Vec::new(),
            allowances: Allowances::default(),
        }
    }

    /// Judges every cell again, since the norms have moved.
    pub fn reread(&mut self, scene: Scene<'_>) {
        for (place, inquiry) in self.inquiries.iter_mut().enumerate() {
            let lens = Lens {
                scene,
                place,
                causes: &self.causes,
            };
            if lens.symptom().has_moving_norm() {
                for (pair, _) in scene.matrix().iter() {
                    inquiry.file(&lens, pair);
                }
            }
        }
    }

    /// Takes in a job that has ended: with an outcome that is in the matrix already, or skipped.
    pub fn observe(
        &mut self,
        scene: Scene<'_>,
        job: Job,
        outcome: Option<&Outcome>,
        jobs: &mut Vec<Job>,
    ) {
        if let Some(Ok(Measurement::Burst(burst))) = outcome.map(|outcome| &outcome.result) {
            self.allowances.note_burst(job.pair, burst);
        }
        for (place, symptom) in SYMPTOMS.iter().enumerate() {
            if let Some(outcome) = outcome.filter(|_| symptom.metric() == job.metric) {
                self.weigh_against_causes(scene, place, job.pair, outcome.load, jobs);
                self.file(scene, place, job);
            }
            if job.purpose.is_urgent() {
                let lens = Lens {
                    scene,
                    place,
                    causes: &self.causes,
                };
                let confirmed = self.inquiries[place].hear(&lens, job, outcome.is_some());
                self.inquiries[place].press_on(&lens, jobs);
                confirmed
                    .into_iter()
                    .for_each(|cause| self.confirm(scene, cause));
            }
        }
    }

    /// Lets go of the causes and leads that something else has come to explain.
    pub fn tidy(&mut self, scene: Scene<'_>) {
        self.drop_needless_causes(scene);
        for (place, inquiry) in self.inquiries.iter_mut().enumerate() {
            inquiry.drop_explained_leads(&Lens {
                scene,
                place,
                causes: &self.causes,
            });
        }
    }

    pub fn pursue(&mut self, scene: Scene<'_>, jobs: &mut Vec<Job>) {
        self.tidy(scene);
        for (place, symptom) in SYMPTOMS.iter().enumerate() {
            let earlier = (0..place).filter(|&earlier| symptom.yields_to(SYMPTOMS[earlier]));
            let held: HashSet<_> = earlier
                .flat_map(|earlier| self.inquiries[earlier].suspects())
                .collect();
            let lens = Lens {
                scene,
                place,
                causes: &self.causes,
            };
            self.inquiries[place].pursue(&lens, &held, jobs);
        }
        for cause in self.causes.iter_mut().filter(|_| scene.lasting) {
            jobs.extend(cause.recheck(scene.now).map(|pair| Job {
                rail: scene.rail,
                pair,
                metric: SYMPTOMS[cause.place].metric(),
                purpose: Purpose::Recheck,
            }));
        }
    }

    pub fn is_settled(&self) -> bool {
        self.inquiries.iter().all(Inquiry::is_settled)
    }

    /// Bad pairs with no known cause. In a long run, only those that retests have not pinned down.
    pub fn loose_ends(&self, scene: Scene<'_>) -> Vec<Pair> {
        let of_inquiry = |inquiry: &'_ Inquiry| {
            let loose = inquiry
                .loose_ends()
                .filter(|&pair| !scene.lasting || inquiry.has_given_up_on(pair));
            loose.collect_vec()
        };
        self.inquiries
            .iter()
            .flat_map(of_inquiry)
            .sorted()
            .dedup()
            .collect()
    }

    /// One for each place and symptom, with both its directions.
    pub fn conclusions(&self, scene: Scene<'_>) -> Vec<Conclusion> {
        let mut conclusions = Vec::new();
        for cause in &self.causes {
            let mirrored = cause.scope.mirrored();
            let is_mirror = |other: &&Cause| other.place == cause.place && other.scope == mirrored;
            let mirror = self
                .causes
                .iter()
                .find(is_mirror)
                .filter(|_| mirrored != cause.scope);
            let is_second = match cause.scope {
                Scope::Pair(pair) => pair.from > pair.to,
                Scope::Host(_, side) | Scope::Group(_, side) => side == Side::Receiving,
                Scope::Between(_) | Scope::Everywhere(_) => false,
            };
            if !(is_second && mirror.is_some()) {
                conclusions.push(SYMPTOMS[cause.place].conclude(&Culprit {
                    scene,
                    cause,
                    mirror,
                }));
            }
        }
        conclusions.extend(self.allowances.notes(&scene).map(Conclusion::Note));
        conclusions
    }

    fn file(&mut self, scene: Scene<'_>, place: usize, job: Job) {
        let lens = Lens {
            scene,
            place,
            causes: &self.causes,
        };
        let cleared = self.inquiries[place].file(&lens, job.pair);
        if let Some(lead) = cleared.filter(|lead| lead.reading.company > job.purpose.company())
            && lens.symptom().kind() == Kind::SlowHost
        {
            self.allowances
                .note_crowded(job.pair, BitsPerSec(lead.reading.cost.recip() as u64));
        }
    }

    fn confirm(&mut self, scene: Scene<'_>, mut cause: Cause) {
        let alone = Culprit {
            scene,
            cause: &cause,
            mirror: None,
        };
        cause.kind = match SYMPTOMS[cause.place].conclude(&alone) {
            Conclusion::Fault(claim) => Some(claim.finding.kind),
            Conclusion::Note(_) => None,
        };
        self.causes
            .retain(|known| (known.place, &known.scope) != (cause.place, &cause.scope));
        self.causes.push(cause);
    }

    /// Every reading on a cause's way either upholds it or speaks against it.
    fn weigh_against_causes(
        &mut self,
        scene: Scene<'_>,
        place: usize,
        pair: Pair,
        load: Duration,
        jobs: &mut Vec<Job>,
    ) {
        for index in (0..self.causes.len()).rev() {
            let lens = Lens {
                scene,
                place,
                causes: &self.causes,
            };
            let cause = &self.causes[index];
            if cause.place != place || !lens.covers(&cause.scope, pair) {
                continue;
            }
            let Some(reading) = lens
                .reading(pair)
                .filter(|reading| reading.weight != Weight::Hint)
            else {
                continue;
            };
            if lens.alibi(pair, cause.level).is_none() {
                let cost = load.div_f64(scene.cluster.settings.budget.0.max(1e-9));
                self.causes[index].uphold(cost, scene.now);
            } else if self.causes[index].doubt(scene.now) {
                self.revise(scene, index, pair, reading.cost, jobs);
            }
        }
    }

    /// The cause's level no longer holds: it has eased, or it is gone.
    fn revise(
        &mut self,
        scene: Scene<'_>,
        index: usize,
        pair: Pair,
        cost: f64,
        jobs: &mut Vec<Job>,
    ) {
        let mut cause = self.causes.remove(index);
        let lens = Lens {
            scene,
            place: cause.place,
            causes: &self.causes,
        };
        if lens.accusation(pair).is_some() {
            (cause.level, cause.usual) = (cost, cost);
            cause.uphold(Duration::ZERO, scene.now);
            self.causes.insert(index, cause);
            return;
        }
        let tried = cause
            .scope
            .tried_pairs(scene.matrix(), scene.cluster.hosts.len());
        let outdated = tried
            .into_iter()
            .filter(|&pair| lens.accusation(pair).is_some());
        jobs.extend(outdated.take(MOST_REFRESHED).map(|pair| Job {
            rail: scene.rail,
            pair,
            metric: lens.symptom().metric(),
            purpose: Purpose::Routine,
        }));
    }

    /// Drops causes that others, or new norms, have come to account for.
    fn drop_needless_causes(&mut self, scene: Scene<'_>) {
        for index in (0..self.causes.len()).rev() {
            let cause = self.causes.remove(index);
            let lens = Lens {
                scene,
                place: cause.place,
                causes: &self.causes,
            };
            let is_accounted_for = |&pair: &Pair| {
                lens.is_explained(pair)
                    || lens
                        .expected(pair)
                        .is_some_and(|expected| !lens.is_worse(cause.level, expected))
            };
            if !cause.witnesses.iter().all(is_accounted_for) {
                self.causes.insert(index, cause);
            }
        }
    }
}
