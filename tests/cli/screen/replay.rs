//! Recording a demo, and playing it back.

use std::fs;
use std::process::Command;

use super::fabtop;
use super::pty::Pty;

/// The second that a replay has reached, and its length; both under a minute.
fn position(text: &str) -> Option<(u32, u32)> {
    let (before, after) = text.split_once("/0:")?;
    let now = before.rsplit_once("0:")?.1;
    Some((now.parse().ok()?, after.get(..2)?.parse().ok()?))
}

fn is_at(second: u32) -> impl Fn(&str) -> bool {
    move |text| position(text).is_some_and(|(now, _)| now == second)
}

#[test]
fn a_truncated_recording_of_a_demo_plays_seeks_and_loops_as_simulated() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("demo.jsonl");
    let file = path.to_str().unwrap();
    let mut demo = Pty::run(&fabtop(&["demo", "--record", file]));
    demo.wait_for(&["● rec", "16/16"]);
    demo.wait_until(|text| (3..10).any(|age| text.contains(&format!(" {age} s ago"))));
    assert_eq!(demo.press("q").exit_code(), Some(0));
    let recorded = fs::read(&path).unwrap();

    assert_eq!(
        Pty::run(&fabtop(&["demo", "--record", file])).exit_code(),
        Some(2)
    );
    assert_eq!(
        fs::read(&path).unwrap(),
        recorded,
        "a recording is never overwritten"
    );
    fs::write(&path, &recorded[..recorded.len() - 5]).unwrap();

    let mut pty = Pty::run(&fabtop(&["replay", file, "--loop"]));
    pty.resize(120, 40);
    let (_, length) = position(&pty.wait_until(|text| position(text).is_some())).unwrap();
    pty.press("p}")
        .wait_for(&["simulated", "replay", "paused", "16/16", "mid-line"]);
    pty.wait_until(is_at(length));
    pty.press("0>")
        .wait_for(&[" 0/16", "×2"])
        .wait_until(is_at(0));
    pty.press("p").wait_until(is_at(1));
    pty.wait_until(is_at(0));
    assert_eq!(pty.press("q").exit_code(), Some(0));

    let without_terminal = fabtop(&["replay", file]).output().unwrap();
    assert_eq!(without_terminal.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&without_terminal.stderr).contains("--json"));
}

#[test]
fn a_recording_that_runs_out_of_room_stops_and_the_screen_goes_on() {
    let directory = tempfile::tempdir().unwrap();
    // A limit on the size of files fails a write as a full disk does, and needs no root.
    let script = "trap '' XFSZ; ulimit -f 64; exec \"$0\" demo --record full.jsonl";
    let mut command = Command::new("sh");
    command
        .args(["-c", script, env!("CARGO_BIN_EXE_fabtop")])
        .current_dir(&directory);
    let mut pty = Pty::run(&command);
    pty.wait_until(|text| text.contains("the recording stopped") && !text.contains("● rec"));
    pty.press("e")
        .wait_for(&["Events, latest first", "the recording stopped"]);
    assert_eq!(pty.press("q").exit_code(), Some(0));
}
