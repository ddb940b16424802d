//! A host's port on a rail, and whether probes can use it.

use ipnet::IpNet;

use crate::model::{Attachment, Host};
use crate::wire::probe::Endpoint;

#[derive(Debug, PartialEq)]
pub struct Berth {
    pub endpoint: Endpoint,
    pub subnet: Option<IpNet>,
    pub mtu: Option<u32>,
    pub readiness: Readiness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    NoLink,
    /// The agent has yet to say that it listens.
    Pending,
    CannotListen,
    Listening {
        port: u16,
    },
}

impl Berth {
    pub fn new(host: &Host, attachment: &Attachment) -> Self {
        let mut berth = Self {
            endpoint: attachment.endpoint.clone(),
            subnet: attachment.subnet,
            mtu: None,
            readiness: Readiness::Pending,
        };
        berth.review(host, attachment);
        berth
    }

    /// Takes in what may change while the rail stays as it is.
    pub fn review(&mut self, host: &Host, attachment: &Attachment) {
        let port = host.port(&attachment.port).map(|port| &port.facts);
        let mut listeners = host.listeners.iter();
        let listener = listeners.find(|(address, _)| *address == self.endpoint.address);
        self.mtu = port.and_then(|port| port.mtu);
        self.readiness = match listener {
            _ if !port.is_some_and(|port| port.link.up) => Readiness::NoLink,
            None => Readiness::Pending,
            Some((_, Err(_))) => Readiness::CannotListen,
            Some(&(_, Ok(port))) => Readiness::Listening { port },
        };
    }
}
