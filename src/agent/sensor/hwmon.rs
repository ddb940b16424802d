//! The sensors in `/sys/class/hwmon`: ACPI power meters, Grace's among them, AMD's HSMP, and others.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::energy::{EnergyCounter, EnergySensor, Zone};
use super::reading::{RawReading, Sensor, SensorInfo, SensorOptions, SensorValue};
use crate::agent::sysfs;
use crate::wire::power::{PowerScope, PowerSource};

const ACPI_CHIP: &str = "power_meter";
/// One for each socket of an EPYC.
const HSMP_CHIP: &str = "amd_hsmp_hwmon";
/// A broken meter writes to the kernel's log at every read.
const BACKOFF: Duration = Duration::from_secs(3600);
/// Sensors of unknown scope are only for inspection, and many sit on a slow bus.
const OTHERS_PERIOD: Duration = Duration::from_secs(10);
const MAX_OTHERS: usize = 8;
const ASSUMED_AVERAGING: Duration = Duration::from_secs(1);
/// Bandwidth probes can't wait at the start of a run for a meter that averages over longer.
const SLOW_AVERAGING: Duration = Duration::from_secs(5);

pub struct Chip {
    pub name: String,
    /// The directory that holds the chip's attributes.
    pub dir: PathBuf,
}

pub fn chips(root: &Path) -> Vec<Chip> {
    let chip = |dir: PathBuf| {
        let name = sysfs::text(dir.join("name"))?;
        Some(Chip { name, dir })
    };
    // Older drivers keep their files with the device.
    let entries = sysfs::entries(root.join("sys/class/hwmon")).into_iter();
    entries
        .filter_map(|(_, dir)| {
            let device = dir.join("device");
            let mut found = chip(dir).or_else(|| chip(device.clone()))?;
            if device.join("power1_average").exists() {
                found.dir = device;
            }
            Some(found)
        })
        .collect()
}

impl Chip {
    /// The file with the microwatts of a channel such as `power1`.
    pub fn power_file(&self, channel: &str) -> Option<PathBuf> {
        let files = ["average", "input"].map(|kind| self.dir.join(format!("{channel}_{kind}")));
        files.into_iter().find(|file| file.exists())
    }

    /// The names of the channels of one kind: `power1`, `power2` and so on.
    fn channels(&self, kind: &str) -> Vec<String> {
        let files = sysfs::entries(&self.dir);
        let channels = files
            .iter()
            .filter_map(|(file, _)| Some(file.split_once('_')?.0));
        let mut channels: Vec<_> = channels
            .filter(|channel| channel.starts_with(kind))
            .map(str::to_owned)
            .collect();
        channels.dedup();
        channels
    }

    fn label(&self, channel: &str) -> Option<String> {
        sysfs::text(self.dir.join(format!("{channel}_label")))
    }
}

/// The sum of files that hold microwatts.
#[derive(Clone, Debug)]
pub struct HwmonGauge {
    name: String,
    source: PowerSource,
    scope: PowerScope,
    files: Vec<PathBuf>,
    averaging: Duration,
}

impl HwmonGauge {
    fn new(name: String, scope: PowerScope, chip: &Chip, channel: &str) -> Option<Self> {
        let millis = sysfs::number::<u32>(chip.dir.join(format!("{channel}_average_interval")));
        Some(Self {
            name,
            source: match chip.name.as_str() {
                ACPI_CHIP => PowerSource::Acpi,
                HSMP_CHIP => PowerSource::AmdHsmp,
                _ => PowerSource::Hwmon,
            },
            scope,
            files: vec![chip.power_file(channel)?],
            averaging: millis.map_or(ASSUMED_AVERAGING, |millis| {
                Duration::from_millis(millis.into())
            }),
        })
    }

    fn sum(name: &str, scope: PowerScope, parts: impl Iterator<Item = Self>) -> Option<Self> {
        let sum = parts.reduce(|mut sum, part| {
            sum.files.extend(part.files);
            sum.averaging = sum.averaging.max(part.averaging);
            sum
        })?;
        Some(Self {
            name: name.to_owned(),
            scope,
            ..sum
        })
    }
}

impl Sensor for HwmonGauge {
    fn info(&self) -> SensorInfo {
        SensorInfo {
            backoff: BACKOFF,
            is_slow: self.averaging > SLOW_AVERAGING,
            ..SensorInfo::new(&self.name, self.source, self.scope)
        }
    }

    fn read(&mut self) -> RawReading {
        RawReading {
            lag: self.averaging,
            valid_for: if self.scope == PowerScope::Other {
                OTHERS_PERIOD
            } else {
                Duration::ZERO
            },
            ..SensorValue::sum(self.files.iter().map(|file| microwatts(&self.name, file))).into()
        }
    }
}

/// ACPI's "unknown", 4294967295 mW, is far above what [`SensorValue::gauge`] accepts.
pub fn microwatts(sensor: &str, file: &Path) -> SensorValue {
    match fs::read_to_string(file) {
        Ok(text) => SensorValue::gauge(sensor, text.trim().parse().unwrap_or(f64::NAN) / 1e6),
        Err(error) => SensorValue::Unknown(format!("{sensor} can't be read: {error}")),
    }
}

pub fn gauges(chips: &[Chip]) -> Vec<HwmonGauge> {
    let (mut gauges, mut others) = (Vec::new(), Vec::new());
    // Grace has several meters for each socket, and the module's includes the CPU's.
    let (mut modules, mut cpus) = (BTreeMap::new(), BTreeMap::new());
    for chip in chips.iter().filter(|chip| chip.name == ACPI_CHIP) {
        let info = sysfs::text(chip.dir.join("power1_oem_info")).unwrap_or_default();
        let Some(meter) = HwmonGauge::new(
            "the ACPI power meter".to_owned(),
            PowerScope::Node,
            chip,
            "power1",
        ) else {
            continue;
        };
        if let Some(socket) = info.strip_prefix("Module Power Socket ") {
            modules.insert(socket.to_owned(), meter);
        } else if let Some(socket) = info.strip_prefix("Grace Power Socket ") {
            cpus.insert(socket.to_owned(), meter);
        } else if names_other_scope(&info) {
            others.extend(HwmonGauge::new(info, PowerScope::Other, chip, "power1"));
        } else {
            gauges.push(meter);
        }
    }
    if !modules.is_empty() {
        let mut sockets = cpus.clone();
        sockets.extend(modules);
        gauges.extend(HwmonGauge::sum(
            "Grace's module meter",
            PowerScope::Module,
            sockets.into_values(),
        ));
    }
    gauges.extend(HwmonGauge::sum(
        "Grace's CPU meter",
        PowerScope::Cpu,
        cpus.into_values(),
    ));
    let sockets = chips.iter().filter(|chip| chip.name == HSMP_CHIP);
    gauges.extend(HwmonGauge::sum(
        "AMD's HSMP",
        PowerScope::Cpu,
        sockets.filter_map(|chip| HwmonGauge::new(String::new(), PowerScope::Cpu, chip, "power1")),
    ));

    for chip in chips
        .iter()
        .filter(|chip| ![ACPI_CHIP, HSMP_CHIP, "amdgpu"].contains(&chip.name.as_str()))
    {
        for channel in chip.channels("power") {
            let label = chip.label(&channel).unwrap_or_else(|| channel.clone());
            others.extend(HwmonGauge::new(
                format!("{} {label}", chip.name),
                PowerScope::Other,
                chip,
                &channel,
            ));
        }
    }
    gauges.extend(others.into_iter().take(MAX_OTHERS));
    gauges
}

/// Whether a meter's description says that it covers less or more than the node.
fn names_other_scope(info: &str) -> bool {
    let info = info.to_lowercase();
    ["socket", "cpu", "gpu", "memory", "dram", "chassis"]
        .iter()
        .any(|word| info.contains(word))
}

pub fn amd_energy(chips: &[Chip], options: SensorOptions) -> Option<EnergySensor> {
    let chip = chips.iter().find(|chip| chip.name == "amd_energy")?;
    // The cores' counters are part of their socket's.
    let socket = |channel: String| {
        Some(Zone {
            name: chip
                .label(&channel)
                .filter(|label| label.starts_with("Esocket"))?,
            scope: PowerScope::Cpu,
            file: chip.dir.join(format!("{channel}_input")),
            counter: EnergyCounter::new(None),
        })
    };
    Some(EnergySensor {
        name: "amd_energy",
        source: PowerSource::AmdEnergy,
        glob: "/sys/class/hwmon/*/energy*_input",
        zones: chip
            .channels("energy")
            .into_iter()
            .filter_map(socket)
            .collect(),
        options,
    })
}
