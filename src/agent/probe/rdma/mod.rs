//! RDMA latency and bandwidth, through the verbs helper or else perftest.
//!
//! The two agents set each probe up over a TCP connection. Closing that frees the receiver's end.

mod perftest;
mod verbs;

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::perftest::LastRates;
use super::handshake::Service;
use super::source_port::FlowPort;
use super::traffic_meter::TrafficMeter;
use super::{connect, failure};
use crate::agent::AgentContext;
use crate::agent::framed::FramedSocket;
use crate::agent::rdma_device::RdmaDevice;
use crate::units::Nanos;
use crate::wire::probe::{Burst, Failure, Probe, Rdma, RdmaTool, TransferTimes, WriteParams};

/// How long an agent may take for its part of the set-up.
const SETUP_TIMEOUT: Duration = Duration::from_secs(4);

/// The sender's first message. Its `Rdma` is from the receiver's side, with the sender's partition.
#[derive(Debug, Serialize, Deserialize)]
enum Request {
    Verbs(Rdma, verbs::Offer),
    Perftest(Rdma, perftest::PerftestKind),
}

/// The sending end of one probe.
pub struct RdmaSender<'a> {
    pub context: &'a AgentContext,
    pub meter: &'a TrafficMeter,
    pub probe: &'a Probe,
    pub ends: &'a Rdma,
}

impl RdmaSender<'_> {
    pub fn latency(&self) -> Result<Vec<Nanos>, Failure> {
        match self.ends.tool {
            RdmaTool::Verbs => verbs::latency(self),
            RdmaTool::Perftest => perftest::latency(self),
        }
    }

    pub fn bandwidth(
        &self,
        flow: &FlowPort,
        params: WriteParams,
        last_rates: &LastRates,
    ) -> Result<Burst, Failure> {
        match self.ends.tool {
            RdmaTool::Verbs => verbs::bandwidth(self, flow, params),
            RdmaTool::Perftest => perftest::bandwidth(self, params.duration, last_rates),
        }
    }

    pub fn load(&self, times: TransferTimes) -> Result<Burst, Failure> {
        match self.ends.tool {
            RdmaTool::Verbs => verbs::load(self, times),
            RdmaTool::Perftest => perftest::load(self),
        }
    }

    /// The probe's settings with the partition chosen, which the receiver must then join.
    fn with_partition(&self) -> Result<Rdma, Failure> {
        let device = RdmaDevice::of(&self.ends.local).map_err(sender_failed)?;
        let own = || device.usual_partition(&self.ends.local.port);
        Ok(Rdma {
            partition: self.ends.partition.or_else(own),
            ..self.ends.clone()
        })
    }

    fn request(&self, request: &Request) -> Result<FramedSocket, Failure> {
        let Probe { route, timeout, .. } = self.probe;
        let stream = connect::open(self.context, route, None, Service::Rdma, *timeout);
        let mut control = FramedSocket::new(stream.map_err(failure::tcp)?);
        control.send(request).map_err(failure::tcp)?;
        Ok(control)
    }
}

/// The receiving end of one probe.
pub fn serve(context: &AgentContext, stream: TcpStream) -> io::Result<()> {
    let address = stream.local_addr()?.ip();
    let mut control = FramedSocket::new(stream);
    match control.receive(SETUP_TIMEOUT)? {
        Request::Verbs(ends, offer) => verbs::serve(context, &mut control, &ends, offer),
        Request::Perftest(ends, test) => {
            perftest::serve(context, &mut control, &ends, test, address)
        }
    }
}

fn at_sender(reason: &str) -> String {
    format!("at the sender, {reason}")
}

fn at_receiver(reason: &str) -> String {
    format!("at the receiver, {reason}")
}

fn sender_failed(reason: String) -> Failure {
    Failure::Error(at_sender(&reason))
}

fn receiver_failed(reason: String) -> Failure {
    Failure::Error(at_receiver(&reason))
}

fn receiver_is_silent() -> Failure {
    receiver_failed("the agent does not answer".to_owned())
}
