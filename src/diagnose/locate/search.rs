//! The search for one symptom's causes on one rail.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;

use super::cause::Cause;
use super::groups::BadPeers;
use super::hypothesis::{self, BadPair, Hypothesis};
use super::readings::{RailView, SymptomView};
use super::retest::{Retest, RetestResult};
use super::retest_plan;
use super::scope::Scope;
use super::symptom::{SymptomReading, Weight};
use crate::model::{HostId, Metric, Pair, Side};
use crate::plan::{Job, Purpose};
use crate::units::Moment;

/// A scope is given up after this many inconclusive retests; in a monitoring run, until `RETRY_AFTER`.
const MOST_ATTEMPTS: u8 = 4;
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// Retests of bandwidth take turns anyway, while those of latency run side by side.
const MOST_OPEN_RETESTS: [usize; 2] = [16, 4];
/// In a monitoring run most cells are old, and it takes this long to show which hosts a group has.
const GROUP_WAIT: Duration = Duration::from_secs(180);
/// This many bad pairs or fewer are quicker to retest one at a time than under less and less load.
const FEW_PAIRS: usize = 4;
/// Sets the size of one batch of pairs to measure again. Other rails get their turn between batches.
const BATCH_PER_HOST: usize = 2;
/// Of many pairs that were slow under load, this many are first measured alone, which soon shows whether
/// load is the cause.
const SAMPLED_ALONE: usize = 8;
/// This many bad readings alone, to or from one host and not yet undone by a retest, are no chance.
const BEYOND_CHANCE: usize = 3;

#[derive(Debug, Default)]
pub struct SymptomSearch {
    bad_pairs: BTreeMap<Pair, BadPair>,
    retests: Vec<Retest>,
    /// Pairs that are being measured again, outside any retest.
    awaited: BTreeSet<Pair>,
    attempts: HashMap<Scope, Attempts>,
    /// Retests refuted in a row: a sign that the bad pairs are bad only under concurrent load.
    refuted_in_a_row: u8,
    has_sampled_alone: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Attempts {
    count: u8,
    latest: Moment,
    /// Bad pairs from before the scope was last refuted don't count.
    counts_from: Moment,
}

impl SymptomSearch {
    /// Records the pair's latest reading. If it is good, returns the bad one that it replaces.
    pub fn record_reading(&mut self, view: &SymptomView<'_>, pair: Pair) -> Option<BadPair> {
        let Some(reading) = view.bad_reading(pair) else {
            // A short train that lost nothing doesn't undo one that did.
            let clears = || {
                view.reading(pair)
                    .is_none_or(|reading| reading.weight != Weight::Hint)
            };
            return (self.bad_pairs.contains_key(&pair) && clears())
                .then(|| self.bad_pairs.remove(&pair))?;
        };
        let known = self.bad_pairs.get(&pair);
        let is_new = known.is_none_or(|bad| bad.reading != reading);
        let times_alone = known.map_or(0, |bad| bad.times_alone);
        let bad = BadPair {
            pair,
            reading,
            since: known.map_or(reading.at, |bad| bad.since),
            times_alone: times_alone
                .saturating_add(u8::from(is_new && reading.concurrent_bursts == 0)),
        };
        self.bad_pairs.insert(pair, bad);
        None
    }

    /// Passes a finished job to the retests that awaited it, and returns the causes that it confirms.
    pub fn record_result(
        &mut self,
        view: &SymptomView<'_>,
        job: Job,
        was_measured: bool,
    ) -> Vec<Cause> {
        let is_own = job.metric == view.symptom().metric() && job.purpose.is_urgent();
        if is_own && self.awaited.remove(&job.pair) && !was_measured {
            self.attempt(Scope::Pair(job.pair), view.rail.now);
        }
        let mut confirmed = Vec::new();
        for mut retest in std::mem::take(&mut self.retests) {
            let result = if retest.awaited(view) != Some(job) {
                None
            } else if was_measured {
                retest.record_result(view)
            } else {
                Some(RetestResult::Inconclusive)
            };
            match result {
                None => self.retests.push(retest),
                Some(RetestResult::Confirmed(cause)) => {
                    self.attempt(retest.scope, view.rail.now);
                    self.refuted_in_a_row = 0;
                    confirmed.push(cause);
                }
                Some(RetestResult::Refuted) => {
                    self.attempt(retest.scope, view.rail.now).counts_from = view.rail.now;
                    self.refuted_in_a_row = self.refuted_in_a_row.saturating_add(1);
                }
                Some(RetestResult::Inconclusive) => _ = self.attempt(retest.scope, view.rail.now),
            }
        }
        confirmed
    }

    /// Asks for the next probe of each open retest.
    pub fn request_retests(&mut self, view: &SymptomView<'_>, jobs: &mut Vec<Job>) {
        let wanted = self
            .retests
            .iter_mut()
            .filter_map(|retest| retest.next_probe(view));
        jobs.extend(wanted);
    }

    /// Causes, norms and hosts may all have changed since a bad pair was recorded.
    pub fn drop_explained(&mut self, view: &SymptomView<'_>) {
        self.bad_pairs
            .retain(|&pair, bad| view.would_show(pair, bad.reading.cost));
    }

    /// Measures the pairs that were slow under load again under less, and blames nothing.
    pub fn rule_out_load(&mut self, view: &SymptomView<'_>, jobs: &mut Vec<Job>) {
        if self.awaited.is_empty() {
            let mut open = self.bad_pairs.values().copied().collect_vec();
            self.retest_with_less_load(view, &mut open, jobs);
        }
        self.request_retests(view, jobs);
    }

    /// Follows up the bad pairs, but for those of hosts that are suspected of an earlier symptom.
    pub fn follow_up(
        &mut self,
        view: &SymptomView<'_>,
        held: &HashSet<HostId>,
        jobs: &mut Vec<Job>,
    ) {
        let RailView {
            now, is_monitoring, ..
        } = view.rail;
        self.attempts
            .retain(|_, attempts| !is_monitoring || now.since(attempts.latest) < RETRY_AFTER);

        let is_under_retest = |pair| {
            self.retests
                .iter()
                .any(|retest| view.covers(&retest.scope, pair))
        };
        let (on_hold, mut open): (Vec<BadPair>, Vec<BadPair>) = (self.bad_pairs.values())
            .filter(|bad| !self.awaited.contains(&bad.pair) && !is_under_retest(bad.pair))
            .partition(|bad| bad.pair.hosts().iter().any(|host| held.contains(host)));

        if self.refuted_in_a_row > 1 && self.retest_with_less_load(view, &mut open, jobs) {
            self.refuted_in_a_row = 1;
        }
        while self.has_room(view) {
            let Some(wide) = hypothesis::best(view, &open, |scope| self.counts_from(scope)) else {
                // What is left may look different once the wider suspects are judged.
                if self.retest_with_less_load(view, &mut open, jobs)
                    && self
                        .retests
                        .iter()
                        .all(|retest| matches!(retest.scope, Scope::Pair(_)))
                {
                    self.try_pairs(view, &open, jobs);
                }
                break;
            };
            // A group's border is drawn only once the hosts near it are judged.
            let has_host_under_retest = self
                .retests
                .iter()
                .any(|retest| matches!(retest.scope, Scope::Host(..)));
            if wide.scope.is_inferred()
                && (has_host_under_retest || (!is_monitoring && !on_hold.is_empty()))
            {
                break;
            }
            let scope = wide.scope.clone();
            if self.start_retest(view, wide) {
                open.retain(|bad| !view.covers(&scope, bad.pair));
            }
        }
        self.sample_alone(view, &open, jobs);
        self.request_retests(view, jobs);
    }

    /// The hosts of the bad pairs that are still being followed.
    pub fn suspects(&self) -> impl Iterator<Item = HostId> {
        let is_busy = !self.is_settled();
        self.bad_pairs
            .keys()
            .filter(move |_| is_busy)
            .flat_map(|pair| pair.hosts())
    }

    pub fn is_settled(&self) -> bool {
        self.retests.is_empty() && self.awaited.is_empty()
    }

    pub fn bad_pairs(&self) -> impl Iterator<Item = &BadPair> + Clone {
        self.bad_pairs.values()
    }

    /// Bad pairs that no cause was found for. A monitoring run may end just after a disturbed probe, so
    /// there a pair counts only once retests have failed on it, or it can't be chance.
    pub fn unexplained(&self, is_monitoring: bool) -> impl Iterator<Item = &BadPair> {
        let mut bad_readings = HashMap::<_, usize>::new();
        for bad in self.bad_pairs.values().filter(|_| is_monitoring) {
            for end in Side::ends(bad.pair) {
                *bad_readings.entry(end).or_default() += usize::from(bad.times_alone);
            }
        }
        self.bad_pairs.values().filter(move |bad| {
            !is_monitoring
                || self.has_given_up_on(bad.pair)
                || (Side::ends(bad.pair).iter()).any(|end| bad_readings[end] >= BEYOND_CHANCE)
        })
    }

    fn has_given_up_on(&self, pair: Pair) -> bool {
        self.counts_from(&Scope::Pair(pair)).is_none()
    }

    /// Takes a batch of the pairs that were slow under load out of `open`, and measures them again under
    /// less. Returns whether that was all of them.
    fn retest_with_less_load(
        &mut self,
        view: &SymptomView<'_>,
        open: &mut Vec<BadPair>,
        jobs: &mut Vec<Job>,
    ) -> bool {
        if self.sample_alone(view, open, jobs) {
            return false;
        }
        let was_under_load = |bad: &mut BadPair| {
            bad.reading.concurrent_bursts > 0 && !self.has_given_up_on(bad.pair)
        };
        let mut under_load = open.extract_if(.., was_under_load).collect_vec();
        // In their own order neighbours would run together, and share their uplinks again.
        fastrand::Rng::with_seed(under_load.len() as u64).shuffle(&mut under_load);
        let are_few = under_load.len() <= FEW_PAIRS;
        // The pairs that ran beside the most bursts are the quickest to measure again.
        under_load.sort_by_key(|bad| bad.reading.concurrent_bursts.leading_zeros());
        let batch = BATCH_PER_HOST * view.rail.cluster.hosts().len();
        let is_all = under_load.len() <= batch;
        open.extend(under_load.drain(batch.min(under_load.len())..));
        for bad in under_load {
            let purpose = match view.symptom().metric() {
                Metric::Latency => view.symptom().retest(),
                Metric::Bandwidth if are_few => Purpose::LimitedLoad {
                    concurrent_bursts: 0,
                },
                Metric::Bandwidth => Purpose::LimitedLoad {
                    concurrent_bursts: bad.reading.concurrent_bursts / 4,
                },
            };
            self.remeasure(view, bad.pair, purpose, jobs);
        }
        is_all
    }

    /// The first time that more pairs are slow under load than there are hosts, measures a sample of them
    /// alone.
    fn sample_alone(
        &mut self,
        view: &SymptomView<'_>,
        open: &[BadPair],
        jobs: &mut Vec<Job>,
    ) -> bool {
        let under_load = open.iter().filter(|bad| bad.reading.concurrent_bursts > 0);
        if self.has_sampled_alone
            || view.symptom().metric() != Metric::Bandwidth
            || under_load.clone().count() <= view.rail.cluster.hosts().len()
        {
            return false;
        }
        self.has_sampled_alone = true;
        for bad in fastrand::Rng::with_seed(0).choose_multiple(under_load, SAMPLED_ALONE) {
            self.remeasure(
                view,
                bad.pair,
                Purpose::LimitedLoad {
                    concurrent_bursts: 0,
                },
                jobs,
            );
        }
        true
    }

    fn has_room(&self, view: &SymptomView<'_>) -> bool {
        self.retests.len() < MOST_OPEN_RETESTS[view.symptom().metric() as usize]
    }

    /// Tries bad pairs as faults of their own, unless they may yet turn out to be a group's.
    fn try_pairs(&mut self, view: &SymptomView<'_>, open: &[BadPair], jobs: &mut Vec<Job>) {
        let bad_pairs = self.bad_pairs.values().copied().collect_vec();
        let bad_peers = BadPeers::of(&bad_pairs);
        let onset = hypothesis::onset(&bad_pairs).unwrap_or_default();
        let is_unknown = |link: Pair, level: f64| {
            let is_fresh =
                |known: SymptomReading| known.at >= onset && known.weight != Weight::Hint;
            let is_known = [link, link.reversed()]
                .into_iter()
                .filter_map(|way| view.reading(way))
                .any(is_fresh);
            !is_known && view.would_show(link, level) && !self.has_given_up_on(link)
        };
        let links = open.iter().flat_map(|bad| {
            bad_peers
                .links(bad.pair)
                .into_iter()
                .flatten()
                .filter(|&link| is_unknown(link, bad.reading.cost))
        });
        let links = links.unique().take(FEW_PAIRS).collect_vec();
        let is_young = view.rail.is_monitoring && view.rail.now.since(onset) < GROUP_WAIT;
        let is_waiting = |bad: &&BadPair| is_young && bad_peers.links(bad.pair).is_some();
        let waiting = open.iter().filter(is_waiting).collect_vec();
        if !links.is_empty() || !waiting.is_empty() {
            // The run may end during the wait, so chance is ruled out first.
            let unconfirmed = waiting
                .iter()
                .filter(|bad| bad.times_alone < 2 && !self.has_given_up_on(bad.pair));
            let unconfirmed = unconfirmed.map(|bad| bad.pair).take(FEW_PAIRS);
            for pair in unconfirmed.collect_vec() {
                self.remeasure(view, pair, view.symptom().retest(), jobs);
            }
            for link in links {
                self.attempt(Scope::Pair(link), view.rail.now);
                self.remeasure(view, link, view.symptom().retest(), jobs);
            }
            return;
        }
        for bad in open {
            let is_due = self.has_room(view) && !self.has_given_up_on(bad.pair);
            if is_due && !self.start_retest(view, Hypothesis::of_pair(bad)) {
                // A fresh reading either clears the pair, or counts anew against its hosts.
                self.remeasure(view, bad.pair, view.symptom().retest(), jobs);
            }
        }
    }

    fn start_retest(&mut self, view: &SymptomView<'_>, hypothesis: Hypothesis) -> bool {
        let Some(plan) = retest_plan::pick(view, &hypothesis) else {
            self.attempt(hypothesis.scope, view.rail.now).count = MOST_ATTEMPTS;
            return false;
        };
        self.retests.push(Retest::new(view, hypothesis, plan));
        true
    }

    /// Measures a pair again, outside any retest.
    pub fn remeasure(
        &mut self,
        view: &SymptomView<'_>,
        pair: Pair,
        purpose: Purpose,
        jobs: &mut Vec<Job>,
    ) {
        if self.awaited.insert(pair) {
            let (rail, metric) = (view.rail.id, view.symptom().metric());
            jobs.push(Job::new(rail, pair, metric, purpose));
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
