//! The sender's sockets: a few source ports, all connected to one responder.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::time::{Instant, SystemTime};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{MsgFlags, setsockopt, sockopt};
use socket2::Type;

use super::clock::Clocks;
use super::datagram::Datagrams;
use super::packet::{Answer, Ask, ROOM, Reply, Request, TrainId};
use crate::agent::probe::meter::Meter;
use crate::agent::probe::socket::{self, unless_idle};
use crate::agent::{Context, kernel};
use crate::wire::Token;
use crate::wire::probe::Route;

/// The source ports of one train, each of which ECMP may hash to another path.
const LANES: usize = 4;

pub struct Line<'a> {
    lanes: Vec<Datagrams>,
    token: Token,
    train: TrainId,
    meter: &'a Meter,
}

/// An answer, and when it reached the kernel.
pub type Heard = (Answer, Option<SystemTime>);

impl<'a> Line<'a> {
    pub fn open(context: &Context, meter: &'a Meter, route: &Route) -> io::Result<Self> {
        let lanes = (0..LANES).map(|_| open_lane(context, route));
        let random = RandomState::new().hash_one(route.target) as u32;
        Ok(Self {
            lanes: lanes.collect::<Result<_, _>>()?,
            token: context.hello.token,
            train: TrainId(random.to_ne_bytes()),
            meter,
        })
    }

    /// Sends from the source port whose `turn` it is, and tells when.
    pub fn send(&self, turn: usize, ask: Ask) -> io::Result<Clocks> {
        let mut buffer = [0; ROOM];
        let length = self.encode(ask, &mut buffer)?;
        self.transmit(turn, &buffer[..length])
    }

    /// The same, as an IP packet of `size` bytes.
    pub fn send_padded(&self, turn: usize, ask: Ask, size: u16) -> io::Result<Clocks> {
        let length = usize::from(size).saturating_sub(self.meter.datagram_overhead());
        let mut padded = vec![0; length.max(ROOM)];
        self.encode(ask, &mut padded)?;
        self.transmit(turn, &padded)
    }

    /// Tries whether an IP packet of `size` bytes passes.
    pub fn send_sized(&self, turn: usize, size: u16) -> io::Result<()> {
        match self.send_padded(turn, Ask::Sized, size) {
            // Whoever refuses it for its size, this host or a router, it hasn't passed.
            Err(error) if is_any(&error, &[Errno::EMSGSIZE, Errno::ENOBUFS, Errno::EPERM]) => {
                Ok(())
            }
            sent => sent.map(drop),
        }
    }

    /// The answers that have come, waiting for the first until `deadline`.
    pub fn listen(&self, deadline: Instant) -> io::Result<Vec<Heard>> {
        let mut sockets: Vec<_> = (self.lanes.iter())
            .map(|lane| PollFd::new(lane.as_fd(), PollFlags::POLLIN))
            .collect();
        socket::wait(
            &mut sockets,
            deadline.saturating_duration_since(Instant::now()),
        )?;
        let mut heard = Vec::new();
        for (lane, socket) in self.lanes.iter().zip(&sockets) {
            let events = socket.revents().unwrap_or(PollFlags::empty());
            if !events.is_empty() {
                self.drain(lane, &mut heard)?;
            }
            if events.contains(PollFlags::POLLERR) {
                // Each error is also queued in detail, and wakes `poll` until it is read.
                let _ = lane.receive(MsgFlags::MSG_ERRQUEUE);
            }
        }
        Ok(heard)
    }

    fn drain(&self, lane: &Datagrams, heard: &mut Vec<Heard>) -> io::Result<()> {
        loop {
            let arrival = match unless_idle(lane.receive(MsgFlags::MSG_DONTWAIT)) {
                Ok(Some(arrival)) => arrival,
                Err(error) if !is_any(&error, &[Errno::EMSGSIZE]) => return Err(error),
                Ok(None) | Err(_) => return Ok(()),
            };
            if let Ok(Reply { train, answer }) = postcard::from_bytes(arrival.bytes())
                && train == self.train
            {
                self.meter.received_datagram(arrival.length);
                heard.push((answer, arrival.at));
            }
        }
    }

    fn encode(&self, ask: Ask, buffer: &mut [u8]) -> io::Result<usize> {
        let request = Request {
            train: self.train,
            ask,
        };
        let used = postcard::to_slice(&(self.token, request), buffer).map_err(io::Error::other)?;
        Ok(used.len())
    }

    fn transmit(&self, turn: usize, bytes: &[u8]) -> io::Result<Clocks> {
        let sent = Clocks::now();
        self.lanes[turn % LANES].send(bytes, None)?;
        self.meter.sent_datagram(bytes.len());
        Ok(sent)
    }
}

fn open_lane(context: &Context, route: &Route) -> io::Result<Datagrams> {
    let address = route.source.address;
    let socket = socket::source(&context.hello, route, Type::DGRAM, None)?;
    kernel::forbid_fragments(&socket, address)?;
    // Without this the kernel hides its own drops, and a full neighbour table would read as loss.
    match address {
        IpAddr::V4(_) => setsockopt(&socket, sockopt::Ipv4RecvErr, &true)?,
        IpAddr::V6(_) => setsockopt(&socket, sockopt::Ipv6RecvErr, &true)?,
    }
    socket.connect(&route.target.into())?;
    Datagrams::new(socket.into(), &route.source)
}

/// The packet never left this host, but the next may: a queue or the neighbour table was full, or
/// the call only delivered a router's complaint about an earlier packet's size.
pub fn is_passing(error: &io::Error) -> bool {
    is_any(error, &[Errno::ENOBUFS, Errno::EAGAIN, Errno::EMSGSIZE])
}

fn is_any(error: &io::Error, errnos: &[Errno]) -> bool {
    (error.raw_os_error()).is_some_and(|code| errnos.contains(&Errno::from_raw(code)))
}
