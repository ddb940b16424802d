//! Watches the host's ports, and reports its facts and their counters.

use std::io;
use std::sync::Arc;

use super::Context;

pub struct Watcher;

impl Watcher {
    pub fn start(_context: &Arc<Context>) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn sample_now(&self) {}
}
