//! Which pairs to probe in the retest of a hypothesis.
//!
//! Suspect pairs cross the suspected fault, and must all be bad; the likeliest to read well go first.
//! Control pairs avoid it, and must all be good.

use itertools::Itertools;

use super::hypothesis::Hypothesis;
use super::readings::SymptomView;
use super::scope::{Group, Scope};
use crate::model::{HostId, Pair, Side};

#[derive(Debug)]
pub struct RetestPlan {
    pub suspect_pairs: Vec<Pair>,
    pub controls: Vec<Pair>,
}

/// `None` if the hypothesis can't be told from its rivals.
pub fn pick(view: &SymptomView<'_>, hypothesis: &Hypothesis) -> Option<RetestPlan> {
    let picker = PairPicker { view, hypothesis };
    let RetestPlan {
        suspect_pairs,
        controls,
    } = match &hypothesis.scope {
        Scope::Pair(pair) => picker.for_pair(*pair)?,
        Scope::Host(host, side) => picker.for_host(*host, *side)?,
        Scope::Group(group, side) => picker.for_group(group, *side)?,
        Scope::Between(groups) => picker.for_spine(groups)?,
        Scope::Everywhere(_) => RetestPlan {
            suspect_pairs: picker.neighbouring_suspects(),
            controls: Vec::new(),
        },
    };
    let suspect_pairs = hypothesis
        .last_good
        .into_iter()
        .chain(suspect_pairs)
        .unique()
        .collect_vec();
    Some(RetestPlan {
        suspect_pairs: if suspect_pairs.is_empty() {
            vec![hypothesis.bad]
        } else {
            suspect_pairs
        },
        controls,
    })
}

struct PairPicker<'a> {
    view: &'a SymptomView<'a>,
    hypothesis: &'a Hypothesis,
}

impl PairPicker<'_> {
    /// Both hosts must be fine with others. Those others are neighbours, who would share an uplink.
    fn for_pair(&self, pair: Pair) -> Option<RetestPlan> {
        let mut controls = Vec::new();
        for side in Side::BOTH {
            let (own, peer) = side.split(pair);
            let with = |other| side.pair(own, other);
            let found = self.around(peer, |other| self.is_control(with(other)));
            if found.is_empty()
                && !self
                    .around(peer, |other| self.would_show(with(other)))
                    .is_empty()
            {
                return None;
            }
            controls.extend(found.into_iter().map(with));
        }
        Some(RetestPlan {
            suspect_pairs: vec![pair],
            controls,
        })
    }

    /// A host that is bad even with its neighbours is not merely behind a bad uplink.
    fn for_host(&self, host: HostId, side: Side) -> Option<RetestPlan> {
        let is_suspect = |peer| self.is_suspect(side.pair(host, peer));
        let mut peers = self.around(host, is_suspect);
        // Where most hosts are bad the neighbours are too, so one peer must be known to be good.
        let good_pair = |peer| self.good_pair_of(peer, host, side);
        if !peers.iter().any(|&peer| good_pair(peer).is_some()) {
            let good = self.around(host, |peer| is_suspect(peer) && good_pair(peer).is_some());
            let likeliest = good.first().copied().or_else(|| self.best_peer(host, side));
            peers.splice(..0, likeliest.filter(|peer| !peers.contains(peer)));
        }
        let (_, bad_peer) = side.split(self.hypothesis.bad);
        let control = peers.iter().find_map(|&peer| good_pair(peer)).or_else(|| {
            peers.iter().chain([&bad_peer]).find_map(|&peer| {
                let others = self.around(host, |other| self.is_control(side.pair(other, peer)));
                Some(side.pair(*others.first()?, peer))
            })
        });
        (peers.len() > 1).then(|| RetestPlan {
            suspect_pairs: peers.iter().map(|&peer| side.pair(host, peer)).collect(),
            controls: Vec::from_iter(control),
        })
    }

    /// The peer with which the host has read best, in either direction, if that reading was good.
    fn best_peer(&self, host: HostId, side: Side) -> Option<HostId> {
        let peers = self.view.rail.matrix().row(host).receivers().iter();
        let peers = peers.filter(|&&peer| self.is_suspect(side.pair(host, peer)));
        let costs = peers
            .cartesian_product(Side::BOTH)
            .filter_map(|(&peer, way)| {
                let reading = self
                    .view
                    .good_reading(way.pair(host, peer), self.hypothesis.level)?;
                Some((peer, reading.cost))
            });
        Some(costs.min_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }

    /// A control that has read well already: `peer` with the host that is nearest to `suspect`.
    fn good_pair_of(&self, peer: HostId, suspect: HostId, side: Side) -> Option<Pair> {
        let others = self.view.rail.matrix().row(peer).receivers().iter();
        let by_distance = others.sorted_by_key(|other| other.0.abs_diff(suspect.0));
        by_distance
            .map(|&other| side.pair(other, peer))
            .find(|&pair| {
                self.view
                    .good_reading(pair, self.hypothesis.level)
                    .is_some()
                    && self.is_control(pair)
            })
    }

    /// The hosts just outside must be cut off too, or the group is larger than it seems.
    fn for_group(&self, group: &Group, side: Side) -> Option<RetestPlan> {
        let members = group.members.iter().copied();
        let borders = members.clone().filter(|&member| {
            let mut beside = [member.0.wrapping_sub(1), member.0 + 1].into_iter();
            beside.any(|other| !group.contains(HostId(other)))
        });
        let crossings = borders.take(4).flat_map(|member| {
            let peers = self.around(member, |peer| self.is_suspect(side.pair(member, peer)));
            peers.into_iter().map(move |peer| side.pair(member, peer))
        });
        let by_peer = crossings.sorted_by_key(|pair| pair.from.0.abs_diff(pair.to.0));
        let mut suspect_pairs = by_peer
            .unique_by(|&pair| side.split(pair).1)
            .take(4)
            .collect_vec();
        // One bad member must not be able to account for them all.
        if let Ok(only) = suspect_pairs
            .iter()
            .map(|&pair| side.split(pair).0)
            .all_equal_value()
        {
            let mut others = members.clone().filter(|&member| member != only);
            suspect_pairs
                .extend(others.find_map(|member| self.suspect_pair_of(member, side, |_| true)));
        }

        let mut inside = members
            .tuple_windows()
            .flat_map(|(a, b)| [side.pair(a, b), side.pair(b, a)]);
        let inside = inside.find(|&pair| self.is_control(pair))?;
        // If the peers are good with no one else, the fault may as well be theirs.
        let outside = suspect_pairs.iter().find_map(|&suspect_pair| {
            let (_, peer) = side.split(suspect_pair);
            let is_outside =
                |other| !group.contains(other) && self.is_control(side.pair(other, peer));
            Some(side.pair(*self.around(peer, is_outside).first()?, peer))
        })?;
        Some(RetestPlan {
            suspect_pairs,
            controls: vec![inside, outside],
        })
    }

    /// One group's bad uplink must not be able to account for all the suspect pairs.
    fn for_spine(&self, groups: &[Option<u32>]) -> Option<RetestPlan> {
        // One good group proves nothing, since the hosts of all others may be bad.
        let inside = self.neighbours().filter(|&pair| self.is_control(pair));
        let inside = inside.unique_by(|pair| groups[pair.from.index()]);
        let controls: [Pair; 2] = inside.take(2).collect_array()?;
        let mut suspect_pairs = self.neighbouring_suspects();
        for end in suspect_pairs
            .first()
            .copied()
            .into_iter()
            .flat_map(Pair::hosts)
        {
            let is_apart = |host: HostId| groups[host.index()] != groups[end.index()];
            if !suspect_pairs
                .iter()
                .any(|pair| pair.hosts().into_iter().all(is_apart))
            {
                let mut others = self.view.rail.members().filter(|&host| is_apart(host));
                suspect_pairs.extend(
                    others.find_map(|host| self.suspect_pair_of(host, Side::Sending, is_apart)),
                );
            }
        }
        Some(RetestPlan {
            suspect_pairs,
            controls: controls.into(),
        })
    }

    /// A suspect pair of `host` and a near peer that `fits`.
    fn suspect_pair_of(
        &self,
        host: HostId,
        side: Side,
        fits: impl Fn(HostId) -> bool,
    ) -> Option<Pair> {
        let peers = self.around(host, |peer| {
            fits(peer) && self.is_suspect(side.pair(host, peer))
        });
        Some(side.pair(host, *peers.first()?))
    }

    /// A few pairs of neighbours from all over the rail, in alternating directions.
    fn neighbouring_suspects(&self) -> Vec<Pair> {
        let all = self
            .neighbours()
            .filter(|&pair| self.is_suspect(pair))
            .collect_vec();
        let step = (all.len() / 3) | 1;
        all.into_iter().step_by(step).take(4).collect()
    }

    fn neighbours(&self) -> impl Iterator<Item = Pair> {
        let hosts = self.view.rail.members().tuple_windows();
        hosts.flat_map(|(a, b)| [Pair::new(a, b), Pair::new(b, a)])
    }

    /// The nearest hosts that fit, one on each side or else two on one; a rack mate among them.
    fn around(&self, host: HostId, fits: impl Fn(HostId) -> bool) -> Vec<HostId> {
        let cluster = self.view.rail.cluster;
        let below = (0..host.0).rev().map(HostId).filter(|&other| fits(other));
        let above = (host.0 + 1..cluster.hosts().len() as u32)
            .map(HostId)
            .filter(|&other| fits(other));
        let mut nearest = below.interleave(above).take(2).collect_vec();
        let is_mate =
            |&other: &HostId| other != host && cluster[other].spec.rack == cluster[host].spec.rack;
        if !nearest.iter().any(is_mate) {
            nearest.splice(
                ..0,
                cluster.host_ids().filter(is_mate).find(|&mate| fits(mate)),
            );
        }
        nearest
    }

    fn would_show(&self, pair: Pair) -> bool {
        self.view.would_show(pair, self.hypothesis.level)
    }

    fn is_suspect(&self, pair: Pair) -> bool {
        self.view.covers(&self.hypothesis.scope, pair) && self.would_show(pair)
    }

    fn is_control(&self, pair: Pair) -> bool {
        !self.view.covers(&self.hypothesis.scope, pair)
            && self.would_show(pair)
            && self.view.bad_reading(pair).is_none()
    }
}
