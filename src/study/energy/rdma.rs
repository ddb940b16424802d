//! Compares the cost of RDMA with TCP between the same two hosts.

use std::time::Duration;

use super::headings;
use crate::study::conclusion::{Conclusion, JsonObject};
use crate::study::cost::{Cost, CostBasis};
use crate::study::meter::EnergyMeter;
use crate::study::time_budget::Passes;
use crate::study::{Abort, Testbed, Transferred};

const STAGE: &str = "RDMA compared with TCP";

#[derive(Default)]
pub struct RdmaComparison {
    cost: Cost,
    failure: Option<String>,
}

impl RdmaComparison {
    pub async fn measure(
        &mut self,
        testbed: &mut impl Testbed,
        meter: &EnergyMeter,
        share: f64,
    ) -> Result<(), Abort> {
        let mut passes = Passes::begin(testbed, STAGE, share);
        while self.failure.is_none() && passes.another(testbed, self.is_precise()) {
            let work = meter.measure(testbed, async |testbed| stream(testbed, meter.window).await);
            match work.await? {
                // The CPU time of polling says nothing of RDMA's cost.
                (Ok(transferred), reading) => self.cost.add(transferred, None, reading),
                (Err(reason), _) => self.failure = Some(reason),
            }
        }
        Ok(())
    }

    fn is_precise(&self) -> bool {
        match self.cost.basis() {
            CostBasis::Energy => self.cost.is_precise(),
            CostBasis::Cpu => self.cost.bits_per_second.is_precise(),
        }
    }

    pub fn to_json(&self) -> Option<JsonObject> {
        self.cost.is_measured().then(|| self.cost.to_json())
    }

    pub fn conclude(&self, tcp: &Cost, conclusion: &mut Conclusion) {
        if self.cost.is_measured() {
            let rows = [tcp.row("TCP".to_owned()), self.cost.row("RDMA".to_owned())];
            conclusion.table("Large messages", &headings("transport"), rows);
            conclusion
                .advice
                .extend(self.cost.compare("RDMA", tcp, "TCP"));
        } else {
            conclusion.missing.push(match &self.failure {
                Some(reason) => format!("{STAGE}: {reason}"),
                None => STAGE.to_owned(),
            });
        }
    }
}

/// Probes back to back, for at least `span`.
async fn stream(
    testbed: &mut impl Testbed,
    span: Duration,
) -> Result<Result<Transferred, String>, Abort> {
    let (mut all, until) = (Transferred::default(), testbed.elapsed() + span);
    while testbed.elapsed() < until {
        match testbed.rdma_burst(0, 1).await? {
            Ok(transferred) => {
                all.bytes += transferred.bytes;
                all.elapsed += transferred.elapsed;
            }
            Err(reason) => return Ok(Err(reason)),
        }
    }
    Ok(Ok(all))
}
