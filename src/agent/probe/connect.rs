//! Connects to another agent's listener, by the port that the route names.

use std::io::{self, ErrorKind, Read};
use std::net::{Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, Type};

use super::handshake::{self, Service};
use super::source_port::{self, FlowPort};
use super::{LIVE_PEER_TIMEOUT, link_local, socket};
use crate::agent::AgentContext;
use crate::wire::probe::{Protocol, Route};

/// TCP repeats a lost SYN only after a second, by which time the path would count as blocked.
const FIRST_ATTEMPT: Duration = Duration::from_millis(40);
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(1);

/// A blocking connection, on which the handshake has been sent. With no `flow`, each attempt takes
/// a new source port, and so may avoid a bad path.
pub fn open(
    context: &AgentContext,
    route: &Route,
    flow: Option<&FlowPort>,
    service: Service,
    timeout: Duration,
) -> io::Result<TcpStream> {
    let stream = if route.source.pinned {
        connect_pinned(context, route, flow, timeout)?
    } else {
        connect_tcp(context, route, flow, None, timeout)?
    };
    handshake::send(&stream, context.hello.token, service)?;
    Ok(stream)
}

fn connect_pinned(
    context: &AgentContext,
    route: &Route,
    flow: Option<&FlowPort>,
    timeout: Duration,
) -> io::Result<TcpStream> {
    let port = Some(route.source.port.as_str());
    if let Some(via_link_local) = link_local_route(context, route, timeout)?
        && let Ok(stream) = connect_tcp(context, &via_link_local, flow, port, timeout)
    {
        return Ok(stream);
    }
    let device = device(route);
    match connect_tcp(context, route, flow, device, timeout) {
        // A socket that is bound to a port receives nothing that arrives on another.
        Err(error)
            if error.kind() == ErrorKind::TimedOut
                && device.is_some()
                && connect_tcp(context, route, flow, None, timeout / 4).is_ok() =>
        {
            Err(io::Error::other(
                "replies arrive on another interface of the host (ARP flux): set \
                 net.ipv4.conf.all.arp_ignore=1 and arp_announce=2, or check the routes",
            ))
        }
        connected => connected,
    }
}

/// The interface to which a TCP socket must be bound, so that it leaves by the route's port.
pub fn device(route: &Route) -> Option<&str> {
    (route.source.pinned && !is_routed_by_its_port(route)).then_some(&route.source.port)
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
    let mut query = connect_tcp(context, route, None, None, timeout)?;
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

fn connect_tcp(
    context: &AgentContext,
    route: &Route,
    flow: Option<&FlowPort>,
    device: Option<&str>,
    timeout: Duration,
) -> io::Result<TcpStream> {
    let start = Instant::now();
    loop {
        let socket = tcp_socket(context, route, flow, device)?;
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

/// A bound socket that has yet to connect.
pub fn tcp_socket(
    context: &AgentContext,
    route: &Route,
    flow: Option<&FlowPort>,
    device: Option<&str>,
) -> io::Result<Socket> {
    let socket = socket::open(route, Type::STREAM, device)?;
    match flow {
        Some(flow) => {
            // Closing then resets the connection, so no TIME_WAIT keeps the flow from being repeated.
            socket.set_linger(Some(Duration::ZERO))?;
            flow.bind(&socket, &context.hello, route, Protocol::Tcp)?;
        }
        None => source_port::bind_any(&socket, &context.hello, route)?,
    }
    Ok(socket)
}
