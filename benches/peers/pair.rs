//! Whether the probes keep up with the tools that only probe.

use serde_json::Value;

use crate::scorecard::{Scorecard, medians};
use crate::support::{Lab, have_programs};

const SOCKPERF_PORT: u16 = 11111;

fn iperf3_gbit(lab: &Lab, options: &str) -> f64 {
    let address = lab.fabric("n2").address();
    let output = lab.user_sh("n1", &format!("iperf3 -c {address} -t 1 --json {options}"));
    let report: Value = serde_json::from_str(&output).unwrap();
    report["end"]["sum_received"]["bits_per_second"]
        .as_f64()
        .unwrap()
        / 1e9
}

fn sockperf_rtt_us(lab: &Lab) -> f64 {
    let address = lab.fabric("n2").address();
    let command = format!("sockperf ping-pong -i {address} -p {SOCKPERF_PORT} -t 1 --full-rtt");
    let output = lab.user_sh("n1", &command);
    let (_, rest) = output.split_once("percentile 50.000 =").unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn unshaped(card: &mut Scorecard) -> Option<()> {
    have_programs(&["iperf3", "sockperf"]).then_some(())?;
    let lab = Lab::of(2).start()?;
    let address = lab.fabric("n2").address();
    lab.start_iperf3_server("n2");
    lab.start_daemon(
        "n2",
        &format!("sockperf server -i {address} -p {SOCKPERF_PORT}"),
    );
    lab.await_port("n2", SOCKPERF_PORT);

    let [rate, rtt, plain, zero_copy, sockperf] = medians(7, || {
        let report = lab.check(&[]);
        [
            report.mbit("n1", "n2") / 1e3,
            report.rtt_us("n1", "n2"),
            iperf3_gbit(&lab, ""),
            iperf3_gbit(&lab, "-Z"),
            sockperf_rtt_us(&lab),
        ]
    });

    card.show("fabtop's rate", rate, "Gb/s");
    card.show("iperf3's", plain, "Gb/s");
    card.show("iperf3's with -Z", zero_copy, "Gb/s");
    card.at_least("rate over iperf3's", rate / plain, "×", 1.0);
    card.at_least("rate over iperf3's with -Z", rate / zero_copy, "×", 1.0);
    card.show("fabtop's round trip", rtt, "µs");
    card.show("sockperf's", sockperf, "µs");
    card.at_most("round trip over sockperf's", rtt / sockperf, "×", 1.0);
    Some(())
}
