//! Locates the faults that probes show on one rail.
//!
//! A bad reading is a *lead*. Leads suggest a *hypothesis*: the one place, a host, a group or a
//! pair, that would explain most of them. A *trial* retests a few pairs alone, and confirms it as a
//! *cause*. A cause explains the pairs on its way only down to its own level, so a worse fault
//! behind it is still found.

mod busy_loss;
mod cause;
mod company;
mod culprit;
mod groups;
mod hypothesis;
mod inquiry;
mod lineup;
mod merge;
mod norms;
mod outages;
mod retransmits;
mod scene;
mod scope;
mod symptom;
mod trial;
mod udp_blocked;

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;

use self::cause::Cause;
use self::company::Allowances;
pub use self::culprit::LocatedFault;
use self::inquiry::Inquiry;
pub use self::norms::{Norms, median};
use self::outages::Outages;
use self::retransmits::Retransmits;
use self::scene::Lens;
pub use self::scene::{Scene, Testimony};
pub use self::scope::{Scope, Side};
pub use self::symptom::{Conclusion, Reading, Symptom, Weight};
use self::udp_blocked::UdpBlocked;
use super::symptoms::SYMPTOMS;
use crate::model::{Kind, Metric, Note, Pair};
use crate::plan::{Job, Purpose, time_to_earn};
use crate::units::BitsPerSec;
use crate::wire::probe::{Measurement, Outcome};

/// After a repair, at most this many outdated cells are measured ahead of their turn.
const MOST_REFRESHED: usize = 1024;

#[derive(Debug)]
pub struct Case {
    /// One for each of [`SYMPTOMS`].
    inquiries: Vec<Inquiry>,
    outages: Outages,
    retransmits: Retransmits,
    udp_blocked: UdpBlocked,
    causes: Vec<Cause>,
    allowances: Allowances,
    /// Pairs that read far above the norm once, and have been measured again.
    retested_as_fast: HashSet<Pair>,
}

impl Case {
    pub fn open() -> Self {
        Self {
            inquiries: SYMPTOMS.iter().map(|_| Inquiry::default()).collect(),
            outages: Outages::default(),
            retransmits: Retransmits::default(),
            udp_blocked: UdpBlocked::default(),
            causes: Vec::new(),
            allowances: Allowances::default(),
            retested_as_fast: HashSet::new(),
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
        let measured = outcome.and_then(|outcome| outcome.result.as_ref().ok());
        self.outages.observe(job, measured, scene.now);
        self.retransmits.observe(job, measured);
        self.udp_blocked.observe(scene, job, measured);
        if let Some(Ok(Measurement::Burst(burst))) = outcome.map(|outcome| &outcome.result) {
            self.allowances.note_burst(job.pair, burst);
        }
        for cause in &mut self.causes {
            if (job.purpose, job.metric) == (Purpose::Recheck, SYMPTOMS[cause.place].metric()) {
                cause.end_recheck(job.pair);
            }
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
        for place in 0..SYMPTOMS.len() {
            let lens = Lens {
                scene,
                place,
                causes: &self.causes,
            };
            let merged = merge::common_host(&lens).or_else(|| merge::common_spine(&lens));
            merged
                .into_iter()
                .for_each(|cause| self.confirm(scene, cause));
        }
        self.drop_needless_causes(scene);
        self.outages.tidy(&Lens::of_loss(scene, &self.causes));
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
        let loss = Lens::of_loss(scene, &self.causes);
        self.retransmits.pursue(&loss, jobs);
        self.outages.watch(&loss, jobs);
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
            if symptom.kind() == Kind::SlowHost {
                // One fast reading is either wrong, or the only sign that most hosts are slow.
                let fast = scene.norms.fast_pairs();
                let unconfirmed = fast
                    .filter(|fast| !fast.is_repeated && self.retested_as_fast.insert(fast.pair));
                for pair in unconfirmed.flat_map(|fast| [fast.pair, fast.pair.reversed()]) {
                    self.inquiries[place].remeasure(&lens, pair, Purpose::Retest, jobs);
                }
            }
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
        self.inquiries.iter().all(Inquiry::is_settled) && self.retransmits.is_settled()
    }

    /// Bad pairs that no finding or note explains.
    pub fn loose_ends(&self, scene: Scene<'_>) -> Vec<Pair> {
        let is_oversubscribed = self.oversubscription(scene).is_some();
        let mut pairs = Vec::new();
        for (place, inquiry) in self.inquiries.iter().enumerate() {
            let lens = Lens {
                scene,
                place,
                causes: &self.causes,
            };
            let mut leads = inquiry.loose_ends(scene.lasting).collect_vec();
            if is_oversubscribed && lens.symptom().metric() == Metric::Bandwidth {
                self.allowances.remove_explained(&lens, &mut leads);
            }
            pairs.extend(leads.iter().map(|lead| lead.pair));
        }
        pairs.into_iter().sorted().dedup().collect()
    }

    /// One for each place and symptom, with both its directions.
    pub fn conclusions(&self, scene: Scene<'_>) -> Vec<Conclusion> {
        let loss = Lens::of_loss(scene, &self.causes);
        let mut conclusions = self.outages.conclusions(&loss).collect_vec();
        let busy_loss = scene.norms.busy_loss.note(scene.cluster, scene.rail);
        let notes = busy_loss.into_iter().chain(self.udp_blocked.note(scene));
        conclusions.extend(notes.map(Conclusion::Note));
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
                let mut conclusion = SYMPTOMS[cause.place].conclude(&LocatedFault {
                    scene,
                    cause,
                    mirror,
                });
                if let Conclusion::Fault(claim) = &mut conclusion {
                    // Within a single check, an inferred group may yet prove to be like all others.
                    claim.is_provisional = !scene.lasting && cause.scope.is_inferred();
                    if !cause.controlled {
                        let hosts = cause.witnesses.iter().flat_map(|pair| pair.hosts());
                        claim.other_suspects = hosts.collect();
                    }
                }
                conclusions.push(conclusion);
            }
        }
        let is_at_fault = |class| {
            let mut faults = self.causes.iter().filter(|cause| cause.kind.is_some());
            faults.any(|cause| cause.scope == Scope::Everywhere(class))
        };
        let norms = scene.norms.rates.iter();
        let on_norms = norms
            .filter(|norm| !is_at_fault(norm.class) && !is_at_fault(None))
            .flat_map(|norm| company::notes_on_norm(&scene, norm));
        let notes = itertools::chain!(
            self.oversubscription(scene),
            self.allowances.flow_limit(&scene),
            on_norms
        );
        conclusions.extend(notes.map(Conclusion::Note));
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
            && lens.alibi(job.pair, lead.reading.cost).is_some()
            && !self
                .causes
                .iter()
                .any(|cause| cause.blames(scene, job.pair))
        {
            self.allowances.note_crowded(
                job.pair,
                BitsPerSec(lead.reading.cost.recip() as u64),
                job.purpose.company() == 0,
            );
        }
    }

    /// The note that some paths are slow only under concurrent load, if they are.
    fn oversubscription(&self, scene: Scene<'_>) -> Option<Note> {
        let mut inquiries = SYMPTOMS.iter().zip(&self.inquiries);
        let (_, slow) = inquiries.find(|(symptom, _)| symptom.kind() == Kind::SlowHost)?;
        self.allowances
            .is_oversubscribed(slow.leads())
            .then(|| self.allowances.oversubscription(&scene))?
    }

    fn confirm(&mut self, scene: Scene<'_>, mut cause: Cause) {
        let alone = LocatedFault {
            scene,
            cause: &cause,
            mirror: None,
        };
        cause.kind = match SYMPTOMS[cause.place].conclude(&alone) {
            Conclusion::Fault(claim) => Some(claim.finding.kind),
            Conclusion::Note(_) => None,
        };
        self.allowances
            .forget_crowded(|pair| cause.blames(scene, pair));
        self.causes
            .retain(|known| known.place != cause.place || !cause.scope.includes(&known.scope));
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
                let cost = time_to_earn(load, scene.cluster.settings.budget);
                self.causes[index].uphold(pair, cost, scene.now);
            } else if self.causes[index].doubt(pair, scene.now) {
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
            cause.uphold(pair, Duration::ZERO, scene.now);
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
        // Pairs are looked at first, since a host and its pairs account for each other.
        self.causes
            .sort_by_key(|cause| matches!(cause.scope, Scope::Pair(_)));
        for index in (0..self.causes.len()).rev() {
            let cause = self.causes.remove(index);
            let lens = Lens {
                scene,
                place: cause.place,
                causes: &self.causes,
            };
            let is_accounted_for = |&pair: &Pair| {
                let expected = lens.expected(pair).filter(|_| !cause.lowers_the_norm());
                lens.is_explained(pair)
                    || expected.is_some_and(|expected| !lens.is_worse(cause.level, expected))
            };
            if cause.witnesses.iter().all(is_accounted_for) {
                // It may have been all that explained the other pairs on its way.
                let hosts = scene.cluster.hosts.len();
                for pair in cause.scope.tried_pairs(scene.matrix(), hosts) {
                    self.inquiries[cause.place].file(&lens, pair);
                }
            } else {
                self.causes.insert(index, cause);
            }
        }
    }
}
