//! Clusters built change by change, so that a new simulator or planner can't move a snapshot.
//! The frame benchmark uses them too.

use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, UNIX_EPOCH};

use crate::model::cabling::{
    Cabling, CablingSource, HostCable, Switch, SwitchCable, SwitchIndex, SwitchPort,
};
use crate::model::{
    Attachment, Change, Cluster, HostId, HostSpec, Layout, Member, Pair, Progress, RailId,
    RunStage, Typical, TypicalRate,
};
use crate::units::{BitsPerSec, Bytes, Moment, Nanos, Share, Watts};
use crate::wire::facts::{HostFacts, Link, PortFacts};
use crate::wire::power::{Draw, PowerSample, PowerScope};
use crate::wire::probe::{Burst, Delivery, Endpoint, Train};

pub const RATE: BitsPerSec = BitsPerSec::from_mbps(191);
pub const ROUND_TRIP: Nanos = Nanos::from_micros(21);
const LINE_RATE: BitsPerSec = BitsPerSec::from_mbps(200);

pub fn at(seconds: u64) -> Moment {
    Moment::START + Duration::from_secs(seconds)
}

/// Hosts `n01` and so on, in racks of eight, that have not answered yet.
pub fn connecting(size: usize) -> Cluster {
    let digits = size.to_string().len().max(2);
    let spec = |index: usize| HostSpec {
        rack: Some(format!("r{}", index / 8 + 1)),
        ..HostSpec::named(format!("n{:0digits$}", index + 1))
    };
    let started = UNIX_EPOCH + Duration::from_secs(1_799_746_200);
    Cluster::new((0..size).map(spec).collect(), Default::default(), started)
}

/// Ten seconds after the start, each host has been measured with `partners` others on each rail.
pub fn healthy(size: usize, rails: u8, partners: usize) -> Cluster {
    let mut cluster = connecting(size);
    for host in cluster.host_ids() {
        let facts = Box::new(facts(&cluster, host, rails));
        cluster.apply(&Change::Facts { host, facts }, at(0));
        for second in 0..40 {
            let watts = 135.0 + 10.0 * noise(host.0, 0) + 4.0 * noise(host.0, second);
            cluster.apply(&power(host, watts, 0.01), at(0));
        }
    }
    let layouts = (0..rails).map(|rail| layout(size, rail)).collect();
    cluster.apply(&Change::Rails(layouts), at(0));
    for rail in cluster.rail_ids() {
        let typical = Typical {
            round_trip: Some(ROUND_TRIP),
            rates: vec![TypicalRate::new(Some(LINE_RATE), RATE)],
            latency_period: Duration::from_secs(20),
            bandwidth_period: Duration::from_secs(20),
            ..Typical::default()
        };
        cluster.apply(&Change::Typical { rail, typical }, at(0));
        for from in cluster.host_ids() {
            let partner =
                |nth| HostId(((from.index() + 1 + nth * (size - 1) / partners) % size) as u32);
            for pair in (0..partners).map(|nth| Pair::new(from, partner(nth))) {
                let spread = noise(pair.from.0, pair.to.0);
                cluster.apply(
                    &train(rail, pair, ROUND_TRIP * (0.85 + 0.3 * spread), 0),
                    at(10),
                );
                cluster.apply(&burst(rail, pair, RATE * (0.99 + 0.02 * spread)), at(10));
            }
        }
    }
    let progress = Progress {
        sweep: 3,
        done: 40,
        total: 100,
        ..Progress::default()
    };
    cluster.apply(&Change::Progress(progress), at(10));
    let mut verdict = cluster.verdict().clone();
    verdict.status.stage = RunStage::Monitoring;
    cluster.apply(&Change::Verdict(verdict), at(10));
    cluster
}

/// Plugs every eight hosts into a leaf, and each leaf into each spine, as LLDP and traces would show.
pub fn add_switches(cluster: &mut Cluster, spines: u32) {
    let leaves = cluster.hosts().len().div_ceil(8) as u32;
    let switch = |word, tier, index: u32| Switch {
        tier: Some(tier),
        pod: Some(SwitchIndex(0)),
        ..Switch::named(format!("{word}{}", index + 1))
    };
    let port = |switch, index: u32| {
        SwitchPort::new(SwitchIndex(switch), Some(format!("swp{}", index + 1)))
    };
    let cable = |(leaf, spine)| SwitchCable {
        ends: [port(leaf, 8 + spine), port(leaves + spine, leaf)],
        rate: None,
        source: CablingSource::Traces,
    };
    let host_cable = |host: HostId| {
        HostCable::of_run(
            cluster,
            host,
            "fab0",
            port(host.0 / 8, host.0 % 8),
            CablingSource::Lldp,
        )
    };
    let cabling = Cabling {
        switches: ((0..leaves).map(|index| switch("leaf", 1, index)))
            .chain((0..spines).map(|index| switch("spine", 2, index)))
            .collect(),
        cables: itertools::iproduct!(0..leaves, 0..spines)
            .map(cable)
            .collect(),
        host_cables: cluster.host_ids().map(host_cable).collect(),
    };
    cluster.apply(&Change::Cabling(Box::new(cabling)), at(10));
}

/// From 0 to 1, and always the same for the same two numbers.
pub fn noise(one: u32, other: u32) -> f64 {
    let mixed = (u64::from(one) << 32 | u64::from(other)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 54) as f64 / 1024.0
}

fn address(host: HostId, rail: u8) -> IpAddr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 2 + rail, 0, 1).to_bits() + host.0).into()
}

fn facts(cluster: &Cluster, host: HostId, rails: u8) -> HostFacts {
    let port = |rail| PortFacts {
        name: format!("fab{rail}"),
        addresses: Vec::from_iter(ipnet::IpNet::new(address(host, rail), 16)),
        mtu: Some(1500),
        link: link(),
        ..PortFacts::default()
    };
    HostFacts {
        hostname: cluster.name(host).to_owned(),
        arch: "x86_64".into(),
        kernel: "6.1.0".into(),
        cpus: 64,
        ports: (0..rails).map(port).collect(),
        ..HostFacts::default()
    }
}

pub fn link() -> Link {
    Link {
        up: true,
        speed: Some(LINE_RATE),
        ..Link::default()
    }
}

fn layout(size: usize, rail: u8) -> Layout {
    let port = format!("fab{rail}");
    let member = |host| Member {
        attachments: vec![Attachment {
            port: port.clone(),
            subnet: None,
            endpoint: Endpoint {
                port: port.clone(),
                address: address(host, rail),
                pinned: false,
            },
        }],
        ..Member::default()
    };
    Layout {
        network: format!("10.{}.0.0/16", 2 + rail),
        members: HostId::all(size).map(member).collect(),
        port_name: port,
        reason: "the fastest network that the hosts share".into(),
        ..Layout::default()
    }
}

pub fn power(host: HostId, watts: f64, cpu_busy: f64) -> Change {
    let sample = Box::new(PowerSample {
        span: Duration::from_secs(1),
        draw: Draw::Known {
            watts: Watts(watts),
            scope: PowerScope::CpuDram,
        },
        cpu_busy: Some(Share(cpu_busy)),
        ..PowerSample::default()
    });
    Change::Power { host, sample }
}

/// A hundred packets, of which three are timed.
pub fn train(rail: RailId, pair: Pair, p50: Nanos, lost: u16) -> Change {
    let train = Train {
        round_trips: vec![p50 * 0.9, p50, p50 * 1.8],
        delivery: Some(Delivery { sent: 100, lost }),
        ..Train::default()
    };
    let (concurrent_bursts, traffic) = (0, Bytes(12_000));
    Change::Train {
        rail,
        pair,
        train,
        concurrent_bursts,
        traffic,
        source_port: None,
    }
}

pub fn burst(rail: RailId, pair: Pair, rate: BitsPerSec) -> Change {
    let burst = Burst {
        rate,
        streams: 1,
        ..Burst::default()
    };
    let (concurrent_bursts, traffic) = (0, Bytes(1_200_000));
    Change::Burst {
        rail,
        pair,
        burst,
        concurrent_bursts,
        traffic,
        source_port: None,
    }
}
