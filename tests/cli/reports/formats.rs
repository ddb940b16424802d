//! Files that a release has written must open for ever. Never make these samples again.

use std::fs;
use std::path::Path;

use fabtop::cluster::BaselinePair;
use fabtop::inventory::HostSpec;
use serde_json::Value;

use super::{RECORDING, REPORT, json, run};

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

#[test]
fn a_recording_of_format_1_gives_the_report_that_its_run_gave() {
    let output = run(Path::new("."), &["replay", RECORDING, "--json"]);
    let replayed = json(&output);
    let findings = replayed["findings"].as_array().unwrap().iter();
    let found: Vec<_> = findings
        .map(|finding| [&finding["kind"], &finding["hosts"][0]])
        .collect();
    assert_eq!(found, [["unreachable", "n5"], ["slow_host", "n3"]]);
    assert_eq!(output.status.code(), Some(1));

    let mut original: Value = serde_json::from_slice(&fs::read(REPORT).unwrap()).unwrap();
    // The release differs, and a replay ends with its last line, a moment before the run did.
    original["version"] = replayed["version"].clone();
    original["seconds"] = replayed["seconds"].clone();
    assert_keeps(&original, &replayed, "report");
}

#[test]
fn a_report_of_schema_1_is_a_baseline_with_all_its_pairs() {
    let hosts = ["n1", "n2", "n3", "n4", "n5"].map(HostSpec::named);
    let baseline = fabtop::report::baseline::load(Path::new(REPORT), &hosts).unwrap();
    let pairs = Vec::<BaselinePair>::from(baseline);
    assert_eq!(pairs.len(), 12);
    for old in pairs {
        let mbit = old.rate.unwrap().0 / 1_000_000;
        let expected = if old.pair.from.0 == 2 {
            40..55
        } else {
            170..210
        };
        assert!(expected.contains(&mbit) && old.p50.is_some(), "{old:?}");
    }
}
