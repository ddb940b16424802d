//! Full load, and faults that are too small for a single reading to show.

use std::time::Duration;

use fabtop::model::{Cluster, Culprit, Direction, HostId, Note, RailId, RunOutcome, Side};
use fabtop::report::{Format, Output, Report};
use fabtop::sim::{Effect, Fabric, Fault, Place, Repeats, Setup, Site};
use fabtop::units::{BitsPerSec, Bytes, Ratio, Share};

use crate::{check, lines, second};

const NONE: [&str; 0] = [];
const GOODPUT: f64 = 0.941;

/// Racks of four hosts at 100 Mb/s.
fn racks(hosts: usize, uplink_mbps: u64) -> Site {
    Site {
        hosts,
        rack_size: 4,
        racks_configured: true,
        port_mbps: 100,
        uplink_mbps: Some(uplink_mbps),
        ..Site::default()
    }
}

/// Leaves of 16 hosts at 100 Mb/s, with four uplinks.
fn leaves(hosts: usize, cable_mbps: u64) -> Site {
    Site {
        hosts,
        rack_size: 16,
        port_mbps: 100,
        fabric: Some(Fabric {
            cable_mbps: Some(cable_mbps),
            ..Fabric::default()
        }),
        ..Site::default()
    }
}

fn loaded(site: Site, faults: impl IntoIterator<Item = Fault>, seconds: u64, seed: u64) -> Setup {
    let mut setup = Setup::new(site, faults.into_iter().collect(), seed);
    setup.settings.load = Some(Duration::from_secs(seconds));
    setup
}

fn fault(at: Place, does: Effect) -> Fault {
    Fault::new(at, does, Direction::Both)
}

/// The same run, with faults that begin so many seconds into its load.
fn with_later(mut setup: Setup, seconds: f64, faults: impl IntoIterator<Item = Fault>) -> Cluster {
    let (healthy, _) = check(setup.clone());
    let start = healthy.full_load().unwrap().started().unwrap();
    setup.faults.extend(faults.into_iter().map(|fault| Fault {
        from_second: start.since_start().as_secs_f64() + seconds,
        ..fault
    }));
    check(setup).0
}

fn findings(cluster: &Cluster) -> Vec<String> {
    lines(cluster, cluster.verdict().findings.iter())
}

fn is_not_tested(cluster: &Cluster, words: &str) -> bool {
    let mut notes = cluster.verdict().not_tested.iter();
    notes.any(|note| note.text.contains(words))
}

#[track_caller]
fn assert_clean(cluster: &Cluster) {
    assert_eq!(findings(cluster), NONE);
    assert_eq!(
        cluster.outcome(),
        RunOutcome::Clean,
        "{:?}",
        cluster.why_incomplete()
    );
}

#[track_caller]
fn assert_near(rate: Option<BitsPerSec>, line_mbps: u64) {
    let share = rate.unwrap().0 as f64 / (line_mbps as f64 * 1e6 * GOODPUT);
    assert!((0.95..1.05).contains(&share), "{rate:?} on {line_mbps}");
}

#[test]
fn oversubscription_is_measured_and_is_a_finding_only_against_the_design() {
    for (uplink, ratio) in [(400, 1.0), (200, 2.0), (100, 4.0)] {
        let mut setup = loaded(racks(12, uplink), [], 10, uplink);
        let (cluster, _) = check(setup.clone());
        assert_clean(&cluster);
        let load = cluster.full_load().unwrap();
        let (plan, rail) = load.each_rail().next().unwrap();
        for (place, sides) in rail.groups.iter().enumerate() {
            for side in sides {
                assert_near(side.sustained().map(|figure| figure.rate), uplink);
            }
            assert!((rail.oversubscription(plan, place).unwrap().0 / ratio - 1.0).abs() < 0.06);
        }
        assert_near(load.host_rate(HostId(5), Side::Receiving), 100);

        setup.settings.expect_oversubscription = Some(Ratio(ratio));
        assert_clean(&check(setup.clone()).0);
        setup.settings.expect_oversubscription = Some(Ratio(1.0));
        let expected = (ratio > 1.0).then_some("low_capacity n[01-12] both");
        assert_eq!(findings(&check(setup).0), expected.as_slice());
    }
}

#[test]
fn with_no_racks_known_the_bisection_is_held_to_the_design() {
    let site = Site {
        racks_configured: false,
        ..racks(16, 200)
    };
    let mut setup = loaded(site, [], 10, 1);
    let (cluster, _) = check(setup.clone());
    assert_clean(&cluster);
    assert_near(cluster.full_load().unwrap().bisection(), 400);
    assert!(is_not_tested(&cluster, "each rack's uplinks"));
    setup.settings.expect_oversubscription = Some(Ratio(1.0));
    assert_eq!(findings(&check(setup).0), ["low_capacity n[01-16]"]);
}

#[test]
fn groups_that_lost_uplinks_are_named_and_a_half_filled_one_is_not() {
    for (seed, (site, weak, expected)) in (0..).zip([
        (racks(12, 400), &[2][..], &["n[05-08]"][..]),
        (racks(14, 400), &[1], &["n[01-04]"]),
        (racks(14, 200), &[3], &["n[09-12]"]),
        (
            racks(32, 300),
            &[2, 3, 7],
            &["n[05-08]", "n[09-12]", "n[25-28]"],
        ),
        (leaves(56, 400), &[2], &["n[17-32]"]),
        (leaves(56, 200), &[3], &["n[33-48]"]),
    ]) {
        assert_clean(&check(loaded(site.clone(), [], 10, seed)).0);
        let lost = |&rack| fault(Place::Uplink(rack), Effect::LosesUplinks(0.25));
        let (cluster, _) = check(loaded(site, weak.iter().map(lost), 10, seed));
        let expected = expected.iter().map(|it| format!("low_capacity {it} both"));
        assert_eq!(findings(&cluster), Vec::from_iter(expected));
    }
}

#[test]
fn one_lost_uplink_of_eighteen_shows_where_rates_hardly_scatter() {
    let site = Site {
        rack_size: 18,
        infiniband: true,
        scatter: 0.001,
        glitches: 0.0,
        ..racks(90, 1800)
    };
    let lost = fault(Place::Uplink(4), Effect::LosesUplinks(1.0 / 18.0));
    let (cluster, _) = check(loaded(site, [lost], 10, 1));
    assert_eq!(findings(&cluster), ["low_capacity n[55-72] both"]);
}

#[test]
fn hosts_that_fade_are_named_with_the_time_and_their_partners_are_not() {
    let no_racks = Site {
        racks_configured: false,
        ..racks(12, 200)
    };
    for (seed, site) in (0..).zip([racks(12, 400), racks(12, 100), no_racks]) {
        for (fading, seconds) in [(&[6][..], 15), (&[1, 2, 11], 20)] {
            let fades = |&host| fault(Place::Host(host), Effect::SlowsTo(0.5));
            let setup = loaded(site.clone(), [], seconds, seed);
            let cluster = with_later(setup, 10.0, fading.iter().map(fades));
            let expected = fading
                .iter()
                .map(|it| format!("low_capacity n{it:02} both"));
            assert_eq!(findings(&cluster), Vec::from_iter(expected));
            let summary = &cluster.verdict().findings[0].finding.summary;
            let says = |second| summary.contains(&format!("from about {second} s into"));
            assert!((9..=11).any(says), "{summary}");
        }
    }
}

#[test]
fn a_rail_that_fades_on_all_hosts_is_one_finding() {
    let fades = fault(Place::Fabric, Effect::SlowsTo(0.6));
    let cluster = with_later(loaded(racks(12, 400), [], 30, 1), 12.0, [fades]);
    assert_eq!(findings(&cluster), ["low_capacity n[01-12] both"]);
    assert_eq!(cluster.verdict().findings[0].finding.culprit, Culprit::Rail);
}

#[test]
fn uplinks_that_all_fade_late_in_the_load_are_one_finding_with_or_without_racks() {
    for (racks_configured, expected) in [(true, "n[01-16] both"), (false, "n[01-16]")] {
        let site = Site {
            racks_configured,
            ..racks(16, 400)
        };
        let fade = (1..=4).map(|rack| fault(Place::Uplink(rack), Effect::LosesUplinks(0.5)));
        let cluster = with_later(loaded(site, [], 10, 1), 4.0, fade);
        assert_eq!(findings(&cluster), [format!("low_capacity {expected}")]);
    }
}

#[test]
fn a_load_that_stops_early_or_loses_a_transfer_does_not_pass() {
    let site = Site {
        gpus: 1,
        ..racks(8, 400)
    };
    let brief = Fault {
        repeats: Some(Repeats {
            for_seconds: 1.0,
            every_seconds: 1000.0,
        }),
        ..fault(Place::Link(1, 2), Effect::Firewall)
    };
    for (later, reason) in [
        (fault(Place::Fabric, Effect::RunsGpuJob), "load_stopped"),
        (brief, "unexplained"),
    ] {
        let cluster = with_later(loaded(site.clone(), [], 60, 1), 1.0, [later]);
        assert_eq!(cluster.outcome(), RunOutcome::NoVerdict, "{reason}");
        assert_eq!(cluster.why_incomplete()[0].name(), reason);
    }
}

#[test]
fn hosts_that_all_fall_short_under_load_are_a_note_or_miss_their_configured_rate() {
    let site = Site {
        racks_configured: false,
        rails: 2,
        ..racks(8, 400)
    };
    let mut setup = loaded(site, [fault(Place::Fabric, Effect::SharesPcie(0.6))], 10, 1);
    let (cluster, _) = check(setup.clone());
    assert_clean(&cluster);
    let mut notes = cluster.verdict().notes.iter();
    assert!(notes.any(|note| note.text.contains("of their quiet rate")));
    setup.settings.expect_bandwidth = Some(BitsPerSec::from_mbps(100));
    assert_eq!(findings(&check(setup).0), ["low_capacity n[1-8] both"; 2]);
}

#[test]
fn a_fault_with_a_finding_of_its_own_is_no_low_capacity_of_anyone() {
    for effect in [Effect::Dies, Effect::Freezes, Effect::CableOut] {
        let setup = loaded(racks(12, 400), [], 20, 1);
        let cluster = with_later(setup, 4.5, [fault(Place::Host(6), effect)]);
        let found = findings(&cluster);
        assert!(found.len() == 1 && found[0].ends_with(" n06"), "{found:?}");
        let load = cluster.full_load().unwrap();
        for host in cluster.host_ids().filter(|&host| host != HostId(5)) {
            assert_near(load.host_rate(host, Side::Sending), 100);
        }
    }
    let slow = fault(Place::Host(6), Effect::SlowsTo(0.3));
    let (cluster, _) = check(loaded(racks(12, 400), [slow], 10, 1));
    assert_eq!(findings(&cluster), ["slow_host n06 both"]);
}

#[test]
fn where_cpus_are_the_limit_the_figures_are_lower_bounds_and_nothing_is_blamed() {
    let site = Site {
        cpu_mbps: Some(130),
        ..racks(12, 400)
    };
    let mut setup = loaded(site, [], 10, 1);
    setup.settings.expect_oversubscription = Some(Ratio(1.0));
    let (cluster, _) = check(setup);
    assert_clean(&cluster);
    assert!(cluster.full_load().unwrap().is_cpu_bound());
    assert!(is_not_tested(&cluster, "lower bounds"));
}

#[test]
fn busy_hosts_get_no_load_unless_it_is_forced() {
    let busy = |host| fault(Place::Host(host), Effect::RunsJob);
    let mut setup = loaded(racks(12, 400), [busy(3)], 10, 1);
    let rate = |cluster: &Cluster| cluster.full_load()?.host_rate(HostId(2), Side::Receiving);
    let (cluster, _) = check(setup.clone());
    assert!(rate(&cluster).is_none() && is_not_tested(&cluster, "full load on n03"));
    assert_eq!(cluster.full_load().unwrap().plan.rails[0].groups.len(), 2);
    setup.settings.force_load = true;
    assert!(rate(&check(setup).0).is_some());

    let (cluster, _) = check(loaded(racks(4, 400), (2..=4).map(busy), 10, 1));
    assert!((cluster.why_incomplete().iter()).any(|reason| reason.name() == "no_load"));
}

#[test]
fn the_load_keeps_to_its_time_its_announcement_and_the_traffic_cap() {
    let mut setup = loaded(racks(12, 400), [], 60, 1);
    let (cluster, _) = check(setup.clone());
    let load = cluster.full_load().unwrap();
    assert!((60.0..61.0).contains(&load.elapsed().as_secs_f64()));
    assert!((0.85..1.0).contains(&(cluster.traffic().0 as f64 / load.plan.traffic.0 as f64)));
    for (megabytes, words) in [(3000, "full load beyond"), (500, "leaves too little")] {
        setup.settings.max_traffic = Some(Bytes(megabytes * 1_000_000));
        let (cluster, _) = check(setup.clone());
        assert!(Some(cluster.traffic()) <= setup.settings.max_traffic);
        assert!(is_not_tested(&cluster, words), "{words}");
    }
}

#[test]
fn a_fabric_that_carries_less_than_in_its_baseline_is_a_finding() {
    let (before, now) = check(loaded(racks(12, 400), [], 10, 1));
    let (mut json, file) = (Vec::new(), tempfile::NamedTempFile::new().unwrap());
    let output = Output {
        format: Format::Json,
        ..Output::default()
    };
    Report::new(&before, now).write(&output, &mut json).unwrap();
    let json = String::from_utf8(json).unwrap();
    std::fs::write(&file, json.replace(r#""simulated": true,"#, "")).unwrap();
    for (uplink, expected) in [(400, None), (300, Some("low_capacity n[01-12] both"))] {
        let mut setup = loaded(racks(12, uplink), [], 10, 2);
        let earlier = fabtop::input::baseline::load(file.path(), &setup.hosts).unwrap();
        setup.settings.load_baseline = earlier.load;
        assert_eq!(findings(&check(setup).0), expected.as_slice());
    }
}

#[test]
fn a_thousand_hosts_with_several_rails_are_loaded_and_the_one_weak_leaf_is_named() {
    let site = Site {
        rack_size: 32,
        rails: 2,
        infiniband: true,
        glitches: 0.002,
        ..racks(1024, 3200)
    };
    let lost = Fault {
        rail: Some(1),
        ..fault(Place::Uplink(9), Effect::LosesUplinks(0.125))
    };
    let (cluster, ended) = check(loaded(site, [lost], 15, 1));
    assert_eq!(findings(&cluster), ["low_capacity n[0257-0288] both"]);
    assert!(ended < second(60.0), "{ended:?}");
}

#[test]
fn a_plain_check_retests_a_rack_that_slows_under_its_bursts() {
    for seed in 0..10 {
        let (hosts, rack) = (12 + 4 * (seed % 3), 1 + seed % 3);
        let lost = fault(Place::Uplink(rack), Effect::LosesUplinks(0.5));
        let site = racks(hosts, [200, 400][seed % 2]);
        let (cluster, _) = check(Setup::new(site.clone(), vec![lost], seed as u64));
        let expected = format!("low_capacity n[{:02}-{:02}] both", 4 * rack - 3, 4 * rack);
        assert_eq!(findings(&cluster), [expected], "seed {seed}");
        let mut notes = cluster.verdict().notes.iter();
        let blames_design = |note: &Note| note.text.contains(&format!("r{rack}"));
        assert!(!notes.any(blames_design), "seed {seed}");

        let (cluster, _) = check(Setup::new(site, Vec::new(), seed as u64));
        assert_clean(&cluster);
        assert!(is_not_tested(&cluster, "full load"));
    }
}

#[test]
fn the_tolerance_follows_the_scatter_and_healthy_hardware_has_no_finding() {
    // InfiniBand, EFA, and TCP between cloud VMs in a quiet and in a noisy run.
    for (scatter, tolerances) in [
        (0.0001, 0.05..=0.05),
        (0.002, 0.05..=0.05),
        (0.01, 0.05..=0.08),
        (0.047, 0.15..=0.15),
    ] {
        for (seed, hosts) in (0..).zip([8, 8, 8, 8, 16, 16, 48]) {
            let site = Site {
                hosts,
                scatter,
                ..Site::default()
            };
            // Healthy hosts differ a little, too.
            let weakest = fault(Place::Host(2), Effect::SlowsTo(0.965));
            let (cluster, _) = check(loaded(site, [weakest], 5, seed));
            assert_clean(&cluster);
            let Share(tolerance) = cluster.tolerance(RailId(0));
            assert!(tolerances.contains(&tolerance), "{tolerance} at {scatter}");
        }
    }
}

#[test]
fn hosts_that_are_seven_percent_slow_are_named_unless_the_tolerance_is_fixed() {
    let directions = [Direction::Out, Direction::In, Direction::Both];
    for (seed, (hosts, slow)) in (0..).zip([(4, 1), (5, 1), (8, 1), (16, 3), (16, 1), (100, 9)]) {
        let site = Site {
            hosts,
            scatter: 0.004,
            ..Site::default()
        };
        let direction = directions[seed as usize % 3];
        let faults =
            (1..=slow).map(|it| Fault::new(Place::Host(it), Effect::SlowsTo(0.93), direction));
        let mut setup = Setup::new(site.clone(), faults.collect(), seed);
        let expected =
            (0..slow).map(|it| format!("slow_host {} {direction}", site.name(HostId(it))));
        assert_eq!(findings(&check(setup.clone()).0), Vec::from_iter(expected));
        setup.settings.tolerance = Some(Share(0.15));
        assert_clean(&check(setup).0);
    }
}

#[test]
fn a_slightly_slow_host_comes_and_clears_in_a_long_run() {
    let site = Site {
        hosts: 6,
        scatter: 0.004,
        ..Site::default()
    };
    let slow = Fault {
        from_second: 30.0,
        until_second: Some(200.0),
        ..Fault::new(Place::Host(2), Effect::SlowsTo(0.92), Direction::Out)
    };
    let mode = fabtop::survey::Mode::Watch(Some(Duration::from_secs(260)));
    let mut simulation = crate::start(Setup::new(site, vec![slow], 1), mode);
    simulation.run_until(second(3600.0)).unwrap();
    let cluster = crate::end(simulation);
    assert_eq!(findings(&cluster), ["slow_host n2 out"]);
    assert_eq!(cluster.verdict().active().count(), 0);
    let worst = fabtop::model::summary::HostSummary::of_all(&cluster);
    let own = worst.iter().find(|summary| summary.host == HostId(1));
    assert!(own.unwrap().worst < Some(BitsPerSec::from_mbps(25_000) * (GOODPUT * 0.94)));
}

#[test]
fn no_host_is_called_left_out_while_its_first_figures_are_to_come() {
    let setup = loaded(racks(12, 400), [], 10, 1);
    let mut simulation = crate::start(setup, fabtop::survey::Mode::Once);
    while !simulation.survey().is_finished() {
        simulation.step(|_, _| {}).unwrap();
        assert!(!is_not_tested(
            simulation.survey().cluster(),
            "full load on"
        ));
    }
    assert!(simulation.survey().cluster().full_load().is_some());
}
