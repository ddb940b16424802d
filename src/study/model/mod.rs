//! How much of a transfer is the host, and how much the link?

mod advice;
mod collective;
mod fit;
mod predict;
mod triplets;
mod validation;

use itertools::Itertools;

use self::advice::{change_over_note, host_advice, model_advice};
use self::fit::{Fit, HostCost, Timings};
use self::validation::{Collectives, OPERATIONS, Prediction};
use super::conclusion::{Conclusion, JsonObject, Unit};
use super::passes::Passes;
use super::stats::median;
use super::{Abort, Study, Testbed};

const HOSTS_CHARTED: usize = 16;

pub struct ModelStudy {
    /// The last may be unfinished.
    passes: Vec<Timings>,
    runs: Collectives,
}

impl ModelStudy {
    pub fn new() -> Self {
        Self {
            passes: Vec::new(),
            runs: Collectives::new(),
        }
    }
}

impl Study for ModelStudy {
    async fn measure(&mut self, testbed: &mut impl Testbed) -> Result<(), Abort> {
        let hosts = testbed.hosts().len();
        let mut passes = Passes::begin(testbed, "round trips within triplets of hosts", 0.7);
        while passes.another(testbed, Fit::new(&self.passes, hosts).is_precise()) {
            let mut timings = Timings::default();
            let outcome = triplets::measure(testbed, &mut timings).await;
            self.passes.push(timings);
            outcome?;
        }
        let Some(model) = Fit::new(&self.passes, hosts).model() else {
            return Ok(());
        };
        self.runs.measure(testbed, &model).await
    }

    fn conclude(&self, hosts: &[String]) -> Conclusion {
        let mut conclusion = Conclusion::default();
        let fit = Fit::new(&self.passes, hosts.len());
        let models = fit.model().zip(fit.uniform_model());
        let checks = models
            .iter()
            .flat_map(|(own, uniform)| self.runs.checks(own, uniform))
            .collect_vec();
        let error = |predicted: fn(&Prediction) -> f64| {
            let errors = checks
                .iter()
                .filter_map(|check| check.error(predicted(check)));
            median(&errors.map(f64::abs).collect_vec())
        };
        let errors = [
            error(|check| check.predicted_us),
            error(|check| check.uniform_us),
        ];
        let change_overs =
            OPERATIONS.map(|operation| self.runs.change_over(&models.as_ref()?.0, operation));
        let named = || hosts.iter().zip(&fit.hosts);
        conclusion.fields = JsonObject::default()
            .with(
                "hosts",
                named()
                    .map(|(name, cost)| host_json(name, cost))
                    .collect_vec(),
            )
            .with(
                "checks",
                checks.iter().map(Prediction::to_json).collect_vec(),
            )
            .with("median_error", errors[0])
            .with("uniform_median_error", errors[1])
            .with("scatter_change_over_bytes", change_overs[0])
            .with("gather_change_over_bytes", change_overs[1]);

        let title = format!(
            "Each host's cost, and that of its link to {} (negative where costs overlap)",
            hosts[0]
        );
        let headings = ["host", "fixed", "ns/B", "link out, ns/B", "link back, ns/B"];
        conclusion.table(
            title,
            &headings,
            named().map(|(name, cost)| host_row(name, cost)),
        );
        let per_byte = named().filter_map(|(name, cost)| Some((name, cost.per_byte_ns.mean()?)));
        let costliest = per_byte.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec();
        let bars = costliest
            .iter()
            .take(HOSTS_CHARTED)
            .map(|(name, cost)| (name.to_string(), Some(*cost)));
        conclusion.chart(
            "Nanoseconds a byte, the costliest hosts first",
            Unit::Number,
            bars,
        );
        let title = format!(
            "With {} as the root, at sizes that were not fitted",
            hosts[0]
        );
        let headings = ["", "per peer", "measured", "this model", "one rate for all"];
        conclusion.table(title, &headings, checks.iter().map(Prediction::row));

        for (operation, size) in OPERATIONS.into_iter().zip(change_overs) {
            if checks.iter().any(|check| check.run.operation == operation) {
                conclusion.notes.push(change_over_note(operation, size));
            }
        }
        conclusion.advice.extend(host_advice(&costliest));
        conclusion
            .advice
            .extend(errors[0].zip(errors[1]).map(model_advice));
        conclusion.missing_unless(costliest.len() == hosts.len(), "the costs of some hosts");
        conclusion.missing_unless(checks.len() == validation::COUNT, validation::STAGE);
        conclusion
    }
}

fn host_json(name: &str, cost: &HostCost) -> JsonObject {
    JsonObject::default()
        .with("name", name)
        .figure("fixed_us", &cost.fixed_us)
        .figure("per_byte_ns", &cost.per_byte_ns)
        .figure("link_from_root_ns", &cost.link_from_root_ns)
        .figure("link_to_root_ns", &cost.link_to_root_ns)
}

fn host_row(name: &str, cost: &HostCost) -> Vec<String> {
    vec![
        name.to_owned(),
        Unit::Micros.cell(&cost.fixed_us),
        Unit::Number.cell(&cost.per_byte_ns),
        Unit::Number.cell(&cost.link_from_root_ns),
        Unit::Number.cell(&cost.link_to_root_ns),
    ]
}

#[cfg(test)]
mod tests {
    use crate::study::simulated::{SimTestbed, assert_near};
    use crate::study::{Abort, StudyKind};

    #[test]
    fn unlike_hosts_are_told_apart_and_beat_one_rate_for_all() {
        let (found, conclusion) =
            SimTestbed::at_mbps(&[200, 200, 200, 100, 50]).study(StudyKind::Model);
        for (host, cost) in [40.0, 40.0, 40.0, 80.0, 160.0].into_iter().enumerate() {
            assert_near(&found["hosts"][host]["per_byte_ns"], cost, 0.01);
        }
        assert_near(&found["hosts"][4]["link_from_root_ns"], -40.0, 0.01);
        assert!(found["median_error"].as_f64().unwrap() < 0.03);
        assert_near(&found["uniform_median_error"], 0.25, 0.05);
        assert!(conclusion.advice[0].starts_with("Never root a collective at n5"));
        assert!(conclusion.advice[1].starts_with("Plan with a cost for each host"));
    }

    #[test]
    fn like_hosts_need_no_model_of_their_own() {
        for hosts in [3, 20] {
            let (_, conclusion) = SimTestbed::at_mbps(&vec![1000; hosts]).study(StudyKind::Model);
            assert!(conclusion.advice[0].starts_with("No host stands out"));
            assert!(conclusion.advice[1].starts_with("One latency and one rate"));
            assert!(conclusion.missing.is_empty());
        }
    }

    #[test]
    fn a_halt_keeps_the_hosts_fitted_so_far() {
        let mut testbed = SimTestbed::at_mbps(&[200; 5]);
        testbed.abort = Some((20, Abort::Interrupted));
        let (found, conclusion) = testbed.study(StudyKind::Model);
        let hosts = found["hosts"].as_array().unwrap();
        assert_eq!(
            hosts
                .iter()
                .filter(|host| host["per_byte_ns"].is_number())
                .count(),
            3
        );
        assert_eq!(conclusion.missing.len(), 2);
    }
}
