//! The hunt for one symptom's causes on one rail.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;

use super::cause::Cause;
use super::groups::Tangles;
use super::hypothesis::{self, Hypothesis, Lead};
use super::lineup;
use super::scene::{Lens, Scene};
use super::scope::{Scope, Side};
use super::symptom::{Reading, Weight};
use super::trial::{Ruling, Trial};
use crate::model::{HostId, Metric, Pair};
use crate::plan::{Job, Purpose};
use crate::units::Moment;

/// A place that has had this many trials with no result is left alone; in a long run, for a while.
const MOST_ATTEMPTS: u8 = 4;
const COOLING_OFF: Duration = Duration::from_secs(10);
/// Trials of bandwidth take turns anyway, while those of latency run side by side.
const OPEN_TRIALS: [usize; 2] = [16, 4];
/// In a long run most cells are old, and a group's fault takes this long to show its outline.
const UNTANGLING: Duration = Duration::from_secs(180);
/// This many leads or fewer are quicker to retest one at a time than in thinning company.
const FEW_LEADS: usize = 4;
/// The size of one batch of crowded leads. Other rails get their turn between batches.
const THINNED_PER_HOST: usize = 2;
/// Of many crowded leads this many are first measured alone, which soon shows if load is the cause.
const SAMPLED_ALONE: usize = 8;
/// This many bad readings alone, to or from one host and not yet undone by a retest, are no chance.
const BEYOND_CHANCE: usize = 3;

#[derive(Debug, Default)]
pub struct Inquiry {
    leads: BTreeMap<Pair, Lead>,
    trials: Vec<Trial>,
    /// Pairs that are being measured again, outside any trial.
    awaited: BTreeSet<Pair>,
    attempts: HashMap<Scope, Attempts>,
    /// Trials refuted in a row: a sign that the leads are bad only in company.
    refuted_in_a_row: u8,
    has_sampled_alone: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Attempts {
    count: u8,
    latest: Moment,
    /// Leads from before it was last refuted don't count.
    counts_from: Moment,
}

impl Inquiry {
    /// Files the pair's latest reading. Gives back the lead that it replaces, if it is good.
    pub fn file(&mut self, lens: &Lens<'_>, pair: Pair) -> Option<Lead> {
        let Some(reading) = lens.accusation(pair) else {
            // A short train that lost nothing doesn't undo one that did.
            let clears = || {
                lens.reading(pair)
                    .is_none_or(|reading| reading.weight != Weight::Hint)
            };
            return (self.leads.contains_key(&pair) && clears())
                .then(|| self.leads.remove(&pair))?;
        };
        let known = self.leads.get(&pair);
        let is_new = known.is_none_or(|lead| lead.reading != reading);
        let times_alone = known.map_or(0, |lead| lead.times_alone);
        let lead = Lead {
            pair,
            reading,
            since: known.map_or(reading.at, |lead| lead.since),
            times_alone: times_alone.saturating_add(u8::from(is_new && reading.company == 0)),
        };
        self.leads.insert(pair, lead);
        None
    }

    /// Lets the trials that awaited a job hear it, and gives the causes that it confirms.
    pub fn hear(&mut self, lens: &Lens<'_>, job: Job, was_measured: bool) -> Vec<Cause> {
        let is_own = job.metric == lens.symptom().metric() && job.purpose.is_urgent();
        if is_own && self.awaited.remove(&job.pair) && !was_measured {
            self.attempt(Scope::Pair(job.pair), lens.scene.now);
        }
        let mut confirmed = Vec::new();
        for mut trial in std::mem::take(&mut self.trials) {
            let ruling = if trial.awaited(lens) != Some(job) {
                None
            } else if was_measured {
                trial.hear(lens)
            } else {
                Some(Ruling::Undecided)
            };
            match ruling {
                None => self.trials.push(trial),
                Some(Ruling::Confirmed(cause)) => {
                    self.attempt(trial.scope, lens.scene.now);
                    self.refuted_in_a_row = 0;
                    confirmed.push(cause);
                }
                Some(Ruling::Refuted) => {
                    self.attempt(trial.scope, lens.scene.now).counts_from = lens.scene.now;
                    self.refuted_in_a_row = self.refuted_in_a_row.saturating_add(1);
                }
                Some(Ruling::Undecided) => _ = self.attempt(trial.scope, lens.scene.now),
            }
        }
        confirmed
    }

    /// Asks for the retests that the open trials need next.
    pub fn press_on(&mut self, lens: &Lens<'_>, jobs: &mut Vec<Job>) {
        let wanted = self
            .trials
            .iter_mut()
            .filter_map(|trial| trial.next_probe(lens));
        jobs.extend(wanted);
    }

    /// Causes, norms and hosts may all have changed since a lead was filed.
    pub fn drop_explained_leads(&mut self, lens: &Lens<'_>) {
        self.leads
            .retain(|&pair, lead| lens.is_telling(pair, lead.reading.cost));
    }

    /// Follows up the leads, but for those of hosts that are suspected of an earlier symptom.
    pub fn pursue(&mut self, lens: &Lens<'_>, held: &HashSet<HostId>, jobs: &mut Vec<Job>) {
        let Scene { now, lasting, .. } = lens.scene;
        self.attempts
            .retain(|_, attempts| !lasting || now.since(attempts.latest) < COOLING_OFF);

        let is_on_trial = |pair| {
            self.trials
                .iter()
                .any(|trial| lens.covers(&trial.scope, pair))
        };
        let (on_hold, mut open): (Vec<Lead>, Vec<Lead>) = (self.leads.values())
            .filter(|lead| !self.awaited.contains(&lead.pair) && !is_on_trial(lead.pair))
            .partition(|lead| lead.pair.hosts().iter().any(|host| held.contains(host)));

        if self.refuted_in_a_row > 1 && self.thin_out(lens, &mut open, jobs) {
            self.refuted_in_a_row = 1;
        }
        while self.has_room(lens) {
            let Some(wide) = hypothesis::best(lens, &open, |scope| self.counts_from(scope)) else {
                // What is left may look different once the wider suspects are judged.
                if self.thin_out(lens, &mut open, jobs)
                    && self
                        .trials
                        .iter()
                        .all(|trial| matches!(trial.scope, Scope::Pair(_)))
                {
                    self.try_pairs(lens, &open, jobs);
                }
                break;
            };
            // A group's border is drawn only once the hosts near it are judged.
            let has_host_on_trial = self
                .trials
                .iter()
                .any(|trial| matches!(trial.scope, Scope::Host(..)));
            if wide.scope.is_inferred() && (has_host_on_trial || (!lasting && !on_hold.is_empty()))
            {
                break;
            }
            let scope = wide.scope.clone();
            if self.open_trial(lens, wide) {
                open.retain(|lead| !lens.covers(&scope, lead.pair));
            }
        }
        self.sample_alone(lens, &open, jobs);
        self.press_on(lens, jobs);
    }

    /// The hosts of the leads that are still being followed.
    pub fn suspects(&self) -> impl Iterator<Item = HostId> {
        let is_busy = !self.is_settled();
        self.leads
            .keys()
            .filter(move |_| is_busy)
            .flat_map(|pair| pair.hosts())
    }

    pub fn is_settled(&self) -> bool {
        self.trials.is_empty() && self.awaited.is_empty()
    }

    pub fn leads(&self) -> impl Iterator<Item = &Lead> + Clone {
        self.leads.values()
    }

    /// Bad pairs that no cause was found for. A `lasting` run may end just after a disturbed probe,
    /// so there a lead counts only once retests have failed on it, or it can't be chance.
    pub fn loose_ends(&self, lasting: bool) -> impl Iterator<Item = &Lead> {
        let mut bad_readings = HashMap::<_, usize>::new();
        for lead in self.leads.values().filter(|_| lasting) {
            for end in Side::ends(lead.pair) {
                *bad_readings.entry(end).or_default() += usize::from(lead.times_alone);
            }
        }
        self.leads.values().filter(move |lead| {
            !lasting
                || self.has_given_up_on(lead.pair)
                || (Side::ends(lead.pair).iter()).any(|end| bad_readings[end] >= BEYOND_CHANCE)
        })
    }

    fn has_given_up_on(&self, pair: Pair) -> bool {
        self.counts_from(&Scope::Pair(pair)).is_none()
    }

    /// Takes a batch of the leads that had company out of `open`, and measures them again in less.
    /// Tells whether that was all of them.
    fn thin_out(&mut self, lens: &Lens<'_>, open: &mut Vec<Lead>, jobs: &mut Vec<Job>) -> bool {
        if self.sample_alone(lens, open, jobs) {
            return false;
        }
        let is_crowded =
            |lead: &mut Lead| lead.reading.company > 0 && !self.has_given_up_on(lead.pair);
        let mut crowded = open.extract_if(.., is_crowded).collect_vec();
        // In their own order neighbours would run together, and share their uplinks again.
        fastrand::Rng::with_seed(crowded.len() as u64).shuffle(&mut crowded);
        let are_few = crowded.len() <= FEW_LEADS;
        // Those in the most company are the quickest to measure again.
        crowded.sort_by_key(|lead| lead.reading.company.leading_zeros());
        let batch = THINNED_PER_HOST * lens.scene.cluster.hosts.len();
        let is_all = crowded.len() <= batch;
        open.extend(crowded.drain(batch.min(crowded.len())..));
        for lead in crowded {
            let purpose = match lens.symptom().metric() {
                Metric::Latency => lens.symptom().retest(),
                Metric::Bandwidth if are_few => Purpose::Thinned { company: 0 },
                Metric::Bandwidth => Purpose::Thinned {
                    company: lead.reading.company / 4,
                },
            };
            self.remeasure(lens, lead.pair, purpose, jobs);
        }
        is_all
    }

    /// Measures a sample of the crowded leads alone, the first time that they outnumber the hosts.
    fn sample_alone(&mut self, lens: &Lens<'_>, open: &[Lead], jobs: &mut Vec<Job>) -> bool {
        let crowded = open.iter().filter(|lead| lead.reading.company > 0);
        if self.has_sampled_alone
            || lens.symptom().metric() != Metric::Bandwidth
            || crowded.clone().count() <= lens.scene.cluster.hosts.len()
        {
            return false;
        }
        self.has_sampled_alone = true;
        for lead in fastrand::Rng::with_seed(0).choose_multiple(crowded, SAMPLED_ALONE) {
            self.remeasure(lens, lead.pair, Purpose::Thinned { company: 0 }, jobs);
        }
        true
    }

    fn has_room(&self, lens: &Lens<'_>) -> bool {
        self.trials.len() < OPEN_TRIALS[lens.symptom().metric() as usize]
    }

    /// Tries leads as faults of their own, unless they may yet turn out to be a group's.
    fn try_pairs(&mut self, lens: &Lens<'_>, open: &[Lead], jobs: &mut Vec<Job>) {
        let leads = self.leads.values().copied().collect_vec();
        let tangles = Tangles::of(&leads);
        let onset = hypothesis::onset(&leads).unwrap_or_default();
        let is_unknown = |link: Pair, level: f64| {
            let is_fresh = |known: Reading| known.at >= onset && known.weight != Weight::Hint;
            let is_known = [link, link.reversed()]
                .into_iter()
                .filter_map(|way| lens.reading(way))
                .any(is_fresh);
            !is_known && lens.is_telling(link, level) && !self.has_given_up_on(link)
        };
        let links = open.iter().flat_map(|lead| {
            tangles
                .links(lead.pair)
                .into_iter()
                .flatten()
                .filter(|&link| is_unknown(link, lead.reading.cost))
        });
        let links = links.unique().take(FEW_LEADS).collect_vec();
        let is_young = lens.scene.lasting && lens.scene.now.since(onset) < UNTANGLING;
        let is_waiting = |lead: &&Lead| is_young && tangles.links(lead.pair).is_some();
        let waiting = open.iter().filter(is_waiting).collect_vec();
        if !links.is_empty() || !waiting.is_empty() {
            // The run may end during the wait, so chance is ruled out first.
            let unconfirmed = waiting
                .iter()
                .filter(|lead| lead.times_alone < 2 && !self.has_given_up_on(lead.pair));
            let unconfirmed = unconfirmed.map(|lead| lead.pair).take(FEW_LEADS);
            for pair in unconfirmed.collect_vec() {
                self.remeasure(lens, pair, lens.symptom().retest(), jobs);
            }
            for link in links {
                self.attempt(Scope::Pair(link), lens.scene.now);
                self.remeasure(lens, link, lens.symptom().retest(), jobs);
            }
            return;
        }
        for lead in open {
            let is_due = self.has_room(lens) && !self.has_given_up_on(lead.pair);
            if is_due && !self.open_trial(lens, Hypothesis::of_pair(lead)) {
                // A fresh reading either clears the pair, or counts anew against its hosts.
                self.remeasure(lens, lead.pair, lens.symptom().retest(), jobs);
            }
        }
    }

    fn open_trial(&mut self, lens: &Lens<'_>, hypothesis: Hypothesis) -> bool {
        let Some(lineup) = lineup::pick(lens, &hypothesis) else {
            self.attempt(hypothesis.scope, lens.scene.now).count = MOST_ATTEMPTS;
            return false;
        };
        self.trials.push(Trial::new(lens, hypothesis, lineup));
        true
    }

    /// Measures a pair again, outside any trial.
    pub fn remeasure(
        &mut self,
        lens: &Lens<'_>,
        pair: Pair,
        purpose: Purpose,
        jobs: &mut Vec<Job>,
    ) {
        if self.awaited.insert(pair) {
            let (rail, metric) = (lens.scene.rail, lens.symptom().metric());
            jobs.push(Job {
                rail,
                pair,
                metric,
                purpose,
            });
        }
    }

    fn attempt(&mut self, scope: Scope, now: Moment) -> &mut Attempts {
        let attempts = self.attempts.entry(scope).or_default();
        attempts.count = attempts.count.saturating_add(1);
        attempts.latest = now;
        attempts
    }

    fn counts_from(&self, scope: &Scope) -> Option<Moment> {
        let attempts = self.attempts.get(scope).copied().unwrap_or_default();
        (attempts.count < MOST_ATTEMPTS).then_some(attempts.counts_from)
    }
}
