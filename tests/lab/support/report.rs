//! What a run of fabtop gave, and assertions that show the whole of it when they fail.

use std::fmt;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

/// A finished command.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let started = Instant::now();
        Self::new(&command.output().unwrap(), started.elapsed())
    }

    pub fn new(output: &Output, elapsed: Duration) -> Self {
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            elapsed,
        }
    }
}

/// A finished `check --json`. Display it in an assertion's message.
#[derive(Clone, Debug)]
pub struct Report {
    pub code: i32,
    /// `Null` if nothing was printed.
    pub json: Value,
    pub stderr: String,
    pub elapsed: Duration,
}

impl From<Outcome> for Report {
    fn from(outcome: Outcome) -> Self {
        let json = match outcome.stdout.as_str() {
            "" => Value::Null,
            text => serde_json::from_str(text).unwrap_or_else(|e| panic!("{e}: {outcome:#?}")),
        };
        Self {
            code: outcome.code,
            json,
            stderr: outcome.stderr,
            elapsed: outcome.elapsed,
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn texts(list: &Value) -> Vec<&str> {
    items(list).iter().filter_map(Value::as_str).collect()
}

impl Report {
    pub fn hosts(&self) -> &[Value] {
        items(&self.json["hosts"])
    }

    pub fn pairs(&self) -> &[Value] {
        items(&self.json["pairs"])
    }

    pub fn findings(&self) -> &[Value] {
        items(&self.json["findings"])
    }

    pub fn notes(&self) -> Vec<&str> {
        texts(&self.json["notes"])
    }

    #[track_caller]
    pub fn host(&self, name: &str) -> &Value {
        let found = self.hosts().iter().find(|host| host["name"] == name);
        found.unwrap_or_else(|| panic!("no host {name} in {self}"))
    }

    /// The pair on the first rail that has it.
    #[track_caller]
    pub fn pair(&self, from: &str, to: &str) -> &Value {
        let found = self
            .pairs()
            .iter()
            .find(|p| p["from"] == from && p["to"] == to);
        found.unwrap_or_else(|| panic!("no pair {from} → {to} in {self}"))
    }

    /// A pair's bandwidth in Mb/s.
    #[track_caller]
    pub fn mbit(&self, from: &str, to: &str) -> f64 {
        let rate = self.pair(from, to)["bits_per_second"].as_f64();
        rate.unwrap_or_else(|| panic!("no rate for {from} → {to} in {self}")) / 1e6
    }

    /// A pair's median round trip in µs.
    #[track_caller]
    pub fn rtt_us(&self, from: &str, to: &str) -> f64 {
        let rtt = self.pair(from, to)["rtt_us"]["p50"].as_f64();
        rtt.unwrap_or_else(|| panic!("no round trip for {from} → {to} in {self}"))
    }

    /// The networks that were probed, in order and each once.
    pub fn networks(&self) -> Vec<&str> {
        let mut networks: Vec<_> = self
            .pairs()
            .iter()
            .filter_map(|p| p["network"].as_str())
            .collect();
        networks.sort_unstable();
        networks.dedup();
        networks
    }

    /// No finding, and exit code 0.
    #[track_caller]
    pub fn assert_clean(&self) -> &Self {
        self.assert_findings(&[])
    }

    /// Whether it has exactly these findings, each a kind and its hosts in any order.
    pub fn has_findings(&self, expected: &[(&str, &[&str])]) -> bool {
        fn sorted<'a>(mut findings: Vec<(&'a str, Vec<&'a str>)>) -> Vec<(&'a str, Vec<&'a str>)> {
            findings
                .iter_mut()
                .for_each(|(_, hosts)| hosts.sort_unstable());
            findings.sort();
            findings
        }
        let found = self.findings().iter();
        let found = found.map(|f| (f["kind"].as_str().unwrap(), texts(&f["hosts"])));
        let wanted = expected.iter().map(|(kind, hosts)| (*kind, hosts.to_vec()));
        sorted(found.collect()) == sorted(wanted.collect())
    }

    /// Exactly these findings, and the exit code to match.
    #[track_caller]
    pub fn assert_findings(&self, expected: &[(&str, &[&str])]) -> &Self {
        assert!(
            self.has_findings(expected),
            "expected {expected:?} in {self}"
        );
        assert_eq!(self.code, i32::from(!expected.is_empty()), "{self}");
        self
    }

    /// Exactly one finding, which is returned.
    #[track_caller]
    pub fn assert_only(&self, kind: &str, hosts: &[&str]) -> &Value {
        &self.assert_findings(&[(kind, hosts)]).findings()[0]
    }

    /// Exactly `count` pairs, each `ok` and with a round trip and a rate.
    #[track_caller]
    pub fn assert_measured(&self, count: usize) -> &Self {
        let measured = |pair: &&Value| {
            let figures = [&pair["rtt_us"]["p50"], &pair["bits_per_second"]];
            pair["state"] == "ok" && figures.iter().all(|figure| figure.as_f64() > Some(0.0))
        };
        let counts = (
            self.pairs().len(),
            self.pairs().iter().filter(measured).count(),
        );
        assert_eq!(
            counts,
            (count, count),
            "pairs listed and measured in {self}"
        );
        self
    }

    /// Some note holds `words`.
    #[track_caller]
    pub fn assert_not_tested(&self, words: &str) -> &Self {
        assert!(
            self.json["not_tested"].to_string().contains(words),
            "{self}"
        );
        self
    }

    #[track_caller]
    pub fn assert_note(&self, words: &str) -> &Self {
        let found = self.notes().iter().any(|note| note.contains(words));
        assert!(found, "no note says {words:?} in {self}");
        self
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (code, elapsed, bytes) = (self.code, self.elapsed, &self.json["traffic_bytes"]);
        writeln!(
            f,
            "a run of {elapsed:.1?} and {bytes} bytes, with exit code {code}"
        )?;
        for pair in self.pairs() {
            let text = |key| pair[key].as_str().unwrap_or_default();
            let figure = |value: &Value, unit: f64| {
                value
                    .as_f64()
                    .map_or("-".to_owned(), |v| format!("{:.1}", v / unit))
            };
            writeln!(
                f,
                "  {} → {} {} {}: {} Mb/s, {} µs, {}% lost{} {}",
                text("from"),
                text("to"),
                text("network"),
                text("state"),
                figure(&pair["bits_per_second"], 1e6),
                figure(&pair["rtt_us"]["p50"], 1.0),
                figure(&pair["loss"], 0.01),
                if pair["cpu_bound"] == true {
                    ", cpu_bound"
                } else {
                    ""
                },
                text("error"),
            )?;
        }
        let failed = self.hosts().iter().filter(|host| host["state"] != "up");
        for item in failed
            .chain(self.findings())
            .chain(items(&self.json["notes"]))
            .chain(items(&self.json["not_tested"]))
        {
            writeln!(f, "  {item}")?;
        }
        write!(f, "{}", self.stderr)
    }
}

/// The summary, the evidence or the advice of a finding holds each of `phrases`.
#[track_caller]
pub fn assert_says(finding: &Value, phrases: &[&str]) {
    let text = ["summary", "evidence", "advice"]
        .map(|key| finding[key].to_string())
        .concat();
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in {finding:#}");
    }
}
