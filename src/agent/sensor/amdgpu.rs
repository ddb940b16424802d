//! AMD GPU power and activity, from amdgpu's sysfs files.

use std::path::PathBuf;
use std::time::Duration;

use super::hwmon::{self, Chip};
use super::reading::{RawReading, Sensor, SensorInfo};
use crate::agent::sysfs;
use crate::wire::power::{Gpu, GpuState, PowerScope, PowerSource};

const NAME: &str = "amdgpu";
const COMPUTING_PERCENT: u8 = 5;
/// The MI250's and MI250X's device ids. Their first die reports for both.
const TWO_DIE_MODELS: [&str; 2] = ["0x7408", "0x740c"];
/// The MI300A's device id.
const SERVER_APU: &str = "0x74a0";

pub struct AmdGpus(Vec<AmdGpu>);

struct AmdGpu {
    name: String,
    bus_id: String,
    device: PathBuf,
    power: Option<PathBuf>,
    /// An APU's figure includes the CPU.
    is_apu: bool,
    may_lack_figure: bool,
}

pub fn find(chips: &[Chip]) -> Option<AmdGpus> {
    let gpus: Vec<_> = chips
        .iter()
        .filter(|chip| chip.name == NAME)
        .map(AmdGpu::new)
        .collect();
    (!gpus.is_empty()).then_some(AmdGpus(gpus))
}

impl AmdGpu {
    fn new(chip: &Chip) -> Self {
        let device = chip.dir.join("device");
        let model = sysfs::text(device.join("device")).unwrap_or_default();
        // Only an APU has a north bridge whose voltage it reports.
        let has_north_bridge =
            sysfs::text(chip.dir.join("in1_label")).is_some_and(|label| label == "vddnb");
        Self {
            name: sysfs::text(device.join("product_name"))
                .unwrap_or_else(|| format!("AMD GPU {model}").trim().to_owned()),
            bus_id: sysfs::link_name(&device).unwrap_or_default(),
            power: chip.power_file("power1"),
            is_apu: has_north_bridge || model == SERVER_APU,
            may_lack_figure: TWO_DIE_MODELS.contains(&model.as_str()),
            device,
        }
    }

    fn read(&self) -> Gpu {
        let mut gpu = Gpu {
            name: self.name.clone(),
            bus_id: self.bus_id.clone(),
            state: GpuState::Suspended,
            ..Gpu::default()
        };
        if !sysfs::is_suspended(&self.device) {
            gpu.watts = self
                .power
                .as_ref()
                .and_then(|file| hwmon::microwatts(NAME, file).watts());
            gpu.state = match sysfs::number::<u8>(self.device.join("gpu_busy_percent")) {
                Some(COMPUTING_PERCENT..) => GpuState::Computing,
                Some(_) => GpuState::Idle,
                None => GpuState::Unknown,
            };
        }
        gpu
    }
}

impl AmdGpus {
    fn are_apus(&self) -> bool {
        self.0.iter().all(|amd| amd.is_apu)
    }
}

impl Sensor for AmdGpus {
    fn info(&self) -> SensorInfo {
        SensorInfo {
            backoff: Duration::from_secs(30),
            ..SensorInfo::new(
                NAME,
                PowerSource::Amdgpu,
                if self.are_apus() {
                    PowerScope::Module
                } else {
                    PowerScope::Gpu
                },
            )
        }
    }

    fn read(&mut self) -> RawReading {
        let gpus: Vec<_> = self.0.iter().map(AmdGpu::read).collect();
        let counts = |(amd, gpu): &(&AmdGpu, &Gpu)| {
            let is_exempt =
                gpu.state == GpuState::Suspended || (amd.may_lack_figure && gpu.watts.is_none());
            amd.is_apu == self.are_apus() && !is_exempt
        };
        let draws: Vec<_> = self
            .0
            .iter()
            .zip(&gpus)
            .filter(counts)
            .map(|(_, gpu)| gpu.watts)
            .collect();
        RawReading {
            gpus,
            lag: Duration::from_secs(1),
            ..RawReading::of_gpus(NAME, &draws)
        }
    }
}
