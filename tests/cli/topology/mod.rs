//! `fabtop topology` on files.

mod captures;
mod faults;
mod outputs;
mod plans;
mod subnet;

use std::fs;
use std::process::{Command, Output};

use itertools::Itertools;
use serde_json::Value;

use self::subnet::{Link, Subnet};

/// Runs in a folder that holds these files, by name and contents.
fn run(files: &[(&str, &str)], args: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabtop"));
    command.current_dir(&folder).args(args).output().unwrap()
}

fn print(topology: &str, format: &str) -> Output {
    run(
        &[("net", topology)],
        &["topology", "--topology", "net", format],
    )
}

fn stdout(output: Output) -> String {
    String::from_utf8(output.stdout).unwrap()
}

/// The report, whose exit code must agree with it.
fn json(output: &Output) -> Value {
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let code = match (
        items(&report["findings"]).is_empty(),
        report["complete"] == true,
    ) {
        (false, _) => 1,
        (true, true) => 0,
        (true, false) => 3,
    };
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    report
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn texts(list: &Value) -> Vec<&str> {
    items(list)
        .iter()
        .map(|item| item.as_str().unwrap())
        .collect()
}

/// Each finding as its kind and its culprits: `link_missing leaf2`, `miscabled n3`, `link_degraded leaf1-spine2`.
fn culprits(report: &Value) -> Vec<String> {
    let cable = |cable: &Value| {
        ["a", "b"]
            .map(|end| cable[end]["node"].as_str().unwrap())
            .join("-")
    };
    let line = |finding: &Value| {
        let names = match finding["culprit"].as_str().unwrap() {
            "host" => texts(&finding["hosts"]).join(" "),
            "switch" => texts(&finding["switches"]).join(" "),
            _ => items(&finding["cables"]).iter().map(cable).join(" "),
        };
        format!("{} {names}", finding["kind"].as_str().unwrap())
    };
    items(&report["findings"])
        .iter()
        .map(line)
        .sorted()
        .collect()
}

impl Subnet {
    fn link(&mut self, lower: &str, upper: &str) -> &mut Link {
        let mut links = self.links.iter_mut();
        links
            .find(|link| link.ends[0].0 == lower && link.ends[1].0 == upper)
            .unwrap()
    }

    fn unplug(&mut self, lower: &str, upper: &str) {
        let ends = self.link(lower, upper).ends.clone();
        self.links.retain(|link| link.ends != ends);
    }

    /// The two cables change their upper ends.
    fn swap(&mut self, [a, b]: [(&str, &str); 2]) {
        let ends = [a, b].map(|(lower, upper)| self.link(lower, upper).ends[1].clone());
        let [for_b, for_a] = ends;
        self.link(a.0, a.1).ends[1] = for_a;
        self.link(b.0, b.1).ends[1] = for_b;
    }

    fn report(&self) -> Value {
        json(&print(&self.text(), "--json"))
    }
}
