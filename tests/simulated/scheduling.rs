//! Which probes a run schedules: within its budgets, and around busy or failed hosts.

use std::time::Duration;

use fabtop::model::settings::{Ignore, Probes};
use fabtop::model::{Change, Cluster, Direction, HostId, Kind, Pair, PairState, RailId};
use fabtop::sim::{Effect, Fault, Place, Setup, Simulation, Site};
use fabtop::survey::{Event, Mode, Request, SurveyError};
use fabtop::units::{Bytes, Moment, Share};

use crate::{check, second, start};

const RAIL: RailId = RailId(0);

fn noiseless(hosts: usize, faults: Vec<Fault>) -> Setup {
    Setup::new(
        Site {
            hosts,
            glitches: 0.0,
            ..Site::default()
        },
        faults,
        1,
    )
}

fn changes_until(simulation: &mut Simulation, end: Moment) -> Vec<Change> {
    let mut changes = Vec::new();
    while simulation.next_due() <= end {
        simulation.step(|change, _| changes.push(change)).unwrap();
    }
    changes
}

fn bursts(changes: &[Change]) -> impl Iterator<Item = (Pair, Duration)> {
    changes.iter().filter_map(|change| match change {
        Change::Burst {
            pair,
            burst,
            traffic,
            ..
        } => Some((
            *pair,
            Duration::from_secs_f64(traffic.0 as f64 * 8.0 / burst.rate.0 as f64),
        )),
        _ => None,
    })
}

#[test]
fn a_check_measures_every_pair_of_a_small_cluster_both_ways() {
    for hosts in [2, 3, 7, 16] {
        let (cluster, _) = check(noiseless(hosts, Vec::new()));
        let cells = cluster[RAIL].matrix.iter();
        let complete = cells.filter(|(_, cell)| {
            cell.latency.measured().is_some() && cell.bandwidth.measured().is_some()
        });
        assert_eq!(complete.count(), hosts * (hosts - 1));
    }
}

#[test]
fn a_check_of_a_large_cluster_samples_partners_unless_all_pairs_are_asked_for() {
    let mut setup = noiseless(80, Vec::new());
    let (sampled, _) = check(setup.clone());
    assert!(
        sampled
            .host_ids()
            .all(|host| (10..=16).contains(&sampled[RAIL].matrix.row(host).len()))
    );
    assert!(
        sampled
            .verdict()
            .not_tested
            .iter()
            .any(|line| line.text.contains("--all-pairs"))
    );
    setup.settings.all_pairs = true;
    assert_eq!(check(setup).0[RAIL].matrix.iter().count(), 80 * 79);
}

#[test]
fn a_settled_run_keeps_each_host_within_its_budget_and_uses_most_of_it() {
    for budget in [0.005, 0.02, 0.1] {
        let mut setup = noiseless(8, Vec::new());
        setup.settings.budget = Share(budget);
        let mut simulation = start(setup, Mode::Watch(None));
        simulation.run_until(second(20.0)).unwrap();
        let changes = changes_until(&mut simulation, second(420.0));
        for host in HostId::all(8) {
            let own = bursts(&changes).filter(|(pair, _)| pair.hosts().contains(&host));
            let share = own.map(|(_, load)| load).sum::<Duration>().as_secs_f64() / 400.0;
            assert!(
                (0.7 * budget..=budget).contains(&share),
                "{share} of {budget}"
            );
        }
    }
}

#[test]
fn the_inspected_pair_gets_every_other_burst() {
    let mut simulation = start(noiseless(16, Vec::new()), Mode::Watch(None));
    simulation.run_until(second(20.0)).unwrap();
    let inspected = Pair::new(HostId(2), HostId(9));
    simulation
        .handle(
            Event::Request(Request::Inspect(Some((RAIL, inspected)))),
            |_, _| {},
        )
        .unwrap();
    let changes = changes_until(&mut simulation, second(120.0));
    let sent: Vec<_> = bursts(&changes)
        .filter(|(pair, _)| pair.from == inspected.from)
        .collect();
    let to_inspected = sent.iter().filter(|(pair, _)| *pair == inspected).count();
    assert!(to_inspected * 2 >= sent.len() && to_inspected < sent.len());
    assert_eq!(
        simulation
            .survey()
            .cluster()
            .inspection()
            .unwrap()
            .forward
            .rates
            .len(),
        to_inspected
    );
}

#[test]
fn a_frozen_host_goes_stale_while_the_others_keep_their_pace() {
    let frozen = Fault {
        from_second: 30.0,
        ..Fault::new(Place::Host(3), Effect::Freezes, Direction::Both)
    };
    let trains_among_others = |faults| {
        let mut simulation = start(noiseless(8, faults), Mode::Watch(None));
        simulation.run_until(second(30.0)).unwrap();
        let changes = changes_until(&mut simulation, second(50.0));
        assert!(
            !changes
                .iter()
                .any(|change| matches!(change, Change::Missed { .. }))
        );
        changes.iter().filter(|change| matches!(change, Change::Train { pair, .. } if !pair.hosts().contains(&HostId(2)))).count()
    };
    assert!(trains_among_others(vec![frozen]) >= trains_among_others(Vec::new()));
}

#[test]
fn a_busy_host_gets_latency_probes_only_unless_load_is_forced() {
    let mut setup = noiseless(
        4,
        vec![Fault::new(Place::Host(2), Effect::RunsJob, Direction::Both)],
    );
    let (cluster, _) = check(setup.clone());
    for (pair, cell) in cluster[RAIL].matrix.iter() {
        let is_busy = pair.hosts().contains(&HostId(1));
        assert_eq!(
            cluster.pair_state(RAIL, pair),
            if is_busy {
                PairState::Busy
            } else {
                PairState::Ok
            }
        );
        assert!(
            cell.latency.measured().is_some() && cell.bandwidth.measured().is_some() != is_busy
        );
    }
    setup.settings.force_load = true;
    assert!(
        check(setup).0[RAIL]
            .matrix
            .iter()
            .all(|(_, cell)| cell.bandwidth.measured().is_some())
    );
}

#[test]
fn the_pairs_of_a_busy_host_are_measured_soon_after_its_job_ends() {
    let job = |host| Fault {
        until_second: Some(30.0),
        ..Fault::new(Place::Host(host), Effect::RunsJob, Direction::Both)
    };
    let mut simulation = start(noiseless(16, (1..=4).map(job).collect()), Mode::Watch(None));
    let mut busy_pairs_at = |moment| {
        simulation.run_until(second(moment)).unwrap();
        let cluster = simulation.survey().cluster();
        let pairs = cluster[RAIL].matrix.iter();
        pairs
            .filter(|(pair, _)| cluster.pair_state(RAIL, *pair) == PairState::Busy)
            .count()
    };
    assert_eq!(busy_pairs_at(29.0), 16 * 15 - 12 * 11);
    assert_eq!(busy_pairs_at(40.0), 0);
}

#[test]
fn a_host_that_dies_in_the_first_burst_does_not_use_up_the_traffic_cap() {
    let mut setup = noiseless(6, Vec::new());
    setup.settings.max_traffic = Some(Bytes(20_000_000_000));
    let mut healthy = start(setup.clone(), Mode::Once);
    let first = loop {
        let due = healthy.next_due();
        if let Some((pair, _)) = bursts(&changes_until(&mut healthy, due)).next() {
            break pair;
        }
    };
    for host in first.hosts() {
        setup.faults = vec![Fault {
            from_second: healthy.now().since_start().as_secs_f64() - 0.01,
            ..Fault::new(Place::Host(host.0 + 1), Effect::Dies, Direction::Both)
        }];
        let (cluster, _) = check(setup.clone());
        let cells = cluster[RAIL].matrix.iter();
        let measured = cells.filter(|(_, cell)| cell.bandwidth.measured().is_some());
        assert_eq!(measured.count(), 5 * 4);
    }
}

#[test]
fn traffic_stays_under_its_cap_and_comes_close_to_it() {
    for megabytes in [1, 10, 100] {
        let mut setup = Setup::new(
            Site {
                port_mbps: 200,
                ..Site::default()
            },
            Vec::new(),
            1,
        );
        let cap = Bytes(megabytes * 1_000_000);
        setup.settings.max_traffic = Some(cap);
        let (cluster, _) = check(setup);
        assert!(
            cluster.traffic() <= cap && cluster.traffic() > cap * 0.8,
            "{} of {cap}",
            cluster.traffic()
        );
        assert!(cluster.verdict().findings.is_empty());
        assert!(
            cluster
                .verdict()
                .not_tested
                .iter()
                .any(|line| line.text.contains("--max-traffic"))
        );
    }
}

#[test]
fn a_passive_run_sends_nothing() {
    let mut setup = noiseless(4, Vec::new());
    setup.settings.probes = Probes::Passive;
    assert_eq!(check(setup).0.traffic(), Bytes(0));
}

#[test]
fn with_no_host_reached_the_run_ends_with_their_reasons_folded() {
    let dead = (1..=3).map(|host| Fault::new(Place::Host(host), Effect::Dies, Direction::Both));
    let ended = start(noiseless(3, dead.collect()), Mode::Once).run_until(second(60.0));
    assert!(
        matches!(ended, Err(SurveyError::NoHost(reasons)) if reasons.starts_with("  n[1-3]: no answer"))
    );
}

#[test]
fn an_ignored_fault_is_a_note_and_hides_no_other() {
    let slow = |host| Fault::new(Place::Host(host), Effect::SlowsTo(0.5), Direction::Out);
    let mut setup = noiseless(8, vec![slow(2), slow(5)]);
    setup.settings.ignore = vec![Ignore {
        kind: Some(Kind::SlowHost),
        hosts: Some(vec![HostId(1)]),
    }];
    let (cluster, _) = check(setup);
    assert_eq!(
        crate::lines(&cluster, cluster.verdict().findings.iter()),
        ["slow_host n5 out"]
    );
    assert!(
        cluster.verdict().notes[0]
            .text
            .starts_with("ignored slow_host: n2 sends at")
    );
}

#[test]
fn a_fault_that_comes_twice_is_one_finding_with_its_count_and_times() {
    let period = |from_second, until| Fault {
        from_second,
        until_second: Some(until),
        ..Fault::new(Place::Host(4), Effect::Loses(0.05), Direction::In)
    };
    let setup = noiseless(6, vec![period(20.0, 50.0), period(100.0, 130.0)]);
    let mut simulation = start(setup, Mode::Watch(Some(Duration::from_secs(180))));
    simulation.run_until(second(200.0)).unwrap();
    assert!(simulation.survey().is_finished());
    let [seen] = &simulation.survey().cluster().verdict().findings[..] else {
        panic!("not one finding");
    };
    assert_eq!((seen.finding.kind, seen.count), (Kind::Loss, 2));
    assert!((second(20.0)..second(30.0)).contains(&seen.first_seen));
    assert!((second(130.0)..second(140.0)).contains(&seen.cleared.unwrap()));
}

#[test]
fn crc_errors_explain_a_loss_even_if_they_show_only_in_the_last_counters() {
    let at_port = |effect| Fault::new(Place::Host(2), effect, Direction::In);
    let lossy = at_port(Effect::Loses(0.03));
    let (_, ended) = check(noiseless(4, vec![lossy.clone()]));
    let from_second = ended.since_start().as_secs_f64() - 0.06;
    let (cluster, _) = check(noiseless(
        4,
        vec![
            lossy,
            Fault {
                from_second,
                ..at_port(Effect::Corrupts)
            },
        ],
    ));
    assert_eq!(
        crate::lines(&cluster, cluster.verdict().findings.iter()),
        ["link_errors n2"]
    );
}

#[test]
fn a_findings_pairs_are_measured_again_first_when_it_comes_and_when_it_clears() {
    let host = HostId(4);
    let fault = Fault {
        from_second: 20.0,
        until_second: Some(60.0),
        ..Fault::new(Place::Host(5), Effect::DelaysMicros(2000), Direction::Both)
    };
    // The routine takes 16 s to go round a host's partners.
    let site = Site {
        hosts: 32,
        ..Site::default()
    };
    let mut simulation = start(Setup::new(site, vec![fault], 1), Mode::Watch(None));
    for is_active in [true, false] {
        let has_changed = |cluster: &Cluster| {
            let mut findings = cluster.verdict().findings.iter();
            findings.any(|seen| seen.finding.hosts == [host] && seen.is_active() == is_active)
        };
        while !has_changed(simulation.survey().cluster()) {
            assert!(simulation.now() < second(120.0));
            simulation.step(|_, _| {}).unwrap();
        }
        simulation
            .run_until(simulation.now() + Duration::from_secs(5))
            .unwrap();
        let cluster = simulation.survey().cluster();
        for (pair, cell) in cluster.rails()[0].matrix.iter() {
            let is_delayed = cell.latency.measured().unwrap().p50().as_micros() > 1000.0;
            assert!(
                is_delayed == is_active || !pair.hosts().contains(&host),
                "{pair:?}"
            );
        }
    }
}
