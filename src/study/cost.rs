//! The energy and CPU time per gigabyte of one way of transferring data.

use std::time::Duration;

use super::conclusion::{Advice, JsonObject, Unit};
use super::meter::{EnergyMeter, EnergyReading};
use super::stats::{Difference, Samples};
use super::{Abort, Reports, Testbed, Transferred, Trial};
use crate::units::Share;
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
    pub const HEADINGS: [&str; 4] = ["rate", "J/GB above idle", "J/GB total", "CPU s/GB"];

    /// Runs a trial once more, and adds up the CPU time of the `counted` hosts.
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

    /// Which of two ways to use.
    pub fn compare(&self, own_name: &str, other: &Self, other_name: &str) -> Option<Advice> {
        let basis = self.basis();
        let what = basis.name();
        let prefer = |cheaper, costlier, saving: Share| {
            Advice::action(format!(
                "Use {cheaper} instead of {costlier}: that saves {saving} of the {what}."
            ))
        };
        Some(match self.per_gb(basis).against(other.per_gb(basis))? {
            Difference::Lower(by) => prefer(own_name, other_name, by),
            Difference::Higher(Share(more)) => {
                prefer(other_name, own_name, Share(more / (1.0 + more)))
            }
            noise => Advice::no_difference(noise, what, &format!("{own_name} and {other_name}")),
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

    pub fn chart_title(self) -> &'static str {
        match self {
            Self::Energy => "Joules per GB, idle power included",
            Self::Cpu => "CPU seconds per GB",
        }
    }
}
