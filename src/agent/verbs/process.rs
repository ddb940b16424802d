//! The agent's side of the helper: asks the head for it, starts it, and opens sessions with it.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::Resource;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{Answer, Request};
use crate::agent::framed::FramedSocket;
use crate::agent::stdio::MessageWriter;
use crate::agent::{rlimit, syscall};
use crate::wire::Message;
use crate::wire::facts::VerbsSupport;

/// The host's facts wait for the list of devices. The library may come from a network file system.
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct HelperProcess(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Absent,
    Requested,
    Running {
        child: Child,
        input: UnixStream,
        /// It has listed the devices, so it is worth starting again if it dies.
        has_answered: bool,
    },
    Failed(String),
}

impl HelperProcess {
    /// Asks the head for the program, unless it runs already or can't.
    pub fn request(&self, to_head: &MessageWriter) {
        let mut state = self.state();
        if matches!(*state, State::Absent) || state.has_died() {
            *state = State::Requested;
            to_head.send(&Message::WantsHelper(std::env::consts::ARCH.to_owned()));
        }
    }

    pub fn is_requested(&self) -> bool {
        matches!(*self.state(), State::Requested)
    }

    pub fn has_died(&self) -> bool {
        self.state().has_died()
    }

    /// Takes the head's answer. Call this on the main thread, with which the kernel ends the helper.
    pub fn start(&self, program: Option<&[u8]>) {
        let mut state = self.state();
        if matches!(*state, State::Requested) {
            *state = match program.map(spawn) {
                Some(Ok(running)) => running,
                Some(Err(error)) => State::Failed(cannot_run(&error)),
                None => State::Failed(
                    "this build has no verbs helper for the architecture: build one with scripts/release".to_owned(),
                ),
            };
        }
    }

    /// `None` until the head has answered.
    pub fn support(&self) -> Option<VerbsSupport> {
        if self.is_requested() {
            return None;
        }
        let listing = self.session().and_then(|mut session| {
            session.ask::<Answer<Vec<String>>>(&Request::Devices, LISTING_TIMEOUT)
        });
        let mut state = self.state();
        if let State::Running { has_answered, .. } = &mut *state {
            *has_answered |= listing.is_ok();
            if !*has_answered {
                let reason = "the verbs helper does not start, as on a C library older than that of its build";
                return Some(
                    Err(format!("{reason}: build fabtop on the hosts' distribution")).into(),
                );
            }
        }
        Some(listing.flatten().into())
    }

    pub fn session(&self) -> Answer<Session> {
        match &*self.state() {
            State::Running { input, .. } => pass_socket(input).map_err(|error| lost(&error)),
            State::Failed(reason) => Err(reason.clone()),
            State::Absent | State::Requested => Err(lost(&ErrorKind::NotConnected.into())),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn has_died(&mut self) -> bool {
        match self {
            Self::Running {
                child,
                has_answered,
                ..
            } => !matches!(child.try_wait(), Ok(None)) && *has_answered,
            _ => false,
        }
    }
}

/// Runs the program from memory, so that nothing is left on the host.
fn spawn(program: &[u8]) -> io::Result<State> {
    let mut file = File::from(memfd_create("fabtop-verbs", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(program)?;
    rlimit::raise(Resource::RLIMIT_MEMLOCK);
    let (input, helpers_end) = UnixStream::pair()?;
    let mut command = Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
    command
        .arg0("fabtop-verbs")
        .stdin(OwnedFd::from(helpers_end));
    command.stdout(Stdio::null()).stderr(Stdio::null());
    Ok(State::Running {
        child: syscall::kill_with_thread(&mut command).spawn()?,
        input,
        has_answered: false,
    })
}

fn pass_socket(input: &UnixStream) -> io::Result<Session> {
    let (own, helpers_end) = UnixStream::pair()?;
    let rights = [ControlMessage::ScmRights(&[helpers_end.as_raw_fd()])];
    let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
    sendmsg::<()>(
        input.as_raw_fd(),
        &[IoSlice::new(&[0])],
        &rights,
        flags,
        None,
    )?;
    Ok(Session(FramedSocket::new(own)))
}

fn cannot_run(error: &io::Error) -> String {
    format!(
        "the verbs helper can't be run from memory ({error}): check vm.memfd_noexec and SELinux"
    )
}

fn lost(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::TimedOut => "a call of libibverbs hangs: check `dmesg` for the NIC's driver",
        _ => "the verbs helper has exited: check `dmesg` for a crash or the OOM killer",
    }
    .to_owned()
}

/// One set of queue pairs in the helper, which lasts until this is dropped.
pub struct Session(FramedSocket);

impl Session {
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        message: &impl Serialize,
        timeout: Duration,
    ) -> Answer<T> {
        let answer = self.0.send(message).and_then(|()| self.0.receive(timeout));
        answer.map_err(|error| lost(&error))
    }
}
