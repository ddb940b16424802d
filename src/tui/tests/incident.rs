//! A cluster with something wrong in each panel.

use std::time::Duration;

use super::fixture::{
    RATE, ROUND_TRIP, add_switches, at, burst, healthy, link, noise, power, train,
};
use crate::model::fixture::slow_cable;
use crate::model::{
    Busy, Change, Cluster, CulpritPort, Direction, Finding, Gap, HostId, Kind, LogTopic, Metric,
    Note, Pair, RailId, Sentence, Topic, TrackedFinding, Verdict, sentence,
};
use crate::units::{Bytes, Nanos, Watts};
use crate::wire::ports::{Counter, PortSample, PortsSample, Traffic};
use crate::wire::power::{Gpu, GpuState, SensorReading};
use crate::wire::probe::{Failure, Protocol};

pub const POWER_WASTER: HostId = HostId(1);
pub const SLOW_SENDER: HostId = HostId(2);

/// The second host wastes power, the third sends slowly on the last rail, and the last is far away.
pub fn incident(size: usize, rails: u8) -> Cluster {
    let mut cluster = healthy(size, rails, (size - 1).min(63));
    let (rail, far) = (RailId(u16::from(rails) - 1), HostId(size as u32 - 1));
    let pairs: Vec<_> = cluster[rail].matrix.iter().map(|(pair, _)| pair).collect();
    for pair in pairs {
        if pair.from == SLOW_SENDER {
            cluster.apply(&burst(rail, pair, RATE * 0.25), at(10));
        }
        if pair.hosts().contains(&far) {
            cluster.apply(&train(rail, pair, Nanos::from_micros(900), 2), at(10));
        }
    }
    for second in 0..30 {
        cluster.apply(&power(POWER_WASTER, 310.0, 0.01), at(10));
        cluster.apply(&sensors(second), at(10));
    }
    (0..2).for_each(|second| cluster.apply(&counters(second), at(9 + second)));

    let verdict = verdict(&cluster, rail, far);
    for (second, seen) in (4..).zip(&verdict.findings) {
        let (topic, text) = (LogTopic::Found, seen.finding.summary.clone());
        cluster.apply(&Change::Log { topic, text }, at(second));
    }
    let (topic, text) = (
        LogTopic::Info,
        cluster.host_named(POWER_WASTER) + " is back",
    );
    cluster.apply(&Change::Log { topic, text }, at(9));
    cluster.apply(&Change::Verdict(verdict), at(10));
    cluster
}

/// The same on leaves and four spines, where the cable from `leaf2` to `spine3` is slow too.
pub fn on_leaves(size: usize) -> Cluster {
    let mut cluster = incident(size, 1);
    add_switches(&mut cluster, 4);
    let mut seen = slow_cable();
    seen.finding.hosts = (8..16).map(HostId).collect();
    seen.finding.flow.as_mut().unwrap().pair = Pair::new(HostId(9), HostId(0));
    cluster.verdict_mut().findings.insert(0, seen);
    cluster
}

fn verdict(cluster: &Cluster, rail: RailId, far: HostId) -> Verdict {
    let finding = |kind, host, rest: &str, advice: &str| {
        Finding::new(
            kind,
            vec![host],
            cluster.host_named(host) + " " + rest,
            advice,
        )
    };
    let port = &cluster[SLOW_SENDER].ports[rail.index()].facts;
    let findings = [
        Finding {
            direction: Some(Direction::Out),
            rail: Some(rail),
            ports: vec![CulpritPort::new(SLOW_SENDER, port)],
            evidence: vec![
                "slow to every peer".into(),
                "the same when retested alone".into(),
            ],
            ..finding(
                Kind::SlowHost,
                SLOW_SENDER,
                "sends at 48 Mb/s, 75% below the expected 191 Mb/s",
                "check its cable",
            )
        },
        finding(
            Kind::Latency,
            far,
            "has a round trip of 900 µs, 880 µs above the expected 20 µs",
            "check its switch port",
        ),
        Finding {
            excess_watts: Some(Watts(170.0)),
            ..finding(
                Kind::IdlePower,
                POWER_WASTER,
                "idles at 310 W, 170 W above its peers",
                "remove idle=poll",
            )
        },
    ];
    let seen = |finding| TrackedFinding {
        finding,
        first_seen: at(4),
        returned: None,
        cleared: None,
        count: 1,
    };
    Verdict {
        findings: findings.map(seen).into(),
        notes: vec![Note::new(
            Topic::Bandwidth,
            sentence![
                "racks ",
                Sentence::racks(["r1", "r2"]),
                " share 383 Mb/s when all their hosts send at once"
            ],
        )],
        not_tested: vec![Note::new(Topic::Ports, "the port eno1")],
        status: cluster.verdict().status,
    }
}

/// The slow sender's sensors.
fn sensors(second: u32) -> Change {
    let mut change = power(SLOW_SENDER, 200.0 + 60.0 * noise(0, second), 0.3);
    if let Change::Power { sample, .. } = &mut change {
        sample.sensors = vec![SensorReading {
            name: "RAPL".into(),
            draw: sample.draw.clone(),
        }];
        sample.gpus = vec![Gpu {
            name: "NVIDIA H100".into(),
            bus_id: "0000:18:00.0".into(),
            watts: Some(Watts(71.0)),
            state: GpuState::Idle,
            ..Gpu::default()
        }];
    }
    change
}

/// The slow sender's first port.
fn counters(second: u64) -> Change {
    let port = PortSample {
        name: "fab0".into(),
        link: link(),
        traffic: Some(Traffic {
            sent: Bytes(100_000 * second),
            received: Bytes(50_000 * second),
        }),
        counters: vec![
            (Counter::RxCrcErrors, 7),
            (Counter::RxMissedErrors, 1200 * second),
        ],
        ..PortSample::default()
    };
    let sample = PortsSample {
        uptime: Duration::from_secs(second),
        ports: vec![port],
    };
    Change::Ports {
        host: SLOW_SENDER,
        sample,
    }
}

/// Sixteen hosts and every mark, when seen at 70 s.
pub fn every_state() -> Cluster {
    let mut cluster = healthy(16, 1, 14);
    let rail = RailId(0);
    let pairs: Vec<_> = cluster[rail].matrix.iter().map(|(pair, _)| pair).collect();
    for pair in pairs.into_iter().filter(|pair| pair.from != HostId(1)) {
        let missed = |metric, gap| Change::Missed {
            rail,
            pair,
            metric,
            gap,
            traffic: Bytes(0),
            source_port: None,
        };
        let mut changes = vec![train(rail, pair, ROUND_TRIP, 0), burst(rail, pair, RATE)];
        match (pair.from.0, &mut changes[1]) {
            (3, last) => *last = missed(Metric::Bandwidth, Gap::Busy),
            (5, Change::Burst { burst, .. }) => (burst.rate, burst.cpu_bound) = (RATE * 0.5, true),
            (7, last) => {
                *last = missed(
                    Metric::Bandwidth,
                    Gap::Probe(Failure::Blocked(Protocol::Tcp)),
                )
            }
            (9, last) => {
                *last = missed(
                    Metric::Bandwidth,
                    Gap::Probe(Failure::Error("out of sockets".into())),
                )
            }
            (11, _) => {
                changes = [Metric::Latency, Metric::Bandwidth]
                    .map(|metric| missed(metric, Gap::NoCable))
                    .into()
            }
            _ => {}
        }
        changes
            .iter()
            .for_each(|change| cluster.apply(change, at(70)));
    }
    let (host, busy) = (HostId(3), Some(Busy::Gpu));
    cluster.apply(&Change::Busy { host, busy }, at(70));
    for host in [HostId(13), HostId(14)] {
        let reason = "the connection timed out".into();
        cluster.apply(&Change::Down { host, reason }, at(70));
    }
    cluster
}
