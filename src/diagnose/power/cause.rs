//! Why an idle host draws more than its peers, and what to do about it.

use super::excess::Suspect;
use crate::text::counted;
use crate::units::Share;
use crate::wire::power::{CStates, Gpu, IdleEvidence};

/// A GPU at rest runs at about a third of its top clock, or less.
const HIGH_CLOCK: Share = Share(0.6);
/// An idle CPU spends nearly all its time in its deepest C-state.
const LOW_RESIDENCY: Share = Share(0.2);

pub struct PowerCause {
    pub words: String,
    pub remedy: String,
}

fn cause(words: impl Into<String>, remedy: impl Into<String>) -> PowerCause {
    PowerCause {
        words: words.into(),
        remedy: remedy.into(),
    }
}

pub fn unknown() -> PowerCause {
    cause(
        "no cause was found",
        "compare its BIOS power profile, fans and PCIe cards with a peer's",
    )
}

/// Whether the host wastes power for certain, however its peers do.
pub fn has_known_cause(evidence: &IdleEvidence) -> bool {
    let is_kept_awake = |cstates: &CStates| cstates.disabled_on > 0 || cstates.blocked_on > 0;
    evidence.boot_option.is_some() || evidence.cstates.as_ref().is_some_and(is_kept_awake)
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
        let remedy = format!(
            "unless its jobs need it, remove {option} from the kernel's command line and reboot"
        );
        causes.insert(0, cause(format!("booted with {option}"), remedy));
    }
    let unknown_states = CStates::default();
    let states = own
        .cstates
        .as_ref()
        .map(|own| (own, usual.cstates.as_ref().unwrap_or(&unknown_states)));
    causes.extend(states.and_then(|(own, usual)| c_state_setting(own, usual)));
    if let Some(process) = &own.spinner {
        let remedy = format!(
            "find its owner with `ps -fp {}`, and kill it if no job needs it",
            process.pid
        );
        causes.push(cause(format!("{process} keeps a CPU busy"), remedy));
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
        ))
    } else if own.blocked_on > usual.blocked_on {
        let words = format!(
            "pm_qos_resume_latency_us blocks C-state {deepest} on {}",
            cpus(own.blocked_on)
        );
        Some(cause(
            words,
            "write 0 to /sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us",
        ))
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
        Some(holder) => cause(
            format!("{holder} holds GPU {id} without using it"),
            format!(
                "find its owner with `ps -fp {}`, and kill it if no job needs it",
                holder.pid
            ),
        ),
        None if gpu.persistence == Some(false) => cause(
            format!("GPU {id} has persistence mode off"),
            "as root, run `nvidia-smi -pm 1`",
        ),
        None if has_high_clock(gpu) => cause(
            format!("GPU {id} runs at a high clock with no process, as if its clocks were locked"),
            format!("as root, run `nvidia-smi -i {id} -rgc`"),
        ),
        None => cause(
            format!("no cause was found for the power draw of GPU {id}"),
            "reset that GPU, and compare its cooling and firmware with the others'",
        ),
    }
}
