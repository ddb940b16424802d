//! Measures the paths to other agents, and serves their probes.

mod burst;
mod connect;
mod egress;
mod failure;
mod handshake;
mod icmp;
mod link_local;
mod listener;
mod rdma;
mod socket;
mod source_port;
mod trace;
mod traffic_meter;
mod train;

use std::collections::HashMap;
use std::net::{IpAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use self::egress::Egress;
use self::handshake::Service;
use self::rdma::RdmaSender;
use self::source_port::FlowPort;
use self::traffic_meter::TrafficMeter;
use super::AgentContext;
use crate::units::Bytes;
use crate::wire::Message;
use crate::wire::probe::{Endpoint, Measurement, Method, Outcome, Probe, ProbeId, Route, Train};

/// The shortest timeout for a peer that has answered once, and so can only be short of CPU.
const LIVE_PEER_TIMEOUT: Duration = Duration::from_secs(1);

/// Takes a connection that a peer has opened for a script, with its tag. Must not block.
pub type ScriptHandler = Arc<dyn Fn(u64, TcpStream, &Endpoint) + Send + Sync>;

pub struct Prober {
    context: Arc<AgentContext>,
    scripts: ScriptHandler,
    /// The port number at which each address is served.
    listening: HashMap<IpAddr, u16>,
    rdma_rates: rdma::LastRates,
}

impl Prober {
    pub fn new(context: &Arc<AgentContext>, scripts: ScriptHandler) -> Self {
        Self {
            context: Arc::clone(context),
            scripts,
            listening: HashMap::new(),
            rdma_rates: rdma::LastRates::default(),
        }
    }

    /// Serves probes at `endpoint` for as long as the agent lives, and sends the head the port
    /// number.
    pub fn listen(&mut self, endpoint: Endpoint) {
        let address = endpoint.address;
        let number = match self.listening.get(&address) {
            Some(&number) => Ok(number),
            None => listener::start(&self.context, &self.scripts, endpoint),
        };
        if let Ok(number) = number {
            self.listening.insert(address, number);
        }
        let message = Message::Listening(address, number);
        self.context.to_head.send(&message);
    }

    /// Returns at once; the outcome goes to the head.
    pub fn run(&mut self, id: ProbeId, probe: Probe) {
        let context = Arc::clone(&self.context);
        let source_port = probe.source_port;
        let rdma_rates = self.rdma_rates.clone();
        let started = spawn("probe", move || {
            let outcome = measure(&context, &probe, &rdma_rates);
            context.to_head.send(&Message::Outcome(id, outcome));
        });
        if let Err(error) = started {
            let outcome = Outcome {
                result: Err(failure::local(&error)),
                traffic: Bytes(0),
                load: Duration::ZERO,
                source_port,
            };
            self.context.to_head.send(&Message::Outcome(id, outcome));
        }
    }
}

fn measure(context: &AgentContext, probe: &Probe, rdma_rates: &rdma::LastRates) -> Outcome {
    let Route { source, target } = &probe.route;
    let egress = Egress::towards(source, target.ip());
    let meter = TrafficMeter::new(context, source).on_ports(&egress.interfaces);
    let flow = FlowPort::new(probe.source_port);
    let train = |params| train::run(context, &meter, probe, &flow, egress.clamp_mtu(params));
    let rdma = |ends| RdmaSender {
        context,
        meter: &meter,
        probe,
        ends,
    };
    let result = match &probe.method {
        Method::Train(params) => train(*params).map(Measurement::Train),
        Method::Burst(streams) => {
            burst::run(context, &meter, probe, &flow, *streams).map(Measurement::Burst)
        }
        Method::RdmaLatency(ends, params) => {
            rdma(ends).latency().map(|round_trips| {
                // RDMA has just worked, so a firewall that stops UDP leaves only the loss unknown.
                let udp = params.and_then(|params| train(params).ok());
                Measurement::Train(Train {
                    round_trips,
                    ..udp.unwrap_or_default()
                })
            })
        }
        Method::Load(times, None) => {
            burst::sustained::run(context, &meter, probe, *times).map(Measurement::Burst)
        }
        Method::Load(times, Some(ends)) => rdma(ends).load(*times).map(Measurement::Burst),
        Method::Trace(params) => {
            trace::run(context, &meter, probe, &flow, *params).map(Measurement::Path)
        }
        Method::RdmaBandwidth(ends, params) => {
            (rdma(ends).bandwidth(&flow, *params, rdma_rates)).map(Measurement::Burst)
        }
    };
    Outcome {
        result,
        traffic: meter.traffic(),
        load: meter.load(),
        source_port: flow.get(),
    }
}

/// A blocking connection, which the peer hands to its script runner under `tag`.
pub(super) fn connect_for_script(
    context: &AgentContext,
    route: &Route,
    tag: u64,
    timeout: Duration,
) -> io::Result<TcpStream> {
    connect::open(context, route, None, Service::Script(tag), timeout)
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = thread::Builder::new().name(name.to_owned());
    thread.spawn(work).map(drop)
}
