//! `fabtop study` as it is typed.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The exit code, and all that was printed.
fn study(args: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabtop"));
    let output = command.arg("study").args(args.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn bad_input_is_refused_with_the_reason() {
    let cases = [
        (
            "model --local 2",
            "needs at least 3 hosts and has 2 hosts: it takes a third",
        ),
        ("energy --local 1", "needs at least 2 hosts and has 1 host"),
        ("power --local 2", "energy, wait, jitter, model, priority"),
        ("priority --local 2 --tos 46", "a multiple of 4"),
        ("jitter --local 2 --message-size 1GB", "from 1B to 64MiB"),
    ];
    for (args, reason) in cases {
        let (code, text) = study(args);
        assert!(code == 2 && text.contains(reason), "{args}: {text}");
    }
}

#[test]
fn the_text_has_advice_a_table_a_chart_and_progress() {
    let args = "jitter --local 3 --pattern all-to-all --message-size 4KiB --max-time 10s --dvfs --force-load";
    let (code, text) = study(args);
    assert_eq!(code, 0, "{text}");
    let expected = [
        " s left",
        "an all-to-all of 4 KiB",
        "slowdown",
        "█",
        "Note: --dvfs has no effect",
    ];
    assert!(text.starts_with("Advice: "), "{text}");
    for part in expected {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[test]
fn a_study_that_cannot_finish_within_max_time_has_no_verdict() {
    // Its 12 trials take at least 100 ms each.
    let (code, text) = study("wait --local 2 --max-time 1s --force-load");
    // 2 if the time ran out before any agent was up.
    assert!(matches!(code, 2 | 3), "{text}");
    assert!(text.contains("--max-time ran out"), "{text}");
}

#[test]
fn an_interrupted_study_has_no_verdict() {
    let mut child = Command::new(env!("CARGO_BIN_EXE_fabtop"))
        .args("study jitter --local 2 --message-size 4KiB --force-load --json".split(' '))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(log.any(|line| !line.unwrap().contains("starting agents")));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();

    let output = child.wait_with_output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(3), "{output:?}");
    assert_eq!(report["complete"], false);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains("no verdict: missing the end"), "{stderr}");
}
