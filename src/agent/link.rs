//! The agent's line to the head: its standard input and output.

use std::io::{self, Read, Write};

use crate::wire::frame::{self, Decoder};
use crate::wire::{Command, Message};

pub enum Purpose {
    Serve(Inbox, Outbox),
    Clean,
}

pub fn open() -> io::Result<Purpose> {
    Ok(Purpose::Serve(Inbox(Decoder::default()), Outbox))
}

pub struct Inbox(Decoder);

impl Inbox {
    /// The next command; `None` once the agent should end.
    pub fn next(&mut self) -> io::Result<Option<Command>> {
        let mut buffer = [0; 4096];
        loop {
            if let Some(command) = self.0.pop().map_err(io::Error::other)? {
                return Ok(Some(command));
            }
            match io::stdin().read(&mut buffer)? {
                0 => return Ok(None),
                count => self.0.push(&buffer[..count]),
            }
        }
    }
}

pub struct Outbox;

impl Outbox {
    pub fn send(&self, message: &Message) {
        if let Ok(bytes) = frame::encode(message) {
            let mut out = io::stdout().lock();
            let _ = out.write_all(&bytes).and_then(|()| out.flush());
        }
    }
}
