//! Connects to another agent's listener, by the port that the route names.

use std::io::{self, ErrorKind, Read};
use std::net::{Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, Type};

use super::handshake::{self, Service};
use super::{LIVE_PEER_TIMEOUT, link_local, socket};
use crate::agent::AgentContext;
use crate::wire::probe::Route;

/// TCP repeats a lost SYN only after a second, by which time the path would count as blocked.
const FIRST_ATTEMPT: Duration = Duration::from_millis(40);
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(1);

/// A blocking connection, on which the handshake has been sent.
pub fn open(
    context: &AgentContext,
    route: &Route,
    service: Service,
    timeout: Duration,
) -> io::Result<TcpStream> {
    let stream = if route.source.pinned {
        connect_pinned(context, route, timeout)?
    } else {
        connect_tcp(context, route, None, timeout)?
    };
    handshake::send(&stream, context.hello.token, service)?;
    Ok(stream)
}

fn connect_pinned(
    context: &AgentContext,
    route: &Route,
    timeout: Duration,
) -> io::Result<TcpStream> {
    let port = Some(route.source.port.as_str());
    if let Some(via_link_local) = link_local_route(context, route, timeout)?
        && let Ok(stream) = connect_tcp(context, &via_link_local, port, timeout)
    {
        return Ok(stream);
    }
    if is_routed_by_its_port(route) {
        return connect_tcp(context, route, None, timeout);
    }
    match connect_tcp(context, route, port, timeout) {
        // A socket that is bound to a port receives nothing that arrives on another.
        Err(error)
            if error.kind() == ErrorKind::TimedOut
                && connect_tcp(context, route, None, timeout / 4).is_ok() =>
        {
            Err(io::Error::other(
                "replies arrive on another interface of the host (ARP flux): set \
                 net.ipv4.conf.all.arp_ignore=1 and arp_announce=2, or check the routes",
            ))
        }
        connected => connected,
    }
}

/// Whether routing, left alone, would choose the source's own address for this target.
fn is_routed_by_its_port(route: &Route) -> bool {
    let chosen =
        Socket::new(Domain::for_address(route.target), Type::DGRAM, None).and_then(|socket| {
            socket.connect(&route.target.into())?;
            UdpSocket::from(socket).local_addr()
        });
    chosen.is_ok_and(|chosen| chosen.ip() == route.source.address)
}

/// The route between the two ports' link-local addresses, where both ends need and have one.
fn link_local_route(
    context: &AgentContext,
    route: &Route,
    timeout: Duration,
) -> io::Result<Option<Route>> {
    let ours = link_local::of(&route.source);
    let Some(ours) = ours.filter(|_| link_local::reaches(&route.source, route.target.ip())) else {
        return Ok(None);
    };
    let mut query = connect_tcp(context, route, None, timeout)?;
    SockRef::from(&query).set_linger(Some(Duration::ZERO))?;
    query.set_read_timeout(Some(LIVE_PEER_TIMEOUT))?;
    handshake::send(&query, context.hello.token, Service::LinkLocal)?;
    let mut theirs = [0; size_of::<Ipv6Addr>()];
    Ok(query.read_exact(&mut theirs).ok().map(|()| {
        let mut via_link_local = route.clone();
        via_link_local.source.address = (*ours.ip()).into();
        via_link_local.target = SocketAddr::new(theirs.into(), route.target.port());
        via_link_local
    }))
}

/// With a `port`, the socket is bound to that device.
fn connect_tcp(
    context: &AgentContext,
    route: &Route,
    port: Option<&str>,
    timeout: Duration,
) -> io::Result<TcpStream> {
    let start = Instant::now();
    loop {
        let socket = socket::source(&context.hello, route, Type::STREAM, port)?;
        // Every user may choose Reno, which neither paces nor backs off to look for a lower delay.
        // So all hosts probe alike, whatever their default. Where Reno is forbidden, the default
        // will do.
        let _ = socket.set_tcp_congestion(b"reno");
        socket.set_tcp_nodelay(true)?;
        let waited = start.elapsed();
        let left = timeout.saturating_sub(waited).max(SHORTEST_ATTEMPT);
        let limit = (waited / 2).max(FIRST_ATTEMPT).min(left);
        match socket.connect_timeout(&route.target.into(), limit) {
            Err(error) if error.kind() == ErrorKind::TimedOut && start.elapsed() < timeout => {}
            connected => return connected.map(|()| socket.into()),
        }
    }
}
