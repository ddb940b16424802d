//! Connects to another agent's listener, by the port that the route names.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use socket2::Type;

use super::socket;
use crate::agent::Context;
use crate::wire::probe::Route;

/// TCP itself repeats a lost SYN only after a second, by which time the path would count as blocked.
const FIRST_ATTEMPT: Duration = Duration::from_millis(40);
const LEAST_PATIENCE: Duration = Duration::from_millis(1);

pub fn connect(context: &Context, route: &Route, patience: Duration) -> io::Result<TcpStream> {
    let device = (route.source.pinned && !leaves_by_its_port(route)).then_some(&*route.source.port);
    match persist(context, route, device, patience) {
        // A socket that is bound to a port hears nothing that arrives on another.
        Err(error)
            if device.is_some()
                && error.kind() == ErrorKind::TimedOut
                && persist(context, route, None, patience / 4).is_ok() =>
        {
            Err(io::Error::other(
                "answers to one port arrive on another port in the same subnet: set \
                 net.ipv4.conf.all.arp_ignore=1 and arp_announce=2",
            ))
        }
        connected => connected,
    }
}

/// Whether routing, left alone, would choose the source's own address for this target.
fn leaves_by_its_port(route: &Route) -> bool {
    let chosen = socket::open(route.source.address, Type::DGRAM).and_then(|socket| {
        socket.connect(&route.target.into())?;
        socket.local_addr()
    });
    let chosen = chosen.ok().and_then(|address| address.as_socket());
    chosen.as_ref().map(SocketAddr::ip) == Some(route.source.address)
}

fn persist(
    context: &Context,
    route: &Route,
    device: Option<&str>,
    patience: Duration,
) -> io::Result<TcpStream> {
    let start = Instant::now();
    loop {
        let waited = start.elapsed();
        let limit = (waited / 2)
            .max(FIRST_ATTEMPT)
            .min(patience.saturating_sub(waited));
        match attempt(context, route, device, limit.max(LEAST_PATIENCE)) {
            Err(error) if error.kind() == ErrorKind::TimedOut && start.elapsed() < patience => {}
            connected => return connected,
        }
    }
}

fn attempt(
    context: &Context,
    route: &Route,
    device: Option<&str>,
    limit: Duration,
) -> io::Result<TcpStream> {
    let socket = socket::source(&context.hello, route, Type::STREAM)?;
    if let Some(device) = device {
        match socket.bind_device(Some(device.as_bytes())) {
            // Before Linux 5.7 that takes root, and only the source address can steer the traffic.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            bound => bound?,
        }
    }
    // Every user may choose Reno, which neither paces nor backs off to look for a lower delay. So
    // all hosts probe alike, whatever their default. If it is forbidden, the default will do.
    let _ = socket.set_tcp_congestion(b"reno");
    socket.set_tcp_nodelay(true)?;
    socket.connect_timeout(&route.target.into(), limit)?;
    Ok(socket.into())
}
