//! A sensor made of energy counters, one for each CPU package and bank of memory.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::energy::EnergyCounter;
use super::reading::{Manner, Profile, Reading, Sensor, Value};
use crate::agent::program;
use crate::wire::power::PowerScope;

const SUDO_PATIENCE: Duration = Duration::from_secs(2);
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
pub struct Counters {
    pub name: &'static str,
    /// The counters' files, as a user would name them in a shell.
    pub glob: &'static str,
    pub zones: Vec<Zone>,
    pub manner: Manner,
}

impl Sensor for Counters {
    fn profile(&self) -> Profile {
        Profile::new(self.name, PowerScope::Cpu)
    }

    fn read(&mut self) -> Reading {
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
        } else if self.manner.sudo {
            self.read_as_root()
        } else {
            Value::Unknown(format!(
                "only root may read {}'s {}, as a guard against CVE-2020-8694: run with --sudo, or \
                 have a udev rule chgrp and chmod g+r those files for your group",
                self.name, self.glob
            ))
            .into()
        }
    }
}

impl Counters {
    fn read_as_root(&mut self) -> Reading {
        let files = self.zones.iter().map(|zone| &zone.file);
        let printed = program::as_root("cat", files, SUDO_PATIENCE);
        let (mut reading, lasts) = match printed {
            Ok(text) if self.manner.briefly => (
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
                    Value::Unknown(reason).into(),
                    if refused {
                        REFUSED_SUDO_PERIOD
                    } else {
                        BRIEF_SUDO_PERIOD
                    },
                )
            }
        };
        if reading.value != Value::Pending {
            (reading.lasts, reading.lag) = (lasts, lasts);
        }
        reading
    }

    /// Takes the text of each zone's file.
    pub fn advance(
        &mut self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        now: Instant,
    ) -> Reading {
        let mut texts = texts.into_iter();
        let (mut packages, mut memory, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        for zone in &mut self.zones {
            let microjoules = texts
                .next()
                .and_then(|text| text.as_ref().trim().parse().ok());
            let value = match microjoules.map(|microjoules| zone.counter.advance(microjoules, now))
            {
                Some(Ok(draw)) => draw.map_or(Value::Pending, Value::Known),
                Some(Err(fault)) => {
                    Value::Unknown(format!("{}'s energy counter {fault}", self.name))
                }
                None => Value::Unknown(format!(
                    "{}'s energy counter is unreadable or garbled",
                    self.name
                )),
            };
            parts.extend(value.listed(&format!("{} {}", self.name, zone.name), zone.scope));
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
        Reading {
            // Some boards have a memory zone that never counts; the packages serve without it.
            dram: Value::sum(memory).watts(),
            parts,
            ..Value::sum(packages).into()
        }
    }
}
