//! Runs the steps of a study.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use super::Context;
use crate::wire::probe::Endpoint;
use crate::wire::script::ScriptCommand;

pub struct Runner;

/// Where the listener hands in peers' connections that are meant for a script.
#[derive(Clone)]
pub struct Door;

impl Runner {
    pub fn new(_context: &Arc<Context>) -> Self {
        Self
    }

    pub fn door(&self) -> Door {
        Door
    }

    pub fn obey(&mut self, command: ScriptCommand) {
        match command {}
    }
}

impl Door {
    /// Takes a blocking stream whose token was checked. Returns at once.
    pub fn admit(&self, _tag: u64, _stream: TcpStream, _at: &Endpoint) {}
}

/// Puts back clock settings that a killed study left.
pub fn restore_leftovers() -> io::Result<()> {
    Ok(())
}
