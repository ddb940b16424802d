//! Port faults, from the samples that agents send.

use std::time::{Duration, SystemTime};

use super::*;
use crate::model::settings::Settings;
use crate::model::{Attachment, Change, HostId, HostSpec, Layout, Member, RailId};
use crate::units::BitsPerSec;
use crate::wire::facts::{HostFacts, Link, Pcie, PcieLink, PortFacts, PortKind};
use crate::wire::ports::{Counter, PortSample, PortsSample};
use crate::wire::probe::Endpoint;

const N2: usize = 1;

fn at(gbps: u64) -> Link {
    Link {
        up: true,
        speed: Some(BitsPerSec::from_mbps(gbps * 1000)),
        ..Link::default()
    }
}

fn port(name: &str) -> PortFacts {
    PortFacts {
        name: name.to_owned(),
        link: at(100),
        mtu: Some(9000),
        addresses: vec!["10.2.0.1/16".parse().unwrap()],
        ..PortFacts::default()
    }
}

struct Fixture {
    cluster: Cluster,
    now: Moment,
    /// What each host's ports report next.
    samples: Vec<Vec<PortSample>>,
}

impl Fixture {
    /// Hosts with one port, `fab0`, which `alter` may change by the host's index.
    fn of(hosts: usize, alter: impl Fn(usize, &mut PortFacts)) -> Self {
        Self::with_ports(hosts, |index| {
            let mut facts = port("fab0");
            alter(index, &mut facts);
            vec![facts]
        })
    }

    fn with_ports(hosts: usize, ports: impl Fn(usize) -> Vec<PortFacts>) -> Self {
        let specs = (1..=hosts).map(|number| HostSpec::named(format!("n{number}")));
        let mut cluster =
            Cluster::new(specs.collect(), Settings::default(), SystemTime::UNIX_EPOCH);
        let mut samples = Vec::new();
        for host in cluster.host_ids() {
            let ports = ports(host.index());
            let sample = |port: &PortFacts| PortSample {
                name: port.name.clone(),
                link: port.link,
                link_losses: Some(3),
                ..PortSample::default()
            };
            samples.push(ports.iter().map(sample).collect());
            let facts = Box::new(HostFacts {
                ports,
                ..HostFacts::default()
            });
            cluster.apply(&Change::Facts { host, facts }, Moment::START);
        }
        let mut fixture = Self {
            cluster,
            now: Moment::START,
            samples,
        };
        fixture.after(1);
        fixture
    }

    fn lay_rail(&mut self, port: impl Fn(usize) -> &'static str) {
        let member = |index| Member {
            attachments: vec![Attachment {
                port: port(index).to_owned(),
                subnet: None,
                endpoint: Endpoint {
                    port: port(index).to_owned(),
                    address: [10, 2, 0, 1].into(),
                    pinned: false,
                },
            }],
            ..Member::default()
        };
        let members = (0..self.samples.len()).map(member).collect();
        self.cluster.apply(
            &Change::Rails(vec![Layout {
                members,
                ..Layout::default()
            }]),
            self.now,
        );
    }

    fn n2(&mut self) -> &mut PortSample {
        &mut self.samples[N2][0]
    }

    /// Each finding of the last of these seconds, as its kind and summary.
    fn after(&mut self, seconds: u64) -> Vec<String> {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            for (host, ports) in self.cluster.host_ids().zip(self.samples.clone()) {
                let sample = PortsSample {
                    uptime: self.now.since_start(),
                    ports,
                };
                self.cluster
                    .apply(&Change::Ports { host, sample }, self.now);
            }
        }
        self.findings()
            .iter()
            .map(|finding| format!("{}: {}", finding.kind, finding.summary))
            .collect()
    }

    fn findings(&self) -> Vec<Finding> {
        review(&self.cluster, self.now).findings
    }
}

const DOWN: &str = "link_down: n2's fab0 is down";
const FLAP: &str = "flap: n2's fab0 is flapping: it lost its link and came back";
const ERRORS: &str = "link_errors: n2's fab0 receives corrupted frames";
const NONE: [&str; 0] = [];

#[test]
fn a_cable_that_is_out_is_link_down_and_no_flap() {
    let mut from_the_start = Fixture::of(2, |host, port| port.link.up = host != N2);
    assert_eq!(from_the_start.after(0), [DOWN]);

    let mut fixture = Fixture::of(4, |_, _| ());
    (fixture.n2().link, fixture.n2().link_losses) = (Link::default(), Some(4));
    assert_eq!(fixture.after(2), NONE);
    assert!(is_undecided(&fixture.cluster, fixture.now));
    assert_eq!(fixture.after(3), [DOWN]);
    assert!(!is_undecided(&fixture.cluster, fixture.now));
}

#[test]
fn spare_ports_and_empty_bridges_are_not_down() {
    let mut spare = Fixture::of(5, |host, port| {
        (port.link.up, port.addresses) = (host == 0, Vec::new())
    });
    assert_eq!(spare.after(1), NONE);
    let mut bridges = Fixture::of(5, |host, port| {
        (port.link.up, port.kind) = (host != N2, PortKind::Bridge)
    });
    assert_eq!(bridges.after(1), NONE);
}

#[test]
fn flaps_are_counted_whether_or_not_a_sample_saw_them() {
    let mut fixture = Fixture::of(4, |_, _| ());
    fixture.n2().link = Link::default();
    assert_eq!(fixture.after(1), NONE);
    (fixture.n2().link, fixture.n2().link_losses) = (at(100), Some(4));
    assert_eq!(fixture.after(1), [FLAP]);
    fixture.n2().link_losses = Some(6);
    assert_eq!(fixture.after(30), [FLAP]);
    assert_eq!(fixture.findings()[0].occurrences, Some(3));
    assert_eq!(fixture.after(40), NONE);
}

#[test]
fn only_damage_that_rises_is_link_errors() {
    let mut fixture = Fixture::of(4, |_, _| ());
    let mut count = |crc, waits, seconds| {
        fixture.n2().counters = vec![(Counter::RxCrcErrors, crc), (Counter::PortXmitWait, waits)];
        fixture.after(seconds)
    };
    assert_eq!(count(900_000, 0, 2), NONE);
    assert_eq!(count(0, 5000, 2), NONE, "a reset, and congestion");
    assert_eq!(count(1234, 5000, 30), [ERRORS]);
    assert_eq!(count(1234, 5000, 40), NONE);
}

#[test]
fn errors_are_judged_as_a_rate_and_a_stray_one_is_a_note() {
    let with_an_error_every = |seconds| {
        let mut fixture = Fixture::of(4, |_, _| ());
        for errors in 0..8 {
            fixture.n2().counters = vec![(Counter::SymbolError, errors)];
            fixture.after(seconds);
        }
        (
            fixture.after(0),
            review(&fixture.cluster, fixture.now).notes,
        )
    };
    let (findings, notes) = with_an_error_every(40);
    assert_eq!(findings, NONE);
    assert!(
        notes[0]
            .text
            .starts_with("symbol_error rose on fab0 of n2 during the run, but within")
    );
    assert_eq!(with_an_error_every(10), (vec![ERRORS.to_owned()], vec![]));
}

#[test]
fn a_saturated_count_of_outages_is_no_all_clear() {
    let mut fixture = Fixture::of(4, |_, port| port.kind = PortKind::Infiniband);
    fixture.n2().link_losses = Some(255);
    fixture.after(1);
    let not_tested = review(&fixture.cluster, fixture.now).not_tested;
    assert!(
        not_tested[0]
            .text
            .contains("fab0 of n2: link_downed is saturated")
    );
}

#[test]
fn what_was_counted_while_a_host_was_away_is_no_fault() {
    let mut fixture = Fixture::of(4, |_, _| ());
    fixture.n2().counters = vec![(Counter::RxCrcErrors, 1)];
    fixture.after(1);
    let (host, reason) = (HostId(1), String::new());
    fixture
        .cluster
        .apply(&Change::Down { host, reason }, fixture.now);
    let facts = Box::new(HostFacts {
        ports: vec![port("fab0")],
        ..HostFacts::default()
    });
    fixture
        .cluster
        .apply(&Change::Facts { host, facts }, fixture.now);
    (fixture.n2().counters, fixture.n2().link_losses) = (vec![(Counter::RxCrcErrors, 9)], Some(5));
    assert_eq!(fixture.after(2), NONE);
}

#[test]
fn a_saturated_counter_is_no_all_clear() {
    let mut fixture = Fixture::of(4, |_, _| ());
    fixture.n2().counters = vec![(Counter::SymbolError, 65535)];
    assert_eq!(fixture.after(2), NONE);
    assert!(
        review(&fixture.cluster, fixture.now).not_tested[0]
            .text
            .starts_with("new errors on fab0 of n2: symbol_error is saturated")
    );
}

#[test]
fn the_worst_fault_of_a_port_explains_the_rest() {
    let mut fixture = Fixture::of(4, |_, _| ());
    fixture.n2().counters = vec![(Counter::SymbolError, 0)];
    fixture.after(1);
    (fixture.n2().counters, fixture.n2().link) = (vec![(Counter::SymbolError, 47)], at(25));
    assert_eq!(fixture.after(1), [ERRORS]);
    let evidence = [
        "symbol_error rose by at least 40 during the run",
        "n2's fab0 runs at 25 Gb/s; its peers run at 100 Gb/s",
    ];
    assert_eq!(fixture.findings()[0].evidence, evidence);
    fixture.n2().link_losses = Some(4);
    assert_eq!(fixture.after(1), [FLAP]);
}

fn slow_n2(host: usize, port: &mut PortFacts) {
    if host == N2 {
        port.link = at(10);
    }
}

#[test]
fn a_slower_port_is_degraded_unless_it_is_meant_to_be() {
    let mut fixture = Fixture::of(2, slow_n2);
    let degraded = ["link_degraded: n2's fab0 runs at 10 Gb/s; its peers run at 100 Gb/s"];
    assert_eq!(fixture.after(1), degraded);
    fixture.cluster.settings_mut().expect_bandwidth = Some(BitsPerSec::from_mbps(200));
    assert_eq!(fixture.after(1), degraded);
    fixture.cluster.hosts_mut()[N2].spec.expect_bandwidth = at(10).speed;
    assert_eq!(fixture.after(1), NONE);

    let older_nics = |host, port: &mut PortFacts| {
        if host < 3 {
            (port.link, port.nic_model) = (at(25), Some("15b3:1015".to_owned()));
        }
    };
    assert_eq!(Fixture::of(8, older_nics).after(1), NONE);
}

#[test]
fn ports_of_one_rail_are_alike_whatever_their_names() {
    let name = |host| if host == N2 { "ens5" } else { "fab0" };
    let mut fixture = Fixture::of(3, |host, port| {
        port.name = name(host).to_owned();
        port.link.width = Some(if host == N2 { 1 } else { 4 });
    });
    assert_eq!(fixture.after(1), NONE);
    fixture.lay_rail(name);
    assert_eq!(
        fixture.after(1),
        ["link_degraded: n2's ens5 is 1X wide; its peers are 4X"]
    );
}

#[test]
fn a_pcie_link_is_a_fault_when_it_cannot_carry_the_port() {
    let link = |lanes| PcieLink {
        megatransfers: 16_000,
        lanes,
    };
    let with_lanes = |lanes: [u8; 3]| {
        let pcie = |host: usize| {
            Some(Pcie {
                current: link(lanes[host]),
                max: link(16),
            })
        };
        Fixture::of(3, |host, port| port.pcie = pcie(host)).findings()
    };
    assert_eq!(with_lanes([16, 8, 16]), []);
    let [one] = &with_lanes([16, 4, 16])[..] else {
        panic!()
    };
    assert_eq!(
        &*one.summary,
        "n2's fab0 has a PCIe link of 16 GT/s x4 (maximum 16 GT/s x16), which limits the 100 Gb/s port to 63 Gb/s"
    );
    let [all] = &with_lanes([4, 4, 4])[..] else {
        panic!()
    };
    assert_eq!(
        (all.kind, all.hosts.len(), all.ports.len()),
        (Kind::LinkDegraded, 3, 3)
    );
}

#[test]
fn a_bonds_dead_member_is_the_one_finding_on_the_bonds_rail() {
    let mut fixture = Fixture::with_ports(3, |host| {
        let member = |name, up| PortFacts {
            master: Some("bond0".to_owned()),
            addresses: Vec::new(),
            link: if up { at(100) } else { Link::default() },
            ..port(name)
        };
        let bond = PortFacts {
            kind: PortKind::Bond,
            link: at(if host == N2 { 100 } else { 200 }),
            ..port("bond0")
        };
        vec![bond, member("fab0", host != N2), member("fab1", true)]
    });
    fixture.lay_rail(|_| "bond0");
    assert_eq!(fixture.after(1), [DOWN]);
    assert_eq!(fixture.findings()[0].rail, Some(RailId(0)));
}

#[test]
fn an_odd_mtu_is_found_on_a_rail_or_with_no_rails() {
    let mut fixture = Fixture::with_ports(4, |host| {
        let odd_on = |name, odd| PortFacts {
            mtu: Some(if host == odd { 1500 } else { 9000 }),
            ..port(name)
        };
        vec![odd_on("fab0", N2), odd_on("eth0", 3)]
    });
    assert_eq!(fixture.after(1).len(), 2);
    fixture.lay_rail(|_| "fab0");
    assert_eq!(
        fixture.after(1),
        ["mtu: n2's fab0 has an MTU of 1500; its peers have 9000"]
    );
}
