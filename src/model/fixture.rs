//! A made-up run, for unit tests.

use std::net::IpAddr;
use std::time::Duration;

use itertools::Itertools;

use crate::model::settings::Settings;
use crate::model::{
    Attachment, BadFlow, Cable, CableCount, CableEnd, Change, Cluster, Culprit, CulpritPort,
    Direction, Finding, Host, HostId, HostSpec, Kind, Layout, Member, Note, Pair, Rail, RailId,
    RunStage, RunStatus, Sentence, Topic, TrackedFinding, Typical, TypicalRate, Verdict, sentence,
};
use crate::units::{BitsPerSec, Bytes, Moment, Nanos, Watts};
use crate::wire::facts::{HostFacts, Link, PortFacts};
use crate::wire::power::{Draw, PowerSample, PowerScope};
use crate::wire::probe::{Burst, Delivery, Endpoint, Protocol, Train};

pub const RAIL: RailId = RailId(0);
/// `n3`
pub const SLOW_HOST: HostId = HostId(2);
const LINE_RATE: BitsPerSec = BitsPerSec::from_mbps(200);
const TYPICAL_RATE: BitsPerSec = BitsPerSec::from_mbps(191);

pub fn seconds(count: u64) -> Moment {
    Moment::START + Duration::from_secs(count)
}

pub fn specs(size: usize) -> Vec<HostSpec> {
    let host = |number| HostSpec {
        rack: Some(format!("r{}", (number - 1) / 8 + 1)),
        ..HostSpec::named(format!("n{number}"))
    };
    (1..=size).map(host).collect()
}

/// `n1`, `n2` and so on, before any is up.
pub fn empty(size: usize) -> Cluster {
    let started = humantime::parse_rfc3339("2027-01-12T09:30:00Z").unwrap();
    Cluster::new(specs(size), Settings::default(), started)
}

/// The end of [`incident`].
pub fn cluster(size: usize) -> Cluster {
    let mut cluster = empty(size);
    for change in incident(size) {
        cluster.apply(&change, seconds(1));
    }
    cluster
}

/// All hosts come up and are measured, and `n3` sends at a quarter of the others' rate.
pub fn incident(size: usize) -> Vec<Change> {
    let hosts = HostId::all(size);
    let mut changes: Vec<_> = hosts.clone().flat_map(arrival).collect();
    changes.push(Change::Rails(vec![Layout {
        network: "10.2.0.0/16".into(),
        port_name: "fab0".into(),
        reason: "the fastest network".into(),
        members: hosts.clone().map(member).collect(),
        ..Layout::default()
    }]));
    changes.push(Change::Typical {
        rail: RAIL,
        typical: Typical {
            round_trip: Some(Nanos::from_micros(21)),
            rates: vec![TypicalRate::new(Some(LINE_RATE), TYPICAL_RATE)],
            ..Typical::default()
        },
    });
    let pairs = hosts
        .clone()
        .cartesian_product(hosts)
        .filter(|(from, to)| from != to);
    changes.extend(pairs.flat_map(|(from, to)| {
        let pair = Pair::new(from, to);
        let share = if from == SLOW_HOST { 0.25 } else { 1.0 };
        [
            train(pair, Nanos::from_micros(21)),
            burst(pair, TYPICAL_RATE * share),
        ]
    }));
    changes.push(Change::Verdict(Verdict {
        findings: vec![slow_host()],
        notes: vec![Note::new(
            Topic::Bandwidth,
            "racks r1 and r2 share 383 Mb/s when all their hosts send at once",
        )],
        not_tested: vec![Note::new(Topic::Ports, "the port eno1 of every host")],
        status: RunStatus {
            stage: RunStage::Finished,
            ..RunStatus::default()
        },
    }));
    changes
}

pub fn train(pair: Pair, round_trip: Nanos) -> Change {
    Change::Train {
        rail: RAIL,
        pair,
        train: Train {
            round_trips: vec![round_trip, round_trip, round_trip * 2.0],
            delivery: Some(Delivery { sent: 3, lost: 0 }),
            ..Train::default()
        },
        concurrent_bursts: 0,
        traffic: Bytes(400),
        source_port: None,
    }
}

pub fn burst(pair: Pair, rate: BitsPerSec) -> Change {
    Change::Burst {
        rail: RAIL,
        pair,
        burst: Burst {
            rate,
            streams: 1,
            ..Burst::default()
        },
        concurrent_bursts: 0,
        traffic: Bytes(1_000_000),
        source_port: None,
    }
}

fn address(host: HostId) -> IpAddr {
    IpAddr::from((0x0a02_0001 + host.0).to_be_bytes())
}

fn port(name: &str, host: HostId) -> PortFacts {
    PortFacts {
        name: name.into(),
        mac: Some(format!("02:00:00:00:00:{:02x}", host.0 + 1)),
        pci: Some("0000:a2:00.0".into()),
        link: Link {
            up: true,
            speed: Some(LINE_RATE),
            ..Link::default()
        },
        ..PortFacts::default()
    }
}

/// The first host has no power sensor.
fn arrival(host: HostId) -> [Change; 3] {
    let facts = Box::new(HostFacts {
        ports: vec![port("eno1", host), port("fab0", host)],
        ..HostFacts::default()
    });
    let draw = match host.0 {
        0 => Draw::Unknown("only root may read the energy counters: use --sudo".into()),
        number => Draw::Known {
            watts: Watts(140.0 + f64::from(number % 4)),
            scope: PowerScope::CpuDram,
        },
    };
    let sample = Box::new(PowerSample {
        draw,
        ..PowerSample::default()
    });
    [
        Change::Facts { host, facts },
        Change::Listening {
            host,
            address: address(host),
            port: Ok(4000),
        },
        Change::Power { host, sample },
    ]
}

fn member(host: HostId) -> Member {
    Member {
        attachments: vec![Attachment {
            port: "fab0".into(),
            subnet: "10.2.0.0/16".parse().ok(),
            endpoint: Endpoint {
                port: "fab0".into(),
                address: address(host),
                pinned: false,
            },
        }],
        ..Member::default()
    }
}

pub fn slow_host() -> TrackedFinding {
    TrackedFinding {
        finding: Finding {
            direction: Some(Direction::Out),
            rail: Some(RAIL),
            ports: vec![CulpritPort::new(SLOW_HOST, &port("fab0", SLOW_HOST))],
            evidence: vec![
                "slow to all peers".into(),
                "the same when retested alone".into(),
            ],
            ..Finding::new(
                Kind::SlowHost,
                vec![SLOW_HOST],
                "n3 sends at 48 Mb/s, 75% below the expected 191 Mb/s",
                "check the cable and the switch port of fab0",
            )
        },
        first_seen: seconds(1),
        returned: None,
        cleared: None,
        count: 1,
    }
}

/// An uplink of the leaf of `n1` and `n2`.
pub fn slow_cable() -> TrackedFinding {
    let end = |node: &str, last| CableEnd {
        node: node.into(),
        port: None,
        address: Some([10, 91, 35, last].into()),
    };
    let [leaf, spine] = ["leaf2", "spine3"].map(Sentence::switch);
    let summary = sentence!["the cable from ", leaf, " to ", spine, " carries 19 Mb/s"];
    let hosts = vec![HostId(0), HostId(1)];
    let advice = "check the cable at 10.91.35.0";
    let finding = Finding {
        culprit: Culprit::Cable,
        rail: Some(RAIL),
        cables: vec![Cable {
            a: end("leaf2", 0),
            b: end("spine3", 1),
        }],
        flow: Some(flow(HostId(1), HostId(3), Protocol::Tcp)),
        evidence: vec!["flows through 10.91.35.1 are slow alone".into()],
        ..Finding::new(Kind::SlowUplink, hosts, summary, advice)
    };
    TrackedFinding {
        finding,
        ..slow_host()
    }
}

/// A finding with no hosts.
pub fn lossy_spine() -> TrackedFinding {
    let summary = Sentence::switch("spine1") + " loses 2% of the packets";
    let finding = Finding {
        culprit: Culprit::Switch,
        rail: Some(RAIL),
        switches: vec!["spine1".into()],
        flow: Some(flow(HostId(3), HostId(0), Protocol::Udp)),
        ..Finding::new(Kind::Loss, Vec::new(), summary, "read the log of spine1")
    };
    TrackedFinding {
        finding,
        ..slow_host()
    }
}

/// What traces add to a run of at least four hosts: [`slow_cable`] and [`lossy_spine`].
pub fn switch_faults() -> Vec<Change> {
    let count = CableCount {
        found: 16,
        crossed: 14,
    };
    vec![
        Change::Cables { rail: RAIL, count },
        Change::DnsName {
            address: [10, 91, 35, 1].into(),
            name: "spine3".into(),
        },
        Change::Verdict(Verdict {
            findings: vec![slow_cable(), lossy_spine()],
            status: RunStatus {
                stage: RunStage::Finished,
                ..RunStatus::default()
            },
            ..Verdict::default()
        }),
    ]
}

fn flow(from: HostId, to: HostId, protocol: Protocol) -> BadFlow {
    BadFlow {
        pair: Pair::new(from, to),
        protocol,
        source: (address(from), 40312).into(),
        target: (address(to), 4000).into(),
    }
}

/// Tests set up a state directly, where the product takes a series of changes.
impl Cluster {
    pub fn settings_mut(&mut self) -> &mut Settings {
        &mut self.settings
    }

    pub fn hosts_mut(&mut self) -> &mut [Host] {
        &mut self.hosts
    }

    pub fn rails_mut(&mut self) -> &mut [Rail] {
        &mut self.rails
    }

    pub fn verdict_mut(&mut self) -> &mut Verdict {
        &mut self.verdict
    }
}
