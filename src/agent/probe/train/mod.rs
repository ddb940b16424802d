//! Latency, loss and the path's MTU, from a train of UDP packets.

mod clock;
mod datagram;
mod echo;
mod line;
mod mtu;
mod packet;
mod responder;
mod window;

use self::echo::Echo;
pub use self::responder::Responder;
use super::failure;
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
    // Loopback's MTU is one more than the largest IP packet.
    let mtu = mtu.map(|mtu| u16::try_from(mtu).unwrap_or(u16::MAX));
    let train = Echo::open(context, meter, &probe.route, probe.patience)
        .and_then(|echo| echo.train(packets, mtu))
        .map_err(failure::udp)?;
    if train.round_trips.is_empty() {
        let reason = "the peer answers, but none of the pings could be timed";
        return Err(Failure::Error(reason.to_owned()));
    }
    Ok(train)
}
