//! The simulated fabric, as an agent's probes see it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use itertools::Itertools;

use super::addresses::FIRST_RAIL;
use super::agents::SimAgents;
use super::*;
use crate::model::{Direction, HostEvent, HostId};
use crate::units::BitsPerSec;
use crate::wire::probe::{
    Burst, Endpoint, Failure, FlowRate, Measurement, Method, Outcome, Path, Probe, ProbeId,
    Protocol, Route, Streams, TraceParams, TrainParams,
};
use crate::wire::{Command, Message};

const CABLE: SimCable = SimCable {
    lower: Switch::Leaf(1),
    upper: Switch::Spine(2),
    parallel: 0,
};
const TRAIN: Method = Method::Train(TrainParams {
    pings: 100,
    mtu: None,
    long_pings: 0,
    segments: 0,
    pace: BitsPerSec::from_mbps(100),
});
const ONE: Method = Method::Burst(Streams::One);
/// Enough flows to cross every cable.
const PORTS: std::ops::Range<u16> = 50_000..50_040;

/// Six leaves of four hosts.
fn site(fabric: Fabric) -> Site {
    Site {
        hosts: 24,
        rack_size: 4,
        fabric: Some(fabric),
        glitches: 0.0,
        ..Site::default()
    }
}

fn three_tiers() -> Fabric {
    Fabric {
        spines: 2,
        leaves_per_pod: Some(2),
        ..Fabric::default()
    }
}

fn trace(protocol: Protocol) -> Method {
    Method::Trace(TraceParams {
        protocol,
        skips_first_hop: false,
    })
}

struct Prober {
    agents: SimAgents,
    now: Moment,
}

impl Prober {
    fn new(site: Site, faults: Vec<Fault>) -> Self {
        let agents = SimAgents::new(site, faults, 1);
        let now = Moment::START;
        let mut prober = Self { agents, now };
        prober.wait();
        prober
    }

    fn with_bad_cable(does: Effect, direction: Direction) -> Self {
        let fault = Fault::new(Place::Cable(CABLE), does, direction);
        Self::new(site(Fabric::default()), vec![fault])
    }

    /// Until the agents have logged in, and the switches answer again.
    fn wait(&mut self) {
        let end = self.now + Duration::from_secs(6);
        while self.now < end {
            self.step();
        }
    }

    fn step(&mut self) -> Option<Outcome> {
        self.now = self.agents.next_due().unwrap();
        self.agents.step();
        let events = std::iter::from_fn(|| self.agents.next_event());
        let outcomes = events.filter_map(|(_, event)| match event {
            HostEvent::Message(Message::Outcome(_, outcome)) => Some(outcome),
            _ => None,
        });
        outcomes.last()
    }

    fn start(&mut self, hosts: [u32; 2], source_port: Option<u16>, method: Method) {
        let address = |host| self.agents.site.host_address(FIRST_RAIL, HostId(host));
        let source = Endpoint {
            port: Site::port_name(0),
            address: address(hosts[0]).addr(),
            pinned: false,
        };
        let target = SocketAddr::new(address(hosts[1]).addr(), 40_000);
        let probe = Probe {
            route: Route { source, target },
            source_port,
            timeout: Duration::from_millis(100),
            limit: None,
            method,
        };
        let command = Command::Probe(ProbeId(0), Box::new(probe));
        (self.agents).handle_command(HostId(hosts[0]), command, self.now);
    }

    fn finish(&mut self) -> Outcome {
        std::iter::repeat_with(|| self.step())
            .flatten()
            .next()
            .unwrap()
    }

    /// From the first host to the last.
    fn probe(&mut self, source_port: Option<u16>, method: Method) -> Outcome {
        self.start([0, 23], source_port, method);
        self.finish()
    }

    fn path(&mut self, source_port: u16, protocol: Protocol) -> Path {
        self.wait();
        path(self.probe(Some(source_port), trace(protocol)))
    }

    fn crosses_the_cable(&mut self, source_port: u16, protocol: Protocol) -> bool {
        let upper_end = self.agents.site.cable_address(CABLE, CABLE.upper, 0);
        self.path(source_port, protocol).hops.contains(&upper_end)
    }
}

fn path(outcome: Outcome) -> Path {
    match outcome.result {
        Ok(Measurement::Path(path)) => path,
        other => panic!("{other:?}"),
    }
}

fn burst(outcome: Outcome) -> Burst {
    match outcome.result {
        Ok(Measurement::Burst(burst)) => burst,
        other => panic!("{other:?}"),
    }
}

/// In tenths of a port's goodput.
fn tenths(rate: BitsPerSec) -> u64 {
    (rate.0 as f64 / 2.35e9).round() as u64
}

#[test]
fn no_address_is_given_twice() {
    let site = Site {
        rails: 2,
        ..site(Fabric {
            parallel_cables: 2,
            ..three_tiers()
        })
    };
    let topology = site.topology().unwrap();
    assert_eq!(topology.switches().count(), 6 + 6 + 4);
    assert_eq!(topology.cables().count(), 2 * (12 + 12));
    let mut addresses = Vec::new();
    for rail in 0..2 {
        let switches = topology.switches();
        addresses.extend(switches.flat_map(|switch| site.switch_addresses(switch, rail)));
        for host in HostId::all(site.hosts) {
            let address = site.host_address(FIRST_RAIL + rail, host).addr();
            assert_eq!(site.host_at(address), Some(host));
            addresses.push(address);
        }
    }
    assert_eq!(addresses.len(), 2 * (16 + 6 + 2 * 48 + 24));
    assert!(addresses.iter().all_unique());
}

#[test]
fn flows_between_pods_cross_five_switches_and_use_every_core() {
    let mut prober = Prober::new(site(three_tiers()), Vec::new());
    let paths = PORTS
        .map(|port| prober.path(port, Protocol::Udp))
        .collect_vec();
    assert!(
        paths
            .iter()
            .all(|path| path.arrived && path.hops.len() == 5)
    );
    let cores = BTreeSet::from_iter(paths.iter().map(|path| path.hops[2].unwrap()));
    assert_eq!(cores.len(), 4);
    assert_eq!(prober.path(PORTS.start, Protocol::Udp), paths[0]);
    assert_ne!(
        PORTS
            .map(|port| prober.path(port, Protocol::Tcp))
            .collect_vec(),
        paths
    );
}

#[test]
fn only_the_flows_that_a_trace_shows_on_a_slow_cable_are_slow() {
    let mut prober = Prober::with_bad_cable(Effect::SlowsTo(0.2), Direction::Out);
    let seen = BTreeSet::from_iter(PORTS.map(|_| {
        let outcome = prober.probe(None, ONE);
        let crosses = prober.crosses_the_cable(outcome.source_port.unwrap(), Protocol::Tcp);
        (crosses, tenths(burst(outcome).flow.unwrap().rate()))
    }));
    assert_eq!(seen, [(false, 10), (true, 2)].into());
}

#[test]
fn many_streams_hide_a_slow_cable_but_one_of_them_lags() {
    let mut prober = Prober::with_bad_cable(Effect::SlowsTo(0.05), Direction::Out);
    let outcome = prober.probe(None, Method::Burst(Streams::Known(16)));
    assert!(prober.crosses_the_cable(outcome.source_port.unwrap(), Protocol::Tcp));
    let burst = burst(outcome);
    assert_eq!(tenths(burst.rate), 10);
    assert!(matches!(burst.flow, Some(FlowRate::Lagging(_))));
}

#[test]
fn bursts_on_one_cable_share_it() {
    let fabric = Fabric {
        spines: 1,
        ..Fabric::default()
    };
    let mut prober = Prober::new(site(fabric), Vec::new());
    prober.start([0, 4], None, ONE);
    prober.start([1, 8], None, ONE);
    let together = [(); 2].map(|()| tenths(burst(prober.finish()).rate));
    assert_eq!(together, [5, 5]);
    assert_eq!(tenths(burst(prober.probe(None, ONE)).rate), 10);
}

#[test]
fn a_search_fills_a_bond_and_thin_cables() {
    let thin = site(Fabric {
        cable_mbps: Some(10_000),
        ..Fabric::default()
    });
    let bonded = Site {
        hosts: 24,
        bond_members: Some(2),
        glitches: 0.0,
        ..Site::default()
    };
    for (site, one, all) in [(thin, 4, 10), (bonded, 10, 20)] {
        let mut prober = Prober::new(site, Vec::new());
        let burst = burst(prober.probe(None, Method::Burst(Streams::Spread)));
        assert_eq!(burst.flow_limit.map(tenths), Some(one));
        assert!(tenths(burst.rate).abs_diff(all) <= 1, "{burst:?}");
    }
}

#[test]
fn one_stream_on_a_flat_site_tells_what_limited_it() {
    let flow = |cpu_mbps, flow_mbps| {
        let site = Site {
            hosts: 24,
            cpu_mbps,
            flow_mbps,
            ..Site::default()
        };
        let outcome = Prober::new(site, Vec::new()).probe(Some(50_000), ONE);
        assert_eq!(outcome.source_port, Some(50_000));
        burst(outcome).flow.unwrap()
    };
    assert!(matches!(flow(Some(5000), None), FlowRate::AtLeast(_)));
    let limit = FlowRate::Alone(BitsPerSec::from_mbps(5000));
    assert_eq!(flow(None, Some(5000)), limit);
}

#[test]
fn a_black_hole_also_blocks_flows_whose_answers_cross_it() {
    let mut healthy = Prober::new(site(Fabric::default()), Vec::new());
    let mut prober = Prober::with_bad_cable(Effect::Outage, Direction::Both);
    let seen = BTreeSet::from_iter(PORTS.map(|port| {
        let result = prober.probe(Some(port), TRAIN).result;
        let is_blocked = result == Err(Failure::Blocked(Protocol::Udp));
        let (crosses, path) = (
            healthy.crosses_the_cable(port, Protocol::Udp),
            prober.path(port, Protocol::Udp),
        );
        assert_eq!(path.arrived, !is_blocked);
        assert_eq!(path.hops.len() == 1, crosses, "{path:?}");
        (crosses, is_blocked)
    }));
    assert_eq!(seen, [(false, false), (false, true), (true, true)].into());
}

#[test]
fn a_switch_answers_six_times_at_once_and_then_once_a_second() {
    let mut prober = Prober::new(site(Fabric::default()), Vec::new());
    let start = prober.now;
    let mut answers = || path(prober.probe(Some(50_000), trace(Protocol::Udp))).hops[0].is_some();
    let answered = [(); 11].map(|()| u8::from(answers()));
    assert_eq!(answered, [1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1]);
    assert_eq!(prober.now.since(start).as_millis() / 100, 12);
}

#[test]
fn silent_switches_and_layer_2_give_no_addresses() {
    let silent = |fabric| Fabric {
        answers: Answers::Silent,
        ..fabric
    };
    let layer_2 = Fabric {
        layer_2: true,
        ..Fabric::default()
    };
    for (fabric, hops, arrived) in [
        (silent(Fabric::default()), 3, true),
        (silent(three_tiers()), 0, false),
        (layer_2, 0, true),
    ] {
        let path = Prober::new(site(fabric), Vec::new()).path(50_000, Protocol::Udp);
        assert_eq!((path.hops, path.arrived), (vec![None; hops], arrived));
    }
}
