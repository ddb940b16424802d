//! Messages as length-capped frames on a byte stream.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// An agent's first line, before any frame. The line ends in a digest of this module's source, so
/// the head can detect an agent of another build.
pub const BANNER: &str = concat!("fabtop-agent ", env!("FABTOP_WIRE"));

/// No frame is longer, so a corrupt length can't exhaust memory.
const MAX_FRAME: usize = 1 << 20;
const HEADER: usize = size_of::<u32>();

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a message of {0} bytes is over the limit of {MAX_FRAME}")]
    TooLong(usize),
    #[error("a message is corrupt: {0}")]
    Corrupt(#[from] postcard::Error),
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>, FrameError> {
    let body = postcard::to_stdvec(message)?;
    if body.len() > MAX_FRAME {
        return Err(FrameError::TooLong(body.len()));
    }
    Ok([&(body.len() as u32).to_le_bytes(), body.as_slice()].concat())
}

/// Buffers bytes as they arrive, and yields whole messages.
#[derive(Debug, Default)]
pub struct Decoder {
    pending: Vec<u8>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    pub fn pop<T: DeserializeOwned>(&mut self) -> Result<Option<T>, FrameError> {
        let Some((header, rest)) = self.pending.split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*header) as usize;
        if length > MAX_FRAME {
            return Err(FrameError::TooLong(length));
        }
        let Some(body) = rest.get(..length) else {
            return Ok(None);
        };
        let message = postcard::from_bytes(body)?;
        self.pending.drain(..HEADER + length);
        Ok(Some(message))
    }
}

/// Frames as short lines of text, for a stream that carries nothing else or that agents share.
///
/// A line is `>`, the agent's address, a space and base64. An empty one ends the agent's input.
pub mod text {
    use super::{BASE64, Engine};

    /// In base64, with an address, a line stays under the 1,024 bytes that srun passes on whole.
    const BYTES_PER_LINE: usize = 720;

    pub fn wrap(address: &str, bytes: &[u8]) -> String {
        let line = |chunk| format!(">{address} {}\n", BASE64.encode(chunk));
        bytes.chunks(BYTES_PER_LINE).map(line).collect()
    }

    /// Reaches every agent of an architecture.
    pub fn broadcast_address(arch: &str) -> String {
        format!("all-{arch}")
    }

    pub fn end(address: &str) -> String {
        format!(">{address} \n")
    }

    /// The data of a line, given without its newline, if the line has this address.
    pub fn unwrap(address: &str, line: &[u8]) -> Option<Vec<u8>> {
        let addressed = line.strip_prefix(b">")?.strip_prefix(address.as_bytes())?;
        BASE64.decode(addressed.strip_prefix(b" ")?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_being_cut_anywhere() {
        let stream = [encode(&"one").unwrap(), encode(&"two").unwrap()].concat();
        for cut in 0..stream.len() {
            let mut decoder = Decoder::default();
            let mut messages: Vec<String> = Vec::new();
            for piece in [&stream[..cut], &stream[cut..]] {
                decoder.push(piece);
                messages.extend(std::iter::from_fn(|| decoder.pop::<String>().unwrap()));
            }
            assert_eq!(messages, ["one", "two"]);
        }
    }

    #[test]
    fn an_oversized_length_is_refused_before_its_body_arrives() {
        let mut decoder = Decoder::default();
        decoder.push(b"Welcome");
        assert!(matches!(decoder.pop::<u8>(), Err(FrameError::TooLong(_))));
    }

    #[test]
    fn text_lines_are_short_and_reach_only_their_address() {
        let bytes: Vec<u8> = (0..=255).cycle().take(5000).collect();
        let lines = text::wrap("12", &bytes);
        let read = |address| -> Vec<u8> {
            let data = |line: &str| text::unwrap(address, line.as_bytes());
            lines.lines().filter_map(data).flatten().collect()
        };
        assert!(lines.lines().all(|line| line.len() < 1000));
        assert_eq!(read("12"), bytes);
        assert!(read("1").is_empty() && read("2").is_empty());
    }
}
