//! The interface of every sensor.

use std::time::Duration;

use crate::units::Watts;
use crate::wire::power::{Draw, Gpu, PowerScope, PowerSource, SensorReading};

/// Each sensor runs on a thread of its own, so `read` may block.
pub trait Sensor: Send {
    fn info(&self) -> SensorInfo;
    fn read(&mut self) -> RawReading;
}

#[derive(Clone, Debug)]
pub struct SensorInfo {
    pub name: String,
    pub source: PowerSource,
    pub scope: PowerScope,
    /// How long a read may take before the figure counts as unknown.
    pub timeout: Duration,
    /// How long to pause polling after a few failures in a row.
    pub backoff: Duration,
    /// The sensor averages over so long that a figure may still show a job that ended before the
    /// run.
    pub is_slow: bool,
}

impl SensorInfo {
    /// The defaults, for a sensor that is read from sysfs with no side effects.
    pub fn new(name: impl Into<String>, source: PowerSource, scope: PowerScope) -> Self {
        Self {
            name: name.into(),
            source,
            scope,
            timeout: Duration::from_millis(2500),
            backoff: Duration::ZERO,
            is_slow: false,
        }
    }
}

/// How sensors may be read, from the command line.
#[derive(Clone, Copy, Debug, Default)]
pub struct SensorOptions {
    pub sudo: bool,
    /// Start a program only now and then.
    pub poll_briefly: bool,
    /// A program may keep running between readings.
    pub short_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum SensorValue {
    #[default]
    Pending,
    Known(Watts),
    /// The reason and the remedy.
    Unknown(String),
    /// There is nothing here to measure after all, or not at present.
    Absent,
}

impl SensorValue {
    /// A gauge's figure, unless no running hardware could draw that.
    pub fn gauge(sensor: &str, watts: f64) -> Self {
        if Draw::is_plausible(watts) {
            Self::Known(Watts(watts))
        } else {
            Self::Unknown(format!("{sensor} reports no valid reading"))
        }
    }

    /// Known only if every part is.
    pub fn sum(parts: impl IntoIterator<Item = Self>) -> Self {
        parts
            .into_iter()
            .fold(Self::Absent, |sum, part| match (sum, part) {
                (Self::Absent, only) | (only, Self::Absent) => only,
                (Self::Known(a), Self::Known(b)) => Self::Known(a + b),
                (unknown @ Self::Unknown(_), _) | (_, unknown @ Self::Unknown(_)) => unknown,
                _ => Self::Pending,
            })
    }

    pub fn watts(&self) -> Option<Watts> {
        match self {
            Self::Known(watts) => Some(*watts),
            _ => None,
        }
    }

    /// As a line of the detail view.
    pub fn to_wire(&self, name: &str, scope: PowerScope) -> Option<SensorReading> {
        let draw = match self {
            Self::Pending => Draw::Pending,
            Self::Known(watts) => Draw::Known {
                watts: *watts,
                scope,
            },
            Self::Unknown(reason) => Draw::Unknown(reason.clone()),
            Self::Absent => return None,
        };
        Some(SensorReading {
            name: name.to_owned(),
            draw,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct RawReading {
    pub value: SensorValue,
    /// What memory draws beside the CPUs, where the same sensor reports that.
    pub dram: Option<Watts>,
    /// Why `value` is not to be relied on.
    pub caveat: Option<String>,
    /// How far back the sensor's own averaging reaches.
    pub lag: Duration,
    /// How long this reading is used before the sensor is read again.
    pub valid_for: Duration,
    /// A breakdown, for inspection.
    pub parts: Vec<SensorReading>,
    pub gpus: Vec<Gpu>,
}

impl RawReading {
    /// The sum of those GPUs that should have a figure.
    pub fn of_gpus(sensor: &str, draws: &[Option<Watts>]) -> Self {
        let known: Vec<_> = draws.iter().flatten().copied().collect();
        if known.is_empty() && !draws.is_empty() {
            return SensorValue::Unknown(format!("{sensor} reports no power for any GPU")).into();
        }
        let missing = draws.len() - known.len();
        Self {
            caveat: (missing > 0).then(|| {
                format!(
                    "the total is partial: {missing} of {} GPUs report no power",
                    draws.len()
                )
            }),
            ..SensorValue::sum(known.into_iter().map(SensorValue::Known)).into()
        }
    }
}

impl From<SensorValue> for RawReading {
    fn from(value: SensorValue) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}
