//! Watts from energy counters, such as RAPL's, which wrap and may be reset.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::reading::{RawReading, Sensor, SensorInfo, SensorOptions, SensorValue};
use crate::agent::subprocess;
use crate::units::{Joules, Watts};
use crate::wire::power::{PowerScope, PowerSource};

/// No CPU package or bank of memory draws more.
const MAX_WATTS: Watts = Watts(2000.0);
/// A fall is a wrap only if the draw that this implies is at most this many times the last one.
const MAX_WRAP_RATIO: f64 = 3.0;

const SUDO_TIMEOUT: Duration = Duration::from_secs(2);
/// Each use of sudo is logged, and each refusal may send mail.
const BRIEF_SUDO_PERIOD: Duration = Duration::from_secs(10);
const REFUSED_SUDO_PERIOD: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum CounterError {
    #[error("is stuck")]
    Stuck,
    #[error("was reset")]
    Reset,
    #[error("jumped by an impossible amount")]
    Jumped,
    #[error("was not read for so long that it may have wrapped twice")]
    Gap,
}

#[derive(Clone, Debug)]
pub struct EnergyCounter {
    /// The microjoules at which the counter wraps.
    range: Option<u64>,
    last: Option<(u64, Instant)>,
    last_draw: Option<Watts>,
}

impl EnergyCounter {
    pub fn new(range: Option<u64>) -> Self {
        Self {
            range,
            last: None,
            last_draw: None,
        }
    }

    /// The mean draw since the counter last moved; `None` at the first reading.
    fn advance(&mut self, microjoules: u64, now: Instant) -> Result<Option<Watts>, CounterError> {
        if self.last.is_some_and(|(before, _)| before == microjoules) {
            return Err(CounterError::Stuck);
        }
        let Some((before, then)) = self.last.replace((microjoules, now)) else {
            return Ok(None);
        };
        let span = now - then;
        let joules = |microjoules: u64| Joules(microjoules as f64 / 1e6);
        let last_draw = self.last_draw.take();
        if let (Some(draw), Some(range)) = (last_draw, self.range)
            && draw.over(span) >= joules(range)
        {
            return Err(CounterError::Gap);
        }
        let draw = match microjoules.checked_sub(before) {
            Some(used) => Some(joules(used).per(span))
                .filter(|draw| *draw <= MAX_WATTS)
                .ok_or(CounterError::Jumped)?,
            None => {
                let to_the_top = self.range.and_then(|range| range.checked_sub(before));
                let draw = to_the_top.map(|used| joules(used + microjoules).per(span));
                let likely = |draw: &Watts| {
                    *draw <= MAX_WATTS
                        && last_draw.is_none_or(|last| *draw <= last * MAX_WRAP_RATIO)
                };
                draw.filter(likely).ok_or(CounterError::Reset)?
            }
        };
        self.last_draw = Some(draw);
        Ok(Some(draw))
    }
}

#[derive(Debug)]
pub struct Zone {
    pub name: String,
    /// `Cpu` or `Dram`.
    pub scope: PowerScope,
    /// Holds microjoules.
    pub file: PathBuf,
    pub counter: EnergyCounter,
}

/// A sensor made of energy counters, one for each CPU package and bank of memory.
#[derive(Debug)]
pub struct EnergySensor {
    pub name: &'static str,
    pub source: PowerSource,
    /// The counters' files, as a user would name them in a shell.
    pub glob: &'static str,
    pub zones: Vec<Zone>,
    pub options: SensorOptions,
}

impl Sensor for EnergySensor {
    fn info(&self) -> SensorInfo {
        SensorInfo::new(self.name, self.source, PowerScope::Cpu)
    }

    fn read(&mut self) -> RawReading {
        let texts: Vec<_> = self
            .zones
            .iter()
            .map(|zone| fs::read_to_string(&zone.file))
            .collect();
        let denied = |text: &io::Result<String>| {
            text.as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        if !texts.iter().any(denied) {
            let texts = texts.into_iter().map(Result::unwrap_or_default);
            self.advance(texts, Instant::now())
        } else if self.options.sudo {
            self.read_as_root()
        } else {
            SensorValue::Unknown(format!(
                "only root may read {}'s {}, as a guard against CVE-2020-8694: run with --sudo, or \
                 have a udev rule chgrp and chmod g+r those files for your group",
                self.name, self.glob
            ))
            .into()
        }
    }
}

impl EnergySensor {
    fn read_as_root(&mut self) -> RawReading {
        let files = self.zones.iter().map(|zone| &zone.file);
        let output = subprocess::as_root("cat", files, SUDO_TIMEOUT);
        let (mut reading, valid_for) = match output {
            Ok(text) if self.options.poll_briefly => (
                self.advance(text.lines(), Instant::now()),
                BRIEF_SUDO_PERIOD,
            ),
            Ok(text) => (self.advance(text.lines(), Instant::now()), Duration::ZERO),
            Err(error) => {
                let refused = error.kind() != ErrorKind::TimedOut;
                let reason = format!(
                    "only root may read {}'s {}, and {error}",
                    self.name, self.glob
                );
                (
                    SensorValue::Unknown(reason).into(),
                    if refused {
                        REFUSED_SUDO_PERIOD
                    } else {
                        BRIEF_SUDO_PERIOD
                    },
                )
            }
        };
        if reading.value != SensorValue::Pending {
            (reading.valid_for, reading.lag) = (valid_for, valid_for);
        }
        reading
    }

    /// Takes the text of each zone's file.
    pub fn advance(
        &mut self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        now: Instant,
    ) -> RawReading {
        let mut texts = texts.into_iter();
        let (mut packages, mut memory, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        for zone in &mut self.zones {
            let microjoules = texts
                .next()
                .and_then(|text| text.as_ref().trim().parse().ok());
            let value = match microjoules.map(|microjoules| zone.counter.advance(microjoules, now))
            {
                Some(Ok(draw)) => draw.map_or(SensorValue::Pending, SensorValue::Known),
                Some(Err(fault)) => {
                    SensorValue::Unknown(format!("{}'s energy counter {fault}", self.name))
                }
                None => SensorValue::Unknown(format!(
                    "{}'s energy counter is unreadable or not a number",
                    self.name
                )),
            };
            parts.extend(value.to_wire(&format!("{} {}", self.name, zone.name), zone.scope));
            if zone.scope == PowerScope::Dram {
                &mut memory
            } else {
                &mut packages
            }
            .push(value);
        }
        if parts.len() == 1 {
            parts.clear();
        }
        RawReading {
            // Some boards have a memory zone that never counts; the packages serve without it.
            dram: SensorValue::sum(memory).watts(),
            parts,
            ..SensorValue::sum(packages).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const RANGE: u64 = 262_143_328_850;
    const JOULE: u64 = 1_000_000;

    /// The results after the first of readings at these seconds.
    fn draws(readings: &[(u64, u64)]) -> Vec<Result<f64, CounterError>> {
        let (start, mut counter) = (Instant::now(), EnergyCounter::new(Some(RANGE)));
        let results = readings.iter().map(|&(second, microjoules)| {
            counter.advance(microjoules, start + Duration::from_secs(second))
        });
        results
            .filter_map(Result::transpose)
            .map(|draw| draw.map(|watts| watts.0))
            .collect()
    }

    #[test]
    fn a_wrap_reads_like_any_other_second() {
        let readings = [
            (0, RANGE - 200 * JOULE),
            (1, RANGE - 60 * JOULE),
            (2, 80 * JOULE),
        ];
        assert_eq!(draws(&readings), [Ok(140.0), Ok(140.0)]);
    }

    #[test]
    fn a_reset_costs_one_reading_and_makes_no_spike() {
        for start in [5000 * JOULE, RANGE - 1500 * JOULE] {
            let readings = [
                (0, start),
                (1, start + 140 * JOULE),
                (2, JOULE),
                (3, 141 * JOULE),
            ];
            assert_eq!(
                draws(&readings),
                [Ok(140.0), Err(CounterError::Reset), Ok(140.0)]
            );
        }
    }

    #[test]
    fn a_stuck_or_jumping_counter_gives_no_figure() {
        assert_eq!(draws(&[(0, 7), (1, 7)]), [Err(CounterError::Stuck)]);
        assert_eq!(
            draws(&[(0, 7), (1, RANGE / 2)]),
            [Err(CounterError::Jumped)]
        );
        assert_eq!(draws(&[(0, u64::MAX), (1, 7)]), [Err(CounterError::Reset)]);
    }

    #[test]
    fn a_late_update_is_spread_over_the_time_that_it_covers() {
        let readings = [(0, 0), (1, 0), (2, 280 * JOULE)];
        assert_eq!(draws(&readings), [Err(CounterError::Stuck), Ok(140.0)]);
    }

    #[test]
    fn a_gap_that_could_hide_a_wrap_is_dropped() {
        let readings = [(0, 0), (1, 300 * JOULE), (1000, 9000 * JOULE)];
        assert_eq!(draws(&readings), [Ok(300.0), Err(CounterError::Gap)]);
    }
}
