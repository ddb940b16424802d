//! The TCP connections of scripts, and the pool that holds them while no script uses them.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};
use socket2::{SockRef, TcpKeepalive};

use crate::agent::own_load::OwnLoad;
use crate::agent::{AgentContext, probe};
use crate::units::Bytes;
use crate::wire::ports::Traffic;
use crate::wire::probe::Endpoint;
use crate::wire::script::{LinkClass, LinkSetup};

/// A peer that acknowledges nothing for this long is taken to be gone.
const DEAD_PEER_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(3);
/// The payload and the headers of a packet at the usual MTU.
const SEGMENT: u64 = 1448;
const HEADERS: u64 = 66;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer, so that the connecting end, which knows why it failed, reports first.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_IDLE_LINKS: usize = 1024;

/// One link's socket, which never blocks.
pub struct ScriptConnection {
    stream: TcpStream,
    port: String,
    uncounted: Traffic,
}

impl ScriptConnection {
    pub fn new(stream: TcpStream, port: &str) -> Self {
        Self {
            stream,
            port: port.to_owned(),
            uncounted: Traffic::default(),
        }
    }

    pub fn prepare(&self, class: LinkClass) -> io::Result<()> {
        let socket = SockRef::from(&self.stream);
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
        socket.set_tcp_keepalive(&keepalive.with_interval(KEEPALIVE))?;
        socket.set_tcp_user_timeout(Some(DEAD_PEER_TIMEOUT))?;
        // A reset drops what is still queued, which would otherwise spill into the next script.
        socket.set_linger(Some(Duration::ZERO))?;
        // Reno, as at the end that connected. BBR would smooth bursts away, and pause now and then.
        let _ = socket.set_tcp_congestion(b"reno");
        match class {
            LinkClass::Plain | LinkClass::Background(_) => Ok(()),
            LinkClass::Marked(tos) if self.stream.local_addr()?.is_ipv4() => {
                socket.set_tos_v4(tos.into())
            }
            LinkClass::Marked(tos) => socket.set_tclass_v6(tos.into()),
        }
    }

    /// How many bytes the kernel took, which may be none.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = progress(self.stream.write(bytes))?;
        self.uncounted.sent += with_headers(count);
        Ok(count)
    }

    /// How many bytes had arrived, which may be none.
    pub fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = progress(self.stream.read(bytes))?;
        self.uncounted.received += with_headers(count);
        Ok(count)
    }

    /// While on, the socket counts as writable only when it holds no unsent byte.
    pub fn set_flushing(&self, on: bool) -> io::Result<()> {
        SockRef::from(&self.stream).set_tcp_notsent_lowat(on.into())
    }

    pub fn poll_fd(&self, flags: PollFlags) -> PollFd<'_> {
        PollFd::new(self.stream.as_fd(), flags)
    }

    pub fn account(&mut self, own_load: &OwnLoad) {
        own_load.add(&self.port, mem::take(&mut self.uncounted));
    }
}

fn progress(outcome: io::Result<usize>) -> io::Result<usize> {
    match outcome {
        Ok(0) => Err(io::Error::other("the peer closed the connection")),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(0)
        }
        other => other,
    }
}

fn with_headers(payload: usize) -> Bytes {
    let payload = payload as u64;
    Bytes(payload + payload.div_ceil(SEGMENT) * HEADERS)
}

/// Connections that peers have just opened, and those kept open between scripts.
#[derive(Clone, Default)]
pub struct ConnectionPool(Arc<IdleConnections>);

#[derive(Default)]
struct IdleConnections {
    idle: Mutex<HashMap<u64, ScriptConnection>>,
    arrival: Condvar,
}

impl ConnectionPool {
    /// Takes a blocking stream whose token was checked. Returns at once.
    pub fn add_accepted(&self, tag: u64, stream: TcpStream, at: &Endpoint) {
        self.keep(tag, ScriptConnection::new(stream, &at.port));
    }

    pub fn keep(&self, tag: u64, connection: ScriptConnection) {
        let mut idle = self.idle();
        if idle.len() < MAX_IDLE_LINKS {
            idle.insert(tag, connection);
            self.0.arrival.notify_all();
        }
    }

    /// Takes the link's connection from the pool, or else connects or waits for the peer to
    /// connect.
    pub fn open(
        &self,
        context: &AgentContext,
        setup: &LinkSetup,
    ) -> Result<ScriptConnection, String> {
        let kept = self.idle().remove(&setup.tag);
        let connection = match (kept, &setup.connect) {
            (Some(connection), _) => connection,
            (None, Some(route)) => {
                let stream = probe::connect_for_script(context, route, setup.tag, CONNECT_TIMEOUT);
                ScriptConnection::new(stream.map_err(explain)?, &route.source.port)
            }
            (None, None) => self.wait_for_peer(setup.tag)?,
        };
        let prepared = connection.prepare(setup.link.class);
        prepared.map_err(|error| format!("the connection could not be set up: {error}"))?;
        Ok(connection)
    }

    fn wait_for_peer(&self, tag: u64) -> Result<ScriptConnection, String> {
        let absent = |idle: &mut HashMap<u64, ScriptConnection>| !idle.contains_key(&tag);
        let waited = (self.0.arrival).wait_timeout_while(self.idle(), ACCEPT_TIMEOUT, absent);
        let (mut idle, _) = waited.unwrap_or_else(PoisonError::into_inner);
        idle.remove(&tag)
            .ok_or_else(|| "timed out waiting for the peer to connect".to_owned())
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<u64, ScriptConnection>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn explain(error: io::Error) -> String {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::ConnectionRefused => {
            format!("{error}; open a port range in the firewall, and pass it to --ports")
        }
        _ => error.to_string(),
    }
}
