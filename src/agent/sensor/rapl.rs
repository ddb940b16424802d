//! RAPL: the energy counters of Intel's and AMD's CPUs.

use std::collections::HashSet;
use std::path::Path;

use super::energy::{EnergyCounter, EnergySensor, Zone};
use super::reading::SensorOptions;
use crate::agent::sysfs;
use crate::wire::power::{PowerScope, PowerSource};

pub fn find(root: &Path, options: SensorOptions) -> Option<EnergySensor> {
    // The second driver repeats packages of the first.
    let mut drivers = ["intel-rapl", "intel-rapl-mmio"]
        .into_iter()
        .map(|driver| zones(root, driver));
    let has_package = |zones: &Vec<Zone>| zones.iter().any(|zone| zone.scope == PowerScope::Cpu);
    Some(EnergySensor {
        source: PowerSource::Rapl,
        name: "RAPL",
        glob: "/sys/class/powercap/*/energy_uj",
        zones: drivers.find(has_package)?,
        options,
    })
}

/// Packages and memory. `core` and `uncore` are within a package, and `psys` overlaps them all.
fn zones(root: &Path, driver: &str) -> Vec<Zone> {
    let mut packages = HashSet::new();
    let mut zones = Vec::new();
    for (entry, dir) in sysfs::entries(root.join("sys/class/powercap")) {
        let Some((_, indices)) = entry.split_once(':').filter(|(own, _)| *own == driver) else {
            continue;
        };
        let label = sysfs::text(dir.join("name")).unwrap_or_default();
        let (name, scope) = if label == "dram" {
            let parent = indices.split(':').next().unwrap_or_default();
            (format!("dram-{parent}"), PowerScope::Dram)
        } else if label.starts_with("package-") && packages.insert(counter_of(root, &label)) {
            (label, PowerScope::Cpu)
        } else {
            continue;
        };
        zones.push(Zone {
            name,
            scope,
            file: dir.join("energy_uj"),
            counter: EnergyCounter::new(sysfs::number(dir.join("max_energy_range_uj"))),
        });
    }
    zones
}

/// Intel has a counter for each die. AMD has one for the socket, which some kernels show per die.
fn counter_of(root: &Path, zone: &str) -> String {
    let is_amd = || {
        let cpuinfo = sysfs::text(root.join("proc/cpuinfo")).unwrap_or_default();
        matches!(
            sysfs::field(&cpuinfo, "vendor_id"),
            Some("AuthenticAMD" | "HygonGenuine")
        )
    };
    match zone.split_once("-die-") {
        Some((package, _)) if is_amd() => package.to_owned(),
        _ => zone.to_owned(),
    }
}
