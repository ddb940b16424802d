//! Settings that keep CPUs from saving power. They need no meter.

use itertools::Itertools;

use super::cause::{self, PowerCause};
use crate::model::{Cluster, HostId, Note, Topic, sentence};

#[derive(Default)]
pub struct SettingsReview {
    /// Hosts with such a setting, whose peers do without.
    pub odd_hosts: Vec<(HostId, PowerCause)>,
    /// On settings that all hosts of a kind have, as some sites choose.
    pub notes: Vec<Note>,
}

pub fn review(cluster: &Cluster) -> SettingsReview {
    let cause_of = |host: HostId| cause::of_settings(cluster[host].power.evidence()?);
    let saves_power = |&host: &HostId| {
        let evidence = cluster[host].power.evidence();
        evidence.is_some_and(|evidence| cause::of_settings(evidence).is_none())
    };
    // Until then, a host may seem to be one of a kind.
    if !cluster.all_have_answered() {
        return SettingsReview::default();
    }
    let groups = cluster.hosts_by_hardware();
    let (mut review, mut shared) = (SettingsReview::default(), Vec::new());
    for group in &groups {
        // A host that is one of a kind is compared with all others.
        let has_sound_peer = match group.len() {
            1 => groups.iter().flatten().any(saves_power),
            _ => group.iter().any(saves_power),
        };
        let wasteful = group
            .iter()
            .filter_map(|&host| Some((host, cause_of(host)?)));
        match has_sound_peer {
            true => review.odd_hosts.extend(wasteful),
            false => shared.extend(wasteful.map(|(host, cause)| (cause.shared, host))),
        }
    }
    let by_cause = shared.into_iter().into_group_map().into_iter();
    for (waste, hosts) in by_cause.sorted_by_key(|(_, hosts)| hosts[0]) {
        let verb = if hosts.len() == 1 {
            "wastes"
        } else {
            "all waste"
        };
        let why = format!(" {verb} power at idle: {}; {}", waste.cause, waste.remedy);
        let text = sentence![cluster.hosts_named(&hosts), why];
        review.notes.push(Note::new(Topic::IdlePower, text));
    }
    review
}
