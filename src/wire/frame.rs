//! Messages as length-capped frames on a byte stream.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// No frame is longer, so a garbled length can't exhaust memory.
pub const MAX_FRAME: usize = 1 << 20;
const HEADER: usize = size_of::<u32>();

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a message of {0} bytes is over the limit of {MAX_FRAME}")]
    TooLong(usize),
    #[error("a message is garbled: {0}")]
    Garbled(#[from] postcard::Error),
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>, FrameError> {
    let body = postcard::to_stdvec(message)?;
    if body.len() > MAX_FRAME {
        return Err(FrameError::TooLong(body.len()));
    }
    Ok([&(body.len() as u32).to_le_bytes(), body.as_slice()].concat())
}

/// Collects bytes as they come, and gives out whole messages.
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
