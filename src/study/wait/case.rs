//! One case of the wait study: spinning or blocking, at one message size, gap and CPU frequency.

use std::time::Duration;

use super::{LONGEST_GAP, RECEIVER};
use crate::study::Trial;
use crate::study::conclusion::{JsonObject, Unit, binary_size};
use crate::study::cost::{Cost, CostBasis};
use crate::study::stats::Samples;
use crate::study::trial::{EMPTY, plain};
use crate::units::{Bytes, Nanos};
use crate::wire::script::{CpuFrequency, Step, Waiting};

pub struct WaitCase {
    pub clock: CpuFrequency,
    pub size: Bytes,
    pub gap: Duration,
    pub waiting: Waiting,
    pub rtt_us: Samples,
    pub cost: Cost,
}

impl WaitCase {
    pub fn trial(&self, span: Duration) -> Trial {
        // Enough requests between two barriers that those cost little.
        let count = (2 * LONGEST_GAP.as_micros() / self.gap.as_micros()).clamp(5, 20) as u32;
        let ask = vec![
            Step::Sleep(self.gap),
            Step::Start,
            Step::Send(plain(RECEIVER), self.size),
            Step::Receive(plain(RECEIVER), EMPTY),
            Step::Mark(0),
        ];
        let answer = vec![
            Step::Receive(plain(0), self.size),
            Step::Send(plain(0), EMPTY),
        ];
        let round = |steps| vec![Step::Repeat(count, steps), Step::Barrier];
        let mut trial = Trial::new(span, [(0, round(ask)), (RECEIVER, round(answer))]);
        let receiver = trial.parts.entry(RECEIVER);
        receiver.and_modify(|program| program.waiting = self.waiting);
        trial
    }

    /// The receiver's cost per second.
    pub fn draw(&self, basis: CostBasis) -> &Samples {
        match basis {
            CostBasis::Energy => &self.cost.watts,
            CostBasis::Cpu => &self.cost.cores,
        }
    }

    pub fn is_precise(&self) -> bool {
        self.rtt_us.is_precise() && self.draw(self.cost.basis()).is_precise()
    }

    pub fn mode(&self) -> &'static str {
        match self.waiting {
            Waiting::Spin => "spin",
            Waiting::Block => "block",
        }
    }

    pub fn frequency(&self) -> &'static str {
        match self.clock {
            CpuFrequency::Normal => "normal",
            CpuFrequency::Low => "low",
        }
    }

    pub fn cells(&self) -> Vec<String> {
        vec![
            self.frequency().to_owned(),
            binary_size(self.size),
            Nanos::from(self.gap).to_string(),
            self.mode().to_owned(),
            Unit::Micros.cell(&self.rtt_us),
            Unit::Number.cell(&self.cost.cpu_seconds_per_gb),
            Unit::Number.cell(&self.cost.watts),
        ]
    }

    pub fn to_json(&self) -> JsonObject {
        (self.cost.to_json())
            .with("mode", self.mode())
            .with("frequency", self.frequency())
            .with("size_bytes", self.size)
            .with("gap_us", self.gap.as_micros())
            .figure("rtt_us", &self.rtt_us)
            .figure("watts", &self.cost.watts)
    }
}
