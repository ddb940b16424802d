//! Binds sockets to the allowed port numbers, and waits on sockets.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, ppoll};
use socket2::{Domain, Socket, Type};

use crate::wire::Hello;
use crate::wire::probe::Route;

/// Binding to this lets the kernel choose.
const ANY_PORT: u16 = 0;
/// Enough source ports to meet many ECMP paths, and few enough to spare conntrack tables.
const SOURCE_PORTS: u16 = 32;
/// The start of Linux's usual range of ephemeral ports, where no service lives.
const EPHEMERAL: u16 = 32768;
/// The kernel picks a free TCP port, whose number may be taken for UDP.
const EPHEMERAL_TRIES: usize = 16;

/// A socket at the route's source, on the next free source port number. With a `port`, the socket
/// is bound to that device.
pub fn source(hello: &Hello, route: &Route, kind: Type, port: Option<&str>) -> io::Result<Socket> {
    static NEXT_PORT: AtomicUsize = AtomicUsize::new(0);
    let address = route.source.address;
    let socket = Socket::new(Domain::for_address(route.target), kind, None)?;
    if let Some(port) = port {
        match socket.bind_device(Some(port.as_bytes())) {
            // Before Linux 5.7 `SO_BINDTODEVICE` takes root, and only the source address steers
            // traffic.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            bound => bound?,
        }
    }
    let pool = source_ports(hello, route, kind);
    let first = NEXT_PORT.fetch_add(1, Relaxed) % pool.len().max(1);
    let rotated = pool.iter().cycle().skip(first).take(pool.len());
    for &number in rotated {
        match socket.bind(&SocketAddr::new(address, number).into()) {
            Err(error) if is_taken(&error) => {}
            bound => return bound.map(|()| socket),
        }
    }
    socket.bind(&SocketAddr::new(address, ANY_PORT).into())?;
    Ok(socket)
}

fn source_ports(hello: &Hello, route: &Route, kind: Type) -> Vec<u16> {
    // Agents at one address share the range, and have no firewall between them.
    let remote = route.source.address != route.target.ip();
    match &hello.ports {
        Some(allowed) if remote => spare_ports(allowed),
        _ if kind == Type::DGRAM => {
            let first = EPHEMERAL + (std::process::id() % 512) as u16 * SOURCE_PORTS;
            (first..first + SOURCE_PORTS).collect()
        }
        _ => Vec::new(),
    }
}

/// The top of the range. Listeners fill the range from the bottom, and keep its lower half.
fn spare_ports(allowed: &RangeInclusive<u16>) -> Vec<u16> {
    let count = (allowed.len() / 2).min(SOURCE_PORTS.into());
    allowed.clone().rev().take(count).collect()
}

/// The first allowed port number that is free for both TCP and UDP.
pub fn claim_port(hello: &Hello, address: IpAddr) -> Result<(TcpListener, UdpSocket), String> {
    let candidates: Vec<u16> = match hello.ports.clone() {
        Some(allowed) => allowed.collect(),
        None => vec![ANY_PORT; EPHEMERAL_TRIES],
    };
    candidates
        .into_iter()
        .map(|number| bind(address, number))
        .find(|bound| !bound.as_ref().is_err_and(is_taken))
        .ok_or("no port number is free for probes: pass --ports a wider range, above 1023")?
        .map_err(socket_error)
}

pub fn socket_error(error: io::Error) -> String {
    format!("cannot open a socket: {error}")
}

fn bind(address: IpAddr, number: u16) -> io::Result<(TcpListener, UdpSocket)> {
    let listener = listen_at(SocketAddr::new(address, number))?;
    let datagrams = UdpSocket::bind(listener.local_addr()?)?;
    Ok((listener, datagrams))
}

pub fn listen_at(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// The port number is in use, or is one that only root may have.
fn is_taken(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::AddrInUse | ErrorKind::PermissionDenied
    )
}

/// Sleeps until one of `sockets` is ready, for `longest` at most.
pub fn wait(sockets: &mut [PollFd<'_>], longest: Duration) -> io::Result<()> {
    match ppoll(sockets, Some(longest.into()), None) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// `None` where a non-blocking call would have blocked.
pub fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_ports_leave_the_lower_half_of_the_range_to_listeners() {
        assert!(spare_ports(&(5000..=5000)).is_empty());
        assert_eq!(spare_ports(&(5000..=5004)), [5004, 5003]);
        assert_eq!(
            spare_ports(&(1024..=u16::MAX)).len(),
            usize::from(SOURCE_PORTS)
        );
    }
}
