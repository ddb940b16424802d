//! Finds the routers on a flow's path, by sending its packets with a rising TTL.

mod hops;
mod tcp;
mod udp;

use std::io;
use std::net::IpAddr;
use std::time::Instant;

use socket2::Socket;

use self::hops::HopSearch;
use super::failure;
use super::source_port::FlowPort;
use super::traffic_meter::TrafficMeter;
use super::train::UdpFlow;
use crate::agent::AgentContext;
use crate::wire::probe::{Failure, Path, Probe, Protocol, Route, TraceParams};

pub fn run(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    flow: &FlowPort,
    params: TraceParams,
) -> Result<Path, Failure> {
    let route = &probe.route;
    let mut search = HopSearch::new(params.skips_first_hop);
    let deadline = || Instant::now() + probe.timeout;
    match params.protocol {
        Protocol::Udp => {
            let flow = UdpFlow::open(context, meter, route, flow).map_err(failure::udp)?;
            while let Some(ttl) = search.next_ttl() {
                udp::ask(&flow, meter, route, ttl, deadline(), &mut search)
                    .map_err(failure::udp)?;
            }
        }
        Protocol::Tcp => {
            while let Some(ttl) = search.next_ttl() {
                let answer = tcp::ask(context, meter, route, flow, ttl, deadline());
                if let Some(answer) = answer.map_err(failure::tcp)? {
                    search.record(ttl, answer);
                }
            }
        }
    }
    Ok(search.into_path())
}

fn set_ttl(socket: &Socket, route: &Route, ttl: u8) -> io::Result<()> {
    match route.source.address {
        IpAddr::V4(_) => socket.set_ttl_v4(ttl.into()),
        IpAddr::V6(_) => socket.set_unicast_hops_v6(ttl.into()),
    }
}
