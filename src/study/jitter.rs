//! What does network variability cost a parallel job?

use itertools::Itertools;

use super::conclusion::{Conclusion, JsonObject, Unit};
use super::job::{EmulatedJob, Flow, StepTimes, stragglers};
use super::passes::Passes;
use super::stats::{Difference, Samples};
use super::{Abort, Study, Testbed};
use crate::units::Share;
use crate::wire::script::Rank;

const STRAGGLERS_SHOWN: usize = 6;

pub struct JitterStudy {
    job: EmulatedJob,
    quiet: StepTimes,
    loaded: StepTimes,
    slowdowns: Samples,
}

impl JitterStudy {
    pub fn new(job: EmulatedJob) -> Self {
        Self {
            job,
            quiet: StepTimes::default(),
            loaded: StepTimes::default(),
            slowdowns: Samples::default(),
        }
    }

    fn conditions(&self) -> [(&'static str, &StepTimes); 2] {
        [("quiet", &self.quiet), ("loaded", &self.loaded)]
    }

    fn load_advice(&self) -> Option<String> {
        let (quiet, loaded) = (self.quiet.median_us()?, self.loaded.median_us()?);
        let slowdown = loaded.value / quiet.value;
        Some(match self.slowdowns.against_one(slowdown) {
            Difference::Higher(_) => format!(
                "Keep bulk traffic off this job's links: beside it a step takes {slowdown:.2} times as long."
            ),
            Difference::Lower(_) | Difference::Negligible => {
                "No slowdown shows when other traffic shares this job's links.".to_owned()
            }
            Difference::Undecided => format!(
                "A loaded step took {slowdown:.2} times a quiet one, but it takes more repeats to confirm that."
            ),
        })
    }
}

impl Study for JitterStudy {
    async fn measure(&mut self, testbed: &mut impl Testbed) -> Result<(), Abort> {
        let mut passes = Passes::begin(testbed, "the job, quiet and loaded in turn", 1.0);
        while passes.another(testbed, self.slowdowns.is_precise()) {
            let reports = testbed.run(&self.job.quiet()).await?;
            let quiet = self.quiet.add(&self.job, &reports);
            let reports = testbed.run(&self.job.loaded()).await?;
            let loaded = self.loaded.add(&self.job, &reports);
            self.slowdowns
                .push(loaded.zip(quiet).map(|(loaded, quiet)| loaded / quiet));
        }
        Ok(())
    }

    fn conclude(&self, hosts: &[String]) -> Conclusion {
        let mut conclusion = Conclusion::default();
        let slowdown = self.loaded.ratio(&self.quiet, &self.slowdowns);
        let stragglers = stragglers(&[&self.quiet, &self.loaded]);
        let spread = |steps: &StepTimes| {
            JsonObject::default()
                .figure("p50", steps.median_us())
                .with("p99", steps.quantile_us(0.99))
                .with("steps", steps.count())
        };
        let straggler = |(flow, share): &(Flow, Share)| {
            JsonObject::default()
                .with("from", &hosts[flow.from])
                .with("to", &hosts[flow.to])
                .with("share", share)
                .with("quiet_share", self.quiet.share(*flow))
                .with("loaded_share", self.loaded.share(*flow))
        };
        conclusion.fields = JsonObject::default()
            .with("quiet_step_us", spread(&self.quiet))
            .with("loaded_step_us", spread(&self.loaded))
            .figure("slowdown", slowdown)
            .with("stragglers", stragglers.iter().map(straggler).collect_vec());

        let row = |((name, steps), slowdown): ((&str, &StepTimes), _)| {
            vec![
                name.to_owned(),
                steps.count().to_string(),
                Unit::Micros.cell(steps.median_us()),
                Unit::Micros.cell(steps.quantile_us(0.99)),
                Unit::Number.cell(slowdown),
            ]
        };
        let rows = self.conditions().into_iter().zip([None, slowdown]).map(row);
        let headings = ["network", "steps", "p50", "p99", "slowdown"];
        conclusion.table(format!("Steps of {}", self.job), &headings, rows);
        let percentiles = self
            .conditions()
            .into_iter()
            .cartesian_product([10, 50, 90, 99]);
        let bars = percentiles.map(|((name, steps), percent)| {
            (
                format!("{name} p{percent}"),
                steps.quantile_us(f64::from(percent) / 100.0),
            )
        });
        conclusion.chart("Step time", Unit::Micros, bars);
        let worst = stragglers.iter().take(STRAGGLERS_SHOWN);
        let bars = worst.map(|(flow, share)| (flow.label(hosts), Some(share.0)));
        conclusion.chart("Barriers that waited for each transfer", Unit::Share, bars);

        conclusion
            .advice
            .extend(straggler_advice(&stragglers, hosts));
        conclusion.advice.extend(self.load_advice());
        for (name, steps) in self.conditions() {
            conclusion.missing_unless(steps.count() > 0, format!("the job on a {name} network"));
        }
        conclusion
    }
}

fn straggler_advice(stragglers: &[(Flow, Share)], hosts: &[String]) -> Option<String> {
    let worst = |end: fn(&Flow) -> Rank, verb| {
        let share = |host| {
            let own = stragglers.iter().filter(|(flow, _)| end(flow) == host);
            (host, own.map(|(_, share)| *share).sum::<Share>(), verb)
        };
        (0..hosts.len())
            .map(share)
            .max_by(|a, b| a.1.0.total_cmp(&b.1.0))
    };
    stragglers.first()?;
    let sender = worst(|flow| flow.from, "sends")?;
    let receiver = worst(|flow| flow.to, "receives")?;
    let (host, share, verb) = if receiver.1 > sender.1 {
        receiver
    } else {
        sender
    };
    // Someone is always last, so it takes well over an even share to stand out.
    let stands_out = share.0 >= (3.0 / hosts.len() as f64).clamp(0.25, 0.9);
    Some(if stands_out {
        let host = &hosts[host];
        format!("Look at {host} first: {share} of the barriers waited for what it {verb}.")
    } else {
        "No one host holds the job up.".to_owned()
    })
}

#[cfg(test)]
mod tests {
    use crate::study::simulated::{SimTestbed, assert_near};
    use crate::study::{Abort, StudyKind};

    #[test]
    fn a_slow_sender_is_the_first_straggler_and_load_is_a_slowdown() {
        let mut testbed = SimTestbed::at_mbps(&[200; 6]);
        testbed.send_ns_per_byte[3] *= 5.0;
        let (found, conclusion) = testbed.study(StudyKind::Jitter);
        assert_eq!(found["stragglers"][0]["from"], "n4");
        assert_near(&found["slowdown"], 2.0, 0.03);
        assert!(conclusion.advice[0].starts_with("Look at n4 first: 100%"));
        assert!(conclusion.advice[1].starts_with("Keep bulk traffic off"));
    }

    #[test]
    fn an_even_spread_blames_nobody() {
        let hosts = ["a", "b", "c", "d"].map(String::from);
        let flow = |from| super::Flow {
            from,
            to: (from + 1) % 4,
        };
        let even = [0, 1, 2, 3].map(|from| (flow(from), crate::units::Share(0.25)));
        let advice = super::straggler_advice(&even, &hosts).unwrap();
        assert_eq!(advice, "No one host holds the job up.");
    }

    #[test]
    fn a_host_lost_under_load_leaves_the_quiet_figures() {
        let mut testbed = SimTestbed::at_mbps(&[200; 3]);
        testbed.abort = Some((1, Abort::Failed("n2 was lost".to_owned())));
        let (found, conclusion) = testbed.study(StudyKind::Jitter);
        assert!(found["quiet_step_us"]["p50"].is_number());
        assert!(found["slowdown"].is_null());
        assert_eq!(conclusion.missing, ["the job on a loaded network"]);
    }
}
