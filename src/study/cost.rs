//! What moving bytes in one particular way costs.

use std::time::Duration;

use super::conclusion::{JsonObject, Unit};
use super::meter::{EnergyMeter, EnergyReading};
use super::stats::{Difference, Samples};
use super::{Abort, Reports, Testbed, Transferred, Trial};
use crate::wire::script::Rank;

pub const GB: f64 = 1e9;

#[derive(Clone, Debug, Default)]
pub struct Cost {
    pub bits_per_second: Samples,
    /// Above idle.
    pub joules_per_gb: Samples,
    pub total_joules_per_gb: Samples,
    pub watts: Samples,
    pub cpu_seconds_per_gb: Samples,
    /// CPU time over wall time.
    pub cores: Samples,
}

/// What advice rests on: the total energy, since marginal energy makes slowness look free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CostBasis {
    Energy,
    Cpu,
}

impl Cost {
    pub const HEADINGS: [&str; 4] = ["rate", "J/GB over idle", "J/GB in all", "CPU s/GB"];

    /// Runs a trial once more, and counts the CPU time of the `counted`.
    pub async fn measure(
        &mut self,
        testbed: &mut impl Testbed,
        meter: &EnergyMeter,
        trial: &Trial,
        counted: &[Rank],
    ) -> Result<Reports, Abort> {
        let run = meter.measure(testbed, async |testbed| testbed.run(trial).await);
        let (reports, reading) = run.await?;
        self.add(reports.transferred(), Some(reports.cpu(counted)), reading);
        Ok(reports)
    }

    pub fn add(
        &mut self,
        transferred: Transferred,
        cpu: Option<Duration>,
        reading: Option<EnergyReading>,
    ) {
        let (gigabytes, seconds) = (
            transferred.bytes.0 as f64 / GB,
            transferred.elapsed.as_secs_f64(),
        );
        self.bits_per_second.push(gigabytes * GB * 8.0 / seconds);
        if let Some(cpu) = cpu {
            self.cpu_seconds_per_gb.push(cpu.as_secs_f64() / gigabytes);
            self.cores.push(cpu.as_secs_f64() / seconds);
        }
        if let Some(reading) = reading {
            let total = reading.total(transferred.elapsed).0;
            self.joules_per_gb.push(reading.marginal.0 / gigabytes);
            self.total_joules_per_gb.push(total / gigabytes);
            self.watts.push(total / seconds);
        }
    }

    pub fn is_measured(&self) -> bool {
        self.bits_per_second.mean().is_some()
    }

    pub fn basis(&self) -> CostBasis {
        match self.watts.mean() {
            Some(_) => CostBasis::Energy,
            None => CostBasis::Cpu,
        }
    }

    pub fn per_gb(&self, basis: CostBasis) -> &Samples {
        match basis {
            CostBasis::Energy => &self.total_joules_per_gb,
            CostBasis::Cpu => &self.cpu_seconds_per_gb,
        }
    }

    pub fn is_precise(&self) -> bool {
        match self.basis() {
            CostBasis::Energy => {
                self.joules_per_gb.is_precise() && self.total_joules_per_gb.is_precise()
            }
            CostBasis::Cpu => self.cpu_seconds_per_gb.is_precise(),
        }
    }

    /// A sentence on how this way compares with another.
    pub fn compare(&self, own_name: &str, other: &Self, other_name: &str) -> Option<String> {
        let basis = self.basis();
        let [own, others] = [self, other].map(|cost| cost.per_gb(basis).estimate());
        let what = basis.name();
        Some(match own?.against(others?) {
            Difference::Lower(by) => {
                format!("Prefer {own_name}: it takes {by} less {what} than {other_name}.")
            }
            Difference::Higher(by) => {
                format!("Prefer {other_name}: {own_name} takes {by} more {what}.")
            }
            Difference::Negligible => {
                format!("No difference in {what} shows between {own_name} and {other_name}.")
            }
            Difference::Undecided => {
                format!("It takes more repeats to choose between {own_name} and {other_name}.")
            }
        })
    }

    /// A table's row, to go under [`Self::HEADINGS`].
    pub fn row(&self, label: String) -> Vec<String> {
        vec![
            label,
            Unit::Rate.cell(&self.bits_per_second),
            Unit::Number.cell(&self.joules_per_gb),
            Unit::Number.cell(&self.total_joules_per_gb),
            Unit::Number.cell(&self.cpu_seconds_per_gb),
        ]
    }

    pub fn to_json(&self) -> JsonObject {
        JsonObject::default()
            .figure("bits_per_second", &self.bits_per_second)
            .figure("joules_per_gb", &self.joules_per_gb)
            .figure("total_joules_per_gb", &self.total_joules_per_gb)
            .figure("cpu_seconds_per_gb", &self.cpu_seconds_per_gb)
    }
}

impl CostBasis {
    pub fn name(self) -> &'static str {
        match self {
            Self::Energy => "energy",
            Self::Cpu => "CPU time",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Energy => "J/GB, idle power included",
            Self::Cpu => "CPU-seconds per GB",
        }
    }
}
