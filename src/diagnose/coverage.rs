//! What a clean verdict does not cover, and what the layout leaves in doubt.

use itertools::Itertools;

use super::locate::Norms;
use crate::model::settings::Probes;
use crate::model::{Busy, Cluster, HostId, RailId, Wiring};
use crate::text::{counted, listed};

pub fn not_tested(cluster: &Cluster, has_hit_cap: bool) -> Vec<String> {
    let mut lines = Vec::new();
    match cluster.settings.probes {
        Probes::Passive => {
            lines.push("latency and bandwidth: no probes were sent (--passive)".to_owned())
        }
        Probes::LatencyOnly => lines.push("bandwidth: only latency probes were sent".to_owned()),
        Probes::All => lines.extend(busy_hosts(cluster)),
    }
    if has_hit_cap {
        lines.push("the pairs with no figure: --max-traffic was reached".to_owned());
    }
    if cluster.rails.is_empty() {
        let reason = if cluster.hosts_up() < 2 {
            "it takes two hosts"
        } else {
            "no network that joins the hosts was found"
        };
        lines.push(format!("latency and bandwidth: {reason}"));
    }
    if cluster.settings.probes != Probes::Passive {
        let layouts = cluster.rails.iter().map(|rail| &rail.layout);
        let unprobed = layouts.filter_map(|layout| Some((layout.unprobed.as_ref()?, layout)));
        let by_reason = unprobed
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(why, _)| *why);
        lines.extend(by_reason.map(|(why, layouts)| format!("{}: {why}", listed(layouts))));
    }
    lines.extend(ports_left_out(
        cluster,
        Cluster::untested_ports,
        "up, but on no probed rail (see --network)",
    ));
    lines.extend(ports_left_out(
        cluster,
        Cluster::spare_ports,
        "no link, and taken for spare ports",
    ));
    lines
}

/// Pairs that the first sweep left out, and rates above what the cores could drive.
pub fn not_tested_on(cluster: &Cluster, rail: RailId, norms: &Norms) -> Vec<String> {
    let layout = &cluster[rail].layout;
    let members = layout.hosts().count();
    let tried: usize = cluster
        .host_ids()
        .map(|host| cluster[rail].matrix.row(host).len())
        .sum();
    let mut lines = Vec::new();
    if layout.wiring == Wiring::Direct {
        lines.push(format!("pairs with no cable between them, on {layout}"));
    } else if members > 64 && tried * 10 < members * (members - 1) * 9 && tried > 0 {
        lines.push(format!("most single pairs on {layout}: each host has a sample of partners; --all-pairs probes them all"));
    }
    let cpu_bound = norms.rates.iter().filter(|norm| norm.cpu_bound);
    lines.extend(cpu_bound.map(|norm| {
        format!(
            "bandwidth above about {} on {layout}: the CPU was the limit, or 16 TCP streams were too few",
            norm.rate
        )
    }));
    lines
}

pub fn notes_on(cluster: &Cluster, rail: RailId) -> Vec<String> {
    let layout = &cluster[rail].layout;
    let mut notes = Vec::new();
    if layout.hosts().count() == 2 && cluster.settings.probes != Probes::Passive {
        notes.push(
            "with only two hosts there are no peers to compare with: the link is judged by its ports' speed, or more closely by --expect-bandwidth, and either end may be the cause of a fault".to_owned(),
        );
    }
    let answers_anywhere = |&host: &HostId| {
        let mut subnets = layout.attachments(host).iter().filter_map(|own| own.subnet);
        subnets.any(|subnet| {
            let mut ports = cluster[host].ports_in(subnet);
            ports.clone().count() > 1 && ports.any(|port| port.facts.shares_arp)
        })
    };
    let hosts = layout.hosts().filter(answers_anywhere).collect_vec();
    if !hosts.is_empty() {
        notes.push(format!(
            "{} have several ports in {}: probes leave by the port that is named, but may arrive at either; net.ipv4.conf.all.arp_ignore=1 keeps them apart",
            cluster.names(&hosts),
            layout.network
        ));
    }
    notes
}

fn busy_hosts(cluster: &Cluster) -> impl Iterator<Item = String> {
    let why = |host: HostId| match cluster[host].busy.as_ref()? {
        _ if cluster.settings.force_load => None,
        Busy::Gpu | Busy::Traffic { .. } => Some(("busy with someone's job", host)),
        Busy::GpuUnknown(_) => Some(("a job on its GPUs would not show", host)),
        Busy::UncountedRdma { .. } => Some((
            "its RDMA port counts no bytes, so a job would not show",
            host,
        )),
    };
    let by_reason = cluster.host_ids().filter_map(why).into_group_map();
    by_reason.into_iter().sorted().map(|(why, hosts)| {
        let hosts = cluster.names(&hosts);
        format!("bandwidth of {hosts}: {why}; --force-load probes it anyway")
    })
}

/// One line for the hosts that have the same ports left out; the rarer cases are only counted.
fn ports_left_out(
    cluster: &Cluster,
    ports_of: fn(&Cluster, HostId) -> Vec<&str>,
    why: &str,
) -> Vec<String> {
    const MOST_LINES: usize = 4;
    let up = cluster.host_ids().filter(|&host| cluster[host].is_up());
    let by_ports = up.into_group_map_by(|&host| ports_of(cluster, host));
    let mut kinds = by_ports
        .into_iter()
        .filter(|(ports, _)| !ports.is_empty())
        .collect_vec();
    kinds.sort_by_key(|(_, hosts)| (std::cmp::Reverse(hosts.len()), hosts[0]));
    let rest: usize = kinds
        .iter()
        .skip(MOST_LINES)
        .map(|(_, hosts)| hosts.len())
        .sum();
    let lines = kinds
        .iter()
        .take(MOST_LINES)
        .map(|(ports, hosts)| format!("{} of {}: {why}", ports.join(", "), cluster.names(hosts)));
    lines
        .chain((rest > 0).then(|| format!("other ports of {} more", counted(rest, "host"))))
        .collect()
}
