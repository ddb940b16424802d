//! Measures the paths to other agents, and serves their probes.

use std::sync::Arc;

use super::{Context, script};
use crate::wire::probe::{Endpoint, Probe, ProbeId};

pub struct Prober;

impl Prober {
    pub fn new(_context: &Arc<Context>, _scripts: script::Door) -> Self {
        Self
    }

    pub fn listen(&mut self, _endpoint: Endpoint) {}

    pub fn run(&mut self, _id: ProbeId, _probe: Probe) {}
}
