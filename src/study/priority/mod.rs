//! Would a job gain if its key messages went first?

mod ladder;
mod theory;

use itertools::Itertools;

use self::ladder::{Ladder, Verdict};
use super::conclusion::{Conclusion, Unit};
use super::job::{Edge, Job, Steps, stragglers};
use super::passes::Passes;
use super::stats::{Difference, Samples};
use super::{Bench, Halt, Study, Trial};
use crate::units::Share;

const KEY_STAGE: &str = "the job with and without its key messages marked";
/// The key messages are the fewest that this share of the barriers waited for.
const COVERAGE: Share = Share(0.9);

pub struct Priority {
    job: Job,
    tos: u8,
    ladder: Ladder,
    keys: Vec<Edge>,
    unmarked: Steps,
    marked: Steps,
    speedups: Samples,
}

impl Priority {
    pub fn new(job: Job, tos: u8) -> Self {
        Self {
            job,
            tos,
            ladder: Ladder::new(tos),
            keys: Vec::new(),
            unmarked: Steps::default(),
            marked: Steps::default(),
            speedups: Samples::default(),
        }
    }

    fn advice(&self) -> Option<String> {
        let mark = format!("TOS {:#04x}", self.tos);
        let medians = self.marked.median_us().zip(self.unmarked.median_us());
        let gain = medians
            .map(|(marked, unmarked)| self.speedups.against_one(unmarked.value / marked.value));
        Some(match (self.ladder.verdict()?, gain) {
            (Verdict::NoQueue, _) => {
                "No queue built up even at full load, so there is nothing for a mark to pass."
                    .into()
            }
            (Verdict::Ignored, _) => format!(
                "Marking gains nothing yet: this path ignores {mark}. Try another --tos, or set up its queues."
            ),
            (Verdict::Honoured, Some(Difference::Higher(by))) => format!(
                "Mark the key messages: this path honours {mark}, and the loaded job runs {by} faster."
            ),
            (Verdict::Honoured, Some(Difference::Lower(_) | Difference::Negligible)) => format!(
                "This path honours {mark}, but marking only the key messages doesn't speed this job up."
            ),
            (Verdict::Honoured, Some(Difference::Undecided) | None) => format!(
                "This path honours {mark}. What a job gains from that takes more repeats to tell."
            ),
        })
    }
}

impl Study for Priority {
    async fn measure(&mut self, bench: &mut impl Bench) -> Result<(), Halt> {
        self.ladder.measure(bench, 0.55).await?;

        let mut passes = Passes::begin(bench, KEY_STAGE, 1.0);
        warm_up(bench, self.job.loaded()).await?;
        // A run of their own, or the luck that chose them would count as a gain.
        let mut trace = Steps::default();
        trace.add(&self.job, &bench.run(&self.job.loaded()).await?);
        self.keys = key_messages(&stragglers(&[&trace]), self.job.edges.len());
        for tos in [0, self.tos] {
            warm_up(bench, self.job.marked(&self.keys, tos)).await?;
        }
        while passes.another(bench, self.speedups.is_precise()) {
            // The same connections with an empty mark, since a connection of one's own helps too.
            let reports = bench.run(&self.job.marked(&self.keys, 0)).await?;
            let unmarked = self.unmarked.add(&self.job, &reports);
            let reports = bench.run(&self.job.marked(&self.keys, self.tos)).await?;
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
        let key = |edge: &Edge| serde_json::json!({"from": hosts[edge.from], "to": hosts[edge.to]});
        conclusion.fields = (self.ladder.record())
            .with("tos", self.tos)
            .with("key_messages", self.keys.iter().map(key).collect_vec())
            .figure("unmarked_step_us", self.unmarked.median_us())
            .figure("marked_step_us", self.marked.median_us())
            .figure("key_message_speedup", speedup);

        self.ladder.conclude(hosts, &mut conclusion);
        let keys = format!("{} of {} messages", self.keys.len(), self.job.edges.len());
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
        let title = format!("Loaded steps of {}", self.job);
        conclusion.table(title, &["marked", "p50", "speedup"], rows);
        if !self.keys.is_empty() {
            let keys = self.keys.iter().take(8).map(|edge| edge.label(hosts));
            let keys = keys
                .chain((self.keys.len() > 8).then(|| "more".to_owned()))
                .join(", ");
            conclusion.notes.push(format!("The key messages: {keys}."));
        }
        conclusion.advice.extend(self.advice());
        conclusion.miss_unless(speedup.is_some(), KEY_STAGE);
        conclusion
    }
}

/// Opens a trial's connections on the quiet network. TCP sends in smaller pieces on one that has
/// never seen a short round trip, and so gets far less of a full queue.
async fn warm_up(bench: &mut impl Bench, mut trial: Trial) -> Result<(), Halt> {
    trial.background.clear();
    bench.run(&trial).await.map(drop)
}

/// Never over half of all messages: where all go first, none does.
fn key_messages(stragglers: &[(Edge, Share)], messages: usize) -> Vec<Edge> {
    let mut covered = Share(0.0);
    let needed = stragglers.iter().take_while_inclusive(|(_, share)| {
        covered += *share;
        covered < COVERAGE
    });
    needed.take(messages / 2).map(|(edge, _)| *edge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::Name;
    use crate::study::fake::{Fake, Queue, assert_near};

    fn study(queue: Queue) -> (serde_json::Value, Conclusion) {
        let mut bench = Fake::at_mbps(&[200; 4]);
        bench.send_ns_per_byte[2] *= 5.0;
        bench.queue = queue;
        bench.study(Name::Priority)
    }

    #[test]
    fn a_priority_queue_is_honoured_and_speeds_the_job_up() {
        let (found, conclusion) = study(Queue::Priority);
        assert_eq!(found["verdict"], "honoured");
        assert_eq!(found["key_messages"][0]["from"], "n3");
        assert!(found["key_message_speedup"].as_f64().unwrap() > 1.2);
        assert!(conclusion.advice[0].starts_with("Mark the key messages"));
    }

    #[test]
    fn a_plain_queue_ignores_the_mark() {
        let (found, _) = study(Queue::Fifo);
        assert_eq!(found["verdict"], "ignored");
        assert_near(&found["key_message_speedup"], 1.0, 0.01);
    }

    #[test]
    fn a_fair_queue_speeds_up_both_probes_and_is_not_taken_for_priority() {
        assert_eq!(study(Queue::Fair).0["verdict"], "no_queue");
    }

    #[test]
    fn key_messages_cover_most_barriers_and_stay_a_minority() {
        let ranked = |shares: &[f64]| {
            let edge = |(from, share): (usize, &f64)| (Edge { from, to: 9 }, Share(*share));
            shares.iter().enumerate().map(edge).collect_vec()
        };
        assert_eq!(key_messages(&ranked(&[0.7, 0.25, 0.05]), 12).len(), 2);
        assert_eq!(key_messages(&ranked(&[0.25; 4]), 4).len(), 2);
    }
}
