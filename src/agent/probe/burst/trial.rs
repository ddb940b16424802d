//! One transfer. Each stream has a thread that keeps it fed, and the first also watches the total.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{io, panic, thread};

use super::effort::Effort;
use super::feeder::{Feeder, Shared};
use super::search::Trial;
use super::stream::Stream;
use super::watch::Watch;
use super::zeros::Zeros;
use crate::agent::probe::failure;
use crate::agent::probe::meter::Meter;
use crate::units::Bytes;
use crate::wire::probe::Failure;

/// A thread that works this hard is the limit.
const SATURATED: Effort = Effort(90);
/// Threads that work less than this are not why a path stands idle.
const WORKING: Effort = Effort(10);
/// What is left of a limit on traffic after headers and ACKs, with 1,500-byte packets.
const PAYLOAD_SHARE: f64 = 0.92;

/// `None` if the limit ended the transfer before its rate could be told.
pub fn run(
    streams: &[Stream],
    meter: &Meter,
    limit: Option<Bytes>,
) -> Result<Option<Trial>, Failure> {
    let shared = Shared {
        zeros: Zeros::new().map_err(failure::tcp)?,
        meter,
        stop: AtomicBool::new(false),
        payload_left: AtomicU64::new(limit.map_or(u64::MAX, |limit| (limit * PAYLOAD_SHARE).0)),
    };
    let mut watch = Watch::new(streams).map_err(failure::tcp)?;
    let hardest = feed_all(streams, &shared, &mut watch).map_err(failure::tcp)?;
    let progress = watch.progress();
    if shared.payload_left.into_inner() == 0 && !progress.is_telling() {
        return Ok(None);
    }
    let rate = progress.rate().ok_or_else(|| {
        let reason =
            "TCP connects, but no data gets through: look for a port that drops full-size frames";
        Failure::Error(reason.to_owned())
    })?;
    Ok(Some(Trial {
        streams: streams.len() as u8,
        rate,
        steady: progress.is_steady(),
        lead: progress.lead_over(rate),
        cpu_bound: hardest >= SATURATED || (hardest >= WORKING && progress.waited_for_hosts()),
    }))
}

/// The greatest effort of any thread, at either end.
fn feed_all(streams: &[Stream], shared: &Shared<'_>, watch: &mut Watch<'_>) -> io::Result<Effort> {
    let feed = |stream, watch: Option<&mut Watch<'_>>| {
        let effort = Feeder::new(stream, shared).and_then(|feeder| feeder.run(watch));
        shared.stop.store(true, Relaxed);
        effort
    };
    thread::scope(|scope| {
        let others: Vec<_> = (streams[1..].iter())
            .map(|stream| thread::Builder::new().spawn_scoped(scope, move || feed(stream, None)))
            .collect();
        let first = feed(&streams[0], Some(watch))?;
        others.into_iter().try_fold(first, |hardest, other| {
            let effort = other?
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            Ok(hardest.max(effort))
        })
    })
}
