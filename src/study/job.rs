//! An emulated parallel job: steps of compute, exchange and barrier.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use itertools::Itertools;

use super::conclusion::binary_size;
use super::stats::{Estimate, Samples, quantile};
use super::time_budget::trial_span;
use super::{Reports, StudyOptions, Testbed, Trial};
use crate::units::{Bytes, Nanos, Share, median};
use crate::wire::script::{LinkClass, PeerLink, Rank, Series, Step, Transfer};

const COMPUTE: Duration = Duration::from_millis(1);
/// Of one trial, unless time is short.
const SPAN: Duration = Duration::from_secs(1);
const FLOOD: Bytes = Bytes(256 << 10);
const STEP_TIME: Series = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Pattern {
    /// Each host sends to the next
    Ring,
    /// Each host sends to both its neighbours
    Halo,
    /// Each host sends to every other
    AllToAll,
}

/// One of the messages of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub from: Rank,
    pub to: Rank,
}

pub struct EmulatedJob {
    hosts: usize,
    pattern: Pattern,
    size: Bytes,
    span: Duration,
    pub flows: Vec<Flow>,
}

/// The steps of all of a job's trials under one condition.
#[derive(Default)]
pub struct StepTimes {
    times_us: Vec<f64>,
    /// One from each trial.
    medians_us: Samples,
    /// For each trial, when each flow's message typically arrived within its step.
    arrivals_us: Vec<BTreeMap<Flow, f64>>,
    /// How many barriers waited for each message.
    last: BTreeMap<Flow, u32>,
}

impl EmulatedJob {
    pub fn new(hosts: usize, options: &StudyOptions) -> Self {
        let distances = match options.pattern {
            Pattern::Ring => vec![1],
            Pattern::Halo => [1, hosts - 1].into_iter().dedup().collect(),
            Pattern::AllToAll => (1..hosts).collect(),
        };
        let flow = |(distance, from)| Flow {
            from,
            to: (from + distance) % hosts,
        };
        Self {
            hosts,
            pattern: options.pattern,
            size: options.message_size,
            span: SPAN,
            flows: distances
                .into_iter()
                .cartesian_product(0..hosts)
                .map(flow)
                .collect(),
        }
    }

    /// Shortens the trials if the time left is short for passes of that many `trials`.
    pub fn fit_to_time_left(&mut self, testbed: &impl Testbed, trials: usize) {
        self.span = trial_span(testbed, SPAN, trials);
    }

    pub fn quiet(&self) -> Trial {
        self.trial(|_| LinkClass::Plain)
    }

    pub fn loaded(&self) -> Trial {
        self.with_load(self.quiet())
    }

    /// Loaded, with a mark on these messages and on the barrier, which every step waits for.
    pub fn marked(&self, keys: &[Flow], tos: u8) -> Trial {
        let marked = LinkClass::Marked(tos);
        let mut trial = self.trial(|flow| {
            if keys.contains(flow) {
                marked
            } else {
                LinkClass::Plain
            }
        });
        trial.move_barrier_to(marked);
        self.with_load(trial)
    }

    fn trial(&self, lane_of: impl Fn(&Flow) -> LinkClass) -> Trial {
        let round = |host| {
            let link = |peer, flow| PeerLink {
                peer,
                class: lane_of(flow),
            };
            let outgoing = self.flows.iter().filter(|flow| flow.from == host);
            let sends = outgoing.map(|flow| Transfer::Out(link(flow.to, flow), self.size));
            let incoming = self.flows.iter().filter(|flow| flow.to == host);
            let receives = incoming
                .map(|flow| Transfer::In(link(flow.from, flow), self.size, Some(flow.series())));
            let steps = vec![
                Step::Start,
                Step::Compute(COMPUTE),
                Step::Exchange(sends.chain(receives).collect()),
                Step::Barrier,
                Step::Mark(STEP_TIME),
            ];
            (host, steps)
        };
        Trial::new(self.span, (0..self.hosts).map(round))
    }

    /// A flood from each host to the next fills every port both ways.
    fn with_load(&self, mut trial: Trial) -> Trial {
        for host in 0..self.hosts {
            trial.add_background(host, (host + 1) % self.hosts, FLOOD, &[]);
        }
        trial
    }
}

impl fmt::Display for EmulatedJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exchange = match self.pattern {
            Pattern::Ring => "a ring exchange",
            Pattern::Halo => "a halo exchange",
            Pattern::AllToAll => "an all-to-all",
        };
        let (compute, size) = (Nanos::from(COMPUTE), binary_size(self.size));
        write!(
            f,
            "{compute} of compute, {exchange} of {size} and a barrier"
        )
    }
}

impl Flow {
    /// Where its receiver marks its arrival.
    fn series(self) -> Series {
        STEP_TIME + 1 + self.from as Series
    }

    pub fn label(self, hosts: &[String]) -> String {
        format!("{} → {}", hosts[self.from], hosts[self.to])
    }
}

impl StepTimes {
    /// Adds a trial, and returns its median step time.
    pub fn add(&mut self, job: &EmulatedJob, reports: &Reports) -> Option<f64> {
        let times = reports.times(0, STEP_TIME);
        // The first step may open TCP's window.
        let first = usize::from(times.len() > 1);
        let arrivals = job
            .flows
            .iter()
            .map(|flow| (*flow, reports.times(flow.to, flow.series())));
        let arrivals = arrivals.collect_vec();
        for step in first..times.len() {
            let arrived = arrivals
                .iter()
                .map(|(flow, times)| Some((*flow, *times.get(step)?)));
            let arrived = arrived.collect::<Option<Vec<_>>>().unwrap_or_default();
            if let Some((last, _)) = arrived.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
                *self.last.entry(last).or_default() += 1;
            }
        }
        let typical_arrival = |(flow, times): (Flow, Vec<f64>)| Some((flow, median(times)?));
        self.arrivals_us
            .push(arrivals.into_iter().filter_map(typical_arrival).collect());
        self.times_us.extend(&times[first..]);
        let typical = median(times[first..].iter().copied());
        self.medians_us.push(typical);
        typical
    }

    pub fn count(&self) -> usize {
        self.times_us.len()
    }

    pub fn quantile_us(&self, share: f64) -> Option<f64> {
        quantile(&self.times_us, share)
    }

    /// Of all steps, with the interval that the trials' own medians give.
    pub fn median_us(&self) -> Option<Estimate> {
        Some(Estimate {
            value: median(self.times_us.iter().copied())?,
            ..self.medians_us.estimate()?
        })
    }

    /// This median over another's, with the interval that the trials' own `ratios` give.
    pub fn ratio(&self, other: &Self, ratios: &Samples) -> Option<Estimate> {
        Some(Estimate {
            value: self.median_us()?.value / other.median_us()?.value,
            ..ratios.estimate()?
        })
    }

    /// For each trial, the latest arrival of the `suspect` flows over that of the others.
    pub fn lateness(&self, suspect: impl Fn(&Flow) -> bool) -> impl Iterator<Item = f64> {
        self.arrivals_us.iter().filter_map(move |arrivals| {
            let latest = |of_suspects: bool| {
                let flows = arrivals
                    .iter()
                    .filter(|(flow, _)| suspect(flow) == of_suspects);
                flows.map(|(_, time)| *time).reduce(f64::max)
            };
            Some(latest(true)? / latest(false)?)
        })
    }

    /// The share of the barriers that waited for a message.
    pub fn share(&self, flow: Flow) -> Option<Share> {
        let barriers: u32 = self.last.values().sum();
        let count = self.last.get(&flow).copied().unwrap_or_default();
        (barriers > 0).then(|| Share(f64::from(count) / f64::from(barriers)))
    }
}

/// The messages that barriers waited for, the worst first. Each condition weighs the same.
pub fn stragglers(conditions: &[&StepTimes]) -> Vec<(Flow, Share)> {
    let measured = conditions.iter().filter(|steps| !steps.last.is_empty());
    let weight = 1.0 / measured.count() as f64;
    let flows = conditions.iter().flat_map(|steps| steps.last.keys());
    let share = |flow: &Flow| {
        let shares = conditions.iter().filter_map(|steps| steps.share(*flow));
        (*flow, shares.sum::<Share>() * weight)
    };
    let shares = flows.sorted().dedup().map(share);
    shares.sorted_by(|a, b| b.1.0.total_cmp(&a.1.0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_is_sent_twice_in_a_step() {
        let flows = |hosts, pattern| {
            let options = StudyOptions {
                pattern,
                ..StudyOptions::default()
            };
            let flows = EmulatedJob::new(hosts, &options).flows;
            assert!(flows.iter().sorted().tuple_windows().all(|(a, b)| a != b));
            flows.len()
        };
        let patterns = [Pattern::Ring, Pattern::Halo, Pattern::AllToAll];
        assert_eq!(patterns.map(|pattern| flows(2, pattern)), [2, 2, 2]);
        assert_eq!(patterns.map(|pattern| flows(5, pattern)), [5, 10, 20]);
    }
}
