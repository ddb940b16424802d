//! Short outages that repeat. Each is over before a retest can confirm it, so they are counted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use crate::diagnose::locate::cause::Cause;
use crate::diagnose::locate::fault::LocatedFault;
use crate::diagnose::locate::readings::SymptomView;
use crate::diagnose::locate::scope::{Group, GroupOrigin, Scope};
use crate::diagnose::locate::symptom::Conclusion;
use crate::model::{Finding, HostId, Kind, Metric, Pair, Side, Transport};
use crate::plan::{Job, Purpose};
use crate::units::{Moment, Nanos};
use crate::wire::probe::{Measurement, Train};

/// A router may drop packets for less than this while it resolves a neighbour.
const SHORTEST: Nanos = Nanos::from_micros(100_000);
/// This many within `MEMORY` are a finding.
const LEAST_REPEATS: usize = 3;
const MEMORY: Duration = Duration::from_secs(600);
const MOST_STALLS: usize = 8192;
/// Trains that recover within this time of each other met the same outage.
const SAME_OUTAGE: Duration = Duration::from_millis(700);
/// A finding clears after this long without an outage, and three of their usual intervals.
const QUIET: Duration = Duration::from_secs(30);
/// Routine trains miss many outages, so for this long after one its hosts get a train at each review.
const WATCH_FOR: Duration = Duration::from_secs(30);
const MOST_WATCHED: usize = 16;
const WATCH: Purpose = Purpose::LimitedLoad {
    concurrent_bursts: u16::MAX,
};

#[derive(Debug, Default)]
pub struct ShortOutages {
    /// The oldest first.
    stalls: VecDeque<Stall>,
    /// The watched hosts whose train is under way.
    awaited: HashSet<HostId>,
    /// Seeds the choice of their peers.
    reviews: u64,
}

/// A train that lost everything for a while, and then got through.
#[derive(Clone, Copy, Debug)]
struct Stall {
    pair: Pair,
    length: Nanos,
    /// On the head's clock, less the time that the rest of the train took.
    ended: Duration,
}

/// Hosts whose outages come at the same times.
#[derive(Default)]
struct OutageGroup {
    /// Sorted.
    hosts: Vec<HostId>,
    stalls: Vec<Stall>,
    /// More hosts that met some of those outages, but too few to be named.
    unnamed: usize,
}

impl ShortOutages {
    /// Records what a finished job measured.
    pub fn observe(&mut self, job: Job, measured: Option<&Measurement>, now: Moment) {
        if (job.metric, job.purpose) == (Metric::Latency, WATCH) {
            self.awaited.remove(&job.pair.to);
        }
        // A pair's first packets may wait for its path to be set up.
        if let Some(Measurement::Train(Train {
            outage: Some(outage),
            ..
        })) = measured
            && outage.length >= SHORTEST
            && job.purpose != Purpose::FirstSweep
        {
            if self.stalls.len() == MOST_STALLS {
                self.stalls.pop_front();
            }
            self.stalls.push_back(Stall {
                pair: job.pair,
                length: outage.length,
                ended: now.since_start().saturating_sub(outage.age.into()),
            });
        }
    }

    /// Forgets the stalls that are old, or that a link or a confirmed cause accounts for.
    pub fn prune(&mut self, loss: &SymptomView<'_>) {
        let drops_packets = |cause: &&Cause| matches!(cause.kind, Some(Kind::Blocked | Kind::Loss));
        self.stalls.retain(|stall| {
            let is_on_path = |cause: &Cause| {
                let ways = [stall.pair, stall.pair.reversed()];
                ways.into_iter().any(|way| loss.covers(&cause.scope, way))
            };
            stall.age(loss.rail.now) < MEMORY
                && !loss.is_explained(stall.pair)
                && !loss
                    .rail
                    .flow_faults
                    .iter()
                    .any(|fault| drops_packets(&&fault.cause) && fault.covers(stall.pair))
                && !loss.causes.iter().filter(drops_packets).any(is_on_path)
        });
    }

    /// Asks for a short train to each host of the latest outages, from a random peer: a fixed
    /// order could fall in step with the outages.
    pub fn watch(&mut self, loss: &SymptomView<'_>, jobs: &mut Vec<Job>) {
        let rail = loss.rail;
        // Each RDMA train keeps a core busy, which the budget has no room for.
        let is_cheap = rail.cluster[rail.id].layout.transport == Transport::Tcp;
        if self.stalls.is_empty() || !rail.is_monitoring || !is_cheap {
            return;
        }
        let recent = self
            .stalls
            .iter()
            .filter(|stall| stall.age(rail.now) < WATCH_FOR);
        let counts = recent.flat_map(|stall| stall.pair.hosts()).counts();
        let watched = (counts.into_iter())
            .k_smallest_by_key(MOST_WATCHED, |&(host, count)| (Reverse(count), host));
        let members = rail.members().collect_vec();
        self.reviews += 1;
        let mut rng = fastrand::Rng::with_seed(self.reviews);
        for (to, _) in watched {
            let peers = members.iter().copied().filter(|&peer| peer != to);
            if let Some(from) = rng.choice(peers.collect_vec())
                && self.awaited.insert(to)
            {
                jobs.push(Job::new(
                    rail.id,
                    Pair::new(from, to),
                    Metric::Latency,
                    WATCH,
                ));
            }
        }
    }

    pub fn conclusions(&self, loss: &SymptomView<'_>) -> impl Iterator<Item = Conclusion> {
        let suspects = self.suspects().into_iter();
        suspects.filter_map(|suspects| Some(suspects.finding(loss)?.into()))
    }

    /// Each host that has outages of its own, and together those whose outages coincide.
    fn suspects(&self) -> Vec<OutageGroup> {
        let charged = self.stalls_by_cut_off_host();
        let all_ends = charged.values().flat_map(|own| outage_ends(own));
        let all_ends = all_ends.sorted().collect_vec();
        let hits_several = |&&end: &&Duration| {
            let first = all_ends.partition_point(|&other| other + SAME_OUTAGE <= end);
            (all_ends.get(first + 1)).is_some_and(|&second| second < end + SAME_OUTAGE)
        };
        let mut alone = Vec::new();
        let mut together = OutageGroup::default();
        for (host, stalls) in charged {
            let ends = outage_ends(&stalls);
            let coincides = ends.iter().filter(hits_several).count() * 2 > ends.len();
            match (ends.len() >= LEAST_REPEATS, coincides) {
                (true, true) => {
                    together.hosts.push(host);
                    together.stalls.extend(stalls);
                }
                (true, false) => alone.push(OutageGroup {
                    hosts: vec![host],
                    stalls,
                    unnamed: 0,
                }),
                (false, true) => together.unnamed += 1,
                (false, false) => {}
            }
        }
        alone.push(together);
        alone
    }

    /// A stall doesn't tell which end was cut off. That is the one which stalls with more peers.
    fn stalls_by_cut_off_host(&self) -> BTreeMap<HostId, Vec<Stall>> {
        let both_ways = |stall: &Stall| [stall.pair, stall.pair.reversed()];
        let ways = self.stalls.iter().flat_map(both_ways);
        let peers = ways.clone().unique().counts_by(|way| way.from);
        let stalls = ways.counts_by(|way| way.from);
        let rank = |host| (peers[&host], stalls[&host], host);
        let mut charged = BTreeMap::<HostId, Vec<Stall>>::new();
        for &stall in &self.stalls {
            let (.., host) = rank(stall.pair.from).max(rank(stall.pair.to));
            charged.entry(host).or_default().push(stall);
        }
        charged
    }
}

impl Stall {
    fn age(&self, now: Moment) -> Duration {
        now.since_start().saturating_sub(self.ended)
    }
}

/// When each outage ended, the earliest first.
fn outage_ends(stalls: &[Stall]) -> Vec<Duration> {
    let ends = stalls.iter().map(|stall| stall.ended).sorted();
    ends.dedup_by(|first, later| *later - *first < SAME_OUTAGE)
        .collect()
}

impl OutageGroup {
    /// `None` once the outages have stopped.
    fn finding(&self, loss: &SymptomView<'_>) -> Option<Finding> {
        let rail = loss.rail;
        let ends = outage_ends(&self.stalls);
        let (count, first, last) = (ends.len(), *ends.first()?, *ends.last()?);
        let interval = (last - first).checked_div(count as u32 - 1)?;
        if rail.now.since_start() > last + QUIET + 3 * interval {
            return None;
        }
        let pairs = self
            .stalls
            .iter()
            .map(|stall| (stall.pair, 1.0))
            .collect_vec();
        let cause = Cause::new(loss.symptom_id, self.scope(loss), &pairs, rail.now);
        let fault = LocatedFault {
            rail,
            cause: &cause,
            reverse: Some(&cause),
        };
        let summary = fault.name()
            + format!(
                " loses all packets in short outages: {count} times, about every {}",
                Nanos::from(interval)
            );
        let advice = format!(
            "check {}; search the switch's log for link, spanning-tree, LACP or routing events",
            fault.suspect_parts()
        );
        let longest = self.stalls.iter().map(|stall| stall.length).max()?;
        Some(Finding {
            evidence: vec![
                format!(
                    "the longest outage lasted {longest} or more; some may have fallen between probes"
                ),
                "no port reported a lost link".to_owned(),
            ],
            occurrences: u32::try_from(count).ok(),
            ..fault.finding(Kind::Loss, summary, advice)
        })
    }

    fn scope(&self, loss: &SymptomView<'_>) -> Scope {
        let either_way = |stall: &Stall| stall.pair.min(stall.pair.reversed());
        if let Ok(pair) = self.stalls.iter().map(either_way).all_equal_value() {
            return Scope::Pair(pair);
        }
        let is_most = (self.hosts.len() + self.unnamed) * 2 > loss.rail.members().count();
        match self.hosts[..] {
            [host] if self.unnamed <= 1 || !is_most => Scope::Host(host, Side::Sending),
            _ if is_most => Scope::Everywhere(None),
            _ => {
                let group = Group {
                    members: self.hosts.clone(),
                    origin: GroupOrigin::Readings,
                    is_one_of_two: false,
                };
                Scope::Group(Arc::new(group), Side::Sending)
            }
        }
    }
}
