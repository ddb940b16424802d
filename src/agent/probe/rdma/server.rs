//! The receiving end of an RDMA probe: runs a perftest server for as long as the client stays.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use super::control::{ControlChannel, ServerRequest, ServerStatus};
use super::output;
use super::perftest::{Perftest, TEST_TIMEOUT};
use crate::agent::probe::socket;
use crate::agent::subprocess::Subprocess;
use crate::agent::{AgentContext, rlimit};
use crate::wire::ports::Traffic;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub fn serve(context: &AgentContext, stream: TcpStream) -> io::Result<()> {
    let control_address = stream.local_addr()?.ip();
    let mut control = ControlChannel::new(stream);
    let request: ServerRequest = control.receive(TEST_TIMEOUT)?.ok_or(ErrorKind::TimedOut)?;
    let _load = context.own_load.begin();
    let (mut server, reserved, version) = match start(context, &request, control_address) {
        Ok(started) => started,
        Err(reason) => return control.send(&ServerStatus::Ended(reason)),
    };
    let tcp_port = reserved.local_addr()?.port();
    control.send(&ServerStatus::Started { tcp_port, version })?;

    let ended = wait_for_server(&mut server, &mut control);
    // Counted even if this end saw no result: the client disconnects as soon as it has its own.
    let Traffic { sent, received } = request.test.traffic();
    context.own_load.add(
        &request.end.port,
        Traffic {
            sent: received,
            received: sent,
        },
    );
    ended?;
    let reason = output::reason(&server.output(), rlimit::memlock());
    control.send(&ServerStatus::Ended(reason))
}

/// The server, a UDP socket that keeps other probes off its port number, and perftest's version.
fn start(
    context: &AgentContext,
    request: &ServerRequest,
    control_address: IpAddr,
) -> Result<(Subprocess, UdpSocket, String), String> {
    let perftest = Perftest::prepare(
        request.test,
        &request.end,
        request.traffic_class,
        control_address,
    )?;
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
fn wait_for_server(server: &mut Subprocess, control: &mut ControlChannel) -> io::Result<()> {
    let start = Instant::now();
    while start.elapsed() < 2 * TEST_TIMEOUT {
        match server.receive(Duration::ZERO) {
            Ok(true) => {}
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                control.receive::<()>(POLL_INTERVAL)?;
            }
            Ok(false) | Err(_) => return Ok(()),
        }
    }
    Err(ErrorKind::TimedOut.into())
}
