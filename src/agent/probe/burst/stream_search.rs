//! Decides how many TCP streams to try next, and combines the transfers into one result.

use std::time::Duration;

use crate::units::{BitsPerSec, median};
use crate::wire::probe::{Burst, FlowRate, MAX_STREAMS, Streams};

/// More streams have helped if they carry this many times as much.
const MIN_GAIN: f64 = 1.15;
/// The path limits each flow if several flows carry this many times as much as one.
const FLOW_LIMIT_RATIO: f64 = 1.5;
/// The path is not yet full if each stream keeps this share of its rate when more are added.
const LINEAR_SCALING: f64 = 0.75;
/// A stream lags if it gets less than this share of what the median stream gets.
const LAGGING_SHARE: f64 = 0.5;
/// A token bucket that takes longer to refill outlasts any transfer, so waiting gains nothing.
const MAX_COOLDOWN: Duration = Duration::from_millis(250);

/// One transfer, over a fixed number of streams.
#[derive(Clone, Copy, Debug)]
pub struct TransferResult {
    pub streams: u8,
    pub rate: BitsPerSec,
    pub cpu_bound: bool,
    pub steady: bool,
    /// How far the transfer ended ahead of its rate, thanks to a shaper's token bucket.
    pub lead: Duration,
    /// The index and the rate of a stream that was far slower than the others.
    pub lagging: Option<(usize, BitsPerSec)>,
}

pub fn lagging_stream(rates: &[BitsPerSec]) -> Option<(usize, BitsPerSec)> {
    let usual = median(rates.iter().copied())?;
    let slowest = (rates.iter().copied().enumerate()).min_by_key(|&(_, rate)| rate);
    slowest.filter(|&(_, rate)| rate < usual * LAGGING_SHARE)
}

pub struct StreamSearch {
    plan: Streams,
    cores: usize,
    transfers: Vec<TransferResult>,
}

impl StreamSearch {
    pub fn new(plan: Streams, cores: usize) -> Self {
        Self {
            plan,
            cores,
            transfers: Vec::new(),
        }
    }

    /// The streams of the next transfer, until the search is over.
    pub fn next(&self) -> Option<u8> {
        let Some((last, earlier)) = self.transfers.split_last() else {
            return Some(match self.plan {
                Streams::Known(count) => count.clamp(1, MAX_STREAMS),
                Streams::Search | Streams::Spread | Streams::One => 1,
            });
        };
        let grew = earlier
            .last()
            .is_none_or(|before| last.rate > before.rate * MIN_GAIN);
        let factor = match self.plan {
            Streams::One => return None,
            Streams::Spread if earlier.is_empty() => MAX_STREAMS,
            _ if !grew || last.streams == MAX_STREAMS => return None,
            _ if last.cpu_bound && usize::from(last.streams) >= self.cores => return None,
            _ if last.cpu_bound => 2,
            // Two streams would share one member of a bond half of the time.
            Streams::Search => 4,
            Streams::Known(_) | Streams::Spread => return None,
        };
        Some((last.streams * factor).min(MAX_STREAMS))
    }

    pub fn record(&mut self, transfer: TransferResult) {
        self.transfers.push(transfer);
    }

    /// How long the path's shapers need to refill their token buckets.
    pub fn cooldown(&self) -> Duration {
        let leads = self.transfers.iter().map(|transfer| transfer.lead);
        leads.sum::<Duration>().min(MAX_COOLDOWN)
    }

    pub fn result(&self) -> Option<Burst> {
        let best = self.transfers.iter().max_by_key(|transfer| transfer.rate)?;
        let near_best =
            || (self.transfers.iter()).filter(|transfer| transfer.rate * MIN_GAIN >= best.rate);
        let fewest = near_best().next()?;
        // If any transfer reached the best rate with CPU to spare, the network was the limit.
        let network_bound = near_best().find(|transfer| !transfer.cpu_bound);
        let rate = network_bound.unwrap_or(best).rate;
        // More streams also gain on a lossy path, but there a single stream is not steady. Streams
        // that are spread on purpose gain from parallel paths, which is no limit on each flow.
        let single = self
            .transfers
            .first()
            .filter(|_| self.plan != Streams::Spread)
            .filter(|first| first.streams == 1 && first.steady && !first.cpu_bound);
        Some(Burst {
            rate,
            streams: network_bound.unwrap_or(fewest).streams,
            cpu_bound: network_bound.is_none() || self.ran_out_of_streams(),
            flow_limit: single
                .map(|single| single.rate)
                .filter(|&one| one * FLOW_LIMIT_RATIO < rate),
            flow: self.flow().map(|(_, rate)| rate),
            ..Burst::default()
        })
    }

    /// The index of the stream whose own rate says something of its path, and that rate.
    pub fn flow(&self) -> Option<(usize, FlowRate)> {
        let first = self.transfers.first()?;
        if first.streams > 1 {
            let (stream, rate) = self.transfers.last()?.lagging?;
            Some((stream, FlowRate::Lagging(rate)))
        } else if first.cpu_bound {
            Some((0, FlowRate::AtLeast(first.rate)))
        } else {
            Some((0, FlowRate::Alone(first.rate)))
        }
    }

    /// The total was still growing with the streams when no more could be added. Growth from one
    /// stream does not show that, since the one may have taken a slow path.
    fn ran_out_of_streams(&self) -> bool {
        let each = |transfer: &TransferResult| transfer.rate * f64::from(transfer.streams).recip();
        matches!(&self.transfers[..], [.., before, last]
            if before.streams > 1 && last.streams == MAX_STREAMS && each(last) >= each(before) * LINEAR_SCALING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Searches a path of `line` Mb/s that holds each flow to `flow`, between hosts with `cores`
    /// that move `core` each. Gives the result without its flow, and the streams that were tried.
    fn search(plan: Streams, line: u64, flow: u64, core: u64, cores: u8) -> (Burst, Vec<u8>) {
        let mut search = StreamSearch::new(plan, cores.into());
        while let Some(streams) = search.next() {
            let network = line.min(flow * u64::from(streams));
            let hosts = core * u64::from(streams.min(cores));
            search.record(TransferResult {
                streams,
                rate: BitsPerSec::from_mbps(network.min(hosts)),
                cpu_bound: hosts < network,
                steady: true,
                lead: Duration::ZERO,
                lagging: None,
            });
        }
        let tried = search
            .transfers
            .iter()
            .map(|transfer| transfer.streams)
            .collect();
        let burst = Burst {
            flow: None,
            ..search.result().unwrap()
        };
        (burst, tried)
    }

    /// The flow of a burst with these transfers: streams, Mb/s, and whether a core was the limit.
    /// Wherever there are several streams, the second lags at 1 Mb/s.
    fn flow(transfers: &[(u8, u64, bool)]) -> Option<(usize, FlowRate)> {
        let mut search = StreamSearch::new(Streams::Search, 8);
        for &(streams, mbps, cpu_bound) in transfers {
            search.record(TransferResult {
                streams,
                rate: BitsPerSec::from_mbps(mbps),
                cpu_bound,
                steady: true,
                lead: Duration::ZERO,
                lagging: (streams > 1).then_some((1, BitsPerSec::from_mbps(1))),
            });
        }
        search.flow()
    }

    fn burst(mbps: u64, streams: u8) -> Burst {
        Burst {
            rate: BitsPerSec::from_mbps(mbps),
            streams,
            ..Burst::default()
        }
    }

    #[test]
    fn one_stream_that_fills_the_link_is_all_that_it_takes() {
        assert_eq!(
            search(Streams::Known(1), 200, 200, 30_000, 8),
            (burst(200, 1), vec![1])
        );
        assert_eq!(
            search(Streams::Search, 200, 200, 30_000, 8),
            (burst(200, 1), vec![1, 4])
        );
    }

    #[test]
    fn streams_are_added_while_a_core_is_the_limit() {
        let (found, _) = search(Streams::Known(1), 25_000, 25_000, 20_000, 64);
        assert_eq!(found, burst(25_000, 2));
        let (found, _) = search(Streams::Known(1), 100_000, 100_000, 20_000, 64);
        assert_eq!(found, burst(100_000, 8));
        let (found, _) = search(Streams::Known(1), 25_000, 25_000, 24_000, 64);
        assert_eq!(found, burst(25_000, 2));
    }

    #[test]
    fn hosts_that_run_out_of_cores_give_a_lower_bound() {
        let (found, tried) = search(Streams::Search, 400_000, 400_000, 20_000, 2);
        assert_eq!(
            found,
            Burst {
                cpu_bound: true,
                ..burst(40_000, 2)
            }
        );
        assert_eq!(tried, [1, 2]);
    }

    #[test]
    fn a_search_that_still_grows_at_the_last_stream_gives_a_lower_bound() {
        let (found, tried) = search(Streams::Search, 100_000, 5_000, 30_000, 64);
        assert_eq!(tried, [1, 4, 16]);
        assert_eq!(found.rate, BitsPerSec::from_mbps(80_000));
        assert!(found.cpu_bound);
    }

    #[test]
    fn one_stream_stays_one_even_where_a_core_is_the_limit() {
        let (found, tried) = search(Streams::One, 100_000, 100_000, 20_000, 64);
        assert_eq!((found.cpu_bound, tried), (true, vec![1]));
    }

    #[test]
    fn spread_streams_blame_neither_the_hosts_nor_a_flow_limit_for_one_slow_path() {
        assert_eq!(
            search(Streams::Spread, 200, 200, 30_000, 8),
            (burst(200, 1), vec![1, 16])
        );
        assert_eq!(
            search(Streams::Spread, 200, 15, 30_000, 8),
            (burst(200, 16), vec![1, 16])
        );
    }

    #[test]
    fn the_flow_is_the_stream_that_ran_alone_or_else_one_that_lags() {
        let mbps = BitsPerSec::from_mbps;
        assert_eq!(
            flow(&[(1, 50, false), (4, 200, false)]),
            Some((0, FlowRate::Alone(mbps(50))))
        );
        assert_eq!(
            flow(&[(1, 50, true), (2, 90, false)]),
            Some((0, FlowRate::AtLeast(mbps(50))))
        );
        assert_eq!(
            flow(&[(4, 200, false)]),
            Some((1, FlowRate::Lagging(mbps(1))))
        );
    }

    #[test]
    fn a_stream_lags_under_half_of_the_median() {
        let lagging = |rates: &[u64]| {
            lagging_stream(&rates.iter().copied().map(BitsPerSec).collect::<Vec<_>>())
        };
        assert_eq!(lagging(&[60, 29, 200, 60]), Some((1, BitsPerSec(29))));
        assert_eq!(lagging(&[60, 30, 200, 60]), None);
        assert_eq!(lagging(&[60, 0]), Some((1, BitsPerSec(0))));
        assert_eq!(lagging(&[60]), None);
    }

    #[test]
    fn the_cooldown_is_the_sum_of_all_leads_up_to_a_limit() {
        let mut search = StreamSearch::new(Streams::Search, 8);
        let cooldowns = [30, 10, 5_000].map(|ms| {
            search.record(TransferResult {
                streams: 1,
                rate: BitsPerSec::from_mbps(20),
                cpu_bound: false,
                steady: true,
                lead: Duration::from_millis(ms),
                lagging: None,
            });
            search.cooldown().as_millis()
        });
        assert_eq!(cooldowns, [30, 40, 250]);
    }

    #[test]
    fn a_limit_on_each_flow_is_found_and_passed() {
        let (found, _) = search(Streams::Search, 25_000, 5_000, 30_000, 8);
        let flow_limit = Some(BitsPerSec::from_mbps(5_000));
        assert_eq!(
            found,
            Burst {
                flow_limit,
                ..burst(25_000, 16)
            }
        );
    }
}
