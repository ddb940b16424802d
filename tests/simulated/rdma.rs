//! Hosts with many RDMA rails, which are probed side by side.

use std::time::Duration;

use fabtop::model::{Cluster, Direction, Note, RunOutcome};
use fabtop::sim::{Effect, Fabric, Fault, Place, Setup, Site};
use fabtop::survey::Mode;
use fabtop::units::{Bytes, Moment};

use crate::{check, end, lines, second, start};

fn gpu_site(hosts: usize) -> Site {
    Site {
        hosts,
        rails: 8,
        infiniband: true,
        port_mbps: 400_000,
        glitches: 0.002,
        ..Site::default()
    }
}

fn shares_pcie(at: Place, share: f64) -> Fault {
    Fault::new(at, Effect::SharesPcie(share), Direction::Both)
}

fn findings(cluster: &Cluster) -> Vec<String> {
    lines(cluster, cluster.verdict().findings.iter())
}

fn says(notes: &[Note], words: &str) -> bool {
    notes
        .iter()
        .any(|note| note.text.to_string().contains(words))
}

#[track_caller]
fn assert_clean_within(site: Site, seconds: f64) {
    let (cluster, ended) = check(Setup::new(site, Vec::new(), 1));
    println!(
        "{} hosts: {:.1?}",
        cluster.hosts().len(),
        ended.since(Moment::START)
    );
    assert_eq!(
        cluster.outcome(),
        RunOutcome::Clean,
        "{:?}",
        findings(&cluster)
    );
    assert!(ended <= second(seconds), "{ended:?}");
}

#[test]
fn eight_rails_get_a_verdict_in_seconds_at_any_size() {
    assert_clean_within(gpu_site(32), 15.0);
    assert_clean_within(gpu_site(1024), 15.0);
}

#[test]
fn eight_rails_take_as_long_as_one_with_perftest_too() {
    let site = Site {
        only_perftest: true,
        ..gpu_site(8)
    };
    assert_clean_within(site, 45.0);
}

#[test]
fn a_host_that_is_slow_on_all_rails_is_one_finding() {
    for (only_perftest, seconds) in [(false, 15.0), (true, 90.0)] {
        let site = Site {
            only_perftest,
            ..gpu_site(6)
        };
        let slow = |host| Fault::new(Place::Host(host), Effect::SlowsTo(0.5), Direction::Both);
        let (cluster, ended) = check(Setup::new(site, [2, 5].map(slow).into(), 1));
        assert_eq!(
            findings(&cluster),
            ["slow_host n2 both", "slow_host n5 both"]
        );
        let finding = &cluster.verdict().findings[0].finding;
        assert_eq!((finding.rail, finding.ports.len()), (None, 8));
        assert!(ended <= second(seconds), "{ended:?}");
    }
}

#[test]
fn hosts_whose_rails_slow_each_other_are_named_wherever_they_are() {
    for (hosts, limited, expected) in [
        (3, &[3][..], &["n3"][..]),
        (9, &[1], &["n1"]),
        (9, &[4, 5, 6], &["n4", "n5", "n6"]),
        (8, &[1, 2, 3, 5, 8], &["n1", "n2", "n3", "n5", "n8"]),
        (100, &[100], &["n100"]),
    ] {
        for seed in 0..3 {
            let faults = limited
                .iter()
                .map(|&host| shares_pcie(Place::Host(host), 0.6));
            let (cluster, _) = check(Setup::new(gpu_site(hosts), faults.collect(), seed));
            let expected = expected.iter().map(|host| format!("slow_host {host} both"));
            assert_eq!(findings(&cluster), Vec::from_iter(expected));
            let summary = cluster.verdict().findings[0].finding.summary.to_string();
            assert!(summary.contains("on 8 rails at once"), "{summary}");
            assert_eq!(cluster.verdict().status.unexplained_pairs, 0);
        }
    }
}

#[test]
fn a_limit_that_all_hosts_share_is_a_note_and_hides_no_fault() {
    let shared = shares_pcie(Place::Fabric, 0.5);
    let (cluster, _) = check(Setup::new(gpu_site(8), vec![shared.clone()], 1));
    assert_eq!(
        cluster.outcome(),
        RunOutcome::Clean,
        "{:?}",
        findings(&cluster)
    );
    assert!(says(
        &cluster.verdict().notes,
        "all rails of n[1-8] together"
    ));

    let slow_port = Fault {
        rail: Some(3),
        ..Fault::new(Place::Host(2), Effect::SlowsTo(0.7), Direction::Out)
    };
    let faults = vec![shared, slow_port, shares_pcie(Place::Host(7), 0.25)];
    let (cluster, _) = check(Setup::new(gpu_site(8), faults, 1));
    assert_eq!(
        findings(&cluster),
        ["slow_host n2 out", "slow_host n7 both"]
    );
}

#[test]
fn a_hosts_limit_clears_once_it_is_repaired() {
    let fault = Fault {
        until_second: Some(30.0),
        ..shares_pcie(Place::Host(2), 0.5)
    };
    let mode = Mode::Watch(Some(Duration::from_secs(660)));
    let site = Site {
        rails: 2,
        ..gpu_site(4)
    };
    let mut simulation = start(Setup::new(site, vec![fault], 1), mode);
    simulation.run_until(second(3600.0)).unwrap();
    let cluster = end(simulation);
    assert_eq!(findings(&cluster), ["slow_host n2 both"]);
    assert_eq!(cluster.verdict().active().count(), 0);
}

#[test]
fn what_rdma_probes_leave_out_is_listed() {
    let site = Site {
        gpus: 8,
        ..gpu_site(4)
    };
    let mut setup = Setup::new(site, Vec::new(), 1);
    setup.settings.max_traffic = Some(Bytes(1 << 40));
    let (cluster, _) = check(setup);
    for words in ["GPU memory", "all rails at once"] {
        assert!(says(&cluster.verdict().not_tested, words), "{words}");
    }
}

#[test]
fn a_slow_cable_under_roce_is_put_down_to_its_leaf() {
    let site = Site {
        rails: 2,
        rdma: true,
        infiniband: false,
        rack_size: 4,
        fabric: Some(Fabric {
            spines: 4,
            ..Fabric::default()
        }),
        ..gpu_site(16)
    };
    assert_clean_within(site.clone(), 30.0);
    let topology = site.topology().unwrap();
    for (seed, cable) in topology.cables().step_by(5).enumerate() {
        let fault = Fault {
            rail: Some(1),
            ..Fault::new(Place::Cable(cable), Effect::SlowsTo(0.4), Direction::Both)
        };
        let (cluster, _) = check(Setup::new(site.clone(), vec![fault], seed as u64));
        let leaf = ["n[01-04]", "n[05-08]", "n[09-12]", "n[13-16]"][seed];
        let found = findings(&cluster);
        assert!(
            found.len() == 1 && found[0].starts_with(&format!("slow_uplink {leaf}")),
            "{found:?}"
        );
        let flow = cluster.verdict().findings[0].finding.flow.unwrap();
        assert_eq!(flow.target.port(), 4791);
    }
}
