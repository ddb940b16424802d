//! The `load` field of the JSON report.

use std::io;

use serde::Serialize;

use super::{Object, RoundTripEntry, rounded};
use crate::model::load::{Capacity, FullLoad, LoadedRail};
use crate::model::{Cluster, HostId, Side};
use crate::units::{BitsPerSec, Ratio};

#[derive(Serialize)]
struct HostEntry<'a> {
    name: &'a str,
    out_bits_per_second: Option<BitsPerSec>,
    in_bits_per_second: Option<BitsPerSec>,
    watts: Option<f64>,
    rails: Vec<CapacityEntry<'a>>,
}

#[derive(Serialize)]
struct GroupEntry<'a> {
    name: String,
    hosts: Vec<&'a str>,
    #[serde(flatten)]
    capacity: CapacityEntry<'a>,
    oversubscription: Option<Ratio>,
}

#[derive(Serialize)]
struct CapacityEntry<'a> {
    network: &'a str,
    port: &'a str,
    out_bits_per_second: Option<BitsPerSec>,
    in_bits_per_second: Option<BitsPerSec>,
    cpu_bound: bool,
}

pub fn write(cluster: &Cluster, load: &FullLoad, object: &mut Object<'_>) -> io::Result<()> {
    let [p50, p99] = [0.5, 0.99].map(|quantile| load.round_trips.quantile(quantile));
    let energy = load.energy_per_gigabyte(cluster);
    object.field("seconds", load.elapsed().as_millis() as f64 / 1e3)?;
    object.field("bisection_bits_per_second", load.bisection())?;
    object.field("cpu_bound", load.is_cpu_bound())?;
    object.field(
        "rtt_us",
        p50.zip(p99).map(|(p50, p99)| RoundTripEntry {
            p50: p50.as_micros(),
            p99: p99.as_micros(),
        }),
    )?;
    object.field("watts", load.mean_watts(cluster).map(rounded))?;
    object.field("peak_watts", load.history.peak_watts().map(rounded))?;
    object.field("joules_per_gb", energy)?;
    let hosts = cluster.host_ids();
    object.list(
        "hosts",
        hosts.filter_map(|it| HostEntry::new(cluster, load, it)),
    )?;
    let groups = load.each_rail().flat_map(|(plan, rail)| {
        (plan.groups.iter().enumerate()).map(move |(place, group)| GroupEntry {
            name: group.name(cluster, plan.rail),
            hosts: group.hosts.iter().map(|&it| cluster.name(it)).collect(),
            capacity: CapacityEntry::new(cluster, plan, &rail.groups[place]),
            oversubscription: (rail.oversubscription(plan, place))
                .map(|ratio| Ratio((ratio.0 * 100.0).round() / 100.0)),
        })
    });
    object.list("groups", groups)
}

impl<'a> HostEntry<'a> {
    /// `None` for a host that took no part.
    fn new(cluster: &'a Cluster, load: &FullLoad, host: HostId) -> Option<Self> {
        let rails = Vec::from_iter(load.each_rail().filter_map(|(plan, rail)| {
            Some(CapacityEntry::new(
                cluster,
                plan,
                &rail.hosts[rail.place_of(host)?],
            ))
        }));
        (!rails.is_empty()).then(|| Self {
            name: cluster.name(host),
            out_bits_per_second: load.host_rate(host, Side::Sending),
            in_bits_per_second: load.host_rate(host, Side::Receiving),
            watts: load.host_watts(host).map(rounded),
            rails,
        })
    }
}

impl<'a> CapacityEntry<'a> {
    fn new(cluster: &'a Cluster, plan: &LoadedRail, sides: &[Capacity; 2]) -> Self {
        let layout = &cluster[plan.rail].layout;
        let figures = sides.each_ref().map(Capacity::sustained);
        let [sent, received] = figures.map(|figure| Some(figure?.rate));
        Self {
            network: &layout.network,
            port: &layout.port_name,
            out_bits_per_second: sent,
            in_bits_per_second: received,
            cpu_bound: figures.iter().flatten().any(|figure| figure.cpu_bound),
        }
    }
}
