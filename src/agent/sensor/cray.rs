//! The node power counters of Cray systems.

use std::path::{Path, PathBuf};

use super::reading::{RawReading, Sensor, SensorInfo, SensorValue};
use crate::agent::sysfs;
use crate::wire::power::{PowerScope, PowerSource};

const NAME: &str = "Cray's pm_counters";

pub struct Cray {
    dir: PathBuf,
    /// A count of the controller's updates.
    freshness: Option<u64>,
}

pub fn find(root: &Path) -> Option<Cray> {
    let dir = root.join("sys/cray/pm_counters");
    dir.join("power").exists().then_some(Cray {
        dir,
        freshness: None,
    })
}

impl Sensor for Cray {
    fn info(&self) -> SensorInfo {
        SensorInfo::new(NAME, PowerSource::Cray, PowerScope::Node)
    }

    fn read(&mut self) -> RawReading {
        let freshness = sysfs::number(self.dir.join("freshness"));
        let before = std::mem::replace(&mut self.freshness, freshness);
        if freshness.is_some() && before.is_none() {
            return SensorValue::Pending.into();
        }
        if freshness.is_some() && before == freshness {
            return SensorValue::Unknown(format!("{NAME} have stopped updating")).into();
        }
        let watts = |file: &Path| SensorValue::gauge(NAME, sysfs::number(file).unwrap_or(f64::NAN));
        let part = |(name, file): (String, PathBuf)| {
            let scope = match name.strip_suffix("_power")? {
                "cpu" => PowerScope::Cpu,
                "memory" => PowerScope::Dram,
                part if part.starts_with("accel") => PowerScope::Gpu,
                _ => return None,
            };
            watts(&file).to_wire(&name, scope)
        };
        RawReading {
            parts: sysfs::entries(&self.dir)
                .into_iter()
                .filter_map(part)
                .collect(),
            ..watts(&self.dir.join("power")).into()
        }
    }
}
