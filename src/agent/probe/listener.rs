//! Listens at one address, and dispatches the connections that present the token.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv6Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};
use socket2::{Domain, SockRef, Socket, Type};

use super::egress::Egress;
use super::handshake::{self, Service};
use super::socket::{self, claim_port, listen_at, socket_error, unless_blocked};
use super::traffic_meter::TrafficMeter;
use super::train::Responder;
use super::{ScriptHandler, burst, link_local, rdma, spawn};
use crate::agent::{AgentContext, syscall};
use crate::wire::probe::Endpoint;

/// Connections with no complete handshake yet. One more evicts the oldest.
const MAX_PENDING: usize = 48;
const BACKLOG: i32 = 128;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// The port number, or why there is none.
pub fn start(
    context: &Arc<AgentContext>,
    scripts: &ScriptHandler,
    at: Endpoint,
) -> Result<u16, String> {
    let (listener, datagrams) = claim_port(&context.hello, at.address)?;
    let number = listener.local_addr().map_err(socket_error)?.port();

    let responder = Responder::new(context, &at, datagrams).map_err(socket_error)?;
    spawn("responder", || responder.serve()).map_err(socket_error)?;

    let on_link_local = link_local::of(&at).and_then(|mut address| {
        address.set_port(number);
        Some((*address.ip(), listen_at(address.into()).ok()?))
    });
    let (link_local, on_link_local) = on_link_local.unzip();
    let on_device = at
        .pinned
        .then(|| listen_on_device(&at.port, &listener).ok());
    for listener in [Some(listener), on_device.flatten(), on_link_local]
        .into_iter()
        .flatten()
    {
        let acceptor = Acceptor {
            context: Arc::clone(context),
            scripts: Arc::clone(scripts),
            at: at.clone(),
            link_local,
            listener,
            waiting: VecDeque::new(),
        };
        spawn("acceptor", || acceptor.serve()).map_err(socket_error)?;
    }
    Ok(number)
}

/// A second listener at the same address, which accepts connections that arrive on `port` and
/// replies through that port. The first still accepts those that arrive on the host's other ports.
fn listen_on_device(port: &str, first: &TcpListener) -> io::Result<TcpListener> {
    let address = first.local_addr()?;
    let second = Socket::new(
        Domain::for_address(address),
        Type::STREAM.nonblocking(),
        None,
    )?;
    syscall::keep_path(&second, address.ip());
    second.bind_device(Some(port.as_bytes()))?;
    SockRef::from(first).set_reuse_port(true)?;
    second.set_reuse_port(true)?;
    second.set_reuse_address(true)?;
    second.bind(&address.into())?;
    second.listen(BACKLOG)?;
    Ok(second.into())
}

/// Reads all handshakes on one thread, so a client without the token costs only a queue entry.
struct Acceptor {
    context: Arc<AgentContext>,
    scripts: ScriptHandler,
    at: Endpoint,
    link_local: Option<Ipv6Addr>,
    listener: TcpListener,
    waiting: VecDeque<PendingConnection>,
}

struct PendingConnection {
    stream: TcpStream,
    since: Instant,
    handshake: [u8; handshake::LENGTH],
    received: usize,
}

impl Acceptor {
    fn serve(mut self) {
        loop {
            if self.wait().and_then(|()| self.accept()).is_err() {
                // Out of descriptors or memory, most likely: make room, and don't spin.
                self.waiting.clear();
                thread::sleep(Duration::from_millis(10));
            }
            for pending in std::mem::take(&mut self.waiting) {
                // A connection whose handshake fails is closed.
                let _ = self.read_handshake(pending);
            }
        }
    }

    fn wait(&self) -> io::Result<()> {
        let streams = self.waiting.iter().map(|pending| pending.stream.as_fd());
        let mut sockets: Vec<_> = streams
            .chain([self.listener.as_fd()])
            .map(|socket| PollFd::new(socket, PollFlags::POLLIN))
            .collect();
        socket::wait(&mut sockets, HANDSHAKE_TIMEOUT)
    }

    fn accept(&mut self) -> io::Result<()> {
        let Some((stream, _)) = unless_blocked(self.listener.accept())? else {
            return Ok(());
        };
        stream.set_nonblocking(true)?;
        if self.waiting.len() == MAX_PENDING {
            self.waiting.pop_front();
        }
        self.waiting.push_back(PendingConnection {
            stream,
            since: Instant::now(),
            handshake: [0; handshake::LENGTH],
            received: 0,
        });
        Ok(())
    }

    fn read_handshake(&mut self, mut pending: PendingConnection) -> io::Result<()> {
        let missing = &mut pending.handshake[pending.received..];
        match unless_blocked(pending.stream.read(missing))? {
            Some(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Some(count) => pending.received += count,
            None => {}
        }
        if pending.received == handshake::LENGTH {
            let service = handshake::after_token(&pending.handshake, self.context.hello.token);
            return self.dispatch(service.ok_or(ErrorKind::PermissionDenied)?, pending.stream);
        }
        if pending.since.elapsed() < HANDSHAKE_TIMEOUT {
            self.waiting.push_back(pending);
        }
        Ok(())
    }

    fn dispatch(&self, service: Service, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        match service {
            Service::Burst | Service::Load => {
                let egress = Egress::towards(&self.at, stream.peer_addr()?.ip());
                let meter = TrafficMeter::new(&self.context, &self.at).on_ports(&egress.interfaces);
                spawn("receiver", move || burst::receive(&meter, &stream, service))
            }
            Service::Rdma => {
                stream.set_nonblocking(false)?;
                let context = Arc::clone(&self.context);
                // If the control channel breaks, the sender reports the failure.
                spawn("rdma", move || drop(rdma::serve(&context, stream)))
            }
            Service::LinkLocal => {
                (self.link_local).map_or(Ok(()), |ours| stream.write_all(&ours.octets()))
            }
            Service::Script(tag) => {
                stream.set_nonblocking(false)?;
                (self.scripts)(tag, stream, &self.at);
                Ok(())
            }
        }
    }
}
