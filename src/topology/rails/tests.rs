use std::time::SystemTime;

use super::*;
use crate::model::settings::Settings;
use crate::model::{Change, HostSpec, Pair, Transport};
use crate::units::{BitsPerSec, Moment};
use crate::wire::facts::{HostFacts, Link, PortFacts, PortKind, RdmaPort};

fn port(name: &str, gbps: u64, addresses: &[String]) -> PortFacts {
    PortFacts {
        name: name.to_owned(),
        pci: Some(format!("0000:{name}")),
        addresses: addresses.iter().map(|net| net.parse().unwrap()).collect(),
        link: Link {
            up: true,
            speed: Some(BitsPerSec::from_mbps(gbps * 1000)),
            ..Link::default()
        },
        ..PortFacts::default()
    }
}

fn infiniband(number: u8) -> PortFacts {
    PortFacts {
        kind: PortKind::Infiniband,
        rdma: Some(RdmaPort {
            device: format!("mlx5_{number}"),
            port: 1,
            ..RdmaPort::default()
        }),
        ..port(&format!("mlx5_{number}:1"), 200, &[])
    }
}

/// Hosts 1 to `hosts`, each with these ports and a management port of 10 Gb/s.
fn cluster(hosts: u32, settings: Settings, ports: impl Fn(u32) -> Vec<PortFacts>) -> Cluster {
    let specs = (1..=hosts).map(|number| HostSpec::named(format!("n{number}")));
    let mut cluster = Cluster::new(specs.collect(), settings, SystemTime::UNIX_EPOCH);
    for number in 1..=hosts {
        let management = port("eno1", 10, &[format!("10.1.0.{number}/24")]);
        let facts = HostFacts {
            login_address: Some(management.addresses[0].addr()),
            ports: [management].into_iter().chain(ports(number)).collect(),
            perftest: Some("6.06".to_owned()),
            ..HostFacts::default()
        };
        cluster.apply(
            &Change::Facts {
                host: HostId(number - 1),
                facts: Box::new(facts),
            },
            Moment::START,
        );
    }
    cluster
}

fn chosen(hosts: u32, ports: impl Fn(u32) -> Vec<PortFacts>) -> Vec<Layout> {
    choose(&cluster(hosts, Settings::default(), ports))
}

fn names(layouts: &[Layout]) -> Vec<String> {
    layouts.iter().map(Layout::to_string).collect()
}

fn has_one_port_of_each_host(layout: &Layout) -> bool {
    let mut members = layout.members.iter();
    members.all(|member| member.attachments.len() == 1)
}

fn two_fabrics(n: u32) -> Vec<PortFacts> {
    vec![
        port("fab0", 100, &[format!("10.2.0.{n}/24")]),
        port("fab1", 25, &[format!("10.3.0.{n}/24")]),
    ]
}

#[test]
fn the_fastest_rails_are_chosen_and_a_tie_leaves_out_the_ssh_network() {
    assert_eq!(names(&chosen(4, two_fabrics)), ["fab0 10.2.0.0/24"]);
    let tie = chosen(4, |n| {
        vec![
            port("fab0", 10, &[format!("10.2.0.{n}/24")]),
            port("fab1", 10, &[format!("10.3.0.{n}/24")]),
        ]
    });
    assert_eq!(names(&tie), ["fab0 10.2.0.0/24", "fab1 10.3.0.0/24"]);
}

#[test]
fn a_port_that_is_down_or_trained_low_stays_on_its_rail() {
    let layouts = chosen(5, |n| {
        let mut fabric = port(
            "fab0",
            if n == 2 { 1 } else { 100 },
            &[format!("10.2.0.{n}/24")],
        );
        fabric.link.up = n != 3;
        vec![fabric]
    });
    assert_eq!(names(&layouts), ["fab0 10.2.0.0/24"]);
    assert!(has_one_port_of_each_host(&layouts[0]));
}

#[test]
fn container_networks_are_not_a_fabric() {
    let layouts = chosen(4, |n| {
        let virtual_port = |name, kind, address: String| PortFacts {
            pci: None,
            kind,
            ..port(name, 100, &[address])
        };
        vec![
            virtual_port("docker0", PortKind::Bridge, "172.17.0.1/16".to_owned()),
            virtual_port("cni0", PortKind::Bridge, format!("10.244.{n}.1/24")),
            virtual_port("flannel.1", PortKind::Ethernet, format!("10.244.{n}.0/32")),
        ]
    });
    assert_eq!(names(&layouts), ["eno1 10.1.0.0/24"]);
}

#[test]
fn a_routed_fabric_is_matched_by_name_or_else_by_order_and_pinned_to_its_port() {
    for name in [|_| "fab0".to_owned(), |n| format!("enp{n}s0")] {
        let layouts = chosen(4, |n| {
            vec![port(&name(n), 100, &[format!("10.9.{n}.1/31")])]
        });
        assert_eq!(layouts.len(), 1);
        assert_eq!(layouts[0].network, layouts[0].port_name);
        for (n, member) in (1..).zip(&layouts[0].members) {
            assert!(member.attachments[0].port == name(n) && member.attachments[0].endpoint.pinned);
        }
    }
}

#[test]
fn a_subnet_for_each_rack_is_one_rail() {
    let layouts = chosen(8, |n| {
        vec![port("fab0", 100, &[format!("10.2.{}.{n}/24", n / 6)])]
    });
    assert_eq!(names(&layouts), ["fab0"]);
    assert!(has_one_port_of_each_host(&layouts[0]));
}

#[test]
fn a_ring_joins_only_neighbours_each_by_its_cable() {
    let layouts = chosen(5, |n| {
        vec![
            port("east", 100, &[format!("10.7.{n}.1/30")]),
            port("west", 100, &[format!("10.7.{}.2/30", n % 5 + 1)]),
        ]
    });
    assert_eq!(names(&layouts), ["east+west"]);
    let ends = |from, to| {
        let ends = layouts[0].ends(Pair::new(HostId(from), HostId(to)));
        ends.map(|(near, far)| (near.port.as_str(), far.port.as_str()))
    };
    assert_eq!(
        [ends(0, 1), ends(0, 4), ends(0, 2)],
        [Some(("west", "east")), Some(("east", "west")), None]
    );
}

#[test]
fn two_ports_in_one_subnet_are_two_pinned_rails() {
    let layouts = chosen(3, |n| {
        vec![
            port("fab0", 100, &[format!("10.2.0.{n}/16")]),
            port("fab1", 100, &[format!("10.2.1.{n}/16")]),
        ]
    });
    assert_eq!(names(&layouts), ["fab0 10.2.0.0/16", "fab1 10.2.0.0/16"]);
    assert!(
        layouts
            .iter()
            .all(|layout| layout.attachments(HostId(1))[0].endpoint.pinned)
    );
}

#[test]
fn a_port_with_both_address_families_is_one_rail() {
    let layouts = chosen(3, |n| {
        vec![port(
            "fab0",
            100,
            &[format!("fd00::{n}/64"), format!("10.2.0.{n}/24")],
        )]
    });
    assert_eq!(names(&layouts), ["fab0 10.2.0.0/24"]);
}

#[test]
fn infiniband_with_no_address_is_probed_over_rdma_or_left_untested() {
    let nics = |_| vec![infiniband(0), infiniband(1)];
    let layouts = chosen(3, nics);
    assert_eq!(names(&layouts), ["mlx5_0:1", "mlx5_1:1"]);
    assert_eq!(layouts[0].transport, Transport::Rdma);
    assert_eq!(layouts[0].attachments(HostId(0))[0].endpoint.port, "eno1");

    let mut over_tcp = cluster(
        3,
        Settings {
            transport: Some(Transport::Tcp),
            ..Settings::default()
        },
        nics,
    );
    over_tcp.apply(&Change::Rails(choose(&over_tcp)), Moment::START);
    assert_eq!(over_tcp.rails()[0].layout.port_name, "eno1");
    assert_eq!(over_tcp.untested_ports(HostId(0)), ["mlx5_0:1", "mlx5_1:1"]);
}

#[test]
fn one_host_without_rdma_does_not_move_the_rail_to_tcp() {
    let layouts = chosen(4, |n| {
        let rdma = (n != 4).then(|| RdmaPort {
            device: "mlx5_0".to_owned(),
            port: 1,
            roce: true,
            ..RdmaPort::default()
        });
        vec![PortFacts {
            rdma,
            ..port("fab0", 100, &[format!("10.2.0.{n}/24")])
        }]
    });
    assert_eq!(layouts[0].transport, Transport::Rdma);
    let unfit = layouts[0]
        .members
        .iter()
        .map(|member| member.unfit.as_deref())
        .collect_vec();
    assert_eq!(unfit, [None, None, None, Some("no RDMA device")]);
}

#[test]
fn a_network_is_named_by_port_glob_device_or_prefix() {
    let named = |network: Network| {
        let settings = Settings {
            networks: vec![network],
            ..Settings::default()
        };
        let cluster = cluster(3, settings, |n| {
            two_fabrics(n).into_iter().chain([infiniband(0)]).collect()
        });
        (
            names(&choose(&cluster)).join(", "),
            unmatched(&cluster).is_some(),
        )
    };
    let port = |name: &str| Network::Port(name.to_owned());
    assert_eq!(
        named(port("fab*")),
        ("fab0 10.2.0.0/24, fab1 10.3.0.0/24".to_owned(), false)
    );
    assert_eq!(named(port("mlx5_0")), ("mlx5_0:1".to_owned(), false));
    assert_eq!(
        named(Network::Prefix("10.3.0.0/16".parse().unwrap())),
        ("fab1 10.3.0.0/24".to_owned(), false)
    );
    assert_eq!(named(port("ib9")), (String::new(), true));
}
