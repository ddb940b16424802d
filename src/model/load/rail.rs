//! The capacities of one rail's hosts and groups.

use std::collections::HashMap;

use itertools::Itertools;

use super::capacity::{Capacity, Reading};
use super::{LoadStep, LoadedRail, Pattern};
use crate::model::expect::{HEALTHY_SHARE, RATE_SCATTER};
use crate::model::{
    Bandwidth, Cluster, Gap, HostId, Latency, Matrix, Metric, Pair, RailId, Side, Slot,
};
use crate::units::{BitsPerSec, Moment, Ratio};
use crate::wire::probe::{Burst, Failure, Train};

#[derive(Clone, Debug)]
pub struct RailLoad {
    /// In the plan's order, and then by side.
    pub hosts: Vec<[Capacity; 2]>,
    /// The same for what crosses each group's border.
    pub groups: Vec<[Capacity; 2]>,
    /// By group: the sum of its hosts' quiet rates.
    pub quiet_totals: Vec<BitsPerSec>,
    /// The slower direction between the two halves.
    pub halves: Capacity,
    pub(super) matrix: Matrix,
    /// In the latest step among neighbours, hosts with busy CPUs still reached their quiet rates.
    cpus_keep_up: bool,
    /// A host's place in the plan, and that of its group.
    places: HashMap<HostId, (usize, Option<usize>)>,
}

impl RailLoad {
    pub(super) fn new(cluster: &Cluster, plan: &LoadedRail) -> Self {
        let groups = plan.groups.iter().enumerate();
        let group_of: HashMap<_, _> = groups
            .flat_map(|(place, group)| group.hosts.iter().map(move |&host| (host, place)))
            .collect();
        let quiet_rate = |&host: &HostId| cluster.typical_rate(plan.rail, Pair::new(host, host));
        Self {
            hosts: vec![Default::default(); plan.hosts.len()],
            groups: vec![Default::default(); plan.groups.len()],
            quiet_totals: (plan.groups.iter())
                .map(|group| group.hosts.iter().filter_map(quiet_rate).sum())
                .collect(),
            halves: Capacity::default(),
            matrix: Matrix::default(),
            cpus_keep_up: false,
            places: (plan.hosts.iter().enumerate())
                .map(|(place, &host)| (host, (place, group_of.get(&host).copied())))
                .collect(),
        }
    }

    pub fn place_of(&self, host: HostId) -> Option<usize> {
        Some(self.places.get(&host)?.0)
    }

    /// What the group's hosts carry among themselves, over what crosses its border. `None` if that was
    /// limited by a CPU, or by too few hosts outside.
    pub fn oversubscription(&self, plan: &LoadedRail, group: usize) -> Option<Ratio> {
        let ratio = |side: Side| {
            let border = self.groups[group][side as usize].sustained()?;
            let of_host = |&host| self.hosts[self.place_of(host)?][side as usize].sustained();
            let hosts = plan.groups[group].hosts.iter().filter_map(of_host);
            let inside: BitsPerSec = hosts.map(|figure| figure.rate).sum();
            let was_filled =
                border.offered >= inside * (1.0 - RATE_SCATTER.0) || border.level() < HEALTHY_SHARE;
            (was_filled && !border.cpu_bound && inside.0 > 0)
                .then(|| (inside.0 as f64 / border.rate.0 as f64).max(1.0))
        };
        Side::BOTH
            .into_iter()
            .filter_map(ratio)
            .reduce(f64::max)
            .map(Ratio)
    }

    pub(super) fn record(
        &mut self,
        cluster: &Cluster,
        plan: &LoadedRail,
        step: &LoadStep,
        now: Moment,
    ) {
        let share = share_that_keeps_up(cluster, plan.rail, step);
        if step.pattern == Pattern::Inside {
            self.cpus_keep_up = share > 0.5;
        }
        // Between groups, the uplinks may hold most transfers back.
        let cpus_keep_up = self.cpus_keep_up || (step.pattern != Pattern::Inside && share > 0.25);
        let mut crossing = HashMap::<_, Vec<_>>::new();
        let mut halves = [Vec::new(), Vec::new()];
        for transfer in step.transfers.iter().filter(|it| it.rail == plan.rail) {
            let ends = transfer.pair.hosts().map(|host| self.places.get(&host));
            let offered = cluster.typical_rate(plan.rail, transfer.pair);
            let ([Some(&from), Some(&to)], Some(offered)) = (ends, offered) else {
                continue;
            };
            let rate = transfer.rate.unwrap_or_default();
            let with = |partner| Reading {
                rate,
                offered,
                cpu_bound: transfer.cpu_bound && !cpus_keep_up,
                partner,
                from: step.started,
                until: now,
            };
            let ends = [&self.hosts[from.0][0], &self.hosts[to.0][1]];
            let of_hosts = ends.into_iter().filter_map(Capacity::current).min();
            let across = |partner| Reading {
                offered: of_hosts.unwrap_or(offered),
                ..with(partner)
            };
            halves[usize::from(from.0 < to.0)].push(across(0));
            for (side, (host, group), (peer, peers_group)) in
                [(Side::Sending, from, to), (Side::Receiving, to, from)]
            {
                let capacity = &mut self.hosts[host][side as usize];
                match step.pattern {
                    Pattern::Inside => capacity.push(with(peer)),
                    Pattern::Between | Pattern::Halves => capacity.raise(with(peer)),
                }
                if let Some(group) = group.filter(|_| group != peers_group) {
                    let parts = crossing.entry((group, side)).or_default();
                    parts.push(across(peers_group.unwrap_or(group)));
                }
            }
        }
        self.record_borders(cluster, plan, step.pattern, crossing);
        let halves = halves.iter().filter_map(|parts| Reading::sum(parts));
        if let (Pattern::Halves, Some(slower)) = (step.pattern, halves.min_by_key(|it| it.rate)) {
            self.halves.push(slower);
        }
    }

    pub(super) fn record_cells(&mut self, rail: RailId, step: &LoadStep, now: Moment) {
        let others = u16::try_from(step.transfers.len().saturating_sub(1)).unwrap_or(u16::MAX);
        for transfer in step.transfers.iter().filter(|it| it.rail == rail) {
            let slot = match transfer.rate {
                Some(rate) => {
                    let burst = Burst {
                        rate,
                        cpu_bound: transfer.cpu_bound && !self.cpus_keep_up,
                        ..Burst::default()
                    };
                    Slot::Measured(Bandwidth::new(&burst, others, now))
                }
                None => {
                    let failure = Failure::Error("the transfer failed".into());
                    Slot::Missing(self.matrix.note_gap(&Gap::Probe(failure), now))
                }
            };
            (self
                .matrix
                .entry_to_measure(transfer.pair, Metric::Bandwidth))
            .bandwidth = slot;
        }
        for timed in step.timed.iter().filter(|it| it.rail == rail) {
            let train = Train {
                round_trips: vec![timed.p50],
                ..Train::default()
            };
            let cell = self.matrix.entry_to_measure(timed.pair, Metric::Latency);
            cell.latency =
                Latency::new(&train, None, others, now).map_or(Slot::Waiting, Slot::Measured);
        }
    }

    fn record_borders(
        &mut self,
        cluster: &Cluster,
        plan: &LoadedRail,
        pattern: Pattern,
        crossing: HashMap<(usize, Side), Vec<Reading>>,
    ) {
        let sizes = plan.groups.iter().map(|group| {
            let hosts = group.hosts.iter();
            hosts.filter(|&&host| cluster[host].is_up()).count()
        });
        let sizes = sizes.collect_vec();
        let second_largest = sizes.iter().k_largest(2).last().copied().unwrap_or(0);
        for ((group, side), parts) in crossing {
            // A much smaller partner can't fill the group's uplinks.
            let is_full =
                parts.len() as f64 >= sizes[group].min(second_largest) as f64 * HEALTHY_SHARE;
            let capacity = &mut self.groups[group][side as usize];
            match Reading::sum(&parts) {
                Some(reading) if pattern == Pattern::Between && is_full => capacity.push(reading),
                Some(reading) => capacity.raise(reading),
                None => {}
            }
        }
    }
}

/// Of the transfers whose CPUs were busy or, with none, of all: the share that reached a quiet rate
/// which the network sets. Busy CPUs that can do that are not why another transfer is slow.
fn share_that_keeps_up(cluster: &Cluster, rail: RailId, step: &LoadStep) -> f64 {
    let transfers = step.transfers.iter().filter(|it| it.rail == rail);
    let busiest = transfers.max_set_by_key(|transfer| transfer.cpu_bound);
    let keeping_up = busiest.iter().filter(|transfer| {
        let typical = cluster[rail]
            .typical
            .rate(cluster.class(rail, transfer.pair));
        typical.is_some_and(|typical| {
            !typical.cpu_bound && transfer.rate > Some(typical.rate * (1.0 - RATE_SCATTER.0))
        })
    });
    keeping_up.count() as f64 / busiest.len().max(1) as f64
}
