//! The first bytes of every connection between agents: the token, and the service that is wanted.

use std::io::{self, Write};
use std::net::TcpStream;

use serde::{Deserialize, Serialize};

use crate::wire::Token;

/// Fixed, so that the listener never reads into what follows.
pub const LENGTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    Burst,
    Load,
    Rdma,
    /// Reply with the link-local address at which this port is also served, or close.
    LinkLocal,
    Script(u64),
}

pub fn send(mut stream: &TcpStream, token: Token, service: Service) -> io::Result<()> {
    let mut handshake = [0; LENGTH];
    postcard::to_slice(&(token, service), &mut handshake).map_err(io::Error::other)?;
    stream.write_all(&handshake)
}

/// What follows the token at the start of `bytes`; `None` if the token is wrong.
pub fn after_token<T: for<'a> Deserialize<'a>>(bytes: &[u8], token: Token) -> Option<T> {
    let (offered, rest) = bytes.split_first_chunk()?;
    // Compared as one number, so that the time taken doesn't reveal how many bytes were right.
    if u128::from_ne_bytes(*offered) != u128::from_ne_bytes(token.0) {
        return None;
    }
    postcard::from_bytes(rest).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_is_accepted() {
        let token = Token([7; 16]);
        let service = Service::Script(u64::MAX);
        let mut handshake = [0; LENGTH];
        postcard::to_slice(&(token, service), &mut handshake).unwrap();
        assert_eq!(after_token(&handshake, token), Some(service));
        assert_eq!(after_token::<Service>(&handshake[..15], token), None);
        handshake[15] ^= 1;
        assert_eq!(after_token::<Service>(&handshake, token), None);
    }
}
