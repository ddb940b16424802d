//! Configured rates and networks that could not be verified.

use super::draft::DraftFinding;
use crate::model::expect::least_goodput;
use crate::model::settings::Probes;
use crate::model::{Cluster, Finding, HostId, Kind, Pair, RailId, Transport};

/// `has_hit_cap` tells that `--max-traffic` has cut the probes short.
pub fn drafts(cluster: &Cluster, has_hit_cap: bool) -> Vec<DraftFinding> {
    let mut drafts = unjoined(cluster);
    // With bandwidth probes off, the user has not asked for any rate to be verified.
    if cluster.settings().probes != Probes::All {
        return drafts;
    }
    for host in cluster.host_ids().filter(|&host| cluster[host].is_up()) {
        let Some(line_rate) = cluster.configured_rate(host) else {
            continue;
        };
        let mut draft = |rail: Option<RailId>, (reason, advice): (&str, &str)| {
            let several = rail.filter(|_| cluster.rails().len() > 1);
            let on = several.map(|rail| format!(" on {}", cluster[rail].layout.port_name));
            let summary = format!(
                "the configured rate of {line_rate} could not be verified{}: {reason}",
                on.unwrap_or_default()
            );
            drafts.push(DraftFinding::shared(Finding {
                rail,
                evidence: vec!["no probe confirmed this rate".to_owned()],
                ..Finding::new(Kind::Untested, vec![host], summary, advice)
            }));
        };
        let rails = cluster
            .rail_ids()
            .filter(|&rail| !cluster[rail].layout.attachments(host).is_empty());
        // The run's rate is the fabric's, and doesn't apply to a login node that is not on it.
        let is_meant = cluster[host].spec.expect_bandwidth.is_some() || cluster.rails().is_empty();
        if is_meant && rails.clone().next().is_none() {
            draft(
                None,
                (
                    "no probed network joins it to another host",
                    "name more hosts, or the network with --network",
                ),
            );
        }
        for rail in rails {
            if let Some(obstacle) = obstacle(cluster, rail, host, has_hit_cap) {
                draft(Some(rail), obstacle);
            }
        }
    }
    drafts
}

/// A network or RDMA was asked for, and no rail could be made of it.
fn unjoined(cluster: &Cluster) -> Vec<DraftFinding> {
    let settings = cluster.settings();
    let was_asked = !settings.networks.is_empty() || settings.transport == Some(Transport::Rdma);
    let has_rail = (cluster.rails().iter()).any(|rail| rail.layout.unprobed.is_none());
    if !was_asked || has_rail || settings.probes == Probes::Passive {
        return Vec::new();
    }
    let draft = |host| {
        let summary =
            "nothing was probed: no two hosts have a usable port on the network that was asked for";
        let advice = "name a network on which each host has an address of its own, or an RDMA device and libibverbs";
        DraftFinding::shared(Finding {
            evidence: vec![
                "IPv6 link-local addresses, and those that several hosts hold, don't count"
                    .to_owned(),
            ],
            ..Finding::new(Kind::Untested, vec![host], summary, advice)
        })
    };
    let up = cluster.host_ids().filter(|&host| cluster[host].is_up());
    up.map(draft).collect()
}

/// What stood in the way, and what to do. Faults that stop probes have findings of their own.
fn obstacle(
    cluster: &Cluster,
    rail: RailId,
    host: HostId,
    has_hit_cap: bool,
) -> Option<(&'static str, &'static str)> {
    let mut was_cpu_bound = false;
    let mut has_network_limit = false;
    for (peer, cell) in cluster[rail].matrix.row(host).iter() {
        let Some(bandwidth) = cell.bandwidth.measured() else {
            continue;
        };
        let line_rate = cluster.class(rail, Pair::new(host, peer))?;
        if bandwidth.rate() >= least_goodput(line_rate, cluster.settings().pair_tolerance()) {
            return None;
        }
        was_cpu_bound |= bandwidth.cpu_bound;
        has_network_limit |= !bandwidth.cpu_bound;
    }
    if was_cpu_bound {
        Some((
            "the CPU was the limit, or 16 TCP streams were too few to fill the path",
            "probe with --transport rdma, or from hosts with more idle cores",
        ))
    } else if has_network_limit {
        None
    } else if cluster.is_too_busy_for_bursts(host) {
        Some((
            "the host is busy",
            "run again when it is idle, or with --force-load",
        ))
    } else {
        has_hit_cap.then_some(("--max-traffic was reached first", "raise --max-traffic"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture;
    use crate::units::BitsPerSec;

    #[test]
    fn only_a_rate_of_its_own_applies_to_a_host_that_is_on_no_rail() {
        let rate = Some(BitsPerSec::from_mbps(200));
        let mut cluster = fixture::cluster(4);
        cluster.rails_mut()[0].layout.members[3].attachments.clear();
        cluster.settings_mut().expect_bandwidth = rate;
        assert_eq!(drafts(&cluster, false), []);
        cluster.hosts_mut()[3].spec.expect_bandwidth = rate;
        assert_eq!(drafts(&cluster, false)[0].finding.hosts, [HostId(3)]);
    }
}
