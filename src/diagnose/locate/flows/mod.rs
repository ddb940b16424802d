//! Locates the faults that only some of a pair's flows meet.
//!
//! With ECMP, a LAG or a bond, each flow is hashed onto one of several cables. So one bad cable
//! spoils some flows of many pairs, and every pair is sometimes good. The search for bad hosts,
//! groups and pairs would clear such a fault or misplace it, and waits while this one is at work.

mod black_hole;
mod cable_sweep;
mod check;
mod fault;
mod finding;
mod paths;
mod per_flow_limits;
mod readings;
mod search;
mod traced;
mod untraced;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use itertools::Itertools;

use self::cable_sweep::CableSweep;
pub use self::fault::FlowFault;
use self::fault::Place;
pub use self::finding::findings;
pub use self::paths::{Flow, Paths};
use self::readings::{Context, Origin};
use self::search::FlowSearch;
use super::readings::{RailView, SymptomView};
use super::scope::Scope;
use super::symptom::Weight;
use super::{FaultLocator, Hold};
use crate::model::{CableCount, Metric, Note, Pair};
use crate::plan::{Job, Purpose, Subject};
use crate::units::Moment;
use crate::wire::probe::{FlowRate, Measurement, Outcome};

/// Readings and traces are kept for this long, since routes change.
const MEMORY: Duration = Duration::from_secs(600);
/// Streams share a healthy link unevenly too, so only this many that lag behind their burst are
/// followed up at once, and then one at each interval.
const LAGGING_STREAMS: u32 = 16;
const LAGGING_STREAM_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct FlowLocator {
    /// By symptom.
    searches: Vec<FlowSearch>,
    sweep: CableSweep,
    /// The jobs of the current round that have yet to end.
    awaited: usize,
    /// When all the lagging streams that were followed up will have had their interval.
    lagging_until: Moment,
    /// Routers on the paths of bad flows, whose names a finding may need.
    unnamed: BTreeSet<IpAddr>,
}

impl FlowLocator {
    pub fn new(symptoms: usize) -> Self {
        Self {
            searches: (0..symptoms).map(|_| FlowSearch::default()).collect(),
            sweep: CableSweep::default(),
            awaited: 0,
            lagging_until: Moment::START,
            unnamed: BTreeSet::new(),
        }
    }

    /// Takes in a job that has ended, with the number of bursts that ran beside it, or was skipped.
    pub fn observe(
        &mut self,
        rail: RailView<'_>,
        locator: &FaultLocator,
        job: Job,
        ended: Option<(&Outcome, u16)>,
    ) {
        let outcome = ended.map(|(outcome, _)| outcome);
        match job.subject {
            Subject::Flow => self.awaited -= 1,
            Subject::Pair if job.source_port.is_some() || self.has_slow_stream(&rail, ended) => {}
            Subject::Pair | Subject::Hosts => return,
        }
        let Some(flow) =
            Flow::of(job, outcome).filter(|_| !matches!(job.purpose, Purpose::Trace(_)))
        else {
            return;
        };
        if let Some(Ok(measured)) = outcome.map(|outcome| &outcome.result) {
            self.sweep.record_probe(flow, measured);
        }
        let origin = match (job.subject, job.source_port) {
            (Subject::Pair | Subject::Hosts, _) => Origin::ReadBadly,
            (Subject::Flow, None) if job.purpose == Purpose::CableSweep => Origin::ReadBadly,
            (Subject::Flow, None) => Origin::Random,
            (Subject::Flow, Some(_)) => Origin::Traced,
        };
        for (symptom_id, search) in self.searches.iter_mut().enumerate() {
            let context = context(rail, locator, symptom_id);
            let Some(context) = context.filter(|context| context.symptom.metric() == flow.metric)
            else {
                continue;
            };
            match ended.and_then(|(outcome, beside)| {
                context.symptom.read_flow(&rail, flow.pair, outcome, beside)
            }) {
                Some(mut reading) => {
                    // On a long or very lossy path a thorough train ends early, and no other would do better.
                    if (job.subject, job.purpose) == (Subject::Flow, Purpose::Retest)
                        && reading.weight == Weight::Hint
                    {
                        reading.weight = Weight::Full;
                    }
                    search
                        .readings
                        .record(&context.pairs, flow, reading, origin);
                }
                None if job.subject == Subject::Flow => search.readings.forget_unconfirmed(flow),
                None => {}
            }
        }
    }

    /// Makes the first retest of a bad pair take the path of its bad reading.
    pub fn choose_flow(&self, rail: RailView<'_>, locator: &FaultLocator, job: &mut Job) {
        let is_new = |(symptom_id, search): (usize, &FlowSearch)| {
            context(rail, locator, symptom_id).is_some_and(|context| {
                let mut known = context.with(&search.readings).of_pair(job.pair);
                context.symptom.metric() == job.metric
                    && context.pairs.bad_reading(job.pair).is_some()
                    && !known.any(|(_, reading)| {
                        reading.times_alone > 0 && reading.latest.weight == Weight::Full
                    })
            })
        };
        if job.purpose.is_retest() && self.searches.iter().enumerate().any(is_new) {
            let cell = rail.matrix().get(job.pair);
            job.source_port = cell.and_then(|cell| cell.source_port(job.metric));
        }
    }

    /// Opens the checks that are due, and tells for each symptom how far the search for bad pairs may go.
    pub fn holds(&mut self, rail: RailView<'_>, locator: &FaultLocator) -> Vec<Hold> {
        for (symptom_id, search) in self.searches.iter_mut().enumerate() {
            if let Some(context) = context(rail, locator, symptom_id) {
                search.open_checks(context, locator.bad_pairs(symptom_id));
            }
        }
        let hold = |symptom_id: usize| {
            if rail
                .preceding(symptom_id)
                .any(|earlier| self.searches[earlier].is_busy())
            {
                Hold::Everything
            } else if self.searches[symptom_id].is_busy() {
                Hold::Blame
            } else {
                Hold::Nothing
            }
        };
        (0..self.searches.len()).map(hold).collect()
    }

    /// Once a round has ended, asks for the next. Returns the fault that it confirmed.
    pub fn follow_up(
        &mut self,
        rail: RailView<'_>,
        locator: &FaultLocator,
        jobs: &mut Vec<Job>,
    ) -> Option<FlowFault> {
        if self.awaited > 0 {
            return None;
        }
        let mut round = self.sweep.next_round(&rail);
        let mut found = None;
        let is_ready = |&symptom_id: &usize| {
            let is_unsettled = |earlier| !rail.is_monitoring && !locator.has_settled(earlier);
            self.searches[symptom_id].is_busy() && !rail.preceding(symptom_id).any(is_unsettled)
        };
        if let Some(symptom_id) = (0..self.searches.len())
            .find(is_ready)
            .filter(|_| round.is_empty())
            && let Some(context) = context(rail, locator, symptom_id)
        {
            let search = &mut self.searches[symptom_id];
            found = search.next_round(context, locator.bad_pairs(symptom_id), &mut round);
            let bad = context
                .with(&search.readings)
                .unexplained()
                .filter(|(_, reading)| reading.times_alone > 1 || found.is_some());
            let traces = bad.filter_map(|(flow, _)| rail.paths.get(flow));
            self.unnamed
                .extend(traces.flat_map(|trace| trace.path.hops.iter().flatten()));
            self.unnamed
                .extend(found.iter().flat_map(|fault| addresses(&rail, fault)));
        }
        self.awaited = round.len();
        jobs.extend(round);
        found
    }

    /// A fault has cleared, and its flows' readings would bring it back.
    pub fn forget(&mut self, fault: &FlowFault) {
        let search = &mut self.searches[fault.cause.symptom_id];
        search.readings.forget(|flow| fault.covers(flow.pair));
    }

    pub fn awaits_jobs(&self) -> bool {
        self.awaited > 0
    }

    pub fn is_settled(&self) -> bool {
        self.awaited == 0 && self.sweep.is_done() && !self.searches.iter().any(FlowSearch::is_busy)
    }

    pub fn cables(&self) -> Option<CableCount> {
        self.sweep.count()
    }

    pub fn take_unnamed(&mut self) -> BTreeSet<IpAddr> {
        std::mem::take(&mut self.unnamed)
    }

    pub fn not_tested(&self, rail: RailView<'_>) -> Vec<Note> {
        self.sweep.not_tested(&rail)
    }

    /// The pairs with a bad flow that no finding explains.
    pub fn unexplained(&self, rail: RailView<'_>, locator: &FaultLocator) -> Vec<(Pair, Metric)> {
        let searches = self.searches.iter().enumerate();
        let with_readings = searches.filter(|(_, search)| !search.readings.is_empty());
        let of_search = |(symptom_id, search): (usize, &FlowSearch)| {
            let context = context(rail, locator, symptom_id)?;
            let pairs = search.unexplained(context).into_iter();
            Some(pairs.map(move |pair| (pair, context.symptom.metric())))
        };
        with_readings.filter_map(of_search).flatten().collect()
    }

    /// One stream of a burst was far slower than its other streams or, with no other burst to
    /// collide with, than all together.
    fn has_slow_stream(&mut self, rail: &RailView<'_>, ended: Option<(&Outcome, u16)>) -> bool {
        let Some((
            Outcome {
                result: Ok(Measurement::Burst(burst)),
                ..
            },
            beside,
        )) = ended
        else {
            return false;
        };
        if !matches!(burst.flow, Some(FlowRate::Lagging(_))) {
            return burst.flow_limit.is_some() && beside == 0;
        }
        let has_room =
            self.lagging_until.since(rail.now) < LAGGING_STREAM_INTERVAL * LAGGING_STREAMS;
        if has_room {
            self.lagging_until = self.lagging_until.max(rail.now) + LAGGING_STREAM_INTERVAL;
        }
        has_room
    }
}

/// Adds a confirmed fault to those of a rail, which stay in the order of their symptoms.
pub fn add_fault(faults: &mut Vec<FlowFault>, fault: FlowFault) {
    let is_between_groups = !fault.is_traced() && matches!(fault.cause.scope, Scope::Between(_));
    faults.retain(|known| {
        !(is_between_groups
            && known.group().is_some()
            && known.cause.symptom_id == fault.cause.symptom_id)
    });
    let place = faults.partition_point(|known| known.cause.symptom_id <= fault.cause.symptom_id);
    faults.insert(place, fault);
}

/// The first fault whose flows others account for: a port's own fault, a symptom that brings this one
/// with it, or the hosts at their far ends.
pub fn needless_fault(rail: RailView<'_>, locator: &FaultLocator) -> Option<usize> {
    let is_needless = |(index, fault): (usize, &FlowFault)| {
        let view = locator.view(
            RailView {
                flow_faults: &[],
                ..rail
            },
            fault.cause.symptom_id,
        );
        let others = (rail.flow_faults.iter().enumerate()).filter(|&(place, _)| place != index);
        let accounts_for = |other: &FlowFault, flow: Flow| {
            let precedes = rail
                .preceding(fault.cause.symptom_id)
                .contains(&other.cause.symptom_id);
            match rail.paths.get(flow).filter(|_| other.is_traced()) {
                Some(trace) => precedes && other.is_on(&rail.paths.graph, &trace.path),
                None if fault.is_traced() => false,
                None => {
                    other.covers(flow.pair)
                        && (precedes || other.cause.symptom_id == fault.cause.symptom_id)
                }
            }
        };
        fault.flows.iter().all(|&flow| {
            view.is_explained(flow.pair)
                || others.clone().any(|(_, other)| accounts_for(other, flow))
        })
    };
    rail.flow_faults.iter().enumerate().position(is_needless)
}

/// Takes in a recheck that has ended. Returns whether `fault` has cleared.
pub fn record_recheck(
    rail: RailView<'_>,
    locator: &FaultLocator,
    fault: &mut FlowFault,
    job: Job,
    ended: Option<(&Outcome, u16)>,
) -> bool {
    let flow = Flow::of(job, None).filter(|flow| fault.flows.contains(flow));
    let Some((flow, context)) = flow.zip(context(rail, locator, fault.cause.symptom_id)) else {
        return false;
    };
    let reading = ended.and_then(|(outcome, beside)| {
        Some((
            context
                .symptom
                .read_flow(&rail, flow.pair, outcome, beside)?,
            outcome.load,
        ))
    });
    fault.record_recheck(&context.pairs, flow, reading)
}

/// `None` for a symptom that single flows don't show.
fn context<'a>(
    rail: RailView<'a>,
    locator: &'a FaultLocator,
    symptom_id: usize,
) -> Option<Context<'a>> {
    let faults = rail.flow_faults;
    let [first, end] = [symptom_id, symptom_id + 1]
        .map(|id| faults.partition_point(|fault| fault.cause.symptom_id < id));
    let earlier = RailView {
        flow_faults: &faults[..first],
        ..rail
    };
    let pairs: SymptomView<'a> = locator.view(earlier, symptom_id);
    Some(Context {
        pairs,
        symptom: pairs.symptom().of_flows()?,
        faults: &faults[first..end],
    })
}

/// The addresses from which the culprit may get its name.
fn addresses(rail: &RailView<'_>, fault: &FlowFault) -> Vec<IpAddr> {
    const PER_SWITCH: usize = 4;
    let graph = &rail.paths.graph;
    let (switches, links) = match &fault.place {
        Place::Links(links) => (
            links
                .iter()
                .flat_map(|link| [link.from, link.to])
                .collect_vec(),
            &links[..],
        ),
        Place::Switch(id) => (vec![*id], &[][..]),
        Place::Untraced { .. } => return Vec::new(),
    };
    let both_ways = links
        .iter()
        .flat_map(|&link| [Some(link), graph.reverse(link)])
        .flatten();
    let of_switches = switches
        .into_iter()
        .flat_map(|id| graph.addresses(id).iter().take(PER_SWITCH));
    both_ways
        .filter_map(|link| link.ingress)
        .chain(of_switches.copied())
        .collect()
}
