//! An agent's flows on leaves and spines: traces show their paths, and probes keep to them.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use fabtop::units::{BitsPerSec, Nanos, median};
use fabtop::wire::probe::{
    Burst, Failure, FlowRate, Measurement, Method, Outcome, Path, Protocol, Streams, TraceParams,
    Train, TrainParams,
};

use crate::support::{Agent, Builder, Cable, GOODPUT, Lab};

const LINE: u32 = 100;
const PROTOCOLS: [Protocol; 2] = [Protocol::Udp, Protocol::Tcp];
const TRAIN: Method = Method::Train(TrainParams {
    pings: 50,
    mtu: Some(1500),
    long_pings: 50,
    segments: 0,
    pace: BitsPerSec::from_mbps(20),
});
const BURST: Method = Method::Burst(Streams::One);

/// `n1` under `leaf1`, and `n2` under `leaf2`.
fn two_leaves(spines: usize) -> Builder {
    Lab::of(2).leaf_spine(2, spines).mbit(LINE)
}

fn both_families(plan: Builder) -> impl Iterator<Item = Lab> {
    let plans = [plan.clone(), plan.ipv6_only()];
    plans.into_iter().filter_map(Builder::start)
}

/// These tests trace far more often than switches answer.
fn lift_icmp_limits(lab: &Lab) {
    // Unlike `icmp_ratelimit`, this also lifts the limit of 1,000 answers a second to all hosts together.
    let script = "sysctl --write net.ipv4.icmp_ratemask=0 net.ipv6.icmp.ratemask=1";
    for switch in lab.switches() {
        lab.sh(switch.name, script);
    }
}

/// The agents of `n1` and `n2`.
struct Pair(Agent, Agent);

impl Pair {
    fn start(lab: &Lab) -> Self {
        Self(lab.agent("n1"), lab.agent("n2"))
    }

    fn probe(&mut self, port: Option<u16>, method: Method) -> Outcome {
        let outcome = self.0.probe(&self.1, port, method);
        assert!(outcome.source_port.is_some(), "{outcome:?}");
        assert!(port.is_none() || port == outcome.source_port, "{outcome:?}");
        outcome
    }

    fn trace(&mut self, port: Option<u16>, protocol: Protocol) -> (Path, u16) {
        let method = Method::Trace(TraceParams {
            protocol,
            skips_first_hop: false,
        });
        let outcome = self.probe(port, method);
        assert!(outcome.traffic.0 > 0, "{outcome:?}");
        match outcome.result {
            Ok(Measurement::Path(path)) => (path, outcome.source_port.unwrap()),
            other => panic!("{other:?}"),
        }
    }

    /// The source port of a new flow that goes up this cable.
    fn flow_over(&mut self, cable: &Cable<'_>, protocol: Protocol) -> u16 {
        let mut flows = (0..200).map(|_| self.trace(None, protocol));
        let found = flows.find(|(path, _)| path.hops.get(1) == Some(&Some(cable.addresses()[1])));
        found.expect("no flow takes the cable").1
    }

    fn train(&mut self, port: u16) -> Train {
        match self.probe(Some(port), TRAIN).result {
            Ok(Measurement::Train(train)) => train,
            other => panic!("{other:?}"),
        }
    }

    fn burst(&mut self, port: u16) -> Burst {
        match self.probe(Some(port), BURST).result {
            Ok(Measurement::Burst(burst)) => burst,
            other => panic!("{other:?}"),
        }
    }
}

fn arrived(hops: [IpAddr; 3]) -> Path {
    Path {
        hops: hops.map(Some).into(),
        arrived: true,
    }
}

#[test]
fn traces_find_every_path_and_a_repeated_flow_takes_the_same() {
    for lab in both_families(two_leaves(2).parallel_cables(2)) {
        lift_icmp_limits(&lab);
        let mut pair = Pair::start(&lab);
        let gateway = lab.switch("leaf1").gateway().unwrap();
        let mut possible = Vec::new();
        for up in lab.switch("leaf1").cables() {
            let mut downs = lab.switch("leaf2").cables();
            downs.retain(|down| down.switches()[1] == up.switches()[1]);
            let path =
                |down: &Cable<'_>| arrived([gateway, up.addresses()[1], down.addresses()[0]]);
            possible.extend(downs.iter().map(path));
        }
        for protocol in PROTOCOLS {
            let (mut ports, mut uplinks) = (HashSet::new(), HashSet::new());
            for _ in 0..100 {
                let (path, port) = pair.trace(None, protocol);
                assert!(possible.contains(&path), "{protocol}: {path:?}");
                assert_eq!(pair.trace(Some(port), protocol).0, path, "{protocol}");
                ports.insert(port);
                uplinks.insert(path.hops[1]);
            }
            assert_eq!((ports.len(), uplinks.len()), (100, 4), "{protocol}");
        }
    }
}

#[test]
fn probes_cross_the_cable_that_their_trace_showed_and_replies_keep_to_one_too() {
    for lab in both_families(two_leaves(3)) {
        lift_icmp_limits(&lab);
        let mut pair = Pair::start(&lab);
        lab.cable("leaf1", "spine2").upwards().shape(LINE / 5);
        let [ups, returns] = ["leaf1", "leaf2"].map(|leaf| lab.switch(leaf).cables());
        let bytes = |cables: &[Cable<'_>]| -> Vec<u64> {
            cables.iter().map(|cable| cable.upwards().bytes()).collect()
        };
        // Neighbour discovery sends a little on any cable.
        let used_since = |cables: &[Cable<'_>], before: Vec<u64>| -> Vec<usize> {
            let now = bytes(cables);
            Vec::from_iter((0..cables.len()).filter(|&index| now[index] - before[index] > 2000))
        };
        for (index, cable) in ups.iter().enumerate() {
            for protocol in PROTOCOLS {
                let port = pair.flow_over(cable, protocol);
                let before = [bytes(&ups), bytes(&returns)];
                for _ in 0..4 {
                    if protocol == Protocol::Udp {
                        pair.train(port);
                        continue;
                    }
                    let Some(FlowRate::Alone(rate)) = pair.burst(port).flow else {
                        panic!("one stream did not fill the path");
                    };
                    let line = if index == 1 { LINE / 5 } else { LINE };
                    let share = rate.0 as f64 / (f64::from(line) * 1e6 * GOODPUT);
                    assert!((0.7..1.3).contains(&share), "{rate:?} of {line} Mb/s");
                }
                let [up, back] = before;
                assert_eq!(used_since(&ups, up), [index], "{protocol}");
                assert_eq!(used_since(&returns, back).len(), 1, "{protocol}");
            }
        }
    }
}

#[test]
fn a_switch_may_be_silent_or_answer_from_its_loopback_address() {
    for lab in both_families(two_leaves(1)) {
        lift_icmp_limits(&lab);
        let mut pair = Pair::start(&lab);
        let switches = ["leaf1", "spine1", "leaf2"].map(|name| lab.switch(name));
        switches.iter().for_each(|one| one.answer_from_loopback());
        let mut expected = arrived(switches.map(|switch| switch.loopback()));
        for silenced in [None, Some(1), Some(2), Some(0)] {
            if let Some(hop) = silenced {
                switches[hop].silence();
                expected.hops[hop] = None;
            }
            for protocol in PROTOCOLS {
                assert_eq!(pair.trace(None, protocol).0, expected, "{protocol}");
            }
        }
    }
}

#[test]
fn a_late_answer_is_never_taken_for_another_hops() {
    let Some(lab) = two_leaves(1).start() else {
        return;
    };
    lift_icmp_limits(&lab);
    let mut pair = Pair::start(&lab);
    let [up, down] = ["leaf1", "leaf2"].map(|leaf| lab.cable(leaf, "spine1"));
    let gateway = lab.switch("leaf1").gateway().unwrap();
    let (truth, _) = pair.trace(None, Protocol::Udp);
    assert_eq!(
        truth,
        arrived([gateway, up.addresses()[1], down.addresses()[0]])
    );

    up.downwards().delay(150);
    for protocol in PROTOCOLS {
        let (path, port) = pair.trace(None, protocol);
        let mut hops = path.hops.iter().enumerate();
        assert!(
            hops.all(|(index, hop)| hop.is_none() || truth.hops.get(index) == Some(hop)),
            "{protocol}: {path:?}"
        );
        assert!(protocol == Protocol::Tcp || path == truth, "{path:?}");
        let round_trip = median(pair.train(port).round_trips);
        assert!(round_trip >= Some(Nanos::from(Duration::from_millis(150))));
    }
}

#[test]
fn a_flow_that_fails_reports_its_port_and_its_trace_ends_before_the_black_hole() {
    for lab in both_families(two_leaves(2)) {
        lift_icmp_limits(&lab);
        let mut pair = Pair::start(&lab);
        let cable = lab.cable("leaf1", "spine1").upwards();
        let [udp, tcp] = PROTOCOLS.map(|protocol| pair.flow_over(&cable, protocol));
        let spared = pair.flow_over(&lab.cable("leaf1", "spine2"), Protocol::Udp);

        cable.drop_longer_than(1400);
        assert_eq!(pair.train(udp).largest_packet, Some(1400));
        let stalled = pair.probe(Some(tcp), BURST);
        println!(
            "a burst that loses its long frames ends in {:?}",
            stalled.load
        );
        assert!(
            matches!(&stalled.result, Err(Failure::Error(why)) if why.contains("no data")),
            "{stalled:?}"
        );

        cable.black_hole();
        let hops = vec![lab.switch("leaf1").gateway()];
        for (port, protocol, method) in [(udp, Protocol::Udp, TRAIN), (tcp, Protocol::Tcp, BURST)] {
            let result = pair.probe(Some(port), method).result;
            assert_eq!(result, Err(Failure::Blocked(protocol)));
            let (path, _) = pair.trace(Some(port), protocol);
            assert_eq!((&path.hops, path.arrived), (&hops, false), "{protocol}");
        }
        assert_eq!(pair.train(spared).largest_packet, None);
    }
}

#[test]
fn a_stream_that_lags_is_reported_with_its_own_port() {
    let Some(lab) = two_leaves(4).start() else {
        return;
    };
    lift_icmp_limits(&lab);
    let mut pair = Pair::start(&lab);
    let cable = lab.cable("leaf1", "spine3").upwards();
    cable.drop_longer_than(1400);
    // Nothing lags where no stream takes the cable, or most do.
    let mut outcomes = (0..30).map(|_| pair.probe(None, Method::Burst(Streams::Known(8))));
    let stalled = Some(FlowRate::Lagging(BitsPerSec(0)));
    let lagging = outcomes.find(
        |outcome| matches!(&outcome.result, Ok(Measurement::Burst(burst)) if burst.flow == stalled),
    );
    let (path, _) = pair.trace(lagging.unwrap().source_port, Protocol::Tcp);
    assert_eq!(path.hops[1], Some(cable.addresses()[1]));
}
