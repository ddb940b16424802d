//! The `nvidia-smi` queries, and the parsing of their output.

use crate::agent::sysfs;
use crate::units::{Share, Watts};
use crate::wire::power::{Gpu, GpuState, Process};

/// Only fields that old drivers know too, since an unknown field fails the whole query.
pub const GPU_QUERY: &str = "--query-gpu=index,pci.bus_id,uuid,name,power.draw,power.limit,pstate,\
    persistence_mode,utilization.gpu,memory.used,clocks.current.sm,clocks.max.sm";
pub const PROCESS_QUERY: &str = "--query-compute-apps=gpu_bus_id,pid,process_name";
pub const FORMAT: &str = "--format=csv,noheader,nounits";

/// What `nvidia-smi` prints when it works, but can use none of the GPUs that were queried.
pub const NO_DEVICES: &str = "No devices were found";

/// What stands in place of a field's value when the GPU has failed.
const FAULTS: [&str; 2] = ["GPU is lost", "GPU requires reset"];
const NO_HANDLE: &str = "Unable to determine the device handle for";
const NO_UTILIZATION: &str = "nvidia-smi hides utilization and processes from this user, \
    as with MIG: run fabtop as a user who may use the whole GPU";
const MAX_WATTS: f64 = 5000.0;
/// A desktop alone keeps a GPU under this utilization.
const COMPUTING_PERCENT: f64 = 5.0;
/// More memory than a board keeps for itself.
const JOB_MEBIBYTES: f64 = 1024.0;
const HIGH_CLOCK: Share = Share(0.6);

/// One GPU's line.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuRow {
    pub gpu: Gpu,
    /// Percent. A board split by MIG has none.
    utilization: Option<f64>,
    pub mebibytes_used: Option<f64>,
}

/// The lines that are a GPU's. Event messages and errors may stand between them.
pub fn rows(output: &str) -> impl Iterator<Item = GpuRow> {
    output.lines().filter_map(GpuRow::parse)
}

impl GpuRow {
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
        let fault = FAULTS.into_iter().find(|fault| line.contains(fault));
        Some(Self {
            gpu: Gpu {
                name: name.to_owned(),
                bus_id: bus_id(bus)?,
                watts: number(draw)
                    .filter(|&watts| watts > 0.0 && watts <= MAX_WATTS)
                    .map(Watts),
                state: fault.map_or(GpuState::Unknown, |_| GpuState::Lost),
                reason: fault.map(quoted),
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

    /// Whether listing the GPU's processes could change its state, or name a holder.
    pub fn may_be_held(&self) -> bool {
        self.utilization
            .is_none_or(|percent| percent < COMPUTING_PERCENT)
            && self.mebibytes_used != Some(0.0)
    }

    pub fn classify(&self, holder: Option<Process>) -> Gpu {
        // In a container, others' processes are hidden while their memory shows.
        let is_held = holder.is_some() || self.mebibytes_used > Some(JOB_MEBIBYTES);
        let state = match (self.utilization, self.gpu.clock) {
            (Some(percent), _) if percent >= COMPUTING_PERCENT || (percent > 0.0 && is_held) => {
                GpuState::Computing
            }
            (Some(_), _) => GpuState::Idle,
            (None, clock) if is_held && clock.is_none_or(|clock| clock >= HIGH_CLOCK) => {
                GpuState::Computing
            }
            // With MIG, others' instances hide their memory too, and only the clock is left.
            (None, Some(clock)) if clock < HIGH_CLOCK || self.mebibytes_used.is_some() => {
                GpuState::Idle
            }
            (None, _) => GpuState::Unknown,
        };
        Gpu {
            state,
            reason: (state == GpuState::Unknown).then(|| NO_UTILIZATION.to_owned()),
            holder,
            ..self.gpu.clone()
        }
    }
}

/// Each process with the bus id of its GPU.
pub fn processes(output: &str) -> Vec<(String, Process)> {
    let parse = |line: &str| {
        let mut cells = line.splitn(3, ',').map(str::trim);
        let (bus, pid) = (bus_id(cells.next()?)?, cells.next()?.parse().ok()?);
        let name = cells.next()?.rsplit('/').next()?.chars().take(64).collect();
        Some((bus, Process { pid, name }))
    };
    output.lines().filter_map(parse).collect()
}

/// The bus id of each GPU that the driver can't reach, with the error. Drivers differ in how they
/// space the message.
pub fn lost(output: &str) -> Vec<(String, String)> {
    let lost_in = |line: &str| {
        let (_, rest) = line.split_once(NO_HANDLE)?;
        let mut words = rest.split_whitespace();
        let named = words.find_map(|word| bus_id(word.trim_start_matches("GPU").trim_matches(':')));
        Some((named.unwrap_or_default(), quoted(line)))
    };
    let faults = output
        .lines()
        .filter(|line| !line.contains("Insufficient Permissions"));
    faults.filter_map(lost_in).collect()
}

/// Whether `nvidia-smi` got through all the queried GPUs that it can use.
pub fn is_complete(output: &str) -> bool {
    !output.contains(NO_HANDLE) && (rows(output).next().is_some() || output.contains(NO_DEVICES))
}

/// The output's first line, cut to a length that fits a report.
pub fn first_line(output: &str) -> String {
    let line = output.trim().lines().next();
    line.unwrap_or("no output").chars().take(200).collect()
}

pub fn quoted(output: &str) -> String {
    format!("nvidia-smi says \"{}\"", first_line(output))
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
