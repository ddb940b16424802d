//! Reads the host's power sensors.

use std::io;
use std::sync::Arc;

use super::Context;

pub struct Sampler;

impl Sampler {
    pub fn start(_context: &Arc<Context>) -> io::Result<Self> {
        Ok(Self)
    }
}
