//! Causes that were confirmed one by one, and turn out to be one.
//!
//! While a host's other peers are busy or down, its fault can only be pinned on a pair. And one
//! rack's slow uplink may be confirmed before it shows that all are as slow. Those pairs are then
//! explained and give no more bad pairs, so no hypothesis would ever join them.

use itertools::Itertools;

use super::cause::Cause;
use super::readings::SymptomView;
use super::scope::Scope;
use super::symptom::Weight;
use crate::model::{HostId, Pair, Side};

/// The cause at one host that accounts for several confirmed pairs, if there is one.
pub fn common_host(view: &SymptomView<'_>) -> Option<Cause> {
    let pairs = view.causes.iter().filter_map(|cause| match cause.scope {
        Scope::Pair(pair) if cause.symptom_id == view.symptom_id => Some((pair, cause)),
        _ => None,
    });
    Side::BOTH.into_iter().find_map(|side| {
        let host_of = |&(pair, _): &(Pair, _)| side.split(pair).0;
        let mut hosts = pairs.clone().map(|own| host_of(&own)).duplicates();
        hosts.find_map(|host| {
            let own = pairs.clone().filter(|own| host_of(own) == host);
            merge(view, host, side, &own.collect_vec())
        })
    })
}

/// The pairs were each retested alone, so they need no retest if the host has been good with no
/// peer since, and one of their peers is good with another host.
fn merge(
    view: &SymptomView<'_>,
    host: HostId,
    side: Side,
    pairs: &[(Pair, &Cause)],
) -> Option<Cause> {
    let rail = &view.rail;
    let levels = pairs.iter().map(|(pair, cause)| (*pair, cause.level));
    let scope = Scope::Host(host, side);
    let mut merged = Cause::new(view.symptom_id, scope, &levels.collect_vec(), rail.now);
    merged.onset = pairs.iter().map(|(_, cause)| cause.onset).min()?;
    merged.controlled = true;

    let tried = (merged.scope).tried_pairs(rail.matrix(), rail.cluster.hosts().len());
    // A good reading counts even if its peer has become busy since.
    let mut readings = tried
        .into_iter()
        .filter_map(|pair| view.symptom().read(rail, pair, rail.matrix().get(pair)?));
    let has_read_well = readings.any(|reading| {
        reading.at >= merged.onset
            && reading.weight != Weight::Hint
            && view.is_worse(merged.level, reading.cost)
    });
    let has_good_peer = || {
        let peers = pairs.iter().map(|&(pair, _)| side.split(pair).1);
        let mut controls = peers.cartesian_product(rail.members());
        controls.any(|(peer, other)| {
            view.good_reading(side.pair(other, peer), merged.level)
                .is_some()
        })
    };
    (!has_read_well && has_good_peer()).then_some(merged)
}

/// The cause between groups, widened by a group that it lacks and whose own uplink is no worse.
pub fn common_spine(view: &SymptomView<'_>) -> Option<Cause> {
    let mut own = view
        .causes
        .iter()
        .filter(|cause| cause.symptom_id == view.symptom_id);
    let (spine, groups) = own.find_map(|cause| match &cause.scope {
        Scope::Between(groups) => Some((cause, groups)),
        _ => None,
    })?;
    let (_, group) = view.known_groups().find(|(cause, group)| {
        let is_left_out = |host: &HostId| groups[host.index()].is_none();
        group.members.iter().any(is_left_out) && !view.is_worse(cause.level, spine.level)
    })?;
    let number = groups.iter().flatten().max()? + 1;
    let mut widened = groups.to_vec();
    for host in &group.members {
        widened[host.index()].get_or_insert(number);
    }
    let mut merged = spine.clone();
    merged.scope = Scope::Between(widened.into());
    Some(merged)
}
