//! Messages on a blocking socket: between two agents, or between an agent and its verbs helper.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::Socket;

use crate::wire::frame::{self, Decoder};

pub struct FramedSocket {
    socket: Socket,
    decoder: Decoder,
}

impl FramedSocket {
    pub fn new(socket: impl Into<Socket>) -> Self {
        Self {
            socket: socket.into(),
            decoder: Decoder::default(),
        }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.socket
            .write_all(&frame::encode(message).map_err(io::Error::other)?)
    }

    /// `None` if nothing came for `timeout`; an error once the peer has closed the connection.
    pub fn poll<T: DeserializeOwned>(&mut self, timeout: Duration) -> io::Result<Option<T>> {
        self.socket.set_read_timeout(Some(timeout))?;
        let mut buffer = [0; 4096];
        loop {
            if let Some(message) = self.decoder.pop().map_err(io::Error::other)? {
                return Ok(Some(message));
            }
            match self.socket.read(&mut buffer) {
                Ok(0) => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the peer's agent closed the connection",
                    ));
                }
                Ok(count) => self.decoder.push(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> io::Result<T> {
        self.poll(timeout)?.ok_or(ErrorKind::TimedOut.into())
    }
}
