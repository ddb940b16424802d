//! The UDP flows of one train: a few source ports, all connected to one responder.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::time::{Instant, SystemTime};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{MsgFlags, setsockopt, sockopt};
use socket2::Type;

use super::packet::{MAX_HEADER, ReplyKind, RequestKind, TrainId, TrainReply, TrainRequest};
use super::timestamps::{Clocks, TimestampedSocket};
use crate::agent::probe::socket::{self, unless_blocked};
use crate::agent::probe::traffic_meter::TrafficMeter;
use crate::agent::{AgentContext, syscall};
use crate::wire::Token;
use crate::wire::probe::Route;

/// The source ports of one train, each of which ECMP may hash to another path.
const FLOWS: usize = 4;

pub struct Flows<'a> {
    sockets: Vec<TimestampedSocket>,
    token: Token,
    train: TrainId,
    meter: &'a TrafficMeter,
}

/// A reply, and when it reached the kernel.
pub type Received = (ReplyKind, Option<SystemTime>);

impl<'a> Flows<'a> {
    pub fn open(
        context: &AgentContext,
        meter: &'a TrafficMeter,
        route: &Route,
    ) -> io::Result<Self> {
        let sockets = (0..FLOWS).map(|_| open_flow(context, route));
        let random = RandomState::new().hash_one(route.target) as u32;
        Ok(Self {
            sockets: sockets.collect::<Result<_, _>>()?,
            token: context.hello.token,
            train: TrainId(random.to_ne_bytes()),
            meter,
        })
    }

    /// Sends on one of the flows, counted modulo their number, and returns the time of sending.
    pub fn send(&self, flow: usize, kind: RequestKind) -> io::Result<Clocks> {
        let mut buffer = [0; MAX_HEADER];
        let length = self.encode(kind, &mut buffer)?;
        self.transmit(flow, &buffer[..length])
    }

    /// Like `send`, as an IP packet of `size` bytes.
    pub fn send_padded(&self, flow: usize, kind: RequestKind, size: u16) -> io::Result<Clocks> {
        let length = usize::from(size).saturating_sub(self.meter.datagram_overhead());
        let mut padded = vec![0; length.max(MAX_HEADER)];
        self.encode(kind, &mut padded)?;
        self.transmit(flow, &padded)
    }

    /// Tries whether an IP packet of `size` bytes passes.
    pub fn send_mtu_probe(&self, flow: usize, size: u16) -> io::Result<()> {
        match self.send_padded(flow, RequestKind::MtuProbe, size) {
            // A packet that this host or a router refuses for its size has not passed.
            Err(error) if is_any(&error, &[Errno::EMSGSIZE, Errno::ENOBUFS, Errno::EPERM]) => {
                Ok(())
            }
            sent => sent.map(drop),
        }
    }

    /// The replies that have arrived, waiting for the first until `deadline`.
    pub fn receive(&self, deadline: Instant) -> io::Result<Vec<Received>> {
        let mut poll_fds: Vec<_> = (self.sockets.iter())
            .map(|flow| PollFd::new(flow.as_fd(), PollFlags::POLLIN))
            .collect();
        socket::wait(
            &mut poll_fds,
            deadline.saturating_duration_since(Instant::now()),
        )?;
        let mut received = Vec::new();
        for (flow, poll_fd) in self.sockets.iter().zip(&poll_fds) {
            let events = poll_fd.revents().unwrap_or(PollFlags::empty());
            if !events.is_empty() {
                self.drain(flow, &mut received)?;
            }
            if events.contains(PollFlags::POLLERR) {
                // Each error is also queued in detail, and wakes `poll` until it is read.
                let _ = flow.receive(MsgFlags::MSG_ERRQUEUE);
            }
        }
        Ok(received)
    }

    fn drain(&self, flow: &TimestampedSocket, received: &mut Vec<Received>) -> io::Result<()> {
        loop {
            let datagram = match unless_blocked(flow.receive(MsgFlags::MSG_DONTWAIT)) {
                Ok(Some(datagram)) => datagram,
                Err(error) if !is_any(&error, &[Errno::EMSGSIZE]) => return Err(error),
                Ok(None) | Err(_) => return Ok(()),
            };
            if let Ok(TrainReply { train, kind }) = postcard::from_bytes(datagram.bytes())
                && train == self.train
            {
                self.meter.received_datagram(datagram.length);
                received.push((kind, datagram.at));
            }
        }
    }

    fn encode(&self, kind: RequestKind, buffer: &mut [u8]) -> io::Result<usize> {
        let request = TrainRequest {
            train: self.train,
            kind,
        };
        let used = postcard::to_slice(&(self.token, request), buffer).map_err(io::Error::other)?;
        Ok(used.len())
    }

    fn transmit(&self, flow: usize, bytes: &[u8]) -> io::Result<Clocks> {
        let sent = Clocks::now();
        self.sockets[flow % FLOWS].send(bytes, None)?;
        self.meter.sent_datagram(bytes.len());
        Ok(sent)
    }
}

fn open_flow(context: &AgentContext, route: &Route) -> io::Result<TimestampedSocket> {
    let address = route.source.address;
    let socket = socket::source(&context.hello, route, Type::DGRAM, None)?;
    syscall::set_dont_fragment(&socket, address)?;
    // Without `IP_RECVERR` the kernel hides its own drops: a full neighbour table would read as
    // loss.
    match address {
        IpAddr::V4(_) => setsockopt(&socket, sockopt::Ipv4RecvErr, &true)?,
        IpAddr::V6(_) => setsockopt(&socket, sockopt::Ipv6RecvErr, &true)?,
    }
    socket.connect(&route.target.into())?;
    TimestampedSocket::new(socket.into(), &route.source)
}

/// The packet never left this host, but the next may: a queue or the neighbour table was full, or
/// the call only returned a router's ICMP error about an earlier packet's size.
pub fn is_transient(error: &io::Error) -> bool {
    is_any(error, &[Errno::ENOBUFS, Errno::EAGAIN, Errno::EMSGSIZE])
}

fn is_any(error: &io::Error, errnos: &[Errno]) -> bool {
    (error.raw_os_error()).is_some_and(|code| errnos.contains(&Errno::from_raw(code)))
}
