//! Detects a machine that is listed under several names, such as its host name and its address.

use itertools::Itertools;

use crate::model::{Change, Cluster, HostId, HostState, Note, Topic};

/// Keeps one name for each machine: the name that is already on a rail, else the first listed. If
/// all names are one machine, the user is trying fabtop out, and each counts as a host.
pub fn merge(cluster: &Cluster) -> Vec<Change> {
    if cluster.is_one_machine() {
        return Vec::new();
    }
    let machine = |host: HostId| Some((cluster[host].machine()?, host));
    let by_machine = cluster.host_ids().filter_map(machine).into_group_map();
    let is_on_a_rail =
        |host| (cluster.rails().iter()).any(|rail| rail.layout.ports(host).next().is_some());
    let mut changes = Vec::new();
    for mut names in by_machine
        .into_values()
        .filter(|names| names.len() > 1)
        .sorted()
    {
        names.sort_by_key(|&host| (!cluster[host].is_up(), !is_on_a_rail(host)));
        let of = names[0];
        changes.extend(names[1..].iter().map(|&host| Change::Alias { host, of }));
    }
    changes
}

pub fn notes(cluster: &Cluster) -> impl Iterator<Item = Note> {
    cluster.host_ids().filter_map(|host| {
        let HostState::Alias { of } = cluster[host].state else {
            return None;
        };
        let (alias, name) = (cluster.host_named(host), cluster.host_named(of));
        let text = alias + " and " + name.clone() + " are one machine, which is tested as " + name;
        Some(Note::new(Topic::Hosts, text))
    })
}
