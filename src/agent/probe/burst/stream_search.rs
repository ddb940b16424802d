//! Decides how many TCP streams to try next, and combines the transfers into one result.

use std::time::Duration;

use crate::units::BitsPerSec;
use crate::wire::probe::{Burst, MAX_STREAMS, Streams};

/// More streams have helped if they carry this many times as much.
const MIN_GAIN: f64 = 1.15;
/// The path limits each flow if several flows carry this many times as much as one.
const FLOW_LIMIT_RATIO: f64 = 1.5;
/// The path is not yet full if each stream keeps this share of its rate when more are added.
const LINEAR_SCALING: f64 = 0.75;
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
        // More streams also gain on a lossy path, but there a single stream is not steady.
        let single = self
            .transfers
            .first()
            .filter(|first| first.streams == 1 && first.steady && !first.cpu_bound);
        Some(Burst {
            rate,
            streams: network_bound.unwrap_or(fewest).streams,
            cpu_bound: network_bound.is_none() || self.ran_out_of_streams(),
            flow_limit: single
                .map(|single| single.rate)
                .filter(|&one| one * FLOW_LIMIT_RATIO < rate),
            ..Burst::default()
        })
    }

    /// The total was still growing with the streams when no more could be added.
    fn ran_out_of_streams(&self) -> bool {
        let each = |transfer: &TransferResult| transfer.rate * f64::from(transfer.streams).recip();
        matches!(&self.transfers[..], [.., before, last]
            if last.streams == MAX_STREAMS && each(last) >= each(before) * LINEAR_SCALING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Searches a path of `line` Mb/s that holds each flow to `flow`, between hosts with `cores`
    /// that move `core` each. Gives the result, and the streams that were tried.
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
            });
        }
        let tried = search
            .transfers
            .iter()
            .map(|transfer| transfer.streams)
            .collect();
        (search.result().unwrap(), tried)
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
    fn the_cooldown_is_the_sum_of_all_leads_up_to_a_limit() {
        let mut search = StreamSearch::new(Streams::Search, 8);
        let cooldowns = [30, 10, 5_000].map(|ms| {
            search.record(TransferResult {
                streams: 1,
                rate: BitsPerSec::from_mbps(20),
                cpu_bound: false,
                steady: true,
                lead: Duration::from_millis(ms),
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
