//! A sensor made of energy counters, one for each CPU package and bank of memory.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::energy::EnergyCounter;
use super::reading::{RawReading, Sensor, SensorInfo, SensorOptions, SensorValue};
use crate::agent::program;
use crate::wire::power::PowerScope;

const SUDO_TIMEOUT: Duration = Duration::from_secs(2);
/// Each use of sudo is logged, and each refusal may send mail.
const BRIEF_SUDO_PERIOD: Duration = Duration::from_secs(10);
const REFUSED_SUDO_PERIOD: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub struct Zone {
    pub name: String,
    /// `Cpu` or `Dram`.
    pub scope: PowerScope,
    /// Microjoules.
    pub file: PathBuf,
    pub counter: EnergyCounter,
}

#[derive(Debug)]
pub struct EnergySensor {
    pub name: &'static str,
    /// The counters' files, as a user would name them in a shell.
    pub glob: &'static str,
    pub zones: Vec<Zone>,
    pub options: SensorOptions,
}

impl Sensor for EnergySensor {
    fn info(&self) -> SensorInfo {
        SensorInfo::new(self.name, PowerScope::Cpu)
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
        let output = program::as_root("cat", files, SUDO_TIMEOUT);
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
                    "{}'s energy counter is unreadable or garbled",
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
