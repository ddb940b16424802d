//! What `check` and `serve` hand over, from real hosts.

mod check;
mod serve;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::support::{Lab, Outcome, wait_until};

/// A program in the background, whose output can be read while it runs.
struct Running {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    /// It leads a process group, as a shell's job does.
    fn start(lab: &Lab, name: &str, mut command: Command) -> Self {
        let [stdout, stderr] = ["out", "err"].map(|kind| lab.dir().join(format!("{name}.{kind}")));
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.stdout(File::create(&stdout).unwrap());
        command.stderr(File::create(&stderr).unwrap());
        let child = command.spawn().unwrap();
        Self {
            child,
            stdout,
            stderr,
        }
    }

    #[track_caller]
    fn wait_for(&self, words: &str) {
        let log = || fs::read_to_string(&self.stderr).unwrap();
        let came = crate::support::holds_within(40, || log().contains(words));
        assert!(came, "no {words:?} in {}", log());
    }

    /// Signals the whole group, as a terminal does.
    fn end_with(mut self, signal: Signal) -> Outcome {
        nix::sys::signal::killpg(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        wait_until("it has ended", 15, || {
            self.child.try_wait().unwrap().is_some()
        });
        let output = std::process::Output {
            status: self.child.wait().unwrap(),
            stdout: fs::read(&self.stdout).unwrap(),
            stderr: fs::read(&self.stderr).unwrap(),
        };
        Outcome::new(&output, Duration::ZERO)
    }
}
