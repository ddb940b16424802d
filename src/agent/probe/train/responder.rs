//! Answers the trains of other agents, and counts what arrives of each.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, UdpSocket};
use std::time::SystemTime;

use nix::sys::socket::MsgFlags;
use socket2::{SockFilter, SockRef};

use super::packet::{
    ArrivalCounts, MAX_HEADER, ReplyKind, RequestKind, TrainId, TrainReply, TrainRequest,
};
use super::timestamps::{Datagram, TimestampedSocket};
use crate::agent::AgentContext;
use crate::agent::probe::egress::Egress;
use crate::agent::probe::handshake::after_token;
use crate::agent::probe::traffic_meter::TrafficMeter;
use crate::wire::Token;
use crate::wire::probe::Endpoint;

/// Trains whose counts are kept, far more than ever run to one host at once.
const MAX_TRAINS: usize = 256;
/// Enough for the windows of many trains. The kernel may grant less.
const RECEIVE_BUFFER: usize = 1 << 20;

pub struct Responder {
    socket: TimestampedSocket,
    at: Endpoint,
    token: Token,
    /// For packets of trains that are not, or no longer, remembered.
    meter: TrafficMeter,
    /// The newest train first.
    trains: VecDeque<OpenTrain>,
}

struct OpenTrain {
    id: TrainId,
    counts: ArrivalCounts,
    /// Counts on the interfaces that lead to the train's sender.
    meter: TrafficMeter,
}

impl Responder {
    pub fn new(context: &AgentContext, at: &Endpoint, socket: UdpSocket) -> io::Result<Self> {
        let token = context.hello.token;
        let options = SockRef::from(&socket);
        options.set_recv_buffer_size(RECEIVE_BUFFER)?;
        // Some sandboxes have no socket filters. The token is checked again below.
        let _ = options.attach_filter(&token_filter(token));
        Ok(Self {
            socket: TimestampedSocket::new(socket, at)?,
            at: at.clone(),
            token,
            meter: TrafficMeter::new(context, at),
            trains: VecDeque::new(),
        })
    }

    pub fn serve(mut self) {
        loop {
            if let Ok(datagram) = self.socket.receive(MsgFlags::empty())
                && let Some(request) = after_token(datagram.bytes(), self.token)
            {
                self.reply(request, &datagram);
            }
        }
    }

    fn reply(&mut self, TrainRequest { train, kind }: TrainRequest, datagram: &Datagram) {
        if let (RequestKind::Open { .. }, Some(sender)) = (kind, datagram.sender()) {
            self.open(train, sender);
        }
        let (counts, meter) = match self.trains.iter_mut().find(|open| open.id == train) {
            Some(open) => (Some(open.count(kind, datagram.length)), &open.meter),
            None => (None, &self.meter),
        };
        meter.received_datagram(datagram.length);
        let kind = match kind {
            RequestKind::Open { round } | RequestKind::Counts { round } => {
                ReplyKind::Counts { round, counts }
            }
            RequestKind::Ping { sequence } => ReplyKind::Pong {
                sequence,
                turnaround: datagram.at.and_then(nanos_since),
            },
            RequestKind::LongPing { sequence } => ReplyKind::Pong {
                sequence,
                turnaround: None,
            },
            RequestKind::MtuProbe => return,
        };
        let mut buffer = [0; MAX_HEADER];
        if let Ok(reply) = postcard::to_slice(&TrainReply { train, kind }, &mut buffer)
            && self.socket.send(reply, datagram.from.as_ref()).is_ok()
        {
            meter.sent_datagram(reply.len());
        }
    }

    fn open(&mut self, id: TrainId, sender: IpAddr) {
        if self.trains.iter().all(|open| open.id != id) {
            let egress = Egress::towards(&self.at, sender);
            self.trains.truncate(MAX_TRAINS - 1);
            self.trains.push_front(OpenTrain {
                id,
                counts: ArrivalCounts::default(),
                meter: self.meter.on_ports(&egress.interfaces),
            });
        }
    }
}

impl OpenTrain {
    fn count(&mut self, kind: RequestKind, length: usize) -> ArrivalCounts {
        let size = u16::try_from(length + self.meter.datagram_overhead()).unwrap_or(u16::MAX);
        let is_ping = matches!(
            kind,
            RequestKind::Ping { .. } | RequestKind::LongPing { .. }
        );
        self.counts = ArrivalCounts {
            pings: self.counts.pings.saturating_add(is_ping.into()),
            largest: self.counts.largest.max(size),
        };
        self.counts
    }
}

fn nanos_since(at: SystemTime) -> Option<u32> {
    at.elapsed().ok()?.as_nanos().try_into().ok()
}

/// Has the kernel drop datagrams without the token, so a flood can't crowd pings out of the buffer.
fn token_filter(token: Token) -> Vec<SockFilter> {
    const LOAD_WORD: u16 = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
    const SKIP_IF_EQUAL: u16 = (libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K) as u16;
    const KEEP_BYTES: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
    const AFTER_UDP_HEADER: u32 = 8;

    let offsets = (AFTER_UDP_HEADER..).step_by(size_of::<u32>());
    let (words, _) = token.0.as_chunks();
    let checks = offsets.zip(words).flat_map(|(offset, word)| {
        [
            SockFilter::new(LOAD_WORD, 0, 0, offset),
            SockFilter::new(SKIP_IF_EQUAL, 1, 0, u32::from_be_bytes(*word)),
            SockFilter::new(KEEP_BYTES, 0, 0, 0),
        ]
    });
    checks
        .chain([SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX)])
        .collect()
}
