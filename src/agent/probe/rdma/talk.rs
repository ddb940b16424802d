//! What the two agents of an RDMA probe say to each other. The client hangs up to end the server.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::perftest::Test;
use crate::agent::probe::socket::unless_idle;
use crate::wire::frame::{self, Decoder};
use crate::wire::probe::RdmaEnd;

/// Start a server for this test.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub test: Test,
    pub end: RdmaEnd,
    pub traffic_class: Option<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Started {
        tcp_port: u16,
        version: String,
    },
    /// It could not start, or has ended: why, if that was a failure.
    Ended(String),
}

pub struct Talk {
    stream: TcpStream,
    decoder: Decoder,
}

impl Talk {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            decoder: Decoder::default(),
        }
    }

    pub fn say(&mut self, words: &impl Serialize) -> io::Result<()> {
        self.stream
            .write_all(&frame::encode(words).map_err(io::Error::other)?)
    }

    /// `None` if nothing came for `patience`; an error once the peer has hung up.
    pub fn hear<T: DeserializeOwned>(&mut self, patience: Duration) -> io::Result<Option<T>> {
        self.stream.set_read_timeout(Some(patience))?;
        let mut buffer = [0; 512];
        loop {
            if let Some(words) = self.decoder.pop().map_err(io::Error::other)? {
                return Ok(Some(words));
            }
            match unless_idle(self.stream.read(&mut buffer))? {
                Some(0) => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the peer's agent hung up",
                    ));
                }
                Some(count) => self.decoder.push(&buffer[..count]),
                None => return Ok(None),
            }
        }
    }
}
