//! A TCP transfer far under the path's rate. No healthy queue or policer drops any of it, so its
//! retransmissions are loss.

use std::io;
use std::time::{Duration, Instant};

use super::stream::BurstStream;
use crate::agent::AgentContext;
use crate::agent::probe::meter::TrafficMeter;
use crate::agent::probe::pace::Pacer;
use crate::units::Bytes;
use crate::wire::probe::{Delivery, LONGEST_PING, Probe, TrainParams};

/// Enough that the segments behind a lost one reveal it, and too few to overflow a buffer when a
/// stall ends.
const MAX_IN_FLIGHT: u64 = 8;
const POLL_INTERVAL: Duration = Duration::from_micros(250);

pub fn paced(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    params: TrainParams,
    deadline: Instant,
) -> io::Result<Delivery> {
    let stream = BurstStream::open(context, &probe.route, probe.patience)?;
    let before = stream.status()?;
    let segment = before.segment().clamp(1, LONGEST_PING.into());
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
