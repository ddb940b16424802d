//! A confirmed fault that only some flows meet. It stands until those flows read well again.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::paths::Flow;
use super::readings::{BadFlows, FlowView, Probed};
use crate::diagnose::locate::cause::Cause;
use crate::diagnose::locate::groups;
use crate::diagnose::locate::readings::{RailView, SymptomView};
use crate::diagnose::locate::scope::{Group, GroupOrigin, Scope};
use crate::diagnose::locate::symptom::{FlowSymptom, SymptomReading, Weight};
use crate::model::{Direction, Pair, RailId, Side};
use crate::plan::{Job, Purpose, budget_period};
use crate::topology::switches::{Link, SwitchGraph, SwitchId};
use crate::units::{Moment, Share, median};
use crate::wire::probe::Path;

#[derive(Clone, Debug)]
pub struct FlowFault {
    /// Its scope has the pairs that may meet the fault, in one direction or the other.
    pub cause: Cause,
    pub(super) place: Place,
    /// The flows that were bad alone.
    pub(super) flows: Vec<Flow>,
    /// How many flows read well meanwhile, and their median cost.
    pub(super) controls: (usize, Option<f64>),
}

#[derive(Clone, Debug)]
pub enum Place {
    /// The first, unless it is one of the others, which no probe tells from it.
    Links(Vec<Link>),
    Switch(SwitchId),
    /// One of several parallel links of the scope's host or group, which this share of flows take.
    Untraced {
        share: Share,
        direction: Option<Direction>,
    },
}

impl FlowFault {
    pub fn traced(view: FlowView<'_>, place: Place, bad: &BadFlows<'_>) -> Self {
        Self::new(view, scope_of(&view.pairs.rail, &place), place, bad)
    }

    /// Hosts may have joined, or traces have shown more of the graph.
    pub fn update_scope(&mut self, rail: &RailView<'_>) {
        if self.is_traced() {
            self.cause.scope = scope_of(rail, &self.place);
        }
    }

    pub fn untraced(
        view: FlowView<'_>,
        scope: Scope,
        share: Share,
        direction: Option<Direction>,
        bad: &BadFlows<'_>,
    ) -> Self {
        let direction = direction.filter(|_| !view.symptom.is_round_trip());
        Self::new(view, scope, Place::Untraced { share, direction }, bad)
    }

    fn new(view: FlowView<'_>, scope: Scope, place: Place, bad: &BadFlows<'_>) -> Self {
        let costs = bad
            .flows
            .iter()
            .map(|(flow, reading)| (flow.pair, reading.latest.cost));
        let mut cause = Cause::new(
            view.pairs.symptom_id,
            scope,
            &costs.collect_vec(),
            view.pairs.rail.now,
        );
        cause.onset = bad.onset;
        cause.kind = Some(view.symptom.kind());
        let good = view
            .all()
            .filter(|&good| good.1.latest.at >= bad.onset && view.is_good(good, bad.level));
        let costs = good.map(|(_, reading)| reading.latest.cost).collect_vec();
        Self {
            cause,
            place,
            flows: bad.flows.iter().map(|(flow, _)| *flow).collect(),
            controls: (costs.len(), median(costs)),
        }
    }

    /// Some of the pair's flows may meet the fault.
    pub fn covers(&self, pair: Pair) -> bool {
        self.cause.scope.touches(pair)
    }

    /// The most that the fault may cost a flow.
    pub fn worst_cost(&self, symptom: &dyn FlowSymptom) -> f64 {
        let crossings = if symptom.is_round_trip() { 2.0 } else { 1.0 };
        self.cause.usual * crossings
    }

    pub fn is_traced(&self) -> bool {
        !matches!(self.place, Place::Untraced { .. })
    }

    /// The group at fault, where no trace tells the cable.
    pub fn group(&self) -> Option<&Group> {
        match &self.cause.scope {
            Scope::Group(group, _) if !self.is_traced() => Some(group),
            _ => None,
        }
    }

    pub fn is_on(&self, graph: &SwitchGraph, path: &Path) -> bool {
        match &self.place {
            Place::Links(links) => graph.links_on(path).contains(&graph.current_link(links[0])),
            Place::Switch(id) => graph.switches_on(path).contains(&graph.current(*id)),
            Place::Untraced { .. } => false,
        }
    }

    /// Unless its trace shows another path, a flow that is no worse is taken to meet this fault.
    pub fn explains(&self, view: FlowView<'_>, (flow, reading): Probed<'_>) -> bool {
        let trace = view.trace(flow);
        if trace.is_some_and(|trace| self.is_on(view.graph(), &trace.path)) {
            return true;
        }
        let may_avoid = self.is_traced()
            && !view.symptom.is_round_trip()
            && trace.is_none_or(|trace| trace.path.is_complete() || trace.is_worth_repeating());
        self.covers(flow.pair)
            && !may_avoid
            && !view
                .pairs
                .is_worse(reading.latest.cost, self.worst_cost(view.symptom))
    }

    /// The probe to send, if it is time to look again.
    pub fn recheck(&mut self, rail: RailId, now: Moment) -> Option<Job> {
        let pair = self.cause.recheck(now)?;
        let flow = self.flows.iter().find(|flow| flow.pair == pair)?;
        Some(flow.repeat(rail, Purpose::Recheck))
    }

    /// Records a recheck of one of the fault's flows. Returns whether the fault has cleared.
    pub fn record_recheck(
        &mut self,
        view: &SymptomView<'_>,
        flow: Flow,
        reading: Option<(SymptomReading, Duration)>,
    ) -> bool {
        self.cause.end_recheck(flow.pair);
        let reading = reading.filter(|(reading, _)| {
            reading.weight != Weight::Hint && view.would_show(flow.pair, self.cause.level)
        });
        let Some((SymptomReading { cost, .. }, load)) = reading else {
            return false;
        };
        if view.is_worse(self.cause.level, cost) {
            if !view.would_show(flow.pair, cost) {
                return self.cause.record_good(flow.pair, view.rail.now);
            }
            (self.cause.level, self.cause.usual) = (cost, cost);
        }
        let cost = budget_period(load, view.rail.cluster.settings().budget);
        self.cause.record_bad(flow.pair, cost, view.rail.now);
        false
    }
}

/// The pairs whose flows may cross a cable or a switch.
fn scope_of(rail: &RailView<'_>, place: &Place) -> Scope {
    let graph = &rail.paths.graph;
    let lowest = match *place {
        Place::Links(ref links) if links.len() == 1 => {
            Some(graph.lower_end(graph.current_link(links[0])))
        }
        Place::Switch(id) => Some(graph.current(id)).filter(|&id| graph.tier(id) == Some(1)),
        _ => None,
    };
    let members = lowest.map(|id| graph.hosts_below(id)).unwrap_or_default();
    if members.is_empty() {
        return groups::between(rail, graph.leaves().iter().map(|leaf| &leaf.hosts));
    }
    let group = Group {
        members,
        origin: GroupOrigin::Leaf,
        is_one_of_two: false,
    };
    Scope::Group(Arc::new(group), Side::Sending)
}
