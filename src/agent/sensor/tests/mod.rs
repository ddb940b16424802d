//! The readers on fixtures and captures, and their figures put together.

mod cstates;
mod energy;
mod gauges;
mod pci_gpus;
mod selection;

use super::reading::Sensor;
use super::total;
use crate::wire::power::{Draw, PowerSample};

/// Reads each sensor once.
fn sample_of(sensors: impl IntoIterator<Item = impl Sensor>) -> PowerSample {
    let read: Vec<_> = sensors
        .into_iter()
        .map(|mut sensor| (sensor.info(), sensor.read()))
        .collect();
    total::of(&Vec::from_iter(
        read.iter().map(|(info, reading)| (info, reading.clone())),
    ))
}

/// `140 W cpu+dram`, or why not.
fn figure(sample: &PowerSample) -> String {
    match &sample.draw {
        Draw::Known { watts, scope } => format!("{:.0} W {scope}", watts.0),
        Draw::Pending => "pending".to_owned(),
        Draw::Unknown(reason) => reason.clone(),
    }
}
