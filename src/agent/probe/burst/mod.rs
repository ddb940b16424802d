//! Bandwidth, from a short TCP transfer.

mod rate;
mod receiver;
mod send_window;
mod sender;
mod stream;
mod stream_search;
pub mod sustained;

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;

pub use self::receiver::receive;
pub use self::stream::BurstStream;
use self::stream_search::StreamSearch;
use super::failure;
use super::source_port::FlowPort;
use super::traffic_meter::TrafficMeter;
use crate::agent::AgentContext;
use crate::units::Share;
use crate::wire::probe::{Burst, Failure, Probe, Streams};

/// Counted once, since counting may read the whole mount table, which is long with containers.
static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// The first stream is the probe's `flow`. If the result singles out another, `flow` becomes that one.
pub fn run(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    flow: &FlowPort,
    plan: Streams,
) -> Result<Burst, Failure> {
    let mut search = StreamSearch::new(plan, *CORES);
    let mut streams = Vec::new();
    while let Some(count) = search.next() {
        while streams.len() < count.into() {
            let flow = streams.is_empty().then_some(flow);
            let stream = BurstStream::open(context, &probe.route, flow, probe.timeout);
            streams.push(stream.map_err(failure::tcp)?);
        }
        let left = probe
            .limit
            .map(|limit| limit.saturating_sub(meter.traffic()));
        match meter.under_load(|| sender::run(&streams, meter, left))? {
            Some(transfer) => search.record(transfer),
            None => break,
        }
    }
    if let Some((stream, _)) = search.flow() {
        flow.set(streams[stream].source_port().map_err(failure::tcp)?);
    }
    let retransmitted = retransmitted(&streams);
    drop(streams);
    // The outcome frees both ports for the next probe. If that probe met one token bucket empty and
    // another full, it would run at the empty one's rate, even where that is the faster shaper.
    thread::sleep(search.cooldown());
    Ok(Burst {
        retransmitted,
        ..search.result().ok_or(Failure::OverLimit)?
    })
}

fn retransmitted(streams: &[BurstStream]) -> Option<Share> {
    let (mut sent, mut lost) = (0.0, 0.0);
    for stream in streams {
        let status = stream.status().ok()?;
        sent += f64::from(status.sent_segments());
        lost += f64::from(status.lost_segments());
    }
    (sent > 0.0).then(|| Share(lost / sent))
}
