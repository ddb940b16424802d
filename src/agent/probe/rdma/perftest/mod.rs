//! Both ends of an RDMA probe through perftest, for hosts on which the verbs helper can't work.

mod client;
mod command;
mod output;
mod server;

use std::collections::HashMap;
use std::slice;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use self::command::LOAD_TIME;
pub use self::command::PerftestKind;
pub use self::server::serve;
use super::RdmaSender;
use crate::agent::rdma_device::{MESSAGE_SIZE, write_traffic};
use crate::units::{BitsPerSec, Bytes, Nanos};
use crate::wire::ports::Traffic;
use crate::wire::probe::{Burst, Failure, MAX_STREAMS, QUEUE_PAIRS};

/// How long a bandwidth test moves data at least, beside its start-up of a second.
const USUAL_DURATION: Duration = Duration::from_millis(100);
/// The least that gives a reliable rate.
const MIN_DURATION: Duration = Duration::from_millis(40);
/// The iterations of a port's first test: few enough for the slowest link to carry in time.
const MIN_ITERATIONS: u32 = 16;
/// An iteration is one message on each queue pair.
const ITERATION: Bytes = Bytes(MESSAGE_SIZE as u64 * QUEUE_PAIRS as u64);

/// The rate that each port last reached. perftest counts messages, so the rate sets a test's
/// length.
#[derive(Clone, Default)]
pub struct LastRates(Arc<Mutex<HashMap<String, BitsPerSec>>>);

impl LastRates {
    fn with<T>(&self, action: impl FnOnce(&mut HashMap<String, BitsPerSec>) -> T) -> T {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub fn latency(sender: &RdmaSender<'_>) -> Result<Vec<Nanos>, Failure> {
    client::run(sender, PerftestKind::Latency, output::round_trips)
}

pub fn bandwidth(
    sender: &RdmaSender<'_>,
    duration: Duration,
    last_rates: &LastRates,
) -> Result<Burst, Failure> {
    let (port, meter) = (&sender.ends.local.port, sender.meter);
    let run = |expected: Option<BitsPerSec>| {
        let left = (sender.probe.limit).map(|limit| limit.saturating_sub(meter.traffic()));
        let iterations = iterations(expected, duration, left).ok_or(Failure::OverLimit)?;
        let rate = client::run(sender, PerftestKind::Bandwidth { iterations }, output::rate)?;
        last_rates.with(|rates| rates.insert(port.clone(), rate));
        let took = rate.time_for(ITERATION * f64::from(iterations));
        meter.add_load(took);
        Ok::<_, Failure>((rate, took))
    };
    let (mut rate, took) = run(last_rates.with(|rates| rates.get(port).copied()))?;
    if took < MIN_DURATION {
        (rate, _) = run(Some(rate))?;
    }
    Ok(Burst {
        rate,
        streams: QUEUE_PAIRS,
        ..Burst::default()
    })
}

pub fn load(sender: &RdmaSender<'_>) -> Result<Burst, Failure> {
    let rate = client::run(sender, PerftestKind::Load, output::rate)?;
    let messages = rate.over(LOAD_TIME).0 as f64 / f64::from(MESSAGE_SIZE);
    let each = write_traffic(MESSAGE_SIZE);
    let meter = sender
        .meter
        .on_ports(slice::from_ref(&sender.ends.local.port));
    meter.add(Traffic {
        sent: each.sent * messages,
        received: each.received * messages,
    });
    meter.add_load(LOAD_TIME);
    Ok(Burst {
        rate,
        streams: MAX_STREAMS,
        ..Burst::default()
    })
}

/// How many iterations to run at the `expected` rate; `None` if the limit allows too few.
fn iterations(
    expected: Option<BitsPerSec>,
    duration: Duration,
    limit: Option<Bytes>,
) -> Option<u32> {
    let lasting = |span| {
        let count = expected.map_or(0, |rate| rate.over(span).0 / ITERATION.0);
        u32::try_from(count).unwrap_or(u32::MAX).max(MIN_ITERATIONS)
    };
    let each = PerftestKind::Bandwidth { iterations: 1 }.traffic();
    let allowed = limit.map_or(u64::MAX, |limit| limit.0 / (each.sent + each.received).0);
    let count =
        lasting(duration.max(USUAL_DURATION)).min(u32::try_from(allowed).unwrap_or(u32::MAX));
    (count >= lasting(MIN_DURATION)).then_some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDR: Option<BitsPerSec> = Some(BitsPerSec::from_mbps(100_000));
    const SHORT: Duration = Duration::from_millis(1);

    #[test]
    fn a_test_lasts_a_tenth_of_a_second_or_as_asked_once_the_rate_is_known() {
        assert_eq!(iterations(None, SHORT, None), Some(MIN_ITERATIONS));
        assert_eq!(iterations(EDR, SHORT, None), Some(4768));
        assert_eq!(iterations(EDR, Duration::from_secs(1), None), Some(47_683));
        assert_eq!(
            iterations(Some(BitsPerSec(1)), SHORT, None),
            Some(MIN_ITERATIONS)
        );
    }

    #[test]
    fn a_traffic_limit_shortens_a_test_down_to_its_minimum() {
        let shortened = iterations(EDR, SHORT, Some(Bytes(1_000_000_000))).unwrap();
        assert!((3500..3750).contains(&shortened));
        assert_eq!(iterations(EDR, SHORT, Some(Bytes(100_000_000))), None);
        assert_eq!(iterations(None, SHORT, Some(Bytes(1_000_000))), None);
    }
}
