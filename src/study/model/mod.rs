//! The model study: splits the cost of a transfer between hosts and links.

mod advice;
mod collective;
mod fit;
mod predict;
mod triplets;
mod validation;

use itertools::Itertools;

use self::advice::{MAX_ERROR, change_over_note, host_advice, model_advice};
use self::fit::{Fit, HostCost, Timings};
use self::validation::{Collectives, OPERATIONS, Prediction, median_errors};
use super::conclusion::{Conclusion, JsonObject, Unit};
use super::stats::{Estimate, Samples};
use super::time_budget::Passes;
use super::{Abort, Study, Testbed};
use crate::units::median;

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

    /// The median errors of the per-host and the uniform model. Their margins hold the noise of
    /// the fit, found by fitting each pass alone, and the noise of the measured collectives.
    fn errors(&self, predictions: &[Prediction<'_>], hosts: usize) -> [Option<Estimate>; 2] {
        let mut by_pass = <[Samples; 2]>::default();
        for pass in self.passes.chunks(1) {
            let fit = Fit::new(pass, hosts);
            if let Some((own, uniform)) = fit.model().zip(fit.uniform_model()) {
                let errors = median_errors(&self.runs.predictions(&own, &uniform));
                by_pass
                    .iter_mut()
                    .zip(errors)
                    .for_each(|(all, error)| all.push(error));
            }
        }
        let measured = predictions
            .iter()
            .filter_map(|one| one.run.measured_us.estimate());
        let measuring_noise = median(measured.filter_map(Estimate::relative_margin));
        let errors = median_errors(predictions);
        [0, 1].map(|model| {
            let fitting_noise = by_pass[model].estimate()?.margin;
            Some(Estimate {
                value: errors[model]?,
                margin: fitting_noise.zip(measuring_noise).map(|(a, b)| a.hypot(b)),
            })
        })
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
            .flat_map(|(own, uniform)| self.runs.predictions(own, uniform))
            .collect_vec();
        let [error, uniform_error] = self.errors(&checks, hosts.len());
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
            .with("median_error", error.map(|error| error.value))
            .with(
                "uniform_median_error",
                uniform_error.map(|error| error.value),
            )
            .with("scatter_change_over_bytes", change_overs[0])
            .with("gather_change_over_bytes", change_overs[1]);

        let title = "Costs, in ns per byte unless marked (a link's is negative where its hosts' costs overlap)";
        let headings = [
            "host",
            "per message",
            "per byte",
            &format!("link from {}", hosts[0]),
            &format!("link to {}", hosts[0]),
        ];
        conclusion.table(
            title,
            &headings,
            named().map(|(name, cost)| host_row(name, cost)),
        );
        let per_byte =
            named().filter_map(|(name, cost)| Some((name, cost.per_byte_ns.estimate()?)));
        let costliest = per_byte
            .sorted_by(|a, b| b.1.value.total_cmp(&a.1.value))
            .collect_vec();
        let bars = costliest
            .iter()
            .take(HOSTS_CHARTED)
            .map(|(name, cost)| (name.to_string(), Some(cost.value)));
        conclusion.chart(
            "Host cost in ns/byte, the slowest first",
            Unit::Number,
            bars,
        );
        let title = format!(
            "Measured and predicted time of collectives with {} as the root",
            hosts[0]
        );
        let headings = [
            "collective",
            "per peer",
            "measured",
            "per-host model",
            "uniform model",
        ];
        conclusion.table(title, &headings, checks.iter().map(Prediction::row));

        // The change-over of a model that predicts badly is noise.
        let fits = error.is_some_and(|error| error.value <= MAX_ERROR);
        for (operation, size) in OPERATIONS.into_iter().zip(change_overs) {
            if fits && checks.iter().any(|check| check.run.operation == operation) {
                conclusion.notes.push(change_over_note(operation, size));
            }
        }
        conclusion.advice.extend(host_advice(&costliest));
        conclusion.advice.extend(
            error
                .zip(uniform_error)
                .map(|(own, uniform)| model_advice(own, uniform)),
        );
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
    fn hosts_of_different_speeds_get_their_own_costs() {
        let (found, conclusion) =
            SimTestbed::at_mbps(&[200, 200, 200, 100, 50]).study(StudyKind::Model);
        for (host, cost) in [40.0, 40.0, 40.0, 80.0, 160.0].into_iter().enumerate() {
            assert_near(&found["hosts"][host]["per_byte_ns"], cost, 0.01);
        }
        assert_near(&found["hosts"][4]["link_from_root_ns"], -40.0, 0.01);
        assert!(found["median_error"].as_f64().unwrap() < 0.03);
        assert_near(&found["uniform_median_error"], 0.25, 0.05);
        assert!(
            conclusion.advice[0]
                .text
                .starts_with("Don't make n5 the root")
        );
        assert!(
            conclusion.advice[1]
                .text
                .starts_with("Predict collectives with per-host")
        );
    }

    #[test]
    fn identical_hosts_need_no_model_of_their_own() {
        for hosts in [3, 20] {
            let (_, conclusion) = SimTestbed::at_mbps(&vec![1000; hosts]).study(StudyKind::Model);
            assert!(
                conclusion.advice[0]
                    .text
                    .starts_with("No difference in cost per byte")
            );
            assert!(
                conclusion.advice[1]
                    .text
                    .starts_with("No difference in prediction error")
            );
            assert!(conclusion.missing.is_empty());
        }
    }

    #[test]
    fn an_abort_keeps_the_hosts_fitted_so_far() {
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
