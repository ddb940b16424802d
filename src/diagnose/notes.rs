//! What a clean verdict does not cover, and notes on how a rail is built.

use std::cmp::Reverse;

use itertools::Itertools;

use super::locate::Norms;
use crate::model::settings::Probes;
use crate::model::{
    Busy, Cluster, HostId, Layout, Note, RailId, Sentence, Topic, Transport, Wiring, sentence,
};
use crate::text::{counted, listed};

pub fn not_tested(cluster: &Cluster, has_hit_cap: bool) -> Vec<Note> {
    let mut notes = Vec::new();
    let of_run = |text| Note::new(Topic::Run, text);
    match cluster.settings().probes {
        Probes::Passive => notes.push(of_run(
            "latency and bandwidth: no probes were sent (--passive)",
        )),
        Probes::LatencyOnly => notes.push(of_run("bandwidth: only latency probes were sent")),
        Probes::All => notes.extend(busy_hosts(cluster)),
    }
    if has_hit_cap {
        notes.push(of_run("the unmeasured pairs: --max-traffic was reached"));
    }
    if cluster.rails().is_empty() {
        notes.push(of_run(if cluster.hosts_up() < 2 {
            "latency and bandwidth: at least two hosts must be up"
        } else {
            "latency and bandwidth: no network that joins the hosts was found"
        }));
    }
    if cluster.settings().probes != Probes::Passive {
        notes.extend(unprobed_rails(cluster));
        notes.extend(gpu_memory(cluster));
    }
    notes.extend(ports_left_out(
        cluster,
        Cluster::untested_ports,
        "up, but on no probed rail (see --network)",
    ));
    notes.extend(ports_left_out(
        cluster,
        Cluster::spare_ports,
        "no link; assumed to be unused",
    ));
    notes
}

/// Pairs that the first sweep left out, and rates above what the cores could drive.
pub fn not_tested_on(cluster: &Cluster, rail: RailId, norms: &Norms) -> Vec<Note> {
    let layout = &cluster[rail].layout;
    let (port, members) = (&layout.port_name, layout.hosts().count());
    let tried: usize = cluster
        .host_ids()
        .map(|host| cluster[rail].matrix.row(host).len())
        .sum();
    let mut notes = Vec::new();
    if layout.wiring == Wiring::Direct {
        let text = format!("pairs with no cable between them, on {port}");
        notes.push(Note::new(Topic::Ports, text));
    } else if members > 64 && tried * 10 < members * (members - 1) * 9 && tried > 0 {
        let text = format!(
            "most pairs on {port}: above 64 hosts only a sample is probed; --all-pairs probes them all"
        );
        notes.push(Note::new(Topic::Run, text));
    }
    let cpu_bound = norms.rates.iter().filter(|norm| norm.cpu_bound);
    notes.extend(cpu_bound.map(|norm| {
        let text = format!(
            "bandwidth above about {} on {port}: the CPU was the limit, or 16 TCP streams were too few",
            norm.rate
        );
        Note::new(Topic::Bandwidth, text)
    }));
    notes
}

pub fn notes_on(cluster: &Cluster, rail: RailId) -> Vec<Note> {
    let layout = &cluster[rail].layout;
    let mut notes = Vec::new();
    if layout.hosts().count() == 2 && cluster.settings().probes != Probes::Passive {
        notes.push(Note::new(
            Topic::Run,
            "only two hosts: bandwidth is compared with the ports' speed or --expect-bandwidth, and a fault may be at either end",
        ));
    }
    let subnet =
        (layout.hosts().flat_map(|host| layout.attachments(host))).find_map(|own| own.subnet);
    // Hosts that are off this rail count too, so that the rails of one subnet share one note.
    let has_arp_flux = |&host: &HostId| {
        subnet.is_some_and(|subnet| {
            let mut ports = cluster[host].ports_in(subnet);
            ports.clone().count() > 1 && ports.any(|port| port.facts.shares_arp)
        })
    };
    let hosts = cluster.host_ids().filter(has_arp_flux).collect_vec();
    if !hosts.is_empty() {
        let text = sentence![
            cluster.hosts_named(&hosts),
            " have several ports in ",
            Sentence::private(&layout.network),
            ": probes leave by the named port, but may arrive at another (ARP flux); set net.ipv4.conf.all.arp_ignore=1"
        ];
        notes.push(Note::new(Topic::Ports, text));
    }
    notes
}

/// Why hosts were probed with perftest, which is slower and repeats no flow.
pub fn on_perftest(cluster: &Cluster) -> impl Iterator<Item = Note> {
    let is_probing = cluster.settings().probes != Probes::Passive;
    let why = move |host: HostId| {
        let layouts = rdma_layouts(cluster)
            .filter(|layout| is_probing && layout.members[host.index()].unfit.is_none());
        let mut ports = layouts.flat_map(|layout| layout.attachments(host));
        ports.find_map(|own| {
            cluster[host].why_no_verbs(cluster[host].port(&own.port)?.facts.rdma.as_ref()?)
        })
    };
    cluster.hosts_by(why).map(|(why, hosts)| {
        let text = sentence![
            "RDMA was measured with perftest on ",
            cluster.hosts_named(&hosts),
            ", since ",
            Sentence::private(why)
        ];
        Note::new(Topic::Hosts, text)
    })
}

fn gpu_memory(cluster: &Cluster) -> Option<Note> {
    let has_gpus = |host: HostId| !cluster[host].power.gpus().is_empty();
    let text = "RDMA to and from GPU memory (GPUDirect): probes use host memory, whose path over PCIe is another";
    (rdma_layouts(cluster).any(|layout| layout.hosts().any(has_gpus)))
        .then(|| Note::new(Topic::Gpus, text))
}

fn rdma_layouts(cluster: &Cluster) -> impl Iterator<Item = &Layout> {
    let layouts = cluster.rails().iter().map(|rail| &rail.layout);
    layouts.filter(|layout| layout.transport == Transport::Rdma)
}

fn unprobed_rails(cluster: &Cluster) -> impl Iterator<Item = Note> {
    let layouts = cluster.rails().iter().map(|rail| &rail.layout);
    let unprobed = layouts.filter_map(|rail| Some((rail.unprobed.as_ref()?, &rail.port_name)));
    let by_reason = unprobed.into_group_map().into_iter().sorted();
    by_reason.map(|(why, ports)| Note::new(Topic::Ports, format!("{}: {why}", listed(ports))))
}

fn busy_hosts(cluster: &Cluster) -> impl Iterator<Item = Note> {
    let why = |host: HostId| match cluster[host].busy.as_ref()? {
        _ if !cluster.is_too_busy_for_bursts(host) => None,
        Busy::Gpu | Busy::Traffic { .. } => Some("busy with a job"),
        Busy::GpuUnknown(_) => Some("GPU activity is unknown, so a job may be running"),
        Busy::UncountedRdma { .. } => {
            Some("the RDMA port has no byte counters, so a job may be running")
        }
    };
    cluster.hosts_by(why).map(|(why, hosts)| {
        let text = sentence![
            "bandwidth of ",
            cluster.hosts_named(&hosts),
            format!(": {why}; --force-load probes it anyway")
        ];
        Note::new(Topic::Bandwidth, text)
    })
}

/// One note for the hosts that have the same ports left out; the rarer cases are only counted.
fn ports_left_out(
    cluster: &Cluster,
    ports_of: fn(&Cluster, HostId) -> Vec<&str>,
    why: &str,
) -> Vec<Note> {
    const MOST_NOTES: usize = 4;
    let left_out = |host: HostId| {
        Some(ports_of(cluster, host)).filter(|ports| cluster[host].is_up() && !ports.is_empty())
    };
    let mut groups = (cluster.hosts_by(left_out)).sorted_by_key(|(_, hosts)| Reverse(hosts.len()));
    let describe = |(ports, hosts): (Vec<&str>, Vec<HostId>)| {
        sentence![
            ports.join(", "),
            " of ",
            cluster.hosts_named(&hosts),
            ": ",
            why
        ]
    };
    let mut texts = groups.by_ref().take(MOST_NOTES).map(describe).collect_vec();
    if let rest @ 1.. = groups.map(|(_, hosts)| hosts.len()).sum() {
        texts.push(format!("other ports of {}", counted(rest, "more host")).into());
    }
    let notes = texts.into_iter().map(|text| Note::new(Topic::Ports, text));
    notes.collect()
}
