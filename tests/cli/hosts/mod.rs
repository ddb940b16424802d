//! Host selection, help and exit behaviour of the command line.

mod ansible;
mod bad_input;
mod expressions;
mod help_and_pipes;
mod host_files;
mod lists;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/cli/hosts")
        .join(name)
}

/// The command, in the directory of sample files, with no hosts from the environment.
fn fabtop(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabtop"));
    command.args(args).current_dir(data("files"));
    for variable in [
        "WCOLL",
        "SLURM_JOB_NODELIST",
        "SLURM_JOB_ID",
        "RUST_BACKTRACE",
    ] {
        command.env_remove(variable);
    }
    command
}

struct RunOutput {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl RunOutput {
    /// What it printed, with commas for line ends.
    #[track_caller]
    fn names(&self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout.trim_end().replace('\n', ",")
    }

    #[track_caller]
    fn assert_refused(&self, words: &str) {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (Some(2), ""),
            "{}",
            self.stderr
        );
        assert!(
            self.stderr.contains(words),
            "no {words:?} in:\n{}",
            self.stderr
        );
    }
}

fn run(command: &mut Command) -> RunOutput {
    run_with_input(command, "")
}

fn run_with_input(command: &mut Command, input: &str) -> RunOutput {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    RunOutput {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn hosts(args: &[&str]) -> RunOutput {
    run(fabtop(&["hosts"]).args(args))
}

/// Runs `fabtop hosts` on a host file with this content.
fn hosts_in(content: impl AsRef<[u8]>, args: &[&str]) -> RunOutput {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    run(fabtop(&["hosts", "--hostfile"]).arg(file.path()).args(args))
}
