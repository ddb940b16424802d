//! Runs other programs. Each has a timeout, and none outlives the agent.

use std::ffi::OsStr;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::agent::syscall;

/// Searched after `PATH`, which a login over SSH often leaves short.
const SYSTEM_DIRS: &str = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin:/usr/local/sbin";
const MAX_OUTPUT: usize = 256 * 1024;

/// When a program is ended.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// Only sudo can end a program that runs as root, by the rule that fabtop suggests.
    pub time_as_root: Duration,
    pub output_bytes: usize,
}

/// The limits of a program that reads a sensor, or answers as briefly.
impl From<Duration> for Limits {
    fn from(time: Duration) -> Self {
        Self {
            time,
            time_as_root: Duration::from_secs(4),
            output_bytes: MAX_OUTPUT,
        }
    }
}

pub fn find(name: &str) -> Option<PathBuf> {
    installed(name).next()
}

/// A copy of a program that only root can change, and that root may therefore run.
fn find_for_root(name: &str) -> Option<PathBuf> {
    installed(name).find_map(|path| {
        // The name stays, since a program such as BusyBox acts by it.
        let dir = path.parent()?.canonicalize().ok()?;
        let file = path.canonicalize().ok()?;
        let safe = dir
            .ancestors()
            .chain(file.ancestors())
            .all(only_root_writes);
        safe.then(|| dir.join(name))
    })
}

fn installed(name: &str) -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs: Vec<_> = env::split_paths(&path)
        .chain(env::split_paths(SYSTEM_DIRS))
        .collect();
    let runnable = |file: fs::Metadata| file.is_file() && file.mode() & 0o111 != 0;
    let paths = dirs.into_iter().map(move |dir| dir.join(name));
    paths.filter(move |path| path.is_absolute() && fs::metadata(path).is_ok_and(runnable))
}

fn only_root_writes(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.uid() == 0 && file.mode() & 0o022 == 0)
}

/// A program's stdout and stderr together. The exit code says less, and is ignored.
pub fn output(command: Command, limits: impl Into<Limits>) -> io::Result<String> {
    let limits = limits.into();
    let deadline = Instant::now() + limits.time;
    let mut child = Subprocess::start(command)?;
    child.max_output = limits.output_bytes;
    while child.receive(deadline.saturating_duration_since(Instant::now()))? {}
    Ok(child.output())
}

/// Like [`output`], through sudo. Errors include the remedy.
pub fn as_root(
    name: &str,
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    limits: impl Into<Limits>,
) -> io::Result<String> {
    let limits = limits.into();
    let sudo = find("sudo").ok_or_else(|| io::Error::other("sudo is not installed"))?;
    let program = find_for_root(name).ok_or_else(|| {
        io::Error::other(format!(
            "{name} is not run through sudo unless only root can modify it: \
             install it in a root-owned directory"
        ))
    })?;
    let mut command = Command::new(sudo);
    command.arg("-n").arg(program).args(arguments);
    let mut rule: Vec<_> = command
        .get_args()
        .skip(1)
        .map(|word| word.to_string_lossy().replace(':', "\\:"))
        .collect();
    // A rule that lists no argument allows any.
    if rule.len() == 1 {
        rule.push("\"\"".to_owned());
    }
    let output = output(command, limits)?;
    // sudo may also warn, say of a host name that doesn't resolve, and still run the program.
    let is_from_sudo = |line: &&str| {
        line.starts_with("sudo:")
            || line.starts_with("Sorry, user ")
            || line.contains(" sudoers file")
    };
    let lines: Vec<_> = output.lines().filter(|line| !is_from_sudo(line)).collect();
    if lines.is_empty() {
        let (rule, alias) = (rule.join(" "), format!("FABTOP_{}", name.to_uppercase()));
        return Err(io::Error::other(format!(
            "sudo refused: add these lines to sudoers, with your login for USER: \
             `Cmnd_Alias {alias} = {rule}`, `Defaults!{alias} !log_allowed, !pam_session`, \
             `USER ALL=(root) TIMEOUT={}s NOPASSWD: {alias}`",
            limits.time_as_root.as_secs()
        )));
    }
    Ok(lines.join("\n"))
}

/// A child process that is killed when this is dropped, or when the thread that started it ends.
pub struct Subprocess {
    child: Child,
    pipe: PipeReader,
    received: Vec<u8>,
    max_output: usize,
}

impl Subprocess {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (pipe, writer) = io::pipe()?;
        command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        command.env("LC_ALL", "C").process_group(0);
        Ok(Self {
            child: syscall::kill_with_thread(&mut command).spawn()?,
            pipe,
            received: Vec::new(),
            max_output: MAX_OUTPUT,
        })
    }

    /// The whole lines printed since the last call, without waiting. An error once the child has
    /// exited.
    pub fn new_lines(&mut self) -> io::Result<String> {
        loop {
            match self.receive(Duration::ZERO) {
                Ok(true) => {}
                Ok(false) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => break,
                Err(error) => return Err(error),
            }
        }
        let last_break = self.received.iter().rposition(|&byte| byte == b'\n');
        let lines = self.received.drain(..last_break.map_or(0, |at| at + 1));
        Ok(String::from_utf8_lossy(lines.as_slice()).into_owned())
    }

    /// All output so far, except what `new_lines` has taken.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.received).into_owned()
    }

    /// Reads some output; `false` at end of file.
    pub fn receive(&mut self, timeout: Duration) -> io::Result<bool> {
        let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
        if poll(
            &mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)],
            timeout,
        )? == 0
        {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let mut buffer = [0; 4096];
        let count = self.pipe.read(&mut buffer)?;
        self.received.extend_from_slice(&buffer[..count]);
        if self.received.len() > self.max_output {
            return Err(io::Error::other("too much output"));
        }
        Ok(count > 0)
    }
}

impl Drop for Subprocess {
    fn drop(&mut self) {
        // Both calls fail only if no process is left that this user could kill.
        let _ = killpg(
            Pid::from_raw(self.child.id().cast_signed()),
            Signal::SIGKILL,
        );
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::fake_root::FakeRoot;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn both_outputs_are_read_whatever_the_exit_code() {
        let output = output(
            shell("echo a; echo b >&2; exit 15"),
            Duration::from_secs(30),
        );
        assert_eq!(output.unwrap(), "a\nb\n");
    }

    #[test]
    fn a_program_that_hangs_or_floods_is_killed() {
        let hung = output(shell("sleep 600"), Duration::from_millis(20));
        assert_eq!(hung.unwrap_err().kind(), io::ErrorKind::TimedOut);
        let flood = output(shell("yes"), Duration::from_secs(30));
        assert_eq!(flood.unwrap_err().to_string(), "too much output");
    }

    #[test]
    fn root_runs_nothing_from_a_directory_that_others_can_write() {
        let root = FakeRoot::new();
        assert!(!root.program("cat", "").ancestors().all(only_root_writes));
        assert!(find_for_root("cat").is_some());
    }
}
