//! Latency, loss and the path's MTU, from a train of UDP packets.

mod clock;
mod datagram;
mod echo;
mod line;
mod mtu;
mod packet;
mod responder;
mod window;

pub use self::echo::Echo;
pub use self::responder::Responder;
use super::meter::Meter;
use crate::agent::Context;
use crate::wire::probe::{Failure, Probe, Train};

pub fn run(
    context: &Context,
    meter: &Meter,
    probe: &Probe,
    packets: u16,
    mtu: Option<u32>,
) -> Result<Train, Failure> {
    let mut echo = Echo::metered(context, meter.clone(), &probe.route, 0, probe.patience)?;
    let mut train = echo.train(packets)?;
    if train.round_trips.is_empty() {
        let reason = "the peer answers, but none of the pings could be timed";
        return Err(Failure::Error(reason.to_owned()));
    }
    if let Some(mtu) = mtu {
        // Loopback's MTU is one more than the largest IP packet.
        train.largest_packet = echo.largest_short_of(u16::try_from(mtu).unwrap_or(u16::MAX))?;
    }
    Ok(train)
}
