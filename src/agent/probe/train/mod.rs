//! Latency, loss and path MTU, from a train of UDP packets and, optionally, paced TCP segments.

mod pacing;
mod packet;
mod path_mtu;
mod responder;
mod sender;
mod timestamps;
mod udp_flow;

use std::io;
use std::time::{Duration, Instant};

use self::pacing::Pacer;
pub use self::packet::{ReplyKind, RequestKind};
pub use self::responder::Responder;
use self::sender::TrainSender;
pub use self::udp_flow::{Quote, UdpFlow};
use super::burst::BurstStream;
use super::failure;
use super::source_port::FlowPort;
use super::traffic_meter::TrafficMeter;
use crate::agent::AgentContext;
use crate::units::Bytes;
use crate::wire::probe::{Delivery, Failure, MAX_PING_SIZE, Probe, Train, TrainParams};

/// Each part of a train ends early when it has taken this long.
const MAX_PHASE: Duration = Duration::from_millis(1500);

/// Enough TCP segments that later ones reveal a loss, and too few to overflow a buffer when a stall
/// ends.
const MAX_IN_FLIGHT: u64 = 8;
const POLL_INTERVAL: Duration = Duration::from_micros(250);

pub fn run(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    port: &FlowPort,
    params: TrainParams,
) -> Result<Train, Failure> {
    let mut train = UdpFlow::open(context, meter, &probe.route, port)
        .and_then(|flow| TrainSender::open(flow, probe.timeout))
        .and_then(|sender| sender.train(params))
        .map_err(failure::udp)?;
    if train.round_trips.is_empty() {
        let reason = "the peer answers, but none of the pings could be timed";
        return Err(Failure::Error(reason.to_owned()));
    }
    let is_inconclusive = |long: Delivery| !long.is_conclusive();
    if params.segments > 0 && train.long_delivery.is_some_and(is_inconclusive) {
        let start = Instant::now();
        // If TCP fails altogether, the bursts say so.
        train.tcp_delivery = paced_tcp(context, meter, probe, port, params, start + MAX_PHASE).ok();
        if let Some(outage) = &mut train.outage {
            outage.age += start.elapsed().into();
        }
    }
    Ok(train)
}

/// A TCP transfer far under the path's rate. No healthy queue or policer drops any of it, so its
/// retransmissions are loss. It has the source port of the UDP flow, though ECMP may hash it to
/// another path.
fn paced_tcp(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    port: &FlowPort,
    params: TrainParams,
    deadline: Instant,
) -> io::Result<Delivery> {
    let stream = BurstStream::open(context, &probe.route, Some(port), probe.timeout)?;
    let before = stream.status()?;
    let segment = before.segment().clamp(1, MAX_PING_SIZE.into());
    let total = u64::from(params.segments) * segment;
    let mut pace = Pacer::new(params.pace, Bytes(segment), Instant::now());
    let mut written = 0;
    loop {
        let (status, now) = (stream.count_traffic(meter)?, Instant::now());
        let delivered = status.delivered().saturating_sub(before.delivered());
        if delivered >= total || now >= deadline {
            let sent = (written / segment) as u16;
            let lost = status
                .lost_segments()
                .saturating_sub(before.lost_segments());
            let lost = lost.min(sent.into()) as u16;
            return Ok(Delivery { sent, lost });
        }
        if now < pace.due {
            stream.pause(pace.due - now)?;
        } else if written < total.min(delivered + MAX_IN_FLIGHT * segment) {
            written += stream.write_record(segment as usize)?.unwrap_or(0);
            pace.sent(now);
        } else {
            stream.pause(POLL_INTERVAL)?;
        }
    }
}
