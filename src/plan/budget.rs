//! The two limits on load: each host's time in bandwidth probes, and the run's bytes.

use std::time::Duration;

use super::job::Job;
use crate::cluster::{Metric, Pair};
use crate::units::{Bytes, Moment, Share};

/// A host's first bandwidth probes are free for this long, so that the map fills at once.
const SPRINT: Duration = Duration::from_secs(10);
/// How much probing a host may have had ahead of its budget. Suspects may draw deeper.
const ADVANCE: Duration = Duration::from_secs(1);
const URGENT_ADVANCE: Duration = Duration::from_secs(3);

/// A leaky bucket of probing time for each host.
#[derive(Debug)]
pub struct TimeBudget {
    share: Share,
    accounts: Vec<Account>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Account {
    first_burst: Option<Moment>,
    /// When the budget will have covered all that was spent.
    even_at: Moment,
}

impl TimeBudget {
    pub fn new(share: Share, hosts: usize) -> Self {
        Self {
            share: Share(share.0.max(1e-9)),
            accounts: vec![Account::default(); hosts],
        }
    }

    /// The time in which the budget covers this much load.
    pub fn time_to_earn(&self, load: Duration) -> Duration {
        load.div_f64(self.share.0)
    }

    pub fn allows(&self, job: Job, now: Moment) -> bool {
        let advance = if job.purpose.is_urgent() {
            URGENT_ADVANCE
        } else {
            ADVANCE
        };
        job.pair.hosts().iter().all(|host| {
            let owed = self.accounts[host.index()].even_at.since(now);
            owed.mul_f64(self.share.0) < advance
        })
    }

    pub fn charge(&mut self, pair: Pair, load: Duration, now: Moment) {
        let cost = self.time_to_earn(load);
        for host in pair.hosts() {
            let account = &mut self.accounts[host.index()];
            if now.since(*account.first_burst.get_or_insert(now)) > SPRINT {
                account.even_at = account.even_at.max(now) + cost;
            }
        }
    }
}

/// `--max-traffic`. Each probe's bytes are set aside before it starts, so many can run at once.
#[derive(Debug)]
pub struct TrafficCap {
    left: Bytes,
    largest_burst: Option<Bytes>,
    smallest_burst: Option<Bytes>,
}

impl TrafficCap {
    pub fn new(cap: Bytes) -> Self {
        Self {
            left: cap,
            largest_burst: None,
            smallest_burst: None,
        }
    }

    /// What a probe may send, if there is enough left for it.
    pub fn allowance(&self, metric: Metric, packets: u16) -> Option<Bytes> {
        let (least, most) = match metric {
            Metric::Latency => {
                // There and back with headers, and a few full-size datagrams.
                let train = Bytes(u64::from(packets) * 200 + 20_000);
                (train, train)
            }
            // Nothing tells the size of the first burst, so it runs alone with all that is left.
            Metric::Bandwidth => (
                self.smallest_burst.unwrap_or(Bytes(100_000)),
                self.largest_burst
                    .map_or(self.left, |largest| largest * 2.0),
            ),
        };
        (self.left >= least).then(|| most.max(least).min(self.left))
    }

    pub fn reserve(&mut self, allowance: Bytes) {
        self.left = self.left.saturating_sub(allowance);
    }

    pub fn settle(&mut self, allowance: Bytes, spent: Bytes) {
        self.left = (self.left + allowance).saturating_sub(spent);
    }

    pub fn note_burst(&mut self, spent: Bytes) {
        self.largest_burst = self.largest_burst.max(Some(spent));
        self.smallest_burst = Some(self.smallest_burst.unwrap_or(spent).min(spent));
    }

    /// A burst could not be measured within this much, so the next needs more.
    pub fn note_shortfall(&mut self, allowance: Bytes) {
        self.largest_burst = self.largest_burst.max(Some(allowance));
        self.smallest_burst = self.smallest_burst.max(Some(allowance * 1.1));
    }
}
