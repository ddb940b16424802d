//! Flows, and the paths that traces have found for them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::{EitherOrBoth, Itertools};

use super::MEMORY;
use crate::diagnose::locate::readings::RailView;
use crate::model::{Cluster, Metric, Pair, RailId, Transport};
use crate::plan::{Job, Purpose, Subject};
use crate::topology::switches::{Hops, SwitchGraph};
use crate::units::Moment;
use crate::wire::probe::{Outcome, Path, Protocol, TraceParams};

/// What switches hash onto one path. Trains are UDP, and bursts TCP or RoCE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flow {
    pub metric: Metric,
    pub pair: Pair,
    pub source_port: u16,
}

impl Flow {
    /// The flow that a job has probed or traced.
    pub fn of(job: Job, outcome: Option<&Outcome>) -> Option<Self> {
        let is_tcp = |params: TraceParams| params.protocol == Protocol::Tcp;
        Some(Self {
            metric: match job.purpose {
                Purpose::Trace(params) if is_tcp(params) => Metric::Bandwidth,
                _ => job.metric,
            },
            pair: job.pair,
            source_port: (outcome.and_then(|outcome| outcome.source_port)).or(job.source_port)?,
        })
    }

    pub fn all_of(metric: Metric, pair: Pair) -> RangeInclusive<Self> {
        let [first, last] = [u16::MIN, u16::MAX].map(|source_port| Self {
            metric,
            pair,
            source_port,
        });
        first..=last
    }

    pub fn repeat(self, rail: RailId, purpose: Purpose) -> Job {
        Job {
            source_port: Some(self.source_port),
            ..probe_new_flow(rail, self.pair, self.metric, purpose)
        }
    }

    pub fn trace(self, rail: &RailView<'_>) -> Job {
        Job {
            source_port: Some(self.source_port),
            ..trace_new_flow(rail, self.pair, self.metric)
        }
    }
}

pub fn probe_new_flow(rail: RailId, pair: Pair, metric: Metric, purpose: Purpose) -> Job {
    Job {
        subject: Subject::Flow,
        ..Job::new(rail, pair, metric, purpose)
    }
}

/// The flow is one with which `metric` can then be probed.
pub fn trace_new_flow(rail: &RailView<'_>, pair: Pair, metric: Metric) -> Job {
    let params = TraceParams {
        protocol: protocol(metric),
        skips_first_hop: rail.paths.hops.first_of(pair.from).is_some()
            && !rail.cluster.has_several_leaves(rail.id, pair.from),
    };
    probe_new_flow(rail.id, pair, Metric::Latency, Purpose::Trace(params))
}

/// The NIC takes a packet for the RoCE port, and no agent would answer it.
pub fn is_traceable(rail: &RailView<'_>, metric: Metric) -> bool {
    metric == Metric::Latency || rail.cluster[rail.id].layout.transport == Transport::Tcp
}

pub fn protocol(metric: Metric) -> Protocol {
    match metric {
        Metric::Latency => Protocol::Udp,
        Metric::Bandwidth => Protocol::Tcp,
    }
}

#[derive(Debug)]
pub struct Trace {
    pub path: Path,
    pub at: Moment,
    attempts: u8,
}

impl Trace {
    /// A hop may have been silent only because of its ICMP limit, or of loss.
    pub fn is_worth_repeating(&self) -> bool {
        !self.path.is_complete() && self.attempts < 2
    }
}

/// All that is known of one rail's paths.
#[derive(Debug, Default)]
pub struct Paths {
    pub graph: SwitchGraph,
    traces: BTreeMap<Flow, Trace>,
    hops: Hops,
    /// How many members the rail had when the graph was made; `None` once traces have outdated it.
    graph_members: Option<usize>,
}

impl Paths {
    pub fn get(&self, flow: Flow) -> Option<&Trace> {
        self.traces.get(&flow)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Flow, &Trace)> + Clone {
        self.traces.iter().map(|(flow, trace)| (*flow, trace))
    }

    /// The flows of one metric whose whole path is known.
    pub fn complete(&self, metric: Metric) -> impl Iterator<Item = (Flow, &Path)> + Clone {
        let paths = self.iter().map(|(flow, trace)| (flow, &trace.path));
        paths.filter(move |(flow, path)| flow.metric == metric && path.is_complete())
    }

    pub fn record(&mut self, flow: Flow, params: TraceParams, path: &Path, now: Moment) {
        let mut path = path.clone();
        if params.skips_first_hop && !(path.arrived && path.hops.is_empty()) {
            let first = self.hops.first_of(flow.pair.from);
            path.hops.splice(..path.hops.len().min(1), [first]);
        }
        let earlier = self.traces.remove(&flow);
        let attempts = earlier.as_ref().map_or(0, |earlier| earlier.attempts);
        if let Some(earlier) = earlier.filter(|_| !path.is_complete()) {
            path = merged(path, earlier.path);
        }
        if self.hops.record(flow.pair, &path) {
            self.graph_members = None;
        }
        let attempts = attempts.saturating_add(1);
        self.traces.insert(
            flow,
            Trace {
                path,
                at: now,
                attempts,
            },
        );
    }

    /// Brings the graph up to date with the traces and with the rail's members. Returns whether it
    /// was made anew.
    pub fn update(&mut self, cluster: &Cluster, rail: RailId, now: Moment) -> bool {
        let members = Some(cluster[rail].layout.hosts().count());
        let is_outdated = std::mem::replace(&mut self.graph_members, members) != members;
        if is_outdated {
            self.graph = SwitchGraph::new(cluster, rail, &self.hops);
        }
        self.traces.retain(|_, trace| now.since(trace.at) < MEMORY);
        is_outdated
    }
}

/// What two traces of one flow have shown together.
fn merged(later: Path, earlier: Path) -> Path {
    let ends = [&later, &earlier].into_iter().filter(|path| path.arrived);
    let length = ends.map(|path| path.hops.len()).min();
    let both = later.hops.into_iter().zip_longest(earlier.hops);
    let hops = both.map(|hop: EitherOrBoth<_>| hop.reduce(Option::or));
    Path {
        hops: hops.take(length.unwrap_or(usize::MAX)).collect(),
        arrived: length.is_some(),
    }
}
