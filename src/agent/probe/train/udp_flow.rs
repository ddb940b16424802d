//! One UDP flow to another agent's responder.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Instant, SystemTime};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::MsgFlags;
use socket2::Type;

use super::packet::{MAX_HEADER, ReplyKind, RequestKind, TrainId, TrainReply, TrainRequest};
use super::timestamps::{Clocks, TimestampedSocket};
use crate::agent::probe::handshake::after_token;
use crate::agent::probe::icmp;
use crate::agent::probe::socket::{self, unless_blocked};
use crate::agent::probe::source_port::FlowPort;
use crate::agent::probe::traffic_meter::TrafficMeter;
use crate::agent::{AgentContext, syscall};
use crate::wire::Token;
use crate::wire::probe::{Protocol, Route};

/// What a call returns for a router's ICMP error that need not end a train: a packet was too long,
/// or a trace of this flow is answered late. If the peer is really unreachable, the train times out.
const ABOUT_EARLIER_PACKET: [Errno; 2] = [Errno::EMSGSIZE, Errno::EHOSTUNREACH];

pub struct UdpFlow<'a> {
    socket: TimestampedSocket,
    token: Token,
    train: TrainId,
    meter: &'a TrafficMeter,
}

/// A reply, and when it reached the kernel.
pub type Received = (ReplyKind, Option<SystemTime>);

/// Which packet an ICMP error quotes.
pub enum Quote {
    Own(RequestKind),
    /// One of an earlier probe from the same source port.
    Foreign,
    TooShort,
}

impl<'a> UdpFlow<'a> {
    pub fn open(
        context: &AgentContext,
        meter: &'a TrafficMeter,
        route: &Route,
        port: &FlowPort,
    ) -> io::Result<Self> {
        let address = route.source.address;
        let socket = socket::open(route, Type::DGRAM, None)?;
        port.bind(&socket, &context.hello, route, Protocol::Udp)?;
        syscall::set_dont_fragment(&socket, address)?;
        // Otherwise the kernel also hides its own drops: a full neighbour table would read as loss.
        icmp::queue_errors(&socket, address)?;
        socket.connect(&route.target.into())?;
        let random = crate::agent::random() as u32;
        Ok(Self {
            socket: TimestampedSocket::new(socket.into(), &route.source)?,
            token: context.hello.token,
            train: TrainId(random.to_ne_bytes()),
            meter,
        })
    }

    /// Returns the time of sending.
    pub fn send(&self, kind: RequestKind) -> io::Result<Clocks> {
        let mut buffer = [0; MAX_HEADER];
        let length = self.encode(kind, &mut buffer)?;
        self.transmit(&buffer[..length])
    }

    /// Like `send`, as an IP packet of `size` bytes.
    pub fn send_padded(&self, kind: RequestKind, size: u16) -> io::Result<Clocks> {
        let length = usize::from(size).saturating_sub(self.meter.datagram_overhead());
        let mut padded = vec![0; length.max(MAX_HEADER)];
        self.encode(kind, &mut padded)?;
        self.transmit(&padded)
    }

    /// Tries whether an IP packet of `size` bytes passes.
    pub fn send_mtu_probe(&self, size: u16) -> io::Result<()> {
        match self.send_padded(RequestKind::MtuProbe, size) {
            // A packet that this host or a router refuses for its size has not passed.
            Err(error) if is_transient(&error) || is_any(&error, &[Errno::EPERM]) => Ok(()),
            sent => sent.map(drop),
        }
    }

    /// The replies that have arrived, waiting for the first until `deadline`.
    pub fn receive(&self, deadline: Instant) -> io::Result<Vec<Received>> {
        let events = self.wait(deadline)?;
        if events.is_empty() {
            return Ok(Vec::new());
        }
        let received = self.replies()?;
        if events.contains(PollFlags::POLLERR) {
            // Each error is also queued in detail, and wakes `poll` until it is read.
            let _ = icmp::take_errors(self);
        }
        Ok(received)
    }

    /// Sleeps until a reply or an error has arrived, or until `deadline`.
    pub fn wait(&self, deadline: Instant) -> io::Result<PollFlags> {
        let mut sockets = [PollFd::new(self.as_fd(), PollFlags::POLLIN)];
        socket::wait(
            &mut sockets,
            deadline.saturating_duration_since(Instant::now()),
        )?;
        Ok(sockets[0].revents().unwrap_or(PollFlags::empty()))
    }

    /// The replies that have arrived.
    pub fn replies(&self) -> io::Result<Vec<Received>> {
        let mut received = Vec::new();
        loop {
            let datagram = match unless_blocked(self.socket.receive(MsgFlags::MSG_DONTWAIT)) {
                Ok(Some(datagram)) => datagram,
                Err(error) if !is_any(&error, &ABOUT_EARLIER_PACKET) => return Err(error),
                Ok(None) | Err(_) => return Ok(received),
            };
            if let Ok(TrainReply { train, kind }) = postcard::from_bytes(datagram.bytes())
                && train == self.train
            {
                self.meter.received_datagram(datagram.length);
                received.push((kind, datagram.at));
            }
        }
    }

    pub fn identify(&self, quote: &[u8]) -> Quote {
        match after_token(quote, self.token) {
            Some(TrainRequest { train, kind }) if train == self.train => Quote::Own(kind),
            Some(_) => Quote::Foreign,
            None => Quote::TooShort,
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

    fn transmit(&self, bytes: &[u8]) -> io::Result<Clocks> {
        let sent = Clocks::now();
        self.socket.send(bytes, None)?;
        self.meter.sent_datagram(bytes.len());
        Ok(sent)
    }
}

impl AsFd for UdpFlow<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// The packet never left this host, but the next may: a queue or the neighbour table was full, or
/// the call only returned an error about an earlier packet.
pub fn is_transient(error: &io::Error) -> bool {
    is_any(error, &[Errno::ENOBUFS, Errno::EAGAIN]) || is_any(error, &ABOUT_EARLIER_PACKET)
}

fn is_any(error: &io::Error, errnos: &[Errno]) -> bool {
    (error.raw_os_error()).is_some_and(|code| errnos.contains(&Errno::from_raw(code)))
}
