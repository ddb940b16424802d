//! Locates the faults that probes show on one rail.
//!
//! Bad pairs suggest a *hypothesis*: the one host, group or pair that would explain most of them. A
//! *retest* probes a few pairs alone, and confirms the hypothesis as a *cause*. A cause explains the pairs
//! in its scope only down to its own level, so a worse fault behind it is still found.

mod cause;
mod fault;
pub mod flows;
mod groups;
mod hypothesis;
mod loss;
mod merge;
mod norms;
mod rate_notes;
mod readings;
mod retest;
mod retest_plan;
mod scope;
mod search;
mod symptom;

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;

use self::cause::Cause;
pub use self::fault::LocatedFault;
pub use self::groups::sharing_uplinks;
use self::hypothesis::BadPair;
use self::loss::outages::ShortOutages;
use self::loss::retransmits::Retransmits;
use self::loss::udp_blocked::UdpBlocked;
pub use self::norms::Norms;
use self::rate_notes::RateNotes;
use self::readings::SymptomView;
pub use self::readings::{PortFaults, RailView};
pub use self::scope::Scope;
use self::search::SymptomSearch;
pub use self::symptom::{Conclusion, FlowSymptom, Symptom, SymptomReading, Weight};
use crate::model::{Kind, Metric, Note, Pair, Side};
use crate::plan::{Job, Purpose, budget_period};
use crate::units::BitsPerSec;
use crate::wire::probe::{Measurement, Outcome};

/// After a repair, at most this many outdated cells are measured ahead of their turn.
const MOST_REFRESHED: usize = 1024;

/// How much of a symptom's search must wait, since single flows are being looked into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Nothing,
    /// Pairs that were slow under load are still measured again.
    Blame,
    Everything,
}

#[derive(Debug)]
pub struct FaultLocator {
    /// By symptom.
    searches: Vec<SymptomSearch>,
    outages: ShortOutages,
    retransmits: Retransmits,
    udp_blocked: UdpBlocked,
    causes: Vec<Cause>,
    rate_notes: RateNotes,
    /// Pairs that read far above the norm once, and have been measured again.
    retested_as_fast: HashSet<Pair>,
}

impl FaultLocator {
    pub fn new(symptoms: usize) -> Self {
        Self {
            searches: (0..symptoms).map(|_| SymptomSearch::default()).collect(),
            outages: ShortOutages::default(),
            retransmits: Retransmits::default(),
            udp_blocked: UdpBlocked::default(),
            causes: Vec::new(),
            rate_notes: RateNotes::default(),
            retested_as_fast: HashSet::new(),
        }
    }

    pub fn view<'a>(&'a self, rail: RailView<'a>, symptom_id: usize) -> SymptomView<'a> {
        SymptomView::new(rail, symptom_id, &self.causes)
    }

    pub fn bad_pairs(&self, symptom_id: usize) -> impl Iterator<Item = &BadPair> + Clone {
        self.searches[symptom_id].bad_pairs()
    }

    /// The pairs that were slow only under concurrent bursts, with their rates then.
    pub fn slow_under_load(&self) -> impl Iterator<Item = (Pair, BitsPerSec)> {
        self.rate_notes.slow_under_load()
    }

    pub fn forget_slow_under_load(&mut self, is_covered: impl Fn(Pair) -> bool) {
        self.rate_notes.forget_covered(is_covered);
    }

    /// No retest of this symptom is under way.
    pub fn has_settled(&self, symptom_id: usize) -> bool {
        self.searches[symptom_id].is_settled()
    }

    /// Judges every cell again, for the symptoms whose limits differ from the `earlier` ones.
    pub fn judge_again(&mut self, rail: RailView<'_>, earlier: &Norms) {
        for (symptom_id, search) in self.searches.iter_mut().enumerate() {
            let view = SymptomView::new(rail, symptom_id, &self.causes);
            if view.symptom().has_new_limit(earlier, rail.norms) {
                for (pair, _) in rail.matrix().iter() {
                    search.record_reading(&view, pair);
                }
            }
        }
    }

    /// Takes in a job that has ended: with an outcome that is in the matrix already, or skipped.
    pub fn observe(
        &mut self,
        rail: RailView<'_>,
        job: Job,
        outcome: Option<&Outcome>,
        jobs: &mut Vec<Job>,
    ) {
        let measured = outcome.and_then(|outcome| outcome.result.as_ref().ok());
        self.outages.observe(job, measured, rail.now);
        self.retransmits.observe(job, measured);
        self.udp_blocked.observe(rail, job, measured);
        if let Some(Ok(Measurement::Burst(burst))) = outcome.map(|outcome| &outcome.result) {
            self.rate_notes.note_burst(&rail, job.pair, burst);
        }
        for cause in &mut self.causes {
            if (job.purpose, job.metric)
                == (Purpose::Recheck, rail.symptoms[cause.symptom_id].metric())
            {
                cause.end_recheck(job.pair);
            }
        }
        for (symptom_id, symptom) in rail.symptoms.iter().enumerate() {
            if let Some(outcome) = outcome.filter(|_| symptom.metric() == job.metric) {
                self.update_causes(rail, symptom_id, job.pair, outcome.load, jobs);
                self.record_reading(rail, symptom_id, job);
            }
            if job.purpose.is_urgent() {
                let view = SymptomView::new(rail, symptom_id, &self.causes);
                let confirmed =
                    self.searches[symptom_id].record_result(&view, job, outcome.is_some());
                self.searches[symptom_id].request_retests(&view, jobs);
                confirmed
                    .into_iter()
                    .for_each(|cause| self.confirm(rail, cause));
            }
        }
    }

    /// Drops the causes and bad pairs that something else now explains.
    pub fn prune(&mut self, rail: RailView<'_>) {
        for symptom_id in 0..rail.symptoms.len() {
            let view = SymptomView::new(rail, symptom_id, &self.causes);
            let merged = merge::common_host(&view).or_else(|| merge::common_spine(&view));
            merged
                .into_iter()
                .for_each(|cause| self.confirm(rail, cause));
        }
        self.drop_needless_causes(rail);
        for fault in rail.flow_faults {
            self.rate_notes.forget_covered(|pair| fault.covers(pair));
        }
        self.outages
            .prune(&SymptomView::of_loss(rail, &self.causes));
        for (symptom_id, search) in self.searches.iter_mut().enumerate() {
            search.drop_explained(&SymptomView::new(rail, symptom_id, &self.causes));
        }
    }

    /// `holds` is by symptom.
    pub fn follow_up(&mut self, rail: RailView<'_>, holds: &[Hold], jobs: &mut Vec<Job>) {
        let loss = SymptomView::of_loss(rail, &self.causes);
        self.retransmits.follow_up(&loss, jobs);
        self.outages.watch(&loss, jobs);
        for (symptom_id, symptom) in rail.symptoms.iter().enumerate() {
            let held: HashSet<_> = rail
                .preceding(symptom_id)
                .flat_map(|earlier| self.searches[earlier].suspects())
                .collect();
            let view = SymptomView::new(rail, symptom_id, &self.causes);
            let search = &mut self.searches[symptom_id];
            match holds[symptom_id] {
                Hold::Nothing => search.follow_up(&view, &held, jobs),
                Hold::Blame => search.rule_out_load(&view, jobs),
                Hold::Everything => search.request_retests(&view, jobs),
            }
            if symptom.kind() == Kind::SlowHost {
                // One fast reading is either wrong, or the only sign that most hosts are slow.
                let fast = rail.norms.fast_pairs();
                let unconfirmed = fast
                    .filter(|fast| !fast.is_repeated && self.retested_as_fast.insert(fast.pair));
                for pair in unconfirmed.flat_map(|fast| [fast.pair, fast.pair.reversed()]) {
                    self.searches[symptom_id].remeasure(&view, pair, Purpose::Retest, jobs);
                }
            }
        }
        for cause in self.causes.iter_mut().filter(|_| rail.is_monitoring) {
            jobs.extend(cause.recheck(rail.now).map(|pair| {
                Job::new(
                    rail.id,
                    pair,
                    rail.symptoms[cause.symptom_id].metric(),
                    Purpose::Recheck,
                )
            }));
        }
    }

    pub fn is_settled(&self) -> bool {
        self.searches.iter().all(SymptomSearch::is_settled) && self.retransmits.is_settled()
    }

    /// Bad pairs that no finding or note explains, each with the probe that read badly.
    pub fn unexplained(&self, rail: RailView<'_>) -> Vec<(Pair, Metric)> {
        let is_oversubscribed = self.oversubscription(rail).is_some();
        let mut pairs = Vec::new();
        for (symptom_id, search) in self.searches.iter().enumerate() {
            let view = SymptomView::new(rail, symptom_id, &self.causes);
            let mut bad_pairs = search.unexplained(rail.is_monitoring).collect_vec();
            if is_oversubscribed && view.symptom().metric() == Metric::Bandwidth {
                self.rate_notes.remove_explained(&view, &mut bad_pairs);
            }
            pairs.extend(
                bad_pairs
                    .iter()
                    .map(|bad| (bad.pair, view.symptom().metric())),
            );
        }
        pairs
    }

    /// One for each place and symptom, with both its directions.
    pub fn conclusions(&self, rail: RailView<'_>) -> Vec<Conclusion> {
        let loss = SymptomView::of_loss(rail, &self.causes);
        let mut conclusions = self.outages.conclusions(&loss).collect_vec();
        let busy_loss = rail.norms.busy_loss.note(rail.cluster, rail.id);
        let notes = busy_loss.into_iter().chain(self.udp_blocked.note(rail));
        conclusions.extend(notes.map(Conclusion::Note));
        for cause in &self.causes {
            let reversed = cause.scope.reversed();
            let is_reverse =
                |other: &&Cause| other.symptom_id == cause.symptom_id && other.scope == reversed;
            let reverse = self
                .causes
                .iter()
                .find(is_reverse)
                .filter(|_| reversed != cause.scope);
            let is_second = match cause.scope {
                Scope::Pair(pair) => pair.from > pair.to,
                Scope::Host(_, side) | Scope::Group(_, side) => side == Side::Receiving,
                Scope::Between(_) | Scope::Everywhere(_) => false,
            };
            if !(is_second && reverse.is_some()) {
                let mut conclusion = rail.symptoms[cause.symptom_id].conclude(&LocatedFault {
                    rail,
                    cause,
                    reverse,
                });
                if let Conclusion::Fault(draft) = &mut conclusion {
                    // Within a single check, an inferred group may yet prove to be like all others.
                    draft.is_provisional = !rail.is_monitoring && cause.scope.is_inferred();
                    if !cause.controlled {
                        let hosts = cause.suspect_pairs.iter().flat_map(|pair| pair.hosts());
                        draft.other_suspects = hosts.collect();
                    }
                }
                conclusions.push(conclusion);
            }
        }
        let is_at_fault = |class| {
            let mut faults = self.causes.iter().filter(|cause| cause.kind.is_some());
            faults.any(|cause| cause.scope == Scope::Everywhere(class))
        };
        let norms = rail.norms.rates.iter();
        let on_norms = norms
            .filter(|norm| !is_at_fault(norm.class) && !is_at_fault(None))
            .flat_map(|norm| rate_notes::notes_on_norm(&rail, norm));
        // A bad cable looks like both of these.
        let by_design = itertools::chain(
            self.oversubscription(rail),
            self.rate_notes.flow_limit(&rail),
        );
        let notes = by_design
            .filter(|_| rail.flow_faults.is_empty())
            .chain(on_norms);
        conclusions.extend(notes.map(Conclusion::Note));
        conclusions
    }

    fn record_reading(&mut self, rail: RailView<'_>, symptom_id: usize, job: Job) {
        let view = SymptomView::new(rail, symptom_id, &self.causes);
        let cleared = self.searches[symptom_id].record_reading(&view, job.pair);
        if let Some(bad) =
            cleared.filter(|bad| bad.reading.concurrent_bursts > job.purpose.concurrent_bursts())
            && view.symptom().kind() == Kind::SlowHost
            && view.good_reading(job.pair, bad.reading.cost).is_some()
            && !self.causes.iter().any(|cause| cause.blames(rail, job.pair))
        {
            self.rate_notes.note_slow_under_load(
                job.pair,
                BitsPerSec(bad.reading.cost.recip() as u64),
                job.purpose.concurrent_bursts() == 0,
            );
        }
    }

    /// The note that some paths are slow only under concurrent load, if they are.
    fn oversubscription(&self, rail: RailView<'_>) -> Option<Note> {
        let mut searches = rail.symptoms.iter().zip(&self.searches);
        let (_, slow) = searches.find(|(symptom, _)| symptom.kind() == Kind::SlowHost)?;
        self.rate_notes
            .is_oversubscribed(slow.bad_pairs())
            .then(|| self.rate_notes.oversubscription(&rail))?
    }

    fn confirm(&mut self, rail: RailView<'_>, mut cause: Cause) {
        let alone = LocatedFault {
            rail,
            cause: &cause,
            reverse: None,
        };
        cause.kind = match rail.symptoms[cause.symptom_id].conclude(&alone) {
            Conclusion::Fault(draft) => Some(draft.finding.kind),
            Conclusion::Note(_) => None,
        };
        self.rate_notes
            .forget_covered(|pair| cause.blames(rail, pair));
        self.causes.retain(|known| {
            known.symptom_id != cause.symptom_id || !cause.scope.includes(&known.scope)
        });
        self.causes.push(cause);
    }

    /// Every reading in a cause's scope either confirms the cause or counts towards clearing it.
    fn update_causes(
        &mut self,
        rail: RailView<'_>,
        symptom_id: usize,
        pair: Pair,
        load: Duration,
        jobs: &mut Vec<Job>,
    ) {
        for index in (0..self.causes.len()).rev() {
            let view = SymptomView::new(rail, symptom_id, &self.causes);
            let cause = &self.causes[index];
            if cause.symptom_id != symptom_id || !view.covers(&cause.scope, pair) {
                continue;
            }
            let Some(reading) = view
                .reading(pair)
                .filter(|reading| reading.weight != Weight::Hint)
            else {
                continue;
            };
            if view.good_reading(pair, cause.level).is_none() {
                let cost = budget_period(load, rail.cluster.settings().budget);
                self.causes[index].record_bad(pair, cost, rail.now);
            } else if self.causes[index].record_good(pair, rail.now) {
                self.revise(rail, index, pair, reading.cost, jobs);
            }
        }
    }

    /// The cause's level no longer holds: the fault has eased, or is gone.
    fn revise(
        &mut self,
        rail: RailView<'_>,
        index: usize,
        pair: Pair,
        cost: f64,
        jobs: &mut Vec<Job>,
    ) {
        let mut cause = self.causes.remove(index);
        let view = SymptomView::new(rail, cause.symptom_id, &self.causes);
        if view.bad_reading(pair).is_some() {
            (cause.level, cause.usual) = (cost, cost);
            cause.record_bad(pair, Duration::ZERO, rail.now);
            self.causes.insert(index, cause);
            return;
        }
        self.refresh(rail, cause.symptom_id, &cause.scope, jobs);
    }

    /// Measures the cells that still show a fault which has cleared.
    pub fn refresh(
        &self,
        rail: RailView<'_>,
        symptom_id: usize,
        scope: &Scope,
        jobs: &mut Vec<Job>,
    ) {
        let view = self.view(rail, symptom_id);
        let tried = scope.tried_pairs(rail.matrix(), rail.cluster.hosts().len());
        let outdated = tried
            .into_iter()
            .filter(|&pair| view.bad_reading(pair).is_some());
        jobs.extend(
            outdated
                .take(MOST_REFRESHED)
                .map(|pair| Job::new(rail.id, pair, view.symptom().metric(), Purpose::Routine)),
        );
    }

    /// Drops causes that others, or new norms, have come to account for.
    fn drop_needless_causes(&mut self, rail: RailView<'_>) {
        // Pairs are looked at first, since a host and its pairs account for each other.
        self.causes
            .sort_by_key(|cause| matches!(cause.scope, Scope::Pair(_)));
        for index in (0..self.causes.len()).rev() {
            let cause = self.causes.remove(index);
            let view = SymptomView::new(rail, cause.symptom_id, &self.causes);
            let is_accounted_for = |&pair: &Pair| {
                let expected = view.expected(pair).filter(|_| !cause.lowers_the_norm());
                view.is_explained(pair)
                    || expected.is_some_and(|expected| !view.is_worse(cause.level, expected))
            };
            if cause.suspect_pairs.iter().all(is_accounted_for) {
                // The dropped cause may have been all that explained the other pairs in its scope.
                let hosts = rail.cluster.hosts().len();
                for pair in cause.scope.tried_pairs(rail.matrix(), hosts) {
                    self.searches[cause.symptom_id].record_reading(&view, pair);
                }
            } else {
                self.causes.insert(index, cause);
            }
        }
    }
}
