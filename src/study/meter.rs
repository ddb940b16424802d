//! The energy that a piece of work takes, from the hosts' power samples.
//!
//! Agents flag each sample that covers their own load. All flagged samples are added up, and idle
//! power is taken off for as long as they last, so work need not line up with the samples.

use std::time::Duration;

use super::{Abort, Testbed, Trial};
use crate::units::{Bytes, Joules, Watts};
use crate::wire::power::{Draw, PowerSample};
use crate::wire::script::Rank;

/// With no sensor, this is long enough for rates and CPU time.
const UNMETERED_WINDOW: Duration = Duration::from_millis(300);
const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
/// How long the slowest sensor may take to read idle again.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Each experiment takes three times a sensor's lag, and a study has a dozen.
const MAX_SENSOR_LAG: Duration = Duration::from_secs(15);

pub struct EnergyMeter {
    /// None where a sensor is missing.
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
    /// Warms the first link up, and then waits to see what sensors the hosts have.
    pub async fn calibrate(testbed: &mut impl Testbed, hosts: &[Rank]) -> Result<Self, Abort> {
        let warm_up = Trial::stream(Bytes(1 << 20), UNMETERED_WINDOW);
        testbed.run(&warm_up).await?;
        let mut meter = Self {
            hosts: hosts.to_vec(),
            window: UNMETERED_WINDOW,
            note: String::new(),
        };
        if meter.why_unmetered(testbed).is_none() {
            meter.settle(testbed).await?;
        }
        if let Some(reason) = meter.why_unmetered(testbed) {
            meter.hosts.clear();
            meter.note = format!("No joules, so costs are in CPU time. {reason}");
            return Ok(meter);
        }

        let samples = hosts.iter().filter_map(|host| testbed.power(*host).last());
        let lag = samples.map(|sample| sample.lag).max().unwrap_or_default();
        // Whole periods, so that a sensor that reads only the instant is not biased.
        meter.window = SAMPLE_PERIOD * (1 + 2 * lag.div_duration_f64(SAMPLE_PERIOD).ceil() as u32);
        let scope = |host: &Rank| match &testbed.power(*host).last()?.draw {
            Draw::Known { scope, .. } => Some(scope.to_string()),
            _ => None,
        };
        let mut scopes: Vec<_> = hosts.iter().filter_map(scope).collect();
        scopes.sort_unstable();
        scopes.dedup();
        meter.note = match scopes.as_slice() {
            [] => "No joules, so costs are in CPU time. The sensors gave no reading.".to_owned(),
            _ => format!("The sensors cover: {}.", scopes.join(", ")),
        };
        Ok(meter)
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

    fn sample_counts(&self, testbed: &impl Testbed) -> Vec<usize> {
        let count = |host: &Rank| testbed.power(*host).len();
        self.hosts.iter().map(count).collect()
    }

    fn why_unmetered(&self, testbed: &impl Testbed) -> Option<String> {
        let reason = |host: &Rank| {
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
        self.hosts.iter().find_map(reason)
    }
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
    fn a_slow_sensor_gets_a_longer_window() {
        let window = |sensor_lag| {
            let mut testbed = SimTestbed::at_mbps(&[200, 200]).with_sensors();
            testbed.sensor_lag = sensor_lag;
            finish(EnergyMeter::calibrate(&mut testbed, &[0, 1]))
                .unwrap()
                .window
        };
        assert_eq!(window(0), SAMPLE_PERIOD);
        assert_eq!(window(5), SAMPLE_PERIOD * 11);
    }
}
