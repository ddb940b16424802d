//! One transfer. Each stream has a thread that keeps it fed, and the first also watches the total.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{io, panic, thread};

use super::effort::CpuUsage;
use super::feeder::{StreamSender, TransferState};
use super::search::TransferResult;
use super::stream::BurstStream;
use super::watch::RateSampler;
use super::zeros::ZeroFile;
use crate::agent::probe::failure;
use crate::agent::probe::meter::TrafficMeter;
use crate::units::Bytes;
use crate::wire::probe::Failure;

/// A thread that works this hard is the limit.
const SATURATED: CpuUsage = CpuUsage(90);
/// Threads that work less than this are not why a path stands idle.
const MIN_ACTIVE: CpuUsage = CpuUsage(10);
/// What is left of a limit on traffic after headers and ACKs, with 1,500-byte packets.
const PAYLOAD_SHARE: f64 = 0.92;

/// `None` if the limit ended the transfer before its rate could be told.
pub fn run(
    streams: &[BurstStream],
    meter: &TrafficMeter,
    limit: Option<Bytes>,
) -> Result<Option<TransferResult>, Failure> {
    let shared = TransferState {
        zeros: ZeroFile::new().map_err(failure::tcp)?,
        meter,
        stop: AtomicBool::new(false),
        payload_left: AtomicU64::new(limit.map_or(u64::MAX, |limit| (limit * PAYLOAD_SHARE).0)),
    };
    let mut sampler = RateSampler::new(streams).map_err(failure::tcp)?;
    let busiest = send_on_all(streams, &shared, &mut sampler).map_err(failure::tcp)?;
    let estimator = sampler.estimator();
    if shared.payload_left.into_inner() == 0 && !estimator.is_conclusive() {
        return Ok(None);
    }
    let rate = estimator.rate().ok_or_else(|| {
        let reason =
            "TCP connects, but no data gets through: look for a port that drops full-size frames";
        Failure::Error(reason.to_owned())
    })?;
    Ok(Some(TransferResult {
        streams: streams.len() as u8,
        rate,
        steady: estimator.is_steady(),
        lead: estimator.lead_over(rate),
        cpu_bound: busiest >= SATURATED || (busiest >= MIN_ACTIVE && estimator.waited_for_hosts()),
    }))
}

/// The greatest effort of any thread, at either end.
fn send_on_all(
    streams: &[BurstStream],
    shared: &TransferState<'_>,
    sampler: &mut RateSampler<'_>,
) -> io::Result<CpuUsage> {
    let send = |stream, sampler: Option<&mut RateSampler<'_>>| {
        let cpu_usage = StreamSender::new(stream, shared).and_then(|sender| sender.run(sampler));
        shared.stop.store(true, Relaxed);
        cpu_usage
    };
    thread::scope(|scope| {
        let others: Vec<_> = (streams[1..].iter())
            .map(|stream| thread::Builder::new().spawn_scoped(scope, move || send(stream, None)))
            .collect();
        let first = send(&streams[0], Some(sampler))?;
        others.into_iter().try_fold(first, |busiest, other| {
            let cpu_usage = other?
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            Ok(busiest.max(cpu_usage))
        })
    })
}
