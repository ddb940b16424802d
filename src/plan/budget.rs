//! The limits on load: each host's time in bursts, its traces, and the run's total traffic.

use std::collections::HashMap;
use std::time::Duration;

use ipnet::IpNet;

use super::job::{Job, Purpose};
use crate::model::{HostId, Metric, Pair};
use crate::units::{Bytes, Moment, Share};

/// A host's bursts are not charged for this long, so that the heatmap fills at once.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
/// How far a host may overrun its budget. Rechecks recur for as long as a fault lasts, so their
/// limit leaves room for the retests of a new suspect.
const ROUTINE_OVERRUN: Duration = Duration::from_secs(1);
const RECHECK_OVERRUN: Duration = Duration::from_secs(2);
const RETEST_OVERRUN: Duration = Duration::from_secs(3);
/// Longer than any run, and short enough to add and multiply without overflow.
pub(super) const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

/// How long a budget takes to cover this much load.
pub fn budget_period(load: Duration, budget: Share) -> Duration {
    let time = Duration::try_from_secs_f64(load.as_secs_f64() / budget.0);
    time.map_or(FOREVER, |time| time.min(FOREVER))
}

/// A leaky bucket of probing time for each host.
#[derive(Debug)]
pub struct TimeBudget {
    share: Share,
    buckets: Vec<LeakyBucket>,
}

#[derive(Clone, Copy, Debug, Default)]
struct LeakyBucket {
    first_burst: Option<Moment>,
    /// When the budget will have covered all load so far.
    empty_at: Moment,
}

impl TimeBudget {
    pub fn new(share: Share, hosts: usize) -> Self {
        Self {
            share: Share(share.0.max(1e-9)),
            buckets: vec![LeakyBucket::default(); hosts],
        }
    }

    pub fn budget_period(&self, load: Duration) -> Duration {
        budget_period(load, self.share)
    }

    pub fn allows(&self, job: Job, now: Moment) -> bool {
        let max_overrun = match job.purpose {
            Purpose::FirstSweep | Purpose::Routine => ROUTINE_OVERRUN,
            Purpose::Recheck => RECHECK_OVERRUN,
            _ => RETEST_OVERRUN,
        };
        job.pair.hosts().iter().all(|host| {
            let time_to_drain = self.buckets[host.index()].empty_at.since(now);
            time_to_drain.as_secs_f64() * self.share.0 < max_overrun.as_secs_f64()
        })
    }

    pub fn charge(&mut self, pair: Pair, load: Duration, now: Moment) {
        let cost = self.budget_period(load);
        for host in pair.hosts() {
            let bucket = &mut self.buckets[host.index()];
            if now.since(*bucket.first_burst.get_or_insert(now)) > GRACE_PERIOD {
                bucket.empty_at = bucket.empty_at.max(now) + cost;
            }
        }
    }
}

/// Switches limit their ICMP answers to each host. Linux sends this many at once, and then one a second.
pub const ICMP_BURST: u32 = 6;
const ICMP_INTERVAL: Duration = Duration::from_secs(1);
/// A host's traces are spread over at least this many spines.
pub const LEAST_SPINES: u32 = 2;

/// Keeps each host's traces within the switches' ICMP limits.
#[derive(Debug, Default)]
pub struct TraceRate {
    /// When the limit will have recovered: by sender and by the receiver's subnet, whose leaf answers
    /// every trace to it. With no subnet, that of the spines.
    recovered_at: HashMap<(HostId, Option<IpNet>), Moment>,
}

impl TraceRate {
    pub fn allows(&self, sender: HostId, subnet: IpNet, now: Moment) -> bool {
        Self::limits(subnet).into_iter().all(|(subnet, interval)| {
            let recovered_at = self.recovered_at.get(&(sender, subnet));
            recovered_at.is_none_or(|at| at.since(now) + interval <= ICMP_INTERVAL * ICMP_BURST)
        })
    }

    pub fn charge(&mut self, sender: HostId, subnet: IpNet, now: Moment) {
        for (subnet, interval) in Self::limits(subnet) {
            let recovered_at = self.recovered_at.entry((sender, subnet)).or_default();
            *recovered_at = now.max(*recovered_at) + interval;
        }
    }

    pub fn forget_recovered(&mut self, now: Moment) {
        self.recovered_at.retain(|_, at| *at > now);
        self.recovered_at.shrink_to(self.recovered_at.len() * 2);
    }

    fn limits(subnet: IpNet) -> [(Option<IpNet>, Duration); 2] {
        [
            (Some(subnet), ICMP_INTERVAL),
            (None, ICMP_INTERVAL / LEAST_SPINES),
        ]
    }
}

/// `--max-traffic`. Each probe's bytes are reserved before it starts, so many can run at once.
#[derive(Debug)]
pub struct TrafficCap {
    left: Bytes,
    largest_burst: Option<Bytes>,
    smallest_burst: Option<Bytes>,
    /// Bursts that were abandoned before the size of a burst was known, and are not yet charged.
    abandoned_bursts: u32,
}

impl TrafficCap {
    pub fn new(cap: Bytes) -> Self {
        Self {
            left: cap,
            largest_burst: None,
            smallest_burst: None,
            abandoned_bursts: 0,
        }
    }

    /// A probe's byte limit, if enough of the cap is left. `train` is the size of a latency train.
    pub fn byte_limit(&self, metric: Metric, train: Bytes) -> Option<Bytes> {
        let (least, most) = match metric {
            Metric::Latency => (train, train),
            // The size of the first burst is unknown, so it runs alone with all that is left.
            Metric::Bandwidth => (
                self.smallest_burst.unwrap_or(Bytes(100_000)),
                self.largest_burst.map_or(
                    Bytes(self.left.0 / (u64::from(self.abandoned_bursts) + 1)),
                    |largest| largest * 2.0,
                ),
            ),
        };
        (self.left >= least).then(|| most.max(least).min(self.left))
    }

    pub fn left(&self) -> Bytes {
        self.left
    }

    pub fn reserve(&mut self, byte_limit: Bytes) {
        self.left = self.left.saturating_sub(byte_limit);
    }

    pub fn settle(&mut self, byte_limit: Bytes, spent: Bytes) {
        self.left = (self.left + byte_limit).saturating_sub(spent);
    }

    /// Charges a burst that never reported its traffic as much as the largest that did.
    pub fn abandon_burst(&mut self, byte_limit: Bytes) {
        let spent = self.largest_burst.unwrap_or_default().min(byte_limit);
        self.settle(byte_limit, spent);
        self.abandoned_bursts += u32::from(self.largest_burst.is_none());
    }

    pub fn record_burst(&mut self, spent: Bytes) {
        self.charge_abandoned_bursts(spent);
        self.largest_burst = self.largest_burst.max(Some(spent));
        self.smallest_burst = Some(self.smallest_burst.unwrap_or(spent).min(spent));
    }

    /// A burst could not be measured within this limit, so the next needs a higher one.
    pub fn record_shortfall(&mut self, byte_limit: Bytes) {
        self.charge_abandoned_bursts(byte_limit);
        self.largest_burst = self.largest_burst.max(Some(byte_limit));
        self.smallest_burst = self.smallest_burst.max(Some(byte_limit * 1.1));
    }

    fn charge_abandoned_bursts(&mut self, each: Bytes) {
        let count = std::mem::take(&mut self.abandoned_bursts);
        self.left = self.left.saturating_sub(each * f64::from(count));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{HostId, RailId};

    const PAIR: Pair = Pair {
        from: HostId(0),
        to: HostId(1),
    };

    /// The kinds of job that may still run after this much load beyond the grace period.
    fn allowed_after(load: Duration, share: Share) -> Vec<Purpose> {
        let mut budget = TimeBudget::new(share, 2);
        let now = Moment::START + GRACE_PERIOD * 2;
        budget.charge(PAIR, Duration::ZERO, Moment::START);
        budget.charge(PAIR, load, now);
        let allows = |&purpose: &Purpose| {
            let job = Job::new(RailId(0), PAIR, Metric::Bandwidth, purpose);
            budget.allows(job, now)
        };
        let purposes = [Purpose::Routine, Purpose::Recheck, Purpose::Retest];
        purposes.into_iter().filter(allows).collect()
    }

    #[test]
    fn rechecks_leave_part_of_the_overrun_to_retests() {
        let allowed = allowed_after(Duration::from_millis(2500), Share(0.02));
        assert_eq!(allowed, [Purpose::Retest]);
    }

    #[test]
    fn a_huge_load_exhausts_any_budget_without_overflow() {
        for share in [0.0, 0.02, 1.0].map(Share) {
            assert_eq!(budget_period(Duration::MAX, share), FOREVER);
            assert_eq!(allowed_after(Duration::MAX, share), []);
        }
    }

    #[test]
    fn an_abandoned_first_burst_is_charged_like_the_next() {
        let mut cap = TrafficCap::new(Bytes(10_000_000));
        let start_burst = |cap: &mut TrafficCap| {
            let byte_limit = cap.byte_limit(Metric::Bandwidth, Bytes(0)).unwrap();
            cap.reserve(byte_limit);
            byte_limit
        };
        let first = start_burst(&mut cap);
        cap.abandon_burst(first);
        let second = start_burst(&mut cap);
        assert_eq!(second, Bytes(5_000_000));
        cap.settle(second, Bytes(1_000_000));
        cap.record_burst(Bytes(1_000_000));
        assert_eq!(cap.left, Bytes(8_000_000));
    }

    #[test]
    fn traces_keep_within_the_icmp_limits_of_each_leaf_and_of_the_spines() {
        let mut rate = TraceRate::default();
        let mut send_all = |leaf: u8, now| {
            let subnet = format!("10.0.{leaf}.0/24").parse().unwrap();
            let mut sent = 0;
            while rate.allows(HostId(0), subnet, now) {
                rate.charge(HostId(0), subnet, now);
                sent += 1;
            }
            sent
        };
        assert_eq!(
            [1, 2, 3].map(|leaf| send_all(leaf, Moment::START)),
            [6, 6, 0]
        );
        let later = Moment::START + Duration::from_secs(2);
        assert_eq!([1, 3].map(|leaf| send_all(leaf, later)), [2, 2]);
    }
}
