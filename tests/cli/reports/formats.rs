//! Files that a release has written must open for ever. Never make these samples again.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use fabtop::model::{BaselinePair, HostSpec};
use serde_json::{Value, json};

use super::run;

pub const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats");

/// All of `old` is in `new`, which may have more fields.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                let new = new
                    .get(key)
                    .unwrap_or_else(|| panic!("{place}.{key} is gone"));
                assert_keeps(old, new, &format!("{place}.{key}"));
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_keeps(old, new, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

/// Runs that format 1 let pass, with the reason why they have no verdict.
const INCOMPLETE_IN_FORMAT_1: [(&str, &str); 3] = [
    ("1-busy", "hosts_busy"),
    ("1-sigterm", "cut_short"),
    ("1-unexplained", "unexplained"),
];

/// The `NAME` of each `recording-NAME.jsonl`, beside which lies its `report-NAME.json`.
fn samples() -> Vec<String> {
    let name = |entry: io::Result<DirEntry>| {
        let file = entry.unwrap().file_name().into_string().unwrap();
        Some(
            file.strip_prefix("recording-")?
                .strip_suffix(".jsonl")?
                .to_owned(),
        )
    };
    fs::read_dir(FORMATS).unwrap().filter_map(name).collect()
}

fn report_path(sample: &str) -> PathBuf {
    Path::new(FORMATS).join(format!("report-{sample}.json"))
}

fn original_report(sample: &str) -> Value {
    serde_json::from_slice(&fs::read(report_path(sample)).unwrap()).unwrap()
}

#[test]
fn every_recording_gives_the_report_and_the_exit_code_of_its_run() {
    for sample in samples() {
        let file = format!("recording-{sample}.jsonl");
        let output = run(Path::new(FORMATS), &["replay", &file, "--json"]);
        let (mut original, replayed) = (original_report(&sample), super::json(&output));
        // The release differs, and a replay ends with its last line, a moment before the run did.
        original["version"] = replayed["version"].clone();
        original["seconds"] = replayed["seconds"].clone();
        // Format 1 said "no cable" also of a port that is down.
        let pairs = original["pairs"].as_array_mut().unwrap().iter_mut();
        for (old, new) in pairs.zip(replayed["pairs"].as_array().unwrap()) {
            let is_down = new["error"]
                .as_str()
                .is_some_and(|error| error.ends_with(" is down"));
            if is_down && old["error"] == "no cable joins the two hosts" {
                old["error"] = new["error"].clone();
            }
        }
        assert_keeps(&original, &replayed, &sample);

        let mut incomplete = INCOMPLETE_IN_FORMAT_1.iter();
        let reason = incomplete.find_map(|(name, reason)| (*name == sample).then_some(*reason));
        let code = if original["findings"] != json!([]) {
            1
        } else if let Some(reason) = reason {
            assert_eq!(replayed["incomplete"][0]["reason"], reason);
            3
        } else if original["complete"] == false {
            3
        } else {
            0
        };
        assert_eq!(output.status.code(), Some(code), "{sample}");
    }
}

#[test]
fn the_samples_of_format_1_hold_each_of_its_17_kinds_of_finding() {
    let mut kinds = BTreeSet::new();
    for sample in samples().iter().filter(|name| name.starts_with('1')) {
        let report = original_report(sample);
        let findings = report["findings"].as_array().unwrap().iter();
        kinds.extend(findings.map(|finding| finding["kind"].to_string()));
    }
    assert_eq!(kinds.len(), 17, "{kinds:?}");
}

#[test]
fn findings_of_format_1_get_their_culprits() {
    let mut culprits = BTreeSet::new();
    for sample in samples().iter().filter(|name| name.starts_with('1')) {
        let file = format!("recording-{sample}.jsonl");
        let report = super::json(&run(Path::new(FORMATS), &["replay", &file, "--json"]));
        for finding in report["findings"].as_array().unwrap() {
            let [kind, culprit] = ["kind", "culprit"].map(|key| finding[key].as_str().unwrap());
            culprits.extend(
                kind.strip_prefix("slow_")
                    .map(|kind| format!("{kind}: {culprit}")),
            );
        }
    }
    let expected = ["fabric: rail", "host: host", "link: pair", "uplink: group"];
    assert_eq!(Vec::from_iter(culprits), expected);
}

#[test]
fn a_report_of_schema_1_is_a_baseline_with_the_pairs_that_no_finding_affects() {
    let hosts = ["n1", "n2", "n3", "n4", "n5"].map(HostSpec::named);
    let earlier = fabtop::input::baseline::load(&report_path("1"), &hosts).unwrap();
    let (baseline, note) = (earlier.pairs, earlier.note);
    assert!(
        note.unwrap()
            .contains("2 findings (unreachable, slow_host)")
    );
    let pairs = Vec::<BaselinePair>::from(baseline);
    assert_eq!(pairs.len(), 9);
    for old in pairs {
        let mbit = old.rate.unwrap().0 / 1_000_000;
        assert!((170..210).contains(&mbit) && old.p50.is_some(), "{old:?}");
    }
}
