//! The priority study: whether the network honours a TOS mark, and what a job gains from it.

mod load_sweep;
mod queueing;

use itertools::Itertools;

use self::load_sweep::{LoadSweep, MarkVerdict};
use super::conclusion::{Advice, Conclusion, Unit};
use super::job::{EmulatedJob, Flow, StepTimes, stragglers};
use super::stats::{Difference, Samples};
use super::time_budget::Passes;
use super::{Abort, Study, Testbed, Trial};
use crate::text::listed;
use crate::units::Share;

const KEY_STAGE: &str = "the job with and without its key messages marked";
/// The key messages are the fewest that this share of the barriers waited for.
const COVERAGE: Share = Share(0.9);

pub struct PriorityStudy {
    job: EmulatedJob,
    tos: u8,
    load_sweep: LoadSweep,
    keys: Vec<Flow>,
    unmarked: StepTimes,
    marked: StepTimes,
    speedups: Samples,
}

impl PriorityStudy {
    pub fn new(job: EmulatedJob, tos: u8) -> Self {
        Self {
            job,
            tos,
            load_sweep: LoadSweep::new(tos),
            keys: Vec::new(),
            unmarked: StepTimes::default(),
            marked: StepTimes::default(),
            speedups: Samples::default(),
        }
    }

    fn advice(&self) -> Option<Advice> {
        let mark = format!("TOS {:#04x}", self.tos);
        let (verdict, evidence) = self.load_sweep.verdict()?;
        let gain = self.unmarked.ratio(&self.marked, &self.speedups);
        let gain = gain.map(|speedup| self.speedups.against_one(speedup.value));
        Some(match (verdict, gain) {
            (MarkVerdict::Honoured, _) if !evidence.is_measurable() => {
                Advice::no_difference(evidence, "latency", "marked and unmarked probes")
            }
            _ if !evidence.is_measurable() => {
                Advice::no_difference(evidence, "latency", "an idle and a saturated path")
            }
            (MarkVerdict::NoQueue, _) => Advice::no_action(
                "No queue built up at full load, so a mark has nothing to overtake.".to_owned(),
            ),
            (MarkVerdict::Ignored, _) => Advice::action(format!(
                "Configure priority queueing, or try another --tos: this path ignores {mark}."
            )),
            (MarkVerdict::Honoured, Some(Difference::Higher(by))) => Advice::action(format!(
                "Mark the key messages: this path honours {mark}, and the job runs {by} faster under load."
            )),
            (MarkVerdict::Honoured, Some(Difference::Lower(by))) => Advice::no_action(format!(
                "This path honours {mark}, but the job runs {by} slower with its key messages marked."
            )),
            (MarkVerdict::Honoured, Some(noise)) => {
                let mut advice =
                    Advice::no_difference(noise, "step time", "a marked and an unmarked job");
                advice
                    .text
                    .insert_str(0, &format!("This path honours {mark}. "));
                advice
            }
            (MarkVerdict::Honoured, None) => {
                Advice::no_action(format!("This path honours {mark}."))
            }
        })
    }
}

impl Study for PriorityStudy {
    async fn measure(&mut self, testbed: &mut impl Testbed) -> Result<(), Abort> {
        self.load_sweep.measure(testbed, 0.55).await?;

        let mut passes = Passes::begin(testbed, KEY_STAGE, 1.0);
        // A pass is two trials, and the four before the first pass count as about one more.
        self.job.fit_to_time_left(testbed, 3);
        warm_up(testbed, self.job.loaded()).await?;
        // Chosen in a separate trial, or selection bias would count as a gain.
        let mut trace = StepTimes::default();
        trace.add(&self.job, &testbed.run(&self.job.loaded()).await?);
        self.keys = key_messages(&stragglers(&[&trace]), self.job.flows.len());
        for tos in [0, self.tos] {
            warm_up(testbed, self.job.marked(&self.keys, tos)).await?;
        }
        while passes.another(testbed, self.speedups.is_precise()) {
            // The control has the same connections with TOS 0, since a dedicated connection helps too.
            let reports = testbed.run(&self.job.marked(&self.keys, 0)).await?;
            let unmarked = self.unmarked.add(&self.job, &reports);
            let reports = testbed.run(&self.job.marked(&self.keys, self.tos)).await?;
            let marked = self.marked.add(&self.job, &reports);
            self.speedups.push(
                unmarked
                    .zip(marked)
                    .map(|(unmarked, marked)| unmarked / marked),
            );
        }
        Ok(())
    }

    fn conclude(&self, hosts: &[String]) -> Conclusion {
        let mut conclusion = Conclusion::default();
        let speedup = self.unmarked.ratio(&self.marked, &self.speedups);
        let key = |flow: &Flow| serde_json::json!({"from": hosts[flow.from], "to": hosts[flow.to]});
        conclusion.fields = (self.load_sweep.to_json())
            .with("tos", self.tos)
            .with("key_messages", self.keys.iter().map(key).collect_vec())
            .figure("unmarked_step_us", self.unmarked.median_us())
            .figure("marked_step_us", self.marked.median_us())
            .figure("key_message_speedup", speedup);

        self.load_sweep.conclude(hosts, &mut conclusion);
        let keys = format!("{} of {} messages", self.keys.len(), self.job.flows.len());
        let runs = [
            ("nothing".to_owned(), &self.unmarked, None),
            (keys, &self.marked, speedup),
        ];
        let measured = runs.into_iter().filter(|(_, steps, _)| steps.count() > 0);
        let rows = measured.map(|(name, steps, speedup)| {
            vec![
                name,
                Unit::Micros.cell(steps.median_us()),
                Unit::Number.cell(speedup),
            ]
        });
        let title = format!("Step time under load of a job with {}", self.job);
        conclusion.table(title, &["marked", "p50", "speedup"], rows);
        if !self.keys.is_empty() {
            let keys = listed(self.keys.iter().map(|flow| flow.label(hosts)));
            conclusion.notes.push(format!(
                "Key messages, which most steps waited for: {keys}."
            ));
        }
        conclusion.advice.extend(self.advice());
        conclusion.missing_unless(speedup.is_some(), KEY_STAGE);
        conclusion
    }
}

/// Opens a trial's connections on the quiet network. TCP sends in smaller pieces on one that has
/// never seen a short round trip, and so gets far less of a full queue.
async fn warm_up(testbed: &mut impl Testbed, mut trial: Trial) -> Result<(), Abort> {
    trial.background.clear();
    testbed.run(&trial).await.map(drop)
}

/// Never over half of all messages: where all go first, none does.
fn key_messages(stragglers: &[(Flow, Share)], messages: usize) -> Vec<Flow> {
    let mut covered = Share(0.0);
    let needed = stragglers.iter().take_while_inclusive(|(_, share)| {
        covered += *share;
        covered < COVERAGE
    });
    needed.take(messages / 2).map(|(flow, _)| *flow).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::StudyKind;
    use crate::study::simulated::{Qdisc, SimTestbed, assert_near};

    fn study(qdisc: Qdisc) -> (serde_json::Value, Conclusion) {
        let mut testbed = SimTestbed::at_mbps(&[200; 4]);
        testbed.send_ns_per_byte[2] *= 5.0;
        testbed.qdisc = qdisc;
        testbed.study(StudyKind::Priority)
    }

    #[test]
    fn a_priority_queue_is_honoured_and_speeds_the_job_up() {
        let (found, conclusion) = study(Qdisc::Priority);
        assert_eq!(found["verdict"], "honoured");
        assert_eq!(found["key_messages"][0]["from"], "n3");
        assert!(found["key_message_speedup"].as_f64().unwrap() > 1.2);
        assert!(
            conclusion.advice[0]
                .text
                .starts_with("Mark the key messages")
        );
    }

    #[test]
    fn a_plain_queue_ignores_the_mark() {
        let (found, _) = study(Qdisc::Fifo);
        assert_eq!(found["verdict"], "ignored");
        assert_near(&found["key_message_speedup"], 1.0, 0.01);
    }

    #[test]
    fn a_fair_queue_speeds_up_both_probes_and_is_not_taken_for_priority() {
        assert_eq!(study(Qdisc::Fair).0["verdict"], "no_queue");
    }

    #[test]
    fn key_messages_cover_most_barriers_and_stay_a_minority() {
        let ranked = |shares: &[f64]| {
            let flow = |(from, share): (usize, &f64)| (Flow { from, to: 9 }, Share(*share));
            shares.iter().enumerate().map(flow).collect_vec()
        };
        assert_eq!(key_messages(&ranked(&[0.7, 0.25, 0.05]), 12).len(), 2);
        assert_eq!(key_messages(&ranked(&[0.25; 4]), 4).len(), 2);
    }
}
