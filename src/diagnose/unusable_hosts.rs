//! Hosts that can't take part: no agent, no listener, or not the transport that the rail uses.

use super::draft::DraftFinding;
use crate::model::{
    Cluster, CulpritPort, Finding, HostId, HostState, Kind, RailId, Sentence, sentence,
};

pub fn drafts(cluster: &Cluster) -> Vec<DraftFinding> {
    let of_host = |host| {
        let unfit = cluster
            .rail_ids()
            .filter_map(move |rail| unfit(cluster, rail, host));
        unreachable(cluster, host)
            .into_iter()
            .chain(cannot_listen(cluster, host))
            .chain(unfit)
    };
    cluster
        .host_ids()
        .flat_map(of_host)
        .map(DraftFinding::shared)
        .collect()
}

fn unreachable(cluster: &Cluster, host: HostId) -> Option<Finding> {
    let HostState::Down { reason, lost } = &cluster[host].state else {
        return None;
    };
    let (summary, evidence, advice) = if *lost {
        (
            sentence!["connection lost: ", Sentence::private(reason)],
            "an agent ran there earlier in this run",
            "check whether the host has frozen, rebooted or lost its management network",
        )
    } else {
        (
            Sentence::private(reason),
            "no agent could be started",
            "fix that error, or exclude the host with -x",
        )
    };
    Some(Finding {
        evidence: vec![evidence.to_owned()],
        ..Finding::new(Kind::Unreachable, vec![host], summary, advice)
    })
}

fn cannot_listen(cluster: &Cluster, host: HostId) -> Option<Finding> {
    let reason = cluster[host]
        .listeners
        .iter()
        .find_map(|(_, port)| port.as_ref().err())?;
    let summary = sentence![
        "the agent can't listen for probes: ",
        Sentence::private(reason)
    ];
    Some(Finding {
        evidence: vec!["the agent runs, but no probe was sent to it".to_owned()],
        ..Finding::new(
            Kind::Blocked,
            vec![host],
            summary,
            "give --ports a range that is free on the hosts, such as 40000-40100",
        )
    })
}

fn unfit(cluster: &Cluster, rail: RailId, host: HostId) -> Option<Finding> {
    let layout = &cluster[rail].layout;
    let member = &layout.members[host.index()];
    let summary = format!(
        "RDMA was not tested on {}: {}",
        layout.port_name,
        member.unfit.as_ref()?
    );
    let advice =
        "install what is missing, or load the RDMA driver; otherwise probe with --transport tcp";
    let ports = member
        .attachments
        .iter()
        .filter_map(|attachment| cluster[host].port(&attachment.port));
    cluster[host].is_up().then(|| Finding {
        rail: Some(rail),
        ports: ports
            .map(|port| CulpritPort::new(host, &port.facts))
            .collect(),
        evidence: vec!["fabtop did not fall back to TCP".to_owned()],
        ..Finding::new(Kind::Untested, vec![host], summary, advice)
    })
}
