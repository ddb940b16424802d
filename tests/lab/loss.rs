//! Loss that small pings on idle hosts don't show, and drops that are no fault.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use crate::support::{Lab, assert_says, have_programs};

fn lab_without_offload() -> Option<Lab> {
    let lab = Lab::of(4).mbit(200).start()?;
    for host in lab.hosts() {
        lab.fabric(host).disable_offload();
    }
    Some(lab)
}

#[test]
fn lost_long_frames_are_loss() {
    let Some(lab) = lab_without_offload() else {
        return;
    };
    lab.fabric("n3").lose_matching("meta length gt 1000", 2.0);
    let report = lab.check(&[]);
    let finding = report.assert_only("loss", &["n3"]);
    assert_says(finding, &["only long frames suffer"]);
    assert_eq!(finding["direction"], "in", "{report}");
    assert!(
        report.pair("n2", "n3")["loss"].as_f64() > Some(0.0),
        "{report}"
    );
}

#[test]
fn retransmissions_are_loss_only_if_they_persist_at_a_gentle_pace() {
    let Some(lab) = lab_without_offload() else {
        return;
    };
    for host in lab.hosts() {
        // A buffer of 12 frames overflows under each burst.
        lab.fabric(host).unshape();
        lab.fabric(host).shape_in_with_buffer(200, 12);
    }
    let retransmitted = || {
        let counters = lab.sh("n1", "nstat --ignore --noupdate --zeros TcpRetransSegs");
        let count = counters.split_whitespace().nth(2).unwrap();
        count.parse::<u64>().unwrap()
    };
    let report = lab.check(&[]);
    assert!(
        retransmitted() > 10,
        "the buffers dropped nothing: {report}"
    );
    assert!(
        report
            .findings()
            .iter()
            .all(|found| found["kind"] != "loss"),
        "{report}"
    );

    for host in lab.hosts() {
        lab.fabric(host).shape(200);
    }
    lab.fabric("n2")
        .lose_matching("meta l4proto tcp meta length gt 1000", 2.0);
    let report = lab.check(&[]);
    assert_says(
        report.assert_only("loss", &["n2"]),
        &["TCP retransmits even when paced"],
    );
}

#[test]
fn short_outages_that_repeat_add_up() {
    let Some(lab) = Lab::of(4).mbit(200).start() else {
        return;
    };
    let is_over = AtomicBool::new(false);
    let report = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                thread::sleep(Duration::from_millis(1500));
                lab.fabric("n2")
                    .lose_everything_for(Duration::from_millis(500));
            }
        });
        let report = lab.check(&["--no-bandwidth", "--duration", "14s"]);
        is_over.store(true, Relaxed);
        report
    });
    let finding = report.assert_only("loss", &["n2"]);
    assert_says(finding, &["short outages"]);
    assert!(
        (3..=8).contains(&finding["count"].as_u64().unwrap()),
        "{report}"
    );
}

#[test]
fn a_busy_host_that_loses_more_than_other_busy_hosts_is_named() {
    if !have_programs(&["iperf3"]) {
        return;
    }
    let Some(lab) = Lab::of(4).mbit(500).start() else {
        return;
    };
    lab.start_job("n1", "n2", Some(200));
    lab.start_job("n3", "n4", Some(200));
    lab.fabric("n4").lose_matching("meta l4proto udp", 10.0);
    let report = lab.check(&[]);
    assert_says(report.assert_only("loss", &["n4"]), &["runs a job"]);
}
