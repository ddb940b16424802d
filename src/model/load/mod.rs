//! Full load: many hosts send and receive at once, in steps with changing partners. Its figures are kept
//! apart from the quiet ones. Recordings store the plan and the steps by field name.

mod capacity;
mod history;
mod rail;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::capacity::{Capacity, Reading, WINDOW};
pub use self::history::{History, Line};
pub use self::rail::RailLoad;
use super::power::Power;
use super::summary::combined_power;
use super::{Cluster, HostId, Matrix, Pair, RailId, RoundTrips, Side};
use crate::units::{BitsPerSec, Bytes, Joules, Moment, Nanos, Watts};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadPlan {
    pub purpose: LoadPurpose,
    pub rails: Vec<LoadedRail>,
    pub steps: u32,
    pub step_time: Duration,
    /// What it will send, if all hosts reach their quiet rates.
    pub traffic: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadPurpose {
    /// `--load`
    Acceptance,
    /// A few groups, of which some were slow under the sweep's concurrent bursts.
    Retest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadedRail {
    pub rail: RailId,
    /// Group by group, and then the hosts that are in none.
    pub hosts: Vec<HostId>,
    /// None, or at least two.
    pub groups: Vec<LoadGroup>,
}

/// Hosts that share their uplinks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadGroup {
    pub rack: Option<String>,
    pub hosts: Vec<HostId>,
}

/// Who sends to whom. In a step, each host has at most one receiver and one sender on a rail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    /// To a neighbour in the same group, which fills the hosts' links.
    Inside,
    /// A whole group to a near one, which fills the uplinks.
    Between,
    /// Each half of the hosts to the other.
    Halves,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadStep {
    pub pattern: Pattern,
    pub started: Moment,
    /// Without those whose hosts fell silent.
    pub transfers: Vec<Transfer>,
    pub round_trips: Vec<Nanos>,
    /// The pairs that those are of.
    #[serde(default)]
    pub timed: Vec<TimedPair>,
    pub traffic: Bytes,
    /// Why one of the transfers failed.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub rail: RailId,
    pub pair: Pair,
    /// `None` if it failed.
    pub rate: Option<BitsPerSec>,
    pub cpu_bound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimedPair {
    pub rail: RailId,
    pub pair: Pair,
    pub p50: Nanos,
}

/// What the steps so far add up to.
#[derive(Clone, Debug)]
pub struct FullLoad {
    pub plan: LoadPlan,
    pub steps_done: u32,
    pub is_running: bool,
    /// In the plan's order.
    pub rails: Vec<RailLoad>,
    pub round_trips: RoundTrips,
    pub history: History,
    pub failed: BTreeSet<Pair>,
    /// The latest reason why a transfer failed.
    pub error: Option<String>,
    /// From the first step's start to the latest one's end.
    span: Option<(Moment, Moment)>,
    /// By host.
    totals: Vec<HostTotals>,
}

#[derive(Clone, Copy, Debug, Default)]
struct HostTotals {
    sent: Bytes,
    energy: Joules,
    metered: Duration,
}

impl LoadPlan {
    pub fn duration(&self) -> Duration {
        self.step_time * self.steps
    }
}

impl LoadGroup {
    /// The rack, or else the leaf's switch, or else the hosts.
    pub fn name(&self, cluster: &Cluster, rail: RailId) -> String {
        let known = self.rack.as_deref().or(self.leaf(cluster, rail));
        known.map_or_else(|| cluster.names(&self.hosts), str::to_owned)
    }

    fn leaf<'a>(&self, cluster: &'a Cluster, rail: RailId) -> Option<&'a str> {
        cluster.leaf_name(rail, *self.hosts.first()?)
    }
}

impl FullLoad {
    pub(super) fn new(cluster: &Cluster, plan: &LoadPlan) -> Self {
        let rails = plan.rails.iter();
        Self {
            rails: rails.map(|rail| RailLoad::new(cluster, rail)).collect(),
            history: History::new(plan.duration()),
            plan: plan.clone(),
            steps_done: 0,
            is_running: true,
            round_trips: RoundTrips::default(),
            failed: BTreeSet::new(),
            error: None,
            span: None,
            totals: vec![HostTotals::default(); cluster.hosts.len()],
        }
    }

    pub(super) fn record_step(&mut self, cluster: &Cluster, step: &LoadStep, now: Moment) {
        let (start, end) = self.span.get_or_insert((step.started, now));
        *end = now;
        self.history
            .record_step(cluster, step, step.started.since(*start));
        self.steps_done = self.steps_done.saturating_add(1);
        self.round_trips.record(&step.round_trips);
        self.error = step.error.clone().or(self.error.take());
        for transfer in &step.transfers {
            if transfer.rate.is_none() {
                self.failed.insert(transfer.pair);
            }
            let sent = transfer
                .rate
                .unwrap_or_default()
                .over(now.since(step.started));
            let total = &mut self.totals[transfer.pair.from.index()].sent;
            *total = Bytes(total.0.saturating_add(sent.0));
        }
        for (plan, rail) in self.plan.rails.iter().zip(&mut self.rails) {
            rail.record(cluster, plan, step, now);
            rail.record_cells(plan.rail, step, now);
        }
    }

    /// Only a reading that covers nothing but the load counts.
    pub(super) fn record_power(
        &mut self,
        host: HostId,
        power: &Power,
        span: Duration,
        now: Moment,
    ) {
        let is_loaded = |&(start, _): &(Moment, _)| now.since(start) >= span + power.lag();
        if let Some(watts) = power.watts()
            && self.is_running
            && self.span.as_ref().is_some_and(is_loaded)
        {
            let totals = &mut self.totals[host.index()];
            totals.energy += watts.over(span);
            totals.metered = totals.metered.saturating_add(span);
        }
    }

    pub fn started(&self) -> Option<Moment> {
        self.span.map(|(start, _)| start)
    }

    pub fn elapsed(&self) -> Duration {
        (self.span).map_or(Duration::ZERO, |(start, end)| end.since(start))
    }

    pub fn each_rail(&self) -> impl Iterator<Item = (&LoadedRail, &RailLoad)> + Clone {
        self.plan.rails.iter().zip(&self.rails)
    }

    /// The latest figures of each pair that has taken part.
    pub fn matrix(&self, rail: RailId) -> Option<&Matrix> {
        let (_, load) = self.each_rail().find(|(plan, _)| plan.rail == rail)?;
        Some(&load.matrix)
    }

    /// What the host sustained on each of its rails.
    pub fn host_figures(
        &self,
        host: HostId,
        side: Side,
    ) -> impl Iterator<Item = Option<Reading>> + Clone {
        self.rails.iter().filter_map(move |rail| {
            let capacity = &rail.hosts[rail.place_of(host)?][side as usize];
            Some(capacity.sustained())
        })
    }

    /// Of all the host's rails together. Unknown if one of them is.
    pub fn host_rate(&self, host: HostId, side: Side) -> Option<BitsPerSec> {
        let mut rates = (self.host_figures(host, side))
            .map(|figure| Some(figure?.rate))
            .peekable();
        rates.peek()?;
        rates.sum()
    }

    /// What one half of the hosts sends to the other, on all rails.
    pub fn bisection(&self) -> Option<BitsPerSec> {
        let rates = (self.rails.iter()).filter_map(|rail| Some(rail.halves.sustained()?.rate));
        rates.reduce(|sum, rate| sum + rate)
    }

    /// The CPU limited some host, so its figures and the totals are lower bounds.
    pub fn is_cpu_bound(&self) -> bool {
        let capacities = self.rails.iter().flat_map(|rail| &rail.hosts).flatten();
        (capacities.filter_map(Capacity::sustained)).any(|figure| figure.cpu_bound)
    }

    pub fn host_watts(&self, host: HostId) -> Option<Watts> {
        let totals = self.totals[host.index()];
        (!totals.metered.is_zero()).then(|| totals.energy.per(totals.metered))
    }

    /// Of the hosts that have a reading.
    pub fn mean_watts(&self, cluster: &Cluster) -> Option<Watts> {
        let readings = cluster.host_ids().filter_map(|host| self.host_watts(host));
        Some(combined_power(cluster, readings)?.0)
    }

    /// All that the metered hosts draw, over what they deliver.
    pub fn energy_per_gigabyte(&self, cluster: &Cluster) -> Option<Joules> {
        let metered = (self.totals.iter()).filter(|totals| !totals.metered.is_zero());
        let gigabytes: f64 = metered.map(|totals| totals.sent.0 as f64 / 1e9).sum();
        let energy = self.mean_watts(cluster)?.over(self.elapsed());
        (gigabytes > 0.0).then(|| energy * gigabytes.recip())
    }
}

impl Cluster {
    /// The load of `--load`, once it has been planned.
    pub fn full_load(&self) -> Option<&FullLoad> {
        (self.any_load()).filter(|load| load.plan.purpose == LoadPurpose::Acceptance)
    }

    /// That load, or the retest of a few groups.
    pub fn any_load(&self) -> Option<&FullLoad> {
        self.load.as_deref()
    }
}
