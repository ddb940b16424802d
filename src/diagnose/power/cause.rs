//! Why an idle host draws more than its peers, and what to do about it.

use super::excess::Suspect;
use crate::diagnose::differences;
use crate::diagnose::draft::{DraftFinding, SharedWaste};
use crate::model::{Cluster, Finding, HostId, Sentence};
use crate::text::counted;
use crate::units::Share;
use crate::wire::power::{CStates, Gpu, IdleEvidence, Process};

/// A GPU at rest runs at about a third of its top clock, or less.
const HIGH_CLOCK: Share = Share(0.6);
/// An idle CPU spends nearly all its time in its deepest C-state.
const LOW_RESIDENCY: Share = Share(0.2);

pub struct PowerCause {
    pub words: Sentence,
    pub remedy: String,
    /// The same without what differs from host to host, such as a process id.
    pub shared: SharedWaste,
}

fn cause(words: impl Into<Sentence>, remedy: impl Into<String>) -> PowerCause {
    let (words, remedy) = (words.into(), remedy.into());
    PowerCause {
        shared: SharedWaste {
            cause: words.clone(),
            remedy: remedy.clone(),
        },
        words,
        remedy,
    }
}

impl PowerCause {
    fn shared_as(mut self, cause: impl Into<Sentence>) -> Self {
        self.shared.cause = cause.into();
        self
    }

    fn with_shared_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.shared.remedy = remedy.into();
        self
    }

    pub fn draft(self, finding: Finding) -> DraftFinding {
        DraftFinding {
            waste: Some(self.shared),
            ..DraftFinding::own(finding)
        }
    }
}

pub fn unknown() -> PowerCause {
    cause(
        "no cause was found",
        "compare its BIOS power profile, fans and PCIe cards with a peer's",
    )
}

pub fn difference(cluster: &Cluster, host: HostId) -> Option<PowerCause> {
    let difference = differences::concerning_power(cluster, host).next()?;
    Some(cause(
        Sentence::from("perhaps its ") + Sentence::private(difference.describe()),
        format!(
            "first make {} match the peers'; if that doesn't help, {}",
            difference.setting,
            unknown().remedy
        ),
    ))
}

pub fn since_baseline() -> PowerCause {
    cause(
        "no cause was found",
        "look for what has changed since: firmware, the BIOS power profile, the kernel, fans or cards",
    )
}

/// A setting with which the host wastes power for certain, however its peers do.
pub fn of_settings(evidence: &IdleEvidence) -> Option<PowerCause> {
    let of_c_states = || c_state_setting(evidence.cstates.as_ref()?, &CStates::default());
    evidence
        .boot_option
        .as_deref()
        .map(boot_option)
        .or_else(of_c_states)
}

fn boot_option(option: &str) -> PowerCause {
    cause(
        format!("booted with {option}"),
        format!(
            "unless the jobs need it, remove {option} from the kernel's command line and reboot"
        ),
    )
}

fn stray_process(process: &Process, effect: &str, shared_effect: &str) -> PowerCause {
    let remedy =
        |find: String| format!("find its owner with `{find}`, and kill it if no job needs it");
    cause(
        Sentence::private(process) + " " + effect,
        remedy(format!("ps -fp {}", process.pid)),
    )
    .shared_as(Sentence::private(&process.name) + " " + shared_effect)
    .with_shared_remedy(remedy(format!(
        "ps -fC {}",
        shell_words::quote(&process.name)
    )))
}

pub fn has_high_clock(gpu: &Gpu) -> bool {
    gpu.clock >= Some(HIGH_CLOCK)
}

/// The likeliest first. A setting that the peers have too explains no difference.
pub fn likely(suspect: &Suspect) -> Vec<PowerCause> {
    let (own, usual) = (&suspect.idle.evidence, &suspect.typical.evidence);
    let mut causes: Vec<_> = suspect
        .wasteful_gpus
        .iter()
        .map(|gpu| of_gpu(gpu))
        .collect();
    if suspect.is_gpus_only {
        return causes;
    }
    if let Some(option) = own
        .boot_option
        .as_ref()
        .filter(|_| own.boot_option != usual.boot_option)
    {
        causes.insert(0, boot_option(option));
    }
    let unknown_states = CStates::default();
    let states = own
        .cstates
        .as_ref()
        .map(|own| (own, usual.cstates.as_ref().unwrap_or(&unknown_states)));
    causes.extend(states.and_then(|(own, usual)| c_state_setting(own, usual)));
    if let Some(process) = &own.spinner {
        causes.push(stray_process(
            process,
            "keeps a CPU busy",
            "keeps a CPU busy",
        ));
    }
    if causes.is_empty() {
        causes.extend(states.and_then(|(own, usual)| c_state_unused(own, usual)));
    }
    if let (Some(own), Some(usual)) = (&own.governor, &usual.governor)
        && own != usual
    {
        let words = format!("its CPU governor is {own}, where its peers have {usual}");
        causes.push(cause(
            words,
            format!("try `cpupower frequency-set -g {usual}`"),
        ));
    }
    causes
}

fn c_state_setting(own: &CStates, usual: &CStates) -> Option<PowerCause> {
    let cpus = |count: u32| counted(count as usize, "CPU");
    let deepest = &own.deepest;
    if own.disabled_on > usual.disabled_on {
        let words = format!("C-state {deepest} is disabled on {}", cpus(own.disabled_on));
        Some(cause(
            words,
            "enable it with `cpupower idle-set -E`, and look for a tuned profile that disables it",
        ).shared_as(format!("C-state {deepest} is disabled")))
    } else if own.blocked_on > usual.blocked_on {
        let words = format!(
            "pm_qos_resume_latency_us blocks C-state {deepest} on {}",
            cpus(own.blocked_on)
        );
        Some(
            cause(
                words,
                "write 0 to /sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us",
            )
            .shared_as(format!("pm_qos_resume_latency_us blocks C-state {deepest}")),
        )
    } else if own.count < usual.count {
        let words = format!(
            "its deepest C-state is {deepest}, where its peers have {}",
            usual.deepest
        );
        Some(cause(words, "enable deep C-states in its BIOS"))
    } else {
        None
    }
}

fn c_state_unused(own: &CStates, usual: &CStates) -> Option<PowerCause> {
    let sleeps_little =
        |states: &CStates| states.residency.is_some_and(|share| share < LOW_RESIDENCY);
    (sleeps_little(own) && !sleeps_little(usual)).then(|| {
        let words = format!("C-state {} is enabled but hardly used, perhaps because a process holds /dev/cpu_dma_latency", own.deepest);
        cause(words, "as root, see who holds it with `fuser -v /dev/cpu_dma_latency`")
    })
}

fn of_gpu(gpu: &Gpu) -> PowerCause {
    let id = &gpu.bus_id;
    match &gpu.holder {
        Some(holder) => stray_process(
            holder,
            &format!("holds GPU {id} without using it"),
            "holds a GPU without using it",
        ),
        None if gpu.persistence == Some(false) => cause(
            format!("GPU {id} has persistence mode off"),
            "as root, run `nvidia-smi -pm 1`",
        )
        .shared_as("GPUs have persistence mode off"),
        None if has_high_clock(gpu) => cause(
            format!("GPU {id} runs at a high clock with no process, as if its clocks were locked"),
            format!("as root, run `nvidia-smi -i {id} -rgc`"),
        )
        .shared_as("GPUs run at a high clock with no process, as if their clocks were locked")
        .with_shared_remedy("as root, run `nvidia-smi -rgc`"),
        None => cause(
            format!("no cause was found for the power draw of GPU {id}"),
            "reset that GPU, and compare its cooling and firmware with the others'",
        )
        .shared_as("no cause was found for the power draw of GPUs"),
    }
}
