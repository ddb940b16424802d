//! One port, which the kernel may show as an interface, as an RDMA port, or as both.

use super::interface::Interface;
use super::rdma::SysfsRdmaPort;
use crate::wire::facts::{Link, PortFacts};
use crate::wire::ports::{PortSample, Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadDepth {
    /// Only what is cheap to read.
    Quick,
    Full,
}

#[derive(Debug)]
pub struct SampledPort {
    pub facts: PortFacts,
    /// The ports whose probes show in this one's counters, itself included.
    pub carries: Vec<String>,
    interface: Option<Interface>,
    rdma: Option<SysfsRdmaPort>,
}

impl SampledPort {
    pub fn new(
        facts: PortFacts,
        interface: Option<Interface>,
        rdma: Option<SysfsRdmaPort>,
    ) -> Self {
        let mut port = Self {
            carries: vec![facts.name.clone()],
            facts,
            interface,
            rdma,
        };
        port.facts.rdma = port.rdma.as_ref().map(|rdma| rdma.id.clone());
        port.facts.subnet_manager = port.rdma.as_ref().and_then(SysfsRdmaPort::subnet_manager);
        port.facts.link = port.link();
        port.facts.had_link |=
            port.facts.link.up || port.rdma.as_ref().is_some_and(SysfsRdmaPort::had_link);
        port
    }

    /// The port's link and counters. The caller adds fabtop's own traffic.
    pub fn sample(&mut self, depth: ReadDepth) -> PortSample {
        // Read before the link state: a loss in between must not pass for a whole flap.
        let link_losses = self
            .read_link_owner(SysfsRdmaPort::link_losses, Interface::link_losses)
            .flatten();
        let up = self
            .read_link_owner(SysfsRdmaPort::is_up, Interface::is_up)
            .unwrap_or_default();
        if depth == ReadDepth::Full || up != self.facts.link.up {
            self.facts.link = self.link();
        }
        let mut counters = Vec::from_iter(self.interface.iter().flat_map(Interface::counters));
        if depth == ReadDepth::Full {
            counters.extend(self.rdma.iter().flat_map(SysfsRdmaPort::counters));
        }
        let rdma = self.rdma.as_ref().filter(|rdma| !rdma.is_software());
        let rdma_traffic = rdma.map(SysfsRdmaPort::traffic);
        PortSample {
            name: self.facts.name.clone(),
            link: self.facts.link,
            traffic: self.traffic(rdma_traffic.flatten()),
            rdma_uncounted: rdma_traffic == Some(None),
            link_losses,
            counters,
            ..PortSample::default()
        }
    }

    fn link(&self) -> Link {
        self.read_link_owner(SysfsRdmaPort::link, Interface::link)
            .unwrap_or_default()
    }

    /// Reads from the side that owns the link. InfiniBand works while its IP interface is down.
    fn read_link_owner<T>(
        &self,
        rdma: fn(&SysfsRdmaPort) -> T,
        interface: fn(&Interface) -> T,
    ) -> Option<T> {
        match (&self.rdma, &self.interface) {
            (Some(port), _) if port.id.is_infiniband() => Some(rdma(port)),
            (_, Some(port)) => Some(interface(port)),
            (port, None) => port.as_ref().map(rdma),
        }
    }

    fn traffic(&self, rdma: Option<Traffic>) -> Option<Traffic> {
        let ip = self.interface.as_ref().and_then(Interface::traffic);
        let is_infiniband = (self.rdma.as_ref()).is_some_and(|port| port.id.is_infiniband());
        match (rdma, ip) {
            // RoCE bypasses the interface's counters, while InfiniBand's count IP too.
            (Some(rdma), Some(ip)) if !is_infiniband => Some(rdma + ip),
            (rdma, ip) => rdma.or(ip),
        }
    }
}
