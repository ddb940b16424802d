//! How many streams to try, and what their trials add up to.

use crate::units::BitsPerSec;
use crate::wire::probe::{Burst, Streams};

const MOST_STREAMS: u8 = 16;
/// More streams have helped if they carry this many times as much.
const GROWTH: f64 = 1.15;
/// One flow is held back if several carry this many times as much.
const HELD_BACK: f64 = 1.5;

/// One transfer, over a fixed number of streams.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub streams: u8,
    pub rate: BitsPerSec,
    pub cpu_bound: bool,
}

pub struct Search {
    plan: Streams,
    cores: usize,
    trials: Vec<Trial>,
}

impl Search {
    pub fn new(plan: Streams, cores: usize) -> Self {
        Self {
            plan,
            cores,
            trials: Vec::new(),
        }
    }

    /// The streams of the next trial, until the search is over.
    pub fn next(&self) -> Option<u8> {
        let Some((last, earlier)) = self.trials.split_last() else {
            return Some(match self.plan {
                Streams::Known(count) => count.clamp(1, MOST_STREAMS),
                Streams::Search => 1,
            });
        };
        let grew = earlier
            .last()
            .is_none_or(|before| last.rate > before.rate * GROWTH);
        let factor = match self.plan {
            _ if !grew || last.streams == MOST_STREAMS => return None,
            _ if last.cpu_bound && usize::from(last.streams) >= self.cores => return None,
            _ if last.cpu_bound => 2,
            // Two streams would share one member of a bond half of the time.
            Streams::Search => 4,
            Streams::Known(_) => return None,
        };
        Some((last.streams * factor).min(MOST_STREAMS))
    }

    pub fn record(&mut self, trial: Trial) {
        self.trials.push(trial);
    }

    pub fn result(&self) -> Option<Burst> {
        let best = self.trials.iter().max_by_key(|trial| trial.rate)?;
        let near_best = || (self.trials.iter()).filter(|trial| trial.rate * GROWTH >= best.rate);
        let fewest = near_best().next()?;
        // If any trial got there with CPU to spare, the network is what stopped it.
        let at_ease = near_best().find(|trial| !trial.cpu_bound);
        let rate = at_ease.unwrap_or(best).rate;
        let single = self
            .trials
            .first()
            .filter(|first| first.streams == 1 && !first.cpu_bound);
        Some(Burst {
            rate,
            streams: at_ease.unwrap_or(fewest).streams,
            cpu_bound: at_ease.is_none(),
            flow_limit: single
                .map(|single| single.rate)
                .filter(|&one| one * HELD_BACK < rate),
        })
    }
}
