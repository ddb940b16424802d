//! Range checks on what agents send and recordings hold. The rest of fabtop trusts what passes.
//!
//! The limits lie far beyond any hardware: they keep arithmetic from overflowing, and judge nothing.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::cabling::Cabling;
use super::load::{LoadPlan, LoadStep};
use super::{Change, Cluster, Culprit, HostId, Pair, RailId, Sentence, TrackedFinding};
use crate::units::{BitsPerSec, Bytes, Nanos, Share, Watts};
use crate::wire::Message;
use crate::wire::facts::{HostFacts, Link};
use crate::wire::ports::PortsSample;
use crate::wire::power::{Draw, PowerSample};
use crate::wire::probe::{Burst, Failure, FlowRate, MAX_HOPS, Measurement, Outcome, Train};
use crate::wire::script::{ScriptError, ScriptMessage, ScriptReport};

const DAY: Duration = Duration::from_hours(24);
const YEAR: Duration = Duration::from_hours(365 * 24);
/// Above the plan's "never" of 136 years, and far below what overflows a sum or a date.
pub const MILLENNIUM: Duration = Duration::from_hours(1000 * 365 * 24);

/// The most that sysfs can report as a port's speed.
const MAX_RATE: BitsPerSec = BitsPerSec::from_mbps(u32::MAX as u64);
const MAX_PROBE_TRAFFIC: Bytes = Bytes(10_000_000_000_000);
const MAX_SCRIPT_TRAFFIC: Bytes = Bytes(1_000_000_000_000_000);
const MAX_WATTS: Watts = Watts(1e7);
/// Shares do exceed 1: a boosted GPU's clock, or C-state residency when a CPU goes offline.
const MAX_SHARE: Share = Share(1e12);
const MAX_RAILS: usize = 1024;
/// Of a host's ports, sensors or GPUs, or of one port's addresses or counters.
const MAX_ITEMS: usize = 16_384;

/// What is wrong, without the value: a host that keeps sending bad values gets one note.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("{0} is out of range")]
    OutOfRange(&'static str),
    #[error("there is no host {}", .0.0)]
    NoSuchHost(HostId),
    #[error("there is no rail {}", .0.0)]
    NoSuchRail(RailId),
    #[error("a host probes itself")]
    SelfProbe,
    #[error("a result belongs to no probe that it was asked for")]
    NoSuchProbe,
    #[error("its first message is not the host's facts")]
    NoFacts,
}

type Checked = Result<(), Invalid>;

pub fn message(message: &Message) -> Checked {
    match message {
        Message::Facts(sent) => facts(sent),
        Message::Listening(_, port) => listener(port),
        Message::Outcome(_, sent) => outcome(sent),
        Message::Ports(sample) => ports(sample),
        Message::Power(sample) => power(sample),
        Message::Script(ScriptMessage::Report(_, Ok(sent))) => report(sent),
        Message::Script(_) | Message::Tool(..) | Message::Pong | Message::WantsHelper(_) => Ok(()),
    }
}

/// Whether a recorded change can be applied to `cluster`.
pub fn change(cluster: &Cluster, change: &Change) -> Checked {
    let known = |id: &HostId| host(cluster, *id);
    match change {
        Change::Facts { host, facts: sent } => known(host).and(facts(sent)),
        Change::Down { host, .. } | Change::Busy { host, .. } | Change::Slurm { host, .. } => {
            known(host)
        }
        Change::Alias { host, of } => known(host).and(known(of)),
        Change::Listening { host, port, .. } => known(host).and(listener(port)),
        Change::Ports { host, sample } => known(host).and(ports(sample)),
        Change::Power { host, sample } => known(host).and(power(sample)),
        Change::NodePower { host, reading } => {
            at_most("a reading's age", reading.age, YEAR)?;
            known(host).and(reading.draw.known().map_or(Ok(()), |(it, _)| watts(it)))
        }
        Change::Rail { rail, layout } => {
            let next = cluster.rails.len().min(MAX_RAILS);
            at_most("a rail's number", rail.index(), next)?;
            at_most("a rail's size", layout.members.len(), cluster.hosts.len())
        }
        Change::Rails(layouts) => {
            at_most("the number of rails", layouts.len(), MAX_RAILS)?;
            let members = layouts.iter().map(|layout| layout.members.len()).max();
            at_most("a rail's size", members, Some(cluster.hosts.len()))
        }
        Change::Typical { rail: id, typical } => {
            let period = typical.latency_period.max(typical.bandwidth_period);
            rail(cluster, *id).and(time(period))
        }
        Change::Train {
            rail,
            pair,
            train: sent,
            traffic,
            ..
        } => probe(cluster, *rail, *pair, *traffic).and(train(sent)),
        Change::Burst {
            rail,
            pair,
            burst: sent,
            traffic,
            ..
        } => probe(cluster, *rail, *pair, *traffic).and(burst(sent)),
        Change::Missed {
            rail,
            pair,
            traffic,
            ..
        } => probe(cluster, *rail, *pair, *traffic),
        Change::Cables { rail: id, .. } => rail(cluster, *id),
        Change::Cabling(sent) => cabling(cluster, sent),
        Change::Differences(all) => all.iter().flat_map(|it| &it.hosts).try_for_each(known),
        Change::DnsName { .. } | Change::LoadEnded => Ok(()),
        Change::LoadPlan(plan) => load_plan(cluster, plan),
        Change::LoadStep(step) => load_step(cluster, step),
        Change::Traffic(traffic) => added_traffic(cluster, *traffic),
        Change::Progress(progress) => at_most("the sweep's progress", progress.done, 1 << 48),
        Change::Verdict(verdict) => {
            let mut notes = verdict.notes.iter().chain(&verdict.not_tested);
            notes.try_for_each(|note| sentence(cluster, &note.text))?;
            (verdict.findings.iter()).try_for_each(|seen| finding(cluster, seen))
        }
        Change::Log { text, .. } => sentence(cluster, text),
    }
}

impl Invalid {
    /// For the user, after the names of the hosts.
    pub fn reason(&self) -> String {
        format!("the agent sent invalid data ({self}); please report this as a bug in fabtop")
    }

    /// What takes the place of a refused message, so that nothing waits for it or shows an older
    /// figure as current. Facts and counters have no such stand-in.
    pub fn substitute(&self, refused: &Message) -> Option<Message> {
        let reason = self.reason();
        Some(match refused {
            Message::Listening(address, _) => Message::Listening(*address, Err(reason)),
            Message::Outcome(id, outcome) => Message::Outcome(*id, self.failed_probe(outcome)),
            Message::Power(sample) => Message::Power(Box::new(PowerSample {
                draw: Draw::Unknown(reason),
                // GPUs in an unknown state must not pass for idle.
                gpus_pending: sample.gpus_pending || !sample.gpus.is_empty(),
                ..PowerSample::default()
            })),
            Message::Script(ScriptMessage::Report(id, _)) => {
                let fault = ScriptError { peer: None, reason };
                Message::Script(ScriptMessage::Report(*id, Err(fault)))
            }
            Message::Facts(_)
            | Message::Ports(_)
            | Message::Script(_)
            | Message::Tool(..)
            | Message::WantsHelper(_)
            | Message::Pong => {
                return None;
            }
        })
    }

    /// Traffic and load that are in range still count against the budgets.
    pub fn failed_probe(&self, refused: &Outcome) -> Outcome {
        let cost = probe_cost(refused).map(|()| (refused.traffic, refused.load));
        let (traffic, load) = cost.unwrap_or_default();
        Outcome {
            result: Err(Failure::Error(self.reason())),
            source_port: None,
            traffic,
            load,
        }
    }
}

pub fn host(cluster: &Cluster, host: HostId) -> Checked {
    let exists = host.index() < cluster.hosts.len();
    exists.then_some(()).ok_or(Invalid::NoSuchHost(host))
}

pub fn time(since_start: Duration) -> Checked {
    at_most("a time", since_start, MILLENNIUM)
}

fn rail(cluster: &Cluster, rail: RailId) -> Checked {
    let exists = rail.index() < cluster.rails.len();
    exists.then_some(()).ok_or(Invalid::NoSuchRail(rail))
}

fn probe(cluster: &Cluster, id: RailId, pair: Pair, traffic: Bytes) -> Checked {
    if pair.from == pair.to {
        return Err(Invalid::SelfProbe);
    }
    rail(cluster, id)?;
    host(cluster, pair.from)?;
    host(cluster, pair.to)?;
    added_traffic(cluster, traffic)
}

fn added_traffic(cluster: &Cluster, traffic: Bytes) -> Checked {
    at_most("the run's traffic", traffic.0, u64::MAX - cluster.traffic.0)
}

fn load_plan(cluster: &Cluster, plan: &LoadPlan) -> Checked {
    let step_times = Duration::from_millis(1)..=Duration::from_mins(1);
    within("a step's duration", plan.step_time, step_times)?;
    at_least("the number of steps", plan.steps, 1)?;
    at_most("the number of rails", plan.rails.len(), cluster.rails.len())?;
    plan.rails.iter().try_for_each(|loaded| {
        rail(cluster, loaded.rail)?;
        let grouped = loaded.groups.iter().flat_map(|group| &group.hosts);
        (loaded.hosts.iter().chain(grouped)).try_for_each(|&id| host(cluster, id))
    })
}

fn load_step(cluster: &Cluster, step: &LoadStep) -> Checked {
    let ports = cluster.hosts.len() * cluster.rails.len();
    at_most("the number of transfers", step.transfers.len(), ports)?;
    let mut total = 0_u64;
    for transfer in &step.transfers {
        probe(cluster, transfer.rail, transfer.pair, step.traffic)?;
        total = total.saturating_add(transfer.rate.unwrap_or_default().0);
    }
    for timed in &step.timed {
        probe(cluster, timed.rail, timed.pair, step.traffic)?;
    }
    at_most("a rate", total, u64::MAX / 2)?;
    added_traffic(cluster, step.traffic)
}

fn cabling(cluster: &Cluster, cabling: &Cabling) -> Checked {
    let ends = cabling.cables.iter().flat_map(|cable| &cable.ends);
    let mut ends = ends.chain(cabling.host_cables.iter().map(|cable| &cable.to));
    require(
        "a switch's number",
        ends.all(|end| end.switch.index() < cabling.switches.len()),
    )?;
    require(
        "the order of the hosts' cables",
        cabling.host_cables.is_sorted_by_key(|it| it.host_id),
    )?;
    let mut hosts = cabling.host_cables.iter().filter_map(|cable| cable.host_id);
    hosts.try_for_each(|id| host(cluster, id))
}

/// A finding's rail is not checked: in format 1 a finding may outlast its rail.
fn finding(cluster: &Cluster, seen: &TrackedFinding) -> Checked {
    let latest = seen.first_seen.max(seen.last_seen(seen.first_seen));
    time(latest.since_start())?;
    sentence(cluster, &seen.finding.summary)?;
    if let Culprit::Pair(pair) = seen.finding.culprit {
        host(cluster, pair.from).and(host(cluster, pair.to))?;
    }
    for id in seen.finding.flow.iter().flat_map(|flow| flow.pair.hosts()) {
        host(cluster, id)?;
    }
    let port_owners = seen.finding.ports.iter().map(|port| &port.host);
    let mut hosts = seen.finding.hosts.iter().chain(port_owners);
    hosts.try_for_each(|&id| host(cluster, id))
}

fn sentence(cluster: &Cluster, text: &Sentence) -> Checked {
    text.hosts().try_for_each(|id| host(cluster, id))
}

fn facts(facts: &HostFacts) -> Checked {
    at_most("the number of ports", facts.ports.len(), MAX_ITEMS)?;
    at_most("the number of settings", facts.settings.len(), MAX_ITEMS)?;
    facts.ports.iter().try_for_each(|port| {
        at_most("the number of addresses", port.addresses.len(), MAX_ITEMS)?;
        let mut pcie = port.pcie.iter().flat_map(|pcie| [pcie.current, pcie.max]);
        pcie.try_for_each(|link| at_most("a PCIe speed", link.megatransfers, 10_000_000))?;
        link(port.link)
    })
}

fn link(link: Link) -> Checked {
    let in_range = |speed| within("a link speed", speed, BitsPerSec(1)..=MAX_RATE);
    link.speed.map_or(Ok(()), in_range)
}

fn listener(port: &Result<u16, String>) -> Checked {
    (port.iter()).try_for_each(|&port| at_least("a port number", port, 1))
}

/// Counters may hold any value: only their differences are used, and those saturate.
fn ports(sample: &PortsSample) -> Checked {
    at_most("the uptime", sample.uptime, MILLENNIUM)?;
    at_most("the number of ports", sample.ports.len(), MAX_ITEMS)?;
    sample.ports.iter().try_for_each(|port| {
        at_most("the number of counters", port.counters.len(), MAX_ITEMS)?;
        link(port.link)
    })
}

fn power(sample: &PowerSample) -> Checked {
    at_most("a sensor's interval", sample.span.max(sample.lag), YEAR)?;
    let sensors = sample.sensors.len().max(sample.gpus.len());
    at_most("the number of sensors", sensors, MAX_ITEMS)?;

    let draws = sample.sensors.iter().map(|sensor| &sensor.draw);
    let known = draws.chain([&sample.draw]).filter_map(Draw::known);
    let gpus = sample.gpus.iter().filter_map(|gpu| gpu.watts);
    known.map(|(it, _)| it).chain(gpus).try_for_each(watts)?;
    let residency = (sample.evidence.cstates.as_ref()).and_then(|cstates| cstates.residency);
    let clocks = sample.gpus.iter().filter_map(|gpu| gpu.clock);
    let mut shares = clocks.chain(residency).chain(sample.cpu_busy);
    shares.try_for_each(|share| within("a percentage", share, Share(0.0)..=MAX_SHARE))
}

fn watts(watts: Watts) -> Checked {
    within("a power reading", watts, Watts(0.0)..=MAX_WATTS)
}

fn outcome(outcome: &Outcome) -> Checked {
    probe_cost(outcome)?;
    match &outcome.result {
        Ok(Measurement::Train(sent)) => train(sent),
        Ok(Measurement::Burst(sent)) => burst(sent),
        Ok(Measurement::Path(path)) => {
            at_most("the number of hops", path.hops.len(), MAX_HOPS.into())
        }
        Err(_) => Ok(()),
    }
}

fn probe_cost(outcome: &Outcome) -> Checked {
    at_most("a probe's traffic", outcome.traffic, MAX_PROBE_TRAFFIC)?;
    at_most("a probe's duration", outcome.load, DAY)
}

fn train(train: &Train) -> Checked {
    let count = train.round_trips.len();
    within("the number of round trips", count, 1..=u16::MAX.into())?;
    let longest = train.round_trips.iter().max().copied();
    at_most("a round trip", longest, Some(Nanos::from(DAY)))?;
    let outage = train.outage.map(|outage| outage.length.max(outage.age));
    at_most("an outage", outage, Some(Nanos::from(DAY)))?;
    let parts = [train.delivery, train.long_delivery, train.tcp_delivery];
    (parts.iter().flatten())
        .try_for_each(|part| at_most("the number of lost packets", part.lost, part.sent))
}

fn burst(burst: &Burst) -> Checked {
    let fastest = burst.flow_limit.unwrap_or_default().max(burst.rate);
    at_most("a rate", fastest, MAX_RATE)?;
    at_most("a rate", burst.flow.map(FlowRate::rate), Some(MAX_RATE))?;
    let retransmitted = burst.retransmitted.unwrap_or_default();
    within("a percentage", retransmitted, Share(0.0)..=MAX_SHARE)?;
    at_least("the number of streams", burst.streams, 1)
}

fn report(report: &ScriptReport) -> Checked {
    at_most("a script's duration", report.elapsed.max(report.cpu), DAY)?;
    let traffic = report.sent.max(report.received);
    at_most("a script's traffic", traffic, MAX_SCRIPT_TRAFFIC)?;
    let longest = report.marks.iter().flatten().max().copied();
    at_most("a step's duration", longest, Some(Nanos::from(DAY)))
}

/// NaN is in no range.
fn within<T: PartialOrd>(what: &'static str, value: T, range: RangeInclusive<T>) -> Checked {
    require(what, range.contains(&value))
}

fn at_most<T: Ord>(what: &'static str, value: T, most: T) -> Checked {
    require(what, value <= most)
}

fn at_least<T: Ord>(what: &'static str, value: T, least: T) -> Checked {
    require(what, value >= least)
}

fn require(what: &'static str, is_in_range: bool) -> Checked {
    is_in_range.then_some(()).ok_or(Invalid::OutOfRange(what))
}
