use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{assert_refused_at_once, fabtop};
use crate::skip::have_programs;

const TIMEOUT: Duration = Duration::from_secs(30);

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(flags: &[&str]) -> Self {
        let args = ["serve", "--local", "3", "--listen", "127.0.0.1:0"];
        let mut child = fabtop(Path::new("."), &args)
            .args(flags)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        let address = log.find_map(|line| {
            let line = line.unwrap();
            Some(
                line.strip_prefix("serving http://")?
                    .replace("/metrics", ""),
            )
        });
        Self {
            address: address.unwrap(),
            child,
        }
    }

    fn send(&self, request: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.write_all(request).unwrap();
        stream
    }

    fn ask(&self, request: &str) -> String {
        let mut answer = String::new();
        let mut stream = self.send(format!("{request} HTTP/1.1\r\nHost: head\r\n\r\n").as_bytes());
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    fn metrics_once(&self, condition: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let answer = self.ask("GET /metrics");
            let (_, metrics) = answer.split_once("\r\n\r\n").unwrap();
            if condition(metrics) {
                return metrics.into();
            }
            assert!(Instant::now() < deadline, "{answer}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn traffic(metrics: &str) -> f64 {
    let mut lines = metrics.lines();
    let value = lines.find_map(|line| line.strip_prefix("fabtop_probe_traffic_bytes_total "));
    value.unwrap().parse().unwrap()
}

fn promtool(args: &[&str], input: &str) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    let mut command = Command::new("promtool");
    command.args(args).current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = command.stdin(file.reopen().unwrap()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn promtool_passes_the_metrics_and_there_are_no_bursts_unless_asked() {
    if !have_programs(&["promtool"]) {
        return;
    }
    let is_swept = |metrics: &str| metrics.matches("state=\"ok\"} 2\n").count() == 3;
    let metrics = Server::start(&[]).metrics_once(is_swept);
    assert!(
        metrics.contains("fabtop_port_round_trip_seconds{"),
        "{metrics}"
    );
    assert!(!metrics.contains("burst_rate"), "{metrics}");
    promtool(&["check", "metrics"], &metrics);
}

#[test]
fn a_configured_rate_is_no_finding_while_bursts_are_off() {
    let server = Server::start(&["--expect-bandwidth", "100G"]);
    let metrics = server.metrics_once(|metrics| metrics.contains("fabtop_verdict_complete 1\n"));
    assert!(!metrics.contains("untested"), "{metrics}");
}

#[test]
fn promtool_passes_every_metric_that_a_faulty_cluster_has() {
    if !have_programs(&["promtool"]) {
        return;
    }
    let mut player = fabtop::recording::Player::open(Path::new(super::RECORDING)).unwrap();
    player.seek(player.length()).unwrap();
    let metrics = fabtop::report::metrics::render(player.cluster());
    for name in [
        "finding_active{",
        "host_power_watts{",
        "port_burst_rate_bytes_per_second{",
    ] {
        assert!(metrics.contains(name), "no {name} in {metrics}");
    }
    promtool(&["check", "metrics"], &metrics);
}

#[test]
fn the_example_rules_fire_when_they_should() {
    if have_programs(&["promtool"]) {
        promtool(&["check", "rules", "contrib/alerts.yml"], "");
        promtool(&["test", "rules", "tests/cli/reports/alerts.test.yml"], "");
    }
}

#[test]
fn slow_and_garbled_clients_disturb_neither_others_nor_the_probes() {
    let server = Server::start(&[]);
    let stalled: Vec<_> = (0..100).map(|_| server.send(b"GET /metrics HT")).collect();
    let _deaf = server.send(b"GET /metrics HTTP/1.1\r\n\r\n");
    let _garbled = server.send(b"\x16\x03\x01\xff\x00 not HTTP\r\n\r\n");
    let _endless = server.send(format!("GET /{}", "a".repeat(20_000)).as_bytes());

    let before = traffic(&server.metrics_once(|_| true));
    server.metrics_once(|metrics| traffic(metrics) > before);
    for (request, status) in [
        ("GET /metrics?x=1", 200),
        ("GET /other", 404),
        ("POST /metrics", 405),
    ] {
        assert!(
            server
                .ask(request)
                .starts_with(&format!("HTTP/1.1 {status}")),
            "{request}"
        );
    }
    // The first were dropped to make room, and the last run out of time.
    for mut stream in stalled {
        let ending = stream
            .read_to_end(&mut Vec::new())
            .map_err(|error| error.kind());
        assert_ne!(ending, Err(std::io::ErrorKind::WouldBlock));
    }
}

#[test]
fn an_address_that_is_taken_is_refused_before_any_login() {
    let (directory, holder) = (
        tempfile::tempdir().unwrap(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let address = holder.local_addr().unwrap().to_string();
    let words = [&address, "already in use", "give --listen another port"];
    assert_refused_at_once(directory.path(), &["serve", "--listen", &address], &words);
}
