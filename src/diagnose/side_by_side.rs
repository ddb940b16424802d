//! Whether a host's RDMA rails slow each other, as behind a shared PCIe switch.
//!
//! Before the sweep's bursts, neighbours write on all their rails at once. If that falls short of the
//! ports' capacity, one rail is measured again alone. A host whose rails are faster alone has a limit:
//! its rails then take turns, and it is a finding if its peers do better.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;

use super::draft::DraftFinding;
use crate::model::settings::Probes;
use crate::model::{
    Cluster, CulpritPort, Direction, Finding, HostId, Kind, Metric, Note, Pair, RailId, Side,
    Topic, expect, sentence,
};
use crate::plan::{Job, Purpose, Subject};
use crate::units::{BitsPerSec, Moment, Share, median, median_by};
use crate::wire::probe::{Burst, Measurement, Outcome};

/// A limit is the host's own once it has shown with a good partner this often.
const CONFIRMATIONS: usize = 3;
/// Where all hosts seem to have a limit, two that have none may meet only after this many rounds.
const SEARCH_ROUNDS: usize = 5;
const MOST_PARTNERS: usize = 2 * SEARCH_ROUNDS;
/// A partner is at most this far away in rack order, so that the uplinks are seldom the limit.
const MOST_DISTANCE: usize = 8;
/// In a monitoring run, a finding is tested again this often.
const RECHECK_PERIOD: Duration = Duration::from_secs(600);
/// Hosts that come up later are looked for this often, more seldom as the run goes on.
const POLL_PERIODS: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(10));

#[derive(Debug, Default)]
pub struct SideBySideTest {
    hosts: HashMap<HostId, HostRecord>,
    /// By sender.
    running: HashMap<HostId, Trial>,
    next_round_at: Moment,
}

#[derive(Debug, Default)]
struct HostRecord {
    /// By side. A slow partner spoils a reading, so the best one counts.
    best: [Option<Reading>; 2],
    partners: Vec<HostId>,
    tested_at: Moment,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    rails: usize,
    total: BitsPerSec,
    /// The rate of the second slowest rail: a limit is shared, and one slow rail is a fault of its own.
    rate: BitsPerSec,
    /// `rate` as a share of what that rail can carry.
    level: f64,
    /// That rail's rate alone, if it is faster so.
    alone: Option<BitsPerSec>,
    cpu_bound: bool,
}

/// One direction of a pair: all rails at once, and then perhaps one alone.
#[derive(Debug)]
struct Trial {
    is_second_direction: bool,
    awaited: usize,
    bursts: Vec<(RailId, Burst)>,
    together: Option<Reading>,
}

impl SideBySideTest {
    /// The first jobs of the next round, once the last has ended. `is_ready` tells whether a host may
    /// take a burst now.
    pub fn next_round(
        &mut self,
        cluster: &Cluster,
        is_ready: impl Fn(HostId) -> bool,
        now: Moment,
    ) -> Vec<Job> {
        if !self.running.is_empty() || now < self.next_round_at {
            return Vec::new();
        }
        let rails = tested_rails(cluster);
        let pairs = if rails.is_empty() {
            Vec::new()
        } else {
            // A host may come back with its PCIe links trained otherwise.
            self.hosts.retain(|&host, _| cluster[host].is_up());
            let mut ready = cluster.hosts_in_rack_order();
            ready
                .retain(|&host| is_ready(host) && rails_of(cluster, &rails, host).nth(1).is_some());
            self.comparison(cluster).pairs(&ready, now)
        };
        if pairs.is_empty() {
            self.next_round_at =
                now + (now.since_start() / 20).clamp(POLL_PERIODS.0, POLL_PERIODS.1);
        }
        let mut jobs = Vec::new();
        for pair in pairs {
            for host in pair.hosts() {
                self.hosts.entry(host).or_default().tested_at = now;
            }
            self.start(cluster, pair, false, &mut jobs);
        }
        jobs
    }

    /// Takes in one of its jobs that has ended or was skipped.
    pub fn observe(
        &mut self,
        cluster: &Cluster,
        job: Job,
        outcome: Option<&Outcome>,
        jobs: &mut Vec<Job>,
    ) {
        let pair = job.pair;
        let Some(trial) = self.running.get_mut(&pair.from) else {
            return;
        };
        if let Some(Ok(Measurement::Burst(burst))) = outcome.map(|outcome| &outcome.result) {
            trial.bursts.push((job.rail, *burst));
        }
        trial.awaited -= 1;
        if trial.awaited > 0 {
            return;
        }
        let bursts = std::mem::take(&mut trial.bursts);
        let reading = match (trial.together, read_together(cluster, pair, &bursts)) {
            (None, Some((rail, reading))) if is_under(cluster, reading.level, 1.0) => {
                (trial.together, trial.awaited) = (Some(reading), 1);
                return jobs.push(burst_job(rail, pair));
            }
            (None, full) => full.map(|(_, reading)| reading),
            (Some(together), _) => bursts.first().map(|(_, burst)| Reading {
                alone: is_under(cluster, together.rate.0 as f64, burst.rate.0 as f64)
                    .then_some(burst.rate),
                ..together
            }),
        };
        let is_over = trial.is_second_direction;
        self.running.remove(&pair.from);
        for (host, side) in Side::ends(pair) {
            let best = &mut self.hosts.entry(host).or_default().best[side as usize];
            *best =
                (best.iter().chain(&reading).copied()).max_by(|a, b| a.level.total_cmp(&b.level));
        }
        if !is_over {
            return self.start(cluster, pair.reversed(), true, jobs);
        }
        for Pair { from, to } in [pair, pair.reversed()] {
            let partners = &mut self.hosts.entry(from).or_default().partners;
            partners.insert(0, to);
            partners.truncate(MOST_PARTNERS);
        }
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// The host's rails were shown not to slow each other.
    pub fn has_no_limit(&self, host: HostId) -> bool {
        let is_free = |best: &Option<Reading>| best.is_some_and(|best| best.alone.is_none());
        (self.hosts.get(&host)).is_some_and(|record| record.best.iter().all(is_free))
    }

    /// A finding for each host whose limit is below its peers', and a note on the other limits.
    pub fn conclusions(&self, cluster: &Cluster) -> (Vec<DraftFinding>, Option<Note>) {
        let comparison = self.comparison(cluster);
        let (mut drafts, mut shared) = (Vec::new(), Vec::new());
        for (&host, record) in self.hosts.iter().sorted_by_key(|(host, _)| **host) {
            let at_fault = Side::BOTH.map(|side| comparison.fault(host, side));
            let limited = record
                .best
                .iter()
                .flatten()
                .find(|best| best.alone.is_some());
            match (finding(cluster, host, at_fault), limited) {
                (Some(finding), _) => drafts.push(DraftFinding::own(finding)),
                (None, Some(&reading)) => shared.push((host, reading)),
                (None, None) => {}
            }
        }
        (drafts, limit_note(cluster, &shared))
    }

    pub fn not_tested(&self, cluster: &Cluster) -> Option<Note> {
        let rails = cluster.independent_rails();
        let is_untested = |&host: &HostId| {
            cluster[host].is_up()
                && !cluster.is_too_busy_for_bursts(host)
                && rails_of(cluster, &rails, host).nth(1).is_some()
                && (self.hosts.get(&host))
                    .is_none_or(|record| record.best.iter().any(Option::is_none))
        };
        let hosts = cluster.host_ids().filter(is_untested).collect_vec();
        let why = match cluster.settings().max_traffic {
            Some(_) => ": it would use up --max-traffic",
            None => "",
        };
        let text = || {
            sentence![
                "the rate of all rails at once, on ",
                cluster.hosts_named(&hosts),
                why
            ]
        };
        (cluster.settings().probes == Probes::All && !hosts.is_empty())
            .then(|| Note::new(Topic::Bandwidth, text()))
    }

    fn start(
        &mut self,
        cluster: &Cluster,
        pair: Pair,
        is_second_direction: bool,
        jobs: &mut Vec<Job>,
    ) {
        let rails = tested_rails(cluster);
        let known = jobs.len();
        jobs.extend(rails_of(cluster, &rails, pair.from).map(|rail| burst_job(rail, pair)));
        let trial = Trial {
            is_second_direction,
            awaited: jobs.len() - known,
            bursts: Vec::new(),
            together: None,
        };
        if trial.awaited > 0 {
            self.running.insert(pair.from, trial);
        }
    }

    fn comparison<'a>(&'a self, cluster: &'a Cluster) -> Comparison<'a> {
        let readings = self.hosts.iter().cartesian_product(Side::BOTH).filter_map(
            |((&host, record), side)| {
                let best = record.best[side as usize].filter(|best| !best.cpu_bound)?;
                Some((PeerGroup::of(cluster, host, side, &best), best))
            },
        );
        // The best hosts set the norm, since most may be at fault.
        let norms = readings
            .into_group_map()
            .into_iter()
            .filter_map(|(group, all)| {
                let healthy = expect::healthiest(all, |reading| reading.level);
                Some((
                    group,
                    median_by(healthy, |a, b| a.level.total_cmp(&b.level))?,
                ))
            });
        Comparison {
            cluster,
            hosts: &self.hosts,
            norms: norms.collect(),
        }
    }
}

/// Hosts that are built alike.
#[derive(PartialEq, Eq, Hash)]
struct PeerGroup<'a> {
    cpu_model: Option<&'a str>,
    rails: usize,
    side: Side,
}

impl<'a> PeerGroup<'a> {
    fn of(cluster: &'a Cluster, host: HostId, side: Side, reading: &Reading) -> Self {
        let facts = cluster[host].facts.as_ref();
        Self {
            cpu_model: facts.and_then(|facts| facts.cpu_model.as_deref()),
            rails: reading.rails,
            side,
        }
    }
}

struct Comparison<'a> {
    cluster: &'a Cluster,
    hosts: &'a HashMap<HostId, HostRecord>,
    norms: HashMap<PeerGroup<'a>, Reading>,
}

impl Comparison<'_> {
    fn best(&self, host: HostId, side: Side) -> Option<Reading> {
        self.hosts.get(&host)?.best[side as usize]
    }

    fn partners(&self, host: HostId) -> &[HostId] {
        self.hosts.get(&host).map_or(&[], |record| &record.partners)
    }

    /// The host's reading and its peers', if theirs is better.
    fn shortfall(&self, host: HostId, side: Side) -> Option<(Reading, Reading)> {
        let own = self.best(host, side).filter(|own| !own.cpu_bound)?;
        let norm = *self
            .norms
            .get(&PeerGroup::of(self.cluster, host, side, &own))?;
        is_under(self.cluster, own.level, norm.level).then_some((own, norm))
    }

    fn is_good(&self, host: HostId) -> bool {
        let is_good =
            |side| self.best(host, side).is_some() && self.shortfall(host, side).is_none();
        Side::BOTH.into_iter().all(is_good)
    }

    fn good_partners(&self, host: HostId) -> usize {
        self.partners(host)
            .iter()
            .filter(|&&partner| self.is_good(partner))
            .count()
    }

    /// A shortfall that only the host's own limit explains.
    fn fault(&self, host: HostId, side: Side) -> Option<(Reading, Reading)> {
        let shortfall = self
            .shortfall(host, side)
            .filter(|(own, _)| own.alone.is_some());
        shortfall.filter(|_| !self.is_open(host) && self.good_partners(host) > 0)
    }

    /// Another partner may change what is known of the host.
    fn is_open(&self, host: HostId) -> bool {
        let partners = self.partners(host).len();
        let is_open = |side| match (self.best(host, side), self.shortfall(host, side)) {
            (None, _) => partners < SEARCH_ROUNDS,
            (Some(own), Some(_)) if own.alone.is_some() => self.good_partners(host) < CONFIRMATIONS,
            (Some(_), Some(_)) => self.good_partners(host) == 0,
            (Some(own), None) => own.alone.is_some() && partners < SEARCH_ROUNDS,
        };
        partners < MOST_PARTNERS && Side::BOTH.into_iter().any(is_open)
    }

    fn is_due(&self, host: HostId, now: Moment) -> bool {
        let is_old = |record: &HostRecord| now.since(record.tested_at) > RECHECK_PERIOD;
        let is_at_fault = || {
            Side::BOTH
                .into_iter()
                .any(|side| self.fault(host, side).is_some())
        };
        self.is_open(host) || (self.hosts.get(&host).is_some_and(is_old) && is_at_fault())
    }

    /// Disjoint pairs, in which each host that is due has a near partner: a new and a good one, if possible.
    fn pairs(&self, ready: &[HostId], now: Moment) -> Vec<Pair> {
        let (mut pairs, mut taken) = (Vec::new(), HashSet::new());
        // A host that has had no partner yet may well be a good one for the next round.
        let due = ready
            .iter()
            .enumerate()
            .filter(|&(_, &host)| self.is_due(host, now));
        for (place, &host) in due.sorted_by_key(|&(_, &host)| self.partners(host).len()) {
            let near = ready
                .iter()
                .enumerate()
                .take(place + MOST_DISTANCE + 1)
                .skip(place.saturating_sub(MOST_DISTANCE));
            let free = near.filter(|&(_, other)| {
                *other != host && !taken.contains(other) && !taken.contains(&host)
            });
            let partner = free.min_by_key(|&(other_place, &other)| {
                (
                    !self.is_good(other),
                    self.partners(host).contains(&other),
                    other_place.abs_diff(place),
                )
            });
            // Two hosts in doubt would learn nothing from each other, while good ones are only taken.
            let is_useful = |other| {
                self.is_good(other)
                    || self.partners(host).len() < 2
                    || !ready.iter().any(|&any| self.is_good(any))
            };
            if let Some((_, &other)) = partner.filter(|&(_, &other)| is_useful(other)) {
                taken.extend([host, other]);
                pairs.push(Pair::new(host, other));
            }
        }
        pairs
    }
}

/// A traffic cap is kept for the sweep.
fn tested_rails(cluster: &Cluster) -> Vec<RailId> {
    let settings = cluster.settings();
    if settings.probes == Probes::All && settings.max_traffic.is_none() {
        cluster.independent_rails()
    } else {
        Vec::new()
    }
}

fn rails_of(cluster: &Cluster, rails: &[RailId], host: HostId) -> impl Iterator<Item = RailId> {
    (rails.iter().copied()).filter(move |&rail| !cluster[rail].layout.attachments(host).is_empty())
}

fn burst_job(rail: RailId, pair: Pair) -> Job {
    Job {
        subject: Subject::Hosts,
        ..Job::new(rail, pair, Metric::Bandwidth, Purpose::SideBySide)
    }
}

fn is_under(cluster: &Cluster, figure: f64, other: f64) -> bool {
    figure < expect::lowest_rate(other, cluster.settings().pair_tolerance())
}

/// Also returns the rail that the reading goes by. `None` unless two rails were measured.
fn read_together(
    cluster: &Cluster,
    pair: Pair,
    bursts: &[(RailId, Burst)],
) -> Option<(RailId, Reading)> {
    let levels = bursts.iter().filter_map(|&(rail, burst)| {
        let capacity = |host: HostId| {
            let port = cluster[host].port(cluster[rail].layout.ports(host).next()?)?;
            cluster[host].capacity(&port.facts)
        };
        let goodput = expect::goodput(capacity(pair.from)?.min(capacity(pair.to)?));
        Some((rail, burst.rate, burst.rate.0 as f64 / goodput.0 as f64))
    });
    let (rail, rate, level) = levels.sorted_by(|a, b| a.2.total_cmp(&b.2)).nth(1)?;
    let reading = Reading {
        rails: bursts.len(),
        total: bursts.iter().map(|(_, burst)| burst.rate).sum(),
        rate,
        level,
        alone: None,
        cpu_bound: bursts.iter().any(|(_, burst)| burst.cpu_bound),
    };
    Some((rail, reading))
}

/// `at_fault` is by side.
fn finding(
    cluster: &Cluster,
    host: HostId,
    at_fault: [Option<(Reading, Reading)>; 2],
) -> Option<Finding> {
    let (direction, verb, (own, peers)) = match at_fault {
        [Some(sent), Some(_)] => (Direction::Both, "sends and receives", sent),
        [Some(sent), None] => (Direction::Out, "sends", sent),
        [None, Some(received)] => (Direction::In, "receives", received),
        [None, None] => return None,
    };
    let summary = cluster.host_named(host)
        + format!(
            " {verb} {} on {} rails at once, where its peers reach {}",
            own.total, own.rails, peers.total
        );
    let rails = cluster.independent_rails();
    let names = rails
        .iter()
        .flat_map(|&rail| cluster[rail].layout.ports(host));
    let ports =
        names.filter_map(|name| Some(CulpritPort::new(host, &cluster[host].port(name)?.facts)));
    let (alone, shortfall) = (own.alone?, Share(1.0 - own.level / peers.level));
    let advice = "check what the NICs share: the link of their PCIe switch (`lspci -tv`, then LnkSta in `lspci -vv`), the IOMMU and ACS settings, and that all memory channels are populated";
    Some(Finding {
        direction: Some(direction),
        ports: ports.collect(),
        evidence: vec![
            format!(
                "a rail that reaches {alone} alone drops to {} beside the others, {shortfall} below the peers' rails",
                own.rate
            ),
            "confirmed with partners that are fine with other hosts".to_owned(),
        ],
        ..Finding::new(Kind::SlowHost, vec![host], summary, advice)
    })
}

fn limit_note(cluster: &Cluster, limited: &[(HostId, Reading)]) -> Option<Note> {
    let readings = limited.iter().map(|(_, reading)| reading);
    let total = median(readings.clone().map(|reading| reading.total))?;
    let alone = median(readings.clone().filter_map(|reading| reading.alone))?;
    let cause = if median(readings.map(|reading| reading.cpu_bound))? {
        "too few free cores to drive them all"
    } else {
        "a limit in the host, such as a shared PCIe link"
    };
    let hosts = limited.iter().map(|(host, _)| *host).collect_vec();
    let text = sentence![
        "all rails of ",
        cluster.hosts_named(&hosts),
        format!(
            " together reach {total} a host, and one alone reaches {alone}: {cause}; so they were probed one at a time"
        )
    ];
    Some(Note::new(Topic::Bandwidth, text))
}
