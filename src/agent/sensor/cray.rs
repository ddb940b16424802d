//! The node power counters of Cray systems.

use std::path::{Path, PathBuf};

use super::reading::{Profile, Reading, Sensor, Value};
use crate::agent::sysfs;
use crate::wire::power::PowerScope;

const NAME: &str = "Cray's pm_counters";

pub struct Cray {
    folder: PathBuf,
    /// A count of the controller's updates.
    freshness: Option<u64>,
}

pub fn find(root: &Path) -> Option<Cray> {
    let folder = root.join("sys/cray/pm_counters");
    folder.join("power").exists().then_some(Cray {
        folder,
        freshness: None,
    })
}

impl Sensor for Cray {
    fn profile(&self) -> Profile {
        Profile::new(NAME, PowerScope::Node)
    }

    fn read(&mut self) -> Reading {
        let freshness = sysfs::number(self.folder.join("freshness"));
        let before = std::mem::replace(&mut self.freshness, freshness);
        if freshness.is_some() && before.is_none() {
            return Value::Pending.into();
        }
        if freshness.is_some() && before == freshness {
            return Value::Unknown(format!("{NAME} have stopped updating")).into();
        }
        let watts = |file: &Path| Value::gauge(NAME, sysfs::number(file).unwrap_or(f64::NAN));
        let part = |(name, file): (String, PathBuf)| {
            let scope = match name.strip_suffix("_power")? {
                "cpu" => PowerScope::Cpu,
                "memory" => PowerScope::Dram,
                part if part.starts_with("accel") => PowerScope::Gpu,
                _ => return None,
            };
            watts(&file).listed(&name, scope)
        };
        Reading {
            parts: sysfs::entries(&self.folder)
                .into_iter()
                .filter_map(part)
                .collect(),
            ..watts(&self.folder.join("power")).into()
        }
    }
}
