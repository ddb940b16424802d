//! Telling others' traffic from fabtop's own.

use super::*;
use crate::units::Bytes;
use crate::wire::facts::Link;
use crate::wire::ports::Traffic;

/// A 1,000 Mb/s port after each second, in which its counter and its agent saw these megabits sent.
fn job_seen(seconds: &[(u64, u64)]) -> Vec<Option<u64>> {
    let mut port = Port::new(PortFacts::default());
    let mut sample = PortSample {
        link: Link {
            speed: Some(BitsPerSec::from_mbps(1000)),
            ..Link::default()
        },
        ..PortSample::default()
    };
    let mut all = Traffic::default();
    let mut seen = Vec::new();
    for (second, (counted, own)) in (0..).zip([&(0, 0)].into_iter().chain(seconds)) {
        all.sent += Bytes(counted * 125_000);
        all.received += Bytes(counted * 5_000);
        sample.own.sent += Bytes(own * 125_000);
        sample.traffic = Some(all);
        port.record(&sample, Duration::from_secs(second), Moment::START);
        assert_eq!(port.load.is_some(), second > 0);
        seen.push(port.job_traffic(None).map(|rate| rate.0 / 1_000_000));
    }
    seen.split_off(1)
}

#[test]
fn a_job_is_more_than_a_hundredth_of_the_line_rate() {
    assert_eq!(job_seen(&[(9, 0)]), [None]);
    assert_eq!(job_seen(&[(11, 0)]), [Some(11)]);
}

#[test]
fn a_job_shows_beside_probes_and_outlasts_its_pauses() {
    assert_eq!(job_seen(&[(70, 20), (70, 20)]), [Some(40); 2]);
    let mut seconds = [(0, 0); 7];
    seconds[0] = (300, 0);
    let busy = job_seen(&seconds).into_iter().flatten().count();
    assert!((3..=5).contains(&busy), "{busy}");
}

#[test]
fn a_job_that_starts_later_shows_within_a_second() {
    let seen = job_seen(&[(0, 0), (0, 0), (0, 0), (0, 0), (0, 0), (300, 0)]);
    assert!(seen[5].is_some());
}

#[test]
fn own_bursts_are_never_a_job_however_late_the_nic_counts_them() {
    let sweep = [0, 700, 700, 700, 700, 700, 700, 0, 0, 0, 0, 0, 50, 0, 0, 0];
    for lag in 0..=2 {
        let counted = std::iter::repeat_n(0, lag).chain(sweep.map(|own| own * 13 / 10));
        let seen = job_seen(&Vec::from_iter(counted.zip(sweep)));
        assert_eq!(seen, [None; 16], "{lag} s late");
    }
}

#[test]
fn neither_a_reset_nor_a_burst_that_is_not_yet_counted_is_a_job() {
    let mut port = Port::new(PortFacts::default());
    for (second, sent, probing) in [(0, 1 << 40, false), (1, 5, false), (2, 1 << 30, true)] {
        let traffic = Traffic {
            sent: Bytes(sent),
            ..Traffic::default()
        };
        let sample = PortSample {
            traffic: Some(traffic),
            probing,
            ..PortSample::default()
        };
        port.record(&sample, Duration::from_secs(second), Moment::START);
        assert_eq!(port.job_traffic(None), None);
    }
}
