//! Random clusters of every build. A healthy one passes, and a broken one never does: whatever is
//! broken, alone or together, at the start or later.
//!
//! `FABTOP_PLANTED_RUNS` sets the number of clusters, as for the planted faults.

use std::time::Duration;

use fabtop::model::settings::Probes;
use fabtop::model::{Cluster, Direction, RunOutcome};
use fabtop::sim::{Effect, Fault, Place, Repeats, Setup, Site};
use fabtop::survey::Mode;
use fastrand::Rng;

use crate::planted::seeds;
use crate::{end, lines, second, start};

const RUNS: u64 = 150;
/// Of a run in which faults begin after the start.
const BURN_IN: Duration = Duration::from_secs(150);
/// A pass needs a burst from each host on each rail, and perftest takes over a second for each.
const HEALTHY_BURN_IN: Duration = Duration::from_secs(300);

fn site(rng: &mut Rng) -> Site {
    let hosts = rng.usize(5..=24);
    let (rdma, infiniband) = rng
        .choice([(false, false), (true, false), (false, true)])
        .unwrap();
    let has_racks = hosts >= 9 && rng.bool();
    Site {
        hosts,
        rack_size: if has_racks { hosts / 3 } else { usize::MAX },
        racks_configured: has_racks && rng.bool(),
        rails: rng.choice([1, 1, 2, 4]).unwrap(),
        rdma,
        infiniband,
        spare_ports: rng.bool(),
        login_node: rng.u8(..4) == 0,
        gpus: rng.choice([0, 4]).unwrap(),
        ..Site::default()
    }
}

/// Jobs on a few hosts, and flags that ask for less.
fn healthy(rng: &mut Rng, seed: u64) -> Setup {
    let site = site(rng);
    let job = if site.gpus > 0 && rng.bool() {
        Effect::RunsGpuJob
    } else {
        Effect::RunsJob
    };
    let busy = 1..=rng.u32(..=site.hosts as u32 / 3);
    let jobs = busy.map(|host| Fault::new(Place::Host(host), job, Direction::Both));
    let mut setup = Setup::new(site, jobs.collect(), seed);
    setup.settings.probes = rng
        .choice([
            Probes::All,
            Probes::All,
            Probes::LatencyOnly,
            Probes::Passive,
        ])
        .unwrap();
    setup
}

/// One that the site's hardware can have, and that is a fault whatever the design.
fn fault(rng: &mut Rng, site: &Site, is_burn_in: bool) -> Fault {
    // The last host may be the login node.
    let host = rng.u32(1..site.hosts as u32);
    let (one, rack) = (Place::Host(host), Place::Rack(1));
    let mut choices = vec![
        (one, Effect::SlowsTo(0.1 + 0.5 * rng.f64())),
        (one, Effect::TrainsTo(0.5)),
        (one, Effect::CableOut),
        (one, Effect::NicMissing),
        (one, Effect::Dies),
        (one, Effect::Freezes),
        (one, Effect::Firewall),
        (one, Effect::Outage),
        (one, Effect::DelaysMicros(rng.u64(1000..6000))),
        (rack, Effect::CableOut),
        (rack, Effect::Outage),
        (Place::Fabric, Effect::CableOut),
        (Place::Fabric, Effect::Outage),
        (Place::Fabric, Effect::Firewall),
    ];
    if site.infiniband {
        choices.push((Place::Fabric, Effect::NoSubnetManager));
    } else {
        let other = host % (site.hosts as u32 - 1) + 1;
        choices.extend([
            (one, Effect::LosesAddress),
            (one, Effect::TakesAddressOf(other)),
        ]);
        for place in [one, rack, Place::Fabric] {
            choices.push((place, Effect::Loses(0.02 + 0.05 * rng.f64())));
            choices.push((place, Effect::LosesLongFrames(0.02 + 0.05 * rng.f64())));
            choices.push((place, Effect::DropsPacketsOver(rng.u16(600..1490))));
        }
    }
    if site.rdma || site.infiniband {
        choices.push((Place::Fabric, Effect::SlowsTo(0.25)));
    }
    if site.rack_size < site.hosts {
        choices.push((Place::Uplink(2), Effect::SlowsTo(0.3)));
    }
    if site.gpus > 0 {
        choices.push((one, Effect::LosesGpu));
    }
    if is_burn_in {
        choices.push((one, Effect::Corrupts));
    }
    let (at, does) = rng.choice(choices).unwrap();
    let comes_and_goes = is_burn_in && does == Effect::CableOut && rng.bool();
    Fault {
        rail: rng.bool().then(|| rng.usize(..site.rails)),
        from_second: if is_burn_in { 30.0 * rng.f64() } else { 0.0 },
        repeats: comes_and_goes.then_some(Repeats {
            for_seconds: 3.0,
            every_seconds: 20.0,
        }),
        ..Fault::new(at, does, Direction::Both)
    }
}

fn run(setup: Setup, mode: Mode) -> Cluster {
    let mut simulation = start(setup, mode);
    simulation.run_until(second(7200.0)).unwrap();
    assert!(simulation.survey().is_finished(), "the check never ended");
    end(simulation)
}

#[test]
fn only_healthy_clusters_exit_0() {
    let seeds = seeds(RUNS);
    let (mut healthy_runs, mut no_verdicts, mut wrong) = (0, 0, Vec::new());
    for seed in seeds.clone() {
        let mut rng = Rng::with_seed(seed);
        let (is_healthy, is_burn_in) = (rng.u8(..4) == 0, rng.u8(..3) == 0);
        let setup = if is_healthy {
            healthy(&mut rng, seed)
        } else {
            let site = site(&mut rng);
            let faults = (0..rng.choice([1, 1, 2, 3]).unwrap())
                .map(|_| fault(&mut rng, &site, is_burn_in))
                .collect();
            Setup::new(site, faults, seed)
        };
        let mode = match (is_burn_in, is_healthy) {
            (false, _) => Mode::Once,
            (true, false) => Mode::Watch(Some(BURN_IN)),
            (true, true) => Mode::Watch(Some(HEALTHY_BURN_IN)),
        };
        let cluster = run(setup.clone(), mode);
        healthy_runs += usize::from(is_healthy);
        no_verdicts += usize::from(cluster.outcome() == RunOutcome::NoVerdict);
        if (cluster.outcome() == RunOutcome::Clean) != is_healthy {
            println!(
                "seed {seed}, burn-in {is_burn_in}, {:?}: {:?}\n  {:?}\n  {:?} {:?}\n  {:?}",
                setup.settings.probes,
                setup.site,
                setup.faults,
                lines(&cluster, cluster.verdict().findings.iter()),
                cluster.why_incomplete(),
                cluster.verdict().notes,
            );
            wrong.push(seed);
        }
    }
    println!("seeds {seeds:?}: {healthy_runs} healthy, {no_verdicts} with no verdict");
    assert!(wrong.is_empty(), "wrong exit codes with seeds {wrong:?}");
}
