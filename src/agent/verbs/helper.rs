//! The helper's own process, which serves each session on a thread.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::ExitCode;
use std::{io, thread};

use nix::sys::prctl;

use super::connection::{self, Connection};
use super::protocol::{Address, Answer, Request, SESSION_TIMEOUT, Setup, Work};
use super::sys::Verbs;
use super::{failure, transfer};
use crate::agent::framed::FramedSocket;
use crate::agent::rdma_device::RdmaDevice;
use crate::agent::syscall;

/// Ends with its standard input, on which the agent passes the sessions' sockets.
pub fn main() -> ExitCode {
    // The name only helps an admin who looks at `ps`.
    let _ = prctl::set_name(c"fabtop-verbs");
    let verbs: &Option<Verbs> = Box::leak(Box::new(Verbs::load().ok()));
    while let Ok(Some(socket)) = syscall::receive_descriptor(io::stdin()) {
        // The agent sees a session fail when its socket closes.
        let _ = thread::Builder::new().spawn(move || serve(verbs.as_ref(), socket));
    }
    ExitCode::SUCCESS
}

fn serve(verbs: Option<&Verbs>, socket: OwnedFd) -> io::Result<()> {
    let mut agent = FramedSocket::new(socket);
    match (agent.receive(SESSION_TIMEOUT)?, verbs) {
        (_, None) => refuse(&mut agent, failure::no_library()),
        (Request::Devices, Some(verbs)) => agent.send(&connection::device_names(verbs)),
        (Request::Open(setup), Some(verbs)) => run_session(verbs, setup, &mut agent),
    }
}

fn run_session(verbs: &Verbs, setup: Setup, agent: &mut FramedSocket) -> io::Result<()> {
    // Before the buffer is allocated, which then lies near the NIC too.
    if let Ok(device) = RdmaDevice::find(Path::new("/"), &setup.port) {
        device.pin_to_numa_node();
    }
    let connection = match Connection::open(verbs, setup) {
        Ok(connection) => connection,
        Err(reason) => return refuse(agent, reason),
    };
    agent.send(&Answer::Ok(connection.address()))?;
    let connected = match connection.connect(agent.receive::<Address>(SESSION_TIMEOUT)?) {
        Ok(connected) => connected,
        Err(reason) => return refuse(agent, reason),
    };
    agent.send(&Answer::Ok(()))?;
    match agent.receive(SESSION_TIMEOUT)? {
        Work::TimeReads => agent.send(&transfer::time_reads(&connected)),
        Work::Write(times, limit) => agent.send(&transfer::write(&connected, times, limit)),
    }
}

fn refuse(agent: &mut FramedSocket, reason: String) -> io::Result<()> {
    agent.send(&Answer::<()>::Err(reason))
}
