//! The wait study: busy polling against blocking, at the normal and the lowest CPU frequency.

mod break_even;
mod case;

use std::time::Duration;

use itertools::{Itertools, iproduct};

use self::break_even::BreakEven;
use self::case::WaitCase;
use super::conclusion::{Advice, Conclusion, JsonObject, Unit, binary_size};
use super::cost::{Cost, CostBasis};
use super::meter::EnergyMeter;
use super::stats::{Difference, Samples};
use super::time_budget::Passes;
use super::{Abort, Study, Testbed};
use crate::units::{Bytes, Nanos, median};
use crate::wire::script::{CpuFrequency, Rank, Waiting};

const SIZES: [Bytes; 2] = [Bytes(64), Bytes(64 << 10)];
const GAPS: [Duration; 3] = [
    Duration::from_micros(100),
    Duration::from_millis(1),
    LONGEST_GAP,
];
const LONGEST_GAP: Duration = Duration::from_millis(10);
/// Only its way of waiting changes, so only its cost is counted.
const RECEIVER: Rank = 1;

pub struct WaitStudy {
    cases: Vec<WaitCase>,
    sensor_note: Option<String>,
    /// Why the clock could not be lowered.
    no_low_clock: Option<String>,
}

impl WaitStudy {
    pub fn new(dvfs: bool) -> Self {
        let clocks = [CpuFrequency::Normal]
            .into_iter()
            .chain(dvfs.then_some(CpuFrequency::Low));
        let case = |(clock, size, gap, waiting)| WaitCase {
            clock,
            size,
            gap,
            waiting,
            rtt_us: Samples::default(),
            cost: Cost::default(),
        };
        let all = iproduct!(clocks, SIZES, GAPS, [Waiting::Spin, Waiting::Block]);
        Self {
            cases: all.map(case).collect(),
            sensor_note: None,
            no_low_clock: None,
        }
    }

    async fn pass(
        &mut self,
        testbed: &mut impl Testbed,
        meter: &EnergyMeter,
        clock: CpuFrequency,
    ) -> Result<(), Abort> {
        let wanted = |case: &&mut WaitCase| case.clock == clock && !case.is_precise();
        for case in self.cases.iter_mut().filter(wanted) {
            let trial = case.trial(meter.window);
            let reports = case
                .cost
                .measure(testbed, meter, &trial, &[RECEIVER])
                .await?;
            case.rtt_us.push(median(reports.times(0, 0)));
        }
        Ok(())
    }

    async fn low_pass(
        &mut self,
        testbed: &mut impl Testbed,
        meter: &EnergyMeter,
    ) -> Result<(), Abort> {
        // Idle power moves with the clock, so it is read afresh after each change.
        match testbed.set_clock(CpuFrequency::Low).await? {
            Ok(()) => {
                meter.settle(testbed).await?;
                self.pass(testbed, meter, CpuFrequency::Low).await?;
            }
            Err(reason) => {
                self.no_low_clock = Some(reason);
                self.cases
                    .retain(|case| case.clock == CpuFrequency::Normal || case.cost.is_measured());
            }
        }
        let restored = testbed.set_clock(CpuFrequency::Normal).await?;
        restored.map_err(|reason| Abort::Failed(format!("{reason}; run `fabtop clean`")))?;
        meter.settle(testbed).await
    }

    fn measured(&self) -> impl Iterator<Item = &WaitCase> {
        self.cases.iter().filter(|case| case.cost.is_measured())
    }

    /// Small messages far apart: the receiver sleeps deepest, and does nothing but wait.
    fn waiting(&self, clock: CpuFrequency, waiting: Waiting) -> Option<&WaitCase> {
        let key = (clock, waiting, SIZES[0], LONGEST_GAP);
        self.measured()
            .find(|case| (case.clock, case.waiting, case.size, case.gap) == key)
    }

    fn break_even(&self) -> Option<BreakEven> {
        let spin = self.waiting(CpuFrequency::Normal, Waiting::Spin)?;
        let block = self.waiting(CpuFrequency::Normal, Waiting::Block)?;
        BreakEven::new(spin, block)
    }

    fn frequency_advice(&self) -> Option<Advice> {
        let low = self.waiting(CpuFrequency::Low, Waiting::Spin)?;
        let normal = self.waiting(CpuFrequency::Normal, Waiting::Spin)?;
        let rtt = low.rtt_us.against(&normal.rtt_us)?;
        let latency = match rtt {
            Difference::Higher(by) => format!("a round trip takes {by} longer"),
            Difference::Lower(by) => format!("a round trip is {by} shorter"),
            _ => "no difference in latency was measurable".to_owned(),
        };
        let between = "the normal and the lowest CPU frequency";
        Some(match low.cost.watts.against(&normal.cost.watts) {
            Some(Difference::Lower(by)) => Advice::action(format!(
                "Spin at the lowest CPU frequency to save {by} of the power; {latency}."
            )),
            Some(Difference::Higher(by)) => Advice::no_action(format!(
                "Spinning at the lowest CPU frequency draws {by} more power; {latency}."
            )),
            Some(noise) => Advice::no_difference(noise, "power", between),
            None if rtt.is_measurable() => Advice::no_action(format!(
                "At the lowest CPU frequency {latency}; power was not measured."
            )),
            None => Advice::no_difference(rtt, "latency", between),
        })
    }
}

impl Study for WaitStudy {
    async fn measure(&mut self, testbed: &mut impl Testbed) -> Result<(), Abort> {
        let mut passes = Passes::begin(testbed, "spinning and blocking", 1.0);
        let meter = EnergyMeter::calibrate(testbed, &[RECEIVER], self.cases.len()).await?;
        self.sensor_note = Some(meter.note.clone());
        while passes.another(testbed, self.cases.iter().all(WaitCase::is_precise)) {
            self.pass(testbed, &meter, CpuFrequency::Normal).await?;
            if self.no_low_clock.is_none()
                && self
                    .cases
                    .iter()
                    .any(|case| case.clock == CpuFrequency::Low)
            {
                self.low_pass(testbed, &meter).await?;
            }
        }
        Ok(())
    }

    fn conclude(&self, hosts: &[String]) -> Conclusion {
        let mut conclusion = Conclusion::default();
        let break_even = self.break_even();
        conclusion.fields = JsonObject::default()
            .with("rows", self.measured().map(WaitCase::to_json).collect_vec())
            .with("blocking_delay_us", break_even.map(BreakEven::delay_us))
            .with("break_even_gap_us", break_even.and_then(BreakEven::gap_us));

        let title = format!(
            "Requests from {} to {}: cost of the receiver",
            hosts[0], hosts[1]
        );
        let headings = [
            "CPU frequency",
            "size",
            "gap",
            "mode",
            "round trip",
            "CPU s/GB",
            "watts",
        ];
        conclusion.table(title, &headings, self.measured().map(WaitCase::cells));
        let basis = self.cases[0].cost.basis();
        let (title, unit) = match basis {
            CostBasis::Energy => ("Receiver's power in watts", Unit::Number),
            CostBasis::Cpu => ("Receiver's use of one core", Unit::Share),
        };
        let smallest = self.measured().filter(|case| case.size == SIZES[0]);
        let bars = smallest.map(|case| {
            let mut label = format!("{} {}", Nanos::from(case.gap), case.mode());
            if case.clock == CpuFrequency::Low {
                label += ", low frequency";
            }
            (label, case.draw(basis).mean())
        });
        conclusion.chart(
            format!("{title}, by gap between {} messages", binary_size(SIZES[0])),
            unit,
            bars,
        );

        conclusion.advice.extend(break_even.map(BreakEven::advice));
        conclusion.advice.extend(self.frequency_advice());
        conclusion.notes.extend(self.sensor_note.clone());
        let left = self.cases.len() - self.measured().count();
        conclusion.missing_unless(
            left == 0,
            format!(
                "{left} of {} combinations of size, gap and mode",
                self.cases.len()
            ),
        );
        let no_low_clock = self.no_low_clock.iter();
        let reasons = no_low_clock.map(|reason| format!("the lowest CPU frequency: {reason}"));
        conclusion.missing.extend(reasons);
        conclusion
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::simulated::{SimTestbed, WAKE_UP_US, assert_near};
    use crate::study::{StudyKind, StudyOptions};

    fn with_dvfs(testbed: &mut SimTestbed) -> (serde_json::Value, Conclusion) {
        testbed.options = StudyOptions {
            dvfs: true,
            ..StudyOptions::default()
        };
        testbed.study(StudyKind::Wait)
    }

    #[test]
    fn both_clocks_are_measured_and_the_normal_one_is_left() {
        let mut testbed = SimTestbed::at_mbps(&[1000; 2]);
        let (found, conclusion) = with_dvfs(&mut testbed);
        assert_eq!(found["rows"][23]["frequency"], "low");
        assert_near(&found["blocking_delay_us"], WAKE_UP_US, 0.01);
        assert!(
            conclusion.advice[0]
                .text
                .starts_with("Block when messages are over")
        );
        assert_eq!(testbed.clock, Ok(CpuFrequency::Normal));
    }

    #[test]
    fn a_clock_that_is_not_writable_leaves_the_rest_of_the_study() {
        let mut testbed = SimTestbed::at_mbps(&[1000; 2]);
        testbed.clock = Err("n1: no cpufreq".to_owned());
        let (found, conclusion) = with_dvfs(&mut testbed);
        assert_eq!(found["rows"].as_array().unwrap().len(), 12);
        assert_eq!(
            conclusion.missing,
            ["the lowest CPU frequency: n1: no cpufreq"]
        );
    }
}
