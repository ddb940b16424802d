//! Hosts as real sites build them, told as what their ports report: which networks are the fabric,
//! and what is wrong with it.

use std::time::{Duration, SystemTime};

use fabtop::model::settings::{Network, Probes, Settings};
use fabtop::model::{
    Baseline, BaselinePair, Busy, Cluster, HostEvent, HostId, HostSpec, Pair, Transport,
};
use fabtop::survey::{Event, Mode, Survey};
use fabtop::units::{BitsPerSec, Bytes, Watts};
use fabtop::wire::Message;
use fabtop::wire::facts::{HostFacts, Link, MachineId, PortFacts, PortKind, RdmaPort, Verbs};
use fabtop::wire::ports::{PortSample, PortsSample, Traffic};
use fabtop::wire::power::{Draw, Gpu, GpuState, PowerSample};

use crate::{lines, second};

const NONE: [&str; 0] = [];

fn link(gbps: u64) -> Link {
    Link {
        up: gbps > 0,
        speed: (gbps > 0).then(|| BitsPerSec::from_mbps(gbps * 1000)),
        ..Link::default()
    }
}

/// A NIC of its own, with no link at 0 Gb/s.
fn ethernet(name: &str, bus: u32, gbps: u64, address: &str) -> PortFacts {
    PortFacts {
        name: name.to_owned(),
        mac: Some("02:00:00:00:00:01".to_owned()),
        pci: Some(format!("0000:{bus:02x}:00.0")),
        addresses: Vec::from_iter(address.parse().ok()),
        link: link(gbps),
        had_link: gbps > 0,
        ..PortFacts::default()
    }
}

fn roce(number: u32, gbps: u64, address: &str) -> PortFacts {
    PortFacts {
        nic_model: Some("15b3:1021".to_owned()),
        rdma: Some(RdmaPort {
            guid: None,
            device: format!("mlx5_{number}"),
            port: 1,
            roce: true,
            verbs: Verbs::Rc,
        }),
        ..ethernet(&format!("fab{number}"), 0x20 + number, gbps, address)
    }
}

fn infiniband(number: u32, gbps: u64) -> PortFacts {
    let mut port = roce(number, gbps, "");
    port.name = format!("ib{number}");
    port.kind = PortKind::Infiniband;
    port.rdma.as_mut().unwrap().roce = false;
    port
}

fn virtual_port(name: &str, gbps: u64, address: &str) -> PortFacts {
    PortFacts {
        pci: None,
        ..ethernet(name, 0, gbps, address)
    }
}

/// A bond of two NICs, which reports their sum.
fn bond(gbps_each: u64, address: &str) -> Vec<PortFacts> {
    let member = |number: u32| PortFacts {
        master: Some("bond0".to_owned()),
        ..ethernet(&format!("eth{number}"), 0x10 + number, gbps_each, "")
    };
    let bond = PortFacts {
        kind: PortKind::Bond,
        ..virtual_port("bond0", 2 * gbps_each, address)
    };
    vec![bond, member(1), member(2)]
}

/// Host `n` with these ports, and a management port of 1 Gb/s unless one of them has its address.
fn host(n: u32, ports: impl IntoIterator<Item = PortFacts>) -> HostFacts {
    let management = ethernet("eno1", 1, 1, &format!("10.1.0.{n}/24"));
    let login_address = Some(management.addresses[0].addr());
    let mut ports = Vec::from_iter(ports);
    if !ports
        .iter()
        .any(|port| port.addresses == management.addresses)
    {
        ports.push(management);
    }
    HostFacts {
        machine: Some(MachineId(n.to_string())),
        cpu_model: Some("EPYC".to_owned()),
        memory: Some(Bytes(1 << 40)),
        login_address,
        ports,
        perftest: Some("6.24".to_owned()),
        ..HostFacts::default()
    }
}

/// Eight InfiniBand ports at the speeds that `gbps` gives by their numbers.
fn gpu_host(n: u32, gbps: impl Fn(u32) -> u64) -> HostFacts {
    host(n, (0..8).map(|number| infiniband(number, gbps(number))))
}

struct Run {
    hosts: u32,
    seconds: u32,
    settings: Settings,
    sample: fn(&mut PortSample, u32),
    /// Is given the host's number.
    power: fn(&mut PowerSample, u32),
}

fn run(hosts: u32) -> Run {
    Run {
        hosts,
        seconds: 3,
        settings: Settings {
            probes: Probes::Passive,
            ..Settings::default()
        },
        sample: |_, _| {},
        power: |_, _| {},
    }
}

impl Run {
    fn for_seconds(self, seconds: u32) -> Self {
        Self { seconds, ..self }
    }

    fn naming(mut self, network: &str) -> Self {
        let port = Network::Port(network.to_owned());
        self.settings.networks = vec![network.parse().map_or(port, Network::Prefix)];
        self
    }

    fn of(self, facts: impl Fn(u32) -> HostFacts) -> Cluster {
        self.changing(|n, _| facts(n))
    }

    /// `facts` is given a host's number and the second. Each host reports at its own time in it.
    fn changing(self, facts: impl Fn(u32, u32) -> HostFacts) -> Cluster {
        let specs = (1..=self.hosts).map(|n| HostSpec::named(format!("n{n}")));
        let cluster = Cluster::new(specs.collect(), self.settings, SystemTime::UNIX_EPOCH);
        let mut survey = Survey::new(cluster, Mode::Watch(None));
        for (whole, n) in itertools::iproduct!(0..self.seconds, 1..=self.hosts) {
            let now = second(f64::from(whole) + f64::from(n - 1) / f64::from(self.hosts));
            let own = facts(n, whole);
            let sample = |port: &PortFacts| {
                let mut sample = PortSample {
                    name: port.name.clone(),
                    link: port.link,
                    ..PortSample::default()
                };
                (self.sample)(&mut sample, whole);
                sample
            };
            let ports = PortsSample {
                uptime: Duration::from_secs(whole.into()),
                ports: own.ports.iter().map(sample).collect(),
            };
            let mut power = PowerSample {
                draw: Draw::Unknown("no sensor".to_owned()),
                ..PowerSample::default()
            };
            (self.power)(&mut power, n);
            let mut messages = vec![Message::Ports(ports), Message::Power(Box::new(power))];
            if whole == 0 || own != facts(n, whole - 1) {
                messages.insert(whole.min(1) as usize, Message::Facts(Box::new(own)));
            }
            for message in messages {
                let event = Event::Host(HostId(n - 1), HostEvent::Message(message));
                survey.handle(event, now).unwrap();
            }
            survey.handle(Event::Tick, now).unwrap();
        }
        survey.stop(second(self.seconds.into()));
        survey.into_cluster()
    }
}

fn rails(cluster: &Cluster) -> Vec<&str> {
    let layouts = cluster.rails().iter().map(|rail| &rail.layout);
    layouts.map(|layout| layout.port_name.as_str()).collect()
}

fn findings(cluster: &Cluster) -> Vec<String> {
    lines(cluster, cluster.verdict().findings.iter())
}

#[track_caller]
fn assert_says(cluster: &Cluster, words: &str) {
    let verdict = format!("{:#?}", cluster.verdict());
    assert!(verdict.contains(words), "no {words:?} in {verdict}");
}

fn fabric(n: u32, gbps: u64) -> HostFacts {
    host(n, [ethernet("fab0", 0x20, gbps, &format!("10.2.0.{n}/24"))])
}

#[test]
fn a_fabric_that_is_down_is_one_finding_and_nothing_takes_its_place() {
    for run in [run(4), run(4).naming("fab0"), run(4).naming("10.2.0.0/16")] {
        let cluster = run.of(|n| fabric(n, 0));
        assert_eq!(rails(&cluster), ["fab0"]);
        assert_eq!(findings(&cluster), ["link_down n[1-4]"]);
    }
    let most = run(8).of(|n| fabric(n, if n > 5 { 100 } else { 0 }));
    assert_eq!(findings(&most), ["link_down n[1-5]"]);
}

#[test]
fn a_fabric_that_fails_in_mid_run_keeps_its_rail() {
    let fails = |how: fn(&mut HostFacts)| {
        let cluster = run(4).for_seconds(20).changing(|n, second| {
            let mut facts = fabric(n, 100);
            if second >= 5 {
                how(&mut facts);
            }
            facts
        });
        assert_eq!(rails(&cluster), ["fab0"]);
        assert_eq!(cluster.rails()[0].layout.network, "10.2.0.0/24");
        findings(&cluster)
    };
    assert_eq!(
        fails(|facts| facts.ports[0].link = link(0)),
        ["link_down n[1-4]"]
    );
    let loses_its_address_too =
        |facts: &mut HostFacts| facts.ports[0] = ethernet("fab0", 0x20, 0, "");
    assert_eq!(fails(loses_its_address_too), ["link_down n[1-4]"]);
    assert_eq!(
        fails(|facts| facts.ports[0].addresses.clear()),
        ["link_missing n[1-4]"]
    );
    assert_eq!(
        fails(|facts| drop(facts.ports.remove(0))),
        ["link_missing n[1-4]"]
    );
}

#[test]
fn a_named_network_whose_addresses_vanish_is_a_finding_and_no_usage_error() {
    let run = run(3).naming("10.2.0.0/24").for_seconds(10);
    let cluster = run.changing(|n, second| match second {
        ..5 => fabric(n, 100),
        _ => host(n, [ethernet("fab0", 0x20, 100, "")]),
    });
    assert_eq!(findings(&cluster), ["link_missing n[1-3]"]);
}

#[test]
fn losing_one_rail_leaves_the_others_and_their_findings_in_place() {
    let cluster = run(4).for_seconds(20).changing(|n, second| {
        let ports = (u32::from(second >= 8)..3).map(|rail| {
            let gbps = if (n, rail) == (2, 2) { 0 } else { 100 };
            roce(rail, gbps, &format!("10.2.{rail}.{n}/24"))
        });
        host(n, ports)
    });
    assert_eq!(rails(&cluster), ["fab0", "fab1", "fab2"]);
    assert_eq!(findings(&cluster), ["link_down n2", "link_missing n[1-4]"]);
    let rail = cluster.verdict().findings[0].finding.rail.unwrap();
    assert_eq!(cluster[rail].layout.network, "10.2.2.0/24");
}

#[test]
fn a_rail_that_turns_up_in_mid_run_is_added_after_the_known_ones() {
    let cluster = run(3).for_seconds(10).changing(|n, second| {
        host(
            n,
            (u32::from(second < 5)..2).map(|rail| infiniband(rail, 400)),
        )
    });
    assert_eq!(rails(&cluster), ["ib1", "ib0"]);
    assert_eq!(findings(&cluster), NONE);
}

#[test]
fn a_dark_rail_with_no_addresses_is_a_finding_only_where_it_is_no_spare() {
    let dead_leaf = run(4).of(|n| gpu_host(n, |rail| if rail == 2 { 0 } else { 400 }));
    assert_eq!(findings(&dead_leaf), ["link_down n[1-4]"]);
    assert_says(&dead_leaf, "ib2 is down on n[1-4]");

    let two_dark = |had_link| {
        run(4).of(move |n| {
            let mut facts = gpu_host(n, |rail| if rail < 2 { 0 } else { 400 });
            facts.ports[0].had_link = had_link;
            facts
        })
    };
    assert_eq!(findings(&two_dark(false)), NONE);
    assert_says(&two_dark(false), "ib0, ib1 of n[1-4]: no link");
    assert_eq!(findings(&two_dark(true)), ["link_down n[1-4]"]);

    let second_port = run(4).of(|n| {
        let mut facts = gpu_host(n, |rail| if rail == 7 { 0 } else { 400 });
        facts.ports[7].pci = Some("0000:26:00.1".to_owned());
        facts
    });
    assert_eq!(findings(&second_port), NONE);

    let all_dark = run(4).of(|n| gpu_host(n, |_| 0));
    assert!(!rails(&all_dark).contains(&"eno1") && !findings(&all_dark).is_empty());
    let unused_nic = run(4).of(|n| host(n, [infiniband(0, 0)]));
    assert_eq!(
        (rails(&unused_nic), findings(&unused_nic)),
        (vec!["eno1"], vec![])
    );
}

#[test]
fn a_dark_port_is_a_rail_by_its_name_but_not_by_a_glob_that_has_live_ones() {
    let facts = |n| gpu_host(n, |rail| if rail < 2 { 0 } else { 400 });
    assert_eq!(
        findings(&run(3).naming("mlx5_1").of(facts)),
        ["link_down n[1-3]"]
    );
    assert_eq!(findings(&run(3).naming("mlx5_*").of(facts)), NONE);
}

#[test]
fn a_baseline_shows_a_port_that_is_dark_or_gone_on_all_hosts() {
    let with_baseline = || {
        let pair = |from| BaselinePair {
            pair: Pair::new(HostId(from), HostId((from + 1) % 3)),
            network: "ib0".to_owned(),
            from_port: Some("ib0".to_owned()),
            transport: Transport::Rdma,
            rate: None,
            p50: None,
        };
        let mut run = run(3);
        run.settings.baseline = Some(Baseline::from(Vec::from_iter((0..3).map(pair))));
        run
    };
    let dark = with_baseline().of(|n| host(n, [infiniband(0, 0)]));
    assert_eq!(findings(&dark), ["link_down n[1-3]"]);
    let gone = with_baseline().of(|n| host(n, []));
    assert_eq!(findings(&gone), ["link_missing n[1-3]"]);
}

#[test]
fn ports_that_wait_for_a_subnet_manager_are_one_finding() {
    let cluster = run(4).of(|n| {
        let mut facts = gpu_host(n, |_| 0);
        (facts.ports[..8].iter_mut()).for_each(|port| port.link.unmanaged = true);
        facts
    });
    assert_eq!(findings(&cluster), ["link_down n[1-4]"]);
    assert_says(&cluster, "no subnet manager");
    assert!(!rails(&cluster).contains(&"eno1"));
}

#[test]
fn a_switch_that_reboots_is_one_finding_and_a_cable_that_stays_out_another() {
    for (hosts, behind, outage) in [(8, 8, 6), (24, 6, 20), (8, 8, 1)] {
        let cluster = run(hosts).for_seconds(45).changing(|n, second| {
            let is_dark = n <= behind && (10..10 + outage + n % 2).contains(&second);
            fabric(n, if is_dark { 0 } else { 100 })
        });
        assert_eq!(findings(&cluster), [format!("flap n[1-{behind}]")]);
    }
    let apart = run(8)
        .for_seconds(30)
        .changing(|n, second| fabric(n, if n < 4 && second == 5 * n { 0 } else { 100 }));
    assert_eq!(findings(&apart), ["flap n1", "flap n2", "flap n3"]);
    let one_stays_out = run(8).for_seconds(100).changing(|n, second| {
        let is_dark = second >= 10 && (second < 16 || n == 3);
        fabric(n, if is_dark { 0 } else { 100 })
    });
    assert_eq!(findings(&one_stays_out), ["flap n[1-8]", "link_down n3"]);
}

#[test]
fn a_bond_member_that_is_down_on_all_hosts_is_one_finding() {
    let cluster = run(4).of(|n| {
        let mut ports = bond(100, &format!("10.2.0.{n}/24"));
        (ports[2].link, ports[2].had_link) = (link(0), false);
        host(n, ports)
    });
    assert_eq!(findings(&cluster), ["link_down n[1-4]"]);
    assert_says(&cluster, "eth2 is down");
}

#[test]
fn a_missing_nic_is_found_by_its_slot_although_later_names_move_up() {
    let cluster = run(4).of(|n| {
        let mut facts = gpu_host(n, |_| 400);
        if n == 2 {
            facts.ports.remove(2);
            for (number, port) in facts.ports[..7].iter_mut().enumerate() {
                port.name = format!("ib{number}");
            }
        }
        facts
    });
    assert_eq!(findings(&cluster), ["link_missing n2"]);
    assert_says(&cluster, "n2: missing ib2,");
    let absent = &cluster.verdict().findings[0].finding.ports[0];
    assert_eq!(
        (&*absent.name, &absent.pci),
        ("ib2", &infiniband(2, 400).pci)
    );
    assert!(cluster.rails()[7].layout.ports(HostId(1)).eq(["ib6"]));
}

#[test]
fn hosts_with_no_fabric_are_one_finding_even_if_they_are_most() {
    for (lacking, names) in [(1, "n1"), (5, "n[1-5]")] {
        let cluster = run(8).of(|n| {
            if n > lacking {
                gpu_host(n, |_| 400)
            } else {
                host(n, [])
            }
        });
        assert_eq!(findings(&cluster), [format!("link_missing {names}")]);
        let no_address = |n| host(n, [ethernet("fab0", 0x20, 100, "")]);
        let cluster = run(8).of(|n| {
            if n > lacking {
                fabric(n, 100)
            } else {
                no_address(n)
            }
        });
        assert_eq!(findings(&cluster), [format!("link_missing {names}")]);
    }
}

#[test]
fn the_head_and_hosts_with_other_hardware_need_no_fabric() {
    let differences: [fn(&mut HostFacts); 3] = [
        |facts| facts.cpu_model = Some("Xeon".to_owned()),
        |facts| facts.memory = Some(Bytes(1 << 38)),
        |facts| facts.machine = Some(MachineId("head".to_owned())),
    ];
    for differ in differences {
        let mut run = run(4);
        run.settings.head = Some(MachineId("head".to_owned()));
        let cluster = run.of(|n| {
            let mut login = host(n, []);
            differ(&mut login);
            if n == 1 { login } else { gpu_host(n, |_| 400) }
        });
        assert_eq!(findings(&cluster), NONE);
        assert_says(&cluster, "n1 on ib0, ib1, ib2 and 5 more: no usable port");
    }
    let two_gateways = run(12).of(|n| {
        let mut facts = fabric(n, 100);
        facts.ports.extend((n < 3).then(|| infiniband(5, 200)));
        facts
    });
    assert_eq!(findings(&two_gateways), NONE);
}

fn gpus(model: &str, count: usize) -> Vec<Gpu> {
    let gpu = Gpu {
        name: model.to_owned(),
        watts: Some(Watts(70.0)),
        state: GpuState::Idle,
        ..Gpu::default()
    };
    vec![gpu; count]
}

#[test]
fn a_host_with_other_gpus_needs_no_fabric_but_one_that_lost_a_gpu_or_is_slow_to_list_them_does() {
    let first_has_no_fabric = |power| {
        let cluster = Run { power, ..run(4) }.of(|n| match n {
            1 => host(n, []),
            _ => gpu_host(n, |_| 400),
        });
        findings(&cluster)
    };
    let no_gpus =
        first_has_no_fabric(|power, n| power.gpus = gpus("H100", if n == 1 { 0 } else { 8 }));
    let other_model =
        first_has_no_fabric(|power, n| power.gpus = gpus(if n == 1 { "L40" } else { "H100" }, 8));
    assert_eq!([no_gpus, other_model], [NONE; 2]);

    let lost_one =
        first_has_no_fabric(|power, n| power.gpus = gpus("H100", if n == 1 { 7 } else { 8 }));
    let slow_tool = first_has_no_fabric(|power, _| {
        (power.gpus, power.gpus_pending) = (vec![Gpu::default(); 8], true);
    });
    assert_eq!([lost_one, slow_tool], [["link_missing n1"]; 2]);
}

#[test]
fn a_duplicate_address_names_its_hosts() {
    let twice = run(5).of(|n| HostFacts {
        ports: vec![
            fabric(n.min(4), 100).ports.remove(0),
            host(n, []).ports.remove(0),
        ],
        ..host(n, [])
    });
    assert_eq!(findings(&twice), ["link_missing n[4-5]"]);
    assert_says(&twice, "the same address, 10.2.0.4");
    let cloned = run(3).of(|n| host(n, [ethernet("fab0", 0x20, 100, "10.2.0.1/24")]));
    assert_eq!(findings(&cloned), ["link_missing n[1-3]"]);
    let service_address = run(3).of(|n| {
        let mut facts = fabric(n, 100);
        facts.ports[0]
            .addresses
            .push("10.2.0.200/24".parse().unwrap());
        facts
    });
    assert_eq!(findings(&service_address), NONE);
}

#[test]
fn a_machine_under_two_names_is_one_host() {
    let cluster = run(5).of(|n| fabric(if n == 5 { 2 } else { n }, 100));
    assert_eq!((findings(&cluster), cluster.machines()), (vec![], 4));
    assert_says(&cluster, "n5 and n2 are one machine");
    assert!(cluster.rails()[0].layout.hosts().eq(HostId::all(4)));
}

#[test]
fn a_port_that_is_down_in_a_shared_subnet_shifts_no_other() {
    let cluster = run(4).of(|n| {
        let port = |rail| match (n, rail) {
            (2, 0) => roce(rail, 0, ""),
            _ => roce(rail, 100, &format!("10.2.{rail}.{n}/16")),
        };
        host(n, (0..3).map(port))
    });
    assert_eq!(findings(&cluster), ["link_down n2"]);
    assert_says(&cluster, "n2's fab0 is down");
    for rail in cluster.rails() {
        assert!(rail.layout.ports(HostId(1)).eq([&rail.layout.port_name]));
    }
}

#[test]
fn a_slow_rail_is_probed_and_is_a_finding_unless_it_may_be_by_design() {
    let with_slow = |slow: &'static [u32], alter: fn(&mut PortFacts)| {
        run(4).of(move |n| {
            let mut facts = gpu_host(n, |rail| if slow.contains(&rail) { 200 } else { 400 });
            alter(&mut facts.ports[2]);
            facts
        })
    };
    assert_eq!(findings(&with_slow(&[2], |_| ())), ["link_degraded n[1-4]"]);
    for by_design in [
        with_slow(&[2, 3], |_| ()),
        with_slow(&[2], |port| port.nic_model = Some("15b3:101b".to_owned())),
        with_slow(&[2], |port| port.subnet_manager = Some("other".to_owned())),
    ] {
        assert_eq!((by_design.rails().len(), findings(&by_design)), (8, vec![]));
        assert_says(
            &by_design,
            "ib2 runs at 200 Gb/s on n[1-4], and another rail at 400",
        );
    }
    let roce_port = |n, rail| {
        roce(
            rail,
            if rail == 1 { 50 } else { 100 },
            &format!("10.2.{rail}.{n}/24"),
        )
    };
    let over_roce = run(4).of(|n| host(n, (0..3).map(|rail| roce_port(n, rail))));
    assert_eq!(findings(&over_roce), ["link_degraded n[1-4]"]);
    let one_of_two = run(4).of(|n| host(n, (0..2).map(|rail| roce_port(n, rail))));
    assert_eq!(findings(&one_of_two), NONE);
    assert_says(&one_of_two, "and another rail at 100 Gb/s");
    let on_most = run(8).of(|n| fabric(n, if n > 5 { 100 } else { 25 }));
    assert_eq!(findings(&on_most), ["link_degraded n[1-5]"]);
}

#[test]
fn ports_are_chosen_by_what_they_are() {
    let chosen = |ports: &dyn Fn(u32) -> Vec<PortFacts>| {
        let cluster = run(6).of(|n| host(n, ports(n)));
        assert_eq!(findings(&cluster), NONE);
        rails(&cluster).join(" ")
    };
    let management_bond = |n, gbps| bond(gbps, &format!("10.1.0.{n}/24"));
    assert_eq!(
        chosen(&|n| [management_bond(n, 400), vec![infiniband(0, 200)]].concat()),
        "ib0"
    );
    let fab0 = |n| ethernet("fab0", 0x20, 100, &format!("10.2.0.{n}/24"));
    assert_eq!(
        chosen(&|n| [management_bond(n, 100), vec![fab0(n)]].concat()),
        "fab0"
    );

    let routed_vlan = |n: u32| {
        let vlan = PortFacts {
            parent: Some("bond0".to_owned()),
            ..virtual_port("bond0.100", 200, &format!("10.2.{}.{n}/24", n.div_ceil(2)))
        };
        [bond(100, ""), vec![vlan]].concat()
    };
    assert_eq!(chosen(&routed_vlan), "bond0.100");
    let vxlan = |n| PortFacts {
        is_tunnel: true,
        parent: Some("eno1".to_owned()),
        ..virtual_port("vxlan0", 1, &format!("10.9.0.{n}/24"))
    };
    assert_eq!(chosen(&|n| vec![vxlan(n)]), "eno1");
    let link_local = |n| ethernet("fab0", 0x20, 100, &format!("169.254.3.{n}/16"));
    assert_eq!(chosen(&|n| vec![link_local(n)]), "fab0");
    let bmc_usb = || virtual_port("idrac", 1, "169.254.1.2/24");
    assert_eq!(chosen(&|_| vec![bmc_usb()]), "eno1");
}

#[test]
fn a_host_that_fell_back_to_a_link_local_address_lacks_one() {
    let lease_failed = |n| host(n, [ethernet("fab0", 0x20, 100, "169.254.7.7/16")]);
    let cluster = run(4).of(|n| {
        if n == 3 {
            lease_failed(n)
        } else {
            fabric(n, 100)
        }
    });
    assert_eq!(findings(&cluster), ["link_missing n3"]);
}

#[test]
fn a_fabric_that_cannot_be_probed_is_still_the_rail() {
    let no_perftest = run(3).of(|n| HostFacts {
        perftest: None,
        ..host(n, [infiniband(0, 400)])
    });
    let no_addresses = run(3).of(|n| host(n, [ethernet("fab0", 0x20, 100, "")]));
    for (cluster, remedy) in [
        (no_perftest, "install libibverbs"),
        (no_addresses, "assign"),
    ] {
        let [rail] = cluster.rails() else { panic!() };
        assert!(rail.layout.unprobed.as_ref().unwrap().contains(remedy));
        assert_eq!(findings(&cluster), NONE);
    }
}

fn efa_host(n: u32) -> HostFacts {
    let mut efa = roce(0, 100, "");
    efa.mac = None;
    let device = efa.rdma.as_mut().unwrap();
    (device.roce, device.verbs) = (false, Verbs::NoRc);
    host(n, [efa])
}

#[test]
fn efa_hosts_are_probed_over_tcp_and_a_job_on_the_efa_device_is_seen() {
    let mut run = run(3).for_seconds(5);
    run.sample = |port, second| {
        let sent = Bytes(u64::from(port.name == "fab0") * u64::from(second) * 5_000_000_000);
        port.traffic = Some(Traffic {
            sent,
            received: sent,
        });
    };
    let cluster = run.of(efa_host);
    let layout = &cluster.rails()[0].layout;
    assert_eq!(
        (rails(&cluster), layout.transport),
        (vec!["eno1"], Transport::Tcp)
    );
    assert!(layout.reason.contains("reliable connections (RC)"));
    assert!(matches!(
        cluster.hosts()[0].busy,
        Some(Busy::Traffic { .. })
    ));
}

#[test]
fn a_probed_rdma_port_that_counts_no_bytes_is_not_idle() {
    let mut run = run(3);
    run.sample = |port, _| port.rdma_uncounted = port.name == "ib0";
    let cluster = run.of(|n| host(n, [infiniband(0, 400)]));
    assert!(matches!(
        cluster.hosts()[0].busy,
        Some(Busy::UncountedRdma { .. })
    ));
}
