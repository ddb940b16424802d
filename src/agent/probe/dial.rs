//! Connects to another agent's listener, by the port that the route names.

use std::io::{self, ErrorKind, Read};
use std::net::{Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, Type};

use super::greeting::{self, Purpose};
use super::{PATIENCE_ONCE_ANSWERED, link_local, socket};
use crate::agent::Context;
use crate::wire::probe::Route;

/// TCP itself repeats a lost SYN only after a second, by which time the path would count as blocked.
const FIRST_ATTEMPT: Duration = Duration::from_millis(40);
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(1);

/// A blocking connection, on which the peer has been greeted.
pub fn call(
    context: &Context,
    route: &Route,
    purpose: Purpose,
    patience: Duration,
) -> io::Result<TcpStream> {
    let stream = if route.source.pinned {
        connect_pinned(context, route, patience)?
    } else {
        connect(context, route, None, patience)?
    };
    greeting::send(&stream, context.hello.token, purpose)?;
    Ok(stream)
}

fn connect_pinned(context: &Context, route: &Route, patience: Duration) -> io::Result<TcpStream> {
    let port = Some(route.source.port.as_str());
    if let Some(detour) = link_local_route(context, route, patience)?
        && let Ok(stream) = connect(context, &detour, port, patience)
    {
        return Ok(stream);
    }
    if is_routed_by_its_port(route) {
        return connect(context, route, None, patience);
    }
    match connect(context, route, port, patience) {
        // A socket that is held to a port hears nothing that arrives on another.
        Err(error)
            if error.kind() == ErrorKind::TimedOut
                && connect(context, route, None, patience / 4).is_ok() =>
        {
            Err(io::Error::other(
                "answers to one port arrive on another port of the host: set \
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
    context: &Context,
    route: &Route,
    patience: Duration,
) -> io::Result<Option<Route>> {
    let ours = link_local::of(&route.source);
    let Some(ours) = ours.filter(|_| link_local::reaches(&route.source, route.target.ip())) else {
        return Ok(None);
    };
    let mut question = connect(context, route, None, patience)?;
    SockRef::from(&question).set_linger(Some(Duration::ZERO))?;
    question.set_read_timeout(Some(PATIENCE_ONCE_ANSWERED))?;
    greeting::send(&question, context.hello.token, Purpose::LinkLocal)?;
    let mut theirs = [0; size_of::<Ipv6Addr>()];
    Ok(question.read_exact(&mut theirs).ok().map(|()| {
        let mut detour = route.clone();
        detour.source.address = (*ours.ip()).into();
        detour.target = SocketAddr::new(theirs.into(), route.target.port());
        detour
    }))
}

/// With a `port`, the connection is held to it.
fn connect(
    context: &Context,
    route: &Route,
    port: Option<&str>,
    patience: Duration,
) -> io::Result<TcpStream> {
    let start = Instant::now();
    loop {
        let socket = socket::source(&context.hello, route, Type::STREAM, port)?;
        // Every user may choose Reno, which neither paces nor backs off to look for a lower delay.
        // So all hosts probe alike, whatever their default. If it is forbidden, the default will do.
        let _ = socket.set_tcp_congestion(b"reno");
        socket.set_tcp_nodelay(true)?;
        let waited = start.elapsed();
        let left = patience.saturating_sub(waited).max(SHORTEST_ATTEMPT);
        let limit = (waited / 2).max(FIRST_ATTEMPT).min(left);
        match socket.connect_timeout(&route.target.into(), limit) {
            Err(error) if error.kind() == ErrorKind::TimedOut && start.elapsed() < patience => {}
            connected => return connected.map(|()| socket.into()),
        }
    }
}
