//! Measures the energy of a trial from the hosts' power samples.
//!
//! Agents flag each sample that covers their own load. All flagged samples are added up, and idle
//! power is taken off for as long as they last, so work need not line up with the samples.

use std::time::Duration;

use itertools::Itertools;

use super::time_budget::trial_span;
use super::{Abort, Testbed, Trial};
use crate::units::{Bytes, Joules, Watts};
use crate::wire::power::{Draw, PowerSample};
use crate::wire::script::Rank;

/// With no sensor, this is long enough for rates and CPU time.
const UNMETERED_WINDOW: Duration = Duration::from_millis(300);
const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
/// How long the slowest sensor may take to read idle again.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A slower sensor would make each trial last about a minute.
const MAX_SENSOR_LAG: Duration = Duration::from_secs(15);

pub struct EnergyMeter {
    /// Empty if energy is not measured.
    hosts: Vec<Rank>,
    /// How long work must last for the slowest sensor.
    pub window: Duration,
    /// What the joules cover, or why there are none.
    pub note: String,
}

/// Of all the metered hosts together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EnergyReading {
    /// Above idle.
    pub marginal: Joules,
    pub idle: Watts,
}

impl EnergyReading {
    pub fn total(self, elapsed: Duration) -> Joules {
        self.marginal + self.idle.over(elapsed)
    }
}

impl EnergyMeter {
    /// Warms up the first link, and checks that the sensors of `hosts` are fast enough for one pass
    /// of that many `trials` in the time left. If not, the meter gives no readings.
    pub async fn calibrate(
        testbed: &mut impl Testbed,
        hosts: &[Rank],
        trials: usize,
    ) -> Result<Self, Abort> {
        let mut meter = Self {
            hosts: hosts.to_vec(),
            window: trial_span(testbed, UNMETERED_WINDOW, trials),
            note: String::new(),
        };
        testbed
            .run(&Trial::stream(Bytes(1 << 20), meter.window))
            .await?;
        meter.wait_for_first_readings(testbed).await?;
        let scope = |host: &Rank| match &testbed.power(*host).last()?.draw {
            Draw::Known { scope, .. } => Some(scope.to_string()),
            _ => None,
        };
        let scopes = hosts.iter().filter_map(scope).sorted().dedup().join(", ");
        if let Some(reason) = meter.why_unmetered(testbed, trials) {
            meter.hosts.clear();
            meter.note = format!("Energy was not measured, so costs are in CPU time. {reason}");
        } else {
            meter.window = metered_window(meter.lag(testbed));
            meter.note = format!("Power sensors cover: {scopes}.");
            meter.settle(testbed).await?;
        }
        Ok(meter)
    }

    pub fn measures_energy(&self) -> bool {
        !self.hosts.is_empty()
    }

    pub async fn measure<B: Testbed, T>(
        &self,
        testbed: &mut B,
        work: impl AsyncFnOnce(&mut B) -> Result<T, Abort>,
    ) -> Result<(T, Option<EnergyReading>), Abort> {
        let before = self.sample_counts(testbed);
        let done = work(testbed).await?;
        self.settle(testbed).await?;
        let own = |(host, count): (&Rank, usize)| {
            reading(&testbed.power(*host)[count.saturating_sub(1)..])
        };
        let readings: Option<Vec<_>> = self.hosts.iter().zip(before).map(own).collect();
        let add = |a: EnergyReading, b: EnergyReading| EnergyReading {
            marginal: a.marginal + b.marginal,
            idle: a.idle + b.idle,
        };
        Ok((done, readings.and_then(|all| all.into_iter().reduce(add))))
    }

    /// Waits until every host has sent a new sample that is free of load.
    pub async fn settle(&self, testbed: &mut impl Testbed) -> Result<(), Abort> {
        let (counts, until) = (
            self.sample_counts(testbed),
            testbed.elapsed() + SETTLE_TIMEOUT,
        );
        let quiet = |sample: &PowerSample| !sample.probing && sample.draw != Draw::Pending;
        for (host, count) in self.hosts.iter().zip(counts) {
            while !testbed.power(*host)[count..].last().is_some_and(quiet) {
                if testbed.elapsed() > until {
                    return Ok(());
                }
                testbed.idle().await?;
            }
        }
        Ok(())
    }

    /// A sensor that never reads must leave most of the time to the study.
    async fn wait_for_first_readings(&self, testbed: &mut impl Testbed) -> Result<(), Abort> {
        let until = testbed.elapsed() + SETTLE_TIMEOUT.min(testbed.time_left() / 4);
        while self.pending_host(testbed).is_some() && testbed.elapsed() < until {
            testbed.idle().await?;
        }
        Ok(())
    }

    fn pending_host(&self, testbed: &impl Testbed) -> Option<Rank> {
        let is_pending = |host: &Rank| {
            let latest = testbed.power(*host).last();
            latest.is_none_or(|sample| sample.draw == Draw::Pending)
        };
        self.hosts.iter().copied().find(is_pending)
    }

    fn sample_counts(&self, testbed: &impl Testbed) -> Vec<usize> {
        let count = |host: &Rank| testbed.power(*host).len();
        self.hosts.iter().map(count).collect()
    }

    /// Of the slowest sensor.
    fn lag(&self, testbed: &impl Testbed) -> Duration {
        let latest = self
            .hosts
            .iter()
            .filter_map(|host| testbed.power(*host).last());
        latest.map(|sample| sample.lag).max().unwrap_or_default()
    }

    fn why_unmetered(&self, testbed: &impl Testbed, trials: usize) -> Option<String> {
        let unusable_sensor = |host: &Rank| {
            let (name, sample) = (&testbed.hosts()[*host], testbed.power(*host).last()?);
            match &sample.draw {
                Draw::Unknown(reason) => Some(format!("{name}: {reason}")),
                _ if sample.lag > MAX_SENSOR_LAG => Some(format!(
                    "{name}: its only sensor averages over {} s, which is too slow to measure a \
                     transfer; --sudo may give access to RAPL",
                    sample.lag.as_secs()
                )),
                Draw::Pending | Draw::Known { .. } => None,
            }
        };
        let no_reading = || {
            let name = &testbed.hosts()[self.pending_host(testbed)?];
            Some(format!("{name}: its power sensor gave no reading in time"))
        };
        let too_little_time = || {
            let lag = self.lag(testbed);
            // After the load come the sensor's lag, the rest of a sample, and one idle sample.
            let pass = (metered_window(lag) + lag + 2 * SAMPLE_PERIOD) * trials as u32;
            (pass > testbed.time_left()).then(|| {
                format!(
                    "One pass with power sensors takes {} s; for three, give --max-time {}m.",
                    pass.as_secs(),
                    (testbed.elapsed() + 3 * pass).as_secs().div_ceil(60)
                )
            })
        };
        self.hosts
            .iter()
            .find_map(unusable_sensor)
            .or_else(no_reading)
            .or_else(too_little_time)
    }
}

/// Whole sample periods, so that a sensor of instantaneous power is not biased.
fn metered_window(lag: Duration) -> Duration {
    SAMPLE_PERIOD * (1 + 2 * lag.div_duration_f64(SAMPLE_PERIOD).ceil() as u32)
}

/// From samples that begin and end idle.
fn reading(samples: &[PowerSample]) -> Option<EnergyReading> {
    let first = samples.iter().position(|sample| sample.probing)?;
    let last = samples.iter().rposition(|sample| sample.probing)?;
    let (before, after) = (&samples[first.checked_sub(1)?], samples.get(last + 1)?);
    let Draw::Known {
        scope: first_scope, ..
    } = &before.draw
    else {
        return None;
    };
    // A sensor that stands in for a failed one covers other parts.
    let watts = |sample: &PowerSample| match &sample.draw {
        Draw::Known { watts, scope } => (scope == first_scope).then_some(*watts),
        Draw::Pending | Draw::Unknown(_) => None,
    };
    let idle = (watts(before)? + watts(after)?) * 0.5;
    let above_idle = |sample: &PowerSample| Some((watts(sample)? - idle).over(sample.span));
    let marginal: Option<Joules> = samples[first..=last].iter().map(above_idle).sum();
    Some(EnergyReading {
        marginal: marginal?,
        idle,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::simulated::{SimTestbed, finish, sample};

    #[test]
    fn idle_power_is_the_mean_of_before_and_after() {
        let samples = [
            (500.0, false),
            (98.0, false),
            (130.0, true),
            (110.0, true),
            (102.0, false),
        ];
        let samples = samples.map(|(watts, probing)| sample(Some(watts), probing));
        let expected = EnergyReading {
            marginal: Joules(40.0),
            idle: Watts(100.0),
        };
        assert_eq!(reading(&samples), Some(expected));
        assert_eq!(expected.total(Duration::from_secs(2)), Joules(240.0));
    }

    #[test]
    fn a_gap_in_the_samples_gives_no_reading() {
        let (idle, busy) = (sample(Some(100.0), false), sample(Some(150.0), true));
        assert_eq!(
            reading(&[idle.clone(), sample(None, true), idle.clone()]),
            None
        );
        assert_eq!(reading(&[idle.clone(), busy.clone()]), None);
        assert_eq!(reading(&[busy, idle]), None);
    }

    #[test]
    fn a_change_of_scope_gives_no_reading() {
        let (idle, mut busy) = (sample(Some(100.0), false), sample(Some(150.0), true));
        busy.draw = Draw::Known {
            watts: Watts(60.0),
            scope: crate::wire::power::PowerScope::Cpu,
        };
        assert_eq!(reading(&[idle.clone(), busy, idle]), None);
    }

    #[test]
    fn hosts_without_a_sensor_are_not_told_to_allow_more_time() {
        let mut testbed = SimTestbed::at_mbps(&[200, 200]);
        testbed.max_time = Duration::from_secs(10);
        let meter = finish(EnergyMeter::calibrate(&mut testbed, &[0, 1], 8)).unwrap();
        assert!(meter.note.ends_with("n1: no sensor"), "{}", meter.note);
    }

    #[test]
    fn a_slow_sensor_gets_a_longer_window() {
        let window = |sensor_lag| {
            let mut testbed = SimTestbed::at_mbps(&[200, 200]).with_sensors();
            testbed.sensor_lag = sensor_lag;
            finish(EnergyMeter::calibrate(&mut testbed, &[0, 1], 8))
                .unwrap()
                .window
        };
        assert_eq!(window(0), SAMPLE_PERIOD);
        assert_eq!(window(5), SAMPLE_PERIOD * 11);
    }
}
