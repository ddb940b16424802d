//! One link's socket, which never blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};
use socket2::{SockRef, TcpKeepalive};

use crate::agent::own_load::OwnLoad;
use crate::units::Bytes;
use crate::wire::ports::Traffic;
use crate::wire::script::Lane;

/// A peer that acknowledges nothing for this long is taken to be gone.
const DEAD_PEER_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(3);
/// The payload and the headers of a packet at the usual MTU.
const SEGMENT: u64 = 1448;
const HEADERS: u64 = 66;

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

    pub fn prepare(&self, lane: Lane) -> io::Result<()> {
        let socket = SockRef::from(&self.stream);
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
        socket.set_tcp_keepalive(&keepalive.with_interval(KEEPALIVE))?;
        socket.set_tcp_user_timeout(Some(DEAD_PEER_TIMEOUT))?;
        // A reset drops what is still queued, which would otherwise spill into the next script.
        socket.set_linger(Some(Duration::ZERO))?;
        // As the end that dialled has done. BBR would smooth bursts away, and pause now and then.
        let _ = socket.set_tcp_congestion(b"reno");
        match lane {
            Lane::Plain | Lane::Background(_) => Ok(()),
            Lane::Marked(tos) if self.stream.local_addr()?.is_ipv4() => {
                socket.set_tos_v4(tos.into())
            }
            Lane::Marked(tos) => socket.set_tclass_v6(tos.into()),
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
        Ok(0) => Err(io::Error::other("the peer hung up")),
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
