//! The only way in which a [`Cluster`] alters. A recording is a list of these.

use std::net::IpAddr;
use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::cabling::Cabling;
use super::differences::Difference;
use super::load::{FullLoad, LoadPlan, LoadStep};
use super::power::NodeReading;
use super::settings::Settings;
use super::{
    Bandwidth, Busy, CableCount, Cluster, Gap, HostId, Inspection, Latency, Layout, LogEntry,
    LogTopic, Metric, Pair, Progress, Rail, RailId, RunStage, Sentence, Side, Slot, SlurmState,
    Typical, Verdict,
};
use crate::units::{Bytes, Moment};
use crate::wire::facts::HostFacts;
use crate::wire::ports::PortsSample;
use crate::wire::power::PowerSample;
use crate::wire::probe::{Burst, Train};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The host is up.
    Facts {
        host: HostId,
        facts: Box<HostFacts>,
    },
    Down {
        host: HostId,
        reason: String,
    },
    /// The host has turned out to be the same machine as another.
    Alias {
        host: HostId,
        of: HostId,
    },
    Listening {
        host: HostId,
        address: IpAddr,
        port: Result<u16, String>,
    },
    Ports {
        host: HostId,
        sample: PortsSample,
    },
    Power {
        host: HostId,
        sample: Box<PowerSample>,
    },
    NodePower {
        host: HostId,
        reading: NodeReading,
    },
    Busy {
        host: HostId,
        busy: Option<Busy>,
    },
    /// Adds the next rail, or gives a known one other members. It keeps its figures.
    Rail {
        rail: RailId,
        layout: Layout,
    },
    /// All rails at once, as recordings of format 1 have them. A rail that keeps its place, network
    /// and transport keeps its figures.
    Rails(Vec<Layout>),
    Typical {
        rail: RailId,
        typical: Typical,
    },
    /// `concurrent_bursts` counts the bandwidth probes that ran beside it: a retest has none.
    Train {
        rail: RailId,
        pair: Pair,
        train: Train,
        source_port: Option<u16>,
        #[serde(rename = "company")]
        concurrent_bursts: u16,
        traffic: Bytes,
    },
    Burst {
        rail: RailId,
        pair: Pair,
        burst: Burst,
        source_port: Option<u16>,
        #[serde(rename = "company")]
        concurrent_bursts: u16,
        traffic: Bytes,
    },
    Missed {
        rail: RailId,
        pair: Pair,
        metric: Metric,
        gap: Gap,
        source_port: Option<u16>,
        traffic: Bytes,
    },
    Cables {
        rail: RailId,
        count: CableCount,
    },
    Cabling(Box<Cabling>),
    Differences(Vec<Difference>),
    Slurm {
        host: HostId,
        state: Option<SlurmState>,
    },
    /// What reverse DNS calls a router's address.
    DnsName {
        address: IpAddr,
        name: String,
    },
    /// Of a probe that leaves its cell alone: a trace, a test of one flow, or one that was cut short.
    Traffic(Bytes),
    LoadPlan(LoadPlan),
    LoadStep(Box<LoadStep>),
    LoadEnded,
    Progress(Progress),
    Verdict(Verdict),
    Log {
        topic: LogTopic,
        text: Sentence,
    },
}

impl Cluster {
    pub fn apply(&mut self, change: &Change, now: Moment) {
        self.advance_trend(now);
        match change {
            Change::Facts { host, facts } => {
                self.hosts[host.index()].update_facts((**facts).clone())
            }
            Change::Down { host, reason } => self.hosts[host.index()].go_down(reason),
            Change::Alias { host, of } => self.hosts[host.index()].become_alias(*of),
            Change::Listening {
                host,
                address,
                port,
            } => {
                let listeners = &mut self.hosts[host.index()].listeners;
                listeners.retain(|(known, _)| known != address);
                listeners.push((*address, port.clone()));
            }
            Change::Ports { host, sample } => self.hosts[host.index()].sample_ports(sample, now),
            Change::Power { host, sample } => {
                let is_routine = self.has_only_routine_bursts();
                let known = &mut self.hosts[host.index()];
                known.power.record(sample, &known.ports, is_routine, now);
                if let Some(load) = &mut self.load {
                    load.record_power(*host, &known.power, sample.span, now);
                }
            }
            Change::NodePower { host, reading } => {
                self.hosts[host.index()].power.record_node(reading)
            }
            Change::Busy { host, busy } => self.hosts[host.index()].busy.clone_from(busy),
            Change::Rail { rail, layout } => {
                match self.rails.get_mut(rail.index()) {
                    Some(known) => known.layout.clone_from(layout),
                    None => self.rails.push(Rail::new(layout.clone())),
                }
                self.index_leaves([*rail]);
            }
            Change::Rails(layouts) => self.replace_rails(layouts),
            Change::Typical { rail, typical } => {
                self.rails[rail.index()].typical.clone_from(typical)
            }
            Change::Train {
                rail,
                pair,
                train,
                source_port,
                concurrent_bursts,
                traffic,
            } => {
                self.traffic += *traffic;
                self.record_train(*rail, *pair, train, *concurrent_bursts, now);
                self.record_flow(*rail, *pair, Metric::Latency, *source_port);
            }
            Change::Burst {
                rail,
                pair,
                burst,
                source_port,
                concurrent_bursts,
                traffic,
            } => {
                self.traffic += *traffic;
                self.record_burst(*rail, *pair, burst, *concurrent_bursts, now);
                self.record_flow(*rail, *pair, Metric::Bandwidth, *source_port);
            }
            Change::Missed {
                rail,
                pair,
                metric,
                gap,
                source_port,
                traffic,
            } => {
                self.traffic += *traffic;
                self.record_gap(*rail, *pair, *metric, gap, now);
                self.record_flow(*rail, *pair, *metric, *source_port);
            }
            Change::Cables { rail, count } => self.rails[rail.index()].cables = Some(*count),
            Change::Cabling(cabling) => {
                self.cabling.clone_from(cabling);
                self.index_leaves(self.rail_ids());
            }
            Change::Differences(differences) => self.differences.clone_from(differences),
            Change::Slurm { host, state } => self.hosts[host.index()].slurm.clone_from(state),
            Change::DnsName { address, name } => _ = self.dns_names.insert(*address, name.clone()),
            Change::Traffic(traffic) => self.traffic += *traffic,
            Change::LoadPlan(plan) => self.load = Some(Box::new(FullLoad::new(self, plan))),
            Change::LoadStep(step) => {
                self.traffic += step.traffic;
                for timed in &step.timed {
                    self.trend.record_round_trip(timed.p50, timed.rail);
                }
                if let Some(mut load) = self.load.take() {
                    load.record_step(self, step, now);
                    self.load = Some(load);
                }
            }
            Change::LoadEnded => self.load.iter_mut().for_each(|it| it.is_running = false),
            Change::Progress(progress) => self.progress = *progress,
            Change::Verdict(verdict) => self.verdict.clone_from(verdict),
            Change::Log { topic, text } => self.log.push(LogEntry {
                at: now,
                topic: *topic,
                text: text.clone(),
            }),
        }
    }

    /// Keeps the history of this pair from now on, in place of the last.
    pub fn inspect(&mut self, target: Option<(RailId, Pair)>) {
        let current = self.inspection.as_ref().map(|open| (open.rail, open.pair));
        if target != current {
            self.inspection = target.map(|(rail, pair)| Inspection::new(rail, pair));
        }
    }

    /// The first sweep is over, and bursts take no more of a host's time than by default.
    fn has_only_routine_bursts(&self) -> bool {
        self.verdict.status.stage == RunStage::Monitoring
            && self.settings.budget <= Settings::default().budget
            && !self.progress.retesting
            && !self.load.as_ref().is_some_and(|load| load.is_running)
    }

    fn replace_rails(&mut self, layouts: &[Layout]) {
        let is_same = |a: &Layout, b: &Layout| a.network == b.network && a.transport == b.transport;
        let mut old = std::mem::take(&mut self.rails).into_iter();
        for layout in layouts.iter().cloned() {
            self.rails.push(match old.next() {
                Some(rail) if is_same(&rail.layout, &layout) => Rail { layout, ..rail },
                _ => Rail::new(layout),
            });
        }
        self.inspection
            .take_if(|open| open.rail.index() >= layouts.len());
    }

    fn record_train(
        &mut self,
        rail: RailId,
        pair: Pair,
        train: &Train,
        concurrent_bursts: u16,
        now: Moment,
    ) {
        let cell = (self.rails[rail.index()].matrix).entry_to_measure(pair, Metric::Latency);
        let Some(latency) = Latency::new(train, cell.latency.measured(), concurrent_bursts, now)
        else {
            return;
        };
        cell.latency = Slot::Measured(latency);
        self.trend.record_round_trip(latency.p50(), rail);
        self.rails[rail.index()].has_seen_black_hole |= latency.largest_packet().is_some();
        self.hosts[pair.from.index()]
            .round_trips
            .record(&train.round_trips);
        if let Some(trace) = self
            .inspection
            .as_mut()
            .and_then(|open| open.trace(rail, pair))
        {
            trace.round_trips.record(&train.round_trips);
            trace.p50s.push((now, latency.p50()));
        }
    }

    fn record_burst(
        &mut self,
        rail: RailId,
        pair: Pair,
        burst: &Burst,
        concurrent_bursts: u16,
        now: Moment,
    ) {
        let cell = (self.rails[rail.index()].matrix).entry_to_measure(pair, Metric::Bandwidth);
        cell.bandwidth = Slot::Measured(Bandwidth::new(burst, concurrent_bursts, now));
        let worst_rates = &mut self.rails[rail.index()].worst_rates;
        worst_rates.resize(self.hosts.len(), Default::default());
        for side in Side::BOTH.into_iter().filter(|_| !burst.cpu_bound) {
            let (host, peer) = side.split(pair);
            worst_rates[host.index()][side as usize].record(peer, burst.rate);
        }
        if let Some(trace) = self
            .inspection
            .as_mut()
            .and_then(|open| open.trace(rail, pair))
        {
            trace.rates.push((now, burst.rate));
        }
    }

    fn record_flow(&mut self, rail: RailId, pair: Pair, metric: Metric, source_port: Option<u16>) {
        let cell = self.rails[rail.index()].matrix.entry(pair);
        cell.source_ports[metric as usize] = source_port.and_then(NonZeroU16::new);
    }

    fn record_gap(&mut self, rail: RailId, pair: Pair, metric: Metric, gap: &Gap, now: Moment) {
        let matrix = &mut self.rails[rail.index()].matrix;
        let id = matrix.note_gap(gap, now);
        let cell = matrix.entry(pair);
        match metric {
            Metric::Latency => cell.latency = Slot::Missing(id),
            Metric::Bandwidth => cell.bandwidth = Slot::Missing(id),
        }
    }
}
