//! The report for scripts. Its names are a contract: add fields, never rename them.

mod load;
mod power;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;

use itertools::Itertools;
use serde::Serialize;

use super::Report;
use super::changes::Diff;
use super::host_errors::host_errors;
use crate::input::old_report::SCHEMA;
use crate::model::cabling::{AnyCable, Cabling, CablingSource};
use crate::model::differences::Difference;
use crate::model::run_changes::RunChange;
use crate::model::{
    BadFlow, Cable, Cell, Cluster, Direction, HostId, HostState, Kind, Pair, PairState, RailId,
    SlurmState, TrackedFinding, Transport, Wiring,
};
use crate::units::{BitsPerSec, Moment, Nanos, Share, Watts};
use crate::wire::power::{PowerScope, PowerSource};
use crate::wire::probe::{Protocol, RdmaTool};

pub fn write(report: Report<'_>, out: &mut dyn Write) -> io::Result<()> {
    write_with(report, report.changes().as_deref(), out)
}

/// What `fabtop diff --json` prints.
pub fn write_diff(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut object = Object::new(out, "");
    object.field("schema", SCHEMA)?;
    object.field("simulated", diff.is_simulated)?;
    object.field("complete", diff.is_complete)?;
    object.list("changes", diff.changes.iter().map(ChangeEntry::from))?;
    object.list("standing", &diff.standing)?;
    object.end()?;
    writeln!(out)
}

/// Each host, pair, cable and finding takes one line, and none is held after it is written.
pub fn write_with(
    report: Report<'_>,
    changes: Option<&[RunChange]>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let cluster = report.cluster;
    let findings = report.findings().iter();
    let incomplete = cluster.why_incomplete();

    let mut object = Object::new(out, "");
    object.field("schema", SCHEMA)?;
    object.field("version", env!("CARGO_PKG_VERSION"))?;
    object.field("started", report.time(Moment::START))?;
    object.field("seconds", report.now.since_start().as_millis() as f64 / 1e3)?;
    object.field("cut_short", report.is_cut_short())?;
    object.field("complete", incomplete.is_empty())?;
    object.list(
        "incomplete",
        incomplete.iter().map(|reason| IncompleteEntry {
            reason: reason.name(),
            summary: reason.describe(cluster).to_string(),
        }),
    )?;
    object.field("simulated", report.is_simulated())?;
    if report.is_of_wiring() {
        write_cabling(cluster.cabling(), &mut object)?;
    } else {
        write_measurements(cluster, &mut object)?;
        object.key("topology")?;
        let mut topology = Object::new(object.out, "  ");
        write_cabling(cluster.cabling(), &mut topology)?;
        topology.field("plan", cluster.settings().has_plan)?;
        topology.field("scan_fabric", cluster.settings().scan_fabric)?;
        topology.end()?;
    }
    object.list(
        "findings",
        findings.map(|seen| FindingEntry::new(report, seen)),
    )?;
    if !report.is_of_wiring() {
        let differences = cluster.differences().iter();
        object.list(
            "differences",
            differences.map(|it| DifferenceEntry::new(cluster, it)),
        )?;
    }
    if let Some(changes) = changes {
        object.list("changes", changes.iter().map(ChangeEntry::from))?;
    }
    object.list("notes", report.notes())?;
    object.list("not_tested", report.not_tested())?;
    object.end()?;
    writeln!(out)
}

fn write_measurements(cluster: &Cluster, object: &mut Object<'_>) -> io::Result<()> {
    let hosts = cluster.host_ids().zip(host_errors(cluster));
    let pairs = cluster.rail_ids().flat_map(|rail| {
        let cells = cluster[rail].matrix.iter();
        cells.filter_map(move |(pair, cell)| PairEntry::new(cluster, rail, pair, cell))
    });
    object.field("traffic_bytes", cluster.traffic())?;
    object.list(
        "rails",
        cluster.rail_ids().map(|rail| RailEntry::new(cluster, rail)),
    )?;
    object.list(
        "hosts",
        hosts.map(|(id, error)| HostEntry::new(cluster, id, error)),
    )?;
    object.list("pairs", pairs)?;
    object.field("power", power::PowerEntry::new(cluster))?;
    let Some(full_load) = cluster.full_load() else {
        return object.field("load", ());
    };
    object.key("load")?;
    let mut inner = Object::new(object.out, "  ");
    load::write(cluster, full_load, &mut inner)?;
    inner.end()
}

fn write_cabling(cabling: &Cabling, object: &mut Object<'_>) -> io::Result<()> {
    let switches = cabling
        .switches
        .iter()
        .sorted_by_key(|it| (it.tier, &it.name));
    object.list(
        "switches",
        switches.map(|switch| SwitchEntry {
            name: &switch.name,
            tier: switch.tier,
        }),
    )?;
    object.list(
        "cables",
        AnyCable::all(cabling).map(|cable| CableEntry {
            ends: cable.describe(cabling),
            rate: cable.rate().map(|rate| rate.to_string()),
            source: cable.source(),
        }),
    )
}

/// An object whose fields each start a line.
struct Object<'a> {
    out: &'a mut dyn Write,
    indent: &'static str,
    /// What stands before the next key.
    opening: char,
}

impl<'a> Object<'a> {
    fn new(out: &'a mut dyn Write, indent: &'static str) -> Self {
        Self {
            out,
            indent,
            opening: '{',
        }
    }

    fn end(self) -> io::Result<()> {
        write!(self.out, "\n{}}}", self.indent)
    }

    fn key(&mut self, name: &str) -> io::Result<()> {
        let opening = std::mem::replace(&mut self.opening, ',');
        write!(self.out, "{opening}\n{}  \"{name}\": ", self.indent)
    }

    fn field(&mut self, name: &str, value: impl Serialize) -> io::Result<()> {
        self.key(name)?;
        Ok(serde_json::to_writer(&mut self.out, &value)?)
    }

    fn list(&mut self, name: &str, items: impl IntoIterator<Item: Serialize>) -> io::Result<()> {
        self.key(name)?;
        let mut items = items.into_iter().peekable();
        if items.peek().is_none() {
            return self.out.write_all(b"[]");
        }
        for (place, item) in items.enumerate() {
            let opening = if place == 0 { '[' } else { ',' };
            write!(self.out, "{opening}\n{}    ", self.indent)?;
            serde_json::to_writer(&mut self.out, &item)?;
        }
        write!(self.out, "\n{}  ]", self.indent)
    }
}

#[derive(Serialize)]
struct IncompleteEntry {
    reason: &'static str,
    summary: String,
}

#[derive(Serialize)]
struct DifferenceEntry<'a> {
    setting: &'a str,
    hosts: Vec<&'a str>,
    value: &'a str,
    usual: &'a str,
}

impl<'a> DifferenceEntry<'a> {
    fn new(cluster: &'a Cluster, difference: &'a Difference) -> Self {
        Self {
            setting: &difference.setting,
            hosts: difference
                .hosts
                .iter()
                .map(|&host| cluster.name(host))
                .collect(),
            value: &difference.value,
            usual: &difference.usual,
        }
    }
}

#[derive(Serialize)]
struct ChangeEntry<'a> {
    #[serde(flatten)]
    change: &'a RunChange,
    summary: String,
}

impl<'a> From<&'a RunChange> for ChangeEntry<'a> {
    fn from(change: &'a RunChange) -> Self {
        let summary = change.to_string();
        Self { change, summary }
    }
}

#[derive(Serialize)]
struct SwitchEntry<'a> {
    name: &'a str,
    tier: Option<u8>,
}

#[derive(Serialize)]
struct CableEntry {
    #[serde(flatten)]
    ends: Cable,
    rate: Option<String>,
    source: CablingSource,
}

#[derive(Serialize)]
struct RailEntry<'a> {
    network: &'a str,
    port: &'a str,
    transport: Transport,
    reason: &'a str,
    typical_rtt_us: Option<f64>,
    typical_bits_per_second: Option<BitsPerSec>,
    tolerance: Share,
    cables_found: Option<usize>,
    cables_crossed: Option<usize>,
}

impl<'a> RailEntry<'a> {
    fn new(cluster: &'a Cluster, id: RailId) -> Self {
        let rail = &cluster[id];
        Self {
            network: &rail.layout.network,
            port: &rail.layout.port_name,
            transport: rail.layout.transport,
            reason: &rail.layout.reason,
            typical_rtt_us: rail.typical.round_trip.map(Nanos::as_micros),
            typical_bits_per_second: rail.typical.commonest_rate(),
            tolerance: cluster.tolerance(id),
            cables_found: rail.cables.map(|count| count.found),
            cables_crossed: rail.cables.map(|count| count.crossed),
        }
    }
}

#[derive(Serialize)]
struct HostEntry<'a> {
    name: &'a str,
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    same_as: Option<&'a str>,
    error: Option<&'a str>,
    rack: Option<&'a str>,
    watts: Option<f64>,
    idle_watts: Option<f64>,
    power_scope: Option<PowerScope>,
    power_source: Option<PowerSource>,
    power_note: Option<&'a str>,
    gpus: Vec<GpuEntry<'a>>,
    untested_ports: Vec<&'a str>,
    slurm: Option<&'a SlurmState>,
    settings: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
}

#[derive(Serialize)]
struct GpuEntry<'a> {
    name: &'a str,
    watts: Option<f64>,
}

impl<'a> HostEntry<'a> {
    fn new(cluster: &'a Cluster, id: HostId, error: Option<&'a str>) -> Self {
        let host = &cluster[id];
        let same_as = match host.state {
            HostState::Alias { of } => Some(of),
            _ => None,
        };
        let gpus = host.power.gpus().iter().map(|gpu| GpuEntry {
            name: &gpu.name,
            watts: gpu.watts.map(rounded),
        });
        Self {
            name: &host.spec.name,
            state: if cluster[same_as.unwrap_or(id)].is_up() {
                "up"
            } else {
                "unreachable"
            },
            same_as: same_as.map(|other| cluster.name(other)),
            error,
            rack: host.spec.rack.as_deref(),
            watts: host.power.watts().map(rounded),
            idle_watts: host.power.idle_watts().map(rounded),
            power_scope: host.power.scope(),
            power_source: host.power.source(),
            power_note: super::host_errors::power_note(host).or(host.power.node_error()),
            gpus: gpus.collect(),
            untested_ports: cluster.untested_ports(id),
            slurm: host.slurm.as_ref(),
            settings: BTreeMap::from_iter(
                cluster
                    .host_settings(id)
                    .into_iter()
                    .map(|it| (it.name, it.value)),
            ),
        }
    }
}

fn rounded(watts: Watts) -> f64 {
    (watts.0 * 100.0).round() / 100.0
}

#[derive(Serialize)]
struct PairEntry<'a> {
    from: &'a str,
    to: &'a str,
    network: &'a str,
    from_port: Option<&'a str>,
    to_port: Option<&'a str>,
    transport: Transport,
    #[serde(skip_serializing_if = "Option::is_none")]
    rdma_tool: Option<RdmaTool>,
    state: &'static str,
    error: Option<String>,
    rtt_us: Option<RoundTripEntry>,
    loss: Option<Share>,
    bits_per_second: Option<BitsPerSec>,
    cpu_bound: bool,
}

#[derive(Serialize)]
struct RoundTripEntry {
    p50: f64,
    p99: f64,
}

impl<'a> PairEntry<'a> {
    fn new(cluster: &'a Cluster, rail: RailId, pair: Pair, cell: &Cell) -> Option<Self> {
        let layout = &cluster[rail].layout;
        let ends = layout
            .ends(pair)
            .map(|(near, far)| (&*near.port, &*far.port));
        // A port that has lost its address or its NIC in mid-run keeps its figures.
        let ends = ends.or_else(|| {
            let [near, far] = pair.hosts().map(|host| layout.ports(host).next());
            near.zip(far).filter(|_| layout.wiring == Wiring::Switched)
        });
        let (latency, bandwidth) = (cell.latency.measured(), cell.bandwidth.measured());
        Some(Self {
            from: cluster.name(pair.from),
            to: cluster.name(pair.to),
            network: &layout.network,
            from_port: ends.map(|(near, _)| cluster[pair.from].egress_name(near)),
            to_port: ends.map(|(_, far)| cluster[pair.to].egress_name(far)),
            transport: layout.transport,
            rdma_tool: cluster.rdma(rail, pair).map(|ends| ends.tool),
            state: state_name(cluster.pair_state(rail, pair))?,
            error: cluster.pair_error(rail, pair).map(|why| why.to_string()),
            rtt_us: latency.map(|latency| RoundTripEntry {
                p50: latency.p50().as_micros(),
                p99: latency.p99().as_micros(),
            }),
            loss: latency.and_then(|latency| latency.loss()),
            bits_per_second: bandwidth.map(|bandwidth| bandwidth.rate()),
            cpu_bound: bandwidth.is_some_and(|bandwidth| bandwidth.cpu_bound),
        })
    }
}

/// `None` for a pair that was not tried.
pub fn state_name(state: PairState) -> Option<&'static str> {
    Some(match state {
        PairState::Waiting => return None,
        PairState::Ok => "ok",
        PairState::Blocked => "blocked",
        PairState::Busy => "busy",
        PairState::NotConnected => "not_connected",
        PairState::Failed => "failed",
    })
}

#[derive(Serialize)]
struct FindingEntry<'a> {
    kind: Kind,
    culprit: &'static str,
    hosts: Vec<&'a str>,
    direction: Option<Direction>,
    network: Option<&'a str>,
    ports: Vec<PortEntry<'a>>,
    switches: &'a [String],
    cables: &'a [Cable],
    flow: Option<FlowEntry<'a>>,
    summary: &'a str,
    evidence: &'a [String],
    advice: &'a str,
    /// Absent from findings on the network, and null where it is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    excess_watts: Option<Option<f64>>,
    first_seen: String,
    last_seen: String,
    count: u32,
    active: bool,
}

#[derive(Serialize)]
struct PortEntry<'a> {
    host: &'a str,
    name: &'a str,
    mac: Option<&'a str>,
    pci: Option<&'a str>,
    rdma_device: Option<&'a str>,
    switch: Option<&'a str>,
    switch_port: Option<&'a str>,
}

#[derive(Serialize)]
struct FlowEntry<'a> {
    from: &'a str,
    to: &'a str,
    protocol: Protocol,
    source: IpAddr,
    source_port: u16,
    target: IpAddr,
    target_port: u16,
}

impl<'a> FlowEntry<'a> {
    fn new(cluster: &'a Cluster, flow: BadFlow) -> Self {
        Self {
            from: cluster.name(flow.pair.from),
            to: cluster.name(flow.pair.to),
            protocol: flow.protocol,
            source: flow.source.ip(),
            source_port: flow.source.port(),
            target: flow.target.ip(),
            target_port: flow.target.port(),
        }
    }
}

impl<'a> FindingEntry<'a> {
    fn new(report: Report<'a>, seen: &'a TrackedFinding) -> Self {
        let (cluster, finding) = (report.cluster, &seen.finding);
        let ports = finding.ports.iter().map(|port| PortEntry {
            host: cluster.name(port.host),
            name: &port.name,
            mac: port.mac.as_deref(),
            pci: port.pci.as_deref(),
            rdma_device: port.rdma_device.as_deref(),
            switch: port.plugged_into.as_ref().map(|end| &*end.node),
            switch_port: port
                .plugged_into
                .as_ref()
                .and_then(|end| end.port.as_deref()),
        });
        Self {
            kind: finding.kind,
            culprit: (&finding.culprit).into(),
            hosts: finding
                .hosts
                .iter()
                .map(|&host| cluster.name(host))
                .collect(),
            direction: finding.direction,
            network: super::network(cluster, finding),
            ports: ports.collect(),
            switches: &finding.switches,
            cables: &finding.cables,
            flow: finding.flow.map(|flow| FlowEntry::new(cluster, flow)),
            summary: &finding.summary,
            evidence: &finding.evidence,
            advice: &finding.advice,
            excess_watts: finding
                .is_idle_waste()
                .then(|| finding.excess_watts.map(rounded)),
            first_seen: report.time(seen.first_seen),
            last_seen: report.time(seen.last_seen(report.now)),
            count: seen.count,
            active: seen.is_active(),
        }
    }
}
