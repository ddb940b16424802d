use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::tempdir;

use super::{assert_refused_at_once, fabtop, json, run};

#[test]
fn what_cannot_be_written_or_compared_is_refused_before_any_login() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    fs::write(directory.join("taken"), "precious").unwrap();
    let other = r#"{"schema": 1, "hosts": [{"name": "gpu1"}, {"name": "gpu2"}], "pairs": []}"#;
    fs::write(directory.join("other.json"), other).unwrap();
    let cases = [
        (["--html", "missing/r.html"], "its directory does not exist"),
        (["--html", "."], "directory"),
        (["--record", "taken"], "already exists"),
        (["--record", "missing/r.jsonl"], "No such file"),
        (["--baseline", "taken"], "not a report"),
        (["--baseline", "missing.json"], "No such file"),
        (["--baseline", "other.json"], "from other hosts"),
    ];
    for ([flag, path], cause) in cases {
        assert_refused_at_once(
            directory,
            &["check", flag, path],
            &[path, cause, "Suggestion"],
        );
    }
    assert_eq!(
        fs::read_to_string(directory.join("taken")).unwrap(),
        "precious"
    );
}

#[test]
fn a_burn_in_that_reaches_its_end_is_not_cut_short() {
    let directory = tempdir().unwrap();
    let args = [
        "check",
        "--local",
        "2",
        "--no-bandwidth",
        "--duration",
        "2s",
        "--json",
    ];
    let report = json(&run(directory.path(), &args));
    assert_eq!([&report["cut_short"], &report["complete"]], [false, true]);
    assert!(report["seconds"].as_f64() >= Some(2.0));
}

#[test]
fn a_signal_to_the_whole_job_still_gives_the_json_and_html_reports() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let directory = tempdir().unwrap();
        let args = [
            "check",
            "--local",
            "2",
            "--no-bandwidth",
            "--duration",
            "1h",
        ];
        let mut command = fabtop(directory.path(), &args);
        command
            .args(["--json", "--html", "r.html", "--record", "r.jsonl"])
            .process_group(0);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("watching 2/2 hosts")));
        killpg(Pid::from_raw(child.id() as i32), signal).unwrap();

        let output = child.wait_with_output().unwrap();
        let report = json(&output);
        assert_eq!(output.status.code(), Some(3), "{report:#}");
        assert_eq!([&report["cut_short"], &report["complete"]], [true, false]);
        let reason = "no verdict: the run was cut short\n";
        assert!(output.stderr.ends_with(reason.as_bytes()), "{output:?}");

        let table = run(directory.path(), &["replay", "r.jsonl", "--csv"]);
        assert_eq!(table.status.code(), Some(3));
        assert_eq!(String::from_utf8(table.stderr).unwrap(), reason);
        let page = fs::read_to_string(directory.path().join("r.html")).unwrap();
        assert!(page.contains("cut short") && page.ends_with("</html>"));
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_does_not() {
    let directory = tempdir().unwrap();
    let check = |stdout: Stdio| {
        let mut command = fabtop(
            directory.path(),
            &["check", "--local", "2", "--no-bandwidth"],
        );
        let output = command.stdout(stdout).output().unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (code, stderr) = check(std::io::pipe().unwrap().1.into());
    assert!(code == Some(0) && !stderr.contains("error"), "{stderr}");
    let (code, stderr) = check(fs::File::create("/dev/full").unwrap().into());
    assert!(
        code == Some(2) && stderr.contains("No space left"),
        "{stderr}"
    );
}

#[test]
fn each_kind_of_run_replays_as_it_was_reported() {
    let kinds: [&[&str]; 4] = [
        &[],
        &["--no-bandwidth"],
        &["--passive"],
        &["--max-traffic", "1MB"],
    ];
    for flags in kinds {
        let directory = tempdir().unwrap();
        let args = ["check", "--local", "3", "--json", "--record", "r.jsonl"];
        let report = json(&run(directory.path(), &[&args, flags].concat()));
        let replayed = json(&run(directory.path(), &["replay", "r.jsonl", "--json"]));
        for part in [
            "rails",
            "pairs",
            "notes",
            "not_tested",
            "traffic_bytes",
            "cut_short",
            "complete",
        ] {
            assert_eq!(replayed[part], report[part], "{part} with {flags:?}");
        }
    }
}

#[test]
fn a_recording_that_lost_its_end_replays_with_no_verdict() {
    let directory = tempdir().unwrap();
    let args = ["check", "--local", "2", "--no-bandwidth", "--record", "r"];
    assert_eq!(run(directory.path(), &args).status.code(), Some(0));
    let whole = fs::read_to_string(directory.path().join("r")).unwrap();
    let last_verdict = whole.rfind(r#""verdict""#).unwrap();
    let line_start = whole[..last_verdict].rfind('\n').unwrap() + 1;
    for (length, code, last_line) in [
        (whole.len(), 0, "No findings: 2 pairs of 2 hosts probed\n"),
        (last_verdict, 3, "No verdict: the run was cut short\n"),
        (line_start, 3, "No verdict: the run was cut short\n"),
    ] {
        fs::write(directory.path().join("copy"), &whole[..length]).unwrap();
        let replayed = run(directory.path(), &["replay", "copy", "--html", "r.html"]);
        assert_eq!(replayed.status.code(), Some(code), "{replayed:?}");
        assert!(
            replayed.stdout.ends_with(last_line.as_bytes()),
            "{replayed:?}"
        );
    }
}

#[test]
fn ascii_holds_for_the_whole_report() {
    let directory = tempdir().unwrap();
    let args = ["check", "--local", "2", "--no-bandwidth", "--ascii"];
    let text = String::from_utf8(run(directory.path(), &args).stdout).unwrap();
    assert!(text.is_ascii() && text.contains(": normal"), "{text}");
}

#[test]
fn a_baseline_that_was_cut_short_is_used_with_a_note() {
    let directory = tempdir().unwrap();
    let args = ["check", "--local", "2", "--no-bandwidth", "--json"];
    let mut old = json(&run(directory.path(), &args));
    old["cut_short"] = true.into();
    fs::write(directory.path().join("old.json"), old.to_string()).unwrap();
    let output = run(
        directory.path(),
        &[&args[..], &["--baseline", "old.json"]].concat(),
    );
    let note = "the baseline was cut short";
    assert!(json(&output)["notes"].to_string().contains(note));
    assert!(String::from_utf8_lossy(&output.stderr).contains(note));
}
