//! Evidence of loss that adds up: what it counts, and what it costs.

use std::time::Duration;

use fabtop::model::{Direction, HostId, Kind};
use fabtop::sim::{Effect, Fault, Place, Repeats, Setup, Site};
use fabtop::survey::Mode;

use crate::{check, second, start};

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
