//! Makes sure that probes cross every cable between the switches of a routed rail, and every
//! member of a bond.
//!
//! New flows are traced until each leaf's uplinks have all but surely been seen, and one flow over
//! each cable is then probed. Where traces can't tell, there must simply be enough flows.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::{Itertools, iproduct};

use super::paths::{Flow, is_traceable, probe_new_flow, trace_new_flow};
use crate::diagnose::locate::readings::RailView;
use crate::model::{CableCount, HostId, Metric, Note, Pair, Side, Topic, Transport};
use crate::plan::{self, ICMP_BURST, Job, LEAST_SPINES, Purpose};
use crate::topology::switches::{Leaf, SwitchGraph};
use crate::units::{BitsPerSec, median};
use crate::wire::probe::{Burst, FlowRate, Measurement};

/// Each round of traces may show more uplinks, which call for more traces.
const TRACE_ROUNDS: u8 = 6;
const PROBE_ROUNDS: u8 = 12;
/// How many uplinks a leaf is taken to have if its switches are silent.
const ASSUMED_UPLINKS: usize = 8;
/// A prime above any number of leaves, so that its multiples reach them all, near and far.
const STRIDE: usize = 1_000_003;
/// Keeps a check of a few hosts under large leaves short.
const MOST_EXTRA_FLOWS_PER_HOST: usize = 32;

#[derive(Debug, Default)]
pub struct CableSweep {
    stage: Stage,
    /// How many hosts the rail had when the sweep began. It starts again when more join.
    hosts: usize,
    /// What the traced flows are probed for.
    traced: Option<Metric>,
    traces_sent: HashMap<HostId, usize>,
    /// The traced flows that have been probed, or that could not be.
    tried: BTreeSet<Flow>,
    crossed: BTreeSet<Flow>,
    /// The rates of those among them that a core limited.
    lower_bounds: Vec<BitsPerSec>,
    count: Option<CableCount>,
    /// Some leaf has too few hosts in the run to find all its uplinks.
    lacks_traces: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    Tracing {
        round: u8,
    },
    Probing {
        round: u8,
    },
    AddingFlows,
    #[default]
    Done,
}

impl CableSweep {
    pub fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    pub fn count(&self) -> Option<CableCount> {
        self.count
    }

    pub fn record_probe(&mut self, flow: Flow, measured: &Measurement) {
        if self.tried.contains(&flow)
            && self.crossed.insert(flow)
            && let Measurement::Burst(Burst {
                flow: Some(FlowRate::AtLeast(rate)),
                ..
            }) = measured
        {
            self.lower_bounds.push(*rate);
        }
    }

    /// The next jobs, once all earlier ones have ended. With none, the sweep is done.
    pub fn next_round(&mut self, rail: &RailView<'_>) -> Vec<Job> {
        let Some(&preferred) = metrics(rail)
            .iter()
            .rfind(|&&metric| is_traceable(rail, metric))
        else {
            return Vec::new();
        };
        let hosts = rail.members().count();
        if self.is_done() && hosts > self.hosts {
            (self.stage, self.hosts) = (Stage::Tracing { round: 0 }, hosts);
            self.traced = Some(preferred);
            self.traces_sent.clear();
        }
        // Before Linux 5.8 an ordinary user can trace only UDP.
        let is_silent =
            self.stage == Stage::Tracing { round: 1 } && rail.paths.graph.links().is_empty();
        if is_silent && self.traced == Some(Metric::Bandwidth) {
            (self.stage, self.traced) = (Stage::Tracing { round: 0 }, Some(Metric::Latency));
        }
        let metric = self.traced.unwrap_or(preferred);
        loop {
            let (jobs, again, after) = match self.stage {
                Stage::Tracing { round } => (
                    self.traces(rail, metric, round),
                    Stage::Tracing { round: round + 1 },
                    Stage::Probing { round: 0 },
                ),
                Stage::Probing { round } => (
                    self.probes(rail, metric, round),
                    Stage::Probing { round: round + 1 },
                    Stage::AddingFlows,
                ),
                Stage::AddingFlows => (
                    [self.extra_flows(rail, metric), flows_over_bonds(rail)].concat(),
                    Stage::Done,
                    Stage::Done,
                ),
                Stage::Done => return Vec::new(),
            };
            self.stage = if jobs.is_empty() { after } else { again };
            if !jobs.is_empty() {
                return jobs;
            }
        }
    }

    pub fn not_tested(&self, rail: &RailView<'_>) -> Vec<Note> {
        let (graph, layout) = (&rail.paths.graph, &rail.cluster[rail.id].layout);
        let port = &layout.port_name;
        let is_routed = !graph.leaves().is_empty() && self.hosts > 0;
        let mut texts = Vec::new();
        if is_routed && !self.is_done() {
            texts.push(format!(
                "some cables between switches on {port}: the sweep over them is not over"
            ));
        } else if is_routed && graph.links().is_empty() {
            texts.push(format!("which cables the probes crossed on {port}: the switches don't answer traces (ICMP time exceeded)"));
        } else if is_routed && self.lacks_traces {
            texts.push(format!("some uplinks on {port}, perhaps: too few hosts of their leaf are in this run to trace them all"));
        }
        let is_cpu_bound = self.lower_bounds.len() * 2 > self.crossed.len();
        if let Some(rate) = median(&self.lower_bounds).filter(|_| is_cpu_bound) {
            texts.push(format!("the rate of each cable between switches on {port}, above about {rate}: a core limits one TCP stream to that"));
        }
        if layout.transport == Transport::Rdma
            && !(layout.has_roce_flows && is_routed)
            && layout.hosts().nth(2).is_some()
            && !metrics(rail).is_empty()
        {
            texts.push("the rate of each cable between switches, over RDMA: a probe's path is unknown, and adaptive routing avoids a bad cable".to_owned());
        }
        let notes = texts.into_iter().map(|text| Note::new(Topic::Ports, text));
        notes.collect()
    }

    fn traces(&mut self, rail: &RailView<'_>, metric: Metric, round: u8) -> Vec<Job> {
        let graph = &rail.paths.graph;
        let mut demand = Demand::new(graph, |uplinks| flows_to_cross(uplinks.unwrap_or(0)));
        demand.subtract(rail.paths.complete(metric).map(|(flow, _)| flow.pair));
        self.lacks_traces = !demand.is_met();
        let pairs = match round {
            0 => ring(graph.leaves())
                .filter(|&pair| graph.crosses_leaves(pair))
                .collect(),
            _ if round >= TRACE_ROUNDS || graph.links().is_empty() => Vec::new(),
            _ => {
                // More would have to wait for the switches' ICMP limits.
                let other_leaves = graph.leaves().len().saturating_sub(1);
                let most = ICMP_BURST as usize * other_leaves.min(LEAST_SPINES as usize);
                demand.pairs(most, self.traces_sent.clone())
            }
        };
        for pair in &pairs {
            *self.traces_sent.entry(pair.from).or_default() += 1;
        }
        let pairs = pairs.into_iter();
        pairs
            .map(|pair| trace_new_flow(rail, pair, metric))
            .collect()
    }

    /// Flows over the links that none has crossed. No two share a link, so none slows another.
    fn probes(&mut self, rail: &RailView<'_>, metric: Metric, round: u8) -> Vec<Job> {
        let graph = &rail.paths.graph;
        let paths = self.crossed.iter().filter_map(|&flow| rail.paths.get(flow));
        let crossed: HashSet<_> = paths
            .flat_map(|trace| graph.links_on(&trace.path))
            .collect();
        self.count = (!graph.links().is_empty()).then(|| CableCount {
            found: graph.count_cables(graph.links().iter().copied()),
            crossed: graph.count_cables(crossed.iter().copied()),
        });
        if round >= PROBE_ROUNDS {
            return Vec::new();
        }
        let traced = rail.paths.iter().filter(|&(flow, trace)| {
            flow.metric == metric && trace.path.arrived && !self.tried.contains(&flow)
        });
        let routes = traced.map(|(flow, trace)| (flow, graph.links_on(&trace.path).collect_vec()));
        let gain = |links: &[_]| links.iter().filter(|link| !crossed.contains(link)).count();
        let useful = routes.filter(|(_, links)| gain(links) > 0);
        let mut taken = HashSet::new();
        let mut jobs = Vec::new();
        for (flow, links) in useful.sorted_by_cached_key(|(_, links)| links.len() - gain(links)) {
            if !links.iter().any(|link| taken.contains(link)) {
                taken.extend(links);
                self.tried.insert(flow);
                jobs.push(flow.repeat(rail.id, Purpose::CableSweep));
            }
        }
        jobs
    }

    /// Untraced flows, for the leaves whose pairs were too few to cross all uplinks.
    fn extra_flows(&self, rail: &RailView<'_>, traced: Metric) -> Vec<Job> {
        let graph = &rail.paths.graph;
        let is_covered = |metric| metric == traced && self.count.is_some() && !self.lacks_traces;
        let mut jobs = Vec::new();
        if graph.leaves().is_empty() {
            return jobs;
        }
        for &metric in metrics(rail).iter().filter(|&&metric| !is_covered(metric)) {
            let mut demand = Demand::new(graph, |uplinks| {
                flows_to_cross(uplinks.unwrap_or(ASSUMED_UPLINKS))
            });
            // A burst of several streams hides one slow path.
            let swept = rail.matrix().iter().filter(|(_, cell)| {
                let burst = cell
                    .bandwidth
                    .measured()
                    .filter(|_| metric == Metric::Bandwidth);
                burst.is_none_or(|burst| burst.streams == 1)
                    && (cell.has(metric) || cell.missing(metric).is_some())
            });
            demand.subtract(swept.map(|(pair, _)| pair));
            let pairs = demand
                .pairs(MOST_EXTRA_FLOWS_PER_HOST, HashMap::new())
                .into_iter()
                .filter(|pair| pair.hosts().iter().all(|&host| has_answers(rail, host)));
            jobs.extend(
                pairs.map(|pair| probe_new_flow(rail.id, pair, metric, Purpose::CableSweep)),
            );
        }
        jobs
    }
}

/// Some peer has answered the host's pings. If none has, more of its flows would only time out.
fn has_answers(rail: &RailView<'_>, host: HostId) -> bool {
    let mut cells = rail.matrix().row(host).iter();
    cells.any(|(_, cell)| cell.has(Metric::Latency))
}

/// Flows from and to each host that hashes them onto the members of a bond.
fn flows_over_bonds(rail: &RailView<'_>) -> Vec<Job> {
    let members = |host: HostId| {
        let bond = rail.cluster.bond(rail.id, host)?;
        let ports = rail.cluster[host]
            .port_facts()
            .filter(|port| bond.is_stacked_on(port));
        (bond.bond_mode.as_deref() != Some("active-backup")).then(|| ports.count())
    };
    let hosts = rail.members().collect_vec();
    let demand = |&host: &HostId| {
        members(host).map_or(0, |members| flows_to_cross(members.saturating_sub(1)))
    };
    let demands = hosts.iter().map(demand).collect_vec();
    let rounds = demands
        .iter()
        .max()
        .filter(|_| hosts.len() > 1)
        .copied()
        .unwrap_or(0);
    // In each round, each host sends to the one that is so many places further on.
    let turns = iproduct!(metrics(rail), 0..rounds, 0..hosts.len());
    let jobs = turns.filter_map(|(&metric, round, from)| {
        let to = (from + 1 + round % (hosts.len() - 1)) % hosts.len();
        let pair = Pair::new(hosts[from], hosts[to]);
        // The first sweep has sent a train to each peer.
        let swept = if metric == Metric::Latency {
            hosts.len() - 1
        } else {
            0
        };
        (round + swept < demands[from].max(demands[to]))
            .then(|| probe_new_flow(rail.id, pair, metric, Purpose::CableSweep))
    });
    jobs.collect()
}

/// What the flows of this rail can be probed for.
fn metrics(rail: &RailView<'_>) -> &'static [Metric] {
    let allowed = plan::metrics(rail.cluster.settings().probes);
    let layout = &rail.cluster[rail.id].layout;
    match layout.transport {
        Transport::Tcp => allowed,
        Transport::Rdma if layout.has_roce_flows => allowed,
        Transport::Rdma => &allowed[..allowed.len().min(1)],
    }
}

/// This many random flows cross all uplinks, and one more that is yet unseen, 99 times in 100.
fn flows_to_cross(uplinks: usize) -> usize {
    let uplinks = uplinks as f64 + 1.0;
    (uplinks * (100.0 * uplinks).ln()).ceil() as usize
}

/// Each host sends once and receives once, which shows both its first and its last hop.
fn ring(leaves: &[Leaf]) -> impl Iterator<Item = Pair> {
    let hosts = leaves.iter().flat_map(|leaf| &leaf.hosts);
    let largest = leaves.iter().map(|leaf| leaf.hosts.len()).max();
    let receivers = hosts.clone().cycle().skip(largest.unwrap_or(0));
    hosts.zip(receivers).map(|(&from, &to)| Pair::new(from, to))
}

/// How many more flows each leaf should send to the others, and receive from them.
struct Demand<'a> {
    graph: &'a SwitchGraph,
    /// By leaf and by side.
    missing: Vec<[usize; 2]>,
}

impl<'a> Demand<'a> {
    /// `flows` gives a leaf's demand from the number of its uplinks, if any is known.
    fn new(graph: &'a SwitchGraph, flows: impl Fn(Option<usize>) -> usize) -> Self {
        let outgoing = graph.links().iter().counts_by(|link| link.from);
        let incoming = graph.links().iter().counts_by(|link| link.to);
        let uplinks = |leaf: &Leaf| {
            let switch = leaf.switch?;
            outgoing.get(&switch).max(incoming.get(&switch)).copied()
        };
        let leaves = graph.leaves().iter();
        let missing = leaves.map(|leaf| [flows(uplinks(leaf)); 2]).collect();
        Self { graph, missing }
    }

    fn is_met(&self) -> bool {
        self.missing.iter().all(|&missing| missing == [0; 2])
    }

    fn subtract(&mut self, pairs: impl IntoIterator<Item = Pair>) {
        let graph = self.graph;
        let crossing = pairs.into_iter().filter(|&pair| graph.crosses_leaves(pair));
        for (host, side) in crossing.flat_map(Side::ends) {
            if let Some(leaf) = graph.leaf_index(host) {
                let missing = &mut self.missing[leaf][side as usize];
                *missing = missing.saturating_sub(1);
            }
        }
    }

    /// Pairs that meet the demand, as far as it can be met if no host has `sent` more than `most`.
    fn pairs(mut self, most: usize, mut sent: HashMap<HostId, usize>) -> Vec<Pair> {
        let leaves = self.graph.leaves();
        let mut rng = fastrand::Rng::with_seed(sent.values().sum::<usize>() as u64);
        let mut pairs = Vec::new();
        for (side, own) in Side::BOTH.into_iter().cartesian_product(0..leaves.len()) {
            // The other leaves take turns, in an order that differs from leaf to leaf.
            let others = leaves.len() - 1;
            let (first, stride) = (rng.usize(..others), STRIDE % others);
            for turn in 0..self.missing[own][side as usize] {
                let other = (own + 1 + (first + turn * stride) % others) % leaves.len();
                let [from, to] = match side {
                    Side::Sending => [own, other],
                    Side::Receiving => [other, own],
                };
                let mut senders = leaves[from].hosts.clone();
                rng.shuffle(&mut senders);
                let sender = (senders.into_iter()).min_by_key(|host| sent.get(host).copied());
                let Some((sender, &receiver)) = sender.zip(rng.choice(&leaves[to].hosts)) else {
                    continue;
                };
                let count = sent.entry(sender).or_default();
                if *count < most {
                    *count += 1;
                    pairs.push(Pair::new(sender, receiver));
                    self.subtract([Pair::new(sender, receiver)]);
                }
            }
        }
        pairs
    }
}
