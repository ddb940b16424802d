//! Whether the network honours a mark: marked and unmarked probes under a rising load.

use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;

use super::queueing::{MeanWaits, QueueModel};
use crate::study::conclusion::{Conclusion, JsonObject, Unit};
use crate::study::stats::{Difference, Samples, mean};
use crate::study::time_budget::{Passes, trial_span};
use crate::study::{Abort, Testbed, Trial};
use crate::units::{BitsPerSec, Bytes, Share, median};
use crate::wire::script::{LinkClass, PeerLink, Series, Step};

const LOADS: [f64; 5] = [0.0, 0.3, 0.6, 0.9, 1.0];
/// Of one trial, unless time is short.
const SPAN: Duration = Duration::from_millis(800);
/// One stream could keep only a little in its host's queue.
const STREAMS: u32 = 4;
const PROBE: Bytes = Bytes(64);
const PROBE_GAP: Duration = Duration::from_millis(2);
const PACKET: Bytes = Bytes(1500);
/// A shorter wait is as likely to come from a busy host as from a queue.
const MIN_QUEUE_DELAY_US: f64 = 100.0;
/// Places in [`LoadLevel::probes`], and the series that they are timed in.
const MARKED: usize = 0;
const UNMARKED: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkVerdict {
    Honoured,
    Ignored,
    NoQueue,
}

pub struct LoadSweep {
    tos: u8,
    rate: Option<BitsPerSec>,
    levels: [LoadLevel; LOADS.len()],
}

struct LoadLevel {
    load: f64,
    probes: [LoadedRoundTrips; 2],
}

/// In microseconds, one of each from every trial.
#[derive(Default)]
struct LoadedRoundTrips {
    median: Samples,
    mean: Samples,
}

impl LoadSweep {
    pub fn new(tos: u8) -> Self {
        let level = |load| LoadLevel {
            load,
            probes: Default::default(),
        };
        Self {
            tos,
            rate: None,
            levels: LOADS.map(level),
        }
    }

    pub async fn measure(&mut self, testbed: &mut impl Testbed, share: f64) -> Result<(), Abort> {
        let mut passes = Passes::begin(testbed, "marked and unmarked probes under load", share);
        let span = trial_span(testbed, SPAN, (LOADS.len() as f64 / share) as usize);
        let stream = Trial::stream(Bytes(4 << 20), span / 2);
        // The first run holds TCP's ramp-up.
        testbed.run(&stream).await?;
        let transferred = testbed.run(&stream).await?.transferred();
        let rate = *self.rate.insert(transferred.bytes.per(transferred.elapsed));

        let mut random = Rng::with_seed(1);
        while passes.another(testbed, self.levels.iter().all(LoadLevel::is_precise)) {
            for level in self.levels.iter_mut().filter(|level| !level.is_precise()) {
                let reports = testbed
                    .run(&trial(self.tos, rate, level.load, span, &mut random))
                    .await?;
                for (series, probes) in (0..).zip(&mut level.probes) {
                    let times = reports.times(0, series);
                    probes.mean.push(mean(&times));
                    probes.median.push(median(times));
                }
            }
        }
        Ok(())
    }

    /// Judged at saturation, where a queue must build if one ever does. The verdict rests on the
    /// difference that comes with it: marked against unmarked probes if the mark is honoured, and
    /// otherwise the saturated against the idle path.
    pub fn verdict(&self) -> Option<(MarkVerdict, Difference)> {
        let [idle, .., full] = &self.levels;
        let [idle, full] = [idle, full].map(|level| level.probes.each_ref().map(|rtt| &rtt.median));
        let delay = |kind: usize| Some(full[kind].mean()? - idle[kind].mean()?);
        let (verdict, own, other) =
            if delay(UNMARKED)? < idle[UNMARKED].mean()?.max(MIN_QUEUE_DELAY_US) {
                (MarkVerdict::NoQueue, full[UNMARKED], idle[UNMARKED])
            } else if delay(MARKED)? < delay(UNMARKED)? / 2.0 {
                (MarkVerdict::Honoured, full[MARKED], full[UNMARKED])
            } else {
                (MarkVerdict::Ignored, full[MARKED], idle[MARKED])
            };
        Some((verdict, own.against(other)?))
    }

    fn measured(&self) -> impl Iterator<Item = &LoadLevel> {
        let measured = |level: &&LoadLevel| level.probes[UNMARKED].median.mean().is_some();
        self.levels.iter().filter(measured)
    }

    /// The mean round trip, less the idle path's median.
    fn wait_us(&self, level: &LoadLevel, kind: usize) -> Option<f64> {
        Some(level.probes[kind].mean.mean()? - self.levels[0].probes[kind].median.mean()?)
    }

    fn expected_us(&self, level: &LoadLevel) -> Option<MeanWaits> {
        let rate = self.rate?;
        let sending = |size| rate.time_for(size).as_secs_f64();
        let queue = QueueModel {
            load: level.load,
            marked_load: sending(PROBE) / (PROBE_GAP * 2).as_secs_f64(),
            burst_us: sending(burst(rate)) * 1e6,
            packet_us: sending(PACKET) * 1e6,
        };
        queue.waits()
    }

    pub fn to_json(&self) -> JsonObject {
        let row = |level: &LoadLevel| {
            JsonObject::default()
                .with("load", level.load)
                .figure("marked_rtt_us", &level.probes[MARKED].median)
                .figure("unmarked_rtt_us", &level.probes[UNMARKED].median)
                .with("marked_wait_us", self.wait_us(level, MARKED))
                .with("unmarked_wait_us", self.wait_us(level, UNMARKED))
                .with("expected_wait_us", self.expected_us(level))
        };
        JsonObject::default()
            .with("verdict", self.verdict().map(|(verdict, _)| verdict))
            .with("bits_per_second", self.rate)
            .with("rows", self.measured().map(row).collect_vec())
    }

    pub fn conclude(&self, hosts: &[String], conclusion: &mut Conclusion) {
        let rate = Unit::Rate.cell(self.rate.map(|rate| rate.0 as f64));
        let title = format!(
            "Round trips from {} to {} under load (100% is {rate})",
            hosts[0], hosts[1]
        );
        let rows = self.measured().map(|level| {
            let cells = level
                .probes
                .iter()
                .map(|probes| Unit::Micros.cell(&probes.median));
            [level.label()].into_iter().chain(cells).collect()
        });
        conclusion.table(title, &["load", "marked p50", "unmarked p50"], rows);

        let rows = self.measured().skip(1).filter_map(|level| {
            let expected = self.expected_us(level)?;
            let waits = [
                self.wait_us(level, MARKED),
                Some(expected.marked),
                self.wait_us(level, UNMARKED),
                Some(expected.unmarked),
                Some(expected.fifo),
            ];
            let cells = waits.map(|wait| Unit::Micros.cell(wait));
            Some([level.label()].into_iter().chain(cells).collect())
        });
        let headings = [
            "load",
            "marked",
            "expected",
            "unmarked",
            "expected",
            "expected with FIFO",
        ];
        conclusion.table(
            "Mean queueing delay, measured and expected from queueing theory",
            &headings,
            rows,
        );

        let kinds = [(MARKED, "marked"), (UNMARKED, "unmarked")];
        let bars = self
            .levels
            .iter()
            .cartesian_product(kinds)
            .map(|(level, (kind, name))| {
                (
                    format!("{} {name}", level.label()),
                    level.probes[kind].median.mean(),
                )
            });
        conclusion.chart("Round trip by load", Unit::Micros, bars);
        conclusion.missing_unless(self.verdict().is_some(), "the probes at full load");
    }
}

impl LoadLevel {
    fn is_precise(&self) -> bool {
        self.probes.iter().all(|probes| probes.median.is_precise())
    }

    fn label(&self) -> String {
        Share(self.load).to_string()
    }
}

/// Long enough for a sleep to space it, however fast the path.
fn burst(rate: BitsPerSec) -> Bytes {
    rate.over(Duration::from_millis(1)).max(Bytes(64 << 10))
}

/// The gaps of a Poisson process, scaled so that they give the load exactly.
fn random_gaps(count: usize, mean: Duration, random: &mut Rng) -> Vec<Duration> {
    let draws = (0..count).map(|_| -(1.0 - random.f64()).ln()).collect_vec();
    let scale = count as f64 / draws.iter().sum::<f64>();
    draws
        .iter()
        .map(|draw| mean.mul_f64(draw * scale))
        .collect()
}

fn trial(tos: u8, rate: BitsPerSec, load: f64, span: Duration, random: &mut Rng) -> Trial {
    let (mut ask, mut answer) = (Vec::new(), Vec::new());
    let kinds = [
        (MARKED, LinkClass::Marked(tos)),
        (UNMARKED, LinkClass::Plain),
    ]
    .into_iter()
    .cycle();
    for (gap, (kind, class)) in random_gaps(8, PROBE_GAP, random).into_iter().zip(kinds) {
        let (there, back) = (PeerLink { peer: 1, class }, PeerLink { peer: 0, class });
        ask.extend([
            Step::Sleep(gap),
            Step::Start,
            Step::Send(there, PROBE),
            Step::Receive(there, PROBE),
            Step::Mark(kind as Series),
        ]);
        answer.extend([Step::Receive(back, PROBE), Step::Send(back, PROBE)]);
    }
    ask.push(Step::Barrier);
    answer.push(Step::Barrier);
    let mut trial = Trial::new(span, [(0, ask), (1, answer)]);

    for _ in (0..STREAMS).filter(|_| load > 0.0) {
        let gap = rate.time_for(burst(rate)).div_f64(load) * STREAMS;
        let count = span.div_duration_f64(gap).ceil() as usize;
        let gaps = random_gaps(if load < 1.0 { count } else { 0 }, gap, random);
        trial.add_background(0, 1, burst(rate), &gaps);
    }
    trial
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_add_up_to_the_load_at_any_rate() {
        for mbps in [10, 1000, 400_000] {
            let rate = BitsPerSec::from_mbps(mbps);
            let trial = trial(0x10, rate, 0.6, SPAN, &mut Rng::with_seed(7));
            let offered = trial.background.iter().step_by(2).map(|(_, program)| {
                let gaps = program.round.iter().filter_map(|step| match step {
                    Step::Tick(gap) => Some(*gap),
                    _ => None,
                });
                let bytes: Bytes = program.transfers().iter().map(|sent| sent.size()).sum();
                bytes.per(gaps.sum()).0 as f64
            });
            assert!((offered.sum::<f64>() / rate.0 as f64 - 0.6).abs() < 0.001);
        }
    }
}
