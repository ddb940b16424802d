//! Times real scatters and gathers, to find their change-over and to validate the model.

use itertools::{Itertools, iproduct};

use super::collective::Operation;
use super::predict::{CostModel, Forecast, change_over};
use crate::study::conclusion::{JsonObject, Unit, binary_size};
use crate::study::stats::Samples;
use crate::study::time_budget::Passes;
use crate::study::{Abort, Testbed};
use crate::units::{Bytes, median};

pub const STAGE: &str = "scatters and gathers";
/// Where the change-over is looked for.
const TUNING_SIZES: [u64; 5] = [512, 8 << 10, 96 << 10, 384 << 10, 1536 << 10];
/// Where the model is judged. Nothing is fitted on these.
const CHECK_SIZES: [u64; 6] = [2 << 10, 32 << 10, 256 << 10, 512 << 10, 1 << 20, 2 << 20];
pub const OPERATIONS: [Operation; 2] = [Operation::Scatter, Operation::Gather];
pub const COUNT: usize = OPERATIONS.len() * CHECK_SIZES.len();

pub struct Collectives(Vec<Collective>);

/// One collective at one size.
pub struct Collective {
    pub operation: Operation,
    pub size: Bytes,
    pub measured_us: Samples,
}

/// Both models' predictions for a collective on which nothing was fitted.
pub struct Prediction<'a> {
    pub run: &'a Collective,
    pub predicted_us: f64,
    /// By one latency and one rate for all.
    pub uniform_us: f64,
}

impl Collectives {
    pub fn new() -> Self {
        let sizes = TUNING_SIZES.into_iter().chain(CHECK_SIZES).sorted();
        let run = |(operation, size)| Collective {
            operation,
            size: Bytes(size),
            measured_us: Samples::default(),
        };
        Self(iproduct!(OPERATIONS, sizes).map(run).collect())
    }

    pub async fn measure(
        &mut self,
        testbed: &mut impl Testbed,
        model: &CostModel,
    ) -> Result<(), Abort> {
        let mut passes = Passes::begin(testbed, STAGE, 1.0);
        while passes.another(
            testbed,
            self.0.iter().all(|run| run.measured_us.is_precise()),
        ) {
            for run in self
                .0
                .iter_mut()
                .filter(|run| !run.measured_us.is_precise())
            {
                let peers = model.slowest_last(run.operation, run.size);
                let trial = run.operation.trial(0, &peers, run.size);
                let reports = testbed.run(&trial).await?;
                run.measured_us.push(median(reports.times(0, 0)));
            }
        }
        Ok(())
    }

    fn runs_at<'a>(
        &'a self,
        operation: Operation,
        sizes: &'a [u64],
    ) -> impl Iterator<Item = &'a Collective> {
        let wanted =
            move |run: &&Collective| run.operation == operation && sizes.contains(&run.size.0);
        self.0
            .iter()
            .filter(wanted)
            .filter(|run| run.measured_us.mean().is_some())
    }

    /// The smallest size from which this model's transfers no longer overlap.
    pub fn change_over(&self, model: &CostModel, operation: Operation) -> Option<Bytes> {
        let point = |run: &Collective| {
            Some((
                run.size,
                model.forecast(operation, run.size),
                run.measured_us.mean()?,
            ))
        };
        change_over(
            &self
                .runs_at(operation, &TUNING_SIZES)
                .filter_map(point)
                .collect_vec(),
        )
    }

    pub fn predictions(&self, own: &CostModel, uniform: &CostModel) -> Vec<Prediction<'_>> {
        let predict = |model: &CostModel, run: &Collective| {
            let Forecast {
                overlapping,
                serial,
            } = model.forecast(run.operation, run.size);
            let from = self.change_over(model, run.operation);
            if from.is_some_and(|from| run.size >= from) {
                serial
            } else {
                overlapping
            }
        };
        let runs = OPERATIONS
            .into_iter()
            .flat_map(|operation| self.runs_at(operation, &CHECK_SIZES));
        let prediction = |run| Prediction {
            run,
            predicted_us: predict(own, run),
            uniform_us: predict(uniform, run),
        };
        runs.map(prediction).collect()
    }
}

/// The median errors of the per-host and the uniform model, as shares.
pub fn median_errors(predictions: &[Prediction<'_>]) -> [Option<f64>; 2] {
    let models: [fn(&Prediction<'_>) -> f64; 2] = [|one| one.predicted_us, |one| one.uniform_us];
    models.map(|predicted| {
        let errors = predictions
            .iter()
            .filter_map(|one| one.error(predicted(one)));
        median(errors.map(f64::abs))
    })
}

impl Prediction<'_> {
    fn error(&self, predicted_us: f64) -> Option<f64> {
        Some(predicted_us / self.run.measured_us.mean()? - 1.0)
    }

    pub fn to_json(&self) -> JsonObject {
        JsonObject::default()
            .with("operation", self.run.operation.to_string())
            .with("size_bytes", self.run.size)
            .with("predicted_us", self.predicted_us)
            .with("uniform_predicted_us", self.uniform_us)
            .figure("measured_us", &self.run.measured_us)
    }

    pub fn row(&self) -> Vec<String> {
        let judged = |predicted| {
            let time = Unit::Micros.show(predicted);
            match self.error(predicted) {
                Some(error) => format!("{time} ({:+}%)", (error * 100.0).round() as i64),
                None => time,
            }
        };
        vec![
            self.run.operation.to_string(),
            binary_size(self.run.size),
            Unit::Micros.cell(&self.run.measured_us),
            judged(self.predicted_us),
            judged(self.uniform_us),
        ]
    }
}
