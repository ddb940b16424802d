use nix::sys::signal::Signal;
use serde_json::Value;

use super::Running;
use crate::support::{HEAD, Lab, Outcome, have_programs, holds_within};

const PROMETHEUS: &str = "127.0.0.1:9090";
const SETTINGS: &str = "
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: fabtop
    static_configs: [{targets: ['127.0.0.1:9477']}]
";

fn start_prometheus(lab: &Lab) -> Running {
    lab.file("alerts.yml", include_str!("../../../contrib/alerts.yml"));
    let mut command = lab.user_command(HEAD, "prometheus");
    command.args(["--config.file", &lab.file("prometheus.yml", SETTINGS)]);
    command.args([
        "--storage.tsdb.path=/tmp/tsdb",
        "--web.listen-address",
        PROMETHEUS,
    ]);
    Running::start(lab, "prometheus", command)
}

/// The series that Prometheus gives, or none while it is starting.
fn query(lab: &Lab, expression: &str) -> Vec<Value> {
    let server = format!("http://{PROMETHEUS}");
    let mut command = lab.user_command(HEAD, "promtool");
    command.args(["query", "instant", "--format=json", &server, expression]);
    serde_json::from_str(&Outcome::of(&mut command).stdout).unwrap_or_default()
}

#[track_caller]
fn await_series(lab: &Lab, expression: &str) -> Vec<Value> {
    let mut series = Vec::new();
    let came = holds_within(40, || {
        series = query(lab, expression);
        !series.is_empty()
    });
    assert!(came, "nothing for {expression}");
    series
}

#[test]
fn prometheus_returns_a_planted_fault_and_raises_its_alert() {
    if !have_programs(&["prometheus", "promtool"]) {
        return;
    }
    let Some(lab) = Lab::of(5).mbit(200).start() else {
        return;
    };
    lab.fabric("n4").shape_out(50);
    let serve = Running::start(
        &lab,
        "serve",
        lab.fabtop(&["serve", "-w", "n[1-5]", "--budget", "2"]),
    );
    let prometheus = start_prometheus(&lab);

    let active = await_series(&lab, "fabtop_finding_active == 1");
    let labels = ["kind", "host", "port", "direction"].map(|name| &active[0]["metric"][name]);
    assert_eq!(labels, ["slow_host", "n4", "eth1", "out"]);
    assert_eq!(active.len(), 1, "{active:#?}");
    let slow = query(
        &lab,
        r#"8 * fabtop_port_burst_rate_bytes_per_second{direction="out"} < 55e6 > 40e6"#,
    );
    assert!(
        slow.len() == 1 && slow[0]["metric"]["host"] == "n4",
        "{slow:#?}"
    );
    await_series(&lab, r#"ALERTS{alertname="FabtopLinkFault",host="n4"}"#);

    // The manual's queries are valid, and find the fault too.
    let manual = include_str!("../../../docs/metrics.md");
    let mut examples = manual
        .lines()
        .filter(|line| line.starts_with("(fabtop_finding_active"));
    assert_eq!(
        query(&lab, examples.next().unwrap())[0]["metric"]["host"],
        "n4"
    );

    prometheus.end_with(Signal::SIGKILL);
    let served = serve.end_with(Signal::SIGTERM);
    assert!(
        served.code == 0 && served.stderr.contains("found: n4 sends at"),
        "{served:#?}"
    );
    lab.assert_nothing_left(5);
}
