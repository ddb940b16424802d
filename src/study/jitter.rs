//! The jitter study: step times and stragglers of a parallel job, with and without competing traffic.

use itertools::{Itertools, iproduct};

use super::conclusion::{Advice, Conclusion, JsonObject, Unit};
use super::job::{EmulatedJob, Flow, StepTimes, stragglers};
use super::stats::{Difference, Samples};
use super::time_budget::Passes;
use super::{Abort, Study, Testbed};
use crate::units::Share;
use crate::wire::script::Rank;

const STRAGGLERS_SHOWN: usize = 6;

/// Picks a flow's sender or its receiver.
type FlowEnd = fn(&Flow) -> Rank;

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

    fn load_advice(&self) -> Option<Advice> {
        let slowdown = self.loaded.ratio(&self.quiet, &self.slowdowns)?.value;
        let effect = format!("under load, a step takes {slowdown:.2} times as long");
        Some(match self.slowdowns.against_one(slowdown) {
            Difference::Higher(_) => {
                Advice::action(format!("Keep bulk traffic off this job's links: {effect}."))
            }
            Difference::Lower(_) => {
                Advice::no_action(format!("Bulk traffic doesn't slow this job: {effect}."))
            }
            noise => Advice::no_difference(noise, "step time", "a quiet and a loaded network"),
        })
    }

    /// Names a host only if its messages are last far more often than chance, and measurably late.
    fn straggler_advice(&self, stragglers: &[(Flow, Share)], hosts: &[String]) -> Option<Advice> {
        let ends: [(FlowEnd, _); 2] = [(|flow| flow.to, "to"), (|flow| flow.from, "from")];
        let candidates = iproduct!(ends, 0..hosts.len()).map(|((end, direction), host)| {
            let own = stragglers.iter().filter(|(flow, _)| end(flow) == host);
            (
                own.map(|(_, share)| *share).sum::<Share>(),
                end,
                direction,
                host,
            )
        });
        let (share, end, direction, host) = candidates.max_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
        let lateness = |(_, steps)| StepTimes::lateness(steps, move |flow| end(flow) == host);
        let lateness: Samples = self.conditions().into_iter().flat_map(lateness).collect();
        let stands_out = share.0 >= (3.0 / hosts.len() as f64).clamp(0.25, 0.9);
        Some(match lateness.against_one(lateness.mean()?) {
            Difference::Higher(_) if stands_out => Advice::action(format!(
                "Check {}: in {share} of the steps, the last message to arrive was one {direction} that host.",
                hosts[host]
            )),
            Difference::Higher(_) | Difference::Lower(_) => {
                Advice::no_action("No single host holds up the job.".to_owned())
            }
            noise => Advice::no_difference(noise, "arrival time", "the hosts"),
        })
    }
}

impl Study for JitterStudy {
    async fn measure(&mut self, testbed: &mut impl Testbed) -> Result<(), Abort> {
        let mut passes = Passes::begin(testbed, "the job on a quiet and a loaded network", 1.0);
        self.job.fit_to_time_left(testbed, 2);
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
        conclusion.table(
            format!("Step time of a job with {}", self.job),
            &headings,
            rows,
        );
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
        conclusion.chart("Step time by percentile", Unit::Micros, bars);
        let worst = stragglers.iter().take(STRAGGLERS_SHOWN);
        let bars = worst.map(|(flow, share)| (flow.label(hosts), Some(share.0)));
        conclusion.chart(
            "Stragglers: share of the steps in which each message arrived last",
            Unit::Share,
            bars,
        );

        conclusion
            .advice
            .extend(self.straggler_advice(&stragglers, hosts));
        conclusion.advice.extend(self.load_advice());
        for (name, steps) in self.conditions() {
            conclusion.missing_unless(steps.count() > 0, format!("the job on a {name} network"));
        }
        conclusion
    }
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
        assert!(conclusion.advice[0].text.starts_with("Check n4: in 100%"));
        assert!(
            conclusion.advice[1]
                .text
                .starts_with("Keep bulk traffic off")
        );
    }

    #[test]
    fn a_host_that_is_always_last_by_a_hair_is_not_blamed() {
        let mut testbed = SimTestbed::at_mbps(&[200; 6]);
        testbed.send_ns_per_byte[3] *= 1.01;
        let (found, conclusion) = testbed.study(StudyKind::Jitter);
        assert_eq!(found["stragglers"][0]["from"], "n4");
        assert!(
            conclusion.advice[1]
                .text
                .starts_with("No difference in arrival time")
        );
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
