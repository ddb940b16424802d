//! A run is clean only if it tested what was asked for.

use std::time::Duration;

use fabtop::model::settings::{Ignore, Probes};
use fabtop::model::{
    Change, Cluster, Direction, HostId, Incomplete, Kind, Metric, RailId, RunOutcome, RunStage,
    Topic,
};
use fabtop::sim::{Effect, Fault, Place, Setup, Simulation, Site};
use fabtop::survey::Mode;
use fabtop::units::{BitsPerSec, Bytes};

use crate::{check, second, start};

fn healthy(hosts: usize) -> Setup {
    let site = Site {
        hosts,
        glitches: 0.0,
        ..Site::default()
    };
    Setup::new(site, Vec::new(), 1)
}

fn with(effect: Effect, hosts: impl IntoIterator<Item = u32>, mut setup: Setup) -> Setup {
    let fault = |host| Fault::new(Place::Host(host), effect, Direction::Both);
    setup.faults.extend(hosts.into_iter().map(fault));
    setup
}

fn stopped(simulation: Simulation) -> Cluster {
    let now = simulation.now();
    let mut survey = simulation.into_survey();
    survey.stop(now);
    survey.into_cluster()
}

fn run_to_first_burst(simulation: &mut Simulation) {
    let mut has_burst = false;
    while !has_burst {
        let watch = |change, _| has_burst |= matches!(change, Change::Burst { .. });
        simulation.step(watch).unwrap();
    }
}

#[track_caller]
fn assert_no_verdict(cluster: &Cluster, reason: Incomplete) {
    assert_eq!(cluster.why_incomplete(), [reason]);
    assert_eq!(cluster.outcome(), RunOutcome::NoVerdict);
}

#[test]
fn a_check_is_never_clean_before_its_end() {
    let mut simulation = start(healthy(4), Mode::Once);
    while !simulation.survey().is_finished() {
        assert_no_verdict(simulation.survey().cluster(), Incomplete::FirstSweep);
        simulation.step(|_, _| {}).unwrap();
    }
    assert_eq!(stopped(simulation).outcome(), RunOutcome::Clean);
}

#[test]
fn a_run_that_is_stopped_in_its_first_sweep_is_cut_short() {
    let hour = Duration::from_hours(1);
    for mode in [Mode::Once, Mode::Watch(Some(hour)), Mode::Watch(None)] {
        let mut simulation = start(healthy(4), mode);
        run_to_first_burst(&mut simulation);
        assert_no_verdict(&stopped(simulation), Incomplete::CutShort);
    }
}

#[test]
fn a_later_stop_cuts_short_a_burn_in_but_not_a_run_with_no_set_end() {
    let stop_after_a_minute = |duration| {
        let mut simulation = start(healthy(4), Mode::Watch(duration));
        simulation.run_until(second(60.0)).unwrap();
        assert_eq!(simulation.survey().cluster().outcome(), RunOutcome::Clean);
        stopped(simulation)
    };
    let burn_in = stop_after_a_minute(Some(Duration::from_hours(1)));
    assert_no_verdict(&burn_in, Incomplete::CutShort);
    let live = stop_after_a_minute(None);
    assert_eq!(live.verdict().status.stage, RunStage::Finished);
    assert_eq!(live.outcome(), RunOutcome::Clean);
}

#[test]
fn a_duration_too_short_to_reach_every_host_gives_no_verdict() {
    let mut simulation = start(healthy(4), Mode::Watch(Some(Duration::from_millis(1))));
    simulation.run_until(second(60.0)).unwrap();
    let cluster = simulation.survey().cluster();
    assert_eq!(cluster.outcome(), RunOutcome::NoVerdict);
    let left_out = Incomplete::HostsNotProbed(HostId::all(4).collect());
    assert!(cluster.why_incomplete().contains(&left_out));
}

#[test]
fn a_busy_peer_does_not_pass_for_a_probe_of_the_other_hosts() {
    let mut outcomes = Vec::new();
    for seconds in [20, 40, 80, 160, 1200] {
        let mut setup = with(Effect::RunsJob, 1..=4, healthy(12));
        (setup.site.rdma, setup.site.only_perftest, setup.site.rails) = (true, true, 4);
        let mut simulation = start(setup, Mode::Watch(Some(Duration::from_secs(seconds))));
        simulation.run_until(second(7200.0)).unwrap();
        let cluster = simulation.survey().cluster();
        let is_measured = |host| {
            cluster.rails().iter().all(|rail| {
                let mut cells = rail.matrix.row(host).iter();
                cells.any(|(_, cell)| cell.has(Metric::Bandwidth))
            })
        };
        let idle_are_measured = HostId::all(12).skip(4).all(is_measured);
        assert_eq!(cluster.is_complete(), idle_are_measured, "{seconds} s");
        let reasons = cluster.why_incomplete();
        assert!(reasons.iter().all(|reason| reason.name() != "hosts_busy"));
        outcomes.push(cluster.outcome());
    }
    outcomes.dedup();
    assert_eq!(outcomes, [RunOutcome::NoVerdict, RunOutcome::Clean]);
}

#[test]
fn busy_hosts_cost_the_verdict_only_if_no_pair_is_left() {
    let busy = |count| with(Effect::RunsJob, 1..=count, healthy(4));
    assert_eq!(check(busy(2)).0.outcome(), RunOutcome::Clean);
    for count in [3, 4] {
        let (cluster, _) = check(busy(count));
        assert_no_verdict(&cluster, Incomplete::HostsBusy(vec![RailId(0)]));
    }
    let mut forced = busy(4);
    forced.settings.force_load = true;
    assert!(check(forced).0.is_complete());
}

#[test]
fn bad_readings_that_retests_leave_open_are_never_clean() {
    let mut unexplained = 0;
    for seed in 0..40 {
        let mut setup = Setup { seed, ..healthy(4) };
        setup.site.glitches = 0.5;
        let (cluster, _) = check(setup);
        let mut lines = cluster.verdict().not_tested.iter();
        if lines.any(|line| line.topic == Topic::Unexplained) {
            assert!(!cluster.is_complete(), "seed {seed}");
            unexplained += usize::from(cluster.outcome() == RunOutcome::NoVerdict);
        }
    }
    assert!(unexplained > 0);
}

#[test]
fn what_the_user_turned_off_is_no_finding_and_leaves_the_run_complete() {
    for probes in [Probes::LatencyOnly, Probes::Passive] {
        let mut setup = with(Effect::RunsJob, 1..=4, healthy(4));
        setup.settings.probes = probes;
        setup.settings.expect_bandwidth = Some(BitsPerSec::from_mbps(25_000));
        let (cluster, _) = check(setup);
        assert_eq!(cluster.outcome(), RunOutcome::Clean, "{probes:?}");
        assert!(cluster.verdict().not_tested[0].text.contains("bandwidth"));
    }
}

#[test]
fn a_traffic_cap_may_rule_out_bandwidth_but_must_leave_latency() {
    let capped = |bytes| {
        let mut setup = healthy(4);
        setup.settings.max_traffic = Some(Bytes(bytes));
        check(setup).0
    };
    let cluster = capped(1_000_000);
    let mut cells = cluster[RailId(0)].matrix.iter();
    assert!(cells.all(|(_, cell)| cell.bandwidth.measured().is_none()));
    assert_eq!(cluster.outcome(), RunOutcome::Clean);
    let nothing = Incomplete::NoFigure(Metric::Latency, vec![RailId(0)]);
    assert_no_verdict(&capped(1000), nothing);
}

#[test]
fn one_rail_with_no_figure_costs_the_verdict_even_if_its_fault_is_ignored() {
    for (probes, metric) in [
        (Probes::All, Metric::Bandwidth),
        (Probes::LatencyOnly, Metric::Latency),
    ] {
        let mut setup = with(Effect::Firewall, 1..=4, healthy(4));
        setup.site.rails = 2;
        (setup.faults.iter_mut()).for_each(|fault| fault.rail = Some(1));
        setup.settings.probes = probes;
        setup.settings.ignore = vec![Ignore {
            kind: Some(Kind::Blocked),
            hosts: None,
        }];
        let (cluster, _) = check(setup);
        assert_no_verdict(&cluster, Incomplete::NoFigure(metric, vec![RailId(1)]));
    }
}

#[test]
fn several_hosts_need_a_rail() {
    let (mut cluster, now) = check(healthy(2));
    cluster.apply(&Change::Rails(Vec::new()), now);
    assert_no_verdict(&cluster, Incomplete::NoRail);
}

#[test]
fn a_lone_host_passes_only_a_passive_check() {
    for (probes, outcome) in [
        (Probes::All, RunOutcome::NoVerdict),
        (Probes::LatencyOnly, RunOutcome::NoVerdict),
        (Probes::Passive, RunOutcome::Clean),
    ] {
        let mut setup = healthy(1);
        setup.settings.probes = probes;
        assert_eq!(check(setup).0.outcome(), outcome, "{probes:?}");
    }
}
