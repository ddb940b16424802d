//! Serves one address: finds a port number, and lets in the connections that hold the token.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};
use socket2::{Domain, SockRef, Socket, Type};

use super::egress::Egress;
use super::greeting::{self, Purpose};
use super::meter::Meter;
use super::socket::{self, ANY_PORT, unless_idle};
use super::train::Responder;
use super::{burst, link_local, rdma, spawn};
use crate::agent::{Context, script};
use crate::wire::Hello;
use crate::wire::probe::Endpoint;

/// Callers that have not yet greeted. One more pushes out the oldest.
const MOST_WAITING: usize = 48;
const BACKLOG: i32 = 128;
const GREETING_TIME: Duration = Duration::from_secs(5);
/// The kernel picks a free TCP port, whose UDP twin may be taken.
const KERNELS_PICKS: usize = 16;

/// The port number, or why there is none.
pub fn start(context: &Arc<Context>, scripts: &script::Door, at: Endpoint) -> Result<u16, String> {
    let (listener, datagrams) = claim_port(&context.hello, at.address)?;
    let number = listener.local_addr().map_err(explain)?.port();

    let responder = Responder::new(context, &at, datagrams).map_err(explain)?;
    spawn("responder", || responder.serve()).map_err(explain)?;

    let detour = link_local::of(&at).and_then(|mut address| {
        address.set_port(number);
        Some((*address.ip(), listen_at(address.into()).ok()?))
    });
    let (link_local, detour) = detour.unzip();
    let held = at.pinned.then(|| twin_held_to(&at.port, &listener).ok());
    for listener in [Some(listener), held.flatten(), detour]
        .into_iter()
        .flatten()
    {
        let porter = Porter {
            context: Arc::clone(context),
            scripts: scripts.clone(),
            at: at.clone(),
            link_local,
            listener,
            waiting: VecDeque::new(),
        };
        spawn("porter", || porter.serve()).map_err(explain)?;
    }
    Ok(number)
}

/// The first allowed port number that is free for both TCP and UDP.
pub fn claim_port(hello: &Hello, address: IpAddr) -> Result<(TcpListener, UdpSocket), String> {
    let candidates: Vec<u16> = match hello.ports.clone() {
        Some(allowed) => allowed.collect(),
        None => vec![ANY_PORT; KERNELS_PICKS],
    };
    candidates
        .into_iter()
        .map(|number| bind(address, number))
        .find(|bound| !bound.as_ref().is_err_and(socket::is_taken))
        .ok_or("no port number is free for probes: give --ports a wider range, above 1023")?
        .map_err(explain)
}

fn explain(error: io::Error) -> String {
    format!("the kernel gives no socket: {error}")
}

fn bind(address: IpAddr, number: u16) -> io::Result<(TcpListener, UdpSocket)> {
    let listener = listen_at(SocketAddr::new(address, number))?;
    let datagrams = UdpSocket::bind(listener.local_addr()?)?;
    Ok((listener, datagrams))
}

fn listen_at(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// A second listener at the same address. It takes the calls that arrive on `port`, and answers
/// through it, while the first still takes those that arrive on the host's other ports.
fn twin_held_to(port: &str, first: &TcpListener) -> io::Result<TcpListener> {
    let address = first.local_addr()?;
    let twin = Socket::new(
        Domain::for_address(address),
        Type::STREAM.nonblocking(),
        None,
    )?;
    twin.bind_device(Some(port.as_bytes()))?;
    SockRef::from(first).set_reuse_port(true)?;
    twin.set_reuse_port(true)?;
    twin.set_reuse_address(true)?;
    twin.bind(&address.into())?;
    twin.listen(BACKLOG)?;
    Ok(twin.into())
}

/// Hears out all callers on one thread, so that strangers cost no more than their place in line.
struct Porter {
    context: Arc<Context>,
    scripts: script::Door,
    at: Endpoint,
    link_local: Option<Ipv6Addr>,
    listener: TcpListener,
    waiting: VecDeque<Caller>,
}

struct Caller {
    stream: TcpStream,
    since: Instant,
    greeting: [u8; greeting::LENGTH],
    heard: usize,
}

impl Porter {
    fn serve(mut self) {
        loop {
            if self.wait().and_then(|()| self.accept()).is_err() {
                // Out of descriptors or memory, most likely: make room, and don't spin.
                self.waiting.clear();
                thread::sleep(Duration::from_millis(10));
            }
            for caller in std::mem::take(&mut self.waiting) {
                // A caller that fails is dropped, which tells it so.
                let _ = self.hear(caller);
            }
        }
    }

    fn wait(&self) -> io::Result<()> {
        let callers = self.waiting.iter().map(|caller| caller.stream.as_fd());
        let mut sockets: Vec<_> = callers
            .chain([self.listener.as_fd()])
            .map(|socket| PollFd::new(socket, PollFlags::POLLIN))
            .collect();
        socket::wait(&mut sockets, GREETING_TIME)
    }

    fn accept(&mut self) -> io::Result<()> {
        let Some((stream, _)) = unless_idle(self.listener.accept())? else {
            return Ok(());
        };
        stream.set_nonblocking(true)?;
        if self.waiting.len() == MOST_WAITING {
            self.waiting.pop_front();
        }
        self.waiting.push_back(Caller {
            stream,
            since: Instant::now(),
            greeting: [0; greeting::LENGTH],
            heard: 0,
        });
        Ok(())
    }

    fn hear(&mut self, mut caller: Caller) -> io::Result<()> {
        match unless_idle(caller.stream.read(&mut caller.greeting[caller.heard..]))? {
            Some(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Some(count) => caller.heard += count,
            None => {}
        }
        if caller.heard == greeting::LENGTH {
            let purpose = greeting::after_token(&caller.greeting, self.context.hello.token);
            return self.admit(purpose.ok_or(ErrorKind::PermissionDenied)?, caller.stream);
        }
        if caller.since.elapsed() < GREETING_TIME {
            self.waiting.push_back(caller);
        }
        Ok(())
    }

    fn admit(&self, purpose: Purpose, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        match purpose {
            Purpose::Burst => {
                let egress = Egress::towards(&self.at, stream.peer_addr()?.ip());
                let meter = Meter::new(&self.context, &self.at).at_ports(&egress.interfaces);
                spawn("sink", move || burst::sink(&meter, &stream))
            }
            Purpose::Rdma => {
                stream.set_nonblocking(false)?;
                let context = Arc::clone(&self.context);
                // If the conversation breaks off, the sender reports it.
                spawn("perftest", move || drop(rdma::serve(&context, stream)))
            }
            Purpose::LinkLocal => {
                (self.link_local).map_or(Ok(()), |ours| stream.write_all(&ours.octets()))
            }
            Purpose::Script(tag) => {
                stream.set_nonblocking(false)?;
                self.scripts.admit(tag, stream, &self.at);
                Ok(())
            }
        }
    }
}
