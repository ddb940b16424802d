//! The energy study: energy or CPU time per byte, by message size.

mod all_gather;
mod rdma;
mod split;

use itertools::Itertools;

use self::all_gather::AllGather;
use self::rdma::RdmaComparison;
use self::split::{CostCurve, Split};
use super::conclusion::{Advice, Conclusion, JsonObject, Unit, binary_size};
use super::cost::{Cost, CostBasis};
use super::meter::EnergyMeter;
use super::stats::Difference;
use super::time_budget::Passes;
use super::{Abort, Study, Testbed, Trial};
use crate::model::Price;
use crate::units::{Bytes, Share};
use crate::wire::script::Rank;

const SIZES: [u64; 6] = [64, 512, 4 << 10, 64 << 10, 512 << 10, 4 << 20];
const ENDS: [Rank; 2] = [0, 1];
/// Batching is advised only against a greater extra cost than this.
const TOLERATED_COST: Share = Share(0.1);
const JOULES_PER_KWH: f64 = 3.6e6;

pub struct EnergyStudy {
    rows: [(Bytes, Cost); SIZES.len()],
    split: Option<Split>,
    all_gather: AllGather,
    rdma: Option<RdmaComparison>,
    sensor_note: Option<String>,
    price_per_kwh: Option<Price>,
}

impl EnergyStudy {
    pub fn new(price_per_kwh: Option<Price>) -> Self {
        Self {
            rows: SIZES.map(|size| (Bytes(size), Cost::default())),
            split: None,
            all_gather: AllGather::default(),
            rdma: None,
            sensor_note: None,
            price_per_kwh,
        }
    }

    fn measured(&self) -> impl Iterator<Item = &(Bytes, Cost)> {
        self.rows.iter().filter(|(_, cost)| cost.is_measured())
    }

    fn largest(&self) -> &Cost {
        &self.rows[SIZES.len() - 1].1
    }

    fn curve(&self, basis: CostBasis) -> CostCurve {
        let point = |(size, cost): &(Bytes, Cost)| Some((*size, cost.per_gb(basis).mean()?));
        CostCurve(self.rows.iter().filter_map(point).collect())
    }

    fn price_note(&self) -> Option<String> {
        let kwh_per_petabyte = self.largest().total_joules_per_gb.mean()? * 1e6 / JOULES_PER_KWH;
        let price = self.price_per_kwh.as_ref()?.of(kwh_per_petabyte);
        Some(format!(
            "Sending 1 PB in large messages costs {price} in electricity, idle power included."
        ))
    }

    fn size_advice(&self, basis: CostBasis) -> Option<Advice> {
        let estimate = |(size, cost): &(Bytes, Cost)| Some((*size, cost.per_gb(basis).estimate()?));
        let costs = self.rows.iter().filter_map(estimate).collect_vec();
        let ((smallest, small_cost), larger) = costs.split_first()?;
        let (_, cheapest) = larger
            .iter()
            .min_by(|a, b| a.1.value.total_cmp(&b.1.value))?;
        let (what, smallest) = (basis.name(), binary_size(*smallest));
        Some(match small_cost.against(*cheapest) {
            Difference::Higher(by) if by > TOLERATED_COST => {
                let (enough, cost) = larger.iter().find(|(_, cost)| {
                    let is_costlier = matches!(cost.against(*cheapest), Difference::Higher(by) if by > TOLERATED_COST);
                    !is_costlier && matches!(cost.against(*small_cost), Difference::Lower(_))
                })?;
                Advice::action(format!(
                    "Batch messages to {} or more: at {smallest}, a byte takes {} times the {what}.",
                    binary_size(*enough),
                    Unit::Number.show(small_cost.value / cost.value)
                ))
            }
            Difference::Higher(_) | Difference::Lower(_) => Advice::no_action(format!(
                "Batching small messages saves under {TOLERATED_COST} of the {what}."
            )),
            noise => Advice::no_difference(noise, what, "small and large messages"),
        })
    }
}

impl Study for EnergyStudy {
    async fn measure(&mut self, testbed: &mut impl Testbed) -> Result<(), Abort> {
        self.rdma = testbed.has_rdma(0, 1).then(RdmaComparison::default);
        let gathers = testbed.hosts().len() > 2;
        // Time is shared out by the number of experiments in each stage.
        let later = 2 + 2 * usize::from(gathers) + usize::from(self.rdma.is_some());
        let share = |own: usize, later: usize| own as f64 / (own + later) as f64;

        let mut passes = Passes::begin(
            testbed,
            "streaming each message size",
            share(SIZES.len(), later),
        );
        let meter = EnergyMeter::calibrate(testbed, &ENDS, SIZES.len() + later).await?;
        self.sensor_note = Some(meter.note.clone());
        while passes.another(testbed, self.rows.iter().all(|(_, cost)| cost.is_precise())) {
            for (size, cost) in self.rows.iter_mut().filter(|(_, cost)| !cost.is_precise()) {
                let trial = Trial::stream(*size, meter.window);
                cost.measure(testbed, &meter, &trial, &ENDS).await?;
            }
        }

        self.split = Split::best(&self.curve(self.largest().basis()));
        if let Some(split) = &mut self.split {
            split.confirm(testbed, &meter, share(2, later - 2)).await?;
        }
        if let Some(rdma) = &mut self.rdma {
            let share = share(1, later - 3);
            rdma.measure(testbed, &meter, share).await?;
        }
        if gathers {
            self.all_gather.measure(testbed, meter).await?;
        }
        Ok(())
    }

    fn conclude(&self, hosts: &[String]) -> Conclusion {
        let mut conclusion = Conclusion::default();
        let basis = self.rows[0].1.basis();
        let row = |(size, cost): &(Bytes, Cost)| cost.to_json().with("size_bytes", size);
        conclusion.fields = JsonObject::default()
            .with("rows", self.measured().map(row).collect_vec())
            .with("split", self.split.as_ref().map(Split::to_json))
            .with("all_gather", self.all_gather.to_json())
            .with("rdma", self.rdma.as_ref().and_then(RdmaComparison::to_json));

        let title = format!(
            "TCP stream from {} to {}: cost of both hosts",
            hosts[0], hosts[1]
        );
        let rows = self
            .measured()
            .map(|(size, cost)| cost.row(binary_size(*size)));
        conclusion.table(title, &headings("message"), rows);
        let bar = |(size, cost): &(Bytes, Cost)| (binary_size(*size), cost.per_gb(basis).mean());
        conclusion.chart(basis.chart_title(), Unit::Number, self.rows.iter().map(bar));
        conclusion.advice.extend(self.size_advice(basis));
        conclusion.notes.extend(self.sensor_note.clone());
        conclusion.notes.extend(self.price_note());
        let unmeasured = self.rows.iter().filter(|(_, cost)| !cost.is_measured());
        let unmeasured = unmeasured.map(|(size, _)| binary_size(*size)).join(", ");
        conclusion.missing_unless(unmeasured.is_empty(), format!("messages of {unmeasured}"));

        match &self.split {
            Some(split) => split.conclude(&mut conclusion),
            None => conclusion.missing.push(split::STAGE.to_owned()),
        }
        if let Some(rdma) = &self.rdma {
            rdma.conclude(self.largest(), &mut conclusion);
        }
        if hosts.len() > 2 {
            self.all_gather.conclude(hosts.len(), &mut conclusion);
        }
        conclusion
    }
}

fn headings(first: &str) -> Vec<&str> {
    [first].into_iter().chain(Cost::HEADINGS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::study::simulated::{JOULES_PER_BYTE, SimTestbed, assert_near};
    use crate::study::{Abort, StudyKind};

    #[test]
    fn a_known_energy_per_byte_is_read_back_at_every_size() {
        let mut testbed = SimTestbed::at_mbps(&[200; 3]).with_sensors();
        testbed.rdma = true;
        let (found, conclusion) = testbed.study(StudyKind::Energy);
        for row in found["rows"].as_array().unwrap() {
            assert_near(&row["joules_per_gb"], 2.0 * JOULES_PER_BYTE * 1e9, 0.001);
        }
        // Two hosts idle at 100 W for the 40 s that a gigabyte takes.
        assert_near(
            &found["rows"][5]["total_joules_per_gb"],
            8000.0 + 200.0,
            0.01,
        );
        assert_eq!(found["all_gather"][1]["algorithm"], "direct");
        assert_near(&found["rdma"]["joules_per_gb"], 200.0, 0.001);
        assert!(
            conclusion.advice[0]
                .text
                .starts_with("Batch messages to 4 KiB or more")
        );
        assert!(conclusion.advice[1].text.starts_with("Use RDMA"));
        assert!(
            conclusion.advice[2]
                .text
                .starts_with("No difference in energy")
        );
        assert!(conclusion.missing.is_empty());
    }

    #[test]
    fn the_price_of_a_petabyte_has_the_users_currency() {
        let mut testbed = SimTestbed::at_mbps(&[200; 2]).with_sensors();
        testbed.options.price_per_kwh = "$0.10".parse().ok();
        let (_, conclusion) = testbed.study(StudyKind::Energy);
        assert!(
            conclusion.notes[1].contains("costs $228 in"),
            "{conclusion:?}"
        );
    }

    #[test]
    fn with_no_sensor_joules_are_null_and_the_rest_still_runs() {
        let (found, conclusion) = SimTestbed::at_mbps(&[200; 2]).study(StudyKind::Energy);
        assert_eq!(found["rows"][5]["joules_per_gb"], json!(null));
        assert_near(&found["rows"][5]["bits_per_second"], 200e6, 0.01);
        assert!(conclusion.notes[0].contains("n1: no sensor"));
        assert!(conclusion.advice[0].text.contains("CPU time"));
        assert!(conclusion.missing.is_empty());
    }

    #[test]
    fn a_meter_that_averages_over_minutes_is_not_waited_for() {
        let mut testbed = SimTestbed::at_mbps(&[200; 3]).with_sensors();
        testbed.sensor_lag = 300;
        let (found, conclusion) = testbed.study(StudyKind::Energy);
        assert_eq!(found["rows"][5]["joules_per_gb"], json!(null));
        assert!(conclusion.notes[0].contains("n1: its only sensor averages over 300 s"));
        assert!(conclusion.missing.is_empty());
        assert!(testbed.now.as_secs() < 60, "{:?}", testbed.now);
    }

    #[test]
    fn an_abort_keeps_the_sizes_measured_and_names_the_rest() {
        let mut testbed = SimTestbed::at_mbps(&[200; 2]);
        testbed.abort = Some((5, Abort::Interrupted));
        let (found, conclusion) = testbed.study(StudyKind::Energy);
        assert_eq!(found["rows"].as_array().unwrap().len(), 4);
        assert_eq!(conclusion.missing[0], "messages of 512 KiB, 4 MiB");
    }
}
