//! The control channel between the agents of an RDMA probe. Closing it kills the perftest server.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::perftest::PerftestKind;
use crate::agent::probe::socket::unless_blocked;
use crate::wire::frame::{self, Decoder};
use crate::wire::probe::RdmaEnd;

/// Asks the peer to start a perftest server.
#[derive(Debug, Serialize, Deserialize)]
pub struct ServerRequest {
    pub test: PerftestKind,
    pub end: RdmaEnd,
    pub traffic_class: Option<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ServerStatus {
    Started {
        tcp_port: u16,
        version: String,
    },
    /// The server could not start, or has exited: why, if that was a failure.
    Ended(String),
}

pub struct ControlChannel {
    stream: TcpStream,
    decoder: Decoder,
}

impl ControlChannel {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            decoder: Decoder::default(),
        }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream
            .write_all(&frame::encode(message).map_err(io::Error::other)?)
    }

    /// `None` if nothing came for `timeout`; an error once the peer has closed the connection.
    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> io::Result<Option<T>> {
        self.stream.set_read_timeout(Some(timeout))?;
        let mut buffer = [0; 512];
        loop {
            if let Some(message) = self.decoder.pop().map_err(io::Error::other)? {
                return Ok(Some(message));
            }
            match unless_blocked(self.stream.read(&mut buffer))? {
                Some(0) => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the peer's agent closed the connection",
                    ));
                }
                Some(count) => self.decoder.push(&buffer[..count]),
                None => return Ok(None),
            }
        }
    }
}
