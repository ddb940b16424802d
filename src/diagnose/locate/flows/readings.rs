//! What single flows have read for one symptom, and which of them count as bad or good.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::MEMORY;
use super::fault::FlowFault;
use super::paths::{Flow, Trace, is_traceable, probe_new_flow};
use super::per_flow_limits::PerFlowLimits;
use crate::diagnose::locate::readings::SymptomView;
use crate::diagnose::locate::symptom::{FlowSymptom, SymptomReading, Weight};
use crate::model::{HostId, Pair};
use crate::plan::Job;
use crate::topology::switches::SwitchGraph;
use crate::units::{Moment, median};

/// Flows under a limit scatter widely, so one must cost this many times as much to stand out.
const BEYOND_LIMIT: f64 = 1.6;

#[derive(Clone, Copy, Debug)]
pub struct FlowReading {
    pub latest: SymptomReading,
    pub first_at: Moment,
    /// How many thorough probes in a row were bad with no other burst under way.
    pub times_alone: u8,
    pub origin: Origin,
}

/// Only flows that were chosen before they were probed can test a suspect, or give a share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Its reading was kept because it was bad.
    ReadBadly,
    Random,
    /// It was picked for its path.
    Traced,
}

#[derive(Debug, Default)]
pub struct FlowReadings {
    by_flow: BTreeMap<Flow, FlowReading>,
    pub limits: PerFlowLimits,
    /// Hosts that are bad inside their leaf would cast suspicion on every cable. Their flows wait
    /// until the search among pairs has judged them.
    pub bad_hosts: BTreeSet<HostId>,
}

impl FlowReadings {
    pub fn contains(&self, flow: Flow) -> bool {
        self.by_flow.contains_key(&flow)
    }

    pub fn has_bad_host(&self, pair: Pair) -> bool {
        pair.hosts()
            .iter()
            .any(|host| self.bad_hosts.contains(host))
    }

    pub fn is_empty(&self) -> bool {
        self.by_flow.is_empty()
    }

    pub fn record(
        &mut self,
        view: &SymptomView<'_>,
        flow: Flow,
        latest: SymptomReading,
        origin: Origin,
    ) {
        let at = view.rail.now;
        let latest = SymptomReading { at, ..latest };
        let is_bad = latest.weight != Weight::Bound && view.would_show(flow.pair, latest.cost);
        let known = self.by_flow.get(&flow).copied();
        // A short train that lost nothing proves nothing.
        if !is_bad
            && (latest.weight == Weight::Hint || (known.is_none() && origin == Origin::ReadBadly))
        {
            return;
        }
        let is_alone = latest.weight == Weight::Full && latest.concurrent_bursts == 0;
        let earlier = known.map_or(0, |known| known.times_alone);
        let reading = FlowReading {
            latest,
            first_at: known.map_or(at, |known| known.first_at),
            times_alone: if is_bad {
                earlier.saturating_add(is_alone.into())
            } else {
                0
            },
            origin: known.map_or(origin, |known| known.origin),
        };
        self.by_flow.insert(flow, reading);
    }

    pub fn forget(&mut self, is_outdated: impl Fn(Flow) -> bool) {
        self.by_flow.retain(|&flow, _| !is_outdated(flow));
    }

    /// The flow could not be measured again. If it was bad alone, it still has to be explained.
    pub fn forget_unconfirmed(&mut self, flow: Flow) {
        if self
            .by_flow
            .get(&flow)
            .is_some_and(|reading| reading.times_alone == 0)
        {
            self.by_flow.remove(&flow);
        }
    }

    pub fn prune(&mut self, view: &SymptomView<'_>) {
        let is_recent = |at| view.rail.now.since(at) < MEMORY;
        self.by_flow
            .retain(|_, reading| is_recent(reading.latest.at));
        self.limits.prune(view);
    }
}

/// A flow with its reading.
pub type Probed<'a> = (Flow, &'a FlowReading);

/// What a search needs besides its own readings.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub pairs: SymptomView<'a>,
    pub symptom: &'static dyn FlowSymptom,
    pub faults: &'a [FlowFault],
}

impl<'a> Context<'a> {
    pub fn with(self, readings: &'a FlowReadings) -> FlowView<'a> {
        FlowView {
            pairs: self.pairs,
            symptom: self.symptom,
            faults: self.faults,
            readings,
        }
    }
}

/// The flows of one symptom, given what is confirmed already.
#[derive(Clone, Copy)]
pub struct FlowView<'a> {
    /// Knows nothing of `faults`, which would explain whole pairs.
    pub pairs: SymptomView<'a>,
    pub symptom: &'static dyn FlowSymptom,
    /// Those of this symptom.
    pub faults: &'a [FlowFault],
    pub readings: &'a FlowReadings,
}

impl<'a> FlowView<'a> {
    pub fn graph(self) -> &'a SwitchGraph {
        &self.pairs.rail.paths.graph
    }

    pub fn trace(self, flow: Flow) -> Option<&'a Trace> {
        self.pairs.rail.paths.get(flow)
    }

    pub fn get(self, flow: Flow) -> Option<&'a FlowReading> {
        self.readings.by_flow.get(&flow)
    }

    pub fn all(self) -> impl Iterator<Item = Probed<'a>> + Clone {
        let readings = self.readings.by_flow.iter();
        readings.map(|(flow, reading)| (*flow, reading))
    }

    pub fn of_pair(self, pair: Pair) -> impl Iterator<Item = Probed<'a>> + Clone {
        let flows = Flow::all_of(self.symptom.metric(), pair);
        let readings = self.readings.by_flow.range(flows);
        readings.map(|(flow, reading)| (*flow, reading))
    }

    pub fn is_bad(self, (flow, reading): Probed<'_>) -> bool {
        let SymptomReading { cost, weight, .. } = reading.latest;
        let is_beyond = |limit| self.pairs.is_worse(cost, limit) && cost > limit * BEYOND_LIMIT;
        weight != Weight::Bound
            && self.pairs.would_show(flow.pair, cost)
            && self
                .readings
                .limits
                .of(self.graph(), flow.pair)
                .is_none_or(is_beyond)
    }

    /// The flow reads too well for a fault of this level to be on its path.
    pub fn is_good(self, probed: Probed<'_>, level: f64) -> bool {
        let SymptomReading { cost, weight, .. } = probed.1.latest;
        weight != Weight::Hint && self.pairs.is_worse(level, cost) && !self.is_bad(probed)
    }

    /// The bad flows that no confirmed fault accounts for.
    pub fn unexplained(self) -> impl Iterator<Item = Probed<'a>> + Clone {
        self.all().filter(move |&probed| {
            self.is_bad(probed)
                && !self.readings.has_bad_host(probed.0.pair)
                && !self.faults.iter().any(|fault| fault.explains(self, probed))
        })
    }

    /// A probe of the pair would show a fault of this level, and no other fault would hide it.
    pub fn would_show(self, pair: Pair, level: f64) -> bool {
        let hides = |fault: &FlowFault| fault.covers(pair) && !fault.is_traced();
        self.pairs.would_show(pair, level)
            && !self.readings.has_bad_host(pair)
            && !self.faults.iter().any(hides)
    }

    pub fn needs_trace(self, flow: Flow) -> bool {
        let graph = self.graph();
        !graph.links().is_empty()
            && graph.crosses_leaves(flow.pair)
            && is_traceable(&self.pairs.rail, flow.metric)
            && self.trace(flow).is_none_or(Trace::is_worth_repeating)
    }

    /// A trace may show that a known fault explains the flow, which then needs no retest.
    pub fn may_meet_known_fault(self, flow: Flow) -> bool {
        self.needs_trace(flow) && self.faults.iter().any(|fault| fault.covers(flow.pair))
    }

    /// Probes the flow again, alone.
    pub fn repeat(self, flow: Flow) -> Job {
        flow.repeat(self.pairs.rail.id, self.symptom.flow_retest())
    }

    /// Probes a new flow of the pair, alone.
    pub fn probe(self, pair: Pair) -> Job {
        let (metric, purpose) = (self.symptom.metric(), self.symptom.flow_retest());
        probe_new_flow(self.pairs.rail.id, pair, metric, purpose)
    }
}

/// Flows that were bad alone: the evidence against a suspect.
pub struct BadFlows<'a> {
    pub flows: Vec<Probed<'a>>,
    /// Their median cost.
    pub level: f64,
    /// When the first was seen. Earlier good readings say nothing.
    pub onset: Moment,
}

impl<'a> BadFlows<'a> {
    /// `None` if none of `flows` was bad alone.
    pub fn among(flows: impl IntoIterator<Item = Probed<'a>>) -> Option<Self> {
        let flows = flows
            .into_iter()
            .filter(|(_, reading)| reading.times_alone > 0);
        let flows = flows.collect_vec();
        Some(Self {
            level: median(flows.iter().map(|(_, reading)| reading.latest.cost))?,
            onset: flows.iter().map(|(_, reading)| reading.first_at).min()?,
            flows,
        })
    }

    pub fn pairs(&self) -> impl Iterator<Item = Pair> + Clone {
        self.flows.iter().map(|(flow, _)| flow.pair)
    }
}

/// Up to `count` random pairs from one of `senders` to one of `receivers`.
pub fn random_pairs(
    rng: &mut fastrand::Rng,
    [senders, receivers]: [&[HostId]; 2],
    count: usize,
    fits: impl Fn(Pair) -> bool,
) -> Vec<Pair> {
    /// Few pairs may fit, as when most hosts are busy.
    const DRAWS_PER_PAIR: usize = 16;
    let mut senders = senders.to_vec();
    // Senders take turns, since switches limit their ICMP answers to each.
    rng.shuffle(&mut senders);
    let drawn = (senders.iter().cycle().take(count * DRAWS_PER_PAIR))
        .filter_map(|&from| Some(Pair::new(from, *rng.choice(receivers)?)));
    drawn.filter(|&pair| fits(pair)).take(count).collect()
}
