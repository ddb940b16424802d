//! Reports, recordings and metrics, from agents on this machine and from kept files.

mod check;
mod diff;
mod formats;
mod html;
mod serve;

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const RECORDING: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/formats/recording-1.jsonl"
);

fn fabtop(directory: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabtop"));
    command.current_dir(directory).args(args);
    command
}

fn run(directory: &Path, args: &[&str]) -> Output {
    fabtop(directory, args).output().unwrap()
}

fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

/// `args` are refused, with `words`, before any agent is started.
#[track_caller]
fn assert_refused_at_once(directory: &Path, args: &[&str], words: &[&str]) {
    let login = [
        "-w",
        "n[1-2]",
        "-R",
        "exec",
        "--exec",
        "sh -c 'touch started' %h",
    ];
    let output = fabtop(directory, args).args(login).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{stderr}");
    assert!(words.iter().all(|word| stderr.contains(word)), "{stderr}");
    assert!(output.stdout.is_empty() && !directory.join("started").exists());
}
