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
    let mut evidence = cluster.hosts().iter().filter_map(|it| it.power.evidence());
    // While hosts log in, those that have answered may seem to be all.
    if !cluster.all_have_answered() || evidence.all(|it| cause::of_settings(it).is_none()) {
        return SettingsReview::default();
    }
    let groups = cluster.hosts_by_hardware();
    let mut up = cluster.hosts().iter().filter(|host| host.is_up());
    let are_all_grouped = up.all(|host| host.power.gpu_count().is_some());
    let of_all = HostsWithoutSetting::among(cluster, groups.iter().flatten());
    let (mut review, mut shared) = (SettingsReview::default(), Vec::new());
    for group in &groups {
        // A host that is one of a kind is compared with all others.
        let peers = match group.len() {
            1 if are_all_grouped => of_all,
            _ => HostsWithoutSetting::among(cluster, group),
        };
        for &host in group {
            let power = &cluster[host].power;
            let Some((evidence, cause)) = power
                .evidence()
                .and_then(|it| Some((it, cause::of_settings(it)?)))
            else {
                continue;
            };
            let is_odd = match evidence.boot_option {
                Some(_) => peers.exist,
                // A job, or its prolog, may have turned C-states off for its own time.
                None if power.is_computing() => continue,
                None => peers.have_c_states,
            };
            match is_odd {
                true => review.odd_hosts.push((host, cause)),
                false => shared.push((cause.shared, host)),
            }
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

/// What is known of the hosts that have no such setting.
#[derive(Clone, Copy)]
struct HostsWithoutSetting {
    exist: bool,
    /// Some of them show their C-states, as a virtual machine does not.
    have_c_states: bool,
}

impl HostsWithoutSetting {
    fn among<'a>(cluster: &Cluster, hosts: impl IntoIterator<Item = &'a HostId>) -> Self {
        let evidence = hosts
            .into_iter()
            .filter_map(|&host| cluster[host].power.evidence());
        let mut without = evidence
            .filter(|it| cause::of_settings(it).is_none())
            .peekable();
        Self {
            exist: without.peek().is_some(),
            have_c_states: without.any(|it| it.cstates.is_some()),
        }
    }
}
