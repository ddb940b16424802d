//! The built-in SSH client: one non-blocking libssh2 session, so that a hanging host holds no thread.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use libssh2_sys::{LIBSSH2_ERROR_EAGAIN, LIBSSH2_ERROR_KEX_FAILURE, LIBSSH2_ERROR_TIMEOUT};
use socket2::SockRef;
use ssh2::{BlockDirections, ErrorCode, MethodType, Session};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::config::HostConfig;
use super::known_hosts::KnownKeys;
use super::{LoginError, messages};
use crate::launch::channel::{Channel, ExitInfo, OutputTail, RELAY_BUFFER, Relay};
use crate::launch::error::LaunchError;

/// The most bytes that are sent ahead of what the remote command has read. sshd copies its whole
/// buffer each time that it grows, so an unpaced upload of the agent costs it more CPU than the login.
/// sshd reports progress only after three packets.
const MAX_UNREAD: u32 = 5 * RELAY_BUFFER as u32;
/// How long [`MAX_UNREAD`] applies, since a distant host or another server may need a larger window.
const PACED_FOR: Duration = Duration::from_secs(1);

pub struct Connection {
    pub session: Session,
    socket: Arc<TcpStream>,
    /// The timeout of each step.
    limit: Duration,
}

impl Connection {
    /// Connects, and waits for the server's banner.
    pub async fn dial(config: &HostConfig, limit: Duration) -> Result<Self, LaunchError> {
        let addresses = timeout(limit, resolve(config)).await;
        let addresses = addresses.map_err(|_| LaunchError::timed_out("the DNS lookup", limit))?;
        let mut socket = Err(messages::unresolved());
        for address in addresses {
            socket = connect(address, limit).await;
            if socket.is_ok() {
                break;
            }
        }
        let socket = Arc::new(socket?);
        match timeout(limit, socket.peek(&mut [0])).await {
            Ok(Ok(1..)) => {}
            Ok(_) => return Err(messages::closed_before_login()),
            Err(_) => return Err(LaunchError::timed_out("waiting for the SSH banner", limit)),
        }
        let mut session = Session::new().map_err(LaunchError::bug)?;
        session.set_blocking(false);
        session.set_tcp_stream(Arc::clone(&socket));
        Ok(Self {
            session,
            socket,
            limit,
        })
    }

    pub(super) async fn handshake(
        &mut self,
        config: &HostConfig,
        keys: &KnownKeys,
    ) -> Result<(), LoginError> {
        let mut session = self.session.clone();
        let result = match self.prefer_algorithms(config, keys) {
            Ok(()) => self.complete(|| session.handshake()).await,
            Err(_) => Err(error(LIBSSH2_ERROR_KEX_FAILURE)),
        };
        result.map_err(|error| match error.code() {
            ErrorCode::Session(LIBSSH2_ERROR_KEX_FAILURE) => {
                let why = "libssh2 has no algorithm in common with the host";
                LoginError::NeedsOpenSsh(why.into(), messages::unsupported_by_ssh2(why))
            }
            ErrorCode::Session(LIBSSH2_ERROR_TIMEOUT) => self.timed_out("the key exchange").into(),
            _ => messages::closed_before_login().into(),
        })
    }

    /// Offers only what the user's config allows.
    fn prefer_algorithms(&self, config: &HostConfig, keys: &KnownKeys) -> Result<(), ssh2::Error> {
        use MethodType::{CryptCs, CryptSc, HostKey, Kex, MacCs, MacSc};
        for (method, keyword) in [
            (Kex, "kexalgorithms"),
            (HostKey, "hostkeyalgorithms"),
            (CryptCs, "ciphers"),
            (CryptSc, "ciphers"),
            (MacCs, "macs"),
            (MacSc, "macs"),
        ] {
            let mut names: Vec<&str> = match config.get(keyword) {
                Some(list) => list.split(',').collect(),
                None => self.session.supported_algs(method)?,
            };
            // libssh2 can't check a certificate, and only a key type that is in known_hosts can be
            // verified.
            names.retain(|name| !name.contains("-cert-"));
            names.sort_by_key(|name| !keys.has_key_for(name));
            self.session.method_pref(method, &names.iter().join(","))?;
        }
        Ok(())
    }

    pub fn host_key(&self) -> &[u8] {
        self.session.host_key().map_or(&[], |(key, _)| key)
    }

    /// Repeats a libssh2 call until it no longer would block, or times out.
    pub async fn complete<T>(
        &self,
        mut call: impl FnMut() -> Result<T, ssh2::Error>,
    ) -> Result<T, ssh2::Error> {
        let repeat = async {
            loop {
                match call() {
                    Err(error) if error.code() == ErrorCode::Session(LIBSSH2_ERROR_EAGAIN) => {
                        self.ready().await
                    }
                    done => return done,
                }
            }
        };
        (timeout(self.limit, repeat).await).unwrap_or_else(|_| Err(error(LIBSSH2_ERROR_TIMEOUT)))
    }

    /// Waits until the last call that would have blocked is worth repeating.
    async fn ready(&self) {
        let interest = match self.session.block_directions() {
            BlockDirections::Inbound => Interest::READABLE,
            BlockDirections::Outbound => Interest::WRITABLE,
            BlockDirections::Both => Interest::READABLE | Interest::WRITABLE,
            BlockDirections::None => return sleep(Duration::from_millis(5)).await,
        };
        let _ = self.socket.ready(interest).await;
        // tokio does not see libssh2's I/O, so the readiness must be cleared before the next try.
        for interest in [Interest::READABLE, Interest::WRITABLE] {
            let _ = self
                .socket
                .try_io(interest, || Err::<(), _>(ErrorKind::WouldBlock.into()));
        }
        // A closed socket is ready for ever.
        tokio::task::yield_now().await;
    }

    pub fn timed_out(&self, step: &str) -> LaunchError {
        LaunchError::timed_out(step, self.limit)
    }

    pub fn failure(&self, step: &str, error: &ssh2::Error) -> LaunchError {
        match error.code() {
            ErrorCode::Session(LIBSSH2_ERROR_TIMEOUT) => self.timed_out(step),
            _ => LaunchError::transient(
                format!("{step} failed: {}", error.message()),
                "check sshd's log, or try -R ssh",
            ),
        }
    }

    pub async fn run(self, command: &str) -> Result<Channel, LaunchError> {
        let failure = |error| self.failure("starting a command", &error);
        let ssh_channel = self
            .complete(|| self.session.channel_session())
            .await
            .map_err(failure)?;
        let address = self.socket.peer_addr().ok().map(|peer| peer.ip());
        let mut forwarder = Forwarder {
            connection: self,
            ssh_channel,
            stderr: OutputTail::default(),
        };
        let Forwarder {
            connection,
            ssh_channel,
            ..
        } = &mut forwarder;
        (connection.complete(|| ssh_channel.exec(command)).await)
            .map_err(|error| connection.failure("starting a command", &error))?;
        let mut channel = Channel::relayed(|relay| forwarder.run(relay));
        channel.address = address;
        Ok(channel)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // On a live socket, libssh2 would wait for the peer before it frees anything.
        let _ = SockRef::from(&*self.socket).shutdown(Shutdown::Both);
    }
}

fn error(code: i32) -> ssh2::Error {
    ssh2::Error::from_errno(ErrorCode::Session(code))
}

async fn resolve(config: &HostConfig) -> Vec<SocketAddr> {
    let allowed = |address: &SocketAddr| {
        !matches!(
            (config.get("addressfamily"), address.ip()),
            (Some("inet"), IpAddr::V6(_)) | (Some("inet6"), IpAddr::V4(_))
        )
    };
    let found = lookup_host((config.hostname(), config.port())).await;
    found.into_iter().flatten().filter(allowed).collect()
}

async fn connect(address: SocketAddr, limit: Duration) -> Result<TcpStream, LaunchError> {
    let socket = timeout(limit, TcpStream::connect(address)).await;
    let socket = socket.map_err(|_| LaunchError::timed_out("connecting", limit))?;
    (socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket))).map_err(|error| {
        match error.kind() {
            ErrorKind::ConnectionRefused => messages::connection_refused(address.port()),
            ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => messages::unreachable(),
            _ => LaunchError::on_head("connect", &error, "check the head's network and firewall"),
        }
    })
}

/// Forwards bytes between an SSH channel and a `Channel`.
struct Forwarder {
    /// Declared before the SSH channel, so that the socket is shut down first.
    connection: Connection,
    ssh_channel: ssh2::Channel,
    stderr: OutputTail,
}

impl Forwarder {
    async fn run(mut self, mut relay: Relay) -> ExitInfo {
        let ended = self.relay(&mut relay).await;
        drop(relay);
        let Self {
            connection,
            ssh_channel,
            stderr,
        } = &mut self;
        // The exit status comes between the end of the output and the close, and reads 0 until then.
        let closed = ended.is_ok()
            && connection
                .complete(|| ssh_channel.wait_close())
                .await
                .is_ok();
        ExitInfo {
            status: ssh_channel.exit_status().ok().filter(|_| closed),
            output: stderr.text(),
        }
    }

    async fn relay(&mut self, relay: &mut Relay) -> io::Result<()> {
        let mut unsent = Vec::with_capacity(RELAY_BUFFER);
        let mut input_open = true;
        let (mut full_window, paced_until) = (0, Instant::now() + PACED_FOR);
        loop {
            // A write that would block may be half done, and must be repeated with the same bytes.
            let sent = match unsent.is_empty() {
                true => 0,
                false => zero_if_blocked(self.ssh_channel.write(&unsent))?,
            };
            unsent.drain(..sent);
            let window = self.ssh_channel.write_window().remaining;
            let received = self.receive()?;
            relay.output.write_all(&received).await?;
            if self.ssh_channel.eof() {
                return Ok(());
            }
            // Any call may have queued data, or taken in window credit, behind a quiet socket.
            let has_buffered_work = self.ssh_channel.read_window().available > 0
                || self.ssh_channel.write_window().remaining > window;
            if has_buffered_work || (sent > 0 && !unsent.is_empty()) {
                continue;
            }
            full_window = window.max(full_window);
            let paused = full_window - window >= MAX_UNREAD && Instant::now() < paced_until;
            tokio::select! {
                count = relay.input.read_buf(&mut unsent), if input_open && unsent.is_empty() && !paused => {
                    if count? == 0 {
                        input_open = false;
                        self.connection.complete(|| self.ssh_channel.send_eof()).await?;
                    }
                }
                () = self.connection.ready() => {}
                () = sleep_until(paced_until), if paused => {}
            }
        }
    }

    /// Unread stderr would stall the channel, so it is drained too.
    fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut buffer = [0; RELAY_BUFFER];
        let count = zero_if_blocked(self.ssh_channel.stderr().read(&mut buffer))?;
        self.stderr.push(&buffer[..count]);
        let count = zero_if_blocked(self.ssh_channel.read(&mut buffer))?;
        Ok(buffer[..count].to_vec())
    }
}

fn zero_if_blocked(count: io::Result<usize>) -> io::Result<usize> {
    match count {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        count => count,
    }
}
