//! The stdin and stdout of a program on a host, over libssh2, srun or a local process.

use std::io;
use std::net::IpAddr;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, BufReader, DuplexStream};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::error::quote;
use crate::model::HostSpec;

/// How long a program may take to exit, and to print why, once its stdin is closed.
pub const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// The status of ssh's own failure, as opposed to the remote command's.
pub const SSH_FAILED: i32 = 255;
/// The most that libssh2 puts in one packet. With more, each full packet would be followed by a tiny one.
pub const RELAY_BUFFER: usize = 32_700;

pub type Input = Box<dyn AsyncWrite + Send + Unpin>;
pub type Output = BufReader<Box<dyn AsyncRead + Send + Unpin>>;

/// Dropping a channel ends its connection or process.
pub struct Channel {
    pub input: Input,
    pub output: Output,
    /// The address that was connected to, if known.
    pub address: Option<IpAddr>,
    /// Where hosts share one input: takes an architecture, and sends all such hosts the verbs helper.
    pub helper_broadcast: Option<mpsc::UnboundedSender<String>>,
    transport: JoinSet<ExitInfo>,
}

/// The far ends of a channel's streams, for a transport that has no pipes of its own.
pub struct Relay {
    pub input: DuplexStream,
    pub output: DuplexStream,
}

impl Channel {
    fn new(
        input: impl AsyncWrite + Send + Unpin + 'static,
        output: impl AsyncRead + Send + Unpin + 'static,
        transport_task: impl Future<Output = ExitInfo> + Send + 'static,
    ) -> Self {
        let mut transport = JoinSet::new();
        transport.spawn(transport_task);
        Self {
            input: Box::new(input),
            output: BufReader::new(Box::new(output)),
            address: None,
            helper_broadcast: None,
            transport,
        }
    }

    pub fn relayed<Transport>(transport_task: impl FnOnce(Relay) -> Transport) -> Self
    where
        Transport: Future<Output = ExitInfo> + Send + 'static,
    {
        let (local_input, input) = tokio::io::duplex(RELAY_BUFFER);
        let (local_output, output) = tokio::io::duplex(RELAY_BUFFER);
        Self::new(
            local_input,
            local_output,
            transport_task(Relay { input, output }),
        )
    }

    /// `command` must make a process group or a session of its own.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let (mut group, input, output, mut errors) = ProcessGroup::spawn(command)?;
        Ok(Self::new(input, output, async move {
            let mut stderr = OutputTail::default();
            let mut buffer = [0; 512];
            // A process that the program leaves running may keep stderr open, so stop at the program's
            // exit.
            let status = loop {
                tokio::select! {
                    biased;
                    Ok(count @ 1..) = errors.read(&mut buffer) => stderr.push(&buffer[..count]),
                    status = group.wait() => break status,
                }
            };
            while let Ok(count @ 1..) = nix::unistd::read(&errors, &mut buffer) {
                stderr.push(&buffer[..count]);
            }
            ExitInfo {
                status: status.and_then(|status| status.code()),
                output: stderr.text(),
            }
        }))
    }

    /// Closes the program's input, and waits a moment for it to end.
    pub async fn close(mut self) -> ExitInfo {
        drop(self.input);
        let exited = async {
            let mut sink = tokio::io::sink();
            tokio::select! {
                exited = self.transport.join_next() => exited,
                _ = tokio::io::copy_buf(&mut self.output, &mut sink) => self.transport.join_next().await,
            }
        };
        match timeout(EXIT_TIMEOUT, exited).await {
            Ok(Some(Ok(exit))) => exit,
            _ => ExitInfo::default(),
        }
    }
}

/// How a program ended, as far as that is known.
#[derive(Clone, Debug, Default)]
pub struct ExitInfo {
    pub status: Option<i32>,
    /// The end of the program's stderr.
    pub output: String,
}

impl ExitInfo {
    /// `what`, followed by the program's exit status and output.
    pub fn describe(&self, what: &str, host: &HostSpec) -> String {
        let mut cause = what.to_owned();
        if let Some(status) = self.status.filter(|status| *status != 0) {
            cause += &format!(" (status {status})");
        }
        if !self.output.trim().is_empty() {
            cause += &format!(": \"{}\"", quote(&self.output, host));
        }
        cause
    }
}

/// The last few kilobytes of a stream.
#[derive(Default)]
pub struct OutputTail(Vec<u8>);

impl OutputTail {
    const LENGTH: usize = 4096;

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        self.0.drain(..self.0.len().saturating_sub(Self::LENGTH));
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

/// A child that leads a process group. The group gets SIGTERM on drop.
pub struct ProcessGroup(Child);

impl ProcessGroup {
    pub fn spawn(
        command: &mut Command,
    ) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = piped.stderr(Stdio::piped()).spawn()?;
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(input), Some(output), Some(errors)) => Ok((Self(child), input, output, errors)),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    pub async fn wait(&mut self) -> Option<ExitStatus> {
        self.0.wait().await.ok()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // There is no id once the child is reaped, so a reused pid is never signalled. Not SIGKILL: the
        // child may be an agent with settings to restore.
        if let Some(id) = self.0.id() {
            for signal in [Signal::SIGTERM, Signal::SIGCONT] {
                let _ = killpg(Pid::from_raw(id.cast_signed()), signal);
            }
        }
    }
}
