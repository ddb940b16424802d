//! Evidence of loss that adds up: what it counts, and what it costs.

use std::time::Duration;

use fabtop::model::{Direction, HostId, Kind};
use fabtop::sim::{Effect, Fault, Place, Repeats, Setup, Site};
use fabtop::survey::Mode;

use crate::{check, lines, second, start};

fn site(hosts: usize) -> Site {
    Site {
        hosts,
        ..Site::default()
    }
}

#[test]
fn a_burn_in_of_a_minute_counts_short_outages() {
    let outages = Fault {
        from_second: 4.0,
        repeats: Some(Repeats {
            for_seconds: 0.5,
            every_seconds: 5.0,
        }),
        ..Fault::new(Place::Host(2), Effect::Outage, Direction::Both)
    };
    for (seed, hosts) in (0..).zip([3, 4, 8, 32, 100]) {
        let setup = Setup::new(site(hosts), vec![outages.clone()], seed);
        let mut simulation = start(setup, Mode::Watch(Some(Duration::from_secs(60))));
        simulation.run_until(second(80.0)).unwrap();
        let findings = &simulation.survey().cluster().verdict().findings;
        let [seen] = &findings[..] else {
            panic!("{hosts} hosts: {findings:#?}");
        };
        assert_eq!(seen.finding.kind, Kind::Loss);
        assert_eq!(seen.finding.hosts, [HostId(1)]);
        assert!((9..=12).contains(&seen.count), "{hosts} hosts: {seen:#?}");
    }
}

#[test]
fn retransmissions_on_every_pair_cost_seconds_and_leave_nothing_open() {
    let shallow = Fault::new(
        Place::Fabric,
        Effect::DropsAtFullSpeed(0.03),
        Direction::Both,
    );
    let (plain, plain_end) = check(Setup::new(site(64), Vec::new(), 1));
    let (cluster, end) = check(Setup::new(site(64), vec![shallow], 1));
    assert!(cluster.verdict().findings.is_empty());
    assert_eq!(cluster.verdict().not_tested, plain.verdict().not_tested);
    let longer = end.since(plain_end);
    assert!(longer < Duration::from_secs(10), "{longer:?}");
}

/// Early in the sweep a healthy host's only train may be the one to the lossy host.
#[test]
fn a_lossy_host_among_busy_ones_is_named_whenever_their_usual_loss_is_estimated() {
    for seed in 0..60 {
        let everywhere = |effect| Fault::new(Place::Fabric, effect, Direction::Both);
        let faults = vec![
            everywhere(Effect::RunsJob),
            everywhere(Effect::DelaysMicros(seed * 500)),
            Fault::new(
                Place::Host(seed as u32 % 4 + 1),
                Effect::Loses(0.1),
                Direction::In,
            ),
        ];
        let (cluster, _) = check(Setup::new(site(4), faults, seed));
        let found = lines(&cluster, cluster.verdict().findings.iter());
        assert_eq!(found, [format!("loss n{} in", seed % 4 + 1)], "seed {seed}");
    }
}
