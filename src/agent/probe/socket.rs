//! Opens sockets, binds listeners to the allowed port numbers, and waits on sockets.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, ppoll};
use socket2::{Domain, Socket, Type};

use crate::agent::syscall;
use crate::wire::Hello;
use crate::wire::probe::Route;

/// Binding to this lets the kernel choose.
pub const ANY_PORT: u16 = 0;
/// The kernel picks a free TCP port, whose number may be taken for UDP.
const EPHEMERAL_TRIES: usize = 16;

/// A socket for the route, with no source port yet. With a `device`, the socket
/// is bound to that.
pub fn open(route: &Route, kind: Type, device: Option<&str>) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(route.target), kind, None)?;
    syscall::keep_path(&socket, route.source.address);
    if let Some(device) = device {
        match socket.bind_device(Some(device.as_bytes())) {
            // Before Linux 5.7 `SO_BINDTODEVICE` takes root, and only the source address steers
            // traffic.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            bound => bound?,
        }
    }
    Ok(socket)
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
    syscall::keep_path(&datagrams, address);
    Ok((listener, datagrams))
}

pub fn listen_at(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    // Accepted connections inherit this.
    syscall::keep_path(&listener, address.ip());
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// The port number is in use, or is one that only root may have.
pub fn is_taken(error: &io::Error) -> bool {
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
