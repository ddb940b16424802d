//! The agent's arguments, and its channel to the head over standard input and output.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, mem, process, thread};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::wire::frame::{self, BANNER, Decoder, text};
use crate::wire::{Command, HEAD_TIMEOUT, Message};

/// The agent exits if the head leaves this many bytes unread.
const MAX_BACKLOG: usize = 8 << 20;

pub enum AgentMode {
    Serve(CommandReader, MessageWriter),
    Clean,
}

/// Parses the arguments. Call this before any thread starts, since each thread must inherit the
/// signal mask.
pub fn open() -> io::Result<AgentMode> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => serve(Framing::Binary),
        ["serve", address] => serve(Framing::Text(address.to_owned())),
        ["clean", ..] => Ok(AgentMode::Clean),
        ["version"] => {
            writeln!(io::stdout(), "{BANNER}")?;
            process::exit(0)
        }
        _ => Err(io::Error::other(
            "this is the agent that fabtop starts on each host: run fabtop instead",
        )),
    }
}

fn serve(framing: Framing) -> io::Result<AgentMode> {
    prctl::set_name(c"fabtop-agent")?;
    // A working directory would keep its file system from being unmounted.
    env::set_current_dir("/")?;
    let signals = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    writeln!(io::stdout(), "{BANNER}")?;

    let (queue, queued) = mpsc::channel();
    let backlog = Arc::<AtomicUsize>::default();
    let commands = CommandReader {
        framing: framing.clone(),
        unfinished_line: Vec::new(),
        broadcast: Decoder::default(),
        received: None,
        decoder: Decoder::default(),
        signals: SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?,
        last_command: Instant::now(),
        backlog: Arc::clone(&backlog),
        open: true,
    };
    let to_head = MessageWriter {
        queue,
        backlog: Arc::clone(&backlog),
    };
    thread::Builder::new()
        .name("fabtop-link".into())
        .spawn(move || write_frames(&queued, &framing, &backlog))?;
    Ok(AgentMode::Serve(commands, to_head))
}

/// How frames are written to the stream.
#[derive(Clone)]
enum Framing {
    Binary,
    /// As lines with this address, on a stream that several agents share.
    Text(String),
}

pub struct CommandReader {
    framing: Framing,
    unfinished_line: Vec<u8>,
    /// The lines of a frame that goes to all agents of this architecture, until its end.
    broadcast: Decoder,
    /// The last whole broadcast, until it is taken.
    received: Option<Command>,
    decoder: Decoder,
    signals: SignalFd,
    last_command: Instant,
    backlog: Arc<AtomicUsize>,
    open: bool,
}

impl CommandReader {
    /// The next command; `None` once the agent should end.
    pub fn next(&mut self) -> io::Result<Option<Command>> {
        let mut buffer = [0; 4096];
        while self.backlog.load(Ordering::Relaxed) <= MAX_BACKLOG {
            let own = self.decoder.pop().map_err(io::Error::other)?;
            if let Some(command) = own.or_else(|| self.received.take()) {
                self.last_command = Instant::now();
                return Ok(Some(command));
            }
            if !self.open || !self.wait_for_input()? {
                break;
            }
            // Not through std's buffer, in which `poll` would not see what is left.
            match nix::unistd::read(io::stdin(), &mut buffer) {
                Ok(0) | Err(Errno::ECONNRESET) => break,
                Ok(count) => self.decode(&buffer[..count]),
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    /// False if a signal comes first, the head closes our output, or the head times out.
    fn wait_for_input(&self) -> io::Result<bool> {
        let (input, output) = (io::stdin(), io::stdout());
        while let Some(left) = HEAD_TIMEOUT.checked_sub(self.last_command.elapsed()) {
            let mut watched = [
                PollFd::new(input.as_fd(), PollFlags::POLLIN),
                PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
                PollFd::new(output.as_fd(), PollFlags::empty()),
            ];
            let timeout = PollTimeout::try_from(left).map_err(io::Error::other)?;
            match poll(&mut watched, timeout) {
                Ok(0) => break,
                Ok(_) => return Ok(watched[1..].iter().all(|end| end.any() == Some(false))),
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(false)
    }

    fn decode(&mut self, bytes: &[u8]) {
        let Framing::Text(address) = &self.framing else {
            return self.decoder.push(bytes);
        };
        let everyone = text::broadcast_address(env::consts::ARCH);
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished_line.extend_from_slice(piece);
            if let Some(line) = self.unfinished_line.strip_suffix(b"\n") {
                if let Some(data) = text::unwrap(address, line) {
                    self.open &= !data.is_empty();
                    self.decoder.push(&data);
                } else if let Some(data) = text::unwrap(&everyone, line) {
                    self.broadcast.push(&data);
                    // An agent that started in the middle of a broadcast gets another.
                    if data.is_empty() {
                        self.received = mem::take(&mut self.broadcast).pop().unwrap_or(None);
                    }
                }
                self.unfinished_line.clear();
            }
        }
    }
}

pub struct MessageWriter {
    queue: Sender<Vec<u8>>,
    /// The bytes that are queued and not yet written.
    backlog: Arc<AtomicUsize>,
}

impl MessageWriter {
    /// Never blocks, whatever the head does.
    pub fn send(&self, message: &Message) {
        match frame::encode(message) {
            Ok(bytes) => {
                if self.backlog.fetch_add(bytes.len(), Ordering::Relaxed) <= MAX_BACKLOG {
                    // Sending fails only once the output is closed, which ends the command reader
                    // too.
                    let _ = self.queue.send(bytes);
                }
            }
            Err(error) => eprintln!("fabtop agent: {error}"),
        }
    }

    /// For a sender of much, which would else outrun the channel.
    pub fn wait_for_backlog_under(&self, bytes: usize) {
        while self.backlog.load(Ordering::Relaxed) >= bytes {
            thread::sleep(Duration::from_millis(2));
        }
    }
}

fn write_frames(
    queued: &Receiver<Vec<u8>>,
    framing: &Framing,
    backlog: &AtomicUsize,
) -> io::Result<()> {
    // Unbuffered, since std would cut a frame in two at each newline byte.
    let mut output = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    for mut bytes in queued {
        bytes.extend(queued.try_iter().flatten());
        match framing {
            Framing::Binary => output.write_all(&bytes)?,
            Framing::Text(address) => output.write_all(text::wrap(address, &bytes).as_bytes())?,
        }
        backlog.fetch_sub(bytes.len(), Ordering::Relaxed);
    }
    Ok(())
}
