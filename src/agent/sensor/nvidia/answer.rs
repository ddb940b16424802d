//! What `nvidia-smi` is asked, and what its answers mean.

use crate::agent::sysfs;
use crate::units::{Share, Watts};
use crate::wire::power::{Gpu, GpuState, Process};

/// Only fields that old drivers know too, since one that a driver doesn't fails the whole query.
pub const GPU_QUERY: &str = "--query-gpu=index,pci.bus_id,uuid,name,power.draw,power.limit,pstate,\
    persistence_mode,utilization.gpu,memory.used,clocks.current.sm,clocks.max.sm";
pub const PROCESS_QUERY: &str = "--query-compute-apps=gpu_bus_id,pid,process_name";
pub const FORMAT: &str = "--format=csv,noheader,nounits";

const MOST_WATTS: f64 = 5000.0;
/// A desktop alone keeps a GPU under this utilization.
const COMPUTING_PERCENT: f64 = 5.0;
/// More memory than a board keeps for itself.
const JOB_MEBIBYTES: f64 = 1024.0;
const HIGH_CLOCK: Share = Share(0.6);

/// One GPU's line.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub gpu: Gpu,
    /// Percent. A board split by MIG has none.
    utilization: Option<f64>,
    pub mebibytes_used: Option<f64>,
}

/// The lines that are a GPU's. Event messages and errors may stand between them.
pub fn rows(printed: &str) -> impl Iterator<Item = Row> {
    printed.lines().filter_map(Row::parse)
}

impl Row {
    fn parse(line: &str) -> Option<Self> {
        let cells: Vec<_> = line.split(',').map(str::trim).collect();
        let [
            _,
            bus,
            _,
            name,
            draw,
            _,
            _,
            persistence,
            utilization,
            memory,
            clock,
            top_clock,
        ] = cells[..]
        else {
            return None;
        };
        let number = |cell: &str| cell.parse::<f64>().ok().filter(|number| number.is_finite());
        let clocks = number(clock).zip(number(top_clock).filter(|top| *top > 0.0));
        Some(Self {
            gpu: Gpu {
                name: name.to_owned(),
                bus_id: bus_id(bus)?,
                watts: number(draw)
                    .filter(|&watts| watts > 0.0 && watts <= MOST_WATTS)
                    .map(Watts),
                state: if line.contains("GPU is lost") {
                    GpuState::Lost
                } else {
                    GpuState::Unknown
                },
                clock: clocks.map(|(clock, top)| Share(clock / top)),
                persistence: ["Enabled", "Disabled"]
                    .contains(&persistence)
                    .then(|| persistence == "Enabled"),
                holder: None,
            },
            utilization: number(utilization),
            mebibytes_used: number(memory),
        })
    }

    /// Whether knowing its processes would tell more.
    pub fn may_be_held(&self) -> bool {
        self.utilization
            .is_none_or(|percent| percent < COMPUTING_PERCENT)
            && self.mebibytes_used != Some(0.0)
    }

    pub fn judge(&self, holder: Option<Process>) -> Gpu {
        // In a container, others' processes are hidden while their memory shows.
        let is_held = holder.is_some() || self.mebibytes_used > Some(JOB_MEBIBYTES);
        let state = match (self.utilization, self.gpu.clock) {
            _ if self.gpu.state == GpuState::Lost => GpuState::Lost,
            (Some(percent), _) if percent >= COMPUTING_PERCENT || (percent > 0.0 && is_held) => {
                GpuState::Computing
            }
            (Some(_), _) => GpuState::Idle,
            (None, clock) if is_held && clock.is_none_or(|clock| clock >= HIGH_CLOCK) => {
                GpuState::Computing
            }
            (None, Some(_)) => GpuState::Idle,
            (None, None) => GpuState::Unknown,
        };
        Gpu {
            state,
            holder,
            ..self.gpu.clone()
        }
    }
}

/// Each process with the bus id of its GPU.
pub fn processes(printed: &str) -> Vec<(String, Process)> {
    let parse = |line: &str| {
        let mut cells = line.splitn(3, ',').map(str::trim);
        let (bus, pid) = (bus_id(cells.next()?)?, cells.next()?.parse().ok()?);
        let name = cells.next()?.rsplit('/').next()?.chars().take(64).collect();
        Some((bus, Process { pid, name }))
    };
    printed.lines().filter_map(parse).collect()
}

/// The bus ids of the GPUs that the driver can't reach. Drivers differ in how they space the message.
pub fn lost(printed: &str) -> Vec<String> {
    let lost_in = |line: &str| {
        let (_, rest) = line.split_once("Unable to determine the device handle for")?;
        let mut words = rest.split_whitespace();
        let named = words.find_map(|word| bus_id(word.trim_start_matches("GPU").trim_matches(':')));
        Some(named.unwrap_or_default())
    };
    printed.lines().filter_map(lost_in).collect()
}

/// `00000000:0C:00.0` as the kernel writes it: `0000:0c:00.0`.
fn bus_id(text: &str) -> Option<String> {
    let (domain, rest) = text
        .split_once(':')
        .filter(|_| sysfs::is_pci_address(text))?;
    Some(format!(
        "{:04x}:{}",
        u32::from_str_radix(domain, 16).ok()?,
        rest.to_lowercase()
    ))
}
