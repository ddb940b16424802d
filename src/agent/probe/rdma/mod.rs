//! RDMA latency and bandwidth, by driving perftest at both ends.

mod client;
mod control;
mod device;
mod output;
mod perftest;
mod server;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use self::perftest::{MESSAGE_SIZE, PerftestKind};
pub use self::server::serve;
use super::traffic_meter::TrafficMeter;
use crate::agent::AgentContext;
use crate::units::{BitsPerSec, Bytes, Nanos};
use crate::wire::probe::{Burst, Failure, Probe, Rdma};

/// How long a bandwidth test should move data for, and the least that gives a reliable rate.
const TARGET_DURATION: Duration = Duration::from_millis(100);
const MIN_DURATION: Duration = Duration::from_millis(40);
/// The messages of a port's first test: few enough for the slowest link to carry in time.
const MIN_MESSAGES: u32 = 64;

/// The rate that each port last reached. perftest counts messages, so the rate sets a test's
/// length.
#[derive(Clone, Default)]
pub struct LastRates(Arc<Mutex<HashMap<String, BitsPerSec>>>);

impl LastRates {
    fn with<T>(&self, action: impl FnOnce(&mut HashMap<String, BitsPerSec>) -> T) -> T {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub fn latency(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    ends: &Rdma,
) -> Result<Vec<Nanos>, Failure> {
    let read = output::round_trips;
    client::run(context, meter, probe, ends, PerftestKind::Latency, read)
}

pub fn bandwidth(
    context: &AgentContext,
    meter: &TrafficMeter,
    probe: &Probe,
    ends: &Rdma,
    last_rates: &LastRates,
) -> Result<Burst, Failure> {
    let port = &ends.local.port;
    let run = |expected: Option<BitsPerSec>| {
        let left = probe
            .limit
            .map(|limit| limit.saturating_sub(meter.traffic()));
        let messages = messages(expected, left).ok_or(Failure::OverLimit)?;
        let test = PerftestKind::Bandwidth { messages };
        let rate = client::run(context, meter, probe, ends, test, output::rate)?;
        last_rates.with(|rates| rates.insert(port.clone(), rate));
        let took = Duration::from_secs_f64(
            f64::from(messages) * (8 * MESSAGE_SIZE) as f64 / rate.0 as f64,
        );
        meter.add_load(took);
        Ok::<_, Failure>((rate, took))
    };
    let (mut rate, took) = run(last_rates.with(|rates| rates.get(port).copied()))?;
    if took < MIN_DURATION {
        (rate, _) = run(Some(rate))?;
    }
    Ok(Burst {
        rate,
        streams: 1,
        ..Burst::default()
    })
}

/// How many messages to send at the `expected` rate; `None` if the limit allows too few.
fn messages(expected: Option<BitsPerSec>, limit: Option<Bytes>) -> Option<u32> {
    let messages_for = |span| {
        let count = expected.map_or(0, |rate| rate.over(span).0 / MESSAGE_SIZE);
        u32::try_from(count).unwrap_or(u32::MAX).max(MIN_MESSAGES)
    };
    let each = PerftestKind::Bandwidth { messages: 1 }.traffic();
    let allowed = limit.map_or(u64::MAX, |limit| limit.0 / (each.sent + each.received).0);
    let count = messages_for(TARGET_DURATION).min(u32::try_from(allowed).unwrap_or(u32::MAX));
    (count >= messages_for(MIN_DURATION)).then_some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDR: Option<BitsPerSec> = Some(BitsPerSec::from_mbps(100_000));

    #[test]
    fn a_test_lasts_a_tenth_of_a_second_once_the_rate_is_known() {
        assert_eq!(messages(None, None), Some(MIN_MESSAGES));
        assert_eq!(messages(EDR, None), Some(19_073));
        assert_eq!(messages(Some(BitsPerSec(1)), None), Some(MIN_MESSAGES));
    }

    #[test]
    fn a_traffic_limit_shortens_a_test_down_to_its_minimum() {
        let shortened = messages(EDR, Some(Bytes(1_000_000_000))).unwrap();
        assert!((14_000..15_000).contains(&shortened));
        assert_eq!(messages(EDR, Some(Bytes(100_000_000))), None);
        assert_eq!(messages(None, Some(Bytes(1_000_000))), None);
    }
}
