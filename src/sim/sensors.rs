//! A simulated host's port counters and power sensors.

use std::time::Duration;

use fastrand::Rng;

use super::fault::{Effect, Fault};
use super::site::{self, Site};
use crate::model::HostId;
use crate::units::{BitsPerSec, Bytes, Moment, Share, Watts};
use crate::wire::ports::{Counter, PortSample, PortsSample, Traffic};
use crate::wire::power::{Draw, Gpu, GpuState, IdleEvidence, PowerSample, PowerScope, PowerSource};

#[derive(Debug)]
pub struct SimSensors {
    host: HostId,
    idle: Watts,
    gpus: usize,
    ports: Vec<PortCounters>,
    sampled: Moment,
}

#[derive(Clone, Copy, Debug, Default)]
struct PortCounters {
    foreign: Bytes,
    is_down: bool,
    link_losses: u64,
    crc_errors: u64,
}

impl SimSensors {
    pub fn new(site: &Site, host: HostId, rng: &mut Rng) -> Self {
        Self {
            host,
            idle: Watts(134.0 + 12.0 * rng.f64()),
            gpus: if site.is_login_node(host) {
                0
            } else {
                site.gpus
            },
            ports: vec![PortCounters::default(); site.rails],
            sampled: Moment::START,
        }
    }

    /// `faults` are the host's active faults, and `own` is the probes' traffic on each rail.
    pub fn sample_ports(
        &mut self,
        site: &Site,
        faults: &[&Fault],
        own: &[Traffic],
        now: Moment,
    ) -> PortsSample {
        let span = now.since(std::mem::replace(&mut self.sampled, now));
        let ports = self
            .ports
            .iter_mut()
            .enumerate()
            .filter_map(|(rail, port)| {
                let link = site.link(self.host, rail, faults)?;
                let has = |effect| {
                    faults
                        .iter()
                        .any(|fault| fault.does == effect && fault.is_on(rail))
                };
                if has(Effect::RunsJob) {
                    port.foreign += BitsPerSec::from_mbps(site.port_mbps).over(span) * 0.6;
                }
                port.link_losses += u64::from(!link.up && !port.is_down);
                port.is_down = !link.up;
                port.crc_errors += u64::from(has(Effect::Corrupts));
                Some(PortSample {
                    name: Site::port_name(rail),
                    link: site.bonded(link),
                    traffic: Some(Traffic {
                        sent: own[rail].sent + port.foreign,
                        received: own[rail].received + port.foreign,
                    }),
                    own: own[rail],
                    link_losses: Some(port.link_losses),
                    counters: vec![(Counter::RxCrcErrors, port.crc_errors)],
                    ..PortSample::default()
                })
            });
        let management = site
            .is_login_node(self.host)
            .then(|| site.management_sample());
        let mut ports = Vec::from_iter(ports.chain(management));
        if let Some(members) = site.bond_members {
            let bonds = ports.iter();
            ports.extend(Vec::from_iter(
                bonds.flat_map(|bond| member_samples(bond, members)),
            ));
        }
        PortsSample {
            uptime: now.since_start(),
            ports,
        }
    }

    pub fn sample_power(
        &mut self,
        faults: &[&Fault],
        probing: bool,
        span: Duration,
        rng: &mut Rng,
    ) -> PowerSample {
        let has = |effect| faults.iter().any(|fault| fault.does == effect);
        let runs_job = has(Effect::RunsJob);
        let gpus = (0..self.gpus).map(|number| {
            let (state, watts) = if has(Effect::LosesGpu) && number == 0 {
                (GpuState::Lost, None)
            } else if has(Effect::RunsGpuJob) {
                (GpuState::Computing, Some(Watts(600.0 + 90.0 * rng.f64())))
            } else {
                (GpuState::Idle, Some(Watts(68.0 + 4.0 * rng.f64())))
            };
            Gpu {
                name: "simulated GPU".to_owned(),
                bus_id: format!("0002:{number:02x}:00.0"),
                watts,
                state,
                reason: (state == GpuState::Lost).then(|| "nvidia-smi does not list it".to_owned()),
                ..Gpu::default()
            }
        });
        let gpus = gpus.collect();
        let waste = faults.iter().find_map(|fault| match fault.does {
            Effect::WastesWatts(watts) => Some(Watts(watts)),
            _ => None,
        });
        let work = match (runs_job, probing) {
            (true, _) => 270.0 + 90.0 * rng.f64(),
            (false, true) => 6.0,
            (false, false) => 0.0,
        };
        PowerSample {
            span,
            draw: Draw::Known {
                watts: self.idle + waste.unwrap_or_default() + Watts(work + 3.0 * rng.f64()),
                scope: PowerScope::CpuDram,
            },
            source: Some(PowerSource::Simulated),
            cpu_busy: Some(Share(if runs_job { 0.9 } else { 0.004 })),
            gpus,
            probing,
            evidence: IdleEvidence {
                boot_option: waste.map(|_| "idle=poll".to_owned()),
                ..IdleEvidence::default()
            },
            ..PowerSample::default()
        }
    }
}

/// A bond's members, which carry equal parts of its traffic.
fn member_samples(bond: &PortSample, members: usize) -> impl Iterator<Item = PortSample> {
    let part = move |total: u64| total / members as u64;
    let split = move |traffic: Traffic| Traffic {
        sent: Bytes(part(traffic.sent.0)),
        received: Bytes(part(traffic.received.0)),
    };
    let all = itertools::iproduct!(site::rail_of(&bond.name), 0..members);
    all.map(move |(rail, member)| {
        let mut sample = PortSample {
            name: site::member_name(rail, member),
            traffic: bond.traffic.map(split),
            own: split(bond.own),
            ..bond.clone()
        };
        sample.link.speed = bond.link.speed.map(|speed| BitsPerSec(part(speed.0)));
        sample
    })
}
