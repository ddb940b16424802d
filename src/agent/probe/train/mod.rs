//! Latency, loss and the path's MTU, from a train of UDP packets and, if asked for, paced TCP segments.

mod clock;
mod datagram;
mod echo;
mod line;
mod mtu;
mod packet;
mod responder;
mod window;

use std::time::{Duration, Instant};

use self::echo::TrainSender;
pub use self::responder::Responder;
use super::meter::TrafficMeter;
use super::{burst, failure};
use crate::agent::AgentContext;
use crate::wire::probe::{Delivery, Failure, Probe, Train, TrainParams};

/// Each part of a train ends early when it has taken this long.
const MAX_PHASE: Duration = Duration::from_millis(1500);

pub fn run(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    params: TrainParams,
) -> Result<Train, Failure> {
    let mut train = TrainSender::open(context, meter, &probe.route, probe.patience)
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
        train.tcp_delivery = burst::paced(context, meter, probe, params, start + MAX_PHASE).ok();
        if let Some(outage) = &mut train.outage {
            outage.age += start.elapsed().into();
        }
    }
    Ok(train)
}
