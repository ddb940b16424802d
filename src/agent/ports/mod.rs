//! Monitors the host's ports, and sends the head the host's facts and the ports' counters.

mod addresses;
mod discover;
mod interface;
mod nic;
mod port;
mod rdma;
mod rp_filter;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use self::addresses::NetlinkEvents;
pub use self::addresses::ip;
pub use self::nic::pcie_link;
use self::port::{ReadDepth, SampledPort};
use self::rdma::SysfsRdmaPort;
use super::{AgentContext, facts, settings};
use crate::wire::Message;
use crate::wire::facts::{HostFacts, Verbs};
use crate::wire::ports::{PortSample, PortsSample};

const PERIOD: Duration = Duration::from_secs(1);
/// The head loads no host before it has two samples, so the second comes early.
const FIRST_PERIOD: Duration = Duration::from_millis(250);
/// How often files that take a lock or query the firmware are read, once the run is this old.
const SLOW_PERIOD: Duration = Duration::from_secs(5);
/// Containers can come and go all the time, and each is a change.
const MIN_LISTING_PERIOD: Duration = Duration::from_millis(1900);
/// The kernel doesn't announce new RDMA devices or a retrained PCIe link.
const MAX_LISTING_PERIOD: Duration = Duration::from_secs(30);

/// The host has a port that RDMA probes can use.
pub fn has_rdma() -> bool {
    let ports = SysfsRdmaPort::all(Path::new("/"));
    ports.iter().any(|port| port.id.verbs == Verbs::Rc)
}

/// Sends samples to the head until dropped.
pub struct PortMonitor(SyncSender<()>);

impl PortMonitor {
    /// The host's facts have been sent when this returns.
    pub fn start(context: &Arc<AgentContext>) -> io::Result<Self> {
        let mut sampler = PortSampler::new(Arc::clone(context), Path::new("/"));
        sampler.list_ports();
        let (requests, requested) = mpsc::sync_channel(1);
        let thread = thread::Builder::new().name("ports".to_owned());
        thread.spawn(move || sampler.run(&requested))?;
        Ok(Self(requests))
    }

    pub fn sample_now(&self) {
        // If the channel is full, a sample is on its way already.
        let _ = self.0.try_send(());
    }
}

struct PortSampler {
    context: Arc<AgentContext>,
    root: &'static Path,
    host: HostFacts,
    reported: Option<HostFacts>,
    ports: Vec<SampledPort>,
    changes: Option<NetlinkEvents>,
    has_asked_for_helper: bool,
    started: Instant,
    listed: Instant,
    read_in_full: Instant,
}

impl PortSampler {
    fn new(context: Arc<AgentContext>, root: &'static Path) -> Self {
        let started = Instant::now();
        Self {
            context,
            root,
            host: facts::of_host(root),
            reported: None,
            ports: Vec::new(),
            changes: NetlinkEvents::subscribe().ok(),
            has_asked_for_helper: false,
            started,
            listed: started,
            read_in_full: started,
        }
    }

    fn run(mut self, requested: &Receiver<()>) {
        self.report(ReadDepth::Full);
        let mut due = Instant::now() + FIRST_PERIOD;
        loop {
            match requested.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(()) => self.report(ReadDepth::Full),
                Err(RecvTimeoutError::Timeout) => {
                    due = Instant::now() + PERIOD;
                    self.report(self.depth_due());
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn depth_due(&self) -> ReadDepth {
        // A check is over in seconds, and has to see errors rise in that time.
        if self.started.elapsed() < SLOW_PERIOD || self.read_in_full.elapsed() >= SLOW_PERIOD {
            ReadDepth::Full
        } else {
            ReadDepth::Quick
        }
    }

    fn report(&mut self, depth: ReadDepth) {
        if depth == ReadDepth::Full {
            self.read_in_full = Instant::now();
        }
        let uptime = self.started.elapsed();
        let mut came_back = false;
        let mut samples = Vec::with_capacity(self.ports.len());
        for port in &mut self.ports {
            let was_up = port.facts.link.up;
            samples.push(port.sample(depth));
            came_back |= port.facts.link.up && !was_up;
        }
        if depth == ReadDepth::Full {
            rp_filter::add_drops(self.root, &mut samples);
        }
        self.add_own_load(&mut samples);
        self.context.to_head.send(&Message::Ports(PortsSample {
            uptime,
            ports: samples,
        }));

        let age = self.listed.elapsed();
        let changed =
            || age >= MIN_LISTING_PERIOD && self.changes.as_ref().is_some_and(NetlinkEvents::take);
        let helper = &self.context.verbs;
        let awaits_helper =
            age >= MIN_LISTING_PERIOD && (self.has_asked_for_helper || helper.has_died());
        if came_back || changed() || awaits_helper || age >= MAX_LISTING_PERIOD {
            self.list_ports();
        }
    }

    fn add_own_load(&self, samples: &mut [PortSample]) {
        let own_load = &self.context.own_load;
        let probing = own_load.loaded_since(Instant::now());
        for (port, sample) in self.ports.iter().zip(samples) {
            sample.probing = probing;
            for name in &port.carries {
                sample.own = sample.own + own_load.traffic(name);
            }
        }
    }

    /// Lists the ports again, and sends the head the facts if anything has changed.
    fn list_ports(&mut self) {
        self.listed = Instant::now();
        self.ports = discover::ports(self.root, addresses::by_interface(self.root), &self.ports);
        self.host.ports = self.ports.iter().map(|port| port.facts.clone()).collect();
        self.host.settings = settings::read(self.root, &self.host);
        let mut devices = self.host.ports.iter().flat_map(|port| &port.rdma);
        if devices.any(|device| device.verbs == Verbs::Rc) {
            self.host.perftest = self.host.perftest.take().or_else(facts::perftest);
            self.context.verbs.request(&self.context.to_head);
            let support = self.context.verbs.support();
            self.has_asked_for_helper = support.is_none();
            self.host.verbs = support.or(self.host.verbs.take());
        }
        if self.reported.as_ref() != Some(&self.host) {
            self.reported = Some(self.host.clone());
            self.context
                .to_head
                .send(&Message::Facts(Box::new(self.host.clone())));
        }
    }
}
