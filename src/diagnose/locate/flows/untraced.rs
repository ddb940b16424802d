//! Finds whose flows are bad where no trace tells the cable: behind silent switches, a LAG or a bond.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::fault::FlowFault;
use super::per_flow_limits::PerFlowLimit;
use super::readings::{BadFlows, FlowView, Origin, Probed, random_pairs};
use super::search::Step;
use crate::diagnose::locate::groups;
use crate::diagnose::locate::scope::{Group, Scope};
use crate::model::{Direction, HostId, Pair, Side};
use crate::units::Share;

/// The random flows that give the share which suffers, and the most to find enough bad ones in.
const SAMPLE: usize = 24;
const MOST_SAMPLED: usize = 8 * SAMPLE;
const LEAST_BAD_FLOWS: usize = 3;
/// With fewer good flows in the sample, all flows are taken to be bad.
const LEAST_GOOD_FLOWS: usize = 3;
/// So many bad flows, all one way, show that the other way is good.
const ONE_WAY_FLOWS: usize = 6;
/// If this many groups are needed to account for the bad flows, the fault lies between them.
const MANY_GROUPS: usize = 8;

pub fn next_step(view: FlowView<'_>, bad: &BadFlows<'_>, rng: &mut fastrand::Rng) -> Step {
    let groups = groups::sharing_uplinks(&view.pairs.rail)
        .into_iter()
        .map(Arc::new);
    let search = Search {
        view,
        bad,
        groups: groups.collect(),
        members: view.pairs.rail.members().collect(),
    };
    search
        .likeliest()
        .map_or(Step::GiveUp, |scope| search.test(scope, rng))
}

struct Search<'a> {
    view: FlowView<'a>,
    bad: &'a BadFlows<'a>,
    groups: Vec<Arc<Group>>,
    members: Vec<HostId>,
}

impl<'a> Search<'a> {
    fn group_of(&self, host: HostId) -> Option<usize> {
        self.groups.iter().position(|group| group.contains(host))
    }

    fn crosses_groups(&self, pair: Pair) -> bool {
        let [from, to] = pair.hosts().map(|host| self.group_of(host));
        from.zip(to).is_some_and(|(from, to)| from != to)
    }

    /// The random flows since the fault came, of the pairs that fit.
    fn sample(
        &self,
        fits: impl Fn(Pair) -> bool + Clone,
    ) -> impl Iterator<Item = Probed<'a>> + Clone {
        let (view, bad) = (self.view, self.bad);
        view.all().filter(move |&(flow, reading)| {
            reading.origin == Origin::Random
                && reading.latest.at >= bad.onset
                && fits(flow.pair)
                && (reading.times_alone > 0 || view.is_good((flow, reading), bad.level))
        })
    }

    /// A flow that is bad inside a group is a host's. Of equal suspects, the less tested comes first.
    fn likeliest(&self) -> Option<Scope> {
        let rail = &self.view.pairs.rail;
        let rank = |scope: &Scope, pairs: &[Pair]| {
            let has_bond = matches!(*scope, Scope::Host(host, _) if rail.cluster.bond(rail.id, host).is_some());
            let bad_flows = pairs.iter().filter(|&&pair| scope.touches(pair)).count();
            (
                bad_flows,
                has_bond,
                Reverse(self.sample(|pair| scope.touches(pair)).count()),
            )
        };
        let mut pairs = self.bad.pairs().collect_vec();
        let local = self.bad.pairs().filter(|&pair| !self.crosses_groups(pair));
        let hosts = local
            .flat_map(Pair::hosts)
            .unique()
            .map(|host| Scope::Host(host, Side::Sending));
        if let Some(host) = hosts.max_by_key(|scope| rank(scope, &pairs)) {
            return Some(host);
        }
        let mut needed = Vec::new();
        while !pairs.is_empty() && needed.len() < MANY_GROUPS {
            let groups = pairs
                .iter()
                .flat_map(|pair| pair.hosts())
                .filter_map(|host| self.group_of(host));
            let scopes = groups
                .unique()
                .map(|group| match self.groups[group].members[..] {
                    [host] => Scope::Host(host, Side::Sending),
                    _ => Scope::Group(self.groups[group].clone(), Side::Sending),
                });
            let scope = scopes.max_by_key(|scope| rank(scope, &pairs))?;
            pairs.retain(|&pair| !scope.touches(pair));
            needed.push(scope);
        }
        let blamed = self
            .view
            .faults
            .iter()
            .filter(|fault| fault.group().is_some())
            .count();
        if self.groups.len() > 2 && blamed + needed.len() >= MANY_GROUPS.min(self.groups.len() - 1)
        {
            return Some(groups::between(
                rail,
                self.groups.iter().map(|group| &group.members),
            ));
        }
        needed.into_iter().next()
    }

    fn test(&self, scope: Scope, rng: &mut fastrand::Rng) -> Step {
        let view = self.view;
        let own = self
            .bad
            .flows
            .iter()
            .copied()
            .filter(|(flow, _)| scope.touches(flow.pair));
        let Some(bad) = BadFlows::among(own) else {
            return Step::GiveUp;
        };
        // A sample is bound to hold a disturbed probe, so only flows that were bad twice count.
        let (twice, once): (Vec<_>, Vec<_>) = bad
            .flows
            .iter()
            .copied()
            .partition(|(_, reading)| reading.times_alone > 1);
        let is_spread = BadFlows::among(twice).is_some_and(|twice| self.is_spread(&scope, &twice));
        if !is_spread && !once.is_empty() {
            let retests = rng.choose_multiple(once, LEAST_BAD_FLOWS).into_iter();
            return Step::Probe(retests.map(|(flow, _)| view.repeat(flow)).collect());
        }
        let sample = self.sample(|pair| scope.touches(pair)).collect_vec();
        if sample.len() < SAMPLE || !is_spread {
            let pairs = self.pairs_at(&scope, &bad, rng);
            return match sample.len() < MOST_SAMPLED && !pairs.is_empty() {
                true => {
                    // The fault may pass during a long search.
                    let oldest = bad
                        .flows
                        .iter()
                        .min_by_key(|(_, reading)| reading.latest.at);
                    let retest = oldest.map(|(flow, _)| view.repeat(*flow));
                    Step::Probe(
                        pairs
                            .into_iter()
                            .map(|pair| view.probe(pair))
                            .chain(retest)
                            .collect(),
                    )
                }
                false => Step::GiveUp,
            };
        }
        let is_control = |pair| {
            !scope.touches(pair) && self.crosses_groups(pair) && view.would_show(pair, bad.level)
        };
        if matches!(scope, Scope::Group(..)) {
            let missing = SAMPLE.saturating_sub(self.sample(is_control).count());
            let controls = random_pairs(rng, [&self.members; 2], missing, is_control);
            if !controls.is_empty() {
                return Step::Probe(controls.into_iter().map(|pair| view.probe(pair)).collect());
            }
        }
        let direction = direction(&scope, &bad);
        let sample = sample.into_iter().filter(|(flow, _)| match direction {
            Some(Direction::Out) => scope.covers(flow.pair, None),
            Some(Direction::In) => scope.covers(flow.pair.reversed(), None),
            Some(Direction::Both) | None => true,
        });
        let (good, suffer): (Vec<_>, Vec<_>) =
            sample.partition(|&probed| view.is_good(probed, bad.level));
        if let Scope::Host(host, _) = scope
            && good.len() < LEAST_GOOD_FLOWS
        {
            return Step::PerFlowLimit(PerFlowLimit {
                pair: bad.flows[0].0.pair,
                host: Some(host),
                cost: bad.level,
                at: view.pairs.rail.now,
            });
        }
        let suffering = suffer.len().max(1);
        let share = Share(suffering as f64 / (suffering + good.len()) as f64);
        Step::Found(Box::new(FlowFault::untraced(
            view, scope, share, direction, &bad,
        )))
    }

    /// No other host or group is at the far end of all the bad flows, nor one host at the near end.
    fn is_spread(&self, scope: &Scope, bad: &BadFlows<'_>) -> bool {
        let outward = bad.pairs().map(|pair| {
            if scope.covers(pair, None) {
                pair
            } else {
                pair.reversed()
            }
        });
        let outward = outward.collect_vec();
        let near = outward.iter().map(|pair| pair.from).unique().count();
        let far = outward.iter().map(|pair| pair.to).unique();
        let peers = self.members.iter().copied().filter(|&peer| {
            let pair = Pair::new(outward[0].from, peer);
            scope.touches(pair) && self.view.would_show(pair, bad.level)
        });
        let is_spread = match scope {
            Scope::Host(..) => far.count() >= peers.take(LEAST_BAD_FLOWS).count(),
            Scope::Group(..) => {
                let groups = |hosts: &mut dyn Iterator<Item = HostId>| {
                    hosts
                        .map(|host| self.group_of(host))
                        .unique()
                        .take(2)
                        .count()
                };
                near > 1 && groups(&mut { far }) >= groups(&mut { peers })
            }
            _ => true,
        };
        is_spread && outward.len() >= LEAST_BAD_FLOWS
    }

    /// Random pairs to and from the suspect.
    fn pairs_at(&self, scope: &Scope, bad: &BadFlows<'_>, rng: &mut fastrand::Rng) -> Vec<Pair> {
        let would_show = |pair| self.view.would_show(pair, bad.level);
        let own = match scope {
            Scope::Host(host, _) => std::slice::from_ref(host),
            Scope::Group(group, _) => &group.members,
            _ => &self.members,
        };
        let fits =
            |pair| scope.touches(pair) && (would_show(pair) || matches!(scope, Scope::Between(_)));
        let mut pairs = random_pairs(rng, [own, &self.members], SAMPLE / 2, fits);
        pairs.extend(random_pairs(rng, [&self.members, own], SAMPLE / 2, fits));
        // If one member is in all the bad flows, those inside the group tell whether it is at fault.
        let mut members = own.iter().filter(|_| matches!(scope, Scope::Group(..)));
        if let Some(&host) =
            members.find(|host| bad.pairs().all(|pair| pair.hosts().contains(host)))
        {
            pairs.extend(random_pairs(rng, [&[host], own], SAMPLE / 4, would_show));
            pairs.extend(random_pairs(rng, [own, &[host]], SAMPLE / 4, would_show));
        }
        pairs
    }
}

/// `None` if the bad flows are too few to tell, or lie between groups.
fn direction(scope: &Scope, bad: &BadFlows<'_>) -> Option<Direction> {
    let outgoing = bad.pairs().filter(|&pair| scope.covers(pair, None)).count();
    match (outgoing, bad.flows.len() - outgoing) {
        _ if matches!(scope, Scope::Between(_)) => None,
        (1.., 1..) => Some(Direction::Both),
        (ONE_WAY_FLOWS.., 0) => Some(Direction::Out),
        (0, ONE_WAY_FLOWS..) => Some(Direction::In),
        _ => None,
    }
}
