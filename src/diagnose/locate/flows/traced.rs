//! Finds the cable or switch that the paths of bad flows share.
//!
//! The suspect is on most of them, and on no good flow's. It is tested with flows that were traced
//! before they were probed: those through it must all be bad, and those that tell it from a rival
//! must rule the rival out.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::fault::{FlowFault, Place};
use super::paths::{Flow, trace_new_flow};
use super::readings::{BadFlows, FlowView, Origin, Probed, random_pairs};
use super::search::Step;
use crate::model::{HostId, Pair};
use crate::topology::switches::{Link, SwitchGraph, SwitchId, Way};
use crate::wire::probe::Path;

/// How many flows through a cable must be bad as predicted.
const PREDICTIONS: usize = 3;
/// The same for a switch, which has many cables; and for round trips, which may meet a fault on the
/// way back, and so seem to meet it anywhere.
const MANY_PREDICTIONS: usize = 8;
/// How many times new flows are traced in search of those that a suspect's test needs.
const MOST_ATTEMPTS: usize = 5;
const TRACES_PER_HOST: usize = 4;
const TRACES_AT_ONCE: std::ops::RangeInclusive<usize> = 12..=512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Link(Link),
    Switch(SwitchId),
}

/// How often new flows were sought for each suspect.
#[derive(Debug, Default)]
pub struct Attempts(HashMap<Part, usize>);

impl Attempts {
    /// Counts one more, and returns its number unless there were too many.
    pub fn take(&mut self, suspect: Part) -> Option<usize> {
        let count = self.0.entry(suspect).or_default();
        *count += 1;
        Some(*count).filter(|&count| count <= MOST_ATTEMPTS)
    }

    pub fn are_used_up(&self, suspect: Part) -> bool {
        self.0.get(&suspect) > Some(&MOST_ATTEMPTS)
    }
}

/// What a path is known to cross.
#[derive(Debug, Default)]
struct PathParts {
    parts: Vec<Part>,
    /// As [`SwitchGraph::cable_of`] gives them.
    cables: Vec<Link>,
}

impl PathParts {
    fn new(graph: &SwitchGraph, path: &Path) -> Self {
        let links = || graph.links_on(path);
        let switches = graph.switches_on(path).map(Part::Switch);
        Self {
            parts: links().map(Part::Link).chain(switches).collect(),
            cables: links().map(|link| graph.cable_of(link)).collect(),
        }
    }

    fn crosses(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }
}

/// `None` if no cable or switch accounts for any of the bad flows.
pub fn next_step(
    view: FlowView<'_>,
    bad: &BadFlows<'_>,
    attempts: &mut Attempts,
    rng: &mut fastrand::Rng,
) -> Option<Step> {
    let graph = view.graph();
    let route = |flow| Some(PathParts::new(graph, &view.trace(flow)?.path));
    let good = view
        .all()
        .filter(|&good| good.1.latest.at >= bad.onset && view.is_good(good, bad.level));
    let good = good.filter_map(|(flow, _)| route(flow));
    let ruled_out: HashSet<_> = good.flat_map(|route| route.parts).collect();

    let routes = (bad.flows.iter()).filter_map(|&probed| Some((probed, route(probed.0)?)));
    let routes = routes.collect_vec();
    loop {
        let is_open = |part: &Part| !ruled_out.contains(part) && !attempts.are_used_up(*part);
        let suspect = likeliest(routes.iter().map(|(_, route)| route), is_open)?;
        let test = Test {
            view,
            suspect,
            level: bad.level,
            bad: routes
                .iter()
                .filter(|(_, route)| route.crosses(suspect))
                .collect(),
            ruled_out: &ruled_out,
        };
        if let Some(step) = test.next_step(attempts, rng) {
            return Some(step);
        }
    }
}

/// The open part that is on most routes. A switch must be on more than any one of its cables.
fn likeliest<'a>(
    routes: impl Iterator<Item = &'a PathParts> + Clone,
    is_open: impl Fn(&Part) -> bool,
) -> Option<Part> {
    let counts = routes
        .clone()
        .flat_map(|route| &route.parts)
        .copied()
        .counts();
    let open = counts.into_iter().filter(|(part, _)| is_open(part));
    let mut ranked = open.sorted_by_key(|&(part, count)| (Reverse(count), part));
    let (part, _) = ranked.find(|&(part, count)| match part {
        Part::Link(_) => true,
        Part::Switch(id) => {
            let through = routes.clone().filter(|route| route.crosses(part));
            busiest_cables(through, id)
                .first()
                .is_some_and(|&(_, most)| most < count)
        }
    })?;
    Some(part)
}

/// A switch's cables with the number of routes on each, the most first.
fn busiest_cables<'a>(
    routes: impl Iterator<Item = &'a PathParts>,
    switch: SwitchId,
) -> Vec<(Link, usize)> {
    let cables = routes.flat_map(|route| &route.cables).copied();
    let counts = cables
        .filter(|cable| [cable.from, cable.to].contains(&switch))
        .counts();
    let ranked = counts
        .into_iter()
        .sorted_by_key(|&(cable, count)| (Reverse(count), cable));
    ranked.collect()
}

struct Test<'a> {
    view: FlowView<'a>,
    suspect: Part,
    level: f64,
    /// The flows through the suspect that were bad alone.
    bad: Vec<&'a (Probed<'a>, PathParts)>,
    ruled_out: &'a HashSet<Part>,
}

/// A flow that the test still needs.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Need {
    ThroughSuspect,
    /// It crosses only one of the suspect and this rival.
    Against(Part),
    /// It passes the suspect switch on other cables than these, which might just both be bad.
    Avoiding([Link; 2]),
}

impl Test<'_> {
    /// `None` if the suspect can be neither confirmed nor ruled out.
    fn next_step(&self, attempts: &mut Attempts, rng: &mut fastrand::Rng) -> Option<Step> {
        let needs = self.needs();
        if needs.is_empty() {
            return self.confirm();
        }
        let flows = self.pick_flows(&needs);
        if !flows.is_empty() {
            let jobs = flows.into_iter().map(|flow| self.view.repeat(flow));
            return Some(Step::Probe(jobs.collect()));
        }
        match attempts.take(self.suspect) {
            Some(attempt) => Some(self.trace_more(&needs, attempt, rng)),
            // Some rivals can't be told apart, as the two cables of a spine between two leaves.
            None if self.predicted() * 2 > self.predictions() => self.confirm(),
            None => None,
        }
    }

    fn routes(&self) -> impl Iterator<Item = &PathParts> + Clone {
        self.bad.iter().map(|(_, route)| route)
    }

    fn predictions(&self) -> usize {
        match self.suspect {
            Part::Link(_) if !self.view.symptom.is_round_trip() => PREDICTIONS,
            _ => MANY_PREDICTIONS,
        }
    }

    fn predicted(&self) -> usize {
        let origins = self.bad.iter().map(|((_, reading), _)| reading.origin);
        origins.filter(|&origin| origin == Origin::Traced).count()
    }

    /// The other parts that all the bad flows cross, and no good one.
    fn rivals(&self) -> impl Iterator<Item = Part> {
        let parts = self
            .routes()
            .take(1)
            .flat_map(|route| &route.parts)
            .copied();
        parts.filter(|&part| {
            part != self.suspect
                && !self.ruled_out.contains(&part)
                && self.routes().all(|route| route.crosses(part))
        })
    }

    fn needs(&self) -> Vec<Need> {
        let graph = self.view.graph();
        // Between two leaves every flow through a spine takes the same two cables.
        let can_tell = |rival: &Part| {
            graph.leaves().len() > 2
                || self.hops() > 3
                || match *rival {
                    Part::Link(_) => false,
                    Part::Switch(id) => graph.tier(id) == Some(1),
                }
        };
        let mut needs = Vec::from_iter(self.rivals().filter(can_tell).map(Need::Against));
        if let Part::Switch(id) = self.suspect
            && graph.neighbours(id).count() > 3
            && let [(first, _), (second, _), ..] = busiest_cables(self.routes(), id)[..]
            && let need = Need::Avoiding([first, second])
            && !self.routes().any(|route| self.meets(need, route))
        {
            needs.push(need);
        }
        let missing = self.predictions().saturating_sub(self.predicted());
        needs.extend(std::iter::repeat_n(Need::ThroughSuspect, missing));
        needs
    }

    fn hops(&self) -> usize {
        let links = self.routes().map(|route| route.cables.len());
        links.max().unwrap_or(0) + 1
    }

    fn meets(&self, need: Need, route: &PathParts) -> bool {
        let is_through = route.crosses(self.suspect);
        match need {
            Need::ThroughSuspect => is_through,
            Need::Against(rival) if is_through => !route.crosses(rival),
            // The other direction of a suspect cable is likely bad too.
            Need::Against(rival) => {
                let is_on_cable = matches!(self.suspect, Part::Link(link) if route.cables.contains(&self.view.graph().cable_of(link)));
                route.crosses(rival) && !is_on_cable
            }
            Need::Avoiding(cables) => {
                is_through && !cables.iter().any(|cable| route.cables.contains(cable))
            }
        }
    }

    /// For each need, the traced flow that shares least with the flows so far.
    fn pick_flows(&self, needs: &[Need]) -> Vec<Flow> {
        let (view, graph) = (self.view, self.view.graph());
        let is_untested = |flow| {
            view.get(flow)
                .is_none_or(|reading| reading.times_alone == 0 && view.is_bad((flow, reading)))
        };
        let near = Vec::from_iter(
            needs
                .iter()
                .dedup()
                .map(|&need| match need {
                    Need::Against(rival) => rival,
                    _ => self.suspect,
                })
                .chain([self.suspect])
                .map(|part| match part {
                    Part::Link(link) => link.to,
                    Part::Switch(id) => id,
                }),
        );
        let traced = view.pairs.rail.paths.complete(view.symptom.metric());
        let mut pool = traced
            .filter(|(flow, path)| {
                graph.switches_on(path).any(|id| near.contains(&id)) && is_untested(*flow)
            })
            .filter(|&(flow, path)| {
                view.would_show(flow.pair, self.level)
                    && !view.faults.iter().any(|fault| fault.is_on(graph, path))
            })
            .map(|(flow, path)| (flow, PathParts::new(graph, path)))
            .collect_vec();
        let mut hosts = self
            .bad
            .iter()
            .flat_map(|((flow, _), _)| flow.pair.hosts())
            .collect_vec();
        let mut cables = self
            .routes()
            .flat_map(|route| &route.cables)
            .copied()
            .collect_vec();
        let mut flows = Vec::new();
        for &need in needs {
            let shared = |(flow, route): &(Flow, PathParts)| {
                let of_hosts = hosts.iter().filter(|host| flow.pair.hosts().contains(host));
                of_hosts.count()
                    + cables
                        .iter()
                        .filter(|cable| route.cables.contains(cable))
                        .count()
            };
            let fitting = (0..pool.len()).filter(|&index| self.meets(need, &pool[index].1));
            if let Some(index) = fitting.min_by_key(|&index| shared(&pool[index])) {
                let (flow, route) = pool.swap_remove(index);
                hosts.extend(flow.pair.hosts());
                cables.extend(route.cables);
                flows.push(flow);
            }
        }
        flows
    }

    /// Traces new flows between hosts whose paths may meet the needs.
    fn trace_more(&self, needs: &[Need], attempt: usize, rng: &mut fastrand::Rng) -> Step {
        let (view, graph) = (self.view, self.view.graph());
        let parts: BTreeSet<_> = (needs.iter())
            .map(|&need| match need {
                Need::Against(rival @ Part::Switch(_)) => rival,
                _ => self.suspect,
            })
            .collect();
        let fits = |pair| graph.crosses_leaves(pair) && view.would_show(pair, self.level);
        let pairs = parts
            .into_iter()
            .flat_map(|part| pairs_through(graph, part, attempt, fits, rng));
        let trace = |pair| trace_new_flow(&view.pairs.rail, pair, view.symptom.metric());
        Step::Probe(pairs.map(trace).collect())
    }

    fn confirm(&self) -> Option<Step> {
        let bad = BadFlows::among(self.bad.iter().map(|(probed, _)| *probed))?;
        let place = match self.suspect {
            Part::Switch(id) => Place::Switch(id),
            Part::Link(link) => {
                let rivals = self.rivals().filter_map(|rival| match rival {
                    Part::Link(link) => Some(link),
                    Part::Switch(_) => None,
                });
                Place::Links([link].into_iter().chain(rivals).collect())
            }
        };
        Some(Step::Found(Box::new(FlowFault::traced(
            self.view, place, &bad,
        ))))
    }
}

/// Random pairs whose flows may cross the part; more of them at each attempt.
pub fn pairs_through(
    graph: &SwitchGraph,
    part: Part,
    attempt: usize,
    fits: impl Fn(Pair) -> bool,
    rng: &mut fastrand::Rng,
) -> Vec<Pair> {
    let (lower, way) = match part {
        Part::Link(link) => (graph.lower_end(link), graph.way(link.from, link.to)),
        Part::Switch(id) => (id, Way::Up),
    };
    let below = graph.hosts_below(lower);
    let is_far =
        |host: &HostId| matches!(part, Part::Switch(_)) || below.binary_search(host).is_err();
    let hosts = graph.leaves().iter().flat_map(|leaf| &leaf.hosts);
    let far = hosts.copied().filter(is_far).collect_vec();
    let ends: [&[HostId]; 2] = match way {
        Way::Up => [&below, &far],
        Way::Down => [&far, &below],
    };
    let count = (below.len() * TRACES_PER_HOST * attempt)
        .clamp(*TRACES_AT_ONCE.start(), *TRACES_AT_ONCE.end());
    random_pairs(rng, ends, count, fits)
}
