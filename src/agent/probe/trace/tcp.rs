//! Asks one hop of a TCP flow, with a SYN.
//!
//! Each hop gets a new socket, and so a new sequence number. The kernel drops an ICMP error that
//! quotes another, so a late or duplicate answer can't be taken for this hop's.

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags};

use super::hops::Answer;
use super::set_ttl;
use crate::agent::probe::source_port::FlowPort;
use crate::agent::probe::traffic_meter::{CountedTraffic, TrafficMeter};
use crate::agent::probe::{connect, icmp, socket};
use crate::agent::{AgentContext, syscall};
use crate::wire::probe::Route;

/// `None` if the hop is silent.
pub fn ask(
    context: &AgentContext,
    meter: &TrafficMeter,
    route: &Route,
    flow: &FlowPort,
    ttl: u8,
    deadline: Instant,
) -> io::Result<Option<Answer>> {
    let socket = connect::tcp_socket(context, route, Some(flow), connect::device(route))?;
    set_ttl(&socket, route, ttl)?;
    icmp::queue_errors(&socket, route.source.address)?;
    socket.set_nonblocking(true)?;
    match socket.connect(&route.target.into()) {
        Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {}
        connected => connected?,
    }
    let stream = TcpStream::from(socket);
    socket::wait(
        &mut [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)],
        deadline.saturating_duration_since(Instant::now()),
    )?;
    meter.connection(&syscall::tcp_info(&stream)?, &mut CountedTraffic::default());

    if let Some(error) = icmp::take_errors(&stream)?.first() {
        meter.received_icmp_error(error.quote.len());
        return Ok(Some(error.kind.into()));
    }
    Ok(match stream.take_error()? {
        Some(error) if error.kind() == ErrorKind::ConnectionRefused => Some(Answer::Unreachable),
        // Before Linux 5.8 a router's answer only fails the connection, and its address is lost.
        Some(_) => None,
        None => stream.peer_addr().is_ok().then_some(Answer::Peer),
    })
}
