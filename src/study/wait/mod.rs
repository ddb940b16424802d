//! Poll or sleep, and at which clock?

mod row;
mod trade;

use std::time::Duration;

use itertools::{Itertools, iproduct};

use self::row::Row;
use self::trade::Trade;
use super::conclusion::{Conclusion, Record, Unit, binary};
use super::cost::{Cost, Currency};
use super::meter::Meter;
use super::passes::Passes;
use super::stats::{Difference, Samples, median};
use super::{Bench, Halt, Study};
use crate::units::{Bytes, Nanos};
use crate::wire::script::{Clock, Rank, Waiting};

const SIZES: [Bytes; 2] = [Bytes(64), Bytes(64 << 10)];
const GAPS: [Duration; 3] = [
    Duration::from_micros(100),
    Duration::from_millis(1),
    LONGEST_GAP,
];
const LONGEST_GAP: Duration = Duration::from_millis(10);
/// Only its way of waiting changes, so only its cost is counted.
const RECEIVER: Rank = 1;

pub struct Wait {
    rows: Vec<Row>,
    sensor_note: Option<String>,
    /// Why the clock could not be lowered.
    no_low_clock: Option<String>,
}

impl Wait {
    pub fn new(dvfs: bool) -> Self {
        let clocks = [Clock::Normal]
            .into_iter()
            .chain(dvfs.then_some(Clock::Low));
        let row = |(clock, size, gap, waiting)| Row {
            clock,
            size,
            gap,
            waiting,
            rtt_us: Samples::default(),
            cost: Cost::default(),
        };
        let all = iproduct!(clocks, SIZES, GAPS, [Waiting::Spin, Waiting::Block]);
        Self {
            rows: all.map(row).collect(),
            sensor_note: None,
            no_low_clock: None,
        }
    }

    async fn pass(
        &mut self,
        bench: &mut impl Bench,
        meter: &Meter,
        clock: Clock,
    ) -> Result<(), Halt> {
        let wanted = |row: &&mut Row| row.clock == clock && !row.is_precise();
        for row in self.rows.iter_mut().filter(wanted) {
            let trial = row.trial(meter.window);
            let reports = row.cost.measure(bench, meter, &trial, &[RECEIVER]).await?;
            row.rtt_us.push(median(&reports.times(0, 0)));
        }
        Ok(())
    }

    async fn low_pass(&mut self, bench: &mut impl Bench, meter: &Meter) -> Result<(), Halt> {
        // Idle power moves with the clock, so it is read afresh after each change.
        match bench.set_clock(Clock::Low).await? {
            Ok(()) => {
                meter.settle(bench).await?;
                self.pass(bench, meter, Clock::Low).await?;
            }
            Err(reason) => {
                self.no_low_clock = Some(reason);
                self.rows
                    .retain(|row| row.clock == Clock::Normal || row.cost.is_measured());
            }
        }
        let restored = bench.set_clock(Clock::Normal).await?;
        restored.map_err(|reason| Halt::Failed(format!("{reason}; run `fabtop clean`")))?;
        meter.settle(bench).await
    }

    fn measured(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.cost.is_measured())
    }

    /// Small messages far apart: the receiver sleeps deepest, and does nothing but wait.
    fn waiting(&self, clock: Clock, waiting: Waiting) -> Option<&Row> {
        let key = (clock, waiting, SIZES[0], LONGEST_GAP);
        self.measured()
            .find(|row| (row.clock, row.waiting, row.size, row.gap) == key)
    }

    fn trade(&self) -> Option<Trade> {
        let spin = self.waiting(Clock::Normal, Waiting::Spin)?;
        let block = self.waiting(Clock::Normal, Waiting::Block)?;
        let currency = spin.cost.currency();
        let [spinning, blocking] = [spin, block].map(|row| row.draw(currency).estimate());
        Some(Trade {
            currency,
            delay_us: block.rtt_us.mean()? - spin.rtt_us.mean()?,
            spinning: spinning?.value,
            blocking: blocking?.value,
            difference: blocking?.against(spinning?),
        })
    }

    fn clock_advice(&self) -> Option<String> {
        let low = self.waiting(Clock::Low, Waiting::Spin)?;
        let normal = self.waiting(Clock::Normal, Waiting::Spin)?;
        let [slow, quick] = [low, normal].map(|row| Unit::Micros.cell(row.rtt_us.mean()));
        let power = low.cost.watts.estimate().zip(normal.cost.watts.estimate());
        let effect = match power.map(|(low, normal)| low.against(normal)) {
            Some(Difference::Lower(by)) => format!("takes {by} less power"),
            Some(Difference::Higher(_) | Difference::Negligible) => "saves no power".to_owned(),
            Some(Difference::Undecided) | None => "may or may not save power".to_owned(),
        };
        Some(format!(
            "Spinning at the lowest clock {effect}, with a round trip of {slow} against {quick}."
        ))
    }
}

impl Study for Wait {
    async fn measure(&mut self, bench: &mut impl Bench) -> Result<(), Halt> {
        let mut passes = Passes::begin(bench, "spinning and blocking in turn", 1.0);
        let meter = Meter::calibrate(bench, &[RECEIVER]).await?;
        self.sensor_note = Some(meter.note.clone());
        while passes.another(bench, self.rows.iter().all(Row::is_precise)) {
            self.pass(bench, &meter, Clock::Normal).await?;
            if self.no_low_clock.is_none() && self.rows.iter().any(|row| row.clock == Clock::Low) {
                self.low_pass(bench, &meter).await?;
            }
        }
        Ok(())
    }

    fn conclude(&self, hosts: &[String]) -> Conclusion {
        let mut conclusion = Conclusion::default();
        let trade = self.trade();
        conclusion.fields = Record::default()
            .with("rows", self.measured().map(Row::record).collect_vec())
            .with("blocking_delay_us", trade.map(|trade| trade.delay_us))
            .with("break_even_gap_us", trade.and_then(Trade::break_even_us));

        let title = format!(
            "Requests from {} to {}, whose cost is counted",
            hosts[0], hosts[1]
        );
        let headings = [
            "clock",
            "size",
            "gap",
            "mode",
            "round trip",
            "CPU s/GB",
            "watts",
        ];
        conclusion.table(title, &headings, self.measured().map(Row::cells));
        let currency = self.rows[0].cost.currency();
        let (title, unit) = match currency {
            Currency::Energy => ("Watts at the receiver", Unit::Number),
            Currency::Cpu => ("Share of a core at the receiver", Unit::Share),
        };
        let smallest = self.measured().filter(|row| row.size == SIZES[0]);
        let bars = smallest.map(|row| {
            let label = format!(
                "{} {} {}",
                row.frequency(),
                Nanos::from(row.gap),
                row.mode()
            );
            (label, row.draw(currency).mean())
        });
        conclusion.chart(
            format!("{title}, by gap, at {}", binary(SIZES[0])),
            unit,
            bars,
        );

        conclusion.advice.extend(trade.map(Trade::advice));
        conclusion.advice.extend(self.clock_advice());
        conclusion.notes.extend(self.sensor_note.clone());
        let left = self.rows.len() - self.measured().count();
        conclusion.miss_unless(left == 0, format!("{left} of {} rows", self.rows.len()));
        let no_low_clock = self.no_low_clock.iter();
        let reasons = no_low_clock.map(|reason| format!("the lowest clock: {reason}"));
        conclusion.missing.extend(reasons);
        conclusion
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::fake::{Fake, WAKE_UP_US, assert_near};
    use crate::study::{Name, Options};

    fn with_dvfs(bench: &mut Fake) -> (serde_json::Value, Conclusion) {
        bench.options = Options {
            dvfs: true,
            ..Options::default()
        };
        bench.study(Name::Wait)
    }

    #[test]
    fn both_clocks_are_measured_and_the_normal_one_is_left() {
        let mut bench = Fake::at_mbps(&[1000; 2]);
        let (found, conclusion) = with_dvfs(&mut bench);
        assert_eq!(found["rows"][23]["frequency"], "low");
        assert_near(&found["blocking_delay_us"], WAKE_UP_US, 0.01);
        assert!(conclusion.advice[0].starts_with("Block when messages are over"));
        assert_eq!(bench.clock, Ok(Clock::Normal));
    }

    #[test]
    fn a_clock_that_is_not_writable_leaves_the_rest_of_the_study() {
        let mut bench = Fake::at_mbps(&[1000; 2]);
        bench.clock = Err("n1: no cpufreq".to_owned());
        let (found, conclusion) = with_dvfs(&mut bench);
        assert_eq!(found["rows"].as_array().unwrap().len(), 12);
        assert_eq!(conclusion.missing, ["the lowest clock: n1: no cpufreq"]);
    }
}
