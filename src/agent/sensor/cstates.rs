//! Reads the CPUs' C-states, and the settings that block the deep ones.

use std::path::{Path, PathBuf};

use crate::agent::sysfs;
use crate::units::Share;
use crate::wire::power::{CStates, IdleEvidence};

/// `intel_idle.max_cstate=0` is not listed: alone, that option only hands over to another driver.
const CSTATE_LIMIT_OPTIONS: [&str; 6] = [
    "idle=poll",
    "idle=halt",
    "cpuidle.off=1",
    "intel_idle.max_cstate=1",
    "processor.max_cstate=0",
    "processor.max_cstate=1",
];

pub struct CStateReader {
    cmdline: PathBuf,
    cpus: PathBuf,
    /// Microseconds since boot in the deepest C-state and in any, as last read.
    idle_micros: (u64, u64),
}

impl CStateReader {
    pub fn new(root: &Path) -> Self {
        Self {
            cmdline: root.join("proc/cmdline"),
            cpus: root.join("sys/devices/system/cpu"),
            idle_micros: (0, 0),
        }
    }

    pub fn evidence(&mut self) -> IdleEvidence {
        IdleEvidence {
            boot_option: self.boot_option(),
            cstates: self.cstates(),
            governor: sysfs::text(self.cpus.join("cpufreq/policy0/scaling_governor")),
            spinner: None,
        }
    }

    fn boot_option(&self) -> Option<String> {
        let driver = sysfs::text(self.cpus.join("cpuidle/current_driver"));
        // An option for one driver does nothing under the other.
        let ignored = match driver.as_deref() {
            Some("intel_idle") => Some("processor."),
            Some("acpi_idle") => Some("intel_idle."),
            _ => None,
        };
        let cmdline = sysfs::text(&self.cmdline)?;
        let mut options = cmdline.split_whitespace().take_while(|word| *word != "--");
        let in_force = |word: &&str| {
            CSTATE_LIMIT_OPTIONS.contains(word)
                && ignored.is_none_or(|prefix| !word.starts_with(prefix))
        };
        options.find(in_force).map(str::to_owned)
    }

    /// The deepest C-state is the last, whatever its name. A middle one may be off by default.
    fn cstates(&mut self) -> Option<CStates> {
        let mut found = None::<CStates>;
        let (mut deep, mut any) = (0_u64, 0_u64);
        for (_, cpu) in sysfs::entries(&self.cpus) {
            let state = |index| cpu.join(format!("cpuidle/state{index}"));
            let states: Vec<_> = (0..u8::MAX)
                .map(state)
                .take_while(|state| state.exists())
                .collect();
            let Some(deepest) = states.last() else {
                continue;
            };
            let summary = found.get_or_insert_with(|| CStates {
                count: states.len() as u8,
                deepest: sysfs::text(deepest.join("name")).unwrap_or_default(),
                ..CStates::default()
            });
            summary.disabled_on += u32::from(sysfs::number(deepest.join("disable")) == Some(1_u8));
            summary.blocked_on += u32::from(is_blocked_by_pm_qos(&cpu, deepest));
            let times: Vec<u64> = states
                .iter()
                .map(|state| sysfs::number(state.join("time")).unwrap_or(0))
                .collect();
            deep = deep.saturating_add(times[times.len() - 1]);
            any = times.into_iter().fold(any, u64::saturating_add);
        }
        // A share of idle time, not of wall time: the kernel adds a state's time only when a CPU
        // wakes.
        let (deep_before, any_before) = std::mem::replace(&mut self.idle_micros, (deep, any));
        let (deep, any) = (
            deep.saturating_sub(deep_before),
            any.saturating_sub(any_before),
        );
        Some(CStates {
            residency: (any > 0).then(|| Share(deep as f64 / any as f64)),
            ..found?
        })
    }
}

/// Whether the CPU must wake faster than it can from `state`.
fn is_blocked_by_pm_qos(cpu: &Path, state: &Path) -> bool {
    match sysfs::text(cpu.join("power/pm_qos_resume_latency_us")).as_deref() {
        None | Some("0") => false,
        Some("n/a") => true,
        Some(limit) => limit
            .parse::<u64>()
            .is_ok_and(|limit| sysfs::number(state.join("latency")) > Some(limit)),
    }
}
