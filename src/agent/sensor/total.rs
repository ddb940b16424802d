//! One figure from many sensors that overlap.

use super::reading::{Profile, Reading, Value};
use crate::wire::power::{Draw, PowerSample, PowerScope};

const NO_SENSOR: &str = "no power sensor was found, as is usual in a virtual machine; on bare metal, \
    load the intel_rapl_msr or acpi_power_meter module, or install ipmitool";

type Source<'a> = (&'a Profile, Reading);

pub fn unknown(reason: String) -> PowerSample {
    PowerSample {
        draw: Draw::Unknown(reason),
        ..PowerSample::default()
    }
}

/// `sources` has the better sensor of a scope first.
pub fn of(sources: &[Source]) -> PowerSample {
    let chosen = choose(sources);
    let mut sample = if chosen.is_empty() {
        without_figure(sources)
    } else {
        add_up(&chosen, sources)
    };
    for (profile, reading) in sources {
        sample
            .sensors
            .extend(reading.value.listed(&profile.name, profile.scope));
        sample.sensors.extend_from_slice(&reading.parts);
        sample.gpus.extend_from_slice(&reading.gpus);
        sample.gpus_pending |= profile.scope == PowerScope::Gpu && reading.value == Value::Pending;
    }
    sample
}

/// The known readings that cover the most without covering anything twice.
fn choose<'a>(sources: &'a [Source]) -> Vec<&'a Source<'a>> {
    let known = |scope| {
        let fits = move |(profile, reading): &&Source| {
            profile.scope == scope && reading.value.watts().is_some()
        };
        sources.iter().filter(fits)
    };
    let wholes = || known(PowerScope::Node).chain(known(PowerScope::Module));
    let sound_wholes = || wholes().filter(|(_, reading)| reading.doubt.is_none());
    if let Some(whole) = sound_wholes().find(|(profile, _)| !profile.is_slow) {
        return vec![whole];
    }
    let parts: Vec<_> = known(PowerScope::Cpu)
        .take(1)
        .chain(known(PowerScope::Gpu))
        .collect();
    if parts.is_empty() && !any_pending(sources) {
        sound_wholes().chain(wholes()).take(1).collect()
    } else {
        parts
    }
}

/// Whether a sensor that may serve has yet to give its first reading.
fn any_pending(sources: &[Source]) -> bool {
    let is_pending = |(profile, reading): &Source| {
        profile.scope != PowerScope::Other && reading.value == Value::Pending
    };
    sources.iter().any(is_pending)
}

fn add_up(chosen: &[&Source], sources: &[Source]) -> PowerSample {
    let (mut scopes, mut watts) = (Vec::new(), Vec::new());
    for (profile, reading) in chosen {
        scopes.push(profile.scope);
        watts.extend(reading.value.watts());
        scopes.extend(reading.dram.map(|_| PowerScope::Dram));
        watts.extend(reading.dram);
    }
    scopes.dedup();
    let is_whole = matches!(scopes[..], [PowerScope::Node | PowerScope::Module]);
    let is_left_out = |scope| {
        !is_whole && matches!(scope, PowerScope::Cpu | PowerScope::Gpu) && !scopes.contains(&scope)
    };
    let doubt = chosen.iter().find_map(|(_, reading)| reading.doubt.clone());
    PowerSample {
        draw: Draw::Known {
            watts: watts.into_iter().sum(),
            scope: joined(&scopes),
        },
        doubtful: doubt.is_some(),
        caveat: doubt.or_else(|| reasons(sources, is_left_out)),
        lag: chosen
            .iter()
            .map(|(_, reading)| reading.lag)
            .max()
            .unwrap_or_default(),
        ..PowerSample::default()
    }
}

/// The scope of a sum of `parts`, which are in the order of [`choose`].
fn joined(parts: &[PowerScope]) -> PowerScope {
    use PowerScope::{Cpu, Dram, Gpu};
    match *parts {
        [only] => only,
        [Cpu, Dram] => PowerScope::CpuDram,
        [Cpu, Gpu] => PowerScope::CpuGpu,
        [Cpu, Dram, Gpu] => PowerScope::CpuDramGpu,
        _ => PowerScope::Other,
    }
}

fn without_figure(sources: &[Source]) -> PowerSample {
    if any_pending(sources) {
        return PowerSample::default();
    }
    let counts = |scope| scope != PowerScope::Other;
    unknown(reasons(sources, counts).unwrap_or_else(|| NO_SENSOR.to_owned()))
}

/// Why the sensors of some scopes have no figure.
fn reasons(sources: &[Source], wanted: impl Fn(PowerScope) -> bool) -> Option<String> {
    let mut reasons = Vec::new();
    for (profile, reading) in sources {
        if let Value::Unknown(reason) = &reading.value
            && wanted(profile.scope)
            && !reasons.contains(&reason.as_str())
        {
            reasons.push(reason.as_str());
        }
    }
    (!reasons.is_empty()).then(|| reasons.join("; also, "))
}
