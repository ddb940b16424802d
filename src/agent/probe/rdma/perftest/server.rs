//! Runs a perftest server for as long as the client stays.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::command::{Perftest, PerftestKind, TEST_TIMEOUT};
use super::output;
use crate::agent::framed::FramedSocket;
use crate::agent::probe::socket;
use crate::agent::subprocess::Subprocess;
use crate::agent::{AgentContext, rlimit};
use crate::wire::probe::Rdma;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, Serialize, Deserialize)]
pub enum ServerStatus {
    Started {
        tcp_port: u16,
        version: String,
    },
    /// The server could not start, or has exited: why, if that was a failure.
    Ended(String),
}

pub fn serve(
    context: &AgentContext,
    control: &mut FramedSocket,
    ends: &Rdma,
    test: PerftestKind,
    control_address: IpAddr,
) -> io::Result<()> {
    let _load = context.own_load.begin();
    let (mut server, reserved, version) = match start(context, ends, test, control_address) {
        Ok(started) => started,
        Err(reason) => return control.send(&ServerStatus::Ended(reason)),
    };
    let tcp_port = reserved.local_addr()?.port();
    control.send(&ServerStatus::Started { tcp_port, version })?;

    let ended = wait_for_server(&mut server, control);
    // Counted even if this end saw no result: the client disconnects as soon as it has its own.
    context
        .own_load
        .add(&ends.local.port, test.traffic().reversed());
    ended?;
    let reason = output::reason(&server.output(), rlimit::memlock());
    control.send(&ServerStatus::Ended(reason))
}

/// The server, a UDP socket that keeps other probes off its port number, and perftest's version.
fn start(
    context: &AgentContext,
    ends: &Rdma,
    test: PerftestKind,
    control_address: IpAddr,
) -> Result<(Subprocess, UdpSocket, String), String> {
    let perftest = Perftest::prepare(test, ends, control_address)?;
    let wildcard = match control_address {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let (listener, reserved) = socket::claim_port(&context.hello, wildcard)?;
    let cannot_start = |error| format!("perftest cannot start: {error}");
    let tcp_port = listener.local_addr().map_err(cannot_start)?.port();
    drop(listener);
    let server = Subprocess::start(perftest.command(tcp_port)).map_err(cannot_start)?;
    Ok((server, reserved, perftest.version))
}

/// Returns when the server has exited. Fails when the client disconnects or times out.
fn wait_for_server(server: &mut Subprocess, control: &mut FramedSocket) -> io::Result<()> {
    let start = Instant::now();
    while start.elapsed() < 2 * TEST_TIMEOUT {
        match server.receive(Duration::ZERO) {
            Ok(true) => {}
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                control.poll::<()>(POLL_INTERVAL)?;
            }
            Ok(false) | Err(_) => return Ok(()),
        }
    }
    Err(ErrorKind::TimedOut.into())
}
