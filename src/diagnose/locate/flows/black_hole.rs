//! Finds the cable or switch at which blocked flows disappear.
//!
//! No trace crosses a dead cable, so it is known by its absence: traces of blocked flows end at one
//! switch, and of the links that its peers have towards the receiver, just one has carried no trace.
//! Silence alone proves nothing, so only flows whose probes are blocked count.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::fault::{FlowFault, Place};
use super::paths::trace_new_flow;
use super::readings::{BadFlows, FlowView, Probed};
use super::search::Step;
use super::traced::{Attempts, Part, pairs_through};
use crate::topology::switches::{Link, SwitchGraph, SwitchId, Way};

/// How many blocked flows must end at one place.
const LEAST_FLOWS: usize = 3;
/// A link that none of this many traces for each of its switch's links has taken is no chance.
const TRACES_PER_LINK: usize = 8;

/// How many traces have gone from one switch to another since the fault came.
type Passages = HashMap<(SwitchId, SwitchId), usize>;

/// What the last switch that a blocked flow reached says of the fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Suspect {
    Certain(Part),
    /// More traces through the part would tell.
    Likely(Part),
}

/// `None` if the traces of the blocked flows point to no one place.
pub fn next_step(
    view: FlowView<'_>,
    bad: &BadFlows<'_>,
    attempts: &mut Attempts,
    rng: &mut fastrand::Rng,
) -> Option<Step> {
    let (rail, graph) = (&view.pairs.rail, view.graph());
    let recent = rail
        .paths
        .iter()
        .filter(|(_, trace)| !rail.is_monitoring || trace.at >= bad.onset);
    let links = recent.flat_map(|(_, trace)| graph.links_on(&trace.path));
    let passages = links.counts_by(|link| (link.from, link.to));

    let ends = view.unexplained().filter_map(|probed @ (flow, _)| {
        let path = &view.trace(flow).filter(|trace| !trace.path.arrived)?.path;
        let goal = graph.leaf(flow.pair.to)?.switch?;
        let last = graph
            .switches_on(path)
            .last()
            .filter(|&last| last != goal)?;
        Some(((last, goal), probed))
    });
    let ends = ends.into_group_map();
    let goals = ends.keys().counts_by(|&(last, _)| last);
    let mut suspects = HashMap::<Suspect, Vec<Probed<'_>>>::new();
    for ((last, goal), flows) in ends {
        let suspect = dead_switch(graph, &passages, last, goals[&last]);
        if let Some(suspect) = suspect.or_else(|| dead_link(graph, &passages, last, goal)) {
            suspects.entry(suspect).or_default().extend(flows);
        }
    }
    let ranked = suspects
        .into_iter()
        .sorted_by_key(|(suspect, flows)| (Reverse(flows.len()), *suspect));
    for (suspect, mut flows) in ranked {
        flows.sort_by_key(|(flow, reading)| (Reverse(reading.times_alone), *flow));
        let fits = |pair| graph.crosses_leaves(pair) && view.would_show(pair, bad.level);
        let (Suspect::Certain(part) | Suspect::Likely(part)) = suspect;
        if suspect == Suspect::Certain(part) && flows.len() >= LEAST_FLOWS {
            return confirm(view, part, &flows);
        }
        let Some(attempt) = attempts.take(part) else {
            continue;
        };
        // A flow whose trace ends short costs a probe, and is the next piece of evidence.
        let cut_short = rail.paths.iter().filter(|&(flow, trace)| {
            let ends_there = graph.switches_on(&trace.path).last() == Some(sender_of(part));
            flow.metric == view.symptom.metric()
                && !trace.path.arrived
                && ends_there
                && view.get(flow).is_none()
        });
        let mut jobs = Vec::from_iter(
            cut_short
                .take(2 * LEAST_FLOWS)
                .map(|(flow, _)| view.repeat(flow)),
        );
        if jobs.len() < LEAST_FLOWS || suspect != Suspect::Certain(part) {
            let pairs = pairs_through(graph, part, attempt, fits, rng);
            jobs.extend(
                pairs
                    .into_iter()
                    .map(|pair| trace_new_flow(rail, pair, view.symptom.metric())),
            );
        }
        return Some(Step::Probe(jobs));
    }
    None
}

fn confirm(view: FlowView<'_>, part: Part, flows: &[Probed<'_>]) -> Option<Step> {
    let doubtful = flows[..LEAST_FLOWS]
        .iter()
        .filter(|(_, reading)| reading.times_alone == 0);
    let retests = doubtful.map(|(flow, _)| view.repeat(*flow)).collect_vec();
    if !retests.is_empty() {
        return Some(Step::Probe(retests));
    }
    let place = match part {
        Part::Link(link) => Place::Links(vec![link]),
        Part::Switch(id) => Place::Switch(id),
    };
    let bad = BadFlows::among(flows.iter().copied())?;
    Some(Step::Found(Box::new(FlowFault::traced(view, place, &bad))))
}

fn sender_of(part: Part) -> SwitchId {
    match part {
        Part::Link(link) => link.from,
        Part::Switch(id) => id,
    }
}

/// A switch that has passed no trace on. Flows to this many leaves have ended there.
fn dead_switch(
    graph: &SwitchGraph,
    passages: &Passages,
    last: SwitchId,
    goals: usize,
) -> Option<Suspect> {
    let has_passed = graph
        .neighbours(last)
        .any(|next| passages.contains_key(&(last, next)));
    let is_certain = goals >= LEAST_FLOWS.min(graph.leaves().len().saturating_sub(1));
    (graph.tier(last)? > 1 && !has_passed).then_some(match is_certain {
        true => Suspect::Certain(Part::Switch(last)),
        false => Suspect::Likely(Part::Switch(last)),
    })
}

/// For a flow to the leaf `goal` that got no further than `last`.
fn dead_link(
    graph: &SwitchGraph,
    passages: &Passages,
    last: SwitchId,
    goal: SwitchId,
) -> Option<Suspect> {
    let count = |next: SwitchId| passages.get(&(last, next)).copied().unwrap_or(0);
    let options = next_hops(graph, last, goal);
    let unused = options
        .iter()
        .copied()
        .filter(|&next| count(next) == 0)
        .collect_vec();
    let link = Link {
        from: last,
        to: *unused.first()?,
        ingress: None,
    };
    let passed: usize = options.iter().map(|&next| count(next)).sum();
    let is_certain = unused.len() == 1 && passed >= TRACES_PER_LINK * (options.len() - 1);
    Some(match is_certain {
        true => Suspect::Certain(Part::Link(link)),
        false => Suspect::Likely(Part::Link(link)),
    })
}

/// Where a switch would send a flow to the leaf `goal`: down if that leads there, else up.
fn next_hops(graph: &SwitchGraph, switch: SwitchId, goal: SwitchId) -> BTreeSet<SwitchId> {
    let mut above_goal = BTreeSet::from([goal]);
    while above_goal
        .first()
        .is_some_and(|&id| graph.tier(id).map(|tier| tier + 1) < graph.tier(switch))
    {
        let upper = above_goal
            .iter()
            .flat_map(|&id| graph.neighbours_towards(id, Way::Up));
        above_goal = upper.collect();
    }
    let down = &expected_neighbours(graph, switch, Way::Down) & &above_goal;
    if down.is_empty() {
        expected_neighbours(graph, switch, Way::Up)
    } else {
        down
    }
}

/// In a Clos fabric, switches that share one neighbour in the next tier share them all.
fn expected_neighbours(graph: &SwitchGraph, switch: SwitchId, way: Way) -> BTreeSet<SwitchId> {
    let own = graph.neighbours_towards(switch, way);
    let peers: BTreeSet<_> = own
        .flat_map(|id| graph.neighbours_towards(id, way.reversed()))
        .collect();
    let theirs = peers
        .into_iter()
        .flat_map(|peer| graph.neighbours_towards(peer, way));
    theirs.collect()
}
