//! Hosts that are only a little slower than their peers.
//!
//! One reading can't show that, but all of a host's readings together can. How far they must fall
//! short follows the scatter of the rail's own readings. A suspect is then measured alone, in turn
//! with its best partners' pairs among themselves.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use itertools::Itertools;

use super::draft::{DraftFinding, below_expected};
use super::locate::RailView;
use super::symptoms::slow;
use crate::model::expect::{self, HEALTHY_SHARE};
use crate::model::{CulpritPort, Direction, Finding, HostId, Kind, Metric, Pair, Side};
use crate::plan::{Job, Purpose};
use crate::units::{BitsPerSec, Moment, Share, median};
use crate::wire::probe::{Measurement, Outcome};

const SAMPLED_PEERS: usize = 16;
const RETESTED_PEERS: usize = 3;
/// In a monitoring run, a host is tested again after this long.
const RETEST_PERIOD: Duration = Duration::from_secs(30);

/// A host, and one of its two directions.
type HostSide = (HostId, Side);

#[derive(Debug, Default)]
pub struct HostRates {
    /// `None` until there are readings to go by.
    pub tolerance: Option<Share>,
    /// Sorted.
    suspects: Vec<HostSide>,
    retest: Option<Retest>,
    tested: BTreeMap<HostSide, Tested>,
}

#[derive(Debug)]
struct Retest {
    suspect: HostSide,
    /// The suspect's pair with a peer, that peer's with another, and so on.
    pairs: Vec<Pair>,
    levels: Vec<f64>,
}

#[derive(Debug)]
struct Tested {
    at: Moment,
    shortfall: Option<Shortfall>,
}

#[derive(Clone, Copy, Debug)]
struct Shortfall {
    rate: BitsPerSec,
    expected: BitsPerSec,
    tolerance: Share,
}

impl HostRates {
    /// Estimates the scatter, and finds the suspects. A fixed tolerance applies to single readings.
    pub fn review(&mut self, rail: &RailView<'_>) {
        if rail.cluster.settings().tolerance.is_some() {
            return;
        }
        let (mut hosts, mut residuals) = (Vec::new(), Vec::new());
        for own in rail.members().cartesian_product(Side::BOTH) {
            let levels = levels(rail, own).map(|(_, level)| level).collect_vec();
            let Some(middle) = median(levels.iter().copied()) else {
                continue;
            };
            // The median's own reading would count as no scatter at all.
            let others = levels
                .iter()
                .filter(|&&it| it != middle && it >= HEALTHY_SHARE);
            residuals.extend(others.map(|level| level / middle));
            hosts.push((own, middle, levels.into_iter().fold(0.0, f64::max)));
        }
        let middles = hosts.iter().map(|&(_, middle, _)| middle).collect_vec();
        let scatter = expect::scatter(&residuals).zip(expect::scatter(&middles));
        let tolerance = expect::tolerance(scatter.map(|(a, b)| Share(a.0.max(b.0))));
        let usual = median(middles);
        self.tolerance = usual.map(|_| tolerance);
        let is_suspect =
            |middle, best| usual.is_some_and(|it| is_short(middle, best, it, tolerance));
        let suspects = hosts
            .iter()
            .filter(|&&(_, middle, best)| is_suspect(middle, best));
        self.suspects = suspects.map(|&(own, ..)| own).collect();
    }

    /// Starts the next retest. `findings` gives the rail's other findings.
    pub fn follow_up(
        &mut self,
        rail: &RailView<'_>,
        findings: impl FnOnce() -> Vec<Finding>,
    ) -> Option<Job> {
        let is_due = |own: &HostSide| {
            let is_old = |it: &Tested| rail.is_monitoring && rail.now.since(it.at) > RETEST_PERIOD;
            self.tested.get(own).is_none_or(is_old)
        };
        let confirmed = self.confirmed().map(|(own, _)| own);
        let due = self.suspects.iter().copied().chain(confirmed);
        let due = due.filter(is_due).collect_vec();
        if due.is_empty() || self.retest.is_some() {
            return None;
        }
        let findings = findings();
        let is_all_in_doubt = findings.iter().any(|finding| finding.hosts.is_empty());
        let named = findings.iter().flat_map(|finding| &finding.hosts);
        let named: HashSet<_> = named.chain(rail.port_faults.keys()).copied().collect();
        let is_free = |host: HostId| {
            let known = &rail.cluster[host];
            !is_all_in_doubt && !named.contains(&host) && known.is_up() && known.busy.is_none()
        };
        for own in due {
            self.retest = self.plan(rail, own, is_free);
            if self.retest.is_some() {
                break;
            }
            // A job says nothing of a fault that was confirmed before it.
            let known = self.tested.remove(&own).and_then(|it| it.shortfall);
            let shortfall = known.filter(|_| !named.contains(&own.0));
            self.tested.insert(
                own,
                Tested {
                    at: rail.now,
                    shortfall,
                },
            );
        }
        self.awaited(rail)
    }

    /// Takes in a job that has ended or was skipped, and returns the next.
    pub fn observe(
        &mut self,
        rail: &RailView<'_>,
        job: Job,
        outcome: Option<&Outcome>,
    ) -> Option<Job> {
        self.awaited(rail).filter(|&awaited| awaited == job)?;
        let (mut retest, tolerance) = (self.retest.take()?, self.tolerance?);
        let measured = match outcome.map(|outcome| &outcome.result) {
            Some(Ok(Measurement::Burst(burst))) if !burst.cpu_bound => {
                level(rail, job.pair, burst.rate)
            }
            _ => None,
        };
        retest.levels.extend(measured);
        let (best, own) = (retest.own().fold(0.0, f64::max), retest.suspect);
        let is_open = measured.is_some() && is_short(0.0, best, 1.0, tolerance);
        if is_open && retest.levels.len() < retest.pairs.len() {
            self.retest = Some(retest);
            return self.awaited(rail);
        }
        let shortfall = match measured {
            Some(_) => retest.shortfall(rail, tolerance).filter(|_| is_open),
            None => self.tested.get(&own).and_then(|known| known.shortfall),
        };
        self.tested.insert(
            own,
            Tested {
                at: rail.now,
                shortfall,
            },
        );
        None
    }

    /// The pair that the open retest is about.
    pub fn open_pair(&self) -> Option<Pair> {
        Some(self.retest.as_ref()?.pairs[0])
    }

    pub fn drafts(&self, rail: &RailView<'_>) -> Vec<DraftFinding> {
        let hosts = self.confirmed().map(|((host, _), _)| host).dedup();
        let draft = |host| {
            let sides = Side::BOTH.map(|side| self.tested.get(&(host, side))?.shortfall);
            draft(rail, host, sides)
        };
        hosts.filter_map(draft).collect()
    }

    fn confirmed(&self) -> impl Iterator<Item = (HostSide, Shortfall)> {
        let tested = self.tested.iter();
        tested.filter_map(|(&own, tested)| Some((own, tested.shortfall?)))
    }

    fn plan(
        &self,
        rail: &RailView<'_>,
        own: HostSide,
        is_free: impl Fn(HostId) -> bool,
    ) -> Option<Retest> {
        let (host, side) = own;
        let is_good = |peer| {
            is_free(peer)
                && Side::BOTH
                    .iter()
                    .all(|&side| self.suspects.binary_search(&(peer, side)).is_err())
        };
        let peers = levels(rail, own).filter(|&(peer, _)| is_free(host) && is_good(peer));
        let best = peers.k_largest_by(RETESTED_PEERS, |a, b| a.1.total_cmp(&b.1));
        let best = best.map(|(peer, _)| peer).collect_vec();
        let turns = best.iter().cycle().tuple_windows().take(RETESTED_PEERS);
        let pairs =
            turns.flat_map(|(&peer, &other)| [side.pair(host, peer), side.pair(other, peer)]);
        (best.len() > 1).then(|| Retest {
            suspect: own,
            pairs: pairs.collect(),
            levels: Vec::new(),
        })
    }

    fn awaited(&self, rail: &RailView<'_>) -> Option<Job> {
        let retest = self.retest.as_ref()?;
        let pair = retest.pairs[retest.levels.len()];
        Some(Job::new(rail.id, pair, Metric::Bandwidth, Purpose::Retest))
    }
}

impl Retest {
    fn own(&self) -> impl Iterator<Item = f64> {
        self.levels.iter().copied().step_by(2)
    }

    fn shortfall(&self, rail: &RailView<'_>, tolerance: Share) -> Option<Shortfall> {
        let controls = median(self.levels.iter().copied().skip(1).step_by(2))?;
        let (middle, best) = (median(self.own())?, self.own().fold(0.0, f64::max));
        let norm = rail.norms.rate(rail.norms.class(self.pairs[0]))?.rate;
        is_short(middle, best, controls, tolerance).then(|| Shortfall {
            rate: norm * middle,
            expected: norm * controls,
            tolerance,
        })
    }
}

/// A host whose best reading is about `usual` is slowed by its paths, and not by its own link.
fn is_short(middle: f64, best: f64, usual: f64, tolerance: Share) -> bool {
    middle < expect::lowest_rate(usual, tolerance)
        && best < expect::lowest_rate(usual, tolerance * 0.5)
}

/// A sample of the host's bursts, by peer.
fn levels(rail: &RailView<'_>, (host, side): HostSide) -> impl Iterator<Item = (HostId, f64)> {
    let peers = rail.matrix().row(host).receivers();
    let peers = peers
        .iter()
        .step_by(peers.len().div_ceil(SAMPLED_PEERS).max(1));
    peers.filter_map(move |&peer| {
        let pair = side.pair(host, peer);
        let burst = rail.matrix().get(pair)?.bandwidth.measured();
        let burst = burst.filter(|burst| !burst.cpu_bound)?;
        Some((peer, level(rail, pair, burst.rate())?))
    })
}

/// A rate as a share of what pairs like this one reach.
fn level(rail: &RailView<'_>, pair: Pair, rate: BitsPerSec) -> Option<f64> {
    let norm = rail.norms.rate(rail.norms.class(pair));
    let norm = norm.filter(|norm| !norm.cpu_bound && norm.rate.0 > 0)?;
    Some(rate.0 as f64 / norm.rate.0 as f64)
}

fn draft(rail: &RailView<'_>, host: HostId, sides: [Option<Shortfall>; 2]) -> Option<DraftFinding> {
    let cluster = rail.cluster;
    let worst = sides.iter().flatten().min_by_key(|side| side.rate)?;
    let expected = worst.expected;
    let shortfall = below_expected(sides.map(|side| Some(side?.rate)), "", expected)?;
    let summary = cluster.host_named(host) + cluster.on_rail(rail.id) + shortfall.as_str();
    let ports = CulpritPort::on_rail(cluster, rail.id, host);
    let advice = format!(
        "check the cable and the switch port of {}{}",
        ports.iter().map(|port| &port.name).join(" and "),
        slow::host_advice(rail)
    );
    let finding = Finding {
        direction: Direction::of_sides(sides.map(|side| side.is_some())),
        rail: Some(rail.id),
        ports,
        evidence: vec![
            format!(
                "its peers reach {expected}; the tolerance is {}, from this run's scatter",
                worst.tolerance
            ),
            format!(
                "confirmed by {RETESTED_PEERS} retests with no other probe running, in turn with its peers' own"
            ),
        ],
        ..Finding::new(Kind::SlowHost, vec![host], summary, advice)
    };
    Some(DraftFinding {
        shortfall: Some(shortfall),
        is_provisional: !rail.is_monitoring,
        ..DraftFinding::own(finding)
    })
}
