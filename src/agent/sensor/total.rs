//! Combines sensors whose scopes overlap into one figure for the host.

use super::reading::{RawReading, SensorInfo, SensorValue};
use crate::wire::power::{Draw, PowerSample, PowerScope};

const NO_SENSOR: &str = "no power sensor was found, as is usual in a virtual machine; \
    on bare metal, use --bmc or --power-command, or load the acpi_power_meter module";

type Readout<'a> = (&'a SensorInfo, RawReading);

pub fn unknown(reason: String) -> PowerSample {
    PowerSample {
        draw: Draw::Unknown(reason),
        ..PowerSample::default()
    }
}

/// `sources` has the better sensor of a scope first.
pub fn of(sources: &[Readout]) -> PowerSample {
    let chosen = choose(sources);
    let mut sample = if chosen.is_empty() {
        without_figure(sources)
    } else {
        add_up(&chosen, sources)
    };
    for (info, reading) in sources {
        sample
            .sensors
            .extend(reading.value.to_wire(&info.name, info.scope));
        sample.sensors.extend_from_slice(&reading.parts);
        sample.gpus.extend_from_slice(&reading.gpus);
        sample.gpus_pending |=
            info.scope == PowerScope::Gpu && reading.value == SensorValue::Pending;
    }
    sample
}

/// The known readings that cover the most without covering anything twice.
fn choose<'a>(sources: &'a [Readout]) -> Vec<&'a Readout<'a>> {
    let known = |scope| {
        let fits = move |(info, reading): &&Readout| {
            info.scope == scope && reading.value.watts().is_some()
        };
        sources.iter().filter(fits)
    };
    let wholes = || known(PowerScope::Node).chain(known(PowerScope::Module));
    let reliable_wholes = || wholes().filter(|(_, reading)| reading.caveat.is_none());
    if let Some(whole) = reliable_wholes().find(|(info, _)| !info.is_slow) {
        return vec![whole];
    }
    let parts: Vec<_> = known(PowerScope::Cpu)
        .take(1)
        .chain(known(PowerScope::Gpu))
        .collect();
    if parts.is_empty() && !any_pending(sources) {
        reliable_wholes().chain(wholes()).take(1).collect()
    } else {
        parts
    }
}

/// Whether a sensor that could be chosen has yet to give its first reading.
fn any_pending(sources: &[Readout]) -> bool {
    let is_pending = |(info, reading): &Readout| {
        info.scope != PowerScope::Other && reading.value == SensorValue::Pending
    };
    sources.iter().any(is_pending)
}

fn add_up(chosen: &[&Readout], sources: &[Readout]) -> PowerSample {
    let (mut scopes, mut watts) = (Vec::new(), Vec::new());
    for (info, reading) in chosen {
        scopes.push(info.scope);
        watts.extend(reading.value.watts());
        scopes.extend(reading.dram.map(|_| PowerScope::Dram));
        watts.extend(reading.dram);
    }
    scopes.dedup();
    let is_whole = matches!(scopes[..], [PowerScope::Node | PowerScope::Module]);
    let is_left_out = |scope| {
        !is_whole && matches!(scope, PowerScope::Cpu | PowerScope::Gpu) && !scopes.contains(&scope)
    };
    let caveat = chosen
        .iter()
        .find_map(|(_, reading)| reading.caveat.clone());
    PowerSample {
        draw: Draw::Known {
            watts: watts.into_iter().sum(),
            scope: joined(&scopes),
        },
        source: chosen.first().map(|(info, _)| info.source),
        doubtful: caveat.is_some(),
        caveat: caveat.or_else(|| reasons(sources, is_left_out)),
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

fn without_figure(sources: &[Readout]) -> PowerSample {
    if any_pending(sources) {
        return PowerSample::default();
    }
    let counts = |scope| scope != PowerScope::Other;
    unknown(reasons(sources, counts).unwrap_or_else(|| NO_SENSOR.to_owned()))
}

/// Why the sensors of some scopes have no figure.
fn reasons(sources: &[Readout], wanted: impl Fn(PowerScope) -> bool) -> Option<String> {
    let mut reasons = Vec::new();
    for (info, reading) in sources {
        if let SensorValue::Unknown(reason) = &reading.value
            && wanted(info.scope)
            && !reasons.contains(&reason.as_str())
        {
            reasons.push(reason.as_str());
        }
    }
    (!reasons.is_empty()).then(|| reasons.join("; also, "))
}
