//! What retests settle in the time and budget that they have, and what they leave unexplained.

use std::time::Duration;

use fabtop::model::{Cluster, Direction, HostId, Metric, Pair, RailId, Topic};
use fabtop::sim::{Effect, Fault, Place, Setup, Site};
use fabtop::survey::{Event, Mode, Request};
use fabtop::units::Share;

use crate::{check, lines, second, start};

pub fn has_unexplained_readings(cluster: &Cluster) -> bool {
    let mut lines = cluster.verdict().not_tested.iter();
    lines.any(|line| line.topic == Topic::Unexplained)
}

fn slow(at: Place, share: f64) -> Fault {
    Fault::new(at, Effect::SlowsTo(share), Direction::Both)
}

fn gpu_site(hosts: usize, rails: usize) -> Site {
    Site {
        hosts,
        rails,
        rdma: true,
        only_perftest: true,
        port_mbps: 400_000,
        ..Site::default()
    }
}

fn oversubscribed(site: Site, rack_size: usize) -> Site {
    Site {
        rack_size,
        uplink_mbps: Some(site.port_mbps * rack_size as u64 / 3),
        ..site
    }
}

fn tcp_site(hosts: usize) -> Site {
    Site {
        hosts,
        ..Site::default()
    }
}

fn burn_in(setup: Setup, seconds: u64) -> Cluster {
    let mut simulation = start(setup, Mode::Watch(Some(Duration::from_secs(seconds))));
    simulation.run_until(second(3600.0)).unwrap();
    simulation.into_survey().into_cluster()
}

#[test]
fn most_hosts_are_named_as_slow_however_the_noise_falls() {
    for (hosts, seeds) in [(8, 0..40), (70, 0..1)] {
        let slow_hosts = (1..=hosts).filter(|host| host % 4 != 0);
        let faults = Vec::from_iter(slow_hosts.clone().map(|host| slow(Place::Host(host), 0.3)));
        let digits = hosts.to_string().len();
        let expected =
            Vec::from_iter(slow_hosts.map(|host| format!("slow_host n{host:0digits$} both")));
        for seed in seeds {
            let site = Site {
                rack_size: 2,
                racks_configured: seed % 2 == 1,
                ..tcp_site(hosts as usize)
            };
            let (cluster, _) = check(Setup::new(site, faults.clone(), seed));
            let found = lines(&cluster, cluster.verdict().findings.iter());
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}

#[test]
fn noise_and_oversubscription_leave_nothing_unexplained() {
    let sites = [
        tcp_site(3),
        tcp_site(12),
        oversubscribed(tcp_site(18), 6),
        gpu_site(6, 2),
        oversubscribed(gpu_site(12, 2), 4),
    ];
    for site in sites {
        for seed in 0..4 {
            let setup = Setup::new(site.clone(), Vec::new(), seed);
            for cluster in [check(setup.clone()).0, burn_in(setup, 15 + 10 * seed)] {
                let verdict = cluster.verdict();
                let is_clean = verdict.findings.is_empty() && !has_unexplained_readings(&cluster);
                assert!(is_clean, "{site:?}, seed {seed}: {verdict:#?}");
            }
        }
    }
}

#[test]
fn oversubscription_explains_no_slow_uplink_when_time_runs_out() {
    let site = oversubscribed(gpu_site(32, 1), 4);
    let (cluster, _) = check(Setup::new(site, vec![slow(Place::Uplink(3), 0.6)], 1));
    assert!(has_unexplained_readings(&cluster) || !cluster.verdict().findings.is_empty());
}

#[test]
fn a_burn_in_that_ends_before_a_fault_is_located_says_so() {
    let site = Site {
        rack_size: 8,
        ..tcp_site(32)
    };
    for (at, seconds) in [
        (Place::Uplink(2), 36),
        (Place::Uplink(2), 42),
        (Place::Fabric, 31),
    ] {
        let fault = Fault {
            from_second: 30.0,
            ..slow(at, 0.4)
        };
        let cluster = burn_in(Setup::new(site.clone(), vec![fault], 1), seconds);
        let verdict = cluster.verdict();
        assert!(
            has_unexplained_readings(&cluster) || !verdict.findings.is_empty(),
            "{at:?} until {seconds} s"
        );
    }
}

#[test]
fn no_note_blames_oversubscription_for_a_slow_uplink() {
    let site = Site {
        rack_size: 4,
        racks_configured: true,
        uplink_mbps: Some(12_000),
        ..tcp_site(8)
    };
    let (cluster, _) = check(Setup::new(site, Vec::new(), 1));
    assert_eq!(
        lines(&cluster, cluster.verdict().findings.iter()),
        ["slow_uplink n[5-8] both"]
    );
    assert_eq!(cluster.verdict().notes, []);

    let site = Site {
        racks_configured: true,
        ..oversubscribed(tcp_site(24), 6)
    };
    let (cluster, _) = check(Setup::new(site, vec![slow(Place::Uplink(4), 0.6)], 1));
    assert_eq!(
        lines(&cluster, cluster.verdict().findings.iter()),
        ["slow_uplink n[19-24] both"]
    );
    let [note] = &cluster.verdict().notes[..] else {
        panic!("{:?}", cluster.verdict().notes);
    };
    assert!(
        note.text.starts_with("paths between racks r[1-3] ") && !note.text.contains("no fault"),
        "{note:?}"
    );
}

#[test]
fn rechecks_under_a_small_budget_leave_room_for_a_retest() {
    let mut setup = Setup::new(tcp_site(4), vec![slow(Place::Host(2), 0.4)], 1);
    setup.settings.budget = Share(0.001);
    let mut simulation = start(setup, Mode::Watch(None));
    simulation.run_until(second(900.0)).unwrap();
    let pair = Pair::new(HostId(0), HostId(1));
    let retest = Event::Request(Request::Retest(RailId(0), pair));
    simulation.handle(retest, |_, _| {}).unwrap();
    simulation.run_until(second(902.0)).unwrap();
    let matrix = &simulation.survey().cluster()[RailId(0)].matrix;
    for way in [pair, pair.reversed()] {
        let bandwidth = matrix.get(way).unwrap().bandwidth.measured().unwrap();
        assert!(bandwidth.at() >= second(900.0));
    }
}

#[test]
fn a_rail_keeps_its_figures_through_an_outage_and_gets_the_rest_afterwards() {
    for (from, until) in [(0.7, Some(6.0)), (8.0, Some(14.0)), (8.0, None)] {
        let site = Site {
            hosts: 12,
            ..Site::default()
        };
        let outage = Fault {
            from_second: from,
            until_second: until,
            ..Fault::new(Place::Fabric, Effect::CableOut, Direction::Both)
        };
        let mut simulation = start(Setup::new(site, vec![outage], 0), Mode::Watch(None));
        simulation.run_until(second(40.0)).unwrap();
        let cells = simulation.survey().cluster().rails()[0].matrix.iter();
        let measured =
            cells.filter(|(_, cell)| cell.has(Metric::Latency) && cell.has(Metric::Bandwidth));
        assert_eq!(measured.count(), 12 * 11, "from {from} s to {until:?}");
    }
}
